//! What the pure operations compute, for one thread. The interpreter and constant folding both use it.

use super::*;
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use std::cmp::Ordering;

/// The result of `op` on `args`, the first of which has type `from`; `None` if operands do not decide it.
/// The CPU must be in its default floating-point mode.
pub fn evaluate(op: Op, ty: Type, from: Type, args: [u64; 3]) -> Option<u64> {
    let [a, b, c] = args;
    let bits = match op {
        Op::Const(bits) => bits,
        Op::Int(op) => integer(op, ty, a, b),
        Op::Dot(signed) => {
            let byte = |side: usize, index: u32| {
                let byte = (args[side] >> (8 * index)) as u8;
                if signed[side] { i64::from(byte as i8) } else { byte.into() }
            };
            (0..4).map(|index| byte(0, index) * byte(1, index)).sum::<i64>() as u64
        }
        Op::CountOnes => a.count_ones().into(),
        Op::LeadingZeros => (a as u32).leading_zeros().into(),
        Op::Sext => from.signed(a) as u64,
        Op::Zext | Op::Trunc => a,
        Op::Compare(cond) => compare(cond, from, a, b).into(),
        Op::Select => [c, b][usize::from(a != 0)],
        Op::Float(op, mode) if ty == Type::B64 => arithmetic::<f64>(op, mode.rounding, args),
        Op::Float(op, mode) if mode.denormals == Denormals::Flush => {
            flushing_arithmetic(op, mode.rounding, args.map(flush))
        }
        Op::Float(op, mode) => arithmetic::<f32>(op, mode.rounding, args),
        Op::FloatCompare(cond, denormals) => {
            let outcome = match widen(a, from, denormals).partial_cmp(&widen(b, from, denormals)) {
                Some(Ordering::Less) => FloatCond::LESS,
                Some(Ordering::Equal) => FloatCond::EQUAL,
                Some(Ordering::Greater) => FloatCond::GREATER,
                None => FloatCond::UNORDERED,
            };
            (cond.0 & outcome != 0).into()
        }
        Op::Convert(conversion, mode) => convert(conversion, mode, ty, from, a),
        _ => return None,
    };
    Some(bits & ty.mask())
}

/// The caller masks the result.
#[inline(always)]
pub fn integer(op: IntOp, ty: Type, a: u64, b: u64) -> u64 {
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Mul => a.wrapping_mul(b),
        IntOp::MulHighS => (signed_a.wrapping_mul(signed_b) >> 32) as u64,
        IntOp::MulHighU => a.wrapping_mul(b) >> 32,
        IntOp::DivS | IntOp::DivU if b == 0 => u64::MAX,
        IntOp::RemS | IntOp::RemU if b == 0 => a,
        IntOp::DivS => signed_a.wrapping_div(signed_b) as u64,
        IntOp::DivU => a / b,
        IntOp::RemS => signed_a.wrapping_rem(signed_b) as u64,
        IntOp::RemU => a % b,
        IntOp::And => a & b,
        IntOp::Or => a | b,
        IntOp::Xor => a ^ b,
        IntOp::Shl => a.checked_shl(b as u32).unwrap_or(0),
        IntOp::ShrU => a.checked_shr(b as u32).unwrap_or(0),
        IntOp::ShrS => (signed_a >> b.min(63)) as u64,
        IntOp::MinS => signed_a.min(signed_b) as u64,
        IntOp::MinU => a.min(b),
        IntOp::MaxS => signed_a.max(signed_b) as u64,
        IntOp::MaxU => a.max(b),
    }
}

fn compare(cond: Cond, ty: Type, a: u64, b: u64) -> bool {
    let order = if cond.is_unsigned() { a.cmp(&b) } else { ty.signed(a).cmp(&ty.signed(b)) };
    match cond {
        Cond::Eq => order.is_eq(),
        Cond::Ne => order.is_ne(),
        Cond::LtS | Cond::LtU => order.is_lt(),
        Cond::LeS | Cond::LeU => order.is_le(),
        Cond::GtS | Cond::GtU => order.is_gt(),
        Cond::GeS | Cond::GeU => order.is_ge(),
    }
}

const SIGN: u64 = 1 << 31;
const SMALLEST_NORMAL: u64 = 1 << 23;
/// PTX leaves open whether `.ftz` flushes a result that only rounding makes normal. We do as the CPU does.
const FLUSHES_BEFORE_ROUNDING: bool = cfg!(target_arch = "aarch64");

/// Flushes a binary32 denormal.
#[inline]
pub fn flush(bits: u64) -> u64 {
    if bits & !SIGN < SMALLEST_NORMAL { bits & SIGN } else { bits }
}

/// The value of a binary32 or a binary64.
pub fn real(ty: Type, bits: u64) -> f64 {
    widen(bits, ty, Denormals::Keep)
}

fn widen(bits: u64, ty: Type, denormals: Denormals) -> f64 {
    match (ty, denormals) {
        (Type::B64, _) => f64::from_bits(bits),
        (_, Denormals::Flush) => f32::from_bits(flush(bits) as u32).into(),
        _ => f32::from_bits(bits as u32).into(),
    }
}

fn flushing_arithmetic(op: FloatOp, rounding: Rounding, args: [u64; 3]) -> u64 {
    let result = arithmetic::<f32>(op, rounding, args);
    if result & !SIGN != SMALLEST_NORMAL {
        return flush(result);
    }
    let wide = args.map(|bits| widen(bits, Type::B32, Denormals::Keep).to_bits());
    if FLUSHES_BEFORE_ROUNDING {
        return if is_tiny(arithmetic::<f64>(op, Rounding::Zero, wide)) { result & SIGN } else { result };
    }
    narrow_flushing(arithmetic::<f64>(op, rounding, wide), rounding)
}

