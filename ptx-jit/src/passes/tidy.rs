//! Removes what does nothing: dead values, unreachable blocks and needless jumps.

use super::Replacements;
use crate::ir::*;

/// Leads edges past empty blocks. Needs a function without phis.
pub fn skip_empty_blocks(function: &mut Function) {
    let mut ends: Table<Block, Block> = function.blocks.keys().collect();
    let order = Cfg::new(function).order;
    for &block in order.iter().rev() {
        if let BlockData { insts, terminator: Terminator::Jump(target), .. } = &function.blocks[block]
            && insts.is_empty()
        {
            ends[block] = ends[*target];
        }
    }
    for block in function.blocks.values_mut() {
        block.terminator.successors_mut().into_iter().for_each(|target| *target = ends[*target]);
        if let Terminator::Branch(_, yes, no) = block.terminator
            && yes == no
        {
            block.terminator = Terminator::Jump(yes);
        }
    }
}

/// Empties unreachable blocks, forgets edges that are gone, and joins blocks that always follow one another.
pub fn tidy_blocks(function: &mut Function) {
    let cfg = Cfg::new(function);
    for block in function.blocks.keys() {
        if !cfg.is_reachable(block) {
            function.blocks[block] = BlockData::default();
        } else if function.blocks[block].predecessors.len() > cfg.predecessors[block].len() {
            let listed = std::mem::take(&mut function.blocks[block].predecessors);
            let stays: Vec<_> = listed.iter().map(|from| cfg.predecessors[block].contains(from)).collect();
            for phi in function.phis(block).to_vec() {
                let mut stays = stays.iter();
                function.insts[phi].args.retain(|_| stays.next() == Some(&true));
            }
            function.blocks[block].predecessors =
                listed.into_iter().zip(stays).filter_map(|(from, stays)| stays.then_some(from)).collect();
        }
    }
    let mut replacements = Replacements::default();
    for &block in &cfg.order {
        while let Terminator::Jump(next) = function.blocks[block].terminator
            && cfg.predecessors[next].len() == 1
        {
            let phis = function.phis(next).len();
            let BlockData { insts, terminator, .. } = std::mem::take(&mut function.blocks[next]);
            insts[..phis].iter().for_each(|&phi| replacements.set(phi, function.insts[phi].args[0]));
            for successor in terminator.successors() {
                function.blocks[successor]
                    .predecessors
                    .iter_mut()
                    .filter(|from| **from == next)
                    .for_each(|from| *from = block);
            }
            function.blocks[block].insts.extend(&insts[phis..]);
            function.blocks[block].terminator = terminator;
        }
    }
    replacements.apply(function);
}

/// A load whose value is unused goes too, with any fault that it would cause, as in a GPU's compiler.
pub fn remove_dead_values(function: &mut Function) {
    let mut live = Table::filled(function.insts.len(), false);
    let mut work = Vec::new();
    for block in function.blocks.values() {
        work.extend(block.insts.iter().filter(|&&value| function.insts[value].op.effect() >= Effect::Writes));
        work.extend(block.terminator.args());
    }
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut live[value], true) {
            work.extend::<&[Value]>(&function.insts[value].args);
        }
    }
    function.blocks.values_mut().for_each(|block| block.insts.retain(|&value| live[value]));
}

/// Renumbers the values that remain, so that side tables are small and dense.
pub fn compact(function: &mut Function) {
    let mut numbers = Table::filled(function.insts.len(), Value(0));
    let mut insts = Table::default();
    for value in function.blocks.values_mut().flat_map(|block| &mut block.insts) {
        let inst = &mut function.insts[*value];
        numbers[*value] = insts.push(Inst { args: std::mem::take(&mut inst.args), ..*inst });
        *value = numbers[*value];
    }
    let operands = insts.values_mut().flat_map(|inst: &mut Inst| &mut inst.args);
    operands
        .chain(function.blocks.values_mut().flat_map(|block| block.terminator.args_mut()))
        .for_each(|arg| *arg = numbers[*arg]);
    function.insts = insts;
}
