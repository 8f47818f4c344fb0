//! Executes instructions for a group of lanes that stand at the same place.

use super::{Place, Plan, Script, Thread};
use crate::helper::HelperCall;
use crate::ir::{Effect, FuncId, Function, Inst, Op, Space, Special, Terminator, Type, Value, eval};
use crate::runtime::access::{self, Operand};
use crate::runtime::{BlockMemory, Context, Fault, FaultKind, LaneFault, Launch, Stop, Wait, collective};
use crate::{Lanes, lanes_of};
use std::cmp::Reverse;

/// The stack that a call is taken to need, so that endless recursion overflows even without local variables.
const CALL_BYTES: usize = 8;

pub(super) struct Stepper<'a> {
    launch: &'a Launch,
    script: &'a Script,
    context: &'a mut Context,
    warp: usize,
    pub threads: &'a mut [Thread],
    /// Set by every operation that polls.
    pub polled: bool,
}

impl Thread {
    fn place(&mut self) -> &mut Place {
        self.places.last_mut().expect("a live thread has a frame")
    }

    fn slot(&mut self, slot: u32) -> &mut u64 {
        &mut self.values[self.bases[self.bases.len() - 1].1 + slot as usize]
    }

    /// Steps past the current instruction, giving each of its results the value that `result` reads.
    fn finish(&mut self, script: &Script, mut result: impl FnMut(usize, Type) -> u64) {
        let Place { function, block, next, .. } = *self.place();
        let (plan, function) = (&script.plans[function], &script.code.functions[function]);
        let (&value, rest) = function.blocks[block].insts[next as usize..].split_first().expect("at an instruction");
        let ty = function.insts[value].ty;
        if ty != Type::Void {
            *self.slot(plan.slots[value]) = result(0, ty) & ty.mask();
        }
        for &later in rest {
            let Inst { op: Op::Result(index), ty, .. } = function.insts[later] else { break };
            *self.slot(plan.slots[later]) = result(index.into(), ty) & ty.mask();
        }
        self.place().next += 1;
    }

    fn finish_from_rows(&mut self, script: &Script, lane: usize, rows: &[Lanes]) {
        self.finish(script, |index, ty| Operand::take(&mut &rows[index * access::row_count(ty)..], ty).get(lane));
    }
}

impl<'a> Stepper<'a> {
    pub fn new(launch: &'a Launch, context: &'a mut Context, warp: usize, threads: &'a mut [Thread]) -> Self {
        Self { launch, script: launch.program.script(), context, warp, threads, polled: false }
    }

    pub fn live(&self) -> u32 {
        self.context.live[self.warp]
    }

    pub fn deliver(&mut self, lanes: u32, results: &[Lanes]) {
        for lane in lanes_of(lanes) {
            if std::mem::take(&mut self.threads[lane].awaits_results) {
                self.threads[lane].finish_from_rows(self.script, lane, results);
            }
        }
    }

    /// Runs to the end of the block, or to a call or a wait.
    pub fn run_block(&mut self, lanes: u32) -> Result<Option<Stop>, Fault> {
        let place = *self.threads[lanes.trailing_zeros() as usize].place();
        let (plan, function) = (&self.script.plans[place.function], &self.script.code.functions[place.function]);
        let block = &function.blocks[place.block];
        if place.next == 0 {
            self.for_each(lanes, |thread| thread.place().rank = 2 * plan.cfg.position[place.block]);
            self.for_each(lanes, |thread| thread.place().inner_first = Reverse(0));
        }
        for (index, &value) in block.insts.iter().enumerate().skip(place.next as usize) {
            let inst = &function.insts[value];
            if self.compute(function, plan, value, lanes) {
                continue;
            }
            self.for_each(lanes, |thread| thread.place().next = index as u32);
            self.polled |= inst.op.effect() == Effect::Polls;
            let locate = |fault: LaneFault, this: &Self| fault.locate(this.context, this.warp, inst.line);
            if let Op::Call(callee) = inst.op {
                return self.call(callee, plan, inst, lanes).map(|()| None).map_err(|fault| locate(fault, self));
            }
            if let Some(wait) = self.act(function, plan, inst, lanes).map_err(|fault| locate(fault, self))? {
                self.for_each(lanes, |thread| thread.awaits_results = true);
                return Ok(Some(Stop { lanes, wait, line: inst.line }));
            }
        }
        self.leave(plan, place, &block.terminator, lanes).map(|()| None)
    }

    fn for_each(&mut self, lanes: u32, mut action: impl FnMut(&mut Thread)) {
        lanes_of(lanes).for_each(|lane| action(&mut self.threads[lane]));
    }

    /// Executes an instruction that involves neither memory nor other threads, and says whether it was one.
    fn compute(&mut self, function: &Function, plan: &Plan, value: Value, lanes: u32) -> bool {
        let inst = &function.insts[value];
        let from = inst.args.first().map_or(Type::Void, |&arg| function.insts[arg].ty);
        for lane in lanes_of(lanes) {
            let thread = &mut self.threads[lane];
            let mut args = [0; 3];
            args.iter_mut().zip(&inst.args).for_each(|(bits, &arg)| *bits = *thread.slot(plan.slots[arg]));
            let result = match inst.op {
                Op::Result(_) => return true,
                Op::SetVar(var) => {
                    *thread.slot(var.0) = args[0];
                    continue;
                }
                Op::Undef => 0,
                Op::GetVar(var) => *thread.slot(var.0),
                Op::Arg(index) => {
                    thread.values[thread.bases[thread.bases.len() - 1].0 + index as usize] & inst.ty.mask()
                }
                Op::Symbol(index) => self.launch.symbols[index as usize],
                Op::ActiveMask => lanes.into(),
                Op::Special(special) => self.special(special, lane),
                op => match eval::evaluate(op, inst.ty, from, args) {
                    Some(result) => result,
                    None => return false,
                },
            };
            *self.threads[lane].slot(plan.slots[value]) = result;
        }
        true
    }

