//! Integer, shuffle and mask instructions. A result may share its register with an operand, so it is written last.

use super::encode::*;
use super::{Emitter, V0, V1, V2, Words, X0, X1, ZERO, reg};
use crate::alloc::Place;
use crate::ir::{Cond, IntOp, Type};
use crate::jit::lir::{Elements, Home, Lop};

/// Permutations of two vectors that need no table.
const FIXED_PERMUTATIONS: [(Words, u32); 9] = [
    ([0, 2, 4, 6], UZP1 | 2 << 22),
    ([1, 3, 5, 7], UZP2 | 2 << 22),
    ([0, 4, 1, 5], ZIP1 | 2 << 22),
    ([2, 6, 3, 7], ZIP2 | 2 << 22),
    ([0, 1, 4, 5], ZIP1 | 3 << 22),
    ([2, 3, 6, 7], ZIP2 | 3 << 22),
    ([1, 2, 3, 4], EXT | 4 << 11),
    ([2, 3, 4, 5], EXT | 8 << 11),
    ([3, 4, 5, 6], EXT | 12 << 11),
];
/// From an element's index to those of its bytes.
const EACH_BYTE: u32 = 0x0404_0404;
const BYTES: u32 = 0x0302_0100;

fn bytes_of(ty: Type) -> u8 {
    ty.bits() as u8 / 8
}

/// For each word, the number of its element.
fn lanes(ty: Type) -> Words {
    if ty == Type::B64 { [0, 0, 1, 1] } else { [0, 1, 2, 3] }
}

