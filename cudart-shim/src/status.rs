//! Status codes, which the runtime numbers as the driver does, and each thread's last error.

use cuda_abi::runtime13::*;
use cuda_abi::{NullPointer, Ptr};
use std::cell::Cell;
use std::ffi::CString;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

impl Status {
    pub fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }

    pub(crate) fn check(self) -> Result {
        self.unless(self.0 == cudaSuccess)
    }
}

impl From<Status> for u32 {
    fn from(status: Status) -> Self {
        status.0
    }
}

impl From<NullPointer> for Status {
    fn from(_: NullPointer) -> Self {
        Self(cudaErrorInvalidValue)
    }
}

pub fn ensure(condition: bool) -> Result {
    Status(cudaErrorInvalidValue).unless(condition)
}

/// The value that a call stores through its pointer.
pub fn queried<T: Default>(call: impl FnOnce(Ptr<T>) -> Result) -> Result<T> {
    let mut value = T::default();
    call(Ptr::to(&mut value)).map(|()| value)
}

thread_local!(pub static LAST_ERROR: Cell<u32> = const { Cell::new(cudaSuccess) });

pub struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = cudaErrorNotSupported;
    const INTERNAL_ERROR: u32 = cudaErrorUnknown;

    fn failed(function: &'static str, status: u32) {
        if status != cudaErrorNotReady && function != "cudaGetLastError" {
            LAST_ERROR.set(status);
        }
    }
}

fn text_of<'a>(status: u32, text: impl FnOnce(usize) -> &'a std::ffi::CStr) -> Ptr<u8> {
    Ptr::of_text(STATUS_NAMES.iter().position(|&(known, _)| known == status).map_or(c"unrecognized error code", text))
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaGetErrorName(status: u32) -> Ptr<u8> {
    text_of(status, |index| STATUS_NAMES[index].1)
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaGetErrorString(status: u32) -> Ptr<u8> {
    static TEXTS: LazyLock<Vec<CString>> = LazyLock::new(|| cuda_abi::status_texts(STATUS_NAMES));
    text_of(status, |index| &TEXTS[index])
}
