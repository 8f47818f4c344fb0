//! Devices, and how they relate to each other.

use crate::prelude::*;
use device::attributes::{NAME, bus_id, pci_address};

pub fn cuDeviceGetCount(count: Ptr<i32>) -> Result {
    count.write(machine().devices.len() as i32)
}

pub fn cuDeviceGet(device: Ptr<i32>, ordinal: i32) -> Result {
    device.write(current::device(ordinal)?.ordinal as i32)
}

pub fn cuDeviceGetName(name: Ptr<u8>, capacity: i32, ordinal: i32) -> Result {
    current::device(ordinal)?;
    Ok(name.write_text(capacity.max(0) as u64, NAME).map(drop)?)
}

pub fn cuDeviceGetUuid(uuid: Ptr<CUuuid>, ordinal: i32) -> Result {
    uuid.write(CUuuid { bytes: device::settings::uuid(current::device(ordinal)?.index) })
}

pub fn cuDeviceTotalMem(bytes: Ptr<u64>, ordinal: i32) -> Result {
    current::device(ordinal)?;
    bytes.write(machine().settings.memory)
}

pub fn cuDeviceGetPCIBusId(text: Ptr<u8>, capacity: i32, ordinal: i32) -> Result {
    Ok(text.write_text(capacity.max(0) as u64, &bus_id(current::device(ordinal)?.index)[4..]).map(drop)?)
}

/// Takes `domain:bus:device.function`, in which the domain or the function may be left out.
pub fn cuDeviceGetByPCIBusId(ordinal: Ptr<i32>, text: Ptr<u8>) -> Result {
    let text = text.text()?;
    let parts = text.strip_suffix(".0").unwrap_or(&text).split(':').map(|part| i32::from_str_radix(part, 16).ok());
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() >= 2).ok_or(Error::InvalidValue)?;
    let found = machine().devices.iter().find(|device| pci_address(device.index).ends_with(&parts));
    ordinal.write(found.ok_or(Error::InvalidDevice)?.ordinal as i32)
}

pub fn cuDeviceGetExecAffinitySupport(supported: Ptr<i32>, kind: u32, ordinal: i32) -> Result {
    current::device(ordinal)?;
    ensure(kind < CU_EXEC_AFFINITY_TYPE_MAX)?;
    supported.write(0)
}

pub fn cuDeviceCanAccessPeer(can: Ptr<i32>, ordinal: i32, peer: i32) -> Result {
    can.write((current::device(ordinal)?.ordinal != current::device(peer)?.ordinal).into())
}

fn check_pair(source: i32, destination: i32) -> Result {
    Error::InvalidDevice.unless(current::device(source)?.ordinal != current::device(destination)?.ordinal)
}

pub fn cuDeviceGetP2PAttribute(value: Ptr<i32>, attribute: u32, source: i32, destination: i32) -> Result {
    check_pair(source, destination)?;
    value.write(match attribute {
        CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK | CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED => 0,
        CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED..=CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED => 1,
        _ => return Err(Error::InvalidValue),
    })
}

/// Kernels use the host's own atomic instructions, so every scalar operation is native.
pub fn cuDeviceGetHostAtomicCapabilities(
    capabilities: Ptr<u32>,
    operations: Ptr<u32>,
    count: u32,
    ordinal: i32,
) -> Result {
    const SCALARS: u32 = CU_ATOMIC_CAPABILITY_SCALAR_32 | CU_ATOMIC_CAPABILITY_SCALAR_64;
    const ALL: u32 =
        SCALARS | CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED | CU_ATOMIC_CAPABILITY_REDUCTION;
    current::device(ordinal)?;
    let operations = operations.slice(count)?;
    ensure(count > 0 && operations.iter().all(|&operation| operation < CU_ATOMIC_OPERATION_MAX))?;
    capabilities.require()?.write_all_if_wanted(operations.iter().map(|_| ALL));
    Ok(())
}

pub fn cuDeviceGetP2PAtomicCapabilities(
    capabilities: Ptr<u32>,
    operations: Ptr<u32>,
    count: u32,
    source: i32,
    destination: i32,
) -> Result {
    check_pair(source, destination)?;
    cuDeviceGetHostAtomicCapabilities(capabilities, operations, count, source)
}

/// There is no fabric, so a device is in no clique.
pub fn cuDeviceGetCliqueCount(count: Ptr<u64>, ordinal: i32) -> Result {
    current::device(ordinal).and_then(|_| count.write(0))
}

pub fn cuDeviceGetCliqueInfo(_cliques: Ptr<CUcliqueInfo>, count: Ptr<u64>, ordinal: i32) -> Result {
    cuDeviceGetCliqueCount(count, ordinal)
}

/// A network card writes to the same coherent memory that kernels read.
pub fn cuFlushGPUDirectRDMAWrites(target: u32, scope: u32) -> Result {
    let scopes = [CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES];
    context().and(ensure(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX && scopes.contains(&scope)))?;
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    Ok(())
}

/// The only notification says that memory is over its budget. Allocations fail instead, so none is ever sent.
static NOTIFICATIONS: Handles<i32> = Handles::new(Error::InvalidValue);

pub fn cuDeviceRegisterAsyncNotification(
    ordinal: i32,
    callback: Option<extern "C" fn(Ptr<CUasyncNotificationInfo>, u64, u64)>,
    _argument: u64,
    handle: Ptr<u64>,
) -> Result {
    current::device(ordinal).and(ensure(callback.is_some()))?;
    handle.write_with(|| Ok(NOTIFICATIONS.insert(device::new_id(), ordinal)))
}

pub fn cuDeviceUnregisterAsyncNotification(ordinal: i32, handle: u64) -> Result {
    current::device(ordinal).and(ensure(*NOTIFICATIONS.get(handle)? == ordinal))?;
    NOTIFICATIONS.remove(handle).map(drop)
}
