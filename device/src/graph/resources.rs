//! What graphs and their launches keep alive: memory, conditions and the program's own objects.

use crate::memory::{Buffer, Kind};
use crate::{Context, Error, Id, Machine, Result, new_id};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};

/// Calls the program's destructor when the last reference goes.
pub struct UserObject {
    pub id: Id,
    destroy: extern "C" fn(u64),
    argument: u64,
}

impl UserObject {
    pub fn new(destroy: extern "C" fn(u64), argument: u64) -> Arc<Self> {
        Arc::new(Self { id: new_id(), destroy, argument })
    }
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destroy)(self.argument);
    }
}

/// The value that a conditional node tests. Kernels set it by storing to its handle.
pub struct Condition {
    word: Buffer,
    /// Assigned at the start of every launch.
    default: Option<u32>,
}

static CONDITIONS: Mutex<BTreeMap<u64, Weak<Condition>>> = Mutex::new(BTreeMap::new());

impl Drop for Condition {
    fn drop(&mut self) {
        CONDITIONS.lock().remove(&self.handle());
    }
}

impl Condition {
    pub(super) fn new(context: &Context, default: Option<u32>) -> Result<Arc<Self>> {
        let condition = Arc::new(Self { word: context.upload(&[0; 4])?, default });
        CONDITIONS.lock().insert(condition.handle(), Arc::downgrade(&condition));
        Ok(condition)
    }

    pub fn find(handle: u64) -> Option<Arc<Self>> {
        CONDITIONS.lock().get(&handle)?.upgrade()
    }

    pub fn handle(&self) -> u64 {
        self.word.address
    }

    fn word(&self) -> &AtomicU32 {
        // SAFETY: the buffer holds one aligned word for as long as `self` lives.
        unsafe { AtomicU32::from_ptr(self.word.address as _) }
    }

    pub(super) fn value(&self) -> u32 {
        self.word().load(SeqCst)
    }

    pub(super) fn restart(&self) {
        self.default.inspect(|&value| self.word().store(value, SeqCst));
    }
}

/// The memory of an allocation node. Its address is fixed, so it is held for as long as a graph could launch it, and
/// after a launch until it is freed.
pub struct GraphAllocation {
    buffer: Buffer,
    pub size: u64,
    pub device: usize,
}

#[derive(Default)]
struct Ledger {
    /// By address: every allocation, and a reference to it while it has been launched and not freed.
    entries: BTreeMap<u64, Option<Arc<GraphAllocation>>>,
    /// For each device, the bytes held now and at most.
    bytes: [[u64; 2]; crate::settings::MAX_DEVICES],
}

static LEDGER: std::sync::LazyLock<Mutex<Ledger>> = std::sync::LazyLock::new(Mutex::default);

/// The bytes that graphs hold on a device, and their high-water mark, which `reset` lowers first.
pub fn graph_memory(device: usize, reset: bool) -> [u64; 2] {
    let bytes = &mut LEDGER.lock().bytes[device];
    if reset {
        bytes[1] = bytes[0];
    }
    *bytes
}

impl GraphAllocation {
    pub fn new(machine: &'static Machine, device: usize, size: u64) -> Result<Arc<Self>> {
        let allocation =
            Arc::new(Self { buffer: machine.memory.buffer(size, 1, Kind::Device, device, 0)?, size, device });
        let mut ledger = LEDGER.lock();
        ledger.entries.insert(allocation.address(), None);
        let [held, most] = ledger.bytes[device];
        ledger.bytes[device] = [held + size, most.max(held + size)];
        Ok(allocation)
    }

    pub fn address(&self) -> u64 {
        self.buffer.address
    }

    pub fn exists(address: u64) -> bool {
        LEDGER.lock().entries.contains_key(&address)
    }

    /// Launching it again before it is freed is an error, unless that frees it.
    pub(super) fn launch(self: &Arc<Self>, free_first: bool) -> Result {
        let before = LEDGER.lock().entries.get_mut(&self.address()).and_then(|entry| entry.replace(self.clone()));
        Error::InvalidValue.unless(before.is_none() || free_first)
    }

    /// The caller keeps the result until earlier work is done.
    pub(crate) fn free(address: u64) -> Option<Arc<Self>> {
        LEDGER.lock().entries.get_mut(&address)?.take()
    }
}

impl Drop for GraphAllocation {
    fn drop(&mut self) {
        let mut ledger = LEDGER.lock();
        ledger.entries.remove(&self.buffer.address);
        ledger.bytes[self.device][0] -= self.size;
    }
}
