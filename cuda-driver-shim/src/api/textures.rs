//! Texture and surface objects. A handle is the address of the description that kernels read.

use super::{ARRAYS, MIPMAPS, Texel};
use crate::prelude::*;
use device::attributes::{MAX_TEXTURE_2D, MAX_TEXTURE_LINEAR, TEXTURE_PITCH_ALIGNMENT};
use device::memory::Buffer;
use device::{AddressMode, ChannelFormat, Context, Texture, TextureLevel};

pub static TEXTURES: Handles<TextureObject> = Handles::new(Error::InvalidValue);

pub struct TextureObject {
    pub context: Arc<Context>,
    description: Buffer,
    resource: CUDA_RESOURCE_DESC,
    /// `None` for a surface.
    sampling: Option<CUDA_TEXTURE_DESC>,
    view: Option<CUDA_RESOURCE_VIEW_DESC>,
}

fn linear_level(
    address: u64,
    texel: Texel,
    [width, height]: [u64; 2],
    pitch: u64,
) -> Result<(Texel, Vec<TextureLevel>, u32)> {
    ensure(
        address.is_multiple_of(texel.bytes()) && machine().memory.find(address).is_some() && width > 0 && height > 0,
    )?;
    Ok((
        texel,
        vec![TextureLevel { address, pitch: pitch as u32, width: width as u32, height: height as u32, depth: 1 }],
        0,
    ))
}

/// The texel, the levels, and the array's flags.
fn levels(CUDA_RESOURCE_DESC { resType, res, .. }: CUDA_RESOURCE_DESC) -> Result<(Texel, Vec<TextureLevel>, u32)> {
    match resType {
        CU_RESOURCE_TYPE_ARRAY => {
            ARRAYS.with(res.array().hArray, |array| (array.texel, vec![array.level], array.shape.Flags))
        }
        CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => MIPMAPS.with(res.mipmap().hMipmappedArray, |levels| {
            (levels[0].texel, levels.iter().map(|array| array.level).collect(), levels[0].shape.Flags)
        }),
        CU_RESOURCE_TYPE_LINEAR => {
            let (linear, texel) = (res.linear(), Texel::new(res.linear().format, res.linear().numChannels)?);
            ensure(linear.sizeInBytes / texel.bytes() <= MAX_TEXTURE_LINEAR.into())?;
            linear_level(linear.devPtr, texel, [linear.sizeInBytes / texel.bytes(), 1], 0)
        }
        CU_RESOURCE_TYPE_PITCH2D => {
            let (rows, texel) = (res.pitch2D(), Texel::new(res.pitch2D().format, res.pitch2D().numChannels)?);
            ensure(rows.width <= MAX_TEXTURE_2D[0].into() && rows.height <= MAX_TEXTURE_2D[1].into())?;
            ensure((rows.width * texel.bytes()..1 << 21).contains(&rows.pitchInBytes))?;
            ensure(rows.pitchInBytes.is_multiple_of(TEXTURE_PITCH_ALIGNMENT.into()))?;
            linear_level(rows.devPtr, texel, [rows.width, rows.height], rows.pitchInBytes)
        }
        _ => Err(Error::InvalidValue),
    }
}

/// Narrows the levels and layers, and reads the texels as another format of their size.
fn apply_view(
    view: CUDA_RESOURCE_VIEW_DESC,
    texel: &mut Texel,
    levels: &mut Vec<TextureLevel>,
    layered: bool,
) -> Result {
    use ChannelFormat::*;
    if let Some(index) = view.format.checked_sub(CU_RES_VIEW_FORMAT_UINT_1X8) {
        let format = *[U8, S8, U16, S16, U32, S32, F16, F32].get(index as usize / 3).ok_or(Error::NotSupported)?;
        let viewed = Texel { format, channels: 1 << (index % 3), normalized: false };
        ensure(viewed.bytes() == texel.bytes()).map(|()| *texel = viewed)?;
    }
    let kept =
        levels.get(view.firstMipmapLevel as usize..=view.lastMipmapLevel as usize).filter(|kept| !kept.is_empty());
    *levels = kept.ok_or(Error::InvalidValue)?.to_vec();
    for level in levels.iter_mut().filter(|_| layered) {
        ensure(view.firstLayer <= view.lastLayer && view.lastLayer < level.depth)?;
        level.address += u64::from(view.firstLayer) * u64::from(level.pitch) * u64::from(level.height);
        level.depth = view.lastLayer - view.firstLayer + 1;
    }
    Ok(())
}

