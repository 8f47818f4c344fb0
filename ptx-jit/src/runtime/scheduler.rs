//! Decides which lanes of a block may run: it keeps the barriers, matches collectives and finds deadlocks.

use super::collective::{self, copy_lanes};
use super::{BlockMemory, Context, Fault, FaultKind, LaneFault, Launch, Progress, ROWS, Waiters};
use crate::ir::{BarrierKind, Collective};
use crate::{Lanes, WARP_SIZE, lanes_of};

const BARRIERS: usize = 16;
/// Rounds in a row in which some lanes only polled, after which other blocks get a turn.
const PATIENCE: u32 = 8;

/// Why a group of lanes stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Wait {
    /// They can go on at any time.
    Yield,
    /// At barrier 0, for the whole block.
    WholeBlock,
    /// With the operands in the context's `args`, as for the next.
    Barrier(BarrierKind),
    /// With this many operand rows.
    Collective(Collective, u8),
}

pub struct Stop {
    pub lanes: u32,
    pub wait: Wait,
    pub line: u32,
}

/// An engine, as the scheduler drives it.
pub trait Executor {
    /// Puts every thread of the context's block at the kernel's start.
    fn start(&mut self, launch: &Launch, context: &mut Context);

    /// Runs some of the `ready` lanes of `warp` until they wait or exit, and clears exited lanes from
    /// [`Context::live`]. Lanes that waited for results find them in `results`.
    fn run(
        &mut self,
        launch: &Launch,
        context: &mut Context,
        warp: usize,
        ready: u32,
        results: &[Lanes],
    ) -> Result<Option<Stop>, Fault>;

    /// Called when every live lane of the block is ready. The engine may then run all warps by itself, from one
    /// whole-block barrier to the next, and report where they stand when something else happens.
    fn run_together(&mut self, _: &Launch, _: &mut Context, _stops: &mut Vec<(usize, Stop)>) -> Result<(), Fault> {
        Ok(())
    }
}

struct AtBarrier {
    lanes: u32,
    number: usize,
    kind: BarrierKind,
    threads: u32,
    votes: u32,
    /// The whole warp is here, and the barrier has counted it.
    counted: bool,
    line: u32,
}

#[derive(Default)]
struct Warp {
    yielded: u32,
    barriers: Vec<AtBarrier>,
    /// With their lanes and a line.
    collectives: Vec<(Collective, u32, u32)>,
    args: Vec<Lanes>,
    results: Vec<Lanes>,
}

impl Warp {
    fn waiting(&self) -> impl Iterator<Item = (u32, &'static str, u32)> {
        let barriers = self.barriers.iter().map(|at| (at.lanes, "a barrier", at.line));
        barriers.chain(self.collectives.iter().map(|&(_, lanes, line)| (lanes, "a warp collective", line)))
    }

    fn blocked(&self) -> u32 {
        self.waiting().fold(self.yielded, |all, (lanes, ..)| all | lanes)
    }

    fn result_rows(&mut self, count: usize) -> &mut [Lanes] {
        self.results.resize(self.results.len().max(count), [0; WARP_SIZE]);
        &mut self.results
    }
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    arrived_warps: u32,
    threads: u32,
    votes: u32,
}

#[derive(Default)]
pub struct Scheduler {
    warps: Vec<Warp>,
    barriers: [Barrier; BARRIERS],
    stops: Vec<(usize, Stop)>,
    stall: super::stall::Stall,
    /// Some lanes may be waiting.
    in_use: bool,
}

impl Scheduler {
    pub fn reset(&mut self) {
        if self.in_use {
            *self = Self::default();
        }
    }

    /// Runs the block that `executor` has started.
    #[inline]
    pub fn run(
        &mut self,
        executor: &mut impl Executor,
        launch: &Launch,
        context: &mut Context,
    ) -> Result<Progress, Fault> {
        if !self.in_use {
            executor.run_together(launch, context, &mut self.stops)?;
            if context.live[..context.warps()].iter().all(|&live| live == 0) {
                return Ok(Progress::Done);
            }
        }
        self.run_groups(executor, launch, context)
    }

