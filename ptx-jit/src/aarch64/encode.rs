//! The instructions that we use, by Arm's mnemonics, without their registers. `dynasm!` fixes an instruction's element
//! size when Softwarp is built, so only control flow uses it.

use super::{Emitter, Words};
use crate::alloc::Place;
use crate::jit::lir::Home;
use dynasmrt::DynasmApi;

macro_rules! opcodes {
    ($($name:ident $bits:literal),* $(,)?) => { $(pub const $name: u32 = $bits;)* };
}

// General registers, 32 bits wide without `width`.
opcodes! {
    ADD 0x0b00_0000, SUB 0x4b00_0000, SUBS 0x6b00_0000, AND 0x0a00_0000, ORR 0x2a00_0000, EOR 0x4a00_0000,
    ADD_EXTENDED 0x8b20_0000, ADD_IMM 0x1100_0000, ADDS_IMM 0x3100_0000, SUB_IMM 0x5100_0000, SUBS_IMM 0x7100_0000,
    AND_IMM 0x1200_0000, ORR_IMM 0x3200_0000, EOR_IMM 0x5200_0000, MOVN 0x1280_0000, MOVZ 0x5280_0000, MOVK 0x7280_0000,
    MADD 0x1b00_0000, MSUB 0x1b00_8000, SMADDL 0x9b20_0000, UMADDL 0x9ba0_0000, UDIV 0x1ac0_0800, SDIV 0x1ac0_0c00,
    LSLV 0x1ac0_2000, LSRV 0x1ac0_2400, ASRV 0x1ac0_2800, UBFM 0x5300_0000, SBFM 0x1300_0000, EXTR 0x93c0_0000,
    CSEL 0x1a80_0000, CSINV 0x5a80_0000, CLZ 0x5ac0_1000, RBIT 0x5ac0_0000, WRITE_FPCR 0xd51b_4400, READ_FPCR 0xd53b_4400,
    SCVTF_FROM_X 0x9e22_0000, UCVTF_FROM_X 0x9e23_0000,
}

// Vectors of bytes, or with `size` of wider elements.
opcodes! {
    VADD 0x4e20_8400, VSUB 0x6e20_8400, VMUL 0x4e20_9c00, ADDP 0x4e20_bc00, ADDV 0x4e31_b800, NEG 0x6e20_b800,
    CMEQ 0x6e20_8c00, CMGT 0x4e20_3400, CMGE 0x4e20_3c00, CMHI 0x6e20_3400, CMHS 0x6e20_3c00, CMTST 0x4e20_8c00,
    SMAX 0x4e20_6400, SMIN 0x4e20_6c00, UMAX 0x6e20_6400, UMIN 0x6e20_6c00, SSHL 0x4e20_4400, USHL 0x6e20_4400,
    UZP1 0x4e00_1800, UZP2 0x4e00_5800, ZIP1 0x4e00_3800, ZIP2 0x4e00_7800, VCLZ 0x6e20_4800, CNT 0x4e20_5800,
    SMULL 0x0e20_c000, UMULL 0x2e20_c000, XTN 0x0e21_2800, SQXTN 0x0e21_4800, UQXTN 0x2e21_4800,
}

// Vectors without a size, or with it among other fields.
opcodes! {
    VAND 0x4e20_1c00, VORR 0x4ea0_1c00, VEOR 0x6e20_1c00, NOT 0x6e20_5800, BSL 0x6e60_1c00, BIT 0x6ea0_1c00, BIF 0x6ee0_1c00,
    EXT 0x6e00_0000, TBL 0x4e00_0000, TBX 0x4e00_1000,
    SHL 0x4f00_5400, SLI 0x6f00_5400, USHR 0x6f00_0400, SSHR 0x4f00_0400, SSHLL 0x0f00_a400, USHLL 0x2f00_a400,
    DUP 0x4e00_0c00, INS 0x4e00_1c00, UMOV 0x0e00_3c00, SMOV 0x4e00_2c00,
    STORE_LANE 0x0d00_0000, LOAD_LANE 0x0d40_0000, LD1R 0x4d40_c000,
}

// Vectors of binary32, or with `double` of binary64.
opcodes! {
    FADD 0x4e20_d400, FSUB 0x4ea0_d400, FMUL 0x6e20_dc00, FDIV 0x6e20_fc00, FMLA 0x4e20_cc00, FMLS 0x4ea0_cc00,
    FMAXNM 0x4e20_c400, FMINNM 0x4ea0_c400, FCMEQ 0x4e20_e400, FCMGE 0x6e20_e400, FCMGT 0x6ea0_e400,
    FSQRT 0x6ea1_f800, FNEG 0x6ea0_f800, FRINTN 0x4e21_8800, FRINTM 0x4e21_9800, FRINTP 0x4ea1_8800, FRINTZ 0x4ea1_9800,
    SCVTF 0x4e21_d800, UCVTF 0x6e21_d800, FCVTZS 0x4ea1_b800, FCVTZU 0x6ea1_b800, FCVTL 0x0e21_7800, FCVTN 0x0e21_6800,
}

/// A widening instruction reads the high half.
pub const HIGH: u32 = 1 << 30;

/// For an instruction on general registers.
pub fn width(wide: bool) -> u32 {
    u32::from(wide) << 31
}

pub fn size(bytes: u8) -> u32 {
    bytes.ilog2() << 22
}

pub fn double(wide: bool) -> u32 {
    u32::from(wide) << 22
}

/// The field that names one element, in the place of a third register.
pub fn element(bytes: u8, index: usize) -> u8 {
    (2 * index as u8 + 1) * bytes
}

impl Emitter<'_> {
    pub(super) fn put(&mut self, opcode: u32, dst: u8, first: u8, second: u8) {
        self.asm.push_u32(opcode | u32::from(second) << 16 | u32::from(first) << 5 | u32::from(dst));
    }

    pub(super) fn constant(&mut self, words: Words) -> Place {
        Place::Home(Home::Constant(*self.known.entry(words).or_insert_with(|| {
            self.constants.push(words);
            self.constants.len() as u32 - 1
        })))
    }
}
