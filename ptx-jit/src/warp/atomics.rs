//! Atomics on shared memory. Only one CPU thread can reach it, so they are plain updates, lane after lane.

use super::Lowering;
use super::serial::{argument_table as table, result_table};
use super::span::space_start;
use super::values::{Registers, halves};
use crate::ir::*;
use crate::jit::lir::*;
use IntOp::*;
use Type::{B32, B64};

pub fn is_inline(op: AtomicOp, access: Access) -> bool {
    access.space == Space::Shared && access.size >= 4 && !matches!(op, AtomicOp::Increment | AtomicOp::Decrement)
}

impl Lowering<'_> {
    /// Takes checked addresses, and gives registers as `take_results` does.
    pub(super) fn shared_atomic(
        &mut self,
        value: Value,
        inst: &Inst,
        op: AtomicOp,
        addresses: &[Operand],
    ) -> Registers {
        let ty = inst.ty;
        let (size, is_used) = (4 * halves(ty) as u8, self.is_used[value]);
        self.store_vectors(table(0), addresses);
        let operand = |(number, &arg): (usize, &Value)| match self.shapes.of[arg].is_uniform() {
            true => Ok(self.scalar(arg)),
            false => {
                let parts = self.parts(arg);
                self.store_vectors(table(number), &parts);
                Err(table(number))
            }
        };
        let operands: Vec<_> = inst.args.iter().enumerate().skip(1).map(operand).collect();
        self.for_each_lane(|this, word, further| {
            let element = this.out.int(Shl, B32, word, Operand::Imm(i64::from(ty == B64)));
            let skipped = further * i64::from(size);
            let address = this.out.load(table(0).plus(4 * further), 4, word);
            let mut load = |at: At| this.out.load(at.plus(skipped), size, element);
            let given: Registers = operands.iter().copied().map(|operand| operand.unwrap_or_else(&mut load)).collect();
            let old = this.out.load(space_start(Space::Shared), size, address);
            let new = this.updated(op, ty, old, &given);
            this.out.store(space_start(Space::Shared), size, address, new);
            if is_used {
                this.out.store(result_table(0).plus(skipped), size, element, old);
            }
        });
        self.load_table(result_table(0), ty)
    }

    fn updated(&mut self, op: AtomicOp, ty: Type, old: Operand, given: &[Operand]) -> Operand {
        match op {
            AtomicOp::Int(op) => self.out.int(op, ty, old, given[0]),
            AtomicOp::FloatAdd(denormals) => {
                let terms = [old, given[0]].map(|term| self.out.splat(ty, term));
                let sum = self
                    .out
                    .vector(Lop::Float(FloatOp::Add, FloatMode { denormals, ..Default::default() }, ty), &terms);
                self.out.scalar(Lop::First(ty), &[sum])
            }
            AtomicOp::CompareExchange => self.out.scalar(Lop::SelectIf(Cond::Eq, ty), &[old, given[0], given[1], old]),
            _ => given[0],
        }
    }
}
