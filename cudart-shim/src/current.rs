//! The calling thread's device, and the primary contexts that the runtime holds.

use crate::prelude::*;
use parking_lot::Mutex;
use std::cell::Cell;

/// The devices on whose primary context the runtime has its one reference.
static RETAINED: Mutex<Vec<i32>> = Mutex::new(Vec::new());

thread_local! {
    /// Counts only while no context is current.
    static CHOSEN: Cell<i32> = const { Cell::new(0) };
}

fn context() -> Result<u64> {
    queried(driver::cuCtxGetCurrent)
}

pub fn device() -> Result<i32> {
    if context()? == 0 { Ok(CHOSEN.get()) } else { queried(driver::cuCtxGetDevice_v1) }
}

pub fn choose(device: i32) {
    CHOSEN.set(device);
}

/// The device's primary context, which is active afterwards.
pub fn primary(device: i32) -> Result<u64> {
    let context = queried(|context| driver::cuDevicePrimaryCtxRetain(context, device))?;
    let mut retained = RETAINED.lock();
    if retained.contains(&device) {
        driver::cuDevicePrimaryCtxRelease(device)?;
    } else {
        retained.push(device);
    }
    Ok(context)
}

/// Gives the thread a context if it has none, or revives its primary one after a reset. False if neither applies.
pub fn activate() -> Result<bool> {
    thread_local!(static ACTIVATING: Cell<bool> = const { Cell::new(false) });
    // The calls below come back here if the current context has been destroyed.
    if ACTIVATING.replace(true) {
        return Ok(false);
    }
    let activate = || match (context()?, primary(device()?)?) {
        (0, primary) => driver::cuCtxSetCurrent(primary).map(|()| true),
        (current, primary) => Ok(current == primary),
    };
    let result = activate();
    ACTIVATING.set(false);
    result
}
