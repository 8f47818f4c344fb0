//! The library's life in a process: before `cuInit`, after a `fork`, and during exit.

use crate::prelude::*;
use device::Machine;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

static READY: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);
static SUCCEEDS: AtomicBool = AtomicBool::new(true);
static FORKED: AtomicBool = AtomicBool::new(false);

const BEFORE_INIT: [&str; 7] = [
    "cuInit",
    "cuDriverGetVersion",
    "cuGetErrorName",
    "cuGetErrorString",
    "cuGetExportTable",
    "cuGetProcAddress",
    "cuGetProcAddress_v1",
];

pub struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = CUDA_ERROR_NOT_SUPPORTED;
    const INTERNAL_ERROR: u32 = CUDA_ERROR_UNKNOWN;

    fn admit(function: &'static str) -> std::result::Result<(), u32> {
        let admitted = READY.load(Ordering::Acquire) || BEFORE_INIT.contains(&function);
        Ok(Error::NotInitialized.unless(admitted)?)
    }

    fn failed(function: &'static str, status: u32) {
        // Private entry points fail as a matter of course.
        if status != CUDA_ERROR_NOT_READY && READY.load(Relaxed) && function.starts_with("cu") {
            crate::api::log_failure(function, status);
        }
    }
}

/// A forked child has none of our threads, and its locks may be held. As with a GPU, it cannot use the device.
extern "C" fn in_forked_child() {
    FORKED.store(true, Relaxed);
    READY.store(false, Relaxed);
}

extern "C" fn at_exit() {
    EXITING.store(true, Relaxed);
    if !FORKED.load(Relaxed) {
        machine().contexts().iter().for_each(|context| context.flush_output());
    }
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(i32, usize), argument: usize) -> i32;
}

extern "C" fn note_status(status: i32, _: usize) {
    SUCCEEDS.store(status == 0, Relaxed);
}

/// As a destructor of the library, it comes after the program's own, which may free memory or use the device.
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = conclude;

extern "C" fn conclude() {
    let finish = || {
        device::profile::finish();
        device::check::checker().is_some_and(device::check::Checker::finish)
    };
    if !FORKED.load(Relaxed) && std::panic::catch_unwind(finish).unwrap_or(true) && SUCCEEDS.load(Relaxed) {
        // SAFETY: it only flushes the C library's streams and ends the process, as `exit` was about to.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(device::check::report::FAILURE_STATUS.into());
        }
    }
}

/// The runtime unloads its code and contexts during exit. That must not wait for kernels, and need free nothing.
pub fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

pub fn initialize() -> Result {
    static HOOKS: Once = Once::new();
    Error::NotInitialized.unless(!FORKED.load(Relaxed))?;
    Machine::start()?;
    HOOKS.call_once(|| {
        // The hook belongs to this library's own copy of the standard library.
        #[cfg(not(test))]
        std::panic::set_hook(Box::new(|panic| device::report(&format!("internal error, please report it: {panic}"))));
        // SAFETY: the library is never unloaded, so the handlers stay valid.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            libc::atexit(at_exit);
            on_exit(note_status, 0);
        }
    });
    READY.store(true, Ordering::Release);
    Ok(())
}
