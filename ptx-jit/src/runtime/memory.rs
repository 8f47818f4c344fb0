//! Checked access to everything that a block can address.

use super::{Backlog, Context, FaultKind, LaneFault, Launch, Region};
use crate::ir::Space;
use crate::{Lanes, WARP_SIZE, lanes_of};
use portable_atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicU128, Ordering::SeqCst};
use std::marker::PhantomData;

/// The memory of a running block, seen from one of its warps.
pub struct BlockMemory<'a> {
    pub launch: &'a Launch,
    pub block_id: [u32; 3],
    pub warp: usize,
    /// Of the instruction that it serves, for the checker.
    pub line: u32,
    /// Only its `args` and `results` may be borrowed while this lives.
    context: *mut Context,
    /// The last answer of the host.
    recent: Region,
    lifetime: PhantomData<&'a mut Context>,
}

/// Where a checked access goes.
#[derive(Clone, Copy)]
pub struct Place {
    pointer: *mut u8,
    size: u32,
    /// No other CPU thread can reach it.
    private: bool,
}

impl<'a> BlockMemory<'a> {
    /// Also gives the context's operand and result rows, which no address reaches.
    pub(crate) fn new(
        launch: &'a Launch,
        context: &'a mut Context,
        warp: usize,
    ) -> (Self, &'a mut super::Rows, &'a mut super::Rows) {
        let block_id = context.block_id;
        let context = &raw mut *context;
        // SAFETY: the context is borrowed for `'a`, and `Self` never touches these two fields.
        let (args, results) = unsafe { (&mut (*context).args, &mut (*context).results) };
        (
            Self { launch, block_id, warp, line: 0, context, recent: Region::NOWHERE, lifetime: PhantomData },
            args,
            results,
        )
    }

    pub fn thread_id(&self, lane: usize) -> [u32; 3] {
        // SAFETY: the context outlives `self`.
        [0, 1, 2].map(|axis| unsafe { (*self.context).thread_ids[axis][self.warp * WARP_SIZE + lane] })
    }

    /// The warp's lanes that have not exited.
    pub fn live(&self) -> u32 {
        self.live_in(self.warp)
    }

    pub fn live_in(&self, warp: usize) -> u32 {
        // SAFETY: the context outlives `self`.
        unsafe { (*self.context).live[warp] }
    }

    pub(crate) fn board(&mut self) -> &mut crate::check::Board {
        // SAFETY: the context outlives `self`, and only this block's thread reaches it.
        unsafe { &mut (*self.context).board }
    }

    /// The block's shared memory, from address 0 to the first that faults.
    pub fn shared(&mut self) -> &mut [u8] {
        // SAFETY: the context outlives `self`, and only this block's thread reaches its shared memory.
        unsafe { &mut (&mut (*self.context).shared)[..(*self.context).shared_end as usize] }
    }

    /// The generic addresses of `lane`'s view of a space other than the generic one.
    #[inline]
    pub fn window(&self, space: Space, lane: usize) -> Region {
        let context = self.context;
        // SAFETY: the context outlives `self`.
        let (start, size) = unsafe {
            match space {
                Space::Shared => (&raw mut (*context).shared as u64, (*context).shared_end.into()),
                Space::Param => (&raw mut (*context).parameters as u64, self.launch.parameters.len() as u64),
                _ => {
                    let size = u64::from((*context).local_size);
                    ((*context).local_base + (self.warp * WARP_SIZE + lane) as u64 * size, size)
                }
            }
        };
        Region { start, end: start + size, writable: space != Space::Param }
    }

    /// The accessible run of addresses of `space` around `address`.
    #[inline(always)]
    pub fn region(&mut self, space: Space, address: u64) -> Region {
        if space.address_type() == crate::ir::Type::B32 {
            let window = self.window(space, 0);
            return Region { start: 0, end: window.end - window.start, ..window };
        }
        if !self.recent.holds(address) {
            self.recent = self.find_region(address);
        }
        self.recent
    }

