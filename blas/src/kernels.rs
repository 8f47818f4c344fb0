//! The product of two blocks: faer's kernels where they exist and pay, and otherwise a line at a time.

use crate::block::{Block, Target};
use crate::number::Number;

/// Independent sums, which the compiler keeps in vector registers.
const LANES: usize = 32;
/// Up to this many columns, taking inner products beats repacking a transposed matrix.
const FEW_COLUMNS: usize = 2;

impl<T: Number> Block<'_, T> {
    #[inline(always)]
    fn place(&self, row: usize, column: usize) -> *mut T {
        assert!(row < self.size[0] && column < self.size[1]);
        self.start.wrapping_offset(row as isize * self.steps[0] + column as isize * self.steps[1])
    }

    #[inline(always)]
    fn get(&self, row: usize, column: usize) -> T {
        // SAFETY: it is one of the block's elements.
        let value = unsafe { *self.place(row, column) };
        if self.conjugated { value.conjugate() } else { value }
    }

    #[inline(always)]
    fn has_columns(&self) -> bool {
        self.steps[0] == 1 && !self.conjugated
    }

    #[inline(always)]
    fn column(&self, column: usize) -> &[T] {
        assert!(self.has_columns());
        // SAFETY: a column's elements are adjacent.
        unsafe { std::slice::from_raw_parts(self.place(0, column), self.size[0]) }
    }
}

#[inline(always)]
fn inner_product<T: Number>(x: &[T], y: &[T]) -> T {
    let ((whole_x, rest_x), (whole_y, rest_y)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [T::zero(); LANES];
    for (x, y) in whole_x.iter().zip(whole_y) {
        for lane in 0..LANES {
            sums[lane] += x[lane] * y[lane];
        }
    }
    let mut total = T::zero();
    for lane in 0..LANES / 4 {
        total += (sums[lane] + sums[lane + LANES / 4]) + (sums[lane + LANES / 2] + sums[lane + 3 * LANES / 4]);
    }
    rest_x.iter().zip(rest_y).fold(total, |total, (&x, &y)| total + x * y)
}

impl<T: Number> Target<'_, T> {
    #[inline(always)]
    fn element(&mut self, row: usize, column: usize) -> &mut T {
        // SAFETY: it is one of the target's elements, which may be written.
        unsafe { &mut *self.0.place(row, column) }
    }

    #[inline(always)]
    fn column(&mut self, column: usize) -> &mut [T] {
        assert!(self.0.has_columns());
        // SAFETY: a column's elements are adjacent, and may be written.
        unsafe { std::slice::from_raw_parts_mut(self.0.place(0, column), self.0.size[0]) }
    }

    fn scale(&mut self, factor: T) {
        let scale = |value: &mut T| *value = if factor.is_zero() { factor } else { *value * factor };
        for column in 0..if factor.is_one() { 0 } else { self.0.size[1] } {
            match self.0.has_columns() {
                true => self.column(column).iter_mut().for_each(scale),
                false => (0..self.0.size[0]).for_each(|row| scale(self.element(row, column))),
            }
        }
    }

    /// Adds `alpha * a * b`, reading `a` in the order in which it lies.
    #[inline(always)]
    fn add_by_lines(&mut self, alpha: T, a: &Block<T>, b: &Block<T>) {
        let ([rows, columns], depth, rows_of_a) = (self.0.size, a.size[1], a.transposed());
        if !(a.has_columns() && self.0.has_columns()) || rows == 1 {
            let adjacent = rows_of_a.has_columns() && b.has_columns();
            for row in 0..rows {
                for column in 0..columns {
                    let sum = match adjacent {
                        true => inner_product(rows_of_a.column(row), b.column(column)),
                        false => (0..depth).fold(T::zero(), |sum, at| sum + a.get(row, at) * b.get(at, column)),
                    };
                    *self.element(row, column) += alpha * sum;
                }
            }
            return;
        }
        for column in 0..columns {
            let (sums, term) = (self.column(column), |at| (&a.column(at)[..rows], alpha * b.get(at, column)));
            for at in (0..depth - depth % 4).step_by(4) {
                let ((w, p), (x, q), (y, r), (z, s)) = (term(at), term(at + 1), term(at + 2), term(at + 3));
                for (row, sum) in sums[..rows].iter_mut().enumerate() {
                    *sum += (w[row] * p + x[row] * q) + (y[row] * r + z[row] * s);
                }
            }
            for (values, factor) in (depth - depth % 4..depth).map(term) {
                sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value * factor);
            }
        }
    }

    /// Becomes `alpha * a * b + beta * self`. If `beta` is zero, the old values are not read. No size is zero.
    pub fn multiply_add(&mut self, alpha: T, a: &Block<T>, b: &Block<T>, beta: T) {
        let [rows, columns] = self.0.size;
        assert!(a.size[0] == rows && b.size == [a.size[1], columns]);
        if columns > 1 && (rows == 1 || self.0.steps[0] != 1 && self.0.steps[1] == 1) {
            return Target(self.0.transposed()).multiply_add(alpha, &b.transposed(), &a.transposed(), beta);
        }
        #[cfg(target_arch = "x86_64")]
        if self.multiply_add_on_x86(alpha, a, b, beta) {
            return;
        }
        self.scale(beta);
        self.add_by_lines(alpha, a, b);
    }
}

#[cfg(target_arch = "x86_64")]
impl<T: Number> Target<'_, T> {
    #[target_feature(enable = "avx2")]
    fn add_by_wide_lines(&mut self, alpha: T, a: &Block<T>, b: &Block<T>) {
        self.add_by_lines(alpha, a, b);
    }

    /// False, with nothing done, if the kernels cannot run.
    fn multiply_add_on_x86(&mut self, alpha: T, a: &Block<T>, b: &Block<T>, beta: T) -> bool {
        use crate::Type;
        use private_gemm_x86::{Accum, DType, DstKind, IType, InstrSet};
        use std::arch::is_x86_feature_detected as has;
        use std::ptr::null;

        // The kernels keep their buffers in thread-local storage, which is gone when a program's destructors run.
        thread_local!(static ALIVE: String = const { String::new() });
        if !has!("avx2") || !has!("fma") || ALIVE.try_with(|_| ()).is_err() {
            return false;
        }
        let c = self.0;
        let by_columns = c.size[1] == 1 && a.has_columns() && c.has_columns();
        let by_rows = c.size[1] <= FEW_COLUMNS && a.transposed().has_columns() && b.has_columns();
        if !T::TYPE.is_complex() && (by_columns || by_rows) {
            self.scale(beta);
            // SAFETY: the CPU has AVX2.
            unsafe { self.add_by_wide_lines(alpha, a, b) };
            return true;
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
        let instructions = if has!("avx512vl") && has!("avx512dq") { InstrSet::Avx512 } else { InstrSet::Avx256 };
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
