//! Runs blocks: what the engines share, and what they need from the device.

pub(crate) mod access;
mod backlog;
pub(crate) mod collective;
mod context;
mod fault;
mod float_mode;
mod launch;
mod memory;
mod runner;
mod scheduler;
mod stall;
pub(crate) mod update;

pub(crate) use backlog::Backlog;
pub(crate) use context::*;
pub use fault::{Fault, FaultKind, LaneFault, Waiters};
pub(crate) use float_mode::DefaultFloatMode;
pub use launch::{Host, Launch, Region};
pub use memory::BlockMemory;
pub use runner::{BlockRunner, Progress};
pub(crate) use scheduler::{Executor, Scheduler, Stop, Wait};
