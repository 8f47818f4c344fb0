//! Statements that only compute.

use crate::generator::{Company, Context, Generator, Operands, text};
use crate::tree::Statement;

const INTEGER: &[&str] = &[
    "<add|sub>.s32 $R, #r, $r;",
    "<add|sub>.s32 $R, #r, $r;",
    "mov.b32 $R, $r;",
    "<mul.lo|mul.lo|mul.hi|mul24.lo|min|max>.<s32|u32> $R, #r, $r;",
    "<mad.lo|mad.lo|mad.hi|sad>.<s32|u32> $R, #r, $r, $r;",
    "<div|rem>.<s32|u32> $R, $r, <$r|#r|3|7|10|16|32|-5>;",
    "<and|or|xor|xor>.b32 $R, #r, $r;",
    "and.b32 $R, #r, <1|3|15|31|255|-2|-16|-32>;",
    "<shl.b32|shr.u32|shr.s32> $R, #r, <$n|$n|$r>;",
    "and.b32 %t0, #r, <31|63>; <shl.b32|shr.u32|shr.s32> $R, #r, %t0;",
    "<not.b32|neg.s32|abs.s32|popc.b32|clz.b32|brev.b32|bfind.u32|bfind.s32> $R, #r;",
    "shf.<l|r>.<wrap|clamp>.b32 $R, #r, #r, <$n|$r>;",
    "mov.b32 %t0, #r; shf.<l|r>.wrap.b32 $R, %t0, %t0, <$n|$r>;",
    "bfe.<u32|s32> $R, #r, $n, $n;",
    "bfi.b32 $R, #r, #r, $n, $n;",
    "prmt.b32 $R, #r, #r, $r;",
    "lop3.b32 $R, #r, #r, #r, <0x96|0xe8|0xca|0x1e>;",
    "selp.b32 $R, $r, $r, #p;",
    "add.sat.s32 $R, #r, $r;",
    "add.cc.u32 $R, #r, $r; addc.u32 $R, #r, $r;",
    "dp4a.<u32|s32>.<u32|s32> $R, #r, #r, #r;",
];

const WIDE: &[&str] = &[
    "<add|sub>.s64 $Q, #q, $q;",
    "<mul.lo|mul.hi|min|max>.<s64|u64> $Q, #q, $q;",
    "mul.wide.<s32|u32> $Q, #r, $r;",
    "mad.wide.<s32|u32> $Q, #r, $r, #q;",
    "<div|rem>.<s64|u64> $Q, #q, <$q|#q|3|1000|64|-7>;",
    "<and|or|xor>.b64 $Q, #q, $q;",
    "<shl.b64|shr.u64|shr.s64> $Q, #q, <$n|$n|$r>;",
    "and.b32 %t0, #r, 63; <shl.b64|shr.u64|shr.s64> $Q, #q, %t0;",
    "<not.b64|neg.s64|abs.s64|brev.b64> $Q, #q;",
    "<popc|clz>.b64 $R, #q;",
    "selp.b64 $Q, $q, $q, #p;",
    "<cvt.u64.u32|cvt.s64.s32> $Q, #r;",
    "add.s32 %t0, #r, <$r|2147483630|-20>; <cvt.u64.u32|cvt.s64.s32> $Q, %t0;",
    "cvt.u32.u64 $R, #q;",
    "dp4a.<u32|s32>.<u32|s32> $R, #r, #r, #r;",
    "and.b32 %t0, %r1, 0xff00; and.b32 %t1, %r1, <255|511>; shr.u32 %t2, %r1, $n; shl.b32 %t2, %t2, $n; add.s32 %t0, %t0, %t1; sub.s32 %t3, %r1, <%t1|%t2>; xor.b32 $R, %t0, %t3;",
    "mov.b64 $Q, {#r, #r};",
    "mov.b64 {%t0, %t1}, #q; mov.b64 {%t2, %t3}, #q; shl.b32 %t2, %t2, $n; add.s32 %t1, %t1, <%t2|#r>; mov.b64 $Q, {%t0, %t1};",
    "mov.b64 {$R, $R}, #q;",
];

