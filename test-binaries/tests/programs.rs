//! Runs each self-checking program on every engine. A test is named `PROGRAM::ENGINE`.

use std::fs;
use std::path::{Path, PathBuf};
use test_binaries::{Engine, Nvcc, Run, Toolkit, repository, toolchain_part};

/// Makes a module with one test for each engine.
macro_rules! on_each_engine {
    ($($(#[$attribute:meta])? $name:ident: $check:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            $(#[$attribute])?
            fn interpreter() {
                $check(Engine::Interpreter);
            }

            #[test]
            $(#[$attribute])?
            fn jit() {
                $check(Engine::Jit);
            }

            #[test]
            $(#[$attribute])?
            fn avx2() {
                $check(Engine::Avx2);
            }
        }
    )*};
}

fn passes(nvcc: Nvcc) -> impl Fn(Engine) {
    move |engine| Run::new(&nvcc.build(), engine).outcome().assert_passes_silently()
}

/// Even with a single worker, whatever waits must let the others run.
fn passes_on_one_thread(nvcc: Nvcc) -> impl Fn(Engine) {
    move |engine| Run::new(&nvcc.build(), engine).env("SOFTWARP_THREADS", "1").outcome().assert_passes_silently()
}

fn instructions() -> PathBuf {
    Nvcc::new("test-binaries/programs/instructions.cpp").flags("-O1 -Xcompiler -frounding-math").build()
}

fn instructions_give_the_right_answers(engine: Engine) {
    let (run, recorded) = (Run::new(&instructions(), engine), repository().join("test-binaries/gpu-answers.tsv"));
    if recorded.exists() { run.env("RECORDED_ANSWERS", recorded) } else { run }.outcome().assert_passes_silently();
}

fn linked() -> Nvcc {
    Nvcc::program("linked").source("test-binaries/programs/linked_part.cu").flags("-rdc=true")
}

on_each_engine! {
    runtime: passes(Nvcc::program("runtime").flags("-DLINKED_RUNTIME=13000"));
    runtime_newest: passes(Nvcc::program("runtime").toolkit(Toolkit::NewestRuntime).flags("-DLINKED_RUNTIME=13050"));
    runtime_nvcc_12: passes(Nvcc::program("runtime").toolkit(Toolkit::Cuda12).flags("-DLINKED_RUNTIME=12090"));
    kernels: passes(Nvcc::program("kernels"));
    kernels_debug: passes(Nvcc::program("kernels").flags("-G"));
    kernels_nvcc_12: passes(Nvcc::program("kernels").toolkit(Toolkit::Cuda12).flags("-arch=sm_70"));
    math: passes(Nvcc::program("math"));
    printf: passes(Nvcc::program("printf"));
    faults: passes(Nvcc::program("faults"));
    no_ptx: passes(Nvcc::program("no_ptx").flags("-gencode arch=compute_80,code=sm_80"));
    progress: passes(Nvcc::program("progress"));
    progress_on_one_thread: passes_on_one_thread(Nvcc::program("progress"));
    linking: passes(linked());
    linking_nvcc_12: passes(linked().toolkit(Toolkit::Cuda12));
    handwritten: passes(Nvcc::new("test-binaries/programs/handwritten.cpp"));
    halves: passes(Nvcc::program("halves").flags("-arch=compute_80"));
    instructions: instructions_give_the_right_answers;
}

fn library_program(name: &str, flags: &str) -> impl Fn(Engine) + use<> {
    passes(Nvcc::program(name).flags(flags).folder("-I", &toolchain_part("curand").join("nvidia/cu13/include")))
}

/// A sample of the table below. nvcc takes most of the time.
mod libraries {
    use super::*;

    on_each_engine! {
        thrust: library_program("thrust", "-arch=compute_120");
        cub: library_program("cub", "-arch=compute_80");
        groups: library_program("groups", "-arch=compute_80");
        random: library_program("random", "");
    }
}

macro_rules! for_each_target {
    ($($name:ident)*) => {$(
        mod $name {
            use super::*;

            fn built_with(flags: &str) -> impl Fn(Engine) {
                library_program(stringify!($name), &format!("-DEVERYTHING {flags}"))
            }

            on_each_engine! {
                #[ignore] default_target: built_with("");
                #[ignore] compute_80: built_with("-arch=compute_80");
                #[ignore] compute_120: built_with("-arch=compute_120");
                #[ignore] debug: built_with("-G -arch=compute_75");
            }
        }
    )*};
}

/// Too slow to build for every change: `scripts/test-libraries` runs these.
mod all_libraries {
    use super::*;

    for_each_target!(thrust cub groups random);
}

/// The recording is Softwarp's own here, which is enough to show that a changed answer is noticed.
#[test]
fn recorded_answers_are_compared() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("answers.tsv");
    let run = |variable| Run::new(&instructions(), Engine::Jit).arg("bits_counts").env(variable, &file).outcome();
    fs::write(&file, "").unwrap();
    run("RECORD_ANSWERS").assert_passes_silently();
    run("RECORDED_ANSWERS").assert_passes_silently();

    let changes = "popc.b32 d, a;\tdigest\t1\npopc.b64 d, a;\t1 0 0 0\t7\n";
    fs::write(&file, fs::read_to_string(&file).unwrap() + changes).unwrap();
    let outcome = run("RECORDED_ANSWERS");
    assert!(outcome.stdout.contains("popc.b32 d, a; differs from the recorded answers"), "{outcome}");
    assert!(outcome.stdout.contains("a=0x1 b=0 c=0 e=0 gave 0x1, not 0x7"), "{outcome}");
}
