// Runs one form of an instruction on many operands, and compares each result with a reference.
//
// A compiler treats operands differently by what it knows of them, so every form runs four ways: all operands differ
// by lane; only the first does; none does; and all but the first are constants.
#pragma once

#include "../capture.h"
#include "../ptx.h"
#include "answers.h"
#include "types.h"

#include <functional>

// The right result, and a test for any others that the ISA allows.
struct Want {
    u64 bits;
    std::function<bool(u64)> also;

    template <class Integer>
    Want(Integer bits, std::function<bool(u64)> also = nullptr) : bits(u64(bits)), also(also) {}
    bool allows(u64 actual, int width) const { return actual == (bits & ones(width)) || (also && also(actual)); }
};
const Want unspecified(0, [](u64) { return true; });

struct Operands {
    u64 a, b, c, e;
};
using Reference = std::function<Want(Operands)>;

// Applies a reference to each element of packed operands.
inline Reference each_element(const Type &to, const Type &from, Reference reference) {
    if (from.count == 1) return reference;
    return [=, bits = to.bits, step = from.bits](Operands x) {
        Want low = reference({x.a & ones(step), x.b & ones(step), x.c & ones(step)});
        Want high = reference({x.a >> step, x.b >> step, x.c >> step});
        Want both((low.bits & ones(bits)) | high.bits << bits);
        if (low.also || high.also)
            both.also = [=](u64 d) { return low.allows(d & ones(bits), bits) && high.allows(d >> bits, bits); };
        return both;
    };
}

// Whether the device can run PTX for this target. Softwarp takes any.
inline bool runs_target(int target) {
    cudaDeviceProp device;
    OK(cudaGetDeviceProperties(&device, 0));
    return on_softwarp() || 10 * device.major + device.minor >= target;
}

// In each group of 32 rows only the first operand changes.
inline std::vector<Operands> rows_for(const std::vector<Type> &types) {
    std::vector<Operands> rows;
    std::vector<Values> edges;
    for (const Type &type : types) edges.push_back(types.size() == 1 ? type.ties() : type.edges());
    u32 seed = 1;
    auto add_group = [&](auto operand) {
        Operands shared = {};
        for (size_t k = 1; k < types.size(); k++) (k == 1 ? shared.b : k == 2 ? shared.c : shared.e) = operand(k, 0);
        for (u32 lane = 0; lane < 32; lane++) shared.a = operand(0, lane), rows.push_back(shared);
    };
    size_t seconds = types.size() == 1 ? 1 : edges[1].size() * (types.size() > 2 ? 3 : 1);
    for (size_t second = 0; second < seconds; second++)
        for (size_t first = 0; first < edges[0].size(); first += 32)
            add_group([&](size_t k, u32 lane) {
                return edges[k][(k == 0 ? first + lane : k == 1 ? second : random_bits(seed)) % edges[k].size()];
            });
    for (int group = 0; group < 12; group++) add_group([&](size_t k, u32) { return types[k].random(seed); });
    return rows;
}

// The kernel for one form. `text` reads registers a, b, c and e and writes d; it may use memory at `cell` and `slot`.
struct FormKernel {
    std::string text;
    const Type &result;
    const std::vector<Type> &types;
    const std::vector<Operands> &rows;

    static std::string number(u64 value) { return std::to_string(value); }
    static std::string storage(const Type &type) {
        return type.bits == 1 ? "pred" : "b" + number(std::max(type.width(), 16));
    }

    // `source(k)` is the register that points to operand k, or nothing to make it the constant from row `row`.
    template <class Source> std::string section(int way, const char *load, Source source, u32 row = 0) const {
        std::string lines = "{\n.reg ." + storage(result) + " d;\n";
        for (size_t k = 0; k < types.size(); k++) {
            std::string name(1, "abce"[k]), type = storage(types[k]), target = type == "pred" ? "word" : name;
            std::string bits = type == "pred" ? "b32 " : type + " ";
            const u64 constants[] = {rows[row].a, rows[row].b, rows[row].c, rows[row].e};
            lines += ".reg ." + type + " " + name + ";\n";
            if (const char *pointer = source(k))
                lines += load + bits + target + ", [" + pointer + "+" + number(8 * k) + "];\n";
            else lines += "mov." + bits + target + ", " + number(constants[k]) + "U;\n";
            if (type == "pred") lines += "setp.ne.b32 " + name + ", word, 0;\n";
        }
        lines += "{ " + text + " }\nmad.wide.u32 place, row, 8, out;\n";
        std::string address = " [place+" + number(8 * way * rows.size()) + "], ";
        if (result.bits == 1) return lines + "selp.b32 word, 1, 0, d;\nst.global.b32" + address + "word;\n}\n";
        return lines + "st.global." + storage(result) + address + "d;\n}\n";
    }

