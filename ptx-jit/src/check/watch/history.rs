//! The recent accesses to a page of memory.
//!
//! For each class of access, a cell keeps the two unordered ones whose threads lie furthest apart. With barriers and
//! warp syncs alone, whatever races with any access of a class races with one of those (Raman et al., "Scalable and
//! precise dynamic datarace detection for structured parallelism", 2012). A cell is as wide as the page's narrowest
//! access.

use super::clock::Clock;
use super::order::Now;
use crate::{Lanes, WARP_SIZE};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

pub const PAGE_BYTES: usize = 4096;
const WIDEST_CELL_BITS: u32 = 4;
const MOST_SPARE_BYTES: usize = 1 << 30;

/// Strong accesses are atomic or volatile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::StrongRead, Self::StrongWrite];

    #[inline(always)]
    fn conflicts(self, minds_scopes: bool) -> &'static [Self] {
        match (self, minds_scopes) {
            (Self::Write, _) | (Self::StrongWrite, true) => &Self::ALL,
            (Self::Read, _) | (Self::StrongRead, true) => &[Self::Write, Self::StrongWrite],
            (Self::StrongWrite, false) => &[Self::Read, Self::Write],
            (Self::StrongRead, false) => &[Self::Write],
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
    pub time: u32,
    pub thread: u32,
    pub site: u32,
}

/// Consecutive threads that access consecutive places in one page.
pub struct Visit<'a> {
    pub class: Class,
    pub site: u32,
    pub now: Now,
    pub first_thread: u32,
    /// If there is one place, the last of the threads that all access it. The two stand for those between.
    pub last_thread: u32,
    pub bytes: Range<usize>,
    /// Each thread takes 2 to this power of bytes.
    pub size_bits: u32,
    /// For plain writes, a hash of what each lane of the warp writes.
    pub values: &'a Lanes,
    /// Whether two strong accesses can conflict, for their scopes.
    pub minds_scopes: bool,
}

/// Cells are worked on in groups, by loops of a fixed length and without branches, which become vector code.
const GROUP: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Words([u32; GROUP]);

impl Words {
    #[inline(always)]
    fn new(word: impl Fn(usize) -> u32) -> Self {
        let mut words = Self::default();
        for index in 0..GROUP {
            words.0[index] = word(index);
        }
        words
    }

    #[inline(always)]
    fn mask(holds: impl Fn(usize) -> bool) -> Self {
        Self::new(|index| u32::from(holds(index)).wrapping_neg())
    }

    #[inline(always)]
    fn any(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) != 0
    }
}

// The columns of a record. Only plain writes have the last.
const TIME: usize = 0;
const THREAD: usize = 1;
const SITE: usize = 2;
const VALUE: usize = 3;

/// A record for each cell: group after group, and within a group column after column.
struct Plane {
    words: Vec<Words>,
    columns: usize,
}

/// By length.
type Spares = BTreeMap<usize, Vec<Vec<Words>>>;

/// With their total length. Fresh pages from the system cost far more than clearing old ones.
static SPARE_PLANES: Mutex<(Spares, usize)> = Mutex::new((BTreeMap::new(), 0));

impl Plane {
    #[inline(never)]
    fn new(class: Class, cell_bits: u32) -> Self {
        let columns = VALUE + usize::from(class == Class::Write);
        let length = (PAGE_BYTES >> cell_bits) / GROUP * columns;
        let spare = {
            let (spares, total) = &mut *SPARE_PLANES.lock();
            spares.get_mut(&length).and_then(Vec::pop).inspect(|_| *total -= length)
        };
        let mut words = spare.unwrap_or_else(|| vec![Words::default(); length]);
        words.chunks_exact_mut(columns).for_each(|group| group[TIME] = Words::default());
        Self { words, columns }
    }

    #[inline(always)]
    fn group(&mut self, group: usize) -> &mut [Words] {
        &mut self.words[group * self.columns..][..self.columns]
    }

    fn word(&mut self, cell: usize, column: usize) -> &mut u32 {
        &mut self.group(cell / GROUP)[column].0[cell % GROUP]
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let (spares, total) = &mut *SPARE_PLANES.lock();
        if *total * size_of::<Words>() < MOST_SPARE_BYTES {
            *total += self.words.len();
            spares.entry(self.words.len()).or_default().push(std::mem::take(&mut self.words));
        }
    }
}

/// A visit's share of one group.
struct Part<'a> {
    visit: &'a Visit<'a>,
    group: usize,
    /// A mask of the cells that it touches, and their threads.
    inside: Words,
    threads: Words,
}

