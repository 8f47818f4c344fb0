//! The few vector operations that matrix products and the checker need, for each instruction set.

/// A vector of `WORDS` 32-bit words, seen as groups of four. A value of the type proves that the CPU has its
/// instructions.
pub trait Simd: Copy {
    const WORDS: usize;
    type Vector: bytemuck::Pod;

    /// Word `index` of each group, throughout that group.
    fn spread(self, vector: Self::Vector, index: usize) -> Self::Vector;
    fn repeat(self, group: &[u32; 4]) -> Self::Vector;
    /// The low and the high binary16 of each word, as binary32.
    fn widen_halves(self, vector: Self::Vector) -> [Self::Vector; 2];
    /// `a * b + c` on binary32.
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `c` plus the dot product of the two signed 16-bit halves of `a` and `b`.
    fn dot_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// A bit for each word, as in the next two.
    fn equal(self, a: Self::Vector, b: Self::Vector) -> u32;
    /// Unsigned.
    fn below(self, a: Self::Vector, b: Self::Vector) -> u32;
    fn select(self, mask: u32, yes: Self::Vector, no: Self::Vector) -> Self::Vector;
}

pub trait Task {
    /// Must be `#[inline(always)]`, so that it is compiled for the instruction set.
    fn run(self, simd: impl Simd);
}

