//! Instructions whose result is not varying, and so is computed once for the warp.

use super::Lowering;
use super::builder::Test;
use super::shape::{Shape, Shapes};
use super::values::{Rep, Scalar, Slice};
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::Frame;
use crate::jit::lir::*;
use crate::runtime::Context;
use std::mem::offset_of;

pub fn is_float(op: Op) -> bool {
    matches!(op, Op::Float(..) | Op::FloatCompare(..) | Op::Convert(..))
}

/// Other uniform values are best loaded straight into a vector.
pub fn wanted_as_scalar(shapes: &Shapes, range_tests: &Table<Value, bool>) -> Table<Value, bool> {
    let function = shapes.function;
    let mut wanted = Table::filled(function.insts.len(), false);
    for &value in function.blocks.values().flat_map(|block| &block.insts) {
        let inst = &function.insts[value];
        let scalar_args = match inst.op {
            _ if inst.op.access().is_some() => 1,
            _ if range_tests[value] => 2,
            Op::Int(IntOp::And | IntOp::Xor) | Op::Select => 0,
            op if is_float(op) || shapes.of[value] == Shape::Varying => 0,
            _ => inst.args.len(),
        };
        inst.args[..scalar_args].iter().for_each(|&arg| wanted[arg] = true);
    }
    wanted
}

