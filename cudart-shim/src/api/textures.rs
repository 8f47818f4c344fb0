//! Texture and surface objects.

use super::arrays::{channels_of, driver_format, shape};
use crate::prelude::*;

fn driver_resource<T: Copy>(resource: Ptr<T>) -> Result<CUDA_RESOURCE_DESC> {
    let cudaResourceDesc { resType, res, .. } = resized(resource.read()?);
    let res = match resType {
        cudaResourceTypeArray | cudaResourceTypeMipmappedArray => resized(res.array()),
        cudaResourceTypeLinear => {
            let cudaResourceDesc_res_linear { devPtr, desc, sizeInBytes } = res.linear();
            let (format, numChannels) = driver_format(desc)?;
            resized(CUDA_RESOURCE_DESC_res_linear { devPtr, format, numChannels, sizeInBytes })
        }
        cudaResourceTypePitch2D => {
            let cudaResourceDesc_res_pitch2D { devPtr, desc, width, height, pitchInBytes } = res.pitch2D();
            let (format, numChannels) = driver_format(desc)?;
            resized(CUDA_RESOURCE_DESC_res_pitch2D { devPtr, format, numChannels, width, height, pitchInBytes })
        }
        _ => return Err(Status(cudaErrorInvalidValue)),
    };
    Ok(CUDA_RESOURCE_DESC { resType, res, flags: 0 })
}

fn runtime_resource<T: Copy + Default>(CUDA_RESOURCE_DESC { resType, res, .. }: CUDA_RESOURCE_DESC) -> T {
    let (linear, rows) = (res.linear(), res.pitch2D());
    let (devPtr, desc) = (linear.devPtr, channels_of(linear.format, linear.numChannels));
    let res = match resType {
        cudaResourceTypeLinear => {
            resized(cudaResourceDesc_res_linear { devPtr, desc, sizeInBytes: linear.sizeInBytes })
        }
        cudaResourceTypePitch2D => {
            let CUDA_RESOURCE_DESC_res_pitch2D { width, height, pitchInBytes, .. } = rows;
            resized(cudaResourceDesc_res_pitch2D { devPtr, desc, width, height, pitchInBytes })
        }
        _ => resized(res.array()),
    };
    resized(cudaResourceDesc { resType, res, flags: 0 })
}

/// The kind of the resource's channels, and their bits.
fn channel(CUDA_RESOURCE_DESC { resType, res, .. }: CUDA_RESOURCE_DESC) -> Result<(u32, i32)> {
    let first_level = |level| driver::cuMipmappedArrayGetLevel(level, res.mipmap().hMipmappedArray, 0);
    let format = match resType {
        cudaResourceTypeArray => shape(res.array().hArray)?.Format,
        cudaResourceTypeMipmappedArray => shape(queried(first_level)?)?.Format,
        _ => res.linear().format,
    };
    let channels = channels_of(format, 1);
    Ok((channels.f, channels.x))
}

/// Each switch of the runtime's description with the driver's flag.
fn switches(sampling: &mut cudaTextureDesc) -> [(&mut i32, u32); 4] {
    [
        (&mut sampling.sRGB, CU_TRSF_SRGB),
        (&mut sampling.normalizedCoords, CU_TRSF_NORMALIZED_COORDINATES),
        (&mut sampling.disableTrilinearOptimization, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION),
        (&mut sampling.seamlessCubemap, CU_TRSF_SEAMLESS_CUBEMAP),
    ]
}

/// Builds one library's sampling description from the fields that it shares with the other's.
macro_rules! sampling {
    ($type:ident { $($field:ident),* }, $from:expr) => {
        $type {
            $($field,)*
            addressMode: $from.addressMode,
            filterMode: $from.filterMode,
            borderColor: $from.borderColor,
            maxAnisotropy: $from.maxAnisotropy,
            mipmapFilterMode: $from.mipmapFilterMode,
            mipmapLevelBias: $from.mipmapLevelBias,
            minMipmapLevelClamp: $from.minMipmapLevelClamp,
            maxMipmapLevelClamp: $from.maxMipmapLevelClamp,
            ..Default::default()
        }
    };
}

