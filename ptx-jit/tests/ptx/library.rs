//! `printf`, `assert`, the heap and the stack.

use crate::machine::{Machine, module};
use ptx_jit::FaultKind;

fn string(name: &str, text: &str) -> String {
    let bytes: String = text.bytes().map(|byte| format!("{byte}, ")).collect();
    format!(".global .b8 {name}[] = {{{bytes}0}};")
}

#[test]
fn printf_formats_as_c_does() {
    let format = "%d|%-5x|%+.2f|%lld|%c|%6.3s|%s|%*d|%hhd|%p|%%|%n|é\n";
    let body = ".local .align 8 .b8 list[88]; mov.u64 %d2, word;
        st.local.v2.u32 [list], {-7, 255}; st.local.f64 [list+8], 2.5; st.local.u64 [list+16], -5000000000;
        st.local.u32 [list+24], 65; st.local.u64 [list+32], %d2; st.local.u64 [list+40], 0;
        st.local.v2.u32 [list+48], {-3, 9}; st.local.u32 [list+56], 511; st.local.u64 [list+64], 4096;
        mov.u64 %d0, format; cvta.local.u64 %d1, list; call (%r0), vprintf, (%d0, %d1); st.u32 [%data], %r0;";
    let mut machine = Machine::new();
    let result = machine.run(&[module(&(string("format", format) + &string("word", "hello")), body)], 1, &[0]);
    assert_eq!(machine.printed, "-7|ff   |+2.50|-5000000000|A|   hel|(null)|9  |-1|0x1000|%|%n|é\n");
    assert_eq!(result.unwrap(), [11]);
}

#[test]
fn a_failed_assertion_names_the_thread() {
    let strings = [string("message", "x < 3"), string("file", "a.cu"), string("function", "void f()")].concat();
    let body = "mov.u64 %d0, message; mov.u64 %d1, file; mov.u64 %d2, function; setp.eq.u32 %p0, %id, 33;
        @%p0 call __assertfail, (%d0, %d1, 12, %d2, 1);";
    let text = "a.cu:12: void f(): block: [0,0,0], thread: [33,0,0] Assertion `x < 3` failed.";
    assert_eq!(
        Machine::new().run(&[module(&strings, body)], 64, &[]).unwrap_err().kind,
        FaultKind::Assert(text.into())
    );
}

#[test]
fn the_heap_gives_each_thread_its_own_block() {
    let body = "call (%d0), malloc, (16); st.u32 [%d0], %id; bar.sync 0; ld.u32 %r0, [%d0]; st.u32 [%mine], %r0;
        call free, (%d0); call free, (0);";
    assert_eq!(Machine::new().run(&[module("", body)], 40, &[0; 40]).unwrap(), (0..40).collect::<Vec<_>>());
    let twice = Machine::new().run(&[module("", &format!("{body} call free, (%d0);"))], 1, &[0]);
    assert!(matches!(twice.unwrap_err().kind, FaultKind::IllegalInstruction(_)));
}

#[test]
fn recursion_and_alloca_share_the_stack() {
    // Each level keeps its argument in memory of its own while the deeper ones run.
    let sum = ".func (.reg .u32 total) sum(.reg .u32 n) {
            .reg .u64 size, at; .reg .u32 kept; .reg .pred is_last;
            mov.u32 total, 0; setp.eq.u32 is_last, n, 0; @is_last ret;
            mad.wide.u32 size, n, 1, 4; alloca.u64 at, size, 32; st.local.u32 [at], n;
            sub.u32 n, n, 1; call (total), sum, (n); ld.local.u32 kept, [at]; add.u32 total, total, kept;
        }";
    let text = [module(sum, "ld.u32 %r1, [%mine]; call (%r0), sum, (%r1); st.u32 [%mine], %r0;")];
    assert_eq!(Machine::new().run(&text, 4, &[0, 1, 10, 30]).unwrap(), [0, 1, 55, 465]);
    assert_eq!(Machine::new().run(&text, 1, &[1000]).unwrap_err().kind, FaultKind::StackOverflow);
}
