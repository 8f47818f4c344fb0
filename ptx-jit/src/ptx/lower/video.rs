//! The video instructions: arithmetic on selected bytes and half-words, with saturation and merging.

use super::value::{Val, ones};
use super::{Lowerer, bits, compare};
use crate::ir::{Cond, IntOp, Type};
use crate::ptx::body::Operand;
use crate::ptx::types::Ty::*;
use crate::ptx::{Result, invalid};

fn is_signed(cx: &mut Lowerer) -> Result<bool> {
    Ok(cx.ty(&[U32, S32])? == S32)
}

fn bad_selector(selector: &str) -> crate::Error {
    invalid(format!("`.{selector}` is no selector of this instruction"))
}

/// The value of an operand, and its selector.
fn source<'a>(cx: &mut Lowerer<'a>, operand: &'a Operand<'a>) -> Result<(Val<'a>, Option<&'a str>)> {
    match cx.whole_register(operand)? {
        Some((register, selector)) => Ok((cx.read_register(register, B32)?, selector)),
        None => Ok((cx.read(operand, B32)?, None)),
    }
}

/// Writes what `compute` makes of the destination's selector.
fn finish<'a>(
    cx: &mut Lowerer<'a>,
    compute: impl FnOnce(&mut Lowerer<'a>, Option<&'a str>) -> Result<Val<'a>>,
) -> Result<()> {
    let operand = cx.operand(0)?;
    let (register, selector) =
        cx.whole_register(operand)?.ok_or_else(|| invalid("the destination must be a register"))?;
    let value = compute(cx, selector)?;
    cx.write_register(register, B32, value)
}

/// The first bit and the width that a scalar selector picks.
fn scalar_field(selector: Option<&str>) -> Result<(u32, u32)> {
    match selector.map(str::as_bytes) {
        None => Ok((0, 32)),
        Some(&[b'b', digit @ b'0'..=b'3']) => Ok((u32::from(digit - b'0') * 8, 8)),
        Some(&[b'h', digit @ b'0'..=b'1']) => Ok((u32::from(digit - b'0') * 16, 16)),
        Some(_) => Err(bad_selector(selector.unwrap_or_default())),
    }
}

/// The selected part of an operand, extended to 64 bits.
fn scalar_source<'a>(cx: &mut Lowerer<'a>, operand: &'a Operand<'a>, is_signed: bool) -> Result<Val<'a>> {
    let (value, selector) = source(cx, operand)?;
    let (from, bits) = scalar_field(selector)?;
    Ok(value.extract(from, bits, is_signed).widen(is_signed))
}

fn saturate(value: Val, bits: u32, is_signed: bool) -> Val {
    let largest = ones(bits - u32::from(is_signed)) as i64;
    value.clamp_signed(if is_signed { !largest } else { 0 }, largest)
}

/// What the scalar and the packed instructions share, on operands that are too narrow to overflow.
struct Operation<'a> {
    name: &'a str,
    condition: Option<Cond>,
    signed: [bool; 3],
    saturates: bool,
}

impl<'a> Operation<'a> {
    fn take(cx: &mut Lowerer<'a>) -> Result<Self> {
        let name = cx.opcode.trim_end_matches(['2', '4']);
        let condition = (name == "vset").then(|| compare::integer_condition(cx, true)).transpose()?;
        let signed = [condition.is_none() && is_signed(cx)?, is_signed(cx)?, is_signed(cx)?];
        Ok(Self { name, condition, signed, saturates: condition.is_none() && cx.flag("sat") })
    }

    fn apply(&self, a: Val<'a>, b: Val<'a>, bits: u32) -> Val<'a> {
        let value = match (self.name, self.condition) {
            (_, Some(condition)) => a.is(condition, b).count(a.ty()),
            ("vadd", _) => a + b,
            ("vsub", _) => a - b,
            ("vmin", _) => a.int(IntOp::MinS, b),
            ("vmax", _) => a.int(IntOp::MaxS, b),
            ("vabsdiff", _) => (a - b).int(IntOp::MaxS, b - a),
            ("vavrg", _) => (a + b + (a + b).is(Cond::GeS, 0).count(a.ty())).sar(1),
            ("vshr", _) => a.sar(b),
            // Only an unsigned word shifted by 32 passes 63 bits.
            _ if self.signed[1] => a << b,
            _ => (a << b).is(Cond::LtS, 0).select(1 << 62, a << b),
        };
        if self.saturates { saturate(value, bits, self.signed[0]) } else { value }
    }
}

