//! Allocations, fills, symbols and pointer attributes.

use crate::prelude::*;

/// The runtime allocates no bytes as a null pointer.
fn allocate(address: Ptr<u64>, empty: bool, allocate: impl FnOnce() -> Result) -> Result {
    if empty { driver::cuMemFree(0).and_then(|()| address.write(0)) } else { allocate() }
}

pub fn cudaMalloc(address: Ptr<u64>, size: u64) -> Result {
    allocate(address, size == 0, || driver::cuMemAlloc(address, size))
}

pub fn cudaMallocManaged(address: Ptr<u64>, size: u64, flags: u32) -> Result {
    allocate(address, size == 0, || driver::cuMemAllocManaged(address, size, flags))
}

pub fn cudaMallocPitch(address: Ptr<u64>, pitch: Ptr<u64>, width: u64, height: u64) -> Result {
    pitch.write::<Status>(0)?;
    allocate(address, width == 0 || height == 0, || driver::cuMemAllocPitch(address, pitch, width, height, 4))
}

pub fn cudaMalloc3D(result: Ptr<cudaPitchedPtr>, cudaExtent { width, height, depth }: cudaExtent) -> Result {
    result.write_with(|| {
        let mut made = cudaPitchedPtr { ptr: 0, pitch: 0, xsize: width, ysize: height };
        cudaMallocPitch(Ptr::to(&mut made.ptr), Ptr::to(&mut made.pitch), width, height.saturating_mul(depth))?;
        Ok(made)
    })
}

pub fn cudaMemPoolExportToShareableHandle(descriptor: u64, pool: u64, kind: u32, flags: u32) -> Result {
    driver::cuMemPoolExportToShareableHandle(descriptor, pool, kind, u64::from(flags))
}

pub fn cudaMemPoolImportFromShareableHandle(pool: Ptr<u64>, descriptor: u64, kind: u32, flags: u32) -> Result {
    driver::cuMemPoolImportFromShareableHandle(pool, descriptor, kind, u64::from(flags))
}

pub fn cudaMemset(address: u64, value: i32, size: u64) -> Result {
    driver::cuMemsetD8(address, value as u8, size)
}

pub fn cudaMemsetAsync(address: u64, value: i32, size: u64, stream: u64) -> Result {
    driver::cuMemsetD8Async(address, value as u8, size, stream)
}

pub fn cudaMemset2D(address: u64, pitch: u64, value: i32, width: u64, height: u64) -> Result {
    driver::cuMemsetD2D8(address, pitch, value as u8, width, height)
}

pub fn cudaMemset2DAsync(address: u64, pitch: u64, value: i32, width: u64, height: u64, stream: u64) -> Result {
    driver::cuMemsetD2D8Async(address, pitch, value as u8, width, height, stream)
}

/// Calls `fill(address, rows)` for each run of evenly spaced rows.
fn fill_layers(target: cudaPitchedPtr, extent: cudaExtent, fill: impl Fn(u64, u64) -> Result) -> Result {
    if extent.height == target.ysize || extent.depth <= 1 || extent.width == 0 || extent.height == 0 {
        return fill(target.ptr, extent.height.saturating_mul(extent.depth));
    }
    ensure(extent.height < target.ysize && extent.width <= target.pitch)?;
    let layer = |z: u64| target.ptr.saturating_add(z.saturating_mul(target.ysize).saturating_mul(target.pitch));
    // The last goes first, so that a box that overruns its allocation changes nothing.
    (0..extent.depth).rev().try_for_each(|z| fill(layer(z), extent.height))
}

pub fn cudaMemset3D(target: cudaPitchedPtr, value: i32, extent: cudaExtent) -> Result {
    fill_layers(target, extent, |address, rows| cudaMemset2D(address, target.pitch, value, extent.width, rows))
}

pub fn cudaMemset3DAsync(target: cudaPitchedPtr, value: i32, extent: cudaExtent, stream: u64) -> Result {
    fill_layers(target, extent, |address, rows| {
        cudaMemset2DAsync(address, target.pitch, value, extent.width, rows, stream)
    })
}

pub fn cudaGetSymbolAddress(address: Ptr<u64>, symbol: u64) -> Result {
    address.write(registry::variable(symbol)?.0)
}

pub fn cudaGetSymbolSize(size: Ptr<u64>, symbol: u64) -> Result {
    size.write(registry::variable(symbol)?.1)
}

pub fn cudaPointerGetAttributes<T: Copy + Default>(attributes: Ptr<T>, address: u64) -> Result {
    let (mut found, mut managed) = (cudaPointerAttributes::default(), 0u32);
    let (which, places): (Vec<u32>, Vec<u64>) = [
        (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &raw mut found.kind as u64),
        (CU_POINTER_ATTRIBUTE_IS_MANAGED, &raw mut managed as u64),
        (CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, &raw mut found.device as u64),
        (CU_POINTER_ATTRIBUTE_DEVICE_POINTER, &raw mut found.devicePointer as u64),
        (CU_POINTER_ATTRIBUTE_HOST_POINTER, &raw mut found.hostPointer as u64),
        (CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL, &raw mut found.variant as u64),
    ]
    .into_iter()
    .unzip();
    driver::cuPointerGetAttributes(which.len() as u32, Ptr::of(&which), Ptr::of(&places), address)?;
    if managed != 0 {
        found.kind = cudaMemoryTypeManaged;
    }
    attributes.write(resized(found))
}
