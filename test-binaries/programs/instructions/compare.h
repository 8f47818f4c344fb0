// Comparison and selection.
#pragma once

#include "rounding.h"

// Each comparison is true for some of these outcomes.
enum { less = 1, equal = 2, greater = 4, unordered = 8 };
using Comparisons = std::vector<std::pair<std::string, int>>;
const Comparisons ordered_comparisons = {{"eq", equal},        {"ne", less | greater}, {"lt", less},
                                         {"le", less | equal}, {"gt", greater},        {"ge", greater | equal}};

template <class Number> int outcome(Number a, Number b) {
    return a < b ? less : a == b ? equal : a > b ? greater : unordered;
}

inline int outcome(const Type &type, u64 a, u64 b, bool flush) {
    return type.is_float() ? outcome(type.real(a, flush), type.real(b, flush))
                           : outcome(type.integer(a), type.integer(b));
}

inline Comparisons comparisons_of(const Type &type) {
    Comparisons all = ordered_comparisons;
    if (!type.is_signed)
        all.insert(all.end(), {{"lo", less}, {"ls", less | equal}, {"hi", greater}, {"hs", greater | equal}});
    if (!type.is_float()) return all;
    for (auto &[name, outcomes] : ordered_comparisons) all.push_back({name + "u", outcomes | unordered});
    all.insert(all.end(), {{"num", less | equal | greater}, {"nan", unordered}});
    return all;
}

inline int target_to_compare(const Type &type) { return type.fraction_bits == 7 ? 90 : 80; }

CASE(compare_to_predicate) {
    for (const Type &type : {U16, S16, U32, S32, U64, S64, F16, BF16, F32, F64})
        for (auto &comparison : comparisons_of(type))
            for (const std::string &flush :
                 optional(".ftz", type.name == "f32" || (type.name == "f16" && comparison.first[0] == 'l')))
                simple(
                    "setp." + comparison.first + flush + "." + type.name, PRED, {type, type},
                    [&](Operands x) { return bool(outcome(type, x.a, x.b, !flush.empty()) & comparison.second); },
                    target_to_compare(type));

    // The second predicate is the opposite comparison, or for a packed type that of the upper halves.
    for (const Type &type : {S32, F32, F16.pair(), BF16.pair()})
        for (std::string logic : {"and", "or", "xor"})
            for (const std::string &negation : optional("!"))
                form(
                    ".reg .pred p, q; setp.le." + logic + "." + type.name + " p|q, a, b, " + negation +
                        "c; selp.b32 d, 1, 0, p; @q add.u32 d, d, 2;",
                    U32, {type, type, PRED},
                    [&](Operands x) {
                        bool c = x.c == negation.empty(), p = outcome(type, x.a, x.b, false) & (less | equal);
                        bool q = type.count == 1 ? !p : outcome(type, x.a >> 16, x.b >> 16, false) & (less | equal);
                        auto combine = [&](bool t) {
                            return logic == "and" ? t && c : logic == "or" ? t || c : t != c;
                        };
                        return combine(p) + 2 * combine(q);
                    },
                    target_to_compare(type));
}

CASE(compare_to_value) {
    const std::pair<Type, Type> conversions[] = {{U32, S16},
                                                 {S32, U64},
                                                 {F32, S32},
                                                 {U32, F32},
                                                 {F32, F32},
                                                 {S32, F64},
                                                 {F16, F16},
                                                 {F16, F32},
                                                 {U16, F16},
                                                 {S32, F16},
                                                 {BF16, F32},
                                                 {U32, BF16},
                                                 {F16.pair(), F16.pair()},
                                                 {U32, F16.pair()},
                                                 {BF16.pair(), BF16.pair()}};
    for (auto &[to, from] : conversions) {
        Type element = from.count == 2 && to.count == 1 ? U16 : to;
        u64 truth = to.is_float() ? to.power_of_two(0) : ~0ull;
        std::string types = "." + to.name + "." + from.name;
        int target = std::max(target_to_compare(to), target_to_compare(from));
        auto holds = [from = from](Operands x, int outcomes) {
            return bool(outcome(from, x.a, x.b, false) & outcomes);
        };
        simple("set.gt" + types, to, {from, from},
               each_element(element, from, [=](Operands x) { return holds(x, greater) ? truth : 0; }), target);
        if (from.count == 1)
            form(
                "set.ne.xor" + types + " d, a, b, !c;", to, {from, from, PRED},
                [=](Operands x) { return holds(x, less | greater) == x.c ? truth : 0; }, target);
    }
}

CASE(compare_and_select) {
    for (const Type &type : {B16, S32, U64, F32, F64}) {
        simple("selp." + type.name, type, {type, type, PRED}, [](Operands x) { return x.c ? x.a : x.b; });
        for (const Type &tested : {S32, F32})
            for (const std::string &flush : optional(".ftz", tested.is_float()))
                form("slct" + flush + "." + type.name + "." + tested.name + " d, b, c, a;", type, {tested, type, type},
                     [&](Operands x) {
                         return outcome(tested, x.a, 0, !flush.empty()) & (greater | equal) ? x.b : x.c;
                     });
    }
}
