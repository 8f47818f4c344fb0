//! Barriers, fences and the exchanges within a warp.

use super::Lowerer;
use super::value::Val;
use crate::helper::{Helper, Reduction};
use crate::ir::{BarrierKind, Collective, Cond, Op, Special, Terminator, Type};
use crate::ptx::Result;
use crate::ptx::types::Ty::*;

pub fn fence(cx: &mut Lowerer) -> Result<()> {
    // There is one proxy, and asynchronous operations complete at once.
    if cx.modifiers.iter().any(|word| word.starts_with("proxy") || *word == "mbarrier_init") {
        return super::control::no_effect(cx);
    }
    cx.is_ordered();
    cx.ignore(&["sc", "gl", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
    cx.ir.emit(Op::Fence, Type::Void, &[]);
    Ok(())
}

pub fn barrier(cx: &mut Lowerer) -> Result<()> {
    let ir = cx.ir;
    if cx.flag("warp") {
        cx.require("sync")?;
        ir.emit(Op::Collective(Collective::Sync), Type::Void, &[cx.source(0, B32)?]);
        return Ok(());
    }
    cx.ignore(&["cta", "aligned"]);
    if cx.flag("cluster") {
        // A cluster is one block. Meeting at the wait is meeting after every arrival.
        cx.is_ordered();
        if cx.choice(&[("arrive", false), ("wait", true)])? {
            ir.emit(Op::Barrier(BarrierKind::Wait), Type::Void, &[ir.word(0), ir.word(0)]);
        }
        return Ok(());
    }
    let kind =
        cx.choice(&[("sync", BarrierKind::Wait), ("arrive", BarrierKind::Arrive), ("red", BarrierKind::Count)])?;
    let first = usize::from(kind == BarrierKind::Count);
    let has_count = kind == BarrierKind::Arrive || cx.operands.len() > 2 * first + 1;
    let (number, threads) = (cx.source(first, U32)?, if has_count { cx.source(first + 1, U32)? } else { ir.word(0) });
    if kind != BarrierKind::Count {
        ir.emit(Op::Barrier(kind), Type::Void, &[number, threads]);
        return Ok(());
    }
    let operand = cx.source(2 + usize::from(has_count), Pred)?;
    let count = |operand| ir.emit(Op::Barrier(kind), Type::B32, &[number, threads, operand]);
    match cx.choice(&[("popc", None), ("and", Some(Cond::Eq)), ("or", Some(Cond::Ne))])? {
        None => cx.ty(&[U32]).and_then(|ty| cx.result(ty, count(operand))),
        Some(test) => {
            let holds = count(if test == Cond::Eq { !operand } else { operand }).is(test, 0);
            cx.ty(&[Pred]).and_then(|ty| cx.result(ty, holds))
        }
    }
}

/// The member mask in operand `index`. The old forms without `.sync` take the lanes that run together.
fn members<'a>(cx: &mut Lowerer<'a>, index: usize) -> Result<Val<'a>> {
    if cx.flag("sync") { cx.source(index, B32) } else { Ok(cx.ir.emit(Op::ActiveMask, Type::B32, &[])) }
}

/// The 32- or 64-bit `value` of another lane.
pub fn shuffled<'a>(members: Val<'a>, value: Val<'a>, lane: Val<'a>) -> Val<'a> {
    let word = |word| value.ir.emit(Op::Collective(Collective::Shuffle), Type::B32, &[members, word, lane]);
    if value.ty() == Type::B64 { value.ir.pack(&value.halves().map(word), 32) } else { word(value) }
}

fn ballot<'a>(members: Val<'a>, operand: Val<'a>) -> Val<'a> {
    members.ir.emit(Op::Collective(Collective::Ballot), Type::B32, &[members, operand])
}

pub fn active_mask(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[B32])?;
    cx.result(ty, cx.ir.emit(Op::ActiveMask, Type::B32, &[]))
}

