//! Runs the pytest suite in `test-binaries/libraries`: cuBLAS, cuBLASLt and cuFFT against NumPy, cuRAND against
//! NVIDIA's, and NVRTC's cubins.

use test_binaries::{Engine, Run, repository, toolchain_part};

fn assert_passes(engine: Engine, selection: &str) {
    let run = Run::new("python3".as_ref(), engine).env("PYTHONPATH", toolchain_part("numpy"));
    let run = run.env("COMPILERS", toolchain_part("nvrtc").join("nvidia/cu13/lib"));
    let run = run.env("NVIDIA_CURAND", toolchain_part("curand").join("nvidia/cu13/lib/libcurand.so.10"));
    let run = run.env("PYTHONDONTWRITEBYTECODE", "1").env("OPENBLAS_NUM_THREADS", "1");
    let run = run.arg("-mpytest").arg("-pno:cacheprovider").arg("-k").arg(selection);
    let outcome = run.arg(repository().join("test-binaries/libraries")).outcome();
    assert_eq!(outcome.code, Some(0), "{outcome}");
}

#[test]
fn library_suite_passes() {
    assert_passes(Engine::Jit, "");
}

/// The `_64` forms reach the same kernels.
const PRODUCTS: &str = "(level2 or level3) and not 64";

#[test]
fn products_pass_with_avx2_alone() {
    assert_passes(Engine::Avx2, PRODUCTS);
}

#[test]
fn products_pass_with_plain_loops() {
    assert_passes(Engine::Interpreter, PRODUCTS);
}
