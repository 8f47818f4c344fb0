//! How our other libraries hand native work to the driver, through `softwarpLaunchTasks`.

/// Tasks that may run in any order, at once, and again when a graph is launched again.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tasks {
    pub count: u64,
    /// They take so little time that the caller should run them, if nothing is ahead of them.
    pub is_brief: bool,
    /// `run(argument, first, end, device)` runs a range of them.
    pub run: extern "C" fn(u64, u64, u64, &Device),
    /// Runs once, when the tasks can run no more. It must not call the driver.
    pub release: extern "C" fn(u64),
    pub argument: u64,
}

/// What tasks run on.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Workers {
    /// How many tasks can run at once.
    pub threads: u32,
    /// They should use no wider vectors than this.
    pub vector_bits: u32,
}

/// What running tasks may ask of the driver.
#[repr(C)]
pub struct Device {
    /// The first argument of its functions, valid while the tasks run.
    pub context: u64,
    /// The addresses around one that a kernel could read, or could write.
    pub accessible: extern "C" fn(context: u64, address: u64, write: bool) -> Accessible,
    /// Ends the context's work with a status, as a kernel's fault does, and prints the text.
    pub fail: extern "C" fn(context: u64, status: u32, text: crate::Ptr<u8>),
}

/// Empty if the address is not accessible.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Accessible {
    pub start: u64,
    pub end: u64,
}
