//! Variables, and several translation units as one module.

use crate::machine::{HEADER, Machine, module, refusal};
use ptx_jit::{ErrorKind, Module, VariableSpace};

#[test]
fn initial_values_hold_numbers_and_addresses() {
    let text = format!(
        "{HEADER}.const .s16 grid[2][3] = {{{{1, -2}}, {{010, 0b11, 0x7fffU}}}};
        .global .f32 floats[] = {{.5, -1e1, 0f3F800000}};
        .global .attribute(.managed) .u64 pointers[2] = {{generic(grid)+4, floats}};
        .global .u8 bytes[3] = {{0xff(floats), 0xff00(generic(floats)+256), 0xff00(1000 + 546)}};
        .global .v2 .u16 vector = {{1 << 4 | 1, (.u64)-1 > 0}};"
    );
    let module = Module::new(vec![text]).unwrap();
    let initial = |index: usize| {
        let mut contents = vec![0; module.variables()[index].size as usize];
        module.initialize(index, &[0x1000, 0x2040, 0, 0, 0], &mut contents).unwrap();
        contents
    };
    assert_eq!(initial(0), bytemuck::bytes_of(&[1i16, -2, 0, 8, 3, 0x7fff]));
    assert_eq!(initial(1), bytemuck::bytes_of(&[0.5f32, -10.0, 1.0]));
    assert_eq!(initial(2), bytemuck::bytes_of(&[0x1004u64, 0x2040]));
    assert_eq!(initial(3), [0x40, 0x21, 6]);
    assert_eq!(initial(4), [17, 0, 1, 0]);
    let spaces: Vec<_> = module.variables()[..3].iter().map(|variable| variable.space).collect();
    assert_eq!(spaces, [VariableSpace::Constant, VariableSpace::Global, VariableSpace::Managed]);
}

#[test]
fn units_share_exported_names_and_keep_their_own() {
    let function = |linkage, name, body| format!("{linkage} .func (.reg .u32 x) {name}() {{ {body} }}");
    let first = module(
        &[
            ".extern .global .u32 exported; .global .u32 own = 1; .extern .shared .u32 common;".into(),
            function(".weak", "chosen", "mov.u32 x, 0;"),
        ]
        .concat(),
        "st.shared.u32 [common], 4; ld.global.u32 %r0, [own]; ld.global.u32 %r1, [exported];
        call (%r2), chosen; call (%r3), theirs; st.v4.u32 [%data], {%r0, %r1, %r2, %r3};",
    );
    let second = [
        format!("{HEADER}.visible .global .u32 exported = 2; .global .u32 own = 3; .visible .shared .u32 common;"),
        function(".visible", "chosen", "ld.global.u32 x, [own];"),
        function(".weak", "theirs", "ld.shared.u32 x, [common];"),
        function(".visible", "unreached", "call missing;"),
    ];
    assert_eq!(Machine::new().run(&[first, second.concat()], 1, &[0; 4]).unwrap(), [1, 2, 3, 4]);
}

#[test]
fn missing_and_doubled_definitions_are_link_errors() {
    let error = refusal(&module(".extern .func missing();", "call missing;"));
    assert!(error.kind == ErrorKind::Link && error.message.contains("`missing` is not defined"), "{error}");
    let error = Module::new(vec![module("", ""); 2]).err().unwrap();
    assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Link, "`test` is defined twice"));
}

#[test]
fn a_kernel_counts_only_the_memory_that_it_reaches() {
    let declarations =
        ".shared .b8 unused[999]; .shared .align 4 .b8 used[20]; .extern .shared .align 16 .b8 dynamic[];
        .func leaf() { .local .b8 x[40]; st.shared.u8 [used], 1; }
        .func shallow() { .local .b8 x[16]; }
        .func endless() { call endless; }";
    let describe = |body| {
        let kernel = Module::new(vec![module(declarations, body)]).unwrap().kernel("test").unwrap();
        (kernel.info().static_shared_bytes, kernel.info().local_bytes, kernel.info().unbounded_stack)
    };
    assert_eq!(describe(".local .b8 x[4]; call shallow; call leaf; call leaf;"), (20, 64, false));
    assert_eq!(describe("call leaf; st.shared.u8 [dynamic], 1;"), (32, 48, false));
    assert_eq!(describe("call endless;"), (0, 0, true));
}

#[test]
fn functions_declare_variables_of_their_own() {
    let other = ".func (.reg .u32 x) other() {.global .u32 own = 5;.extern .func unused(); ld.global.u32 x, [own]; }";
    let body = "// A comment declares nothing: .global .u8 x[] = {
        # 7 \"marker.cu\"
        .const .u32 own[2] = {1, 2}; ld.const.u32 %r0, own[1]; { .global .u32 own; ld.global.u32 %r1, [own]; }
        call (%r2), other; ld.const.u32 %r3, [own]; st.v4.u32 [%data], {%r0, %r1, %r2, %r3};";
    assert_eq!(Machine::new().run(&[module(other, body)], 1, &[9; 4]).unwrap(), [2, 0, 5, 1]);
}

#[test]
fn parameters_may_be_vectors_and_arrays() {
    let function =
        ".func (.reg .v4 .u16 low, .reg .u32 unused, .reg .b128 wide) mix(.reg .v4 .u32 v, .param .u32 a[2]) {
            .reg .u32 last; ld.param.u32 last, a[1]; mov.b64 low, {v.w, last}; mov.b128 wide, {v.z, v.y, v.x, last};
        }";
    let body = ".reg .v4 .u32 v; .reg .v4 .u16 low; .param .u32 a[2]; mov.v4.u32 v, %ntid; mov.u32 v.w, 0x50004;
        st.param.u32 a[1], 7; call (low, _, %q0), mix, (v, a); st.b128 [%data], %q0; st.v4.u16 [%data+16], low;";
    assert_eq!(Machine::new().run(&[module(function, body)], 3, &[0; 6]).unwrap(), [1, 1, 3, 7, 0x50004, 7]);
}
