//! Kinds of PTX that other implementations have got wrong. The expected values follow the ISA's definitions.

use crate::machine::{HEADER, Machine, evaluate, module, run};
use ptx_jit::{Engine, FaultKind, Module, ir::Trap};

fn each_lane(value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..32).map(value).collect()
}

/// Runs each line's instructions on operands that the compiler cannot fold: `%r1` to `%r3`, and the first two in `%d1`.
fn check_table(rows: &[(&str, [u32; 3], u32)]) {
    for &(instructions, [a, b, c], expected) in rows {
        let body = format!(
            "ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%data]; mov.b64 %d1, {{%r1, %r2}}; {instructions}; st.global.u32 [%data], %r0;"
        );
        assert_eq!(run(&body, 1, &[0, a, b, c])[0], expected, "{instructions} of {a:#x}, {b:#x}, {c:#x}");
    }
}

#[test]
fn directives_are_accepted_and_obeyed() {
    let text = include_str!("directives.ptx");
    let expected = each_lane(|lane| 100 * (lane % 3) + [11, 25][lane as usize % 2]);
    for text in [text.to_string(), format!("\u{feff}{}\0", text.replace('\n', "\r\n"))] {
        assert_eq!(Machine::new().run(&[text], 32, &[0; 32]).unwrap(), expected);
    }
    let kernel = Module::new(vec![text.into()]).unwrap().kernel("test").unwrap();
    let info = kernel.info();
    assert_eq!((info.max_registers, info.required_block, info.target), (Some(32), Some([32, 2, 1]), 90));
}

#[test]
fn the_alignment_after_ptr_is_not_the_parameters() {
    let parameters =
        ".param .u8 a, .param .u64 .ptr .align 1 b, .param .u32 .ptr.global.align 64 c, .param .align 16 .b8 d[3]";
    let kernel = Module::new(vec![format!("{HEADER}.entry test({parameters}) .maxntid 8, 4 {{}}")])
        .unwrap()
        .kernel("test")
        .unwrap();
    let offsets: Vec<_> = kernel.info().parameters.iter().map(|parameter| parameter.offset).collect();
    assert_eq!((offsets, kernel.info().parameter_bytes, kernel.info().max_threads), (vec![0, 8, 16, 32], 35, Some(32)));
}

#[test]
fn huge_register_ranges_and_names_in_braces() {
    let body = ".reg .b32 %x<5000000>; mov.u32 %x4999999, 5; mov.u32 %r1, 7;
        { .reg .b32 %r<2>; mov.u32 %r1, 100; bra skip; add.u32 %x4999999, %x4999999, 1; skip: add.u32 %r2, %r1, 0; }
        { .reg .b32 %r1; mov.u32 %r1, 0; bra skip; trap; skip: }
        add.u32 %r0, %x4999999, %r1; add.u32 %r0, %r0, %r2;";
    assert_eq!(evaluate(body), 112);
}

#[test]
fn every_space_has_generic_pointers() {
    let declarations = ".global .u32 blank[4]; .const .u32 fixed[2] = {0, 20}; .extern .shared .b8 dynamic[];";
    let body = ".local .u32 own[2]; .shared .u32 common[2];
        st.local.u32 [own+4], 300; st.shared.u32 [common+4], 4000; st.shared.u32 [dynamic+4], 50000;
        cvta.global.u64 %d0, blank; cvta.const.u64 %d1, fixed; cvta.local.u64 %d2, own; cvta.shared.u64 %d3, common;
        cvta.shared.u64 %d4, dynamic; cvta.param.u64 %d5, data; ld.u64 %d6, [%d5];";
    let spaces = ["global", "const", "local", "shared", "param"];
    let mut body = body.to_string();
    for pointer in 0..6 {
        body += &format!("mov.u32 %r0, 0; ld.u32 %r1, [%d{pointer}+4];");
        for (bit, space) in spaces.iter().enumerate() {
            body += &format!("isspacep.{space} %p0, %d{pointer}; @%p0 or.b32 %r0, %r0, 1 << {bit};");
        }
        body += &format!("st.v2.u32 [%d6+8*{pointer}], {{%r1, %r0}};");
    }
    let mut machine = Machine::new();
    let upper_word = (machine.address() >> 32) as u32;
    let found = machine.run(&[module(declarations, &body)], 1, &[9; 12]).unwrap();
    assert_eq!(found, [0, 1, 20, 2, 300, 4, 4000, 8, 50000, 8, upper_word, 17]);
}

