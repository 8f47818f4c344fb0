//! How a kernel fails.

use crate::ir::{Space, Trap};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("{} of {size} bytes at {} address {address:#x}", if *.write { "write" } else { "read" }, describe(*.space))]
    IllegalAddress { space: Space, address: u64, size: u32, write: bool },
    #[error("access of {size} bytes at the misaligned address {address:#x}")]
    MisalignedAddress { address: u64, size: u32 },
    #[error("stack overflow; raise cudaLimitStackSize")]
    StackOverflow,
    #[error("{}", match .0 {
        Trap::Trap => "trap instruction",
        Trap::Breakpoint => "breakpoint instruction",
        Trap::BadTarget => "indirect call or branch to an invalid target",
    })]
    Trap(Trap),
    /// The text is what CUDA prints: `file:line: function: block: [..], thread: [..] Assertion `..` failed.`
    #[error("{0}")]
    Assert(String),
    /// An instruction with operands that it does not allow.
    #[error("{0}")]
    IllegalInstruction(String),
    #[error("deadlock")]
    Deadlock(Vec<Waiters>),
    #[error("internal error: {0}")]
    Internal(String),
}

/// The threads of a deadlocked block that wait at one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiters {
    /// Such as "a barrier".
    pub what: &'static str,
    pub line: u32,
    pub count: u32,
    pub first_thread: [u32; 3],
}

fn describe(space: Space) -> &'static str {
    match space {
        Space::Generic | Space::Checked => "the unmapped or host",
        Space::Shared => "the out-of-range shared",
        Space::Local => "the out-of-range local",
        Space::Param => "the out-of-range parameter",
    }
}

/// A fault, as code that knows only its warp reports it.
#[derive(Debug)]
pub struct LaneFault {
    pub lane: usize,
    pub kind: Box<FaultKind>,
}

impl FaultKind {
    #[cold]
    pub(crate) fn in_lane(self, lane: usize) -> LaneFault {
        LaneFault { lane, kind: Box::new(self) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("block ({},{},{}), thread ({},{},{}), PTX line {line}: {kind}",
    .block[0], .block[1], .block[2], .thread[0], .thread[1], .thread[2])]
pub struct Fault {
    pub kind: FaultKind,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub line: u32,
}
