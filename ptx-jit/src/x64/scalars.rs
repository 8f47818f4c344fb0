//! Instructions on general-purpose registers.

#![allow(clippy::useless_conversion, reason = "`dynasm!` converts register numbers")]

use super::encode::{Mem, Rm};
use super::{Emitter, RAX, RDX, anchored, forms, reg, rm};
use crate::alloc::Place;
use crate::ir::{Cond, IntOp, Type};
use crate::jit::lir::{Home, Lop};
use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

pub const MOV: &[u8] = &[0x8b];
pub const MOVSXD: &[u8] = &[0x63];
pub const LEA: &[u8] = &[0x8d];

/// The arithmetic group, by the number that selects each member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

/// The low bits of the opcodes of `jcc`, `setcc` and `cmovcc`.
pub fn condition_code(cond: Cond) -> u8 {
    [0x4, 0x5, 0xc, 0xe, 0xf, 0xd, 0x2, 0x6, 0x7, 0x3][cond as usize]
}

impl Emitter<'_> {
    /// Leaves the flags alone.
    pub(super) fn load_immediate(&mut self, dst: u8, wide: bool, bits: i64) {
        let asm = &mut self.out.asm;
        match (i32::try_from(bits), u32::try_from(bits)) {
            (Ok(short), Err(_)) if wide => dynasm!(asm; .arch x64; mov Rq(dst), short),
            (Err(_), Err(_)) if wide => dynasm!(asm; .arch x64; mov Rq(dst), QWORD bits),
            _ => dynasm!(asm; .arch x64; mov Rd(dst), bits as i32),
        }
    }

    pub(super) fn load_scalar(&mut self, dst: u8, size: u8, from: Mem) {
        self.out.plain(size == 8, [&[0x0f, 0xb6], &[0x0f, 0xb7], MOV, MOV][size.ilog2() as usize], dst, from);
    }

    pub(super) fn store_scalar(&mut self, to: Mem, size: u8, value: Place) {
        let source = self.in_register(value, size == 8, RDX);
        self.out.legacy((size == 2).then_some(0x66), size == 8, &[0x88 + u8::from(size > 1)], source, to, &[]);
    }

    fn copy_to(&mut self, dst: u8, wide: bool, from: Place) {
        match from {
            Place::Imm(bits) => self.load_immediate(dst, wide, bits),
            Place::Home(Home::Element(at, size)) => self.load_scalar(dst, size, anchored(at)),
            _ if rm(from) == Rm::Reg(dst) => {}
            _ => self.out.plain(true, MOV, dst, rm(from)),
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

    pub(super) fn move_scalar(&mut self, to: Place, from: Place) {
        match to {
            Place::Memory(at) => {
                let source = self.in_register(from, true, RAX);
                self.store_scalar(anchored(at), 8, Place::Register(source));
            }
            _ => self.copy_to(reg(to), true, from),
        }
    }

    /// May use `rdx`.
    pub(super) fn alu(&mut self, op: Alu, wide: bool, dst: u8, source: Place) {
        let immediate = if let Place::Imm(bits) = source {
            i32::try_from(bits).ok().or((!wide).then_some(bits as i32))
        } else {
            None
        };
        match (immediate, immediate.and_then(|bits| i8::try_from(bits).ok())) {
            (_, Some(short)) => self.out.legacy(None, wide, &[0x83], op as u8, dst, &short.to_le_bytes()),
            (Some(long), _) => self.out.legacy(None, wide, &[0x81], op as u8, dst, &long.to_le_bytes()),
            _ => {
                let source =
                    if let Place::Imm(_) = source { self.in_register(source, wide, RDX).into() } else { rm(source) };
                self.out.plain(wide, &[(op as u8) << 3 | 3], dst, source);
            }
        }
    }

    pub(super) fn compare(&mut self, ty: Type, a: Place, b: Place) {
        let a = self.in_register(a, ty == Type::B64, RAX);
        self.alu(Alu::Cmp, ty == Type::B64, a, b);
    }

    fn move_if(&mut self, cond: Cond, wide: bool, dst: u8, source: u8) {
        self.out.plain(wide, &[0x0f, 0x40 | condition_code(cond)], dst, source);
    }

    pub(super) fn rotate_right(&mut self, dst: u8, source: u8, amount: u32) {
        self.out.vex(forms::RORX.length(0).wide(true).imm(amount as u8), dst, 0, source);
    }

    pub(super) fn scalar(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Int(op, ty) if op.is_division() => self.divide(op, ty == Type::B64, dst, args),
            Lop::Int(op, ty) if op.is_shift() => self.shift(op, ty, dst, args),
            Lop::Int(op, ty) => self.integer(op, ty, dst, args[0], args[1]),
            Lop::AddShifted(amount, ty) => {
                let wide = ty == Type::B64;
                let (base, index) = (self.in_register(args[0], wide, RAX), self.in_register(args[1], wide, RDX));
                self.out.plain(wide, LEA, dst, Mem { base, index: Some((index, amount)), displacement: 0 });
            }
            Lop::Deposit => {
                let (bits, places) = (self.in_register(args[0], true, RAX), self.in_register(args[1], true, RDX));
                self.out.vex(forms::PDEP.length(0).wide(true), dst, bits, places);
            }
            Lop::SetIf(cond, ty, result) => {
                self.compare(ty, args[0], args[1]);
                self.out.plain(false, &[0x0f, 0x90 | condition_code(cond)], 0, RAX);
                dynasm!(self.out.asm; .arch x64; movzx Rd(dst), al);
                self.out.plain(result == Type::B64, &[0xf7], 3, dst);
            }
            Lop::SelectIf(cond, ty) => {
                self.compare(ty, args[0], args[1]);
                self.copy_to(RAX, true, args[3]);
                let yes = self.in_register(args[2], true, RDX);
                self.move_if(cond, true, RAX, yes);
                self.out.plain(true, MOV, dst, RAX);
            }
            _ => {
                let source = self.in_register(args[0], op == Lop::RotateRight, RAX);
                match (op, args.last()) {
                    (Lop::RotateRight, Some(&Place::Imm(amount))) => self.rotate_right(dst, source, amount as u32),
                    (Lop::CountOnes, _) => dynasm!(self.out.asm; .arch x64; popcnt Rq(dst), Rq(source)),
                    (Lop::LeadingZeros, _) => dynasm!(self.out.asm; .arch x64; lzcnt Rd(dst), Rd(source)),
                    (Lop::TrailingZeros, _) => dynasm!(self.out.asm; .arch x64; tzcnt Rq(dst), Rq(source)),
                    (Lop::Sext, _) => self.out.plain(true, MOVSXD, dst, source),
                    _ => self.out.plain(false, MOV, dst, source),
                }
            }
        }
    }

    fn integer(&mut self, op: IntOp, ty: Type, dst: u8, mut a: Place, mut b: Place) {
        let (wide, result) = (ty == Type::B64, Place::Register(dst));
        if op.commutes() && b == result {
            (a, b) = (b, a);
        }
        let short = if let Place::Imm(bits) = b { i32::try_from(bits).ok() } else { None };
        match (op, a, b, short) {
            (IntOp::Add, Place::Register(a), _, Some(offset)) => {
                return self.out.plain(wide, LEA, dst, Mem::at(a, offset));
            }
            (IntOp::Add, Place::Register(a), Place::Register(b), _) => {
                return self.out.plain(wide, LEA, dst, Mem { base: a, index: Some((b, 0)), displacement: 0 });
            }
            (IntOp::Mul, Place::Register(a), _, Some(factor)) => {
                return self.out.legacy(None, wide, &[0x69], dst, a, &factor.to_le_bytes());
            }
            _ => {}
        }
        let is_high = matches!(op, IntOp::MulHighS | IntOp::MulHighU);
        let work = if b == result || is_high { RAX } else { dst };
        self.copy_to(work, wide, a);
        match op {
            IntOp::Add => self.alu(Alu::Add, wide, work, b),
            IntOp::Sub => self.alu(Alu::Sub, wide, work, b),
            IntOp::And => self.alu(Alu::And, wide, work, b),
            IntOp::Or => self.alu(Alu::Or, wide, work, b),
            IntOp::Xor => self.alu(Alu::Xor, wide, work, b),
            _ => {
                let b = self.in_register(b, wide, RDX);
                let beaten = match op {
                    IntOp::Mul => {
                        return self.finish_with(|this| this.out.plain(wide, &[0x0f, 0xaf], work, b), dst, work);
                    }
                    _ if is_high => {
                        return self.finish_with(
                            |this| this.out.plain(false, &[0xf7], 4 + u8::from(op == IntOp::MulHighS), b),
                            dst,
                            RDX,
                        );
                    }
                    IntOp::MinS => Cond::GtS,
                    IntOp::MinU => Cond::GtU,
                    IntOp::MaxS => Cond::LtS,
                    _ => Cond::LtU,
                };
                self.alu(Alu::Cmp, wide, work, Place::Register(b));
                self.move_if(beaten, wide, work, b);
            }
        }
        self.copy_to(dst, wide, Place::Register(work));
    }

    fn finish_with(&mut self, last: impl FnOnce(&mut Self), dst: u8, result: u8) {
        last(self);
        self.copy_to(dst, true, Place::Register(result));
    }

    /// The CPU takes a shift's amount modulo the width.
    fn shift(&mut self, op: IntOp, ty: Type, dst: u8, args: &[Place]) {
        let (wide, most) = (ty == Type::B64, i64::from(ty.bits()) - 1);
        let (form, group) = match op {
            IntOp::Shl => (forms::SHLX, 4),
            IntOp::ShrU => (forms::SHRX, 5),
            _ => (forms::SARX, 7),
        };
        if let Place::Imm(amount) = args[1] {
            let amount = i64::from(amount as u32);
            self.copy_to(dst, wide, if amount > most && op != IntOp::ShrS { Place::Imm(0) } else { args[0] });
            return self.out.legacy(None, wide, &[0xc1], group, dst, &[amount.min(most) as u8]);
        }
        let (value, amount, form) = (self.in_register(args[0], wide, RAX), reg(args[1]), form.length(0).wide(wide));
        self.load_immediate(RDX, false, if op == IntOp::ShrS { most } else { 0 });
        self.alu(Alu::Cmp, false, amount, Place::Imm(most));
        if op == IntOp::ShrS {
            self.move_if(Cond::LtU, false, RDX, amount);
            self.out.vex(form, dst, RDX, value);
        } else {
            self.out.vex(form, dst, amount, value);
            self.move_if(Cond::GtU, wide, dst, RDX);
        }
    }

    /// Steps around the two divisors for which the CPU may raise an exception.
    fn divide(&mut self, op: IntOp, wide: bool, dst: u8, args: &[Place]) {
        let signed = matches!(op, IntOp::DivS | IntOp::RemS);
        let divisor = if let Place::Imm(bits) = args[1] { self.out.splat(true, bits as u64) } else { rm(args[1]) };
        let [minus_one, done] = [(); 2].map(|()| self.out.asm.new_dynamic_label());
        self.copy_to(RDX, wide, args[0]);
        self.load_immediate(RAX, wide, -1);
        self.out.legacy(None, wide, &[0x83], Alu::Cmp as u8, divisor, &[0]);
        dynasm!(self.out.asm; .arch x64; je =>done; mov rax, rdx; xor edx, edx);
        if signed {
            self.out.legacy(None, wide, &[0x83], Alu::Cmp as u8, divisor, &[0xff]);
            dynasm!(self.out.asm; .arch x64; je =>minus_one);
            if wide {
                dynasm!(self.out.asm; .arch x64; cqo)
            } else {
                dynasm!(self.out.asm; .arch x64; cdq)
            }
            self.out.plain(wide, &[0xf7], 7, divisor);
            dynasm!(self.out.asm; .arch x64; jmp =>done; =>minus_one);
        }
        if signed {
            self.out.plain(wide, &[0xf7], 3, RAX)
        } else {
            self.out.plain(wide, &[0xf7], 6, divisor)
        }
        dynasm!(self.out.asm; .arch x64; =>done);
        self.out.plain(wide, MOV, dst, if matches!(op, IntOp::DivS | IntOp::DivU) { RAX } else { RDX });
    }
}
