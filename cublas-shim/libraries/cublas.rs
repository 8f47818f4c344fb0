//! `libcublas.so.12` and `libcublas.so.13`, which differ only in the version that they report.

#![allow(non_snake_case)]

use cublas_shim::{api, exported::*, legacy};

cublas_shim::version_exports!(cublasGetProperty, cublasGetCudartVersion, cublasGetStatusName, cublasGetStatusString);

cublas_shim::exports! {
    cublasGetVersion_v2(handle: u64, version: u64) = VERSION.write_number(Arg::at(version, None));

    cublasInit() = legacy::handle().map(drop);
    cublasShutdown() = legacy::shut_down();
    cublasGetVersion(version: u64) = VERSION.write_number(Arg::at(version, None));
    cublasAlloc(count: i32, element: i32, address: u64) = legacy::allocate(count, element, Arg::at(address, None));
    cublasFree(address: u64) = legacy::free(address);
    cublasSetKernelStream(stream: u64) = api::set_stream(Call::new("cublasSetKernelStream", legacy::handle()?)?, stream);
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasGetError() -> u32 {
    legacy::take_error()
}

include!("../src/generated/blas_exports.rs");
include!("../src/generated/legacy_exports.rs");
