//! Catches host code that dereferences a device pointer, by protecting device memory while the device is idle.

use super::host_trace::HostTrace;
use crate::memory::GRANULE;
use crate::settings::MAX_DEVICES;
use parking_lot::Mutex;
use ptx_jit::Inspector;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// Changing the protection may take this long, and then this share of the run. Past that, memory stays open for now.
const FREE_TIME: Duration = Duration::from_millis(20);
const SHARE_OF_RUN: u32 = 20;

struct Guarded {
    start: Instant,
    spent: Duration,
    /// By device.
    ranges: [Range<u64>; MAX_DEVICES],
    users: usize,
    is_closed: bool,
}

static GUARDED: OnceLock<Mutex<Guarded>> = OnceLock::new();
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

fn protect(range: &Range<u64>, is_closed: bool) {
    let access = if is_closed { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
    // SAFETY: it is device memory, which whoever touches it has opened, or else `on_fault` opens.
    unsafe { libc::mprotect(range.start as _, (range.end - range.start) as usize, access) };
}

impl Guarded {
    fn set_closed(&mut self, is_closed: bool) {
        if std::mem::replace(&mut self.is_closed, is_closed) != is_closed {
            let start = Instant::now();
            self.ranges.iter().filter(|range| !range.is_empty()).for_each(|range| protect(range, is_closed));
            self.spent += start.elapsed();
        }
    }
}

/// While one lives, device memory can be touched.
pub struct OpenMemory(Option<&'static Mutex<Guarded>>);

impl OpenMemory {
    #[inline]
    pub fn new() -> Self {
        Self(GUARDED.get().inspect(|guarded| {
            let mut guarded = guarded.lock();
            guarded.users += 1;
            guarded.set_closed(false);
        }))
    }
}

impl Drop for OpenMemory {
    #[inline]
    fn drop(&mut self) {
        let Some(mut guarded) = self.0.map(Mutex::lock) else { return };
        guarded.users -= 1;
        if guarded.users == 0 && guarded.spent < FREE_TIME + guarded.start.elapsed() / SHARE_OF_RUN {
            guarded.set_closed(true);
        }
    }
}

/// Extends the protection over a new allocation in a device's zone, which is mapped from its start up to there.
pub fn cover(device: usize, range: &Range<u64>) {
    let Some(mut guarded) = GUARDED.get().map(Mutex::lock) else { return };
    let (known, start) = (&mut guarded.ranges[device], range.start / GRANULE * GRANULE);
    *known = if known.is_empty() { start } else { start.min(known.start) }
        ..range.end.next_multiple_of(GRANULE).max(known.end);
}

pub fn start() {
    let (ranges, spent) = Default::default();
    GUARDED.get_or_init(|| Mutex::new(Guarded { start: Instant::now(), spent, ranges, users: 0, is_closed: false }));
    // SAFETY: zeros are valid for the structures, and the handler has the signature that its flags say.
    PREVIOUS_ACTION.get_or_init(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous
    });
}

/// False if the address is none of ours. It locks and allocates, which is safe enough here: the fault interrupts an
/// access to device memory, and neither our own locks nor the allocator's are held around one.
fn let_through(address: u64) -> bool {
    let (Some(guarded), Some(checker)) = (GUARDED.get(), super::checker()) else { return false };
    if !guarded.lock().ranges.iter().any(|range| range.contains(&address)) {
        return false;
    }
    let trace = HostTrace::capture();
    if trace.interrupts_us() {
        guarded.lock().set_closed(false);
    } else {
        checker.note_host_access(address, &trace);
    }
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let (start, end) = checker.allocation(address).map_or((address, address + 1), |found| (found.start, found.end));
    protect(&(start / page * page..end.next_multiple_of(page)), false);
    true
}

extern "C" fn on_fault(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid details. The previous handler is called as its own flags say.
    unsafe {
        let is_ours = std::panic::catch_unwind(|| let_through((*details).si_addr() as u64)).unwrap_or(false);
        match PREVIOUS_ACTION.get().filter(|_| !is_ours) {
            None => {}
            Some(previous) if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) =
                    std::mem::transmute(previous.sa_sigaction);
                handler(signal, details, context);
            }
            Some(previous) => {
                libc::sigaction(signal, previous, std::ptr::null_mut());
                libc::raise(signal);
            }
        }
    }
}
