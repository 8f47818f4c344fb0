//! Devices, and how they relate to each other.

use crate::prelude::*;
use device::Device;

const NAME: &str = "Softwarp CPU";

/// Domain, bus and device. They are made up, but differ from device to device.
pub fn pci_address(device: &Device) -> [i32; 3] {
    [0, device.index as i32 + 1, 0]
}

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
    let [domain, bus, slot] = pci_address(current::device(ordinal)?);
    Ok(text.write_text(capacity.max(0) as u64, &format!("{domain:04X}:{bus:02X}:{slot:02X}.0")).map(drop)?)
}

/// Takes `domain:bus:device.function`, in which the domain or the function may be left out.
pub fn cuDeviceGetByPCIBusId(ordinal: Ptr<i32>, text: Ptr<u8>) -> Result {
    let text = text.text()?;
    let parts = text.strip_suffix(".0").unwrap_or(&text).split(':').map(|part| i32::from_str_radix(part, 16).ok());
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() >= 2).ok_or(Error::InvalidValue)?;
    let found = machine().devices.iter().find(|device| pci_address(device).ends_with(&parts));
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
