//! Lane-wise operations on one slice of the warp.

use super::Lowering;
use super::values::{Registers, Slice, halves};
use crate::ir::*;
use crate::jit::lir::*;
use Type::{B1, B32, B64};

impl Lowering<'_> {
    /// Whether [`Self::compute`] can do it.
    pub(super) fn has_vector_form(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Int(op) => !op.is_division(),
            Op::Convert(conversion, _) => self.out.target.converts(conversion, inst.ty, self.ty(inst.args[0])),
            Op::CountOnes => false,
            Op::LeadingZeros => self.out.target.has_wide_integers(),
            _ => true,
        }
    }

    /// The one or two registers of the result.
    pub(super) fn compute(&mut self, inst: &Inst, slice: Slice) -> Registers {
        let from = inst.args.last().map_or(inst.ty, |&arg| self.ty(arg));
        let narrows = from == B64 && inst.ty != B64;
        let results: Registers =
            (0..halves(inst.ty).max(halves(from))).map(|half| self.compute_half(inst, slice, half)).collect();
        match inst.op {
            _ if !narrows => results,
            Op::Trunc => [self.out.vector(Lop::Truncate, &results)].into_iter().collect(),
            Op::Convert(..) => [self.out.vector(Lop::Concat, &results)].into_iter().collect(),
            _ => [self.out.mask(Lop::MaskConcat, &results)].into_iter().collect(),
        }
    }

    fn compute_half(&mut self, inst: &Inst, slice: Slice, half: usize) -> Operand {
        let (args, ty) = (&inst.args, inst.ty);
        let op = match inst.op {
            Op::Special(Special::ThreadId(axis)) => {
                let ((at, pointer), Slice::Number(slice)) = (self.thread_id_address(axis), slice) else {
                    unreachable!("it varies")
                };
                let at = at.plus((slice * self.out.target.vector_bytes()) as i64);
                return self
                    .out
                    .here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[pointer, Operand::ALL])
                    .into();
            }
            Op::Int(op) if ty == B1 => {
                let [a, b] = [args[0], args[1]].map(|arg| self.mask(arg, slice, 0, B32));
                return self.out.mask_int(op, B32, a, b);
            }
            Op::Int(op) => return self.integer(op, inst, slice, half),
            Op::Select => {
                let mask = self.mask(args[0], slice, half, ty);
                let [yes, no] = [args[1], args[2]].map(|arg| self.vector(arg, slice, half));
                return self.out.select(ty, mask, yes, no);
            }
            Op::Sext | Op::Zext => {
                let narrow = self.vector(args[0], slice, 0);
                return self.extend(inst.op == Op::Sext, narrow, half);
            }
            Op::Trunc => return self.vector(args[0], slice, half),
            Op::Convert(conversion, mode) => {
                let from = self.ty(args[0]);
                let source = self.vector(args[0], slice, if from == B64 { half } else { 0 });
                let source = if from == B64 { source } else { self.half(source, half) };
                return self.out.vector(Lop::Convert(conversion, mode, ty, from), &[source]);
            }
            Op::LeadingZeros => Lop::VectorLeadingZeros,
            Op::Compare(cond) => {
                let compared = self.ty(args[0]);
                // Signed comparisons are what every target has.
                let small = args.iter().all(|&arg| self.shapes.facts[arg].is_nonnegative(compared));
                Lop::VectorCompare(if small { cond.signed() } else { cond }, compared)
            }
            Op::Float(op, mode) => Lop::Float(op, mode, ty),
            Op::FloatCompare(cond, denormals) => Lop::FloatCompare(cond, denormals, self.ty(args[0])),
            op => unreachable!("{op:?} is not lane-wise"),
        };
        let operands: Registers = args.iter().map(|&arg| self.vector(arg, slice, half)).collect();
        if ty == B1 { self.out.mask(op, &operands) } else { self.out.vector(op, &operands) }
    }

    fn integer(&mut self, op: IntOp, inst: &Inst, slice: Slice, half: usize) -> Operand {
        let (ty, [a, b]) = (inst.ty, [inst.args[0], inst.args[1]]);
        if let Some((source, amount)) = self.rotation(op, a, b).or_else(|| self.rotation(op, b, a)) {
            let source = self.vector(source, slice, half);
            return self.out.vector(Lop::VectorRotateRight(ty), &[source, Operand::Imm(amount as i64)]);
        }
        let left = self.vector(a, slice, half);
        let right = match self.function.constant(b) {
            Some(amount) if op.is_shift() => Operand::Imm(amount as i64),
            _ if op.is_shift() && ty == B64 => {
                let amounts = self.vector(b, slice, 0);
                self.extend(false, amounts, half)
            }
            _ => self.vector(b, slice, half),
        };
        let fits = |signed: bool, value: Value| match self.function.insts[value].op {
            Op::Sext => signed,
            Op::Const(bits) if signed => i32::try_from(bits as i64).is_ok(),
            _ => self.shapes.facts[value].max <= u64::from(u32::MAX) >> u32::from(signed),
        };
        match [false, true]
            .into_iter()
            .find(|&signed| (op, ty) == (IntOp::Mul, B64) && fits(signed, a) && fits(signed, b))
        {
            Some(signed) => self.out.vector(Lop::MulWide(signed), &[left, right]),
            None => self.out.vector_int(op, ty, left, right),
        }
    }

    /// Matches `x << (width - n) | x >> n`.
    fn rotation(&self, op: IntOp, left: Value, right: Value) -> Option<(Value, u64)> {
        let (left, right) = (&self.function.insts[left], &self.function.insts[right]);
        let shifts =
            (left.op, right.op) == (Op::Int(IntOp::Shl), Op::Int(IntOp::ShrU)) && left.args[0] == right.args[0];
        if !shifts || !matches!(op, IntOp::Add | IntOp::Or | IntOp::Xor) {
            return None;
        }
        let amount = self.function.constant(right.args[1])?;
        (self.function.constant(left.args[1])? + amount == left.ty.bits().into()).then_some((left.args[0], amount))
    }
}