fn is_tiny(wide: u64) -> bool {
    f64::from_bits(wide).abs() < f32::MIN_POSITIVE.into()
}

/// Rounds to 24 bits and then flushes, so a value just below the smallest normal does not round up to it.
fn narrow_flushing(wide: u64, rounding: Rounding) -> u64 {
    let doubled = recast::<Double, Single>((f64::from_bits(wide) * 2.0).to_bits(), rounding);
    if doubled & !SIGN < 2 * SMALLEST_NORMAL || FLUSHES_BEFORE_ROUNDING && is_tiny(wide) {
        doubled & SIGN
    } else {
        recast::<Double, Single>(wide, rounding)
    }
}

fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::Zero => Round::TowardZero,
    }
}

fn recast<From: FloatConvert<To>, To: Float>(bits: u64, rounding: Rounding) -> u64 {
    From::from_bits(bits.into()).convert_r(direction(rounding), &mut false).value.to_bits() as u64
}

trait Binary {
    type Soft: Float + FloatConvert<Quad>;
    /// The host's own arithmetic, which rounds to nearest.
    fn nearest(op: FloatOp, args: [u64; 3]) -> u64;
}

macro_rules! binary_format {
    ($native:ty, $soft:ty) => {
        impl Binary for $native {
            type Soft = $soft;

            fn nearest(op: FloatOp, args: [u64; 3]) -> u64 {
                let [a, b, c] = args.map(|bits| <$native>::from_bits(bits as _));
                let result = match op {
                    FloatOp::Add => a + b,
                    FloatOp::Sub => a - b,
                    FloatOp::Mul => a * b,
                    FloatOp::Div => a / b,
                    FloatOp::Fma => a.mul_add(b, c),
                    FloatOp::Sqrt => a.sqrt(),
                    FloatOp::Round => a.round_ties_even(),
                    FloatOp::RsqrtApprox => f64::from(a).sqrt().recip() as $native,
                    FloatOp::Raise if b < -126.0 => 0.0,
                    FloatOp::Raise if b < 128.0 => (f64::from(a) * 2f64.powi(b.round_ties_even() as i32)) as $native,
                    FloatOp::Raise => b + <$native>::INFINITY,
                    FloatOp::Min | FloatOp::Max if a.is_nan() => b,
                    FloatOp::Min | FloatOp::Max if b.is_nan() => a,
                    FloatOp::Min => std::cmp::min_by(a, b, <$native>::total_cmp),
                    FloatOp::Max => std::cmp::max_by(a, b, <$native>::total_cmp),
                };
                result.to_bits().into()
            }
        }
    };
}
binary_format!(f32, Single);
binary_format!(f64, Double);

fn arithmetic<F: Binary>(op: FloatOp, rounding: Rounding, args: [u64; 3]) -> u64 {
    if rounding == Rounding::Nearest {
        return F::nearest(op, args);
    }
    let ([a, b, c], round) = (args.map(|bits| F::Soft::from_bits(bits.into())), direction(rounding));
    let result = match op {
        FloatOp::Add => a.add_r(b, round).value,
        FloatOp::Sub => a.sub_r(b, round).value,
        FloatOp::Mul => a.mul_r(b, round).value,
        FloatOp::Div => a.div_r(b, round).value,
        FloatOp::Fma => a.mul_add_r(b, c, round).value,
        FloatOp::Round => a.round_to_integral(round).value,
        FloatOp::Sqrt => {
            // The square of the nearest root is exact in binary128, and tells on which side the true root lies.
            let root = F::Soft::from_bits(F::nearest(op, args).into());
            let [wide_root, wide_a]: [Quad; 2] = [root, a].map(|x| x.convert(&mut false).value);
            match ((wide_root * wide_root).value.partial_cmp(&wide_a), rounding) {
                (Some(Ordering::Less), Rounding::Up) => root.next_up().value,
                (Some(Ordering::Greater), Rounding::Down | Rounding::Zero) => root.next_down().value,
                _ => root,
            }
        }
        FloatOp::Min | FloatOp::Max | FloatOp::RsqrtApprox | FloatOp::Raise => return F::nearest(op, args),
    };
    result.to_bits() as u64
}

fn convert(conversion: Conversion, mode: FloatMode, ty: Type, from: Type, a: u64) -> u64 {
    let (wide, rounding) = (ty == Type::B64, mode.rounding);
    let from_integer = |value: i128| match (wide, rounding) {
        (true, Rounding::Nearest) => (value as f64).to_bits(),
        (false, Rounding::Nearest) => (value as f32).to_bits().into(),
        (true, _) => Double::from_i128_r(value, direction(rounding)).value.to_bits() as u64,
        (false, _) => Single::from_i128_r(value, direction(rounding)).value.to_bits() as u64,
    };
    let float = widen(a, from, mode.denormals);
    match conversion {
        Conversion::SignedToFloat => from_integer(from.signed(a).into()),
        Conversion::UnsignedToFloat => from_integer(a.into()),
        Conversion::FloatToSigned if wide => float as i64 as u64,
        Conversion::FloatToSigned => float as i32 as u64,
        Conversion::FloatToUnsigned if wide => float as u64,
        Conversion::FloatToUnsigned => (float as u32).into(),
        Conversion::FloatToFloat if wide => float.to_bits(),
        Conversion::FloatToFloat if mode.denormals == Denormals::Flush => narrow_flushing(a, rounding),
        Conversion::FloatToFloat => recast::<Double, Single>(a, rounding),
        Conversion::HalfToFloat => recast::<Half, Single>(a & 0xffff, rounding),
        Conversion::FloatToHalf => recast::<Double, Half>(float.to_bits(), rounding),
    }
}
