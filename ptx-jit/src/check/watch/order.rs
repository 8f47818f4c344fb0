//! Which earlier accesses are ordered before what each thread of a block does now.
//!
//! A block runs on one worker, so one counter times all its threads. Barriers of the whole block or a whole warp
//! only raise a floor, and clocks come into play with fences and partial barriers.

use super::clock::Clock;
use super::rows::{below, equal, zip};
use crate::helper::simd::Simd;
use crate::runtime::MAX_WARPS;
use crate::{Launch, WARP_SIZE, lanes_of};

const LANE_BITS: u32 = WARP_SIZE.ilog2();

/// What a thread knows to have happened, and the parts of that which its next atomic write passes on.
#[derive(Clone, Default)]
pub struct Knowledge {
    known: Clock,
    pub for_block: Clock,
    pub for_device: Clock,
}

impl Knowledge {
    fn clocks(&self) -> [&Clock; 3] {
        [&self.known, &self.for_block, &self.for_device]
    }

    pub fn include(&mut self, other: &Self) {
        let own = [&mut self.known, &mut self.for_block, &mut self.for_device];
        own.into_iter().zip(other.clocks()).for_each(|(own, other)| own.include(other));
    }

    fn is_same(&self, other: &Self) -> bool {
        self.clocks().into_iter().zip(other.clocks()).all(|(own, other)| own.is_same(other))
    }
}

/// What a whole warp can tell without clocks.
#[derive(Clone, Copy)]
pub struct Now {
    pub time: u32,
    block_bits: u32,
    block_floor: u32,
    warp_floor: u32,
}

impl Now {
    /// For it, only a thread's own accesses are ordered.
    pub const UNORDERED: Self = Self { time: 0, block_bits: u32::BITS - 1, block_floor: 0, warp_floor: 0 };

    /// A distance is the exclusive or of two threads' numbers.
    #[inline(always)]
    pub fn in_block<const N: usize>(self, simd: impl Simd, distances: &[u32; N]) -> u32 {
        below(simd, distances, &[1 << self.block_bits; N])
    }

    /// A mask of where what `others` did at `times` is not plainly ordered before what `threads` do now. Time 0 is no
    /// access.
    #[inline(always)]
    pub fn open<const N: usize>(self, simd: impl Simd, threads: &[u32; N], others: &[u32; N], times: &[u32; N]) -> u32 {
        let distances = zip(threads, others, |own, other| own ^ other);
        let in_block = self.in_block(simd, &distances) & below(simd, times, &[self.block_floor; N]);
        let in_warp = below(simd, &distances, &[WARP_SIZE as u32; N]) & below(simd, times, &[self.warp_floor; N]);
        !(equal(simd, times, &[0; N]) | equal(simd, threads, others) | in_block | in_warp)
    }
}

#[derive(Default)]
pub struct Order {
    /// Threads are numbered through the launch, and each block starts at a multiple of a power of two.
    pub first_thread: u32,
    pub block_bits: u32,
    levels: u32,
    time: u32,
    block_floor: u32,
    warp_floors: [u32; MAX_WARPS],
    /// When each warp's live lanes last all met at a collective, and each thread's last meeting with fewer.
    warp_meetings: [u32; MAX_WARPS],
    lane_meetings: Vec<(u32, u32)>,
    common: Knowledge,
    /// What threads know besides. Empty while none knows more.
    threads: Vec<Knowledge>,
    /// For each warp, the reads of other blocks that it knows to be over. Empty while there are none.
    finished_reads: Vec<Clock>,
}

impl Order {
    pub fn new(launch: &Launch, block: u64) -> Self {
        let bits = |size: [u32; 3]| size.map(u64::from).iter().product::<u64>().next_power_of_two().ilog2();
        let block_bits = bits(launch.block).max(LANE_BITS);
        Self {
            first_thread: (block << block_bits) as u32,
            block_bits,
            levels: (block_bits + bits(launch.grid)).min(u32::BITS),
            time: 1,
            ..Self::default()
        }
    }

    #[inline]
    pub fn now(&self, warp: usize) -> Now {
        let Self { time, block_bits, block_floor, .. } = *self;
        Now { time, block_bits, block_floor, warp_floor: self.warp_floors[warp] }
    }

    fn tick(&mut self) -> u32 {
        self.time = self.time.min(u32::MAX - 2) + 1;
        self.time
    }

    /// Whether the clocks order what `other` did at `time` before what `thread` of this block does now.
    pub fn knows(&self, thread: usize, other: u32, time: u32) -> bool {
        self.threads
            .get(thread)
            .into_iter()
            .chain([&self.common])
            .any(|each| each.known.covers(self.levels, other, time))
    }

    /// What `thread` passes on with an atomic write.
    pub fn fenced(&self, thread: usize) -> impl Iterator<Item = &Knowledge> {
        self.threads.get(thread).into_iter().chain([&self.common]).filter(|each| !each.for_block.is_empty())
    }

