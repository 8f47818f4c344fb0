//! Comparison and selection.

use super::value::{Val, Vals};
use super::{Lowerer, half};
use crate::ir::{Cond, Denormals, FloatCond, IntOp};
use crate::ptx::Result;
use crate::ptx::types::Ty::{self, *};

const COMPARABLE: [Ty; 15] = [B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64, F16, Bf16, F16x2, Bf16x2];
const SCALAR: &[Ty] = COMPARABLE.split_at(13).0;
const SELECTABLE: &[Ty] = COMPARABLE.split_at(11).0;

const FLOAT_CONDITIONS: [(&str, u8); 14] = {
    let (l, e, g, u) = (FloatCond::LESS, FloatCond::EQUAL, FloatCond::GREATER, FloatCond::UNORDERED);
    [
        ("eq", e),
        ("ne", l | g),
        ("lt", l),
        ("le", l | e),
        ("gt", g),
        ("ge", g | e),
        ("equ", e | u),
        ("neu", l | g | u),
        ("ltu", l | u),
        ("leu", l | e | u),
        ("gtu", g | u),
        ("geu", g | e | u),
        ("num", l | e | g),
        ("nan", u),
    ]
};

pub fn integer_condition(cx: &mut Lowerer, is_signed: bool) -> Result<Cond> {
    use Cond::*;
    let [lt, le, gt, ge] = if is_signed { [LtS, LeS, GtS, GeS] } else { [LtU, LeU, GtU, GeU] };
    let unsigned = cx.option(&[("lo", LtU), ("ls", LeU), ("hi", GtU), ("hs", GeU)]);
    unsigned.map_or_else(|| cx.choice(&[("eq", Eq), ("ne", Ne), ("lt", lt), ("le", le), ("gt", gt), ("ge", ge)]), Ok)
}

/// Compares operands 1 and 2, giving one outcome for each part.
fn compare<'a>(cx: &mut Lowerer<'a>, ty: Ty) -> Result<Vals<'a>> {
    if !ty.is_float() {
        let condition = integer_condition(cx, ty.is_signed())?;
        return Ok([cx.extended_source(1, ty)?.is(condition, cx.extended_source(2, ty)?)].into_iter().collect());
    }
    let (outcomes, denormals, [a, b]) = (cx.choice(&FLOAT_CONDITIONS)?, cx.denormals(ty), cx.sources(ty)?);
    if !ty.is_half() {
        return Ok([a.compares(outcomes, b, denormals)].into_iter().collect());
    }
    let element = ty.element();
    let part = |value: Val<'a>, index| {
        let value = value.field(index * 16, 16);
        half::widen(if denormals == Denormals::Flush { half::flushed(value, element) } else { value }, element)
    };
    let denormals = if element == F16 { Denormals::Any } else { Denormals::Keep };
    Ok((0..ty.bits() / 16).map(|index| part(a, index).compares(outcomes, part(b, index), denormals)).collect())
}

/// Applies `.and`, `.or` or `.xor` with operand 3.
fn combine<'a>(cx: &mut Lowerer<'a>, outcomes: Vals<'a>) -> Result<Vals<'a>> {
    let Some(op) = cx.option(&[("and", IntOp::And), ("or", IntOp::Or), ("xor", IntOp::Xor)]) else {
        return Ok(outcomes);
    };
    let other = cx.source(3, Pred)?;
    Ok(outcomes.iter().map(|outcome| outcome.int(op, other)).collect())
}

pub fn set_predicate(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&COMPARABLE)?;
    let mut outcomes = compare(cx, ty)?;
    let destinations = cx.destinations()?;
    if outcomes.len() == 1 && !matches!(destinations[1], crate::ptx::body::Operand::Sink) {
        outcomes.push(!outcomes[0]);
    }
    let outcomes = combine(cx, outcomes)?;
    destinations.into_iter().zip(outcomes).try_for_each(|(to, outcome)| cx.write(to, Pred, outcome))
}

pub fn set(cx: &mut Lowerer) -> Result<()> {
    let to = cx.ty(&[U16, S16, U32, S32, F32, F16, F16x2, Bf16, Bf16x2])?;
    let from = cx.ty(match to {
        F16x2 | Bf16x2 => std::slice::from_ref(&to),
        U32 | S32 => &COMPARABLE,
        _ => SCALAR,
    })?;
    let outcomes = compare(cx, from)?;
    let outcomes = combine(cx, outcomes)?;
    let truth = match to.element() {
        F32 => 1f32.to_bits(),
        F16 => 0x3c00,
        Bf16 => 0x3f80,
        _ => u32::MAX >> (16 * (outcomes.len() - 1)),
    };
    let parts: Vals = outcomes.iter().map(|outcome| outcome.select(cx.ir.word(truth), cx.ir.word(0))).collect();
    cx.result(to, cx.ir.pack(&parts, 16))
}

pub fn select(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(SELECTABLE)?;
    let ([a, b], condition) = (cx.sources(ty)?, cx.source(3, Pred)?);
    cx.result(ty, condition.select(a, b))
}

pub fn select_by_sign(cx: &mut Lowerer) -> Result<()> {
    let (ty, by) = (cx.ty(SELECTABLE)?, cx.ty(&[S32, F32])?);
    let ([a, b], c) = (cx.sources(ty)?, cx.source(3, by)?);
    let condition = match by {
        S32 => c.is(Cond::GeS, 0),
        _ => c.compares(FloatCond::GREATER | FloatCond::EQUAL, 0.0, cx.denormals(by)),
    };
    cx.result(ty, condition.select(a, b))
}
