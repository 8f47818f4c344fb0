//! Keeps the indices of unrolled loops affine.
//!
//! Compilers unroll `for (i = thread; i < n; i += step)` into a few single turns and then a loop of several at a time.
//! Lanes take different numbers of the single turns, so the main loop would need gathers. But there are only a few
//! such numbers, and mostly one: so the main loop runs once for each, with the lanes that agree on it.

use super::flow::{Flow, may_park};
use super::shape::Shape;
use crate::ir::*;
use crate::passes::{Replacements, loops};
use rustc_hash::FxHashSet;

/// The most single turns.
const FEW: u64 = 15;
/// The most blocks from the join to the main loop.
const NEAR: usize = 8;

pub struct Regrouping {
    join: Block,
    /// Each of its phis that would be affine, with a value that differs from it by a scalar.
    phis: Vec<(Value, Value)>,
    /// An edge that leaves the main loop.
    exit: (Block, Block),
}

pub fn find_regroupings(flow: &Flow) -> Vec<Regrouping> {
    let cfg = flow.shapes.cfg;
    let mut free_from = 0;
    let find = |&join: &Block| {
        let position = cfg.position[join];
        (position >= free_from && flow.blocks[join].waiting && !cfg.is_header(join)).then_some(())?;
        let header = *cfg.order[position as usize..].iter().take(NEAR).find(|&&block| cfg.is_header(block))?;
        (cfg.dominates(join, header) && cfg.outer[header] == cfg.header[join]).then_some(())?;
        let phis: Vec<_> =
            flow.shapes.function.phis(join).iter().filter_map(|&phi| Some((phi, origin(flow, join, phi)?))).collect();
        let blocks = &cfg.order[position as usize..cfg.loop_end[header] as usize];
        (!phis.is_empty() && gains(flow, blocks, header, &phis)).then_some(())?;
        free_from = cfg.loop_end[header];
        Some(Regrouping { join, phis, exit: loops::exits(flow.shapes.function, cfg, header).next()? })
    };
    cfg.order.iter().filter_map(find).collect()
}

fn origin(flow: &Flow, join: Block, phi: Value) -> Option<Value> {
    let (shapes, function, cfg) = (&flow.shapes, flow.shapes.function, flow.shapes.cfg);
    let inputs = &function.insts[phi].args;
    let origin = *inputs.iter().find(|&&input| cfg.dominates(shapes.homes[input], join))?;
    let is_alike = |&input: &Value| match (shapes.of[origin], shapes.of[input]) {
        (Shape::Affine(a), Shape::Affine(b)) => (a.rows, a.pattern) == (b.rows, b.pattern),
        (Shape::Indexed(a), Shape::Indexed(b)) => a == b && shapes.of[a.index].rows().is_some(),
        _ => false,
    };
    let is_small = |&value: &Value| shapes.facts[value].max <= FEW && shapes.fixed[value].is_none();
    let counts_down = |&counter: &Value| {
        let first = function.insts[counter].args[0];
        is_small(&first)
            || function.insts[first].op == Op::Int(IntOp::Sub) && function.insts[first].args.iter().any(is_small)
    };
    let is_brief = |&from: &Block| {
        cfg.outermost_loop_without(from, join).is_none_or(|header| function.phis(header).iter().any(counts_down))
    };
    let qualifies = function.insts[phi].ty != Type::B1 && inputs.iter().all(is_alike);
    (qualifies && function.blocks[join].predecessors.iter().all(is_brief)).then_some(origin)
}

/// Whether the loop's addresses come from the phis, and its lanes may run apart.
fn gains(flow: &Flow, blocks: &[Block], header: Block, phis: &[(Value, Value)]) -> bool {
    let function = flow.shapes.function;
    let mut derived: FxHashSet<Value> = phis.iter().map(|&(phi, _)| phi).collect();
    let mut gains = false;
    for &block in blocks {
        for &value in &function.blocks[block].insts {
            let Inst { op, args, .. } = &function.insts[value];
            match op.access() {
                Some(Access { order: Order::Ordered, .. }) if !matches!(op, Op::Atomic(..)) => return false,
                Some(_) => gains |= derived.contains(&args[0]) && flow.shapes.cfg.loop_holds(header, block),
                None if may_park(*op) || matches!(op, Op::Fence | Op::ActiveMask) => return false,
                None if args.iter().any(|arg| derived.contains(arg)) => drop(derived.insert(value)),
                None => {}
            }
        }
    }
    gains
}

