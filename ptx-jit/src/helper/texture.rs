//! Texture fetches, by the formulas in the CUDA programming guide's appendix on texture fetching.

use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::lanes_of;
use crate::runtime::{BlockMemory, FaultKind, LaneFault};
use crate::texture::{AddressMode, ChannelFormat, Texture, TextureHeader, TextureLevel};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sampling {
    /// The coordinates and the level are integers.
    Texel,
    Level,
    Gradient,
    /// This channel of the four texels that a linear filter would blend.
    Gather(u8),
}

/// Operands: the handle, the layer, three coordinates, three offsets, and then the level or two gradients of three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fetch {
    pub dimensions: u8,
    /// The three coordinates are a direction, which picks a point on a face.
    pub is_cube: bool,
    pub sampling: Sampling,
}

type Texel = [u32; 4];
type Fetched = Result<Texel, LaneFault>;

struct Sampler<'a, 'b> {
    memory: &'a mut BlockMemory<'b>,
    lane: usize,
    handle: u64,
    header: &'a TextureHeader,
    dimensions: usize,
}

/// Where one lane looks.
#[derive(Clone, Copy)]
struct Point {
    layer: u32,
    coordinates: [f32; 3],
    offsets: [i32; 3],
}

fn read_header(memory: &mut BlockMemory, lane: usize, handle: u64) -> Result<TextureHeader, LaneFault> {
    let mut bytes = [0; size_of::<TextureHeader>()];
    memory.read(lane, Space::Generic, handle, 8, &mut bytes)?;
    let is_sound = |header: &TextureHeader| header.level_count > 0 && (1..=4).contains(&header.texture.channels);
    let header = bytemuck::checked::try_pod_read_unaligned(&bytes).ok().filter(is_sound);
    header.ok_or_else(|| FaultKind::IllegalInstruction(format!("{handle:#x} is no texture object")).in_lane(lane))
}

/// The hardware keeps eight bits of a filter's weight.
fn quantized(weight: f32) -> f32 {
    ((weight * 256.0 + 0.5) as i32) as f32 / 256.0
}

fn floor(value: f32) -> i64 {
    let truncated = value as i64;
    truncated.saturating_sub((truncated as f32 > value).into())
}

/// The face that a direction points at, and the two components across it followed by the one towards it.
fn cube_face([x, y, z]: [f32; 3], vector: [f32; 3]) -> (u32, [f32; 3]) {
    let [a, b, c] = vector;
    match (x.abs() > y.abs() && x.abs() > z.abs(), y.abs() > z.abs()) {
        (true, _) if x >= 0.0 => (0, [-c, -b, a]),
        (true, _) => (1, [c, -b, -a]),
        (_, true) if y >= 0.0 => (2, [a, c, b]),
        (_, true) => (3, [a, -c, -b]),
        _ if z >= 0.0 => (4, [a, -b, c]),
        _ => (5, [-a, -b, -c]),
    }
}

impl Texture {
    fn gives_floats(&self) -> bool {
        matches!(self.format, ChannelFormat::F16 | ChannelFormat::F32)
            || (self.normalized_values && self.format.bytes() < 4)
    }

    fn decode(&self, stored: &[u8], channel: usize) -> u32 {
        let (byte, pair) = (|| stored[channel], || [stored[2 * channel], stored[2 * channel + 1]]);
        let (integer, largest) = match self.format {
            ChannelFormat::U8 => (i32::from(byte()), 255.0),
            ChannelFormat::S8 => (i32::from(byte() as i8), 127.0),
            ChannelFormat::U16 => (i32::from(u16::from_le_bytes(pair())), 65535.0),
            ChannelFormat::S16 => (i32::from(i16::from_le_bytes(pair())), 32767.0),
            ChannelFormat::F16 => return half::f16::from_le_bytes(pair()).to_f32().to_bits(),
            _ => return u32::from_le_bytes(stored.as_chunks().0[channel]),
        };
        let value = (integer as f32 / largest).max(-1.0);
        match (self.normalized_values, self.srgb && self.format == ChannelFormat::U8 && channel < 3) {
            (false, _) => integer as u32,
            (true, false) => value.to_bits(),
            (true, true) => {
                if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }.to_bits()
            }
        }
    }

    /// `None` for the border.
    fn resolve(&self, axis: usize, index: i64, extent: u32) -> Option<u32> {
        let extent = i64::from(extent.max(1));
        let resolved = match [self.address_x, self.address_y, self.address_z][axis] {
            _ if (0..extent).contains(&index) => index,
            AddressMode::Border => return None,
            AddressMode::Wrap if self.normalized_coordinates => index.rem_euclid(extent),
            AddressMode::Mirror if self.normalized_coordinates => {
                let folded = index.rem_euclid(2 * extent);
                folded.min(2 * extent - 1 - folded)
            }
            _ => index.clamp(0, extent - 1),
        };
        Some(resolved as u32)
    }
}

