//! Rare or large operations, written once in Rust on a whole warp and called by every engine.

mod asynchronous;
mod device_runtime;
mod matrix;
mod printf;
pub(crate) mod simd;
mod system;
mod texture;
mod warp;

pub use asynchronous::mbarrier;
pub use device_runtime::{RuntimeCall, RuntimeFunction};
pub use matrix::{Factors, Product};
pub use system::WideAtomic;
pub use texture::{Fetch, Sampling};
pub use warp::Reduction;

use crate::check::watch::Probe;
use crate::ir::Effect;
use crate::runtime::{BlockMemory, LaneFault};
use crate::{Lanes, lanes_of};

/// Operands and results are all 32 bits wide: the front end splits wider ones, low word first. Addresses are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Helper {
    /// No operands; the low and high words of a clock in nanoseconds.
    Clock,
    /// Does nothing, but marks a loop as one that waits.
    Sleep,
    /// `vprintf(format, arguments)`.
    Print,
    /// `__assertfail(message, file, line, function, character size)`.
    AssertFail,
    /// `malloc(size)`.
    Allocate,
    /// `free(address)`.
    Free,
    /// A function of the device runtime.
    Runtime(RuntimeFunction),
    /// `(address, [expected,] new)` on 16 bytes; the old ones.
    WideAtomic(WideAtomic),
    /// `fns (mask, base, offset)`.
    FindNthSet,
    /// A collective on a 64-bit value: the members that hold the same, and all members.
    Match,
    /// A collective.
    Reduce(Reduction),
    /// `(shared address, arrivals, drops, change in expected bytes)` on an `mbarrier`; its old state.
    Arrive,
    /// `(to, from, first offset, end offset, mask of the bytes to copy among each 16)`.
    Copy {
        align: u8,
    },
    /// A collective.
    Product(Product),
    /// A collective: `(shared address of a row)`.
    LoadTiles {
        count: u8,
        transposes: bool,
    },
    /// A collective: `(shared address of a row, tiles...)`.
    StoreTiles,
    /// Gives four channels.
    Fetch(Fetch),
    Probe(Probe),
    /// `(address of the frame)`: for the debugger, a thread has come to this stop.
    Line {
        routine: u32,
        stop: u32,
    },
    /// `(turns so far)`: whether a warp that lets others go first has waited enough.
    Turn,
}

/// One call of a helper. Lanes outside `mask` hold garbage, and their results are ignored.
pub struct HelperCall<'a, 'b> {
    pub mask: u32,
    /// For a collective, the member mask is not among these: `mask` holds the members that met.
    pub args: &'a [Lanes],
    pub results: &'a mut [Lanes],
    pub memory: &'a mut BlockMemory<'b>,
}

pub type Outcome = Result<(), LaneFault>;

impl HelperCall<'_, '_> {
    /// Operands `index` and `index + 1` as one.
    fn wide(&self, index: usize, lane: usize) -> u64 {
        u64::from(self.args[index][lane]) | u64::from(self.args[index + 1][lane]) << 32
    }

    /// Spreads `value` over all the results.
    fn give(&mut self, lane: usize, value: u128) {
        for (index, result) in self.results.iter_mut().enumerate() {
            result[lane] = (value >> (32 * index)) as u32;
        }
    }

    fn each_lane(mut self, action: impl Fn(&mut Self, usize) -> Outcome) -> Outcome {
        lanes_of(self.mask).try_for_each(|lane| action(&mut self, lane))
    }
}

impl Helper {
    pub fn effect(self) -> Effect {
        match self {
            Self::FindNthSet => Effect::Pure,
            Self::Probe(probe) => probe.effect(),
            Self::Line { .. } => Effect::Writes,
            Self::Turn => Effect::Polls,
            Self::Match | Self::Reduce(_) | Self::Product(_) | Self::LoadTiles { .. } | Self::Fetch(_) => Effect::Reads,
            Self::Arrive | Self::Copy { .. } | Self::StoreTiles => Effect::Writes,
            Self::Print | Self::AssertFail | Self::Allocate | Self::Free | Self::Runtime(_) => Effect::Writes,
            Self::Clock | Self::Sleep | Self::WideAtomic(_) => Effect::Polls,
        }
    }

    pub fn result_count(self) -> usize {
        match self {
            Self::Sleep | Self::AssertFail | Self::Free | Self::Copy { .. } | Self::StoreTiles => 0,
            Self::Print | Self::FindNthSet | Self::Reduce(_) => 1,
            Self::Clock | Self::Allocate | Self::Match | Self::Arrive => 2,
            Self::WideAtomic(_) | Self::Fetch(_) => 4,
            Self::Runtime(function) => function.result_bytes() as usize / 4,
            Self::Product(product) => product.accumulator_count(),
            Self::Probe(probe) => probe.result_count(),
            Self::Line { .. } => 0,
            Self::Turn => 1,
            Self::LoadTiles { count, .. } => count.into(),
        }
    }

    pub fn run(self, call: HelperCall) -> Outcome {
        match self {
            Self::Clock => system::clock(call),
            Self::Sleep => Ok(()),
            Self::Print => call.each_lane(printf::print),
            Self::AssertFail => call.each_lane(system::assert_fail),
            Self::Allocate => call.each_lane(system::allocate),
            Self::Free => call.each_lane(system::free),
            Self::Runtime(function) => call.each_lane(|call, lane| function.run(call, lane)),
            Self::WideAtomic(kind) => call.each_lane(|call, lane| kind.run(call, lane)),
            Self::FindNthSet => call.each_lane(warp::find_nth_set),
            Self::Match => warp::match_lanes(call),
            Self::Reduce(reduction) => reduction.run(call),
            Self::Arrive => call.each_lane(asynchronous::arrive),
            Self::Copy { align } => call.each_lane(|call, lane| asynchronous::copy(call, lane, align.into())),
            Self::Product(product) => product.run(call),
            Self::LoadTiles { transposes, .. } => matrix::load_tiles(call, transposes),
            Self::StoreTiles => matrix::store_tiles(call),
            Self::Fetch(fetch) => fetch.run(call),
            Self::Probe(probe) => probe.run(call),
            Self::Line { routine, stop } => crate::debug::report_line(call, routine, stop),
            Self::Turn => crate::check::shuffle::take_turn(call),
        }
    }
}
