//! Allocating, registering and asking about memory.

use crate::prelude::*;
use device::memory::{ALIGNMENT, Allocation, Kind, Owner};

pub fn cuMemGetInfo(free: Ptr<u64>, total: Ptr<u64>) -> Result {
    free.write_if_wanted(machine().memory.free_bytes(context()?.device));
    total.write_if_wanted(machine().settings.memory);
    Ok(())
}

pub fn cuMemAlloc(address: Ptr<u64>, size: u64) -> Result {
    address.write_with(|| context()?.allocate(size, Kind::Device))
}

pub fn cuMemAllocPitch(address: Ptr<u64>, pitch: Ptr<u64>, width: u64, height: u64, element_bytes: u32) -> Result {
    ensure([4, 8, 16].contains(&element_bytes) && !pitch.is_null())?;
    let row_bytes = width.checked_next_multiple_of(ALIGNMENT).ok_or(Error::OutOfMemory)?;
    cuMemAlloc(address, row_bytes.saturating_mul(height))?;
    pitch.write(row_bytes)
}

pub fn cuMemAllocManaged(address: Ptr<u64>, size: u64, flags: u32) -> Result {
    ensure(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST)?;
    address.write_with(|| context()?.allocate(size, Kind::Managed))
}

pub fn cuMemFree(address: u64) -> Result {
    let context = context()?;
    if address == 0 {
        return device::graph::check_unsafe_call();
    }
    context.free(address, |kind| matches!(kind, Kind::Device | Kind::Managed))
}

pub fn cuMemHostAlloc(address: Ptr<u64>, size: u64, flags: u32) -> Result {
    ensure(flags < CU_MEMHOSTALLOC_WRITECOMBINED << 1)?;
    let context = context()?;
    address.write_with(|| if size == 0 { Ok(0) } else { context.allocate(size, Kind::Pinned(flags)) })
}

pub fn cuMemAllocHost(address: Ptr<u64>, size: u64) -> Result {
    cuMemHostAlloc(address, size, 0)
}

pub fn cuMemFreeHost(address: u64) -> Result {
    let context = context()?;
    if address == 0 { Ok(()) } else { context.free(address, |kind| matches!(kind, Kind::Pinned(_))) }
}

pub fn cuMemHostRegister(address: u64, size: u64, flags: u32) -> Result {
    ensure(address != 0 && size != 0 && flags < CU_MEMHOSTREGISTER_READ_ONLY << 1)?;
    let (context, end) = (context()?, address.checked_add(size).ok_or(Error::InvalidValue)?);
    machine().memory.register(
        address..end,
        flags,
        flags & CU_MEMHOSTREGISTER_READ_ONLY == 0,
        context.device,
        context.id,
    )
}

pub fn cuMemHostUnregister(address: u64) -> Result {
    let (context, registered) = (context()?, |kind| matches!(kind, Kind::Registered(_)));
    ensure(address != 0)?;
    Error::HostMemoryNotRegistered
        .unless(machine().memory.find(address).is_some_and(|found| registered(found.kind)))?;
    context.free(address, registered)
}

fn host_flags(address: u64) -> Result<u32> {
    context()?;
    match machine().memory.find(address).map(|found| found.kind) {
        Some(Kind::Pinned(flags) | Kind::Registered(flags)) => Ok(flags | CU_MEMHOSTALLOC_DEVICEMAP),
        _ => Err(Error::InvalidValue),
    }
}

pub fn cuMemHostGetFlags(flags: Ptr<u32>, address: u64) -> Result {
    flags.write(host_flags(address)?)
}

pub fn cuMemHostGetDevicePointer(device_address: Ptr<u64>, address: u64, flags: u32) -> Result {
    ensure(flags == 0).and(host_flags(address))?;
    device_address.write(address)
}

pub fn cuMemGetAddressRange(base: Ptr<u64>, size: Ptr<u64>, address: u64) -> Result {
    context()?;
    let allocation = machine().memory.find(address).ok_or(Error::NotFound)?;
    base.write_if_wanted(allocation.address);
    size.write_if_wanted(allocation.size);
    Ok(())
}

