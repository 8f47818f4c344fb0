//! Jumps, the ways in and out of the code, and calls of Rust.

use super::encode::{Encoder, Mem};
use super::forms::{KMOVW, KMOVW_STORE, MOVUPS, MOVUPS_STORE};
use super::scalars::{Alu, LEA, MOV, MOVSXD, condition_code};
use super::{CONTEXT, Emitter, RAX, RDX};
use crate::alloc::Place;
use crate::emit::{Emit, Mode};
use crate::ir::{Cond, Type};
use crate::jit::lir::{Fence, Lop, SiteId};
use crate::jit::site::{Service, Window};
use crate::jit::{Frame, NO_SITE, window_address};
use crate::runtime::{Context, Linkage, ScalarOperands};
use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm};
use std::mem::offset_of;

const RESUME: i32 = offset_of!(Frame, resume) as i32;
const NEXT: i32 = offset_of!(Frame, next) as i32;
const RSP: u8 = 4;

macro_rules! linkage {
    ($field:ident) => {
        (offset_of!(Context, linkage) + offset_of!(Linkage, $field)) as i32
    };
}

macro_rules! operand {
    ($field:ident) => {
        Mem::at(CONTEXT, (offset_of!(Context, operands) + offset_of!(ScalarOperands, $field)) as i32)
    };
}

/// Code that all sites share.
pub struct Routines {
    leave: DynamicLabel,
    start: DynamicLabel,
    finished: DynamicLabel,
    next_block: DynamicLabel,
    /// Both take the site in `eax`. The second keeps every register.
    call: DynamicLabel,
    call_keeping: DynamicLabel,
}

impl Routines {
    pub fn new(out: &mut Encoder) -> Self {
        let [leave, start, finished, next_block, call, call_keeping] = [(); 6].map(|()| out.asm.new_dynamic_label());
        Self { leave, start, finished, next_block, call, call_keeping }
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
        dynasm!(self.out.asm; .arch x64
            ; push rbx; push rbp; push r12; push r13; push r14; push r15; push rax
            ; mov rbx, rdi
            ; mov rbp, rsi
            ; mov [rbx + linkage!(stack)], rsp
        );
        if self.modes.usual != Mode::DEFAULT {
            self.load_mode(self.modes.usual);
        }
        dynasm!(self.out.asm; .arch x64; jmp QWORD [rbp + RESUME]);
        self.out.asm.push_u32(NO_SITE);
        dynasm!(self.out.asm; .arch x64; =>self.routines.start);
        self.out.asm.offset().0
    }

    pub(super) fn control(&mut self, op: Lop, args: &[Place]) {
        self.restore_mode();
        let Routines { leave, start, finished, next_block, call, call_keeping } = self.routines;
        match op {
            Lop::Label(label) => dynasm!(self.out.asm; .arch x64; =>self.labels[label]),
            Lop::Jump(label) => dynasm!(self.out.asm; .arch x64; jmp =>self.labels[label]),
            Lop::Branch(_, Cond::Ne, _) if args[0] == args[1] => {}
            Lop::Branch(label, cond, ty) => {
                self.compare(ty, args[0], args[1]);
                self.jump_if(condition_code(cond), self.labels[label]);
            }
            Lop::Finish => {
                if self.parks {
                    dynasm!(self.out.asm; .arch x64; lea rax, [=>finished]; mov [rbp + RESUME], rax);
                }
                dynasm!(self.out.asm; .arch x64; sub DWORD [rbx + linkage!(running)], 1; jz =>next_block);
                if self.parks {
                    self.next_frame()
                } else {
                    dynasm!(self.out.asm; .arch x64; mov rbp, [rbp + NEXT]; jmp =>start)
                }
            }
            Lop::Park(site) | Lop::Pass(site) => {
                let resume = self.out.asm.new_dynamic_label();
                dynasm!(self.out.asm; .arch x64; lea rax, [=>resume]; mov [rbp + RESUME], rax);
                if let Lop::Park(_) = op {
                    dynasm!(self.out.asm; .arch x64; jmp =>leave);
                } else {
                    if args[0] != args[1] {
                        self.compare(Type::B32, args[0], args[1]);
                        dynasm!(self.out.asm; .arch x64; jne =>leave);
                    }
                    self.next_frame();
                }
                self.out.asm.push_u32(site.0);
                dynasm!(self.out.asm; .arch x64; =>resume);
            }
            Lop::Call(site) => dynasm!(self.out.asm; .arch x64; mov eax, site.0 as i32; call =>call),
            Lop::ColdCall(site) => dynasm!(self.out.asm; .arch x64; mov eax, site.0 as i32; call =>call_keeping),
            // Only a store may pass a later load.
            Lop::Fence(Fence::Acquire | Fence::Release) => {}
            _ => dynasm!(self.out.asm; .arch x64; lock or DWORD [rsp], 0),
        }
    }

