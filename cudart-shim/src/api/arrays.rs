//! Arrays, and the runtime's way of describing their channels.

use crate::prelude::*;

/// The driver's format, the runtime's kind, and the bits of a channel.
const PLAIN_FORMATS: [(u32, u32, i32); 8] = [
    (CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8),
    (CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16),
    (CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32),
    (CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8),
    (CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16),
    (CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32),
    (CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16),
    (CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32),
];

/// Like [`PLAIN_FORMATS`], for every format that the driver has. The normalized ones come in the same order in both.
fn formats() -> impl Iterator<Item = (u32, u32, i32)> {
    let normalized = (0..12).map(|index| {
        (CU_AD_FORMAT_UNORM_INT8X1 + index, cudaChannelFormatKindUnsignedNormalized8X1 + index, 8 << (index / 3 % 2))
    });
    PLAIN_FORMATS.into_iter().chain(normalized).chain([(CU_AD_FORMAT_NV12, cudaChannelFormatKindNV12, 8)])
}

/// The format and the number of channels.
pub(super) fn driver_format(channels: cudaChannelFormatDesc) -> Result<(u32, u32)> {
    if channels.f >= cudaChannelFormatKindUnsignedBlockCompressed1 {
        // The driver says why it refuses these.
        return Ok((CU_AD_FORMAT_BC1_UNORM, 4));
    }
    let bits = [channels.x, channels.y, channels.z, channels.w];
    let count = bits.iter().take_while(|&&each| each == bits[0]).count();
    let regular =
        bits[count..].iter().all(|&each| each == 0) && (count == 3) == (channels.f == cudaChannelFormatKindNV12);
    let found = formats().find(|&(_, kind, size)| regular && kind == channels.f && size == bits[0]);
    Ok((found.ok_or(Status(cudaErrorInvalidChannelDescriptor))?.0, count as u32))
}

pub(super) fn channels_of(format: u32, count: u32) -> cudaChannelFormatDesc {
    let (_, f, bits) = formats().find(|row| row.0 == format).unwrap_or((0, cudaChannelFormatKindNone, 0));
    let [x, y, z, w] = [0, 1, 2, 3].map(|channel| if channel < count { bits } else { 0 });
    cudaChannelFormatDesc { x, y, z, w, f }
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, f: u32) -> cudaChannelFormatDesc {
    cudaChannelFormatDesc { x, y, z, w, f }
}

pub(super) fn shape(array: u64) -> Result<CUDA_ARRAY3D_DESCRIPTOR> {
    queried(|shape: Ptr<CUDA_ARRAY3D_DESCRIPTOR>| driver::cuArray3DGetDescriptor(shape, array))
}

pub(super) fn element_bytes(shape: CUDA_ARRAY3D_DESCRIPTOR) -> u64 {
    (channels_of(shape.Format, 1).x as u64 / 8 * u64::from(shape.NumChannels)).max(1)
}

fn describe(channels: Ptr<cudaChannelFormatDesc>, extent: cudaExtent, Flags: u32) -> Result<CUDA_ARRAY3D_DESCRIPTOR> {
    let (Format, NumChannels) = driver_format(channels.read()?)?;
    Ok(CUDA_ARRAY3D_DESCRIPTOR {
        Width: extent.width,
        Height: extent.height,
        Depth: extent.depth,
        Format,
        NumChannels,
        Flags,
    })
}

pub fn cudaMalloc3DArray(
    array: Ptr<u64>,
    channels: Ptr<cudaChannelFormatDesc>,
    extent: cudaExtent,
    flags: u32,
) -> Result {
    driver::cuArray3DCreate(array, Ptr::to(&mut describe(channels, extent, flags)?))
}

pub fn cudaMallocArray(
    array: Ptr<u64>,
    channels: Ptr<cudaChannelFormatDesc>,
    width: u64,
    height: u64,
    flags: u32,
) -> Result {
    cudaMalloc3DArray(array, channels, cudaExtent { width, height, depth: 0 }, flags)
}

pub fn cudaMallocMipmappedArray(
    array: Ptr<u64>,
    channels: Ptr<cudaChannelFormatDesc>,
    extent: cudaExtent,
    levels: u32,
    flags: u32,
) -> Result {
    driver::cuMipmappedArrayCreate(array, Ptr::to(&mut describe(channels, extent, flags)?), levels)
}

pub fn cudaFreeArray(array: u64) -> Result {
    if array == 0 { Ok(()) } else { driver::cuArrayDestroy(array) }
}

pub fn cudaFreeMipmappedArray(array: u64) -> Result {
    if array == 0 { Ok(()) } else { driver::cuMipmappedArrayDestroy(array) }
}

pub fn cudaArrayGetInfo(
    channels: Ptr<cudaChannelFormatDesc>,
    extent: Ptr<cudaExtent>,
    flags: Ptr<u32>,
    array: u64,
) -> Result {
    let shape = shape(array)?;
    channels.write_if_wanted(channels_of(shape.Format, shape.NumChannels));
    extent.write_if_wanted(cudaExtent { width: shape.Width, height: shape.Height, depth: shape.Depth });
    flags.write_if_wanted(shape.Flags);
    Ok(())
}

pub fn cudaGetChannelDesc(channels: Ptr<cudaChannelFormatDesc>, array: u64) -> Result {
    cudaArrayGetInfo(channels.require()?, Ptr::NULL, Ptr::NULL, array)
}

pub fn cudaDeviceGetTexture1DLinearMaxWidth(
    width: Ptr<u64>,
    channels: Ptr<cudaChannelFormatDesc>,
    device: i32,
) -> Result {
    let (format, count) = driver_format(channels.read()?)?;
    driver::cuDeviceGetTexture1DLinearMaxWidth(width, format, count, device)
}
