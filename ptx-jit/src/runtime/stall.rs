//! Notices a block whose threads only spin on shared memory that nobody changes any more.

use super::{Context, Launch, Stop, Wait};

/// Shared memory is compared only after this many stops, so that ordinary waits cost nothing.
const SUSPICIOUS_STOPS: u32 = 2000;
/// By then, even a thousand groups of lanes have each had several turns since the comparing began.
const HOPELESS_STOPS: u32 = 10_000;

#[derive(Default)]
pub struct Stall {
    /// In a row, in loops that wait for shared memory.
    stops: u32,
    shared: Vec<u8>,
    /// The warp, lanes and line of each such stop in this round, once the block is suspect.
    pub spinning: Vec<(usize, u32, u32)>,
}

impl Stall {
    #[inline]
    pub fn note(&mut self, launch: &Launch, context: &Context, warp: usize, stop: &Stop) {
        let waits = stop.wait == Wait::Yield && launch.program.info().instruments.waits_for_shared(stop.line);
        self.stops = if waits { self.stops + 1 } else { 0 };
        let shared = &context.shared[..context.shared_end as usize];
        if self.stops == SUSPICIOUS_STOPS {
            shared.clone_into(&mut self.shared);
        } else if self.stops > SUSPICIOUS_STOPS && shared != self.shared {
            self.stops = 0;
        } else if self.stops > SUSPICIOUS_STOPS {
            self.spinning.push((warp, stop.lanes, stop.line));
        }
    }

    /// Called at the end of each round, in which a barrier may have let threads go.
    pub fn is_hopeless(&mut self, released: bool) -> bool {
        self.stops = if released { 0 } else { self.stops };
        if self.stops < HOPELESS_STOPS {
            self.spinning.clear();
        }
        self.stops >= HOPELESS_STOPS
    }
}
