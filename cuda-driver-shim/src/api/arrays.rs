//! Arrays and mipmapped arrays, which are plain pitched memory here.

use crate::prelude::*;
use device::attributes::{
    MAX_TEXTURE_1D, MAX_TEXTURE_2D, MAX_TEXTURE_3D, MAX_TEXTURE_LAYERED, MAX_TEXTURE_LAYERS, MAX_TEXTURE_LINEAR,
};
use device::memory::{Buffer, GRANULE};
use device::{ChannelFormat, Context, Endpoint, Id, TextureLevel, new_id};

pub static ARRAYS: Handles<Array> = Handles::new(Error::InvalidHandle);
pub static MIPMAPS: Handles<Vec<Arc<Array>>> = Handles::new(Error::InvalidHandle);

/// How a texel is stored.
#[derive(Clone, Copy)]
pub struct Texel {
    pub format: ChannelFormat,
    pub channels: u32,
    /// The format itself says that values read as fractions.
    pub normalized: bool,
}

impl Texel {
    pub fn new(format: u32, channels: u32) -> Result<Self> {
        use ChannelFormat::*;
        ensure([1, 2, 4].contains(&channels))?;
        let plain = |format| Ok(Self { format, channels, normalized: false });
        match format {
            CU_AD_FORMAT_UNSIGNED_INT8..=CU_AD_FORMAT_UNSIGNED_INT32 => {
                plain([U8, U16, U32][(format - CU_AD_FORMAT_UNSIGNED_INT8) as usize])
            }
            CU_AD_FORMAT_SIGNED_INT8..=CU_AD_FORMAT_SIGNED_INT32 => {
                plain([S8, S16, S32][(format - CU_AD_FORMAT_SIGNED_INT8) as usize])
            }
            CU_AD_FORMAT_HALF => plain(F16),
            CU_AD_FORMAT_FLOAT => plain(F32),
            CU_AD_FORMAT_UNORM_INT8X1..=CU_AD_FORMAT_SNORM_INT16X4 => {
                let index = format - CU_AD_FORMAT_UNORM_INT8X1;
                Ok(Self {
                    format: [U8, U16, S8, S16][index as usize / 3],
                    channels: 1 << (index % 3),
                    normalized: true,
                })
            }
            CU_AD_FORMAT_UNORM_INT_101010_2..=CU_AD_FORMAT_YUV444_16bit_SemiPlanar => {
                Err(Error::NotSupported.because("compressed, packed and video array formats are not supported"))
            }
            _ => Err(Error::InvalidValue),
        }
    }

    pub fn bytes(self) -> u64 {
        (self.format.bytes() * self.channels).into()
    }
}

pub struct Array {
    pub id: Id,
    pub context: Arc<Context>,
    pub shape: CUDA_ARRAY3D_DESCRIPTOR,
    pub texel: Texel,
    pub level: TextureLevel,
    /// It is a level or a plane of another.
    is_part: bool,
    planes: Vec<Id>,
    pub storage: Arc<Storage>,
}

pub enum Storage {
    Own(#[expect(dead_code, reason = "dropping frees it")] Buffer),
    /// Addresses into which the program maps memory.
    Deferred(std::ops::Range<u64>),
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Self::Deferred(range) = self {
            // It may have no mapping.
            let _ = machine().memory.unmap(range.start, range.end - range.start);
            let _ = machine().memory.free_reservation(range.start, range.end - range.start);
        }
    }
}

impl Array {
    fn new(shape: CUDA_ARRAY3D_DESCRIPTOR, is_part: bool) -> Result<Self> {
        let (context, texel) = (context()?, Texel::new(shape.Format, shape.NumChannels)?);
        if shape.Flags & CUDA_ARRAY3D_SPARSE != 0 {
            return Err(Error::NotSupported.because("sparse arrays are not supported"));
        }
        let [layered, cubemap] = [CUDA_ARRAY3D_LAYERED, CUDA_ARRAY3D_CUBEMAP].map(|flag| shape.Flags & flag != 0);
        let most = match (shape.Height, shape.Depth) {
            _ if layered || cubemap => [MAX_TEXTURE_LAYERED, MAX_TEXTURE_LAYERED, MAX_TEXTURE_LAYERS],
            (0, _) => [MAX_TEXTURE_1D, 0, 0],
            (_, 0) => [MAX_TEXTURE_2D[0], MAX_TEXTURE_2D[1], 0],
            _ => [MAX_TEXTURE_3D; 3],
        };
        let size = [shape.Width, shape.Height, shape.Depth];
        ensure(shape.Width > 0 && size.into_iter().zip(most).all(|(size, most)| size <= most.into()))?;
        ensure(!layered || shape.Depth > 0)?;
        ensure(
            !cubemap || shape.Width == shape.Height && (shape.Depth == 6 || layered && shape.Depth.is_multiple_of(6)),
        )?;
        let [width, height, depth] = size.map(|size| size.max(1) as u32);
        let pitch = width * texel.bytes() as u32;
        let bytes = u64::from(pitch) * u64::from(height) * u64::from(depth);
        let (address, storage) = if shape.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING == 0 {
            context.buffer(bytes, 1).map(|buffer| (buffer.address, Storage::Own(buffer)))?
        } else {
            let bytes = bytes.next_multiple_of(GRANULE);
            machine().memory.reserve(bytes, 0, 0).map(|start| (start, Storage::Deferred(start..start + bytes)))?
        };
        let level = TextureLevel { address, pitch, width, height, depth };
        Ok(Self { id: new_id(), context, shape, texel, level, is_part, planes: Vec::new(), storage: storage.into() })
    }

