//! `atom` and `red`.

use super::memory::{Pointer, ir_space};
use super::value::{IEEE, Val, Vals};
use super::{Lowerer, half};
use crate::helper::{Helper, WideAtomic};
use crate::ir::{AtomicOp, Cond, Denormals, FloatOp, IntOp, Op, Order, Rounding, Space, Terminator};
use crate::ptx::Result;
use crate::ptx::declaration::StateSpace;
use crate::ptx::types::Ty::{self, *};

#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Native(AtomicOp),
    /// On each half of an `.f16`, `.bf16` or a pair of them.
    Halves(FloatOp),
}

/// Takes the operation and its type.
pub fn update(cx: &mut Lowerer) -> Result<(Update, Ty)> {
    let names = ["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"];
    let name = cx.choice(&names.map(|name| (name, name)))?;
    let ty = cx.ty(match name {
        "add" => &[U32, S32, U64, S64, F32, F64, F16, F16x2, Bf16, Bf16x2],
        "min" | "max" => &[U32, S32, U64, S64, F16, F16x2, Bf16, Bf16x2],
        "inc" | "dec" => &[U32],
        "cas" => &[B16, B32, B64, B128],
        "exch" => &[B32, B64, B128],
        _ => &[B32, B64],
    })?;
    let int = |op| Update::Native(AtomicOp::Int(op));
    let update = match name {
        "add" if ty.is_half() => Update::Halves(FloatOp::Add),
        "min" if ty.is_half() => Update::Halves(FloatOp::Min),
        "max" if ty.is_half() => Update::Halves(FloatOp::Max),
        "add" if ty.is_float() => Update::Native(AtomicOp::FloatAdd(Denormals::Keep)),
        "add" => int(IntOp::Add),
        "min" => int(if ty.is_signed() { IntOp::MinS } else { IntOp::MinU }),
        "max" => int(if ty.is_signed() { IntOp::MaxS } else { IntOp::MaxU }),
        "and" => int(IntOp::And),
        "or" => int(IntOp::Or),
        "xor" => int(IntOp::Xor),
        "inc" => Update::Native(AtomicOp::Increment),
        "dec" => Update::Native(AtomicOp::Decrement),
        "exch" => Update::Native(AtomicOp::Exchange),
        _ => Update::Native(AtomicOp::CompareExchange),
    };
    if ty.is_half() {
        cx.flag("noftz");
    }
    Ok((update, ty))
}

fn native<'a>(op: AtomicOp, ty: Ty, at: Pointer<'a>, operands: &[Val<'a>]) -> Val<'a> {
    let op = Op::Atomic(op, at.access(ty.bytes(), 1, Order::Ordered));
    at.address.ir.emit(op, ty.ir(), &[&[at.address], operands].concat())
}

/// A compare-and-swap loop. Values computed before it are lost.
fn on_halves<'a>(op: FloatOp, ty: Ty, at: Pointer<'a>, operand: Val<'a>) -> Val<'a> {
    let (ir, element) = (operand.ir, ty.element());
    let [address, operand, expected] =
        [at.address, operand, at.load(ty.bytes(), 1, Order::Ordered)[0]].map(|x| ir.keep(x));
    let (attempt, done) = (ir.new_block(), ir.new_block());
    ir.end(Terminator::Jump(attempt), attempt);
    let old = ir.get(expected);
    let part = |index| {
        let [a, b] = [old, ir.get(operand)].map(|value| half::widen(value.field(index * 16, 16), element));
        half::narrow(a.float(op, IEEE, &[b]), element, Rounding::Nearest)
    };
    let new = ir.pack(&(0..ty.bits() / 16).map(part).collect::<Vals>(), 16);
    let found = native(AtomicOp::CompareExchange, ty, Pointer { address: ir.get(address), ..at }, &[old, new]);
    ir.set(expected, found);
    ir.end(Terminator::Branch(found.is(Cond::Eq, old).id, done, attempt), done);
    ir.get(expected)
}

impl Update {
    pub fn is_integer_arithmetic(self) -> bool {
        matches!(self, Self::Native(AtomicOp::Int(_)))
    }

    /// Gives the old value. Values computed before it may be lost.
    pub fn apply<'a>(self, ty: Ty, at: Pointer<'a>, operands: &[Val<'a>]) -> Val<'a> {
        match self {
            Self::Native(op) => native(op, ty, at, operands),
            Self::Halves(op) => on_halves(op, ty, at, operands[0]),
        }
    }
}

pub fn atomic(cx: &mut Lowerer) -> Result<()> {
    cx.is_ordered();
    let (state_space, count, (update, ty)) = (cx.state_space(), cx.vector(), update(cx)?);
    let space = ir_space(state_space.filter(|&space| space == StateSpace::Shared));
    // `red` has no destination.
    let first = usize::from(cx.opcode == "atom");
    let operands = first + 1..first + 2 + usize::from(update == Update::Native(AtomicOp::CompareExchange));
    cx.ignore_cache_hints(operands.end)?;
    if !matches!(state_space, None | Some(StateSpace::Global | StateSpace::Shared)) {
        return Err(crate::ptx::invalid("atomics work on global and shared memory only"));
    }
    if ty == B128 {
        let mut args: Vals = [cx.pointer(first, space)?.generic()].into_iter().collect();
        for index in operands.clone() {
            args.extend(cx.vector_source(index, B64, 2)?);
        }
        let kind = if operands.len() == 2 { WideAtomic::CompareExchange } else { WideAtomic::Exchange };
        let old = cx.ir.helper(Helper::WideAtomic(kind), &args);
        return cx.vector_result(B64, &[cx.ir.pack(&old[..2], 32), cx.ir.pack(&old[2..], 32)]);
    }
    let apply = |cx: &mut Lowerer, update: Update| {
        let mut old = Vec::new();
        for element in 0..count {
            let at = cx.pointer(first, space)?.plus(u64::from(ty.bytes()) * element as u64);
            let sources = operands.clone().map(|index| Ok(cx.vector_source(index, ty, count)?[element]));
            let sources = sources.collect::<Result<Vals>>()?;
            old.push(cx.ir.keep(update.apply(ty, at, &sources)));
        }
        let old: Vals = old.into_iter().map(|var| cx.ir.get(var)).collect();
        if first == 1 { cx.vector_result(ty, &old) } else { Ok(()) }
    };
    // Adding an `.f32` flushes denormals in global memory, but not in shared memory.
    let flushing = Update::Native(AtomicOp::FloatAdd(Denormals::Flush));
    match (ty, state_space) {
        (F32, Some(StateSpace::Global)) => apply(cx, flushing),
        (F32, None) => {
            let address = cx.pointer(first, Space::Generic)?.address;
            let is_shared = cx.lies_in(address, StateSpace::Shared);
            cx.choose(is_shared, |cx| apply(cx, update), |cx| apply(cx, flushing))
        }
        _ => apply(cx, update),
    }
}
