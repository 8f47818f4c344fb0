//! The recent accesses to a page of memory.
//!
//! A cell is as wide as the page's narrowest access, and cells come in groups of 32. Most groups see only a few warps,
//! and just list what each did. Any other has *planes*: for each class of access, a cell keeps the two unordered ones
//! whose threads lie furthest apart. With barriers and warp syncs alone, whatever races with any access of a class
//! races with one of those (Raman et al., "Scalable and precise dynamic datarace detection for structured
//! parallelism", 2012).

use super::clock::Clock;
use super::order::Now;
use super::rows::{assign, below, map, zip};
use super::touch::Run;
use crate::helper::simd::{self, Portable, Simd};
use crate::{Lanes, WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const PAGE_BYTES: usize = 4096;
const WIDEST_CELL_BITS: u32 = 4;
const GROUP: usize = WARP_SIZE;
const GROUP_BITS: u32 = GROUP.ilog2();
const MOST_LISTED: usize = 4;
/// Up to this many cells are quicker one by one than as vectors.
const FEW_CELLS: usize = 2;

/// For each stride, the quotients of the numbers from -32 to 31 by it. Those of negative ones do not matter.
static QUOTIENTS: [[u32; 2 * GROUP]; GROUP + 1] = {
    let (mut quotients, mut index) = ([[0; _]; _], GROUP);
    while index < GROUP * (GROUP + 1) {
        quotients[index / GROUP][GROUP + index % GROUP] = (index % GROUP / (index / GROUP)) as u32;
        index += 1;
    }
    quotients
};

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
    /// The thread stores what the latest plain store there did.
    pub has_same_value: bool,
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
    /// For a plain store, a hash of what each lane stores.
    pub values: Option<&'a Lanes>,
    /// Whether two strong accesses can conflict, for their scopes.
    pub minds_scopes: bool,
    /// Whether anything may order the accesses of two blocks. If not, any write races with one of two blocks' reads.
    pub may_order_blocks: bool,
}

/// What some lanes of a warp did to a group, with one instruction.
#[derive(Clone, Copy)]
struct Part {
    cells: u32,
    time: u32,
    site: u32,
    /// That of cell `start`. The next begins `stride` cells further on.
    first_thread: u32,
    /// The bytes `start`, `stride` and the class. Copying it whole would stall if they were stored one by one.
    form: u32,
}

impl Part {
    const NONE: Self = Self { cells: 0, time: 0, site: 0, first_thread: 0, form: 0 };

    #[inline(always)]
    fn new(record: Record, cells: u32, start: usize, stride: usize) -> Self {
        let form = (start | stride << 8 | (record.class as usize) << 16) as u32;
        Self { cells, time: record.time, site: record.site, first_thread: record.thread, form }
    }

    #[inline(always)]
    fn start(&self) -> usize {
        self.form as usize % GROUP
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        usize::from((self.form >> 8) as u8)
    }

    #[inline(always)]
    fn class(&self) -> usize {
        (self.form >> 16) as usize % Class::ALL.len()
    }

    /// Those of the cells from `first` on.
    #[inline(always)]
    fn threads<const N: usize>(&self, first: usize) -> [u32; N] {
        let quotients = row(&QUOTIENTS[self.stride()], GROUP + first - self.start());
        map(quotients, |quotient| self.first_thread.wrapping_add(quotient))
    }

    #[inline(always)]
    fn thread(&self, cell: usize) -> u32 {
        self.threads::<1>(cell)[0]
    }

    /// Whether `earlier` is plainly ordered before it in all the cells that they share.
    #[inline(always)]
    fn follows(&self, earlier: &Self, shared: u32, now: Now) -> bool {
        let cell = shared.trailing_zeros() as usize;
        let (own, other) = (self.thread(cell), earlier.thread(cell));
        now.open(Portable, &[own], &[other], &[earlier.time]) & 1 == 0
            && (own != other || self.stride() == earlier.stride() || shared.is_power_of_two())
    }
}

#[inline(always)]
fn row<const N: usize>(words: &[u32], first: usize) -> &[u32; N] {
    words[first..].first_chunk().expect("the row lies within the words")
}

#[inline(always)]
fn row_mut<const N: usize>(words: &mut [u32], first: usize) -> &mut [u32; N] {
    words[first..].first_chunk_mut().expect("the row lies within the words")
}

/// A record for each cell of a group. Time 0 stands for none.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Plane {
    times: Lanes,
    threads: Lanes,
    sites: Lanes,
}