#[test]
fn a_shared_address_wraps_in_32_bits() {
    let body = ".shared .u32 cell; st.shared.u32 [cell], 42; mov.u32 %r1, cell; sub.u32 %r1, %r1, 8192;
        ld.shared.u32 %r0, [%r1+8192];";
    assert_eq!(evaluate(body), 42);
}

#[test]
fn unusual_loads_and_aligned_parameters() {
    assert_eq!(run("ld.b64 {%r0, %r1}, [%data]; st.b64 [%data], {%r1, %r0};", 1, &[1, 2, 3, 4]), [2, 1, 3, 4]);
    let swap = ".func (.param .align 16 .b8 out[16]) swap(.param .b32 pad, .param .align 16 .b8 in[16]) {
            .reg .b64 at, a, b; mov.b64 at, in; cvta.local.u64 at, at; ld.v2.b64 {a, b}, [at]; st.param.v2.b64 [out], {b, a};
        }";
    let body = "ld.b64 {%d0, %d1}, [%data]; ldu.global.u32 %r0, [%data+16]; ld.weak.global.u32 %r1, [%data+20];
        { .param .align 16 .b8 in[16], out[16]; st.param.v2.b64 [in], {%d0, %d1}; call (out), swap, (%r0, in);
          ld.param.v4.b32 {%r2, %r3, %r4, %r5}, [out]; }
        st.v4.b32 [%data], {%r2, %r3, %r4, %r5}; st.v2.b32 [%data+16], {%r1, %r0};";
    assert_eq!(Machine::new().run(&[module(swap, body)], 1, &[1, 2, 3, 4, 5, 6]).unwrap(), [3, 4, 1, 2, 6, 5]);
}

#[test]
fn shuffles_use_five_bits_of_the_lane() {
    let shuffle = |mode_and_operands: &str| {
        let (mode, operands) = mode_and_operands.split_once(' ').unwrap();
        let body = format!(
            "shfl.sync.{mode}.b32 %r0|%p0, %id, {operands}, -1; @%p0 add.u32 %r0, %r0, 100; st.u32 [%mine], %r0;"
        );
        run(&body, 32, &[0; 32])
    };
    assert_eq!(shuffle("idx 37, 31"), [105; 32]);
    assert_eq!(shuffle("idx 43, 0x181f"), each_lane(|lane| 100 + lane / 8 * 8 + 3));
    assert_eq!(shuffle("down 34, 31"), each_lane(|lane| if lane < 30 { lane + 102 } else { lane }));
    assert_eq!(shuffle("up 33, 0x1000"), each_lane(|lane| if lane % 16 > 0 { lane + 99 } else { lane }));
    assert_eq!(shuffle("bfly 48, 0x101f"), each_lane(|lane| if lane >= 16 { lane + 84 } else { lane }));
}

