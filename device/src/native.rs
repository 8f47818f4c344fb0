//! Parallel work in native code, with which our other libraries compute in stream order.

use crate::schedule::Pieces;
use crate::{Context, Error, Machine, Operation, Result, Stream, report};
use cuda_abi::Ptr;
use cuda_abi::native::{Accessible, Device, Tasks, Workers};
use ptx_jit::{Engine, Host};
use std::ops::Range;
use std::sync::Arc;

pub struct NativeWork {
    pub tasks: Tasks,
    pub context: Arc<Context>,
}

fn with_context<R>(context: u64, work: impl FnOnce(&Context) -> R) -> R {
    // SAFETY: tasks pass back the address that `run` gave them, whose context lives while they run.
    work(unsafe { &*(context as *const Context) })
}

extern "C" fn accessible(context: u64, address: u64, write: bool) -> Accessible {
    let region = with_context(context, |context| context.host.region(address)).filter(|found| found.writable || !write);
    region.map(|found| Accessible { start: found.start, end: found.end }).unwrap_or_default()
}

extern "C" fn fail(context: u64, status: u32, text: Ptr<u8>) {
    let error = [Error::IllegalAddress, Error::MisalignedAddress].into_iter().find(|&error| error as u32 == status);
    if with_context(context, |context| context.set_fault(error.unwrap_or(Error::LaunchFailed))) {
        report(&text.text().unwrap_or_default());
    }
}

impl Machine {
    /// Each engine computes as a CPU would on which it is the best.
    pub fn native_workers(&self) -> Workers {
        let vector_bits = match self.settings.engine {
            Engine::Jit => 512,
            Engine::Avx2 => 256,
            Engine::Interpreter => 128,
        };
        Workers { threads: self.settings.threads as u32, vector_bits }
    }
}

impl NativeWork {
    pub fn submit(self, stream: &Stream) -> Result {
        let Machine { settings, memory, .. } = self.context.machine;
        let is_watched = settings.profile.is_some() || settings.shuffle.is_some() || !settings.checks.is_empty();
        let run = || {
            let _pages_stay = memory.remapping.read();
            self.run(0..self.count(), 0);
        };
        if self.tasks.is_brief && !is_watched && stream.run_if_idle(run) {
            return Ok(());
        }
        stream.enqueue(Operation::Native(Arc::new(self)))
    }
}

impl Pieces for NativeWork {
    fn count(&self) -> u64 {
        self.tasks.count
    }

    fn run(&self, pieces: Range<u64>, _slot: u32) {
        let device = Device { context: Arc::as_ptr(&self.context) as u64, accessible, fail };
        (self.tasks.run)(self.tasks.argument, pieces.start, pieces.end, &device);
    }
}

impl Drop for NativeWork {
    fn drop(&mut self) {
        (self.tasks.release)(self.tasks.argument);
    }
}