#[derive(Clone, Copy, Default)]
struct Planes {
    /// For each class, the numbers of its two, counting from 1.
    numbers: [[u16; 2]; Class::ALL.len()],
    /// The cells that keep plain reads of two blocks.
    widely_read: u32,
}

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
            is_clear &= conflicts >> earlier.class() & 1 == 0;
        } else if earlier.class() == part.class() {
            earlier.cells &= !part.cells;
        }
    }
    parts.iter_mut().find(|room| is_clear && room.cells == 0).map(|room| *room = *part).is_some()
}

/// A part's visit to a group with planes.
struct Sweep<'a> {
    part: &'a Part,
    now: Now,
    conflicts: u32,
    group: &'a mut Planes,
    planes: &'a mut Vec<Plane>,
    suspect: &'a mut dyn FnMut(usize, Record),
}

impl Sweep<'_> {
    /// A mask of the records from `first` on that are not plainly ordered before what `threads` do.
    #[inline(always)]
    fn open<const N: usize>(&self, simd: impl Simd, plane: usize, first: usize, threads: &[u32; N]) -> u32 {
        let plane = &self.planes[plane];
        self.now.open(simd, threads, row(&plane.threads, first), row(&plane.times, first))
    }

    #[inline(always)]
    fn own_plane(&mut self, which: usize) -> usize {
        let number = &mut self.group.numbers[self.part.class()][which];
        if *number == 0 {
            self.planes.push(Plane::default());
            *number = self.planes.len() as u16;
        }
        usize::from(*number) - 1
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, simd: impl Simd, plane: usize, first: usize, cells: u32, threads: &[u32; N]) {
        if cells != 0 {
            let plane = &mut self.planes[plane];
            assign(simd, row_mut(&mut plane.times, first), cells, &[self.part.time; N]);
            assign(simd, row_mut(&mut plane.threads, first), cells, threads);
            assign(simd, row_mut(&mut plane.sites, first), cells, &[self.part.site; N]);
        }
    }

    /// `cells` is a mask of the `N` from `first` on.
    #[inline(always)]
    fn sweep<const N: usize>(&mut self, simd: impl Simd, first: usize, cells: u32) {
        let own = &self.part.threads::<N>(first);
        for class in lanes_of(self.conflicts) {
            for which in 0..2 {
                let Some(plane) = usize::from(self.group.numbers[class][which]).checked_sub(1) else { break };
                for at in lanes_of((cells & self.open(simd, plane, first, own)) << first) {
                    let (Plane { times, threads, sites }, class) = (&self.planes[plane], Class::ALL[class]);
                    (self.suspect)(at, Record { class, time: times[at], thread: threads[at], site: sites[at] });
                }
            }
        }
        let older = self.own_plane(0);
        let open = cells & self.open(simd, older, first, own);
        self.store(simd, older, first, cells & !open, own);
        if open != 0 {
            let (later, xor) = (self.own_plane(1), |a, b| a ^ b);
            let [olders, laters] = [row(&self.planes[older].threads, first), row(&self.planes[later].threads, first)];
            let distances = &zip(olders, own, xor);
            let nearer =
                below(simd, distances, &zip(olders, laters, xor)) & below(simd, distances, &zip(own, laters, xor));
            if self.part.class() == Class::Read as usize {
                self.group.widely_read |= (open & !self.now.in_block(simd, distances)) << first;
            }
            self.store(simd, later, first, open & !(nearer & self.open(simd, later, first, own)), own);
        }
    }
}

impl simd::Task for &mut Sweep<'_> {
    #[inline(always)]
    fn run(self, simd: impl Simd) {
        self.sweep::<GROUP>(simd, 0, self.part.cells);
    }
}

/// A mask of the lowest `count` bits.
#[inline(always)]
fn low_bits(count: u32) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// The cells of `lanes`, if each takes `width` and lies `stride` after the last.
#[inline(always)]
fn spread(lanes: u32, stride: usize, width: u32) -> u32 {
    if stride == 1 { lanes } else { lanes_of(lanes).fold(0, |cells, lane| cells | low_bits(width) << (lane * stride)) }
}

/// What atomic writes to an address have passed on to the whole device.
#[derive(Default)]
pub struct Signal {
    pub order: Clock,
    pub finished_reads: Clock,
}

