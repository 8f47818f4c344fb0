//! Time, failed assertions, the heap and 16-byte atomics.

use super::printf::read_string;
use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::runtime::FaultKind;
use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

pub fn clock(call: HelperCall) -> Outcome {
    // It starts at the time of day, as a GPU's global timer does, and never runs backwards.
    static START: LazyLock<(Instant, u128)> =
        LazyLock::new(|| (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()));
    let now = START.1 + START.0.elapsed().as_nanos();
    call.results[0].fill(now as u32);
    call.results[1].fill((now >> 32) as u32);
    Ok(())
}

pub fn assert_fail(call: &mut HelperCall, lane: usize) -> Outcome {
    let mut text = |index| {
        let address = call.wide(index, lane);
        read_string(call.memory, lane, address, usize::MAX).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let (message, file, function, line) = (text(0)?, text(2)?, text(5)?, call.args[4][lane]);
    let [block, thread] = [call.memory.block_id, call.memory.thread_id(lane)].map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let text = format!("{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{message}` failed.");
    Err(FaultKind::Assert(text).in_lane(lane))
}

pub fn allocate(call: &mut HelperCall, lane: usize) -> Outcome {
    call.give(lane, call.memory.launch.host.heap_allocate(call.wide(0, lane)).into());
    Ok(())
}

pub fn free(call: &mut HelperCall, lane: usize) -> Outcome {
    let address = call.wide(0, lane);
    if address == 0 || call.memory.launch.host.heap_free(address) {
        return Ok(());
    }
    Err(FaultKind::IllegalInstruction(format!("free of {address:#x}, which is no live allocation of malloc"))
        .in_lane(lane))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum WideAtomic {
    Exchange,
    CompareExchange,
}

impl WideAtomic {
    pub(super) fn run(self, call: &mut HelperCall, lane: usize) -> Outcome {
        let operand = |index| u128::from(call.wide(index, lane)) | u128::from(call.wide(index + 2, lane)) << 64;
        let (expected, new) = if self == Self::Exchange { (None, operand(2)) } else { (Some(operand(2)), operand(6)) };
        let update = |old| if expected.is_none_or(|expected| expected == old) { new } else { old };
        let old = call.memory.update(lane, Space::Generic, call.wide(0, lane), 16, update)?;
        call.give(lane, old);
        Ok(())
    }
}