impl TextureLevel {
    fn extent(&self, axis: usize) -> u32 {
        [self.width, self.height, self.depth][axis]
    }
}

fn blend(low: Texel, high: Texel, weight: f32) -> Texel {
    std::array::from_fn(|i| ((1.0 - weight) * f32::from_bits(low[i]) + weight * f32::from_bits(high[i])).to_bits())
}

impl Sampler<'_, '_> {
    fn level(&mut self, index: u32) -> Result<TextureLevel, LaneFault> {
        let offset =
            size_of::<TextureHeader>() + index.min(self.header.level_count - 1) as usize * size_of::<TextureLevel>();
        let mut level = TextureLevel::default();
        self.memory.read(
            self.lane,
            Space::Generic,
            self.handle + offset as u64,
            8,
            bytemuck::bytes_of_mut(&mut level),
        )?;
        Ok(level)
    }

    fn read(&mut self, level: &TextureLevel, [x, y, z]: [u32; 3]) -> Fetched {
        let texture = &self.header.texture;
        let (mut stored, channels) = ([0; 16], usize::from(texture.channels));
        let size = texture.format.bytes() as usize * channels;
        let row = (u64::from(z) * u64::from(level.height) + u64::from(y)).wrapping_mul(level.pitch.into());
        let address = level.address.wrapping_add(row).wrapping_add(u64::from(x) * size as u64);
        self.memory.read(self.lane, Space::Generic, address, 1, &mut stored[..size])?;
        Ok(std::array::from_fn(|channel| if channel < channels { texture.decode(&stored, channel) } else { 0 }))
    }

    /// The texel at these indices, after the address modes.
    fn texel(&mut self, level: &TextureLevel, layer: u32, indices: [i64; 3]) -> Fetched {
        let (texture, mut place) = (&self.header.texture, [0, 0, layer.min(level.depth.saturating_sub(1))]);
        for axis in 0..self.dimensions {
            let Some(index) = texture.resolve(axis, indices[axis], level.extent(axis)) else {
                return Ok(texture.border_color.map(f32::to_bits));
            };
            place[axis] = index;
        }
        self.read(level, place)
    }

    /// The texel at or before the point less `shift`, and how far the point is past it.
    fn locate(&self, level: &TextureLevel, point: Point, shift: f32) -> ([i64; 3], [f32; 3]) {
        let (mut indices, mut weights) = ([0; 3], [0.0; 3]);
        for axis in 0..self.dimensions {
            let scale = if self.header.texture.normalized_coordinates { level.extent(axis) as f32 } else { 1.0 };
            let position = (point.coordinates[axis] * scale - shift).clamp(-1e18, 1e18);
            let whole = floor(position);
            (indices[axis], weights[axis]) =
                (whole + i64::from(point.offsets[axis]), quantized(position - whole as f32));
        }
        (indices, weights)
    }

    /// Blends along the first `axes` axes. A texel with no weight is not read, so it may hold a NaN.
    fn filter(
        &mut self,
        level: &TextureLevel,
        layer: u32,
        mut at: [i64; 3],
        weights: [f32; 3],
        axes: usize,
    ) -> Fetched {
        let Some(axis) = axes.checked_sub(1) else { return self.texel(level, layer, at) };
        let low = self.filter(level, layer, at, weights, axis)?;
        if weights[axis] == 0.0 {
            return Ok(low);
        }
        at[axis] += 1;
        Ok(blend(low, self.filter(level, layer, at, weights, axis)?, weights[axis]))
    }

    fn sample_level(&mut self, index: u32, point: Point) -> Fetched {
        let (level, texture) = (self.level(index)?, &self.header.texture);
        let blends = texture.linear_filter && texture.gives_floats();
        let (indices, weights) = self.locate(&level, point, if blends { 0.5 } else { 0.0 });
        self.filter(&level, point.layer, indices, weights, if blends { self.dimensions } else { 0 })
    }