    pub(crate) fn backlog(&mut self) -> &mut Backlog {
        // Whatever the caller does may hide or show memory.
        self.recent = Region::NOWHERE;
        // SAFETY: the context outlives `self`, and the runner keeps its backlog while blocks run.
        unsafe { &mut *(*self.context).backlog }
    }

    #[inline(never)]
    fn find_region(&self, address: u64) -> Region {
        let (loose, checked) = (self.loose_region(address), self.launch.program.info().instruments.checks_bounds());
        checked.map_or(loose, |checked| checked.narrow(self, address, loose))
    }

    /// As on a GPU, it may reach past an allocation's end.
    pub(crate) fn loose_region(&self, address: u64) -> Region {
        let local = self.window(Space::Local, 0);
        // SAFETY: the context outlives `self`.
        let (size, threads) = (local.end - local.start, unsafe { (*self.context).block }.iter().product::<u32>());
        let start = local.start - (self.warp * WARP_SIZE) as u64 * size;
        let all_local = Region { start, end: start + u64::from(threads) * size, writable: true };
        [self.window(Space::Shared, 0), self.window(Space::Param, 0), all_local]
            .into_iter()
            .find(|region| region.holds(address))
            // SAFETY: as in `backlog`.
            .or_else(|| Some(unsafe { &*(*self.context).backlog }.visible(address, self.host_region(address)?)))
            .filter(|region| region.holds(address))
            .unwrap_or(Region::NOWHERE)
    }

    fn host_region(&self, address: u64) -> Option<Region> {
        // SAFETY: the context outlives `self`, and no other borrow of this field outlasts a call.
        let known = unsafe { &mut (*self.context).regions };
        known.iter().copied().find(|region| region.holds(address)).or_else(|| {
            let region = self.launch.host.region(address)?;
            known.rotate_right(1);
            known[0] = region;
            Some(region)
        })
    }

    #[cold]
    fn is_excused(&mut self, lane: usize, space: Space, address: u64, size: u32, write: bool) -> bool {
        if self.backlog().is_deferring() {
            self.backlog().settle();
            return self.region(space, address).allows(address, size, write);
        }
        let checked = self.launch.program.info().instruments.checks_bounds();
        checked.is_some_and(|checked| checked.excuse(self, lane, space, address, size, write))
    }

    /// Checks an access of `size` bytes at a multiple of `align`.
    #[inline(always)]
    pub fn place(
        &mut self,
        lane: usize,
        space: Space,
        address: u64,
        (size, align): (u32, u32),
        write: bool,
    ) -> Result<Place, LaneFault> {
        if space != Space::Checked
            && !self.region(space, address).allows(address, size, write)
            && !self.is_excused(lane, space, address, size, write)
        {
            return Err(self.illegal(space, address, size, write).in_lane(lane));
        }
        if address & u64::from(align.max(1) - 1) != 0 {
            return Err(FaultKind::MisalignedAddress { address, size: align }.in_lane(lane));
        }
        Ok(match space {
            Space::Generic | Space::Checked => {
                Place { pointer: address as *mut u8, size, private: self.window(Space::Shared, 0).holds(address) }
            }
            _ => Place { pointer: (self.window(space, lane).start + address) as *mut u8, size, private: true },
        })
    }

    #[cold]
    fn illegal(&self, space: Space, address: u64, size: u32, write: bool) -> FaultKind {
        let overflows = space == Space::Local && self.launch.program.info().unbounded_stack;
        if overflows { FaultKind::StackOverflow } else { FaultKind::IllegalAddress { space, address, size, write } }
    }

