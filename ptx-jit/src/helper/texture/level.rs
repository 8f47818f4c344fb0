//! Samples one level of one texture. Each step is a loop over the lanes, with the format and modes decided outside it.
//! All of it is inlined into one task, to be compiled for the CPU's widest vectors.

use crate::helper::{Outcome, simd};
use crate::lanes::{mask_of, merge};
use crate::runtime::BlockMemory;
use crate::texture::{AddressMode, ChannelFormat, Texture, TextureLevel};
use crate::{Lanes, WARP_SIZE, lanes_of};

pub type Floats = [f32; WARP_SIZE];
/// By channel.
pub type Texels = [Lanes; 4];

/// Where each lane looks.
pub struct Points<'a> {
    pub layers: &'a Lanes,
    pub coordinates: &'a [Floats],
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

/// Unlike the standard library's, it is sure to be compiled for the caller's instruction set.
#[inline(always)]
fn from_fn<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; WARP_SIZE] {
    let mut lanes = [T::default(); WARP_SIZE];
    for (lane, each) in lanes.iter_mut().enumerate() {
        *each = value(lane);
    }
    lanes
}

/// As a float and as an integer, for a value below [`ROUNDS_BELOW`].
#[inline(always)]
fn floor(value: f32) -> (f32, u32) {
    let shifted = value + ROUNDER;
    let (nearest, went_up) = (shifted - ROUNDER, shifted - ROUNDER > value);
    (nearest - f32::from(went_up), shifted.to_bits().wrapping_sub(ROUNDER.to_bits() + u32::from(went_up)))
}

/// The hardware keeps eight bits of a filter's weight.
#[inline(always)]
pub fn quantized(weight: f32) -> f32 {
    floor(weight * 256.0 + 0.5).0 / 256.0
}

/// A texel with no weight may hold a NaN.
#[inline(always)]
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

    #[inline(always)]
    fn decode(&self, words: &Texels, channel: usize) -> Lanes {
        let bits = 8 * self.format.bytes();
        let (word, above) = (&words[channel * bits as usize / 32], 32 - bits - channel as u32 * bits % 32);
        let unsigned = |lane: usize| word[lane] << above >> (32 - bits);
        let (integers, largest): ([i32; WARP_SIZE], f32) = match self.format {
            ChannelFormat::U8 | ChannelFormat::U16 => (from_fn(|lane| unsigned(lane) as i32), ((1 << bits) - 1) as f32),
            ChannelFormat::S8 | ChannelFormat::S16 => {
                (from_fn(|lane| (word[lane] << above) as i32 >> (32 - bits)), ((1 << (bits - 1)) - 1) as f32)
            }
            ChannelFormat::F16 => {
                return from_fn(|lane| half::f16::from_bits(unsigned(lane) as u16).to_f32().to_bits());
            }
            _ => return *word,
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

#[derive(Clone, Copy)]
pub enum Request {
    Sample,
    /// This channel of the four texels that a linear filter would blend.
    Gather(usize),
    Fetch,
}

struct Job<'a, 'b, 'c> {
    level: Level<'a, 'b>,
    request: Request,
    points: &'c Points<'c>,
    out: &'c mut Texels,
    outcome: &'c mut Outcome,
}

impl simd::Task for Job<'_, '_, '_> {
    #[inline(always)]
    fn run(mut self, _: impl simd::Simd) {
        *self.outcome = match self.request {
            Request::Sample => self.level.sample(self.points, self.out),
            Request::Gather(channel) => self.level.gather(self.points, channel, self.out),
            Request::Fetch => self.level.fetch(self.points, self.out),
        };
    }
}

impl Level<'_, '_> {
    pub fn serve(self, request: Request, points: &Points, out: &mut Texels) -> Outcome {
        let mut outcome = Ok(());
        simd::dispatch(Job { level: self, request, points, out, outcome: &mut outcome });
        outcome
    }

    fn mode(&self, axis: usize) -> AddressMode {
        [self.texture.address_x, self.texture.address_y, self.texture.address_z][axis]
    }

    fn channels(&self) -> usize {
        self.texture.channels.into()
    }

    /// Lanes in `outside` get `filler` instead. Channels that the format lacks are left alone.
    #[inline(always)]
    fn read(&mut self, [x, y, z]: [&Lanes; 3], outside: u32, filler: [f32; 4], out: &mut Texels) -> Outcome {
        let (TextureLevel { address, pitch, height, .. }, inside) = (self.extents, self.mask & !outside);
        let size = self.texture.format.bytes() * self.channels() as u32;
        let addresses = from_fn(|lane| {
            let row = (u64::from(z[lane]) * u64::from(height) + u64::from(y[lane])).wrapping_mul(pitch.into());
            address.wrapping_add(row).wrapping_add(u64::from(x[lane]) * u64::from(size))
        });
        let mut words = Texels::default();
        match size {
            1 => self.memory.gather::<1>(inside, &addresses, &mut words),
            2 => self.memory.gather::<2>(inside, &addresses, &mut words),
            4 => self.memory.gather::<4>(inside, &addresses, &mut words),
            8 => self.memory.gather::<8>(inside, &addresses, &mut words),
            _ => self.memory.gather::<16>(inside, &addresses, &mut words),
        }?;
        for (channel, out) in out.iter_mut().enumerate().take(self.channels()) {
            let mut values = [filler[channel].to_bits(); WARP_SIZE];
            let decoded = self.texture.decode(&words, channel);
            merge(&mut values, inside, |lane| decoded[lane]);
            merge(out, self.mask, |lane| values[lane]);
        }
        Ok(())
    }

