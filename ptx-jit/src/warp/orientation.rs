//! Chooses how a block's threads lie in the lanes.
//!
//! A kernel that takes `threadIdx.x` for the row of a matrix needs a gather for every access, unless its lanes run
//! along `y`. So does one whose rows are 10 or 20 threads long, unless idle lanes fill each up. Threads cannot tell, as
//! long as they make no use of their warp.

use super::flow::{Flow, is_whole_block};
use super::shape::{SHORTEST_ROW, Shape};
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Variant;
use crate::passes::{loops, tidy};
use crate::runtime::MAX_THREADS;

/// The guessed turns of a loop, and the instructions that take as long as a gather.
const TURNS: u64 = 8;
const GATHER: u64 = 30;

/// Gives the variant to go on with, whose block may be larger. The threads that it adds exit at once.
pub fn orient(function: &mut Function, variant: Variant) -> Variant {
    let Some(block) = variant.block.filter(|block| block[1] > 1) else { return variant };
    if !function.placed().all(|inst| ignores_its_warp(function, inst)) {
        return variant;
    }
    // Some programs pass data along a row of shared memory with no barrier.
    let shares = function.placed().any(|inst| {
        inst.op == Op::Special(Special::SharedBase)
            || inst.op.access().is_some_and(|access| access.space == Space::Shared)
    });
    let arranged = |axis: usize| {
        let mut padded = block;
        padded[axis] = pitch(block[axis])?;
        let is_new = if axis == 0 { padded != block } else { block[0] > 1 && !shares };
        (is_new && padded.iter().product::<u32>() as usize <= MAX_THREADS).then_some(())?;
        let mut function = function.clone();
        (padded != block).then(|| exit_beyond(&mut function, axis as u8, block[axis]));
        Some((function, Variant { block: Some(padded), by_columns: axis == 1, ..variant }))
    };
    let mut others = (0..2).filter_map(arranged).peekable();
    let Some((own_cost, true)) = others.peek().and_then(|_| cost(function, &variant)) else { return variant };
    let costed = others.filter_map(|(function, variant)| Some((cost(&function, &variant)?.0, function, variant)));
    let Some((_, best, variant)) = costed.filter(|&(cost, ..)| cost < own_cost).min_by_key(|&(cost, ..)| cost) else {
        return variant;
    };
    *function = best;
    variant
}

fn pitch(length: u32) -> Option<u32> {
    match length as usize {
        ..4 => None,
        even if even.is_multiple_of(SHORTEST_ROW) => Some(length),
        4..WARP_SIZE => Some(length.next_power_of_two().max(SHORTEST_ROW as u32)),
        _ => Some(length.next_multiple_of(2 * SHORTEST_ROW as u32)),
    }
}

fn ignores_its_warp(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Op::Special(Special::LaneId | Special::WarpId) | Op::Helper(_) => false,
        Op::Load(access) | Op::Store(access) => access.order != Order::Ordered,
        op => op.effect() == Effect::Pure || is_whole_block(function, inst),
    }
}

fn exit_beyond(function: &mut Function, axis: u8, length: u32) {
    let [body, exit] = [(); 2].map(|()| function.blocks.push(BlockData::default()));
    function.blocks[body] = std::mem::take(&mut function.blocks[Function::ENTRY]);
    for successor in function.blocks[body].terminator.successors() {
        super::regroup::rename_predecessor(function, successor, Function::ENTRY, body);
    }
    [body, exit].into_iter().for_each(|block| function.blocks[block].predecessors.push(Function::ENTRY));
    let mut builder = Builder::resume(std::mem::take(function), Function::ENTRY);
    let id = builder.emit(Op::Special(Special::ThreadId(axis)), Type::B32, &[]);
    let exists = builder.compare_imm(Cond::LtU, id, length.into());
    builder.terminate(Terminator::Branch(exists, body, exit));
    *function = builder.function;
    tidy::compact(function);
}

/// A guess at the work of one block, and whether it has gathers. None if lanes might wait for their own warp.
fn cost(function: &Function, variant: &Variant) -> Option<(u64, bool)> {
    let function = &mut function.clone();
    loops::normalize_loops(function);
    let cfg = Cfg::new(function);
    let Flow { shapes, is_closed: true, .. } = Flow::new(function, &cfg, variant, variant.warp_lanes()) else {
        return None;
    };
    let (mut work, mut gathers) = (0, false);
    for &block in &cfg.order {
        let turns = TURNS.pow(cfg.loops_around(block).take(8).count() as u32);
        for &value in &function.blocks[block].insts {
            let inst = &function.insts[value];
            let is_access =
                inst.op.access().is_some_and(|access| matches!(access.space, Space::Generic | Space::Shared));
            let scatters = is_access && shapes.step(inst.args[0]).is_none_or(|step| step.abs() > 64);
            work += turns * if scatters { GATHER } else { u64::from(is_access || shapes.of[value] == Shape::Varying) };
            gathers |= scatters;
        }
    }
    Some((work * variant.threads()?.next_multiple_of(shapes.lanes) as u64, gathers))
}
