//! Kernels' handles, attributes and occupancy.

use crate::launches::driver_config;
use crate::prelude::*;
use registry::kernel;

pub fn cudaGetKernel(handle: Ptr<u64>, stub: u64) -> Result {
    Status(cudaErrorInvalidDeviceFunction).unless(registry::is_stub(stub))?;
    handle.write(kernel(stub)?)
}

pub fn cudaGetFuncBySymbol(function: Ptr<u64>, stub: u64) -> Result {
    driver::cuKernelGetFunction(function, kernel(stub)?)
}

pub fn cudaFuncGetAttributes<T: Copy + Default>(attributes: Ptr<T>, function: u64) -> Result {
    let (attributes, kernel) = (attributes.require()?, kernel(function)?);
    let get = |which: u32| queried(|value| driver::cuFuncGetAttribute(value, which, kernel));
    attributes.write(resized(cudaFuncAttributes {
        sharedSizeBytes: get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? as u64,
        constSizeBytes: get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)? as u64,
        localSizeBytes: get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as u64,
        maxThreadsPerBlock: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        numRegs: get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
        ptxVersion: get(CU_FUNC_ATTRIBUTE_PTX_VERSION)?,
        binaryVersion: get(CU_FUNC_ATTRIBUTE_BINARY_VERSION)?,
        maxDynamicSharedSizeBytes: get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
        preferredShmemCarveout: get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)?,
        // The rest describe clusters and caches that the device lacks.
        ..Default::default()
    }))
}

/// The driver's functions, with a kernel after the bracketed arguments.
macro_rules! on_kernel {
    ($($name:ident = $driver:ident([$($before:ident: $first:ty),*], $($after:ident: $type:ty),*);)*) => {$(
        pub fn $name($($before: $first,)* function: u64, $($after: $type),*) -> Result {
            driver::$driver($($before,)* kernel(function)?, $($after),*)
        }
    )*};
}

on_kernel! {
    cudaFuncGetName = cuKernelGetName([name: Ptr<Ptr<u8>>],);
    cudaFuncGetParamCount = cuKernelGetParamCount([], count: Ptr<u64>);
    cudaFuncGetParamInfo = cuKernelGetParamInfo([], index: u64, offset: Ptr<u64>, size: Ptr<u64>);
    cudaFuncSetAttribute = cuFuncSetAttribute([], attribute: u32, value: i32);
    cudaFuncSetCacheConfig = cuFuncSetCacheConfig([], preference: u32);
    cudaFuncSetSharedMemConfig = cuFuncSetSharedMemConfig([], size: u32);
    cudaOccupancyAvailableDynamicSMemPerBlock =
        cuOccupancyAvailableDynamicSMemPerBlock([bytes: Ptr<u64>], blocks: i32, threads: i32);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor =
        cuOccupancyMaxActiveBlocksPerMultiprocessor([blocks: Ptr<i32>], threads: i32, shared: u64);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags =
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags([blocks: Ptr<i32>], threads: i32, shared: u64, flags: u32);
}

pub fn cudaKernelSetAttributeForDevice(function: u64, attribute: u32, value: i32, device: i32) -> Result {
    driver::cuKernelSetAttribute(attribute, value, kernel(function)?, device)
}

pub fn cudaOccupancyMaxActiveClusters(clusters: Ptr<i32>, function: u64, config: Ptr<cudaLaunchConfig>) -> Result {
    driver::cuOccupancyMaxActiveClusters(clusters, kernel(function)?, Ptr::to(&mut driver_config(&config.read()?)))
}

pub fn cudaOccupancyMaxPotentialClusterSize(size: Ptr<i32>, function: u64, config: Ptr<cudaLaunchConfig>) -> Result {
    driver::cuOccupancyMaxPotentialClusterSize(size, kernel(function)?, Ptr::to(&mut driver_config(&config.read()?)))
}