/// Afterwards the loops need normalizing.
pub fn regroup(function: &mut Function, regroupings: &[Regrouping]) {
    let mut replacements = Replacements::default();
    let mut differences = Vec::new();
    // One regrouping's exit may lead to the next.
    let closers: Vec<_> = regroupings.iter().map(|regrouping| split_edge(function, regrouping.exit)).collect();
    for (Regrouping { join, phis, .. }, closer) in regroupings.iter().zip(closers) {
        run_in_groups(function, *join, &[closer], |builder| {
            let mut agrees = None;
            for &(phi, origin) in phis {
                let difference = builder.int(IntOp::Sub, phi, origin);
                let first = builder.emit(Op::FirstActive, builder.ty(phi), &[difference]);
                let is_first = builder.compare(Cond::Eq, difference, first);
                agrees = Some(agrees.map_or(is_first, |so_far| builder.int(IntOp::And, so_far, is_first)));
                replacements.set(phi, builder.int(IntOp::Add, origin, first));
                differences.push((difference, phi));
            }
            agrees.expect("there are phis")
        });
    }
    replacements.apply(function);
    differences.into_iter().for_each(|(difference, phi)| function.insts[difference].args[0] = phi);
}

/// Makes a loop of the code from the phis of `start` to the empty blocks `closers`. Each turn takes the lanes that
/// `choose` picks from those that are left. Gives the block that now holds the rest of `start`.
pub fn run_in_groups(
    function: &mut Function,
    start: Block,
    closers: &[Block],
    choose: impl FnOnce(&mut Builder) -> Value,
) -> Block {
    let [header, again, body] = [(); 3].map(|()| function.blocks.push(BlockData::default()));
    let phi_count = function.phis(start).len();
    let rest = function.blocks[start].insts.split_off(phi_count);
    let terminator = std::mem::replace(&mut function.blocks[start].terminator, Terminator::Jump(header));
    terminator.successors().into_iter().for_each(|successor| rename_predecessor(function, successor, start, body));
    let mut builder = Builder::resume(std::mem::take(function), header);
    let is_chosen = choose(&mut builder);
    builder.terminate(Terminator::Branch(is_chosen, body, again));
    // An edge that is never taken makes what leads to it part of the loop.
    for &closer in closers {
        let after = builder.function.blocks[closer].terminator.successors()[0];
        builder.switch_to(closer);
        let never = builder.constant(Type::B1, 0);
        builder.terminate(Terminator::Branch(never, header, after));
    }
    *function = builder.function;
    function.blocks[header].predecessors = [start, again].iter().chain(closers).copied().collect();
    let after_header = || [header].into_iter().collect();
    function.blocks[again] =
        BlockData { insts: Vec::new(), terminator: Terminator::Jump(header), predecessors: after_header() };
    function.blocks[body] = BlockData { insts: rest, terminator, predecessors: after_header() };
    body
}

pub fn split_edge(function: &mut Function, (from, to): (Block, Block)) -> Block {
    let predecessors = [from].into_iter().collect();
    let middle = function.blocks.push(BlockData { insts: Vec::new(), terminator: Terminator::Jump(to), predecessors });
    function.blocks[from]
        .terminator
        .successors_mut()
        .into_iter()
        .filter(|target| **target == to)
        .for_each(|target| *target = middle);
    rename_predecessor(function, to, from, middle);
    middle
}

pub fn rename_predecessor(function: &mut Function, block: Block, old: Block, new: Block) {
    function.blocks[block].predecessors.iter_mut().filter(|from| **from == old).for_each(|from| *from = new);
}
