//! `mbarrier` and the asynchronous copies. A copy completes at once, so waiting for one takes no time.

use super::memory::{Pointer, ir_space};
use super::value::Val;
use super::{Lowerer, control};
use crate::helper::{Helper, mbarrier::*};
use crate::ir::{Cond, IntOp, Order, Space, Special, Type};
use crate::ptx::body::Operand;
use crate::ptx::types::Ty::*;
use crate::ptx::{Result, invalid};

const ALL_BYTES: u32 = 0xffff;
const COMPLETES_ON_MBARRIER: &str = "mbarrier::complete_tx::bytes";

impl<'a> Lowerer<'a> {
    /// Operand `index`, a shared or generic address of shared memory, as a shared one.
    pub fn shared_pointer(&mut self, index: usize, space: Space) -> Result<Pointer<'a>> {
        let address = match space {
            Space::Shared => self.pointer(index, space)?.address,
            Space::Generic => self.pointer(index, space)?.address - self.ir.special(Special::SharedBase),
            _ => return Err(invalid(format!("`{}` works on shared memory only", self.opcode))),
        };
        Ok(Pointer { space: Space::Shared, address: address.resize(Type::B32) })
    }
}

/// Gives the object's old state.
fn update<'a>(object: Pointer<'a>, arrivals: Val<'a>, drops: Val<'a>, bytes: Val<'a>) -> Val<'a> {
    bytes.ir.pack(&bytes.ir.helper(Helper::Arrive, &[object.address, arrivals, drops, bytes]), 32)
}

fn expect_bytes<'a>(object: Pointer<'a>, bytes: Val<'a>) {
    update(object, bytes.like(0), bytes.like(0), bytes);
}

pub fn mbarrier(cx: &mut Lowerer) -> Result<()> {
    cx.is_ordered();
    let (space, ty, ir) = (ir_space(cx.state_space()), cx.ty(&[B64])?, cx.ir);
    if let Some(drops) = cx.option(&[("arrive", false), ("arrive_drop", true)]) {
        cx.flag("noComplete");
        let (object, zero) = (cx.shared_pointer(1, space)?, ir.word(0));
        let operand = if cx.operands.len() > 2 { cx.source(2, U32)? } else { ir.word(1) };
        let (count, bytes) = if cx.flag("expect_tx") { (ir.word(1), operand) } else { (operand, zero) };
        return cx.result(ty, update(object, count, if drops { count } else { zero }, bytes));
    }
    if cx.any_of(&["test_wait", "try_wait"]) {
        let state = cx.shared_pointer(1, space)?.load(8, 1, Order::Ordered)[0];
        let phase = if cx.flag("parity") { cx.source(2, U32)? & 1 } else { cx.source(2, ty)?.field(PHASE_SHIFT, 1) };
        if cx.operands.len() > 3 {
            cx.source(3, U32)?;
        }
        return cx.result(Pred, state.field(PHASE_SHIFT, 1).is(Cond::Ne, phase));
    }
    if cx.flag("pending_count") {
        let token = cx.source(1, ty)?;
        return cx.result(U32, token.field(PENDING_SHIFT, COUNT_BITS));
    }
    let object = cx.shared_pointer(0, space)?;
    match cx.choice(&["init", "inval", "expect_tx", "complete_tx"].map(|name| (name, name)))? {
        "init" => {
            let count = cx.source(1, U32)?.field(0, COUNT_BITS).widen(false);
            object.store(8, Order::Ordered, &[count.shl_by(PENDING_SHIFT) | count.shl_by(EXPECTED_SHIFT)]);
        }
        "inval" => object.store(8, Order::Ordered, &[ir.constant(Type::B64, 0)]),
        "expect_tx" => expect_bytes(object, cx.source(1, U32)?),
        _ => expect_bytes(object, -cx.source(1, U32)?),
    }
    Ok(())
}

fn copy_bytes<'a>(to: Pointer<'a>, from: Pointer<'a>, align: u32, [start, end, mask]: [Val<'a>; 3]) {
    end.ir.helper(Helper::Copy { align: align as u8 }, &[to.generic(), from.generic(), start, end, mask]);
}

pub fn copy(cx: &mut Lowerer) -> Result<()> {
    cx.require("async")?;
    if cx.any_of(&["commit_group", "wait_group", "wait_all", "prefetch"]) {
        return control::no_effect(cx);
    }
    if let Some(kind) = cx.option(&["tensor", "reduce"].map(|name| (name, name))) {
        return Err(invalid(format!("`.{kind}` copies are not supported; build for a target up to compute_89")));
    }
    if cx.flag("bulk") {
        return copy_bulk(cx);
    }
    if !cx.flag("mbarrier") {
        return copy_small(cx);
    }
    cx.require("arrive")?;
    let (space, _, zero) = (ir_space(cx.state_space()), cx.ty(&[B64])?, cx.ir.word(0));
    let object = cx.shared_pointer(0, space)?;
    // Without `.noinc`, the arrival only takes back the count that it adds.
    if cx.flag("noinc") {
        update(object, zero.like(1), zero, zero);
    }
    Ok(())
}

