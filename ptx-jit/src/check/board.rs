//! What instrumented code and its probes tell each other without a call.

use crate::Lanes;
use crate::runtime::MAX_WARPS;

/// It lies in a block's context.
#[repr(C)]
pub struct Board {
    /// Reasons to probe accesses that could otherwise do without: the constants below, and a bit for each
    /// [`super::reach::Use`].
    pub wanted: u32,
    /// How many barriers of the whole block have opened.
    pub barriers: u32,
    /// The site, the warp and the lanes of the latest arrival at the next one. The site is 0 before the first.
    pub arrival: [u32; 3],
    /// For each warp, whether all its lanes have met since its last probe: at any collective, and at one that orders.
    pub meetings: [[u32; 2]; MAX_WARPS],
    /// By warp and lane, the site of the latest branch that could have been the thread's last.
    pub last_branches: [Lanes; MAX_WARPS],
}

impl Board {
    /// Races are looked for.
    pub const RACES: u32 = 1;
    /// Threads have left the last barrier from different places, so any access to shared memory may meet any other.
    pub const SCATTERED: u32 = 2;
    /// Some bytes there hold values that must not be used.
    pub const SHARED_MARKS: u32 = 4;
    pub const LOCAL_MARKS: u32 = 8;
    /// An asynchronous copy to shared memory is under way.
    pub const COPYING: u32 = 16;
    const FIRST_USE: u32 = 5;

    pub fn reset(&mut self, wanted: u32, warps: usize) {
        (self.wanted, self.barriers, self.arrival) = (wanted, 0, [0; _]);
        self.meetings[..warps].fill([0; _]);
        self.last_branches[..warps].fill([0; _]);
    }

    /// Uses share the bits if there are many.
    pub fn bit_of_use(number: usize) -> u32 {
        1 << (Self::FIRST_USE + number as u32 % (u32::BITS - Self::FIRST_USE))
    }
}