    /// Each place has its own jump, which the CPU predicts apart from the others.
    fn next_frame(&mut self) {
        dynasm!(self.out.asm; .arch x64; mov rbp, [rbp + NEXT]; jmp QWORD [rbp + RESUME]);
    }

    fn jump_if(&mut self, code: u8, target: DynamicLabel) {
        macro_rules! jumps {
            ($($code:literal $name:ident),*) => {
                match code {
                    $($code => dynasm!(self.out.asm; .arch x64; $name =>target),)*
                    _ => unreachable!("no comparison has code {code}"),
                }
            };
        }
        jumps!(0x2 jb, 0x3 jae, 0x4 je, 0x5 jne, 0x6 jbe, 0x7 ja, 0xc jl, 0xd jge, 0xe jle, 0xf jg);
    }

    pub(super) fn check(&mut self, site: SiteId, dst: u8, args: &[Place]) {
        let Service::Check(check) = &self.sites[site].service else { unreachable!("it was made as one") };
        let [entry, back] = [(); 2].map(|()| self.out.asm.new_dynamic_label());
        let dst = if check.keeps_base { RAX } else { dst };
        if let Some(index) = check.index {
            let (least, most) = check.index_range;
            let source = self.in_register(args[1], false, RAX);
            self.out.plain(false, LEA, RAX, Mem::at(source, least as i32));
            let limit = i64::from(u32::MAX >> u8::from(index.signed)) - (most - least);
            self.alu(Alu::Cmp, false, RAX, Place::Imm(limit));
            if index.signed {
                dynasm!(self.out.asm; .arch x64; jg =>entry; cdqe);
            } else {
                dynasm!(self.out.asm; .arch x64; ja =>entry);
            }
            let scale = [1, 2, 4, 8].iter().position(|&scale| scale == index.scale).unwrap_or_else(|| {
                dynasm!(self.out.asm; .arch x64; imul rax, rax, index.scale as i32);
                0
            });
            let base = self.in_register(args[0], true, RDX);
            self.out.plain(
                true,
                LEA,
                dst,
                Mem { base, index: Some((RAX, scale as u8)), displacement: (-least * index.scale) as i32 },
            );
        } else {
            let base = self.in_register(args[0], true, RAX);
            self.out.plain(true, if check.space.address_type() == Type::B32 { MOVSXD } else { MOV }, dst, base);
        }
        let field = |offset: usize| Place::Memory(window_address(site).plus(offset as i64));
        (dst != RAX).then(|| self.out.plain(true, MOV, RAX, dst));
        self.alu(Alu::Sub, true, RAX, field(offset_of!(Window, start)));
        if check.align > 1 {
            self.rotate_right(RAX, RAX, check.align.ilog2());
        }
        self.alu(Alu::Cmp, true, RAX, field(offset_of!(Window, count)));
        dynasm!(self.out.asm; .arch x64; jae =>entry; =>back);
        self.stubs.push(CheckStub { entry, back, site, dst, args: [args[0], args[1], args[2]] });
    }

