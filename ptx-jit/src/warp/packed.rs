//! Values that are loaded as bytes and stay within one, kept a byte to a lane: the whole gang in one register.

use super::Lowering;
use super::values::Rep;
use crate::ir::*;
use crate::jit::lir::*;
use IntOp::*;
use Type::{B32, B64};

impl Lowering<'_> {
    /// Marks the instructions to do on packed bytes.
    pub(super) fn find_packed(&self) -> Table<Value, bool> {
        let (function, shapes) = (self.function, self.shapes);
        let mut packed = Table::filled(function.insts.len(), false);
        // Groups that merge would have to know of this form.
        if !(shapes.variant.has_byte_operations && shapes.variant.has_margins && self.flow.is_closed) {
            return packed;
        }
        let mut serves_packed = packed.clone();
        for &value in shapes.cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
            let inst = &function.insts[value];
            let is_byte = |value: Value| self.ty(value) == B32 && shapes.facts[value].max <= 255;
            let fit =
                |args: &[Value]| args.iter().all(|&arg| packed[arg] || shapes.of[arg].is_uniform() && is_byte(arg));
            let is_dense = |access: Access| {
                (access.space, access.bytes()) == (Space::Generic, 1)
                    && access.order != Order::Ordered
                    && self.is_run_of_bytes(inst)
            };
            let has_packed = inst.args.iter().any(|&arg| packed[arg]);
            packed[value] = match inst.op {
                Op::Load(access) => is_dense(access),
                Op::Store(access) => has_packed && is_dense(access),
                Op::Int(Add | And | Or | Xor | MinS | MinU | MaxS | MaxU) => {
                    has_packed && is_byte(value) && fit(&inst.args)
                }
                Op::Compare(_) => has_packed && fit(&inst.args),
                Op::Select => packed[inst.args[0]] && is_byte(value) && fit(&inst.args),
                _ => false,
            };
            inst.args.iter().for_each(|&arg| serves_packed[arg] |= packed[value]);
        }
        for (value, inst) in function.insts.iter() {
            packed[value] &= serves_packed[value] || !matches!(inst.op, Op::Load(_));
        }
        packed
    }

    fn bytes(&mut self, value: Value) -> Operand {
        if let Rep::Packed(bytes) = self.reps[value] {
            return bytes;
        }
        let byte = self.scalar(value);
        let word = self.out.int(Mul, B32, byte, Operand::Imm(0x0101_0101));
        self.out.splat(B32, word)
    }

    pub(super) fn lower_packed(&mut self, value: Value, inst: &Inst) {
        let (op, args) = (inst.op, &inst.args);
        if op.access().is_some() {
            return self.access_packed(value, inst);
        }
        let [a, b] = [2, 1].map(|from_end| self.bytes(args[args.len() - from_end]));
        let bytes = match op {
            Op::Compare(cond) => {
                let bits = self.out.scalar(Lop::CompareBytes(cond), &[a, b]);
                let bits = if self.out.bits == B64 { bits } else { self.out.scalar(Lop::Trunc, &[bits]) };
                return self.bind(value, Rep::Bits(bits));
            }
            Op::Int(op @ (Add | And | Or | Xor)) => self.out.vector_int(op, B32, a, b),
            Op::Int(op) => self.out.vector(Lop::ByteExtremum(matches!(op, MaxS | MaxU)), &[a, b]),
            _ => {
                let bits = self.bits(args[0]);
                self.out.vector(Lop::SelectBytes, &[bits, a, b])
            }
        };
        self.bind(value, Rep::Packed(bytes));
    }

    fn access_packed(&mut self, value: Value, inst: &Inst) {
        let span = self.checked_span(inst);
        let (length, mut loaded) = (self.out.lanes / span.rows.len(), None);
        for (first, &(at, pointer)) in (0..).step_by(length).zip(&span.rows) {
            let at = at.plus(-first);
            if let Some(&data) = inst.args.get(1) {
                let own = self.out.bits.signed(u64::MAX >> (64 - length) << first);
                let lanes = self.out.sets(And, self.active, Operand::Imm(own));
                // An immediate is sign-extended.
                let lanes = if let Operand::Imm(bits) = lanes {
                    Operand::Imm(bits & self.out.bits.mask() as i64)
                } else {
                    lanes
                };
                let data = self.bytes(data);
                self.out.act(Lop::StoreBytes(at), &[pointer, data, lanes]);
            } else {
                let row = self
                    .out
                    .here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[pointer, Operand::ALL])
                    .into();
                let from_here = self.out.constant_mask(-1 << (first / 4), B32);
                loaded = Some(loaded.map_or(row, |earlier| self.out.select(B32, from_here, row, earlier)));
            }
        }
        loaded.inspect(|&bytes| self.bind(value, Rep::Packed(bytes)));
    }
}
