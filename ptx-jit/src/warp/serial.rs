//! Scalar loops over the lanes of a gang. Values reach them through tables in the context's rows.

use super::Lowering;
use super::builder::Test;
use super::services::{argument_row, result_row};
use super::span::space_start;
use super::values::{Registers, halves};
use crate::ir::*;
use crate::jit::lir::*;
use crate::runtime::TABLE_ROWS;
use IntOp::*;
use Type::{B32, B64};

/// The lanes in one turn of the loop for a whole gang.
const UNROLLED: i64 = 8;

pub fn argument_table(number: usize) -> At {
    argument_row(TABLE_ROWS * number)
}

pub fn result_table(number: usize) -> At {
    result_row(TABLE_ROWS * number)
}

impl Lowering<'_> {
    pub(super) fn load_table(&mut self, table: At, ty: Type) -> Registers {
        let bytes = self.out.target.vector_bytes();
        let load = |part: usize| {
            let elements = Elements { at: table.plus((part * bytes) as i64), size: 4 };
            self.out.here(Class::Vector, Lop::VectorLoad(elements), &[Operand::ZERO, Operand::ALL]).into()
        };
        (0..self.shapes.lanes * 4 * halves(ty) / bytes).map(load).collect()
    }

    /// Holds if so few lanes are active that a loop over them beats gathers, whose time does not depend on their masks.
    pub(super) fn is_sparse(&mut self) -> Test {
        let count = self.out.scalar(Lop::CountOnes, &[self.active]);
        Test(Cond::LeU, B32, count, Operand::Imm(self.out.lanes as i64 / 4))
    }

    /// Does a checked access with 32-bit indices, and gives registers as `take_results` does.
    pub(super) fn access_in_turn(
        &mut self,
        value: Value,
        inst: &Inst,
        access: Access,
        scale: u8,
        base: Operand,
        indices: &[Operand],
    ) -> Registers {
        let (ty, skips) = (access.element_type(), self.used_offsets(value, access));
        let (start, width) = (space_start(access.space), 4 * halves(ty) as u8);
        self.store_vectors(argument_table(0), indices);
        for (number, &element) in inst.args.iter().enumerate().skip(1) {
            let parts = self.parts(element);
            self.store_vectors(argument_table(number), &parts);
        }
        self.for_active_lanes(|this, word, _| {
            let index = this.out.load(argument_table(0), 4, word);
            let index = this.out.scalar(Lop::Sext, &[index]);
            let offset = this.out.int(Shl, B64, index, Operand::Imm(scale.ilog2().into()));
            let (pointer, place) = (
                this.out.int(Add, B64, base, offset),
                this.out.int(Shl, B32, word, Operand::Imm(i64::from(ty == B64))),
            );
            for (number, skip) in (1..inst.args.len()).zip((0..).step_by(access.size.into())) {
                let element = this.out.load(argument_table(number), width, place);
                this.out.store(start.plus(skip), access.size, pointer, element);
            }
            for (number, &skip) in skips.iter().enumerate() {
                let element = this.out.load(start.plus(skip), access.size, pointer);
                this.out.store(result_table(number), width, place, element);
            }
        });
        (0..skips.len()).flat_map(|number| self.load_table(result_table(number), ty)).collect()
    }

    /// Runs `body` for the active lanes in order. A lane is a register with four times its number, plus a constant.
    pub(super) fn for_each_lane(&mut self, body: impl Fn(&mut Self, Operand, i64)) {
        let all = |this: &mut Self| {
            this.repeat(Operand::ZERO, Operand::Imm(4 * this.out.lanes as i64), |this, word| {
                (0..UNROLLED).for_each(|further| body(this, word, further));
                this.out.int(Add, B64, word, Operand::Imm(4 * UNROLLED))
            })
        };
        match self.active {
            _ if self.is_full() => all(self),
            active => self.choose(Test(Cond::Ne, self.out.bits, active, self.out.full()), false, all, |this| {
                this.for_active_lanes(&body)
            }),
        };
    }

    fn for_active_lanes(&mut self, body: impl Fn(&mut Self, Operand, i64)) -> Registers {
        let lanes = self.out.here(Class::Scalar, Lop::Int(Or, self.out.bits), &[self.active, Operand::ZERO]);
        self.repeat(lanes.into(), Operand::ZERO, |this, rest| {
            let lane = this.out.scalar(Lop::TrailingZeros, &[rest]);
            let word = this.out.int(Shl, B32, lane, Operand::Imm(2));
            body(this, word, 0);
            let below = this.out.int(Add, B64, rest, Operand::Imm(-1));
            this.out.int(And, B64, rest, below)
        })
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
