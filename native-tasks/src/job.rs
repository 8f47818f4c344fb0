//! Work made of tasks, and how the driver runs it.

use cuda_abi::driver::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_MISALIGNED_ADDRESS};
use cuda_abi::native::{Accessible, Device, Tasks};
use std::cell::Cell;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a task could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("an operand of {bytes} bytes at {address:#x} is not all in device memory")]
    Inaccessible { address: u64, bytes: u64 },
    #[error("an operand is at the misaligned address {0:#x}")]
    Misaligned(u64),
    #[error("{0}")]
    Other(&'static str),
}

/// Says what memory a task may touch.
///
/// # Safety
/// A range that passes stays mapped, with that access, while `self` is borrowed.
pub unsafe trait Memory {
    fn check(&self, address: u64, bytes: u64, alignment: u64, write: bool) -> Result<(), Fault>;
}

/// Host memory that a function's caller has passed.
pub struct CallerMemory;

// SAFETY: it is only used on what the caller vouches for, during the call.
unsafe impl Memory for CallerMemory {
    fn check(&self, address: u64, bytes: u64, _: u64, _: bool) -> Result<(), Fault> {
        if address == 0 { Err(Fault::Inaccessible { address, bytes }) } else { Ok(()) }
    }
}

/// Work whose tasks may run in any order, at once, and again.
pub trait Job: Send + Sync {
    fn tasks(&self) -> usize;
    fn run(&self, memory: &dyn Memory, task: usize) -> Result<(), Fault>;

    /// Whether all of it takes a few microseconds at most.
    fn is_brief(&self) -> bool {
        false
    }
}

/// A single task.
impl<F: Fn(&dyn Memory) -> Result<(), Fault> + Send + Sync> Job for F {
    fn tasks(&self) -> usize {
        1
    }

    fn run(&self, memory: &dyn Memory, _: usize) -> Result<(), Fault> {
        self(memory)
    }
}

struct DeviceMemory<'a> {
    device: &'a Device,
    /// The driver's last answers for reading and for writing.
    recent: [Cell<Accessible>; 2],
}

// SAFETY: the driver keeps what it calls accessible mapped while work runs.
unsafe impl Memory for DeviceMemory<'_> {
    fn check(&self, address: u64, bytes: u64, alignment: u64, write: bool) -> Result<(), Fault> {
        if address & (alignment - 1) != 0 {
            return Err(Fault::Misaligned(address));
        }
        let (recent, mut next) = (&self.recent[usize::from(write)], address);
        while next - address < bytes {
            if !(recent.get().start..recent.get().end).contains(&next) {
                recent.set((self.device.accessible)(self.device.context, next, write));
            }
            if recent.get().end <= next {
                return Err(Fault::Inaccessible { address, bytes });
            }
            next = recent.get().end;
        }
        Ok(())
    }
}

struct Queued {
    routine: &'static str,
    job: Box<dyn Job>,
}

pub(crate) fn into_tasks(routine: &'static str, job: Box<dyn Job>) -> Tasks {
    let (count, is_brief) = (job.tasks() as u64, job.is_brief());
    Tasks { count, is_brief, run, release, argument: Box::into_raw(Box::new(Queued { routine, job })) as u64 }
}

extern "C" fn run(argument: u64, first: u64, end: u64, device: &Device) {
    // SAFETY: it is the box that `into_tasks` made, which lives until `release`.
    let Queued { routine, job } = unsafe { &*(argument as *const Queued) };
    let memory = DeviceMemory { device, recent: Default::default() };
    let outcome = catch_unwind(AssertUnwindSafe(|| (first..end).try_for_each(|task| job.run(&memory, task as usize))));
    if let Err(fault) = outcome.unwrap_or(Err(Fault::Other("internal error, please report it"))) {
        let status = match fault {
            Fault::Inaccessible { .. } => CUDA_ERROR_ILLEGAL_ADDRESS,
            Fault::Misaligned(_) => CUDA_ERROR_MISALIGNED_ADDRESS,
            Fault::Other(_) => CUDA_ERROR_LAUNCH_FAILED,
        };
        let text = CString::new(format!("{routine}: {fault}")).unwrap_or_default();
        (device.fail)(device.context, status, cuda_abi::Ptr::of_text(&text));
    }
}

extern "C" fn release(argument: u64) {
    // SAFETY: it is the box that `into_tasks` made, and the driver releases it once.
    drop(unsafe { Box::from_raw(argument as *mut Queued) });
}
