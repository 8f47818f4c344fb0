//! `cvt`, between every pair of types.

use super::Lowerer;
use super::half::{self, Tiny};
use super::value::{ANY, IEEE, Val, ones};
use crate::ir::{Cond, Conversion, Denormals, FloatMode, FloatOp, IntOp, Rounding, Type};
use crate::ptx::types::Ty::{self, *};
use crate::ptx::{Result, invalid};

const SCALARS: [Ty; 12] = [U8, U16, U32, U64, S8, S16, S32, S64, F16, Bf16, F32, F64];
const INTEGER_ROUNDINGS: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

pub fn convert(cx: &mut Lowerer) -> Result<()> {
    if cx.flag("pack") {
        return pack_integers(cx);
    }
    let to = cx.take(Ty::parse).ok_or_else(|| invalid("`cvt` needs two types"))?;
    let value = match to {
        F16x2 | Bf16x2 => to_packed_halves(cx, to)?,
        Tf32 => to_tf32(cx)?,
        Ue8m0x2 | E4m3x2 | E5m2x2 | E2m3x2 | E3m2x2 | E2m1x2 => to_packed_tiny(cx, to)?,
        _ if !SCALARS.contains(&to) => return Err(invalid(format!("`cvt` cannot convert to .{}", to.name()))),
        _ => {
            let from = cx.ty(&SCALARS)?;
            let value = cx.extended_source(1, from)?;
            match (from.is_integer(), to.is_integer()) {
                (true, true) if cx.flag("sat") => clamp_integer(value, from, to),
                (true, true) => value,
                (true, false) => integer_to_float(cx, value, from, to)?,
                (false, true) => float_to_integer(cx, value, from, to)?,
                (false, false) => float_to_float(cx, value, from, to)?,
            }
            .fit(to, from.is_signed())
        }
    };
    cx.result(to, value)
}

impl Val<'_> {
    fn fit(self, to: Ty, is_signed: bool) -> Self {
        if to.bits() == 64 { self.widen(is_signed) } else { self.resize(Type::B32) }
    }
}

/// Clamps to the range of `to`, and stays in the type of `value`.
fn clamp_integer(mut value: Val, from: Ty, to: Ty) -> Val {
    let largest = |ty: Ty| ones(ty.bits() - u32::from(ty.is_signed()));
    if from.is_signed() && !(to.is_signed() && to.bits() >= from.bits()) {
        value = value.int(IntOp::MaxS, if to.is_signed() { !largest(to) } else { 0 });
    }
    if largest(to) < largest(from) {
        value = value.int(if from.is_signed() { IntOp::MinS } else { IntOp::MinU }, largest(to));
    }
    value
}

/// From binary32 to a half, with `.relu` and `.satfinite`.
#[derive(Clone, Copy)]
struct Narrowing {
    rounding: Rounding,
    relu: bool,
    finite: bool,
}

impl Narrowing {
    fn take(cx: &mut Lowerer, rounding: Rounding) -> Self {
        Self { rounding, relu: cx.flag("relu"), finite: cx.flag("satfinite") }
    }

    fn rectify(self, value: Val) -> Val {
        if self.relu { half::rectified(value) } else { value }
    }

    fn apply(self, value: Val, to: Ty) -> Val {
        let value = half::narrow(self.rectify(value), to, self.rounding);
        // The largest finite value lies one below infinity.
        if self.finite { value - (value & 0x7fff).is(Cond::Eq, half::infinity(to)).count(Type::B32) } else { value }
    }
}

/// Takes a binary32 or binary64 to the float type `to`, and applies `.sat`.
fn finish_float<'a>(cx: &mut Lowerer<'a>, mut value: Val<'a>, to: Ty, mode: FloatMode) -> Val<'a> {
    if to.is_half() && value.ty() == Type::B64 {
        value = half::to_odd_single(value);
    } else if value.ty() != to.ir() {
        value = value.convert(Conversion::FloatToFloat, mode, to.ir());
    }
    if cx.flag("sat") {
        value = value.saturated();
    }
    if to.is_half() { Narrowing::take(cx, mode.rounding).apply(value, to) } else { value }
}

