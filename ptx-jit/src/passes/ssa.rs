//! Between variables and SSA values: phis at iterated dominance frontiers (Cytron et al. 1991), and the way back.

use super::{Replacements, homes};
use crate::ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Blocks = SmallVec<[Block; 2]>;

/// For each variable, the blocks that set it, and those that read what an earlier block set.
fn occurrences(function: &Function) -> (Table<Var, Blocks>, Table<Var, Blocks>) {
    let mut sets = Table::filled(function.vars.len(), Blocks::new());
    let mut reads = sets.clone();
    for (block, data) in function.blocks.iter() {
        for &value in &data.insts {
            match function.insts[value].op {
                Op::SetVar(var) | Op::GetVar(var) if sets[var].last() == Some(&block) => {}
                Op::SetVar(var) => sets[var].push(block),
                Op::GetVar(var) if reads[var].last() != Some(&block) => reads[var].push(block),
                _ => {}
            }
        }
    }
    (sets, reads)
}

/// The variables that are live on entry to each of `blocks`.
pub fn live_at(function: &Function, blocks: &[Block]) -> Vec<Vec<Var>> {
    let (sets, reads) = occurrences(function);
    let mut predecessors = Table::filled(function.blocks.len(), Blocks::new());
    for (block, data) in function.blocks.iter() {
        data.terminator.successors().into_iter().for_each(|successor| predecessors[successor].push(block));
    }
    let mut wanted = Table::filled(function.blocks.len(), None);
    blocks.iter().enumerate().for_each(|(index, &block)| wanted[block] = Some(index));
    let mut live = vec![Vec::new(); blocks.len()];
    // A block is closed for a variable once it is known to be live there, or if it is set there.
    let mut closed = Table::filled(function.blocks.len(), None);
    for (var, reads) in reads.iter() {
        sets[var].iter().chain(reads).for_each(|&block| closed[block] = Some(var));
        let mut work = reads.clone();
        while let Some(block) = work.pop() {
            if let Some(index) = wanted[block] {
                live[index].push(var);
            }
            work.extend(predecessors[block].iter().copied().filter(|&from| closed[from].replace(var) != Some(var)));
        }
    }
    live
}

pub fn live_on_entry(function: &Function) -> Vec<Var> {
    live_at(function, &[Function::ENTRY]).swap_remove(0)
}

/// Sends through a variable each use, in a block, of a value from another block for which `crosses(from, to)` holds.
/// A phi's operand is used at the end of its predecessor. Gives each new variable with the block that sets it.
pub fn demote(function: &mut Function, crosses: impl Fn(Block, Block) -> bool) -> Vec<(Var, Block)> {
    let homes = homes(function);
    let mut vars = FxHashMap::default();
    let mut read = |function: &mut Function, value: Value, block: Block, insts: &mut Vec<Value>| {
        if !homes.get(value).is_some_and(|&home| home != block && crosses(home, block)) {
            return value;
        }
        let ty = function.insts[value].ty;
        let var = *vars.entry(value).or_insert_with(|| function.vars.push(ty));
        let get = function.make(Op::GetVar(var), ty, &[]);
        insts.push(get);
        get
    };
    for block in function.blocks.keys() {
        let mut insts = Vec::new();
        for value in std::mem::take(&mut function.blocks[block].insts) {
            for index in 0..function.insts[value].args.len() {
                if function.insts[value].op != Op::Phi {
                    function.insts[value].args[index] =
                        read(function, function.insts[value].args[index], block, &mut insts);
                }
            }
            insts.push(value);
        }
        let mut terminator = function.blocks[block].terminator.clone();
        terminator.args_mut().iter_mut().for_each(|arg| *arg = read(function, *arg, block, &mut insts));
        function.blocks[block].insts = insts;
        let mut at_end = Vec::new();
        for successor in terminator.successors() {
            let Some(index) = function.blocks[successor].predecessors.iter().position(|&from| from == block) else {
                continue;
            };
            for phi in function.phis(successor).to_vec() {
                function.insts[phi].args[index] = read(function, function.insts[phi].args[index], block, &mut at_end);
            }
        }
        function.blocks[block].insts.extend(at_end);
        function.blocks[block].terminator = terminator;
    }
    let mut made: Vec<_> = vars.into_iter().map(|(value, var)| (var, value)).collect();
    made.sort_unstable();
    for &(var, value) in &made {
        let set = function.make(Op::SetVar(var), Type::Void, &[value]);
        function.blocks[homes[value]].insts.push(set);
    }
    made.into_iter().map(|(var, value)| (var, homes[value])).collect()
}

