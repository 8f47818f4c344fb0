//! The recent accesses to a page of memory.
//!
//! A cell is as wide as the page's narrowest access, and cells come in groups of 32. Most groups see only a few warps,
//! and just list what each did. Any other has *planes*: for each class of access, a cell keeps the two unordered ones
//! whose threads lie furthest apart. With barriers and warp syncs alone, whatever races with any access of a class
//! races with one of those (Raman et al., "Scalable and precise dynamic datarace detection for structured
//! parallelism", 2012).

use super::clock::Clock;
use super::order::Now;
use super::touch::Run;
use crate::helper::simd;
use crate::lanes::{mask_of, merge};
use crate::{Lanes, WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const PAGE_BYTES: usize = 4096;
const WIDEST_CELL_BITS: u32 = 4;
const GROUP: usize = WARP_SIZE;
const GROUP_BITS: u32 = GROUP.ilog2();
const MOST_LISTED: usize = 4;

/// Strong accesses are atomic or volatile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::StrongRead, Self::StrongWrite];

    /// A bit for each class.
    #[inline(always)]
    fn conflicts(self, minds_scopes: bool) -> u32 {
        let bit = |class: Self| 1 << class as u32;
        match (self, minds_scopes) {
            (Self::Write, _) | (Self::StrongWrite, true) => (1 << Self::ALL.len()) - 1,
            (Self::Read, _) | (Self::StrongRead, true) => bit(Self::Write) | bit(Self::StrongWrite),
            (Self::StrongWrite, false) => bit(Self::Read) | bit(Self::Write),
            (Self::StrongRead, false) => bit(Self::Write),
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::StrongWrite)
    }

    pub fn is_strong(self) -> bool {
        matches!(self, Self::StrongRead | Self::StrongWrite)
    }
}

#[derive(Clone, Copy)]
pub struct Record {
    pub class: Class,
    pub time: u32,
    pub thread: u32,
    pub site: u32,
}

/// An earlier access that conflicts with that of `thread`, and is not plainly ordered before it.
pub struct Suspect {
    pub thread: u32,
    pub byte: usize,
    pub other: Record,
    /// Both are plain writes of one value, which may come in any order.
    pub writes_the_same: bool,
}

/// One instruction of one warp.
pub struct Visit<'a> {
    pub class: Class,
    pub site: u32,
    pub now: Now,
    /// That of lane 0.
    pub first_thread: u32,
    /// Each thread takes 2 to this power of bytes.
    pub size_bits: u32,
    /// For plain writes, a hash of what each lane writes.
    pub values: &'a Lanes,
    /// Whether two strong accesses can conflict, for their scopes.
    pub minds_scopes: bool,
}

/// What some lanes of a warp did to a group, with one instruction.
#[derive(Clone, Copy)]
struct Part {
    cells: u32,
    time: u32,
    site: u32,
    /// That which cell 0 would have. The next begins 2 to the power of `shift` cells further on.
    first_thread: u32,
    shift: u8,
    class: Class,
}

impl Part {
    const NONE: Self = Self { cells: 0, time: 0, site: 0, first_thread: 0, shift: 0, class: Class::Read };

    #[inline(always)]
    fn thread(&self, cell: usize) -> u32 {
        self.first_thread.wrapping_add(cell as u32 >> self.shift)
    }

    /// Whether `earlier` is plainly ordered before it in all the cells that they share.
    #[inline(always)]
    fn follows(&self, earlier: &Self, shared: u32, now: Now) -> bool {
        let cell = shared.trailing_zeros() as usize;
        let (own, other) = (self.thread(cell), earlier.thread(cell));
        now.follows(own, other, earlier.time)
            && (own != other || self.shift == earlier.shift || shared.is_power_of_two())
    }
}

/// A record for each cell of a group. Time 0 stands for none.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Plane {
    times: Lanes,
    threads: Lanes,
    sites: Lanes,
}

/// For each class, the numbers of its two planes, counting from 1.
type Planes = [[u16; 2]; Class::ALL.len()];

