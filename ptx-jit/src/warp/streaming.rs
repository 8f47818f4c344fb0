//! Stores that bypass the caches, in a launch whose data would not stay there. They need not read their lines first.

use super::Lowering;
use super::builder::Test;
use super::shape::Shapes;
use super::span::Span;
use crate::ir::*;
use crate::jit::Target;
use crate::jit::lir::*;
use crate::runtime::Context;
use rustc_hash::FxHashSet;
use std::mem::offset_of;

/// The stores to arrays that the kernel never reads. Such a store may be late, so nothing may order accesses.
pub fn find_outputs(shapes: &Shapes) -> FxHashSet<Value> {
    let (function, cfg) = (shapes.function, shapes.cfg);
    let orders = |inst: &Inst| {
        matches!(inst.op, Op::Fence | Op::Helper(_)) || inst.op.access().is_some_and(Access::is_shared_by_cpus)
    };
    if shapes.variant.target == Target::Neon || function.placed().any(orders) {
        return FxHashSet::default();
    }
    // The parameter that each pointer is an offset from.
    let mut origins: Table<Value, Option<Value>> = Table::filled(function.insts.len(), None);
    let (mut read, mut stores) = (FxHashSet::default(), Vec::new());
    for &block in &cfg.order {
        for &value in &function.blocks[block].insts {
            let Inst { op, ty, args, .. } = &function.insts[value];
            let moves_on = || {
                cfg.header[block]
                    .is_none_or(|header| cfg.outer[header].is_none() && cfg.loop_holds(header, shapes.homes[args[0]]))
            };
            match *op {
                Op::Load(Access { space: Space::Param, .. }) if *ty == Type::B64 => origins[value] = Some(value),
                Op::Int(IntOp::Add) | Op::Phi => origins[value] = args.iter().find_map(|&arg| origins[arg]),
                Op::Load(_) => read.extend(origins[args[0]]),
                Op::Store(Access { space: Space::Generic, size: 4.., .. }) if moves_on() => stores.push(value),
                _ => {}
            }
        }
    }
    let is_output =
        |&store: &Value| origins[function.insts[store].args[0]].is_some_and(|origin| !read.contains(&origin));
    stores.into_iter().filter(is_output).collect()
}

impl Lowering<'_> {
    /// For a store that fills whole lines if it is aligned and all lanes are active: whether it should stream.
    pub(super) fn streams(&mut self, store: Value, span: &Span) -> Option<Test> {
        let &[(at, pointer)] = &span.rows[..] else { return None };
        let is_dense = (0..)
            .step_by(span.access.bytes() as usize)
            .zip(&span.offsets)
            .all(|(expected, &offset)| offset == expected);
        (is_dense && self.outputs.contains(&store) && self.affords_alternatives()).then_some(())?;
        let address = self.out.int(IntOp::Add, Type::B64, pointer, Operand::Imm(at.1.into()));
        let excess = self.out.int(IntOp::And, Type::B32, address, Operand::Imm(63));
        let missing = self.out.sets(IntOp::Xor, self.active, self.out.full());
        let cached = self.context_field(offset_of!(Context, uses_cache), 4);
        let obstacles =
            [missing, cached].into_iter().fold(excess, |all, one| self.out.int(IntOp::Or, self.out.bits, all, one));
        Some(self.out.any(obstacles).negated())
    }
}