/// Leaves only variables to carry values between blocks, so that edges can be redirected freely.
pub fn demote_crossing_values(function: &mut Function) {
    demote(function, |_, _| true);
}

fn dominance_frontiers(function: &Function, cfg: &Cfg) -> Table<Block, Blocks> {
    let mut frontiers = Table::filled(function.blocks.len(), Blocks::new());
    for &block in &cfg.order {
        for &(mut runner) in &cfg.predecessors[block] {
            while runner != cfg.idom[block] && frontiers[runner].last() != Some(&block) {
                frontiers[runner].push(block);
                runner = cfg.idom[runner];
            }
        }
    }
    frontiers
}

/// Replaces every variable. It gets phis where it needs them, and in the blocks that `forced` names for it.
/// The function must have no unreachable code.
pub fn promote(function: &mut Function, cfg: &Cfg, forced: impl Fn(Var) -> Vec<Block>) {
    for &block in &cfg.order {
        if function.blocks[block].predecessors.is_empty() {
            function.blocks[block].predecessors = cfg.predecessors[block].clone();
        }
    }
    let (sets, reads) = occurrences(function);
    let frontiers = dominance_frontiers(function, cfg);
    let mut phis = Table::<Block, Vec<(Var, Value)>>::filled(function.blocks.len(), Vec::new());
    let mut has_phi = Table::filled(function.blocks.len(), None);
    for (var, reads) in reads.iter().filter(|(_, reads)| !reads.is_empty()) {
        let mut work = forced(var);
        let reaches_all = |&set: &Block| reads.iter().all(|&read| read != set && cfg.dominates(set, read));
        if work.is_empty() && sets[var].len() == 1 && sets[var].iter().all(reaches_all) {
            continue;
        }
        work.extend(sets[var].iter().flat_map(|&block| &frontiers[block]));
        while let Some(block) = work.pop() {
            if has_phi[block].replace(var) != Some(var) {
                let args = smallvec::smallvec![Value(0); function.blocks[block].predecessors.len()];
                phis[block]
                    .push((var, function.insts.push(Inst { op: Op::Phi, ty: function.vars[var], args, line: 0 })));
                work.extend(&frontiers[block]);
            }
        }
    }

    let undefined = [Type::B1, Type::B32, Type::B64].map(|ty| function.make(Op::Undef, ty, &[]));
    let mut stacks = Table::<Var, SmallVec<[(Block, Value); 2]>>::filled(function.vars.len(), SmallVec::new());
    let vars = std::mem::take(&mut function.vars);
    let current = |stacks: &mut Table<Var, SmallVec<[(Block, Value); 2]>>, var: Var, block: Block| {
        while stacks[var].last().is_some_and(|&(home, _)| !cfg.dominates(home, block)) {
            stacks[var].pop();
        }
        stacks[var].last().map_or(undefined[vars[var].bits() as usize / 32], |&(_, value)| value)
    };
    let mut replacements = Replacements::default();
    for block in cfg.dominator_order() {
        let mut insts: Vec<_> = phis[block].iter().map(|&(_, phi)| phi).collect();
        phis[block].iter().for_each(|&(var, phi)| stacks[var].push((block, phi)));
        if block == Function::ENTRY {
            insts.extend(undefined);
        }
        for &value in &function.blocks[block].insts {
            match function.insts[value].op {
                Op::GetVar(var) => replacements.set(value, current(&mut stacks, var, block)),
                Op::SetVar(var) => stacks[var].push((block, replacements.get(function.insts[value].args[0]))),
                _ => insts.push(value),
            }
        }
        function.blocks[block].insts = insts;
        for successor in function.blocks[block].terminator.successors().into_iter().filter(|&to| !phis[to].is_empty()) {
            let index = function.blocks[successor].predecessors.iter().position(|&from| from == block);
            for &(var, phi) in &phis[successor] {
                function.insts[phi].args[index.expect("an edge is listed")] = current(&mut stacks, var, block);
            }
        }
    }
    replacements.apply(function);
}