#[derive(Clone)]
enum Group {
    Listed([Part; MOST_LISTED]),
    Planes(Planes),
}

/// Lists the part, unless it may conflict with one in the list or there is no room.
#[inline(always)]
fn list(parts: &mut [Part; MOST_LISTED], part: &Part, now: Now, conflicts: u32) -> bool {
    let mut is_clear = true;
    for earlier in parts.iter_mut().filter(|earlier| earlier.cells & part.cells != 0) {
        if !part.follows(earlier, earlier.cells & part.cells, now) {
            is_clear &= conflicts >> earlier.class as u32 & 1 == 0;
        } else if earlier.class == part.class {
            earlier.cells &= !part.cells;
        }
    }
    parts.iter_mut().find(|room| is_clear && room.cells == 0).map(|room| *room = *part).is_some()
}

/// A part's visit to a group with planes. If it has `FEW` cells it takes them one by one, and else as vector code.
struct Sweep<'a, const FEW: bool> {
    part: &'a Part,
    now: Now,
    conflicts: u32,
    numbers: &'a mut Planes,
    planes: &'a mut Vec<Plane>,
    suspect: &'a mut dyn FnMut(usize, Record),
}

impl<const FEW: bool> Sweep<'_, FEW> {
    #[inline(always)]
    fn select(cells: u32, holds: impl Fn(usize) -> bool) -> u32 {
        if FEW { lanes_of(cells).fold(0, |all, at| all | u32::from(holds(at)) << at) } else { cells & mask_of(holds) }
    }

    #[inline(always)]
    fn assign(row: &mut Lanes, cells: u32, word: impl Fn(usize) -> u32) {
        if FEW { lanes_of(cells).for_each(|at| row[at] = word(at)) } else { merge(row, cells, word) }
    }

    /// Those of `cells` whose records are not plainly ordered before the part.
    #[inline(always)]
    fn open(&self, plane: usize, cells: u32) -> u32 {
        let (Plane { times, threads, .. }, part, now) = (&self.planes[plane], *self.part, self.now);
        Self::select(cells, |at| !now.follows(part.thread(at), threads[at], times[at]))
    }

    #[inline(always)]
    fn own_plane(&mut self, which: usize) -> usize {
        let number = &mut self.numbers[self.part.class as usize][which];
        if *number == 0 {
            self.planes.push(Plane::default());
            *number = self.planes.len() as u16;
        }
        usize::from(*number) - 1
    }

    #[inline(always)]
    fn store(&mut self, plane: usize, cells: u32) {
        if cells != 0 {
            let (Plane { times, threads, sites }, part) = (&mut self.planes[plane], *self.part);
            Self::assign(times, cells, |_| part.time);
            Self::assign(threads, cells, |at| part.thread(at));
            Self::assign(sites, cells, |_| part.site);
        }
    }

    #[inline(always)]
    fn sweep(mut self) {
        let part = *self.part;
        for class in lanes_of(self.conflicts) {
            for number in self.numbers[class].into_iter().take_while(|&number| number != 0) {
                let plane = usize::from(number) - 1;
                for at in lanes_of(self.open(plane, part.cells)) {
                    let (Plane { times, threads, sites }, class) = (&self.planes[plane], Class::ALL[class]);
                    (self.suspect)(at, Record { class, time: times[at], thread: threads[at], site: sites[at] });
                }
            }
        }
        let first = self.own_plane(0);
        let open = self.open(first, part.cells);
        self.store(first, part.cells & !open);
        if open != 0 {
            let second = self.own_plane(1);
            let (firsts, seconds) = (&self.planes[first].threads, &self.planes[second].threads);
            let nearer = Self::select(self.open(second, open), |at| {
                let (own, kept) = (firsts[at] ^ part.thread(at), firsts[at] ^ seconds[at]);
                (own < kept) & (own < own ^ kept)
            });
            self.store(second, open & !nearer);
        }
    }
}

