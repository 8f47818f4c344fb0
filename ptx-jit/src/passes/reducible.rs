//! Gives every cycle one entry, so that later passes meet only natural loops.
//!
//! A strongly connected set with several entries gets a new header, which branches on a variable that each edge to an
//! old entry sets. The same is then done inside the set, without its header. Needs a function without phis.

use super::ssa;
use crate::ir::*;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn make_reducible(function: &mut Function) {
    let cfg = Cfg::new(function);
    if cfg.reducible {
        return;
    }
    ssa::demote_crossing_values(function);
    let mut builder = Builder::resume(std::mem::take(function), Function::ENTRY);
    // Each set comes with the block through which it is entered.
    let mut work = vec![(Function::ENTRY, cfg.order[1..].to_vec())];
    while let Some((header, blocks)) = work.pop() {
        let mut sources = [&[header], &blocks[..]].concat();
        for mut cycle in cycles(&builder.function, &blocks) {
            let inside: FxHashSet<_> = cycle.iter().copied().collect();
            let outside = sources.iter().filter(|source| !inside.contains(source));
            let targets = outside.flat_map(|&source| builder.function.blocks[source].terminator.successors());
            let mut entries: Vec<_> = targets.filter(|target| inside.contains(target)).collect();
            entries.sort_unstable();
            entries.dedup();
            if let [only] = entries[..] {
                cycle.retain(|&block| block != only);
                work.push((only, cycle));
                continue;
            }
            let (selector, new_header) = (builder.new_var(Type::B32), builder.new_block());
            builder.switch_to(new_header);
            builder.switch(selector, &entries);
            cycle.extend(builder.function.blocks.keys().skip(new_header.index() + 1));
            for source in sources.clone() {
                let mut terminator = builder.function.blocks[source].terminator.clone();
                for target in terminator.successors_mut() {
                    let Ok(index) = entries.binary_search(target) else { continue };
                    *target = builder.new_block();
                    builder.switch_to(*target);
                    let index = builder.constant(Type::B32, index as u64);
                    builder.set(selector, index);
                    builder.terminate(Terminator::Jump(new_header));
                    if inside.contains(&source) { cycle.push(*target) } else { sources.push(*target) }
                }
                builder.function.blocks[source].terminator = terminator;
            }
            work.push((new_header, cycle));
        }
    }
    *function = builder.function;
}

/// The strongly connected sets of more than one block among `blocks`.
fn cycles(function: &Function, blocks: &[Block]) -> Vec<Vec<Block>> {
    let mut graph = DiGraph::<Block, ()>::new();
    let nodes: FxHashMap<Block, NodeIndex> = blocks.iter().map(|&block| (block, graph.add_node(block))).collect();
    for block in blocks {
        for target in function.blocks[*block].terminator.successors().iter().filter_map(|target| nodes.get(target)) {
            graph.add_edge(nodes[block], *target, ());
        }
    }
    let sets = petgraph::algo::kosaraju_scc(&graph).into_iter().filter(|set| set.len() > 1);
    sets.map(|set| set.into_iter().map(|node| graph[node]).collect()).collect()
}
