//! Chooses whether lanes run along a block's rows or down its columns.
//!
//! A kernel that takes `threadIdx.x` for the row of a matrix needs a gather for every access, unless its lanes run
//! along `y`. Threads cannot tell, as long as they have nothing to do with each other.

use super::flow::Flow;
use super::shape::SHORTEST_ROW;
use crate::ir::*;
use crate::jit::Variant;
use crate::passes::loops;

const TURNS: u64 = 8;

pub fn prefers_columns(function: &Function, variant: &Variant) -> bool {
    let has_columns = variant.block.is_some_and(|[x, y, _]| x > 1 && y.is_multiple_of(SHORTEST_ROW as u32));
    if !has_columns || !function.placed().all(keeps_to_itself) {
        return false;
    }
    let function = &mut function.clone();
    loops::normalize_loops(function);
    let cfg = Cfg::new(function);
    let by_rows = scattering(&Flow::new(function, &cfg, variant, variant.warp_lanes()));
    let variant = Variant { by_columns: true, ..*variant };
    by_rows > 0 && scattering(&Flow::new(function, &cfg, &variant, variant.warp_lanes())) < by_rows
}

fn keeps_to_itself(inst: &Inst) -> bool {
    match inst.op {
        Op::Special(Special::LaneId | Special::WarpId | Special::SharedBase) | Op::Helper(_) => false,
        Op::Load(access) | Op::Store(access) => access.space != Space::Shared && access.order != Order::Ordered,
        op => op.effect() == Effect::Pure,
    }
}

/// Counts the accesses whose lanes lie at unknown distances, and those in loops several times.
fn scattering(flow: &Flow) -> u64 {
    let (shapes, function, cfg) = (&flow.shapes, flow.shapes.function, flow.shapes.cfg);
    let is_scattered = |&&value: &&Value| {
        let inst = &function.insts[value];
        inst.op.access().is_some_and(|access| {
            access.space == Space::Generic && shapes.step(inst.args[0]).is_none_or(|step| step.abs() > 64)
        })
    };
    let of_block = |&block: &Block| {
        let weight = TURNS.pow(cfg.loops_around(block).take(8).count() as u32);
        weight * function.blocks[block].insts.iter().filter(is_scattered).count() as u64
    };
    cfg.order.iter().map(of_block).sum()
}