#[derive(Default)]
pub struct Page {
    cell_bits: u32,
    /// Empty until the first visit.
    groups: Vec<Group>,
    planes: Vec<Plane>,
    /// By group and cell, a hash of the latest plain write.
    values: Vec<Lanes>,
    pub signals: FxHashMap<u64, Signal>,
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
        let mut old = std::mem::take(self);
        self.signals = std::mem::take(&mut old.signals);
        self.set_cells(cell_bits);
        self.keep_values();
        let ratio = old.cell_bits - cell_bits;
        for group in 0..old.groups.len() {
            if matches!(old.groups[group], Group::Listed(parts) if parts.iter().all(|part| part.cells == 0)) {
                continue;
            }
            for (class, numbers) in Class::ALL.into_iter().zip(old.give_planes(group).0.numbers) {
                for number in numbers.into_iter().filter(|&number| number != 0) {
                    let Plane { times, threads, sites } = &old.planes[usize::from(number) - 1];
                    for at in (0..GROUP).filter(|&at| times[at] != 0) {
                        let first = (group * GROUP + at) << ratio;
                        let record = Record { class, time: times[at], thread: threads[at], site: sites[at] };
                        let cells = low_bits(1 << ratio) << (first % GROUP);
                        self.restore(first / GROUP, &Part::new(record, cells, 0, GROUP));
                        let value = old.values.get(group).map_or(0, |values| values[at]);
                        self.values[first / GROUP][first % GROUP..][..1 << ratio].fill(value);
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
        let (group, planes) = self.give_planes(group);
        let mut sweep = Sweep { part, now, conflicts, group, planes, suspect };
        if lanes_of(part.cells).nth(FEW_CELLS).is_some() {
            return simd::dispatch(&mut sweep);
        }
        lanes_of(part.cells).for_each(|cell| sweep.sweep::<1>(Portable, cell, 1));
    }

    pub fn forget(&mut self, classes: &[Class], bytes: Range<usize>) {
        let cells = bytes.start >> self.cell_bits..bytes.end.div_ceil(1 << self.cell_bits);
        for (group, at) in cells.map(|cell| (cell / GROUP, cell % GROUP)) {
            match self.groups.get_mut(group) {
                Some(Group::Listed(parts)) => {
                    let wanted = parts.iter_mut().filter(|part| classes.contains(&Class::ALL[part.class()]));
                    wanted.for_each(|part| part.cells &= !(1 << at));
                }
                Some(Group::Planes(Planes { numbers, widely_read })) => {
                    *widely_read = 0;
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
    pub fn visit(&mut self, simd: impl Simd, visit: &Visit, run: &mut Run, suspect: &mut dyn FnMut(Suspect)) {
        if self.groups.is_empty() || visit.size_bits < self.cell_bits {
            self.set_cells(visit.size_bits.min(WIDEST_CELL_BITS));
        }
        let (&Visit { class, site, now, .. }, cell_bits) = (visit, self.cell_bits);
        let (page, conflicts) = (run.address / PAGE_BYTES as u64, class.conflicts(visit.minds_scopes));
        let stride = if run.step == 0 { GROUP } else { GROUP.min(run.step as usize >> cell_bits) };
        while run.lanes != 0 && run.address / PAGE_BYTES as u64 == page {
            let (lane, cell) = (run.lanes.trailing_zeros(), (run.address as usize % PAGE_BYTES) >> cell_bits);
            let (group, at, first_thread) = (cell / GROUP, cell % GROUP, visit.first_thread + lane);
            let lanes = run.take(QUOTIENTS[stride][2 * GROUP - 1 - at] + 1) >> lane;
            let cells = spread(lanes, stride, 1 << (visit.size_bits - cell_bits)) << at;
            let part = Part::new(Record { class, time: now.time, thread: first_thread, site }, cells, at, stride);
            let is_done = match &mut self.groups[group] {
                Group::Listed(parts) => list(parts, &part, now, conflicts),
                Group::Planes(Planes { numbers, widely_read }) => {
                    let writes = [Class::Write, Class::StrongWrite].map(|class| numbers[class as usize][0]);
                    class == Class::Read && cells & !*widely_read == 0 && writes == [0; 2] && !visit.may_order_blocks
                }
            };
            if !is_done {
                let values = std::mem::take(&mut self.values);
                self.sweep(group, &part, now, conflicts, &mut |at, other| {
                    let thread = part.thread(at);
                    let kept = values.get(group).map(|kept| kept[at]);
                    let has_same_value = visit.values.is_some_and(|own| kept == Some(own[thread as usize % WARP_SIZE]));
                    suspect(Suspect { thread, byte: (group * GROUP + at) << cell_bits, other, has_same_value });
                });
                self.values = values;
            }
            if let Some(values) = visit.values {
                self.keep_values();
                store_values(simd, &mut self.values[group], &part, values);
            }
        }
    }
}

#[inline(always)]
fn store_values(simd: impl Simd, kept: &mut Lanes, part: &Part, values: &Lanes) {
    let rotation = (part.first_thread as usize).wrapping_sub(part.start()) % WARP_SIZE;
    match (part.stride(), rotation) {
        (1, 0) => assign(simd, kept, part.cells, values),
        (1, _) => assign(simd, kept, part.cells, row([*values; 2].as_flattened(), rotation)),
        _ => lanes_of(part.cells).for_each(|at| kept[at] = values[part.thread(at) as usize % WARP_SIZE]),
    }
}