/// The value and its size in bytes. Without an allocation, what CUDA gives for pageable memory.
fn pointer_attribute(allocation: Option<&Allocation>, attribute: u32, address: u64) -> Result<(u64, usize)> {
    let value = |get: &dyn Fn(&Allocation) -> u64| allocation.map_or(0, get);
    let host_visible = |found: &Allocation| found.kind != Kind::Device;
    Ok(match attribute {
        CU_POINTER_ATTRIBUTE_CONTEXT => (value(&Allocation::context), 8),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => {
            (value(&|found| if found.is_host() { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE }.into()), 4)
        }
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => (value(&|_| address), 8),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => (if allocation.is_none_or(host_visible) { address } else { 0 }, 8),
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => (value(&|found| found.sync_memops.load(Relaxed).into()), 4),
        CU_POINTER_ATTRIBUTE_BUFFER_ID | CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID => (value(&|found| found.id), 8),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => (value(&|found| (found.kind == Kind::Managed).into()), 4),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            (allocation.map_or(CU_DEVICE_INVALID.into(), |found| found.device as u64), 4)
        }
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE => (value(&|found| (found.kind == Kind::Device).into()), 4),
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR | CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR => {
            (value(&|found| found.address), 8)
        }
        CU_POINTER_ATTRIBUTE_RANGE_SIZE | CU_POINTER_ATTRIBUTE_MAPPING_SIZE => (value(&|found| found.size), 8),
        CU_POINTER_ATTRIBUTE_MAPPED => (value(&|_| 1), 4),
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => (value(&|_| CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE.into()), 4),
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES => {
            (value(&|found| matches!(&found.owner, Owner::Mapping(physical) if physical.exportable).into()), 8)
        }
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            (value(&|found| if let Owner::Pool(pool) = &found.owner { pool.id } else { 0 }), 8)
        }
        CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE => (value(&|_| 1), 4),
        CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE => (0, 4),
        CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL => (u64::MAX, 4),
        _ => return Err(Error::InvalidValue),
    })
}

/// Stores an attribute through the `void *` that its getter was given.
pub fn write_attribute(destination: u64, (value, size): (u64, usize)) -> Result {
    // SAFETY: the caller provides room for the attribute's documented type, which has this size.
    let destination = unsafe { Ptr::at(destination) }.require()?;
    destination.write_all_if_wanted(value.to_le_bytes().into_iter().take(size));
    Ok(())
}

/// Reads an attribute through the `void *` that its setter was given.
pub fn read_attribute<T: Copy>(source: u64) -> Result<T> {
    // SAFETY: the caller provides a value of the attribute's documented type, which `T` is.
    Ok(unsafe { Ptr::at(source) }.read()?)
}

pub fn cuPointerGetAttribute(value: u64, attribute: u32, address: u64) -> Result {
    let allocation = machine().memory.find(address).ok_or(Error::InvalidValue)?;
    ensure(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || allocation.kind != Kind::Device)?;
    write_attribute(value, pointer_attribute(Some(&allocation), attribute, address)?)
}

pub fn cuPointerGetAttributes(count: u32, attributes: Ptr<u32>, values: Ptr<u64>, address: u64) -> Result {
    let allocation = machine().memory.find(address);
    let mut pairs = attributes.slice(count)?.iter().zip(values.slice(count)?);
    pairs.try_for_each(|(&attribute, &value)| {
        write_attribute(value, pointer_attribute(allocation.as_deref(), attribute, address)?)
    })
}

pub fn cuPointerSetAttribute(value: u64, attribute: u32, address: u64) -> Result {
    ensure(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)?;
    let allocation = machine().memory.find(address).ok_or(Error::InvalidValue)?;
    read_attribute(value).map(|enable: u8| allocation.sync_memops.store(enable != 0, Relaxed))
}
