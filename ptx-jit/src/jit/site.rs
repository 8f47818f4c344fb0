//! The places where generated code turns to Rust, and what each asks for.

use crate::helper::Helper;
use crate::ir::{Access, AtomicOp, Collective, Op, Space, Trap, Type};
use crate::runtime::Wait;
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
    pub accesses: Vec<SpanAccess>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpanAccess {
    /// From the pointer to the row's first lane.
    pub displacement: i64,
    /// What the row's first lane adds to the index.
    pub index_offset: i64,
    /// What each lane adds to that: in steps of the index if there is one, else in bytes.
    pub offsets: Arc<[i32]>,
    /// The least and the most of those in the row, and whether all keep the alignment.
    pub range: (i32, i32),
    pub is_aligned: bool,
    pub bytes: u32,
    pub write: bool,
    pub line: u32,
}

impl SpanCheck {
    /// How far merged accesses may lie from the first.
    pub const REACH: i64 = 32 << 10;

    pub fn scale(&self) -> i64 {
        self.index.map_or(1, |index| index.scale)
    }

    /// For each access and each of `lanes`: the lane, its offset in bytes, and what it adds to the index.
    pub fn touches(&self, lanes: u64) -> impl Iterator<Item = (&SpanAccess, usize, i64, i64)> {
        self.accesses.iter().flat_map(move |access| {
            (0..access.offsets.len()).filter(move |lane| (lanes & self.lanes) >> lane & 1 != 0).map(move |lane| {
                let offset = i64::from(access.offsets[lane]);
                (access, lane, access.displacement + offset * self.scale(), access.index_offset + offset)
            })
        })
    }

    /// The least and the most that any lane adds to the index.
    pub fn index_range(&self) -> (i64, i64) {
        bounds(
            self.accesses.iter().flat_map(|access| {
                [access.range.0, access.range.1].map(|offset| access.index_offset + i64::from(offset))
            }),
        )
    }

    /// From the pointer, the first byte that any lane touches, and the one after the last.
    pub fn extent(&self) -> (i64, i64) {
        bounds(self.accesses.iter().flat_map(|access| {
            let [a, b] =
                [access.range.0, access.range.1].map(|offset| access.displacement + i64::from(offset) * self.scale());
            [a.min(b), a.max(b) + i64::from(access.bytes)]
        }))
    }
}

fn bounds(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)))
}
