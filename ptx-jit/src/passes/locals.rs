//! Lays out local memory.
//!
//! While no generic pointer to it exists, the words of a warp's threads are interleaved, so that one variable of all
//! 32 is a plain vector. Otherwise each thread's memory is contiguous, and a generic pointer is just its address.

use super::{Rewritten, rewrite, tidy};
use crate::WARP_SIZE;
use crate::ir::*;

/// How far to look through sums for the base of local memory.
const DEPTH: u32 = 6;

/// `fixed_size` is the local memory of one thread, unless the launch decides that. Says whether there is any.
pub fn lay_out_locals(function: &mut Function, fixed_size: Option<u32>) -> bool {
    let is_base = |inst: &Inst| inst.op == Op::Special(Special::LocalBase);
    let is_local = |inst: &Inst| inst.op.access().is_some_and(|access| access.space == Space::Local);
    if !function.placed().any(|inst| is_base(inst) || is_local(inst)) {
        return false;
    }
    if function.placed().any(is_base) {
        rewrite(function, address_directly);
        tidy::remove_dead_values(function);
    }
    let escapes = function.placed().any(|inst| is_base(inst) || matches!(inst.op, Op::Atomic(..)) && is_local(inst));
    let thread_base = |builder: &mut Builder| {
        let size = match fixed_size {
            Some(size) => builder.constant(Type::B32, size.into()),
            None => builder.special(Special::LocalSize),
        };
        let lane = builder.special(Special::LaneId);
        let offset = builder.int(IntOp::Mul, lane, size);
        let base = builder.special(Special::WarpLocalBase);
        offset_from(builder, base, offset)
    };
    rewrite(function, |builder, _, inst| {
        if is_base(inst) {
            return thread_base(builder).into();
        }
        let Some(access) = inst.op.access().filter(|access| access.space == Space::Local) else {
            return Rewritten::Same;
        };
        builder.emit(Op::Check(access), Type::Void, &inst.args[..1]);
        if !escapes {
            return interleaved(builder, inst, access);
        }
        let base = thread_base(builder);
        let address = offset_from(builder, base, inst.args[0]);
        readdress(builder, inst, Access { space: Space::Checked, ..access }, address)
    });
    true
}

fn offset_from(builder: &mut Builder, base: Value, offset: Value) -> Value {
    let offset = builder.emit(Op::Sext, Type::B64, &[offset]);
    builder.int(IntOp::Add, base, offset)
}

fn readdress(builder: &mut Builder, inst: &Inst, access: Access, address: Value) -> Rewritten {
    match inst.op {
        Op::Load(_) => return Rewritten::Into(builder.load(access, address)),
        Op::Atomic(op, _) => {
            return builder.emit(Op::Atomic(op, access), inst.ty, &[&[address], &inst.args[1..]].concat()).into();
        }
        _ => builder.store(access, address, &inst.args[1..]),
    }
    Rewritten::Into(Args::new())
}

/// Turns a generic access that plainly goes to local memory into a local one.
fn address_directly(builder: &mut Builder, _: Value, inst: &Inst) -> Rewritten {
    fn offset(builder: &mut Builder, address: Value, depth: u32) -> Option<Value> {
        let Inst { op, args, .. } = builder.function.insts[address].clone();
        match op {
            Op::Special(Special::LocalBase) => Some(builder.constant(Type::B64, 0)),
            Op::Int(IntOp::Add) if depth > 0 => (0..2).find_map(|side| {
                let inner = offset(builder, args[side], depth - 1)?;
                Some(builder.int(IntOp::Add, inner, args[1 - side]))
            }),
            _ => None,
        }
    }
    let Some(access) = inst.op.access().filter(|access| access.space == Space::Generic) else { return Rewritten::Same };
    let Some(offset) = offset(builder, inst.args[0], DEPTH) else { return Rewritten::Same };
    let offset = builder.emit(Op::Trunc, Type::B32, &[offset]);
    readdress(builder, inst, Access { space: Space::Local, ..access }, offset)
}

/// Accesses whole words. Narrow vectors have become single elements by now.
fn interleaved(builder: &mut Builder, inst: &Inst, access: Access) -> Rewritten {
    const WORD: Access = Access { space: Space::Checked, size: 4, count: 1, align: 4, order: Order::Weak };
    let (offset, is_load) = (inst.args[0], matches!(inst.op, Op::Load(_)));
    let aligned = builder.int_imm(IntOp::And, offset, !3);
    let row = builder.int_imm(IntOp::Mul, aligned, WARP_SIZE as u64);
    let lane = builder.special(Special::LaneId);
    let column = builder.int_imm(IntOp::Mul, lane, 4);
    let within = builder.int(IntOp::Add, row, column);
    let base = builder.special(Special::WarpLocalBase);
    let first = offset_from(builder, base, within);
    let mut addresses = (0..).map(|word| word * 4 * WARP_SIZE as u64);
    let mut next = |builder: &mut Builder| builder.int_imm(IntOp::Add, first, addresses.next().unwrap_or_default());
    if access.size < 4 {
        let (byte, field) = (builder.int_imm(IntOp::And, offset, 3), (1 << (8 * access.size)) - 1);
        let shift = builder.int_imm(IntOp::Shl, byte, 3);
        let word = builder.load(WORD, first)[0];
        let old = builder.int(IntOp::ShrU, word, shift);
        if is_load {
            return builder.int_imm(IntOp::And, old, field).into();
        }
        let change = builder.int(IntOp::Xor, old, inst.args[1]);
        let change = builder.int_imm(IntOp::And, change, field);
        let change = builder.int(IntOp::Shl, change, shift);
        let word = builder.int(IntOp::Xor, word, change);
        builder.store(WORD, first, &[word]);
    } else if is_load {
        let mut word = |builder: &mut Builder| {
            let address = next(builder);
            builder.load(WORD, address)[0]
        };
        let element = |_| {
            let low = word(builder);
            if access.size == 4 {
                return low;
            }
            let high = word(builder);
            super::expand::join_words(builder, low, high)
        };
        return Rewritten::Into((0..access.count).map(element).collect());
    } else {
        for &element in &inst.args[1..] {
            let words =
                if access.size == 4 { vec![element] } else { super::expand::split_words(builder, element).to_vec() };
            for word in words {
                let address = next(builder);
                builder.store(WORD, address, &[word]);
            }
        }
    }
    Rewritten::Into(Args::new())
}
