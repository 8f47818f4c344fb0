//! Turns a kernel's fault into CUDA's error and one line for the user.

use crate::check::report::triple;
use crate::check::{checker, checking};
use crate::{Error, KernelLaunch, report};
use ptx_jit::ir::Trap;
use ptx_jit::{CheckKind, Event, Fault, FaultKind, Location, demangle};
use std::io::Write;

fn error_of(kind: &FaultKind) -> Error {
    match kind {
        FaultKind::IllegalAddress { .. } | FaultKind::StackOverflow => Error::IllegalAddress,
        FaultKind::MisalignedAddress { .. } => Error::MisalignedAddress,
        FaultKind::Assert(_) => Error::Assert,
        FaultKind::IllegalInstruction(_) => Error::IllegalInstruction,
        FaultKind::Trap(Trap::BadTarget) => Error::InvalidProgramCounter,
        FaultKind::Trap(_) | FaultKind::Deadlock(_) => Error::LaunchFailed,
        FaultKind::Internal(_) => Error::Unknown,
    }
}

fn place(trace: &[Location]) -> String {
    let places: Vec<_> = trace.iter().map(Location::to_string).collect();
    if places.is_empty() { "an unknown line".into() } else { places.join(" from ") }
}

impl KernelLaunch {
    fn event(&self, action: String, fault: &Fault, thread: [u32; 3], line: u32) -> Event {
        let locate = |code: &crate::Code| code.ptx.locate(self.launch.program.info(), line);
        Event {
            action,
            block: fault.block,
            thread,
            trace: self.function.kernel.library.code().map(locate).unwrap_or_default(),
        }
    }

    pub(crate) fn report_fault(&self, fault: &Fault) {
        if !self.function.module.context.set_fault(error_of(&fault.kind)) {
            return;
        }
        let problem = match &fault.kind {
            FaultKind::Assert(text) => {
                let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
                "an assertion failed".into()
            }
            kind => kind.to_string(),
        };
        let (kernel, block) = (demangle(&self.launch.program.info().name, true), triple(fault.block));
        let (kind, events) = if let FaultKind::Deadlock(groups) = &fault.kind {
            let event = |group: &ptx_jit::Waiters| {
                let who =
                    if group.count == 1 { "1 thread waits".into() } else { format!("{} threads wait", group.count) };
                self.event(format!("{who} in {}", group.what), fault, group.first_thread, group.line)
            };
            let events: Vec<_> = groups.iter().map(event).collect();
            let describe = |event: &Event| {
                format!("from thread {}, {} at {}", triple(event.thread), event.action, place(&event.trace))
            };
            report(&format!(
                "kernel {kernel}, block {block}: deadlock: {}",
                events.iter().map(describe).collect::<Vec<_>>().join("; ")
            ));
            (CheckKind::Sync, events)
        } else {
            let event = self.event("fault".into(), fault, fault.thread, fault.line);
            report(&format!(
                "kernel {kernel}, block {block}, thread {}, {}: {problem}",
                triple(fault.thread),
                place(&event.trace)
            ));
            let is_memory = matches!(error_of(&fault.kind), Error::IllegalAddress | Error::MisalignedAddress);
            (if is_memory { CheckKind::Memory } else { CheckKind::Fault }, vec![event])
        };
        let is_reported =
            matches!(fault.kind, FaultKind::IllegalAddress { .. }) && checking(CheckKind::Memory).is_some();
        if let Some(checker) = checker().filter(|_| !is_reported) {
            checker.note_fault(kind, problem, &kernel, events);
        }
        let ([x, y, z], [width, height, _]) = (fault.thread, self.launch.block);
        ptx_jit::stop_in_debugger((x + width * (y + height * z)) as usize);
    }
}
