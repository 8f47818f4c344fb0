//! Jumps, barriers, the ways in and out of the code, and calls of Rust.

use super::encode::*;
use super::memory::{BASES, CONSTANTS_BIAS};
use super::scalars::condition_code;
use super::{CONSTANTS, CONTEXT, Emitter, V0, X0, X1, ZERO};
use crate::alloc::Place;
use crate::emit::{Emit, Mode};
use crate::ir::{Cond, Type};
use crate::jit::lir::{At, Fence, Lop, SiteId};
use crate::jit::site::{Service, Window};
use crate::jit::{Frame, NO_SITE, window_address};
use crate::runtime::{Context, Linkage, ScalarOperands};
use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use std::mem::offset_of;

const RESUME: u32 = offset_of!(Frame, resume) as u32;
const NEXT: u32 = offset_of!(Frame, next) as u32;
const BLOCK_ID: u32 = offset_of!(Context, block_id) as u32;
const SXTW: u32 = 6 << 13;
const UXTW: u32 = 2 << 13;

macro_rules! linkage {
    ($field:ident) => {
        (offset_of!(Context, linkage) + offset_of!(Linkage, $field)) as u32
    };
}

macro_rules! operand {
    ($field:ident) => {
        At::context(offset_of!(Context, operands) + offset_of!(ScalarOperands, $field))
    };
}

/// Code that all sites share.
#[derive(Clone, Copy)]
pub struct Routines {
    leave: DynamicLabel,
    start: DynamicLabel,
    finish: DynamicLabel,
    /// Both take the site in `w15`. The second keeps every register.
    call: DynamicLabel,
    call_keeping: DynamicLabel,
}

impl Routines {
    pub fn new(asm: &mut VecAssembler<Aarch64Relocation>) -> Self {
        let [leave, start, finish, call, call_keeping] = [(); 5].map(|()| asm.new_dynamic_label());
        Self { leave, start, finish, call, call_keeping }
    }
}

/// The slow path of a check.
pub struct CheckStub {
    entry: DynamicLabel,
    back: DynamicLabel,
    site: SiteId,
    dst: u8,
    args: [Place; 3],
}

