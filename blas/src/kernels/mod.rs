//! The product of two blocks: faer's kernels where they exist and pay, and otherwise a line at a time.

#[cfg(target_arch = "x86_64")]
mod x86;

use crate::block::{Block, Target};
use crate::number::Number;
use std::array::from_fn;

/// Independent sums, which the compiler keeps in vector registers.
const LANES: usize = 8;

impl<'a, T: Number> Block<'a, T> {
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
    pub fn has_columns(&self) -> bool {
        self.steps[0] == 1 && !self.conjugated
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> &'a [T] {
        assert!(self.has_columns());
        // SAFETY: a column's elements are adjacent.
        unsafe { std::slice::from_raw_parts(self.place(0, column), self.size[0]) }
    }
}

#[inline(always)]
fn inner_products<T: Number, const N: usize>(rows: [&[T]; N], column: &[T]) -> [T; N] {
    let (whole, rest) = column.as_chunks::<LANES>();
    let (chunks, mut sums) = (rows.map(|row| &row.as_chunks::<LANES>().0[..whole.len()]), [[T::zero(); LANES]; N]);
    for (at, y) in whole.iter().enumerate() {
        for (sums, chunks) in sums.iter_mut().zip(chunks) {
            *sums = from_fn(|lane| sums[lane] + chunks[at][lane] * y[lane]);
        }
    }
    // If the compiler sees how the lanes are joined, it leaves the loop scalar.
    let sums = std::hint::black_box(sums);
    from_fn(|row| {
        let [a, b, c, d] = from_fn(|lane| sums[row][lane] + sums[row][lane + LANES / 2]);
        let pairs = rest.iter().zip(&rows[row][whole.len() * LANES..]);
        pairs.fold((a + b) + (c + d), |total, (&x, &y)| total + x * y)
    })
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

    pub fn scale(&mut self, factor: T) {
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
        if rows_of_a.has_columns() && b.has_columns() {
            for first in (0..rows).step_by(4) {
                // A last group that is short repeats a row.
                let group = from_fn::<_, 4, _>(|row| rows_of_a.column((first + row).min(rows - 1)));
                for column in 0..columns {
                    for (row, sum) in (first..rows).zip(inner_products(group, b.column(column))) {
                        *self.element(row, column) += alpha * sum;
                    }
                }
            }
            return;
        }
        if !(a.has_columns() && self.0.has_columns()) {
            for (row, column) in (0..columns).flat_map(|column| (0..rows).map(move |row| (row, column))) {
                let sum = (0..depth).fold(T::zero(), |sum, at| sum + a.get(row, at) * b.get(at, column));
                *self.element(row, column) += alpha * sum;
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
