//! QR factorisation by Householder reflections, with LAPACK's conventions, on batches of matrices.

use crate::block::Dense;
use crate::factor::{Owned, describe};
use crate::number::with_number;
use crate::reduce::norm;
use crate::solve::substitute;
use crate::{Job, Matrix, Memory, Number, Result, Triangle, Value};

#[derive(Clone, Copy)]
pub enum QrSteps {
    /// Writes the reflections' factors to a vector.
    Factor(Matrix),
    /// Replaces the top of `b` by the `X` that minimises `A * X - b`. `singularity` is as for [`crate::Lu`].
    Solve { b: Matrix, singularity: Option<Matrix> },
}

/// Replaces `a` by `R` and, below it, the reflections.
pub struct Qr {
    pub steps: QrSteps,
    pub a: Matrix,
    pub batches: usize,
}

/// Makes the reflection that zeroes all of `column` but its first element, and gives its factor.
fn reflection<T: Number>(column: &mut [T]) -> T {
    let (first, rest) = (column[0].value(), norm(&column[1..]));
    if rest == 0.0 && first.im == 0.0 {
        return T::zero();
    }
    let length = -first.norm().hypot(rest).copysign(first.re);
    column.iter_mut().for_each(|value| *value = value.divide(T::from_value(first - length)));
    column[0] = T::from_value(length.into());
    T::from_value((length - first) / length)
}

/// The first element of `direction` stands for one.
fn reflect<T: Number>(direction: &[T], factor: T, column: &mut [T]) {
    let along = direction.iter().zip(&*column).skip(1).fold(column[0], |sum, (v, &x)| sum + v.conjugate() * x);
    let along = along * factor.conjugate();
    column[0] -= along;
    column.iter_mut().zip(direction).skip(1).for_each(|(x, &v)| *x -= v * along);
}

impl Qr {
    fn member<T: Number>(&self, memory: &dyn Memory, member: usize) -> Result {
        let ([rows, columns], stored) = (self.a.size(), self.a.writer(memory, member)?);
        let (mut a, mut factors) = (stored.load::<T>(0..rows, 0..columns), Dense::zeros(rows.min(columns), 1));
        let mut x = match self.steps {
            QrSteps::Factor(_) => Dense::default(),
            QrSteps::Solve { b, .. } => b.reader(memory, member)?.load(0..rows, 0..b.columns),
        };
        for (step, factor) in factors.values_mut().iter_mut().enumerate() {
            let (done, rest) = a.values_mut().split_at_mut((step + 1) * rows);
            let direction = &mut done[step * rows + step..];
            *factor = reflection(direction);
            let others = rest.chunks_exact_mut(rows).chain(x.columns_mut());
            others.for_each(|column| reflect(direction, *factor, &mut column[step..]));
        }
        stored.store(0, 0, &a);
        match self.steps {
            QrSteps::Factor(vector) => vector.writer(memory, member)?.store(0, 0, &factors),
            QrSteps::Solve { b, singularity } => {
                if let Some(singularity) = singularity {
                    let first_zero = (1..=columns).find(|number| a[(number - 1, number - 1)].is_zero());
                    singularity.writer(memory, member)?.set(0, 0, Value::from(first_zero.unwrap_or(0) as f64));
                }
                substitute(&describe(&a, columns).triangle(Triangle::Upper).reader(&Owned, 0)?, &mut x, 0..columns);
                b.writer(memory, member)?.store(0, 0, &x);
            }
        }
        Ok(())
    }
}

impl Job for Qr {
    fn tasks(&self) -> usize {
        self.batches
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        with_number!(self.a.ty, T => self.member::<T>(memory, task))
    }
}