pub fn scalar(cx: &mut Lowerer) -> Result<()> {
    let (operation, a, b) = (Operation::take(cx)?, cx.operand(1)?, cx.operand(2)?);
    let (a, mut b) = (scalar_source(cx, a, operation.signed[1])?, scalar_source(cx, b, operation.signed[2])?);
    if operation.name.starts_with("vsh") {
        b = bits::bit_count(bits::clamps(cx)?, b.resize(Type::B32));
    }
    finish(cx, |cx, selector| {
        let (from, bits) = scalar_field(selector)?;
        let value = operation.apply(a, b, bits);
        Ok(match cx.option(&[("add", IntOp::Add), ("min", IntOp::MinS), ("max", IntOp::MaxS)]) {
            Some(op) if bits == 32 => value.int(op, cx.source(3, B32)?.widen(operation.signed[0])).resize(Type::B32),
            Some(_) => return Err(invalid("a second operation cannot be combined with a merge")),
            None if bits == 32 => value.resize(Type::B32),
            None => value.field(0, bits).shl_by(from) | (cx.source(3, B32)? & !(ones(bits) << from)),
        })
    })
}

pub fn packed<'a>(cx: &mut Lowerer<'a>, count: u32) -> Result<()> {
    let (operation, a, b, bits) = (Operation::take(cx)?, cx.operand(1)?, cx.operand(2)?, 32 / count);
    let ((a, a_selector), (b, b_selector), c) = (source(cx, a)?, source(cx, b)?, cx.source(3, B32)?);
    // The digits of a selector, from the lowest position up.
    let digits = |selector: Option<&str>, first: u32, radix: u32| match selector {
        None => Ok((first..first + count).collect()),
        Some(text) => {
            let digits = text.strip_prefix(if count == 2 { 'h' } else { 'b' }).ok_or_else(|| bad_selector(text))?;
            digits
                .chars()
                .rev()
                .map(|digit| digit.to_digit(radix).ok_or_else(|| bad_selector(text)))
                .collect::<Result<Vec<_>>>()
        }
    };
    let picks = [digits(a_selector, 0, 2 * count)?, digits(b_selector, count, 2 * count)?];
    if picks.iter().any(|pick| pick.len() != count as usize) {
        return Err(invalid(format!("a source's selector needs {count} digits")));
    }
    let accumulates = cx.flag("add");
    finish(cx, |_, mask| {
        let mask = digits(mask, 0, count)?;
        Ok((0..count).filter(|position| mask.contains(position)).fold(c, |merged, position| {
            let [x, y] = [0, 1].map(|side| {
                let pick = picks[side][position as usize];
                if pick < count { a } else { b }.extract(pick % count * bits, bits, operation.signed[side + 1])
            });
            let (value, from) = (operation.apply(x, y, bits), position * bits);
            if accumulates {
                merged + value
            } else {
                (merged & !(ones(bits) << from)) | value.field(0, bits).shl_by(from)
            }
        }))
    })
}

pub fn multiply_add<'a>(cx: &mut Lowerer<'a>) -> Result<()> {
    let (_, a_signed, b_signed) = (is_signed(cx)?, is_signed(cx)?, is_signed(cx)?);
    let mut signed_operand = |index| {
        cx.operand(index).map(|operand| match operand {
            Operand::Minus(inner) => (&**inner, true),
            _ => (operand, false),
        })
    };
    let [(a, a_negated), (b, b_negated), (c, c_negated)] = [signed_operand(1)?, signed_operand(2)?, signed_operand(3)?];
    let product_negated = a_negated != b_negated;
    let is_signed = a_signed || b_signed || product_negated || c_negated;
    let (a, b, c) = (scalar_source(cx, a, a_signed)?, scalar_source(cx, b, b_signed)?, cx.read(c, B32)?);
    let mut product = a * b;
    if is_signed && !a_signed && !b_signed {
        // This keeps the low bits of a product that a signed 64-bit value cannot hold, and it still saturates.
        product = product.is(Cond::LtU, 1 << 60).select(product, (product & ones(60)) | 1 << 60);
    }
    let addend = if c_negated { (!c).widen(is_signed) + 1 } else { c.widen(is_signed).plus(cx.flag("po").into()) };
    let sum = if product_negated { addend - product } else { addend + product };
    let shift = cx.option(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
    let scaled = sum.int(if is_signed { IntOp::ShrS } else { IntOp::ShrU }, shift);
    let value = match cx.flag("sat") {
        true if is_signed => saturate(scaled, 32, true),
        true => scaled.int(IntOp::MinU, ones(32)),
        false => scaled,
    };
    cx.result(B32, value)
}
