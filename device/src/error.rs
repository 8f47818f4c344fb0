//! Errors, and the one line that explains those a GPU would not have had.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::io::Write;

/// Numbered as CUDA numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Error {
    InvalidValue = 1,
    OutOfMemory = 2,
    NotInitialized = 3,
    InvalidDeviceFunction = 98,
    NoDevice = 100,
    InvalidDevice = 101,
    InvalidImage = 200,
    InvalidContext = 201,
    NoBinaryForGpu = 209,
    UnsupportedLimit = 215,
    InvalidPtx = 218,
    UnsupportedPtxVersion = 222,
    UnsupportedExecAffinity = 224,
    FileNotFound = 301,
    OperatingSystem = 304,
    InvalidHandle = 400,
    IllegalState = 401,
    LossyQuery = 402,
    NotFound = 500,
    NotReady = 600,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    PeerAccessAlreadyEnabled = 704,
    PeerAccessNotEnabled = 705,
    ContextIsDestroyed = 709,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    IllegalInstruction = 715,
    MisalignedAddress = 716,
    InvalidProgramCounter = 718,
    LaunchFailed = 719,
    CooperativeLaunchTooLarge = 720,
    NotPermitted = 800,
    NotSupported = 801,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
    CaptureMerge = 902,
    CaptureUnmatched = 903,
    CaptureUnjoined = 904,
    CaptureIsolation = 905,
    CaptureImplicit = 906,
    CapturedEvent = 907,
    CaptureWrongThread = 908,
    GraphUpdateFailure = 910,
    InvalidClusterSize = 912,
    InvalidResourceType = 914,
    InvalidResourceConfiguration = 915,
    StreamDetached = 917,
    RecaptureFailure = 918,
    Unknown = 999,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }

    /// Tells the user why, and gives the error back.
    pub fn because(self, message: impl AsRef<str>) -> Self {
        report(message.as_ref());
        self
    }
}

/// An error whose explanation is printed only if it comes to matter.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    pub message: String,
}

impl From<&Failure> for Error {
    fn from(failure: &Failure) -> Self {
        failure.error.because(&failure.message)
    }
}

impl From<ptx_jit::Error> for Failure {
    fn from(ptx_jit::Error { kind, message }: ptx_jit::Error) -> Self {
        use ptx_jit::ErrorKind::*;
        let error = match kind {
            InvalidPtx | Link | Limit => Error::InvalidPtx,
            UnsupportedVersion => Error::UnsupportedPtxVersion,
            NotFound => Error::NotFound,
            Internal => Error::Unknown,
        };
        Self { error, message }
    }
}

impl From<fatbin::Error> for Failure {
    fn from(error: fatbin::Error) -> Self {
        Self { error: Error::InvalidImage, message: error.to_string() }
    }
}

/// Prints `message` as one line on standard error, unless it has been printed before.
pub fn report(message: &str) {
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let line = format!("softwarp: {}\n", message.replace(char::is_control, " "));
    if PRINTED.lock().insert(line.clone()) {
        // A closed standard error must not change the result.
        let _ = std::io::stderr().write_all(line.as_bytes());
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
