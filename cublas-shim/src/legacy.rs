//! The interface of `cublas.h`: one hidden handle, letters for modes, scalars by value, and errors kept until asked for.

use crate::call::HANDLES;
use crate::prelude::*;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static HANDLE: Mutex<Option<u64>> = Mutex::new(None);
static ERROR: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Complex<T>(T, T);

/// The letters for each kind of mode, in the order of its enumerators.
pub const OPERATION: &[u8] = b"NTC";
pub const FILL: &[u8] = b"LU";
pub const DIAG: &[u8] = b"NU";
pub const SIDE: &[u8] = b"LR";

pub fn mode(letters: &[u8], letter: u8) -> u32 {
    letters.iter().position(|other| other.eq_ignore_ascii_case(&letter)).map_or(u32::MAX, |index| index as u32)
}

pub fn handle() -> Result<u64> {
    let mut handle = HANDLE.lock();
    Ok(match *handle {
        Some(handle) => handle,
        None => *handle.insert(HANDLES.insert(crate::api::new_state()?)),
    })
}

/// Calls a routine of the newer interface.
pub fn call(routine: &mut dyn FnMut(u64) -> u32) {
    let status = handle().map_or_else(Into::into, routine);
    if status != 0 {
        ERROR.store(status, Relaxed);
    }
}

pub fn take_error() -> u32 {
    ERROR.swap(0, Relaxed)
}

pub fn shut_down() -> Result {
    HANDLE.lock().take().map_or(Ok(()), crate::api::destroy)
}

pub fn allocate(count: i32, element: i32, address: Arg) -> Result {
    ensure(count > 0 && element > 0)?;
    let queue = crate::api::new_state()?.queue;
    address.host().write_with(|| queue.allocate(count as u64 * element as u64).map_err(|_| Error::AllocationFailed))
}

pub fn free(address: u64) -> Result {
    Ok(crate::api::new_state()?.queue.free(address)?)
}

/// Exports a list of `symbol(arguments) -> type = |handle, result| call;`.
#[macro_export]
macro_rules! legacy_exports {
    ($($symbol:ident($($argument:ident: $type:ty),*) -> $returned:ty = |$handle:ident, $result:ident| $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_mut, clippy::let_unit_value, clippy::unused_unit)]
        pub extern "C" fn $symbol($(mut $argument: $type),*) -> $returned {
            let mut $result = <$returned>::default();
            legacy::call(&mut |$handle| $call);
            $result
        }
    )*};
}