    fn sample(&mut self, level: f32, point: Point) -> Fetched {
        let texture = &self.header.texture;
        let level = (level + texture.level_bias).max(texture.min_level).min(texture.max_level);
        let level = level.min((self.header.level_count - 1) as f32).max(0.0);
        let (index, weight) = (level as u32, quantized(level - (level as u32) as f32));
        if !(texture.linear_level_filter && texture.gives_floats()) || weight == 0.0 {
            return self.sample_level((level + 0.5) as u32, point);
        }
        Ok(blend(self.sample_level(index, point)?, self.sample_level(index.saturating_add(1), point)?, weight))
    }

    fn gather(&mut self, channel: usize, point: Point) -> Fetched {
        let level = self.level(0)?;
        let (([x, y, _], _), mut gathered) = (self.locate(&level, point, 0.5), [0; 4]);
        for (value, [dx, dy]) in gathered.iter_mut().zip([[0, 1], [1, 1], [1, 0], [0, 0]]) {
            *value = self.texel(&level, point.layer, [x + dx, y + dy, 0])?[channel];
        }
        Ok(gathered)
    }

    /// With integer coordinates, whatever lies outside is zero.
    fn fetch_texel(&mut self, index: u32, point: Point) -> Fetched {
        let (level, mut place) = (self.level(index)?, [0, 0, point.layer]);
        for (axis, index) in place.iter_mut().enumerate().take(self.dimensions) {
            *index = point.coordinates[axis].to_bits().wrapping_add_signed(point.offsets[axis]);
        }
        if (0..3).all(|axis| place[axis] < level.extent(axis)) { self.read(&level, place) } else { Ok([0; 4]) }
    }

    /// The level at which a step along the longer gradient is one texel.
    fn level_for(&mut self, gradients: [[f32; 3]; 2]) -> Result<f32, LaneFault> {
        let (level, is_normalized) = (self.level(0)?, self.header.texture.normalized_coordinates);
        let in_texels = |axis| if is_normalized { level.extent(axis) as f32 } else { 1.0 };
        let [x, y] =
            gradients.map(|g| (0..self.dimensions).map(|axis| (g[axis] * in_texels(axis)).powi(2)).sum::<f32>());
        Ok(0.5 * x.max(y).log2())
    }
}

impl Fetch {
    fn in_lane(self, sampler: &mut Sampler, operand: impl Fn(usize) -> u32) -> Fetched {
        let floats = |first: usize| [0, 1, 2].map(|axis| f32::from_bits(operand(first + axis)));
        let mut point =
            Point { layer: operand(2), coordinates: floats(3), offsets: [6, 7, 8].map(|index| operand(index) as i32) };
        let mut gradients = if self.sampling == Sampling::Gradient { [floats(9), floats(12)] } else { [[0.0; 3]; 2] };
        if self.is_cube {
            let (direction, level) = (point.coordinates, sampler.level(0)?);
            let (face, [s, t, major]) = cube_face(direction, direction);
            let half = if sampler.header.texture.normalized_coordinates { 0.5 } else { 0.5 * level.width as f32 };
            point.layer = point.layer.min((level.depth / 6).saturating_sub(1)) * 6 + face;
            point.coordinates = [s, t, 0.0].map(|across| (across / major + 1.0) * half);
            gradients = gradients.map(|gradient| {
                let [ds, dt, dm] = cube_face(direction, gradient).1;
                [ds - s * dm / major, dt - t * dm / major, 0.0].map(|change| change / major * half)
            });
        }
        match self.sampling {
            Sampling::Texel => sampler.fetch_texel(operand(9), point),
            Sampling::Level => sampler.sample(f32::from_bits(operand(9)), point),
            Sampling::Gradient => sampler.level_for(gradients).and_then(|level| sampler.sample(level, point)),
            Sampling::Gather(channel) => sampler.gather(channel.into(), point),
        }
    }

    pub(super) fn run(self, call: HelperCall) -> Outcome {
        let mut known: Option<(u64, TextureHeader)> = None;
        for lane in lanes_of(call.mask) {
            let handle = call.wide(0, lane);
            let header = match &known {
                Some((known, header)) if *known == handle => header,
                _ => &known.insert((handle, read_header(call.memory, lane, handle)?)).1,
            };
            let mut sampler = Sampler { memory: call.memory, lane, handle, header, dimensions: self.dimensions.into() };
            let texel = self.in_lane(&mut sampler, |index| call.args[index][lane])?;
            call.results.iter_mut().zip(texel).for_each(|(result, value)| result[lane] = value);
        }
        Ok(())
    }
}
