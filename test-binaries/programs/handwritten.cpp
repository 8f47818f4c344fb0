// PTX as compilers other than nvcc write it, and PTX that is wrong, given to the driver as text.
#include "capture.h"
#include "ptx.h"

// A kernel that runs `body` and stores %result for each thread. %t is the thread's number.
static std::string module(const std::string &body, const std::string &before = "", const std::string &attributes = "") {
    return ptx_header() + before + "\n.visible .entry test(.param .u64 .ptr .align 1 out, .param .u32 number) " +
           attributes + R"( {
        .reg .b32 %t, %result, %r<8>; .reg .b64 %out, %d<8>; .reg .pred %p<4>;
        ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %out, %t, 4, %out;
        )" +
           body + "\nst.u32 [%out], %result;\nret;\n}\n";
}

#define EXPECT_RESULTS(text, ...)                                                                                      \
    do {                                                                                                               \
        Ptx ptx(text);                                                                                                 \
        if (ptx.status) fail("%s", ptx.log);                                                                           \
        Array<u32> out(64, 0xee);                                                                                      \
        OK(ptx.launch(1, 64, out.pointer, 12345));                                                                     \
        EXPECT_EACH(out, __VA_ARGS__);                                                                                 \
    } while (0)

CASE(pointer_parameters_with_no_space) { EXPECT_RESULTS(module("add.u32 %result, %t, 1;"), i + 1); }

// NVIDIA's compiler refuses accents even in a comment.
CASE(windows_line_endings_and_comments) {
    std::string text;
    for (char c : (on_softwarp() ? "// café\n/* a\n * b */\n" : "/* a\n * b */\n") +
                      module("add.u32 /* x; */ %result, %t, 0b11U; // ret;"))
        text += c == '\n' ? "\r\n" : std::string(1, c);
    EXPECT_RESULTS(text, i + 3);
}

CASE(old_and_new_isa_versions) {
    const std::string kernel = R"(.visible .entry test(.param .u64 out, .param .u32 number) {
        .reg .b32 t; .reg .b64 a; ld.param.u64 a, [out]; mov.u32 t, %tid.x; mad.wide.u32 a, t, 4, a; st.global.u32 [a], t; })";
    EXPECT_RESULTS(ptx_header(30, "6.0") + kernel, i);
    EXPECT_RESULTS(ptx_header(75, "9.0") + kernel, i);
}

CASE(indirect_calls_and_branches) {
    const char *functions = R"(
        .func (.param .b32 y) twice(.param .b32 x) { .reg .b32 v; ld.param.b32 v, [x]; add.u32 v, v, v; st.param.b32 [y], v; ret; }
        .func (.param .b32 y) square(.param .b32 x) { .reg .b32 v; ld.param.b32 v, [x]; mul.lo.u32 v, v, v; st.param.b32 [y], v; ret; }
        .global .align 8 .u64 table[2] = {twice, square};)";
    EXPECT_RESULTS(module(R"(
        and.b32 %r0, %t, 1; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 8, %d0; ld.global.u64 %d1, [%d0];
        { .param .b32 x; .param .b32 y;
          shape: .callprototype (.param .b32 _) _ (.param .b32 _);
          targets: .calltargets twice, square;
          st.param.b32 [x], %t; call (y), %d1, (x), shape; ld.param.b32 %r1, [y];
          st.param.b32 [x], %r1; call (y), %d1, (x), targets; ld.param.b32 %result, [y]; }
        rem.u32 %r0, %t, 3;
        ways: .branchtargets two, one, none;
        brx.idx %r0, ways;
        two: add.u32 %result, %result, 1;
        one: add.u32 %result, %result, 1;
        none:)",
                          functions),
                   (i & 1 ? i * i * i * i : 4 * i) + 2 - i % 3);
}

