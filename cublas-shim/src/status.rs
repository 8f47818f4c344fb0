//! cuBLAS's status codes.

use crate::constants::*;
use std::ffi::CStr;

#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Error {
    NotInitialized = CUBLAS_STATUS_NOT_INITIALIZED,
    AllocationFailed = CUBLAS_STATUS_ALLOC_FAILED,
    InvalidValue = CUBLAS_STATUS_INVALID_VALUE,
    CopyFailed = CUBLAS_STATUS_MAPPING_ERROR,
    ExecutionFailed = CUBLAS_STATUS_EXECUTION_FAILED,
    NotSupported = CUBLAS_STATUS_NOT_SUPPORTED,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// For what a GPU can do and we cannot.
    pub fn missing(feature: &str) -> Self {
        native_tasks::report(&format!("cuBLAS: {feature} is not supported; docs/libraries.md says what is"));
        Self::NotSupported
    }
}

impl From<Error> for u32 {
    fn from(error: Error) -> Self {
        error as Self
    }
}

impl From<cuda_abi::NullPointer> for Error {
    fn from(_: cuda_abi::NullPointer) -> Self {
        Self::InvalidValue
    }
}

/// In the caller's memory, the only fault is a null pointer.
impl From<native_tasks::Fault> for Error {
    fn from(_: native_tasks::Fault) -> Self {
        Self::InvalidValue
    }
}

impl From<native_tasks::DriverError> for Error {
    fn from(_: native_tasks::DriverError) -> Self {
        Self::ExecutionFailed
    }
}

pub fn ensure(condition: bool) -> Result {
    condition.then_some(()).ok_or(Error::InvalidValue)
}

/// For what a GPU refuses too.
pub fn supported(condition: bool) -> Result {
    condition.then_some(()).ok_or(Error::NotSupported)
}

/// A status's name and description.
pub fn status_text(status: u32) -> [&'static CStr; 2] {
    match status {
        CUBLAS_STATUS_SUCCESS => [c"CUBLAS_STATUS_SUCCESS", c"success"],
        CUBLAS_STATUS_NOT_INITIALIZED => [c"CUBLAS_STATUS_NOT_INITIALIZED", c"the handle or the device is not ready"],
        CUBLAS_STATUS_ALLOC_FAILED => [c"CUBLAS_STATUS_ALLOC_FAILED", c"out of memory"],
        CUBLAS_STATUS_INVALID_VALUE => [c"CUBLAS_STATUS_INVALID_VALUE", c"invalid argument"],
        CUBLAS_STATUS_ARCH_MISMATCH => [c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"],
        CUBLAS_STATUS_MAPPING_ERROR => [c"CUBLAS_STATUS_MAPPING_ERROR", c"a copy failed"],
        CUBLAS_STATUS_EXECUTION_FAILED => [c"CUBLAS_STATUS_EXECUTION_FAILED", c"the device could not run the work"],
        CUBLAS_STATUS_INTERNAL_ERROR => [c"CUBLAS_STATUS_INTERNAL_ERROR", c"internal error"],
        CUBLAS_STATUS_NOT_SUPPORTED => [c"CUBLAS_STATUS_NOT_SUPPORTED", c"operation not supported"],
        CUBLAS_STATUS_LICENSE_ERROR => [c"CUBLAS_STATUS_LICENSE_ERROR", c"licence error"],
        _ => [c"<unknown>"; 2],
    }
}
