//! The barriers in AArch64 code. An emulator on x86-64 orders memory more strongly, so running it would prove nothing.

use ptx_jit::{Engine, Module, Options};

/// The barriers in the code, and its scalar accesses and narrowings of 16 bits, which only `body` has.
fn events(body: &str) -> Vec<&'static str> {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.shared .align 2 .b8 near[2];\n\
         .entry k(.param .u64 data) {{ .reg .b64 %a, %own; .reg .b32 %t; .reg .b16 %h;\n\
         ld.param.u64 %a, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 2, %a; mov.u16 %h, 1; {body} }}"
    );
    let options = Options { engine: Engine::Jit, block: [32, 1, 1], largest_buffer: 1 << 20, has_margins: true };
    let program = Module::new(vec![text]).unwrap().kernel("k").unwrap().prepare(&options).unwrap();
    let event = |word: &[u8; 4]| match u32::from_le_bytes(*word) {
        0xd503_3bbf => Some("dmb ish"),
        0xd503_39bf => Some("dmb ishld"),
        word if word & 0xfec0_0000 == 0x7840_0000 => Some("load"),
        word if word & 0xfec0_0000 == 0x7800_0000 => Some("store"),
        word if word & 0xffff_fc00 == 0x0e61_2800 => Some("narrow"),
        _ => None,
    };
    program.machine_code().as_chunks().0.iter().filter_map(event).collect()
}

#[test]
fn a_barrier_follows_each_ordered_load_and_precedes_each_ordered_store() {
    for load in ["volatile.global", "relaxed.gpu.global", "acquire.gpu.global", "acquire.sys", "acquire.cta"] {
        assert_eq!(
            events(&format!("ld.{load}.u16 %h, [%a]; st.u16 [%a+8], %h;")),
            ["load", "dmb ishld", "store"],
            "{load}"
        );
    }
    for store in ["volatile.global", "relaxed.gpu.global", "release.gpu.global", "release.sys", "release.cta"] {
        assert_eq!(
            events(&format!("st.u16 [%a], %h; st.{store}.u16 [%a+8], %h;")),
            ["store", "dmb ish", "store"],
            "{store}"
        );
    }
}

#[test]
fn fences_beyond_the_block_are_full_barriers() {
    for fence in ["membar.gl", "membar.sys", "fence.sc.gpu", "fence.acq_rel.gpu", "fence.sc.sys"] {
        assert_eq!(
            events(&format!("st.u16 [%a], %h; {fence}; st.u16 [%a+8], %h;")),
            ["store", "dmb ish", "store"],
            "{fence}"
        );
    }
}

#[test]
fn weak_accesses_and_shared_memory_need_none() {
    assert_eq!(events("ld.global.u16 %h, [%a]; st.global.u16 [%a+8], %h;"), ["load", "store"]);
    assert_eq!(events("ld.volatile.shared.u16 %h, [near]; st.volatile.shared.u16 [near], %h;"), ["load", "store"]);
}

/// A vector access could tear, so Rust's atomics do these.
#[test]
fn ordered_accesses_by_lane_are_not_vectors() {
    let moves_vectors =
        |kind| events(&format!("ld.{kind}.u16 %h, [%own]; st.{kind}.u16 [%own], %h;")).contains(&"narrow");
    assert_eq!(["global", "volatile.global", "relaxed.gpu"].map(moves_vectors), [true, false, false]);
}
