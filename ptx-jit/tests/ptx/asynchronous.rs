//! `mbarrier` and the asynchronous copies.

use crate::machine::{Machine, evaluate, module, run};
use ptx_jit::FaultKind;

#[test]
fn an_mbarrier_holds_back_its_threads_phase_after_phase() {
    let body = ".shared .b64 bar; .shared .u32 total; setp.eq.u32 %p1, %id, 0;
        @%p1 mbarrier.init.shared.b64 [bar], 96; @%p1 st.shared.u32 [total], 0; bar.sync 0;
        red.shared.add.u32 [total], 1; mbarrier.arrive.shared.b64 %d0, [bar];
        first: mbarrier.test_wait.shared.b64 %p0, [bar], %d0; @!%p0 bra first;
        ld.shared.u32 %r0, [total]; cvta.shared.u64 %d1, bar; setp.lt.u32 %p2, %id, 32;
        @%p2 mbarrier.arrive_drop.b64 _, [%d1]; @%p2 bra done; mbarrier.arrive.b64 _, [%d1];
        second: mbarrier.try_wait.parity.b64 %p0, [%d1], 1; @!%p0 bra second;
        red.shared.add.u32 [total], 100; mbarrier.arrive.b64 _, [%d1];
        third: mbarrier.try_wait.parity.b64 %p0, [%d1], 0; @!%p0 bra third;
        ld.shared.u32 %r0, [total]; done: st.u32 [%mine], %r0;";
    assert_eq!(run(body, 96, &[0; 96]), [[96; 32], [6496; 32], [6496; 32]].concat());
}

#[test]
fn a_phase_waits_for_arrivals_and_bytes() {
    let is_complete = |steps| {
        let test = "mbarrier.test_wait.parity.shared.b64 %p0, [bar], 0; selp.u32 %r0, 1, 0, %p0;";
        evaluate(&format!(".shared .b64 bar; mbarrier.init.shared.b64 [bar], 1; {steps} {test}")) == 1
    };
    let (expect, complete) =
        ("mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32;", "mbarrier.complete_tx.shared.b64 [bar], 16;");
    assert!(!is_complete([expect, complete].concat()));
    assert!(is_complete([expect, complete, complete].concat()));
    assert!(is_complete([complete, complete, expect].concat()));
    assert!(!is_complete("cp.async.mbarrier.arrive.shared.b64 [bar];".into()));
    assert!(is_complete("cp.async.mbarrier.arrive.noinc.shared.b64 [bar];".into()));
    let pending =
        ".shared .b64 bar; mbarrier.init.shared.b64 [bar], 9; mbarrier.arrive.noComplete.shared.b64 _, [bar], 2;
        mbarrier.arrive.noComplete.shared.b64 %d0, [bar], 3; mbarrier.pending_count.b64 %r0, %d0;";
    assert_eq!(evaluate(pending), 7);
}

#[test]
fn a_short_source_is_filled_with_zeros() {
    // Thread t copies t bytes. The one that copies none has a null source.
    let body = ".shared .align 16 .b8 stage[272]; mov.u32 %r1, stage; mad.lo.u32 %r1, %id, 16, %r1;
        st.shared.v4.u32 [%r1], {9, 9, 9, 9}; mad.wide.u32 %d0, %id, 16, %data; setp.eq.u32 %p0, %id, 0; selp.b64 %d1, 0, %d0, %p0;
        cp.async.cg.shared.global [%r1], [%d1], 16, %id; cp.async.commit_group; cp.async.wait_group 0;
        ld.shared.b128 %q0, [%r1]; st.b128 [%d0], %q0;";
    let expected: Vec<u8> =
        (0..=16).flat_map(|kept| (0..16).map(move |byte| if byte < kept { 0xff } else { 0 })).collect();
    assert_eq!(bytemuck::cast_slice::<_, u8>(&run(body, 17, &[!0; 68])), expected);
    let ignoring = ".shared .u32 stage[2]; mov.u32 %r1, stage; mad.lo.u32 %r1, %id, 4, %r1; setp.eq.u32 %p0, %id, 1;
        cp.async.ca.shared.global [%r1], [%mine], 4, %p0; cp.async.wait_all; ld.shared.u32 %r0, [%r1]; st.u32 [%mine], %r0;";
    assert_eq!(run(ignoring, 2, &[5, 6]), [5, 0]);
}

#[test]
fn bulk_copies_go_both_ways() {
    let body = |source_offset| {
        format!(
            ".shared .align 16 .b8 stage[2048]; .shared .b64 bar; mbarrier.init.shared.b64 [bar], 1;
            cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [stage], [%data+{source_offset}], 2048, 4, 8, [bar];
            mbarrier.arrive.expect_tx.shared.b64 _, [bar], 2048;
            wait: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra wait;
            cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%data+2048], [stage], 2048, 0x00f0;
            cp.async.bulk.global.shared::cta.bulk_group [%data], [stage+1024], 32;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        )
    };
    let expected = |word| match word {
        0..8 => word + 256,
        512.. if word % 4 == 1 => word - 512,
        _ => word,
    };
    assert_eq!(run(&body(0), 1, &(0..1024).collect::<Vec<_>>()), (0..1024).map(expected).collect::<Vec<_>>());
    let misaligned = Machine::new().run(&[module("", &body(4))], 1, &[]).unwrap_err();
    assert!(matches!(misaligned.kind, FaultKind::MisalignedAddress { size: 16, .. }));
}

#[test]
fn cancelling_a_launch_fails_and_completes() {
    let body = ".shared .align 16 .b8 response[16]; .shared .b64 bar; mbarrier.init.shared.b64 [bar], 1;
        st.shared.v4.u32 [response], {1, 1, 1, 1}; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
        clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [response], [bar];
        wait: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra wait;
        ld.shared.b128 %q0, [response]; clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p0, %q0; selp.u32 %r0, 1, 2, %p0;";
    assert_eq!(evaluate(body), 2);
}