    /// Rows of brightness, then half as many of colour pairs. Each plane is registered as an array of its own.
    fn nv12(shape: CUDA_ARRAY3D_DESCRIPTOR) -> Result<Self> {
        ensure(shape.Height > 0 && (shape.Width | shape.Height).is_multiple_of(2) && shape.Depth == 0)?;
        let bytes = CUDA_ARRAY3D_DESCRIPTOR { Format: CU_AD_FORMAT_UNSIGNED_INT8, NumChannels: 1, ..shape };
        let whole =
            Self::new(CUDA_ARRAY3D_DESCRIPTOR { Height: (shape.Height / 2).saturating_mul(3), ..bytes }, false)?;
        let planes = [1, 2].map(|channels: u32| {
            let [Width, Height] = [shape.Width, shape.Height].map(|size| size / u64::from(channels));
            let address = whole.level.address + u64::from(channels - 1) * shape.Width * shape.Height;
            let plane = Self {
                id: new_id(),
                context: whole.context.clone(),
                shape: CUDA_ARRAY3D_DESCRIPTOR { Width, Height, NumChannels: channels, ..bytes },
                texel: Texel { channels, ..whole.texel },
                level: TextureLevel { address, width: Width as u32, height: Height as u32, ..whole.level },
                is_part: true,
                planes: Vec::new(),
                storage: whole.storage.clone(),
            };
            ARRAYS.insert(plane.id, plane)
        });
        Ok(Self { shape, planes: planes.into(), ..whole })
    }
}

pub fn forget_arrays(context: Id) {
    ARRAYS.remove_if(|array| array.context.id == context);
    MIPMAPS.remove_if(|levels| levels[0].context.id == context);
}

/// One side of a copy of `extent` bytes, rows and layers.
pub fn array_endpoint(handle: u64, offset: [u64; 3], extent: [u64; 3]) -> Result<Endpoint> {
    let level = ARRAYS.get(handle)?.level;
    let size = [level.pitch, level.height, level.depth].map(u64::from);
    ensure((0..3).all(|axis| offset[axis].checked_add(extent[axis]).is_some_and(|end| end <= size[axis])))?;
    Ok(Endpoint {
        base: level.address,
        offset,
        pitch: size[0],
        rows_per_layer: size[1],
        on_device: true,
        array: handle,
    })
}

pub fn cuArray3DCreate(handle: Ptr<u64>, shape: Ptr<CUDA_ARRAY3D_DESCRIPTOR>) -> Result {
    let shape = shape.read()?;
    let create = || if shape.Format == CU_AD_FORMAT_NV12 { Array::nv12(shape) } else { Array::new(shape, false) };
    handle.write_with(|| create().map(|array| ARRAYS.insert(array.id, array)))
}

pub fn cuArrayGetPlane(plane: Ptr<u64>, handle: u64, index: u32) -> Result {
    plane.write(*ARRAYS.get(handle)?.planes.get(index as usize).ok_or(Error::InvalidValue)?)
}

pub fn cuArrayCreate(handle: Ptr<u64>, shape: Ptr<CUDA_ARRAY_DESCRIPTOR>) -> Result {
    let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = shape.read()?;
    cuArray3DCreate(
        handle,
        Ptr::to(&mut CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 }),
    )
}

pub fn cuArray3DGetDescriptor(shape: Ptr<CUDA_ARRAY3D_DESCRIPTOR>, handle: u64) -> Result {
    shape.write(ARRAYS.get(handle)?.shape)
}

pub fn cuArrayGetDescriptor(shape: Ptr<CUDA_ARRAY_DESCRIPTOR>, handle: u64) -> Result {
    let CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, .. } = ARRAYS.get(handle)?.shape;
    shape.write(CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
}

pub fn cuArrayDestroy(handle: u64) -> Result {
    ensure(!ARRAYS.get(handle)?.is_part)?;
    let array = ARRAYS.remove(handle)?;
    array.context.drain();
    array.planes.iter().try_for_each(|&plane| ARRAYS.remove(plane).map(drop))
}

pub fn cuMipmappedArrayCreate(handle: Ptr<u64>, shape: Ptr<CUDA_ARRAY3D_DESCRIPTOR>, count: u32) -> Result {
    let first = shape.read()?;
    let layers = first.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0;
    let longest = first.Width.max(first.Height).max(if layers { 1 } else { first.Depth }).max(1);
    let level = |index: u32| {
        let [Width, Height, Depth] =
            [first.Width, first.Height, first.Depth].map(|size| (size >> index).max(size.min(1)));
        Array::new(
            CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: if layers { first.Depth } else { Depth }, ..first },
            true,
        )
        .map(Arc::new)
    };
    handle.write_with(|| {
        let levels = (0..count.clamp(1, longest.ilog2() + 1)).map(level).collect::<Result<Vec<_>>>()?;
        levels.iter().for_each(|array| _ = ARRAYS.insert(array.id, array.clone()));
        Ok(MIPMAPS.insert(new_id(), levels))
    })
}

pub fn cuMipmappedArrayGetLevel(array: Ptr<u64>, handle: u64, level: u32) -> Result {
    array.write(MIPMAPS.get(handle)?.get(level as usize).ok_or(Error::InvalidValue)?.id)
}

pub fn cuMipmappedArrayDestroy(handle: u64) -> Result {
    MIPMAPS.remove(handle)?.iter().try_for_each(|level| ARRAYS.remove(level.id).map(|array| array.context.drain()))
}

pub fn cuDeviceGetTexture1DLinearMaxWidth(width: Ptr<u64>, format: u32, channels: u32, ordinal: i32) -> Result {
    current::device(ordinal).and(Texel::new(format, channels))?;
    width.write(MAX_TEXTURE_LINEAR.into())
}
