//! The `.approx` functions, as branch-free polynomials. The coefficients are minimax fits on the stated intervals.

use super::value::{ANY, IEEE, Val};
use super::{Lowerer, float};
use crate::ir::{Cond, Conversion, Denormals, FloatCond, FloatMode, FloatOp, Type};
use crate::ptx::Result;
use crate::ptx::types::Ty::*;
use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// Adding this to a small binary32 rounds it to an integer, which lands in the lowest bits.
const ROUNDER: f64 = (3 << 22) as f64;
const SMALLEST_NORMAL: u64 = 1 << 23;

/// Lowest coefficient first.
fn polynomial<'a>(x: Val<'a>, coefficients: &[f64]) -> Val<'a> {
    let (&highest, rest) = coefficients.split_last().expect("a polynomial has coefficients");
    rest.iter().rev().fold(x.like(highest), |sum, &coefficient| sum.fma(x, coefficient, ANY))
}

fn is_below<'a>(x: Val<'a>, bound: f64) -> Val<'a> {
    x.compares(FloatCond::LESS, bound, Denormals::Any)
}

fn exp2(x: Val, flushes: bool) -> Val {
    // On -0.5..=0.5.
    const COEFFICIENTS: [f64; 7] = [1.0, LN_2, 0.24022648, 0.055503324, 0.009618437, 0.0013398875, 0.00015353362];
    if !flushes {
        let is_small = is_below(x, -126.0);
        let scaled = exp2(is_small.select(x.fadd(64.0, ANY), x), true);
        return scaled.fmul(is_small.select(2f64.powi(-64), x.like(1.0)), IEEE);
    }
    polynomial(x.fsub(x.float(FloatOp::Round, ANY, &[]), ANY), &COEFFICIENTS).float(FloatOp::Raise, ANY, &[x])
}

/// Makes denormals normal by a factor of 2^24, and tells which were.
fn scale_denormals(x: Val) -> (Val, Val) {
    let is_denormal = x.magnitude().is(Cond::LtU, SMALLEST_NORMAL);
    (x.fmul(is_denormal.select(2f64.powi(24), x.like(1.0)), IEEE), is_denormal)
}

fn log2(x: Val, flushes: bool) -> Val {
    // log2(1 + f) / f, for 1 + f between the roots of 0.5 and 2.
    const COEFFICIENTS: [f64; 9] =
        [LOG2_E, -0.7213472, 0.48091027, -0.36071625, 0.2879391, -0.23867568, 0.21521227, -0.20893377, 0.1292642];
    let (x, was_denormal) = if flushes { (x, x.ir.truth(false)) } else { scale_denormals(x) };
    let exponent = (x - FRAC_1_SQRT_2).sar(23);
    let fraction = (x - (exponent << 23)).fsub(1.0, ANY);
    let exponent = if flushes { exponent } else { exponent - was_denormal.select(24, x.like(0)) };
    let value = polynomial(fraction, &COEFFICIENTS).fma(
        fraction,
        exponent.convert(Conversion::SignedToFloat, ANY, Type::B32),
        ANY,
    );
    let beyond = x.is(Cond::Eq, f64::INFINITY).select(x, x.like(super::half::SINGLE_NAN));
    x.magnitude()
        .is(Cond::LtU, SMALLEST_NORMAL)
        .select(f64::NEG_INFINITY, x.is(Cond::LtU, f64::INFINITY).select(value, beyond))
}

/// `x / pi` less its nearest integer, and a sign bit that is set if that integer is odd.
fn reduce_angle(x: Val) -> (Val, Val) {
    let half_turns = x.fma(FRAC_1_PI, x.fmul(FRAC_1_PI - f64::from(FRAC_1_PI as f32), ANY), ANY);
    let whole = half_turns.float(FloatOp::Round, ANY, &[]);
    (half_turns.fsub(whole, ANY), whole.fadd(ROUNDER, ANY) << 31)
}

/// Near 0 an odd function with slope 1 is its argument.
fn odd_function<'a>(x: Val<'a>, flushes: bool, elsewhere: Val<'a>) -> Val<'a> {
    x.magnitude().is(Cond::LtU, 2f64.powi(-12)).select(if flushes { x.flushed() } else { x }, elsewhere)
}

