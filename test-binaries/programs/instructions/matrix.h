// mma, and the instructions that move its fragments. Elements are small whole numbers, so every sum is exact.
#pragma once

#include "rounding.h"
#include "warp.h"

using Place = std::pair<int, int>;

// One operand of an mma: the type of its elements, how many each lane has, and where element `i` of a lane belongs.
struct Fragment {
    Type type;
    int count;
    std::function<Place(int lane, int i)> place;

    int words() const { return count * type.bits / 32; }

    template <class Element> void append_to(Warp &warp, Element element) const {
        for (int lane = 0; lane < 32; lane++) {
            Registers packed(words());
            for (int i = 0; i < count; i++) {
                auto [row, column] = place(lane, i);
                int value = element(row, column);
                u64 bits = (type.is_float() ? encode(type, value, Modifiers("")).bits : value) & ones(type.bits);
                packed[i * type.bits / 32] |= bits << i * type.bits % 32;
                if (type.bits == 64) packed[2 * i + 1] = bits >> 32;
            }
            warp[lane].insert(warp[lane].end(), packed.begin(), packed.end());
        }
    }

    // The operand, in registers from `first` on. f64 needs wide registers, which `moves` fills or empties.
    std::string operand(const std::string &name, int first, std::string &moves) const {
        std::string list;
        for (int word = first; word < first + words(); word += type.bits == 64 ? 2 : 1) {
            std::string own = name + std::to_string(word), wide = "wide_" + own,
                        halves = "{" + own + ", " + name + std::to_string(word + 1) + "}";
            if (type.bits == 64)
                moves += "mov.b64 " + (name == "in" ? wide + ", " + halves : halves + ", " + wide) + "; ";
            list += (list.empty() ? "{" : ", ") + (type.bits == 64 ? wide : own);
        }
        return list + "}";
    }

    int sample(u32 key) const {
        return type.is_float() ? int(scramble(key) % 9) - 4 : type.integer(scramble(key)) / (type.bits == 32 ? 4 : 1);
    }
};

// Rows from `m` on belong to further products with matrices of their own, as do columns from 8 on.
inline void mma_form(const std::string &opcode, int m, int k, const Fragment &a, const Fragment &b, const Fragment &c,
                     const Fragment &d, int target) {
    auto from_a = [&](int row, int column) { return a.sample(row * 1000 + column); };
    auto from_b = [&](int row, int column) { return b.sample(~(row * 1000 + column)); };
    auto from_c = [&](int row, int column) { return c.sample(row * 77 + column); };
    Warp in(32), expected(32);
    a.append_to(in, from_a), b.append_to(in, from_b), c.append_to(in, from_c);
    d.append_to(expected, [&](int row, int column) {
        int total = from_c(row, column);
        for (int i = 0; i < k; i++) {
            int x = from_a(row, i), y = from_b(i, row / m * 8 + column);
            total += contains(opcode, ".xor") ? x ^ y : x * y;
        }
        return total;
    });
    std::string before = ".reg .b64 wide_in<32>, wide_out<32>; ", after, operands = " " + d.operand("out", 0, after);
    int first = 0;
    for (const Fragment *fragment : {&a, &b, &c})
        operands += ", " + fragment->operand("in", first, before), first += fragment->words();
    warp_form(before + "mma.sync.aligned." + opcode + operands + "; " + after, in, expected, target);
}

inline Fragment accumulator(const Type &type, int m) {
    return {type, m / 4, [](int lane, int i) { return Place(lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2); }};
}

// All shapes but one share this layout, in which a register holds neighbours along k.
inline void common_mma(int m, int k, const Type &first, const Type &second, const Type &sum,
                       const std::string &suffix = "", int target = 80) {
    int each = std::max(32 / first.bits, 1), halves = m / 8;
    auto along_k = [=](int lane, int i, int step) { return (step * 4 + lane % 4) * each + i % each; };
    Fragment a{first, m * k / 32, [=](int lane, int i) {
                   return Place(lane / 4 + i / each % halves * 8, along_k(lane, i, i / each / halves));
               }};
    Fragment b{second, k / 4, [=](int lane, int i) { return Place(along_k(lane, i, i / each), lane / 4); }};
    std::string shape = "m" + std::to_string(m) + "n8k" + std::to_string(k) + ".row.col.";
    mma_form(shape + sum.name + "." + first.name + "." + second.name + "." + sum.name + suffix, m, k, a, b,
             accumulator(sum, m), accumulator(sum, m), target);
}

