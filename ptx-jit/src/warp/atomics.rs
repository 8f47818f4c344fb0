//! Atomics. Only one CPU thread can reach shared memory, so there they are plain updates, lane after lane.

use super::Lowering;
use super::flow::Flow;
use super::serial::{argument_table as table, result_table};
use super::span::space_start;
use super::values::{Registers, halves};
use crate::KernelInfo;
use crate::helper::Helper;
use crate::ir::*;
use crate::jit::Variant;
use crate::jit::lir::*;
use crate::jit::site::Service;
use crate::runtime::update::Update;
use IntOp::*;
use Type::{B32, B64};

/// Whether generated code checks its addresses. Otherwise Rust does it all, lane by lane.
pub fn is_checked_inline(op: AtomicOp, access: Access, variant: &Variant) -> bool {
    access.size >= 4
        && match access.space {
            Space::Shared => !matches!(op, AtomicOp::Increment | AtomicOp::Decrement),
            space => space == Space::Generic && variant.safe_scale == 1,
        }
}

/// Whether no thread could learn from anything but a plain access when the global atomics take effect.
pub fn may_defer_atomics(flow: &Flow, info: &KernelInfo) -> bool {
    let (function, variant) = (flow.shapes.function, flow.shapes.variant);
    let is_awaited =
        |&value: &Value| matches!(function.insts[value].op, Op::Atomic(_, access) if access.is_shared_by_cpus());
    let allows = |inst: &Inst| match inst.op {
        _ if inst.args.iter().any(is_awaited) => false,
        Op::Atomic(op, access) if access.is_shared_by_cpus() => {
            op != AtomicOp::CompareExchange && is_checked_inline(op, access, variant)
        }
        Op::Helper(helper) | Op::Collective(Collective::Helper(helper)) => {
            helper.effect() <= Effect::Reads || helper == Helper::AssertFail
        }
        op => op != Op::Fence && !op.access().is_some_and(Access::is_shared_by_cpus),
    };
    flow.is_closed && info.instruments.checked.is_none() && function.placed().all(allows)
}

impl Lowering<'_> {
    /// Takes checked indices, and gives registers as `take_results` does.
    pub(super) fn global_atomic(
        &mut self,
        value: Value,
        inst: &Inst,
        update: Update,
        base: Operand,
        indices: &[Operand],
    ) -> Registers {
        self.store_vectors(table(0), indices);
        for (number, &arg) in inst.args.iter().enumerate().skip(1) {
            let parts = self.parts(arg);
            self.store_vectors(table(number), &parts);
        }
        self.pass_base(base);
        self.call(Service::Update(update, self.is_used[value]));
        self.load_table(result_table(0), inst.ty)
    }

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
        if let (AtomicOp::Int(op), B32, false) = (op, ty, is_used)
            && self.shapes.of[inst.args[0]].is_uniform()
        {
            let (address, total) = (self.scalar(inst.args[0]), self.reduced(op, inst.args[1]));
            let old = self.out.load(space_start(Space::Shared), size, address);
            let new = self.out.int(op, ty, old, total);
            self.out.store(space_start(Space::Shared), size, address, new);
            return self.load_table(result_table(0), ty);
        }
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

    /// Combines a `B32` of all active lanes.
    fn reduced(&mut self, op: IntOp, value: Value) -> Operand {
        let neutral = match op {
            And | MinU => -1,
            MinS => i32::MAX,
            MaxS => i32::MIN,
            _ => 0,
        };
        let (neutral, width) = (self.out.splat(B32, Operand::Imm(neutral.into())), self.out.target.lanes());
        let mut total = neutral;
        for (part, vector) in self.parts(value).into_iter().enumerate() {
            let (combined, active) = (self.out.vector_int(op, B32, total, vector), self.active_mask(part, B32));
            total = self.out.select(B32, active, combined, total);
        }
        for distance in (0..width.ilog2()).map(|log| 1 << log) {
            let others = self.out.pick(&(0..width).map(|lane| Some((total, lane ^ distance))).collect::<Vec<_>>());
            total = self.out.vector_int(op, B32, total, others);
        }
        self.out.scalar(Lop::First(B32), &[total])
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
