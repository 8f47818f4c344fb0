// Instructions whose result depends on the whole warp.
#pragma once

#include "bits.h"

#include <numeric>

using Registers = std::vector<u32>;
// One lane's registers after another's.
using Warp = std::vector<Registers>;

// Runs `text` in one warp. It reads the registers in0, in1... and writes out0, out1..., all of 32 bits.
inline void warp_form(const std::string &text, const Warp &in, const Warp &expected, int target = 80) {
    if (!runs_target(target)) return;
    size_t inputs = in[0].size(), outputs = expected[0].size();
    std::string lines = ptx_header(target) + R"(.visible .entry test(.param .u64 in_, .param .u64 out_) {
        .reg .b32 lane, in<32>, out<32>; .reg .b64 from, to; .reg .pred p;
        ld.param.u64 from, [in_]; ld.param.u64 to, [out_]; mov.u32 lane, %tid.x;
        mad.wide.u32 from, lane, 4, from; mad.wide.u32 to, lane, 4, to;
    )";
    for (size_t k = 0; k < inputs; k++)
        lines += "ld.u32 in" + std::to_string(k) + ", [from+" + std::to_string(128 * k) + "];\n";
    lines += text + "\n";
    for (size_t k = 0; k < outputs; k++)
        lines += "st.u32 [to+" + std::to_string(128 * k) + "], out" + std::to_string(k) + ";\n";
    Ptx ptx(lines + "ret;\n}\n");
    Array<u32> from(tabulate(32 * inputs, [&](u32 i) { return in[i % 32][i / 32]; })), to(32 * outputs);
    if (CUresult status = ptx.launch(1, 32, from.pointer, to.pointer))
        return fail("%s gave status %d: %s", text.c_str(), status, ptx.log);
    OK(cudaDeviceSynchronize());
    Registers results = to.read();
    for (u32 i = 0; i < results.size(); i++)
        if (results[i] != expected[i % 32][i / 32])
            return fail("%s gave lane %u out%u=%#x, not %#x", text.c_str(), i % 32, i / 32, results[i],
                        expected[i % 32][i / 32]);
}

CASE(warp_shuffles) {
    for (std::string mode : {"up", "down", "bfly", "idx"})
        for (u32 round = 0; round < 24; round++) {
            // Early rounds have constant operands; later ones vary them by lane, with junk in the unused bits.
            const u32 clamps[] = {31, 0, 0x181f, 0x1000}, distances[] = {1, 20, 35, 0xffffffff};
            bool constant = round < 16;
            Warp in = tabulate(32, [&](u32 lane) {
                u32 b = scramble(lane + 32 * round), c = round < 20 ? clamps[round % 4] : scramble(b);
                return Registers{scramble(lane), constant ? distances[round / 4] : b, c};
            });
            std::string operands =
                constant ? std::to_string(s32(in[0][1])) + ", " + std::to_string(in[0][2]) : "in1, in2";
            warp_form("shfl.sync." + mode + ".b32 out0|p, in0, " + operands + ", -1; selp.b32 out1, 1, 0, p;", in,
                      tabulate(32, [&](int lane) {
                          int b = in[lane][1] & 31, clamp = in[lane][2] & 31, segment = in[lane][2] >> 8 & 31,
                              bound = (lane & segment) | (clamp & ~segment);
                          int source = mode == "up"     ? lane - b
                                       : mode == "down" ? lane + b
                                       : mode == "bfly" ? lane ^ b
                                                        : (lane & segment) | (b & ~segment);
                          bool valid = mode == "up" ? source >= bound : source <= bound;
                          return Registers{in[valid ? source : lane][0], valid};
                      }));
        }
}