impl simd::Task for Sweep<'_, false> {
    #[inline(always)]
    fn run(self, _: impl simd::Simd) {
        self.sweep();
    }
}

/// A mask of the lowest `count` bits.
#[inline(always)]
fn low_bits(count: u32) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// The cells of `lanes`, if each takes 2 to the power of `width_bits` and lies 2 to the power of `shift` after the last.
#[inline(always)]
fn spread(lanes: u32, shift: u32, width_bits: u32) -> u32 {
    match shift {
        0 => lanes,
        _ => lanes_of(lanes).fold(0, |cells, lane| cells | low_bits(1 << width_bits) << (lane << shift)),
    }
}

#[derive(Default)]
pub struct Page {
    cell_bits: u32,
    /// Empty until the first visit.
    groups: Vec<Group>,
    planes: Vec<Plane>,
    /// By group and cell, a hash of the latest plain write.
    values: Vec<Lanes>,
    /// What atomic writes to each address have passed on to the whole device.
    pub signals: FxHashMap<u64, Clock>,
}

impl Page {
    /// Keeps its memory.
    pub fn clear(&mut self) {
        self.groups.clear();
        self.planes.clear();
        self.signals.clear();
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + self.groups.capacity() * size_of::<Group>()
            + self.planes.capacity() * size_of::<Plane>()
            + self.values.capacity() * size_of::<Lanes>()
    }

    fn keep_values(&mut self) {
        if self.values.len() < self.groups.len() {
            self.values.resize(self.groups.len(), Lanes::default());
        }
    }

    /// Begins with cells of this width, or splits the ones there are.
    #[inline(never)]
    fn set_cells(&mut self, cell_bits: u32) {
        let empty = Group::Listed([Part::NONE; _]);
        if self.groups.is_empty() {
            self.cell_bits = cell_bits;
            return self.groups.resize(PAGE_BYTES >> cell_bits >> GROUP_BITS, empty);
        }
        let (mut old, signals) = (std::mem::take(self), FxHashMap::default());
        self.signals = std::mem::replace(&mut old.signals, signals);
        self.set_cells(cell_bits);
        self.keep_values();
        let ratio = old.cell_bits - cell_bits;
        for group in 0..old.groups.len() {
            if matches!(old.groups[group], Group::Listed(parts) if parts.iter().all(|part| part.cells == 0)) {
                continue;
            }
            for (class, numbers) in Class::ALL.into_iter().zip(*old.give_planes(group).0) {
                for number in numbers.into_iter().filter(|&number| number != 0) {
                    let Plane { times, threads, sites } = &old.planes[usize::from(number) - 1];
                    for at in (0..GROUP).filter(|&at| times[at] != 0) {
                        let first = (group * GROUP + at) << ratio;
                        let (time, site, first_thread, shift) = (times[at], sites[at], threads[at], GROUP_BITS as u8);
                        let cells = low_bits(1 << ratio) << (first % GROUP);
                        self.restore(first / GROUP, &Part { cells, time, site, first_thread, shift, class });
                        if class == Class::Write {
                            self.values[first / GROUP][first % GROUP..][..1 << ratio].fill(old.values[group][at]);
                        }
                    }
                }
            }
        }
    }

    /// Puts a part that has been judged into planes.
    fn restore(&mut self, group: usize, part: &Part) {
        self.sweep(group, part, Now::UNORDERED, 0, &mut |_, _| {});
    }

    #[inline(always)]
    fn give_planes(&mut self, group: usize) -> (&mut Planes, &mut Vec<Plane>) {
        if let Group::Listed(parts) = self.groups[group] {
            self.groups[group] = Group::Planes(Planes::default());
            parts.iter().filter(|part| part.cells != 0).for_each(|part| self.restore(group, part));
        }
        let Group::Planes(numbers) = &mut self.groups[group] else { unreachable!("it has just got them") };
        (numbers, &mut self.planes)
    }

