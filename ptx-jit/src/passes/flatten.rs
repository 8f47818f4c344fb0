//! Turns branches around a few cheap instructions into selections, which need no mask of waiting lanes.

use crate::ir::*;

/// The most instructions in both arms together.
const LONGEST: usize = 6;

/// Says whether it changed anything. The blocks then need tidying.
pub fn flatten_branches(function: &mut Function) -> bool {
    let mut changed = false;
    // From the last block, so that inner branches go first.
    for block in Cfg::new(function).order.into_iter().rev() {
        let Terminator::Branch(condition, yes, no) = function.blocks[block].terminator else { continue };
        let [(yes_from, join), (no_from, other)] = [yes, no].map(|target| follow(function, block, target));
        let arms = || [yes_from, no_from].into_iter().filter(|&arm| arm != block);
        let length: usize = arms().map(|arm| function.blocks[arm].insts.len()).sum();
        if join != other || yes == no || length > LONGEST {
            continue;
        }
        for arm in arms() {
            let insts = std::mem::take(&mut function.blocks[arm]).insts;
            function.blocks[block].insts.extend(insts);
        }
        let edge = |from| {
            function.blocks[join].predecessors.iter().position(|&listed| listed == from).expect("an edge is listed")
        };
        let (kept, dropped) = (edge(yes_from), edge(no_from));
        for phi in function.phis(join).to_vec() {
            let Inst { ty, ref args, .. } = function.insts[phi];
            let selection = function.make(Op::Select, ty, &[condition, args[kept], args[dropped]]);
            function.blocks[block].insts.push(selection);
            function.insts[phi].args[kept] = selection;
            function.insts[phi].args.remove(dropped);
        }
        function.blocks[join].predecessors[kept] = block;
        function.blocks[join].predecessors.remove(dropped);
        function.blocks[block].terminator = Terminator::Jump(join);
        changed = true;
    }
    changed
}

/// Goes through `target` if it is a cheap arm of the branch, and gives the edge that it ends on.
fn follow(function: &Function, block: Block, target: Block) -> (Block, Block) {
    let BlockData { insts, terminator, predecessors } = &function.blocks[target];
    let is_cheap = |&value: &Value| match function.insts[value].op {
        Op::Int(op) => !op.is_division(),
        Op::Float(op, _) => !matches!(op, FloatOp::Div | FloatOp::Sqrt | FloatOp::RsqrtApprox),
        op => matches!(op, Op::Compare(_) | Op::FloatCompare(..) | Op::Select | Op::Sext | Op::Zext | Op::Trunc),
    };
    match *terminator {
        Terminator::Jump(join) if predecessors.len() == 1 && insts.iter().all(is_cheap) => (target, join),
        _ => (block, target),
    }
}