    fn gather(&self, threads: impl Iterator<Item = usize>) -> Knowledge {
        let (mut all, mut last) = (self.common.clone(), &self.common);
        for each in threads.filter_map(|thread| self.threads.get(thread)) {
            if !each.is_same(std::mem::replace(&mut last, each)) {
                all.include(each);
            }
        }
        all
    }

    /// All that these lanes know and have done.
    pub fn snapshot(&mut self, warp: usize, lanes: u32) -> Knowledge {
        let first = self.first_thread + (warp * WARP_SIZE) as u32;
        let in_warp = Clock::of_lanes(lanes, WARP_SIZE as u32, self.tick()).at_least(self.warp_floors[warp]);
        let in_block = in_warp.lifted(first, LANE_BITS..self.block_bits).at_least(self.block_floor);
        let mut all = self.gather(lanes_of(lanes).map(|lane| warp * WARP_SIZE + lane));
        all.known.include(&in_block.lifted(first, self.block_bits..self.levels));
        all
    }

    pub fn teach(&mut self, warp: usize, lanes: u32, lesson: &Knowledge) {
        self.threads.resize_with(1 << self.block_bits, Knowledge::default);
        // Neighbours mostly know the same, and then go on sharing it.
        let (mut before, mut after) = (Knowledge::default(), lesson.clone());
        for lane in lanes_of(lanes) {
            let own = &mut self.threads[warp * WARP_SIZE + lane];
            if !own.is_same(&before) {
                (before, after) = (own.clone(), own.clone());
                after.include(lesson);
            }
            *own = after.clone();
        }
    }

    pub fn acquire(&mut self, thread: usize, clock: &Clock) {
        self.threads.resize_with(1 << self.block_bits, Knowledge::default);
        self.threads[thread].known.include(clock);
    }

    pub fn fence(&mut self, warp: usize, lanes: u32, is_block_scoped: bool) {
        let for_block = self.snapshot(warp, lanes).known;
        let for_device = if is_block_scoped { Clock::default() } else { for_block.clone() };
        self.teach(warp, lanes, &Knowledge { known: Clock::default(), for_block, for_device });
    }

    /// `live` holds the warp's lanes that have not exited.
    pub fn join_lanes(&mut self, warp: usize, lanes: u32, live: u32) {
        let lesson = if live & !lanes != 0 {
            self.snapshot(warp, lanes)
        } else {
            self.warp_floors[warp] = self.tick();
            if self.threads.is_empty() {
                return;
            }
            self.gather(warp * WARP_SIZE..(warp + 1) * WARP_SIZE)
        };
        self.teach(warp, lanes, &lesson);
    }

    /// A shuffle or vote promises no order. Still, its members have finished their reads by then, and cooperative
    /// groups rely on that.
    pub fn meet(&mut self, warp: usize, lanes: u32, live: u32) {
        let time = self.tick();
        if live & !lanes == 0 {
            self.warp_meetings[warp] = time;
        } else {
            self.lane_meetings.resize(1 << self.block_bits, (0, 0));
            lanes_of(lanes).for_each(|lane| self.lane_meetings[warp * WARP_SIZE + lane] = (time, lanes));
        }
    }

    /// The reads that are over when this warp raises a flag: those before the block's last barrier, and any that it
    /// has heard of. They can see nothing that comes of the flag, even with no fence.
    pub fn finished_reads(&self, warp: usize) -> Clock {
        let own = Clock::default().at_least(self.block_floor).lifted(self.first_thread, self.block_bits..self.levels);
        self.finished_reads.get(warp).map_or(own.clone(), |others| own.join(others))
    }

    pub fn hear_of_reads(&mut self, warp: usize, reads: &Clock) {
        self.finished_reads.resize_with(1 << (self.block_bits - LANE_BITS), Clock::default);
        self.finished_reads[warp].include(reads);
    }

    /// Whether a read of `other` at `time` is over for `thread` of this block, although nothing orders it.
    pub fn has_finished(&self, thread: usize, other: u32, time: u32) -> bool {
        let reads = self.finished_reads.get(thread / WARP_SIZE);
        self.has_met(thread, other, time) || reads.is_some_and(|reads| reads.covers(self.levels, other, time))
    }

    /// Whether `thread` of this block has met `other` at a collective since `time`.
    fn has_met(&self, thread: usize, other: u32, time: u32) -> bool {
        let is_in_warp = ((self.first_thread + thread as u32) ^ other) >> LANE_BITS == 0;
        let with_fewer = |&(met, lanes): &(u32, u32)| time < met && lanes >> (other as usize % WARP_SIZE) & 1 == 1;
        is_in_warp
            && (time < self.warp_meetings[thread / WARP_SIZE] || self.lane_meetings.get(thread).is_some_and(with_fewer))
    }

    /// Threads that have exited count as there.
    pub fn join_block(&mut self) {
        self.block_floor = self.tick();
        self.common = self.gather(0..self.threads.len());
        self.threads.clear();
        let reads = self.finished_reads.iter().fold(Clock::default(), |all, reads| all.join(reads));
        self.finished_reads.fill(reads);
    }
}
