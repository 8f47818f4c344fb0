//! Device attributes.

use crate::prelude::*;
use device::attributes::attribute;
use device::limits;

pub fn cuDeviceGetAttribute(value: Ptr<i32>, which: u32, ordinal: i32) -> Result {
    value.write(attribute(machine(), current::device(ordinal)?, which)? as i32)
}

pub fn cuDeviceComputeCapability(major: Ptr<i32>, minor: Ptr<i32>, ordinal: i32) -> Result {
    cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal)?;
    cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal)
}

pub fn cuDeviceGetProperties(properties: Ptr<CUdevprop>, ordinal: i32) -> Result {
    let device = current::device(ordinal)?;
    let get = |which| attribute(machine(), device, which).unwrap_or(0) as i32;
    properties.write(CUdevprop {
        maxThreadsPerBlock: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        maxThreadsDim: limits::MAX_BLOCK.map(|size| size as i32),
        maxGridSize: limits::MAX_GRID.map(|size| size as i32),
        sharedMemPerBlock: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
        totalConstantMemory: get(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
        SIMDWidth: get(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        memPitch: get(CU_DEVICE_ATTRIBUTE_MAX_PITCH),
        regsPerBlock: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
        clockRate: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        textureAlign: get(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT),
    })
}
