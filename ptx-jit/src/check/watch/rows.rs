//! Comparisons and selections on a word for each lane, which compilers do not turn into good vector code by themselves.
//!
//! A row has 32 words, or just one. A mask has a bit for each.

use crate::Lanes;
use crate::helper::simd::Simd;
use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

pub const ZEROS: &Lanes = &[0; _];

#[inline(always)]
pub fn zip<const N: usize>(a: &[u32; N], b: &[u32; N], combine: impl Fn(u32, u32) -> u32) -> [u32; N] {
    let mut row = [0; N];
    for at in 0..N {
        row[at] = combine(a[at], b[at]);
    }
    row
}

#[inline(always)]
pub fn map<const N: usize>(a: &[u32; N], change: impl Fn(u32) -> u32) -> [u32; N] {
    zip(a, a, |word, _| change(word))
}

#[inline(always)]
fn vector<S: Simd>(row: &[u32], first: usize) -> S::Vector {
    pod_read_unaligned(cast_slice(&row[first..][..S::WORDS]))
}

#[inline(always)]
pub fn equal<S: Simd, const N: usize>(simd: S, a: &[u32; N], b: &[u32; N]) -> u32 {
    let mut mask = if N == 1 { u32::from(a[0] == b[0]) } else { 0 };
    for first in (0..N / S::WORDS).map(|index| index * S::WORDS) {
        mask |= simd.equal(vector::<S>(a, first), vector::<S>(b, first)) << first;
    }
    mask
}

/// Unsigned.
#[inline(always)]
pub fn below<S: Simd, const N: usize>(simd: S, a: &[u32; N], b: &[u32; N]) -> u32 {
    let mut mask = if N == 1 { u32::from(a[0] < b[0]) } else { 0 };
    for first in (0..N / S::WORDS).map(|index| index * S::WORDS) {
        mask |= simd.below(vector::<S>(a, first), vector::<S>(b, first)) << first;
    }
    mask
}

#[inline(always)]
pub fn nonzero(simd: impl Simd, row: &Lanes) -> u32 {
    !equal(simd, row, ZEROS)
}

/// Sets the words of `mask`.
#[inline(always)]
pub fn assign<S: Simd, const N: usize>(simd: S, into: &mut [u32; N], mask: u32, new: &[u32; N]) {
    if N == 1 && mask != 0 {
        into[0] = new[0];
    }
    for first in (0..N / S::WORDS).map(|index| index * S::WORDS) {
        let blended = simd.select(mask >> first, vector::<S>(new, first), vector::<S>(into, first));
        cast_slice_mut(&mut into[first..][..S::WORDS]).copy_from_slice(bytes_of(&blended));
    }
}

/// `start + lane * step`.
#[inline(always)]
pub fn ramp(start: u32, step: u32) -> Lanes {
    const NUMBERS: Lanes = {
        let (mut numbers, mut lane) = (*ZEROS, 0);
        while lane < numbers.len() {
            numbers[lane] = lane as u32;
            lane += 1;
        }
        numbers
    };
    // Each known factor would get scalar code of its own.
    map(std::hint::black_box(&NUMBERS), |lane| start.wrapping_add(lane.wrapping_mul(step)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helper::simd::{Portable, Task};

    struct Agrees;

    impl Task for Agrees {
        fn run(self, simd: impl Simd) {
            let mut random = fastrand::Rng::with_seed(1);
            for _ in 0..100 {
                let [a, b] = [(); 2].map(|()| ZEROS.map(|_| [0, 1, 1 << 31, u32::MAX][random.usize(..4)]));
                let (mask, mut blended) = (random.u32(..), a);
                assign(simd, &mut blended, mask, &b);
                for lane in 0..a.len() {
                    let found = [equal(simd, &a, &b), below(simd, &a, &b)].map(|mask| mask >> lane & 1 == 1);
                    assert_eq!(found, [a[lane] == b[lane], a[lane] < b[lane]]);
                    assert_eq!(blended[lane], if mask >> lane & 1 == 1 { b[lane] } else { a[lane] });
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_scalars() {
        Agrees.run(Portable);
        #[cfg(target_arch = "x86_64")]
        {
            use crate::helper::simd::x86::{Avx2, Avx512};
            Avx2::detect().into_iter().for_each(|simd| simd.run(Agrees));
            Avx512::detect().into_iter().for_each(|simd| simd.run(Agrees));
        }
    }
}