const NARROW: &[&str] = &[
    "<add|sub|mul.lo|mul.hi|min|max|div|rem>.<s16|u16> $H, #h, $h;",
    "<and|or|xor>.b16 $H, #h, $h;",
    "<shl.b16|shr.u16|shr.s16> $H, #h, <$n|$r>;",
    "mul.wide.<s16|u16> $R, #h, $h;",
    "selp.b16 $H, $h, $h, #p;",
    "cvt<|.sat>.<u16|s16|u8|s8>.<u32|s32> $H, #r;",
    "cvt.<u32|s32>.<u16|s16|u8|s8> $R, <#h|#r>;",
    "mov.b32 $R, {#h, #h};",
    "mov.b32 {$H, $H}, #r;",
];

const FLOAT: &[&str] = &[
    "<add|sub|mul>.rn.f32 $F, #f, $f;",
    "fma.rn.f32 $F, #f, $f, $f;",
    "<add|sub|mul>.<rn|rz|rm|rp><|.ftz><|||.sat>.f32 $F, #f, $f;",
    "fma.<rn|rz|rm|rp><|.ftz><|||.sat>.f32 $F, #f, $f, $f;",
    "div.<rn|rn|rz|rm|rp|full|approx><|.ftz>.f32 $F, $f, #f;",
    "cvt.sat.f32.f32 %g0, #f; fma.rm<|.ftz>.f32 $F, %g0, <0f437c0000|0f3f800001|0f3e000000>, <0f4b400001|0f44000000|0f3f800000>;",
    "<rcp|sqrt>.<rn|approx>.ftz.f32 $F, #f;",
    "<sqrt|rcp>.<rn|rn|rz|rm|rp><|.ftz>.f32 $F, #f;",
    "<ex2|lg2|sin|rcp>.approx<|.ftz>.f32 $F, #f;",
    "<min|max><|.ftz><||.NaN>.f32 $F, #f, $f;",
    "<abs|neg><|.ftz>.f32 $F, #f;",
    "cvt.<rni|rzi|rmi|rpi><|.ftz>.f32.f32 $F, #f;",
    "selp.f32 $F, $f, $f, #p;",
    "cvt.rn.f16.f32 %e0, #f; cvt.rn.f16.f32 %e1, #f; <add.rn|mul.rn|min>.f16 %e0, %e0, %e1; cvt.f32.f16 $F, %e0;",
];

const DOUBLE: &[&str] = &[
    "<add|sub|mul|div>.<rn|rn|rn|rz|rm|rp>.f64 $D, #d, $d;",
    "fma.<rn|rn|rn|rz|rm|rp>.f64 $D, #d, $d, $d;",
    "<sqrt|rcp>.<rn|rz|rm|rp>.f64 $D, #d;",
    "<min|max>.f64 $D, #d, $d;",
    "<abs|neg>.f64 $D, #d;",
    "cvt.<rni|rzi|rmi|rpi>.f64.f64 $D, #d;",
    "selp.f64 $D, $d, $d, #p;",
];

const CONVERSIONS: &[&str] = &[
    "cvt.<rn|rn|rz|rm|rp>.f32.<s32 $F, #r|u32 $F, #r|s64 $F, #q|u64 $F, #q|s16 $F, #h|u16 $F, #h>;",
    "cvt.<rn|rn|rz|rm|rp>.f64.<s32 $D, #r|u32 $D, #r|s64 $D, #q|u64 $D, #q>;",
    "cvt.<rzi|rzi|rni|rmi|rpi><|.ftz>.<s32.f32 $R|u32.f32 $R|s64.f32 $Q|u64.f32 $Q|s16.f32 $H|u8.f32 $H>, #f;",
    "cvt.<rzi|rzi|rni|rmi|rpi>.<s32.f64 $R|u32.f64 $R|s64.f64 $Q|u64.f64 $Q>, #d;",
    "cvt.<rn|rz|rm|rp><|.ftz>.f32.f64 $F, #d;",
    "cvt<|.ftz>.f64.f32 $D, #f;",
    "cvt.<rn|rz|rm|rp>.f16.f32 %e0, #f; cvt.f32.f16 $F, %e0;",
    "cvt.f32.f16 $F, #h;",
    "mov.b32 $F, #r;",
    "mov.b64 $D, #q;",
];

