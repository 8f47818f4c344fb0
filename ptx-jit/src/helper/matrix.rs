//! Matrix products and tile moves.
//!
//! Every fragment is made of tiles of eight rows, in which lane `4 * row + quarter` holds a quarter of a row: one word
//! of A, one word of B's transpose, or two accumulators in two registers.

use super::simd::{self, Simd};
use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::{Lanes, WARP_SIZE};
use bytemuck::{cast, cast_mut, cast_ref};
use serde::{Deserialize, Serialize};

/// What each word of A and B holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Factors {
    Single,
    Halves,
    BrainHalves,
    /// The accumulators are 32-bit integers; for the others they are binary32.
    Bytes {
        a_signed: bool,
        b_signed: bool,
    },
}

/// `D = A * B + C` with extents in tiles. Operands: A's tiles with rows fastest, B's with depth fastest, and then C's
/// with rows fastest. Sums run in the same order on every CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Product {
    pub factors: Factors,
    pub rows: u8,
    pub columns: u8,
    pub depth: u8,
}

impl Product {
    pub fn accumulator_count(self) -> usize {
        2 * usize::from(self.rows) * usize::from(self.columns)
    }

    pub(super) fn run(self, call: HelperCall) -> Outcome {
        simd::dispatch(Job { product: self, args: call.args, results: call.results });
        Ok(())
    }
}

struct Job<'a> {
    product: Product,
    args: &'a [Lanes],
    results: &'a mut [Lanes],
}

#[inline(always)]
fn load<S: Simd>(words: &Lanes, first: usize) -> S::Vector {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words[first..first + S::WORDS]))
}

#[inline(always)]
fn store<S: Simd>(words: &mut Lanes, first: usize, vector: S::Vector) {
    bytemuck::cast_slice_mut(&mut words[first..first + S::WORDS]).copy_from_slice(bytemuck::bytes_of(&vector));
}

/// Splits a tile into two, whose words are binary32 or pairs of 16-bit integers. `Single` needs only the first.
#[inline(always)]
fn unpack<S: Simd>(simd: S, factors: Factors, is_signed: bool, tile: &Lanes) -> [Lanes; 2] {
    let mut parts = [*tile; 2];
    let [low, high] = &mut parts;
    match factors {
        Factors::Single => {}
        Factors::Halves => {
            for first in (0..WARP_SIZE).step_by(S::WORDS) {
                let wide = simd.widen_halves(load::<S>(tile, first));
                store::<S>(low, first, wide[0]);
                store::<S>(high, first, wide[1]);
            }
        }
        Factors::BrainHalves => {
            for lane in 0..WARP_SIZE {
                (low[lane], high[lane]) = (tile[lane] << 16, tile[lane] & 0xffff_0000);
            }
        }
        Factors::Bytes { .. } => {
            let (pairs, keep): (&[i16; 64], i16) = (cast_ref(tile), if is_signed { -1 } else { 0xff });
            let (low, high): (&mut [i16; 64], &mut [i16; 64]) = (cast_mut(low), cast_mut(high));
            for index in 0..pairs.len() {
                (low[index], high[index]) = (pairs[index] << 8 >> 8 & keep, pairs[index] >> 8 & keep);
            }
        }
    }
    parts
}

/// Group `4 * i + quarter` of the result holds that quarter of B's columns `i`, `i + 2`, `i + 4` and `i + 6`: those
/// that a row's four lanes need for their accumulator `i`.
#[inline(always)]
fn regroup(tile: &Lanes) -> Lanes {
    let mut grouped = [0; WARP_SIZE];
    for index in 0..WARP_SIZE {
        grouped[index] = tile[index % 4 * 8 + index / 4];
    }
    grouped
}

