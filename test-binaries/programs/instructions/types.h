// PTX's types: what their bits mean, and which of their values are worth trying.
#pragma once

#include "../check.h"

#include <algorithm>
#include <cmath>
#include <string>

using Wide = __int128;
using Real = long double;
using Values = std::vector<u64>;

inline u64 ones(int count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }
inline u64 bit(u64 value, int place) { return value >> place & 1; }
inline u64 random_bits(u32 &seed) { return seed += 2, u64(scramble(seed)) << 32 | scramble(seed + 1); }

struct Type {
    std::string name;
    int bits;
    bool is_signed = false;
    // For floating-point types.
    int exponent_bits = 0, fraction_bits = 0;
    // Elements in a packed type, each of `bits` bits.
    int count = 1;
    // If set, the only values to try.
    Values only = {};

    bool is_float() const { return exponent_bits; }
    int width() const { return bits * count; }
    Type pair() const { return {name + "x2", bits, is_signed, exponent_bits, fraction_bits, 2}; }

    Wide least() const { return is_signed ? -(Wide(1) << (bits - 1)) : 0; }
    Wide most() const { return ones(bits - is_signed); }
    Wide integer(u64 value) const { return Wide(value & ones(bits)) + (bit(value, bits - 1) ? 2 * least() : 0); }
    Wide saturate(Wide value) const { return std::clamp(value, least(), most()); }

    u64 sign() const { return 1ull << (bits - 1); }
    int bias() const { return ones(exponent_bits - 1); }
    // e4m3 has no infinity, and spends only its last code on a NaN.
    bool has_infinity() const { return exponent_bits != 4; }
    u64 infinity() const { return ones(exponent_bits) << fraction_bits; }
    u64 largest() const { return has_infinity() ? infinity() - 1 : sign() - 2; }
    Real least_normal() const { return ldexpl(1, 1 - bias()); }
    u64 power_of_two(int exponent) const { return u64(exponent + bias()) << fraction_bits; }

    Real real(u64 value, bool flush = false) const {
        u64 magnitude = value & (sign() - 1), fraction = value & ones(fraction_bits);
        int exponent = magnitude >> fraction_bits;
        Real size = magnitude > largest() ? (magnitude == infinity() ? INFINITY : NAN)
                    : exponent ? ldexpl(fraction + (1ull << fraction_bits), exponent - bias() - fraction_bits)
                    : flush    ? 0
                               : ldexpl(fraction, 1 - bias() - fraction_bits);
        return value & sign() ? -size : size;
    }

    // A few dozen values, for instructions that try every pair of them.
    Values edges() const {
        if (!only.empty()) return only;
        Values values;
        if (is_float()) {
            u64 unit = 1ull << fraction_bits, one = power_of_two(0);
            for (u64 value : {0ull,
                              1ull,
                              unit - 1,
                              unit,
                              unit + 1,
                              power_of_two(-bias() / 2),
                              power_of_two(-fraction_bits - 1),
                              one - unit,
                              one - 1,
                              one,
                              one + 1,
                              one + unit / 2,
                              one + unit + unit / 4,
                              one + unit + unit / 2,
                              one - 2 * unit + unit / 3,
                              power_of_two(fraction_bits + 1),
                              largest(),
                              infinity(),
                              infinity() + 1,
                              sign() - 1})
                values.insert(values.end(), {value, value | sign()});
        } else {
            u64 half = 1ull << bits / 2;
            for (u64 value : {1ull, 2ull, 3ull, 7ull, 10ull, 127ull, 128ull, 255ull, 0x800000ull, half / 2, half - 1,
                              half, half + 1, sign() / 2, sign() - 1, 0x5aa5c33c807f01feull})
                values.insert(values.end(), {value, -value});
            values.insert(values.end(), {0, sign()});
        }
        return packed(values);
    }

    // Values at and around the ties of every narrower format, at the magnitudes where some format or integer ends.
    Values ties() const {
        if (!only.empty()) return only;
        Values values = Type{name, bits, is_signed, exponent_bits, fraction_bits}.edges();
        auto add_around_ties = [&](u64 power, int below) {
            Values offsets = {0, ones(below)};
            for (int kept : {0, 2, 3, 7, 10, 23, 52})
                if (u64 tie = kept < below ? 1ull << (below - kept - 1) : 0)
                    offsets.insert(offsets.end(),
                                   {tie, tie + 1, tie - 1, 3 * tie & ones(below), (1ull << below) - tie});
            for (u64 offset : offsets)
                values.insert(values.end(), {power + offset, is_float() ? power + offset + sign() : -(power + offset)});
        };
        for (int exponent : {-150, -149, -134, -127, -126, -25, -24, -17, -15, -14, -10, -7, -1, 0,  1,  3,   6,  7,
                             8,    11,   14,   15,   16,   22,  24,  30,  31,  32,  51,  53, 62, 63, 64, 127, 128}) {
            if (!is_float() && exponent >= 0 && exponent < bits) add_around_ties(1ull << exponent, exponent);
            if (is_float() && std::abs(exponent) <= bias()) add_around_ties(power_of_two(exponent), fraction_bits);
        }
        return packed(values);
    }

    // Floating-point values are mostly of like size, so that sums of them round and cancel.
    u64 random(u32 &seed) const {
        if (!only.empty()) return only[random_bits(seed) % only.size()];
        u64 all = 0;
        for (int element = 0; element < count; element++) {
            u64 value = random_bits(seed), choice = random_bits(seed);
            if (is_float() && choice % 4) value = (value & ~infinity()) | power_of_two(choice / 4 % 7 - 3);
            if (!is_float() && choice % 2) value >>= 64 - bits + choice / 2 % bits;
            all |= (value & ones(bits)) << element * bits;
        }
        return all;
    }

    Values packed(const Values &values) const {
        return tabulate(values.size(), [&](u32 i) {
            return (values[i] & ones(bits)) |
                   (count > 1 ? (values[(i * 7 + 3) % values.size()] & ones(bits)) << bits : 0);
        });
    }
};

inline Type limited_to(Values values) { return {"u32", 32, false, 0, 0, 1, values}; }

const Type U8{"u8", 8}, U16{"u16", 16}, U32{"u32", 32}, U64{"u64", 64}, B16{"b16", 16}, B32{"b32", 32}, B64{"b64", 64};
const Type S8{"s8", 8, true}, S16{"s16", 16, true}, S32{"s32", 32, true}, S64{"s64", 64, true};
const Type F16{"f16", 16, true, 5, 10}, BF16{"bf16", 16, true, 8, 7}, F32{"f32", 32, true, 8, 23},
    F64{"f64", 64, true, 11, 52};
const Type E4M3{"e4m3", 8, true, 4, 3}, E5M2{"e5m2", 8, true, 5, 2}, TF32{"tf32", 19, true, 8, 10};
const Type PRED{"pred", 1, false, 0, 0, 1, {0, 1}};
const Type SHIFT =
    limited_to({0, 1, 5, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 255, 256, 257, 0x80000001, 0xffffffff});
const Type POSITION = limited_to({0, 1, 5, 8, 16, 24, 30, 31, 32, 33, 60, 63, 64, 65, 128, 255});
const std::vector<Type> integers = {U16, S16, U32, S32, U64, S64};
