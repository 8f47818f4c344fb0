//! Samples one level of one texture. Each step is a loop over the lanes, with the format and modes decided outside it.

use crate::helper::Outcome;
use crate::ir::Space;
use crate::runtime::BlockMemory;
use crate::texture::{AddressMode, ChannelFormat, Texture, TextureLevel};
use crate::{Lanes, WARP_SIZE, lanes_of};
use std::array::from_fn;

pub type Floats = [f32; WARP_SIZE];
/// By channel.
pub type Texels = [Lanes; 4];

/// Where each lane looks.
pub struct Points<'a> {
    pub layers: Lanes,
    pub coordinates: [Floats; 3],
    pub offsets: &'a [Lanes],
}

/// Its methods write only the lanes of `mask`.
pub struct Level<'a, 'b> {
    pub memory: &'a mut BlockMemory<'b>,
    pub texture: &'a Texture,
    pub extents: TextureLevel,
    pub dimensions: usize,
    pub mask: u32,
}

/// Indices along one axis after its address mode, and the lanes that fall on the border.
#[derive(Clone, Copy, Default)]
struct Resolved(Lanes, u32);

/// Adding this to a float below 2²² leaves the nearest integer in its low bits, in code that vectorizes.
const ROUNDER: f32 = (3 << 22) as f32;
const ROUNDS_BELOW: f32 = (1 << 22) as f32;

/// As a float and as an integer, for a value below [`ROUNDS_BELOW`].
fn floor(value: f32) -> (f32, u32) {
    let shifted = value + ROUNDER;
    let (nearest, went_up) = (shifted - ROUNDER, shifted - ROUNDER > value);
    (nearest - f32::from(went_up), shifted.to_bits().wrapping_sub(ROUNDER.to_bits() + u32::from(went_up)))
}

/// The hardware keeps eight bits of a filter's weight.
pub fn quantized(weight: f32) -> f32 {
    floor(weight * 256.0 + 0.5).0 / 256.0
}

pub fn mask_of(holds: impl Fn(usize) -> bool) -> u32 {
    // Selecting from a table of bits vectorizes, and shifting by the lane does not.
    const BITS: Lanes = {
        let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
        while lane < WARP_SIZE {
            bits[lane] = 1 << lane;
            lane += 1;
        }
        bits
    };
    (0..WARP_SIZE).fold(0, |mask, lane| mask | BITS[lane] & u32::from(holds(lane)).wrapping_neg())
}

fn merge(into: &mut Lanes, mask: u32, value: impl Fn(usize) -> u32) {
    if mask == !0 { *into = from_fn(value) } else { lanes_of(mask).for_each(|lane| into[lane] = value(lane)) }
}

/// A texel with no weight may hold a NaN.
pub fn blend(low: &mut [Lanes], high: &Texels, weights: &Floats, mask: u32) {
    for (low, high) in low.iter_mut().zip(high) {
        let old = *low;
        merge(low, mask, |lane| {
            let mixed = (1.0 - weights[lane]) * f32::from_bits(old[lane]) + weights[lane] * f32::from_bits(high[lane]);
            if weights[lane] == 0.0 { old[lane] } else { mixed.to_bits() }
        });
    }
}

impl TextureLevel {
    pub(super) fn extent(&self, axis: usize) -> u32 {
        [self.width, self.height, self.depth][axis].clamp(1, i32::MAX as u32 / 2)
    }
}

impl Texture {
    pub(super) fn gives_floats(&self) -> bool {
        matches!(self.format, ChannelFormat::F16 | ChannelFormat::F32)
            || (self.normalized_values && self.format.bytes() < 4)
    }

