// Floating-point arithmetic in every format.
#pragma once

#include "rounding.h"

// The operands are volatile so that the compiler repeats the operation in each rounding direction.
#define OPERATION(...) [](volatile Real a, volatile Real b, volatile Real c) -> Real { return __VA_ARGS__; }
using Operation = Real (*)(Real, Real, Real);

inline Reference float_reference(const std::string &modifiers, const Type &type, Operation operation) {
    return each_element(type, type, [=, m = Modifiers(modifiers)](Operands x) {
        Real a = type.real(x.a, m.flush), b = type.real(x.b, m.flush), c = type.real(x.c, m.flush);
        return encode(type, round_to_odd(m, [&] { return operation(a, b, c); }), m);
    });
}

inline void float_form(const std::string &name, const Type &type, size_t count, Operation operation, int target = 80) {
    simple(name + "." + type.name, type, std::vector<Type>(count, type), float_reference(name, type, operation),
           target);
}

inline void arithmetic_forms(const Type &type, const std::vector<std::string> &all_modifiers, int target = 80) {
    for (const std::string &modifiers : all_modifiers) {
        float_form("add" + modifiers, type, 2, OPERATION(a + b), target);
        float_form("sub" + modifiers, type, 2, OPERATION(a - b), target);
        float_form("mul" + modifiers, type, 2, OPERATION(a * b), target);
        if (contains(modifiers, ".r")) float_form("fma" + modifiers, type, 3, OPERATION(fmal(a, b, c)));
    }
}

CASE(float_arithmetic) {
    arithmetic_forms(F32, directions * optional(".ftz") * optional(".sat"));
    arithmetic_forms(F64, directions);
    for (const Type &type : {F32, F64}) {
        arithmetic_forms(type, {""});
        float_form("mad.rz", type, 3, OPERATION(fmal(a, b, c)));
        for (const std::string &modifiers : directions *optional(".ftz", type.bits == 32)) {
            float_form("div" + modifiers, type, 2, OPERATION(a / b));
            float_form("rcp" + modifiers, type, 1, OPERATION(1 / a));
            float_form("sqrt" + modifiers, type, 1, OPERATION(sqrtl(a)));
        }
    }
}

CASE(float_half_arithmetic) {
    for (const Type &type : {F16, F16.pair()}) {
        arithmetic_forms(type, {"", ".rn", ".rn.ftz", ".rn.sat", ".rn.ftz.sat"});
        for (const char *name : {"fma.rn.relu", "fma.rn.ftz.relu"}) float_form(name, type, 3, OPERATION(fmal(a, b, c)));
    }
    for (const Type &type : {BF16, BF16.pair()}) {
        arithmetic_forms(type, {".rn"}, 90);
        float_form("fma.rn.relu", type, 3, OPERATION(fmal(a, b, c)));
    }
}

CASE(float_signs_and_extremes) {
    for (const Type &type : {F16, F16.pair(), BF16, BF16.pair(), F32, F64}) {
        auto flushes = optional(".ftz", type.bits != 64 && type.fraction_bits != 7);
        for (const std::string &flush : flushes) {
            float_form("abs" + flush, type, 1, OPERATION(fabsl(a)));
            float_form("neg" + flush, type, 1, OPERATION(-a));
        }
        auto all_modifiers = flushes * optional(".NaN", type.bits != 64) * optional(".xorsign.abs", type.bits != 64);
        for (const std::string &name : std::vector<std::string>{"min", "max"} * all_modifiers) {
            Modifiers m(name);
            bool keeps_nan = contains(name, ".NaN"), xors = contains(name, ".xorsign"), largest = contains(name, "max");
            auto reference = [=](Operands x) {
                Real a = type.real(x.a, m.flush), b = type.real(x.b, m.flush),
                     sign = (x.a ^ x.b) & type.sign() ? -1 : 1;
                if (xors) a = fabsl(a), b = fabsl(b);
                bool a_is_less = a == b ? std::signbit(a) : a < b;
                Real chosen = std::isnan(a)          ? (keeps_nan ? a : b)
                              : std::isnan(b)        ? (keeps_nan ? b : a)
                              : a_is_less == largest ? b
                                                     : a;
                return encode(type, xors ? copysignl(chosen, sign) : chosen, m);
            };
            simple(name + "." + type.name, type, {type, type}, each_element(type, type, reference), xors ? 86 : 80);
        }
    }
    for (const Type &type : {F32, F64}) {
        float_form("copysign", type, 2, OPERATION(copysignl(b, a)));
        const std::pair<std::string, bool (*)(Real, Real)> tests[] = {
            {"finite", [](Real a, Real) { return bool(std::isfinite(a)); }},
            {"infinite", [](Real a, Real) { return bool(std::isinf(a)); }},
            {"number", [](Real a, Real) { return a == a; }},
            {"notanumber", [](Real a, Real) { return a != a; }},
            {"normal", [](Real a, Real least) { return std::isfinite(a) && (a == 0 || fabsl(a) >= least); }},
            {"subnormal", [](Real a, Real least) { return a != 0 && fabsl(a) < least; }}};
        for (auto &test : tests)
            simple("testp." + test.first + "." + type.name, PRED, {type},
                   [&](Operands x) { return test.second(type.real(x.a), type.least_normal()); });
    }
}

