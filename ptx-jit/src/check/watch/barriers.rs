//! Barriers and warp collectives: the order that they give, and their misuse.

use super::order::Knowledge;
use super::values::{Cause, HARMLESS};
use super::{Meeting, Watcher};
use crate::check::{Board, CheckKind, Subject};
use crate::ir::{BarrierKind, Op};
use crate::runtime::MAX_WARPS;
use crate::{Lanes, WARP_SIZE, lanes_of};

const BARRIERS: usize = 16;

/// A site and a thread.
type Arrival = (u32, usize);

/// The arrivals since it last opened.
#[derive(Default)]
pub struct Barrier {
    waiting: [u32; MAX_WARPS],
    /// The lanes of each warp that is not all here yet.
    arriving: [u32; MAX_WARPS],
    warps: u32,
    is_for_whole_block: bool,
    /// The first at an aligned barrier of the whole block, and the first of each warp at any aligned one.
    first: Option<Arrival>,
    first_in_warp: [Option<Arrival>; MAX_WARPS],
    knowledge: Knowledge,
}

impl Watcher<'_, '_> {
    fn report_sync(&self, lane: usize, problem: &'static str, events: [(&dyn Fn() -> String, Arrival); 2]) {
        let sites = events.map(|(_, (site, _))| site);
        self.checked.report(self.memory, lane, (CheckKind::Sync, problem, sites), || {
            let events = events.iter().filter(|(_, (site, _))| *site != 0);
            let events =
                events.map(|&(action, (site, thread))| self.checked.event(self.memory, action(), site, thread));
            (events.collect(), Subject::None)
        });
    }

    pub(super) fn arrive_at_barrier(&mut self, site: u32, mask: u32, args: &[Lanes]) {
        let (about, warp, lane) = (self.checked.site(site), self.memory.warp, mask.trailing_zeros() as usize);
        let (number, threads, own) = (args[0][lane] as usize, args[1][lane], (site, warp * WARP_SIZE + lane));
        if number >= BARRIERS {
            return;
        }
        if threads != 0 {
            self.catch_up();
        }
        let block = &mut *self.block;
        block.barriers.resize_with(block.barriers.len().max(number + 1), Barrier::default);
        let barrier = &mut block.barriers[number];
        if about.op != Op::Barrier(BarrierKind::Arrive) {
            barrier.waiting[warp] |= mask;
            block.waiting[warp] |= mask;
        }
        barrier.is_for_whole_block |= threads == 0;
        if threads != 0 && self.checked.tools.race {
            barrier.knowledge.include(&block.order.snapshot(warp, mask));
        }
        let mut other = own;
        if about.traits.is_aligned && self.checked.tools.sync {
            let first = if threads == 0 { &mut barrier.first } else { &mut barrier.first_in_warp[warp] };
            other = *first.get_or_insert(own);
        }
        barrier.arriving[warp] |= mask;
        if self.memory.live() & !barrier.arriving[warp] == 0 {
            (barrier.arriving[warp], barrier.first_in_warp[warp]) = (0, None);
            barrier.warps += 1;
        }
        if threads != 0 && barrier.warps * WARP_SIZE as u32 >= threads {
            self.open(number, lane);
        }
        if other.0 != site {
            self.report_different_barriers(own, other);
        }
    }

    fn report_different_barriers(&self, own: Arrival, other: Arrival) {
        let events: [(&dyn Fn() -> String, _); 2] = [(&|| "barrier".into(), own), (&|| "other barrier".into(), other)];
        self.report_sync(own.1 % WARP_SIZE, "threads of a block wait at different barriers", events);
    }

    fn latest_arrival(&mut self) -> Arrival {
        let [site, warp, lanes] = self.memory.board().arrival;
        (site, warp as usize * WARP_SIZE + lanes.trailing_zeros() as usize % WARP_SIZE)
    }

    /// For a kernel whose barriers all hold the whole block, as is the next.
    pub(super) fn arrive_elsewhere(&mut self, site: u32, mask: u32) {
        let other = self.latest_arrival();
        if other.0 == 0 || other.0 == site {
            return;
        }
        self.block.has_scattered = true;
        if self.checked.tools.sync && [site, other.0].iter().all(|&site| self.checked.site(site).traits.is_aligned) {
            self.report_different_barriers(
                (site, self.memory.warp * WARP_SIZE + mask.trailing_zeros() as usize),
                other,
            );
        }
    }

    /// The first lanes to leave a barrier open it. `barriers` is how many had opened when they came.
    pub(super) fn depart(&mut self, barriers: u32, lane: usize) {
        if self.memory.board().barriers != barriers {
            return;
        }
        let (arrival, has_scattered) = (self.latest_arrival(), std::mem::take(&mut self.block.has_scattered));
        let board = self.memory.board();
        (board.barriers, board.arrival[0]) = (barriers.wrapping_add(1), 0);
        let is_scattered = has_scattered && self.checked.tools.race;
        board.wanted = board.wanted & !Board::SCATTERED | if is_scattered { Board::SCATTERED } else { 0 };
        self.join_block();
        if self.checked.tools.sync && self.checked.site(arrival.0).traits.is_aligned {
            (0..self.block.last_writes.len())
                .for_each(|warp| self.check_bypass(arrival, lane, warp, !self.memory.live_in(warp)));
        }
    }