impl Job<'_> {
    #[inline(always)]
    fn multiply<S: Simd>(self, simd: S, factors: Factors) {
        let [rows, columns, depth] = [self.product.rows, self.product.columns, self.product.depth].map(usize::from);
        let (a, rest) = self.args.split_at(rows * depth);
        let (b, c) = rest.split_at(columns * depth);
        let (is_integer, a_signed, b_signed) = match factors {
            Factors::Bytes { a_signed, b_signed } => (true, a_signed, b_signed),
            _ => (false, false, false),
        };
        for (index, b_tile) in b.iter().enumerate() {
            let (column, step) = (index / depth, index % depth);
            let b_parts = unpack(simd, factors, b_signed, &regroup(b_tile));
            for row in 0..rows {
                let (a_parts, tile) =
                    (unpack(simd, factors, a_signed, &a[step * rows + row]), 2 * (column * rows + row));
                for first in (0..WARP_SIZE).step_by(S::WORDS) {
                    let from = if step == 0 { c } else { &*self.results };
                    let mut sums = [load::<S>(&from[tile], first), load::<S>(&from[tile + 1], first)];
                    for part in 0..if factors == Factors::Single { 1 } else { 2 } {
                        let (a_words, groups) = (load::<S>(&a_parts[part], first), b_parts[part].as_chunks().0);
                        for quarter in 0..4 {
                            let x = simd.spread(a_words, quarter);
                            for (i, sum) in sums.iter_mut().enumerate() {
                                let y = simd.repeat(&groups[4 * i + quarter]);
                                *sum =
                                    if is_integer { simd.dot_add(x, y, *sum) } else { simd.multiply_add(x, y, *sum) };
                            }
                        }
                    }
                    store::<S>(&mut self.results[tile], first, sums[0]);
                    store::<S>(&mut self.results[tile + 1], first, sums[1]);
                }
            }
        }
    }
}

impl simd::Task for Job<'_> {
    /// Each arm is compiled for its own kind of factors.
    #[inline(always)]
    fn run(self, simd: impl Simd) {
        match self.product.factors {
            Factors::Single => self.multiply(simd, Factors::Single),
            Factors::Halves => self.multiply(simd, Factors::Halves),
            Factors::BrainHalves => self.multiply(simd, Factors::BrainHalves),
            Factors::Bytes { a_signed, b_signed } => self.multiply(simd, Factors::Bytes { a_signed, b_signed }),
        }
    }
}

type Rows = [[u8; 16]; 8];

/// Each tile's rows come from the shared addresses in eight lanes.
pub fn load_tiles(call: HelperCall, transposes: bool) -> Outcome {
    let shared = call.memory.shared().as_chunks::<16>().0;
    let addresses = &call.args[0][..8 * call.results.len()];
    let is_bad = |address: &u32| !address.is_multiple_of(16) || *address as usize / 16 >= shared.len();
    if addresses.iter().fold(false, |any, address| any | is_bad(address)) {
        let lane = addresses.iter().position(is_bad).unwrap_or(0);
        return call.memory.read(lane, Space::Shared, addresses[lane].into(), 16, &mut [0; 16]);
    }
    for (tile, addresses) in call.results.iter_mut().zip(addresses.as_chunks::<8>().0) {
        let rows: Rows = addresses.map(|address| shared[address as usize / 16]);
        *tile = if transposes { cast(transposed(cast(rows))) } else { cast(rows) };
    }
    Ok(())
}

/// Three rounds of interleaving rows, each of which is one vector instruction for each row.
fn transposed(mut rows: [[u16; 8]; 8]) -> [[u16; 8]; 8] {
    for _ in 0..3 {
        rows = std::array::from_fn(|row| std::array::from_fn(|i| rows[row / 2 + i % 2 * 4][row % 2 * 4 + i / 2]));
    }
    rows
}

pub fn store_tiles(call: HelperCall) -> Outcome {
    let rows = call.args[1..].iter().flat_map(cast_ref::<Lanes, Rows>);
    rows.enumerate()
        .try_for_each(|(lane, row)| call.memory.write(lane, Space::Shared, call.args[0][lane].into(), 16, row))
}

#[cfg(test)]
mod tests {
    use super::simd::Task;
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn instruction_sets_agree() {
        let bytes = |a_signed, b_signed| Factors::Bytes { a_signed, b_signed };
        let mut random = fastrand::Rng::with_seed(1);
        // The mask keeps every float format finite.
        let args: [Lanes; 10] = std::array::from_fn(|_| std::array::from_fn(|_| random.u32(..) & 0xbfff_bfff));
        for factors in [Factors::Single, Factors::Halves, Factors::BrainHalves, bytes(true, false), bytes(false, true)]
        {
            let product = Product { factors, rows: 2, columns: 1, depth: 2 };
            let result_of = |run: &dyn Fn(Job)| {
                let mut results = [[0; WARP_SIZE]; 4];
                run(Job { product, args: &args, results: &mut results });
                results
            };
            let expected = result_of(&|job| job.run(simd::Portable));
            assert_eq!(result_of(&|job| simd::dispatch(job)), expected, "{factors:?}");
            if let Some(avx2) = simd::x86::Avx2::detect() {
                assert_eq!(result_of(&|job| avx2.run(job)), expected, "{factors:?}");
            }
        }
    }
}
