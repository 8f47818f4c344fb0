//! Triangular systems.

use crate::block::Dense;
use crate::number::with_number;
use crate::operand::Reader;
use crate::product::overlap;
use crate::{Job, Matrix, Memory, Number, Result, Scalar, Span, Tiling, pieces};

/// Triangles up to this size are solved by plain substitution.
const SMALLEST_SPLIT: usize = 16;
/// The most columns of the triangle that are copied at a time.
const PANEL: usize = 256;
const MOST_COLUMNS: usize = 256;

/// Replaces `b` by the `X` for which `a * X = alpha * b`.
#[derive(Clone, Copy)]
pub struct Solve {
    pub a: Matrix,
    pub alpha: Scalar,
    pub b: Matrix,
    pub batches: usize,
    pub threads: usize,
}

/// Solves for `rows` of `x` by halves, so that most of the work is in matrix products.
pub(crate) fn substitute<T: Number>(a: &Reader, x: &mut Dense<T>, rows: Span) {
    let lower = a.matrix.band[1] == 0;
    if rows.len() <= SMALLEST_SPLIT {
        let (triangle, size) = (a.load::<T>(rows.clone(), rows.clone()), rows.len());
        for column in x.columns_mut().map(|column| &mut column[rows.clone()]) {
            for step in 0..size {
                let (known, rest) = if lower { (step, step + 1..size) } else { (size - 1 - step, 0..size - 1 - step) };
                let (pivot, factors) = (triangle[(known, known)], &triangle.values()[known * size..][rest.clone()]);
                let value = if pivot.is_one() { column[known] } else { column[known].divide(pivot) };
                column[known] = value;
                column[rest].iter_mut().zip(factors).for_each(|(unknown, &factor)| *unknown -= factor * value);
            }
        }
        return;
    }
    let middle = rows.start + (rows.len() / 2).next_multiple_of(SMALLEST_SPLIT);
    let (top, bottom) = (rows.start..middle, middle..rows.end);
    let (first, second) = if lower { (top, bottom) } else { (bottom, top) };
    substitute(a, x, first.clone());
    let mut copy = Dense::default();
    for panel in pieces(overlap(first, a.matrix.columns_reached(&second)), PANEL) {
        let touched = overlap(second.clone(), a.matrix.transposed().columns_reached(&panel));
        if touched.is_empty() || x.columns == 0 {
            continue;
        }
        let mut known = Dense::zeros(panel.len(), x.columns);
        known.columns_mut().zip(x.columns()).for_each(|(to, from)| to.copy_from_slice(&from[panel.clone()]));
        x.target(touched.clone()).multiply_add(
            -T::one(),
            &a.block(touched, panel, &mut copy),
            &known.block(),
            T::one(),
        );
    }
    substitute(a, x, second);
}

impl Solve {
    fn tiling(&self) -> Tiling {
        let share = self.b.columns.div_ceil(self.threads.div_ceil(self.batches.max(1)));
        Tiling { whole: self.b.size(), tile: [self.b.rows, share.clamp(8, MOST_COLUMNS)] }
    }

    fn columns<T: Number>(&self, memory: &dyn Memory, (member, rows, columns): (usize, Span, Span)) -> Result {
        let (alpha, b) = (T::from_value(self.alpha.read(memory)?), self.b.writer(memory, member)?);
        let mut x = Dense::zeros(rows.len(), columns.len());
        if !alpha.is_zero() {
            x = b.load(rows.clone(), columns.clone());
            x.scale(alpha);
            substitute(&self.a.reader(memory, member)?, &mut x, rows);
        }
        b.store(0, columns.start, &x);
        Ok(())
    }
}

impl Job for Solve {
    fn tasks(&self) -> usize {
        self.tiling().tasks(self.batches)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        with_number!(self.b.ty, T => self.columns::<T>(memory, self.tiling().place(task)))
    }
}