CASE(launch_directives_are_obeyed) {
    const char *body = "mov.u32 %result, %ntid.x;";
    EXPECT_RESULTS(module(body, "", ".maxnreg 32 .reqntid 64, 1, 1"), 64);
    EXPECT_RESULTS(module(body, "", ".maxntid 128 .minnctapersm 2"), 64);
    Array<u32> out(256);
    EXPECT_STATUS(Ptx(module(body, "", ".reqntid 64")).launch(1, 32, out.pointer, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(Ptx(module(body, "", ".maxntid 64")).launch(1, 65, out.pointer, 0), CUDA_ERROR_INVALID_VALUE);
}

CASE(debug_directives) {
    const char *after = R"(.file 1 "a;b{.cu"
        .section .debug_str { name: .b8 102, 0 })";
    EXPECT_RESULTS(module(R"(.loc 1 10 3
        .pragma "nounroll";
        .loc 1 20 5, function_name name, inlined_at 1 10 3
        mov.u32 %result, %t;)") +
                       after,
                   i);
}

CASE(huge_register_range_and_inner_scopes) {
    EXPECT_RESULTS(module(R"(.reg .b32 %many<150000>; mov.u32 %many149999, %t; mov.u32 %r1, 100;
        { .reg .b32 %r1; mov.u32 %r1, 5; { .reg .b64 %r1; mov.u64 %r1, 9; } add.u32 %many149999, %many149999, %r1; }
        { again: bra.uni over; bra again; over: } { over: }
        add.u32 %result, %many149999, %r1;)"),
                   i + 105);
}

CASE(variables_without_initialisers_are_zero) {
    for (int load = 0; load < 3; load++)
        EXPECT_RESULTS(module(R"(mov.u64 %d0, values; mad.wide.u32 %d0, %t, 4, %d0; atom.global.exch.b32 %r0, [%d0], -1;
            ld.const.u32 %r1, [partly+12]; ld.const.u32 %r2, [partly+4]; add.u32 %r0, %r0, %r1; add.u32 %result, %r0, %r2;)",
                              ".global .align 4 .b8 values[256]; .const .u32 partly[4] = {1, 2};"),
                       2);
}

CASE(generic_addresses_of_every_space) {
    EXPECT_RESULTS(module(R"(.local .u32 mine; .shared .u32 ours[64];
        cvta.const.u64 %d0, fixed; ld.u32 %r0, [%d0];
        mov.u64 %d1, number; cvta.param.u64 %d1, %d1; ld.u32 %r1, [%d1];
        cvta.local.u64 %d2, mine; st.u32 [%d2], %t; ld.local.u32 %r2, [mine];
        cvta.shared.u64 %d3, ours; mad.wide.u32 %d3, %t, 4, %d3; st.u32 [%d3], %t; cvta.to.shared.u64 %d3, %d3; ld.shared.u32 %r3, [%d3];
        add.u32 %r0, %r0, %r1; add.u32 %r2, %r2, %r3; add.u32 %result, %r0, %r2;)",
                          ".const .u32 fixed = 100000;"),
                   112345 + 2 * i);
}

CASE(shared_addresses_wrap_in_32_bits) {
    EXPECT_RESULTS(module(R"(.shared .u32 ours[64]; mov.u32 %r0, ours; mad.lo.u32 %r0, %t, 4, %r0;
        sub.u32 %r1, %r0, 40000; st.shared.u32 [%r1+40000], %t;
        add.u32 %r1, %r0, 40000; ld.shared.u32 %result, [%r1+-40000];)"),
                   i);
}

CASE(rare_forms_of_load) {
    EXPECT_RESULTS(
        module(R"(ld.global.v2.b32 {%r0, %r1}, [pair]; ldu.global.u32 %r2, [pair+4]; ld.weak.global.u32 %r3, [pair];
        ld.relaxed.gpu.global.L1::no_allocate.u32 %r4, [pair]; ld.global.cv.L2::128B.u32 %r5, [pair+4];
        mad.lo.u32 %r0, %r0, 10, %r1; mad.lo.u32 %r0, %r0, 10, %r2; mad.lo.u32 %r0, %r0, 10, %r3;
        mad.lo.u32 %r0, %r0, 10, %r4; mad.lo.u32 %result, %r0, 10, %r5;)",
               ".global .align 8 .u32 pair[2] = {1, 2};"),
        122112);
}

CASE(call_parameters_aligned_to_16) {
    const char *function = R"(.func (.param .align 16 .b8 y[16]) rotate(.param .b8 pad, .param .align 16 .b8 x[16]) {
        .reg .b32 v<4>; ld.param.v4.b32 {v0, v1, v2, v3}, [x]; st.param.v4.b32 [y], {v1, v2, v3, v0}; ret; })";
    EXPECT_RESULTS(module(R"({ .param .b8 pad; .param .align 16 .b8 x[16]; .param .align 16 .b8 y[16];
        st.param.b8 [pad], %t; mov.u32 %r0, 7; st.param.v4.b32 [x], {%t, %r0, %r0, %r0}; call.uni (y), rotate, (pad, x);
        ld.param.v2.b32 {%r1, %r2}, [y+8]; mul.lo.u32 %result, %r1, %r2; })",
                          function),
                   7 * i);
}

