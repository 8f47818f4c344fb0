//! Where lanes may have to wait for others: barriers, collectives and loops that poll.

use super::Lowering;
use super::builder::Test;
use super::services::argument_row;
use super::values::Registers;
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Frame;
use crate::jit::lir::*;
use crate::jit::site::Service;
use crate::runtime::{Context, ScalarOperands, Wait};
use IntOp::*;
use Type::B32;
use std::mem::offset_of;

/// Turns of a polling loop in which no lane left it, before its lanes park.
const POLL_BUDGET: i64 = 8;
const MASK: At = At(Anchor::Frame, offset_of!(Frame, mask) as i32);

impl Lowering<'_> {
    fn is_alone(&self) -> bool {
        self.flow.blocks[self.out.block].alone
    }

    /// Unless the whole warp is here, other lanes may be active afterwards. If none are, the code goes on elsewhere.
    fn park(&mut self, wait: Wait) {
        let splits = !self.is_alone();
        let site = self.out.site(Service::Park { wait, splits });
        if splits {
            self.out.store(MASK, 4, Operand::ZERO, self.active);
        }
        match wait {
            Wait::WholeBlock => {
                let live = if splits { self.live_lanes().1 } else { Operand::ZERO };
                self.out.act(Lop::Pass(site), &[if splits { self.active } else { live }, live]);
            }
            _ => self.out.act(Lop::Park(site), &[]),
        }
        self.out.forget();
        if splits {
            self.active = self.out.load(MASK, 4, Operand::ZERO);
            self.skip_if_idle();
        }
    }

    /// Parks in cold code if `test` holds. Gives the registers of whichever way was taken.
    fn park_if(
        &mut self,
        test: Test,
        usual: impl FnOnce(&mut Self) -> Registers,
        parking: impl FnOnce(&mut Self) -> Registers,
    ) -> Registers {
        let (splits, before) = (!self.is_alone(), self.active);
        let with_mask = |this: &mut Self, mut registers: Registers| {
            registers.extend(splits.then_some(std::mem::replace(&mut this.active, before)));
            registers
        };
        let usual = |this: &mut Self| {
            let registers = usual(this);
            with_mask(this, registers)
        };
        let parking = |this: &mut Self| {
            let registers = parking(this);
            with_mask(this, registers)
        };
        let mut registers = self.choose(test, true, usual, parking);
        if splits {
            self.active = registers.pop().expect("the mask is last");
        }
        registers
    }

    pub(super) fn barrier(&mut self, value: Value, inst: &Inst, kind: BarrierKind) {
        if kind == BarrierKind::Wait && inst.args.iter().all(|&arg| self.function.constant(arg) == Some(0)) {
            return self.park(Wait::WholeBlock);
        }
        self.pass_values(0, &inst.args);
        self.park(Wait::Barrier(kind));
        let results = self.take_results(value);
        self.bind_results(value, results);
    }

    pub(super) fn pause(&mut self, _kind: Yield) {
        let [last, turns] = [offset_of!(Frame, polling_lanes), offset_of!(Frame, polling_turns)].map(At::frame);
        let (before, count) = (self.out.load(last, 4, Operand::ZERO), self.out.load(turns, 4, Operand::ZERO));
        // A mask cannot shrink for ever, so a loop that never ends does use up its budget.
        let stalled = self.out.scalar(Lop::SetIf(Cond::GeU, B32), &[self.active, before]);
        let count = self.out.int(Sub, B32, count, stalled);
        self.out.store(last, 4, Operand::ZERO, self.active);
        self.out.store(turns, 4, Operand::ZERO, count);
        let parking = |this: &mut Self| {
            this.out.store(turns, 4, Operand::ZERO, Operand::ZERO);
            this.park(Wait::Yield);
            Registers::new()
        };
        self.park_if(Test(Cond::GtU, B32, count, Operand::Imm(POLL_BUDGET)), |_| Registers::new(), parking);
    }

    pub(super) fn collective(&mut self, value: Value, inst: &Inst, kind: Collective) {
        if self.is_alone() {
            let results = self.with_all_members(value, inst, kind);
            return self.bind_results(value, results);
        }
        let missing = self.missing_members(inst.args[0]);
        let parking = |this: &mut Self| {
            let rows = this.pass_values(0, &inst.args);
            this.park(Wait::Collective(kind, rows as u8));
            // Groups that get different uniform results differ in these, and so stay apart.
            for &arg in &inst.args {
                if this.ty(arg) == B32 && this.shapes.of[arg].is_uniform() {
                    let scalar = this.scalar(arg);
                    this.out.act(Lop::Keep, &[scalar]);
                }
            }
            this.take_results(value)
        };
        let results = self.park_if(Test::any(missing), |this| this.with_all_members(value, inst, kind), parking);
        self.bind_results(value, results);
    }

    /// Not zero if an active lane names one that is neither active nor gone.
    fn missing_members(&mut self, members: Value) -> Operand {
        if !self.shapes.forms_teams(members) {
            self.pass_values(0, &[members]);
            self.call(Service::Unassembled);
            return self.out.load(
                At::context(offset_of!(Context, operands) + offset_of!(ScalarOperands, base)),
                4,
                Operand::ZERO,
            );
        }
        let live = self.live_lanes().1;
        let elsewhere = self.out.int(Xor, B32, live, self.active);
        if self.shapes.of[members].is_uniform() {
            let members = self.scalar(members);
            return self.out.int(And, B32, members, elsewhere);
        }
        let [elsewhere, zero] = [elsewhere, Operand::ZERO].map(|scalar| self.out.splat(B32, scalar));
        let parts = self.parts(members);
        let names_one = |members| {
            let named = self.out.vector_int(And, B32, members, elsewhere);
            self.out.mask(Lop::VectorCompare(Cond::Ne, B32), &[named, zero])
        };
        let masks: Registers = parts.into_iter().map(names_one).collect();
        let lanes = self.masks_to_bits(&masks);
        self.out.int(And, B32, lanes, self.active)
    }

    fn with_all_members(&mut self, value: Value, inst: &Inst, kind: Collective) -> Registers {
        let is_uniform = self.shapes.of[value].is_uniform();
        match kind {
            Collective::Sync => Registers::new(),
            Collective::Ballot => {
                let bits = self.bits(inst.args[1]);
                let votes = self.out.int(And, B32, bits, self.active);
                if is_uniform {
                    let members = self.scalar(inst.args[0]);
                    let own = self.out.int(And, B32, votes, members);
                    // A register of its own, which has no other meaning.
                    return [self.out.here(Class::Scalar, Lop::Trunc, &[own]).into()].into_iter().collect();
                }
                let votes = self.out.splat(B32, votes);
                self.parts(inst.args[0])
                    .into_iter()
                    .map(|members| self.out.vector_int(And, B32, members, votes))
                    .collect()
            }
            Collective::Shuffle if is_uniform => {
                self.pass_values(0, &inst.args[1..2]);
                let lane = self.scalar(inst.args[2]);
                let lane = self.out.int(And, B32, lane, Operand::Imm(WARP_SIZE as i64 - 1));
                let offset = self.out.int(Shl, B32, lane, Operand::Imm(2));
                [self.out.load(argument_row(0), 4, offset)].into_iter().collect()
            }
            Collective::Shuffle => {
                let sources = self.parts(inst.args[1]);
                (0..sources.len()).map(|slice| self.shuffle(&sources, inst.args[2], slice)).collect()
            }
            Collective::Helper(_) => {
                let rows = self.pass_values(0, &inst.args);
                self.call(Service::Collective(kind, rows as u8));
                self.take_results(value)
            }
        }
    }

    fn shuffle(&mut self, sources: &[Operand], lanes: Value, slice: usize) -> Operand {
        let width = self.out.target.lanes();
        if self.shapes.fixed[lanes].is_some() {
            let lanes = (slice * width..)
                .take(width)
                .map(|lane| self.shapes.fixed_lane(lanes, lane).map(|from| from as usize % WARP_SIZE));
            let picked = self
                .out
                .pick(&lanes.map(|from| from.map(|from| (sources[from / width], from % width))).collect::<Vec<_>>());
            // It may be another slice's register, whose meaning is not this one's.
            return self.out.here(Class::Vector, Lop::Copy, &[picked]).into();
        }
        let (indices, together) = (self.part(lanes, slice), self.out.target.permute_sources());
        let mut result = None;
        for (first, group) in (0..).step_by(together * width).zip(sources.chunks(together)) {
            let picked = self.out.vector(Lop::Permute, &[&[indices], group].concat());
            result = Some(result.map_or(picked, |earlier| {
                let last_of_earlier = self.out.splat(B32, Operand::Imm(first - 1));
                let from_here = self.out.mask(Lop::VectorCompare(Cond::GtS, B32), &[indices, last_of_earlier]);
                self.out.select(B32, from_here, picked, earlier)
            }));
        }
        result.expect("a warp has a slice")
    }
}
