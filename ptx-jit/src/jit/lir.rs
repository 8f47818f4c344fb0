//! The warp form: code for a whole warp over the control flow that the CPU executes, in virtual registers of the
//! target's own width.
//!
//! A register is defined before its uses in the order of the code, and loops are contiguous. Only the registers that
//! collect waiting lanes and their values are written again, by instructions that also read them.

use super::site::Site;
use crate::ir::{Cond, Conversion, Denormals, FloatCond, FloatMode, FloatOp, IntOp, Table, Type, id_type};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

id_type!(Vreg, "r");
id_type!(Label, "L");
id_type!(SiteId, "site");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// A `B32` is zero-extended in it.
    Scalar,
    Vector,
    /// One bit for each element of a vector. Targets without mask registers use the elements' sign bits.
    Mask,
}

/// What a register holds while lanes are parked, which decides how two groups of one warp merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meaning {
    /// The groups must agree on it.
    Common,
    /// A bit for each of `count` lanes.
    Bits { first: u8, count: u8 },
    /// `size` bytes for each lane.
    Elements { first: u8, size: u8 },
    /// Lanes that wait for a later block.
    Waiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    None,
    Context,
    /// The frame of the running group of lanes.
    Frame,
}

/// An address, to which an instruction's first operand is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct At(pub Anchor, pub i32);

impl At {
    pub fn context(offset: usize) -> Self {
        Self(Anchor::Context, offset as i32)
    }

    pub fn frame(offset: usize) -> Self {
        Self(Anchor::Frame, offset as i32)
    }

    pub fn plus(self, offset: i64) -> Self {
        Self(self.0, self.1 + offset as i32)
    }
}

/// A vector constant. Narrower targets use its start.
pub type Constant = [u32; 16];

/// Memory that never changes and always holds a register's value, which so needs neither a definition nor a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// An index in [`Code::constants`].
    Constant(u32),
    /// With its size in bytes. A vector register gets it in every element.
    Element(At, u8),
}

#[derive(Clone, Copy, Debug)]
pub struct VregInfo {
    pub class: Class,
    pub meaning: Option<Meaning>,
    pub home: Option<Home>,
}

/// A mask operand may be an immediate too, with a bit for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Vreg),
    Imm(i64),
}

impl From<Vreg> for Operand {
    fn from(vreg: Vreg) -> Self {
        Self::Reg(vreg)
    }
}

impl Operand {
    /// As a mask of any width.
    pub const ALL: Self = Self::Imm(-1);
    pub const ZERO: Self = Self::Imm(0);

    pub fn reg(self) -> Option<Vreg> {
        if let Self::Reg(vreg) = self { Some(vreg) } else { None }
    }
}

/// Memory that vector instructions address by element: `size` bytes each, zero-extended to at least 4 in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Elements {
    pub at: At,
    pub size: u8,
}

/// How the elements of a vector index memory. Indices are signed, and fill the low half of theirs if they are narrower
/// than the data, as the data does in the opposite case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    pub ty: Type,
    pub scale: u8,
}

/// Sixteen bytes from each of several addresses, whose signed 32-bit indices are every `step`th word of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quads {
    pub at: At,
    pub scale: u8,
    pub indices: At,
    pub step: u8,
}