    fn decode(&self, stored: &[[u8; 16]; WARP_SIZE], channel: usize) -> Lanes {
        let pair = |texel: &[u8; 16]| texel.as_chunks().0[channel];
        let (integers, largest): ([i32; WARP_SIZE], f32) = match self.format {
            ChannelFormat::U8 => (from_fn(|lane| stored[lane][channel].into()), 255.0),
            ChannelFormat::S8 => (from_fn(|lane| (stored[lane][channel] as i8).into()), 127.0),
            ChannelFormat::U16 => (from_fn(|lane| u16::from_le_bytes(pair(&stored[lane])).into()), 65535.0),
            ChannelFormat::S16 => (from_fn(|lane| i16::from_le_bytes(pair(&stored[lane])).into()), 32767.0),
            ChannelFormat::F16 => {
                return from_fn(|lane| half::f16::from_le_bytes(pair(&stored[lane])).to_f32().to_bits());
            }
            _ => return from_fn(|lane| u32::from_le_bytes(stored[lane].as_chunks().0[channel])),
        };
        let fraction = |lane: usize| (integers[lane] as f32 / largest).max(-1.0);
        let linear = |value: f32| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
        match (self.normalized_values, self.srgb && self.format == ChannelFormat::U8 && channel < 3) {
            (false, _) => bytemuck::cast(integers),
            (true, false) => from_fn(|lane| fraction(lane).to_bits()),
            (true, true) => from_fn(|lane| linear(fraction(lane)).to_bits()),
        }
    }
}

impl Level<'_, '_> {
    fn channels(&self) -> usize {
        self.texture.channels.into()
    }

    fn load<const SIZE: usize>(
        &mut self,
        [x, y, z]: [&Lanes; 3],
        mask: u32,
        stored: &mut [[u8; 16]; WARP_SIZE],
    ) -> Outcome {
        let TextureLevel { address, pitch, height, .. } = self.extents;
        for lane in lanes_of(mask) {
            let row = (u64::from(z[lane]) * u64::from(height) + u64::from(y[lane])).wrapping_mul(pitch.into());
            let address = address.wrapping_add(row).wrapping_add(u64::from(x[lane]) * SIZE as u64);
            self.memory.read(lane, Space::Generic, address, 1, &mut stored[lane][..SIZE])?;
        }
        Ok(())
    }

    /// Lanes in `outside` get `filler` instead. Channels that the format lacks are left alone.
    fn read(&mut self, place: [&Lanes; 3], outside: u32, filler: [f32; 4], out: &mut Texels) -> Outcome {
        let (mut stored, inside) = ([[0; 16]; WARP_SIZE], self.mask & !outside);
        match self.texture.format.bytes() as usize * self.channels() {
            1 => self.load::<1>(place, inside, &mut stored),
            2 => self.load::<2>(place, inside, &mut stored),
            4 => self.load::<4>(place, inside, &mut stored),
            8 => self.load::<8>(place, inside, &mut stored),
            _ => self.load::<16>(place, inside, &mut stored),
        }?;
        for (channel, out) in out.iter_mut().enumerate().take(self.channels()) {
            let values = self.texture.decode(&stored, channel);
            merge(out, inside, |lane| values[lane]);
            merge(out, self.mask & outside, |_| filler[channel].to_bits());
        }
        Ok(())
    }

    /// The texel at or before each point less `shift`, and how far the point is past it.
    fn locate(&self, points: &Points, axis: usize, shift: f32) -> (Lanes, Floats) {
        let scale = if self.texture.normalized_coordinates { self.extents.extent(axis) as f32 } else { 1.0 };
        let positions: Floats = from_fn(|lane| points.coordinates[axis][lane] * scale - shift);
        let mut indices: Lanes = from_fn(|lane| floor(positions[lane]).1);
        let mut weights: Floats = from_fn(|lane| quantized(positions[lane] - floor(positions[lane]).0));
        for lane in lanes_of(self.mask & !mask_of(|lane| positions[lane].abs() < ROUNDS_BELOW)) {
            let position = if positions[lane].is_nan() { 0.0 } else { positions[lane].clamp(-1e9, 1e9) };
            (indices[lane], weights[lane]) = (position.floor() as i32 as u32, position - position.floor());
        }
        (from_fn(|lane| indices[lane].wrapping_add(points.offsets[axis][lane])), weights)
    }