impl Lowering<'_> {
    pub(super) fn lower_once(&mut self, value: Value, inst: &Inst) {
        let shape = self.shapes.of[value];
        let is_splat = |arg: &Value| matches!(self.reps[*arg], Rep::Splat(_));
        let prefers_vector = matches!(inst.op, Op::Int(IntOp::And | IntOp::Or | IntOp::Xor) | Op::Select)
            && inst.args.iter().any(is_splat);
        match inst.op {
            _ if self.shapes.fixed[value].is_some() => {}
            Op::Special(special) => self.special(value, special),
            Op::Symbol(index) => {
                let table = self.context_field(offset_of!(Context, symbols), 8);
                let address = self.out.load(At(Anchor::None, 8 * index as i32), 8, table);
                self.bind_scalar(value, address);
            }
            Op::ActiveMask => {
                let lanes = self.out.here(Class::Scalar, Lop::Trunc, &[self.active]);
                self.bind_scalar(value, lanes.into());
            }
            Op::IsFirstActive => {
                let negated = self.out.sets(IntOp::Sub, Operand::ZERO, self.active);
                let lowest = self.out.sets(IntOp::And, self.active, negated);
                self.bind(value, Rep::Bits(lowest));
            }
            Op::Int(op) if inst.ty == Type::B1 => {
                let (a, b) = (self.bits(inst.args[0]), self.bits(inst.args[1]));
                let bits = self.out.sets(op, a, b);
                self.bind(value, Rep::Bits(bits));
            }
            Op::Compare(cond) if self.range_tests[value] => self.range_test(value, inst, cond),
            Op::Compare(_) => {
                let test = self.test(value);
                let bits = self.out.all_if(test);
                self.bind(value, Rep::Bits(bits));
            }
            op if shape.is_uniform() && (is_float(op) || prefers_vector && self.all_uniform(inst)) => {
                let result = self.compute(inst, Slice::Any)[0];
                let rep = match inst.ty {
                    Type::B1 => {
                        let bits = self.out.scalar(Lop::MaskToBits(Type::B32), &[result]);
                        Rep::Bits(self.out.all_if(self.out.any(bits)))
                    }
                    _ => Rep::Splat(result),
                };
                self.bind(value, rep);
            }
            _ => {
                let rows = shape.rows().expect("only varying values have no rows");
                let bases = (0..rows.into()).map(|row| self.row_base(inst, shape, row, rows)).collect();
                self.bind(value, Rep::Scalars(bases));
            }
        }
    }

    fn all_uniform(&self, inst: &Inst) -> bool {
        inst.args.iter().all(|&arg| self.shapes.of[arg].is_uniform())
    }

    /// A uniform predicate, as a comparison that a branch or a selection can make itself.
    pub(super) fn test(&mut self, condition: Value) -> Test {
        let inst = &self.function.insts[condition];
        match inst.op {
            Op::Compare(cond) if self.shapes.fixed[condition].is_none() => {
                Test(cond, self.ty(inst.args[0]), self.scalar(inst.args[0]), self.scalar(inst.args[1]))
            }
            _ => {
                let bits = self.bits(condition);
                self.out.any(bits)
            }
        }
    }

    /// Does for the first lane of a row what the instruction does.
    fn row_base(&mut self, inst: &Inst, shape: Shape, row: usize, rows: u8) -> Scalar {
        let ty = inst.ty;
        let whole = |this: &mut Self, index: usize| {
            let base = this.base(inst.args[index], row, rows);
            this.sum(this.ty(inst.args[index]), base)
        };
        let op = match inst.op {
            Op::Int(op) => {
                let (a, b) = (self.base(inst.args[0], row, rows), self.base(inst.args[1], row, rows));
                let (a, b, add) = match (op, b.reg) {
                    (IntOp::Add | IntOp::Sub, _) | (IntOp::Mul | IntOp::Shl, None) => {
                        let add = eval::integer(op, ty, a.add as u64, b.add as u64) as i64;
                        (
                            a.variable(),
                            if matches!(op, IntOp::Add | IntOp::Sub) { b.variable() } else { Operand::Imm(b.add) },
                            add,
                        )
                    }
                    _ => (whole(self, 0), whole(self, 1), 0),
                };
                return Scalar::from(self.out.int(op, ty, a, b)).plus(ty, add);
            }
            Op::Sext | Op::Zext if matches!(shape, Shape::Indexed(_)) => return Operand::ZERO.into(),
            Op::Zext => {
                return match whole(self, 0) {
                    Operand::Imm(bits) => Operand::Imm((bits as u32).into()).into(),
                    reg => reg.into(),
                };
            }
            Op::Trunc => {
                let base = self.base(inst.args[0], row, rows);
                return Scalar::from(self.out.scalar(Lop::Trunc, &[base.variable()])).plus(ty, base.add);
            }
            Op::Select => {
                let Test(cond, compared, a, b) = self.test(inst.args[0]);
                let [yes, no] = [1, 2].map(|index| match whole(self, index) {
                    Operand::Imm(bits) => Operand::Imm((bits as u64 & ty.mask()) as i64),
                    reg => reg,
                });
                return self.out.scalar(Lop::SelectIf(cond, compared), &[a, b, yes, no]).into();
            }
            Op::Sext => Lop::Sext,
            Op::CountOnes => Lop::CountOnes,
            Op::LeadingZeros => Lop::LeadingZeros,
            op => unreachable!("{op:?} has no scalar form"),
        };
        let operand = whole(self, 0);
        self.out.scalar(op, &[operand]).into()
    }

    pub(super) fn context_field(&mut self, offset: usize, size: u8) -> Operand {
        self.out.homed(Class::Scalar, Home::Element(At::context(offset), size))
    }

    pub(super) fn frame_field(&mut self, offset: usize, size: u8) -> Operand {
        self.out.homed(Class::Scalar, Home::Element(At::frame(offset), size))
    }

    /// The address of the first lane's entry in the table of thread ids.
    pub(super) fn thread_id_address(&mut self, axis: u8) -> (At, Operand) {
        let warp = self.frame_field(offset_of!(Frame, warp), 4);
        let pointer = self.out.int(IntOp::Shl, Type::B32, warp, Operand::Imm((4 * WARP_SIZE).ilog2().into()));
        (At::context(offset_of!(Context, thread_ids) + usize::from(axis) * 4 * crate::runtime::MAX_THREADS), pointer)
    }

    fn special(&mut self, value: Value, special: Special) {
        let word = |this: &mut Self, offset: usize, index: u8| this.context_field(offset + 4 * usize::from(index), 4);
        let field = match special {
            Special::ThreadId(axis) => {
                let rows = usize::from(self.shapes.of[value].rows().expect("a varying id is sliced"));
                if rows > 1 {
                    let (at, pointer) = self.thread_id_address(axis);
                    let bases = (0..rows)
                        .map(|row| self.out.load(at.plus((4 * row * self.out.lanes / rows) as i64), 4, pointer).into());
                    let bases = bases.collect();
                    return self.bind(value, Rep::Scalars(bases));
                }
                self.frame_field(offset_of!(Frame, thread_id) + 4 * usize::from(axis), 4)
            }
            Special::SharedBase | Special::ParamBase => {
                let offset = if special == Special::SharedBase {
                    offset_of!(Context, shared)
                } else {
                    offset_of!(Context, parameters)
                };
                let base =
                    Scalar::from(self.context_field(offset_of!(Context, address), 8)).plus(Type::B64, offset as i64);
                return self.bind(value, Rep::Scalars([base].into()));
            }
            Special::BlockSize(axis) => word(self, offset_of!(Context, block), axis),
            Special::BlockId(axis) => word(self, offset_of!(Context, block_id), axis),
            Special::GridSize(axis) => word(self, offset_of!(Context, grid), axis),
            Special::Environment(index) => word(self, offset_of!(Context, environment), index),
            Special::DynamicSharedBytes => word(self, offset_of!(Context, dynamic_shared_bytes), 0),
            Special::LocalSize => word(self, offset_of!(Context, local_size), 0),
            Special::WarpId => self.frame_field(offset_of!(Frame, warp), 4),
            Special::WarpLocalBase => {
                let (first, size) = (
                    self.frame_field(offset_of!(Frame, local_base), 8),
                    word(self, offset_of!(Context, local_size), 0),
                );
                let base = |lane| {
                    let offset = self.out.int(IntOp::Mul, Type::B32, size, Operand::Imm(lane));
                    self.out.int(IntOp::Add, Type::B64, first, offset).into()
                };
                let bases = (0..self.shapes.lanes as i64).step_by(WARP_SIZE).map(base).collect();
                return self.bind(value, Rep::Scalars(bases));
            }
            Special::LaneId | Special::LocalBase => unreachable!("{special:?} is gone by now"),
        };
        self.bind_scalar(value, field);
    }
}
