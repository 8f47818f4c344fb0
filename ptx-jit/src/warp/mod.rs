//! From the IR of one thread to the warp form.

mod arithmetic;
mod builder;
mod control;
pub mod flow;
mod gather;
mod pattern;
mod scalars;
mod services;
pub mod shape;
mod slicing;
mod span;
mod values;
mod waits;

use crate::KernelInfo;
use crate::ir::{Block, Function, Table, Value};
use crate::jit::lir::{Code, Operand, SiteId, Vreg};
use builder::Builder;
use flow::Flow;
use rustc_hash::FxHashMap;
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
    /// The active lanes, a bit each. Never zero.
    active: Operand,
    blocks: Table<Block, control::BlockState>,
    /// The waiting blocks whose masks and phis each block prepares.
    opened_by: Table<Block, Vec<Block>>,
    /// Checks that later accesses of the same lanes may join.
    open_checks: FxHashMap<span::CheckKey, (SiteId, Vreg)>,
    /// The checked addresses of accesses whose later slices are still to come.
    spans: FxHashMap<Value, span::Span>,
    offsets: FxHashMap<(pattern::Pattern, u8), std::sync::Arc<[i32; crate::WARP_SIZE]>>,
    /// Whether anything looks at which lanes have exited before the block ends.
    tracks_exits: bool,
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
    let mut lowering = Lowering {
        out: Builder::new(flow),
        function,
        flow,
        shapes,
        limits,
        reps: Table::filled(function.insts.len(), Rep::None),
        wanted_as_scalar: scalars::wanted_as_scalar(shapes),
        active: Operand::ALL,
        blocks: Table::filled(function.blocks.len(), control::BlockState::default()),
        opened_by,
        open_checks: FxHashMap::default(),
        spans: FxHashMap::default(),
        offsets: FxHashMap::default(),
        tracks_exits: function.placed().any(|inst| flow::may_park(inst.op)),
    };
    for &block in shapes.cfg.order.iter().filter(|&&block| !flow::is_bare_exit(function, block)) {
        lowering.enter_block(block);
        lowering.lower_instructions(&function.blocks[block].insts[function.phis(block).len()..]);
        lowering.leave_block(block);
    }
    lowering.out.finish()
}