    /// Gives the offsets at which a finished group and the scheduler resume.
    pub(super) fn epilogue(&mut self) -> (usize, usize) {
        let Routines { leave, start, finished, next_block, call, call_keeping } = self.routines;
        for CheckStub { entry, back, site, dst, args } in std::mem::take(&mut self.stubs) {
            dynasm!(self.out.asm; .arch x64; =>entry);
            self.store_scalar(operand!(base), 8, args[0]);
            self.store_scalar(operand!(index), 4, args[1]);
            self.store_scalar(operand!(lanes), 8, args[2]);
            dynasm!(self.out.asm; .arch x64; mov eax, site.0 as i32; call =>call_keeping);
            self.load_scalar(dst, 8, operand!(base));
            dynasm!(self.out.asm; .arch x64; jmp =>back);
        }

        dynasm!(self.out.asm; .arch x64; =>call_keeping; push rcx; push rsi; push rdi; push r8; push r9; push r10; push r11);
        let (vectors, bytes) = (self.target.vector_registers() as i32, self.target.vector_bytes() as i32);
        let area = vectors * bytes + 64;
        let transfer = |out: &mut Encoder, vector, mask| {
            (0..vectors).for_each(|number| out.vector(vector, number as u8, 0, Mem::at(RSP, number * bytes)));
            (1..7)
                .filter(|_| bytes == 64)
                .for_each(|number| out.vex(mask, number as u8, 0, Mem::at(RSP, vectors * bytes + 8 * number)));
        };
        dynasm!(self.out.asm; .arch x64; sub rsp, area);
        transfer(&mut self.out, MOVUPS_STORE, KMOVW_STORE.length(0));
        dynasm!(self.out.asm; .arch x64; call =>call);
        transfer(&mut self.out, MOVUPS, KMOVW.length(0));
        dynasm!(self.out.asm; .arch x64; add rsp, area; pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rcx; ret);

        dynasm!(self.out.asm; .arch x64; =>call; push rax; vzeroupper);
        if self.modes.changes {
            dynasm!(self.out.asm; .arch x64; stmxcsr [rsp]);
            self.load_mode(Mode::DEFAULT);
        }
        dynasm!(self.out.asm; .arch x64
            ; mov rdi, [rbx + linkage!(session)]
            ; mov esi, eax
            ; mov rdx, rbp
            ; call QWORD [rbx + linkage!(service)]
            ; test al, al
            ; jz =>leave
        );
        if self.modes.changes {
            dynasm!(self.out.asm; .arch x64; ldmxcsr [rsp]);
        }
        dynasm!(self.out.asm; .arch x64; pop rax; ret);

        dynasm!(self.out.asm; .arch x64
        ; =>next_block
        ; sub DWORD [rbx + linkage!(blocks)], 1
        ; jz =>leave
        ; add DWORD [rbx + offset_of!(Context, block_id) as i32], 1
        ; mov eax, [rbx + linkage!(gangs)]
        ; mov [rbx + linkage!(running)], eax
        ; mov rbp, [rbx + linkage!(first)]
        );
        if self.parks {
            let reset = self.out.asm.new_dynamic_label();
            dynasm!(self.out.asm; .arch x64
            ; lea rdx, [=>start]
            ; =>reset
            ; mov [rbp + RESUME], rdx
            ; mov rbp, [rbp + NEXT]
            ; sub eax, 1
            ; jnz =>reset
            );
        }
        dynasm!(self.out.asm; .arch x64; jmp =>start);

        let finished_offset = self.out.asm.offset().0;
        dynasm!(self.out.asm; .arch x64; =>finished);
        self.next_frame();

        let leave_offset = self.out.asm.offset().0;
        dynasm!(self.out.asm; .arch x64; =>leave; mov rsp, [rbx + linkage!(stack)]; vzeroupper);
        if self.streams {
            dynasm!(self.out.asm; .arch x64; sfence);
        }
        if self.modes.changes {
            self.load_mode(Mode::DEFAULT);
        }
        dynasm!(self.out.asm; .arch x64; pop rax; mov rax, rbp; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret);
        (finished_offset, leave_offset)
    }
}
