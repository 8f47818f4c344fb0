//! Sorts the lanes of an access by where they go, and hands those to the checks.

use super::Watcher;
use super::history::Class;
use super::rows::{ZEROS, below, equal, map, nonzero, zip};
use super::touch::{Area, Touch};
use crate::check::Board;
use crate::helper::simd::{self, Portable, Simd};
use crate::ir::{Access, Op, Order, Space};
use crate::runtime::LaneFault;
use crate::runtime::access::{self, row_count};
use crate::{Lanes, Region, WARP_SIZE, lanes_of};
use std::ops::Range;

/// The most rows that one access stores.
const MOST_ROWS: usize = 8;

/// The addresses of a warp's access, as the instruction has them.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    pub site: u32,
    pub space: Space,
    pub size: u32,
    pub lanes: u32,
    pub rows: &'a [Lanes],
}

/// Room for the addresses that [`Watcher::sort`] has to work out.
type Spare = Option<[Lanes; 2]>;

/// The work of [`super::Probe::Access`], compiled for the CPU's widest vectors.
pub(super) struct AccessTask<'a, 'b, 'c> {
    pub watcher: &'a mut Watcher<'b, 'c>,
    pub site: u32,
    pub mask: u32,
    pub args: &'a [Lanes],
    pub results: &'a mut [Lanes],
    pub fault: Option<LaneFault>,
}

/// What the probe has to go by.
#[derive(Clone, Copy)]
struct Operands<'a> {
    access: Access,
    /// From the address on.
    all: &'a [Lanes],
    stored: &'a [Lanes],
    shadows: &'a [Lanes],
    guards: &'a [Lanes],
    minds_races: bool,
}

impl simd::Task for &mut AccessTask<'_, '_, '_> {
    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let &mut AccessTask { ref mut watcher, site, mask, args, ref mut results, ref mut fault } = self;
        let (about, mut spare) = (watcher.checked.site(site), None);
        let Some(access) = about.op.access() else { unreachable!("the probe is for an access") };
        let count = if let Op::Store(_) = about.op { usize::from(access.count) } else { 0 };
        let (rows, rest) = args.split_at(row_count(access.space.address_type()));
        let (stored, rest) = rest.split_at(count * row_count(access.element_type()));
        let (shadows, guards) = rest.split_at(if watcher.checked.tools.follows_values() { count } else { 0 });
        let minds_races = watcher.memory.board().wanted & about.races != 0;
        let operands = Operands { access, all: args, stored, shadows, guards, minds_races };

        let addresses = Addresses { site, space: access.space, size: access.bytes(), lanes: mask & about.lanes, rows };
        let touches = watcher.sort(simd, addresses, &mut spare);
        let is_strong = access.order == Order::Ordered;
        let words =
            if is_strong && count == 0 { usize::from(access.count) * row_count(access.element_type()) } else { 0 };
        let (values, marks) = results.split_at_mut(words);
        if is_strong && minds_races && watcher.needs_true_order(&touches) {
            return *fault = watcher.strong_accesses(&touches, mask, &operands, (values, marks)).err();
        }
        for row in marks.iter_mut() {
            *row = *ZEROS;
        }
        for &touch in touches.iter().filter(|touch| touch.lanes != 0) {
            match is_strong {
                true => {
                    watcher.follow_strong(simd, touch, shadows, marks);
                    if minds_races && touch.area != Area::Local {
                        watcher.catch_up();
                        watcher.hear_strong(touch);
                    }
                }
                false => watcher.plain_access(simd, touch, &operands, marks),
            }
        }
        if is_strong {
            *fault = watcher.perform(about.op, mask, &operands, values).err();
        }
    }
}

