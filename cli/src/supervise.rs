//! Runs a program under the checker. The command stays as its parent, so that it can sum up for all of the program's
//! processes, however they end.

use anyhow::Context;
use device::check::report::{FAILURE_STATUS, Journal};
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

static CHILD: AtomicI32 = AtomicI32::new(0);

/// A terminal sends its signals to the program as well. Others are passed on.
extern "C" fn on_signal(signal: i32, details: *mut libc::siginfo_t, _: usize) {
    // SAFETY: the system passes valid details, and `kill` is safe in a handler.
    unsafe {
        if (*details).si_code <= 0 {
            libc::kill(CHILD.load(Relaxed), signal);
        }
    }
}

/// The inner error is that of starting the program.
pub fn supervise(command: &mut Command, report: Option<&Path>) -> anyhow::Result<io::Result<ExitCode>> {
    let mut journal = tempfile::NamedTempFile::with_prefix("softwarp-").context("cannot make a temporary file")?;
    let mut child = match command.env("SOFTWARP_JOURNAL", journal.path()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    CHILD.store(child.id() as i32, Relaxed);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2] {
        // SAFETY: zeros are valid for the structure, and the handler has the signature that its flags say.
        unsafe {
            let handler = on_signal as *const () as usize;
            let action = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_SIGINFO, ..std::mem::zeroed() };
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    let (status, mut lines) = (child.wait()?, Vec::new());
    journal.read_to_end(&mut lines)?;
    if let Some(signal) = status.signal() {
        eprintln!("softwarp: the program was ended by signal {signal}");
    }
    let has_failed = Journal::from_lines(&String::from_utf8_lossy(&lines)).conclude(report, true);
    // As a shell does.
    let own = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    Ok(Ok(if own == 0 && has_failed { FAILURE_STATUS } else { own }.into()))
}
