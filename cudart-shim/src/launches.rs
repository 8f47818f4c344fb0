//! Kernel launches, and the configuration that `<<<...>>>` hands to a kernel's stub.

use crate::prelude::*;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

const MAX_THREADS: u64 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

// No destructors, since static destructors launch kernels too. A launch's arguments may themselves launch.
thread_local! {
    static PUSHED: Cell<Option<cudaLaunchConfig>> = const { Cell::new(None) };
    static BELOW: ManuallyDrop<RefCell<Vec<cudaLaunchConfig>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub fn config(gridDim: dim3, blockDim: dim3, dynamicSmemBytes: u64, stream: u64) -> cudaLaunchConfig {
    cudaLaunchConfig { gridDim, blockDim, dynamicSmemBytes, stream, attrs: Ptr::NULL, numAttrs: 0 }
}

pub fn cooperative() -> cudaLaunchAttribute {
    cudaLaunchAttribute { id: cudaLaunchAttributeCooperative, val: resized(1), ..Default::default() }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaPushCallConfiguration(grid: dim3, block: dim3, shared: u64, stream: u64) -> u32 {
    if let Some(outer) = PUSHED.replace(Some(config(grid, block, shared, stream))) {
        BELOW.with(|below| below.borrow_mut().push(outer));
    }
    cudaSuccess
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaPopCallConfiguration(
    grid: Ptr<dim3>,
    block: Ptr<dim3>,
    shared: Ptr<u64>,
    stream: Ptr<u64>,
) -> u32 {
    let outer = BELOW.with(|below| {
        let mut below = below.borrow_mut();
        below.pop().inspect(|_| below.shrink_to_fit())
    });
    let Some(config) = PUSHED.replace(outer) else {
        crate::status::LAST_ERROR.set(cudaErrorMissingConfiguration);
        return cudaErrorMissingConfiguration;
    };
    grid.write_if_wanted(config.gridDim);
    block.write_if_wanted(config.blockDim);
    shared.write_if_wanted(config.dynamicSmemBytes);
    stream.write_if_wanted(config.stream);
    cudaSuccess
}

pub(crate) fn driver_config(config: &cudaLaunchConfig) -> CUlaunchConfig {
    let cudaLaunchConfig { gridDim: grid, blockDim: block, .. } = *config;
    CUlaunchConfig {
        gridDimX: grid.x,
        gridDimY: grid.y,
        gridDimZ: grid.z,
        blockDimX: block.x,
        blockDimY: block.y,
        blockDimZ: block.z,
        sharedMemBytes: config.dynamicSmemBytes.try_into().unwrap_or(u32::MAX),
        hStream: config.stream,
        attrs: config.attrs.same_layout(),
        numAttrs: config.numAttrs,
    }
}

pub fn launch(config: &cudaLaunchConfig, function: u64, arguments: Ptr<u64>) -> Result {
    driver::cuLaunchKernelEx(Ptr::to(&mut driver_config(config)), registry::kernel(function)?, arguments, Ptr::NULL)
}

/// What runtimes before 13 give for a launch that the driver has refused.
pub fn old_status(status: Status, config: &cudaLaunchConfig) -> Status {
    let [grid, block] = [config.gridDim, config.blockDim].map(|size| [size.x, size.y, size.z]);
    let within = |size: [u32; 3], most: [u32; 3]| size.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
    let fits = within(grid, MAX_GRID)
        && within(block, MAX_BLOCK)
        && block.map(u64::from).iter().product::<u64>() <= MAX_THREADS;
    if status.0 == cudaErrorInvalidValue && !fits { Status(cudaErrorInvalidConfiguration) } else { status }
}
