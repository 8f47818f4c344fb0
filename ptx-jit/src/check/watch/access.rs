//! Splits a warp's access into runs, and hands those to the checks.

use super::Watcher;
use super::history::{Class, PAGE_BYTES};
use crate::helper::simd;
use crate::ir::{Access, Op, Order, Space};
use crate::runtime::LaneFault;
use crate::runtime::access::{self, Operand, row_count};
use crate::{Lanes, WARP_SIZE, lanes_of};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// Addressed from the start of shared memory. The others have generic addresses.
    Shared,
    Local,
    Global,
}

/// Consecutive lanes that access one place, or consecutive places in one page.
#[derive(Clone)]
pub struct Run {
    pub area: Area,
    pub address: u64,
    pub lanes: Range<usize>,
    pub size: u64,
    /// 0 or the size.
    pub step: u64,
}

impl Run {
    #[inline]
    pub fn bytes(&self) -> Range<u64> {
        self.address..self.address + self.step * (self.lanes.len() as u64 - 1) + self.size
    }

    pub fn only(&self, lane: usize) -> Self {
        Self { address: self.address + self.step * (lane - self.lanes.start) as u64, lanes: lane..lane + 1, ..*self }
    }
}

/// An access's operands, apart.
#[derive(Clone, Copy)]
struct Operands<'a> {
    access: Access,
    addresses: Operand<'a>,
    address_rows: &'a [Lanes],
    stored: &'a [Lanes],
    shadows: &'a [Lanes],
}

/// For each lane, whether the next one's address is its own plus `step`.
#[inline(always)]
fn continued(addresses: &[Lanes], step: u64) -> u32 {
    let mut lanes = u32::MAX >> 1;
    for (row, step) in addresses.iter().zip([step as u32, 0]) {
        let (mut next, mut holds) = ([0; WARP_SIZE], 0);
        next[..WARP_SIZE - 1].copy_from_slice(&row[1..]);
        for lane in 0..WARP_SIZE {
            holds |= u32::from(row[lane].wrapping_add(step) == next[lane]) << lane;
        }
        lanes &= holds;
    }
    lanes
}

/// A probe's work, compiled for the CPU's widest vectors.
pub struct AccessTask<'a, 'b, 'c> {
    pub watcher: &'a mut Watcher<'b, 'c>,
    pub site: u32,
    pub mask: u32,
    pub args: &'a [Lanes],
    pub results: &'a mut [Lanes],
    pub fault: &'a mut Option<LaneFault>,
}

impl simd::Task for AccessTask<'_, '_, '_> {
    #[inline(always)]
    fn run(self, _: impl simd::Simd) {
        *self.fault = self.watcher.access(self.site, self.mask, self.args, self.results).err();
    }
}

impl Watcher<'_, '_> {
    /// `None` for parameters, and for an access that is about to fault.
    #[inline(always)]
    pub(super) fn place(&self, lane: usize, space: Space, address: u64, size: u64) -> Option<Run> {
        let window = |space| self.memory.window(space, lane);
        let (area, address) = match space {
            Space::Shared => (Area::Shared, address),
            Space::Local => (Area::Local, window(space).start + address),
            _ if window(Space::Shared).holds(address) => (Area::Shared, address - window(Space::Shared).start),
            _ if window(Space::Local).holds(address) => (Area::Local, address),
            _ if window(Space::Param).holds(address) || address > i64::MAX as u64 => return None,
            _ => (Area::Global, address),
        };
        let fits = area != Area::Shared || address + size <= window(Space::Shared).end - window(Space::Shared).start;
        (fits && address & (size - 1) == 0).then_some(Run { area, address, lanes: lane..lane + 1, size, step: size })
    }