    std::string write(int target, const std::vector<u32> &constant_groups) const {
        const char *find = "mad.wide.u32 own, row, 32, in;\n";
        auto own = [](size_t) { return "own"; };
        std::string lines =
            ptx_header(target) + R"(.visible .entry test(.param .u64 in_, .param .u64 out_, .param .u64 cells) {
            .reg .b32 lane, group, row, word, slot; .reg .b64 in, out, cell, own, first, place; .reg .pred skip;
            .shared .align 8 .b8 slots[256];
            ld.param.u64 in, [in_]; ld.param.u64 out, [out_]; ld.param.u64 cell, [cells];
            mov.u32 lane, %tid.x; mov.u32 group, %ctaid.x; mov.u32 slot, slots; mad.lo.u32 slot, lane, 8, slot;
            mad.lo.u32 row, group, 32, lane; mad.wide.u32 cell, row, 8, cell; mad.wide.u32 first, group, 1024, in;
        )";
        lines +=
            "mad.lo.u32 row, lane, " + number(rows.size() / 32) + ", group;\n" + find + section(0, "ld.global.", own);
        lines += std::string("mad.lo.u32 row, group, 32, lane;\n") + find;
        lines += section(1, "ld.global.", [](size_t k) { return k ? "first" : "own"; });
        for (u32 group : constant_groups) {
            std::string label = "past" + number(group);
            lines += "setp.ne.u32 skip, group, " + number(group) + ";\n@skip bra " + label + ";\n";
            lines += section(3, "ld.global.", [](size_t k) { return k ? nullptr : "own"; }, 32 * group) + label + ":\n";
        }
        lines += "setp.ne.u32 skip, lane, 0;\n@skip ret;\nshl.b32 row, group, 5;\nnext:\n";
        lines += find + section(2, "ld.global.nc.", own);
        return lines +
               "add.u32 row, row, 1;\nand.b32 word, row, 31;\nsetp.eq.u32 skip, word, 0;\n@!skip bra next;\nret;\n}\n";
    }
};

inline void form(const std::string &text, const Type &result, const std::vector<Type> &types, Reference reference,
                 int target = 80) {
    if (!runs_target(target)) return;
    std::vector<Operands> rows = rows_for(types);
    // Compilers rewrite integer operations with particular constants, so those get more of them.
    u32 groups = rows.size() / 32, constants = types.size() == 1                           ? 0
                                               : types.size() == 2 && !types[0].is_float() ? 24
                                                                                           : 4;
    std::vector<u32> constant_groups;
    for (u32 group = 0; group < groups; group++)
        if ((group + text.size()) * constants % groups < constants) constant_groups.push_back(group);

    Ptx ptx(FormKernel{text, result, types, rows}.write(target, constant_groups));
    Array<Operands> in(rows);
    Array<u64> out(4 * rows.size()), cells(rows.size());
    if (CUresult status = ptx.launch(groups, 32, in.pointer, out.pointer, cells.pointer))
        return fail("%s gave status %d: %s", text.c_str(), status, ptx.log);
    OK(cudaDeviceSynchronize());
    Values results = out.read();

    Answers answers(text);
    int width = std::max(result.width(), result.bits == 1 ? 1 : 16);
    for (u32 row = 0; row < rows.size(); row++) {
        const Operands &x = rows[row];
        Want want = reference(x);
        if (answers.settle({x.a, x.b, x.c, x.e}, results[row], want.allows(results[row], width), want.bits))
            want.also = nullptr;
        if (!want.also) answers.add_exact(results[row]);
        bool has_constants = std::binary_search(constant_groups.begin(), constant_groups.end(), row / 32);
        for (int way = 0; way < 3 + has_constants; way++) {
            const char *ways[] = {"varying", "mixed", "uniform", "constant"};
            u64 actual = results[way * rows.size() + row];
            if (!want.allows(actual, width))
                return fail("%s with %s operands a=%#llx b=%#llx c=%#llx e=%#llx gave %#llx, not %#llx", text.c_str(),
                            ways[way], x.a, x.b, x.c, x.e, actual, want.bits & ones(width));
        }
    }
    answers.finish();
}

// A form that is one instruction with its operands in the usual order.
inline void simple(const std::string &opcode, const Type &result, const std::vector<Type> &types, Reference reference,
                   int target = 80) {
    form(opcode + std::string(" d, a, b, c, e").substr(0, 2 + 3 * types.size()) + ";", result, types, reference,
         target);
}
