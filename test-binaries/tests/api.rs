//! The driver and runtime APIs. A runtime program must behave alike on NVIDIA's static runtime, on its shared one and
//! on ours.

use std::path::{Path, PathBuf};
use std::process::Command;
use test_binaries::{Engine, Nvcc, Outcome, Run, Toolkit, dist, repository, succeed, toolchain_part};

/// Links with g++, so that one compilation serves each way of linking.
fn link(name: &str, inputs: &[&Path], libraries: &Path, runtime: &str, flags: &[String]) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut command = Command::new("g++");
    command.args(flags).args(inputs).arg(libraries.join(runtime)).arg(dist().join("lib/libcuda.so.1"));
    succeed(command.args(["-pthread", "-ldl", "-lrt", "-o"]).arg(&program));
    program
}

/// With two devices, and `libraries` ahead of ours.
fn run(program: &Path, libraries: Option<&Path>) -> Outcome {
    let path = std::env::join_paths(libraries.into_iter().chain([&*dist().join("lib")])).unwrap();
    let outcome = Run::new(program, Engine::Jit).env("LD_LIBRARY_PATH", path).env("SOFTWARP_DEVICES", "2").outcome();
    assert!(outcome.code == Some(0) && outcome.stderr.is_empty(), "{outcome}");
    outcome
}

fn assert_alike(expected: &Outcome, found: &Outcome) {
    let pairs = expected.stdout.lines().zip(found.stdout.lines()).filter(|(expected, found)| expected != found);
    let differences: String =
        pairs.map(|(expected, found)| format!("expected {expected}\n   found {found}\n")).collect();
    assert!(expected.stdout == found.stdout, "{differences}");
}

fn passes_three_ways(name: &str, toolkit: Toolkit, flags: &str) {
    let (object, libraries) =
        (Nvcc::program(name).toolkit(toolkit).flags("-c").flags(flags).build(), toolkit.folders().1);
    let soname = if matches!(toolkit, Toolkit::Cuda12) { "libcudart.so.12" } else { "libcudart.so.13" };
    let [fixed, shared] = ["libcudart_static.a", soname]
        .map(|runtime| link(&format!("{name}-{toolkit:?}-{runtime}"), &[&object], &libraries, runtime, &[]));
    let expected = run(&fixed, None);
    assert_alike(&expected, &run(&shared, Some(&libraries)));
    assert_alike(&expected, &run(&shared, None));
}

#[test]
fn api() {
    passes_three_ways("api", Toolkit::Cuda13, "");
}

/// This one also goes through the `_ptsz` and `_ptds` symbols.
#[test]
fn api_nvcc_12() {
    passes_three_ways("api", Toolkit::Cuda12, "--default-stream per-thread");
}

#[test]
fn everyday_calls() {
    passes_three_ways("runtime", Toolkit::NewestRuntime, "-DLINKED_RUNTIME=13050");
}

#[test]
fn everyday_calls_nvcc_12() {
    passes_three_ways("runtime", Toolkit::Cuda12, "-DLINKED_RUNTIME=12090");
}

/// No static runtime of 11.8 can be installed, so this runs two ways.
#[test]
fn runtime_11_with_nvcc_12() {
    let (old, source) = (
        toolchain_part("runtime-11.8").join("nvidia/cuda_runtime"),
        repository().join("test-binaries/programs/old_runtime.cpp"),
    );
    let kernel = Nvcc::program("old_runtime_kernel").toolkit(Toolkit::Cuda12).flags("-c").build();
    let headers = [old.join("include"), Toolkit::Cuda12.folders().1.join("../include")]
        .map(|folder| format!("-I{}", folder.display()));
    let program = link("old_runtime", &[&source, &kernel], &old.join("lib"), "libcudart.so.11.0", &headers);
    assert_alike(&run(&program, Some(&old.join("lib"))), &run(&program, None));
}

#[test]
fn dynamic_parallelism() {
    let program = Nvcc::program("nested").flags("-rdc=true -arch=sm_80").build();
    for engine in [Engine::Jit, Engine::Interpreter] {
        Run::new(&program, engine).outcome().assert_passes_silently();
    }
}

#[test]
fn stress() {
    let (object, ours) = (Nvcc::program("stress").flags("-c").build(), dist().join("lib"));
    run(&link("stress", &[&object], &ours, "libcudart.so.13", &[]), None).assert_passes_silently();
}

#[test]
fn pynvml() {
    let run = Run::new(Path::new("python3"), Engine::Jit).arg(repository().join("test-binaries/programs/nvml.py"));
    let run = run.env("PYTHONPATH", toolchain_part("pynvml")).env("SOFTWARP_MEMORY", "1G");
    run.env("SOFTWARP_DEVICES", "2").env("CUDA_VISIBLE_DEVICES", "1").outcome().assert_passes_silently();
}

#[test]
fn nvidia_smi() {
    let smi = |arguments: &str| {
        let run = Run::new(&dist().join("bin/nvidia-smi"), Engine::Jit)
            .env("SOFTWARP_DEVICES", "2")
            .env("SOFTWARP_MEMORY", "1G");
        arguments.split_whitespace().fold(run, Run::arg).outcome()
    };
    let table = smi("").stdout;
    assert!(table.contains("CUDA Version: 13.") && table.matches("Softwarp CPU").count() == 2, "{table}");
    assert!(smi("-L").stdout.lines().nth(1).unwrap().starts_with("GPU 1: Softwarp CPU (UUID: GPU-01"));
    assert_eq!(
        smi("--query-gpu=gpu_name,memory.total,power.draw --format=csv -i 1").stdout,
        "name, memory.total [MiB], power.draw [W]\nSoftwarp CPU, 1024 MiB, [N/A]\n"
    );
    assert_eq!(
        smi("--query-gpu=index,compute_cap,memory.free --format=csv,noheader,nounits").stdout,
        "0, 8.0, 1024\n1, 8.0, 1024\n"
    );
    for (arguments, named) in [("--query-gpu=nmae --format=csv", "nmae"), ("-L -i 2", "\"2\"")] {
        let outcome = smi(arguments);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(named), "{outcome}");
    }
}

/// `scripts/test-mpi` runs it.
#[test]
#[ignore]
fn mpi_ranks_exchange_device_memory() {
    let mpi = toolchain_part("mpi");
    let nvcc = Nvcc::program("halo_exchange").folder("-I", &mpi.join("include")).folder("-L", &mpi.join("lib"));
    let program = nvcc.flags("-lmpi -Xlinker -rpath").folder("-Xlinker", &mpi.join("lib")).build();
    let options =
        "-n 2 --oversubscribe --allow-run-as-root --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo";
    let run = options.split(' ').fold(Run::new(&mpi.join("bin/mpirun"), Engine::Jit), Run::arg);
    let outcome = run.arg(&program).outcome();
    assert!(outcome.code == Some(0) && outcome.stdout.matches("is right").count() == 2, "{outcome}");
}
