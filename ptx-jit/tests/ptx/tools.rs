//! The debugging tools cost a kernel nothing while they are off.

use crate::machine::module;
use ptx_jit::ir::{Op, Space};
use ptx_jit::{Module, Tools};

/// How many of the kernel's operations are calls to Rust, checks of bounds, or accesses to the checker's own words.
fn instruments(tools: Tools) -> usize {
    let body = "ld.global.u32 %r0, [%mine]; st.shared.u32 [tile], %r0; bar.sync 0; bar.warp.sync -1;
        cp.async.ca.shared.global [tile], [%mine], 4; cp.async.wait_all; membar.gl; atom.global.add.u32 %r1, [%data], 1;";
    let kernel =
        Module::new(vec![module(".shared .u32 tile;", body)]).unwrap().with_tools(tools).kernel("test").unwrap();
    let operations = kernel.code().functions.values().flat_map(|function| function.insts.values()).map(|inst| inst.op);
    let is_instrument = |op: &Op| {
        matches!(op, Op::Helper(_) | Op::Check(_)) || op.access().is_some_and(|access| access.space == Space::Checked)
    };
    operations.filter(is_instrument).count()
}

#[test]
fn only_tools_that_are_on_add_to_a_kernel() {
    let off = Tools::default();
    assert_eq!(instruments(off), 0);
    let each = [Tools { memory: true, ..off }, Tools { init: true, ..off }, Tools { race: true, ..off }];
    assert!(each.into_iter().chain([Tools { sync: true, ..off }]).all(|tools| instruments(tools) > 0));
}