pub fn cudaCreateTextureObject<R: Copy, S: Copy, V: Copy>(
    texture: Ptr<u64>,
    resource: Ptr<R>,
    sampling: Ptr<S>,
    view: Ptr<V>,
) -> Result {
    let (mut resource, mut given): (_, cudaTextureDesc) = (driver_resource(resource)?, resized(sampling.read()?));
    let mut flags = switches(&mut given).iter().filter(|(on, _)| **on != 0).map(|(_, flag)| flag).sum();
    match (channel(resource)?, given.readMode) {
        ((..=cudaChannelFormatKindUnsigned, _), cudaReadModeElementType) => {
            Status(cudaErrorInvalidFilterSetting).unless(given.filterMode != cudaFilterModeLinear)?;
            flags |= CU_TRSF_READ_AS_INTEGER;
        }
        ((cudaChannelFormatKindFloat, _) | (_, 32), cudaReadModeNormalizedFloat) => {
            return Err(Status(cudaErrorInvalidNormSetting));
        }
        (_, mode) => ensure(mode <= cudaReadModeNormalizedFloat)?,
    }
    let mut sampling = sampling!(CUDA_TEXTURE_DESC { flags }, given);
    let view: Option<CUDA_RESOURCE_VIEW_DESC> = view.read().ok().map(resized);
    driver::cuTexObjectCreate(texture, Ptr::to(&mut resource), Ptr::to(&mut sampling), Ptr::of(view.as_slice()))
}

pub fn cudaCreateSurfaceObject<T: Copy>(surface: Ptr<u64>, resource: Ptr<T>) -> Result {
    driver::cuSurfObjectCreate(surface, Ptr::to(&mut driver_resource(resource)?))
}

fn resource_of(texture: u64) -> Result<CUDA_RESOURCE_DESC> {
    queried(|resource| driver::cuTexObjectGetResourceDesc(resource, texture))
}

pub fn cudaGetTextureObjectResourceDesc<T: Copy + Default>(resource: Ptr<T>, texture: u64) -> Result {
    resource.write(runtime_resource(resource_of(texture)?))
}

pub fn cudaGetSurfaceObjectResourceDesc<T: Copy + Default>(resource: Ptr<T>, surface: u64) -> Result {
    resource.write(runtime_resource(queried(|resource| driver::cuSurfObjectGetResourceDesc(resource, surface))?))
}

pub fn cudaGetTextureObjectResourceViewDesc<T: Copy + Default>(view: Ptr<T>, texture: u64) -> Result {
    let found: CUDA_RESOURCE_VIEW_DESC = queried(|view| driver::cuTexObjectGetResourceViewDesc(view, texture))?;
    view.write(resized(found))
}

pub fn cudaGetTextureObjectTextureDesc<T: Copy + Default>(sampling: Ptr<T>, texture: u64) -> Result {
    let found: CUDA_TEXTURE_DESC = queried(|sampling| driver::cuTexObjectGetTextureDesc(sampling, texture))?;
    let as_fractions =
        channel(resource_of(texture)?)?.0 != cudaChannelFormatKindFloat && found.flags & CU_TRSF_READ_AS_INTEGER == 0;
    let readMode = if as_fractions { cudaReadModeNormalizedFloat } else { cudaReadModeElementType };
    let mut result = sampling!(cudaTextureDesc { readMode }, found);
    switches(&mut result).into_iter().for_each(|(on, flag)| *on = (found.flags & flag != 0).into());
    sampling.write(resized(result))
}

pub use {
    cudaCreateTextureObject as cudaCreateTextureObject_v2,
    cudaGetTextureObjectTextureDesc as cudaGetTextureObjectTextureDesc_v2,
};