CASE(matrix_products) {
    for (int k : {8, 16}) {
        for (const Type &sum : {F16, F32}) common_mma(16, k, F16, F16, sum);
        common_mma(16, k, BF16, BF16, F32);
        Type tf32 = F32;
        tf32.name = "tf32";
        common_mma(16, k / 2, tf32, tf32, F32);
    }
    common_mma(8, 4, F64, F64, F64);
    common_mma(16, 32, E4M3, E5M2, F32, "", 89);
    const Type u4{"u4", 4}, s4{"s4", 4, true}, b1{"b1", 1};
    for (auto [m, k] : {Place(8, 16), Place(16, 16), Place(16, 32)}) {
        common_mma(m, k, S8, S8, S32), common_mma(m, k, U8, S8, S32);
        common_mma(m, 2 * k, s4, u4, S32);
        common_mma(m, 8 * k, b1, b1, S32, ".xor.popc"), common_mma(m, 8 * k, b1, b1, S32, ".and.popc");
    }
}

// Volta's shape, in which a warp computes four products.
CASE(matrix_products_in_quads) {
    auto start = [](int lane) { return lane / 4 % 4 * 8 + lane / 16 * 4; };
    auto across = [=](int lane, int i) { return Place(start(lane) + lane % 4, i); };
    auto along = [=](int lane, int i) { return Place(start(lane) + i, lane % 4); };
    auto scattered = [=](int lane, int i) { return Place(start(lane) + (lane & 1) + (i & 2), (i & 5) + (lane & 2)); };
    for (std::string first : {"row", "col"})
        for (std::string second : {"row", "col"})
            for (int floats = 0; floats < 3; floats++) {
                Fragment a{F16, 4, [&](int lane, int i) { return first == "row" ? across(lane, i) : along(lane, i); }};
                Fragment b{F16, 4, [&](int lane, int i) {
                               Place place = second == "col" ? across(lane, i) : along(lane, i);
                               return Place(place.second, place.first);
                           }};
                Fragment narrow{F16, 8, across}, wide{F32, 8, scattered}, &d = floats ? wide : narrow,
                                                                          &c = floats == 2 ? wide : narrow;
                mma_form("m8n8k4." + first + "." + second + "." + d.type.name + ".f16.f16." + c.type.name, 8, 4, a, b,
                         c, d, 80);
            }
}

CASE(matrix_moves) {
    auto element = [](int row, int column) { return u16(scramble(row * 8 + column)); };
    // Lane n gives the address of row n, and the rows lie out of order.
    const std::string address =
        ".shared .align 16 .b8 rows[512]; .reg .b32 row, t; mov.u32 row, rows; xor.b32 t, lane, 13; mad.lo.u32 row, t, 16, row; ";
    Warp as_rows(32);
    Fragment{U16, 8, [](int lane, int i) { return Place(lane, i); }}.append_to(as_rows, element);
    auto fragments = [&](int count, bool transposed) {
        Warp warp(32);
        Fragment{U16, 2 * count,
                 [=](int lane, int i) {
                     int major = lane / 4, minor = lane % 4 * 2 + i % 2;
                     return transposed ? Place(i / 2 * 8 + minor, major) : Place(i / 2 * 8 + major, minor);
                 }}
            .append_to(warp, element);
        return warp;
    };
    for (const std::string &transposed : optional(".trans"))
        for (int count : {1, 2, 4}) {
            std::string unused, shape = ".sync.aligned.m8n8.x" + std::to_string(count) + transposed + ".shared.b16 ";
            Fragment registers{U32, count};
            warp_form(address + "st.shared.v4.b32 [row], {in0, in1, in2, in3}; bar.warp.sync -1; ldmatrix" + shape +
                          registers.operand("out", 0, unused) + ", [row];",
                      as_rows, fragments(count, !transposed.empty()));
            Warp stored = as_rows;
            std::fill(stored.begin() + 8 * count, stored.end(), Registers(4));
            warp_form(address + "st.shared.v2.b64 [row], {0, 0}; bar.warp.sync -1; stmatrix" + shape + "[row], " +
                          registers.operand("in", 0, unused) +
                          "; bar.warp.sync -1; ld.shared.v4.b32 {out0, out1, out2, out3}, [row];",
                      fragments(count, !transposed.empty()), stored, 90);
        }
    warp_form("movmatrix.sync.aligned.m8n8.trans.b16 out0, in0;", fragments(1, false), fragments(1, true));
}
