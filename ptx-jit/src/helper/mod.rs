//! Rare or large operations, written once in Rust on a whole warp and called by every engine.

use crate::Lanes;
use crate::ir::Effect;
use crate::runtime::{BlockMemory, LaneFault};

/// Operands and results are all 32 bits wide: the front end splits wider ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Helper {
    /// No operands; the low and high words of a clock in nanoseconds.
    Clock,
}

/// One call of a helper. Lanes outside `mask` hold garbage, and their results are ignored.
pub struct HelperCall<'a, 'b> {
    pub mask: u32,
    /// For a collective, the member mask is not among these: `mask` holds the members that met.
    pub args: &'a [Lanes],
    pub results: &'a mut [Lanes],
    pub memory: &'a mut BlockMemory<'b>,
}

impl Helper {
    pub fn effect(self) -> Effect {
        match self {
            Self::Clock => Effect::Polls,
        }
    }

    pub fn result_count(self) -> usize {
        match self {
            Self::Clock => 2,
        }
    }

    pub fn run(self, call: HelperCall) -> Result<(), LaneFault> {
        match self {
            Self::Clock => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
                call.results[0].fill(now as u32);
                call.results[1].fill((now >> 32) as u32);
            }
        }
        Ok(())
    }
}
