//! Memory and counters that other processes of the same user can open.

use super::{Access, GRANULE, Kind, Memory, Owner, pages};
use crate::{Error, Id, Result};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Names some bytes of a file that a process holds open.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct SharedHandle {
    process: u64,
    descriptor: u64,
    /// Descriptors and process ids are reused; this tells whether it is still the same file.
    inode: u64,
    offset: u64,
    size: u64,
    /// The id of the pool that the memory came from, or 0.
    pub pool: Id,
    unused: [u64; 2],
}

impl SharedHandle {
    fn new(file: &File, offset: u64, size: u64) -> Result<Self> {
        let inode = file.metadata().map_err(|_| Error::OperatingSystem)?.ino();
        Ok(Self {
            process: std::process::id().into(),
            descriptor: file.as_raw_fd() as u64,
            inode,
            offset,
            size,
            pool: 0,
            unused: [0; 2],
        })
    }

    pub fn from_bytes(bytes: [u8; 64]) -> Self {
        bytemuck::cast(bytes)
    }

    pub fn to_bytes(self) -> [u8; 64] {
        bytemuck::cast(self)
    }

    /// As on a GPU, a process cannot open its own handle.
    fn open(&self) -> Result<File> {
        Error::InvalidContext.unless(self.process != u64::from(std::process::id()))?;
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let end = self.offset.checked_add(self.size).filter(|_| self.size > 0).ok_or(Error::InvalidValue)?;
        let is_ours =
            std::fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().starts_with("/memfd:softwarp"));
        let file = is_ours.then(|| File::options().read(true).write(true).open(path).ok()).flatten();
        let same = |file: &File| file.metadata().is_ok_and(|found| found.ino() == self.inode && end <= found.len());
        file.filter(same).ok_or(Error::InvalidHandle)
    }
}

/// Granules of a file, mapped here until dropped.
pub struct Window {
    memory: &'static Memory,
    range: Range<u64>,
}

impl Window {
    fn new(memory: &'static Memory, file: &File, offset: u64, size: u64) -> Result<Self> {
        let (first, size) = (offset / GRANULE * GRANULE, (offset % GRANULE + size).next_multiple_of(GRANULE));
        memory.with_address_space(|space| {
            let start = space.free.take(size, GRANULE).ok_or(Error::OutOfMemory)?;
            space.pages.map_file(&(start..start + size), file, first).inspect_err(|_| space.free.give(start, size))?;
            Ok(Self { memory, range: start..start + size })
        })
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.memory.regions.set(self.range.clone(), None);
        // If the system refuses, the addresses merely stay in use.
        let _ = self.memory.with_address_space(|space| {
            space
                .pages
                .map_fresh(&self.range)
                .map(|()| space.free.give(self.range.start, self.range.end - self.range.start))
        });
    }
}

impl Memory {
    /// Moves the allocation's pages into a file, in place.
    pub fn export(&self, address: u64) -> Result<SharedHandle> {
        let exportable = |found: &Arc<super::Allocation>| {
            found.kind == Kind::Device && matches!(found.owner, Owner::Program(_) | Owner::Pool(_))
        };
        let allocation = self.find(address).filter(exportable).ok_or(Error::InvalidValue)?;
        let _nothing_runs = self.remapping.write();
        self.bank(Kind::Device, allocation.device).with_zone(|zone| {
            let offset = allocation.address - zone.reservation.range().start;
            let handle = SharedHandle::new(zone.share(allocation.address, allocation.size)?, offset, allocation.size)?;
            Ok(SharedHandle { pool: if let Owner::Pool(pool) = &allocation.owner { pool.id } else { 0 }, ..handle })
        })
    }

    /// The allocation that holds `address`, if it is device memory that no other process can have opened.
    pub(crate) fn private_range(&self, address: u64) -> Option<Range<u64>> {
        let found = self.find(address).filter(|found| found.kind == Kind::Device)?;
        matches!(found.owner, Owner::Program(_) | Owner::Driver(_) | Owner::Pool(_)).then_some(())?;
        let is_shared = self.bank(Kind::Device, found.device).with_zone(|zone| Ok(zone.shares(found.address)));
        (is_shared == Ok(false)).then(|| found.range())
    }

    pub fn import(&'static self, handle: &SharedHandle, device: usize, context: Id) -> Result<u64> {
        let window = Window::new(self, &handle.open()?, handle.offset, handle.size)?;
        let address = window.range.start + handle.offset % GRANULE;
        self.regions.set(window.range.clone(), Some(Access { peers_of: 0, ..Access::ALL }));
        let allocation = self.describe(address, handle.size, Kind::Device, device, Owner::Import(context, window));
        self.allocations.write().insert(address, allocation);
        Ok(address)
    }

    pub fn close_import(&self, address: u64) -> Result {
        let imported = self.find(address).is_some_and(|found| matches!(found.owner, Owner::Import(..)));
        Error::InvalidValue.unless(imported && self.remove(address))
    }
}

/// How many records of an event have been queued, and how many reached.
pub struct SharedCounters {
    file: File,
    window: Window,
}

impl SharedCounters {
    const BYTES: u64 = 16;

    /// New counters, or those of another process.
    pub fn new(memory: &'static Memory, handle: Option<SharedHandle>) -> Result<Arc<Self>> {
        Error::InvalidHandle.unless(handle.is_none_or(|handle| handle.size == Self::BYTES))?;
        let file = handle.map_or_else(|| pages::memory_file(Self::BYTES), |handle| handle.open())?;
        Ok(Arc::new(Self { window: Window::new(memory, &file, 0, Self::BYTES)?, file }))
    }

    pub fn handle(&self) -> Result<SharedHandle> {
        SharedHandle::new(&self.file, 0, Self::BYTES)
    }

    fn counters(&self) -> &[AtomicU64; 2] {
        // SAFETY: the window starts with the file's two words, and lives as long as `self`.
        unsafe { &*(self.window.range.start as *const _) }
    }

    pub(crate) fn started(&self) -> &AtomicU64 {
        &self.counters()[0]
    }

    pub(crate) fn finished(&self) -> &AtomicU64 {
        &self.counters()[1]
    }
}
