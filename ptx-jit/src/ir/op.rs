//! The operations. Each is described as one thread sees it.

use super::{FuncId, Var};
use crate::helper::Helper;
use serde::{Deserialize, Serialize};

/// Values are typed by width alone. Narrower integers and halves live in a `B32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// No value, or several that [`Op::Result`] picks from.
    Void,
    B1,
    B32,
    B64,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Void => 0,
            Self::B1 => 1,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    /// All ones. A value held in a `u64` is zero outside these bits.
    pub fn mask(self) -> u64 {
        u64::MAX.checked_shr(64 - self.bits()).unwrap_or(0)
    }

    pub fn signed(self, value: u64) -> i64 {
        if self == Self::B64 { value as i64 } else { i64::from(value as i32) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Const(u64),
    /// Any value: what a variable holds before it is set.
    Undef,
    /// An argument of the function, in its entry block. Argument 0 is the stack pointer (see [`Op::Call`]).
    Arg(u32),
    /// Variables are mutable; the compiler turns them into phis.
    GetVar(Var),
    SetVar(Var),
    /// One operand for each predecessor of the block.
    Phi,
    /// `(instruction)`: one result of a `Void` instruction, which it directly follows.
    Result(u16),
    Special(Special),
    /// The generic address of the module's variable with this index.
    Symbol(u32),

    /// `(a, b)`, of the result's type; only a shift's amount is always `B32`.
    Int(IntOp),
    /// `(a, b)`: the sum of the products of their four bytes, which are signed where the flag is set.
    Dot([bool; 2]),
    /// `(a)`, `B32` to `B32`.
    CountOnes,
    /// `(a)`, `B32` to `B32`.
    LeadingZeros,
    /// `B32` to `B64`.
    Sext,
    /// `B32` to `B64`.
    Zext,
    /// `B64` to `B32`.
    Trunc,
    /// `(a, b)`, both `B32` or both `B64`.
    Compare(Cond),
    /// `(condition, if true, if false)`, of any type.
    Select,

    /// IEEE arithmetic on binary32 or binary64. A NaN result has an unspecified sign and payload.
    Float(FloatOp, FloatMode),
    FloatCompare(FloatCond, Denormals),
    /// `(a)`. The widths are those of the operand's and the result's types.
    Convert(Conversion, FloatMode),

    /// `(address)`. Narrow elements are zero-extended. With several elements the type is `Void`.
    Load(Access),
    /// `(address, elements...)`.
    Store(Access),
    /// `(address, operand)`, or `(address, expected, new)`, on one element; gives the old one. Sequentially consistent.
    Atomic(AtomicOp, Access),
    /// Orders this thread's accesses for other blocks and the host.
    Fence,

    /// `(barrier number, thread count or 0 for the whole block)`, and a `B1` for [`BarrierKind::Count`].
    Barrier(BarrierKind),
    /// `(member mask, operands...)`. Waits until the members that have not exited are all at a like collective.
    Collective(Collective),
    /// The lanes that run this instruction together.
    ActiveMask,
    /// `(a)`: its value in the first of those lanes. Only the compiler's passes make this and the next.
    FirstActive,
    /// Whether this is the first of those lanes.
    IsFirstActive,
    /// `B32` operands; `Void`, with `B32` results. `B1` operands may follow, as *guards*: if none holds in any lane, the
    /// helper would do nothing and give zeros, so it need not be called.
    Helper(Helper),
    /// `(stack pointer, arguments...)`; `Void`, with the callee's results. The stack pointer is a `B32` local
    /// address, a multiple of 16, from which local memory is free upwards. A kernel has no arguments and starts at 0.
    Call(FuncId),

    /// `(address)`: faults if that access would. Only the compiler's passes make this and the next.
    Check(Access),
    /// In a loop that may wait for someone: lets others run once it has gone round a few times with the same lanes.
    Yield,
}

/// The first address of shared variables.
pub const SHARED_START: u32 = 1024;

/// `B32`, except for the bases. An axis is 0 for x, 1 for y and 2 for z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Special {
    ThreadId(u8),
    BlockSize(u8),
    BlockId(u8),
    GridSize(u8),
    LaneId,
    WarpId,
    DynamicSharedBytes,
    /// A word of [`crate::Launch::environment`].
    Environment(u8),
    /// The generic address of shared address 0.
    SharedBase,
    /// The generic address of this thread's local address 0.
    LocalBase,
    /// The generic address of parameter address 0.
    ParamBase,
    /// The generic address of the local memory of the warp's first thread. Only the compiler's passes use the last two.
    WarpLocalBase,
    /// The bytes of local memory that each thread has.
    LocalSize,
}

/// Arithmetic wraps. `And`, `Or` and `Xor` also take `B1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    /// `B32` only.
    MulHighS,
    /// `B32` only.
    MulHighU,
    /// A quotient by zero is all ones, and the remainder is then the dividend.
    DivS,
    DivU,
    RemS,
    RemU,
    And,
    Or,
    Xor,
    /// Shifts by the width or more shift every bit out.
    Shl,
    ShrU,
    ShrS,
    MinS,
    MinU,
    MaxS,
    MaxU,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cond {
    Eq,
    Ne,
    LtS,
    LeS,
    GtS,
    GeS,
    LtU,
    LeU,
    GtU,
    GeU,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    Fma,
    Sqrt,
    /// Ignores one NaN operand, and orders -0 below +0. Two NaNs give a NaN.
    Min,
    Max,
    /// To an integral value, in the mode's direction.
    Round,
    /// `1 / sqrt(a)`, with a relative error below 2^-22.9. Engines may differ in the last bit.
    RsqrtApprox,
    /// `(p, x)` on binary32: makes `2^x` from `p`, that of `x` less its nearest integer. Denormals become 0.
    Raise,
}

