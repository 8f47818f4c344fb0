//! Texture and surface references: module variables that hold an object, which is made anew at each change.

use super::{ARRAYS, MIPMAPS, MODULES, Texel, create_texture, cuTexObjectDestroy};
use crate::prelude::*;
use device::{Fill, Id, Stream, StreamKind};

pub static REFERENCES: Handles<Mutex<Reference>> = Handles::new(Error::InvalidValue);

#[derive(Clone, Copy, Default)]
pub struct Reference {
    /// 0 for one that belongs to no module.
    pub module: Id,
    resource: Option<CUDA_RESOURCE_DESC>,
    sampling: CUDA_TEXTURE_DESC,
    format: (u32, u32),
    object: u64,
}

fn register(handle: u64, module: Id) -> u64 {
    let sampling = CUDA_TEXTURE_DESC { flags: CU_TRSF_READ_AS_INTEGER, ..Default::default() };
    let reference = Reference { module, sampling, format: (CU_AD_FORMAT_FLOAT, 1), ..Reference::default() };
    if REFERENCES.get(handle).is_ok() { handle } else { REFERENCES.insert(handle, Mutex::new(reference)) }
}

/// The handle is the variable's address.
pub fn cuModuleGetTexRef(handle: Ptr<u64>, module: u64, name: Ptr<u8>) -> Result {
    let (address, size) = MODULES.get(module)?.variable(&name.text()?)?;
    Error::NotFound.unless(size == 8)?;
    handle.write(register(address, module))
}

pub use cuModuleGetTexRef as cuModuleGetSurfRef;

pub fn cuTexRefCreate(handle: Ptr<u64>) -> Result {
    handle.write_with(|| Ok(register(device::new_id(), 0)))
}

pub fn cuTexRefDestroy(handle: u64) -> Result {
    cuTexObjectDestroy(REFERENCES.remove(handle)?.lock().object)
}

fn change(handle: u64, change: impl FnOnce(&mut Reference)) -> Result {
    let (reference, context) = (REFERENCES.get(handle)?, context()?);
    let mut reference = reference.lock();
    let mut new = *reference;
    change(&mut new);
    if let Some(resource) = new.resource.as_mut().filter(|resource| resource.resType == CU_RESOURCE_TYPE_LINEAR) {
        (resource.res.linear.format, resource.res.linear.numChannels) = new.format;
    }
    new.object = new.resource.map_or(Ok(0), |resource| create_texture(resource, Some(new.sampling), None))?;
    if new.module != 0 {
        // Launches that are already queued keep the old binding.
        context.synchronize()?;
        let stream = Stream::new(context, StreamKind::Legacy);
        for (offset, half) in [(0, new.object as u32), (4, (new.object >> 32) as u32)] {
            stream.fill(Fill::new(&machine().memory, [handle + offset, 0], half, 4, [1, 1])?, false)?;
        }
    }
    cuTexObjectDestroy(std::mem::replace(&mut *reference, new).object)
}

fn read(handle: u64) -> Result<Reference> {
    Ok(*REFERENCES.get(handle)?.lock())
}

fn bind(handle: u64, resType: u32, res: CUDA_RESOURCE_DESC_res, format: Option<(u32, u32)>) -> Result {
    change(handle, |reference| {
        reference.resource = Some(CUDA_RESOURCE_DESC { resType, res, flags: 0 });
        reference.format = format.unwrap_or(reference.format);
    })
}

/// Every kind of resource starts with its array or address.
fn bound(handle: u64, kinds: std::ops::RangeInclusive<u32>, target: Ptr<u64>) -> Result {
    let resource = read(handle)?.resource.filter(|resource| kinds.contains(&resource.resType));
    target.write(resource.ok_or(Error::InvalidValue)?.res.array().hArray)
}

pub fn cuTexRefSetArray(handle: u64, array: u64, _flags: u32) -> Result {
    let shape = ARRAYS.get(array)?.shape;
    bind(handle, CU_RESOURCE_TYPE_ARRAY, cuda_abi::resized(array), Some((shape.Format, shape.NumChannels)))
}

pub fn cuTexRefSetMipmappedArray(handle: u64, array: u64, _flags: u32) -> Result {
    let shape = MIPMAPS.get(array)?[0].shape;
    bind(handle, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, cuda_abi::resized(array), Some((shape.Format, shape.NumChannels)))
}

pub fn cuTexRefSetAddress(offset: Ptr<u64>, handle: u64, devPtr: u64, sizeInBytes: u64) -> Result {
    offset.write_if_wanted(0);
    if devPtr == 0 {
        return change(handle, |reference| reference.resource = None);
    }
    let linear = CUDA_RESOURCE_DESC_res_linear { devPtr, sizeInBytes, ..Default::default() };
    bind(handle, CU_RESOURCE_TYPE_LINEAR, cuda_abi::resized(linear), None)
}

