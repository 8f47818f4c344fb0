//! Memory of every kind. Device addresses are host addresses.

mod advice;
mod gate;
mod mapping;
mod pages;
mod pool;
mod ranges;
mod regions;
mod sharing;
mod zone;

pub use advice::{Advice, AdviceMap};
pub use mapping::Physical;
pub use pages::GRANULE;
pub use pool::{Pool, PoolUsage};
pub(crate) use ranges::FreeRanges;
pub use regions::Access;
pub use sharing::{SharedCounters, SharedHandle};

use crate::check::{self, OpenMemory, checker};
use crate::{Error, Id, Result, new_id};
use parking_lot::{Mutex, RwLock};
use regions::Regions;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use zone::Zone;

pub const ALIGNMENT: u64 = 512;
/// Large allocations are followed by this gap, so that equal-sized arrays fall on different cache sets.
const STAGGER: u64 = 0x2200;
const STAGGER_FROM: u64 = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    /// With the flags that it was asked for with.
    Pinned(u32),
    /// The program's own memory, with the flags that it was registered with.
    Registered(u32),
}

/// Who may free an allocation.
pub enum Owner {
    /// The program, or else the end of this context.
    Program(Id),
    /// A [`Buffer`] that belongs to this context, or with 0 to none.
    Driver(Id),
    Pool(Arc<Pool>),
    Mapping(Arc<Physical>),
    /// Another process's memory, opened by this context, or with 0 through a pool.
    Import(Id, sharing::Window),
}

pub struct Allocation {
    pub id: Id,
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    pub device: usize,
    pub owner: Owner,
    /// Only stored for the program to read back.
    pub sync_memops: AtomicBool,
    pub advice: Mutex<AdviceMap>,
}

impl Allocation {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    /// Whether the `size` bytes from `address`, which lies inside, do too.
    pub fn holds(&self, address: u64, size: u64) -> bool {
        size <= self.address + self.size - address
    }

    pub fn is_host(&self) -> bool {
        matches!(self.kind, Kind::Pinned(_) | Kind::Registered(_))
    }

    /// The context that made it, or 0.
    pub fn context(&self) -> Id {
        match self.owner {
            Owner::Program(context) | Owner::Driver(context) | Owner::Import(context, _) => context,
            Owner::Pool(_) | Owner::Mapping(_) => 0,
        }
    }
}

/// Memory that the driver allocates for itself, such as a module variable, and frees by dropping.
pub struct Buffer {
    memory: &'static Memory,
    pub address: u64,
}

impl Buffer {
    /// Its first bytes.
    pub(crate) fn read(&self, size: u64) -> Vec<u8> {
        assert!(self.memory.find(self.address).is_some_and(|found| size <= found.size));
        // SAFETY: the buffer is live and this large.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, size as usize) }.to_vec()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.memory.remove(self.address);
    }
}

/// A limited amount of memory, and the zone that holds it from first use.
struct Bank {
    access: Access,
    capacity: u64,
    used: AtomicU64,
    zone: Mutex<Option<Zone>>,
    addresses: OnceLock<Range<u64>>,
}

impl Bank {
    fn new(access: Access, capacity: u64) -> Self {
        Self { access, capacity, used: 0.into(), zone: Mutex::default(), addresses: OnceLock::new() }
    }

    fn charge(&self, size: u64) -> Result {
        let add = |used: u64| used.checked_add(size).filter(|&used| used <= self.capacity);
        self.used.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| Error::OutOfMemory)
    }

    fn refund(&self, size: u64) {
        self.used.fetch_sub(size, Relaxed);
    }

    fn with_zone<T>(&self, work: impl FnOnce(&mut Zone) -> Result<T>) -> Result<T> {
        let mut zone = self.zone.lock();
        let zone = match &mut *zone {
            Some(zone) => zone,
            empty => empty.insert(Zone::new(self.capacity, self.access)?),
        };
        self.addresses.get_or_init(|| zone.reservation.range());
        work(zone)
    }
}

