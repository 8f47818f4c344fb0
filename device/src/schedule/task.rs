//! A task: one piece of work, and its place in the order.

use crate::profile::Label;
use crate::{Context, Id, KernelLaunch};
use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Work made of independent pieces, such as a large copy.
pub trait Pieces: Send + Sync {
    fn count(&self) -> u64;
    fn run(&self, pieces: Range<u64>, slot: u32);

    fn label(&self) -> Label {
        Label { category: "library", name: "library call".into(), details: serde_json::json!({}) }
    }
}

pub enum Work {
    /// Only joins its predecessors.
    Marker,
    /// A marker that notes when it was reached.
    Timestamp(OnceLock<Instant>),
    Kernel(Arc<KernelLaunch>),
    Pieces(Arc<dyn Pieces>),
    /// Runs in no time and never blocks. If it gives a task, it runs again when that one is done.
    Step(Box<dyn Fn() -> Option<Arc<Task>> + Send + Sync>),
    /// May block, so it gets a thread of its own.
    Blocking(Box<dyn Fn() + Send + Sync>),
}

impl Work {
    /// A step that runs once. What it owns is dropped then, and not with the task.
    pub fn once(work: impl FnOnce() + Send + 'static) -> Self {
        let work = Mutex::new(Some(work));
        Self::Step(Box::new(move || {
            work.lock().take()?();
            None
        }))
    }
}

/// Where a task stands in its context's submissions.
#[derive(Clone, Copy)]
pub struct Place {
    pub stream: Id,
    pub sequence: u64,
}

pub type Tasks = SmallVec<[Arc<Task>; 2]>;

/// Changed only under the scheduler's lock.
#[derive(Default)]
pub(super) struct Links {
    pub unfinished_predecessors: usize,
    pub successors: Tasks,
    /// A thread sleeps until this task is done.
    pub awaited: bool,
}

pub struct Task {
    pub work: Work,
    pub context: Arc<Context>,
    pub place: Place,
    /// Blocks or pieces.
    pub(super) units: u64,
    /// Expected to take less time than waking a worker would.
    pub(super) tiny: bool,
    /// For a task that several threads may share: its units in equal parts, and the next unit of each. A CPU starts
    /// with the same part at every launch, whose data it may still have in its cache.
    parts: Box<[CachePadded<AtomicU64>]>,
    /// Threads and parked blocks that are working on it. Changed only under the scheduler's lock.
    pub(super) holders: AtomicU32,
    pub(super) links: Mutex<Links>,
    pub(super) done: AtomicBool,
}

impl Task {
    pub fn new(work: Work, context: Arc<Context>, place: Place) -> Arc<Self> {
        let (units, tiny) = match &work {
            Work::Kernel(launch) => (launch.blocks(), launch.is_tiny()),
            Work::Pieces(pieces) => (pieces.count(), pieces.count() <= 1),
            _ => (1, true),
        };
        let in_order = tiny || !matches!(&work, Work::Kernel(launch) if !launch.polls());
        let count = if in_order { 1 } else { units.min(context.machine.settings.threads as u64) };
        let parts = (0..count).filter(|_| units > 1).map(|part| AtomicU64::new(units / count * part).into()).collect();
        let (holders, links, done) = Default::default();
        Arc::new(Self { work, context, place, units, tiny, parts, holders, links, done })
    }

    pub fn is_done(&self) -> bool {
        self.done.load(Ordering::Acquire)
    }

    pub fn timestamp(&self) -> Option<Instant> {
        if let Work::Timestamp(time) = &self.work { time.get().copied() } else { None }
    }

    /// Whether a thread that takes it can share it with others.
    pub(super) fn is_divisible(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Once it has been taken, whether no unit is left to start.
    pub(super) fn is_exhausted(&self) -> bool {
        let all_claimed =
            (0..self.parts.len()).all(|part| self.parts[part].load(Ordering::Relaxed) >= self.end_of(part));
        all_claimed || self.context.fault().is_err()
    }

    fn end_of(&self, part: usize) -> u64 {
        if part + 1 == self.parts.len() { self.units } else { self.units / self.parts.len() as u64 * (part as u64 + 1) }
    }

    /// Takes the next run of units: about `1 / divisor` of what is left, so that runs shrink towards the end, but
    /// `least` if there are that many.
    pub(super) fn claim(&self, divisor: u64, least: u64) -> Option<Range<u64>> {
        let count = self.parts.len();
        if count == 0 {
            return Some(0..self.units);
        }
        // SAFETY: it has no preconditions, and any answer will do.
        let home = unsafe { libc::sched_getcpu() } as u32 as usize;
        (home..home + count).map(|part| part % count).find_map(|part| {
            let limit = self.end_of(part);
            let share = |left: u64| left.div_ceil(divisor.div_ceil(count as u64)).max(least).min(left);
            let end = |start: u64| start + share(limit - start);
            let advance = |start: u64| (start < limit).then(|| end(start));
            self.parts[part]
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance)
                .ok()
                .map(|start| start..end(start))
        })
    }
}