    /// Applies the address mode to the indices plus `step`.
    fn resolve(&self, axis: usize, indices: &Lanes, step: u32) -> Resolved {
        let (texture, extent) = (self.texture, self.extents.extent(axis) as i32);
        let mut indices: Lanes = from_fn(|lane| indices[lane].wrapping_add(step));
        let outside = self.mask & mask_of(|lane| indices[lane] >= extent as u32);
        for lane in lanes_of(outside) {
            let index = indices[lane] as i32;
            indices[lane] = match [texture.address_x, texture.address_y, texture.address_z][axis] {
                AddressMode::Border => return Resolved(indices, outside),
                AddressMode::Wrap if texture.normalized_coordinates => index.rem_euclid(extent),
                AddressMode::Mirror if texture.normalized_coordinates => {
                    let folded = index.rem_euclid(2 * extent);
                    folded.min(2 * extent - 1 - folded)
                }
                _ => index.clamp(0, extent - 1),
            } as u32;
        }
        Resolved(indices, 0)
    }

    /// What stands in for the axes that the texture lacks: row 0, and the layer.
    fn unused_axes(&self, points: &Points) -> [Resolved; 2] {
        let last = self.extents.extent(2) - 1;
        [Resolved::default(), Resolved(from_fn(|lane| points.layers[lane].min(last)), 0)]
    }

    fn texel(&mut self, [x, y, z]: [&Resolved; 3], out: &mut Texels) -> Outcome {
        self.read([&x.0, &y.0, &z.0], x.1 | y.1 | z.1, self.texture.border_color, out)
    }

    /// Blends along the last of `axes`, of which the earlier ones are blended first.
    fn filter(&mut self, axes: &[Axis], place: [&Resolved; 3], out: &mut Texels) -> Outcome {
        let Some((axis, earlier)) = axes.split_last() else { return self.texel(place, out) };
        let at = |end| {
            let mut place = place;
            place[earlier.len()] = end;
            place
        };
        self.filter(earlier, at(&axis.low), out)?;
        if let Some((high, weights)) = &axis.high {
            let mut other = Texels::default();
            self.filter(earlier, at(high), &mut other)?;
            blend(&mut out[..self.channels()], &other, weights, self.mask);
        }
        Ok(())
    }

    pub fn sample(&mut self, points: &Points, out: &mut Texels) -> Outcome {
        let blends = self.texture.linear_filter && self.texture.gives_floats();
        let mut axes = smallvec::SmallVec::<[Axis; 3]>::new();
        for axis in 0..self.dimensions {
            let (indices, weights) = self.locate(points, axis, if blends { 0.5 } else { 0.0 });
            let is_between = blends && self.mask & mask_of(|lane| weights[lane] != 0.0) != 0;
            let high = is_between.then(|| (self.resolve(axis, &indices, 1), weights));
            axes.push(Axis { low: self.resolve(axis, &indices, 0), high });
        }
        let [row, layer] = self.unused_axes(points);
        self.filter(&axes, [&row, &row, &layer], out)
    }

    pub fn gather(&mut self, points: &Points, channel: usize, out: &mut Texels) -> Outcome {
        let ([x, y], [_, layer]) = ([0, 1].map(|axis| self.locate(points, axis, 0.5).0), self.unused_axes(points));
        for (out, [dx, dy]) in out.iter_mut().zip([[0, 1], [1, 1], [1, 0], [0, 0]]) {
            let mut texels = Texels::default();
            self.texel([&self.resolve(0, &x, dx), &self.resolve(1, &y, dy), &layer], &mut texels)?;
            merge(out, self.mask, |lane| texels[channel][lane]);
        }
        Ok(())
    }

    /// With integer coordinates, whatever lies outside is zero.
    pub fn fetch(&mut self, points: &Points, out: &mut Texels) -> Outcome {
        let (mut place, mut outside) = ([Lanes::default(), Lanes::default(), points.layers], 0);
        for (axis, indices) in place.iter_mut().enumerate() {
            if axis < self.dimensions {
                *indices =
                    from_fn(|lane| points.coordinates[axis][lane].to_bits().wrapping_add(points.offsets[axis][lane]));
            }
            let extent = self.extents.extent(axis);
            outside |= mask_of(|lane| indices[lane] >= extent);
        }
        self.read(place.each_ref(), outside, [0.0; 4], out)
    }
}

/// The nearer texels along an axis and, if any lane blends, the farther ones with their weights.
struct Axis {
    low: Resolved,
    high: Option<(Resolved, Floats)>,
}
