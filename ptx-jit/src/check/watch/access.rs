//! Sorts the lanes of an access by where they go, and hands those to the checks.

use super::Watcher;
use super::history::Class;
use super::touch::{Area, Touch};
use crate::helper::simd;
use crate::ir::{Access, Op, Order, Space};
use crate::lanes::mask_of;
use crate::runtime::LaneFault;
use crate::runtime::access::{self, row_count};
use crate::{Lanes, Region, WARP_SIZE, lanes_of};
use std::ops::Range;

const ZEROS: &Lanes = &[0; _];

/// Room for the addresses that [`Watcher::sort`] has to work out.
pub type Spare = Option<[Lanes; 2]>;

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

/// The lanes whose addresses lie in the region.
#[inline(always)]
fn inside(region: Region, low: &Lanes, high: &Lanes) -> u32 {
    let (start, size) = (region.start, (region.end - region.start) as u32);
    mask_of(|lane| {
        let (offset, borrows) = low[lane].overflowing_sub(start as u32);
        (offset < size) & (high[lane] == (start >> 32) as u32 + u32::from(borrows))
    })
}

impl Watcher<'_, '_> {
    /// The lanes in shared, local and global memory. It leaves out parameters, and lanes that are about to fault.
    #[inline(always)]
    pub(super) fn sort<'a>(
        &self,
        site: u32,
        (space, size): (Space, u32),
        mask: u32,
        rows: &'a [Lanes],
        spare: &'a mut Spare,
    ) -> [Touch<'a>; 3] {
        let (low, high) = (&rows[0], if space == Space::Generic { &rows[1] } else { ZEROS });
        let mask = mask & mask_of(|lane| low[lane] & (size - 1) == 0);
        let [mut shared, mut local, mut global] =
            [Area::Shared, Area::Local, Area::Global].map(|area| Touch { site, area, lanes: 0, size, low, high });
        let (about, window) = (self.checked.site(site), self.memory.window(Space::Shared, 0));
        match space {
            Space::Shared => shared.lanes = mask & mask_of(|lane| low[lane] < (window.end - window.start) as u32),
            Space::Local => {
                let address = |lane: usize| self.memory.window(Space::Local, lane).start + u64::from(low[lane]);
                let [low, high] =
                    spare.insert([0, 32].map(|by| std::array::from_fn(|lane| (address(lane) >> by) as u32)));
                local = Touch { lanes: mask, low, high, ..local };
            }
            _ if about.traits.is_global && about.op.access().is_some() => global.lanes = mask,
            _ => {
                let own = [0, WARP_SIZE - 1].map(|lane| self.memory.window(Space::Local, lane));
                local.lanes = mask & inside(Region { end: own[1].end, ..own[0] }, low, high);
                shared.lanes = mask & inside(window, low, high);
                let parameters = inside(self.memory.window(Space::Param, 0), low, high);
                global.lanes = mask & !(local.lanes | shared.lanes | parameters);
                if shared.lanes != 0 {
                    let [low, high] = spare.insert([low.map(|low| low.wrapping_sub(window.start as u32)), *ZEROS]);
                    shared = Touch { low, high, ..shared };
                }
            }
        }
        [shared, local, global]
    }

    #[inline(always)]
    fn access(&mut self, site: u32, mask: u32, args: &[Lanes], results: &mut [Lanes]) -> Result<(), LaneFault> {
        let (about, mut spare) = (self.checked.site(site), None);
        let Some(access) = about.op.access() else { unreachable!("the probe is for an access") };
        let touches = self.sort(site, (access.space, access.bytes()), mask & about.lanes, args, &mut spare);
        let (rest, races) = (&args[row_count(access.space.address_type())..], self.minds_races(site));
        let count = if let Op::Store(_) = about.op { usize::from(access.count) } else { 0 };
        let (stored, rest) = rest.split_at(count * row_count(access.element_type()));
        let shadows = if self.checked.tools.follows_values() { &rest[..count] } else { &[] };
        if access.order == Order::Ordered {
            return self.strong_accesses(&touches, mask, (args, shadows), results);
        }
        results.iter_mut().for_each(|marks| *marks = *ZEROS);
        let mut values = *stored.first().unwrap_or(ZEROS);
        for row in stored.iter().skip(1) {
            (0..WARP_SIZE)
                .for_each(|lane| values[lane] = values[lane].wrapping_mul(0x9e37_79b1).rotate_left(13) ^ row[lane]);
        }
        for touch in touches.iter().filter(|touch| touch.lanes != 0) {
            if count != 0 {
                self.follow_store(*touch, Some(stored), shadows);
            } else if !results.is_empty() {
                self.follow_load(*touch, mask_of(|lane| rest[0][lane] != 0), results);
            }
            if races && touch.area != Area::Local {
                self.visit(*touch, if count == 0 { Class::Read } else { Class::Write }, &values);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn minds_races(&mut self, site: u32) -> bool {
        self.memory.board().wanted & self.checked.site(site).races != 0
    }

    #[inline(never)]
    fn strong_accesses(
        &mut self,
        touches: &[Touch; 3],
        mask: u32,
        (args, shadows): (&[Lanes], &[Lanes]),
        results: &mut [Lanes],
    ) -> Result<(), LaneFault> {
        let (about, races) = (self.checked.site(touches[0].site), self.minds_races(touches[0].site));
        let Some(access) = about.op.access() else { unreachable!("the probe is for an access") };
        let (values, marks) = results.split_at_mut(if let Op::Store(_) = about.op { 0 } else { value_rows(access) });
        marks.fill(*ZEROS);
        let mut perform = |watcher: &mut Self, touches: &[Touch], lanes: u32| {
            for &touch in touches.iter().filter(|touch| touch.lanes != 0) {
                watcher.follow_strong(touch, shadows, marks);
            }
            match about.op {
                Op::Load(_) => access::load(watcher.memory, access, lanes, args, values),
                Op::Atomic(op, _) => access::atomic(watcher.memory, op, access, lanes, args, values),
                _ => access::store(watcher.memory, access, lanes, args),
            }
        };
        if !races {
            return perform(self, touches, mask);
        }
        self.catch_up();
        if about.traits.releases && !matches!(about.op, Op::Load(_)) {
            self.fence(mask, about.traits.is_block_scoped);
        }
        lanes_of(mask).try_for_each(|lane| {
            let own = touches.iter().find(|touch| touch.lanes >> lane & 1 == 1).map(|touch| touch.only(lane));
            let mut perform = |watcher: &mut Self| perform(watcher, own.as_slice(), 1 << lane);
            match own {
                Some(touch) if touch.area != Area::Local => self.strong_access(touch, lane, perform),
                _ => perform(self),
            }
        })
    }

    /// For a helper's access of generic addresses.
    #[inline(never)]
    pub(super) fn each_touch(
        &mut self,
        site: u32,
        size: u32,
        mask: u32,
        rows: &[Lanes],
        mut action: impl FnMut(&mut Self, Touch),
    ) {
        let spare = &mut None;
        let touches = self.sort(site, (Space::Generic, size), mask, rows, spare);
        touches.into_iter().filter(|touch| touch.lanes != 0).for_each(|touch| action(self, touch));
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
                let rows = [[address as u32; _], [(address >> 32) as u32; _]];
                self.each_touch(site, size as u32, 1 << lane, &rows, |watcher, touch| {
                    if class == Class::Write {
                        watcher.mark_written(touch);
                    }
                    if watcher.checked.tools.race && touch.area != Area::Local {
                        watcher.visit(touch, class, &[source as u32; _]);
                    }
                });
            }
        }
    }
}

fn value_rows(access: Access) -> usize {
    usize::from(access.count) * row_count(access.element_type())
}