// `reference` takes a lane's value, its mask, and the values of the lanes in that mask.
inline void group_form(const std::string &text, std::function<u32(u32, u32, const Registers &)> reference,
                       int target = 80) {
    for (u32 round = 0; round < 6; round++) {
        u32 split = round < 2 ? 0 : round < 4 ? 0xffff : 0x80104223;
        Warp in = tabulate(32, [&](u32 lane) {
            u32 value = round == 0 ? 6 : round % 2 ? scramble(scramble(lane) % 5) : scramble(lane / 16 + 1);
            return Registers{value, bit(split, lane) ? split : ~split};
        });
        warp_form(text, in,
                  tabulate(32,
                           [&](u32 lane) {
                               Registers values;
                               for (u32 other = 0; other < 32; other++)
                                   if (bit(in[lane][1], other)) values.push_back(in[other][0]);
                               return Registers{reference(in[lane][0], in[lane][1], values)};
                           }),
                  target);
    }
}

// The members of `mask` whose values pass a test.
template <class Test> u32 members_where(u32 mask, const Registers &values, Test test) {
    size_t next = 0;
    return from_bits(32, [&](int lane) { return bit(mask, lane) && test(values[next++]); });
}

CASE(warp_votes_and_reductions) {
    auto negative = [](u32 mask, const Registers &values) {
        return members_where(mask, values, [](s32 v) { return v < 0; });
    };
    auto same = [](u32 own, u32 mask, const Registers &values) {
        return members_where(mask, values, [=](u32 v) { return v == own; });
    };
    const std::string test = "setp.lt.s32 p, in0, 0; ", show = " selp.b32 out0, 1, 0, p;";
#define GROUP(...) [=](u32 own, u32 mask, const Registers &values) -> u32 { return __VA_ARGS__; }
    group_form(test + "vote.sync.ballot.b32 out0, !p, in1;", GROUP(mask & ~negative(mask, values)));
    group_form(test + "vote.sync.all.pred p, p, in1;" + show, GROUP(negative(mask, values) == mask));
    group_form(test + "vote.sync.any.pred p, p, in1;" + show, GROUP(negative(mask, values) != 0));
    group_form(test + "vote.sync.uni.pred p, p, in1;" + show, GROUP(negative(mask, values) % mask == 0));
    group_form("match.any.sync.b32 out0, in0, in1;", GROUP(same(own, mask, values)));
    group_form(".reg .b64 t; mov.b64 t, {in1, in0}; match.any.sync.b64 out0, t, in1;", GROUP(same(own, mask, values)));
    group_form("match.all.sync.b32 out0, in0, in1;", GROUP(same(own, mask, values) == mask ? mask : 0));
    group_form("match.all.sync.b32 out1|p, in0, in1;" + show, GROUP(same(own, mask, values) == mask));
    // Which member is elected is unspecified, but exactly one is, and all learn its number.
    group_form(
        ".reg .pred q; elect.sync out1|p, in1; vote.sync.ballot.b32 out0, p, in1; shl.b32 out1, 1, out1; setp.eq.u32 p, out0, out1;" +
            show,
        GROUP(1), 90);

    const std::pair<std::string, u32 (*)(u32, u32)> reductions[] = {
        {"add.s32", [](u32 a, u32 b) { return a + b; }},
        {"and.b32", [](u32 a, u32 b) { return a & b; }},
        {"or.b32", [](u32 a, u32 b) { return a | b; }},
        {"xor.b32", [](u32 a, u32 b) { return a ^ b; }},
        {"min.u32", [](u32 a, u32 b) { return a < b ? a : b; }},
        {"max.u32", [](u32 a, u32 b) { return a > b ? a : b; }},
        {"min.s32", [](u32 a, u32 b) { return s32(a) < s32(b) ? a : b; }},
        {"max.s32", [](u32 a, u32 b) { return s32(a) > s32(b) ? a : b; }}};
    for (auto reduction : reductions)
        group_form("redux.sync." + reduction.first + " out0, in0, in1;",
                   GROUP(std::accumulate(values.begin() + 1, values.end(), values[0], reduction.second)));
}