    /// Copies from an address that must be a multiple of `align`.
    #[inline]
    pub fn read(
        &mut self,
        lane: usize,
        space: Space,
        address: u64,
        align: u32,
        into: &mut [u8],
    ) -> Result<(), LaneFault> {
        let place = self.place(lane, space, address, (into.len() as u32, align), false)?;
        // SAFETY: `place` checked the range. A race with another block gives stale bytes, as on a GPU.
        unsafe { place.pointer.copy_to(into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Reads `SIZE` bytes at the generic address of each lane in `mask`, into a row for each word.
    #[inline(always)]
    pub fn gather<const SIZE: usize>(
        &mut self,
        mask: u32,
        addresses: &[u64; WARP_SIZE],
        words: &mut [Lanes; 4],
    ) -> Result<(), LaneFault> {
        let Some(first) = lanes_of(mask).next() else { return Ok(()) };
        let Region { start, end, .. } = self.region(Space::Generic, addresses[first]);
        let (mut furthest, places) = (0, (end - start + 1).saturating_sub(SIZE as u64));
        for address in addresses {
            furthest = address.wrapping_sub(start).max(furthest);
        }
        let mut keep = |lane: usize, bytes: [u8; 16]| {
            for (row, word) in words.iter_mut().zip(bytes.as_chunks().0).take(SIZE.div_ceil(4)) {
                row[lane] = u32::from_le_bytes(*word);
            }
        };
        if furthest < places {
            for (lane, &address) in addresses.iter().enumerate() {
                let mut bytes = [0; 16];
                // SAFETY: every lane's range is in the region. A race gives stale bytes, as in `read`.
                bytes[..SIZE].copy_from_slice(&unsafe { (address as *const [u8; SIZE]).read() });
                keep(lane, bytes);
            }
            return Ok(());
        }
        for lane in lanes_of(mask) {
            let mut bytes = [0; 16];
            self.read(lane, Space::Generic, addresses[lane], 1, &mut bytes[..SIZE])?;
            keep(lane, bytes);
        }
        Ok(())
    }

    /// Copies to an address that must be a multiple of `align`.
    #[inline]
    pub fn write(&mut self, lane: usize, space: Space, address: u64, align: u32, from: &[u8]) -> Result<(), LaneFault> {
        let place = self.place(lane, space, address, (from.len() as u32, align), true)?;
        // SAFETY: as in `read`.
        unsafe { place.pointer.copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    /// Replaces the `size` bytes at `address`, up to 16, atomically, and gives the old ones. `update` may run again.
    #[inline]
    pub fn update(
        &mut self,
        lane: usize,
        space: Space,
        address: u64,
        size: u32,
        update: impl Fn(u128) -> u128,
    ) -> Result<u128, LaneFault> {
        Ok(self.place(lane, space, address, (size, size), true)?.update(update))
    }
}

/// Runs `$body` with `$cell` as the atomic integer at `$place`.
macro_rules! with_cell {
    ($place:expr, |$cell:ident| $body:expr) => {
        with_cell!($place, $cell, $body, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64, 16 AtomicU128)
    };
    ($place:expr, $cell:ident, $body:expr, $($size:literal $atomic:ident),*) => {
        match $place.size {
            $($size => {
                assert!($place.pointer.cast::<$atomic>().is_aligned());
                // SAFETY: a place is checked, and its memory stays mapped while the block runs.
                let $cell = unsafe { $atomic::from_ptr($place.pointer.cast()) };
                $body
            })*
            size => unreachable!("an indivisible access of {size} bytes"),
        }
    };
}

/// Indivisible accesses, of up to 16 bytes.
#[allow(clippy::useless_conversion, reason = "one body serves every width")]
impl Place {
    #[inline(always)]
    pub fn load(self) -> u128 {
        with_cell!(self, |cell| cell.load(SeqCst).into())
    }

    #[inline(always)]
    pub fn store(self, value: u128) {
        with_cell!(self, |cell| cell.store(value as _, portable_atomic::Ordering::Release));
    }

    #[inline(always)]
    pub fn update(self, mut update: impl FnMut(u128) -> u128) -> u128 {
        if self.private {
            let old = self.load();
            self.store(update(old));
            return old;
        }
        with_cell!(self, |cell| {
            let (Ok(old) | Err(old)) = cell.fetch_update(SeqCst, SeqCst, |old| Some(update(old.into()) as _));
            old.into()
        })
    }
}
