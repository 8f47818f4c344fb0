//! Runs a share of a task on the calling thread.

use super::task::{Task, Work};
use crate::{Error, KernelLaunch};
use ptx_jit::{BlockRunner, Progress};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Each thread's first run is this fraction of its even share, which leaves room to balance uneven blocks.
const RUNS_PER_SHARE: u64 = 4;
/// Balancing more finely than this costs more in claims than it saves.
const SHORTEST_RUN: Duration = Duration::from_nanos(800);
/// Reading the clock costs a tenth of a tiny launch of one block. A prime does not fall in step with a program's loop.
const STARTS_PER_TIMING: u64 = 13;
const MAX_SPARE_RUNNERS: usize = 64;

/// A block that waits for something, with the rest of its run.
pub struct Parked {
    runner: Box<BlockRunner>,
    pub blocks: Range<u64>,
}

pub enum Outcome {
    Finished,
    Parked(Parked),
    /// A step runs again after this task.
    RepeatAfter(Arc<Task>),
}

/// One of the places in which a thread may compute.
pub struct Slot {
    index: u32,
    starts: u64,
    /// The last is the one most recently used.
    #[expect(clippy::vec_box, reason = "runners move between here and the queue")]
    runners: Vec<Box<BlockRunner>>,
}

impl Slot {
    pub fn new(index: u32) -> Self {
        Self { index, starts: 0, runners: Vec::new() }
    }

    pub fn execute(&mut self, task: &Task, parked: Option<Parked>, threads: u64) -> Outcome {
        let parts = if task.tiny || threads == 1 { 2 } else { threads * RUNS_PER_SHARE };
        let _pages_stay = task.context.machine.memory.remapping.read();
        crate::profile::task_runs(task);
        let outcome = catch_unwind(AssertUnwindSafe(|| match &task.work {
            Work::Kernel(launch) => match parked {
                Some(parked) => self.resume(task, launch, parked),
                None if launch.polls() => self.start_blocks(task, launch, u64::MAX, 1),
                None => self.start_blocks(task, launch, parts, launch.blocks_in(SHORTEST_RUN)),
            },
            Work::Pieces(pieces) => {
                while let Some(run) = task.claim(parts, 1).filter(|_| task.context.fault().is_ok()) {
                    pieces.run(run, self.index);
                    if !task.is_divisible() {
                        break;
                    }
                }
                Outcome::Finished
            }
            Work::Step(step) => step().map_or(Outcome::Finished, Outcome::RepeatAfter),
            Work::Marker | Work::Timestamp(_) | Work::Blocking(_) => Outcome::Finished,
        }));
        outcome.unwrap_or_else(|_| {
            task.context.set_fault(Error::Unknown);
            Outcome::Finished
        })
    }

    fn start_blocks(&mut self, task: &Task, launch: &KernelLaunch, parts: u64, least: u64) -> Outcome {
        let mut runner = self.runners.pop().unwrap_or_default();
        self.starts += 1;
        let is_timed = !task.tiny || task.is_divisible() || self.starts.is_multiple_of(STARTS_PER_TIMING);
        let (start, mut blocks_run) = (is_timed.then(Instant::now), 0);
        let mut claim = || {
            let may_have_more = (blocks_run == 0 || task.is_divisible()) && task.context.fault().is_ok();
            may_have_more.then(|| task.claim(parts, least))?.inspect(|blocks| blocks_run += blocks.end - blocks.start)
        };
        if let Some(mut blocks) = claim()
            && run(task, launch, &mut runner, &mut blocks, &mut claim) == Progress::Parked
        {
            return Outcome::Parked(Parked { runner, blocks });
        }
        if let Some(start) = start.filter(|_| blocks_run > 0) {
            launch.note_time(blocks_run, start.elapsed());
        }
        self.runners.push(runner);
        Outcome::Finished
    }

    fn resume(&mut self, task: &Task, launch: &KernelLaunch, mut parked: Parked) -> Outcome {
        if run(task, launch, &mut parked.runner, &mut parked.blocks, &mut || None) == Progress::Parked {
            return Outcome::Parked(parked);
        }
        if self.runners.len() < MAX_SPARE_RUNNERS {
            self.runners.push(parked.runner);
        }
        Outcome::Finished
    }
}

/// After any fault in the context, blocks are dropped instead of run.
fn run(
    task: &Task,
    launch: &KernelLaunch,
    runner: &mut BlockRunner,
    blocks: &mut Range<u64>,
    more: &mut dyn FnMut() -> Option<Range<u64>>,
) -> Progress {
    if task.context.fault().is_err() {
        runner.abandon();
        return Progress::Done;
    }
    runner.run_more(&launch.launch, blocks, more).unwrap_or_else(|fault| {
        launch.report_fault(&fault);
        Progress::Done
    })
}
