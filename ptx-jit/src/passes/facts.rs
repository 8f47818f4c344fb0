//! What is known of a value's bits. Facts follow from operands alone, never from branches, so they also hold for what
//! an inactive lane would compute.

use crate::ir::*;
use crate::jit::Variant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// The bits that may be set.
    pub bits: u64,
    /// An upper bound, as an unsigned number.
    pub max: u64,
}

impl Facts {
    pub const NONE: Self = Self { bits: u64::MAX, max: u64::MAX };

    fn new(bits: u64, max: u64) -> Self {
        let bits = bits & u64::MAX.checked_shr(max.leading_zeros()).unwrap_or(0);
        Self { bits, max: max.min(bits) }
    }

    fn aligned(zeros: u32, max: Option<u64>) -> Self {
        Self::new(u64::MAX.checked_shl(zeros).unwrap_or(0), max.unwrap_or(u64::MAX))
    }

    pub fn trailing_zeros(self) -> u32 {
        self.bits.trailing_zeros()
    }

    pub fn is_nonnegative(self, ty: Type) -> bool {
        self.max <= ty.mask() >> 1
    }

    fn either(self, other: Self) -> Self {
        Self::new(self.bits | other.bits, self.max.max(other.max))
    }

    /// The facts of `inst`, given those of its operands.
    pub fn of(function: &Function, variant: &Variant, inst: &Inst, known: impl Fn(Value) -> Self + Copy) -> Self {
        let arg = |index: usize| {
            let (facts, mask) = (known(inst.args[index]), function.insts[inst.args[index]].ty.mask());
            Self::new(facts.bits & mask, facts.max)
        };
        let up_to = |max: u32| Self::new(u64::MAX, max.into());
        let facts = match inst.op {
            Op::Const(bits) => Self::new(bits, bits),
            Op::Special(Special::ThreadId(axis)) => up_to(variant.largest_id(axis)),
            Op::Special(Special::BlockSize(_)) => up_to(1024),
            Op::Special(Special::BlockId(0) | Special::GridSize(0)) => up_to(i32::MAX as u32),
            Op::Special(Special::LaneId | Special::WarpId) => up_to(31),
            Op::CountOnes | Op::LeadingZeros => up_to(32),
            Op::Load(access) if access.size < 4 => up_to((1 << (8 * access.size)) - 1),
            Op::Result(_) if matches!(function.insts[inst.args[0]].op, Op::Load(_)) => {
                Self::of(function, variant, &Inst { ty: inst.ty, ..function.insts[inst.args[0]].clone() }, known)
            }
            Op::Convert(Conversion::FloatToHalf, _) => up_to(0xffff),
            Op::Zext | Op::Trunc => arg(0),
            Op::Sext => Self::aligned(arg(0).trailing_zeros(), None),
            Op::Select => arg(1).either(arg(2)),
            Op::Phi => (0..inst.args.len()).map(arg).reduce(Self::either).unwrap_or(Self::NONE),
            Op::Int(op) => Self::of_integer(op, inst.ty, arg(0), arg(1), function.constant(inst.args[1])),
            _ => Self::NONE,
        };
        // A bound beyond the type means that the value may have wrapped.
        Self::new(facts.bits & inst.ty.mask(), facts.max)
    }

    fn of_integer(op: IntOp, ty: Type, a: Self, b: Self, constant: Option<u64>) -> Self {
        let (zeros_a, zeros_b) = (a.trailing_zeros(), b.trailing_zeros());
        let amount = constant.filter(|&amount| amount < ty.bits().into());
        match (op, amount) {
            (IntOp::Add, _) if a.bits & b.bits == 0 => Self::new(a.bits | b.bits, a.max + b.max),
            (IntOp::Add, _) => Self::aligned(zeros_a.min(zeros_b), a.max.checked_add(b.max)),
            (IntOp::Sub, _) => Self::aligned(zeros_a.min(zeros_b), None),
            (IntOp::Mul, _) => Self::aligned(zeros_a + zeros_b, a.max.checked_mul(b.max)),
            (IntOp::MulHighU, _) => Self::aligned(0, Some((a.max * b.max) >> 32)),
            (IntOp::And, _) => Self::new(a.bits & b.bits, a.max.min(b.max)),
            (IntOp::Or | IntOp::Xor, _) => Self::new(a.bits | b.bits, a.max.saturating_add(b.max)),
            (IntOp::Shl, Some(amount)) => Self::new(a.bits << amount, a.max.saturating_mul(1 << amount)),
            (IntOp::Shl, None) => Self::aligned(zeros_a, None),
            (IntOp::ShrU, Some(amount)) => Self::new(a.bits >> amount, a.max >> amount),
            (IntOp::ShrU | IntOp::RemU, _) if constant.is_none() => Self::aligned(0, Some(a.max)),
            (IntOp::DivU, _) if constant.is_some_and(|divisor| divisor != 0) => Self::aligned(0, Some(a.max / b.max)),
            (IntOp::RemU, _) if constant.is_some_and(|divisor| divisor != 0) => Self::aligned(0, Some(b.max - 1)),
            (IntOp::MinU, _) => Self::new(a.bits | b.bits, a.max.min(b.max)),
            (IntOp::MinS | IntOp::MaxS | IntOp::MaxU, _) => a.either(b),
            _ => Self::NONE,
        }
    }
}

/// Nothing is known of what comes round a loop.
pub fn analyze(function: &Function, cfg: &Cfg, variant: &Variant) -> Table<Value, Facts> {
    let mut facts = Table::filled(function.insts.len(), Facts::NONE);
    for &value in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        facts[value] = Facts::of(function, variant, &function.insts[value], |arg| facts[arg]);
    }
    facts
}