pub fn create_texture(
    resource: CUDA_RESOURCE_DESC,
    sampling: Option<CUDA_TEXTURE_DESC>,
    view: Option<CUDA_RESOURCE_VIEW_DESC>,
) -> Result<u64> {
    let (context, (mut texel, mut levels, array_flags)) = (context()?, levels(resource)?);
    let (linear_memory, given) = (resource.resType >= CU_RESOURCE_TYPE_LINEAR, sampling.unwrap_or_default());
    if let Some(view) = view {
        ensure(!linear_memory)?;
        apply_view(
            view,
            &mut texel,
            &mut levels,
            array_flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) == CUDA_ARRAY3D_LAYERED,
        )?;
    }
    let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
    let [x, y, z] = given.addressMode.map(|mode| modes.get(mode as usize).copied().ok_or(Error::InvalidValue));
    ensure(given.filterMode.max(given.mipmapFilterMode) <= CU_TR_FILTER_MODE_LINEAR)?;
    let last_level = (levels.len() - 1) as f32;
    let texture = Texture {
        border_color: given.borderColor,
        level_bias: given.mipmapLevelBias,
        min_level: given.minMipmapLevelClamp.min(last_level),
        max_level: given.maxMipmapLevelClamp.min(last_level),
        format: texel.format,
        channels: texel.channels as u8,
        address_x: x?,
        address_y: y?,
        address_z: z?,
        linear_filter: given.filterMode == CU_TR_FILTER_MODE_LINEAR,
        linear_level_filter: given.mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR,
        normalized_coordinates: given.flags & CU_TRSF_NORMALIZED_COORDINATES != 0,
        normalized_values: texel.normalized || given.flags & CU_TRSF_READ_AS_INTEGER == 0,
        srgb: given.flags & CU_TRSF_SRGB != 0,
        layered: array_flags & CUDA_ARRAY3D_LAYERED != 0,
        linear_memory,
    };
    let description = context.upload(&texture.describe(&levels))?;
    Ok(TEXTURES.insert(description.address, TextureObject { context, description, resource, sampling, view }))
}

pub fn cuTexObjectCreate(
    handle: Ptr<u64>,
    resource: Ptr<CUDA_RESOURCE_DESC>,
    sampling: Ptr<CUDA_TEXTURE_DESC>,
    view: Ptr<CUDA_RESOURCE_VIEW_DESC>,
) -> Result {
    handle.write_with(|| create_texture(resource.read()?, Some(sampling.read()?), view.read().ok()))
}

pub fn cuSurfObjectCreate(handle: Ptr<u64>, resource: Ptr<CUDA_RESOURCE_DESC>) -> Result {
    ensure(resource.read()?.resType == CU_RESOURCE_TYPE_ARRAY)?;
    handle.write_with(|| create_texture(resource.read()?, None, None))
}

/// Programs destroy objects right after the launch that uses them, so the description outlives the queued work.
pub fn cuTexObjectDestroy(handle: u64) -> Result {
    if handle != 0 {
        let object = Arc::into_inner(TEXTURES.remove(handle)?).ok_or(Error::InvalidValue)?;
        object.context.retire(object.description);
    }
    Ok(())
}

pub fn cuTexObjectGetResourceDesc(resource: Ptr<CUDA_RESOURCE_DESC>, handle: u64) -> Result {
    resource.write(TEXTURES.with(handle, |object| object.resource)?)
}

pub use {cuTexObjectDestroy as cuSurfObjectDestroy, cuTexObjectGetResourceDesc as cuSurfObjectGetResourceDesc};

pub fn cuTexObjectGetTextureDesc(sampling: Ptr<CUDA_TEXTURE_DESC>, handle: u64) -> Result {
    sampling.write(TEXTURES.with(handle, |object| object.sampling)?.ok_or(Error::InvalidValue)?)
}

pub fn cuTexObjectGetResourceViewDesc(view: Ptr<CUDA_RESOURCE_VIEW_DESC>, handle: u64) -> Result {
    view.write(TEXTURES.with(handle, |object| object.view)?.ok_or(Error::InvalidValue)?)
}
