//! From the IR of one thread to the warp form.

mod arithmetic;
mod atomics;
mod builder;
mod bytes;
mod control;
pub mod flow;
pub mod fuse;
pub mod gang;
mod gather;
mod interleaving;
mod nearby;
pub mod orientation;
mod packed;
mod pattern;
mod permute;
mod prefetch;
mod quads;
mod ranges;
pub mod regroup;
mod scalars;
mod scattered;
mod serial;
mod services;
pub mod shape;
mod slicing;
mod span;
mod streaming;
mod tables;
mod transfer;
mod values;
mod waits;
pub mod walks;

pub use atomics::may_defer_atomics;

use crate::KernelInfo;
use crate::ir::{Block, Function, Op, Table, Value};
use crate::jit::lir::{Code, Lop, Operand, Operands, SiteId, Vreg};
use builder::Builder;
use flow::Flow;
use rustc_hash::{FxHashMap, FxHashSet};
use shape::Shapes;
use values::Rep;

/// What the kernel may address without a check.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub info: &'a KernelInfo,
    /// The least local memory that a thread has.
    pub local_size: u32,
}

struct Lowering<'a> {
    out: Builder<'a>,
    function: &'a Function,
    flow: &'a Flow<'a>,
    shapes: &'a Shapes<'a>,
    limits: Limits<'a>,
    reps: Table<Value, Rep>,
    /// Uniform values that some scalar instruction needs.
    wanted_as_scalar: Table<Value, bool>,
    range_tests: Table<Value, bool>,
    is_used: Table<Value, bool>,
    packed: Table<Value, bool>,
    leaps: Table<Value, (bool, bool)>,
    /// The stores that may stream, and whether the current one does.
    outputs: FxHashSet<Value>,
    is_streaming: bool,
    /// Pointers, and lines from each, that this block of code has asked for.
    prefetched: FxHashSet<(Operand, i64)>,
    /// The active lanes, a bit each. Never zero.
    active: Operand,
    blocks: Table<Block, control::BlockState>,
    /// The waiting blocks whose masks and phis each block prepares.
    opened_by: Table<Block, Vec<Block>>,
    /// Checks that later accesses of the same lanes may join.
    open_checks: FxHashMap<span::CheckKey, (SiteId, Vreg)>,
    /// What the other slices of the current instruction have loaded.
    loaded: FxHashMap<(Lop, Operands), Operand>,
    /// The checked addresses of accesses whose later slices are still to come.
    spans: FxHashMap<Value, span::Span>,
    offsets: FxHashMap<span::Layout, [std::sync::Arc<[i32]>; 2]>,
    /// Whether anything looks at which lanes have exited before the block ends.
    tracks_exits: bool,
    /// Some gangs may reach a barrier while others still take turns in a loop before it.
    counts_laggards: bool,
}

pub fn lower<'a>(flow: &'a Flow<'a>, limits: Limits<'a>) -> Code {
    let (shapes, function) = (&flow.shapes, flow.shapes.function);
    let mut opened_by = Table::filled(function.blocks.len(), Vec::new());
    shapes
        .cfg
        .order
        .iter()
        .filter(|&&block| flow.blocks[block].waiting)
        .for_each(|&block| opened_by[flow.opener(block)].push(block));
    let range_tests = ranges::find_range_tests(shapes);
    let mut is_used = Table::filled(function.insts.len(), false);
    function.placed().flat_map(|inst| &inst.args).for_each(|&arg| is_used[arg] = true);
    let mut lowering = Lowering {
        out: Builder::new(flow),
        function,
        flow,
        shapes,
        limits,
        reps: Table::filled(function.insts.len(), Rep::None),
        wanted_as_scalar: scalars::wanted_as_scalar(shapes, &range_tests),
        range_tests,
        is_used,
        packed: Table::default(),
        leaps: prefetch::find_leaps(shapes),
        outputs: streaming::find_outputs(shapes),
        is_streaming: false,
        prefetched: FxHashSet::default(),
        active: Operand::ALL,
        blocks: Table::filled(function.blocks.len(), control::BlockState::default()),
        opened_by,
        open_checks: FxHashMap::default(),
        loaded: FxHashMap::default(),
        spans: FxHashMap::default(),
        offsets: FxHashMap::default(),
        tracks_exits: !flow.is_closed,
        counts_laggards: flow.takes_turns() && function.placed().any(|inst| matches!(inst.op, Op::Barrier(_))),
    };
    lowering.packed = lowering.find_packed();
    for &block in shapes.cfg.order.iter().filter(|&&block| !flow::is_bare_exit(function, block)) {
        lowering.enter_block(block);
        lowering.lower_instructions(&function.blocks[block].insts[function.phis(block).len()..]);
        if flow.blocks[block].takes_turns {
            lowering.take_turns();
        }
        lowering.leave_block(block);
    }
    let mut code = lowering.out.finish();
    fuse::fuse(&mut code, shapes.variant.target);
    code
}
