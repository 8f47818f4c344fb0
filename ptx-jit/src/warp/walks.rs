//! Runs lanes one at a time where each walks its own stretch of memory, as along the rows of a sparse matrix.
//!
//! A vector turn of such a loop is mostly gathers, and the warp goes round for as long as its slowest lane does. With
//! one lane active, every value is uniform and the same code comes out scalar.

use super::flow::Flow;
use super::regroup::{run_in_groups, split_edge};
use super::shape::Shape;
use crate::ir::*;
use crate::passes::loops;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The instructions that can run lane by lane in the time of one gather.
const GATHER_COST: i64 = 14;
/// In elements. Lanes that step further take turns along one stretch, and are often side by side.
const LONGEST_STEP: u64 = 16;
const GUESSED_TURNS: i64 = 4;
/// How far a walk reaches around its loop, to take in the turns that unrolling left: dominators before, blocks after.
const BEFORE: usize = 4;
const AFTER: usize = 24;
const MOST_RECOMPUTED: u32 = 5;

pub struct Walk {
    /// The first dominates the others.
    blocks: Vec<Block>,
    /// Values that differ by lane, from before the walk. Each comes after its operands.
    inputs: Vec<(Value, Input)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Extracted,
    /// An address, which would take twice the registers that its index does.
    Recomputed,
}

pub fn find_walks(flow: &Flow) -> Vec<Walk> {
    let cfg = flow.shapes.cfg;
    let mut free_from = 0;
    let find = |&header: &Block| {
        (cfg.is_header(header) && cfg.position[header] >= free_from && walks(flow, header)).then_some(())?;
        let level = cfg.outer[header];
        let starts = std::iter::successors(Some(cfg.idom[header]), |&block| Some(cfg.idom[block]))
            .take(BEFORE)
            .take_while(|&block| cfg.header[block] == level && cfg.position[block] >= free_from);
        let (gain, range) = starts
            .filter_map(|start| best_range(flow, start, header))
            .max_by_key(|(gain, range)| (*gain, range.start))?;
        (gain > 0).then_some(())?;
        free_from = range.end;
        let blocks = cfg.order[range.start as usize..range.end as usize].to_vec();
        Some(Walk { inputs: inputs(flow, &blocks), blocks })
    };
    cfg.order.iter().filter_map(find).collect()
}

fn inputs(flow: &Flow, blocks: &[Block]) -> Vec<(Value, Input)> {
    let function = flow.shapes.function;
    let values = blocks.iter().flat_map(|&block| &function.blocks[block].insts).copied();
    let values = values.skip(function.phis(blocks[0]).len()).filter(|&value| !is_hoisted(function, value));
    let (mut known, mut inputs) = (values.clone().collect(), Vec::new());
    let conditions = blocks.iter().flat_map(|&block| function.blocks[block].terminator.args());
    for &value in values.flat_map(|value| &function.insts[value].args).chain(conditions) {
        add_input(flow, value, MOST_RECOMPUTED, &mut known, &mut inputs);
    }
    inputs
}

fn add_input(flow: &Flow, value: Value, steps: u32, known: &mut FxHashSet<Value>, inputs: &mut Vec<(Value, Input)>) {
    let (inst, shape) = (&flow.shapes.function.insts[value], flow.shapes.of[value]);
    if shape.is_uniform() || !known.insert(value) {
        return;
    }
    let is_address = matches!(shape, Shape::Indexed(_)) && matches!(inst.op, Op::Int(_) | Op::Sext | Op::Zext);
    if steps == 0 || !is_address {
        return inputs.push((value, Input::Extracted));
    }
    inst.args.iter().for_each(|&arg| add_input(flow, arg, steps - 1, known, inputs));
    inputs.push((value, Input::Recomputed));
}

/// These vary without having an operand that does.
fn is_hoisted(function: &Function, value: Value) -> bool {
    matches!(function.insts[value].op, Op::Special(_))
}

fn is_gather(flow: &Flow, inst: &Inst) -> bool {
    inst.op.access().is_some_and(|access| access.space == Space::Generic)
        && match flow.shapes.of[inst.args[0]] {
            Shape::Indexed(indexed) => flow.shapes.of[indexed.index].rows().is_none(),
            shape => shape == Shape::Varying,
        }
}

/// Whether lanes leave an inner loop apart, and gather at a counter in it. Where addresses come only from earlier
/// loads, as in a search, vectors win by waiting for many at once.
fn walks(flow: &Flow, header: Block) -> bool {
    let (function, cfg) = (flow.shapes.function, flow.shapes.cfg);
    let blocks = cfg.loop_blocks(header);
    if blocks.iter().any(|&block| cfg.header[block] != Some(header))
        || !loops::exits(function, cfg, header).any(|(from, _)| flow.diverges(from))
    {
        return false;
    }
    let step_of = |&phi: &Value| {
        let next = &function.insts[function.insts[phi].args[1]];
        (next.op == Op::Int(IntOp::Add) && next.args[0] == phi).then_some(())?;
        Some((phi, next.ty.signed(function.constant(next.args[1])?).unsigned_abs()))
    };
    let mut steps: FxHashMap<Value, u64> = function.phis(header).iter().filter_map(step_of).collect();
    blocks.iter().flat_map(|&block| &function.blocks[block].insts).any(|&value| {
        let inst = &function.insts[value];
        let Some(&step) = inst.args.iter().take(2).find_map(|arg| steps.get(arg)) else { return false };
        let factor = match inst.op {
            Op::Int(IntOp::Add | IntOp::Sub) | Op::Sext | Op::Zext => Some(1),
            Op::Int(IntOp::Mul) => function.constant(inst.args[1]),
            Op::Int(IntOp::Shl) => function.constant(inst.args[1]).map(|amount| 1 << amount.min(63)),
            _ => None,
        };
        steps.extend(factor.map(|factor| (value, step.saturating_mul(factor))));
        let is_short = inst.op.access().is_some_and(|access| step <= LONGEST_STEP * u64::from(access.size));
        is_short && is_gather(flow, inst) && steps.contains_key(&inst.args[0])
    })
}

