//! What the checker has found.

use crate::Location;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    Memory,
    Init,
    Race,
    Sync,
    Leak,
    /// No check: a kernel has ended in a way that any run reports.
    Fault,
}

impl CheckKind {
    pub const ALL: [Self; 5] = [Self::Memory, Self::Init, Self::Race, Self::Sync, Self::Leak];

    pub fn name(self) -> &'static str {
        ["memory", "init", "race", "sync", "leak", "fault"][self as usize]
    }
}

/// Something that a thread did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub action: String,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// The instruction, and then the calls that led to it.
    pub trace: Vec<Location>,
}

/// The memory that a finding is about.
#[derive(Clone, Debug)]
pub enum Subject {
    None,
    Global(u64),
    /// `offset` counts from the variable's start. The name is mangled, or empty.
    Variable {
        space: &'static str,
        name: String,
        size: u32,
        offset: i64,
    },
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: CheckKind,
    pub problem: &'static str,
    /// Mangled.
    pub kernel: String,
    pub events: Vec<Event>,
    pub subject: Subject,
}
