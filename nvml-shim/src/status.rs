//! NVML's status codes.

use cuda_abi::{NullPointer, Ptr};

#[derive(Clone, Copy)]
pub enum Status {
    Uninitialized = 1,
    InvalidArgument = 2,
    NotSupported = 3,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    Unknown = 999,
}

pub type Result<T = ()> = std::result::Result<T, Status>;

impl From<Status> for u32 {
    fn from(status: Status) -> Self {
        status as Self
    }
}

impl From<NullPointer> for Status {
    fn from(_: NullPointer) -> Self {
        Self::InvalidArgument
    }
}

pub struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = Status::NotSupported as u32;
    const INTERNAL_ERROR: u32 = Status::Unknown as u32;
}

#[unsafe(no_mangle)]
pub extern "C" fn nvmlErrorString(status: u32) -> Ptr<u8> {
    Ptr::of_text(match status {
        0 => c"Success",
        1 => c"Uninitialized",
        2 => c"Invalid Argument",
        3 => c"Not Supported",
        6 => c"Not Found",
        7 => c"Insufficient Size",
        9 => c"Driver Not Loaded",
        _ => c"Unknown Error",
    })
}