impl Emitter<'_> {
    pub(super) fn copy_vector(&mut self, dst: u8, source: u8) {
        if dst != source {
            self.put(VORR, dst, source, source);
        }
    }

    /// The operand's register, or `spare` loaded with it.
    pub(super) fn vector_in_register(&mut self, place: Place, spare: u8) -> u8 {
        match place {
            Place::Home(Home::Constant(index)) => self.load_constant(spare, index),
            Place::Home(Home::Element(at, size)) => self.broadcast(spare, Elements { at, size }, Place::Imm(0)),
            Place::Memory(at) => self.transfer_vector(true, spare, 16, at, Place::Imm(0)),
            _ => return reg(place),
        }
        spare
    }

    pub(super) fn load_words(&mut self, dst: u8, words: Words) -> u8 {
        let constant = self.constant(words);
        self.vector_in_register(constant, dst)
    }

    fn mask_in_register(&mut self, mask: Place, ty: Type, spare: u8) -> u8 {
        let Place::Imm(bits) = mask else { return reg(mask) };
        self.load_words(spare, lanes(ty).map(|lane| 0u32.wrapping_sub((bits >> lane & 1) as u32)))
    }

    /// Doubles the size of the low half's elements.
    pub(super) fn extend(&mut self, signed: bool, bytes: u8, dst: u8, source: u8) {
        self.put(if signed { SSHLL } else { USHLL } | (8 * u32::from(bytes)) << 16, dst, source, 0);
    }

    fn shift_by(&mut self, op: IntOp, bytes: u8, dst: u8, source: u8, amount: i64) {
        let bits = 8 * u32::from(bytes);
        match (op, amount.min(bits.into()) as u32) {
            (_, 0) => self.copy_vector(dst, source),
            (IntOp::Shl, amount) if amount == bits => self.put(VEOR, dst, source, source),
            (IntOp::Shl, amount) => self.put(SHL | (bits + amount) << 16, dst, source, 0),
            (_, amount) => {
                self.put(if op == IntOp::ShrS { SSHR } else { USHR } | (2 * bits - amount) << 16, dst, source, 0)
            }
        }
    }

    pub(super) fn vector_operation(&mut self, op: Lop, dst: u8, args: &[Place]) {
        let pair = |this: &mut Self, opcode| this.put(opcode, dst, reg(args[0]), reg(args[1]));
        match op {
            Lop::Splat(ty) => {
                let source = self.in_register(args[0], ty == Type::B64, X0);
                self.put(DUP, dst, source, element(bytes_of(ty), 0));
            }
            Lop::First(ty) => {
                self.put(UMOV | if ty == Type::B64 { HIGH } else { 0 }, dst, reg(args[0]), element(bytes_of(ty), 0))
            }
            Lop::VectorInt(op, ty) => self.vector_integer(op, bytes_of(ty), dst, reg(args[0]), args[1]),
            Lop::VectorRotateRight(ty) => {
                let (source, Place::Imm(amount)) = (reg(args[0]), args[1]) else { unreachable!("it is fixed") };
                let result = if dst == source { V0 } else { dst };
                self.shift_by(IntOp::ShrU, bytes_of(ty), result, source, amount);
                self.put(SLI | (ty.bits() + (ty.bits() - amount as u32) % ty.bits()) << 16, result, source, 0);
                self.copy_vector(dst, result);
            }
            Lop::VectorLeadingZeros => self.put(VCLZ | size(4), dst, reg(args[0]), 0),
            Lop::MulWide(signed) => {
                self.put(XTN | size(4), V0, reg(args[0]), 0);
                self.put(XTN | size(4), V1, reg(args[1]), 0);
                self.put(if signed { SMULL } else { UMULL } | size(4), dst, V0, V1);
            }
            Lop::WidenBytes { odd, signed } => {
                self.shift_by(IntOp::Shl, 2, dst, reg(args[0]), if odd { 0 } else { 8 });
                self.shift_by(if signed { IntOp::ShrS } else { IntOp::ShrU }, 2, dst, dst, 8);
            }
            Lop::DotHalves => self.multiply_long(SMULL | size(2), ADDP | size(4), dst, reg(args[0]), reg(args[1])),
            Lop::VectorCompare(cond, ty) => self.vector_compare(cond, bytes_of(ty), dst, reg(args[0]), reg(args[1])),
            Lop::VectorSelect(ty) => match (self.mask_in_register(args[0], ty, V0), reg(args[1]), reg(args[2])) {
                (mask, yes, no) if dst == no => self.put(BIT, dst, yes, mask),
                (mask, yes, no) if dst == yes => self.put(BIF, dst, no, mask),
                (mask, yes, no) => {
                    self.copy_vector(dst, mask);
                    self.put(BSL, dst, yes, no);
                }
            },
            Lop::Extend(signed) => self.extend(signed, 4, dst, reg(args[0])),
            Lop::HighHalf => self.put(ZIP2 | size(8), dst, reg(args[0]), reg(args[0])),
            Lop::Concat => pair(self, ZIP1 | size(8)),
            Lop::Truncate | Lop::MaskConcat => pair(self, UZP1 | size(4)),
            Lop::Permute => self.permute(dst, args[0], &args[1..]),
            Lop::MaskFromBits(first, ty) => {
                let bits = self.load_words(V0, lanes(ty).map(|lane| 1 << (u32::from(first) + lane)));
                self.put(DUP, dst, reg(args[0]), element(4, 0));
                self.put(CMTST | size(4), dst, dst, bits);
            }
            Lop::MaskToBits(ty) => self.mask_to_bits(dst, ty, args),
            Lop::MaskInt(op, ty) => {
                let other = self.mask_in_register(args[1], ty, V0);
                self.vector_integer(op, 4, dst, reg(args[0]), Place::Register(other));
            }
            Lop::MaskHalf(high) => self.put(if high { ZIP2 } else { ZIP1 } | size(4), dst, reg(args[0]), reg(args[0])),
            _ => unreachable!("{op:?} is no instruction of NEON"),
        }
    }

    fn mask_to_bits(&mut self, dst: u8, ty: Type, masks: &[Place]) {
        let (mask, bytes, weights) = match *masks {
            [Place::Imm(bits)] => return self.load_immediate(dst, false, bits & ((1 << (16 / bytes_of(ty))) - 1)),
            [low, high] => {
                self.put(UZP1 | size(2), V0, reg(low), reg(high));
                (V0, 2, [0, 2, 4, 6].map(|lane| 0x2_0001 << lane))
            }
            _ => (reg(masks[0]), 4, if ty == Type::B64 { [1, 0, 2, 0] } else { [1, 2, 4, 8] }),
        };
        self.load_words(V1, weights);
        self.put(VAND, V0, mask, V1);
        self.put(ADDV | size(bytes), V0, V0, 0);
        self.put(UMOV, dst, V0, element(4, 0));
    }

    /// Indices count modulo the elements of the sources.
    fn permute(&mut self, dst: u8, indices: Place, sources: &[Place]) {
        let (first, last, most) = (reg(sources[0]), reg(sources[sources.len() - 1]), 4 * sources.len() as u32 - 1);
        if let Place::Home(Home::Constant(index)) = indices {
            let words = self.constants[index as usize].map(|word| word & most);
            if let Some(&(_, opcode)) =
                FIXED_PERMUTATIONS.iter().find(|(known, _)| known.map(|word| word & most) == words)
            {
                return self.put(opcode, dst, first, last);
            }
            self.load_words(V0, words.map(|word| word * EACH_BYTE + BYTES));
        } else {
            let mut so_far = self.vector_in_register(indices, V0);
            for (opcode, word) in [(VAND, most), (VMUL | size(4), EACH_BYTE), (VORR, BYTES)] {
                self.load_words(V1, [word; 4]);
                self.put(opcode, V0, std::mem::replace(&mut so_far, V0), V1);
            }
        }
        let result = if sources.len() == 2 && dst == last { V2 } else { dst };
        self.put(TBL, result, first, V0);
        if sources.len() == 2 {
            self.load_words(V1, [4 * EACH_BYTE; 4]);
            self.put(VEOR, V0, V0, V1);
            self.put(TBX, result, last, V0);
            self.copy_vector(dst, result);
        }
    }

    /// Multiplies both halves into wider elements, and joins the two results.
    fn multiply_long(&mut self, multiply: u32, join: u32, dst: u8, a: u8, b: u8) {
        self.put(multiply, V0, a, b);
        self.put(multiply | HIGH, V1, a, b);
        self.put(join, dst, V0, V1);
    }

    fn vector_integer(&mut self, op: IntOp, bytes: u8, dst: u8, a: u8, b: Place) {
        if let Place::Imm(amount) = b {
            return self.shift_by(op, bytes, dst, a, amount);
        }
        let mut b = reg(b);
        let opcode = match op {
            IntOp::And => return self.put(VAND, dst, a, b),
            IntOp::Or => return self.put(VORR, dst, a, b),
            IntOp::Xor => return self.put(VEOR, dst, a, b),
            IntOp::MulHighS => return self.multiply_long(SMULL | size(4), UZP2 | size(4), dst, a, b),
            IntOp::MulHighU => return self.multiply_long(UMULL | size(4), UZP2 | size(4), dst, a, b),
            IntOp::Mul if bytes == 8 => {
                for lane in [0, 1].map(|lane| element(8, lane)) {
                    self.put(UMOV | HIGH, X0, a, lane);
                    self.put(UMOV | HIGH, X1, b, lane);
                    self.put(MADD | width(true) | u32::from(ZERO) << 10, X0, X0, X1);
                    self.put(INS, dst, X0, lane);
                }
                return;
            }
            IntOp::Shl | IntOp::ShrU | IntOp::ShrS => {
                // The CPU reads only an amount's lowest byte, and shifts right if that is negative.
                self.load_words(V0, [64; 4]);
                self.put(UMIN | size(4), V0, V0, std::mem::replace(&mut b, V0));
                (op != IntOp::Shl).then(|| self.put(NEG | size(4), V0, V0, 0));
                if op == IntOp::ShrS { SSHL } else { USHL }
            }
            IntOp::Add => VADD,
            IntOp::Sub => VSUB,
            IntOp::Mul => VMUL,
            IntOp::MinS => SMIN,
            IntOp::MinU => UMIN,
            IntOp::MaxS => SMAX,
            IntOp::MaxU => UMAX,
            _ => unreachable!("{op:?} has no vector form"),
        };
        self.put(opcode | size(bytes), dst, a, b);
    }

    fn vector_compare(&mut self, cond: Cond, bytes: u8, dst: u8, a: u8, b: u8) {
        let opcode = match cond {
            Cond::Eq | Cond::Ne => CMEQ,
            Cond::GtS => CMGT,
            Cond::GeS => CMGE,
            Cond::GtU => CMHI,
            Cond::GeU => CMHS,
            _ => return self.vector_compare(cond.swapped(), bytes, dst, b, a),
        };
        self.put(opcode | size(bytes), dst, a, b);
        (cond == Cond::Ne).then(|| self.put(NOT, dst, dst, 0));
    }
}