    fn run_groups(
        &mut self,
        executor: &mut impl Executor,
        launch: &Launch,
        context: &mut Context,
    ) -> Result<Progress, Fault> {
        self.in_use = true;
        self.warps.resize_with(context.warps(), Warp::default);
        let mut polling_rounds = 0;
        loop {
            let mut stops = std::mem::take(&mut self.stops);
            for (warp, stop) in stops.drain(..) {
                self.record(launch, context, warp, &stop)?;
            }
            self.stops = stops;
            let mut ran = false;
            for warp in 0..self.warps.len() {
                ran |= self.run_warp(executor, launch, context, warp)?;
            }
            let released = self.release_barriers(context);
            let polled = self.warps.iter_mut().fold(0, |all, warp| all | std::mem::take(&mut warp.yielded)) != 0;
            if context.live[..self.warps.len()].iter().all(|&live| live == 0) {
                (self.barriers, self.stall) = Default::default();
                self.in_use = false;
                return Ok(Progress::Done);
            }
            if self.stall.is_hopeless(released) || !(ran || released || polled) {
                return Err(self.deadlock(context));
            }
            polling_rounds += u32::from(polled);
            if polling_rounds > PATIENCE {
                return Ok(Progress::Parked);
            }
            let idle = |warp: &Warp| warp.blocked() == 0 && warp.results.is_empty();
            if !polled && self.warps.iter().all(idle) && self.barriers.iter().all(|barrier| barrier.arrived_warps == 0)
            {
                executor.run_together(launch, context, &mut self.stops)?;
            }
        }
    }

    fn run_warp(
        &mut self,
        executor: &mut impl Executor,
        launch: &Launch,
        context: &mut Context,
        index: usize,
    ) -> Result<bool, Fault> {
        let mut ran = false;
        loop {
            self.match_collectives(launch, context, index)?;
            self.count_arrivals(context, index);
            let ready = context.live[index] & !self.warps[index].blocked();
            if ready == 0 {
                if self.warps[index].yielded == 0 {
                    self.warps[index].results.clear();
                }
                return Ok(ran);
            }
            ran = true;
            if let Some(stop) = executor.run(launch, context, index, ready, &self.warps[index].results)? {
                self.record(launch, context, index, &stop)?;
            }
        }
    }

    fn record(&mut self, launch: &Launch, context: &Context, index: usize, stop: &Stop) -> Result<(), Fault> {
        self.stall.note(launch, context, index, stop);
        let (warp, &Stop { lanes, line, .. }) = (&mut self.warps[index], stop);
        let mut at =
            AtBarrier { lanes, number: 0, kind: BarrierKind::Wait, threads: 0, votes: 0, counted: false, line };
        match stop.wait {
            Wait::Yield => warp.yielded |= lanes,
            Wait::WholeBlock => warp.barriers.push(at),
            Wait::Barrier(kind) => {
                let lane = lanes.trailing_zeros() as usize;
                (at.kind, at.number, at.threads) = (kind, context.args[0][lane] as usize, context.args[1][lane]);
                if at.number >= BARRIERS {
                    let kind = FaultKind::IllegalInstruction(format!("there is no barrier {}", at.number));
                    return Err(kind.in_lane(lane).locate(context, index, line));
                }
                if kind == BarrierKind::Count {
                    at.votes = lanes_of(lanes).filter(|&lane| context.args[2][lane] != 0).count() as u32;
                }
                warp.barriers.push(at);
            }
            Wait::Collective(collective, rows) => {
                warp.args.resize(ROWS, [0; WARP_SIZE]);
                copy_lanes(&mut warp.args, &context.args[..rows.into()], lanes);
                match warp.collectives.iter_mut().find(|(kind, ..)| *kind == collective) {
                    Some((_, waiting, _)) => *waiting |= lanes,
                    None => warp.collectives.push((collective, lanes, line)),
                }
            }
        }
        Ok(())
    }

