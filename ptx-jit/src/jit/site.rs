//! The places where generated code turns to Rust, and what each asks for.

use crate::helper::Helper;
use crate::ir::{Access, AtomicOp, Collective, Op, Space, Trap, Type};
use crate::runtime::Wait;
use crate::runtime::update::Update;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub line: u32,
    pub service: Service,
}

/// Operands and results are in the context's rows, and the active lanes in its `operands`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Service {
    /// `splits` is set if the lanes may be only part of the warp; they are then in the frame's `mask`.
    Park {
        wait: Wait,
        splits: bool,
    },
    Check(SpanCheck),
    Memory {
        action: Action,
        access: Access,
        index: Option<Index>,
        window: Option<WindowForm>,
    },
    /// Global atomics on checked addresses: the `base` operand plus a table of indices. The flag asks for results.
    Update(Update, bool),
    /// With the number of operand rows, as for the next.
    Helper(Helper, u8),
    Collective(Collective, u8),
    /// Gives, as the `base` operand, the lanes that cannot yet go through a collective with these member masks.
    Unassembled,
    /// An operation that the target lacks, on operands of type `from`.
    Evaluate {
        op: Op,
        ty: Type,
        from: Type,
    },
    Trap(Trap),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Action {
    Load,
    Store,
    Atomic(AtomicOp),
    Check,
}

/// Addresses are a base, which is in the context's `operands`, plus a scaled 32-bit index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Index {
    pub signed: bool,
    pub scale: i64,
}

impl Index {
    /// Whether adding some offset in a range to `index` passes an end that adding the least does not.
    pub fn wraps(self, index: u32, (least, most): (i64, i64)) -> bool {
        let first = Self { scale: 1, ..self }.offset(index.wrapping_add(least as u32)) as i64;
        first + (most - least) > i64::from(u32::MAX >> u8::from(self.signed))
    }

    pub fn offset(self, index: u32) -> u64 {
        (if self.signed { i64::from(index as i32) } else { index.into() }).wrapping_mul(self.scale) as u64
    }
}

/// What a site remembers of the memory that it last touched: `start + n * unit` is valid for `n` below `count`.
/// So one subtraction, rotation and comparison check both range and alignment.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Window {
    pub start: u64,
    pub count: u64,
}

/// How a site that checks a vector of addresses wants its window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WindowForm {
    pub unit: u32,
    /// If set, the code counts steps of this many bytes from the window's start in 31 bits.
    pub step: Option<u32>,
}

/// Accesses of one alignment whose addresses are one pointer plus constants, checked together.
///
/// The pointer is a base plus, perhaps, a scaled index. Code treats the lanes' indices as if they did not wrap in 32
/// bits. If those of two active lanes do, their addresses lie further apart than any buffer is long, which is a fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpanCheck {
    pub space: Space,
    pub align: u32,
    /// The row of the gang that the pointer serves.
    pub lanes: u64,
    pub index: Option<Index>,
    /// The pointer is always the base.
    pub keeps_base: bool,
    pub accesses: Vec<SpanAccess>,
    /// The least and the most that any lane adds to the index.
    pub index_range: (i64, i64),
    /// From the pointer, the first byte that any lane touches, and the one after the last.
    pub extent: (i64, i64),
    /// All lanes are aligned if one is.
    pub is_in_step: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpanAccess {
    /// From the pointer to the row's first lane.
    pub displacement: i64,
    /// What the row's first lane adds to the index.
    pub index_offset: i64,
    /// What each lane adds to those two.
    pub offsets: Arc<[i32]>,
    pub steps: Arc<[i32]>,
    pub bytes: u32,
    pub write: bool,
    pub line: u32,
}

impl SpanAccess {
    /// For each of `lanes`: the lane, its offset in bytes, and what it adds to the index.
    pub fn touches(&self, lanes: u64) -> impl Iterator<Item = (usize, i64, i64)> {
        let all = crate::lanes_of(lanes as u32).chain(crate::lanes_of((lanes >> 32) as u32).map(|lane| lane + 32));
        all.map(|lane| {
            (lane, self.displacement + i64::from(self.offsets[lane]), self.index_offset + i64::from(self.steps[lane]))
        })
    }
}

impl SpanCheck {
    /// How far merged accesses may lie from the first.
    pub const REACH: i64 = 32 << 10;

    pub fn new(space: Space, align: u32, lanes: u64, index: Option<Index>, keeps_base: bool) -> Self {
        let empty = (i64::MAX, i64::MIN);
        Self {
            space,
            align,
            lanes,
            index,
            keeps_base,
            accesses: Vec::new(),
            index_range: empty,
            extent: empty,
            is_in_step: true,
        }
    }

    pub fn add(&mut self, access: SpanAccess) {
        for (_, offset, step) in access.touches(self.lanes) {
            self.index_range = (self.index_range.0.min(step), self.index_range.1.max(step));
            self.extent = (self.extent.0.min(offset), self.extent.1.max(offset + i64::from(access.bytes)));
            self.is_in_step &= (offset - access.displacement) & i64::from(self.align - 1) == 0;
        }
        self.accesses.push(access);
    }
}
