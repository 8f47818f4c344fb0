//! Attributes and occupancy of functions and kernels. Either kind of handle is accepted everywhere.

use super::module_handle;
use crate::prelude::*;
use device::{Context, Function, Kernel, limits};

pub static KERNELS: Handles<Kernel> = Handles::new(Error::InvalidHandle);
pub static FUNCTIONS: Handles<Function> = Handles::new(Error::InvalidHandle);

pub fn function_handle(function: Arc<Function>) -> u64 {
    FUNCTIONS.insert(function.id, function)
}

/// A kernel becomes its function in `context`. A function stays in its own.
pub fn function_in(context: &Arc<Context>, handle: u64) -> Result<Arc<Function>> {
    match KERNELS.with(handle, |kernel| kernel.latest_function(context)) {
        Ok(Some(function)) => Ok(function),
        Ok(None) => KERNELS.get(handle)?.function(context),
        Err(_) => FUNCTIONS.get(handle),
    }
}

fn kernel(handle: u64) -> Result<Arc<Kernel>> {
    KERNELS.get(handle).or_else(|_| FUNCTIONS.with(handle, |function| function.kernel.clone()))
}

/// The device that a handle's attributes apply to.
fn ordinal_of(handle: u64) -> Result<i32> {
    let own = FUNCTIONS.with(handle, |function| function.module.context.device);
    Ok(own.or_else(|_| kernel(handle).and(context()).map(|context| context.device))? as i32)
}

pub fn cuKernelGetFunction(function: Ptr<u64>, kernel: u64) -> Result {
    function.write(function_handle(function_in(&context()?, kernel)?))
}

pub fn cuKernelGetLibrary(library: Ptr<u64>, handle: u64) -> Result {
    library.write(kernel(handle)?.library.id)
}

pub fn cuFuncGetModule(module: Ptr<u64>, function: u64) -> Result {
    module.write(module_handle(function_in(&context()?, function)?.module.clone()))
}

pub fn cuKernelGetAttribute(value: Ptr<i32>, attribute: u32, handle: u64, ordinal: i32) -> Result {
    let (kernel, device) = (kernel(handle)?, current::device(ordinal)?.ordinal);
    let info = kernel.info()?;
    value.write(match attribute {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => kernel.max_threads()?,
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => info.static_shared_bytes,
        CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => kernel.library.constant_bytes()? as u32,
        CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => info.local_bytes,
        CU_FUNC_ATTRIBUTE_NUM_REGS => info.max_registers.unwrap_or(u32::MAX).min(limits::REGISTERS_PER_THREAD),
        // Libraries choose their tuning by the target that their PTX was built for.
        CU_FUNC_ATTRIBUTE_PTX_VERSION => info.target,
        CU_FUNC_ATTRIBUTE_BINARY_VERSION => machine().settings.architecture,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => kernel.max_dynamic_shared_bytes(device)?,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
            kernel.settings(device).preferred_carveout.unwrap_or(-1) as u32
        }
        _ if attribute < CU_FUNC_ATTRIBUTE_MAX => 0,
        _ => return Err(Error::InvalidValue),
    } as i32)
}

pub fn cuFuncGetAttribute(value: Ptr<i32>, attribute: u32, handle: u64) -> Result {
    cuKernelGetAttribute(value, attribute, handle, ordinal_of(handle)?)
}

pub fn cuKernelSetAttribute(attribute: u32, value: i32, handle: u64, ordinal: i32) -> Result {
    let (kernel, device) = (kernel(handle)?, current::device(ordinal)?.ordinal);
    match attribute {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
            let most = machine().multiprocessor.shared_per_block().saturating_sub(kernel.info()?.static_shared_bytes);
            ensure(value as u32 <= most)?;
            kernel.change_settings(device, |settings| settings.max_dynamic_shared_bytes = Some(value as u32));
        }
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT if (-1..=100).contains(&value) => {
            kernel.change_settings(device, |settings| settings.preferred_carveout = Some(value));
        }
        // Hints about clusters, which hold one block here.
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        | CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => {}
        _ => return Err(Error::InvalidValue),
    }
    Ok(())
}

pub fn cuFuncSetAttribute(handle: u64, attribute: u32, value: i32) -> Result {
    cuKernelSetAttribute(attribute, value, handle, ordinal_of(handle)?)
}

/// A preference, which a GPU may ignore too.
pub fn cuFuncSetCacheConfig(handle: u64, preference: u32) -> Result {
    kernel(handle).and(ensure(preference <= CU_FUNC_CACHE_PREFER_EQUAL))
}

