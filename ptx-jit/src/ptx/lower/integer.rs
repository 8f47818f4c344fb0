//! Integer arithmetic, carry chains and dot products.

use super::Lowerer;
use super::value::Val;
use crate::ir::{Cond, IntOp, Op, Type};
use crate::ptx::Result;
use crate::ptx::types::Ty::{self, *};

pub const INTEGERS: [Ty; 6] = [U16, U32, U64, S16, S32, S64];
const WITH_PACKED: [Ty; 8] = [U16, U32, U64, S16, S32, S64, U16x2, S16x2];

fn extended_pair<'a>(cx: &mut Lowerer<'a>, ty: Ty) -> Result<[Val<'a>; 2]> {
    Ok([cx.extended_source(1, ty)?, cx.extended_source(2, ty)?])
}

pub fn saturating<'a>(op: IntOp, a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let result = a.int(op, b);
    let overflow = (a ^ result) & if op == IntOp::Add { b ^ result } else { a ^ b };
    overflow.is(Cond::LtS, 0).select(a.sar(31) ^ 0x7fff_ffff, result)
}

/// Adds or subtracts, with `.sat` and the carry flag as the instruction asks.
fn accumulate<'a>(cx: &mut Lowerer<'a>, op: IntOp, ty: Ty, a: Val<'a>, b: Val<'a>) -> Result<()> {
    let takes_carry = cx.opcode.ends_with('c');
    let gives_carry = ty.bits() >= 32 && cx.flag("cc");
    if ty == S32 && !takes_carry && !gives_carry && cx.flag("sat") {
        return cx.result(ty, saturating(op, a, b));
    }
    // A subtraction adds the complement, so its carry is set when it does not borrow. The ISA's text hides this, but
    // nvcc's own 128-bit division relies on it by following `subc.cc` with `addc`.
    let as_flag = |wrapped: Val<'a>| if op == IntOp::Add { wrapped } else { !wrapped };
    let wraps = |from: Val<'a>, to| from.is(if op == IntOp::Add { Cond::GtU } else { Cond::LtU }, to);
    let partial = a.int(op, b);
    let result = if takes_carry { partial.int(op, as_flag(cx.ir.get(cx.carry)).count(a.ty())) } else { partial };
    if gives_carry {
        let wrapped = if takes_carry { wraps(a, partial) | wraps(partial, result) } else { wraps(a, partial) };
        cx.assign(cx.carry, as_flag(wrapped));
    }
    cx.result(ty, result)
}

pub fn add(cx: &mut Lowerer) -> Result<()> {
    let op = if cx.opcode.starts_with("add") { IntOp::Add } else { IntOp::Sub };
    let ty = cx.ty(if cx.opcode.ends_with('c') { &[U32, U64, S32, S64] } else { &WITH_PACKED })?;
    if ty != ty.element() {
        return cx.map_elements(ty, 2, |x| x[0].int(op, x[1]));
    }
    let [a, b] = cx.sources(ty)?;
    accumulate(cx, op, ty, a, b)
}

fn high_product<'a>(a: Val<'a>, b: Val<'a>, is_signed: bool) -> Val<'a> {
    if a.ty() == Type::B32 {
        return a.int(if is_signed { IntOp::MulHighS } else { IntOp::MulHighU }, b);
    }
    let [[a0, a1], [b0, b1]] = [a, b].map(|value| value.halves().map(|half| half.widen(false)));
    let first = a1 * b0 + ((a0 * b0) >> 32);
    let second = a0 * b1 + (first & 0xffff_ffff);
    let high = a1 * b1 + (first >> 32) + (second >> 32);
    if is_signed { high - (a.sar(63) & b) - (b.sar(63) & a) } else { high }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Wide,
}

pub fn multiply(cx: &mut Lowerer) -> Result<()> {
    let parts = [("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)];
    let is_24_bit = cx.opcode.ends_with("24");
    let part = cx.choice(&parts[..if is_24_bit { 2 } else { 3 }])?;
    let ty = cx.ty(match part {
        _ if is_24_bit => &[U32, S32],
        Part::Wide => &[U16, U32, S16, S32],
        _ => &INTEGERS,
    })?;
    let is_signed = ty.is_signed();
    let [mut a, mut b] = if part == Part::Low { cx.sources(ty)? } else { extended_pair(cx, ty)? };
    if is_24_bit {
        [a, b] = [a, b].map(|value| value.extract(0, 24, is_signed));
    }
    let (product, ty) = match (part, ty.bits()) {
        (Part::Low, _) => (a * b, ty),
        (Part::High, _) if is_24_bit => (high_product(a << 8, b << 8, is_signed), ty),
        (Part::High, 16) => ((a * b) >> 16, ty),
        (Part::High, _) => (high_product(a, b, is_signed), ty),
        (Part::Wide, 16) => (a * b, U32),
        (Part::Wide, _) => (a.widen(is_signed) * b.widen(is_signed), U64),
    };
    if cx.opcode.starts_with("mul") {
        return cx.result(ty, product);
    }
    let addend = cx.source(3, ty)?;
    accumulate(cx, IntOp::Add, ty, product, addend)
}

pub fn divide(cx: &mut Lowerer, signed: IntOp, unsigned: IntOp) -> Result<()> {
    let ty = cx.ty(&INTEGERS)?;
    let [a, b] = extended_pair(cx, ty)?;
    cx.result(ty, a.int(if ty.is_signed() { signed } else { unsigned }, b))
}

pub fn extreme(cx: &mut Lowerer, signed: IntOp, unsigned: IntOp) -> Result<()> {
    let ty = cx.ty(&WITH_PACKED)?;
    let relu = matches!(ty, S32 | S16x2) && cx.flag("relu");
    cx.map_elements(ty, 2, |x| {
        let result = x[0].int(if ty.element().is_signed() { signed } else { unsigned }, x[1]);
        if relu { result.int(IntOp::MaxS, 0) } else { result }
    })
}

pub fn change_sign(cx: &mut Lowerer) -> Result<()> {
    let (ty, negates) = (cx.ty(&[S16, S32, S64])?, cx.opcode == "neg");
    cx.map_elements(ty, 1, |x| if negates { -x[0] } else { x[0].int(IntOp::MaxS, -x[0]) })
}

pub fn absolute_difference(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&INTEGERS)?;
    let [max, min] = if ty.is_signed() { [IntOp::MaxS, IntOp::MinS] } else { [IntOp::MaxU, IntOp::MinU] };
    cx.map_elements(ty, 3, |x| x[0].int(max, x[1]) - x[0].int(min, x[1]) + x[2])
}

pub fn dot_product(cx: &mut Lowerer) -> Result<()> {
    let (a_bits, first_byte) = if cx.opcode == "dp4a" { (8, 0) } else { (16, cx.choice(&[("lo", 0), ("hi", 2)])?) };
    let (a_type, b_type) = (cx.ty(&[U32, S32])?, cx.ty(&[U32, S32])?);
    let [a, b, c] = cx.sources(B32)?;
    if a_bits == 8 {
        return cx.result(B32, cx.ir.emit(Op::Dot([a_type == S32, b_type == S32]), a.ty(), &[a, b]) + c);
    }
    let sum = (0..32 / a_bits).fold(c, |sum, index| {
        sum + a.extract(index * a_bits, a_bits, a_type == S32) * b.extract((first_byte + index) * 8, 8, b_type == S32)
    });
    cx.result(B32, sum)
}
