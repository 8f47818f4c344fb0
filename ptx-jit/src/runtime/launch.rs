//! A launch, and the services that its kernel gets from the device.

use crate::Program;
use std::sync::Arc;

/// Addresses `start..end` that kernels may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub writable: bool,
}

/// The device, as a running kernel sees it.
///
/// # Safety
/// Kernels read and write regions directly. One must stay mapped until [`Host::epoch`] has changed and every
/// [`crate::BlockRunner::run`] call that began before that has returned.
pub unsafe trait Host: Send + Sync {
    /// The run of accessible memory around `address`. Answers are cached, and wider ones miss less often.
    fn region(&self, address: u64) -> Option<Region>;

    /// Changes whenever an earlier answer of [`Host::region`] may have become wrong. Hosts that answer differently
    /// never give the same number.
    fn epoch(&self) -> u64;

    /// The allocation that holds `address`, if only this process's kernels can do atomics on it, and it is so small
    /// that one thread at a time does those faster than all at once.
    fn small_private_allocation(&self, _address: u64) -> Option<std::ops::Range<u64>> {
        None
    }

    /// The output of one thread's `printf`.
    fn print(&self, text: &[u8]);

    /// `malloc` on the device heap: a 16-byte-aligned address, or 0.
    fn heap_allocate(&self, size: u64) -> u64;

    /// `free` on the device heap. False if `address` is no live allocation of it.
    fn heap_free(&self, address: u64) -> bool;

    /// The result of a call of the device runtime. Only kernels with [`crate::KernelInfo::calls_runtime`] make any.
    fn device_runtime(&self, _call: crate::RuntimeCall) -> u64 {
        const NOT_SUPPORTED: u64 = 801;
        NOT_SUPPORTED
    }
}

pub struct Launch {
    /// Prepared for this launch's block size.
    pub program: Arc<Program>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// `cudaLimitStackSize`.
    pub stack_limit: u32,
    /// Laid out by [`crate::KernelInfo::parameters`].
    pub parameters: Vec<u8>,
    /// The address of each of [`crate::Module::variables`].
    pub symbols: Arc<[u64]>,
    /// `%envreg0` to `%envreg3`. A cooperative launch puts the high and low words of its grid workspace in 1 and 2.
    /// The last holds the number of multiprocessors.
    pub environment: [u32; 4],
    /// It moves so much data that its outputs had better go straight to memory.
    pub outgrows_cache: bool,
    pub host: Arc<dyn Host>,
    pub watch: crate::Watch,
}

impl Region {
    pub(crate) const NOWHERE: Self = Self { start: 0, end: 0, writable: false };

    #[inline]
    pub(crate) fn allows(&self, address: u64, size: u32, write: bool) -> bool {
        self.holds(address)
            && self.holds(address.saturating_add(size.saturating_sub(1).into()))
            && (self.writable || !write)
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}