pub fn cuKernelSetCacheConfig(handle: u64, preference: u32, ordinal: i32) -> Result {
    current::device(ordinal).and(cuFuncSetCacheConfig(handle, preference))
}

pub fn cuFuncSetSharedMemConfig(handle: u64, size: u32) -> Result {
    kernel(handle).and(ensure(size <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE))
}

pub fn cuFuncGetName(name: Ptr<Ptr<u8>>, handle: u64) -> Result {
    name.write(Ptr::of_text(&kernel(handle)?.name))
}

pub fn cuFuncGetParamInfo(handle: u64, index: u64, offset: Ptr<u64>, size: Ptr<u64>) -> Result {
    let parameter = *kernel(handle)?.info()?.parameters.get(index as usize).ok_or(Error::InvalidValue)?;
    size.write_if_wanted(parameter.size.into());
    offset.write(parameter.offset.into())
}

pub fn cuFuncGetParamCount(handle: u64, count: Ptr<u64>) -> Result {
    count.write(kernel(handle)?.info()?.parameters.len() as u64)
}

pub use {
    cuFuncGetName as cuKernelGetName, cuFuncGetParamCount as cuKernelGetParamCount,
    cuFuncGetParamInfo as cuKernelGetParamInfo,
};

pub fn cuFuncIsLoaded(state: Ptr<u32>, handle: u64) -> Result {
    state.write(kernel(handle)?.is_loaded().into())
}

pub fn cuFuncLoad(handle: u64) -> Result {
    kernel(handle)?.info().map(drop)
}

fn occupancy(handle: u64, threads: u32, dynamic_shared_bytes: u64) -> Result<u32> {
    kernel(handle)?.occupancy(machine(), ordinal_of(handle)? as usize, threads, dynamic_shared_bytes)
}

pub fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    blocks: Ptr<i32>,
    handle: u64,
    threads: i32,
    shared_bytes: u64,
    flags: u32,
) -> Result {
    ensure(threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)?;
    blocks.write(occupancy(handle, threads as u32, shared_bytes)? as i32)
}

pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Ptr<i32>,
    handle: u64,
    threads: i32,
    shared_bytes: u64,
) -> Result {
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, handle, threads, shared_bytes, 0)
}

type SharedBytesOf = Option<extern "C" fn(i32) -> u64>;

pub fn cuOccupancyMaxPotentialBlockSizeWithFlags(
    grid: Ptr<i32>,
    block: Ptr<i32>,
    handle: u64,
    shared_bytes_of: SharedBytesOf,
    shared_bytes: u64,
    limit: i32,
    flags: u32,
) -> Result {
    ensure(limit >= 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)?;
    let most = kernel(handle)?.max_threads()?.min(if limit == 0 { u32::MAX } else { limit as u32 });
    let (mut best_blocks, mut best_threads) = (0, 0);
    for threads in (1..=most.div_ceil(32)).rev().map(|warps| most.min(warps * 32)) {
        let blocks = occupancy(handle, threads, shared_bytes_of.map_or(shared_bytes, |bytes| bytes(threads as i32)))?;
        if blocks * threads > best_blocks * best_threads {
            (best_blocks, best_threads) = (blocks, threads);
        }
    }
    grid.write::<Error>((best_blocks * machine().multiprocessors) as i32)?;
    block.write(best_threads as i32)
}

pub fn cuOccupancyMaxPotentialBlockSize(
    grid: Ptr<i32>,
    block: Ptr<i32>,
    handle: u64,
    shared_bytes_of: SharedBytesOf,
    shared_bytes: u64,
    limit: i32,
) -> Result {
    cuOccupancyMaxPotentialBlockSizeWithFlags(grid, block, handle, shared_bytes_of, shared_bytes, limit, 0)
}

pub fn cuOccupancyAvailableDynamicSMemPerBlock(bytes: Ptr<u64>, handle: u64, blocks: i32, threads: i32) -> Result {
    ensure(blocks > 0 && threads > 0 && occupancy(handle, threads as u32, 0)? >= blocks as u32)?;
    let (kernel, multiprocessor) = (kernel(handle)?, machine().multiprocessor);
    let share = multiprocessor.shared_bytes / blocks as u32 / 128 * 128 - multiprocessor.reserved_shared_bytes;
    let allowed = kernel.max_dynamic_shared_bytes(ordinal_of(handle)? as usize)?;
    bytes.write(share.saturating_sub(kernel.info()?.static_shared_bytes).min(allowed).into())
}
