// The scalar and SIMD video instructions. They have too many combinations of modifiers, so a fixed sample is tried.
#pragma once

#include "compare.h"

struct Sampler {
    u32 seed = 0;
    u32 below(u32 count) { return random_bits(seed) % count; }
    const Type &type() { return below(2) ? S32 : U32; }
    std::string pick(std::vector<std::string> choices) { return choices[below(choices.size())]; }
    std::string part() { return pick({"", "", "", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"}); }
};

inline int part_bits(const std::string &part) { return part.empty() ? 32 : part[1] == 'b' ? 8 : 16; }
inline int part_start(const std::string &part) { return part.empty() ? 0 : part_bits(part) * (part[2] - '0'); }
inline Wide part_of(u64 value, const Type &type, const std::string &part) {
    return Type{"", part_bits(part), type.is_signed}.integer(value >> part_start(part));
}

// `name` is an operation without its `v`, or a comparison.
inline Wide video_operation(const std::string &name, Wide a, Wide b) {
    for (auto &[comparison, outcomes] : ordered_comparisons)
        if (name == comparison) return bool(outcome(a, b) & outcomes);
    if (name == "avrg") return (a + b + (a + b >= 0)) >> 1;
    if (name == "absdiff") return a < b ? b - a : a - b;
    if (name == "shl") return a * (Wide(1) << b);
    if (name == "shr") return a >> b;
    return name == "add" ? a + b : name == "sub" ? a - b : name == "min" ? std::min(a, b) : std::max(a, b);
}

CASE(video_scalar) {
    Sampler s;
    for (std::string name : {"add", "sub", "absdiff", "min", "max", "shl", "shr", "lt", "ne"})
        for (int sample = 0; sample < 9; sample++) {
            bool shifts = name[1] == 'h', compares = name.size() == 2, saturates = !compares && s.below(2),
                 clamps = s.below(2);
            const Type &to = compares ? U32 : s.type(), &first = s.type(), &second = shifts ? U32 : s.type();
            std::string from_a = s.part(), from_b = s.part(), types = "." + first.name + "." + second.name;
            std::string then = sample % 3 == 1 ? s.pick({"add", "min", "max"}) : "",
                        into = sample % 3 == 2 ? s.pick({".b0", ".b2", ".h0", ".h1"}) : "";
            std::string text = compares ? "vset" + types + "." + name : "v" + name + "." + to.name + types;
            text += std::string(saturates ? ".sat" : "") +
                    (!shifts  ? ""
                     : clamps ? ".clamp"
                              : ".wrap") +
                    (then.empty() ? "" : "." + then);
            text += " d" + into + ", a" + from_a + ", b" + from_b + (sample % 3 ? ", c;" : ";");
            form(text, U32, {U32, shifts && from_b.empty() ? SHIFT : U32, U32}, [&](Operands x) -> Want {
                Wide a = part_of(x.a, first, from_a), b = part_of(x.b, second, from_b);
                if (shifts) b = clamps ? std::min(b, Wide(32)) : b % 32;
                Wide result = video_operation(name, a, b);
                // The ISA gives intermediate results 33 or 34 bits, and does not say what becomes of larger ones.
                bool orders = then == "min" || then == "max";
                if ((saturates || orders) && Type{"", saturates ? 34 : 33, true}.saturate(result) != result)
                    return unspecified;
                if (saturates) result = Type{"", part_bits(into), to.is_signed}.saturate(result);
                if (!then.empty()) return video_operation(then, result, to.integer(x.c));
                u64 field = ones(part_bits(into)) << part_start(into);
                return (u64(result) << part_start(into) & field) | (x.c & ~field);
            });
        }
}

CASE(video_multiply_add) {
    Sampler s;
    for (int sample = 0; sample < 24; sample++) {
        const Type &first = s.type(), &second = s.type();
        bool plus_one = sample % 4 == 1, negates_product = sample % 4 == 2, negates_c = sample % 4 == 3,
             saturates = s.below(2);
        const Type &to = first.is_signed || second.is_signed || negates_product || negates_c ? S32 : U32;
        std::string from_a = s.part(), from_b = s.part(), scale = s.pick({"", ".shr7", ".shr15"});
        std::string text = "vmad." + to.name + "." + first.name + "." + second.name + (plus_one ? ".po" : "") +
                           (saturates ? ".sat" : "") + scale;
        text += (negates_product ? " d, -a" : " d, a") + from_a + ", b" + from_b + (negates_c ? ", -c;" : ", c;");
        form(text, U32, {U32, U32, U32}, [&](Operands x) -> Want {
            Wide total = part_of(x.a, first, from_a) * part_of(x.b, second, from_b) * (negates_product ? -1 : 1);
            total += to.integer(x.c) * (negates_c ? -1 : 1) + plus_one;
            total >>= scale.empty() ? 0 : scale == ".shr7" ? 7 : 15;
            // The ISA's pseudocode cuts the total to 64 bits first.
            if (saturates && S64.saturate(total) != total) return unspecified;
            return saturates ? to.saturate(total) : total;
        });
    }
}

CASE(video_simd) {
    Sampler s;
    for (int count : {2, 4})
        for (std::string name : {"add", "sub", "avrg", "absdiff", "min", "max", "ge", "eq"})
            for (int sample = 0; sample < 5; sample++) {
                bool compares = name.size() == 2, accumulates = sample == 2, saturates = !compares && sample % 2,
                     plain = sample < 2;
                const Type &to = compares ? U32 : s.type(), &first = s.type(), &second = s.type();
                // The ISA's text and pseudocode disagree on what vset leaves outside its mask.
                int bits = 32 / count,
                    mask = plain || (compares && !accumulates) ? ones(count) : 1 + s.below(ones(count)), from_a[4],
                    from_b[4];
                std::string unit = count == 2 ? ".h" : ".b", into = unit, a = unit, b = unit,
                            types = "." + first.name + "." + second.name;
                for (int i = count - 1; i >= 0; i--) {
                    a += '0' + (from_a[i] = plain ? i : s.below(2 * count));
                    b += '0' + (from_b[i] = plain ? count + i : s.below(2 * count));
                    if (bit(mask, i)) into += '0' + i;
                }
                std::string text = compares ? "vset" + std::to_string(count) + types + "." + name
                                            : "v" + name + std::to_string(count) + "." + to.name + types;
                text += std::string(saturates     ? ".sat"
                                    : accumulates ? ".add"
                                                  : "") +
                        (plain ? " d, a, b, c;" : " d" + into + ", a" + a + ", b" + b + ", c;");
                form(text, U32, {U32, U32, U32}, [&](Operands x) {
                    auto element = [&](const Type &type, int index) {
                        return Type{"", bits, type.is_signed}.integer((x.b << 32 | x.a) >> index * bits);
                    };
                    u64 d = x.c;
                    for (int i = 0; i < count; i++) {
                        Wide result = video_operation(name, element(first, from_a[i]), element(second, from_b[i]));
                        if (saturates) result = Type{"", bits, to.is_signed}.saturate(result);
                        u64 field = ones(bits) << i * bits;
                        if (bit(mask, i))
                            d = accumulates ? d + result : (d & ~field) | (u64(result) << i * bits & field);
                    }
                    return d;
                });
            }
}
