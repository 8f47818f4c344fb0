//! Hands operands to Rust through the context's rows, and takes results back.

use super::Lowering;
use super::shape::Shape;
use super::values::{Registers, Rep, Slice, halves};
use crate::ir::*;
use crate::jit::lir::*;
use crate::jit::site::{Action, Index, Service, WindowForm};
use crate::runtime::access::row_count;
use crate::runtime::{Context, GANG_ROWS, ScalarOperands};
use crate::{Lanes, WARP_SIZE};
use smallvec::SmallVec;
use std::mem::offset_of;

fn row(table: usize, row: usize) -> At {
    At::context(table + row * size_of::<Lanes>())
}

pub fn argument_row(number: usize) -> At {
    row(offset_of!(Context, args), number)
}

pub fn result_row(number: usize) -> At {
    row(offset_of!(Context, results), number)
}

/// A gang's second warp has rows of its own.
pub fn lane_in(row: At, lane: usize) -> At {
    row.plus((lane / WARP_SIZE * GANG_ROWS * size_of::<Lanes>() + lane % WARP_SIZE * 4) as i64)
}

impl Lowering<'_> {
    /// The values that an instruction gives, by number, where they are used.
    pub(super) fn results(&self, value: Value) -> SmallVec<[Option<Value>; 4]> {
        if self.ty(value) != Type::Void {
            return [Some(value)].into_iter().collect();
        }
        let mut results = SmallVec::new();
        for (later, inst) in
            (value.0 + 1..).map(Value).map_while(|later| Some((later, self.function.insts.get(later)?)))
        {
            let Op::Result(index) = inst.op else { break };
            results.resize(usize::from(index), None);
            results.push(Some(later));
        }
        results
    }

    pub(super) fn lower_whole(&mut self, value: Value, inst: &Inst) {
        self.out.line = inst.line;
        match inst.op {
            Op::Load(_) | Op::Store(_) | Op::Check(_) => return self.lower_access(value, inst),
            Op::FirstActive => {
                let scalar = self.any_active_lane(inst.args[0]);
                return self.bind_scalar(value, scalar);
            }
            Op::Fence => self.out.act(Lop::Fence(Fence::Full), &[]),
            Op::Barrier(kind) => self.barrier(value, inst, kind),
            Op::Yield => self.pause(),
            Op::Collective(kind) => self.collective(value, inst, kind),
            Op::Atomic(op, access) => {
                let results = match super::atomics::is_checked_inline(op, access, self.shapes.variant) {
                    true => self.scattered_access(value, inst, access),
                    false => self.memory_service(value, inst, None),
                };
                self.bind_results(value, results);
            }
            Op::Helper(helper) => {
                let results = self.call_helper(value, inst, |rows| Service::Helper(helper, rows));
                self.bind_results(value, results);
                if inst.args.last().is_some_and(|&last| self.ty(last) == Type::B1) {
                    return;
                }
            }
            op => {
                self.pass_values(0, &inst.args);
                self.call(Service::Evaluate { op, ty: inst.ty, from: self.ty(inst.args[0]) });
                let results = self.take_results(value);
                self.bind_results(value, results);
            }
        }
        // What was printed or signalled here must not be lost to a later access's fault.
        self.open_checks.clear();
    }

    /// `service` gets the number of operand rows. If there are guards, the call lies in cold code.
    pub(super) fn call_helper(&mut self, value: Value, inst: &Inst, service: impl FnOnce(u8) -> Service) -> Registers {
        let call = |this: &mut Self| {
            let rows = this.pass_values(0, &inst.args);
            this.call(service(rows as u8));
            this.take_results(value)
        };
        let guards: Args = inst.args.iter().copied().filter(|&arg| self.ty(arg) == Type::B1).collect();
        if guards.is_empty() || guards.iter().any(|&guard| self.function.constant(guard) == Some(1)) {
            return call(self);
        }
        let skip = |this: &mut Self| {
            let count = this.results(value).iter().flatten().count() * this.out.slices();
            Registers::from_elem(this.out.constant(Type::B32, |_| 0), count)
        };
        let mut lanes = Operand::ZERO;
        for guard in guards {
            let bits = self.bits(guard);
            lanes = self.out.sets(IntOp::Or, lanes, bits);
        }
        match self.out.sets(IntOp::And, lanes, self.active) {
            Operand::ZERO => skip(self),
            Operand::Imm(_) => call(self),
            lanes => self.choose(self.out.any(lanes), true, skip, call),
        }
    }

    pub(super) fn call(&mut self, service: Service) {
        let site = self.out.site(service);
        self.call_site(Lop::Call(site));
    }

    pub(super) fn cold_call(&mut self, service: Service) {
        let site = self.out.site(service);
        self.call_site(Lop::ColdCall(site));
    }

    pub(super) fn pass_base(&mut self, base: Operand) {
        let at = At::context(offset_of!(Context, operands) + offset_of!(ScalarOperands, base));
        self.out.store(at, 8, Operand::ZERO, base);
    }

    fn call_site(&mut self, call: Lop) {
        let at = At::context(offset_of!(Context, operands) + offset_of!(ScalarOperands, lanes));
        self.out.store(at, 8, Operand::ZERO, self.active);
        self.out.act(call, &[]);
    }

    pub(super) fn store_vectors(&mut self, at: At, vectors: &[Operand]) {
        for (offset, &vector) in (0..).step_by(self.out.target.vector_bytes()).zip(vectors) {
            self.out.act(
                Lop::VectorStore(Elements { at: at.plus(offset), size: 4 }),
                &[Operand::ZERO, vector, Operand::ALL],
            );
        }
    }

    /// Fills argument rows from `first` on, and gives the number of the next.
    pub(super) fn pass_values(&mut self, first: usize, values: &[Value]) -> usize {
        values.iter().fold(first, |first, &value| {
            let ty = self.ty(value);
            for word in 0..row_count(ty) {
                for slice in 0..self.out.slices() {
                    let vector = self.word(value, slice, word);
                    self.store_vectors(lane_in(argument_row(first + word), slice * self.out.target.lanes()), &[vector]);
                }
            }
            first + row_count(ty)
        })
    }

    fn word(&mut self, value: Value, slice: usize, word: usize) -> Operand {
        match self.ty(value) {
            Type::B1 => {
                let mask = self.mask(value, Slice::Number(slice), 0, Type::B32);
                let [zero, one] = [0, 1].map(|bits| self.out.constant(Type::B32, |_| bits));
                self.out.select(Type::B32, mask, one, zero)
            }
            Type::B64 => {
                let parts = [0, 1].map(|half| {
                    let part = self.part(value, 2 * slice + half);
                    self.out.vector_int(IntOp::ShrU, Type::B64, part, Operand::Imm(32 * word as i64))
                });
                self.out.vector(Lop::Truncate, &parts)
            }
            _ => self.part(value, slice),
        }
    }

    pub(super) fn first_lane(&mut self) -> Operand {
        match self.active {
            Operand::Imm(lanes) => Operand::Imm((lanes.trailing_zeros() % 64).into()),
            lanes => self.out.scalar(Lop::TrailingZeros, &[lanes]),
        }
    }

    /// As [`lane_in`], for the first active lane.
    fn first_lane_offset(&mut self) -> Operand {
        let lane = self.first_lane();
        let beyond =
            self.out.int(IntOp::And, Type::B32, lane, Operand::Imm(self.out.lanes.saturating_sub(WARP_SIZE) as i64));
        let skipped = self.out.int(IntOp::Mul, Type::B32, beyond, Operand::Imm(GANG_ROWS as i64 - 1));
        let word = self.out.int(IntOp::Add, Type::B32, lane, skipped);
        self.out.int(IntOp::Shl, Type::B32, word, Operand::Imm(2))
    }

    /// The registers of all used results, in order: one scalar for a uniform one.
    pub(super) fn take_results(&mut self, value: Value) -> Registers {
        let mut registers = Registers::new();
        for (index, result) in
            self.results(value).into_iter().enumerate().filter_map(|(index, result)| Some((index, result?)))
        {
            let (ty, first) = (self.ty(result), index * row_count(self.ty(result)));
            if self.shapes.of[result].is_uniform() {
                let lane = self.first_lane_offset();
                let words: Registers =
                    (0..row_count(ty)).map(|word| self.out.load(result_row(first + word), 4, lane)).collect();
                let high =
                    self.out.int(IntOp::Shl, ty, words.get(1).copied().unwrap_or(Operand::ZERO), Operand::Imm(32));
                registers.push(self.out.int(IntOp::Or, ty, words[0], high));
                continue;
            }
            for slice in 0..self.out.slices() {
                let load = |word| {
                    let at = lane_in(result_row(first + word), slice * self.out.target.lanes());
                    self.out
                        .here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[Operand::ZERO, Operand::ALL])
                        .into()
                };
                let words: Registers = (0..row_count(ty)).map(load).collect();
                let width = self.out.width(ty);
                registers.extend((0..halves(ty)).map(|half| {
                    let wanted = (0..self.out.target.lanes())
                        .map(|at| Some((words[at % words.len()], half * width + at / words.len())));
                    self.out.pick(&wanted.collect::<Vec<_>>())
                }));
            }
        }
        registers
    }

    /// Takes registers as [`Self::take_results`] gives them.
    pub(super) fn bind_results(&mut self, value: Value, registers: Registers) {
        let mut registers = registers.into_iter();
        for result in self.results(value).into_iter().flatten() {
            let rep = match self.shapes.of[result].rows() {
                Some(rows) => Rep::Scalars(registers.by_ref().take(rows.into()).map(Into::into).collect()),
                None => Rep::Parts(registers.by_ref().take(self.part_count(self.ty(result))).collect()),
            };
            self.bind(result, rep);
        }
    }

    /// Leaves a whole access to Rust, which also refreshes the window of the site that it gives to `window`.
    pub(super) fn memory_service(
        &mut self,
        value: Value,
        inst: &Inst,
        window: Option<(SiteId, WindowForm)>,
    ) -> Registers {
        let (action, access) = match inst.op {
            Op::Load(access) => (Action::Load, access),
            Op::Store(access) => (Action::Store, access),
            Op::Atomic(op, access) => (Action::Atomic(op), access),
            Op::Check(access) => (Action::Check, access),
            op => unreachable!("{op:?} is no access"),
        };
        let mut index = None;
        if let Shape::Indexed(indexed @ super::shape::Indexed { rows: 1, pattern: super::pattern::Pattern::ZERO, .. }) =
            self.shapes.of[inst.args[0]]
        {
            let base = self.scalar(inst.args[0]);
            self.pass_base(base);
            self.pass_values(0, &[indexed.index]);
            index = Some(Index { signed: indexed.signed, scale: indexed.scale });
        } else {
            self.pass_values(0, &inst.args[..1]);
        }
        self.pass_values(row_count(access.space.address_type()), &inst.args[1..]);
        let service = Service::Memory { action, access, index, window: window.map(|(_, form)| form) };
        match window {
            None => self.call(service),
            Some((site, _)) => {
                self.out.code.sites[site].service = service;
                self.call_site(Lop::ColdCall(site));
            }
        }
        self.take_results(value)
    }
}
