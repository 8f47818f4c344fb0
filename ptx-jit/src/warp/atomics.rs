//! Atomics on shared memory. Only one CPU thread can reach it, so they are plain updates, lane after lane.

use super::Lowering;
use super::builder::Test;
use super::services::{argument_row, result_row};
use super::span::space_start;
use super::values::{Registers, halves};
use crate::ir::*;
use crate::jit::lir::*;
use IntOp::*;
use Type::{B32, B64};

/// The lanes in one turn of the loop for a whole gang.
const UNROLLED: i64 = 8;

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
        // Each table has an element for every lane of the gang.
        let (ty, table) = (inst.ty, |number: usize| argument_row(4 * number));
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
                this.out.store(result_row(0).plus(skipped), size, element, old);
            }
        });
        let load = |part| {
            let at = result_row(0).plus((part * self.out.target.vector_bytes()) as i64);
            self.out
                .here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[Operand::ZERO, Operand::ALL])
                .into()
        };
        (0..self.shapes.lanes * halves(ty) / self.shapes.variant.target.lanes()).map(load).collect()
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

    /// Runs `body` for the active lanes in order. A lane is a register with four times its number, plus a constant.
    fn for_each_lane(&mut self, body: impl Fn(&mut Self, Operand, i64)) {
        let all = |this: &mut Self| {
            this.repeat(Operand::ZERO, Operand::Imm(4 * this.out.lanes as i64), |this, word| {
                (0..UNROLLED).for_each(|further| body(this, word, further));
                this.out.int(Add, B64, word, Operand::Imm(4 * UNROLLED))
            })
        };
        let some = |this: &mut Self| {
            let lanes = this.out.here(Class::Scalar, Lop::Int(Or, this.out.bits), &[this.active, Operand::ZERO]);
            this.repeat(lanes.into(), Operand::ZERO, |this, rest| {
                let lane = this.out.scalar(Lop::TrailingZeros, &[rest]);
                let word = this.out.int(Shl, B32, lane, Operand::Imm(2));
                body(this, word, 0);
                let below = this.out.int(Add, B64, rest, Operand::Imm(-1));
                this.out.int(And, B64, rest, below)
            })
        };
        match self.active {
            Operand::ALL => all(self),
            active => self.choose(Test(Cond::Ne, self.out.bits, active, Operand::ALL), false, all, some),
        };
    }

    /// A loop on one scalar, which runs at least once.
    fn repeat(&mut self, first: Operand, end: Operand, step: impl FnOnce(&mut Self, Operand) -> Operand) -> Registers {
        let ([again, done], current) =
            ([(); 2].map(|()| self.out.new_label()), self.out.new_vreg(Class::Scalar).into());
        self.out.act(Lop::Jump(again), &[first]);
        self.out.act(Lop::Label(again), &[current]);
        self.out.conditional_depth += 1;
        let next = step(self, current);
        self.out.conditional_depth -= 1;
        self.out.branch(Test(Cond::Eq, B64, next, end), done);
        self.out.act(Lop::Jump(again), &[next]);
        self.out.act(Lop::Label(done), &[]);
        Registers::new()
    }
}