    #[inline(never)]
    fn sweep(&mut self, group: usize, part: &Part, now: Now, conflicts: u32, suspect: &mut dyn FnMut(usize, Record)) {
        let (numbers, planes) = self.give_planes(group);
        if lanes_of(part.cells).nth(2).is_none() {
            Sweep::<true> { part, now, conflicts, numbers, planes, suspect }.sweep();
        } else {
            simd::dispatch(Sweep::<false> { part, now, conflicts, numbers, planes, suspect });
        }
    }

    pub fn forget(&mut self, classes: &[Class], bytes: Range<usize>) {
        let cells = bytes.start >> self.cell_bits..bytes.end.div_ceil(1 << self.cell_bits);
        for (group, at) in cells.map(|cell| (cell / GROUP, cell % GROUP)) {
            match self.groups.get_mut(group) {
                Some(Group::Listed(parts)) => {
                    let wanted = parts.iter_mut().filter(|part| classes.contains(&part.class));
                    wanted.for_each(|part| part.cells &= !(1 << at));
                }
                Some(Group::Planes(numbers)) => {
                    let wanted = classes.iter().flat_map(|&class| numbers[class as usize]);
                    wanted.filter(|&number| number != 0).for_each(|number| {
                        self.planes[usize::from(number) - 1].times[at] = 0;
                    });
                }
                None => return,
            }
        }
    }

    /// Records the accesses of the run's first lanes, which lie in this page, and takes those lanes from the run.
    #[inline(always)]
    pub fn visit(&mut self, visit: &Visit, run: &mut Run, suspect: &mut dyn FnMut(Suspect)) {
        if self.groups.is_empty() || visit.size_bits < self.cell_bits {
            self.set_cells(visit.size_bits.min(WIDEST_CELL_BITS));
        }
        let (&Visit { class, site, now, .. }, cell_bits) = (visit, self.cell_bits);
        let (page, conflicts) = (run.address / PAGE_BYTES as u64, class.conflicts(visit.minds_scopes));
        let shift = if run.step == 0 { GROUP_BITS } else { (run.step.ilog2() - cell_bits).min(GROUP_BITS) };
        while run.lanes != 0 && run.address / PAGE_BYTES as u64 == page {
            let (lane, cell) = (run.lanes.trailing_zeros(), (run.address as usize % PAGE_BYTES) >> cell_bits);
            let (group, at) = (cell / GROUP, (cell % GROUP) as u32);
            let lanes = run.take(((GROUP as u32 - 1 - at) >> shift) + 1) >> lane;
            let cells = spread(lanes, shift, visit.size_bits - cell_bits) << at;
            let first_thread = (visit.first_thread + lane).wrapping_sub(at >> shift);
            let part = Part { cells, time: now.time, site, first_thread, shift: shift as u8, class };
            let is_listed = match &mut self.groups[group] {
                Group::Listed(parts) => list(parts, &part, now, conflicts),
                Group::Planes(_) => false,
            };
            if !is_listed {
                let values = std::mem::take(&mut self.values);
                self.sweep(group, &part, now, conflicts, &mut |at, other| {
                    let thread = part.thread(at);
                    let writes_the_same = [class, other.class] == [Class::Write; 2]
                        && values[group][at] == visit.values[thread as usize % WARP_SIZE];
                    suspect(Suspect { thread, byte: (group * GROUP + at) << cell_bits, other, writes_the_same });
                });
                self.values = values;
            }
            if class == Class::Write {
                self.keep_values();
                self.store_values(group, &part, visit.values);
            }
        }
    }

    #[inline(always)]
    fn store_values(&mut self, group: usize, part: &Part, values: &Lanes) {
        let kept = &mut self.values[group];
        if part.shift != 0 {
            return lanes_of(part.cells).for_each(|at| kept[at] = values[part.thread(at) as usize % WARP_SIZE]);
        }
        let (twice, first) = ([*values; 2], part.first_thread as usize % WARP_SIZE);
        let rotated = if first == 0 { &values[..] } else { &twice.as_flattened()[first..][..GROUP] };
        merge(kept, part.cells, |at| rotated[at]);
    }
}