    fn match_collectives(&mut self, launch: &Launch, context: &mut Context, index: usize) -> Result<(), Fault> {
        let (warp, live) = (&mut self.warps[index], context.live[index]);
        for entry in 0..warp.collectives.len() {
            let (kind, waiting, line) = warp.collectives[entry];
            // Masks that overlap but differ break the rules, yet a converged warp gets away with them on a GPU.
            let met = match collective::assembled(&warp.args[0], waiting, live) {
                0 if waiting == live => live,
                met => met,
            };
            if met != 0 {
                warp.result_rows(kind.result_count());
                let mut memory = BlockMemory::new(launch, context, index).0;
                let outcome = collective::complete(&mut memory, kind, met, &warp.args, &mut warp.results);
                outcome.map_err(|fault| fault.locate(context, index, line))?;
                warp.collectives[entry].1 &= !met;
            }
        }
        warp.collectives.retain(|&(_, lanes, _)| lanes != 0);
        Ok(())
    }

    /// A barrier counts a warp, as 32 threads, when all of its live lanes are there.
    fn count_arrivals(&mut self, context: &Context, index: usize) {
        let warp = &mut self.warps[index];
        let Some(&AtBarrier { number, threads, counted: false, .. }) = warp.barriers.first() else { return };
        let here = warp.barriers.iter().filter(|at| at.number == number);
        if here.fold(0, |all, at| all | at.lanes) == context.live[index] {
            let barrier = &mut self.barriers[number];
            barrier.arrived_warps += 1;
            barrier.threads = threads;
            barrier.votes += warp.barriers.iter().map(|at| at.votes).sum::<u32>();
            warp.barriers.retain(|at| at.kind != BarrierKind::Arrive);
            warp.barriers.iter_mut().for_each(|at| at.counted = true);
            if threads != 0 && barrier.arrived_warps >= threads.div_ceil(WARP_SIZE as u32) {
                self.release(number);
            }
        }
    }

    /// Releases a barrier at which every warp that has not exited waits.
    fn release_barriers(&mut self, context: &Context) -> bool {
        let mut live = self.warps.iter().zip(context.live).filter(|&(_, live)| live != 0);
        let counted_at = |warp: &Warp| warp.barriers.first().filter(|at| at.counted).map(|at| at.number);
        let live_count = live.clone().count() as u32;
        let whole =
            |&number: &usize| self.barriers[number].threads == 0 && self.barriers[number].arrived_warps >= live_count;
        let first = live.clone().next().and_then(|(warp, _)| counted_at(warp));
        let number = (0..BARRIERS).find(whole).or(first.filter(|_| live.all(|(warp, _)| counted_at(warp) == first)));
        number.inspect(|&number| self.release(number)).is_some()
    }

    fn release(&mut self, number: usize) {
        let votes = std::mem::take(&mut self.barriers[number]).votes;
        for warp in &mut self.warps {
            if warp.barriers.first().is_some_and(|at| at.counted && at.number == number) {
                if warp.barriers.iter().any(|at| at.kind == BarrierKind::Count) {
                    warp.result_rows(1)[0].fill(votes);
                }
                warp.barriers.clear();
            }
        }
    }

    fn deadlock(&self, context: &Context) -> Fault {
        let mut groups: Vec<Waiters> = Vec::new();
        for (index, warp) in self.warps.iter().enumerate() {
            let spinning = self.stall.spinning.iter().filter(|spin| spin.0 == index);
            for (lanes, what, line) in
                spinning.map(|&(_, lanes, line)| (lanes, "a loop on shared memory", line)).chain(warp.waiting())
            {
                let (count, first_thread) =
                    (lanes.count_ones(), context.thread_id(index, lanes.trailing_zeros() as usize));
                match groups.iter_mut().find(|group| (group.what, group.line) == (what, line)) {
                    Some(group) => group.count += count,
                    None => groups.push(Waiters { what, line, count, first_thread }),
                }
            }
        }
        let (thread, line) = groups.first().map_or(([0; 3], 0), |group| (group.first_thread, group.line));
        Fault { kind: FaultKind::Deadlock(groups), block: context.block_id, thread, line }
    }
}

impl LaneFault {
    pub(crate) fn locate(self, context: &Context, warp: usize, line: u32) -> Fault {
        Fault { kind: *self.kind, block: context.block_id, thread: context.thread_id(warp, self.lane), line }
    }
}