fn integer_to_float<'a>(cx: &mut Lowerer<'a>, mut value: Val<'a>, from: Ty, to: Ty) -> Result<Val<'a>> {
    let mode = FloatMode { rounding: cx.required_rounding()?, denormals: Denormals::Any };
    cx.denormals(to);
    // A narrow unsigned value is also a signed one, which converts faster.
    let is_signed = from.is_signed() || from.bits() < 32;
    let conversion = if is_signed { Conversion::SignedToFloat } else { Conversion::UnsignedToFloat };
    if to == Bf16 && from.bits() == 64 {
        // Rounding to odd at bit 11 makes a large value exact in binary64.
        let is_large = if is_signed { value + (1 << 52) } else { value }.is(Cond::GeU, 1 << 53);
        value = is_large.select((value | ((value & 0x7ff) + 0x7ff)) & !0x7ff, value);
    }
    // What binary32 cannot hold exactly overflows binary16 anyway.
    let value = match to {
        F16 => value.convert(conversion, ANY, Type::B32),
        Bf16 => value.convert(conversion, ANY, Type::B64),
        _ => value.convert(conversion, mode, to.ir()),
    };
    Ok(finish_float(cx, value, to, mode))
}

fn float_to_integer<'a>(cx: &mut Lowerer<'a>, value: Val<'a>, from: Ty, to: Ty) -> Result<Val<'a>> {
    let mode = FloatMode { rounding: cx.choice(&INTEGER_ROUNDINGS)?, denormals: cx.denormals(from) };
    cx.flag("sat");
    let value = if from.is_half() { half::widen(value, from) } else { value };
    let whole = if mode.rounding == Rounding::Zero { value } else { value.float(FloatOp::Round, mode, &[]) };
    let is_signed = to.is_signed() || to.bits() < 32;
    let conversion = if is_signed { Conversion::FloatToSigned } else { Conversion::FloatToUnsigned };
    let mut integer = whole.convert(conversion, ANY, to.ir());
    if to.bits() < 32 {
        integer = clamp_integer(integer, S32, to);
    }
    Ok(if from == F64 || to.bits() == 64 { value.is_nan().select(1 << (to.bits() - 1), integer) } else { integer })
}

fn float_to_float<'a>(cx: &mut Lowerer<'a>, value: Val<'a>, from: Ty, to: Ty) -> Result<Val<'a>> {
    let flushes = (from == F32 || to == F32) && cx.flag("ftz");
    let mut value = if from.is_half() { half::widen(value, from) } else { value };
    if flushes && from != F64 {
        value = value.flushed();
    }
    if from == to
        && let Some(rounding) = cx.option(&INTEGER_ROUNDINGS)
    {
        value = value.float(FloatOp::Round, FloatMode { rounding, ..IEEE }, &[]);
    }
    let rounding = if to.bits() < from.bits() { cx.required_rounding()? } else { cx.rounding().unwrap_or_default() };
    let value = finish_float(cx, value, to, FloatMode { rounding, ..IEEE });
    Ok(if flushes && from == F64 { value.flushed() } else { value })
}

fn to_packed_halves<'a>(cx: &mut Lowerer<'a>, to: Ty) -> Result<Val<'a>> {
    let rounding = cx.required_rounding()?;
    let narrowing = Narrowing::take(cx, rounding);
    let from = cx.ty(if to == F16x2 { &[F32, E4m3x2, E5m2x2, E2m3x2, E3m2x2, E2m1x2] } else { &[F32, Ue8m0x2] })?;
    let parts = if from == F32 {
        [cx.source(2, from)?, cx.source(1, from)?].map(|value| narrowing.apply(value, to.element()))
    } else {
        let (packed, bits) = (cx.source(1, from)?, from.bits() / 2);
        [0, bits].map(|offset| match (Tiny::of(from), packed.field(offset, bits)) {
            (Some(format), part) => {
                let value = format.to_half(part);
                if narrowing.relu { value.is(Cond::GeU, 0x8000).select(0, value) } else { value }
            }
            // The smallest scale, 2^-127, is a denormal.
            (None, part) => part.is(Cond::Eq, 0xff).select(half::HALF_NAN, (part << 7).int(IntOp::MaxU, 0x40)),
        })
    };
    Ok(cx.ir.pack(&parts, 16))
}

