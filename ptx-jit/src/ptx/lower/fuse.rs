//! Fuses a product into a sum where neither names a rounding, as a GPU's compiler does.
//!
//! A product with any other use stays rounded: CUDA's `powf` takes such a product apart to find its error.

use crate::ir::{FloatOp, Function, Inst, IntOp, Op, Table, Value};
use rustc_hash::FxHashSet;

/// `loose` holds the products, sums and differences that name no rounding.
pub fn fuse_products(function: &mut Function, loose: &FxHashSet<Value>) {
    let mut is_read = Table::filled(function.vars.len(), false);
    for inst in function.insts.values() {
        if let Op::GetVar(var) = inst.op {
            is_read[var] = true;
        }
    }
    let mut uses = Table::filled(function.insts.len(), 0);
    let users = function.insts.values().filter(|inst| !matches!(inst.op, Op::SetVar(var) if !is_read[var]));
    let returned = function.blocks.values().flat_map(|block| block.terminator.args());
    users.flat_map(|inst| &inst.args).chain(returned).for_each(|&arg| uses[arg] += 1);
    let is_free = |value: Value| loose.contains(&value) && uses[value] == 1;
    for block in function.blocks.keys() {
        let mut insts = Vec::new();
        for value in std::mem::take(&mut function.blocks[block].insts) {
            if let Inst { op: Op::Float(op @ (FloatOp::Add | FloatOp::Sub), mode), ty, ref args, .. } =
                function.insts[value]
                && loose.contains(&value)
                && let Some(side) =
                    args.iter().position(|&arg| is_free(arg) && function.insts[arg].op == Op::Float(FloatOp::Mul, mode))
            {
                let factors = &function.insts[args[side]].args;
                let mut operands = [factors[0], factors[1], args[1 - side]];
                if op == FloatOp::Sub {
                    let subtracted = &mut operands[2 - side];
                    let sign = function.make(Op::Const(1 << (ty.bits() - 1)), ty, &[]);
                    *subtracted = function.make(Op::Int(IntOp::Xor), ty, &[*subtracted, sign]);
                    insts.extend([sign, *subtracted]);
                }
                let sum = &mut function.insts[value];
                (sum.op, sum.args) = (Op::Float(FloatOp::Fma, mode), operands[..].into());
            }
            insts.push(value);
        }
        function.blocks[block].insts = insts;
    }
}
