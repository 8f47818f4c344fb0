//! Virtual memory management: address ranges that the program reserves, and physical memory that it maps into them.

use super::pages::{self, Reservation};
use super::{Access, Allocation, FreeRanges, GRANULE, Kind, Memory, Owner};
use crate::{Error, Id, Result, new_id};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

const ADDRESS_SPACE: u64 = 8 << 40;

pub(super) struct AddressSpace {
    pub pages: Reservation,
    pub free: FreeRanges,
    /// The end of each of the program's reservations, by its start.
    reserved: BTreeMap<u64, u64>,
}

/// Memory without an address. It is a file, so that it can be mapped twice and passed to another process.
pub struct Physical {
    pub id: Id,
    pub file: File,
    pub size: u64,
    /// `None` for host memory.
    pub device: Option<usize>,
    pub exportable: bool,
    charged: Option<&'static super::Bank>,
}

impl Physical {
    pub fn new(memory: &'static Memory, size: u64, device: Option<usize>, exportable: bool) -> Result<Arc<Self>> {
        Error::InvalidValue.unless(size > 0 && size.is_multiple_of(GRANULE))?;
        let bank = memory.bank(if device.is_some() { Kind::Device } else { Kind::Managed }, device.unwrap_or(0));
        bank.charge(size)?;
        let file = pages::memory_file(size).inspect_err(|_| bank.refund(size))?;
        Ok(Arc::new(Self { id: new_id(), file, size, device, exportable, charged: Some(bank) }))
    }

    pub fn import(file: File, device: usize) -> Result<Arc<Self>> {
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Error::InvalidValue.unless(size > 0 && size.is_multiple_of(GRANULE))?;
        Ok(Arc::new(Self { id: new_id(), file, size, device: Some(device), exportable: true, charged: None }))
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        self.charged.inspect(|bank| bank.refund(self.size));
    }
}

fn granules(address: u64, size: u64) -> Result<Range<u64>> {
    let end = address.checked_add(size).filter(|_| size > 0 && (address | size).is_multiple_of(GRANULE));
    Ok(address..end.ok_or(Error::InvalidValue)?)
}

impl Memory {
    pub(super) fn with_address_space<T>(&self, work: impl FnOnce(&mut AddressSpace) -> Result<T>) -> Result<T> {
        let mut space = self.address_space.lock();
        work(match &mut *space {
            Some(space) => space,
            empty => {
                let pages = Reservation::new(ADDRESS_SPACE.min(crate::host::address_space() / 8))?;
                self.mappable.get_or_init(|| pages.range());
                empty.insert(AddressSpace { free: FreeRanges::new(pages.range()), pages, reserved: BTreeMap::new() })
            }
        })
    }

    pub fn reserve(&self, size: u64, align: u64, hint: u64) -> Result<u64> {
        granules(hint, size).and(Error::InvalidValue.unless(align == 0 || align.is_power_of_two()))?;
        self.with_address_space(|space| {
            let hinted = hint.is_multiple_of(align.max(1)).then(|| space.free.take_at(hint, size)).flatten();
            let address = hinted.or_else(|| space.free.take(size, align.max(GRANULE))).ok_or(Error::OutOfMemory)?;
            space.reserved.insert(address, address + size);
            // Neighbouring reservations can be used as one buffer.
            let span =
                space.reserved.first_key_value().zip(space.reserved.last_key_value()).filter(|_| hinted.is_some());
            self.note_size(span.map_or(size, |((first, _), (_, end))| end - first));
            Ok(address)
        })
    }

    fn overlaps_allocation(&self, range: &Range<u64>) -> bool {
        self.allocations.read().range(..range.end).next_back().is_some_and(|(_, found)| found.range().end > range.start)
    }

    pub fn free_reservation(&self, address: u64, size: u64) -> Result {
        let range = granules(address, size)?;
        self.with_address_space(|space| {
            Error::InvalidValue
                .unless(space.reserved.get(&address) == Some(&range.end) && !self.overlaps_allocation(&range))?;
            space.reserved.remove(&address);
            space.free.give(address, size);
            Ok(())
        })
    }

    /// Kernels cannot use it until its access is set.
    pub fn map(&self, address: u64, size: u64, offset: u64, physical: Arc<Physical>) -> Result {
        let range = granules(address, size)?;
        Error::InvalidValue.unless(granules(offset, size)?.end <= physical.size)?;
        self.with_address_space(|space| {
            let mut covered = address;
            while let Some((_, &end)) = space.reserved.range(..=covered).next_back().filter(|(_, end)| **end > covered)
            {
                covered = end;
            }
            Error::InvalidValue.unless(covered >= range.end && !self.overlaps_allocation(&range))?;
            space.pages.map_file(&range, &physical.file, offset)?;
            let (kind, device) = physical.device.map_or((Kind::Pinned(0), 0), |device| (Kind::Device, device));
            self.allocations
                .write()
                .insert(address, self.describe(address, size, kind, device, Owner::Mapping(physical)));
            Ok(())
        })
    }

    /// The whole mappings that make up the range.
    fn mappings(&self, address: u64, size: u64) -> Result<Vec<Arc<Allocation>>> {
        let range = granules(address, size)?;
        let found: Vec<_> = self.allocations.read().range(range.clone()).map(|(_, found)| found.clone()).collect();
        let follow = |end, found: &Arc<Allocation>| {
            (found.address == end && matches!(found.owner, Owner::Mapping(_))).then(|| found.range().end)
        };
        Error::InvalidValue.unless(found.iter().try_fold(address, follow) == Some(range.end)).map(|()| found)
    }

    pub fn unmap(&self, address: u64, size: u64) -> Result {
        self.with_address_space(|space| {
            let mappings = self.mappings(address, size)?;
            self.regions.set(address..address + size, None);
            mappings.iter().for_each(|mapping| _ = self.allocations.write().remove(&mapping.address));
            space.pages.map_fresh(&(address..address + size))
        })
    }

    pub fn set_access(&self, address: u64, size: u64, device: usize, read: bool, write: bool) -> Result {
        for mapping in self.mappings(address, size)? {
            let old = self.access(mapping.address);
            let with = |devices: u32, allowed| devices & !(1 << device) | u32::from(allowed) << device;
            let new = Access { read: with(old.read, read), write: with(old.write, write), peers_of: 0 };
            self.regions.set(mapping.range(), Some(new).filter(|access| access.read != 0));
        }
        Ok(())
    }

    pub fn access(&self, address: u64) -> Access {
        self.regions.run_at(address).map_or_else(Access::default, |(_, access)| access)
    }
}
