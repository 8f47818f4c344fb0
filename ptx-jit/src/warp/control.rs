//! Blocks, edges and phis, as `flow` planned them.

use super::Lowering;
use super::flow::is_bare_exit;
use super::scalars::is_float;
use super::shape::Shape;
use super::values::{Registers, Rep, part_meaning};
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Frame;
use crate::jit::lir::*;
use crate::jit::site::Service;
use std::mem::offset_of;

#[derive(Clone, Default)]
pub struct BlockState {
    /// The active lanes at its end.
    last_active: Option<Operand>,
    /// For a waiting block: the lanes that wait, unless they are known, and the registers of each phi.
    waiting: Option<Vreg>,
    /// For a waiting block with one edge: the lanes that took it.
    arrived: Option<Operand>,
    merged: Vec<Registers>,
}

/// How a phi is held.
#[derive(Clone, Copy)]
enum Form {
    Scalars(u8),
    Splat,
    Bits,
    Parts,
}

fn label(block: Block) -> Label {
    Label(block.0)
}

impl Lowering<'_> {
    fn form(&self, phi: Value) -> Form {
        let inst = &self.function.insts[phi];
        match self.shapes.of[phi] {
            _ if inst.ty == Type::B1 => Form::Bits,
            shape if shape.is_uniform() && inst.args.iter().any(|&arg| is_float(self.function.insts[arg].op)) => {
                Form::Splat
            }
            shape => shape.rows().map_or(Form::Parts, Form::Scalars),
        }
    }

    fn new_registers(&mut self, phi: Value) -> Registers {
        let (class, count) = match self.form(phi) {
            Form::Scalars(rows) => (Class::Scalar, rows.into()),
            Form::Splat => (Class::Vector, 1),
            Form::Bits => (Class::Scalar, 1),
            Form::Parts => (Class::Vector, self.part_count(self.ty(phi))),
        };
        (0..count).map(|_| self.out.new_vreg(class).into()).collect()
    }

    fn bind_phi(&mut self, phi: Value, registers: Registers) {
        let rep = match self.form(phi) {
            Form::Scalars(_) => Rep::Scalars(registers.iter().map(|&register| register.into()).collect()),
            Form::Splat => Rep::Splat(registers[0]),
            Form::Bits => Rep::Bits(registers[0]),
            Form::Parts => Rep::Parts(registers),
        };
        self.bind(phi, rep);
    }

    fn input(&self, phi: Value, to: Block) -> Value {
        let edge = self.function.blocks[to].predecessors.iter().position(|&from| from == self.out.block);
        self.function.insts[phi].args[edge.expect("an edge is listed")]
    }

    /// What the edge from the current block gives a phi, in the phi's form.
    fn input_registers(&mut self, phi: Value, to: Block) -> Registers {
        let (input, ty) = (self.input(phi, to), self.ty(phi));
        match self.form(phi) {
            Form::Scalars(rows) => {
                let whole = |row| {
                    let base = self.base(input, row, rows);
                    match self.sum(ty, base) {
                        Operand::Imm(bits) => Operand::Imm((bits as u64 & ty.mask()) as i64),
                        reg => reg,
                    }
                };
                (0..rows.into()).map(whole).collect()
            }
            Form::Splat => [self.part(input, 0)].into_iter().collect(),
            Form::Bits => [self.bits(input)].into_iter().collect(),
            Form::Parts => self.parts(input),
        }
    }

    pub(super) fn enter_block(&mut self, block: Block) {
        let (plan, phis) = (self.flow.blocks[block], self.function.phis(block));
        self.out.block = block;
        self.open_checks.clear();
        self.prefetched.clear();
        self.out.mask_halves.clear();
        if plan.loop_parks {
            self.out.forget();
        }
        if block == Function::ENTRY {
            if self.counts_laggards {
                self.out.store(super::waits::PHASE, 4, Operand::ZERO, Operand::ZERO);
            }
            self.active = match self.shapes.variant.threads() {
                Some(threads) if threads < WARP_SIZE => Operand::Imm((1 << threads) - 1),
                Some(threads) if threads.is_multiple_of(WARP_SIZE) => Operand::ALL,
                _ => self.out.load(At::frame(offset_of!(Frame, mask)), 4, Operand::ZERO),
            };
            return;
        }
        let known = plan.same_lanes_as.and_then(|source| self.blocks[source].last_active);
        if plan.waiting {
            self.out.act(Lop::Label(label(block)), &[]);
            for (&phi, registers) in phis.iter().zip(std::mem::take(&mut self.blocks[block].merged)) {
                registers.iter().filter_map(|register| register.reg()).for_each(|vreg| self.out.define_here(vreg));
                self.bind_phi(phi, registers);
            }
            self.active = known.or(self.blocks[block].arrived).unwrap_or_else(|| {
                let waiting = self.blocks[block].waiting.expect("its opener came first");
                self.out.here(Class::Scalar, Lop::Copy, &[waiting.into()]).into()
            });
            if known.is_none() && !matches!(self.active, Operand::Imm(lanes) if lanes != 0) {
                self.skip_if_idle();
            }
            return;
        }
        let mut parameters = Registers::new();
        self.active = known.unwrap_or_else(|| self.out.new_vreg(Class::Scalar).into());
        parameters.extend(known.is_none().then_some(self.active));
        for &phi in phis {
            let registers = self.new_registers(phi);
            parameters.extend_from_slice(&registers);
            self.bind_phi(phi, registers);
        }
        self.out.act(Lop::Label(label(block)), &parameters);
    }

    /// Leaves the block if it has no lanes.
    pub(super) fn skip_if_idle(&mut self) {
        if let Some(next) = self.flow.blocks[self.out.block].skip_to {
            return self.out.branch(self.out.any(self.active).negated(), label(next));
        }
        let finish = |this: &mut Self| {
            this.out.act(Lop::Finish, &[]);
            Registers::new()
        };
        self.choose(self.out.any(self.active).negated(), true, |_| Registers::new(), finish);
    }

    pub(super) fn leave_block(&mut self, block: Block) {
        self.blocks[block].last_active = Some(self.active);
        let terminator = &self.function.blocks[block].terminator;
        let diverges = self.flow.diverges(block);
        for waiting in std::mem::take(&mut self.opened_by[block]) {
            self.open(waiting, diverges && terminator.successors().contains(&waiting));
        }
        match *terminator {
            Terminator::Jump(target) => self.take_edge(target),
            Terminator::Branch(condition, yes, no) if diverges => {
                let bits = self.bits(condition);
                let taken = self.out.sets(IntOp::And, self.active, bits);
                let others = self.out.sets(IntOp::Xor, self.active, taken);
                for (target, lanes) in [(yes, taken), (no, others)] {
                    let is_rare =
                        self.range_tests[condition] && self.shapes.cfg.outermost_loop_without(block, target).is_some();
                    if is_rare && !self.function.phis(target).is_empty() {
                        self.leave_lanes_if_any(target, lanes)
                    } else {
                        self.leave_lanes(target, lanes)
                    }
                }
                self.go_on(&[yes, no]);
            }
            Terminator::Branch(condition, yes, no) => {
                let (test, position) = (self.test(condition), &self.shapes.cfg.position);
                // The edge that can fall through comes last.
                let (test, far, near) =
                    if position[yes] > position[no] { (test, yes, no) } else { (test.negated(), no, yes) };
                let plan = self.flow.blocks[far];
                if !plan.waiting
                    && plan.same_lanes_as.is_some()
                    && self.function.phis(far).is_empty()
                    && !is_bare_exit(self.function, far)
                {
                    self.out.branch(test, label(far));
                } else if self.shapes.cfg.outermost_loop_without(block, far).is_some() {
                    // So that a turn of the loop takes no branch but the one back.
                    let [exit, stay] = [(); 2].map(|()| self.out.new_label());
                    self.out.branch(test, exit);
                    self.out.act(Lop::Jump(stay), &[]);
                    self.out.conditional_depth += 1;
                    self.out.act(Lop::Cold(true), &[]);
                    self.out.act(Lop::Label(exit), &[]);
                    self.take_edge(far);
                    self.out.act(Lop::Cold(false), &[]);
                    self.out.conditional_depth -= 1;
                    self.out.act(Lop::Label(stay), &[]);
                } else {
                    let otherwise = self.out.new_label();
                    self.out.branch(test.negated(), otherwise);
                    self.out.conditional_depth += 1;
                    self.take_edge(far);
                    self.out.conditional_depth -= 1;
                    self.out.act(Lop::Label(otherwise), &[]);
                }
                self.out.conditional_depth += 1;
                self.take_edge(near);
                self.out.conditional_depth -= 1;
            }
            Terminator::Trap(trap, line) => {
                self.out.line = line;
                self.cold_call(Service::Trap(trap));
                self.out.act(Lop::Finish, &[]);
            }
            Terminator::Exit | Terminator::Return(_) => {
                self.retire(self.active);
                self.go_on(&[]);
            }
        }
    }

    /// Makes the registers in which lanes and their values wait for `block`, unless its first edge will.
    fn open(&mut self, block: Block, by_edge: bool) {
        // Groups that split must find the lanes that wait in a register of their own.
        let has_one_edge = by_edge && self.flow.is_closed && self.function.blocks[block].predecessors.len() == 1;
        if self.flow.blocks[block].same_lanes_as.is_none() && !has_one_edge {
            let waiting = self.out.new_vreg(Class::Scalar);
            self.out.mean(waiting, Meaning::Waiting);
            self.blocks[block].waiting = Some(waiting);
            (!by_edge).then(|| self.out.write(waiting, Lop::Copy, &[Operand::ZERO]));
        }
        for &phi in self.function.phis(block) {
            let registers = self.new_registers(phi);
            for (part, vreg) in registers.iter().filter_map(|register| register.reg()).enumerate() {
                let meaning = match self.ty(phi) {
                    Type::B1 => Meaning::Bits { first: 0, count: self.out.lanes as u8 },
                    ty => part_meaning(&self.out, ty, part),
                };
                self.out.mean(vreg, meaning);
                (!by_edge).then(|| self.out.write(vreg, Lop::Undef, &[]));
            }
            self.blocks[block].merged.push(registers);
        }
    }

    /// All active lanes go to `target`.
    fn take_edge(&mut self, target: Block) {
        let plan = self.flow.blocks[target];
        if plan.waiting || is_bare_exit(self.function, target) {
            self.leave_lanes(target, self.active);
            return self.go_on(&[target]);
        }
        let mut arguments = Registers::new();
        arguments.extend(plan.same_lanes_as.is_none().then_some(self.active));
        for &phi in self.function.phis(target) {
            arguments.extend(self.input_registers(phi, target));
        }
        self.out.act(Lop::Jump(label(target)), &arguments);
    }

    /// Jumps to the first block for which lanes may be waiting.
    fn go_on(&mut self, targets: &[Block]) {
        let targets = targets.iter().copied().filter(|&target| !is_bare_exit(self.function, target));
        match targets
            .chain(self.flow.blocks[self.out.block].skip_to)
            .min_by_key(|&block| self.shapes.cfg.position[block])
        {
            Some(next) => self.out.act(Lop::Jump(label(next)), &[]),
            None => self.out.act(Lop::Finish, &[]),
        }
    }

    fn leave_lanes_if_any(&mut self, target: Block, lanes: Operand) {
        let leave = |this: &mut Self| {
            this.leave_lanes(target, lanes);
            Registers::new()
        };
        self.choose(self.out.any(lanes), true, |_| Registers::new(), leave);
    }

    fn leave_lanes(&mut self, target: Block, lanes: Operand) {
        if is_bare_exit(self.function, target) {
            return self.retire(lanes);
        }
        let is_first = self.flow.opener(target) == self.out.block;
        if self.blocks[target].waiting.is_none() {
            self.blocks[target].arrived = Some(lanes);
        }
        if let Some(waiting) = self.blocks[target].waiting {
            match is_first {
                true => self.out.write(waiting, Lop::Copy, &[lanes]),
                false => self.out.write(waiting, Lop::Int(IntOp::Or, self.out.bits), &[waiting.into(), lanes]),
            }
        }
        for (&phi, merged) in self.function.phis(target).iter().zip(self.blocks[target].merged.clone()) {
            debug_assert_eq!(self.shapes.of[phi], Shape::Varying);
            let (ty, is_undefined) = (self.ty(phi), self.function.insts[self.input(phi, target)].op == Op::Undef);
            for (part, (old, new)) in merged.into_iter().zip(self.input_registers(phi, target)).enumerate() {
                let dst = old.reg().expect("phis have registers");
                match ty {
                    _ if is_first => self.out.write(dst, Lop::Copy, &[new]),
                    _ if is_undefined => {}
                    Type::B1 => {
                        let differing = self.out.here(Class::Scalar, Lop::Int(IntOp::Xor, self.out.bits), &[old, new]);
                        let flipped = self.out.sets(IntOp::And, differing.into(), lanes);
                        self.out.write(dst, Lop::Int(IntOp::Xor, self.out.bits), &[old, flipped]);
                    }
                    _ => {
                        // Active lanes that go elsewhere will bring their own values, if they come at all.
                        match self.active_mask(part, ty) {
                            Operand::ALL => self.out.write(dst, Lop::Copy, &[new]),
                            mask => self.out.write(dst, Lop::VectorSelect(ty), &[mask, new, old]),
                        }
                    }
                }
            }
        }
    }

    /// The warp's word in the context's `live`.
    pub(super) fn live_lanes(&mut self) -> (Operand, Operand) {
        let address = self.frame_field(offset_of!(Frame, live), 8);
        (address, self.out.load(At(Anchor::None, 0), 4, address))
    }

    fn retire(&mut self, lanes: Operand) {
        if self.tracks_exits {
            let (address, live) = self.live_lanes();
            let rest = self.out.sets(IntOp::Xor, live, lanes);
            self.out.store(At(Anchor::None, 0), 4, address, rest);
        }
    }
}