pub fn cuTexRefSetAddress2D(handle: u64, shape: Ptr<CUDA_ARRAY_DESCRIPTOR>, devPtr: u64, pitchInBytes: u64) -> Result {
    let CUDA_ARRAY_DESCRIPTOR { Width: width, Height: height, Format: format, NumChannels: numChannels } =
        shape.read()?;
    let rows = CUDA_RESOURCE_DESC_res_pitch2D { devPtr, format, numChannels, width, height, pitchInBytes };
    bind(handle, CU_RESOURCE_TYPE_PITCH2D, cuda_abi::resized(rows), Some((format, numChannels)))
}

pub fn cuTexRefGetArray(array: Ptr<u64>, handle: u64) -> Result {
    bound(handle, CU_RESOURCE_TYPE_ARRAY..=CU_RESOURCE_TYPE_ARRAY, array)
}

pub use {cuTexRefGetArray as cuSurfRefGetArray, cuTexRefSetArray as cuSurfRefSetArray};

pub fn cuTexRefGetMipmappedArray(array: Ptr<u64>, handle: u64) -> Result {
    bound(handle, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY..=CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, array)
}

pub fn cuTexRefGetAddress(address: Ptr<u64>, handle: u64) -> Result {
    bound(handle, CU_RESOURCE_TYPE_LINEAR..=CU_RESOURCE_TYPE_PITCH2D, address)
}

pub fn cuTexRefSetFormat(handle: u64, format: u32, channels: i32) -> Result {
    Texel::new(format, channels as u32)?;
    change(handle, |reference| reference.format = (format, channels as u32))
}

pub fn cuTexRefGetFormat(format: Ptr<u32>, channels: Ptr<i32>, handle: u64) -> Result {
    read(handle).map(|reference| {
        format.write_if_wanted(reference.format.0);
        channels.write_if_wanted(reference.format.1 as i32);
    })
}

pub fn cuTexRefSetAddressMode(handle: u64, axis: i32, mode: u32) -> Result {
    ensure((0..3).contains(&axis) && mode <= CU_TR_ADDRESS_MODE_BORDER)?;
    change(handle, |reference| reference.sampling.addressMode[axis as usize] = mode)
}

pub fn cuTexRefGetAddressMode(mode: Ptr<u32>, handle: u64, axis: i32) -> Result {
    mode.write(*read(handle)?.sampling.addressMode.get(axis as usize).ok_or(Error::InvalidValue)?)
}

pub fn cuTexRefSetMipmapLevelClamp(handle: u64, least: f32, most: f32) -> Result {
    change(handle, |Reference { sampling, .. }| {
        (sampling.minMipmapLevelClamp, sampling.maxMipmapLevelClamp) = (least, most)
    })
}

pub fn cuTexRefGetMipmapLevelClamp(least: Ptr<f32>, most: Ptr<f32>, handle: u64) -> Result {
    let sampling = read(handle)?.sampling;
    least.write(sampling.minMipmapLevelClamp).and(most.write(sampling.maxMipmapLevelClamp))
}

pub fn cuTexRefSetBorderColor(handle: u64, color: Ptr<f32>) -> Result {
    let color = color.slice(4u32)?;
    change(handle, |reference| reference.sampling.borderColor.copy_from_slice(color))
}

pub fn cuTexRefGetBorderColor(color: Ptr<f32>, handle: u64) -> Result {
    color.require()?.write_all_if_wanted(read(handle)?.sampling.borderColor);
    Ok(())
}

macro_rules! sampling_fields {
    ($($field:ident: $set:ident($given:ty), $get:ident($read:ty);)*) => {$(
        pub fn $set(handle: u64, value: $given) -> Result {
            change(handle, |reference| reference.sampling.$field = value)
        }

        pub fn $get(value: Ptr<$read>, handle: u64) -> Result {
            value.same_layout().write(read(handle)?.sampling.$field)
        }
    )*};
}

sampling_fields! {
    filterMode: cuTexRefSetFilterMode(u32), cuTexRefGetFilterMode(u32);
    mipmapFilterMode: cuTexRefSetMipmapFilterMode(u32), cuTexRefGetMipmapFilterMode(u32);
    mipmapLevelBias: cuTexRefSetMipmapLevelBias(f32), cuTexRefGetMipmapLevelBias(f32);
    maxAnisotropy: cuTexRefSetMaxAnisotropy(u32), cuTexRefGetMaxAnisotropy(i32);
    flags: cuTexRefSetFlags(u32), cuTexRefGetFlags(u32);
}

pub fn forget_references(module: Id) {
    // An object that its context has already ended is no error.
    REFERENCES
        .remove_if(|reference| reference.lock().module == module)
        .iter()
        .for_each(|gone| _ = cuTexObjectDestroy(gone.lock().object));
}