// The error that the ISA allows, given the operands, the exact result and its unit in the last place.
#define ERROR(...) [](Real a, Real b, Real exact, Real ulp) -> Real { return __VA_ARGS__; }

// Zeros, infinities and NaNs must give exact results.
inline void approximate(const std::string &name, const Type &type, size_t count, Operation operation,
                        Real (*error)(Real, Real, Real, Real), int target = 80) {
    Modifiers m(name);
    auto reference = [=](Operands x) {
        Real a = type.real(x.a, m.flush), b = type.real(x.b, m.flush), exact = operation(a, b, 0),
             least = type.least_normal();
        Want want = encode(type, exact, m);
        Real ulp = std::isfinite(exact) ? ldexpl(1, ilogbl(std::max(fabsl(exact), least)) - type.fraction_bits) : 0;
        Real allowed = std::max(error(a, b, fabsl(exact), ulp), ulp / 2), largest = type.real(type.largest());
        if (std::isinf(allowed) && std::isfinite(a)) return unspecified;
        if (a == 0 || !std::isfinite(a) || !std::isfinite(exact)) return want;
        return Want(want.bits, [=, &type](u64 d) {
            Real actual = type.real(d);
            if (m.flush && fabsl(actual) < least) return actual == 0 && fabsl(exact) - allowed < least;
            if (std::isinf(actual)) return actual * exact > 0 && fabsl(exact) + allowed > largest;
            return fabsl(actual - exact) <= allowed;
        });
    };
    simple(name + "." + type.name, type, std::vector<Type>(count, type), each_element(type, type, reference), target);
}

CASE(float_approximations) {
    for (const std::string &flush : optional(".ftz")) {
        auto wave_error = ERROR(fabsl(a) <= 2 * M_PI ? exp2l(-20.5) : fabsl(a) <= 100 * M_PI ? exp2l(-14.7) : INFINITY);
        approximate("sin.approx" + flush, F32, 1, OPERATION(sinl(a)), wave_error);
        approximate("cos.approx" + flush, F32, 1, OPERATION(cosl(a)), wave_error);
        approximate("rcp.approx" + flush, F32, 1, OPERATION(1 / a), ERROR(1.5 * ulp));
        approximate("sqrt.approx" + flush, F32, 1, OPERATION(sqrtl(a)), ERROR(exact * 0x1p-23));
        approximate("rsqrt.approx" + flush, F32, 1, OPERATION(1 / sqrtl(a)), ERROR(exact * exp2l(-22.9)));
        approximate("ex2.approx" + flush, F32, 1, OPERATION(exp2l(a)), ERROR(2.5 * ulp));
        approximate("lg2.approx" + flush, F32, 1, OPERATION(log2l(a)),
                    ERROR(std::isfinite(exact) ? std::max(exact, 1.L) * 0x1p-22 : 0));
        approximate("div.full" + flush, F32, 2, OPERATION(a / b), ERROR(2.5 * ulp));
        approximate("div.approx" + flush, F32, 2, OPERATION(a / (fabsl(b) > 0x1p126 ? b * INFINITY : b)),
                    ERROR(b != 0 && fabsl(b) < 0x1p-126 ? INFINITY : 2.5 * ulp));
    }
    approximate("tanh.approx", F32, 1, OPERATION(tanhl(a)), ERROR(exact * 0x1p-11));
    for (const Type &type : {F16, F16.pair()}) {
        approximate("tanh.approx", type, 1, OPERATION(tanhl(a)), ERROR(exp2l(-10.987)));
        approximate("ex2.approx", type, 1, OPERATION(exp2l(a)), ERROR(std::isfinite(exact) ? exact * exp2l(-9.9) : 0));
    }
    for (const Type &type : {BF16, BF16.pair()}) {
        approximate("tanh.approx", type, 1, OPERATION(tanhl(a)), ERROR(0x1p-8), 90);
        approximate("ex2.approx.ftz", type, 1, OPERATION(exp2l(a)), ERROR(std::isfinite(exact) ? exact * 0x1p-7 : 0),
                    90);
    }
    // The ISA states no error for these. The last two work on the upper word alone, which has 20 bits of fraction.
    approximate("rsqrt.approx", F64, 1, OPERATION(1 / sqrtl(a)), ERROR(2 * ulp));
    for (std::string name : {"rcp", "rsqrt"})
        simple(name + ".approx.ftz.f64", F64, {F64}, [=](Operands x) -> Want {
            Real a = F64.real(x.a & ~ones(32), true), exact = name == "rcp" ? 1 / a : 1 / sqrtl(a);
            if (std::isnan(exact)) return std::isnan(a) ? Want(0x7fffffff00000000) : any_nan(F64);
            u64 nearest = encode(F64, exact, Modifiers(".ftz")).bits & ~ones(32);
            if (exact == 0 || std::isinf(exact)) return nearest;
            return Want(nearest, [=](u64 d) { return u32(d) == 0 && llabs(s64(d - nearest)) <= 2ll << 32; });
        });
}
