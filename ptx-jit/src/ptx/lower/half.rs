//! Floats narrower than binary32: conversions to and from it, and arithmetic through it.

use super::value::{ANY, IEEE, Val, ones};
use crate::ir::{Cond, Conversion, Denormals, FloatCond, FloatMode, FloatOp, IntOp, Rounding, Type};
use crate::ptx::types::Ty;

/// The NaN that 16-bit results take.
pub const HALF_NAN: u64 = 0x7fff;
pub const SINGLE_NAN: u64 = 0x7fff_ffff;

/// The bits of infinity in `.f16` or `.bf16`.
pub fn infinity(ty: Ty) -> u64 {
    if ty == Ty::F16 { 0x7c00 } else { 0x7f80 }
}

pub fn flushed(value: Val, ty: Ty) -> Val {
    (value & infinity(ty)).is(Cond::Eq, 0).select(value & 0x8000, value)
}

/// Exact, from `.f16` or `.bf16`.
pub fn widen(value: Val, ty: Ty) -> Val {
    if ty == Ty::F16 { value.convert(Conversion::HalfToFloat, ANY, Type::B32) } else { value << 16 }
}

/// Rounds a binary32 that is no NaN so that its lowest `bits` bits can be dropped. They are left as garbage.
pub fn round_off(value: Val, bits: u32, rounding: Rounding) -> Val {
    match rounding {
        Rounding::Nearest => value + ones(bits - 1) + value.field(bits, 1),
        Rounding::Zero => value,
        Rounding::Down => value + (value.sar(31) & ones(bits)),
        Rounding::Up => value + (!value.sar(31) & ones(bits)),
    }
}

/// From binary32 to `.f16` or `.bf16`.
pub fn narrow(value: Val, ty: Ty, rounding: Rounding) -> Val {
    // Only rounding away from zero tells a denormal from zero.
    let denormals = if matches!(rounding, Rounding::Up | Rounding::Down) { Denormals::Keep } else { Denormals::Any };
    let rounded = match ty {
        Ty::F16 => value.convert(Conversion::FloatToHalf, FloatMode { rounding, denormals }, Type::B32),
        _ => round_off(value, 16, rounding) >> 16,
    };
    value.is_nan().select(HALF_NAN, rounded)
}

/// From binary64 to binary32, rounding to odd: a later rounding to fewer bits then gives what a single one would.
pub fn to_odd_single(value: Val) -> Val {
    let single = value.convert(Conversion::FloatToFloat, IEEE, Type::B32);
    let back = single.convert(Conversion::FloatToFloat, IEEE, Type::B64);
    let truncated = single - back.magnitude().is(Cond::GtU, value.magnitude()).count(Type::B32);
    back.compares(FloatCond::LESS | FloatCond::GREATER, value, Denormals::Keep).select(truncated | 1, single)
}

/// `a + b`, rounded to odd. Knuth's two-sum gives the rounding error.
fn odd_sum<'a>(a: Val<'a>, b: Val<'a>, mode: FloatMode) -> Val<'a> {
    let sum = a.fadd(b, mode);
    let b_part = sum.fsub(a, mode);
    let error = a.fsub(sum.fsub(b_part, mode), mode).fadd(b.fsub(b_part, mode), mode);
    let truncated = sum + (sum ^ error).sar(u64::from(sum.ty().bits() - 1));
    error.compares(FloatCond::LESS | FloatCond::GREATER, 0.0, mode.denormals).select(truncated | 1, sum)
}

/// Arithmetic on widened halves, with a result that [`narrow`] rounds correctly. Binary32 has more than twice their
/// precision, which is enough for every operation but `fma`.
pub fn arithmetic<'a>(op: FloatOp, ty: Ty, x: &[Val<'a>]) -> Val<'a> {
    match (op, ty) {
        (FloatOp::Fma, Ty::F16) => odd_sum(x[0].fmul(x[1], ANY), x[2], ANY),
        (FloatOp::Fma, _) => {
            let [a, b, c] = [0, 1, 2].map(|index| x[index].convert(Conversion::FloatToFloat, IEEE, Type::B64));
            to_odd_single(odd_sum(a.fmul(b, IEEE), c, IEEE))
        }
        _ => x[0].float(op, if ty == Ty::F16 { ANY } else { IEEE }, &x[1..]),
    }
}

/// `.relu` on a binary32: negative values become 0, and NaNs stay.
pub fn rectified(value: Val) -> Val {
    value.is_nan().select(SINGLE_NAN, value.int(IntOp::MaxS, 0))
}

/// A format of 8 bits or fewer.
#[derive(Clone, Copy)]
pub struct Tiny {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The bits of the largest finite value.
    largest: u64,
    /// What a NaN becomes.
    nan: u64,
}

impl Tiny {
    pub fn of(ty: Ty) -> Option<Self> {
        let (exponent_bits, fraction_bits, largest, nan) = match ty {
            Ty::E4m3x2 => (4, 3, 0x7e, 0x7f),
            Ty::E5m2x2 => (5, 2, 0x7b, 0x7f),
            Ty::E2m3x2 => (2, 3, 0x1f, 0x1f),
            Ty::E3m2x2 => (3, 2, 0x1f, 0x1f),
            Ty::E2m1x2 => (2, 1, 7, 7),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits, largest, nan })
    }

    fn magnitude_bits(self) -> u32 {
        self.exponent_bits + self.fraction_bits
    }

    fn bias(self) -> u64 {
        ones(self.exponent_bits - 1)
    }

    /// From binary32, to nearest and saturating.
    pub fn narrow(self, value: Val) -> Val {
        let (magnitude, dropped, rebias) = (value.magnitude(), 23 - self.fraction_bits, (127 - self.bias()) << 23);
        let normal = round_off(magnitude - rebias, dropped, Rounding::Nearest) >> u64::from(dropped);
        // The last place of this number is worth the smallest denormal, so adding it does the rounding.
        let magic = rebias + (u64::from(dropped + 1) << 23);
        let denormal = magnitude.fadd(magic, ANY) - magic;
        let rounded =
            magnitude.is(Cond::LtU, rebias + (1 << 23)).select(denormal, normal).int(IntOp::MinU, self.largest);
        value.is_nan().select(self.nan, rounded | (value >> 31).shl_by(self.magnitude_bits()))
    }

    /// Exact, to binary16.
    pub fn to_half(self, value: Val) -> Val {
        let magnitude = value.field(0, self.magnitude_bits());
        let placed = magnitude.shl_by(10 - self.fraction_bits);
        let sign = value.field(self.magnitude_bits(), 1) << 15;
        if self.exponent_bits == 5 {
            return placed.is(Cond::GtU, infinity(Ty::F16)).select(HALF_NAN, placed | sign);
        }
        let scaled = widen(placed, Ty::F16).fmul(f64::from(1 << (15 - self.bias())), ANY);
        magnitude
            .is(Cond::GtU, self.largest)
            .select(HALF_NAN, scaled.convert(Conversion::FloatToHalf, ANY, Type::B32) | sign)
    }
}