pub fn shuffle(cx: &mut Lowerer) -> Result<()> {
    let (mode, ty) = (cx.choice(&["up", "down", "bfly", "idx"].map(|mode| (mode, mode)))?, cx.ty(&[B32])?);
    let ([value, b, c], members, lane) = (cx.sources(ty)?, members(cx, 4)?, cx.ir.special(Special::LaneId));
    let (offset, segment) = (b & 31, c.field(8, 5));
    let first = lane & segment;
    let bound = first | (c & 31 & !segment);
    let source = match mode {
        "up" => lane - offset,
        "down" => lane + offset,
        "bfly" => lane ^ offset,
        _ => first | (offset & !segment),
    };
    let in_range = source.is(if mode == "up" { Cond::GeS } else { Cond::LeS }, bound);
    cx.result_and_predicate(ty, shuffled(members, value, in_range.select(source, lane)), in_range)
}

pub fn vote(cx: &mut Lowerer) -> Result<()> {
    let mode = cx.choice(&["all", "any", "uni", "ballot"].map(|mode| (mode, mode)))?;
    let ty = cx.ty(if mode == "ballot" { &[B32] } else { &[Pred] })?;
    let (operand, members) = (cx.source(1, Pred)?, members(cx, 2)?);
    let none = |operand| ballot(members, operand).is(Cond::Eq, 0);
    let value = match mode {
        "all" => none(!operand),
        "any" => !none(operand),
        "uni" => none(operand) | none(!operand),
        _ => ballot(members, operand),
    };
    cx.result(ty, value)
}

pub fn match_lanes(cx: &mut Lowerer) -> Result<()> {
    let (wants_all, ty) = (cx.choice(&[("any", false), ("all", true)])?, cx.ty(&[B32, B64])?);
    let (value, members) = (cx.source(1, ty)?.resize(Type::B64), members(cx, 2)?);
    let results = cx.ir.collective(Helper::Match, members, &[value]);
    let (alike, present) = (results[0], results[1]);
    if !wants_all {
        return cx.result(B32, alike);
    }
    let all_alike = alike.is(Cond::Eq, present);
    cx.result_and_predicate(B32, all_alike.select(alike, alike.like(0)), all_alike)
}

pub fn reduce(cx: &mut Lowerer) -> Result<()> {
    use Reduction::*;
    let ty = cx.ty(&[U32, S32, B32])?;
    let reduction = match ty {
        U32 => cx.choice(&[("add", Add), ("min", MinUnsigned), ("max", MaxUnsigned)])?,
        S32 => cx.choice(&[("add", Add), ("min", MinSigned), ("max", MaxSigned)])?,
        _ => cx.choice(&[("and", And), ("or", Or), ("xor", Xor)])?,
    };
    let (value, members) = (cx.source(1, ty)?, members(cx, 2)?);
    cx.result(ty, cx.ir.collective(Helper::Reduce(reduction), members, &[value])[0])
}

pub fn elect(cx: &mut Lowerer) -> Result<()> {
    let present = ballot(members(cx, 1)?, cx.ir.truth(true));
    let lowest = (!present & (present - 1)).unary(Op::CountOnes, Type::B32);
    cx.result_and_predicate(B32, lowest, lowest.is(Cond::Eq, cx.ir.special(Special::LaneId)))
}

impl Lowerer<'_> {
    /// Where warps are shuffled, has each wait for a random number of the scheduler's rounds.
    pub fn let_others_go_first(&mut self) {
        let (Some(turns), ir) = (self.turns, self.ir) else { return };
        let (again, done) = (ir.new_block(), ir.new_block());
        ir.end(Terminator::Jump(again), again);
        ir.set(turns, ir.get(turns) + 1);
        let goes = ir.helper(Helper::Turn, &[ir.get(turns)])[0].is(Cond::Ne, 0);
        ir.end(Terminator::Branch(goes.id, done, again), done);
    }
}
