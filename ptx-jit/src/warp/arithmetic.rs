//! Lane-wise operations on one slice of the warp.

use super::Lowering;
use super::permute::Wanted;
use super::values::{Registers, Slice, halves};
use crate::ir::*;
use crate::jit::Target;
use crate::jit::lir::*;
use crate::passes::expand;
use Type::{B1, B32, B64};

const QUIET_DEPTH: u32 = 3;

impl Lowering<'_> {
    /// Whether [`Self::compute`] can do it. What was left unexpanded as a scalar may vary by now, in a gang for one.
    pub(super) fn has_vector_form(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Int(op) if expand::is_wide_integer(op, inst.ty) => self.out.target.has_wide_integers(),
            Op::Int(op) => !op.is_division(),
            Op::Convert(conversion, _) => self.out.target.converts(conversion, inst.ty, self.ty(inst.args[0])),
            Op::CountOnes => self.shapes.variant.has_byte_operations,
            Op::LeadingZeros => self.out.target.has_leading_zeros(),
            _ => true,
        }
    }

    /// The one or two registers of the result.
    pub(super) fn compute(&mut self, inst: &Inst, slice: Slice) -> Registers {
        if let Some(registers) = self.move_words(inst, slice) {
            return registers;
        }
        let from = inst.args.last().map_or(inst.ty, |&arg| self.ty(arg));
        let narrows = from == B64 && inst.ty != B64;
        let results: Registers =
            (0..halves(inst.ty).max(halves(from))).map(|half| self.compute_half(inst, slice, half)).collect();
        match inst.op {
            _ if !narrows => results,
            Op::Trunc => [self.out.vector(Lop::Truncate, &results)].into_iter().collect(),
            Op::Convert(..) => [self.out.vector(Lop::Concat, &results)].into_iter().collect(),
            _ => {
                let mask = self.out.mask(Lop::MaskConcat, &results);
                self.out.mask_halves.insert(mask, [results[0], results[1]]);
                [mask].into_iter().collect()
            }
        }
    }

    /// Takes the high words of a `B64`, or joins two words, where one permutation can.
    fn move_words(&mut self, inst: &Inst, slice: Slice) -> Option<Registers> {
        let (function, width) = (self.function, self.out.target.lanes());
        let operand = |value: Value, op: Op| {
            let inst = &function.insts[value];
            (inst.op == op && inst.args.get(1).is_none_or(|&amount| function.constant(amount) == Some(32)))
                .then(|| inst.args[0])
        };
        match inst.op {
            _ if self.out.target.permute_sources() < 2 => None,
            Op::Trunc => {
                let wide = operand(inst.args[0], Op::Int(IntOp::ShrU))?;
                let parts = [0, 1].map(|half| self.vector(wide, slice, half));
                let wanted: Wanted =
                    (0..width).map(|lane| Some((parts[2 * lane / width], (2 * lane + 1) % width))).collect();
                Some([self.out.pick(&wanted)].into_iter().collect())
            }
            Op::Int(IntOp::Add) if inst.ty == B64 => {
                let words = |low: usize| {
                    Some([
                        operand(inst.args[low], Op::Zext)?,
                        operand(operand(inst.args[1 - low], Op::Int(IntOp::Shl))?, Op::Zext)?,
                    ])
                };
                let words = words(0).or_else(|| words(1))?.map(|word| self.vector(word, slice, 0));
                let wanted = |half: usize| {
                    (0..width).map(|at| Some((words[at % 2], (half * width + at) / 2))).collect::<Wanted>()
                };
                Some((0..2).map(|half| self.out.pick(&wanted(half))).collect())
            }
            _ => None,
        }
    }

    fn compute_half(&mut self, inst: &Inst, slice: Slice, half: usize) -> Operand {
        let (args, ty) = (&inst.args, inst.ty);
        let op = match inst.op {
            Op::Special(Special::ThreadId(axis)) => {
                let ((at, pointer), Slice::Number(slice)) = (self.thread_id_address(axis), slice) else {
                    unreachable!("it varies")
                };
                let at = at.plus((slice * self.out.target.vector_bytes()) as i64);
                return self
                    .out
                    .here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[pointer, Operand::ALL])
                    .into();
            }
            Op::Int(op) if ty == B1 => {
                let [a, b] = [args[0], args[1]].map(|arg| self.mask(arg, slice, 0, B32));
                return self.out.mask_int(op, B32, a, b);
            }
            Op::Int(op) => return self.integer(op, inst, slice, half),
            Op::Select => {
                let mask = self.mask(args[0], slice, half, ty);
                let [yes, no] = [args[1], args[2]].map(|arg| self.vector(arg, slice, half));
                return self.out.select(ty, mask, yes, no);
            }
            Op::Sext | Op::Zext => {
                let narrow = self.vector(args[0], slice, 0);
                return self.extend(inst.op == Op::Sext, narrow, half);
            }
            Op::Trunc => return self.vector(args[0], slice, half),
            Op::Convert(conversion, mode) => {
                let from = self.ty(args[0]);
                let source = self.vector(args[0], slice, if from == B64 { half } else { 0 });
                let source = if from == B64 { source } else { self.half(source, half) };
                return self.out.vector(Lop::Convert(conversion, mode, ty, from), &[source]);
            }
            Op::Dot(signed) if self.shapes.variant.has_byte_operations && signed != [false; 2] => {
                let [a, b] = [0, 1].map(|side| self.vector(args[side], slice, 0));
                return self.dot_bytes(signed, a, b);
            }
            Op::Dot(signed) => {
                let [a, b] = [0, 1].map(|side| {
                    let bytes = self.vector(args[side], slice, 0);
                    [false, true].map(|odd| self.out.vector(Lop::WidenBytes { odd, signed: signed[side] }, &[bytes]))
                });
                let [even, odd] = [0, 1].map(|kind| self.out.vector(Lop::DotHalves, &[a[kind], b[kind]]));
                return self.out.vector_int(IntOp::Add, B32, even, odd);
            }
            Op::CountOnes => Lop::VectorCountOnes,
            Op::LeadingZeros => Lop::VectorLeadingZeros,
            Op::Compare(cond) => {
                let compared = self.ty(args[0]);
                // Signed comparisons are what every target has.
                let small = args.iter().all(|&arg| self.shapes.facts[arg].is_nonnegative(compared));
                Lop::VectorCompare(if small { cond.signed() } else { cond }, compared)
            }
            Op::Float(FloatOp::Fma, mode) => {
                let [a, b, c] = [0, 1, 2].map(|index| self.without_negation(args[index]));
                let operands = [a, b, c].map(|(arg, _)| self.vector(arg, slice, half));
                return self.out.vector(Lop::Fused([a.1 != b.1, c.1], mode, ty), &operands);
            }
            Op::Float(op @ (FloatOp::Min | FloatOp::Max), mode) => return self.extremum(op, mode, inst, slice, half),
            Op::Float(FloatOp::Raise, mode) => {
                let [power, x] = [0, 1].map(|index| self.vector(args[index], slice, 0));
                let whole = self.out.vector(Lop::Float(FloatOp::Round, mode, ty), &[x]);
                let [least, zero] = [-126f32, 0.0].map(|bound| self.out.constant(B32, |_| bound.to_bits().into()));
                let is_normal =
                    self.out.mask(Lop::FloatCompare(FloatCond(15 ^ FloatCond::LESS), mode.denormals, ty), &[x, least]);
                let raised = self.out.vector(Lop::Float(FloatOp::Raise, mode, ty), &[power, whole]);
                return self.out.select(ty, is_normal, raised, zero);
            }
            Op::Float(op, mode) => Lop::Float(op, mode, ty),
            Op::FloatCompare(cond, denormals) => Lop::FloatCompare(cond, denormals, self.ty(args[0])),
            op => unreachable!("{op:?} is not lane-wise"),
        };
        let operands: Registers = args.iter().map(|&arg| self.vector(arg, slice, half)).collect();
        if ty == B1 { self.out.mask(op, &operands) } else { self.out.vector(op, &operands) }
    }

    fn extremum(&mut self, op: FloatOp, mode: FloatMode, inst: &Inst, slice: Slice, half: usize) -> Operand {
        let (ty, is_max, target) = (inst.ty, op == FloatOp::Max, self.out.target);
        let mut operands = [0, 1].map(|index| self.vector(inst.args[index], slice, half));
        let bound = self.function.constant(inst.args[1]).map(|bits| eval::real(ty, bits));
        if target != Target::Neon
            && bound.is_some_and(|bound| !bound.is_nan() && (bound != 0.0 || bound.is_sign_positive() == is_max))
        {
            return self.out.vector(Lop::Extremum(is_max, mode, ty), &operands);
        }
        for (operand, &arg) in operands.iter_mut().zip(&inst.args) {
            if target.needs_quiet_nans() && !self.is_quiet(arg, QUIET_DEPTH) {
                let one = self.out.constant(ty, |_| if ty == B64 { 1f64.to_bits() } else { 1f32.to_bits().into() });
                *operand = self.out.vector(Lop::Float(FloatOp::Mul, mode, ty), &[*operand, one]);
            }
        }
        self.out.vector(Lop::Float(op, mode, ty), &operands)
    }

    /// Whether it cannot be a signalling NaN.
    fn is_quiet(&self, value: Value, depth: u32) -> bool {
        let Inst { op, ty, args, .. } = &self.function.insts[value];
        match *op {
            Op::Const(bits) => !eval::real(*ty, bits).is_nan(),
            Op::Phi | Op::Select if depth > 0 && args.len() <= 3 => {
                args.iter().skip(usize::from(*op == Op::Select)).all(|&arg| self.is_quiet(arg, depth - 1))
            }
            Op::Float(..) => true,
            _ => matches!(
                op,
                Op::Convert(Conversion::SignedToFloat | Conversion::UnsignedToFloat | Conversion::FloatToFloat, _)
            ),
        }
    }

    /// The instruction takes one unsigned operand, so a signed one is raised by 128, which adds a known excess.
    fn dot_bytes(&mut self, signed: [bool; 2], a: Operand, b: Operand) -> Operand {
        let [zero, raise] = [0, 0x8080_8080].map(|bits| self.out.constant(B32, |_| bits));
        if signed != [true; 2] {
            return self.out.vector(Lop::DotBytes, &if signed[1] { [zero, a, b] } else { [zero, b, a] });
        }
        let raised = self.out.vector_int(IntOp::Xor, B32, a, raise);
        let [sum, excess] = [raised, raise].map(|factor| self.out.vector(Lop::DotBytes, &[zero, factor, b]));
        self.out.vector_int(IntOp::Sub, B32, sum, excess)
    }

    fn integer(&mut self, op: IntOp, inst: &Inst, slice: Slice, half: usize) -> Operand {
        let (ty, [a, b]) = (inst.ty, [inst.args[0], inst.args[1]]);
        if let Some((source, amount)) = self.rotation(op, a, b).or_else(|| self.rotation(op, b, a)) {
            let source = self.vector(source, slice, half);
            return self.out.vector(Lop::VectorRotateRight(ty), &[source, Operand::Imm(amount as i64)]);
        }
        let left = self.vector(a, slice, half);
        if let Some(factor) =
            self.function.constant(b).filter(|&factor| op == IntOp::Mul && factor.wrapping_sub(1).is_power_of_two())
        {
            let shifted = self.out.vector_int(IntOp::Shl, ty, left, Operand::Imm((factor - 1).ilog2().into()));
            return self.out.vector_int(IntOp::Add, ty, shifted, left);
        }
        let right = match self.function.constant(b) {
            Some(amount) if op.is_shift() => Operand::Imm(amount as i64),
            _ if op.is_shift() && ty == B64 => {
                let amounts = self.vector(b, slice, 0);
                self.extend(false, amounts, half)
            }
            _ => self.vector(b, slice, half),
        };
        let fits = |signed: bool, value: Value| match self.function.insts[value].op {
            Op::Sext => signed,
            Op::Const(bits) if signed => i32::try_from(bits as i64).is_ok(),
            _ => self.shapes.facts[value].max <= u64::from(u32::MAX) >> u32::from(signed),
        };
        match [false, true]
            .into_iter()
            .find(|&signed| (op, ty) == (IntOp::Mul, B64) && fits(signed, a) && fits(signed, b))
        {
            Some(signed) => self.out.vector(Lop::MulWide(signed), &[left, right]),
            // As a logical operation it may fuse with others.
            None if op == IntOp::Add && self.shapes.facts[a].bits & self.shapes.facts[b].bits == 0 => {
                self.out.vector_int(IntOp::Or, ty, left, right)
            }
            None => self.out.vector_int(op, ty, left, right),
        }
    }

    /// Looks through a flip of the sign bit, and says whether there was one.
    fn without_negation(&self, value: Value) -> (Value, bool) {
        let Inst { op, ty, args, .. } = &self.function.insts[value];
        let negates = *op == Op::Int(IntOp::Xor) && self.function.constant(args[1]) == Some(1 << (ty.bits() - 1));
        (if negates { args[0] } else { value }, negates)
    }

    /// Matches `x << (width - n) | x >> n`.
    fn rotation(&self, op: IntOp, left: Value, right: Value) -> Option<(Value, u64)> {
        let (left, right) = (&self.function.insts[left], &self.function.insts[right]);
        let shifts =
            (left.op, right.op) == (Op::Int(IntOp::Shl), Op::Int(IntOp::ShrU)) && left.args[0] == right.args[0];
        if !shifts || !matches!(op, IntOp::Add | IntOp::Or | IntOp::Xor) {
            return None;
        }
        let amount = self.function.constant(right.args[1])?;
        (self.function.constant(left.args[1])? + amount == left.ty.bits().into()).then_some((left.args[0], amount))
    }
}
