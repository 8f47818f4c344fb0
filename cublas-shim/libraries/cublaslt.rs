//! `libcublasLt.so.12` and `libcublasLt.so.13`, which differ only in the version that they report.

#![allow(non_snake_case)]

use cublas_shim::{exported::*, lt as api};

cublas_shim::version_exports!(
    cublasLtGetProperty,
    cublasLtGetCudartVersion,
    cublasLtGetStatusName,
    cublasLtGetStatusString
);

#[unsafe(no_mangle)]
pub extern "C" fn cublasLtGetVersion() -> usize {
    VERSION.number() as usize
}

/// Gives the mask before, which is empty: there are no CPU instructions to switch off.
#[unsafe(no_mangle)]
pub extern "C" fn cublasLtDisableCpuInstructionsSetMask(_mask: u32) -> u32 {
    0
}

include!("../src/generated/lt_exports.rs");