#[derive(Default)]
pub struct Memory {
    /// One for each device, then one for pinned and managed memory.
    banks: Vec<Bank>,
    allocations: RwLock<BTreeMap<u64, Arc<Allocation>>>,
    pub(crate) regions: Regions,
    largest: AtomicU64,
    ever_registered: AtomicBool,
    pending_frees: Mutex<pool::PendingFrees>,
    address_space: Mutex<Option<mapping::AddressSpace>>,
    mappable: OnceLock<Range<u64>>,
    /// For each device, the devices whose pools have granted it access.
    granted_peers: [AtomicU32; crate::settings::MAX_DEVICES],
    /// Whatever touches device memory holds this to read, so that no write is lost while pages move.
    pub(crate) remapping: gate::Gate,
}

fn footprint(size: u64) -> u64 {
    size.next_multiple_of(ALIGNMENT)
        + if size >= STAGGER_FROM { STAGGER } else { 0 }
        + check::gap(size).next_multiple_of(ALIGNMENT)
}

impl Memory {
    pub(crate) fn new(devices: usize, capacity: u64) -> Self {
        let mut banks: Vec<_> = (0..devices).map(|device| Bank::new(Access::owned_by(device), capacity)).collect();
        let shared = (capacity * devices as u64).max(crate::host::memory()).min(crate::host::address_space() / 8);
        banks.push(Bank::new(Access::ALL, shared));
        Self { banks, ..Self::default() }
    }

    fn bank(&self, kind: Kind, device: usize) -> &Bank {
        &self.banks[if kind == Kind::Device { device } else { self.banks.len() - 1 }]
    }

    pub fn free_bytes(&self, device: usize) -> u64 {
        self.banks[device].capacity - self.banks[device].used.load(Relaxed)
    }

    /// The size of the largest object there has been, rounded up so that it seldom changes.
    pub(crate) fn largest(&self) -> u64 {
        self.largest.load(Relaxed)
    }

    /// Whether kernels may read a little beyond any region. Only the program knows what lies around its own memory.
    pub(crate) fn has_margins(&self) -> bool {
        !self.ever_registered.load(Relaxed)
    }

    fn note_size(&self, size: u64) {
        if size > self.largest() {
            self.largest.fetch_max(size.next_multiple_of(GRANULE), Relaxed);
        }
    }

    /// Access to a pool opens all the memory of its device, since they share pages.
    pub fn grant_peer(&self, device: usize, owner: usize) {
        self.granted_peers[device].fetch_or(1 << owner, Relaxed);
    }

    pub(crate) fn granted_peers(&self, device: usize) -> u32 {
        self.granted_peers[device].load(Relaxed)
    }

    fn describe(&self, address: u64, size: u64, kind: Kind, device: usize, owner: Owner) -> Arc<Allocation> {
        self.note_size(size);
        Arc::new(Allocation {
            id: new_id(),
            address,
            size,
            kind,
            device,
            owner,
            sync_memops: false.into(),
            advice: Mutex::default(),
        })
    }

    pub(crate) fn allocate(&self, size: u64, align: u64, kind: Kind, device: usize, owner: Owner) -> Result<u64> {
        Error::InvalidValue.unless(size > 0)?;
        let bank = self.bank(kind, device);
        bank.charge(size)?;
        let _open = OpenMemory::new();
        let place = |zone: &mut Zone| zone.allocate(footprint(size), align.max(ALIGNMENT), &self.regions);
        let address = bank.with_zone(place).inspect_err(|_| bank.refund(size))?;
        let allocation = self.describe(address, size, kind, device, owner);
        // SAFETY: the allocation is new, in a zone, and open.
        checker().inspect(|checker| unsafe { checker.note_allocation(&allocation) });
        self.allocations.write().insert(address, allocation);
        Ok(address)
    }

    pub(crate) fn buffer(
        &'static self,
        size: u64,
        align: u64,
        kind: Kind,
        device: usize,
        context: Id,
    ) -> Result<Buffer> {
        Ok(Buffer { memory: self, address: self.allocate(size.max(1), align, kind, device, Owner::Driver(context))? })
    }

