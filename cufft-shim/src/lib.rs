//! cuFFT, computed by rustfft on the device's workers. See `docs/libraries.md`.
//!
//! The packages under `libraries` export these functions, one for each soname.

pub mod api;
mod callback;
mod lines;
mod link;
mod plan;

pub use cuda_abi::{Missing, Ptr, guard, trace_plain};

/// Numbered as cuFFT numbers them.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Error {
    InvalidPlan = 1,
    AllocationFailed = 2,
    InvalidType = 3,
    InvalidValue = 4,
    Internal = 5,
    ExecutionFailed = 6,
    SetupFailed = 7,
    InvalidSize = 8,
    NotSupported = 16,
    Linking = 19,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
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

pub struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = Error::NotSupported as u32;
    const INTERNAL_ERROR: u32 = Error::Internal as u32;
}