/// To `ue8m0`, which is only an exponent: its 0 stands for 2^-127.
fn to_scale(value: Val, narrowing: Narrowing) -> Val {
    let magnitude = value.magnitude();
    let exponent = match narrowing.rounding {
        Rounding::Up => magnitude.is(Cond::LeU, 1 << 22).select(0, (magnitude + ones(23)) >> 23),
        _ => magnitude >> 23,
    };
    value.is_nan().select(0xff, exponent.int(IntOp::MinU, if narrowing.finite { 0xfe } else { 0xff }))
}

fn to_packed_tiny<'a>(cx: &mut Lowerer<'a>, to: Ty) -> Result<Val<'a>> {
    let format = Tiny::of(to);
    let rounding = match format {
        Some(_) => cx.require("satfinite").and_then(|()| cx.choice(&[("rn", Rounding::Nearest)]))?,
        None => cx.choice(&[("rz", Rounding::Zero), ("rp", Rounding::Up)])?,
    };
    let narrowing = Narrowing::take(cx, rounding);
    let singles = match cx.ty(&[F32, F16x2, Bf16x2])? {
        F32 => [cx.source(2, F32)?, cx.source(1, F32)?],
        from => {
            let packed = cx.source(1, from)?;
            [0, 16].map(|offset| half::widen(packed.field(offset, 16), from.element()))
        }
    };
    let parts = singles.map(|value| match format {
        Some(format) => format.narrow(narrowing.rectify(value)),
        None => to_scale(value, narrowing),
    });
    Ok(cx.ir.pack(&parts, to.bits() / 2))
}

fn to_tf32<'a>(cx: &mut Lowerer<'a>) -> Result<Val<'a>> {
    const DROPPED: u32 = 13;
    let rounding = cx.choice(&[("rna", None), ("rn", Some(Rounding::Nearest)), ("rz", Some(Rounding::Zero))])?;
    let (narrowing, from) = (Narrowing::take(cx, Rounding::Nearest), cx.ty(&[F32])?);
    let value = narrowing.rectify(cx.source(1, from)?);
    let mut rounded = match rounding {
        Some(rounding) => half::round_off(value, DROPPED, rounding),
        None => value + (1 << (DROPPED - 1)),
    };
    if narrowing.finite {
        rounded = rounded.sign() | rounded.magnitude().int(IntOp::MinU, f64::from(f32::MAX));
    }
    Ok(value.is_nan().select(half::SINGLE_NAN, rounded) & !ones(DROPPED))
}

fn pack_integers(cx: &mut Lowerer) -> Result<()> {
    cx.require("sat")?;
    let (bits, is_signed) =
        match cx.option(&[("u2", (2, false)), ("s2", (2, true)), ("u4", (4, false)), ("s4", (4, true))]) {
            Some(format) => format,
            None => cx.ty(&[U8, S8, U16, S16]).map(|ty| (ty.bits(), ty.is_signed()))?,
        };
    let largest = ones(bits - u32::from(is_signed)) as i64;
    let from = cx.ty(&[S32])?;
    let [high, low] =
        cx.sources(from)?.map(|x| x.clamp_signed(if is_signed { !largest } else { 0 }, largest).field(0, bits));
    let mut packed = cx.ir.pack(&[low, high], bits);
    if bits < 16 {
        let rest = cx.ty(&[B32])?;
        packed = packed | cx.source(3, rest)?.shl_by(2 * bits);
    }
    cx.result(U32, packed)
}