    /// The texel at or before each point less `shift`, and how far the point is past it.
    #[inline(always)]
    fn locate(&self, points: &Points, axis: usize, shift: f32) -> (Lanes, Floats) {
        let scale = if self.texture.normalized_coordinates { self.extents.extent(axis) as f32 } else { 1.0 };
        let mut coordinates = points.coordinates[axis];
        // Taking whole periods off is exact, and scaling first would not be. Two suit `Wrap` and `Mirror` alike.
        if self.texture.normalized_coordinates && matches!(self.mode(axis), AddressMode::Wrap | AddressMode::Mirror) {
            coordinates = from_fn(|lane| coordinates[lane] - 2.0 * (0.5 * coordinates[lane]).trunc());
        }
        let positions: Floats = from_fn(|lane| coordinates[lane] * scale - shift);
        let mut indices: Lanes = from_fn(|lane| floor(positions[lane]).1);
        let mut weights: Floats = from_fn(|lane| quantized(positions[lane] - floor(positions[lane]).0));
        for lane in lanes_of(self.mask & !mask_of(|lane| positions[lane].abs() < ROUNDS_BELOW)) {
            let position = if positions[lane].is_nan() { 0.0 } else { positions[lane].clamp(-1e9, 1e9) };
            (indices[lane], weights[lane]) = (position.floor() as i32 as u32, position - position.floor());
        }
        (from_fn(|lane| indices[lane].wrapping_add(points.offsets[axis][lane])), weights)
    }

    /// Applies the address mode to the indices plus `step`.
    #[inline(always)]
    fn resolve(&self, axis: usize, indices: &Lanes, step: u32) -> Resolved {
        let (texture, extent) = (self.texture, self.extents.extent(axis) as i32);
        let mut indices: Lanes = from_fn(|lane| indices[lane].wrapping_add(step));
        let outside = self.mask & mask_of(|lane| indices[lane] >= extent as u32);
        for lane in lanes_of(outside) {
            let index = indices[lane] as i32;
            indices[lane] = match self.mode(axis) {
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
    #[inline(always)]
    fn unused_axes(&self, points: &Points) -> [Resolved; 2] {
        let last = self.extents.extent(2) - 1;
        [Resolved::default(), Resolved(from_fn(|lane| points.layers[lane].min(last)), 0)]
    }

    #[inline(always)]
    fn texel(&mut self, [x, y, z]: [&Resolved; 3], out: &mut Texels) -> Outcome {
        self.read([&x.0, &y.0, &z.0], x.1 | y.1 | z.1, self.texture.border_color, out)
    }

    #[inline(always)]
    fn sample(&mut self, points: &Points, out: &mut Texels) -> Outcome {
        let (blends, channels) = (self.texture.linear_filter && self.texture.gives_floats(), self.channels());
        // For each axis the nearer texels, and the farther ones with their weights if any lane blends along it.
        let [row, layer] = self.unused_axes(points);
        let (mut near, mut far, mut far_count) = ([row, row, layer], [const { None }; 3], 0);
        for (axis, near) in near.iter_mut().enumerate().take(self.dimensions) {
            let (indices, weights) = self.locate(points, axis, if blends { 0.5 } else { 0.0 });
            *near = self.resolve(axis, &indices, 0);
            if blends && self.mask & mask_of(|lane| weights[lane] != 0.0) != 0 {
                far[far_count] = Some((axis, self.resolve(axis, &indices, 1), weights, Texels::default()));
                far_count += 1;
            }
        }
        // Corners are counted in binary, and each carry blends two halves. So the first axis is blended first.
        for corner in 0..1usize << far_count {
            let mut place = near.each_ref();
            for (bit, (axis, indices, ..)) in far.iter().flatten().enumerate() {
                place[*axis] = if corner >> bit & 1 == 1 { indices } else { place[*axis] };
            }
            self.texel(place, out)?;
            for (bit, (.., weights, lower)) in far.iter_mut().flatten().enumerate() {
                if corner >> bit & 1 == 0 {
                    *lower = *out;
                    break;
                }
                blend(&mut lower[..channels], out, weights, self.mask);
                *out = *lower;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn gather(&mut self, points: &Points, channel: usize, out: &mut Texels) -> Outcome {
        let ([x, y], [_, layer]) = ([0, 1].map(|axis| self.locate(points, axis, 0.5).0), self.unused_axes(points));
        for (out, [dx, dy]) in out.iter_mut().zip([[0, 1], [1, 1], [1, 0], [0, 0]]) {
            let mut texels = Texels::default();
            self.texel([&self.resolve(0, &x, dx), &self.resolve(1, &y, dy), &layer], &mut texels)?;
            merge(out, self.mask, |lane| texels[channel][lane]);
        }
        Ok(())
    }

    /// With integer coordinates, whatever lies outside is zero.
    #[inline(always)]
    fn fetch(&mut self, points: &Points, out: &mut Texels) -> Outcome {
        let (mut place, mut outside) = ([Lanes::default(), Lanes::default(), *points.layers], 0);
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
