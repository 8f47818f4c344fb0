//! Comparisons of an index with a bound, as in `i < n`. Nearly always the lanes agree, which scalars can tell.

use super::Lowering;
use super::builder::Test;
use super::shape::{Shape, Shapes};
use super::values::{Registers, Rep, Slice};
use crate::ir::*;
use crate::jit::lir::*;

/// With lanes further apart, the bound falls between them too often.
const WIDEST_RANGE: i64 = 1 << 12;

/// Marks the comparisons of this kind that decide branches.
pub fn find_range_tests(shapes: &Shapes) -> Table<Value, bool> {
    let function = shapes.function;
    let (mut seen, mut found) =
        (Table::filled(function.insts.len(), false), Table::filled(function.insts.len(), false));
    let mut work: Vec<Value> = function.blocks.values().flat_map(|block| block.terminator.args()).copied().collect();
    while let Some(value) = work.pop() {
        let inst = &function.insts[value];
        match inst.op {
            _ if shapes.of[value] != Shape::Varying || std::mem::replace(&mut seen[value], true) => {}
            Op::Int(_) => work.extend(&inst.args),
            Op::Compare(_) => found[value] = range_of(shapes, inst).is_some(),
            _ => {}
        }
    }
    found
}

/// Which operand is the index, and the least and the greatest of its offsets.
fn range_of(shapes: &Shapes, comparison: &Inst) -> Option<(usize, i64, i64)> {
    let side = comparison.args.iter().rposition(|&arg| !shapes.of[arg].is_uniform())?;
    let affine = shapes.of[comparison.args[side]].affine().filter(|affine| affine.rows == 1)?;
    let offsets = &shapes.patterns[affine.pattern];
    let (least, most) = (*offsets.iter().min()?, *offsets.iter().max()?);
    let is_narrow = most.checked_sub(least)? < WIDEST_RANGE;
    (is_narrow && shapes.of[comparison.args[1 - side]].is_uniform()).then_some((side, least, most))
}

impl Lowering<'_> {
    pub(super) fn range_test(&mut self, value: Value, inst: &Inst, cond: Cond) {
        let (side, least, most) = range_of(self.shapes, inst).expect("it was found to be one");
        let (index, cond) = (inst.args[side], if side == 0 { cond } else { cond.swapped() });
        let (ty, bound, base) = (self.ty(index), self.scalar(inst.args[1 - side]), self.base(index, 0, 1));
        let lowest = self.sum(ty, base.plus(ty, least));
        let (skipped, width) = match cond.signed() {
            Cond::LtS | Cond::GeS => (1, most - least),
            Cond::LeS | Cond::GtS => (0, most - least),
            _ => (0, most - least + 1),
        };
        let last = self.out.int(IntOp::Sub, ty, bound, Operand::Imm(skipped));
        let mut distance = self.out.int(IntOp::Sub, ty, last, lowest);
        if !self.shapes.of[index].affine().is_some_and(|affine| self.shapes.never_wraps(index, affine)) {
            let largest = Operand::Imm(ty.signed(ty.mask() >> u8::from(!cond.is_unsigned())));
            let to_the_end = self.out.int(IntOp::Sub, ty, largest, lowest);
            distance = self.out.int(IntOp::MinU, ty, distance, to_the_end);
        }
        let agreeing = |this: &mut Self| [this.out.all_if(Test(cond, ty, lowest, bound))].into_iter().collect();
        let by_lane = |this: &mut Self| {
            let masks: Registers =
                (0..this.out.slices()).map(|slice| this.compute(inst, Slice::Number(slice))[0]).collect();
            [this.masks_to_bits(&masks)].into_iter().collect()
        };
        let bits = self.choose(Test(Cond::LtU, ty, distance, Operand::Imm(width)), true, agreeing, by_lane)[0];
        self.bind(value, Rep::Bits(bits));
    }
}