fn copy_small<'a>(cx: &mut Lowerer<'a>) -> Result<()> {
    cx.any_of(&["ca", "cg"]);
    let spaces = [cx.state_space(), cx.state_space()].map(ir_space);
    let size = cx.immediate(2)?;
    if spaces != [Space::Shared, Space::Generic] || !matches!(size, 4 | 8 | 16) {
        return Err(invalid("`cp.async` copies 4, 8 or 16 bytes from global to shared memory"));
    }
    let last = cx.operands.get(3).map(|operand| cx.register(operand)).transpose()?;
    let is_policy =
        cx.modifiers.contains(&"L2::cache_hint") && last.flatten().is_some_and(|register| register.ty.bits() == 64);
    let has_length = last.is_some() && !is_policy;
    cx.ignore_cache_hints(3 + usize::from(has_length))?;
    let words = size as usize / 4;
    let whole = |cx: &mut Lowerer<'a>| {
        let data = cx.pointer(1, Space::Generic)?.load(4, words, Order::Weak);
        cx.pointer(0, Space::Shared).map(|to| to.store(4, Order::Weak, &data))
    };
    if !has_length {
        return whole(cx);
    }
    let is_predicate =
        last.flatten().is_some_and(|register| register.ty == Pred) || matches!(cx.operands[3], Operand::Not(_));
    let length = if is_predicate { cx.source(3, Pred)?.select(0, cx.ir.word(size as u32)) } else { cx.source(3, U32)? };
    if length.as_constant() == Some(size) {
        return whole(cx);
    }
    let (is_whole, length, ir) = (length.is(Cond::GeU, size), cx.ir.keep(length), cx.ir);
    let partial = |cx: &mut Lowerer<'a>| {
        let (to, from) = (cx.pointer(0, Space::Shared)?, cx.pointer(1, Space::Generic)?);
        copy_bytes(to, from, size as u32, [ir.word(0), ir.get(length), ir.word(ALL_BYTES)]);
        Ok(())
    };
    cx.choose(is_whole, whole, |cx| {
        cx.pointer(0, Space::Shared)?.store(4, Order::Weak, &vec![ir.word(0); words]);
        if is_predicate { Ok(()) } else { cx.choose(ir.get(length).is(Cond::Ne, 0), partial, |_| Ok(())) }
    })
}

fn copy_bulk(cx: &mut Lowerer) -> Result<()> {
    let [to_space, from_space] = [cx.state_space(), cx.state_space()].map(ir_space);
    let (to, from, size, ir) = (cx.pointer(0, to_space)?, cx.pointer(1, from_space)?, cx.source(2, U32)?, cx.ir);
    let mut range = [ir.word(0), size, ir.word(ALL_BYTES)];
    let mut indices = 3..;
    if cx.flag("ignore_oob") {
        (range[0], range[1]) = (cx.source(3, U32)?, size - cx.source(4, U32)?.int(IntOp::MinU, size));
        indices = 5..;
    }
    // These modifiers each bring an operand.
    let mut next = |cx: &mut Lowerer, modifier| cx.flag(modifier).then(|| indices.next()).flatten();
    let object = next(cx, COMPLETES_ON_MBARRIER).map(|index| cx.shared_pointer(index, Space::Shared)).transpose()?;
    next(cx, "multicast::cluster").map(|index| cx.source(index, B16)).transpose()?;
    let policy = next(cx, "L2::cache_hint").filter(|&index| index < cx.operands.len());
    policy.map(|index| cx.source(index, B64)).transpose()?;
    if let Some(index) = next(cx, "cp_mask") {
        range[2] = cx.source(index, B16)?;
    }
    cx.flag("weak");
    copy_bytes(to, from, 16, range);
    match object {
        Some(object) => expect_bytes(object, -size),
        None => cx.require("bulk_group")?,
    }
    Ok(())
}

pub fn copy_tensor_map(cx: &mut Lowerer) -> Result<()> {
    cx.require("cp_fenceproxy")?;
    cx.is_ordered();
    cx.ignore(&["global", "shared::cta", "tensormap::generic", "sync", "aligned"]);
    let (to, from, size) = (cx.pointer(0, Space::Generic)?, cx.pointer(1, Space::Shared)?, cx.source(2, U32)?);
    copy_bytes(to, from, 16, [size.like(0), size, cx.ir.word(ALL_BYTES)]);
    Ok(())
}

/// A request to cancel another block always fails, as it may on a GPU. The response is all zeros.
pub fn launch_control(cx: &mut Lowerer) -> Result<()> {
    let zero = cx.ir.word(0);
    if cx.choice(&[("try_cancel", true), ("query_cancel", false)])? {
        cx.ignore(&["async", COMPLETES_ON_MBARRIER, "multicast::cluster::all", "b128"]);
        let space = ir_space(cx.state_space());
        cx.shared_pointer(0, space)?.store(4, Order::Ordered, &[zero; 4]);
        expect_bytes(cx.shared_pointer(1, space)?, -zero.like(16));
        return Ok(());
    }
    let response = cx.vector_source(1, B64, 2)?;
    cx.ignore(&["pred", "b32", "b128"]);
    if cx.flag("is_canceled") {
        return cx.result(Pred, response[0].is(Cond::Ne, 0));
    }
    cx.take(|word| word.starts_with("get_first_ctaid").then_some(())).ok_or_else(|| invalid("the query is unknown"))?;
    let count = cx.vector();
    cx.vector_result(B32, &vec![zero; count])
}
