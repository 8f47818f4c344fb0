//! Integer, shuffle and mask instructions. A result may share its register with an operand, so it is written last.

use super::encode::{Form, Rm};
use super::forms::*;
use super::{Emitter, RAX, SPARE_MASK, anchored, reg, rm};
use crate::alloc::Place;
use crate::ir::{Cond, IntOp, Type};
use crate::jit::lir::{Home, Lop};
use crate::warp::fuse::{INPUTS, evaluate};

/// The members of the groups of shifts by an immediate.
const ROTATE: u8 = 0;
const RIGHT: u8 = 2;
const RIGHT_SIGNED: u8 = 4;
const LEFT: u8 = 6;

/// `vpermq` and `vshufps` selectors.
const INTERLEAVE_HALVES: u8 = 0b11_01_10_00;
const EVEN_WORDS: u8 = 0b10_00_10_00;
const ODD_WORDS: u8 = 0b11_01_11_01;

/// Of an AVX-512 comparison of integers.
fn predicate(cond: Cond) -> u8 {
    [0, 4, 1, 2, 6, 5][cond.signed() as usize]
}

/// For an operation that is one instruction on two vectors.
fn integer_form(op: IntOp, wide: bool) -> Form {
    let form = match op {
        IntOp::Add => [PADDD, PADDQ][usize::from(wide)],
        IntOp::Sub => [PSUBD, PSUBQ][usize::from(wide)],
        IntOp::Mul => PMULLD,
        IntOp::And => PAND,
        IntOp::Or => POR,
        IntOp::Xor => PXOR,
        IntOp::Shl => PSLLVD,
        IntOp::ShrU => PSRLVD,
        IntOp::ShrS => PSRAVD,
        IntOp::MinS => PMINSD,
        IntOp::MinU => PMINUD,
        IntOp::MaxS => PMAXSD,
        IntOp::MaxU => PMAXUD,
        _ => unreachable!("{op:?} has no vector form"),
    };
    form.wide(wide)
}