CASE(one_vote_copied_into_both_arms) {
    EXPECT_RESULTS(module(R"(and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; and.b32 %r0, %t, 2; setp.ne.u32 %p1, %r0, 0;
        @%p0 bra even; vote.sync.ballot.b32 %result, %p1, -1; bra done;
        even: vote.sync.ballot.b32 %result, %p1, -1; not.b32 %result, %result;
        done:)"),
                   i & 1 ? 0xcccccccc : 0x33333333);
}

CASE(rounding_modes_and_flushing_in_one_kernel) {
    EXPECT_RESULTS(module(R"(.reg .f32 %f<6>; cvt.rn.f32.u32 %f0, %t; add.rn.f32 %f0, %f0, 0f3f800000; mov.b32 %f5, %t;
        add.rp.f32 %f1, %f0, 0f00000001; add.rp.ftz.f32 %f2, %f0, 0f00000001; sub.rm.f32 %f3, %f0, 0f00000001;
        add.rn.f32 %f4, %f0, 0f00000001; mul.rn.ftz.f32 %f0, %f5, 0f40000000; mul.rn.f32 %f5, %f5, 0f40000000;
        mov.b32 %r0, %f0; mov.b32 %r1, %f1; mov.b32 %r2, %f2; mov.b32 %r3, %f3; mov.b32 %r4, %f4; mov.b32 %r5, %f5;
        sub.u32 %r1, %r1, %r2; sub.u32 %r3, %r4, %r3; sub.u32 %r2, %r2, %r4;
        mad.lo.u32 %r0, %r0, 10, %r1; mad.lo.u32 %r0, %r0, 10, %r2; mad.lo.u32 %r0, %r0, 10, %r3; mad.lo.u32 %result, %r0, 1000, %r5;)"),
                   101000 + 2 * i);
}

CASE(special_registers) {
    EXPECT_RESULTS(module(R"(mov.u32 %r0, %lanemask_lt; mov.u32 %r1, %lanemask_ge; mov.u32 %r2, %lanemask_eq;
        mov.u32 %r3, %lanemask_le; mov.u32 %r4, %lanemask_gt; xor.b32 %r0, %r0, %r1; xor.b32 %r3, %r3, %r4; and.b32 %r0, %r0, %r3;
        mov.u32 %r5, %smid; mov.u32 %r6, %nsmid; setp.lt.u32 %p0, %r5, %r6; mov.u32 %r5, %dynamic_smem_size;
        add.u32 %r0, %r0, %r5; add.u32 %r0, %r0, WARP_SZ; add.u32 %r0, %r0, %r2; add.u32 %r0, %r0, %r4; selp.u32 %result, %r0, 0, %p0;)"),
                   31 + (~0u << i % 32));
}

CASE(malformed_ptx_is_explained_in_the_log) {
    const std::string good = module("mov.u32 %result, 1;");
    const std::string texts[] = {".version 8.0 but then nonsense",
                                 good.substr(0, good.size() - 10),
                                 module("mov.u32 %result, %missing;"),
                                 module("add.u32 %result, %t;"),
                                 module("bra nowhere;"),
                                 module("", ".global .u32 x[2] = {1, 2, 3};")};
    for (const std::string &text : texts)
        capture(STDERR_FILENO, [&] {
            Ptx ptx(text);
            if (ptx.status != CUDA_ERROR_INVALID_PTX || !ptx.log[0])
                fail("status %d and log '%s' for\n%s", ptx.status, ptx.log, text.c_str());
        });
    EXPECT_RESULTS(good, 1);
}

CASE(unknown_instruction_is_named) {
    std::string text = module("\nfrobnicate.u32 %result, %t;");
    int line = 1;
    for (char c : text.substr(0, text.find("frobnicate"))) line += c == '\n';
    Array<u32> out(1);
    std::string message =
        capture(STDERR_FILENO, [&] { EXPECT_STATUS(Ptx(text).launch(1, 1, out.pointer, 0), CUDA_ERROR_INVALID_PTX); });
    expect_one_message(message, {"test", "line " + std::to_string(line), "frobnicate.u32 %result, %t"});
}

CASE(isa_from_the_future) {
    capture(STDERR_FILENO,
            [] { EXPECT_STATUS(Ptx(ptx_header(80, "99.0")).launch(1, 1), CUDA_ERROR_UNSUPPORTED_PTX_VERSION); });
}
