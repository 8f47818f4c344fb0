//! Runs blocks: what the engines share, and what they need from the device.

mod fault;
mod launch;
mod memory;

pub use fault::{Fault, FaultKind, LaneFault};
pub use launch::{Host, Launch, Region};
pub use memory::BlockMemory;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// A block waits for another block or the host. Run other work, then call again with the same arguments.
    Parked,
}

/// The working memory of one resident block. Keep it for later launches: a new one costs a mapping.
/// It may move to another thread while parked.
#[derive(Default)]
pub struct BlockRunner {}

impl BlockRunner {
    /// Runs blocks, numbered with x fastest, and takes each from `blocks` as it ends. After a fault the runner is free.
    /// The caller's floating-point mode is kept.
    pub fn run(&mut self, _launch: &Launch, _blocks: &mut Range<u64>) -> Result<Progress, Fault> {
        Err(Fault {
            kind: FaultKind::Internal("running blocks is not implemented".into()),
            block: [0; 3],
            thread: [0; 3],
            line: 0,
        })
    }

    /// Forgets a parked block.
    pub fn abandon(&mut self) {}
}
