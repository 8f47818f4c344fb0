//! Floating-point instructions.

use super::encode::*;
use super::{Emitter, V0, V1, X0, reg};
use crate::alloc::Place;
use crate::emit::{Emit, denormals, rounding};
use crate::ir::{Conversion, FloatCond, FloatOp, Type};
use crate::jit::lir::Lop;

impl Emitter<'_> {
    pub(super) fn float(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Float(FloatOp::RsqrtApprox, mode, _) => self.require_mode(mode.denormals, rounding(op)),
            Lop::Convert(Conversion::FloatToHalf, mode, ..) => self.require_mode(denormals(op), Some(mode.rounding)),
            _ => self.require_mode(denormals(op), rounding(op)),
        }
        let (a, b) = (reg(args[0]), args.get(1).copied().map_or(0, reg));
        match op {
            Lop::Float(kind, mode, ty) => {
                let precision = double(ty == Type::B64);
                let (opcode, a, b) = match kind {
                    FloatOp::Add => (FADD, a, b),
                    FloatOp::Sub => (FSUB, a, b),
                    FloatOp::Mul => (FMUL, a, b),
                    FloatOp::Div => (FDIV, a, b),
                    FloatOp::Sqrt => (FSQRT, a, 0),
                    FloatOp::Round => ([FRINTN, FRINTM, FRINTP, FRINTZ][mode.rounding as usize], a, 0),
                    FloatOp::Min => (FMINNM, a, b),
                    FloatOp::Max => (FMAXNM, a, b),
                    FloatOp::Raise => unreachable!("it was expanded"),
                    FloatOp::RsqrtApprox => {
                        self.put(FSQRT, V0, a, 0);
                        (FDIV, self.load_words(V1, [1f32.to_bits(); 4]), V0)
                    }
                    FloatOp::Fma => unreachable!("it has an operation of its own"),
                };
                self.put(opcode | precision, dst, a, b);
            }
            Lop::Fused([product, addend], _, ty) => {
                let (precision, c) = (double(ty == Type::B64), reg(args[2]));
                let sum = if (dst == a || dst == b) && (dst != c || addend) { V0 } else { dst };
                if addend {
                    self.put(FNEG | precision, sum, c, 0)
                } else {
                    self.copy_vector(sum, c)
                }
                self.put(if product { FMLS } else { FMLA } | precision, sum, a, b);
                self.copy_vector(dst, sum);
            }
            Lop::FloatCompare(cond, _, ty) => self.float_compare(cond, double(ty == Type::B64), dst, a, b),
            Lop::Convert(conversion, _, to, from) => {
                self.convert(conversion, [to, from].map(|ty| ty == Type::B64), dst, a)
            }
            _ => unreachable!("{op:?} is no floating-point instruction"),
        }
    }

    /// The CPU's comparisons are false for a NaN.
    fn float_compare(&mut self, FloatCond(outcomes): FloatCond, precision: u32, dst: u8, a: u8, b: u8) {
        let inverts = outcomes & FloatCond::UNORDERED != 0;
        let outcomes = if inverts { !outcomes } else { outcomes };
        let [less, equal, greater] =
            [FloatCond::LESS, FloatCond::EQUAL, FloatCond::GREATER].map(|outcome| outcomes & outcome != 0);
        let above = if equal { FCMGE } else { FCMGT } | precision;
        match (less, greater) {
            (false, false) => self.put(if equal { FCMEQ | precision } else { VEOR }, dst, a, if equal { b } else { a }),
            (false, true) => self.put(above, dst, a, b),
            (true, false) => self.put(above, dst, b, a),
            (true, true) => {
                self.put(above, V0, a, b);
                self.put(above, dst, b, a);
                self.put(VORR, dst, dst, V0);
            }
        }
        inverts.then(|| self.put(NOT, dst, dst, 0));
    }

    fn convert(&mut self, conversion: Conversion, [to_wide, from_wide]: [bool; 2], dst: u8, mut source: u8) {
        use Conversion::*;
        let signed = matches!(conversion, SignedToFloat | FloatToSigned);
        match conversion {
            // By way of binary64 it would round twice.
            SignedToFloat | UnsignedToFloat if from_wide && !to_wide => {
                for (lane, result) in [V0, V1].into_iter().enumerate() {
                    self.put(UMOV | HIGH, X0, source, element(8, lane));
                    self.put(if signed { SCVTF_FROM_X } else { UCVTF_FROM_X }, result, X0, 0);
                }
                self.put(ZIP1 | size(4), dst, V0, V1);
            }
            SignedToFloat | UnsignedToFloat => {
                (to_wide && !from_wide).then(|| self.extend(signed, 4, dst, std::mem::replace(&mut source, dst)));
                self.put(if signed { SCVTF } else { UCVTF } | double(to_wide), dst, source, 0);
            }
            FloatToSigned | FloatToUnsigned => {
                (to_wide && !from_wide)
                    .then(|| self.put(FCVTL | double(true), dst, std::mem::replace(&mut source, dst), 0));
                self.put(if signed { FCVTZS } else { FCVTZU } | double(to_wide || from_wide), dst, source, 0);
                (from_wide && !to_wide).then(|| self.put(if signed { SQXTN } else { UQXTN } | size(4), dst, dst, 0));
            }
            FloatToFloat => self.put(if to_wide { FCVTL } else { FCVTN } | double(true), dst, source, 0),
            HalfToFloat => {
                self.put(XTN | size(2), dst, source, 0);
                self.put(FCVTL, dst, dst, 0);
            }
            FloatToHalf => {
                self.put(FCVTN, dst, source, 0);
                self.extend(false, 2, dst, dst);
            }
        }
    }
}
