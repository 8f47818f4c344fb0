//! Runs the pytest suite in `test-binaries/libraries`: cuBLAS, cuBLASLt and cuFFT against NumPy, and NVRTC's cubins.

use test_binaries::{Engine, Run, repository, toolchain_part};

#[test]
fn library_suite_passes() {
    let run = Run::new("python3".as_ref(), Engine::Jit).env("PYTHONPATH", toolchain_part("numpy"));
    let run = run.env("COMPILERS", toolchain_part("nvrtc").join("nvidia/cu13/lib"));
    let run = run.env("PYTHONDONTWRITEBYTECODE", "1").env("OPENBLAS_NUM_THREADS", "1");
    let outcome =
        run.arg("-mpytest").arg("-pno:cacheprovider").arg(repository().join("test-binaries/libraries")).outcome();
    assert_eq!(outcome.code, Some(0), "{outcome}");
}
