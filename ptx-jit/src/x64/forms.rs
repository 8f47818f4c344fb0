//! The VEX and EVEX instructions that we use, by Intel's mnemonics. Most stand for their 64-bit twins as well.

use super::encode::Form;

macro_rules! forms {
    ($($prefix:literal $map:literal: $($name:ident $opcode:literal $($partial:ident)?),*;)*) => {
        $($(pub const $name: Form = Form::new($prefix, $map, $opcode)$(.$partial())?;)*)*
    };
}

forms! {
    // No prefix, 0F.
    0 1: MOVUPS 0x10, MOVUPS_STORE 0x11, MOVHPS_STORE 0x17 partial, MOVNTPS 0x2b, MOVMSKPS 0x50, SQRTPS 0x51, RSQRTPS 0x52, ADDPS 0x58, MULPS 0x59, SUBPS 0x5c,
        MINPS 0x5d, DIVPS 0x5e, MAXPS 0x5f, CMPPS 0xc2, SHUFPS 0xc6, UNPCKLPS 0x14, CVTPS2PD 0x5a partial, CVTDQ2PS 0x5b,
        CVTTPS2UDQ 0x78, KAND 0x41, KOR 0x45, KXNOR 0x46, KXOR 0x47, KMOVW 0x90, KMOVW_STORE 0x91,
        KMOVW_FROM_GPR 0x92, KMOVW_TO_GPR 0x93, KUNPCKWD 0x4b, KORTESTW 0x98, LDMXCSR 0xae;
    // 66 0F.
    1 1: PMINUB 0xda, PMAXUB 0xde, PADDD 0xfe, PADDQ 0xd4, PSUBD 0xfa, PSUBQ 0xfb, PAND 0xdb, POR 0xeb, PXOR 0xef, PMULUDQ 0xf4, PCMPEQD 0x76,
        PCMPGTD 0x66, PSHUFD 0x70, SHIFT_W 0x71, SHIFT_D 0x72, PMADDWD 0xf5, SHIFT_Q 0x73, MOVD 0x6e partial, MOVD_OUT 0x7e partial,
        CVTPD2PS 0x5a, CVTTPD2DQ 0xe6, CVTTPS2QQ 0x7a partial, CVTTPS2UQQ 0x78 partial, KUNPCKBW 0x4b, KMOVB_TO_GPR 0x93;
    // F3 0F.
    2 1: CVTTPS2DQ 0x5b, CVTDQ2PD 0xe6 partial, CVTUDQ2PD 0x7a partial;
    // F2 0F.
    3 1: CVTUDQ2PS 0x7a, KMOVD_FROM_GPR 0x92, KMOVD_TO_GPR 0x93, MOVDQU8_STORE 0x7f;
    // 66 0F38.
    1 2: PSHUFB 0x00, TESTPS 0x0e, PABSD 0x1e, CVTPH2PS 0x13 partial, PMOVSXBD 0x21 partial, PMOVSXWD 0x23 partial, PMOVSXDQ 0x25 partial, PMULDQ 0x28, PCMPEQQ 0x29, MASKMOVPS 0x2c,
        MASKMOVPD 0x2d, MASKMOVPS_STORE 0x2e, MASKMOVPD_STORE 0x2f, PMOVZXBD 0x31 partial, PMOVZXWD 0x33 partial, PMOVZXDQ 0x35 partial, PERMD 0x36,
        PCMPGTQ 0x37, PMINSD 0x39, PMINUD 0x3b, PMAXSD 0x3d, PMAXUD 0x3f, PMULLD 0x40, PLZCNTD 0x44, PSRLVD 0x45,
        PSRAVD 0x46, PSLLVD 0x47, RSQRT14PS 0x4e, PBROADCASTD 0x58 partial, PBROADCASTQ 0x59 partial, PBLENDMD 0x64,
        PERMI2D 0x76, PBROADCASTD_FROM_GPR 0x7c, PERMT2D 0x7e, PGATHERDD 0x90 partial, PGATHERQD 0x91 partial,
        FMADD132PS 0x98, PSCATTERDD 0xa0 partial, PSCATTERQD 0xa1 partial, FMADD213PS 0xa8, FNMADD213PS 0xac,
        FMADD231PS 0xb8, PTESTMD 0x27, SCALEFPS 0x2c, PDPBUSD 0x50, POPCNTD 0x55, PERMB 0x8d, PBLENDMB 0x66, SHLX 0xf7;
    // F3 0F38.
    2 2: PMOVDB 0x31 partial, PMOVDW 0x33 partial, PTESTNMD 0x27, SARX 0xf7;
    // F2 0F38.
    3 2: PDEP 0xf5, SHRX 0xf7;
    // 66 0F3A.
    1 3: PERMQ 0x00, PBLENDD 0x02, ROUNDPS 0x08, ROUNDPD 0x09, PEXTRB 0x14 partial, PEXTRW 0x15 partial, PEXTRD 0x16 partial,
        CVTPS2PH 0x1d partial, PCMPUB 0x3e, PCMPUD 0x1e, PCMPD 0x1f, KSHIFTRW 0x30, INSERTI128 0x38 partial, EXTRACTI128 0x39 partial,
        INSERTI64X4 0x3a partial, EXTRACTI64X4 0x3b partial, BLENDVPS 0x4a, BLENDVPD 0x4b, RANGEPS 0x50, PTERNLOGD 0x25, FPCLASSPS 0x66;
    // F2 0F3A.
    3 3: RORX 0xf0;
}
