//! A context: what a program owns on one device.

use crate::graph::{self, GraphAllocation};
use crate::kernel_host::KernelHost;
use crate::memory::{Buffer, Kind, Owner};
use crate::stream::Order;
use crate::{Error, Id, Machine, Module, Result, limits, new_id};
use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    StackSize,
    PrintfBufferSize,
    HeapSize,
    SyncDepth,
    PendingLaunches,
    L2FetchGranularity,
    PersistingL2Size,
}

impl Limit {
    /// As CUDA numbers them.
    pub fn numbered(number: u32) -> Result<Self> {
        use Limit::*;
        let all =
            [StackSize, PrintfBufferSize, HeapSize, SyncDepth, PendingLaunches, L2FetchGranularity, PersistingL2Size];
        let unknown =
            if number < cuda_abi::driver::CU_LIMIT_MAX { Error::UnsupportedLimit } else { Error::InvalidValue };
        all.get(number as usize).copied().ok_or(unknown)
    }
}

const DEFAULT_LIMITS: [u64; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];

pub struct Context {
    pub id: Id,
    pub machine: &'static Machine,
    pub device: usize,
    pub is_primary: bool,
    /// Scheduling flags and cache preferences, only stored for the program to read back.
    pub flags: AtomicU32,
    pub cache_preference: AtomicU32,
    active: AtomicBool,
    /// Changes at every reset.
    life: AtomicU64,
    faulted: AtomicBool,
    fault: Mutex<Error>,
    limits: [AtomicU64; 7],
    pub(crate) order: CachePadded<Mutex<Order>>,
    /// By the id of their library.
    pub(crate) modules: Mutex<FxHashMap<Id, Arc<Module>>>,
    pub(crate) host: Arc<KernelHost>,
}

impl Context {
    pub(crate) fn inactive(machine: &'static Machine, device: usize, is_primary: bool) -> Arc<Self> {
        let id = new_id();
        let context = Arc::new(Self {
            id,
            machine,
            device,
            is_primary,
            flags: 0.into(),
            cache_preference: 0.into(),
            active: false.into(),
            life: new_id().into(),
            faulted: false.into(),
            fault: Mutex::new(Error::Unknown),
            limits: DEFAULT_LIMITS.map(Into::into),
            order: CachePadded::default(),
            modules: Mutex::default(),
            host: Arc::new(KernelHost::new(machine, device, id)),
        });
        let mut contexts = machine.contexts.lock();
        contexts.retain(|other| other.strong_count() > 0);
        contexts.push(Arc::downgrade(&context));
        context
    }

    pub fn new(machine: &'static Machine, device: usize) -> Arc<Self> {
        let context = Self::inactive(machine, device, false);
        context.activate();
        context
    }

    pub fn activate(&self) {
        self.active.store(true, Release);
    }

    pub fn is_active(&self) -> bool {
        self.active.load(Acquire)
    }

    /// An id for the time from one reset to the next.
    pub fn life(&self) -> Id {
        self.life.load(Relaxed)
    }

    /// Whether it can take calls: it is active, and no kernel has faulted.
    pub fn check(&self) -> Result {
        Error::ContextIsDestroyed.unless(self.is_active())?;
        self.fault()
    }

    pub fn fault(&self) -> Result {
        if self.faulted.load(Acquire) { Err(*self.fault.lock()) } else { Ok(()) }
    }

    /// The first fault sticks until a reset. True if this is it.
    pub(crate) fn set_fault(&self, error: Error) -> bool {
        let mut fault = self.fault.lock();
        let first = !self.faulted.load(Relaxed);
        if first {
            *fault = error;
            self.faulted.store(true, Release);
        }
        first
    }

    /// Waits for its work, frees all that it owns, and leaves it inactive.
    pub fn reset(self: &Arc<Self>) {
        graph::forget_captures(self.id);
        self.drain();
        self.active.store(false, Release);
        self.life.store(new_id(), Relaxed);
        *self.order.lock() = Order::default();
        let modules = std::mem::take(&mut *self.modules.lock());
        modules.values().for_each(|module| module.release());
        self.host.reset();
        self.machine.memory.remove_all_of(self.id);
        self.limits.iter().zip(DEFAULT_LIMITS).for_each(|(limit, value)| limit.store(value, Relaxed));
        [&self.flags, &self.cache_preference].iter().for_each(|value| value.store(0, Relaxed));
        self.faulted.store(false, Release);
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits[limit as usize].load(Relaxed)
    }

    pub fn set_limit(&self, limit: Limit, value: u64) -> Result {
        match limit {
            Limit::StackSize => Error::InvalidValue.unless(value <= limits::MAX_STACK_BYTES)?,
            Limit::L2FetchGranularity => Error::InvalidValue.unless(value <= 128)?,
            Limit::HeapSize => self.host.resize_heap(value)?,
            _ => {}
        }
        self.limits[limit as usize].store(value, Relaxed);
        Ok(())
    }

    pub fn allocate(&self, size: u64, kind: Kind) -> Result<u64> {
        graph::check_unsafe_call()?;
        self.machine.memory.allocate(size, 1, kind, self.device, Owner::Program(self.id))
    }

    /// A new buffer that holds `contents`.
    pub fn upload(&self, contents: &[u8]) -> Result<Buffer> {
        let (buffer, _pages_stay) =
            (self.buffer(contents.len() as u64, 1)?, self.machine.memory.remapping.read_recursive());
        // SAFETY: the buffer is new and this large.
        unsafe { std::ptr::copy_nonoverlapping(contents.as_ptr(), buffer.address as *mut u8, contents.len()) };
        Ok(buffer)
    }

    pub fn buffer(&self, size: u64, align: u64) -> Result<Buffer> {
        self.machine.memory.buffer(size, align, Kind::Device, self.device, self.id)
    }

    /// Frees or unregisters memory of an accepted kind, once the work that may use it is done.
    pub fn free(self: &Arc<Self>, address: u64, accepts: fn(Kind) -> bool) -> Result {
        let memory = &self.machine.memory;
        graph::check_unsafe_call()?;
        if let Some(_kept_until_idle) = GraphAllocation::free(address) {
            self.drain();
            return self.fault();
        }
        let allocation = memory.freeable(address).filter(|found| accepts(found.kind)).ok_or(Error::InvalidValue)?;
        if ![0, self.id].contains(&allocation.context()) || matches!(allocation.kind, Kind::Registered(_)) {
            self.machine.drain();
        }
        self.drain();
        self.fault()?;
        Error::InvalidValue.unless(memory.remove(address))
    }

    pub fn set_peer_access(&self, peer: &Self, enable: bool) -> Result {
        Error::InvalidDevice.unless(peer.device != self.device || !enable)?;
        let was_enabled = self.host.set_peer(peer.device, enable);
        if enable { Error::PeerAccessAlreadyEnabled } else { Error::PeerAccessNotEnabled }.unless(was_enabled != enable)
    }

    /// Writes out what its kernels have printed.
    pub fn flush_output(&self) {
        self.host.flush_output();
    }
}
