//! The order in which a block's instructions and the warp's slices are lowered.
//!
//! A run of lane-wise instructions is repeated for a few slices at a time, as `interleaving` chooses.

use super::Lowering;
use super::shape::Shape;
use super::values::Slice;
use crate::ir::*;
use rustc_hash::FxHashSet;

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
            _ if self.packed[value] => Reach::Once,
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
        let sliced: Vec<_> = run.iter().filter(|(_, reach)| *reach == Reach::Sliced).map(|&(value, _)| value).collect();
        let (slices, together) = (self.out.slices(), self.slices_together(&sliced));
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
                    _ if self.packed[value] => self.lower_packed(value, inst),
                    (_, Some(_)) => self.lower_access(value, inst),
                    (_, None) => self.lower_once(value, inst),
                }
            }
        }
    }
}
