//! Why PTX could not be loaded or compiled.

/// The message is one line that names the kernel, the PTX line and its text, where there are such.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Malformed PTX, or an instruction that is unknown or not implemented.
    InvalidPtx,
    /// A PTX ISA version that this build does not read.
    UnsupportedVersion,
    /// An unresolved or twice-defined symbol.
    Link,
    /// No kernel has that name.
    NotFound,
    /// The input exceeds a stated limit.
    Limit,
    /// A fault of the compiler or its host, such as a lack of executable memory.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The message of a caught panic.
pub(crate) fn panic_text(panic: &Box<dyn std::any::Any + Send>) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}
