//! Checked access to everything that a block can address.

use super::{FaultKind, LaneFault, Launch};
use crate::ir::Space;

/// The memory of a running block, seen from one of its warps.
pub struct BlockMemory<'a> {
    pub launch: &'a Launch,
    pub block_id: [u32; 3],
    pub warp: usize,
}

impl BlockMemory<'_> {
    pub fn thread_id(&self, lane: usize) -> [u32; 3] {
        let (index, [x, y, _]) = ((self.warp * crate::WARP_SIZE + lane) as u32, self.launch.block);
        [index % x, index / x % y, index / (x * y)]
    }

    /// Copies from an address that must be a multiple of `align`.
    pub fn read(
        &mut self,
        lane: usize,
        _space: Space,
        _address: u64,
        _align: u32,
        _into: &mut [u8],
    ) -> Result<(), LaneFault> {
        Err(FaultKind::Internal("not implemented".into()).in_lane(lane))
    }

    /// Copies to an address that must be a multiple of `align`.
    pub fn write(
        &mut self,
        lane: usize,
        _space: Space,
        _address: u64,
        _align: u32,
        _from: &[u8],
    ) -> Result<(), LaneFault> {
        Err(FaultKind::Internal("not implemented".into()).in_lane(lane))
    }

    /// Replaces the `size` bytes at `address`, up to 16, atomically, and gives the old ones. `update` may run again.
    pub fn update(
        &mut self,
        lane: usize,
        _space: Space,
        _address: u64,
        _size: u32,
        _update: impl Fn(u128) -> u128,
    ) -> Result<u128, LaneFault> {
        Err(FaultKind::Internal("not implemented".into()).in_lane(lane))
    }
}
