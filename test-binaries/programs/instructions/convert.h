// Conversions between every pair of types.
#pragma once

#include "rounding.h"

const std::vector<Type> all_integers = {U8, S8, U16, S16, U32, S32, U64, S64};

inline std::string conversion(const std::string &modifiers, const Type &to, const Type &from) {
    return "cvt" + modifiers + "." + to.name + "." + from.name;
}

// Before sm_90, bf16 converts only to and from f32, and only to nearest or towards zero.
inline int target_to_convert(const Type &to, const Type &from) {
    return to.name == "bf16" || from.name == "bf16" ? 90 : 80;
}

CASE(convert_integers) {
    for (const Type &to : all_integers)
        for (const Type &from : all_integers) {
            simple(conversion("", to, from), to, {from}, [&](Operands x) { return to.integer(from.integer(x.a)); });
            if (from.least() < to.least() || from.most() > to.most())
                simple(conversion(".sat", to, from), to, {from},
                       [&](Operands x) { return to.saturate(from.integer(x.a)); });
        }
    // Registers may be wider than the types.
    simple("cvt.s16.s8", U64, {U32}, [](Operands x) { return S8.integer(x.a); });
    simple("cvt.u16.s8", U32, {U64}, [](Operands x) { return u16(S8.integer(x.a)); });
    simple("cvt.s32.u32", U64, {U64}, [](Operands x) { return S32.integer(x.a); });

    for (int bits : {2, 4, 8, 16})
        for (bool is_signed : {false, true}) {
            Type to{(is_signed ? "s" : "u") + std::to_string(bits), bits, is_signed};
            auto part = [=](u64 value) { return u64(to.saturate(s32(value))) & ones(bits); };
            simple("cvt.pack.sat." + to.name + (bits == 16 ? ".s32" : ".s32.b32"), U32,
                   std::vector<Type>(bits == 16 ? 2 : 3, S32),
                   [=](Operands x) { return (x.c << bits | part(x.a)) << bits | part(x.b); });
        }
}

CASE(convert_integer_to_float) {
    for (const Type &to : {F16, BF16, F32, F64})
        for (const Type &from : to.name == "bf16" ? integers : all_integers)
            for (const std::string &modifiers : from.bits < 16 ? std::vector<std::string>{".rn"} : directions)
                simple(
                    conversion(modifiers, to, from), to, {from},
                    [&, m = Modifiers(modifiers)](Operands x) { return encode(to, from.integer(x.a), m); },
                    target_to_convert(to, from));
    simple("cvt.rn.sat.f32.s32", F32, {S32}, [](Operands x) { return s32(x.a) > 0 ? F32.power_of_two(0) : 0; });
}

CASE(convert_float_to_integer) {
    for (const Type &from : {F16, BF16, F32, F64})
        for (const Type &to : from.name == "bf16" ? integers : all_integers)
            for (const std::string &modifiers :
                 directions *std::vector<std::string>{"i"} * optional(".ftz", from.bits == 32 && to.bits > 16))
                simple(
                    conversion(modifiers, to, from), to, {from},
                    [&, m = Modifiers(modifiers)](Operands x) -> Wide {
                        Real value = from.real(x.a, m.flush);
                        if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? to.integer(to.sign()) : 0;
                        return to.saturate(m.round_to_integer(std::clamp(value, -0x1p70L, 0x1p70L)));
                    },
                    target_to_convert(to, from));
}

// In a conversion, `.ftz` applies to f32 alone.
inline Reference float_conversion(const std::string &modifiers, const Type &to, const Type &from) {
    Modifiers m(modifiers);
    bool flushes_operand = m.flush && from.bits == 32, to_integer = contains(modifiers + ".", "i.");
    m.flush &= to.bits == 32;
    return [=](Operands x) {
        Real value = from.real(x.a, flushes_operand);
        return encode(to, to_integer && std::isfinite(value) ? m.round_to_integer(value) : value, m);
    };
}

CASE(convert_floats) {
    for (const Type &to : {F16, BF16, F32, F64})
        for (const Type &from : {F16, BF16, F32, F64}) {
            std::vector<std::string> roundings = {""};
            if (to.name == from.name) roundings = {"", ".rni", ".rzi", ".rmi", ".rpi"};
            else if (to.bits <= from.bits) roundings = directions;
            int target = target_to_convert(to, from);
            for (const std::string &modifiers :
                 roundings *optional(".ftz", to.bits == 32 || from.bits == 32) * optional(".sat", target == 80))
                simple(conversion(modifiers, to, from), to, {from}, float_conversion(modifiers, to, from), target);
        }
}

// Converts `a` into the upper half of the result and `b` into the lower.
inline void pack_two(const std::string &modifiers, const Type &to, int target) {
    Reference both = each_element(to, F32.pair(), float_conversion(modifiers, to, F32));
    Type first = F32;
    first.only = F32.ties();
    Type second = limited_to({0xc0490fdb});
    simple(
        conversion(modifiers, to.pair(), F32), to.pair(), {first, second},
        [=](Operands x) { return both({x.a << 32 | x.b}); }, target);
    form(
        conversion(modifiers, to.pair(), F32) + " d, b, a;", to.pair(), {F32, F32},
        [=](Operands x) { return both({x.b << 32 | x.a}); }, target);
}

CASE(convert_narrow_floats) {
    for (const Type &to : {F16, BF16})
        for (const std::string &modifiers :
             std::vector<std::string>{".rn", ".rz"} * optional(".relu") * optional(".satfinite")) {
            if (modifiers.size() > 3)
                simple(conversion(modifiers, to, F32), to, {F32}, float_conversion(modifiers, to, F32));
            pack_two(modifiers, to, 80);
        }
    for (std::string modifiers : {".rna", ".rna.satfinite", ".rn", ".rz.relu"})
        form(
            conversion(modifiers, TF32, F32) + " d, a; shr.u32 d, d, 13;", U32, {F32},
            [&, convert = float_conversion(modifiers, TF32, F32)](Operands x) {
                // A NaN may keep its payload in the bits that are dropped here.
                return std::isnan(F32.real(x.a)) ? unspecified : convert(x);
            },
            contains(modifiers, ".rna") ? 80 : 90);
    for (const Type &small : {E4M3, E5M2})
        for (const std::string &relu : optional(".relu")) {
            std::string narrowing = ".rn.satfinite" + relu, widening = ".rn" + relu;
            pack_two(narrowing, small, 89);
            simple(conversion(narrowing, small.pair(), F16.pair()), small.pair(), {F16.pair()},
                   each_element(small, F16.pair(), float_conversion(narrowing, small, F16)), 89);
            Type every_code = small.pair();
            every_code.only = tabulate(256, [](u32 i) { return u64(i << 8 | (i * 5 + 1) % 256); });
            simple(conversion(widening, F16.pair(), small.pair()), F16.pair(), {every_code},
                   each_element(F16, small.pair(), float_conversion(widening, F16, small)), 89);
        }
}