#[test]
fn bit_fields_and_shifts_at_their_ends() {
    check_table(&[
        ("clz.b64 %r0, %d1", [0, 0, 0], 64),
        ("clz.b64 %r0, %d1", [1 << 31, 0, 0], 32),
        ("clz.b64 %r0, %d1", [7, 1, 0], 31),
        ("bfind.shiftamt.u32 %r0, %r1", [0, 0, 0], !0),
        ("bfind.shiftamt.s64 %r0, %d1", [!0, !0, 0], !0),
        ("bfind.s32 %r0, %r1", [0xffff_feff, 0, 0], 8),
        ("bfe.u32 %r0, %r1, %r2, %r3", [0xf000_0000, 30, 8], 3),
        ("bfe.s32 %r0, %r1, %r2, %r3", [0x9000_0000, 28, 8], 0xffff_fff9),
        ("bfe.s32 %r0, %r1, %r2, %r3", [0x8000_0000, 40, 1], !0),
        ("bfe.s32 %r0, %r1, %r2, %r3", [!0, 4, 0], 0),
        ("bfe.u32 %r0, %r1, %r2, %r3", [0xabcd, 0x104, 0x108], 0xbc),
        ("bfi.b32 %r0, %r1, 5, %r2, %r3", [0xff, 28, 8], 0xf000_0005),
        ("bfi.b32 %r0, %r1, 5, %r2, %r3", [0xff, 32, 8], 5),
        ("bfi.b32 %r0, %r1, 5, %r2, %r3", [0xf0, 0, 200], 0xf0),
        ("shl.b32 %r0, %r1, %r2", [1, 32, 0], 0),
        ("shr.u32 %r0, %r1, %r2", [!0, 257, 0], 0),
        ("shr.s32 %r0, %r1, %r2", [1 << 31, 64, 0], !0),
        ("shl.b64 %d0, %d1, %r3; cvt.u32.u64 %r0, %d0", [1, 0, 64], 0),
        ("cvt.u16.u32 %h0, %r1; shr.s16 %h0, %h0, %r2; cvt.u32.u16 %r0, %h0", [0x8000, 16, 0], 0xffff),
        ("cvt.u16.u32 %h0, %r1; shl.b16 %h0, %h0, %r2; cvt.u32.u16 %r0, %h0", [1, 16, 0], 0),
    ]);
}

#[test]
fn each_thread_has_its_own_carry() {
    check_table(&[
        ("mad.hi.u32 %r0, %r1, %r2, %r3", [!0, 3, 10], 12),
        ("mad.hi.s32 %r0, %r1, %r2, %r3", [!0, 3, 10], 9),
    ]);
    let body = "mul.lo.u32 %r1, %id, 0x9e3779b9; mad.lo.cc.u32 %r2, %r1, 0xdeadbeef, 0x90000000;
        setp.lt.u32 %p0, %id, 40; @%p0 bra later; trap; later: @!%p0 add.cc.u32 %r2, %r2, 0;
        madc.hi.u32 %r0, %r1, 0xdeadbeef, 1; st.u32 [%mine], %r0;";
    let product = |lane: u32| u64::from(lane.wrapping_mul(0x9e37_79b9)) * 0xdead_beef + 0x1_9000_0000;
    assert_eq!(run(body, 32, &[0; 32]), each_lane(|lane| (product(lane) >> 32) as u32));
}

#[test]
fn rounding_and_flushing_belong_to_each_instruction() {
    let instructions = [
        ("add.rn.f32 %r0, %r1, %r2", 0x3f80_0000),
        ("add.rp.f32 %r0, %r1, %r2", 0x3f80_0001),
        ("add.rp.ftz.f32 %r0, %r1, %r2", 0x3f80_0000),
        ("sub.rz.f32 %r0, %r1, %r2", 0x3f7f_ffff),
        ("mul.ftz.f32 %r0, %r1, %r2", 0),
        ("mul.f32 %r0, %r1, %r2", 8),
        ("div.rn.f32 %r0, %r2, 2.0", 4),
        ("div.rn.ftz.f32 %r0, %r2, 2.0", 0),
        ("sqrt.rn.f32 %r0, %r2", 2f32.powi(-73).to_bits()),
        ("sqrt.rn.ftz.f32 %r0, %r2", 0),
        ("div.rm.f32 %r0, %r1, 3.0", 0x3eaa_aaaa),
        ("div.rn.f32 %r0, %r1, 3.0", 0x3eaa_aaab),
    ];
    let steps =
        instructions.iter().enumerate().map(|(index, (text, _))| format!("{text}; st.u32 [%data+4*{index}], %r0;"));
    let mut data = [0; 12];
    data[..2].copy_from_slice(&[0x3f80_0000, 8]);
    let body = format!("ld.v2.u32 {{%r1, %r2}}, [%data]; {}", steps.collect::<String>());
    assert_eq!(run(&body, 1, &data), instructions.map(|(_, expected)| expected));
}