/// Runs the task with the widest vectors that the CPU has.
pub fn dispatch(task: impl Task) {
    #[cfg(target_arch = "x86_64")]
    {
        if let Some(simd) = x86::Avx512::detect() {
            return simd.run(task);
        }
        if let Some(simd) = x86::Avx2::detect() {
            return simd.run(task);
        }
    }
    task.run(Portable);
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    const WORDS: usize = 4;
    type Vector = [u32; 4];

    fn spread(self, vector: [u32; 4], index: usize) -> [u32; 4] {
        [vector[index]; 4]
    }

    fn repeat(self, group: &[u32; 4]) -> [u32; 4] {
        *group
    }

    fn widen_halves(self, vector: [u32; 4]) -> [[u32; 4]; 2] {
        [0, 16].map(|shift| vector.map(|word| half::f16::from_bits((word >> shift) as u16).to_f32().to_bits()))
    }

    fn multiply_add(self, a: [u32; 4], b: [u32; 4], c: [u32; 4]) -> [u32; 4] {
        std::array::from_fn(|i| f32::from_bits(a[i]).mul_add(f32::from_bits(b[i]), f32::from_bits(c[i])).to_bits())
    }

    fn dot_add(self, a: [u32; 4], b: [u32; 4], c: [u32; 4]) -> [u32; 4] {
        let product = |i: usize, shift: u32| i32::from((a[i] >> shift) as i16) * i32::from((b[i] >> shift) as i16);
        std::array::from_fn(|i| c[i].wrapping_add_signed(product(i, 0)).wrapping_add_signed(product(i, 16)))
    }

    fn equal(self, a: [u32; 4], b: [u32; 4]) -> u32 {
        (0..4).fold(0, |mask, i| mask | u32::from(a[i] == b[i]) << i)
    }

    fn below(self, a: [u32; 4], b: [u32; 4]) -> u32 {
        (0..4).fold(0, |mask, i| mask | u32::from(a[i] < b[i]) << i)
    }

    fn select(self, mask: u32, yes: [u32; 4], no: [u32; 4]) -> [u32; 4] {
        std::array::from_fn(|i| if mask >> i & 1 == 1 { yes[i] } else { no[i] })
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use super::{Simd, Task};
    use bytemuck::cast;
    use std::arch::x86_64::*;

    macro_rules! instruction_set {
        ($name:ident, [$($feature:tt),*], $vector:ty, $shuffle:ident, $repeat:ident, $fma:ident, $madd:ident, $add:ident, $widen:expr,
         $equal:ident, $below:ident, $blend:ident) => {
            #[derive(Clone, Copy)]
            pub struct $name(());

            impl $name {
                pub fn detect() -> Option<Self> {
                    ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
                }

                pub fn run(self, task: impl Task) {
                    $(#[target_feature(enable = $feature)])*
                    fn compiled(simd: $name, task: impl Task) {
                        task.run(simd);
                    }
                    // SAFETY: only `detect` makes a `Self`.
                    unsafe { compiled(self, task) }
                }
            }

            impl Simd for $name {
                const WORDS: usize = size_of::<$vector>() / 4;
                type Vector = $vector;

                #[inline(always)]
                fn spread(self, vector: $vector, index: usize) -> $vector {
                    // SAFETY: `self` proves the features.
                    unsafe {
                        match index {
                            0 => $shuffle::<0x00>(vector),
                            1 => $shuffle::<0x55>(vector),
                            2 => $shuffle::<0xaa>(vector),
                            _ => $shuffle::<0xff>(vector),
                        }
                    }
                }

                #[inline(always)]
                fn repeat(self, group: &[u32; 4]) -> $vector {
                    // SAFETY: `self` proves the features.
                    unsafe { $repeat(cast(*group)) }
                }

                #[inline(always)]
                fn widen_halves(self, vector: $vector) -> [$vector; 2] {
                    // SAFETY: `self` proves the features.
                    unsafe { cast($widen(vector)) }
                }

                #[inline(always)]
                fn multiply_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                    // SAFETY: `self` proves the features.
                    unsafe { cast($fma(cast(a), cast(b), cast(c))) }
                }

                #[inline(always)]
                fn dot_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                    // SAFETY: `self` proves the features.
                    unsafe { $add($madd(a, b), c) }
                }

                #[inline(always)]
                fn equal(self, a: $vector, b: $vector) -> u32 {
                    // SAFETY: `self` proves the features.
                    unsafe { $equal(a, b).into() }
                }

                #[inline(always)]
                fn below(self, a: $vector, b: $vector) -> u32 {
                    // SAFETY: `self` proves the features.
                    unsafe { $below(a, b).into() }
                }

                #[inline(always)]
                fn select(self, mask: u32, yes: $vector, no: $vector) -> $vector {
                    // SAFETY: `self` proves the features.
                    unsafe { $blend(mask as _, no, yes) }
                }
            }
        };
    }

    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    fn widen_256(vector: __m256i) -> [__m256; 2] {
        let order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
        let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_shuffle_epi8(vector, order));
        [_mm256_cvtph_ps(_mm256_castsi256_si128(sorted)), _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted))]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn equal_256(a: __m256i, b: __m256i) -> u8 {
        _mm256_movemask_ps(cast(_mm256_cmpeq_epi32(a, b))) as u8
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn below_256(a: __m256i, b: __m256i) -> u8 {
        !equal_256(_mm256_max_epu32(a, b), a)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn blend_256(mask: i32, no: __m256i, yes: __m256i) -> __m256i {
        let signs = _mm256_sllv_epi32(_mm256_set1_epi32(mask), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
        cast(_mm256_blendv_ps(cast(no), cast(yes), cast(signs)))
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn widen_512(vector: __m512i) -> [__m512; 2] {
        let order: [u16; 32] = std::array::from_fn(|index| (index % 16 * 2 + index / 16) as u16);
        let sorted = _mm512_permutexvar_epi16(cast(order), vector);
        [_mm512_cvtph_ps(_mm512_castsi512_si256(sorted)), _mm512_cvtph_ps(_mm512_extracti64x4_epi64::<1>(sorted))]
    }

    #[rustfmt::skip]
    instruction_set!(Avx2, ["avx2", "fma", "f16c"], __m256i,
        _mm256_shuffle_epi32, _mm256_broadcastsi128_si256, _mm256_fmadd_ps, _mm256_madd_epi16, _mm256_add_epi32, widen_256,
        equal_256, below_256, blend_256);
    #[rustfmt::skip]
    instruction_set!(Avx512, ["avx512f", "avx512bw"], __m512i,
        _mm512_shuffle_epi32, _mm512_broadcast_i32x4, _mm512_fmadd_ps, _mm512_madd_epi16, _mm512_add_epi32, widen_512,
        _mm512_cmpeq_epi32_mask, _mm512_cmplt_epu32_mask, _mm512_mask_blend_epi32);
}
