//! `libcublas.so.12` and `libcublas.so.13`, which differ only in the version that they report.

#![allow(non_snake_case)]

use cublas_shim::{api, exported::*};

cublas_shim::version_exports!(cublasGetProperty, cublasGetCudartVersion, cublasGetStatusName, cublasGetStatusString);

cublas_shim::exports! {
    cublasGetVersion_v2(handle: u64, version: u64) = VERSION.write_number(Arg::at(version, None));
}

include!("../src/generated/blas_exports.rs");
