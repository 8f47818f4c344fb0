//! Floating-point arithmetic that is exact or correctly rounded.

use super::value::{IEEE, Val, Vals};
use super::{Lowerer, approx, half};
use crate::ir::{Cond, Denormals, FloatCond, FloatMode, FloatOp, Rounding};
use crate::ptx::Result;
use crate::ptx::types::Ty::{self, *};

const FLOATS: [Ty; 7] = [F32, F64, F32x2, F16, F16x2, Bf16, Bf16x2];

/// Like [`Lowerer::map_elements`], with halves seen as binary32 and rounded back to nearest.
pub fn map_widened<'a>(
    cx: &mut Lowerer<'a>,
    ty: Ty,
    count: usize,
    denormals: Denormals,
    operation: impl Fn(&[Val<'a>]) -> Val<'a>,
) -> Result<()> {
    if !ty.is_half() {
        return cx.map_elements(ty, count, operation);
    }
    let element = ty.element();
    let flush = |value| if denormals == Denormals::Flush { half::flushed(value, element) } else { value };
    cx.map_elements(ty, count, |x| {
        let widened: Vals = x.iter().map(|&value| half::widen(flush(value), element)).collect();
        flush(half::narrow(operation(&widened), element, Rounding::Nearest))
    })
}

pub fn arithmetic<'a>(cx: &mut Lowerer<'a>, op: FloatOp) -> Result<()> {
    let (ty, count) = (cx.ty(&FLOATS)?, if op == FloatOp::Fma { 3 } else { 2 });
    let saturates = ty != F64 && cx.flag("sat");
    let finish = |value: Val<'a>| if saturates { value.saturated() } else { value };
    if ty.is_half() {
        cx.flag("rn");
        let (denormals, relu) = (cx.denormals(ty), op == FloatOp::Fma && cx.flag("relu"));
        return map_widened(cx, ty, count, denormals, |x| {
            let value = finish(half::arithmetic(op, ty.element(), x));
            if relu { half::rectified(value) } else { value }
        });
    }
    let (is_loose, mode) = (op != FloatOp::Fma && !cx.names_rounding(), cx.float_mode(ty));
    if ty == F32 && op != FloatOp::Mul && cx.peek_type().is_some() {
        // Mixed precision: every source but the last is a half.
        let (narrow, mut x) = (cx.ty(&[F16, Bf16])?, Vals::new());
        for index in 1..count {
            x.push(half::widen(cx.source(index, narrow)?, narrow));
        }
        x.push(cx.source(count, ty)?);
        return cx.result(ty, finish(x[0].float(op, mode, &x[1..])));
    }
    cx.map_elements(ty, count, |x| {
        finish(if is_loose { x[0].loose(op, mode, x[1]) } else { x[0].float(op, mode, &x[1..]) })
    })
}

pub fn extreme<'a>(cx: &mut Lowerer<'a>, op: FloatOp) -> Result<()> {
    let ty = cx.ty(&[F32, F64, F16, F16x2, Bf16, Bf16x2])?;
    let denormals = cx.denormals(ty);
    let [keeps_nan, takes_magnitudes, mixes_signs] = ["NaN", "abs", "xorsign"].map(|name| ty != F64 && cx.flag(name));
    let count = if ty == F32 && cx.operands.len() == 4 { 3 } else { 2 };
    map_widened(cx, ty, count, denormals, |x| {
        let prepare = |value: Val<'a>| if takes_magnitudes { value.magnitude() } else { value };
        let mode = FloatMode { denormals: if ty.is_half() { Denormals::Keep } else { denormals }, ..IEEE };
        let mut value = x[1..].iter().fold(prepare(x[0]), |best, &next| best.float(op, mode, &[prepare(next)]));
        if mixes_signs {
            value = value.is_nan().select(half::SINGLE_NAN, value | (x[0] ^ x[1]).sign());
        }
        if keeps_nan {
            value = x.iter().fold(value, |value, source| source.is_nan().select(half::SINGLE_NAN, value));
        }
        value
    })
}

pub fn change_sign(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&FLOATS)?;
    let (flushes, negates, element) = (cx.denormals(ty) == Denormals::Flush, cx.opcode == "neg", ty.element());
    let sign = 1 << (element.bits() - 1);
    cx.map_elements(ty, 1, |x| {
        let value = match flushes {
            true if ty.is_half() => half::flushed(x[0], element),
            true => x[0].flushed(),
            false => x[0],
        };
        if negates { value ^ sign } else { value & !sign }
    })
}

pub fn copy_sign(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[F32, F64])?;
    cx.map_elements(ty, 2, |x| x[0].sign() | x[1].magnitude())
}

pub fn divide(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[F32, F64])?;
    let [a, mut b] = cx.sources(ty)?;
    let is_fast = ty == F32 && cx.flag("approx");
    let rounding = if is_fast || (ty == F32 && cx.flag("full")) { Rounding::Nearest } else { cx.required_rounding()? };
    if is_fast {
        // It multiplies by the reciprocal, which is 0 for such divisors.
        b = b
            .magnitude()
            .compares(FloatCond::GREATER, 2f64.powi(126), Denormals::Any)
            .select(b.sign() | f64::INFINITY, b);
    }
    let mode = FloatMode { rounding, denormals: cx.denormals(ty) };
    cx.result(ty, a.float(FloatOp::Div, mode, &[b]))
}

pub fn root_or_reciprocal(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[F32, F64])?;
    let ([a], is_root) = (cx.sources(ty)?, cx.opcode == "sqrt");
    if ty == F64 && !is_root && cx.flag("approx") {
        cx.require("ftz")?;
        return cx.result(ty, approx::on_upper_word(a, |a| a.reciprocal(IEEE)));
    }
    let rounding = if ty == F32 && cx.flag("approx") { Rounding::Nearest } else { cx.required_rounding()? };
    if ty == F64 && !is_root && cx.flag("ftz") {
        return cx.result(ty, a.flushed().reciprocal(FloatMode { rounding, ..IEEE }).flushed());
    }
    let mode = FloatMode { rounding, denormals: cx.denormals(ty) };
    cx.result(ty, if is_root { a.float(FloatOp::Sqrt, mode, &[]) } else { a.reciprocal(mode) })
}

pub fn classify(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[F32, F64])?;
    let magnitude = cx.source(1, ty)?.magnitude();
    let infinity = magnitude.infinity();
    let is_denormal = || (magnitude - 1).is(Cond::LtU, (1 << infinity.trailing_zeros()) - 1);
    let holds = if cx.flag("subnormal") {
        is_denormal()
    } else if cx.flag("normal") {
        magnitude.is(Cond::LtU, infinity) & !is_denormal()
    } else {
        let tests = [("finite", Cond::LtU), ("infinite", Cond::Eq), ("number", Cond::LeU), ("notanumber", Cond::GtU)];
        magnitude.is(cx.choice(&tests)?, infinity)
    };
    cx.result(Pred, holds)
}
