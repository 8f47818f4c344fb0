//! Logic, shifts and bit fields.

use super::Lowerer;
use super::value::Val;
use crate::helper::Helper;
use crate::ir::{Cond, IntOp, Op, Type};
use crate::ptx::Result;
use crate::ptx::types::Ty::*;

pub fn logic(cx: &mut Lowerer, op: IntOp) -> Result<()> {
    let ty = cx.ty(&[Pred, B16, B32, B64])?;
    let [a, b] = cx.sources(ty)?;
    cx.result(ty, a.int(op, b))
}

pub fn not(cx: &mut Lowerer) -> Result<()> {
    let is_logical = cx.opcode == "cnot";
    let ty = cx.ty(&[Pred, B16, B32, B64][usize::from(is_logical)..])?;
    let [a] = cx.sources(ty)?;
    cx.result(ty, if is_logical { a.is(Cond::Eq, 0).count(a.ty()) } else { !a })
}

/// The function of `inputs` with this truth table, whose highest bit is for all ones.
fn truth_table<'a>(table: u64, first: Val<'a>, rest: &[Val<'a>]) -> Val<'a> {
    let half = 1 << rest.len();
    let all = (1u64 << half) - 1;
    let (high, low) = (table >> half & all, table & all);
    let of = |table| match rest.split_first() {
        Some((&next, rest)) => truth_table(table, next, rest),
        None => first.like(table * u64::MAX),
    };
    match (high, low) {
        _ if high == low => of(low),
        (_, 0) if high == all => first,
        (0, _) if low == all => !first,
        (_, 0) => first & of(high),
        (0, _) => !first & of(low),
        _ if high == all => first | of(low),
        _ if low == all => !first | of(high),
        _ if high ^ low == all => first ^ of(low),
        _ => of(low) ^ (first & of(high ^ low)),
    }
}

pub fn look_up_table(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32])?;
    let [a, b, c] = cx.sources(ty)?;
    let value = truth_table(cx.immediate(4)?, a, &[b, c]);
    match cx.option(&[("and", IntOp::And), ("or", IntOp::Or)]) {
        Some(op) => {
            let predicate = value.is(Cond::Ne, 0).int(op, cx.source(5, Pred)?);
            cx.result_and_predicate(ty, value, predicate)
        }
        None => cx.result(ty, value),
    }
}

pub fn shift(cx: &mut Lowerer) -> Result<()> {
    let is_left = cx.opcode == "shl";
    let ty = cx.ty(if is_left { &[B16, B32, B64] } else { &[B16, B32, B64, U16, U32, U64, S16, S32, S64] })?;
    let right = if ty.is_signed() { IntOp::ShrS } else { IntOp::ShrU };
    let value = cx.extended_source(1, ty)?.int(if is_left { IntOp::Shl } else { right }, cx.source(2, U32)?);
    cx.result(ty, value)
}

/// A bit count under `.clamp` or `.wrap`.
pub fn bit_count<'a>(clamps: bool, count: Val<'a>) -> Val<'a> {
    if clamps { count.int(IntOp::MinU, 32) } else { count & 31 }
}

pub fn clamps(cx: &mut Lowerer) -> Result<bool> {
    cx.choice(&[("clamp", true), ("wrap", false)])
}

pub fn funnel_shift(cx: &mut Lowerer) -> Result<()> {
    let (is_left, clamps, ty) = (cx.choice(&[("l", true), ("r", false)])?, clamps(cx)?, cx.ty(&[B32])?);
    let [low, high, amount] = cx.sources(ty)?;
    let amount = bit_count(clamps, amount);
    let rest = amount.like(32) - amount;
    cx.result(ty, if is_left { (high << amount) | (low >> rest) } else { (high << rest) | (low >> amount) })
}

pub fn leading_zeros(value: Val) -> Val {
    if value.ty() == Type::B32 {
        return value.unary(Op::LeadingZeros, Type::B32);
    }
    let [low, high] = value.halves();
    high.is(Cond::Eq, 0).select(leading_zeros(low) + 32, leading_zeros(high))
}

pub fn count(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32, B64])?;
    let [a] = cx.sources(ty)?;
    let count = match (cx.opcode, ty) {
        ("clz", _) => leading_zeros(a),
        (_, B32) => a.unary(Op::CountOnes, Type::B32),
        _ => a.field(0, 32).unary(Op::CountOnes, Type::B32) + a.field(32, 32).unary(Op::CountOnes, Type::B32),
    };
    cx.result(U32, count)
}

pub fn find_highest(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[U32, U64, S32, S64])?;
    let ([a], top) = (cx.sources(ty)?, u64::from(ty.bits() - 1));
    let zeros = leading_zeros(if ty.is_signed() { a ^ a.sar(top) } else { a });
    let shifts = cx.flag("shiftamt");
    cx.result(U32, if shifts { zeros.is(Cond::GtU, top).select(u64::MAX, zeros) } else { zeros.like(top) - zeros })
}

