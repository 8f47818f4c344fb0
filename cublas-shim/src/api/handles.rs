//! Handles, their settings, and the copies between host and device.

use crate::call::{HANDLES, State};
use crate::prelude::*;
use native_tasks::Queue;

/// In the order of the table of settings below.
const DEFAULT_HINTS: [u32; 10] = [0, 0, 0, 0, 0xffff, 0, 0, 0, 1024, 0];

pub(crate) fn new_state() -> Result<State> {
    let queue = Queue::new().map_err(|_| Error::NotInitialized)?;
    Ok(State { queue, pointer_mode: CUBLAS_POINTER_MODE_HOST, hints: DEFAULT_HINTS, is_xt: false })
}

pub fn create(handle: Arg) -> Result {
    handle.host().write_with(|| Ok(HANDLES.insert(new_state()?)))
}

pub fn destroy(handle: u64) -> Result {
    HANDLES.remove(handle).map(drop).ok_or(Error::NotInitialized)
}

fn change(call: Call, change: impl FnOnce(&mut State)) -> Result {
    HANDLES.update(call.handle, change).ok_or(Error::NotInitialized)
}

pub fn set_stream(call: Call, stream: u64) -> Result {
    change(call, |state| state.queue.stream = stream)
}

pub fn get_stream(call: Call, stream: Arg) -> Result {
    stream.host().write(call.state.queue.stream)
}

/// No routine needs one.
pub fn set_workspace(_: Call, workspace: Arg, _bytes: u64) -> Result {
    ensure(workspace.address().is_multiple_of(256))
}

/// No header declares it, but cuSOLVER calls it on its own handles. No variable of cuBLAS's is read in any mode.
pub fn set_environment_mode(_: Call) -> Result {
    Ok(())
}

macro_rules! settings {
    ($($get:ident, $set:ident: $type:ty, $allowed:pat, $field:ident $([$index:literal])?;)*) => {$(
        pub fn $get(call: Call, value: Arg) -> Result {
            value.host().write(call.state.$field$([$index])?)
        }

        pub fn $set(call: Call, value: $type) -> Result {
            ensure(matches!(value, $allowed))?;
            change(call, |state| state.$field$([$index])? = value as u32)
        }
    )*};
}

settings! {
    get_pointer_mode, set_pointer_mode: u32, 0..=1, pointer_mode;
    get_math_mode, set_math_mode: u32, 0..32, hints[0];
    get_atomics_mode, set_atomics_mode: u32, 0..=1, hints[1];
    get_sm_count_target, set_sm_count_target: i64, 0.., hints[2];
    get_emulation_strategy, set_emulation_strategy: u32, 0..=2, hints[3];
    get_emulation_special_values_support, set_emulation_special_values_support: u32, 0..=3 | 0xffff, hints[4];
    get_fixed_point_emulation_mantissa_control, set_fixed_point_emulation_mantissa_control: u32, 0..=1, hints[5];
    get_fixed_point_emulation_max_mantissa_bit_count, set_fixed_point_emulation_max_mantissa_bit_count: i64, 0.., hints[6];
    get_fixed_point_emulation_mantissa_bit_offset, set_fixed_point_emulation_mantissa_bit_offset: i64, _, hints[7];
    xt_get_block_dim, xt_set_block_dim: i64, 1.., hints[8];
    xt_get_pinning_mem_mode, xt_set_pinning_mem_mode: u32, 0..=1, hints[9];
}

fn copy(size: [i64; 3], from: Arg, to: Arg, stream: Option<u64>) -> Result {
    let ([rows, columns, element], steps) = (size, [from.spacing(), to.spacing()]);
    ensure(rows >= 0 && columns >= 0 && element > 0 && steps.iter().all(|&step| step > 0))?;
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let bytes = |count: i64| count.checked_mul(element).map(|bytes| bytes as u64).ok_or(Error::InvalidValue);
    let (size, pitches) = match columns == 1 || steps == [rows; 2] {
        true => ([bytes(rows.saturating_mul(columns))?, 1], [0; 2]),
        false => ([bytes(rows)?, columns as u64], [bytes(steps[0])?, bytes(steps[1])?]),
    };
    let queue = new_state()?.queue.on(stream.unwrap_or(0));
    let copied = queue.copy([from.address(), pitches[0]], [to.address(), pitches[1]], size, stream.is_none());
    copied.map_err(|_| Error::CopyFailed)
}

pub fn set_matrix(size: [i64; 3], from: Arg, to: Arg) -> Result {
    copy(size, from, to, None)
}

pub fn set_matrix_async(size: [i64; 3], from: Arg, to: Arg, stream: u64) -> Result {
    copy(size, from, to, Some(stream))
}

pub fn set_vector([length, element]: [i64; 2], from: Arg, to: Arg) -> Result {
    copy([1, length, element], from, to, None)
}

pub fn set_vector_async([length, element]: [i64; 2], from: Arg, to: Arg, stream: u64) -> Result {
    copy([1, length, element], from, to, Some(stream))
}

pub use {set_matrix as get_matrix, set_matrix_async as get_matrix_async};
pub use {set_vector as get_vector, set_vector_async as get_vector_async};
