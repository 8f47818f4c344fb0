//! cuBLASXt's handles. Its routines are cuBLAS's own, but take host memory too, and wait for their results.

use super::new_state;
use crate::call::{HANDLES, State};
use crate::prelude::*;

pub fn xt_create(handle: Arg) -> Result {
    handle.host().write_with(|| Ok(HANDLES.insert(State { is_xt: true, ..new_state()? })))
}

/// All devices share the same cores, so the choice changes nothing.
pub fn xt_device_select(call: Call, count: i64, devices: Arg) -> Result {
    ensure(count > 0)?;
    let present = 0..call.state.queue.device_count()?;
    ensure(devices.host::<i32>().slice(count as u64)?.iter().all(|device| present.contains(device)))
}

/// Each device is a board.
pub fn xt_get_num_boards(count: i64, _devices: Arg, boards: Arg) -> Result {
    ensure(count >= 0).and_then(|()| boards.host().write(count as i32))
}

pub fn xt_max_boards(boards: Arg) -> Result {
    boards.host().write(new_state()?.queue.device_count()?)
}

/// The host's share would run on the same cores, so it gets none.
pub fn xt_set_cpu_routine(_: Call, _routine_and_type: [u32; 2], _function: Arg) -> Result {
    Ok(())
}

pub fn xt_set_cpu_ratio(_: Call, _routine_and_type: [u32; 2], ratio: f32) -> Result {
    ensure((0.0..=1.0).contains(&ratio))
}
