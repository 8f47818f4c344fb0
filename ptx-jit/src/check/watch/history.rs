//! The recent accesses to a page of memory.
//!
//! For each class of access, a cell keeps the two unordered ones whose threads lie furthest apart. With barriers and
//! warp syncs alone, whatever races with any access of a class races with one of those (Raman et al., "Scalable and
//! precise dynamic datarace detection for structured parallelism", 2012). A cell is as wide as the page's narrowest
//! access.

use super::clock::Clock;
use super::order::Now;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const PAGE_BYTES: usize = 4096;
const WIDEST_CELL_BITS: u32 = 4;
const MOST_SPARE_WORDS: usize = 128 << 20;

/// Strong accesses are atomic or volatile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Class {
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
    pub bytes: Range<usize>,
    /// Each thread takes 2 to this power of bytes.
    pub size_bits: u32,
    /// What a plain write writes.
    pub data: &'a [u8],
    /// Whether two strong accesses can conflict, for their scopes.
    pub minds_scopes: bool,
}

/// A record for each cell: all times, then all threads, then all sites.
struct Plane(Vec<u32>);

/// Fresh pages from the system cost far more than clearing old ones. By the width of a cell.
static SPARE_PLANES: [Mutex<Vec<Vec<u32>>>; WIDEST_CELL_BITS as usize + 1] = [const { Mutex::new(Vec::new()) }; _];

impl Plane {
    fn new(cell_bits: u32) -> Self {
        let (cells, spare) = (PAGE_BYTES >> cell_bits, SPARE_PLANES[cell_bits as usize].lock().pop());
        let mut words = spare.unwrap_or_else(|| vec![0; 3 * cells]);
        words[..cells].fill(0);
        Self(words)
    }

    #[inline(always)]
    fn columns(&mut self, cells: &Range<usize>) -> [&mut [u32]; 3] {
        let length = self.0.len() / 3;
        let (times, rest) = self.0.split_at_mut(length);
        let (threads, sites) = rest.split_at_mut(length);
        [&mut times[cells.clone()], &mut threads[cells.clone()], &mut sites[cells.clone()]]
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let mut spare = SPARE_PLANES[(3 * PAGE_BYTES / self.0.len()).ilog2() as usize].lock();
        if spare.len() * self.0.len() < MOST_SPARE_WORDS {
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

pub struct Page {
    cell_bits: u32,
    /// By class.
    planes: [[Option<Plane>; 2]; 4],
    /// What the latest plain writes wrote.
    data: Vec<u8>,
    /// What atomic writes to each address have passed on to the whole device.
    pub signals: FxHashMap<u64, Clock>,
}

impl Default for Page {
    fn default() -> Self {
        Self {
            cell_bits: WIDEST_CELL_BITS,
            planes: Default::default(),
            data: Vec::new(),
            signals: FxHashMap::default(),
        }
    }
}

impl Page {
    #[cold]
    fn narrow_cells(&mut self, cell_bits: u32) {
        for plane in self.planes.iter_mut().flatten().flatten() {
            let old = std::mem::replace(plane, Plane::new(cell_bits));
            plane.0.chunks_mut(1 << (self.cell_bits - cell_bits)).zip(&old.0).for_each(|(cells, &old)| cells.fill(old));
        }
        self.cell_bits = cell_bits;
    }

    pub fn forget(&mut self, classes: &[Class], bytes: Range<usize>) {
        let cells = bytes.start >> self.cell_bits..bytes.end.div_ceil(1 << self.cell_bits);
        for &class in classes {
            self.planes[class as usize].iter_mut().flatten().for_each(|plane| plane.columns(&cells)[0].fill(0));
        }
    }

    /// Records the accesses. Before that, `suspect` gets each earlier one that conflicts with one of them and is not
    /// plainly ordered, with the thread and the byte in question.
    #[inline(always)]
    pub fn visit(&mut self, visit: &Visit, mut suspect: impl FnMut(u32, usize, Class, Record)) {
        if visit.size_bits < self.cell_bits {
            self.narrow_cells(visit.size_bits);
        }
        let (&Visit { class, now, first_thread, .. }, cell_bits) = (visit, self.cell_bits);
        let (cells, ratio) =
            (visit.bytes.start >> cell_bits..visit.bytes.end >> cell_bits, visit.size_bits - cell_bits);
        let thread = |index: usize| first_thread + (index as u32 >> ratio);
        let is_open =
            |index: usize, threads: &[u32], times: &[u32]| !now.follows(thread(index), threads[index], times[index]);
        let any_open = |threads: &[u32], times: &[u32]| {
            let pairs = (0..).zip(threads.iter().zip(times));
            pairs.fold(false, |any, (index, (&other, &time))| {
                any | !now.follows(first_thread + (index >> ratio), other, time)
            })
        };
        for other in [Class::Read, Class::Write, Class::StrongRead, Class::StrongWrite] {
            if !(class.writes() || other.writes()) || class.is_strong() && other.is_strong() && !visit.minds_scopes {
                continue;
            }
            for plane in self.planes[other as usize].iter_mut().flatten() {
                let [times, threads, sites] = plane.columns(&cells);
                if !any_open(threads, times) {
                    continue;
                }
                for index in (0..cells.len()).filter(|&index| is_open(index, threads, times)) {
                    let (own, byte) =
                        (index << cell_bits..(index + 1) << cell_bits, (cells.start + index) << cell_bits);
                    // Plain writes of the same value may come in any order.
                    if [class, other] != [Class::Write; 2] || !self.data[byte..].starts_with(&visit.data[own]) {
                        let record = Record { time: times[index], thread: threads[index], site: sites[index] };
                        suspect(thread(index), byte, other, record);
                    }
                }
            }
        }
        if class == Class::Write {
            self.data.resize(PAGE_BYTES, 0);
            self.data[visit.bytes.clone()].copy_from_slice(visit.data);
        }

        let [first, second] = &mut self.planes[class as usize];
        let [times, threads, sites] = first.get_or_insert_with(|| Plane::new(cell_bits)).columns(&cells);
        let keep_if = |holds: bool, word: &mut u32, new: u32| *word = if holds { new } else { *word };
        if any_open(threads, times) {
            let [later_times, later_threads, later_sites] =
                second.get_or_insert_with(|| Plane::new(cell_bits)).columns(&cells);
            for index in 0..cells.len() {
                let (own, kept) = (threads[index] ^ thread(index), threads[index] ^ later_threads[index]);
                let is_nearer = (own < kept) & (own < own ^ kept);
                let takes = is_open(index, threads, times) & !(is_nearer & is_open(index, later_threads, later_times));
                keep_if(takes, &mut later_times[index], now.time);
                keep_if(takes, &mut later_threads[index], thread(index));
                keep_if(takes, &mut later_sites[index], visit.site);
            }
        }
        for index in 0..cells.len() {
            let takes = !is_open(index, threads, times);
            keep_if(takes, &mut times[index], now.time);
            keep_if(takes, &mut threads[index], thread(index));
            keep_if(takes, &mut sites[index], visit.site);
        }
    }
}