/// The positions from `start` to beyond the loop of `header` that gain most, with their gain.
fn best_range(flow: &Flow, start: Block, header: Block) -> Option<(i64, Range<u32>)> {
    let (function, cfg) = (flow.shapes.function, flow.shapes.cfg);
    let first = cfg.position[start];
    (cfg.position[header] - first <= AFTER as u32).then_some(())?;
    let (mut gain, mut best) = (0, None);
    for position in first..cfg.subtree_end[start].min(cfg.loop_end[header] + AFTER as u32) {
        let block = cfg.order[position as usize];
        let inner = cfg.header[block].filter(|_| cfg.header[block] != cfg.header[start]);
        let successors = function.blocks[block].terminator.successors();
        let goes_round_outer = cfg.header[start].is_some_and(|outer| successors.contains(&outer));
        let insts = function.blocks[block].insts.iter().map(|&value| &function.insts[value]);
        if goes_round_outer
            || inner.is_some_and(|inner| block == inner && !walks(flow, inner))
            || !cfg.dominates(start, block)
            || matches!(successors[..], [yes, no] if yes == no)
            || !insts.clone().all(can_run_alone)
        {
            break;
        }
        let gain_of = |inst: &Inst| match inst.op {
            Op::Const(_) | Op::Phi | Op::Result(_) => 0,
            Op::Load(access) | Op::Store(access) if is_gather(flow, inst) => {
                GATHER_COST * i64::from(access.count.div_ceil(2))
            }
            _ => -1,
        };
        gain += insts.map(gain_of).sum::<i64>() * if inner.is_some() { GUESSED_TURNS } else { 1 };
        let end = position + 1;
        let is_whole = end >= cfg.loop_end[header] && inner.is_none_or(|inner| cfg.loop_end[inner] == end);
        if is_whole && best.as_ref().is_none_or(|&(most, _)| gain > most) {
            best = Some((gain, first..end));
        }
    }
    best
}

/// Whether it has a scalar form, and nothing to do with other lanes.
fn can_run_alone(inst: &Inst) -> bool {
    match inst.op {
        Op::Load(access) | Op::Store(access) => {
            access.order != Order::Ordered && matches!(access.space, Space::Generic | Space::Shared | Space::Param)
        }
        Op::Helper(_) | Op::Dot(_) => false,
        op => op.effect() == Effect::Pure,
    }
}

/// Afterwards the loops need normalizing.
pub fn walk_lane_by_lane(function: &mut Function, walks: &[Walk]) {
    for Walk { blocks, inputs } in walks {
        // Only what leads to an exit becomes part of the loop.
        for &block in blocks {
            if function.blocks[block].terminator.successors().is_empty() {
                let (terminator, predecessors) =
                    (function.blocks[block].terminator.clone(), [block].into_iter().collect());
                let end = function.blocks.push(BlockData { insts: Vec::new(), terminator, predecessors });
                function.blocks[block].terminator = Terminator::Jump(end);
            }
        }
        let edges = |&from: &Block| function.blocks[from].terminator.successors().into_iter().map(move |to| (from, to));
        let exits: Vec<_> = blocks.iter().flat_map(edges).filter(|(_, to)| !blocks.contains(to)).collect();
        let closers: Vec<_> = exits.into_iter().map(|exit| split_edge(function, exit)).collect();
        let (start, mut blocks) = (blocks[0], blocks.clone());
        blocks[0] = run_in_groups(function, start, &closers, |builder| builder.emit(Op::IsFirstActive, Type::B1, &[]));

        let rest = std::mem::take(&mut function.blocks[blocks[0]].insts);
        let mut builder = Builder::resume(std::mem::take(function), blocks[0]);
        let mut own = FxHashMap::default();
        for &(value, input) in inputs {
            let Inst { op, ty, args, .. } = builder.function.insts[value].clone();
            let args: Args = args.iter().map(|arg| *own.get(arg).unwrap_or(arg)).collect();
            let is_recomputed = input == Input::Recomputed;
            own.insert(
                value,
                if is_recomputed { builder.emit(op, ty, &args) } else { first_active(&mut builder, value) },
            );
        }
        *function = builder.function;
        let prologue = std::mem::replace(&mut function.blocks[blocks[0]].insts, rest);
        let replace = |arg: &mut Value| *arg = *own.get(arg).unwrap_or(arg);
        for &block in &blocks {
            let (hoisted, kept): (Vec<_>, Vec<_>) =
                function.blocks[block].insts.iter().partition(|&&value| is_hoisted(function, value));
            kept.iter().for_each(|&value: &Value| function.insts[value].args.iter_mut().for_each(replace));
            function.blocks[block].terminator.args_mut().iter_mut().for_each(replace);
            function.blocks[block].insts = kept;
            function.blocks[start].insts.extend(hoisted);
        }
        function.blocks[blocks[0]].insts.splice(0..0, prologue);
    }
}

fn first_active(builder: &mut Builder, value: Value) -> Value {
    if builder.ty(value) != Type::B1 {
        return builder.emit(Op::FirstActive, builder.ty(value), &[value]);
    }
    let [one, zero] = [1, 0].map(|bits| builder.constant(Type::B32, bits));
    let word = builder.select(value, one, zero);
    let first = first_active(builder, word);
    builder.compare(Cond::Ne, first, zero)
}