    /// Lets kernels reach the program's own memory.
    pub fn register(&self, range: Range<u64>, flags: u32, writable: bool, device: usize, context: Id) -> Result {
        let mut allocations = self.allocations.write();
        match allocations.range(..range.end).next_back().filter(|(_, other)| other.range().end > range.start) {
            Some((_, other)) if matches!(other.kind, Kind::Registered(_)) => Err(Error::HostMemoryAlreadyRegistered),
            Some(_) => Err(Error::InvalidValue),
            None => Error::InvalidValue.unless(!self.is_reserved(range.start) && pages::populate(&range, writable)),
        }?;
        self.ever_registered.store(true, Relaxed);
        let (address, size) = (range.start, range.end - range.start);
        allocations
            .insert(address, self.describe(address, size, Kind::Registered(flags), device, Owner::Program(context)));
        self.regions.set(range, Some(Access { write: if writable { !0 } else { 0 }, ..Access::ALL }));
        Ok(())
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        let allocations = self.allocations.read();
        allocations
            .range(..=address)
            .next_back()
            .map(|(_, found)| found)
            .filter(|found| address < found.range().end)
            .cloned()
    }

    /// The kind of memory that holds all of `span`, or `None` if it is pageable. Running past an allocation is an error.
    pub(crate) fn kind_of(&self, span: &Range<u64>) -> Result<Option<Kind>> {
        match self.find(span.start) {
            // Neighbouring mappings act as one, once they are accessible.
            Some(found) if matches!(found.owner, Owner::Mapping(_)) => {
                let accessible = self.regions.run_at(span.start).is_some_and(|(run, _)| span.end <= run.end);
                Error::InvalidValue.unless(accessible).map(|()| Some(found.kind))
            }
            Some(found) if span.end <= found.range().end => Ok(Some(found.kind)),
            Some(_) => Err(Error::InvalidValue),
            None => Error::InvalidValue.unless(!self.is_reserved(span.start)).map(|()| None),
        }
    }

    /// Whether the address is one of ours, allocated or not.
    fn is_reserved(&self, address: u64) -> bool {
        let ranges = self.banks.iter().map(|bank| &bank.addresses).chain([&self.mappable]);
        ranges.filter_map(OnceLock::get).any(|range| range.contains(&address))
    }

    /// The allocation that starts at `address`, if it is the program's to free.
    pub(crate) fn freeable(&self, address: u64) -> Option<Arc<Allocation>> {
        let is_freeable = |found: &Arc<Allocation>| {
            found.address == address
                && matches!(found.owner, Owner::Program(_) | Owner::Pool(_) | Owner::Import(0, _))
                && !self.pending_frees.lock().contains(address)
        };
        let found = self.find(address).filter(is_freeable);
        found.is_none().then(|| check::note_refused_free(address));
        found
    }

    /// Frees the allocation that starts at `address`. False if there is none.
    pub(crate) fn remove(&self, address: u64) -> bool {
        let Some(allocation) = self.allocations.write().remove(&address) else { return false };
        match &allocation.owner {
            Owner::Pool(pool) => pool.refund(allocation.size),
            Owner::Import(..) => return true,
            _ => {}
        }
        if let Kind::Registered(_) = allocation.kind {
            self.regions.set(allocation.range(), None);
            return true;
        }
        self.bank(allocation.kind, allocation.device).refund(allocation.size);
        match checker() {
            None => self.release(&allocation),
            Some(checker) => {
                // Kernels remember exact bounds.
                self.regions.invalidate();
                checker.note_free(allocation).iter().for_each(|allocation| self.release(allocation));
            }
        }
        true
    }

    fn release(&self, allocation: &Allocation) {
        if let Some(zone) = &mut *self.bank(allocation.kind, allocation.device).zone.lock() {
            zone.release(allocation.address, footprint(allocation.size), &self.regions);
        }
    }

    pub(crate) fn remove_all_of(&self, context: Id) {
        let owned = |allocation: &&Arc<Allocation>| matches!(allocation.owner, Owner::Program(id) | Owner::Import(id, _) if id == context);
        let addresses: Vec<u64> = self.allocations.read().values().filter(owned).map(|found| found.address).collect();
        addresses.into_iter().for_each(|address| _ = self.remove(address));
    }
}