impl Watcher<'_, '_> {
    /// The lanes in shared, local and global memory. It leaves out parameters, and lanes that are about to fault.
    #[inline(always)]
    fn sort<'a>(&self, simd: impl Simd, addresses: Addresses<'a>, spare: &'a mut Spare) -> [Touch<'a>; 3] {
        let Addresses { site, space, size, lanes, rows } = addresses;
        let (low, high) = (&rows[0], if space == Space::Generic { &rows[1] } else { ZEROS });
        let lanes = lanes & !nonzero(simd, &map(low, |low| low & (size - 1)));
        let (all, about) = (Touch { site, area: Area::Global, lanes, size, low, high }, self.checked.site(site));
        let mut global = Touch { lanes: 0, ..all };
        let [mut shared, mut local] = [Touch { area: Area::Shared, ..global }, Touch { area: Area::Local, ..global }];
        let window = self.memory.window(Space::Shared, 0);
        match space {
            Space::Shared => shared.lanes = lanes & below(simd, low, &[(window.end - window.start) as u32; _]),
            Space::Local => {
                let [low, high] = spare.insert(self.local_addresses(low));
                local = Touch { lanes, low, high, ..local };
            }
            _ if about.traits.is_global && about.op.access().is_some() => global.lanes = lanes,
            _ => {
                let own = [self.memory.window(Space::Local, 0), self.memory.window(Space::Local, WARP_SIZE - 1)];
                local.lanes = inside(simd, &all, Region { end: own[1].end, ..own[0] });
                shared.lanes = inside(simd, &all, window);
                let parameters = inside(simd, &all, self.memory.window(Space::Param, 0));
                global.lanes = lanes & !(local.lanes | shared.lanes | parameters);
                if shared.lanes != 0 {
                    let [low, high] = spare.insert([map(low, |low| low.wrapping_sub(window.start as u32)), *ZEROS]);
                    shared = Touch { low, high, ..shared };
                }
            }
        }
        [shared, local, global]
    }

    #[inline(never)]
    fn local_addresses(&self, offsets: &Lanes) -> [Lanes; 2] {
        let address = |lane: usize| self.memory.window(Space::Local, lane).start + u64::from(offsets[lane]);
        [0, 32].map(|shift| std::array::from_fn(|lane| (address(lane) >> shift) as u32))
    }

    #[inline(always)]
    fn plain_access(&mut self, simd: impl Simd, mut touch: Touch, operands: &Operands, marks: &mut [Lanes]) {
        let (minds_races, mut hash) = (operands.minds_races && touch.area != Area::Local, None);
        let mut values = operands.stored.first();
        if values.is_some() {
            self.follow_store(simd, touch, Some(operands.stored), operands.shadows);
        } else if !marks.is_empty() {
            self.follow_load(simd, touch, nonzero(simd, &operands.guards[0]), marks);
        }
        if values.is_none() && touch.area == Area::Shared && self.memory.board().wanted & Board::COPYING != 0 {
            self.check_for_copies(touch);
        }
        if !minds_races {
            return;
        }
        if let [first, others @ ..] = operands.stored
            && !others.is_empty()
        {
            let hash = hash.insert(*first);
            for row in others {
                *hash = zip(hash, row, |hash, word| hash.wrapping_mul(0x9e37_79b1).rotate_left(13) ^ word);
            }
            values = Some(hash);
        }
        match (values, touch.area) {
            (Some(_), Area::Global) if self.checked.has_flags => {
                touch.lanes &= !self.hear_idle_stores(touch, operands, values);
            }
            (Some(values), Area::Shared) if self.checked.site(touch.site).traits.fills_shared => {
                self.start_copy(touch, values);
            }
            _ => {}
        }
        self.visit(simd, touch, values);
    }

    /// A store that leaves memory as it is counts as a read. Gives the lanes that make one.
    #[inline(never)]
    fn hear_idle_stores(&mut self, touch: Touch, operands: &Operands, values: Option<&Lanes>) -> u32 {
        let (mut region, mut lanes, mut old) = (Region::NOWHERE, 0, [*ZEROS; MOST_ROWS]);
        for (lane, address) in lanes_of(touch.lanes).map(|lane| (lane, touch.address(lane))) {
            region = if region.holds(address) { region } else { self.memory.loose_region(address) };
            lanes |= u32::from(region.allows(address, touch.size, false)) << lane;
        }
        let access = Access { space: Space::Checked, ..operands.access };
        if access::load(self.memory, access, lanes, operands.all, &mut old).is_err() {
            return 0;
        }
        let kept = u32::MAX >> (32 - 8 * access.size.min(4));
        let rows = operands.stored.iter().zip(&old);
        let lanes = rows.fold(lanes, |lanes, (new, old)| lanes & equal(Portable, &map(new, |word| word & kept), old));
        self.hear_as(Class::Read, self.memory.warp, Touch { lanes, ..touch }, values);
        lanes
    }

    fn perform(&mut self, op: Op, lanes: u32, operands: &Operands, values: &mut [Lanes]) -> Result<(), LaneFault> {
        match op {
            Op::Load(access) => access::load(self.memory, access, lanes, operands.all, values),
            Op::Atomic(op, access) => access::atomic(self.memory, op, access, lanes, operands.all, values),
            _ => access::store(self.memory, operands.access, lanes, operands.all),
        }
    }

    /// Whether it matters which of these strong accesses, and of other blocks', has seen which.
    fn needs_true_order(&self, [.., global]: &[Touch; 3]) -> bool {
        let (checked, about) = (self.checked, self.checked.site(global.site));
        let is_ordered_by_result = about.observes && (global.lanes != 0 || matches!(about.op, Op::Atomic(..)));
        checked.atomics_matter || is_ordered_by_result || checked.has_flags && global.lanes != 0
    }

    /// Makes and records them one by one.
    #[inline(never)]
    fn strong_accesses(
        &mut self,
        touches: &[Touch; 3],
        mask: u32,
        operands: &Operands,
        (values, marks): (&mut [Lanes], &mut [Lanes]),
    ) -> Result<(), LaneFault> {
        let about = self.checked.site(touches[0].site);
        marks.fill(*ZEROS);
        self.catch_up();
        if about.traits.releases && !matches!(about.op, Op::Load(_)) {
            self.fence(mask, about.traits.is_block_scoped);
        }
        // Only global memory can change meanwhile.
        for &touch in touches[..2].iter().filter(|touch| touch.lanes != 0) {
            self.follow_strong(Portable, touch, operands.shadows, marks);
        }
        lanes_of(mask).try_for_each(|lane| {
            let own = touches.iter().find(|touch| touch.lanes >> lane & 1 == 1).map(|touch| touch.only(lane));
            let Some(touch) = own.filter(|touch| touch.area != Area::Local) else {
                return self.perform(about.op, 1 << lane, operands, values);
            };
            self.strong_access(touch, lane, |watcher| {
                if touch.area == Area::Global {
                    watcher.follow_strong(Portable, touch, operands.shadows, marks);
                }
                watcher.perform(about.op, 1 << lane, operands, values)
            })
        })
    }

    /// For a helper's access.
    #[inline(never)]
    pub(super) fn each_touch(&mut self, addresses: Addresses, action: &mut dyn FnMut(&mut Self, Touch)) {
        let spare = &mut None;
        let touches = self.sort(Portable, addresses, spare);
        touches.into_iter().filter(|touch| touch.lanes != 0).for_each(|touch| action(self, touch));
    }

    /// A bulk copy counts as plain accesses of the thread that starts it.
    pub(super) fn copy(&mut self, site: u32, lane: usize, [to, from]: [u64; 2], offsets: Range<u32>) {
        let size = 1 << (offsets.start | offsets.end | to as u32 | from as u32 | 16).trailing_zeros();
        for offset in offsets.step_by(size as usize) {
            let [target, source] = [to, from].map(|base| base.wrapping_add(offset.into()));
            if [target, source].iter().any(|&address| !self.memory.loose_region(address).holds(address)) {
                return;
            }
            for (address, values) in [(source, None), (target, Some(&[source as u32; _]))] {
                let rows = &[[address as u32; _], [(address >> 32) as u32; _]];
                let addresses = Addresses { site, space: Space::Generic, size, lanes: 1 << lane, rows };
                self.each_touch(addresses, &mut |watcher, touch| {
                    if values.is_some() {
                        watcher.mark_written(touch);
                    }
                    if watcher.checked.tools.race && touch.area != Area::Local {
                        watcher.visit(Portable, touch, values);
                    }
                });
            }
        }
    }
}

/// The lanes whose addresses lie in a region below 4 GiB.
#[inline(always)]
fn inside(simd: impl Simd, touch: &Touch, region: Region) -> u32 {
    let (start, high) = (region.start as u32, (region.start >> 32) as u32);
    let is_near = below(simd, &map(touch.low, |low| low.wrapping_sub(start)), &[(region.end - region.start) as u32; _]);
    let highs = zip(touch.high, touch.low, |high, low| high.wrapping_sub((low < start).into()));
    touch.lanes & is_near & equal(simd, &highs, &[high; _])
}