    #[inline(always)]
    fn access(&mut self, site: u32, mask: u32, args: &[Lanes], results: &mut [Lanes]) -> Result<(), LaneFault> {
        let (about, tools, warp) = (self.checked.site(site), self.checked.tools, self.memory.warp);
        let Some(access) = about.op.access() else { unreachable!("the probe is for an access") };
        let stored = if let Op::Store(_) = about.op { usize::from(access.count) } else { 0 };
        let mut rest = args;
        let addresses = Operand::take(&mut rest, access.space.address_type());
        let (stored_rows, shadows) = match stored * row_count(access.element_type()) {
            0 => (&[][..], &rest[rest.len() - 1..]),
            rows => rest.split_at(rows),
        };
        self.report_uses(mask, &shadows[0]);
        let operands = Operands {
            access,
            addresses,
            address_rows: &args[..args.len() - rest.len()],
            stored: stored_rows,
            shadows: &shadows[1..],
        };
        let words = if access.order == Order::Ordered && stored == 0 { value_rows(access) } else { 0 };
        let (values, marks) = results.split_at_mut(words);
        marks.fill([0; WARP_SIZE]);

        let join_warp = |watcher: &mut Self| {
            if tools.race && about.traits.joins_warp {
                watcher.block.order.join_lanes(warp, mask, watcher.memory.live());
            }
        };
        if access.order != Order::Ordered {
            join_warp(self);
            self.plain_access(site, mask & about.lanes, &operands, marks);
            join_warp(self);
            return Ok(());
        }
        if tools.race && about.traits.releases && !matches!(about.op, Op::Load(_)) {
            self.block.order.fence(warp, mask, about.traits.is_block_scoped);
        }
        for lane in lanes_of(mask) {
            let run = self.place(lane, access.space, addresses.get(lane), access.bytes().into());
            let perform = |watcher: &mut Self| {
                run.iter().for_each(|run| watcher.follow_values(site, run, operands.shadows, marks));
                match about.op {
                    Op::Load(_) => access::load(watcher.memory, access, 1 << lane, args, values),
                    Op::Atomic(op, _) => access::atomic(watcher.memory, op, access, 1 << lane, args, values),
                    _ => access::store(watcher.memory, access, 1 << lane, args),
                }
            };
            self.strong_access(site, run.as_ref(), perform)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn plain_access(&mut self, site: u32, mut mask: u32, operands: &Operands, marks: &mut [Lanes]) {
        let Operands { access, addresses, address_rows, .. } = *operands;
        let (size, writes) = (u64::from(access.bytes()), !operands.stored.is_empty());
        let races = self.checked.tools.race && !self.checked.site(site).traits.is_constant;
        if access.space == Space::Local && self.block.values.locals_stay_sound(mask, operands.shadows) {
            return;
        }
        let mut values = [0u32; WARP_SIZE];
        for row in operands.stored {
            (0..WARP_SIZE)
                .for_each(|lane| values[lane] = values[lane].wrapping_mul(0x9e37_79b1).rotate_left(13) ^ row[lane]);
        }
        let ascends = continued(address_rows, size) & mask >> 1;
        let repeats = if writes || ascends == mask >> 1 { 0 } else { continued(address_rows, 0) & mask >> 1 };
        while let Some(first) = lanes_of(mask).next() {
            let start = addresses.get(first);
            let Some(mut run) = self.place(first, access.space, start, size) else {
                mask &= mask - 1;
                continue;
            };
            if repeats >> first & 1 == 1 && run.area != Area::Local {
                (run.step, run.lanes.end) = (0, run.lanes.end + (repeats >> first).trailing_ones() as usize);
            } else if ascends >> first & 1 == 1 && run.area != Area::Local {
                let end = if run.area == Area::Shared { self.memory.shared().len() as u64 } else { u64::MAX };
                let room = (PAGE_BYTES as u64 - run.address % PAGE_BYTES as u64).min(end - run.address);
                run.lanes.end += ((ascends >> first).trailing_ones() as usize).min((room >> size.ilog2()) as usize - 1);
            }
            mask &= u32::MAX.unbounded_shl(run.lanes.end as u32);

            self.follow_values(site, &run, operands.shadows, marks);
            if races && run.area != Area::Local {
                self.visit(site, if writes { Class::Write } else { Class::Read }, &run, &values);
            }
        }
    }

    /// A bulk copy counts as plain accesses of the thread that starts it.
    pub(super) fn copy(&mut self, site: u32, lane: usize, [to, from]: [u64; 2], offsets: Range<u32>) {
        let size = 1 << (offsets.start | offsets.end | to as u32 | from as u32 | 16).trailing_zeros();
        for offset in offsets.step_by(size) {
            let [target, source] = [to, from].map(|base| base.wrapping_add(offset.into()));
            if [target, source].iter().any(|&address| !self.memory.loose_region(address).holds(address)) {
                return;
            }
            for (class, address) in [(Class::Read, source), (Class::Write, target)] {
                let Some(run) = self.place(lane, Space::Generic, address, size as u64) else { continue };
                if class == Class::Write {
                    self.mark_written(&run);
                }
                if self.checked.tools.race && run.area != Area::Local {
                    self.visit(site, class, &run, &[source as u32; _]);
                }
            }
        }
    }
}

fn value_rows(access: Access) -> usize {
    usize::from(access.count) * row_count(access.element_type())
}
