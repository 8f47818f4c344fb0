//! Floating-point instructions.

use super::encode::{Form, Rm};
use super::forms::*;
use super::{Emitter, SPARE_MASK, reg, rm};
use crate::alloc::Place;
use crate::emit::{Emit, denormals, rounding};
use crate::ir::{Conversion, Denormals, FloatOp, Rounding, Type};
use crate::jit::lir::Lop;

/// `vcmpps` predicates, by the outcomes for which they hold.
const PREDICATES: [u8; 16] =
    [0x0b, 0x11, 0x00, 0x12, 0x1e, 0x0c, 0x1d, 0x07, 0x03, 0x19, 0x08, 0x1a, 0x16, 0x04, 0x15, 0x0f];
const UNORDERED: u8 = 0x03;
const ORDERED: u8 = 0x07;
const GREATER: u8 = 0x1e;

fn binary(op: FloatOp, wide: bool) -> Form {
    let form = match op {
        FloatOp::Add => ADDPS,
        FloatOp::Sub => SUBPS,
        FloatOp::Mul => MULPS,
        FloatOp::Div => DIVPS,
        FloatOp::Raise => SCALEFPS,
        _ => unreachable!("{op:?} is not one plain instruction"),
    };
    form.double(wide)
}

impl Emitter<'_> {
    /// Sets MXCSR for an instruction, and gives the rounding that it must carry itself.
    fn prepare(&mut self, op: Lop) -> Option<u8> {
        let own = rounding(op).filter(|&rounding| self.out.evex && rounding != Rounding::Nearest);
        self.require_mode(denormals(op), rounding(op).filter(|_| own.is_none()));
        own.map(|rounding| rounding as u8)
    }

    pub(super) fn float(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Float(kind, mode, ty) => {
                let (wide, rounding) = (ty == Type::B64, self.prepare(op));
                match kind {
                    FloatOp::Fma => unreachable!("it has an operation of its own"),
                    FloatOp::Sqrt => self.out.vector(SQRTPS.double(wide).rounding(rounding), dst, 0, reg(args[0])),
                    FloatOp::Round => {
                        let form = if wide { ROUNDPD } else { ROUNDPS }.wide(wide).imm(mode.rounding as u8 | 8);
                        self.out.vector(form, dst, 0, reg(args[0]))
                    }
                    FloatOp::Min | FloatOp::Max => self.extremum(kind == FloatOp::Max, ty, dst, reg(args[0]), args[1]),
                    FloatOp::RsqrtApprox => self.reciprocal_root(dst, wide, reg(args[0]), mode.denormals),
                    _ => self.out.vector(binary(kind, wide).rounding(rounding), dst, reg(args[0]), rm(args[1])),
                }
            }
            Lop::Extremum(is_max, _, ty) => {
                self.prepare(op);
                self.out.vector(
                    if is_max { MAXPS } else { MINPS }.double(ty == Type::B64),
                    dst,
                    reg(args[0]),
                    rm(args[1]),
                );
            }
            Lop::MergedFloat(kind, _, ty) => {
                let form = binary(kind, ty == Type::B64).rounding(self.prepare(op));
                self.merged(form, dst, args);
            }
            Lop::MergedFused([product, addend], _, ty) => {
                let form = FMADD231PS
                    .next(4 * u8::from(product) + 2 * u8::from(addend))
                    .wide(ty == Type::B64)
                    .rounding(self.prepare(op));
                self.merged(form, dst, args);
            }
            Lop::Fused([product, addend], _, ty) => {
                let (rounding, signs) = (self.prepare(op), 4 * u8::from(product) + 2 * u8::from(addend));
                self.fused(|form| form.next(signs).wide(ty == Type::B64).rounding(rounding), dst, args);
            }
            Lop::FloatCompare(cond, _, ty) => {
                self.prepare(op);
                self.out.vector(
                    CMPPS.double(ty == Type::B64).imm(PREDICATES[usize::from(cond.0)]),
                    dst,
                    reg(args[0]),
                    rm(args[1]),
                );
            }
            Lop::Convert(conversion, mode, to, from) => {
                self.convert(op, conversion, mode.rounding, [to, from], dst, reg(args[0]))
            }
            _ => unreachable!("{op:?} is no floating-point instruction"),
        }
    }

    fn fused(&mut self, form: impl Fn(Form) -> Form, dst: u8, args: &[Place]) {
        let [mut a, mut b, c] = [args[0], args[1], args[2]].map(rm);
        if b == Rm::Reg(dst) || !matches!(a, Rm::Reg(_)) {
            (a, b) = (b, a);
        }
        match (a, b, c) {
            (Rm::Reg(a), Rm::Reg(b), _) if a == dst && c != Rm::Reg(dst) => {
                self.out.vector(form(FMADD213PS), dst, b, c)
            }
            (Rm::Reg(a), _, Rm::Reg(c)) if a == dst && c != dst => self.out.vector(form(FMADD132PS), dst, c, b),
            (Rm::Reg(a), ..) => {
                self.copy_vector(dst, c);
                self.out.vector(form(FMADD231PS), dst, a, b);
            }
            _ => unreachable!("one operand at most is in memory"),
        }
    }

    fn extremum(&mut self, is_max: bool, ty: Type, dst: u8, a: u8, b: Place) {
        let (wide, t0, t1) = (ty == Type::B64, self.t0, self.t1);
        if self.out.evex {
            return self.out.vector(RANGEPS.wide(wide).imm(4 | u8::from(is_max)), dst, a, rm(b));
        }
        let native = if is_max { MAXPS } else { MINPS }.double(wide);
        let b = self.vector_in_register(b, t1);
        self.out.vector(native, dst, a, b);
        self.out.vector(native, t0, b, a);
        self.out.vector(if is_max { PAND } else { POR }, dst, dst, t0);
        for (nan, other) in [(a, b), (b, a)] {
            self.out.vector(CMPPS.double(wide).imm(UNORDERED), t0, nan, nan);
            self.blend(wide, dst, t0, other, dst);
        }
    }

    /// Refines the CPU's estimate `y` by the error `e = 1 - x * y * y`, except where `y` is zero or infinite.
    fn reciprocal_root(&mut self, dst: u8, wide: bool, mut x: u8, denormals: Denormals) {
        let (error, t1) = (self.t0, self.t1);
        let [one, half, three_eighths, minus_one, sign] = [1.0, 0.5, 0.375, -1.0, -0.0f32]
            .map(|value| self.out.splat(wide, if wide { f64::from(value).to_bits() } else { value.to_bits().into() }));
        if self.out.evex && denormals == Denormals::Flush && !self.modes.current.flushes {
            const DENORMAL: u8 = 0x20;
            self.copy_vector(error, x);
            self.out.vector(FPCLASSPS.imm(DENORMAL), SPARE_MASK, 0, x);
            self.out.vector(PAND.merging(SPARE_MASK), error, x, sign);
            x = error;
        }
        self.out.vector(if self.out.evex { RSQRT14PS.wide(wide) } else { RSQRTPS }, dst, 0, x);
        self.out.vector(MULPS.double(wide), error, x, dst);
        self.out.vector(FNMADD213PS.wide(wide), error, dst, one);
        if self.out.evex {
            self.out.vector(CMPPS.double(wide).imm(ORDERED), SPARE_MASK, error, error);
            // Halves it, without taking the multiplier's time.
            let exponent = self.out.splat(wide, 1 << if wide { 52 } else { 23 });
            self.out.vector(if wide { PSUBQ } else { PSUBD }.wide(wide), t1, dst, exponent);
            return self.out.vector(FMADD231PS.wide(wide).merging(SPARE_MASK), dst, t1, error);
        }
        // This estimate has only 12 bits, and needs the second term too.
        self.copy_vector(t1, three_eighths);
        self.out.vector(FMADD213PS, t1, error, half);
        self.out.vector(MULPS, t1, t1, error);
        self.out.vector(FMADD213PS, t1, dst, dst);
        self.out.vector(CMPPS.imm(GREATER), error, error, minus_one);
        self.blend(false, dst, error, t1, dst);
    }

    fn convert(&mut self, op: Lop, conversion: Conversion, rounding: Rounding, types: [Type; 2], dst: u8, source: u8) {
        use Conversion::*;
        let [to_wide, from_wide] = types.map(|ty| ty == Type::B64);
        let own = self.prepare(op);
        let form = match (conversion, to_wide) {
            (SignedToFloat, false) => CVTDQ2PS,
            (SignedToFloat, true) => CVTDQ2PD,
            (UnsignedToFloat, false) => CVTUDQ2PS,
            (UnsignedToFloat, true) => CVTUDQ2PD,
            (FloatToSigned, false) => [CVTTPS2DQ, CVTTPD2DQ][usize::from(from_wide)],
            (FloatToSigned, true) => CVTTPS2QQ,
            (FloatToUnsigned, false) => CVTTPS2UDQ,
            (FloatToUnsigned, true) => CVTTPS2UQQ,
            (FloatToFloat, false) => CVTPD2PS,
            (FloatToFloat, true) => CVTPS2PD,
            (HalfToFloat, _) => {
                self.narrow(2, dst, source);
                return self.out.vector(CVTPH2PS, dst, 0, dst);
            }
            (FloatToHalf, _) => {
                self.out.vector(CVTPS2PH.imm(rounding as u8), source, 0, dst);
                return self.out.vector(PMOVZXWD, dst, 0, dst);
            }
        };
        self.out.vector(form.wide(from_wide).rounding(own), dst, 0, source);
    }
}
