// Rounds a real number to any of PTX's floating-point formats, under an instruction's modifiers.
#pragma once

#include "form.h"

#include <cfenv>

// The modifiers are read from the instruction's own text.
struct Modifiers {
    bool down, up, to_zero, ties_away, flush, saturate, relu, finite;

    Modifiers(const std::string &text)
        : down(contains(text, ".rm")), up(contains(text, ".rp")), to_zero(contains(text, ".rz")),
          ties_away(contains(text, ".rna")), flush(contains(text, ".ftz")), saturate(contains(text + ".", ".sat.")),
          relu(contains(text, ".relu")), finite(contains(text, ".satfinite")) {}

    bool truncates(bool negative) const { return to_zero || (negative ? up : down); }

    Real round_to_integer(Real value) const {
        Real size = fabsl(value), whole = floorl(size), rest = size - whole;
        bool away = truncates(value < 0) ? false
                    : up || down         ? rest > 0
                    : rest == 0.5        ? ties_away || fmodl(whole, 2)
                                         : rest > 0.5;
        return copysignl(whole + away, value);
    }
};

// Evaluates an operation so that rounding its result again, to 62 bits or fewer, is the same as rounding once:
// an inexact result becomes whichever of its two neighbours is odd.
template <class Operation> Real round_to_odd(const Modifiers &modifiers, Operation operation) {
    fesetround(FE_DOWNWARD);
    volatile Real below = operation();
    fesetround(FE_UPWARD);
    volatile Real above = operation();
    fesetround(FE_TONEAREST);
    // An exact zero from cancellation is negative only when rounding down.
    if (below == above || std::isnan(below)) return modifiers.down ? below : above;
    return __uint128_t(ldexpl(fabsl(below), __LDBL_MANT_DIG__ - 1 - ilogbl(below))) & 1 ? below : above;
}

inline Want any_nan(const Type &type) {
    return Want(type.sign() - 1, [largest = type.largest(), infinity = type.infinity(), sign = type.sign()](u64 d) {
        return (d & (sign - 1)) > largest && (d & (sign - 1)) != infinity;
    });
}

inline Want either(u64 first, u64 second) {
    return Want(first, [=](u64 d) { return d == second; });
}

inline Want encode(const Type &type, Real value, const Modifiers &modifiers) {
    if (std::isnan(value)) return modifiers.saturate ? Want(0) : any_nan(type);
    u64 sign = std::signbit(value) ? type.sign() : 0, size = type.largest() + 1, unit = 1ull << type.fraction_bits;
    if (modifiers.saturate && value > 1) return type.power_of_two(0);
    if (fabsl(value) < ldexpl(4, type.bias())) {
        int exponent = ilogbl(std::max(fabsl(value), type.least_normal()));
        Real units = modifiers.round_to_integer(ldexpl(value, type.fraction_bits - exponent));
        size = (exponent + type.bias() - 1) * unit + u64(fabsl(units));
    }
    if (size > type.largest())
        size =
            modifiers.finite || (std::isfinite(value) && modifiers.truncates(sign)) ? type.largest() : type.infinity();
    if (modifiers.flush && size < unit) size = 0;
    // The ISA does not say whether a clamp changes a negative zero, nor whether flushing comes before rounding.
    if (sign && (modifiers.saturate || modifiers.relu)) return size ? Want(0) : either(0, sign);
    if (modifiers.flush && size == unit && fabsl(value) < type.least_normal()) return either(sign | size, sign);
    return sign | size;
}

const std::vector<std::string> directions = {".rn", ".rz", ".rm", ".rp"};

// Every way to follow one of `first` by one of `second`.
inline std::vector<std::string> operator*(const std::vector<std::string> &first,
                                          const std::vector<std::string> &second) {
    std::vector<std::string> all;
    for (const std::string &start : first)
        for (const std::string &end : second) all.push_back(start + end);
    return all;
}

inline std::vector<std::string> optional(const char *modifier, bool allowed = true) {
    return allowed ? std::vector<std::string>{"", modifier} : std::vector<std::string>{""};
}
