//! Instructions on general registers.

use super::encode::*;
use super::{Emitter, V0, X0, X1, ZERO, reg};
use crate::alloc::Place;
use crate::ir::{Cond, IntOp, Type};
use crate::jit::lir::{Home, Lop};
use dynasmrt::aarch64::{encode_logical_immediate_32bit, encode_logical_immediate_64bit};

pub fn condition_code(cond: Cond) -> u32 {
    [0, 1, 11, 13, 12, 10, 3, 9, 8, 2][cond as usize]
}

/// The fields of an immediate that `add` and `sub` can hold.
fn short(value: u64) -> Option<u32> {
    let (shifted, fits) = (value >> 12, |bits: u64| bits < 1 << 12);
    if fits(value) {
        Some((value as u32) << 10)
    } else {
        (fits(shifted) && shifted << 12 == value).then_some(1 << 22 | (shifted as u32) << 10)
    }
}

fn signed(wide: bool, bits: i64) -> i64 {
    if wide { bits } else { (bits as i32).into() }
}

impl Emitter<'_> {
    /// Leaves the flags alone.
    pub(super) fn load_immediate(&mut self, dst: u8, wide: bool, bits: i64) {
        let parts = (0..2 << u8::from(wide)).map(|part| (part, (bits >> (16 * part)) as u16));
        let count = |wanted| parts.clone().filter(|&(_, part)| part == wanted).count();
        let filler = if count(u16::MAX) > count(0) { u16::MAX } else { 0 };
        let mut others = parts.clone().filter(|&(_, part)| part != filler);
        let (place, first) = others.next().unwrap_or((0, filler));
        let opcode = if filler == 0 { MOVZ } else { MOVN };
        self.put(opcode | width(wide) | place << 21 | u32::from(first ^ filler) << 5, dst, 0, 0);
        others.for_each(|(place, part)| self.put(MOVK | width(wide) | place << 21 | u32::from(part) << 5, dst, 0, 0));
    }

    pub(super) fn copy_to(&mut self, dst: u8, wide: bool, from: Place) {
        match from {
            Place::Imm(bits) => self.load_immediate(dst, wide, bits),
            Place::Memory(at) => self.load_scalar(dst, 8, at, Place::Imm(0)),
            Place::Home(Home::Element(at, size)) => self.load_scalar(dst, size, at, Place::Imm(0)),
            _ if reg(from) == dst => {}
            _ => self.put(ORR | width(true), dst, ZERO, reg(from)),
        }
    }

    /// The operand's register, or `spare` loaded with it.
    pub(super) fn in_register(&mut self, place: Place, wide: bool, spare: u8) -> u8 {
        if let Place::Register(_) = place {
            return reg(place);
        }
        self.copy_to(spare, wide, place);
        spare
    }

    /// May use the second temporary.
    pub(super) fn add_immediate(&mut self, dst: u8, wide: bool, source: u8, amount: i64) {
        let amount = signed(wide, amount);
        let (opcode, magnitude) = (if amount < 0 { SUB_IMM } else { ADD_IMM } | width(wide), amount.unsigned_abs());
        match (short(magnitude), short(magnitude & !0xfff)) {
            (Some(whole), _) => self.put(opcode | whole, dst, source, 0),
            (_, Some(high)) => {
                self.put(opcode | high, dst, source, 0);
                self.put(opcode | (magnitude as u32 & 0xfff) << 10, dst, dst, 0);
            }
            _ => {
                self.load_immediate(X1, wide, amount);
                self.put(ADD | width(wide), dst, source, X1);
            }
        }
    }

    pub(super) fn compare(&mut self, ty: Type, a: Place, b: Place) {
        let wide = ty == Type::B64;
        let a = self.in_register(a, wide, X0);
        if let Place::Imm(bits) = b
            && let Some(fields) = short(signed(wide, bits).unsigned_abs())
        {
            return self.put(
                if signed(wide, bits) < 0 { ADDS_IMM } else { SUBS_IMM } | width(wide) | fields,
                ZERO,
                a,
                0,
            );
        }
        let b = self.in_register(b, wide, X1);
        self.put(SUBS | width(wide), ZERO, a, b);
    }

    fn select_if(&mut self, cond: Cond, wide: bool, dst: u8, yes: u8, no: u8) {
        self.put(CSEL | width(wide) | condition_code(cond) << 12, dst, yes, no);
    }

    pub(super) fn rotate_right(&mut self, dst: u8, source: u8, amount: u32) {
        self.put(EXTR | amount << 10, dst, source, source);
    }

    /// `ubfm` or `sbfm`.
    fn move_field(&mut self, opcode: u32, wide: bool, dst: u8, source: u8, (rotation, top): (u32, u32)) {
        self.put(opcode | width(wide) | u32::from(wide) << 22 | rotation << 16 | top << 10, dst, source, 0);
    }

    pub(super) fn sign_extend(&mut self, dst: u8, source: u8) {
        self.move_field(SBFM, true, dst, source, (0, 31));
    }

    pub(super) fn scalar(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Int(op, ty) if op.is_shift() => self.shift(op, ty, dst, args),
            Lop::Int(op, ty) => self.integer(op, ty, dst, args[0], args[1]),
            Lop::AddShifted(amount, ty) => {
                let wide = ty == Type::B64;
                let (a, b) = (self.in_register(args[0], wide, X0), self.in_register(args[1], wide, X1));
                self.put(ADD | width(wide) | u32::from(amount) << 10, dst, a, b);
            }
            Lop::SetIf(cond, ty, result) => {
                self.compare(ty, args[0], args[1]);
                self.put(CSINV | width(result == Type::B64) | condition_code(cond.negated()) << 12, dst, ZERO, ZERO);
            }
            Lop::SelectIf(cond, ty) => {
                self.compare(ty, args[0], args[1]);
                let (yes, no) = (self.in_register(args[2], true, X0), self.in_register(args[3], true, X1));
                self.select_if(cond, true, dst, yes, no);
            }
            _ => {
                let source = self.in_register(args[0], op == Lop::RotateRight, X0);
                match (op, args.last()) {
                    (Lop::RotateRight, Some(&Place::Imm(amount))) => self.rotate_right(dst, source, amount as u32),
                    (Lop::CountOnes, _) => {
                        self.put(DUP, V0, source, element(8, 0));
                        self.put(CNT, V0, V0, 0);
                        self.put(ADDV & !HIGH, V0, V0, 0);
                        self.put(UMOV, dst, V0, element(1, 0));
                    }
                    (Lop::LeadingZeros, _) => self.put(CLZ, dst, source, 0),
                    (Lop::TrailingZeros, _) => {
                        self.put(RBIT | width(true), dst, source, 0);
                        self.put(CLZ | width(true), dst, dst, 0);
                    }
                    (Lop::Sext, _) => self.sign_extend(dst, source),
                    _ => self.put(ORR, dst, ZERO, source),
                }
            }
        }
    }

    fn integer(&mut self, op: IntOp, ty: Type, dst: u8, a: Place, b: Place) {
        let (wide, no_addend) = (ty == Type::B64, u32::from(ZERO) << 10);
        let a = self.in_register(a, wide, X0);
        let logic = [IntOp::And, IntOp::Or, IntOp::Xor].iter().position(|&known| known == op);
        if let Place::Imm(bits) = b {
            let pattern = if wide {
                encode_logical_immediate_64bit(bits as u64)
            } else {
                encode_logical_immediate_32bit(bits as u32)
            };
            match (op, logic.zip(pattern)) {
                (IntOp::Add, _) => return self.add_immediate(dst, wide, a, bits),
                (IntOp::Sub, _) => return self.add_immediate(dst, wide, a, bits.wrapping_neg()),
                (_, Some((kind, pattern))) => {
                    return self.put(
                        [AND_IMM, ORR_IMM, EOR_IMM][kind] | width(wide) | u32::from(pattern) << 10,
                        dst,
                        a,
                        0,
                    );
                }
                _ => {}
            }
        }
        let b = self.in_register(b, wide, X1);
        let opcode = match op {
            IntOp::Add => ADD,
            IntOp::Sub => SUB,
            IntOp::Mul => MADD | no_addend,
            IntOp::And => AND,
            IntOp::Or => ORR,
            IntOp::Xor => EOR,
            IntOp::MulHighS | IntOp::MulHighU => {
                self.put(if op == IntOp::MulHighS { SMADDL } else { UMADDL } | no_addend, dst, a, b);
                return self.move_field(UBFM, true, dst, dst, (32, 63));
            }
            _ if op.is_division() => return self.divide(op, wide, dst, a, b),
            _ => {
                self.put(SUBS | width(wide), ZERO, a, b);
                let wins = match op {
                    IntOp::MinS => Cond::LtS,
                    IntOp::MinU => Cond::LtU,
                    IntOp::MaxS => Cond::GtS,
                    _ => Cond::GtU,
                };
                return self.select_if(wins, wide, dst, a, b);
            }
        };
        self.put(opcode | width(wide), dst, a, b);
    }

    /// The CPU's quotient by zero is zero.
    fn divide(&mut self, op: IntOp, wide: bool, dst: u8, a: u8, b: u8) {
        let quotient = super::LINK;
        self.put(if matches!(op, IntOp::DivS | IntOp::RemS) { SDIV } else { UDIV } | width(wide), quotient, a, b);
        if matches!(op, IntOp::RemS | IntOp::RemU) {
            return self.put(MSUB | width(wide) | u32::from(a) << 10, dst, quotient, b);
        }
        self.put(SUBS_IMM | width(wide), ZERO, b, 0);
        self.put(CSINV | width(wide) | condition_code(Cond::Ne) << 12, dst, quotient, ZERO);
    }

    /// The CPU takes a shift's amount modulo the width.
    fn shift(&mut self, op: IntOp, ty: Type, dst: u8, args: &[Place]) {
        let (wide, top) = (ty == Type::B64, ty.bits() - 1);
        let source = self.in_register(args[0], wide, X0);
        if let Place::Imm(amount) = args[1] {
            return match (op, amount as u32) {
                (IntOp::ShrS, amount) => self.move_field(SBFM, wide, dst, source, (amount.min(top), top)),
                (_, amount) if amount > top => self.load_immediate(dst, wide, 0),
                (IntOp::ShrU, amount) => self.move_field(UBFM, wide, dst, source, (amount, top)),
                (_, amount) => self.move_field(UBFM, wide, dst, source, (amount.wrapping_neg() & top, top - amount)),
            };
        }
        let amount = reg(args[1]);
        self.put(SUBS_IMM | top << 10, ZERO, amount, 0);
        if op == IntOp::ShrS {
            self.put(CSINV | condition_code(Cond::LeU) << 12, X1, amount, ZERO);
            return self.put(ASRV | width(wide), dst, source, X1);
        }
        self.put(if op == IntOp::Shl { LSLV } else { LSRV } | width(wide), dst, source, amount);
        self.select_if(Cond::LeU, wide, dst, dst, ZERO);
    }
}
