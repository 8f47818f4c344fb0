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
    stale_reads: passes(Nvcc::program("stale_reads"));
    progress: passes(Nvcc::program("progress"));
    progress_on_one_thread: passes_on_one_thread(Nvcc::program("progress"));
    linking: passes(linked());
    linking_nvcc_12: passes(linked().toolkit(Toolkit::Cuda12));
    handwritten: passes(Nvcc::new("test-binaries/programs/handwritten.cpp"));
    halves: passes(Nvcc::program("halves").flags("-arch=compute_80"));
    instructions: instructions_give_the_right_answers;
}

fn library(name: &str, flags: &str) -> Nvcc {
    Nvcc::program(name).flags(flags).folder("-I", &toolchain_part("curand").join("nvidia/cu13/include"))
}

/// A sample of the table below. nvcc takes most of the time.
mod libraries {
    use super::*;

    on_each_engine! {
        thrust: passes(library("thrust", "-arch=compute_120"));
        cub: passes(library("cub", "-arch=compute_80"));
        groups: passes(library("groups", "-arch=compute_80"));
        random: passes(library("random", ""));
    }
}

/// Correct programs raise no report. Leaks are left out, since the cases do not clean up.
fn passes_checked(nvcc: Nvcc) {
    let mut outcome = Run::new(&nvcc.build(), Engine::Jit).env("SOFTWARP_CHECK", "memory,init,race,sync").outcome();
    outcome.stderr = outcome
        .stderr
        .lines()
        .filter(|line| !line.contains("above 1 GiB are not checked"))
        .collect::<Vec<_>>()
        .join("\n");
    outcome.assert_passes_silently();
}

macro_rules! checked {
    ($($(#[$attribute:meta])? $name:ident: $nvcc:expr;)*) => {$(
        #[test]
        $(#[$attribute])?
        fn $name() {
            passes_checked($nvcc);
        }
    )*};
}

mod checked {
    use super::*;

    checked! {
        kernels: Nvcc::program("kernels");
        kernels_debug: Nvcc::program("kernels").flags("-G");
        progress: Nvcc::program("progress");
        printf: Nvcc::program("printf");
        linking: linked();
        halves: Nvcc::program("halves").flags("-arch=compute_80");
        thrust: library("thrust", "-arch=compute_120");
        cub: library("cub", "-arch=compute_80");
        groups: library("groups", "-arch=compute_80");
        random: library("random", "");
    }
}

/// Correct programs do not mind the order of their blocks and warps.
#[test]
fn shuffled() {
    for nvcc in [Nvcc::program("kernels"), Nvcc::program("progress"), library("cub", "-arch=compute_80")] {
        Run::new(&nvcc.build(), Engine::Jit).env("SOFTWARP_SHUFFLE", "7").outcome().assert_passes_silently();
    }
}

macro_rules! for_each_target {
    ($($name:ident)*) => {$(
        mod $name {
            use super::*;

            fn built_with(flags: &str) -> Nvcc {
                library(stringify!($name), &format!("-DEVERYTHING {flags}"))
            }

            on_each_engine! {
                #[ignore] default_target: passes(built_with(""));
                #[ignore] compute_80: passes(built_with("-arch=compute_80"));
                #[ignore] compute_120: passes(built_with("-arch=compute_120"));
                #[ignore] debug: passes(built_with("-G -arch=compute_75"));
            }

            checked! {
                #[ignore] default_target_checked: built_with("");
                #[ignore] compute_80_checked: built_with("-arch=compute_80");
                #[ignore] compute_120_checked: built_with("-arch=compute_120");
                #[ignore] debug_checked: built_with("-G -arch=compute_75");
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
