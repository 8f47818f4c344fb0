//! Chooses how a CPU with AVX2 multiplies two blocks.

use super::LANES;
use crate::Type;
use crate::block::{Block, Target};
use crate::number::Number;
use native_tasks::widest_vector_bits;
use private_gemm_x86::{Accum, DType, DstKind, IType, InstrSet};
use std::arch::is_x86_feature_detected as has;
use std::array::from_fn;
use std::ptr::null;

/// Up to this many columns, taking inner products beats repacking a transposed matrix.
const FEW_COLUMNS: usize = 4;
/// Up to this many multiplications, calling faer's kernels takes longer than the product.
const TINY: usize = 1024;

impl<T: Number> Target<'_, T> {
    /// Does strips of `N` rows from `first` on, each sum in registers, and gives the first row that is left.
    #[inline(always)]
    fn strips<const N: usize>(&mut self, first: usize, alpha: T, a: &Block<T>, b: &Block<T>, beta: T) -> usize {
        let ([rows, columns], depth) = (self.0.size, a.size[1]);
        assert!(a.has_columns() && self.0.has_columns() && !b.conjugated && [a.size[0], b.size[1]] == self.0.size);
        for row in (first..=rows).step_by(N).take((rows - first) / N) {
            for column in 0..columns {
                let (mut strip, mut factor) = (a.place(row, 0), b.place(0, column));
                let mut sums = [T::zero(); N];
                for _ in 0..depth.min(b.size[0]) {
                    // SAFETY: `N` adjacent elements of a column of `a`, and one of `b`.
                    let (values, scale) = unsafe { (*strip.cast::<[T; N]>(), *factor) };
                    sums = from_fn(|lane| sums[lane] + values[lane] * scale);
                    (strip, factor) = (strip.wrapping_offset(a.steps[1]), factor.wrapping_offset(b.steps[0]));
                }
                let old = &mut self.column(column)[row..row + N];
                let kept = if beta.is_zero() { [beta; N] } else { from_fn(|lane| beta * old[lane]) };
                old.copy_from_slice(&from_fn::<_, N, _>(|lane| alpha * sums[lane] + kept[lane]));
            }
        }
        rows - (rows - first) % N
    }

    #[target_feature(enable = "avx2")]
    fn add_by_wide_lines(&mut self, alpha: T, a: &Block<T>, b: &Block<T>) {
        self.add_by_lines(alpha, a, b);
    }

    #[target_feature(enable = "avx2")]
    fn multiply_add_tiny(&mut self, alpha: T, a: &Block<T>, b: &Block<T>, beta: T) {
        let first = self.strips::<8>(0, alpha, a, b, beta);
        let first = self.strips::<4>(first, alpha, a, b, beta);
        self.strips::<1>(first, alpha, a, b, beta);
    }

    /// False, with nothing done, if the kernels cannot run.
    pub(super) fn multiply_add_on_x86(&mut self, alpha: T, a: &Block<T>, b: &Block<T>, beta: T) -> bool {
        if widest_vector_bits() < 256 || !has!("avx2") || !has!("fma") {
            return false;
        }
        let c = self.0;
        let is_tiny = (c.size[0] * c.size[1]).saturating_mul(a.size[1]) <= TINY;
        if !T::TYPE.is_complex() && is_tiny && a.has_columns() && c.has_columns() {
            // SAFETY: the CPU has AVX2.
            unsafe { self.multiply_add_tiny(alpha, a, b, beta) };
            return true;
        }
        let by_columns = c.size[1] == 1 && a.has_columns() && c.has_columns();
        let by_rows = (c.size[1] == 1 || c.size[1] <= FEW_COLUMNS && a.size[1] > 8 * LANES)
            && a.transposed().has_columns()
            && b.has_columns();
        if !T::TYPE.is_complex() && (by_columns || by_rows) {
            self.scale(beta);
            // SAFETY: the CPU has AVX2.
            unsafe { self.add_by_wide_lines(alpha, a, b) };
            return true;
        }
        // The kernels keep their buffers in thread-local storage, which is gone when a program's destructors run.
        thread_local!(static ALIVE: String = const { String::new() });
        if ALIVE.try_with(|_| ()).is_err() {
            return false;
        }
        if !beta.is_zero() {
            self.scale(beta);
        }
        let ty = match T::TYPE {
            Type::F32 => DType::F32,
            Type::F64 => DType::F64,
            Type::C32 => DType::C32,
            _ => DType::C64,
        };
        let has_avx512 = widest_vector_bits() >= 512 && has!("avx512vl") && has!("avx512dq");
        let instructions = if has_avx512 { InstrSet::Avx512 } else { InstrSet::Avx256 };
        // SAFETY: the CPU has these instructions, the sizes agree, and each block vouches for its elements.
        #[rustfmt::skip]
        unsafe {
            private_gemm_x86::gemm(
                ty, IType::U32, instructions, c.size[0], c.size[1], a.size[1],
                c.start.cast(), c.steps[0], c.steps[1], null(), null(), DstKind::Full,
                if beta.is_zero() { Accum::Replace } else { Accum::Add },
                a.start.cast(), a.steps[0], a.steps[1], a.conjugated, null(), 0,
                b.start.cast(), b.steps[0], b.steps[1], b.conjugated, (&raw const alpha).cast(), 1,
            )
        };
        true
    }
}