    fn join_block(&mut self) {
        self.end_interval();
        self.block.order.join_block();
        self.memory.board().meetings[..self.block.last_writes.len()].fill([0; 2]);
    }

    #[inline]
    fn check_bypass(&mut self, arrival: Arrival, lane: usize, warp: usize, absent: u32) {
        if let Some((what, bypass)) = (absent != 0).then(|| self.find_bypass(arrival.0, warp, absent)).flatten() {
            let events: [(&dyn Fn() -> String, _); 2] =
                [(&|| "barrier".into(), arrival), (&|| format!("{what} past it, without waiting,"), bypass)];
            self.report_sync(lane, "only some threads of a block reach a barrier", events);
        }
    }

    /// Takes note of what the warp has done without a probe.
    #[inline(always)]
    pub(super) fn notice_progress(&mut self, mask: u32) {
        let warp = self.memory.warp;
        if self.block.waiting[warp] & mask != 0 {
            self.notice_departures(mask);
        }
        if self.memory.board().meetings[warp] != [0; 2] {
            let [_, has_synced] = std::mem::take(&mut self.memory.board().meetings[warp]);
            self.order_lanes(has_synced != 0, u32::MAX);
        }
    }

    fn order_lanes(&mut self, is_sync: bool, mask: u32) {
        let (warp, live) = (self.memory.warp, self.memory.live());
        self.catch_up();
        if is_sync { self.block.order.join_lanes(warp, mask, live) } else { self.block.order.meet(warp, mask, live) }
    }

    /// Lanes that run again show that their barrier has opened, and that nobody has run since.
    fn notice_departures(&mut self, mask: u32) {
        let warp = self.memory.warp;
        while self.block.waiting[warp] & mask != 0 {
            let number = self.block.barriers.iter().position(|barrier| barrier.waiting[warp] & mask != 0);
            self.open(number.expect("a waiting lane is at a barrier"), mask.trailing_zeros() as usize);
        }
    }

    fn open(&mut self, number: usize, lane: usize) {
        let barrier = std::mem::take(&mut self.block.barriers[number]);
        if barrier.is_for_whole_block {
            self.join_block();
        }
        self.catch_up();
        let threads = self.memory.launch.block.iter().product::<u32>() as usize;
        for (warp, &lanes) in barrier.waiting[..threads.div_ceil(WARP_SIZE)].iter().enumerate() {
            self.block.waiting[warp] &= !lanes;
            if !barrier.is_for_whole_block && lanes != 0 && self.checked.tools.race {
                self.block.order.teach(warp, lanes, &barrier.knowledge);
            }
            barrier.first.into_iter().for_each(|first| self.check_bypass(first, lane, warp, !lanes));
        }
    }

    /// Threads may exit while others wait for them. But one that went round the place, and worked on, has diverged.
    fn find_bypass(&mut self, site: u32, warp: usize, absent: u32) -> Option<(&'static str, Arrival)> {
        let traces = [("write", &self.block.last_writes[warp]), ("branch", &self.memory.board().last_branches[warp])];
        traces.into_iter().find_map(|(what, sites)| {
            let mut last = 0;
            let mut distinct =
                lanes_of(absent).filter(|&lane| std::mem::replace(&mut last, sites[lane]) != sites[lane]);
            let lane = distinct.find(|&lane| sites[lane] != 0 && self.checked.follows(site, sites[lane]))?;
            Some((what, (sites[lane], warp * WARP_SIZE + lane)))
        })
    }

    pub(super) fn meet(&mut self, meeting: Meeting, mask: u32, args: &[Lanes], results: &mut [Lanes]) {
        let (warp, live, tools) = (self.memory.warp, self.memory.live(), self.checked.tools);
        let (first, sites) = (mask.trailing_zeros() as usize, &args[1]);
        let members = args[0][first];
        if tools.race {
            self.order_lanes(meeting == Meeting::Sync, mask);
        }
        if tools.sync && members != mask {
            let bypass = self.find_bypass(sites[first], warp, members & !live);
            let operation = || format!("warp operation with mask {members:#010x}");
            let report = |lane: usize, problem, other: (&dyn Fn() -> String, Arrival)| {
                self.report_sync(lane, problem, [(&operation, (sites[lane], warp * WARP_SIZE + lane)), other]);
            };
            if let Some(lane) = lanes_of(mask & !members).next() {
                report(lane, "a thread is not in its own warp mask", (&String::new, (0, 0)));
            } else if members & live & !mask != 0 {
                report(first, "threads that a warp mask names come with another mask", (&String::new, (0, 0)));
            } else if let Some((what, bypass)) = bypass {
                let action = || format!("{what} past it, without taking part,");
                report(first, "a warp mask names threads that do not take part", (&action, bypass));
            }
        }
        for lane in lanes_of(if meeting == Meeting::Shuffle { mask } else { 0 }) {
            let source = args[2][lane] as usize % WARP_SIZE;
            results[0][lane] = match mask >> source & 1 {
                1 => 0,
                _ if tools.sync => self.mark(sites[lane], lane, Cause::AbsentLane(source)) | 1,
                _ => HARMLESS,
            };
        }
    }
}
