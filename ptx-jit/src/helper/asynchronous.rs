//! `mbarrier` objects and bulk copies. Every asynchronous operation completes at once.

use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::runtime::FaultKind;

/// The fields of an `mbarrier` object, which are also those of the token that an arrival gives.
pub mod mbarrier {
    pub const COUNT_BITS: u32 = 20;
    pub const PENDING_SHIFT: u32 = 0;
    pub const EXPECTED_SHIFT: u32 = 20;
    /// A signed count of bytes, which reaches up to the phase.
    pub const TRANSACTIONS_SHIFT: u32 = 40;
    pub const PHASE_SHIFT: u32 = 63;
}

#[inline(always)]
pub fn arrive(call: &mut HelperCall, lane: usize) -> Outcome {
    use mbarrier::*;
    let arg = |index: usize| call.args[index][lane];
    let (address, arrivals, drops, bytes) = (arg(0), arg(1), arg(2), arg(3));
    let mut state = [0; 8];
    call.memory.read(lane, Space::Shared, address.into(), 8, &mut state)?;
    let old = u64::from_le_bytes(state);
    let count = |shift: u32, less: u32| (old >> shift & ((1 << COUNT_BITS) - 1)).checked_sub(less.into());
    let (Some(mut pending), Some(expected)) = (count(PENDING_SHIFT, arrivals), count(EXPECTED_SHIFT, drops)) else {
        return Err(FaultKind::IllegalInstruction("more arrivals at an mbarrier than it expects".into()).in_lane(lane));
    };
    let transactions =
        ((old >> TRANSACTIONS_SHIFT) + u64::from(bytes)) & ((1 << (PHASE_SHIFT - TRANSACTIONS_SHIFT)) - 1);
    let mut phase = old >> PHASE_SHIFT;
    if pending == 0 && transactions == 0 {
        (pending, phase) = (expected, phase ^ 1);
    }
    let new = pending << PENDING_SHIFT
        | expected << EXPECTED_SHIFT
        | transactions << TRANSACTIONS_SHIFT
        | phase << PHASE_SHIFT;
    call.give(lane, old.into());
    call.memory.write(lane, Space::Shared, address.into(), 8, &new.to_le_bytes())
}

pub fn copy(call: &mut HelperCall, lane: usize, align: u32) -> Outcome {
    const CHUNK: usize = 512;
    let (to, from) = (call.wide(0, lane), call.wide(2, lane));
    let [start, end, byte_mask] = [4, 5, 6].map(|index| call.args[index][lane]);
    if let Some(address) = [to, from].into_iter().find(|address| !address.is_multiple_of(align.into())) {
        return Err(FaultKind::MisalignedAddress { address, size: align }.in_lane(lane));
    }
    let (mut buffer, step) = ([0; CHUNK], if byte_mask as u16 == u16::MAX { CHUNK } else { 1 });
    for offset in (start..end).step_by(step).filter(|offset| byte_mask >> (offset % 16) & 1 == 1) {
        let chunk = &mut buffer[..step.min((end - offset) as usize)];
        call.memory.read(lane, Space::Generic, from.wrapping_add(offset.into()), 1, chunk)?;
        call.memory.write(lane, Space::Generic, to.wrapping_add(offset.into()), 1, chunk)?;
    }
    Ok(())
}