impl Emitter<'_> {
    pub(super) fn copy_vector(&mut self, dst: u8, from: impl Into<Rm>) {
        let from = from.into();
        if from != Rm::Reg(dst) {
            self.out.vector(MOVUPS, dst, 0, from);
        }
    }

    pub(super) fn broadcast(&mut self, dst: u8, wide: bool, from: impl Into<Rm>) {
        self.out.vector(if wide { PBROADCASTQ.wide(self.out.evex) } else { PBROADCASTD }, dst, 0, from);
    }

    /// The operand's register, or `spare` loaded with it.
    pub(super) fn vector_in_register(&mut self, place: Place, spare: u8) -> u8 {
        match place {
            Place::Register(_) => return reg(place),
            Place::Home(Home::Element(at, size)) => self.broadcast(spare, size == 8, anchored(at)),
            _ => self.copy_vector(spare, rm(place)),
        }
        spare
    }

    pub(super) fn move_vector(&mut self, to: Place, from: Place) {
        if let Place::Memory(at) = to {
            let source = self.vector_in_register(from, self.t0);
            return self.out.vector(MOVUPS_STORE, source, 0, anchored(at));
        }
        let source = self.vector_in_register(from, reg(to));
        self.copy_vector(reg(to), source);
    }

    pub(super) fn move_mask(&mut self, to: Place, from: Place) {
        match (to, from) {
            (Place::Memory(to), Place::Memory(from)) => {
                self.load_scalar(RAX, 2, anchored(from));
                self.store_scalar(anchored(to), 2, Place::Register(RAX));
            }
            (Place::Memory(to), _) => self.out.vex(KMOVW_STORE.length(0), reg(from), 0, anchored(to)),
            _ => self.out.vex(KMOVW.length(0), reg(to), 0, rm(from)),
        }
    }

    /// A mask register for an operand; an immediate goes to the spare one, or `spare` on AVX2. May use `rax`.
    pub(super) fn mask_in_register(&mut self, mask: Place, ty: Type, spare: u8) -> u8 {
        let Place::Imm(bits) = mask else { return reg(mask) };
        if self.out.evex {
            if bits == -1 {
                self.out.vex(KXNOR, SPARE_MASK, 0, 0);
            } else {
                self.load_immediate(RAX, false, bits);
                self.out.vex(KMOVW_FROM_GPR.length(0), SPARE_MASK, 0, RAX);
            }
            return SPARE_MASK;
        }
        let words = if ty == Type::B64 { 2 } else { 1 };
        let constant =
            self.out.constant(std::array::from_fn(|word| 0u32.wrapping_sub((bits >> (word / words) & 1) as u32)));
        self.copy_vector(spare, constant);
        spare
    }

    /// The mask register for a scalar with a bit for each byte.
    pub(super) fn byte_mask(&mut self, bits: Place) -> u8 {
        match bits {
            Place::Imm(-1) => return 0,
            Place::Imm(bits) => {
                let constant = self.out.splat(true, bits as u64);
                self.out.vex(KMOVW.length(0).wide(true), SPARE_MASK, 0, constant);
            }
            _ => self.out.vex(KMOVD_FROM_GPR.length(0).wide(true), SPARE_MASK, 0, reg(bits)),
        }
        SPARE_MASK
    }

    fn shift_by(&mut self, member: u8, wide: bool, dst: u8, source: impl Into<Rm>, amount: i64) {
        let form = if wide && matches!(member, LEFT | RIGHT) { SHIFT_Q } else { SHIFT_D };
        self.out.vector(form.wide(wide).imm(amount.min(255) as u8), member, dst, source);
    }

    /// The even or odd words of two vectors, in order. For AVX2.
    fn pack_words(&mut self, selector: u8, dst: u8, low: u8, high: u8) {
        self.out.vector(SHUFPS.imm(selector), dst, low, high);
        self.out.vector(PERMQ.wide(true).imm(INTERLEAVE_HALVES), dst, 0, dst);
    }

    fn high_half(&mut self, dst: u8, source: u8) {
        self.out.vector(if self.out.evex { EXTRACTI64X4.wide(true) } else { EXTRACTI128 }.imm(1), source, 0, dst);
    }

    /// Packs the low `size` bytes of each word at the start of `dst`.
    pub(super) fn narrow(&mut self, size: u8, dst: u8, source: u8) {
        if self.out.evex {
            return self.out.vector(if size == 1 { PMOVDB } else { PMOVDW }, source, 0, dst);
        }
        let bytes = self.out.constant(std::array::from_fn(|word| {
            if size == 1 { 0x0c08_0400 } else { [0x0504_0100, 0x0d0c_0908][word % 2] }
        }));
        let words = self
            .out
            .constant(std::array::from_fn(|word| if size == 1 { [0, 4][word % 2] } else { [0, 1, 4, 5][word % 4] }));
        self.out.vector(PSHUFB, self.t0, source, bytes);
        self.copy_vector(self.t1, words);
        self.out.vector(PERMD, dst, self.t1, self.t0);
    }

    pub(super) fn blend(&mut self, wide: bool, dst: u8, mask: u8, yes: impl Into<Rm>, no: u8) {
        match self.out.evex {
            true => self.out.vector(PBLENDMD.wide(wide).merging(mask), dst, no, yes),
            false => self.out.vector(if wide { BLENDVPD } else { BLENDVPS }.imm(mask << 4), dst, no, yes),
        }
    }

    pub(super) fn vector_operation(&mut self, op: Lop, dst: u8, args: &[Place]) {
        let evex = self.out.evex;
        match op {
            Lop::Splat(ty) => self.splat(dst, ty == Type::B64, args[0]),
            Lop::First(ty) => self.out.vector(MOVD_OUT.length(0).wide(ty == Type::B64), reg(args[0]), 0, dst),
            Lop::VectorInt(op, ty) => self.vector_integer(op, ty == Type::B64, dst, reg(args[0]), args[1]),
            Lop::VectorRotateRight(ty) => {
                let (wide, source, Place::Imm(amount)) = (ty == Type::B64, reg(args[0]), args[1]) else {
                    unreachable!("it is fixed")
                };
                if evex {
                    return self.shift_by(ROTATE, wide, dst, source, amount);
                }
                self.shift_by(RIGHT, wide, self.t0, source, amount);
                self.shift_by(LEFT, wide, dst, source, i64::from(ty.bits()) - amount);
                self.out.vector(POR, dst, dst, self.t0);
            }
            Lop::WidenBytes { odd, signed } => {
                if !odd {
                    self.out.vector(SHIFT_W.imm(8), LEFT, dst, reg(args[0]));
                }
                self.out.vector(
                    SHIFT_W.imm(8),
                    if signed { RIGHT_SIGNED } else { RIGHT },
                    dst,
                    if odd { reg(args[0]) } else { dst },
                );
            }
            Lop::DotHalves => self.out.vector(PMADDWD, dst, reg(args[0]), reg(args[1])),
            Lop::VectorLeadingZeros => self.out.vector(PLZCNTD, dst, 0, rm(args[0])),
            Lop::MergedInt(op, ty) => self.merged(integer_form(op, ty == Type::B64), dst, args),
            Lop::PermuteBytes => {
                let (indices, mask) = (self.vector_in_register(args[0], self.t0), self.byte_mask(args[2]));
                self.out.vector(PERMB.zeroing(mask), dst, indices, reg(args[1]));
            }
            Lop::ByteExtremum(is_max) => {
                self.out.vector(if is_max { PMAXUB } else { PMINUB }, dst, reg(args[0]), reg(args[1]))
            }
            Lop::CompareBytes(cond) => {
                self.out.vector(PCMPUB.imm(predicate(cond)), SPARE_MASK, reg(args[0]), reg(args[1]));
                self.out.vex(KMOVD_TO_GPR.length(0).wide(true), dst, 0, SPARE_MASK);
            }
            Lop::SelectBytes => {
                let mask = self.byte_mask(args[0]);
                self.out.vector(PBLENDMB.merging(mask), dst, reg(args[2]), reg(args[1]));
            }
            Lop::Magnitude => self.out.vector(PABSD, dst, 0, rm(args[0])),
            Lop::VectorCountOnes => self.out.vector(POPCNTD, dst, 0, rm(args[0])),
            Lop::Logic(table) => self.logic(table, dst, [args[0], args[1], args[2]].map(rm)),
            Lop::TestBits(any, ty) => self.out.vector(
                if any { PTESTMD } else { PTESTNMD }.wide(ty == Type::B64),
                dst,
                reg(args[0]),
                rm(args[1]),
            ),
            Lop::DotBytes => {
                let (a, b) = (reg(args[1]), reg(args[2]));
                let work = if dst == a || dst == b { self.t0 } else { dst };
                self.copy_vector(work, reg(args[0]));
                self.out.vector(PDPBUSD, work, a, b);
                self.copy_vector(dst, work);
            }
            Lop::Interleave(high, ty) => {
                self.out.vector(UNPCKLPS.next(high.into()).double(ty == Type::B64), dst, reg(args[0]), reg(args[1]))
            }
            Lop::MulWide(signed) => {
                self.out.vector(if signed { PMULDQ } else { PMULUDQ }.wide(true), dst, reg(args[0]), rm(args[1]))
            }
            Lop::VectorCompare(cond, ty) => self.vector_compare(cond, ty == Type::B64, dst, reg(args[0]), args[1]),
            Lop::VectorSelect(ty) => match args[0] {
                Place::Imm(bits) if !evex => {
                    let words = (0..8).fold(0, |words, word| words | (bits >> (word * 32 / ty.bits()) & 1) << word);
                    self.out.vector(PBLENDD.imm(words as u8), dst, reg(args[2]), rm(args[1]));
                }
                mask => {
                    let mask = self.mask_in_register(mask, ty, self.t0);
                    self.blend(ty == Type::B64, dst, mask, rm(args[1]), reg(args[2]));
                }
            },
            Lop::Extend(signed) => self.out.vector(if signed { PMOVSXDQ } else { PMOVZXDQ }, dst, 0, reg(args[0])),
            Lop::HighHalf => self.high_half(dst, reg(args[0])),
            Lop::Concat => self.out.vector(
                if evex { INSERTI64X4.wide(true) } else { INSERTI128 }.imm(1),
                dst,
                reg(args[0]),
                reg(args[1]),
            ),
            Lop::Truncate if evex => {
                let even = self.out.constant(std::array::from_fn(|word| 2 * word as u32));
                self.permute_two(dst, even, reg(args[0]), reg(args[1]));
            }
            Lop::Truncate => self.pack_words(EVEN_WORDS, dst, reg(args[0]), reg(args[1])),
            Lop::Permute if args.len() == 3 => self.permute_two(dst, rm(args[0]), reg(args[1]), reg(args[2])),
            Lop::Permute => {
                let indices = self.vector_in_register(args[0], self.t0);
                self.out.vector(PERMD, dst, indices, reg(args[1]));
            }
            _ => unreachable!("{op:?} is no vector instruction"),
        }
    }

    /// The instruction overwrites its first operand, and only its last may be in memory.
    fn logic(&mut self, table: u8, dst: u8, operands: [Rm; 3]) {
        let mut order = [0, 1, 2];
        order.sort_by_key(|&index| (operands[index] != Rm::Reg(dst), !matches!(operands[index], Rm::Reg(_))));
        let moved = [0, 1, 2].map(|index| INPUTS[order.iter().position(|&placed| placed == index).unwrap_or(0)]);
        let [first, second, third] = order.map(|index| operands[index]);
        let second = if let Rm::Reg(register) = second {
            register
        } else {
            self.copy_vector(self.t0, second);
            self.t0
        };
        self.copy_vector(dst, first);
        self.out.vector(PTERNLOGD.imm(evaluate(table, &moved)), dst, second, third);
    }

    fn splat(&mut self, dst: u8, wide: bool, scalar: Place) {
        let source = self.in_register(scalar, wide, RAX);
        if self.out.evex {
            return self.out.vector(PBROADCASTD_FROM_GPR.wide(wide), dst, 0, source);
        }
        self.out.vector(MOVD.length(0).wide(wide), dst, 0, source);
        self.broadcast(dst, wide, dst);
    }

    fn permute_two(&mut self, dst: u8, indices: Rm, first: u8, second: u8) {
        let work = if dst == first || dst == second { self.t0 } else { dst };
        self.copy_vector(work, indices);
        if dst == first {
            return self.out.vector(PERMT2D, dst, work, second);
        }
        self.out.vector(PERMI2D, work, first, second);
        self.copy_vector(dst, work);
    }

    fn vector_integer(&mut self, op: IntOp, wide: bool, dst: u8, a: u8, b: Place) {
        let (t0, t1) = (self.t0, self.t1);
        match (op, b) {
            (IntOp::Shl, Place::Imm(amount)) => self.shift_by(LEFT, wide, dst, a, amount),
            (IntOp::ShrU, Place::Imm(amount)) => self.shift_by(RIGHT, wide, dst, a, amount),
            (IntOp::ShrS, Place::Imm(amount)) => self.shift_by(RIGHT_SIGNED, wide, dst, a, amount),
            (IntOp::MulHighS | IntOp::MulHighU, _) => {
                let multiply = if op == IntOp::MulHighS { PMULDQ } else { PMULUDQ }.wide(true);
                self.shift_by(RIGHT, true, t0, a, 32);
                self.shift_by(RIGHT, true, t1, reg(b), 32);
                self.out.vector(multiply, t1, t0, t1);
                self.out.vector(multiply, t0, a, reg(b));
                if self.out.evex {
                    let odd = self.out.constant(std::array::from_fn(|word| (word as u32 | 1) + 16 * (word as u32 & 1)));
                    self.copy_vector(dst, odd);
                    return self.out.vector(PERMI2D, dst, t0, t1);
                }
                self.out.vector(PSHUFD.imm(0b11_11_01_01), t0, 0, t0);
                self.out.vector(PBLENDD.imm(0b1010_1010), dst, t0, t1)
            }
            (IntOp::Mul, _) if wide && !self.out.evex => {
                self.out.vector(PSHUFD.imm(0b10_11_00_01), t0, 0, rm(b));
                self.out.vector(PMULUDQ, t0, t0, a);
                self.shift_by(RIGHT, true, t1, a, 32);
                self.out.vector(PMULUDQ, t1, t1, rm(b));
                self.out.vector(PADDQ, t0, t0, t1);
                self.shift_by(LEFT, true, t0, t0, 32);
                self.out.vector(PMULUDQ, t1, a, rm(b));
                self.out.vector(PADDQ, dst, t0, t1)
            }
            _ => self.out.vector(integer_form(op, wide), dst, a, rm(b)),
        }
    }

    /// The operands are `(a, b, mask, old)`.
    pub(super) fn merged(&mut self, form: Form, dst: u8, args: &[Place]) {
        let (a, b, old) = (reg(args[0]), rm(args[1]), reg(args[3]));
        let work = if dst != old && (dst == a || b == Rm::Reg(dst)) { self.t0 } else { dst };
        self.copy_vector(work, old);
        self.out.vector(form.merging(reg(args[2])), work, a, b);
        self.copy_vector(dst, work);
    }

    fn vector_compare(&mut self, cond: Cond, wide: bool, dst: u8, mut a: u8, b: Place) {
        if self.out.evex {
            return self.out.vector(
                if cond.is_unsigned() { PCMPUD } else { PCMPD }.wide(wide).imm(predicate(cond)),
                dst,
                a,
                rm(b),
            );
        }
        let (equal, greater) = if wide { (PCMPEQQ, PCMPGTQ) } else { (PCMPEQD, PCMPGTD) };
        if !wide && matches!(cond, Cond::LeU | Cond::GeU) {
            self.out.vector(if cond == Cond::LeU { PMINUD } else { PMAXUD }, self.t0, a, rm(b));
            return self.out.vector(equal, dst, a, self.t0);
        }
        let mut b = self.vector_in_register(b, self.t1);
        if cond.is_unsigned() {
            let sign = self.out.splat(wide, if wide { 1 << 63 } else { 1 << 31 });
            self.out.vector(PXOR, self.t0, a, sign);
            self.out.vector(PXOR, self.t1, b, sign);
            (a, b) = (self.t0, self.t1);
        }
        match cond.signed() {
            Cond::Eq | Cond::Ne => self.out.vector(equal, dst, a, b),
            Cond::GtS | Cond::LeS => self.out.vector(greater, dst, a, b),
            _ => self.out.vector(greater, dst, b, a),
        }
        if matches!(cond.signed(), Cond::Ne | Cond::LeS | Cond::GeS) {
            let ones = self.out.splat(false, u64::MAX);
            self.out.vector(PXOR, dst, dst, ones);
        }
    }

    pub(super) fn mask_to_bits(&mut self, dst: u8, mask: Place, ty: Type) {
        let wide = ty == Type::B64;
        match mask {
            Place::Imm(bits) => {
                self.load_immediate(dst, false, bits & ((1 << (self.target.lanes() >> u8::from(wide))) - 1))
            }
            _ if self.out.evex => {
                self.out.vex(if wide { KMOVB_TO_GPR } else { KMOVW_TO_GPR }.length(0), dst, 0, reg(mask))
            }
            _ => self.out.vex(MOVMSKPS.double(wide), dst, 0, reg(mask)),
        }
    }

    pub(super) fn mask_operation(&mut self, op: Lop, dst: u8, args: &[Place]) {
        let evex = self.out.evex;
        match op {
            Lop::MaskFromBits(first, _) if evex => {
                let mut bits = reg(args[0]);
                if first != 0 {
                    self.rotate_right(RAX, bits, first.into());
                    bits = RAX;
                }
                self.out.vex(KMOVW_FROM_GPR.length(0), dst, 0, bits);
            }
            Lop::MaskFromBits(first, ty) => {
                // Each word's sign comes from its lane's bit, which serves 64-bit elements too.
                let lane = |word: usize| u32::from(first) + word as u32 * 32 / ty.bits();
                let amounts = self.out.constant(std::array::from_fn(|word| 31u32.saturating_sub(lane(word))));
                self.splat(dst, false, args[0]);
                self.out.vector(PSLLVD, dst, dst, amounts);
            }
            Lop::MaskToBits(_) if args.len() == 2 => {
                self.out.vex(KUNPCKWD, SPARE_MASK, reg(args[1]), reg(args[0]));
                self.out.vex(KMOVD_TO_GPR.length(0), dst, 0, SPARE_MASK);
            }
            Lop::MaskToBits(ty) => self.mask_to_bits(dst, args[0], ty),
            Lop::MaskInt(op, ty) => {
                let b = self.mask_in_register(args[1], ty, self.t0);
                let member = [IntOp::And, IntOp::Or].iter().position(|&known| known == op).unwrap_or(2);
                self.out.vex(if evex { [KAND, KOR, KXOR] } else { [PAND, POR, PXOR] }[member], dst, reg(args[0]), b);
            }
            Lop::MaskHalf(true) if evex => self.out.vex(KSHIFTRW.length(0).wide(true).imm(8), dst, 0, reg(args[0])),
            Lop::MaskHalf(false) if evex => self.out.vex(KMOVW.length(0), dst, 0, reg(args[0])),
            Lop::MaskHalf(high) => {
                let mut source = reg(args[0]);
                if high {
                    self.high_half(dst, source);
                    source = dst;
                }
                self.out.vector(PMOVSXDQ, dst, 0, source);
            }
            _ if evex => self.out.vex(KUNPCKBW, dst, reg(args[1]), reg(args[0])),
            _ => self.pack_words(ODD_WORDS, dst, reg(args[0]), reg(args[1])),
        }
    }

    /// Turns a mask of 64-bit elements into one of words, in the low half. For AVX2.
    pub(super) fn halve_mask(&mut self, dst: u8, mask: u8) {
        self.pack_words(ODD_WORDS, dst, mask, mask);
    }
}