#[test]
fn integer_division_never_signals() {
    check_table(&[
        ("div.s32 %r0, %r1, %r2", [1 << 31, !0, 0], 1 << 31),
        ("rem.s32 %r0, %r1, %r2", [1 << 31, !0, 0], 0),
        ("div.u32 %r0, %r1, %r2", [7, 0, 0], !0),
        ("cvt.s64.s32 %d2, %r3; div.s64 %d0, %d1, %d2; mov.b64 {_, %r0}, %d0", [0, 1 << 31, !0], 1 << 31),
        ("cvt.s64.s32 %d2, %r3; rem.u64 %d0, %d1, %d2; mov.b64 {%r0, _}, %d0", [9, 0, 0], 9),
    ]);
}

#[test]
fn threads_that_have_returned_do_not_count_at_a_barrier() {
    let body = "rem.u32 %r1, %id, 5; setp.ne.u32 %p0, %r1, 0; setp.ge.or.u32 %p0, %id, 64, %p0; @%p0 ret;
        bar.sync 0; bar.red.popc.u32 %r0, 0, !%p0; st.u32 [%data], %r0;";
    assert_eq!(run(body, 96, &[0]), [13]);
}

#[test]
fn copies_of_a_vote_in_both_arms_vote_together() {
    let body = "and.b32 %r1, %id, 1; setp.eq.u32 %p0, %r1, 0; setp.lt.u32 %p1, %id, 20; @%p0 bra even;
        vote.sync.ballot.b32 %r0, %p1, -1; bra done;
        even: vote.sync.ballot.b32 %r0, %p1, -1; done: st.u32 [%mine], %r0;";
    assert_eq!(run(body, 32, &[0; 32]), [0xf_ffff; 32]);
}

#[test]
fn lanes_of_one_warp_take_a_lock_in_turn() {
    let body = "retry: atom.cas.b32 %r0, [%data], 0, 1; setp.eq.u32 %p0, %r0, 0; @%p0 bra locked; nanosleep.u32 100; bra retry;
        locked: ld.volatile.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.volatile.u32 [%data+4], %r1;
        membar.gl; atom.exch.b32 _, [%data], 0;";
    assert_eq!(run(body, 64, &[0, 0]), [0, 64]);
}

#[test]
fn a_kernel_waits_for_the_host() {
    let body = "wait: ld.volatile.u32 %r0, [%data]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait; st.u32 [%data+4], %r0;";
    let mut machine = Machine::new();
    machine.while_parked = |data| data[0] = 77;
    assert_eq!(machine.run(&[module("", body)], 32, &[0, 0]).unwrap(), [77, 77]);
}

#[test]
fn a_bad_target_traps() {
    let indirect_call = "proto: .callprototype _ (); call %data, (), proto;";
    for body in ["only: .branchtargets end; brx.idx %id, only; end:", indirect_call] {
        assert_eq!(Machine::new().run(&[module("", body)], 2, &[]).unwrap_err().kind, FaultKind::Trap(Trap::BadTarget));
    }
}

