//! Puts loops in the form that the warp form needs: one way in, one way round, values leaving through phis, and a
//! place to yield in those that may wait for someone.

use super::{homes, ssa, tidy};
use crate::ir::*;
use rustc_hash::FxHashSet;

/// Afterwards a header's predecessors are a preheader and a latch, in this order, and both only jump to it.
pub fn normalize_loops(function: &mut Function) {
    let cfg = Cfg::new(function);
    for &header in cfg.order.iter().filter(|&&block| cfg.is_header(block)) {
        let listed = std::mem::take(&mut function.blocks[header].predecessors);
        let phis = function.phis(header).to_vec();
        let inputs: Vec<Args> = phis.iter().map(|&phi| std::mem::take(&mut function.insts[phi].args)).collect();
        for from_inside in [false, true] {
            let edges = || (0..listed.len()).filter(|&edge| cfg.loop_holds(header, listed[edge]) == from_inside);
            let predecessors = edges().map(|edge| listed[edge]).collect();
            let merged = function.blocks.push(BlockData {
                insts: Vec::new(),
                terminator: Terminator::Jump(header),
                predecessors,
            });
            for edge in edges() {
                let targets = function.blocks[listed[edge]].terminator.successors_mut();
                targets.into_iter().filter(|target| **target == header).for_each(|target| *target = merged);
            }
            for (&phi, inputs) in phis.iter().zip(&inputs) {
                let args: Args = edges().map(|edge| inputs[edge]).collect();
                let mut input = args[0];
                if args.iter().any(|&arg| arg != input) {
                    input = function.make(Op::Phi, function.insts[phi].ty, &args);
                    function.blocks[merged].insts.push(input);
                }
                function.insts[phi].args.push(input);
            }
            function.blocks[header].predecessors.push(merged);
        }
    }
    let cfg = Cfg::new(function);
    add_poll_yields(function, &cfg);
    close_loops(function, &cfg);
    tidy::compact(function);
}

/// The edges that leave a loop.
pub fn exits<'a>(function: &'a Function, cfg: &'a Cfg, header: Block) -> impl Iterator<Item = (Block, Block)> + 'a {
    let edges =
        move |&from: &Block| function.blocks[from].terminator.successors().into_iter().map(move |to| (from, to));
    cfg.loop_blocks(header).iter().flat_map(edges).filter(move |&(_, to)| !cfg.loop_holds(header, to))
}

fn add_poll_yields(function: &mut Function, cfg: &Cfg) {
    // Those of an earlier call may no longer be at the latch.
    function
        .blocks
        .values_mut()
        .for_each(|block| block.insts.retain(|&value| !matches!(function.insts[value].op, Op::Yield)));
    let mut polls = Table::filled(function.blocks.len(), false);
    for &block in &cfg.order {
        if function.blocks[block].insts.iter().any(|&value| function.insts[value].op.effect() == Effect::Polls) {
            cfg.loops_around(block).for_each(|header| polls[header] = true);
        }
    }
    let homes = homes(function);
    let waiting: Vec<_> =
        cfg.order.iter().filter(|&&header| polls[header] && !ends_by_itself(function, cfg, &homes, header)).collect();
    for &header in waiting {
        let (latch, pause) = (function.blocks[header].predecessors[1], function.make(Op::Yield, Type::Void, &[]));
        function.insts[pause].line = super::waits::polling_line(function, cfg, header).unwrap_or(0);
        function.blocks[latch].insts.push(pause);
    }
}

/// Whether the number of turns is plain arithmetic on what was known before the loop.
fn ends_by_itself(function: &Function, cfg: &Cfg, homes: &Table<Value, Block>, header: Block) -> bool {
    let latch = function.blocks[header].predecessors[1];
    if exits(function, cfg, header).any(|(from, _)| !cfg.dominates(from, latch) || cfg.header[from] != Some(header)) {
        return false;
    }
    let mut work: Vec<Value> =
        exits(function, cfg, header).flat_map(|(from, _)| function.blocks[from].terminator.args()).copied().collect();
    let mut seen = FxHashSet::default();
    let has_exit = !work.is_empty();
    while let Some(value) = work.pop() {
        if cfg.loop_holds(header, homes[value]) && seen.insert(value) {
            let inst = &function.insts[value];
            if inst.op.effect() != Effect::Pure || inst.op == Op::Phi && homes[value] != header {
                return false;
            }
            work.extend(&inst.args);
        }
    }
    has_exit
}

/// Lanes leave a loop at different turns, so each takes its values along in the phis of the block that it leaves for.
fn close_loops(function: &mut Function, cfg: &Cfg) {
    let leaving = ssa::demote(function, |from, to| cfg.header[from].is_some_and(|header| !cfg.loop_holds(header, to)));
    if leaving.is_empty() {
        return;
    }
    let targets = |header| {
        if cfg.is_header(header) { exits(function, cfg, header).map(|(_, to)| to).collect() } else { Vec::new() }
    };
    let targets: Table<Block, Vec<Block>> = function.blocks.keys().map(targets).collect();
    ssa::promote(function, cfg, |var| {
        cfg.loops_around(leaving[var.index()].1).flat_map(|header| &targets[header]).copied().collect()
    });
    tidy::remove_dead_values(function);
}
