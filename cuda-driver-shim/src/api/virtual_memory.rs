//! Virtual memory management.

use super::{checked_access, location_device, on_device};
use crate::prelude::*;
use device::memory::{GRANULE, Owner, Physical};
use std::os::fd::{BorrowedFd, IntoRawFd};

/// Each with the number of the program's references. Mappings keep the memory alive without one.
pub static PHYSICAL: Handles<(Arc<Physical>, Mutex<u32>)> = Handles::new(Error::InvalidValue);

fn retain(physical: Arc<Physical>) -> u64 {
    match PHYSICAL.get(physical.id) {
        Ok(known) => *known.1.lock() += 1,
        Err(_) => _ = PHYSICAL.insert(physical.id, (physical.clone(), Mutex::new(1))),
    }
    physical.id
}

pub fn cuMemGetAllocationGranularity(bytes: Ptr<u64>, properties: Ptr<CUmemAllocationProp>, option: u32) -> Result {
    location_device(properties.read()?.location).and(ensure(option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED))?;
    bytes.write(GRANULE)
}

pub fn cuMemAddressReserve(address: Ptr<u64>, size: u64, align: u64, hint: u64, flags: u64) -> Result {
    ensure(flags == 0)?;
    address.write_with(|| machine().memory.reserve(size, align, hint))
}

pub fn cuMemAddressFree(address: u64, size: u64) -> Result {
    machine().memory.free_reservation(address, size)
}

pub fn cuMemCreate(handle: Ptr<u64>, size: u64, properties: Ptr<CUmemAllocationProp>, flags: u64) -> Result {
    let CUmemAllocationProp { kind, location, requestedHandleTypes: handle_types, .. } = properties.read()?;
    ensure(flags == 0 && kind == CU_MEM_ALLOCATION_TYPE_PINNED)?;
    Error::NotSupported.unless(handle_types <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)?;
    handle.write_with(|| {
        Physical::new(&machine().memory, size, location_device(location)?, handle_types != 0).map(retain)
    })
}

pub fn cuMemRelease(handle: u64) -> Result {
    let known = PHYSICAL.get(handle)?;
    let mut references = known.1.lock();
    *references = references.checked_sub(1).ok_or(Error::InvalidValue)?;
    if *references == 0 { PHYSICAL.remove(handle).map(drop) } else { Ok(()) }
}

pub fn cuMemRetainAllocationHandle(handle: Ptr<u64>, address: u64) -> Result {
    handle.write_with(|| match &machine().memory.find(address).ok_or(Error::InvalidValue)?.owner {
        Owner::Mapping(physical) => Ok(retain(physical.clone())),
        _ => Err(Error::InvalidValue),
    })
}

pub fn cuMemGetAllocationPropertiesFromHandle(properties: Ptr<CUmemAllocationProp>, handle: u64) -> Result {
    let physical = PHYSICAL.get(handle)?.0.clone();
    let host = CUmemLocation { kind: CU_MEM_LOCATION_TYPE_HOST_NUMA, id: 0 };
    properties.write(CUmemAllocationProp {
        kind: CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: physical.exportable.into(),
        location: physical.device.map_or(host, |device| on_device(device as i32)),
        ..Default::default()
    })
}

pub fn cuMemMap(address: u64, size: u64, offset: u64, handle: u64, flags: u64) -> Result {
    ensure(flags == 0)?;
    machine().memory.map(address, size, offset, PHYSICAL.get(handle)?.0.clone())
}

pub fn cuMemUnmap(address: u64, size: u64) -> Result {
    machine().memory.unmap(address, size)
}

/// The host can always reach mapped memory.
pub fn cuMemSetAccess(address: u64, size: u64, accesses: Ptr<CUmemAccessDesc>, count: u64) -> Result {
    ensure(count > 0)?;
    let accesses = accesses.slice(count)?.iter().map(checked_access).collect::<Result<Vec<_>>>()?;
    accesses.into_iter().try_for_each(|(device, read, write)| {
        device.map_or(Ok(()), |device| machine().memory.set_access(address, size, device, read, write))
    })
}

pub fn cuMemGetAccess(flags: Ptr<u64>, location: Ptr<CUmemLocation>, address: u64) -> Result {
    let (allocation, access) =
        (machine().memory.find(address).ok_or(Error::InvalidValue)?, machine().memory.access(address));
    let of_host = if allocation.is_host() { CU_MEM_ACCESS_FLAGS_PROT_READWRITE } else { 0 };
    let of_device = |device: usize| access.read >> device & 1 | (access.write >> device & 1) << 1;
    flags.write(location_device(location.read()?)?.map_or(of_host, of_device).into())
}

pub fn cuMemExportToShareableHandle(descriptor: u64, handle: u64, kind: u32, flags: u64) -> Result {
    let physical = PHYSICAL.get(handle)?.0.clone();
    ensure(descriptor != 0 && physical.exportable && kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0)?;
    let file = physical.file.try_clone().map_err(|_| Error::OperatingSystem)?;
    super::write_attribute(descriptor, (file.into_raw_fd() as u64, 4))
}

pub fn duplicate_descriptor(descriptor: u64, kind: u32) -> Result<std::fs::File> {
    ensure(kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && descriptor as i32 >= 0)?;
    // SAFETY: the descriptor is only duplicated, which fails if it is not open.
    let owned = unsafe { BorrowedFd::borrow_raw(descriptor as i32) }.try_clone_to_owned();
    owned.map(Into::into).map_err(|_| Error::InvalidValue)
}

pub fn cuMemImportFromShareableHandle(handle: Ptr<u64>, descriptor: u64, kind: u32) -> Result {
    let file = duplicate_descriptor(descriptor, kind)?;
    handle.write_with(|| Physical::import(file, context().map_or(0, |context| context.device)).map(retain))
}