#[test]
fn a_product_is_fused_into_its_only_sum() {
    // The square of 1 + 2^-12 loses 2^-24 when it is rounded.
    let [rounded, fused] = [2f32.powi(-11), 2f32.powi(-11) + 2f32.powi(-24)];
    for (instructions, expected) in [
        ("mul.f32 %r2, %r1, %r1; sub.f32 %r0, %r2, 1.0;", fused),
        ("mul.f32 %r2, %r1, %r1; sub.f32 %r0, 1.0, %r2;", -fused),
        ("mul.f32 %r2, %r1, %r1; add.f32 %r0, -1.0, %r2;", fused),
        ("mul.rn.f32 %r2, %r1, %r1; sub.f32 %r0, %r2, 1.0;", rounded),
        ("mul.f32 %r2, %r1, %r1; sub.rn.f32 %r0, %r2, 1.0;", rounded),
        ("mul.f32 %r2, %r1, %r1; sub.f32 %r0, %r2, 1.0; st.u32 [%data], %r2;", rounded),
    ] {
        let body = format!("ld.u32 %r1, [%data]; {instructions} st.u32 [%data], %r0;");
        assert_eq!(run(&body, 1, &[0x3f80_0800]), [expected.to_bits()], "{instructions}");
    }
}

/// The ISA does not promise this, but GPUs do it. The interpreter runs each thread as far as it can.
#[test]
fn compiled_lanes_pass_through_shared_memory_in_step() {
    // Enough live values that the warp is lowered in slices.
    let powers: String = (10..50).map(|r| format!("mul.lo.u32 %r{}, %r{r}, %r10;", r + 1)).collect();
    let cancel: String = (11..51).map(|r| format!("and.b32 %r4, %r{r}, %r3; xor.b32 %r5, %r5, %r4;")).collect();
    let body = format!(
        ".shared .u32 words[48]; ld.global.u32 %r10, [%mine]; ld.global.u32 %r3, [%mine+128]; mov.u32 %r1, words;
        mad.lo.u32 %r1, %id, 4, %r1; st.shared.u32 [%r1+64], 0; bar.sync 0; {powers}
        st.shared.u32 [%r1], %r10; ld.shared.u32 %r5, [%r1+64]; {cancel} st.global.u32 [%mine], %r5;"
    );
    let module = Module::new(vec![module("", &body)]).unwrap();
    for engine in [Engine::Jit, Engine::Avx2] {
        let found = Machine::new().run_on(engine, &module, 32, &[each_lane(|lane| lane + 1), vec![0; 32]].concat());
        assert_eq!(found.unwrap()[..32], each_lane(|lane| if lane < 16 { lane + 17 } else { 0 }), "{engine:?}");
    }
}

/// Such a value is a scalar in one warp, and a vector where two run in step.
#[test]
fn wide_operations_on_a_value_that_differs_by_warp() {
    let (values, other) = ([0x8000_0001_0000_0009_u64, 0x0000_0001_ffff_0000], 0x0000_0002_0000_0007_u64);
    let cases: [(&str, &dyn Fn(u64) -> u64); 5] = [
        ("min.u64 %d1, %d1, %d2", &|a| a.min(other)),
        ("max.u64 %d1, %d1, %d2", &|a| a.max(other)),
        ("min.s64 %d1, %d1, %d2", &|a| (a as i64).min(other as i64) as u64),
        ("max.s64 %d1, %d1, %d2", &|a| (a as i64).max(other as i64) as u64),
        ("shr.s64 %d1, %d1, 7", &|a| (a as i64 >> 7) as u64),
    ];
    for (instruction, reference) in cases {
        // Only a kernel with a loop is paired for AVX2.
        let body = format!(
            "shr.u32 %r1, %id, 5; mad.wide.u32 %d0, %r1, 8, %data; ld.global.u64 %d1, [%d0+1024];
            ld.global.u64 %d2, [%data+1040]; cvt.u32.u64 %r2, %d2; mov.u32 %r3, %id;
            again: mul.lo.u32 %r3, %r3, %r3; sub.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra again;
            st.global.u32 [%mine+512], %r3; {instruction}; mad.wide.u32 %d0, %id, 8, %data; st.global.u64 [%d0], %d1;"
        );
        let data = [&[0; 128][..], &values, &[other]].concat();
        let expected = values.map(|value| [reference(value); 32]);
        let found = run(&body, 64, bytemuck::cast_slice(&data));
        assert_eq!(found[..128], *bytemuck::cast_slice::<_, u32>(&expected), "{instruction}");
    }
}
