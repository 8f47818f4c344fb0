//! Parts of matrices in the type that arithmetic is done in.

use crate::{Number, Span};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A matrix of our own, stored by columns.
#[derive(Clone, Default)]
pub(crate) struct Dense<T> {
    values: Vec<T>,
    pub rows: usize,
    pub columns: usize,
}

impl<T: Number> Dense<T> {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: vec![T::zero(); rows * columns], rows, columns }
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn columns(&self) -> impl Iterator<Item = &[T]> {
        self.values.chunks_exact(self.rows.max(1))
    }

    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.values.chunks_exact_mut(self.rows.max(1))
    }

    /// Replaces each element by a function of its row, column and value.
    pub fn update(&mut self, new: impl Fn(usize, usize, T) -> T) {
        for (column, values) in self.columns_mut().enumerate() {
            values.iter_mut().enumerate().for_each(|(row, value)| *value = new(row, column, *value));
        }
    }

    /// A factor of one changes nothing, even an infinite complex number.
    pub fn scale(&mut self, factor: T) {
        if !factor.is_one() {
            self.values.iter_mut().for_each(|value| *value *= factor);
        }
    }

    pub fn swap_rows(&mut self, first: usize, second: usize) {
        self.columns_mut().for_each(|column| column.swap(first, second));
    }

    pub fn block(&self) -> Block<'_, T> {
        // SAFETY: these are the vector's own elements, which a block only reads.
        unsafe { Block::new(self.values.as_ptr().cast_mut(), [self.rows, self.columns], [1, self.rows as i64], false) }
    }

    pub fn target(&mut self, rows: Span) -> Target<'_, T> {
        let (start, size) = (self.values.as_mut_ptr(), [self.rows, self.columns]);
        // SAFETY: these are the vector's own elements, which stay borrowed.
        Target(unsafe { Block::new(start, size, [1, self.rows as i64], false) }.rows(rows))
    }
}

impl<T> Index<(usize, usize)> for Dense<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.values[row + column * self.rows]
    }
}

impl<T> IndexMut<(usize, usize)> for Dense<T> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.values[row + column * self.rows]
    }
}

/// Strided elements that may be read.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a, T> {
    pub start: *mut T,
    pub size: [usize; 2],
    pub steps: [isize; 2],
    pub conjugated: bool,
    lifetime: PhantomData<&'a T>,
}

/// Strided elements that may be written.
pub(crate) struct Target<'a, T>(pub Block<'a, T>);

impl<T: Number> Target<'_, T> {
    pub fn rows(&mut self, rows: Span) -> Target<'_, T> {
        Target(self.0.rows(rows))
    }
}

impl<'a, T: Number> Block<'a, T> {
    /// # Safety
    /// Every element may be read for `'a`.
    pub unsafe fn new(start: *mut T, size: [usize; 2], steps: [i64; 2], conjugated: bool) -> Self {
        Self { start, size, steps: steps.map(|step| step as isize), conjugated, lifetime: PhantomData }
    }

    /// # Safety
    /// Every element may also be written.
    pub unsafe fn into_target(self) -> Target<'a, T> {
        Target(self)
    }

    fn rows(self, rows: Span) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.size[0]);
        let start = self.start.wrapping_offset(rows.start as isize * self.steps[0]);
        Self { start, size: [rows.len(), self.size[1]], ..self }
    }

    pub fn transposed(mut self) -> Self {
        self.size.reverse();
        self.steps.reverse();
        self
    }
}
