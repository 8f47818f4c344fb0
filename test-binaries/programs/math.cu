// CUDA's math functions stay within a few units in the last place of the host's long double ones.
#include "check.h"

#include <cmath>
#include <limits>

template <class T> std::vector<T> arguments(u32 salt) {
    using Limits = std::numeric_limits<T>;
    const T edges[] = {0,        1,  0.5, 2, 3, 88.5, 1e5, 1e22, Limits::denorm_min(), Limits::min(), Limits::max(),
                       INFINITY, NAN};
    return tabulate(1024, [&](u32 i) -> T {
        u32 edge = salt ? i / 26 : i % 26, bits = scramble(i + salt);
        if (i < 26 * 26 && (salt || i < 52)) return edges[edge / 2] * (edge % 2 ? -1 : 1);
        return ldexp(s32(bits) / 2147483647., i % 4 ? i % 7 : s32(scramble(bits) % 80) - 40);
    });
}

// The distance from the correctly rounded result, in units in the last place.
template <class T> long double error_of(T actual, long double exact) {
    T rounded = exact;
    if (actual == rounded) return actual == 0 && std::signbit(actual) != std::signbit(rounded) ? INFINITY : 0;
    if (std::isnan(actual) || std::isnan(rounded)) return std::isnan(actual) && std::isnan(rounded) ? 0 : INFINITY;
    if (std::isinf(rounded)) return INFINITY;
    using Limits = std::numeric_limits<T>;
    // Infinity is one step beyond the largest value.
    if (std::isinf(actual)) return 1 + error_of(std::copysign(Limits::max(), actual), exact);
    int exponent = fabsl(rounded) < Limits::min() ? Limits::min_exponent - 1 : ilogbl(rounded);
    return ldexpl(fabsl((long double)actual - rounded), Limits::digits - 1 - exponent);
}

template <class T, class Exact>
void check_function(void (*kernel)(const T *, const T *, T *), int allowed, Exact exact) {
    auto x = arguments<T>(0), y = arguments<T>(77777);
    for (u32 i = 52; i < 26 * 26; i += 3) x[i] = x[i % 26];
    Array<T> out(x.size());
    kernel<<<x.size() / 128, 128>>>(Array<T>(x), Array<T>(y), out);
    FINISH();
    auto results = out.read();
    for (u32 i = 0; i < x.size(); i++)
        if (error_of(results[i], exact(x[i], y[i])) > allowed)
            return fail("f%zu of %a, %a is %a, not %La", 8 * sizeof(T), x[i], y[i], results[i], exact(x[i], y[i]));
}

// The limits are in units in the last place, for float and for double.
#define FUNCTION(name, float_limit, double_limit, on_device, on_host)                                                  \
    template <class T> __global__ void run_##name(const T *xs, const T *ys, T *out) {                                  \
        [[maybe_unused]] T x = xs[global_index()], y = ys[global_index()];                                             \
        out[global_index()] = on_device;                                                                               \
    }                                                                                                                  \
    CASE(name) {                                                                                                       \
        auto exact = [](long double x, long double y) -> long double { return on_host; };                              \
        check_function(run_##name<float>, float_limit, exact);                                                         \
        check_function(run_##name<double>, double_limit, exact);                                                       \
    }
#define UNARY(name, float_limit, double_limit) FUNCTION(name, float_limit, double_limit, name(x), name##l(x))
#define BINARY(name, float_limit, double_limit) FUNCTION(name, float_limit, double_limit, name(x, y), name##l(x, y))

UNARY(sqrt, 0, 1)
UNARY(cbrt, 1, 1)
UNARY(exp, 2, 1)
UNARY(exp2, 2, 1)
UNARY(exp10, 2, 1)
UNARY(expm1, 1, 1)
UNARY(log, 1, 1)
UNARY(log2, 1, 1)
UNARY(log10, 2, 1)
UNARY(log1p, 1, 1)
UNARY(sin, 2, 2)
UNARY(cos, 2, 2)
UNARY(tan, 4, 2)
UNARY(asin, 2, 2)
UNARY(acos, 2, 2)
UNARY(atan, 2, 2)
UNARY(sinh, 3, 2)
UNARY(cosh, 2, 1)
UNARY(tanh, 2, 1)
UNARY(asinh, 3, 3)
UNARY(erf, 2, 2)
UNARY(erfc, 4, 5)
UNARY(tgamma, 5, 10)
UNARY(round, 0, 0)
UNARY(logb, 0, 0)
BINARY(pow, 4, 2)
BINARY(atan2, 3, 2)
BINARY(hypot, 3, 2)
BINARY(fmod, 0, 0)
BINARY(remainder, 0, 0)
FUNCTION(rsqrt, 2, 1, rsqrt(x), 1 / sqrtl(x)) FUNCTION(ldexp, 0, 0, ldexp(x, -140), ldexpl(x, -140))
