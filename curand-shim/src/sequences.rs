//! Lays out the numbers of many threads as cuRAND's kernels do: the threads take turns, each in its own subsequence.

use crate::algorithms::{Linear, Philox, Source};
use crate::generator::Engine;
use crate::poisson::Poisson;
use crate::request::{Distribution, Output, Request};
use native_tasks::{Fault, Job, Memory};
use parking_lot::Mutex;
use std::array::from_fn;
use std::sync::Arc;

const THREADS_PER_TASK: usize = 512;
const PHILOX_THREADS: u64 = 65536;

#[derive(Clone)]
struct Thread<S> {
    source: S,
    /// Normal numbers come in pairs, and Poisson numbers take one at a time.
    spare: Option<f32>,
}

/// In a turn, a thread gives `SINGLES` numbers, or `PAIRED` if they are normal.
#[derive(Clone)]
pub struct Threads<S, const SINGLES: usize, const PAIRED: usize> {
    groups: Arc<[Mutex<Vec<Thread<S>>>]>,
    /// The thread whose turn is next.
    first: usize,
    /// Numbers of that turn that have been given already.
    given: usize,
}

fn grouped<S>(sources: impl Iterator<Item = S>, count: usize) -> Arc<[Mutex<Vec<Thread<S>>>]> {
    let mut threads = sources.map(|source| Thread { source, spare: None });
    (0..count / THREADS_PER_TASK).map(|_| Mutex::new(threads.by_ref().take(THREADS_PER_TASK).collect())).collect()
}

pub fn linear<S: Linear>(count: usize, seed: u64, offset: u64) -> Threads<S, 1, 2> {
    let (mut start, first) = (S::seeded(seed), (offset % count as u64) as usize);
    start.skip(offset / count as u64);
    let sources = start.subsequences().enumerate().map(|(index, mut source)| {
        if index < first {
            source.word();
        }
        source
    });
    Threads { groups: grouped(sources, count), first, given: 0 }
}

pub fn philox(seed: u64, offset: u64) -> Threads<Philox, 4, 4> {
    let (rounds, first) = (offset / 4 / PHILOX_THREADS, offset / 4 % PHILOX_THREADS);
    let sources = (0..).map(|index| Philox::at(seed, index, rounds + u64::from(index < first)));
    Threads { groups: grouped(sources, PHILOX_THREADS as usize), first: first as usize, given: (offset % 4) as usize }
}

impl<S: Source, const SINGLES: usize, const PAIRED: usize> Engine for Threads<S, SINGLES, PAIRED> {
    fn job(&mut self, request: Request) -> Box<dyn Job> {
        let width = if request.distribution.is_normal() { PAIRED } else { SINGLES };
        let (threads, total) = (self.clone(), request.count.saturating_add(self.given));
        self.first = self.first.saturating_add(total / width) % (self.groups.len() * THREADS_PER_TASK);
        self.given = total % width;
        Box::new(Turns { threads, started: total.div_ceil(width), finished: total / width, request })
    }
}

struct Turns<S, const SINGLES: usize, const PAIRED: usize> {
    threads: Threads<S, SINGLES, PAIRED>,
    started: usize,
    /// A turn that is left unfinished is taken again by the next request.
    finished: usize,
    request: Request,
}

impl<S: Source, const SINGLES: usize, const PAIRED: usize> Turns<S, SINGLES, PAIRED> {
    /// Calls `draw` for each turn of a group's threads, and writes what it gives.
    fn take<T, const N: usize>(&self, group: usize, output: &Output, draw: impl Fn(&mut Thread<S>) -> [T; N]) {
        let (Threads { groups, first, given }, write) = (&self.threads, output.writer());
        let (mut threads, end) = (groups[group].lock(), first + self.started);
        // Places count turns from thread 0's in the round in which the request starts.
        for start in (group * THREADS_PER_TASK..end).step_by(groups.len() * THREADS_PER_TASK) {
            for (place, thread) in (start..end).zip(threads.iter_mut()).skip(first.saturating_sub(start)) {
                let (turn, mut copy) = (place - first, None);
                let values = draw(if turn < self.finished { thread } else { copy.insert(thread.clone()) });
                (turn * N..).zip(values).for_each(|(index, value)| write(index.wrapping_sub(*given), value));
            }
        }
    }
}

impl<S: Source, const SINGLES: usize, const PAIRED: usize> Job for Turns<S, SINGLES, PAIRED> {
    fn tasks(&self) -> usize {
        let reach = self.started.saturating_add(self.threads.first % THREADS_PER_TASK);
        reach.div_ceil(THREADS_PER_TASK).min(self.threads.groups.len())
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result<(), Fault> {
        let group = (self.threads.first / THREADS_PER_TASK + task) % self.threads.groups.len();
        let output = self.request.open(memory)?;
        macro_rules! singles {
            ($thread:ident => $value:expr) => {
                self.take::<_, SINGLES>(group, &output, |$thread| from_fn(|_| $value))
            };
        }
        macro_rules! normals {
            ($method:ident, $mean:ident, $deviation:ident, $log:ident) => {
                self.take(group, &output, |thread| {
                    let mut values = [$mean; PAIRED];
                    values.as_chunks_mut().0.fill_with(|| thread.source.$method().map(|z| $mean + $deviation * z));
                    if $log { values.map(|value| value.exp()) } else { values }
                })
            };
        }
        match self.request.distribution {
            Distribution::Bits => singles!(thread => thread.source.word()),
            Distribution::LongBits => unreachable!("only quasirandom generators give 64 bits"),
            Distribution::Uniform => singles!(thread => thread.source.uniform()),
            Distribution::UniformDouble => singles!(thread => thread.source.uniform_double()),
            Distribution::Normal { mean, deviation, log } => normals!(normals, mean, deviation, log),
            Distribution::NormalDouble { mean, deviation, log } => normals!(normal_doubles, mean, deviation, log),
            Distribution::Poisson(Poisson { table: Some(ref table), .. }) => {
                singles!(thread => table.pick(thread.source.word()))
            }
            Distribution::Poisson(Poisson { mean, table: None }) => singles!(thread => {
                let normal = thread.spare.take().unwrap_or_else(|| {
                    let [first, second] = thread.source.normals();
                    thread.spare = Some(second);
                    first
                });
                (mean.sqrt() * f64::from(normal) + mean + 0.5) as u32
            }),
        }
        Ok(())
    }
}