/// The outcomes for which a comparison is true, as a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatCond(pub u8);

impl FloatCond {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Conversion {
    SignedToFloat,
    UnsignedToFloat,
    /// Truncates and saturates, and gives 0 for a NaN. Apply [`FloatOp::Round`] first for other directions.
    FloatToSigned,
    FloatToUnsigned,
    /// Between binary32 and binary64.
    FloatToFloat,
    /// From the binary16 in the low half of a `B32`, whose upper half is ignored, to binary32.
    HalfToFloat,
    /// From binary32 to a zero-extended binary16.
    FloatToHalf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    #[default]
    Nearest,
    Down,
    Up,
    Zero,
}

/// What becomes of binary32 denormals, in operands and results. Other formats always keep theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Denormals {
    #[default]
    Keep,
    /// To a zero of the same sign.
    Flush,
    /// The result is the same either way, or nobody can tell: lets the engine stay in its current mode.
    Any,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatMode {
    pub rounding: Rounding,
    pub denormals: Denormals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    /// A `B64` host address. Global and constant addresses are generic ones.
    Generic,
    /// A `B32` offset, as are the next two.
    Shared,
    Local,
    /// The kernel's parameters, which are read-only.
    Param,
    /// A `B64` host address that needs no check. Only passes make it.
    Checked,
}

impl Space {
    pub fn address_type(self) -> Type {
        if matches!(self, Self::Generic | Self::Checked) { Type::B64 } else { Type::B32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    Weak,
    /// A load from memory that nothing writes while the kernel runs.
    Invariant,
    /// Volatile, relaxed, acquire or release: indivisible up to 16 bytes, and in order. A load of this kind polls.
    Ordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub space: Space,
    /// Bytes in an element: 1, 2, 4 or 8. Elements of 8 are `B64`, the others `B32`.
    pub size: u8,
    /// Elements: 1, 2, 4 or 8, or up to 16 once passes have merged accesses.
    pub count: u8,
    /// The address must be a multiple of this.
    pub align: u8,
    pub order: Order,
}

impl Access {
    pub fn bytes(self) -> u32 {
        u32::from(self.size) * u32::from(self.count)
    }

    pub fn element_type(self) -> Type {
        if self.size == 8 { Type::B64 } else { Type::B32 }
    }
}

/// Others are built from `CompareExchange` in a loop, or are helpers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    /// `Add`, `And`, `Or`, `Xor` and the minima and maxima, on 4 or 8 bytes.
    Int(IntOp),
    /// On 4 or 8 bytes, to nearest.
    FloatAdd(Denormals),
    /// `if old >= operand { 0 } else { old + 1 }`.
    Increment,
    /// `if old == 0 || old > operand { operand } else { old - 1 }`.
    Decrement,
    Exchange,
    /// On 2, 4 or 8 bytes.
    CompareExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BarrierKind {
    Wait,
    /// Counts as arrived, and goes on.
    Arrive,
    /// Waits, and gives the number of threads whose operand was true.
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collective {
    Sync,
    /// `(value, lane)`, both `B32`: the value of that lane, which is below 32. Unspecified if it is no member.
    Shuffle,
    /// `(B1)`: the members whose operand is true.
    Ballot,
    /// As [`Op::Helper`], called once for each set of members.
    Helper(Helper),
}

/// What an operation does besides giving a value, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Each lane's results depend on its own operands alone.
    Pure,
    /// Reads memory or other lanes.
    Reads,
    Writes,
    /// Observes other threads, the host or time, so a loop around it must let others run.
    Polls,
}

impl Op {
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Atomic(_, access) | Self::Check(access) => Some(access),
            _ => None,
        }
    }

    pub fn effect(self) -> Effect {
        match self {
            // With a fence in it, a loop sees other blocks' writes even through plain loads.
            Self::Load(Access { order: Order::Ordered, .. }) | Self::Atomic(..) | Self::Fence => Effect::Polls,
            Self::Load(_) | Self::ActiveMask | Self::FirstActive | Self::IsFirstActive | Self::GetVar(_) => {
                Effect::Reads
            }
            Self::Helper(helper) => helper.effect(),
            Self::Collective(Collective::Helper(helper)) => helper.effect().max(Effect::Writes),
            Self::Store(_)
            | Self::Check(_)
            | Self::Yield
            | Self::Barrier(_)
            | Self::Collective(_)
            | Self::Call(_)
            | Self::SetVar(_) => Effect::Writes,
            _ => Effect::Pure,
        }
    }
}

impl IntOp {
    pub fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::ShrU | Self::ShrS)
    }

    pub fn is_division(self) -> bool {
        matches!(self, Self::DivS | Self::DivU | Self::RemS | Self::RemU)
    }

    pub fn commutes(self) -> bool {
        !(self.is_shift() || self.is_division() || self == Self::Sub)
    }
}

impl Cond {
    pub fn negated(self) -> Self {
        use Cond::*;
        [Ne, Eq, GeS, GtS, LeS, LtS, GeU, GtU, LeU, LtU][self as usize]
    }

    /// The condition that gives the same answer with the operands exchanged.
    pub fn swapped(self) -> Self {
        use Cond::*;
        [Eq, Ne, GtS, GeS, LtS, LeS, GtU, GeU, LtU, LeU][self as usize]
    }

    /// The same comparison of signed numbers.
    pub fn signed(self) -> Self {
        use Cond::*;
        [Eq, Ne, LtS, LeS, GtS, GeS, LtS, LeS, GtS, GeS][self as usize]
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::LtU | Self::LeU | Self::GtU | Self::GeU)
    }
}
