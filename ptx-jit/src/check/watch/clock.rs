//! Vector clocks over all the threads of a launch, as immutable trees that share what they have in common.

use std::sync::Arc;

/// For each thread, the time before which its accesses are known to have happened. The bits of a thread's number lead
/// from the root to its leaf, and a node's time holds for all the threads below it.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

struct Node {
    time: u32,
    /// The greatest time in the tree.
    latest: u32,
    halves: [Clock; 2],
}

impl Clock {
    fn new(time: u32, halves: [Self; 2]) -> Self {
        let latest = halves.iter().flat_map(|half| &half.0).fold(time, |latest, half| latest.max(half.latest));
        Self((latest != 0).then(|| Arc::new(Node { time, latest, halves })))
    }

    /// Gives `time` to those of `count` threads whose bits are set in `mask`.
    pub fn of_lanes(mask: u32, count: u32, time: u32) -> Self {
        let all = u32::MAX >> (32 - count);
        match mask & all {
            0 => Self::default(),
            some if some == all => Self::new(time, Default::default()),
            some => Self::new(0, [some, some >> (count / 2)].map(|half| Self::of_lanes(half, count / 2, time))),
        }
    }

    /// Makes a taller tree, in which this one stands where `levels` of `thread`'s bits lead.
    pub fn lifted(self, thread: u32, levels: std::ops::Range<u32>) -> Self {
        levels.fold(self, |below, level| {
            let mut halves: [Self; 2] = Default::default();
            halves[(thread >> level & 1) as usize] = below;
            Self::new(0, halves)
        })
    }

    pub fn at_least(self, time: u32) -> Self {
        self.join(&Self::new(time, Default::default()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// A quick test that can miss equal clocks.
    pub fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Gives one of the two where it can, so that later joins find more to skip.
    pub fn join(&self, other: &Self) -> Self {
        let (Some(first), Some(second)) = (&self.0, &other.0) else { return Self(self.0.clone().or(other.0.clone())) };
        if self.is_same(other) || second.time >= first.latest {
            return other.clone();
        }
        if first.time >= second.latest {
            return self.clone();
        }
        let (time, halves) = (first.time.max(second.time), [0, 1].map(|at| first.halves[at].join(&second.halves[at])));
        let is_result = |node: &&Arc<Node>| node.time == time && (0..2).all(|at| node.halves[at].is_same(&halves[at]));
        match [second, first].into_iter().find(is_result) {
            Some(node) => Self(Some(node.clone())),
            None => Self::new(time, halves),
        }
    }

    pub fn include(&mut self, other: &Self) {
        if !other.is_empty() && !self.is_same(other) {
            *self = self.join(other);
        }
    }

    /// Whether what `thread` did at `time` is known, in a tree of `levels`.
    pub fn covers(&self, levels: u32, thread: u32, time: u32) -> bool {
        self.0.as_ref().is_some_and(|node| {
            let below = |level: u32| node.halves[(thread >> level & 1) as usize].covers(level, thread, time);
            time < node.time || levels.checked_sub(1).is_some_and(below)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_agree_with_plain_vectors() {
        const LEVELS: u32 = 8;
        let mut random = fastrand::Rng::with_seed(1);
        let mut pairs = vec![(Clock::default(), vec![0; 1 << LEVELS])];
        for _ in 0..2000 {
            let (first, time) = (random.u32(..8) * 32, random.u32(1..50));
            let mask = [u32::MAX, 0xff00, random.u32(..)][random.usize(..3)];
            let mut clock = Clock::of_lanes(mask, 32, time).lifted(first, 5..LEVELS);
            let mut times = vec![0; 1 << LEVELS];
            crate::lanes_of(mask).for_each(|lane| times[first as usize + lane] = time);
            for (other, other_times) in [(); 2].map(|()| &pairs[random.usize(..pairs.len())]) {
                clock.include(other);
                times.iter_mut().zip(other_times).for_each(|(time, other)| *time = (*time).max(*other));
            }
            for (thread, &time) in (0..).zip(&times) {
                assert!(!clock.covers(LEVELS, thread, time) && (time == 0 || clock.covers(LEVELS, thread, time - 1)));
            }
            pairs.push((clock, times));
        }
    }
}
