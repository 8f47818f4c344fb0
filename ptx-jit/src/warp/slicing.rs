//! The order in which a block's instructions and the warp's slices are lowered.
//!
//! All slices of one instruction side by side hide its latency, but take that many more registers. So a run of
//! lane-wise instructions is repeated for as many slices at a time as its values leave room for.

use super::Lowering;
use super::shape::Shape;
use super::values::{Slice, halves};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// It is done for all lanes along with the first slice.
    Once,
    /// Each slice needs only the same slice of its operands.
    Sliced,
    /// It needs all lanes of its operands, or must be complete before anything else starts.
    Whole,
}

impl Lowering<'_> {
    pub(super) fn lower_instructions(&mut self, values: &[Value]) {
        let mut run = Vec::new();
        let mut in_bits = FxHashSet::default();
        // The strongest effect among the run's sliced instructions.
        let mut sliced_effect = Effect::Pure;
        // What they do to shared memory: all read it, or all write it.
        let mut shared_effect = None;
        for &value in values {
            let inst = &self.function.insts[value];
            if let Op::Result(_) = inst.op {
                continue;
            }
            let (reach, effect) = (self.reach(value, inst, &in_bits), inst.op.effect());
            let is_param = inst.op.access().is_some_and(|access| access.space == Space::Param);
            let conflicts =
                effect.min(sliced_effect) > Effect::Pure && effect.max(sliced_effect) >= Effect::Writes && !is_param;
            // GPUs run converged lanes in step, and some programs pass data through shared memory on that alone.
            let shared = inst.op.access().filter(|access| access.space == Space::Shared).map(|_| effect);
            let exchanges = shared.zip(shared_effect).is_some_and(|(next, last)| next != last);
            if reach == Reach::Whole || reach == Reach::Once && conflicts || exchanges {
                self.lower_run(&std::mem::take(&mut run));
                (sliced_effect, shared_effect) = (Effect::Pure, None);
            }
            match reach {
                Reach::Whole => self.lower_whole(value, inst),
                Reach::Sliced => (sliced_effect, shared_effect) = (sliced_effect.max(effect), shared.or(shared_effect)),
                Reach::Once if inst.ty == Type::B1 => drop(in_bits.insert(value)),
                Reach::Once => {}
            }
            run.extend((reach != Reach::Whole).then_some((value, reach)));
        }
        self.lower_run(&run);
    }

    fn reach(&self, value: Value, inst: &Inst, in_bits: &FxHashSet<Value>) -> Reach {
        let varies = self.shapes.of[value] == Shape::Varying;
        match inst.op {
            Op::Load(access) | Op::Store(access) | Op::Check(access) => match self.shapes.of[inst.args[0]] {
                _ if access.order == Order::Ordered || !self.is_span(inst, access) => Reach::Whole,
                address if address.is_uniform() && inst.args.len() > 1 => Reach::Whole,
                address if address.is_uniform() || matches!(inst.op, Op::Check(_)) => Reach::Once,
                _ => Reach::Sliced,
            },
            Op::ActiveMask | Op::IsFirstActive => Reach::Once,
            _ if self.shapes.fixed[value].is_some() || self.range_tests[value] => Reach::Once,
            op if op.effect() != Effect::Pure || matches!(op, Op::Helper(_)) => Reach::Whole,
            op if (varies || super::scalars::is_float(op)) && !self.has_vector_form(inst) => Reach::Whole,
            Op::Int(_)
                if inst.ty == Type::B1 && inst.args.iter().all(|arg| self.has_bits(*arg) || in_bits.contains(arg)) =>
            {
                Reach::Once
            }
            _ if varies => Reach::Sliced,
            _ => Reach::Once,
        }
    }

    fn lower_run(&mut self, run: &[(Value, Reach)]) {
        let (slices, registers) = (self.out.slices(), self.out.target.vector_registers());
        let pressure = self.pressure(run);
        // Four chains of operations at once are worth a few spills. Two slices of 64-bit values are as many.
        let is_narrow = self.out.target.has_masks()
            && run.iter().all(|&(value, reach)| reach == Reach::Once || self.ty(value) != Type::B64);
        let registers = if is_narrow { registers * 3 / 2 } else { registers };
        let together = std::iter::successors(Some(slices), |count| Some(count / 2))
            .find(|&count| count == 1 || count * pressure <= registers);
        let together = together.unwrap_or(1);
        for first in (0..slices).step_by(together) {
            for &(value, reach) in run {
                let inst = &self.function.insts[value];
                self.out.line = inst.line;
                match (reach, inst.op.access()) {
                    (Reach::Sliced, Some(_)) => self.lower_span_slices(value, inst, first..first + together),
                    (Reach::Sliced, None) => (first..first + together).for_each(|slice| {
                        self.compute(inst, Slice::Number(slice))
                            .into_iter()
                            .for_each(|register| self.bind_next(value, register));
                    }),
                    _ if first > 0 => {}
                    (_, Some(_)) => self.lower_access(value, inst),
                    (_, None) => self.lower_once(value, inst),
                }
            }
        }
    }

    /// The most vector registers that one slice needs for values between their first and last mention in the run.
    fn pressure(&self, run: &[(Value, Reach)]) -> usize {
        let mut mentions = FxHashMap::<Value, (usize, usize)>::default();
        for (index, &(value, _)) in run.iter().enumerate().filter(|(_, (_, reach))| *reach == Reach::Sliced) {
            for &value in self.results(value).iter().flatten().chain(&self.function.insts[value].args) {
                if self.shapes.of[value] == Shape::Varying {
                    mentions.entry(value).or_insert((index, index)).1 = index;
                }
            }
        }
        let mut changes = vec![0; run.len() + 1];
        for (value, (first, last)) in mentions {
            let ty = self.ty(value);
            let registers = if ty == Type::B1 && self.out.target.has_masks() { 0 } else { halves(ty) as isize };
            changes[first] += registers;
            changes[last] -= registers;
        }
        let live = changes.iter().scan(0, |live, change| {
            *live += change;
            Some(*live as usize)
        });
        live.max().unwrap_or(0)
    }
}
