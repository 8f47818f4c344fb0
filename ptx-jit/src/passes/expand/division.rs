//! Integer division, by way of floating point.

use super::{Expander, PLAIN};
use crate::ir::*;
use Conversion::*;
use IntOp::*;
use Type::{B32, B64};

/// Below this, binary32 has the digits for a quotient.
pub const SMALL_DIVIDEND: u64 = 1 << 21;

impl Expander<'_> {
    /// Multiplies by a reciprocal, so that a uniform divisor costs no division per lane.
    pub(super) fn divide(&mut self, op: IntOp, a: Value, b: Value, is_small: bool) -> Value {
        let signed = matches!(op, DivS | RemS);
        let quotient = if is_small { self.small_quotient(signed, a, b) } else { self.quotient(signed, a, b) };
        self.finish_division(op, a, b, quotient)
    }

    fn finish_division(&mut self, op: IntOp, a: Value, b: Value, quotient: Value) -> Value {
        if matches!(op, DivS | DivU) {
            let by_zero = self.builder.compare_imm(Cond::Eq, b, 0);
            return self.replace_if(by_zero, u64::MAX, quotient);
        }
        let whole = self.builder.int(Mul, quotient, b);
        self.builder.int(Sub, a, whole)
    }

    /// `numerator / divisor`, where the first is a constant.
    pub(super) fn reciprocal(&mut self, numerator: f64, divisor: Value) -> Value {
        let numerator = self.float(self.builder.ty(divisor), numerator);
        self.builder.float(FloatOp::Div, PLAIN, &[numerator, divisor])
    }

    /// Half more than the dividend keeps the product further from any integer than its rounding errors take it.
    fn small_quotient(&mut self, signed: bool, a: Value, b: Value) -> Value {
        let b = if signed { b } else { self.builder.int_imm(MinU, b, SMALL_DIVIDEND) };
        let ([dividend, divisor], half) =
            ([a, b].map(|arg| self.native(SignedToFloat, B32, arg)), self.float(B32, 0.5));
        let reciprocal = self.reciprocal(1.0, divisor);
        let raised = self.builder.float(FloatOp::Add, PLAIN, &[dividend, half]);
        let product = self.builder.float(FloatOp::Mul, PLAIN, &[raised, reciprocal]);
        self.native(FloatToSigned, B32, product)
    }

    /// The reciprocal is 2^-40 too large: more than the rounding errors, and less than the 2^-32 by which an inexact
    /// quotient stays below the next integer.
    fn quotient(&mut self, signed: bool, a: Value, b: Value) -> Value {
        let [dividend, divisor] = [a, b].map(|arg| self.exact_double(signed, arg));
        let reciprocal = self.reciprocal(1.0 + 2f64.powi(-40), divisor);
        let product = self.builder.float(FloatOp::Mul, PLAIN, &[dividend, reciprocal]);
        match signed {
            // The least number by -1 must wrap.
            true if self.target.saturates() => {
                let wide = self.native(FloatToSigned, B64, product);
                self.builder.emit(Op::Trunc, B32, &[wide])
            }
            true => self.native(FloatToSigned, B32, product),
            false => self.truncate_unsigned(B32, product),
        }
    }

    /// A reciprocal that is 2^-50 too small gives a quotient that is up to 2^15 too small. A second round, on what
    /// that leaves, is short by one at most.
    pub(super) fn divide_wide(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let signed = matches!(op, DivS | RemS);
        let [mut rest, divisor] = [a, b].map(|arg| if signed { self.negate_if_negative(arg, arg) } else { arg });
        let real_divisor = self.native(UnsignedToFloat, B64, divisor);
        let (reciprocal, mut quotient) =
            (self.reciprocal(1.0 - 2f64.powi(-50), real_divisor), self.builder.constant(B64, 0));
        for _ in 0..2 {
            let real_rest = self.native(UnsignedToFloat, B64, rest);
            let product = self.builder.float(FloatOp::Mul, PLAIN, &[real_rest, reciprocal]);
            let part = self.native(FloatToUnsigned, B64, product);
            let taken = self.builder.int(Mul, part, divisor);
            (rest, quotient) = (self.builder.int(Sub, rest, taken), self.builder.int(Add, quotient, part));
        }
        let is_short = self.builder.compare(Cond::GeU, rest, divisor);
        let (result, corrected, sign) = match op {
            DivS | DivU => (quotient, self.builder.int_imm(Add, quotient, 1), self.builder.int(Xor, a, b)),
            _ => (rest, self.builder.int(Sub, rest, divisor), a),
        };
        let result = self.builder.select(is_short, corrected, result);
        let result = if signed { self.negate_if_negative(result, sign) } else { result };
        if matches!(op, DivS | DivU) { self.finish_division(op, a, b, result) } else { result }
    }

    fn negate_if_negative(&mut self, a: Value, sign: Value) -> Value {
        let (is_negative, zero) = (self.builder.compare_imm(Cond::LtS, sign, 0), self.builder.constant(B64, 0));
        let negated = self.builder.int(Sub, zero, a);
        self.builder.select(is_negative, negated, a)
    }
}