    fn special(&mut self, special: Special, lane: usize) -> u64 {
        let context = &mut *self.context;
        let mut base = |space, lane| BlockMemory::new(self.launch, context, self.warp).0.window(space, lane).start;
        let word = match special {
            Special::SharedBase => return base(Space::Shared, lane),
            Special::LocalBase => return base(Space::Local, lane),
            Special::WarpLocalBase => return base(Space::Local, 0),
            Special::ParamBase => return base(Space::Param, lane),
            Special::ThreadId(axis) => context.thread_id(self.warp, lane)[usize::from(axis)],
            Special::BlockSize(axis) => context.block[usize::from(axis)],
            Special::BlockId(axis) => context.block_id[usize::from(axis)],
            Special::GridSize(axis) => context.grid[usize::from(axis)],
            Special::LaneId => lane as u32,
            Special::WarpId => self.warp as u32,
            Special::DynamicSharedBytes => context.dynamic_shared_bytes,
            Special::Environment(index) => context.environment[usize::from(index)],
            Special::LocalSize => context.local_size,
        };
        word.into()
    }

    /// Executes an instruction on the whole group, through the context's rows, unless it has to wait.
    fn act(&mut self, function: &Function, plan: &Plan, inst: &Inst, lanes: u32) -> Result<Option<Wait>, LaneFault> {
        let live = self.live();
        let (mut memory, args, results) = BlockMemory::new(self.launch, self.context, self.warp);
        let mut rows = 0;
        for &arg in &inst.args {
            let ty = function.insts[arg].ty;
            for lane in lanes_of(lanes) {
                access::put(&mut args[rows..], ty, 0, lane, *self.threads[lane].slot(plan.slots[arg]));
            }
            rows += access::row_count(ty);
        }
        let (memory, args) = (&mut memory, &args[..rows]);
        memory.line = inst.line;
        match inst.op {
            Op::Load(form) => access::load(memory, form, lanes, args, results)?,
            Op::Store(form) => access::store(memory, form, lanes, args)?,
            Op::Atomic(op, form) => access::atomic(memory, op, form, lanes, args, results)?,
            Op::Check(form) => access::check(memory, form, lanes, args)?,
            Op::Fence => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
            Op::Helper(helper) => {
                helper.run(HelperCall { mask: lanes, args, results: &mut results[..helper.result_count()], memory })?;
            }
            Op::Barrier(kind) => return Ok(Some(Wait::Barrier(kind))),
            Op::Collective(kind) if collective::assembled(&args[0], lanes, live) != lanes => {
                return Ok(Some(Wait::Collective(kind, rows as u8)));
            }
            Op::Collective(kind) => collective::complete(memory, kind, lanes, args, results)?,
            op => return Err(FaultKind::Internal(format!("cannot interpret {op:?}")).in_lane(0)),
        }
        lanes_of(lanes).for_each(|lane| self.threads[lane].finish_from_rows(self.script, lane, results));
        Ok(None)
    }

    fn call(&mut self, callee: FuncId, plan: &Plan, inst: &Inst, lanes: u32) -> Result<(), LaneFault> {
        let unbounded = self.launch.program.info().unbounded_stack;
        for lane in lanes_of(lanes) {
            let thread = &mut self.threads[lane];
            if unbounded && thread.places.len() * CALL_BYTES > self.context.local_size as usize {
                return Err(FaultKind::StackOverflow.in_lane(lane));
            }
            let start = thread.values.len();
            for &arg in &inst.args {
                let bits = *thread.slot(plan.slots[arg]);
                thread.values.push(bits);
            }
            thread.bases.push((start, thread.values.len()));
            thread.values.resize(thread.values.len() + self.script.plans[callee].frame_size, 0);
            thread.places.push(Place::entry(callee));
        }
        Ok(())
    }

    fn leave(&mut self, plan: &Plan, place: Place, terminator: &Terminator, lanes: u32) -> Result<(), Fault> {
        let cfg = &plan.cfg;
        let go = |thread: &mut Thread, block| {
            let position = cfg.position[block];
            let (rank, inner_first) = if position > cfg.position[place.block] {
                (2 * position, 0)
            } else {
                (2 * cfg.loop_end[block].max(cfg.position[place.block] + 1) - 1, position)
            };
            *thread.place() = Place { rank, inner_first: Reverse(inner_first), next: 0, block, ..place };
        };
        let script = self.script;
        match *terminator {
            Terminator::Jump(target) => self.for_each(lanes, |thread| go(thread, target)),
            Terminator::Branch(condition, yes, no) => self.for_each(lanes, |thread| {
                let taken = *thread.slot(plan.slots[condition]) != 0;
                go(thread, if taken { yes } else { no });
            }),
            Terminator::Return(ref values) => self.for_each(lanes, |thread| {
                let results: Vec<_> = values.iter().map(|&value| *thread.slot(plan.slots[value])).collect();
                let (start, _) = thread.bases.pop().expect("a function has a caller");
                thread.values.truncate(start);
                thread.places.pop();
                thread.finish(script, |index, _| results.get(index).copied().unwrap_or(0));
            }),
            Terminator::Exit => self.context.live[self.warp] &= !lanes,
            Terminator::Trap(trap, line) => {
                let fault = FaultKind::Trap(trap).in_lane(lanes.trailing_zeros() as usize);
                return Err(fault.locate(self.context, self.warp, line));
            }
        }
        Ok(())
    }
}
