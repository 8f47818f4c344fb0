//! Chooses how many slices go through a run of instructions side by side.
//!
//! More of them hide the latency of a long chain, and take that many more registers. This weighs the two in cycles.

use super::Lowering;
use super::shape::Shape;
use super::values::halves;
use crate::ir::*;
use rustc_hash::FxHashMap;

/// The vector instructions that a CPU starts in a cycle, and the cycles that a spill adds to one.
const ISSUED: f32 = 1.5;
const SPILL: f32 = 1.5;

fn latency(op: Op) -> u32 {
    match op {
        Op::Float(FloatOp::Div | FloatOp::Sqrt | FloatOp::RsqrtApprox, _) => 14,
        Op::Float(..) | Op::Convert(..) | Op::FloatCompare(..) | Op::Compare(_) | Op::Int(IntOp::Mul) | Op::Trunc => 4,
        _ => 1,
    }
}

impl Lowering<'_> {
    /// `run` holds only instructions that are done slice by slice.
    pub(super) fn slices_together(&self, run: &[Value]) -> usize {
        let (slices, registers, live) =
            (self.out.slices(), self.out.target.vector_registers(), self.live_registers(run));
        if live.iter().all(|&live| slices * live <= registers) {
            return slices;
        }
        let mut ready = FxHashMap::<Value, u32>::default();
        for &value in run {
            let inst = &self.function.insts[value];
            let start = inst.args.iter().filter_map(|arg| ready.get(arg)).max().unwrap_or(&0);
            ready.insert(value, start + latency(inst.op));
        }
        // The CPU overlaps the ends of one group of slices with the next.
        let depth = ready.into_values().max().unwrap_or(0).saturating_sub(2 * registers as u32) as f32;
        let cycles = |together: usize| {
            let (mut work, mut spills) = (0.0, 0.0);
            for (&value, &live) in run.iter().zip(&live) {
                let count = (together * halves(self.ty(value))) as f32;
                work += count;
                spills += count * (together * live).saturating_sub(registers) as f32 / (together * live).max(1) as f32;
            }
            (depth.hypot(work / ISSUED) + SPILL * spills) / together as f32
        };
        let choices = (0..=slices.ilog2()).map(|log| (1 << log, cycles(1 << log)));
        choices.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1, |(together, _)| together)
    }

    /// At each instruction, the vector registers that one slice needs for values between their first and last mention.
    fn live_registers(&self, run: &[Value]) -> Vec<usize> {
        let mut mentions = FxHashMap::<Value, (usize, usize)>::default();
        for (index, &value) in run.iter().enumerate() {
            for &value in self.results(value).iter().flatten().chain(&self.function.insts[value].args) {
                if self.shapes.of[value] == Shape::Varying {
                    mentions.entry(value).or_insert((index, index)).1 = index;
                }
            }
        }
        let mut changes = vec![0; run.len()];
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
        live.collect()
    }
}
