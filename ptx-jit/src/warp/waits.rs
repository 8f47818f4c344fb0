//! Where lanes may have to wait for others: barriers, collectives and loops that poll.

use super::Lowering;
use super::builder::Test;
use super::flow::is_whole_block;
use super::services::{argument_row, lane_in};
use super::values::Registers;
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Frame;
use crate::jit::lir::*;
use crate::jit::site::Service;
use crate::runtime::{Context, Linkage, ScalarOperands, Wait};
use IntOp::*;
use Type::B32;
use std::mem::offset_of;

/// Turns of a polling loop in which no lane left it, before its lanes park.
const POLL_BUDGET: i64 = 8;
const MASK: At = At(Anchor::Frame, offset_of!(Frame, mask) as i32);

pub const PHASE: At = At(Anchor::Frame, offset_of!(Frame, phase) as i32);
const LAGGARDS: At = At(Anchor::Context, (offset_of!(Context, linkage) + offset_of!(Linkage, laggards)) as i32);

impl Lowering<'_> {
    fn is_alone(&self) -> bool {
        self.flow.is_closed || self.flow.blocks[self.out.block].alone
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
        if is_whole_block(self.function, inst) {
            return if self.counts_laggards { self.wait_for_laggards() } else { self.park(Wait::WholeBlock) };
        }
        self.pass_values(0, &inst.args);
        self.park(Wait::Barrier(kind));
        let results = self.take_results(value);
        self.bind_results(value, results);
    }

    /// Passes on to the next gang, as at a barrier. Those that are at one must stay there meanwhile.
    pub(super) fn take_turns(&mut self) {
        self.add_laggards(1);
        self.park(Wait::WholeBlock);
        self.add_laggards(-1);
    }

    fn add_laggards(&mut self, change: i64) {
        if self.counts_laggards {
            let phase = self.out.load(PHASE, 4, Operand::ZERO);
            let count = self.out.load(LAGGARDS, 4, phase);
            let count = self.out.int(Add, B32, count, Operand::Imm(change));
            self.out.store(LAGGARDS, 4, phase, count);
        }
    }

    fn wait_for_laggards(&mut self) {
        let [again, done] = [(); 2].map(|()| self.out.new_label());
        self.out.act(Lop::Jump(again), &[]);
        self.out.act(Lop::Label(again), &[]);
        self.park(Wait::WholeBlock);
        let phase = self.out.load(PHASE, 4, Operand::ZERO);
        let count = self.out.load(LAGGARDS, 4, phase);
        self.out.branch(Test(Cond::Eq, B32, count, Operand::ZERO), done);
        self.out.act(Lop::Jump(again), &[]);
        self.out.act(Lop::Label(done), &[]);
        let next = self.out.int(Xor, B32, phase, Operand::Imm(4));
        self.out.store(PHASE, 4, Operand::ZERO, next);
    }

    pub(super) fn pause(&mut self) {
        let [last, turns] = [offset_of!(Frame, polling_lanes), offset_of!(Frame, polling_turns)].map(At::frame);
        let (before, count) = (self.out.load(last, 4, Operand::ZERO), self.out.load(turns, 4, Operand::ZERO));
        // A mask cannot shrink for ever, so a loop that never ends does use up its budget.
        let stalled = self.out.all_if(Test(Cond::GeU, B32, self.active, before));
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
        let results = self.park_if(self.out.any(missing), |this| this.with_all_members(value, inst, kind), parking);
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
        let (is_by_warp, warps) = (self.shapes.of[value].rows().is_some(), (0..self.out.lanes).step_by(WARP_SIZE));
        let warp_lanes = self.shapes.variant.warp_lanes();
        match kind {
            Collective::Sync => Registers::new(),
            Collective::Ballot => {
                let bits = self.bits(inst.args[1]);
                let all = self.out.sets(And, bits, self.active);
                let mut registers = Registers::new();
                for first in warps {
                    let votes = self.out.sets(ShrU, all, Operand::Imm(first as i64));
                    if is_by_warp {
                        let members = self.scalar(inst.args[0]);
                        let own = self.out.int(And, B32, votes, members); // A register of its own, which has no other meaning.
                        registers.push(self.out.here(Class::Scalar, Lop::Trunc, &[own]).into());
                        continue;
                    }
                    let (votes, width) = (self.out.splat(B32, votes), self.out.target.lanes());
                    for slice in first / width..(first + warp_lanes) / width {
                        let members = self.part(inst.args[0], slice);
                        registers.push(self.out.vector_int(And, B32, members, votes));
                    }
                }
                registers
            }
            Collective::Shuffle if is_by_warp => {
                self.pass_values(0, &inst.args[1..2]);
                let lane = self.scalar(inst.args[2]);
                let lane = self.out.int(And, B32, lane, Operand::Imm(WARP_SIZE as i64 - 1));
                let offset = self.out.int(Shl, B32, lane, Operand::Imm(2));
                warps.map(|first| self.out.load(lane_in(argument_row(0), first), 4, offset)).collect()
            }
            Collective::Shuffle => {
                let sources = self.parts(inst.args[1]);
                let each = warp_lanes / self.out.target.lanes();
                (0..sources.len())
                    .map(|slice| self.shuffle(&sources[slice / each * each..][..each], inst.args[2], slice))
                    .collect()
            }
            Collective::Helper(_) => self.call_helper(value, inst, |rows| Service::Collective(kind, rows)),
        }
    }

    fn shuffle(&mut self, sources: &[Operand], lanes: Value, slice: usize) -> Operand {
        let width = self.out.target.lanes();
        if self.shapes.fixed[lanes].is_some() {
            let lanes = (slice * width..)
                .take(width)
                .map(|lane| self.shapes.fixed_lane(lanes, lane).map(|from| from as usize % (width * sources.len())));
            let picked = self
                .out
                .pick(&lanes.map(|from| from.map(|from| (sources[from / width], from % width))).collect::<Vec<_>>());
            // It may be another slice's register, whose meaning is not this one's.
            return self.out.here(Class::Vector, Lop::Copy, &[picked]).into();
        }
        let indices = self.part(lanes, slice);
        self.out.permute(sources, indices)
    }
}
