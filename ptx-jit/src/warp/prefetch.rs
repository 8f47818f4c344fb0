//! Prefetches for blocks with many narrow rows, and for loops that leap, as down a column or by the size of the grid.
//!
//! The CPU cannot follow so many short runs. But what lies a little after each belongs to the next blocks.

use super::Lowering;
use super::shape::Shapes;
use super::span::Span;
use crate::ir::*;
use crate::jit::lir::*;

const LINE: i64 = 64;
const DISTANCE: i64 = 2048;
const ROW_DISTANCE: i64 = 128;
const MANY_ROWS: usize = 4;
/// A constant step of this many bytes or elements is a leap.
const LEAP: u64 = 4096;

/// For each value: whether it moves on with the block's x, and whether far with each turn of an outermost loop.
pub fn find_leaps(shapes: &Shapes) -> Table<Value, (bool, bool)> {
    let (function, cfg) = (shapes.function, shapes.cfg);
    let mut follows_block = Table::filled(function.insts.len(), false);
    let mut leaps = follows_block.clone();
    for &block in &cfg.order {
        let header = cfg.header[block].filter(|&header| cfg.outer[header].is_none());
        let is_inside = |value: Value| header.is_some_and(|header| cfg.loop_holds(header, shapes.homes[value]));
        let is_far = |&step: &Value| {
            !is_inside(step) && function.constant(step).is_none_or(|bits| (LEAP..1 << 31).contains(&bits))
        };
        for &value in &function.blocks[block].insts {
            let Inst { op, args, .. } = &function.insts[value];
            let inherits =
                |marks: &Table<Value, bool>| op.effect() == Effect::Pure && args.iter().any(|&arg| marks[arg]);
            follows_block[value] = *op == Op::Special(Special::BlockId(0)) || inherits(&follows_block);
            leaps[value] = header.is_some()
                && match op {
                    Op::Phi if header == Some(block) => {
                        let next = &function.insts[args[1]];
                        next.op == Op::Int(IntOp::Add) && next.args.iter().any(is_far)
                    }
                    Op::Int(IntOp::Mul) => args.iter().any(is_far) && args.iter().any(|&arg| is_inside(arg)),
                    _ => inherits(&leaps),
                };
        }
    }
    leaps.iter().map(|(value, &leaps)| (follows_block[value], leaps)).collect()
}

impl Lowering<'_> {
    pub(super) fn prefetch(&mut self, address: Value, span: &Span) {
        let (follows_block, leaps) = self.leaps[address];
        let is_narrow = span.rows.len() >= MANY_ROWS && self.shapes.cfg.header[self.out.block].is_none();
        if span.access.space != Space::Generic || !follows_block || !(leaps || is_narrow) {
            return;
        }
        let distance = if leaps { DISTANCE } else { ROW_DISTANCE };
        let bytes = i64::from(span.access.bytes());
        for (&(at, pointer), offsets) in span.rows.iter().zip(span.offsets.chunks(span.offsets.len() / span.rows.len()))
        {
            let (least, most) =
                offsets.iter().fold((0, 0), |(least, most), &offset| (offset.min(least), offset.max(most)));
            if least < most && most - least < 2 * bytes * offsets.len() as i64 {
                for offset in (least..most + bytes).step_by(LINE as usize) {
                    let at = at.plus(offset + distance);
                    if self.prefetched.insert((pointer, (i64::from(at.1) + LINE / 2).div_euclid(LINE))) {
                        self.out.act(Lop::Prefetch(at), &[pointer]);
                    }
                }
            }
        }
    }
}
