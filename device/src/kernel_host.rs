//! The services that a context's running kernels call on: address checks, `printf` and the heap.

use crate::check::{self, checker};
use crate::memory::{Buffer, FreeRanges, Kind};
use crate::{Error, Id, Machine, Result};
use parking_lot::Mutex;
use ptx_jit::Region;
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

/// A GPU would overwrite older output past its buffer's size. This much is written out early instead.
const MAX_PENDING_OUTPUT: usize = 8 << 20;
const DEFAULT_HEAP_BYTES: u64 = 8 << 20;
/// Each thread that shares a larger allocation than its part of this has enough lines to itself for atomics to scale.
const DEFERRED_BYTES: u64 = 16 << 20;
const HEAP_ALIGNMENT: u64 = 16;
/// The epoch's low bits tell contexts apart.
const CONTEXT_BITS: u32 = 24;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

struct Heap {
    _memory: Buffer,
    free: FreeRanges,
    sizes: FxHashMap<u64, u64>,
}

/// Aligned as [`crate::Function`] is.
#[repr(align(64))]
pub struct KernelHost {
    machine: &'static Machine,
    device: usize,
    context: Id,
    serial: u64,
    peers: AtomicU32,
    has_output: AtomicBool,
    output: Mutex<Vec<u8>>,
    /// Its size, and the heap from the first `malloc` on.
    heap: Mutex<(u64, Option<Heap>)>,
    /// Strings that kernels have been given.
    texts: Mutex<FxHashMap<CString, Buffer>>,
}

impl KernelHost {
    pub fn new(machine: &'static Machine, device: usize, context: Id) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let serial = SERIAL.fetch_add(1, Relaxed) % (1 << CONTEXT_BITS);
        let (peers, has_output, output, texts) = Default::default();
        Self {
            machine,
            device,
            context,
            serial,
            peers,
            has_output,
            output,
            texts,
            heap: Mutex::new((DEFAULT_HEAP_BYTES, None)),
        }
    }

    pub fn reset(&self) {
        *self.heap.lock() = (DEFAULT_HEAP_BYTES, None);
        self.texts.lock().clear();
        self.peers.store(0, Relaxed);
        self.machine.memory.regions.invalidate();
    }

    pub fn resize_heap(&self, size: u64) -> Result {
        Error::OutOfMemory.unless(size <= self.machine.memory.free_bytes(self.device))?;
        let mut heap = self.heap.lock();
        Error::InvalidValue.unless(heap.1.is_none() || heap.0 == size)?;
        heap.0 = size;
        Ok(())
    }

    /// Gives the previous state.
    pub fn set_peer(&self, device: usize, enable: bool) -> bool {
        let bit = 1 << device;
        let before = if enable { self.peers.fetch_or(bit, Relaxed) } else { self.peers.fetch_and(!bit, Relaxed) };
        self.machine.memory.regions.invalidate();
        before & bit != 0
    }

    /// Output waits for a synchronization, as on a GPU, and goes through C's buffer to stay in order with the host's.
    pub fn flush_output(&self) {
        if self.has_output.load(Relaxed) {
            let mut output = self.output.lock();
            self.has_output.store(false, Relaxed);
            // SAFETY: the bytes are live, and `stdout` is the C library's own stream.
            unsafe {
                libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout);
                libc::fflush(stdout);
            }
            output.clear();
        }
    }

    /// The address of a copy that stays until a reset, or 0.
    pub fn constant_text(&self, text: CString, upload: impl FnOnce(&[u8]) -> Result<Buffer>) -> u64 {
        let mut texts = self.texts.lock();
        let known = texts.get(&text).map(|buffer| buffer.address);
        known
            .or_else(|| upload(text.as_bytes_with_nul()).ok().map(|new| texts.entry(text).or_insert(new).address))
            .unwrap_or(0)
    }

    fn new_heap(&self, size: u64) -> Option<Heap> {
        let memory = self.machine.memory.buffer(size, 1, Kind::Device, self.device, self.context).ok()?;
        checker().inspect(|checker| checker.note_heap(memory.address..memory.address + size));
        let free = FreeRanges::new(memory.address..memory.address + size);
        Some(Heap { _memory: memory, free, sizes: FxHashMap::default() })
    }
}

// SAFETY: our own memory is never unmapped, and registered memory loses its region only after all work has drained.
unsafe impl ptx_jit::Host for KernelHost {
    fn region(&self, address: u64) -> Option<Region> {
        let memory = &self.machine.memory;
        memory.regions.find(address, self.device, self.peers.load(Relaxed) | memory.granted_peers(self.device))
    }

    fn epoch(&self) -> u64 {
        self.machine.memory.regions.epoch() << CONTEXT_BITS | self.serial
    }

    fn small_private_allocation(&self, address: u64) -> Option<Range<u64>> {
        let largest = DEFERRED_BYTES / self.machine.settings.threads as u64;
        self.machine.memory.private_range(address).filter(|range| range.end - range.start <= largest)
    }

    fn print(&self, text: &[u8]) {
        let mut output = self.output.lock();
        output.extend_from_slice(text);
        self.has_output.store(true, Relaxed);
        if output.len() > MAX_PENDING_OUTPUT {
            drop(output);
            self.flush_output();
        }
    }

    fn heap_allocate(&self, size: u64) -> u64 {
        let (capacity, heap) = &mut *self.heap.lock();
        if heap.is_none() {
            *heap = self.new_heap(*capacity);
        }
        let mut allocate = || {
            let (heap, size) =
                (heap.as_mut()?, size.max(1).checked_add(check::heap_gap())?.checked_next_multiple_of(HEAP_ALIGNMENT)?);
            heap.free.take(size, HEAP_ALIGNMENT).inspect(|&address| _ = heap.sizes.insert(address, size))
        };
        let Some(address) = allocate() else { return 0 };
        // SAFETY: the block is new, in a zone, and open while a kernel runs.
        checker().inspect(|checker| unsafe { checker.note_heap_block(address..address + size) });
        address
    }

    fn heap_free(&self, address: u64) -> bool {
        let Some(heap) = &mut self.heap.lock().1 else { return false };
        let Some(size) = heap.sizes.remove(&address) else { return false };
        heap.free.give(address, size);
        if let Some(checker) = checker() {
            checker.note_heap_free(address);
            self.machine.memory.regions.invalidate();
        }
        true
    }
}