/// Which accesses must not pass each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fence {
    /// Earlier loads, and anything later.
    Acquire,
    /// Anything earlier, and later stores.
    Release,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lop {
    /// Defines its operands, which jumps supply. It is never entered from above.
    Label(Label),
    Jump(Label),
    /// `(a, b)`, forwards, to a label without operands.
    Branch(Label, Cond, Type),
    /// Opens or closes code that seldom runs.
    Cold(bool),
    /// The group has no lanes left.
    Finish,
    /// Saves everything in the frame and returns to the scheduler.
    Park(SiteId),
    /// `(a, b)`: the same, but goes straight on to the next warp if the two are equal.
    Pass(SiteId),
    /// Runs the site's service.
    Call(SiteId),
    /// The same, but slowly, and it keeps all registers.
    ColdCall(SiteId),
    /// `(base, index, lanes)`: the pointer for the site's accesses, once those are known to be valid. Without
    /// a result, that is the base itself.
    Check(SiteId),
    Fence(Fence),
    /// Only keeps its operands alive.
    Keep,
    /// Gives any value, in any class.
    Undef,
    /// In any class.
    Copy,

    Int(IntOp, Type),
    /// `(a, b)`: `a + (b << amount)`.
    AddShifted(u8, Type),
    /// `(a, b)`, of the first type: all ones in the second, or zero.
    SetIf(Cond, Type, Type),
    /// `(a, b, if true, if false)`.
    SelectIf(Cond, Type),
    /// Of a `B64`, by an immediate.
    RotateRight,
    LeadingZeros,
    /// Of a `B64`, as is the next.
    CountOnes,
    TrailingZeros,
    Sext,
    Trunc,
    /// `(pointer)`.
    Load(Elements),
    /// `(pointer, value)`.
    Store(Elements),
    /// `(pointer)`, which may be any: into the second-level cache.
    Prefetch(At),

    /// From a scalar to every element.
    Splat(Type),
    /// From the first element to a scalar.
    First(Type),
    /// `(pointer)`, to every element.
    SplatLoad(Elements),
    /// `(pointer)`, to the low half.
    HalfLoad(At),
    /// `(pointer, mask)`.
    VectorLoad(Elements),
    /// The same, of narrow elements that it sign-extends.
    SignedLoad(Elements),
    /// `(pointer, value, mask)`.
    VectorStore(Elements),
    /// `(pointer, value)`, aligned and past the caches. It is complete when the code returns.
    StreamingStore(At),
    /// `(pointer, indices, mask)`, of 4 or 8 bytes.
    Gather(Elements, Indexing),
    /// `(pointer)`.
    LoadQuads(Quads),
    /// `(pointer, indices, value, mask)`.
    Scatter(Elements, Indexing),
    /// A shift's amount is an immediate, or a vector of the same type.
    VectorInt(IntOp, Type),
    /// By an immediate.
    VectorRotateRight(Type),
    VectorLeadingZeros,
    VectorCountOnes,
    /// Of 32-bit elements.
    Magnitude,
    /// `(a, b, c)`: each bit from this truth table, at the row `4a + 2b + c`.
    Logic(u8),
    /// `(a, b)`: whether they have a bit in common, or else whether they have none.
    TestBits(bool, Type),
    /// `(sum, unsigned, signed)`: adds the products of their four bytes.
    DotBytes,
    /// `(a, b)`: in every 16 bytes, the elements of the low or the high halves by turns.
    Interleave(bool, Type),
    /// Multiplies the low halves of 64-bit elements, signed or not.
    MulWide(bool),
    /// Extends the even or the odd bytes to 16 bits.
    WidenBytes {
        odd: bool,
        signed: bool,
    },
    /// Multiplies signed 16-bit elements, and adds each pair.
    DotHalves,
    VectorCompare(Cond, Type),
    /// `Raise` takes an integer, and keeps denormals. Where [`super::Target::needs_quiet_nans`], so do extrema.
    Float(FloatOp, FloatMode, Type),
    /// `(a, b)`: the greater or else the less, or `b` for a NaN or two zeros.
    Extremum(bool, FloatMode, Type),
    /// `(a, b, mask, old)`, as the next: `old` stays where the mask is clear.
    MergedInt(IntOp, Type),
    MergedFloat(FloatOp, FloatMode, Type),
    /// `(a, b, mask, c)`.
    MergedFused([bool; 2], FloatMode, Type),
    /// `(a, b, c)`: `a * b + c`, with the product or `c` negated where the flag is set.
    Fused([bool; 2], FloatMode, Type),
    FloatCompare(FloatCond, Denormals, Type),
    /// `(mask, if true, if false)`.
    VectorSelect(Type),
    /// To the first type from the second. Of unequal ones, the narrower fills the low half of its vector.
    Convert(Conversion, FloatMode, Type, Type),
    /// From the 32-bit elements of the low half, signed or not.
    Extend(bool),
    /// Moves the high half down.
    HighHalf,
    /// `(low, high)`: joins two low halves.
    Concat,
    /// `(low, high)`: the low words of the 64-bit elements of both.
    Truncate,
    /// `(indices, sources...)`: picks 32-bit elements from one vector, or from two where the target can.
    Permute,

    /// `(indices, source, immediate)`: picks bytes, and clears those whose bit in the immediate is.
    PermuteBytes,
    /// `(pointer, value, scalar with a bit for each byte)`.
    StoreBytes(At),
    /// `(a, b)`: the greater or else the less of each pair of unsigned bytes.
    ByteExtremum(bool),
    /// `(a, b)`, as unsigned bytes: a scalar with a bit for each.
    CompareBytes(Cond),
    /// `(such a scalar, if true, if false)`.
    SelectBytes,
    /// `(bits, places)`, on `B64` scalars: spreads the low bits over the places that are set.
    Deposit,

    /// From a scalar's bits, starting at this one.
    MaskFromBits(u8, Type),
    /// Of one mask, or of two in a row where the target joins masks.
    MaskToBits(Type),
    /// `And`, `Or` or `Xor`.
    MaskInt(IntOp, Type),
    /// From a mask of 32-bit elements, that of its low or its high half as 64-bit elements.
    MaskHalf(bool),
    /// `(low, high)`: the reverse.
    MaskConcat,
}

impl Lop {
    pub fn commutes(self) -> bool {
        match self {
            Self::VectorInt(op, _) => op.commutes(),
            Self::Float(op, ..) => matches!(op, FloatOp::Add | FloatOp::Mul),
            _ => matches!(self, Self::MulWide(_) | Self::TestBits(..)),
        }
    }
}

pub type Operands = SmallVec<[Operand; 3]>;

#[derive(Clone, Debug)]
pub struct Ins {
    pub op: Lop,
    pub dst: Option<Vreg>,
    pub args: Operands,
}

#[derive(Default)]
pub struct Code {
    pub insts: Vec<Ins>,
    pub vregs: Table<Vreg, VregInfo>,
    pub label_count: usize,
    pub constants: Vec<Constant>,
    pub sites: Table<SiteId, Site>,
}

impl Code {
    pub fn parks(&self) -> bool {
        self.insts.iter().any(|ins| matches!(ins.op, Lop::Park(_) | Lop::Pass(_)))
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.insts.iter().try_for_each(|Ins { op, dst, args }| match dst {
            Some(dst) => writeln!(out, "    {dst:?} = {op:?} {args:?}"),
            None => writeln!(out, "    {op:?} {args:?}"),
        })
    }
}
