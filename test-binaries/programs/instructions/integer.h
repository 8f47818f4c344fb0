// Integer arithmetic and carry chains.
#pragma once

#include "form.h"

using Formula = std::function<Want(Wide a, Wide b, Wide c)>;

// An instruction whose `count` operands and result all have one type, or whose result and addend are twice as wide.
inline void integer_form(const std::string &name, const Type &type, size_t count, Formula formula, int target = 80) {
    Type result = type;
    if (contains(name, ".wide")) result.bits *= 2;
    std::vector<Type> types = {type, type, result};
    types.resize(count, type);
    auto reference = [=](Operands x) { return formula(type.integer(x.a), type.integer(x.b), result.integer(x.c)); };
    simple(name + "." + type.name, result, types, each_element(type, type, reference), target);
}
#define FORMULA(...) [=](Wide a, Wide b, Wide c) -> Want { return __VA_ARGS__; }

// Products of two u64 need the whole unsigned range.
inline Wide product(Wide a, Wide b) { return (unsigned __int128)a * b; }

CASE(integer_add) {
    for (const Type &type : integers) {
        integer_form("add", type, 2, FORMULA(a + b));
        integer_form("sub", type, 2, FORMULA(a - b));
        integer_form("min", type, 2, FORMULA(std::min(a, b)));
        integer_form("max", type, 2, FORMULA(std::max(a, b)));
        integer_form("sad", type, 3, FORMULA(c + (a < b ? b - a : a - b)));
        if (!type.is_signed) continue;
        integer_form("neg", type, 1, FORMULA(-a));
        integer_form("abs", type, 1, FORMULA(a < 0 ? -a : a));
    }
    integer_form("add.sat", S32, 2, FORMULA(S32.saturate(a + b)));
    integer_form("sub.sat", S32, 2, FORMULA(S32.saturate(a - b)));
    for (const Type &type : {U16.pair(), S16.pair()}) {
        integer_form("add", type, 2, FORMULA(a + b), 90);
        integer_form("min", type, 2, FORMULA(std::min(a, b)), 90);
    }
    for (const Type &type : {S32, S16.pair()})
        integer_form("max.relu", type, 2, FORMULA(std::max({a, b, Wide(0)})), 90);
}

CASE(integer_multiply) {
    for (const Type &type : integers) {
        int bits = type.bits;
        integer_form("mul.lo", type, 2, FORMULA(product(a, b)));
        integer_form("mul.hi", type, 2, FORMULA(product(a, b) >> bits));
        integer_form("mad.lo", type, 3, FORMULA(u64(product(a, b)) + c));
        integer_form("mad.hi", type, 3, FORMULA((product(a, b) >> bits) + c));
        if (bits < 64) integer_form("mul.wide", type, 2, FORMULA(a * b));
        if (bits < 64) integer_form("mad.wide", type, 3, FORMULA(a * b + c));
    }
    integer_form("mad.hi.sat", S32, 3, FORMULA(S32.saturate((a * b >> 32) + c)));
    for (const Type &type : {U32, S32}) {
        auto times = [low = Type{"", 24, type.is_signed}](Wide a, Wide b) { return low.integer(a) * low.integer(b); };
        integer_form("mul24.lo", type, 2, FORMULA(times(a, b)));
        integer_form("mul24.hi", type, 2, FORMULA(times(a, b) >> 16));
        integer_form("mad24.lo", type, 3, FORMULA(times(a, b) + c));
        integer_form("mad24.hi", type, 3, FORMULA((times(a, b) >> 16) + c));
        if (type.is_signed) integer_form("mad24.hi.sat", type, 3, FORMULA(S32.saturate((times(a, b) >> 16) + c)));
    }
}

// Division by zero, and of the least value by -1, may give anything but must not raise a signal.
CASE(integer_divide) {
    for (const Type &type : integers) {
        auto defined = [=](Wide a, Wide b) { return b != 0 && a / b <= type.most(); };
        integer_form("div", type, 2, FORMULA(defined(a, b) ? Want(a / b) : unspecified));
        integer_form("rem", type, 2, FORMULA(defined(a, b) ? Want(a % b) : unspecified));
    }
}

CASE(integer_dot_products) {
    for (const Type &first : {U32, S32})
        for (const Type &second : {U32, S32}) {
            auto dot = [=](int count, int skipped) -> Reference {
                return [=](Operands x) {
                    Type from_a{"", 32 / count, first.is_signed}, from_b{"", 8, second.is_signed};
                    Wide total = x.c;
                    for (int i = 0; i < count; i++)
                        total += from_a.integer(x.a >> i * from_a.bits) * from_b.integer(x.b >> 8 * (skipped + i));
                    return total;
                };
            };
            std::string types = "." + first.name + "." + second.name;
            simple("dp4a" + types, U32, {U32, U32, U32}, dot(4, 0));
            simple("dp2a.lo" + types, U32, {U32, U32, U32}, dot(2, 0));
            simple("dp2a.hi" + types, U32, {U32, U32, U32}, dot(2, 2));
        }
}

// Each form sets the carry from `e`, runs the instruction, and gives either its result or the carry that it left.
CASE(integer_carry_chains) {
    for (const Type &type : {U32, S32, U64, S64})
        for (std::string name : {"add", "sub", "mad.lo", "mad.hi"})
            for (bool takes_carry : {false, true})
                for (bool shows_carry : {false, true}) {
                    bool subtracts = name == "sub";
                    std::string opcode = name.substr(0, 3) + (takes_carry ? "c" : "") + name.substr(3),
                                t = "." + type.name;
                    std::string text = "selp" + t + " d, 1, 0, e; " +
                                       (subtracts ? "sub.cc" + t + " d, 0, d; " : "add.cc" + t + " d, d, -1; ");
                    text += opcode + (shows_carry || !takes_carry ? ".cc" : "") + t +
                            (name.size() > 3 ? " d, a, b, c;" : " d, a, b;");
                    if (shows_carry) text += (subtracts ? " subc" : " addc") + t + " d, 0, 0;";
                    form(text, type, {type, type, type, PRED}, [=](Operands x) {
                        Wide carry = takes_carry && x.e, whole = product(type.integer(x.a), type.integer(x.b));
                        Wide part = u64(name == "mad.hi" ? whole >> type.bits : whole) & ones(type.bits);
                        Wide total = subtracts       ? Wide(x.a) - x.b - carry
                                     : name == "add" ? Wide(x.a) + x.b + carry
                                                     : part + x.c + carry;
                        return shows_carry ? total >> type.bits : total;
                    });
                }
}

// The ISA calls the flag a borrow after a subtraction, but nvcc's 128-bit division reads it with addc as its opposite.
CASE(integer_mixed_carry_chains) {
    for (const Type &type : {U32, U64}) {
        std::string t = "." + type.name;
        form("sub.cc" + t + " d, a, b; addc" + t + " d, 0, 0;", type, {type, type},
             [](Operands x) { return x.a >= x.b; });
        form("add.cc" + t + " d, a, b; subc" + t + " d, 0, 0;", type, {type, type},
             [&](Operands x) { return ((Wide(x.a) + x.b) >> type.bits) - 1; });
    }
}