impl Part<'_> {
    /// A mask of the cells whose records are not plainly ordered before it.
    #[inline(always)]
    fn open(&self, records: &[Words]) -> Words {
        let (times, threads) = (&records[TIME].0, &records[THREAD].0);
        Words::new(|at| self.inside.0[at] & !self.visit.now.follows(self.threads.0[at], threads[at], times[at]))
    }

    #[inline(always)]
    fn store(&self, records: &mut [Words], mask: Words) {
        let blend = |old: Words, new: Words| Words::new(|at| new.0[at] & mask.0[at] | old.0[at] & !mask.0[at]);
        records[TIME] = blend(records[TIME], Words([self.visit.now.time; _]));
        records[THREAD] = blend(records[THREAD], self.threads);
        records[SITE] = blend(records[SITE], Words([self.visit.site; _]));
        if let Some(values) = records.get_mut(VALUE) {
            *values = blend(*values, Words::new(|at| self.visit.values[self.threads.0[at] as usize % WARP_SIZE]));
        }
    }

    #[inline(always)]
    fn record(&self, [first, second]: &mut [Option<Plane>; 2], cell_bits: u32) {
        let new = || Plane::new(self.visit.class, cell_bits);
        let records = first.get_or_insert_with(new).group(self.group);
        let open = self.open(records);
        if open.any() {
            let later = second.get_or_insert_with(new).group(self.group);
            let (threads, is_open) = (records[THREAD].0, self.open(later));
            let is_nearer = Words::mask(|at| {
                let (own, kept) = (threads[at] ^ self.threads.0[at], threads[at] ^ later[THREAD].0[at]);
                (own < kept) & (own < own ^ kept)
            });
            self.store(later, Words::new(|at| open.0[at] & !(is_nearer.0[at] & is_open.0[at])));
        }
        self.store(records, Words::new(|at| self.inside.0[at] & !open.0[at]));
    }

    #[inline(never)]
    fn suspect_each(
        &self,
        class: Class,
        records: &[Words],
        cell_bits: u32,
        suspect: &mut dyn FnMut(u32, usize, Class, Record),
    ) {
        let open = self.open(records);
        for at in (0..GROUP).filter(|&at| open.0[at] != 0) {
            let (thread, word) = (self.threads.0[at], |column: usize| records[column].0[at]);
            // Plain writes of the same value may come in any order.
            if [self.visit.class, class] != [Class::Write; 2]
                || word(VALUE) != self.visit.values[thread as usize % WARP_SIZE]
            {
                let record = Record { time: word(TIME), thread: word(THREAD), site: word(SITE) };
                suspect(thread, (self.group * GROUP + at) << cell_bits, class, record);
            }
        }
    }
}

pub struct Page {
    cell_bits: u32,
    /// By class.
    planes: [[Option<Plane>; 2]; 4],
    /// What atomic writes to each address have passed on to the whole device.
    pub signals: FxHashMap<u64, Clock>,
}

impl Default for Page {
    fn default() -> Self {
        Self { cell_bits: WIDEST_CELL_BITS, planes: Default::default(), signals: FxHashMap::default() }
    }
}

impl Page {
    #[cold]
    fn narrow_cells(&mut self, cell_bits: u32) {
        for (class, planes) in Class::ALL.into_iter().zip(&mut self.planes) {
            for plane in planes.iter_mut().flatten() {
                let mut old = std::mem::replace(plane, Plane::new(class, cell_bits));
                for cell in 0..PAGE_BYTES >> cell_bits {
                    let wide = cell >> (self.cell_bits - cell_bits);
                    (0..old.columns).for_each(|column| *plane.word(cell, column) = *old.word(wide, column));
                }
            }
        }
        self.cell_bits = cell_bits;
    }

    pub fn forget(&mut self, classes: &[Class], bytes: Range<usize>) {
        let cells = bytes.start >> self.cell_bits..bytes.end.div_ceil(1 << self.cell_bits);
        for &class in classes {
            for plane in self.planes[class as usize].iter_mut().flatten() {
                cells.clone().for_each(|cell| *plane.word(cell, TIME) = 0);
            }
        }
    }

    /// Records the accesses. Before that, `suspect` gets each earlier one that conflicts with one of them and is not
    /// plainly ordered, with the thread and the byte in question.
    #[inline(always)]
    pub fn visit(&mut self, visit: &Visit, suspect: &mut dyn FnMut(u32, usize, Class, Record)) {
        if visit.size_bits < self.cell_bits {
            self.narrow_cells(visit.size_bits);
        }
        let (class, cell_bits, ratio) = (visit.class, self.cell_bits, visit.size_bits - self.cell_bits);
        let (start, end) = (visit.bytes.start >> cell_bits, visit.bytes.end >> cell_bits);
        let mut first_thread = visit.first_thread;
        loop {
            for group in start / GROUP..end.div_ceil(GROUP) {
                let indices =
                    Words::new(|at| ((group * GROUP) as u32).wrapping_sub(start as u32).wrapping_add(at as u32));
                let inside = Words::mask(|at| indices.0[at] < (end - start) as u32);
                let part = Part {
                    visit,
                    group,
                    inside,
                    threads: Words::new(|at| first_thread.wrapping_add(indices.0[at] >> ratio)),
                };
                for &other in class.conflicts(visit.minds_scopes) {
                    for plane in &mut self.planes[other as usize] {
                        let Some(records) = plane.as_mut().map(|plane| plane.group(group)) else { break };
                        if part.open(records).any() {
                            part.suspect_each(other, records, cell_bits, suspect);
                        }
                    }
                }
                part.record(&mut self.planes[class as usize], cell_bits);
            }
            if std::mem::replace(&mut first_thread, visit.last_thread) == visit.last_thread {
                return;
            }
        }
    }
}
