//! Chooses how many warps run in step, as one gang.
//!
//! Two warps halve the scalar work per thread, and keep twice as many operations in flight. Threads cannot tell, as
//! long as none of them ever waits for anything but the whole block.

use super::flow::Flow;
use super::pattern::Pattern;
use super::shape::Shape;
use super::values::halves;
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Variant;
use crate::runtime::{GANG_ROWS, MAX_GANG_WARPS};

/// The most instructions times slices: beyond it, the code outgrows the CPU's caches for little gain.
const LARGEST_CODE: usize = 6000;
const HUGE: f64 = 1e5;

pub fn plan<'a>(function: &'a Function, cfg: &'a Cfg, variant: &'a Variant) -> Flow<'a> {
    let single = Flow::new(function, cfg, variant, variant.warp_lanes());
    let lanes = MAX_GANG_WARPS * WARP_SIZE;
    let slices = lanes / variant.target.lanes();
    let divides = variant.threads().is_some_and(|threads| threads.is_multiple_of(lanes));
    let usual = usual_blocks(function, cfg);
    let size: usize = usual.iter().map(|&block| function.blocks[block].insts.len()).sum();
    let is_small = slices <= 8 && size * slices <= LARGEST_CODE;
    if !(divides && is_small && single.is_closed && function.placed().all(suits_a_gang)) {
        return single;
    }
    let paired = Flow::new(function, cfg, variant, lanes);
    // With narrow vectors a warp already keeps the CPU busy, except round a loop with a single chain.
    let (least, most) = (usize::from(slices > 4), variant.target.vector_registers() * 2 / 3 / slices);
    let fits = (least..=most).contains(&carried_registers(&paired, &usual));
    // More rows than this do not fit the scalar registers.
    let has_few_rows = paired.shapes.of.values().all(|shape| shape.rows().is_none_or(|rows| rows <= 4));
    if paired.is_closed && fits && has_few_rows && irregularity(&paired, &usual) <= irregularity(&single, &usual) {
        paired
    } else {
        single
    }
}

/// All but those that only a huge float leads to, as to the exact reduction of an angle.
fn usual_blocks(function: &Function, cfg: &Cfg) -> Vec<Block> {
    let needs_huge_float = |block: Block| {
        let &[from] = &function.blocks[block].predecessors[..] else { return None };
        let Terminator::Branch(condition, yes, _) = function.blocks[from].terminator else { return None };
        let Inst { op: Op::FloatCompare(FloatCond(outcomes), _), args, .. } = &function.insts[condition] else {
            return None;
        };
        let bound = eval::real(function.insts[args[1]].ty, function.constant(args[1])?);
        Some(bound >= HUGE && (outcomes & FloatCond::LESS == 0) == (block == yes))
    };
    let mut is_rare = Table::filled(function.blocks.len(), false);
    for &block in &cfg.order[1..] {
        is_rare[block] = is_rare[cfg.idom[block]] || needs_huge_float(block) == Some(true);
    }
    cfg.order.iter().copied().filter(|&block| !is_rare[block]).collect()
}

fn suits_a_gang(inst: &Inst) -> bool {
    match inst.op {
        Op::ActiveMask | Op::IsFirstActive => false,
        Op::Helper(helper) | Op::Collective(Collective::Helper(helper)) => {
            inst.args.len().max(helper.result_count()) <= GANG_ROWS
        }
        _ => true,
    }
}

/// The most registers that one slice carries round any loop.
fn carried_registers(flow: &Flow, blocks: &[Block]) -> usize {
    let (shapes, function) = (&flow.shapes, flow.shapes.function);
    let carried = |&header: &Block| {
        let varying = function.phis(header).iter().filter(|&&phi| shapes.of[phi] == Shape::Varying);
        varying.map(|&phi| halves(function.insts[phi].ty)).sum()
    };
    blocks.iter().filter(|&&block| shapes.cfg.is_header(block)).map(carried).max().unwrap_or(0)
}

/// Counts what goes from cheap to dear when two warps differ in a value that is uniform in each.
fn irregularity(flow: &Flow, blocks: &[Block]) -> usize {
    let (shapes, function) = (&flow.shapes, flow.shapes.function);
    let of_instruction = |inst: &Inst| match inst.op {
        Op::Int(op) if op.is_division() => usize::from(shapes.of[inst.args[0]].rows().is_none()),
        op if op.access().is_none() => 0,
        _ => match shapes.of[inst.args[0]] {
            Shape::Indexed(indexed) if shapes.of[indexed.index].rows().is_none() => {
                1 + usize::from(indexed.rows > 1 || indexed.pattern != Pattern::ZERO)
            }
            Shape::Varying => 1 + usize::from(function.insts[inst.args[0]].ty == Type::B64),
            _ => 0,
        },
    };
    blocks
        .iter()
        .flat_map(|&block| &function.blocks[block].insts)
        .map(|&value| of_instruction(&function.insts[value]))
        .sum()
}
