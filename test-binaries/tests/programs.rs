//! Runs each self-checking program on every engine. A test is named `PROGRAM::ENGINE`.

use test_binaries::{Engine, Nvcc, Run, Toolkit};

/// Makes a module with one test for each engine.
macro_rules! on_each_engine {
    ($($name:ident: $check:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn interpreter() {
                $check(Engine::Interpreter);
            }

            #[test]
            fn jit() {
                $check(Engine::Jit);
            }

            #[test]
            fn avx2() {
                $check(Engine::Avx2);
            }
        }
    )*};
}

fn passes(nvcc: Nvcc) -> impl Fn(Engine) {
    move |engine| Run::new(&nvcc.build(), engine).outcome().assert_passes_silently()
}

on_each_engine! {
    runtime: passes(Nvcc::program("runtime").flags("-DLINKED_RUNTIME=13000"));
    runtime_newest: passes(Nvcc::program("runtime").toolkit(Toolkit::NewestRuntime).flags("-DLINKED_RUNTIME=13050"));
    runtime_nvcc_12: passes(Nvcc::program("runtime").toolkit(Toolkit::Cuda12).flags("-DLINKED_RUNTIME=12090"));
}