/// Each sets the predicate `?`.
const TESTS: &[&str] = &[
    "setp.<lt|le|gt|ge|ne>.<s32|u32> ?, #r, $r;",
    "setp.<lt|le|gt|ge|ne>.<s32|u32> ?, #r, <0|1|3|16|20|32|50>;",
    "and.b32 %t0, #r, <1|1|3|4|7|32>; setp.<eq|ne>.s32 ?, %t0, 0;",
    "and.b32 %t0, #r, <1|1|3|4|7|32>; setp.<eq|ne>.s32 ?, %t0, 0;",
    "setp.<lt|le|gt|ge|eq|ne>.<s64 ?, #q, $q|u64 ?, #q, $q|s16 ?, #h, $h|u16 ?, #h, $h>;",
    "setp.<lt|le|gt|ge|eq|ne|ltu|geu|neu|equ|num|nan>.<f32 ?, #f, $f|ftz.f32 ?, #f, $f|f64 ?, #d, $d>;",
    "setp.<lt|ge>.<and|or|xor>.s32 ?, #r, $r, <|!>#p;",
    "<and|or|xor>.pred ?, #p, #p;",
    "<not|mov>.pred ?, #p;",
];

/// Tests on a thread's place, as kernels make them.
const PLACE_TESTS: &[&str] = &[
    "setp.<lt|ge|eq|ne>.<s32|u32> ?, <%x|%y|%thread|%global|%lane|%warp>, <0|1|2|5|16|32|37|64>;",
    "and.b32 %t0, <%r0|%r1|%c0>, <7|63|255>; setp.<lt|ge|le>.<s32|u32> ?, <%x|%thread|%global>, %t0;",
    "and.b32 %t0, <%c0|%c1>, 7; shr.u32 %t0, <%threads|128>, %t0; setp.lt.<s32|u32> ?, <%x|%thread>, %t0;",
];

impl Generator {
    /// Writes a uniform register only where the whole block does the same.
    fn compute(&mut self, context: &Context, templates: &[&str]) -> Option<Statement> {
        let operands = match self.rng.u32(..8) {
            0 | 1 if context.company == Company::Block => Operands::Uniform,
            0..3 => Operands::Regular,
            _ => Operands::Any,
        };
        let template = self.pick(templates).replace('?', "$P");
        let guard = if template.matches(';').count() == 1 && self.one_in(8) { "@<|!>#p " } else { "" };
        Some(vec![text(self.expand_with(operands, &format!("{guard}{template}")))])
    }

    pub fn integer_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, INTEGER)
    }

    pub fn wide_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, WIDE)
    }

    pub fn narrow_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, NARROW)
    }

    pub fn float_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, FLOAT)
    }

    pub fn double_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, DOUBLE)
    }

    pub fn conversion(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, CONVERSIONS)
    }

    pub fn predicate_operation(&mut self, context: &Context) -> Option<Statement> {
        self.compute(context, TESTS)
    }

    /// Lines that set `%k1`, equally across the block if `uniform`.
    pub fn condition(&mut self, uniform: bool) -> String {
        let (operands, templates) = match self.rng.u32(..4) {
            _ if uniform => (Operands::Uniform, TESTS),
            0 => (Operands::Any, PLACE_TESTS),
            1 => (Operands::Regular, TESTS),
            _ => (Operands::Any, TESTS),
        };
        let template = self.pick(templates).replace('?', "%k1");
        self.expand_with(operands, &template)
    }
}
