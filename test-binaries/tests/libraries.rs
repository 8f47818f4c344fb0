//! Checks cuBLAS, cuBLASLt and cuFFT against NumPy, with the pytest suite in `test-binaries/libraries`.

use test_binaries::{Engine, Run, repository, toolchain_part};

#[test]
fn routines_agree_with_numpy() {
    let run = Run::new("python3".as_ref(), Engine::Jit).env("PYTHONPATH", toolchain_part("numpy"));
    let run = run.env("PYTHONDONTWRITEBYTECODE", "1").env("OPENBLAS_NUM_THREADS", "1");
    let outcome =
        run.arg("-mpytest").arg("-pno:cacheprovider").arg(repository().join("test-binaries/libraries")).outcome();
    assert_eq!(outcome.code, Some(0), "{outcome}");
}
