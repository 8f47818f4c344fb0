//! The checker's side in kernels. See `docs/debugging.md`.
//!
//! [`pass`] adds probes to a kernel's IR, and [`watch`] is what they call. Bounds need no probes: [`bounds`] narrows
//! the regions that every engine checks its addresses against anyway.

mod board;
pub(crate) mod bounds;
mod finding;
pub(crate) mod pass;
mod reach;
pub(crate) mod shuffle;
mod sites;
pub(crate) mod watch;
mod written;

pub(crate) use board::Board;
pub use finding::{CheckKind, Event, Finding, Subject};
pub(crate) use sites::{Checked, Site};
pub use watch::Watch;
pub use written::Written;

use crate::ir::{Space, Value};
use crate::{Region, Tools};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// The checker's side in the device.
pub trait Inspector: Sync {
    /// The exact bounds of the live allocation that holds `address`.
    fn allocation(&self, address: u64) -> Option<Region>;

    /// The start of the allocation that holds `address`, if a pointer into it leads to no other memory.
    fn origin(&self, address: u64) -> Option<u64>;

    /// What has been written of the allocation that holds `address`, if that is tracked.
    fn written(&self, address: u64) -> Option<Arc<Written>>;

    /// Takes the first finding of its sort, and gives the counter for this one and its repeats.
    fn report(&self, finding: Finding) -> Arc<AtomicU64>;
}

/// What an instruction means for the order of accesses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    pub releases: bool,
    pub is_block_scoped: bool,
    /// A barrier that all threads must reach through the same instruction.
    pub is_aligned: bool,
    /// The warp makes the access as one, so it is ordered with what any lane does before and after.
    pub joins_warp: bool,
    pub is_constant: bool,
    /// Its generic addresses are of global memory.
    pub is_global: bool,
    /// It goes past a GPU's first cache, so other blocks can see it.
    pub skips_cache: bool,
    /// A copy that writes only shared memory.
    pub fills_shared: bool,
}

/// A shared or local variable.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Object {
    /// Empty if it has none of its own.
    pub name: String,
    pub space: Space,
    pub start: u32,
    /// `None` for dynamic shared memory.
    pub size: Option<u32>,
}

impl Object {
    pub fn is_shared(&self) -> bool {
        self.space == Space::Shared
    }
}

/// What a front end tells about one function.
#[derive(Default)]
pub(crate) struct Notes {
    /// By value. Those past the end have none.
    pub traits: Vec<Traits>,
    /// The values that are addresses of variables. Local ones count from the function's frame.
    pub objects: Vec<(Value, Object)>,
    pub frame_bytes: u32,
    pub frame_align: u32,
}