fn sine(x: Val, flushes: bool) -> Val {
    // sin(pi u) / u in u^2, on -0.5..=0.5.
    const COEFFICIENTS: [f64; 5] = [PI, -5.1677103, 2.5500777, -0.5982922, 0.077659406];
    let (u, sign) = reduce_angle(x);
    odd_function(x, flushes, polynomial(u.fmul(u, ANY), &COEFFICIENTS).fmul(u, ANY) ^ sign)
}

fn cosine(x: Val, _flushes: bool) -> Val {
    // cos(pi u) in u^2, on -0.5..=0.5.
    const COEFFICIENTS: [f64; 5] = [1.0, -4.9347954, 4.058451, -1.3320938, 0.22008066];
    let (u, sign) = reduce_angle(x);
    polynomial(u.fmul(u, ANY), &COEFFICIENTS) ^ sign
}

fn hyperbolic_tangent(x: Val, flushes: bool) -> Val {
    let magnitude = x.magnitude();
    let near = polynomial(x.fmul(x, ANY), &[1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0]).fmul(x, ANY);
    let power = exp2(magnitude.fmul(2.0 * LOG2_E, ANY), true);
    let far = power.fadd(1.0, ANY).reciprocal(ANY).fma(-2.0, 1.0, ANY);
    let is_far = magnitude.compares(FloatCond::GREATER, 0.25, Denormals::Any);
    odd_function(x, flushes, is_far.select(far | x.sign(), near))
}

pub fn transcendental(cx: &mut Lowerer) -> Result<()> {
    cx.require("approx")?;
    let (function, types): (fn(Val, bool) -> Val, &[_]) = match cx.opcode {
        "ex2" => (exp2, &[F32, F16, F16x2, Bf16, Bf16x2]),
        "tanh" => (hyperbolic_tangent, &[F32, F16, F16x2, Bf16, Bf16x2]),
        "lg2" => (log2, &[F32]),
        "sin" => (sine, &[F32]),
        _ => (cosine, &[F32]),
    };
    let ty = cx.ty(types)?;
    let denormals = cx.denormals(ty);
    float::map_widened(cx, ty, 1, denormals, |x| function(x[0], denormals == Denormals::Flush || ty.element() == F16))
}

/// The `.approx.ftz.f64` forms read and write only the upper word.
pub fn on_upper_word<'a>(x: Val<'a>, function: impl Fn(Val<'a>) -> Val<'a>) -> Val<'a> {
    const UPPER: u64 = 0xffff_ffff << 32;
    let value = function((x & UPPER).flushed());
    value.is_nan().select(UPPER >> 1 & UPPER, ((value + (1 << 31)) & UPPER).flushed())
}

/// Two terms of the series in the estimate's error. That is a NaN where the estimate is zero or infinite.
fn refined_root(x: Val) -> Val {
    let estimate = x.float(FloatOp::RsqrtApprox, IEEE, &[]);
    let product = x.fmul(estimate, IEEE);
    let (negated, lost) = (estimate ^ (1u64 << 63), x.fma(estimate, product ^ (1u64 << 63), IEEE));
    let error = lost.fma(negated, product.fma(negated, 1.0, IEEE), IEEE);
    let step = error.fma(0.375, 0.5, IEEE).fmul(error, IEEE);
    error.compares(FloatCond::UNORDERED, 0.0, Denormals::Keep).select(estimate, step.fma(estimate, estimate, IEEE))
}

pub fn reciprocal_root(cx: &mut Lowerer) -> Result<()> {
    cx.require("approx")?;
    let ty = cx.ty(&[F32, F64])?;
    let [x] = cx.sources(ty)?;
    let value = match (ty, cx.flag("ftz")) {
        (F64, true) => on_upper_word(x, |x| x.float(FloatOp::RsqrtApprox, IEEE, &[])),
        (F64, false) => refined_root(x),
        (_, true) => x.float(FloatOp::RsqrtApprox, FloatMode { denormals: Denormals::Flush, ..IEEE }, &[]),
        (_, false) => x.float(FloatOp::RsqrtApprox, IEEE, &[]),
    };
    cx.result(ty, value)
}
