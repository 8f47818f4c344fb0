// Logic, shifts, bit fields and permutations. Most references build their result a bit at a time.
#pragma once

#include "form.h"

template <class Bit> u64 from_bits(int count, Bit bit_at) {
    u64 value = 0;
    for (int i = 0; i < count; i++) value |= u64(bool(bit_at(i))) << i;
    return value;
}

CASE(bits_logic) {
    for (const Type &type : {PRED, B16, B32, B64}) {
        simple("and." + type.name, type, {type, type}, [](Operands x) { return x.a & x.b; });
        simple("or." + type.name, type, {type, type}, [](Operands x) { return x.a | x.b; });
        simple("xor." + type.name, type, {type, type}, [](Operands x) { return x.a ^ x.b; });
        simple("not." + type.name, type, {type}, [](Operands x) { return ~x.a; });
        if (type.bits > 1) simple("cnot." + type.name, type, {type}, [](Operands x) { return x.a == 0; });
    }
    for (u32 table : {0x00, 0x01, 0x1e, 0x33, 0x6a, 0x80, 0x96, 0xaa, 0xb8, 0xca, 0xd2, 0xe8, 0xea, 0xfe, 0xff})
        form("lop3.b32 d, a, b, c, " + std::to_string(table) + ";", B32, {B32, B32, B32}, [=](Operands x) {
            return from_bits(32, [&](int i) { return bit(table, 4 * bit(x.a, i) + 2 * bit(x.b, i) + bit(x.c, i)); });
        });
}

CASE(bits_shifts) {
    for (const Type &type : {B16, B32, B64})
        simple("shl." + type.name, type, {type, SHIFT}, [](Operands x) { return x.b < 64 ? x.a << x.b : 0; });
    for (const Type &type : integers)
        simple("shr." + type.name, type, {type, SHIFT},
               [=](Operands x) { return type.integer(x.a) >> std::min(x.b, 64ull); });
    for (bool clamps : {false, true}) {
        std::string mode = clamps ? ".clamp" : ".wrap";
        auto count = [=](u64 n) { return int(clamps ? std::min(n, 32ull) : n % 32); };
        simple("shf.l" + mode + ".b32", B32, {B32, B32, SHIFT},
               [=](Operands x) { return (x.b << 32 | x.a) << count(x.c) >> 32; });
        simple("shf.r" + mode + ".b32", B32, {B32, B32, SHIFT},
               [=](Operands x) { return (x.b << 32 | x.a) >> count(x.c); });
        simple("bmsk" + mode + ".b32", B32, {SHIFT, SHIFT}, [=](Operands x) { return ones(count(x.b)) << count(x.a); });
        for (const Type &type : {U32, S32})
            simple("szext" + mode + "." + type.name, type, {type, SHIFT},
                   [=](Operands x) { return count(x.b) ? Type{"", count(x.b), type.is_signed}.integer(x.a) : 0; });
    }
}

inline int highest_bit(u64 value) { return value ? 1 + highest_bit(value >> 1) : -1; }

CASE(bits_counts) {
    for (const Type &type : {B32, B64}) {
        int top = type.bits - 1;
        simple("popc." + type.name, U32, {type}, [](Operands x) { return __builtin_popcountll(x.a); });
        simple("clz." + type.name, U32, {type}, [=](Operands x) { return top - highest_bit(x.a); });
        simple("brev." + type.name, type, {type},
               [=](Operands x) { return from_bits(top + 1, [&](int i) { return bit(x.a, top - i); }); });
    }
    for (const Type &type : {U32, S32, U64, S64}) {
        auto found = [=](Operands x) { return highest_bit(type.integer(x.a) < 0 ? ~type.integer(x.a) : x.a); };
        simple("bfind." + type.name, U32, {type}, found);
        simple("bfind.shiftamt." + type.name, U32, {type},
               [=](Operands x) { return found(x) < 0 ? -1 : type.bits - 1 - found(x); });
    }
    Type base = limited_to({0, 1, 7, 16, 30, 31}),
         offset = limited_to({0, 1, 2, 5, 32, 33, 0xffffffff, 0xfffffffe, 0xffffffe0});
    simple("fns.b32", U32, {B32, base, offset}, [](Operands x) {
        int wanted = s32(x.c), place = x.b;
        if (wanted == 0) return bit(x.a, place) ? place : -1;
        for (int seen = 0; place >= 0 && place < 32; place += wanted > 0 ? 1 : -1)
            if ((seen += bit(x.a, place)) == abs(wanted)) return place;
        return -1;
    });
}

CASE(bits_fields) {
    for (const Type &type : {U32, S32, U64, S64})
        simple("bfe." + type.name, type, {type, POSITION, POSITION}, [=](Operands x) {
            int top = type.bits - 1, start = x.b, length = x.c;
            bool sign = type.is_signed && length && bit(x.a, std::min(start + length - 1, top));
            return from_bits(top + 1,
                             [&](int i) { return i < length && start + i <= top ? bit(x.a, start + i) : sign; });
        });
    for (const Type &type : {B32, B64})
        simple("bfi." + type.name, type, {type, type, POSITION, POSITION}, [=](Operands x) {
            return from_bits(type.bits,
                             [&](u64 i) { return i >= x.c && i < x.c + x.e ? bit(x.a, i - x.c) : bit(x.b, i); });
        });
}

CASE(bits_permutations) {
    auto permute = [](Operands x, u32 selectors) {
        return from_bits(32, [&](int i) {
            u32 selector = selectors >> i / 8 * 4;
            return bit(x.b << 32 | x.a, selector % 8 * 8 + (selector & 8 ? 7 : i % 8));
        });
    };
    form("prmt.b32 d, a, c, b;", B32, {B32, B32, B32}, [=](Operands x) { return permute({x.a, x.c}, x.b); });
    const std::pair<std::string, std::array<u32, 4>> modes[] = {
        {"f4e", {0x3210, 0x4321, 0x5432, 0x6543}}, {"b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
        {"rc8", {0x0000, 0x1111, 0x2222, 0x3333}}, {"ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
        {"ecr", {0x0000, 0x1110, 0x2210, 0x3210}}, {"rc16", {0x1010, 0x3232, 0x1010, 0x3232}}};
    for (auto &mode : modes)
        simple("prmt.b32." + mode.first, B32, {B32, B32, B32},
               [&](Operands x) { return permute(x, mode.second[x.c % 4]); });

    form("mov.b32 d, {a, b};", B32, {B16, B16}, [](Operands x) { return x.b << 16 | x.a; });
    form("mov.b64 d, {a, b};", B64, {B32, B32}, [](Operands x) { return x.b << 32 | x.a; });
    form("mov.b64 d, {a, b, c, e};", B64, {B16, B16, B16, B16},
         [](Operands x) { return x.e << 48 | x.c << 32 | x.b << 16 | x.a; });
    form("mov.b64 {_, d}, a;", B32, {B64}, [](Operands x) { return x.a >> 32; });
    form(".reg .b16 t<3>; mov.b64 {t0, t1, d, t2}, a;", B16, {B64}, [](Operands x) { return x.a >> 32; });
}
