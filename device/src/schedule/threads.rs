//! Starts our threads, and keeps a pool of them for work that may block.

use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// Host functions are the program's code, and expect a thread's usual stack.
const STACK_BYTES: usize = 8 << 20;

/// The thread takes none of the program's signals, except those that its own instructions raise.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let (mut blocked, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are written before they are read, and the caller's mask is restored.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGPROF] {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), previous.as_mut_ptr());
        let spawned = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut());
        spawned.map(drop)
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Grows until no job waits behind another, since one may block until a later one has run.
#[derive(Default)]
pub struct BlockingPool {
    /// The jobs, and the number of idle threads.
    state: Mutex<(VecDeque<Job>, usize)>,
    wake: Condvar,
}

impl BlockingPool {
    pub fn run(&'static self, job: Job) {
        let (jobs, idle) = &mut *self.state.lock();
        jobs.push_back(job);
        if jobs.len() <= *idle {
            self.wake.notify_one();
            return;
        }
        match spawn("softwarp-host", || self.serve()) {
            Ok(()) => *idle += 1,
            Err(error) => crate::report(&format!("cannot start a thread for host functions: {error}")),
        }
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            let Some(job) = state.0.pop_front() else {
                self.wake.wait(&mut state);
                continue;
            };
            state.1 -= 1;
            parking_lot::MutexGuard::unlocked(&mut state, job);
            state.1 += 1;
        }
    }
}
