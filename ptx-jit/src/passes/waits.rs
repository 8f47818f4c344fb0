//! Finds the loops that only a change in shared memory can end. A block whose threads all sit in such loops, or at
//! barriers, while its shared memory stays the same, is deadlocked.

use super::loops::exits;
use crate::helper::Helper;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// How far to follow a loop's exit condition back. A counter leads on for ever.
const MOST_STEPS: usize = 400;

/// The accesses that poll shared memory. A debug build reaches it through generic addresses.
fn shared_polls(function: &Function) -> FxHashSet<Value> {
    let mut addresses = FxHashSet::default();
    if function.insts.values().any(|inst| inst.op == Op::Special(Special::SharedBase)) {
        // A variable holds such an address if all that has been put into it so far is one.
        let mut vars = FxHashMap::default();
        for (value, Inst { op, args, .. }) in function.insts.iter() {
            let is_address = match *op {
                Op::Special(Special::SharedBase) => true,
                Op::Int(IntOp::Add) => args.iter().any(|arg| addresses.contains(arg)),
                Op::GetVar(var) => vars.get(&var) == Some(&true),
                Op::SetVar(var) => {
                    *vars.entry(var).or_insert(true) &= addresses.contains(&args[0]);
                    false
                }
                _ => false,
            };
            addresses.extend(is_address.then_some(value));
        }
    }
    let is_shared = |inst: &Inst| {
        inst.op.access().is_some_and(|access| access.space == Space::Shared || addresses.contains(&inst.args[0]))
    };
    function
        .insts
        .iter()
        .filter(|(_, inst)| inst.op.effect() == Effect::Polls && is_shared(inst))
        .map(|(value, _)| value)
        .collect()
}

/// What names a loop in every engine: the line of an access that polls in it, outside any inner loop.
pub fn polling_line(function: &Function, cfg: &Cfg, header: Block) -> Option<u32> {
    let blocks = cfg.loop_blocks(header).iter().filter(|&&block| cfg.header[block] == Some(header));
    let insts = blocks.flat_map(|&block| &function.blocks[block].insts).map(|&value| &function.insts[value]);
    insts
        .filter(|inst| {
            inst.op.effect() == Effect::Polls
                && !matches!(inst.op, Op::Helper(Helper::Clock | Helper::Sleep) | Op::Fence)
        })
        .map(|inst| inst.line)
        .min()
}

/// The polling lines of such loops, in code as a front end builds it.
pub fn shared_waits(code: &Code) -> Vec<u32> {
    let mut lines = Vec::new();
    for function in code.functions.values() {
        let polls = shared_polls(function);
        if polls.is_empty() {
            continue;
        }
        let cfg = Cfg::new(function);
        let innermost = |&&block: &&Block| {
            cfg.is_header(block) && cfg.loop_blocks(block).iter().all(|&each| cfg.header[each] == Some(block))
        };
        let waits = cfg
            .order
            .iter()
            .filter(innermost)
            .filter(|&&header| cfg.reducible && only_waits(function, &cfg, header, &polls));
        lines.extend(waits.filter_map(|&header| polling_line(function, &cfg, header)));
    }
    lines
}

fn only_waits(function: &Function, cfg: &Cfg, header: Block, polls: &FxHashSet<Value>) -> bool {
    let latches = || cfg.predecessors[header].iter().filter(|&&block| cfg.loop_holds(header, block));
    let runs_every_turn = |block: Block| latches().all(|&latch| cfg.dominates(block, latch));
    // For each variable that the loop sets, its values, each with the block that sets it.
    let mut assigned = FxHashMap::<Var, Vec<(Value, Block)>>::default();
    for &block in cfg.loop_blocks(header) {
        for value in &function.blocks[block].insts {
            let inst = &function.insts[*value];
            match inst.op {
                Op::SetVar(var) => assigned.entry(var).or_default().push((inst.args[0], block)),
                Op::Helper(Helper::Clock | Helper::Sleep | Helper::Line { .. }) | Op::Fence => {}
                op if op.effect() <= Effect::Reads || polls.contains(value) => {}
                _ => return false,
            }
        }
    }
    let condition = |block: Block| function.blocks[block].terminator.args().iter().map(move |&value| (value, block));
    let mut work: Vec<_> = exits(function, cfg, header).flat_map(|(from, _)| condition(from)).collect();
    let mut follows_branches = false;
    for _ in 0..MOST_STEPS {
        let Some((value, block)) = work.pop() else { return true };
        // What happens only in some turns depends on the branches too.
        if !runs_every_turn(block) && !std::mem::replace(&mut follows_branches, true) {
            work.extend(cfg.loop_blocks(header).iter().copied().flat_map(condition));
        }
        let inst = &function.insts[value];
        match inst.op {
            Op::GetVar(var) => work.extend(assigned.get(&var).into_iter().flatten()),
            op if op.effect() == Effect::Pure || polls.contains(&value) => {
                work.extend(inst.args.iter().map(|&arg| (arg, block)))
            }
            _ => return false,
        }
    }
    false
}