impl Emitter<'_> {
    /// Gives the offset at which a new group resumes.
    pub(super) fn entry(&mut self) -> usize {
        let first = self.asm.new_dynamic_label();
        dynasm!(self.asm; .arch aarch64
            ; =>first
            ; stp x29, x30, [sp, -160]!
            ; mov x29, sp
            ; stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]; stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]
            ; stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
            ; mov x19, x0
            ; mov x20, x1
            ; adr x24, =>first
        );
        self.add_immediate(CONSTANTS, true, CONSTANTS, -CONSTANTS_BIAS);
        BASES
            .into_iter()
            .filter(|&(base, _)| base != CONTEXT)
            .for_each(|(base, bias)| self.add_immediate(base, true, CONTEXT, bias));
        if self.modes.usual != Mode::DEFAULT {
            self.load_mode(self.modes.usual);
        }
        dynasm!(self.asm; .arch aarch64; ldr x15, [x20, RESUME]; br x15);
        self.asm.push_u32(NO_SITE);
        dynasm!(self.asm; .arch aarch64; =>self.routines.start);
        self.asm.offset().0
    }

    pub(super) fn control(&mut self, op: Lop, args: &[Place]) {
        self.restore_mode();
        self.recent = None;
        let Routines { leave, finish, call, call_keeping, .. } = self.routines;
        match op {
            Lop::Label(label) => dynasm!(self.asm; .arch aarch64; =>self.labels[label]),
            Lop::Jump(label) => dynasm!(self.asm; .arch aarch64; b =>self.labels[label]),
            Lop::Branch(label, cond, ty) => {
                self.compare(ty, args[0], args[1]);
                self.jump_if(cond, self.labels[label]);
            }
            Lop::Finish => dynasm!(self.asm; .arch aarch64; b =>finish),
            Lop::Park(site) | Lop::Pass(site) => {
                let resume = self.asm.new_dynamic_label();
                dynasm!(self.asm; .arch aarch64; adr x15, =>resume; str x15, [x20, RESUME]);
                if let Lop::Park(_) = op {
                    dynasm!(self.asm; .arch aarch64; b =>leave);
                } else {
                    if args[0] != args[1] {
                        self.compare(Type::B32, args[0], args[1]);
                        self.jump_if(Cond::Ne, leave);
                    }
                    self.next_frame();
                }
                self.asm.push_u32(site.0);
                dynasm!(self.asm; .arch aarch64; =>resume);
            }
            Lop::Call(site) => self.call(site, call),
            Lop::ColdCall(site) => self.call(site, call_keeping),
            Lop::Fence(Fence::Acquire) => dynasm!(self.asm; .arch aarch64; dmb ishld),
            _ => dynasm!(self.asm; .arch aarch64; dmb ish),
        }
    }

    fn call(&mut self, site: SiteId, routine: DynamicLabel) {
        self.load_immediate(X0, false, site.0.into());
        dynasm!(self.asm; .arch aarch64; bl =>routine);
        self.recent = None;
    }

    fn next_frame(&mut self) {
        dynasm!(self.asm; .arch aarch64; ldr x20, [x20, NEXT]; ldr x15, [x20, RESUME]; br x15);
    }

    fn jump_if(&mut self, cond: Cond, target: DynamicLabel) {
        if self.is_far {
            const SKIP_ONE: u32 = 0x5400_0040;
            self.asm.push_u32(SKIP_ONE | condition_code(cond.negated()));
            return dynasm!(self.asm; .arch aarch64; b =>target);
        }
        macro_rules! jumps {
            ($($cond:ident $name:ident),*) => {
                match cond { $(Cond::$cond => dynasm!(self.asm; .arch aarch64; b.$name =>target),)* }
            };
        }
        jumps!(Eq eq, Ne ne, LtS lt, LeS le, GtS gt, GeS ge, LtU lo, LeU ls, GtU hi, GeU hs);
    }

    pub(super) fn check(&mut self, site: SiteId, dst: u8, args: &[Place]) {
        let Service::Check(check) = &self.sites[site].service else { unreachable!("it was made as one") };
        let [entry, back] = [(); 2].map(|()| self.asm.new_dynamic_label());
        let dst = if check.keeps_base { super::LINK } else { dst };
        if let Some(index) = check.index {
            let (least, most) = check.index_range;
            let source = self.in_register(args[1], false, X0);
            self.add_immediate(dst, false, source, least);
            self.compare(
                Type::B32,
                Place::Register(dst),
                Place::Imm(i64::from(u32::MAX >> u8::from(index.signed)) - (most - least)),
            );
            self.jump_if(if index.signed { Cond::GtS } else { Cond::GtU }, entry);
            let base = self.in_register(args[0], true, X0);
            if let Some(shift) = [1, 2, 4, 8, 16].iter().position(|&scale| scale == index.scale) {
                self.put(ADD_EXTENDED | if index.signed { SXTW } else { UXTW } | (shift as u32) << 10, dst, base, dst);
            } else {
                index.signed.then(|| self.sign_extend(dst, dst));
                self.load_immediate(X1, true, index.scale);
                self.put(MADD | width(true) | u32::from(base) << 10, dst, dst, X1);
            }
            (least != 0).then(|| self.add_immediate(dst, true, dst, -least * index.scale));
        } else {
            self.copy_to(dst, true, args[0]);
            (check.space.address_type() == Type::B32).then(|| self.sign_extend(dst, dst));
        }
        let field = |offset: usize| window_address(site).plus(offset as i64);
        self.load_scalar(X0, 8, field(offset_of!(Window, start)), Place::Imm(0));
        self.put(SUB | width(true), X0, dst, X0);
        (check.align > 1).then(|| self.rotate_right(X0, X0, check.align.ilog2()));
        self.load_scalar(X1, 8, field(offset_of!(Window, count)), Place::Imm(0));
        self.put(SUBS | width(true), ZERO, X0, X1);
        self.jump_if(Cond::GeU, entry);
        dynasm!(self.asm; .arch aarch64; =>back);
        self.recent = None;
        self.stubs.push(CheckStub { entry, back, site, dst, args: [args[0], args[1], args[2]] });
    }

    /// Gives the offsets at which a finished group and the scheduler resume.
    pub(super) fn epilogue(&mut self, start: usize) -> (usize, usize) {
        for CheckStub { entry, back, site, dst, args } in std::mem::take(&mut self.stubs) {
            dynasm!(self.asm; .arch aarch64; =>entry);
            self.recent = None;
            for (at, bytes, value) in
                [(operand!(base), 8, args[0]), (operand!(index), 4, args[1]), (operand!(lanes), 8, args[2])]
            {
                self.store_scalar(at, Place::Imm(0), bytes, value);
            }
            self.call(site, self.routines.call_keeping);
            self.load_scalar(dst, 8, operand!(base), Place::Imm(0));
            dynasm!(self.asm; .arch aarch64; b =>back);
        }
        self.calls();
        let finished = self.finish(start);
        let leave = self.asm.offset().0;
        dynasm!(self.asm; .arch aarch64; =>self.routines.leave);
        if self.modes.changes {
            self.load_mode(Mode::DEFAULT);
        }
        dynasm!(self.asm; .arch aarch64
            ; mov sp, x29
            ; mov x0, x20
            ; ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]; ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]
            ; ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
            ; ldp x29, x30, [sp], 160
            ; ret
        );
        (finished, leave)
    }

    fn calls(&mut self) {
        let Routines { leave, call, call_keeping, .. } = self.routines;
        let keep = |this: &mut Self, loads: bool| {
            let registers = (0..X0)
                .chain([super::LINK])
                .map(|register| (register, 8))
                .chain((0..V0).map(|register| (register, 16)));
            (0..)
                .step_by(16)
                .zip(registers)
                .for_each(|(offset, (register, bytes))| this.transfer_on_stack(loads, register, bytes, offset));
        };
        const AREA: u32 = 16 * (X0 + 1 + V0) as u32;
        dynasm!(self.asm; .arch aarch64; =>call_keeping; sub sp, sp, AREA);
        keep(self, false);
        dynasm!(self.asm; .arch aarch64; bl =>call);
        keep(self, true);
        dynasm!(self.asm; .arch aarch64; add sp, sp, AREA; ret; =>call);
        self.put(READ_FPCR, X1, 0, 0);
        dynasm!(self.asm; .arch aarch64; stp x16, x30, [sp, -16]!; mov w1, w15);
        if self.modes.changes {
            self.load_mode(Mode::DEFAULT);
        }
        dynasm!(self.asm; .arch aarch64
            ; ldr x0, [x19, linkage!(session)]
            ; mov x2, x20
            ; ldr x15, [x19, linkage!(service)]
            ; blr x15
            ; tst w0, 0xff
            ; b.eq =>leave
            ; ldp x16, x30, [sp], 16
        );
        if self.modes.changes {
            self.put(WRITE_FPCR, X1, 0, 0);
        }
        dynasm!(self.asm; .arch aarch64; ret);
    }

    /// Goes on with the next group, or the next block. Gives the offset at which a finished group resumes.
    fn finish(&mut self, start_offset: usize) -> usize {
        let (Routines { leave, start, finish, .. }, [finished, reset]) =
            (self.routines, [(); 2].map(|()| self.asm.new_dynamic_label()));
        dynasm!(self.asm; .arch aarch64; =>finish);
        if self.parks {
            dynasm!(self.asm; .arch aarch64; adr x15, =>finished; str x15, [x20, RESUME]);
        }
        dynasm!(self.asm; .arch aarch64
            ; ldr w15, [x19, linkage!(running)]; subs w15, w15, 1; str w15, [x19, linkage!(running)]
            ; b.ne =>finished
            ; ldr w15, [x19, linkage!(blocks)]; subs w15, w15, 1; str w15, [x19, linkage!(blocks)]
            ; b.eq =>leave
            ; ldr w15, [x19, BLOCK_ID]; add w15, w15, 1; str w15, [x19, BLOCK_ID]
            ; ldr w15, [x19, linkage!(gangs)]; str w15, [x19, linkage!(running)]
            ; ldr x20, [x19, linkage!(first)]
        );
        if self.parks {
            self.add_immediate(X1, true, CONSTANTS, CONSTANTS_BIAS + start_offset as i64);
            dynasm!(self.asm; .arch aarch64; =>reset; str x16, [x20, RESUME]; ldr x20, [x20, NEXT]; subs w15, w15, 1; b.ne =>reset);
        }
        dynasm!(self.asm; .arch aarch64; b =>start; =>finished);
        let offset = self.asm.offset().0;
        self.next_frame();
        offset
    }
}
