//! What is refused, and how.

use crate::machine::{HEADER, module, refusal};
use ptx_jit::{ErrorKind, Module};

#[test]
fn an_unknown_instruction_affects_only_the_kernels_that_reach_it() {
    let text = format!(
        "{HEADER}.func odd() {{\n\tfrobnicate.b32 \t%r1, 2;\n}}\n.entry test() {{ call odd; }}\n.entry fine() {{ ret; }}"
    );
    let error = refusal(&text);
    assert_eq!(error.kind, ErrorKind::InvalidPtx);
    assert!(error.message.starts_with("kernel test: PTX line 5, `frobnicate.b32 %r1, 2`: "), "{error}");
    assert_eq!(Module::new(vec![text]).unwrap().kernel("fine").unwrap().info().name, "fine");
}

#[test]
fn malformed_and_unsupported_ptx_gives_the_reason() {
    let in_body = [
        ("add.s32 %r0, %r1;", "too few operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "too many operands"),
        ("add.rn.s32 %r0, %r1, %r2;", "`.rn` is not supported"),
        ("add.s64 %r0, %d1, 1;", "a .b32 register cannot hold a .s64"),
        ("add.s32 %r0, %r64, 1;", "`%r64` is not declared"),
        ("mul.s32 %r0, %r1, %r2;", "needs one of .lo .hi .wide"),
        ("bra nowhere;", "`nowhere` is no label"),
        ("a: a: ret;", "declared twice"),
        ("mov.u32 %r0, 1 / 0;", "divides by zero"),
        ("mov.u32 %r0 1;", "expected `,` or `;`, found `1`"),
        ("st.param.u32 [data], 1;", "read-only"),
        ("wgmma.fence.sync.aligned;", "`wgmma` is not supported"),
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d0, {%r0}], [%r1];", "`.tensor` copies are not"),
    ];
    let whole = [
        (String::new(), "expected `.version`"),
        (".version 8.0\n.entry test() {}".into(), "expected `.target`"),
        (".version 8.0\n.target sm_80\n.address_size 32".into(), "only 64-bit"),
        (format!("{HEADER}.entry test() {{ ret;"), "never closed"),
        (format!("{HEADER}.entry test() .reqnctapercluster 2 {{}}"), "clusters of several blocks"),
        (format!("{HEADER}.global .u8 x[] = {{1, 2;"), "expected `,` or `}`"),
    ];
    for (text, reason) in in_body.into_iter().map(|(body, reason)| (module("", body), reason)).chain(whole) {
        let error = refusal(&text);
        assert!(error.kind == ErrorKind::InvalidPtx && error.message.contains(reason), "{error}");
    }
    assert_eq!(refusal(".version 10.0\n.target sm_80").kind, ErrorKind::UnsupportedVersion);
    assert_eq!(refusal(HEADER).kind, ErrorKind::NotFound);
}

#[test]
fn input_beyond_a_limit_is_refused() {
    let many = 100_000;
    let bodies = [
        "{".repeat(many) + &"}".repeat(many),
        format!("mov.u32 %r0, {}1;", "(".repeat(many)),
        format!("mov.u32 %r0, {}1;", "-".repeat(many)),
        format!("mov.u32 %r0, {};", "[".repeat(many)),
        format!("add{} %r0;", ".s32".repeat(many)),
        ".reg .b32 %x<99999999999>;".into(),
        ".shared .b8 big[2000000];".into(),
        ".local .b8 big[2000000];".into(),
        ".param .b8 big[2000000];".into(),
        ".local .align 1073741824 .b8 x;".into(),
        "{ .param .b8 x[32000]; }".repeat(1000),
    ];
    let huge_variable = module(".global .u64 big[4000000000][4000000000][4];", "");
    for text in bodies.iter().map(|body| module("", body)).chain([huge_variable]) {
        assert_eq!(refusal(&text).kind, ErrorKind::Limit, "{}", &text[..text.len().min(500)]);
    }
}
