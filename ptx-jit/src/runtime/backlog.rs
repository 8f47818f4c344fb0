//! Global atomics that wait, to be applied together as plain arithmetic.
//!
//! A locked update takes six times as long as a plain one, and far longer while CPUs fight over its line. If a kernel
//! uses no atomic's result and orders nothing between blocks, only the block's own later accesses could tell that its
//! atomics are late. So their targets are hidden from all other accesses, and one that comes anyway settles the backlog.
//! Updates keep their order, and so floating-point sums are ones that a GPU could give.

use super::update::{Batch, Update, members, prefetch_for_writing};
use super::{Host, Region};
use crate::ir::AtomicOp;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;
use std::ops::Range;

/// Read by every thread that may use the CPU's atomics on device memory, and written by one that does without.
static LOCKED_UPDATES: RwLock<()> = RwLock::new(());
/// Threads with a backlog take turns.
static TURN: Mutex<()> = Mutex::new(());

/// Fewer batches than this would not pay for hiding their targets.
const BATCHES_BEFORE_DEFERRING: u32 = 2;
/// Half of a second-level cache.
const MOST_WORDS: usize = 128 << 10;
const MOST_BATCHES: usize = 4096;
const LINE: usize = 64;
const MOST_TARGETS: usize = 8;
const MOST_MISSES: u32 = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Direct,
    /// Direct for this many more batches.
    Counting(u32),
    /// Until this many more lanes have missed their sites' windows.
    Deferring(u32),
}

#[derive(Default)]
pub struct Backlog {
    mode: Mode,
    /// It holds [`LOCKED_UPDATES`].
    is_reading: bool,
    /// The allocations that are hidden.
    targets: SmallVec<[Region; MOST_TARGETS]>,
    /// With the base and the number of lanes.
    batches: Vec<(Update, u64, usize)>,
    /// For each batch, its indices and then its operands.
    words: Vec<u32>,
    /// The sites' windows may take in what is now hidden.
    pub outdates_windows: bool,
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.stop_reading();
    }
}

impl Backlog {
    /// Before a thread runs a kernel with global atomics or ordered stores.
    pub fn begin(&mut self, may_defer: bool) {
        self.stop_reading();
        // A guard could not move to another thread along with the runner.
        std::mem::forget(LOCKED_UPDATES.read());
        self.is_reading = true;
        self.mode = if may_defer { Mode::Counting(BATCHES_BEFORE_DEFERRING) } else { Mode::Direct };
    }

    pub fn end(&mut self) {
        self.flush();
        self.targets.clear();
        self.mode = Mode::Direct;
        self.stop_reading();
    }

    fn stop_reading(&mut self) {
        if std::mem::take(&mut self.is_reading) {
            // SAFETY: `begin` forgot a guard.
            unsafe { LOCKED_UPDATES.force_unlock_read() };
        }
    }

    pub fn is_deferring(&self) -> bool {
        matches!(self.mode, Mode::Deferring(_))
    }

    /// Applies what waits, and defers nothing more.
    pub fn settle(&mut self) {
        self.end();
        self.begin(false);
    }

    /// The part of `region` around `address` that is not hidden.
    pub fn visible(&self, address: u64, region: Region) -> Region {
        self.targets.iter().fold(region, |region, target| match address < target.start {
            true => Region { end: region.end.min(target.start), ..region },
            false => Region { start: region.start.max(target.end), ..region },
        })
    }

    /// # Safety
    /// The addresses are aligned and writable, and while this is deferring they lie in a region that `adopt` gave.
    pub unsafe fn update(&mut self, batch: Batch, results: Option<&mut [u32]>) {
        if self.is_deferring() {
            return self.push(batch);
        }
        // SAFETY: the caller's promise.
        unsafe { batch.apply(results) };
        match self.mode {
            Mode::Counting(0) => {
                self.stop_reading();
                (self.mode, self.outdates_windows) = (Mode::Deferring(MOST_MISSES), true);
            }
            Mode::Counting(left) => self.mode = Mode::Counting(left - 1),
            _ => {}
        }
    }

    /// Defers one lane's update that missed its site's window, and gives its target. Otherwise it settles.
    pub fn adopt(&mut self, host: &dyn Host, op: AtomicOp, size: u8, address: u64, operand: u64) -> Option<Region> {
        let Mode::Deferring(misses) = self.mode else { return None };
        let is_valid =
            |target: &Region| address.is_multiple_of(size.into()) && target.allows(address, size.into(), true);
        let Some(target) = self.target(host, address).filter(|target| misses > 0 && is_valid(target)) else {
            self.settle();
            return None;
        };
        self.mode = Mode::Deferring(misses - 1);
        let (update, operands) = (Update { op, size, scale: 0 }, &[operand as u32, (operand >> 32) as u32]);
        self.push(Batch { update, base: address, lanes: 1, indices: &[0], operands, replacements: &[] });
        Some(target)
    }

    /// Hides the allocation that holds `address`, if it can.
    fn target(&mut self, host: &dyn Host, address: u64) -> Option<Region> {
        self.targets.iter().copied().find(|target| target.holds(address)).or_else(|| {
            let (Range { start, end }, around) = (host.small_private_allocation(address)?, host.region(address)?);
            let target = Region { start: start.max(around.start), end: end.min(around.end), ..around };
            (self.targets.len() < MOST_TARGETS).then(|| self.targets.push(target))?;
            self.outdates_windows = true;
            Some(target)
        })
    }

    fn push(&mut self, Batch { update, base, lanes, indices, operands, .. }: Batch) {
        let (count, each) = (lanes.count_ones() as usize, usize::from(update.size) / 4);
        if lanes.trailing_ones() as usize == count {
            self.words.extend_from_slice(&indices[..count]);
            self.words.extend_from_slice(&operands[..count * each]);
        } else {
            self.words.extend(members(lanes).map(|lane| indices[lane]));
            self.words.extend(members(lanes).flat_map(|lane| &operands[lane * each..][..each]));
        }
        self.batches.push((update, base, count));
        if self.words.len() >= MOST_WORDS || self.batches.len() >= MOST_BATCHES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.batches.is_empty() {
            return;
        }
        let _turn = TURN.lock();
        let (alone, mut words) = (LOCKED_UPDATES.try_write(), &self.words[..]);
        let lines = self.targets.iter().flat_map(|target| (target.start..target.end).step_by(LINE));
        // Another CPU probably has them, and asking in order is several times as fast.
        if self.targets.iter().map(|target| (target.end - target.start) as usize / LINE).sum::<usize>()
            <= words.len() / 4
        {
            lines.for_each(prefetch_for_writing);
        }
        for (update, base, count) in self.batches.drain(..) {
            let (indices, operands);
            (indices, words) = words.split_at(count);
            (operands, words) = words.split_at(count * usize::from(update.size) / 4);
            let lanes = u64::MAX.unbounded_shr(64 - count as u32);
            let batch = Batch { update, base, lanes, indices, operands, replacements: &[] };
            // SAFETY: the targets stay mapped until the run ends. No other process has them, and the locks keep out
            // this one's atomics.
            unsafe { if alone.is_some() { batch.apply_alone() } else { batch.apply(None) } }
        }
        self.words.clear();
    }
}
