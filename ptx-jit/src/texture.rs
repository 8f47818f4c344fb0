//! How the device describes a texture or surface object to kernels.
//!
//! An object's handle is the address of [`Texture::describe`]'s bytes, 8-byte aligned, in memory that kernels may
//! read. They must not change while a kernel runs. A surface is a texture of one level whose sampling is ignored.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// How one channel of a texel is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u8)]
pub enum ChannelFormat {
    #[default]
    U8,
    U16,
    U32,
    S8,
    S16,
    S32,
    F16,
    F32,
}

impl ChannelFormat {
    pub fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 | Self::F16 => 2,
            Self::U32 | Self::S32 | Self::F32 => 4,
        }
    }
}

/// What lies outside a texture. Without normalized coordinates, `Wrap` and `Mirror` act as `Clamp`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u8)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Copy, Debug, Default, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Texture {
    pub border_color: [f32; 4],
    pub level_bias: f32,
    pub min_level: f32,
    pub max_level: f32,
    pub format: ChannelFormat,
    /// 1, 2 or 4.
    pub channels: u8,
    pub address_x: AddressMode,
    pub address_y: AddressMode,
    pub address_z: AddressMode,
    pub linear_filter: bool,
    /// Blends the two nearest levels.
    pub linear_level_filter: bool,
    pub normalized_coordinates: bool,
    /// 8- and 16-bit integers read as floats in `0.0..=1.0` or `-1.0..=1.0`.
    pub normalized_values: bool,
    /// Normalized `U8` values, but for the fourth channel, are converted from sRGB.
    pub srgb: bool,
    /// A level's `depth` counts layers.
    pub layered: bool,
    /// It views linear or pitched memory, not an array.
    pub linear_memory: bool,
}

/// One mipmap level. Extents are in texels, and at least 1.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TextureLevel {
    pub address: u64,
    /// Bytes from one row to the next. A slice or layer takes `height` rows.
    pub pitch: u32,
    pub width: u32,
    pub height: u32,
    /// Slices or layers. A cube map has six layers for each cube.
    pub depth: u32,
}

/// The start of a description. The levels follow it.
#[derive(Clone, Copy, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub(crate) struct TextureHeader {
    pub texture: Texture,
    pub texel_bytes: u32,
    pub level_count: u32,
}

impl Texture {
    /// The bytes that a handle points to. `levels` starts with the largest.
    pub fn describe(self, levels: &[TextureLevel]) -> Vec<u8> {
        let texel_bytes = self.format.bytes() * u32::from(self.channels);
        let header = TextureHeader { texture: self, texel_bytes, level_count: levels.len() as u32 };
        [bytemuck::bytes_of(&header), bytemuck::cast_slice(levels)].concat()
    }
}
