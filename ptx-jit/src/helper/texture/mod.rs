//! Texture fetches, by the formulas in the CUDA programming guide's appendix on texture fetching.
//!
//! This file picks each lane's object, face and level. `level` then samples for all lanes that share those.

mod level;

use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::lanes::{groups, mask_of};
use crate::runtime::{BlockMemory, FaultKind, LaneFault};
use crate::texture::{TextureHeader, TextureLevel};
use crate::{Lanes, lanes_of};
use level::{Floats, Level, Points, Request, Texels, blend, quantized};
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

fn read_header(memory: &mut BlockMemory, lane: usize, handle: u64) -> Result<TextureHeader, LaneFault> {
    let mut bytes = [0; size_of::<TextureHeader>()];
    memory.read(lane, Space::Generic, handle, 8, &mut bytes)?;
    let is_sound = |header: &TextureHeader| header.level_count > 0 && (1..=4).contains(&header.texture.channels);
    let header = bytemuck::checked::try_pod_read_unaligned(&bytes).ok().filter(is_sound);
    header.ok_or_else(|| FaultKind::IllegalInstruction(format!("{handle:#x} is no texture object")).in_lane(lane))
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

/// The lanes that fetch from one object.
struct Sampler<'a, 'b> {
    fetch: Fetch,
    memory: &'a mut BlockMemory<'b>,
    args: &'a [Lanes],
    mask: u32,
    handle: u64,
    header: TextureHeader,
}

impl<'b> Sampler<'_, 'b> {
    fn level(&mut self, index: u32, mask: u32) -> Result<Level<'_, 'b>, LaneFault> {
        let offset =
            size_of::<TextureHeader>() + index.min(self.header.level_count - 1) as usize * size_of::<TextureLevel>();
        let (mut extents, lane) = (TextureLevel::default(), mask.trailing_zeros() as usize);
        self.memory.read(lane, Space::Generic, self.handle + offset as u64, 8, bytemuck::bytes_of_mut(&mut extents))?;
        Ok(Level {
            memory: self.memory,
            texture: &self.header.texture,
            extents,
            dimensions: self.fetch.dimensions.into(),
            mask,
        })
    }

    fn vector(&self, first: usize, lane: usize) -> [f32; 3] {
        [0, 1, 2].map(|axis| f32::from_bits(self.args[first + axis][lane]))
    }

    /// Turns directions into points on faces, and gradients into levels.
    fn project(&mut self, layers: &mut Lanes, coordinates: &mut [Floats; 3], levels: &mut Floats) -> Outcome {
        let (first, is_normalized) = (self.level(0, self.mask)?.extents, self.header.texture.normalized_coordinates);
        let has_gradients = self.fetch.sampling == Sampling::Gradient;
        for lane in lanes_of(self.mask) {
            let mut gradients = [9, 12].map(|start| if has_gradients { self.vector(start, lane) } else { [0.0; 3] });
            if self.fetch.is_cube {
                let (direction, half) =
                    (self.vector(3, lane), if is_normalized { 0.5 } else { 0.5 * first.width as f32 });
                let (face, [s, t, major]) = cube_face(direction, direction);
                layers[lane] = layers[lane].min((first.depth / 6).saturating_sub(1)) * 6 + face;
                [coordinates[0][lane], coordinates[1][lane]] = [s, t].map(|across| (across / major + 1.0) * half);
                gradients = gradients.map(|gradient| {
                    let [ds, dt, dm] = cube_face(direction, gradient).1;
                    [ds - s * dm / major, dt - t * dm / major, 0.0].map(|change| change / major * half)
                });
            }
            if has_gradients {
                // The level at which a step along the longer gradient is one texel.
                let in_texels = |axis| if is_normalized { first.extent(axis) as f32 } else { 1.0 };
                let axes = || 0..usize::from(self.fetch.dimensions);
                let [x, y] = gradients.map(|g| axes().map(|axis| (g[axis] * in_texels(axis)).powi(2)).sum::<f32>());
                levels[lane] = 0.5 * x.max(y).log2();
            }
        }
        Ok(())
    }

    /// Fills in the lanes of `mask`, a level at a time.
    fn by_level(&mut self, mask: u32, indices: &Lanes, request: Request, points: &Points, out: &mut Texels) -> Outcome {
        groups(mask, std::slice::from_ref(indices))
            .try_for_each(|(first, mask)| self.level(indices[first], mask)?.serve(request, points, out))
    }

    fn sample_mipmap(&mut self, points: &Points, levels: &Floats, out: &mut Texels) -> Outcome {
        let (texture, last) = (self.header.texture, (self.header.level_count - 1) as f32);
        let clamped =
            |level: f32| (level + texture.level_bias).max(texture.min_level).min(texture.max_level).min(last).max(0.0);
        let (levels, blends) = (levels.map(clamped), texture.linear_level_filter && texture.gives_floats());
        let weights = levels.map(|level| if blends { quantized(level - (level as u32) as f32) } else { 0.0 });
        let lower: Lanes =
            std::array::from_fn(|lane| (levels[lane] + if weights[lane] == 0.0 { 0.5 } else { 0.0 }) as u32);
        let between = self.mask & mask_of(|lane| weights[lane] != 0.0);
        let mut upper = Texels::default();
        self.by_level(self.mask, &lower, Request::Sample, points, out)?;
        self.by_level(between, &lower.map(|index| index + 1), Request::Sample, points, &mut upper)?;
        blend(&mut out[..texture.channels.into()], &upper, &weights, between);
        Ok(())
    }

    fn run(&mut self, out: &mut Texels) -> Outcome {
        let (args, sampling) = (self.args, self.fetch.sampling);
        let floats: &[Floats] = bytemuck::cast_slice(args);
        let mut points = Points { layers: &args[2], coordinates: &floats[3..6], offsets: &args[6..9] };
        let mut levels = if sampling == Sampling::Level { floats[9] } else { Floats::default() };
        let (mut layers, mut coordinates);
        if self.fetch.is_cube || sampling == Sampling::Gradient {
            (layers, coordinates) = (args[2], [floats[3], floats[4], floats[5]]);
            self.project(&mut layers, &mut coordinates, &mut levels)?;
            (points.layers, points.coordinates) = (&layers, &coordinates);
        }
        match sampling {
            Sampling::Texel => self.by_level(self.mask, &args[9], Request::Fetch, &points, out),
            Sampling::Gather(channel) => self.level(0, self.mask)?.serve(Request::Gather(channel.into()), &points, out),
            _ if self.header.level_count == 1 => self.level(0, self.mask)?.serve(Request::Sample, &points, out),
            _ => self.sample_mipmap(&points, &levels, out),
        }
    }
}

impl Fetch {
    pub(super) fn run(self, HelperCall { mask, args, results, memory }: HelperCall) -> Outcome {
        let handle = |lane: usize| u64::from(args[0][lane]) | u64::from(args[1][lane]) << 32;
        let out: &mut Texels = results.try_into().expect("a fetch has four results");
        *out = Texels::default();
        for (first, mask) in groups(mask, &args[..2]) {
            let header = read_header(memory, first, handle(first))?;
            Sampler { fetch: self, memory, args, mask, handle: handle(first), header }.run(out)?;
        }
        Ok(())
    }
}