pub fn find_nth(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32])?;
    let sources = cx.sources::<3>(ty)?;
    cx.result(ty, cx.ir.helper(Helper::FindNthSet, &sources)[0])
}

pub fn reverse(cx: &mut Lowerer) -> Result<()> {
    fn word(value: Val) -> Val {
        let steps = [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f), (8, 0x00ff_00ff), (16, 0xffff)];
        steps.into_iter().fold(value, |x, (by, mask): (u64, u64)| ((x >> by) & mask) | ((x & mask) << by))
    }
    let ty = cx.ty(&[B32, B64])?;
    let [a] = cx.sources(ty)?;
    cx.result(ty, if ty == B32 { word(a) } else { cx.ir.pack(&[word(a.field(32, 32)), word(a.field(0, 32))], 32) })
}

/// The lowest `length` bits, in the type of `like`.
fn low_bits<'a>(like: Val<'a>, length: Val<'a>) -> Val<'a> {
    !(like.like(u64::MAX) << length)
}

fn extract_field<'a>(value: Val<'a>, from: Val<'a>, length: Val<'a>, is_signed: bool) -> Val<'a> {
    if !is_signed {
        return (value >> from) & low_bits(value, length);
    }
    let width = u64::from(value.ty().bits());
    let above = length.like(width) - length.int(IntOp::MinU, width);
    (value.sar(from) << above).sar(above)
}

pub fn extract(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[U32, U64, S32, S64])?;
    let (a, from, length) = (cx.source(1, ty)?, cx.source(2, U32)? & 0xff, cx.source(3, U32)? & 0xff);
    cx.result(ty, extract_field(a, from, length, ty.is_signed()))
}

pub fn insert(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32, B64])?;
    let ([part, whole], from, length) = (cx.sources(ty)?, cx.source(3, U32)? & 0xff, cx.source(4, U32)? & 0xff);
    let mask = low_bits(whole, length) << from;
    cx.result(ty, (whole & !mask) | ((part << from) & mask))
}

pub fn extend(cx: &mut Lowerer) -> Result<()> {
    let (clamps, ty) = (clamps(cx)?, cx.ty(&[U32, S32])?);
    let [a, length] = cx.sources(ty)?;
    cx.result(ty, extract_field(a, a.like(0), bit_count(clamps, length), ty.is_signed()))
}

pub fn make_mask(cx: &mut Lowerer) -> Result<()> {
    let (clamps, ty) = (clamps(cx)?, cx.ty(&[B32])?);
    let [from, length] = cx.sources(ty)?.map(|count| bit_count(clamps, count));
    cx.result(ty, low_bits(from, length) << from)
}

/// For each mode, the plain selector that each value of its two-bit selector stands for.
const PERMUTE_MODES: [(&str, [u64; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

/// Bytes that come from one source and move the same distance share a shift and a mask.
fn permute_by_constant(sources: [Val; 2], selector: u64) -> Val {
    let mut moves = [[0u64; 7]; 2];
    let mut parts = Vec::new();
    for to in 0..4 {
        let digit = (selector >> (4 * to)) as usize;
        let (source, from) = (digit >> 2 & 1, digit & 3);
        if digit & 8 == 0 {
            moves[source][3 + to - from] |= 0xff << (8 * to);
        } else {
            parts.push(sources[source].extract(8 * from as u32 + 7, 1, true) & (0xff << (8 * to)));
        }
    }
    for (source, masks) in sources.into_iter().zip(moves) {
        for (left, mask) in (-3i64..).zip(masks).filter(|&(_, mask)| mask != 0) {
            let distance = 8 * left.unsigned_abs();
            parts.push(if left < 0 { source >> distance } else { source.shl_by(distance as u32) } & mask);
        }
    }
    parts[1..].iter().fold(parts[0], |all, &part| all | part)
}

pub fn permute(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32])?;
    let [a, b, mut selector] = cx.sources(ty)?;
    if let Some(table) = cx.option(&PERMUTE_MODES) {
        selector = match selector.as_constant() {
            Some(index) => a.like(table[index as usize & 3]),
            None => {
                let pairs =
                    (selector & 2).is(Cond::Eq, 0).select(table[0] | table[1] << 16, a.like(table[2] | table[3] << 16));
                pairs >> ((selector & 1) << 4)
            }
        };
    }
    if let Some(selector) = selector.as_constant() {
        return cx.result(ty, permute_by_constant([a, b], selector));
    }
    let bytes = [0, 4, 8, 12].map(|from| {
        let digit = selector.field(from, 4);
        let shifted = (digit & 4).is(Cond::Eq, 0).select(a, b) >> ((digit & 3) << 3);
        digit.is(Cond::LtU, 8).select(shifted, shifted.extract(7, 1, true)) & 0xff
    });
    cx.result(ty, cx.ir.pack(&bytes, 8))
}
