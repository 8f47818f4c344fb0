//! Every form of instruction that real products contain can be lowered and compiled.

use crate::machine::HEADER;
use ptx_jit::{Engine, Module, Options};

/// Whole instructions.
pub fn all() -> Vec<String> {
    let (mut operands, mut forms) = ("", Vec::new());
    for line in include_str!("forms.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.strip_prefix("    ") {
            Some(opcodes) => forms.extend(opcodes.split(' ').map(|opcode| format!("{opcode} {operands}"))),
            None => operands = line,
        }
    }
    forms
}

/// A module in which the kernel `test` reaches `instruction`, whose operands and results the compiler cannot see.
pub fn module_with(instruction: &str) -> String {
    format!(
        "{HEADER}.func nothing() {{ ret; }}
        .func (.param .align 32 .b8 out[32]) callee(.param .align 32 .b8 in[32]) {{
            .reg .pred p; .reg .b8 c; .reg .b16 h; .reg .b32 r; .reg .b64 d, at; .reg .b128 q;
            ld.param.b64 at, [in]; mov.b32 r, %tid.x; mad.wide.u32 at, r, 64, at;
            ld.b8 c, [at]; ld.b16 h, [at+2]; ld.b32 r, [at+4]; ld.b64 d, [at+8]; ld.b128 q, [at+16];
            setp.eq.b32 p, r, 0;
            {instruction}
            @p st.b8 [at], c; st.b16 [at+2], h; st.b32 [at+4], r; st.b64 [at+8], d; st.b128 [at+16], q;
        end:
        }}
        .entry test(.param .b64 data) {{
            .reg .b64 d; .param .align 32 .b8 in[32], out[32];
            ld.param.b64 d, [data]; st.param.b64 [in], d; call (out), callee, (in);
        }}"
    )
}

fn compile(instruction: &str, engine: Engine) -> Result<(), String> {
    let kernel = Module::new(vec![module_with(instruction)]).and_then(|module| module.kernel("test"));
    let options = Options { engine, block: [64, 1, 1], largest_buffer: 1 << 20, has_margins: true };
    kernel.and_then(|kernel| kernel.prepare(&options)).map(drop).map_err(|error| format!("{instruction} {error}"))
}

#[test]
fn every_form_compiles_plain_and_guarded() {
    let forms = all();
    assert_eq!(forms.len(), 1165);
    let attempts =
        forms.iter().flat_map(|form| [compile(form, Engine::Jit), compile(&format!("@!p {form}"), Engine::Avx2)]);
    assert_eq!(attempts.filter_map(Result::err).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_special_register_compiles() {
    let by_axis = "tid ntid ctaid nctaid clusterid nclusterid cluster_ctaid cluster_nctaid".split(' ');
    let words = "laneid warpid nwarpid smid nsmid lanemask_eq lanemask_le lanemask_lt lanemask_ge lanemask_gt clock \
        clock_hi pm0 envreg1 envreg31 globaltimer_lo globaltimer_hi cluster_ctarank cluster_nctarank total_smem_size \
        aggr_smem_size dynamic_smem_size reserved_smem_offset_begin";
    let reads = by_axis
        .flat_map(|name| ["x", "y", "z"].map(|axis| format!("mov.u32 r, %{name}.{axis};")))
        .chain(words.split(' ').map(|name| format!("mov.u32 r, %{name};")))
        .chain(["clock64", "globaltimer", "gridid", "pm7_64"].map(|name| format!("mov.u64 d, %{name};")))
        .chain(["mov.pred p, %is_explicit_cluster;".into(), "mov.u32 r, WARP_SZ;".into()]);
    assert_eq!(reads.filter_map(|read| compile(&read, Engine::Jit).err()).collect::<Vec<_>>(), [""; 0]);
}
