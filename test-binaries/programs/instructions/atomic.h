// What each atomic stores and gives, and how narrow loads and stores widen and cut their values.
#pragma once

#include "floating.h"

// Memory holds `a` at first. The result is what it holds afterwards, spoilt if `atom` did not give `a`.
// With no reference, it is a floating-point sum.
inline void atomic_forms(const std::string &operation, const Type &type, Reference reference, int target = 80) {
    for (std::string space : {".global", ".shared"}) {
        std::string address = space == ".global" ? "[cell]" : "[slot]", bits = ".b" + std::to_string(type.width());
        std::string before = "st" + space + bits + " " + address + ", a; ",
                    after = "ld" + space + bits + " d, " + address + ";";
        std::string rest = space + "." + operation + "." + type.name + " ";
        // Only on global memory does an f32 sum flush denormals.
        Reference here = reference
                             ? reference
                             : float_reference(space + type.name == ".globalf32" ? ".ftz" : "", type, OPERATION(a + b));
        bool compares = operation == "cas";
        std::string atom = "atom.relaxed.gpu" + rest + "t, " + address + (compares ? ", b, c; " : ", b; ");
        form(".reg " + bits + " t; " + before + atom + after + " xor" + bits + " t, t, a; xor" + bits + " d, d, t;",
             type, std::vector<Type>(2 + compares, type), here, target);
        if (!compares && operation != "exch")
            form(before + "red" + rest + address + ", b; " + after, type, {type, type}, here, target);
    }
}

CASE(atomic_integers) {
    for (const Type &type : {U32, S32, U64, S64}) {
        if (type.name != "s64") atomic_forms("add", type, [](Operands x) { return x.a + x.b; });
        atomic_forms("min", type, [&](Operands x) { return std::min(type.integer(x.a), type.integer(x.b)); });
        atomic_forms("max", type, [&](Operands x) { return std::max(type.integer(x.a), type.integer(x.b)); });
    }
    atomic_forms("inc", U32, [](Operands x) { return x.a >= x.b ? 0 : x.a + 1; });
    atomic_forms("dec", U32, [](Operands x) { return x.a == 0 || x.a > x.b ? x.b : x.a - 1; });
    for (const Type &type : {B32, B64}) {
        atomic_forms("and", type, [](Operands x) { return x.a & x.b; });
        atomic_forms("or", type, [](Operands x) { return x.a | x.b; });
        atomic_forms("xor", type, [](Operands x) { return x.a ^ x.b; });
        atomic_forms("exch", type, [](Operands x) { return x.b; });
    }
    for (const Type &type : {B16, B32, B64})
        atomic_forms("cas", type, [](Operands x) { return x.a == x.b ? x.c : x.a; });
}

CASE(atomic_floats) {
    for (const Type &type : {F32, F64}) atomic_forms("add", type, nullptr);
    for (const Type &type : {F16, F16.pair()}) atomic_forms("add.noftz", type, nullptr);
    for (const Type &type : {BF16, BF16.pair()}) atomic_forms("add.noftz", type, nullptr, 90);
}

CASE(memory_widths) {
    for (const Type &type : {U8, S8, U16, S16, U32, S32})
        for (std::string space : {".global", ".shared"}) {
            std::string address = space == ".global" ? "[cell" : "[slot", access = space + "." + type.name + " ";
            std::string fill = "st" + space + ".b64 " + address + "], a; ";
            for (const Type &wider : {U32, U64})
                form(fill + "ld" + access + "d, " + address + "+4]; /* into " + wider.name + " */", wider, {U64},
                     [&](Operands x) { return type.integer(x.a >> 32); });
            form(fill + "st" + access + address + "+4], b; ld" + space + ".b64 d, " + address + "];", U64, {U64, U64},
                 [&](Operands x) { return (x.a & ~(ones(type.bits) << 32)) | (x.b & ones(type.bits)) << 32; });
        }
}
