//! LU factorisation with row pivoting, and its uses, on batches of square matrices.

use crate::block::Dense;
use crate::number::with_number;
use crate::solve::substitute;
use crate::{Fault, Job, Matrix, Memory, Number, Result, Triangle, Value};

#[derive(Clone, Copy)]
pub enum LuSteps {
    /// Replaces the matrix by its factors.
    Factor,
    /// Given the factors of `A`, replaces `b` by the solution of `A * X = b`, or of the system with `A` transposed.
    Solve { b: Matrix, transposed: bool, conjugated: bool },
    /// Writes the inverse, given the factors.
    Invert(Matrix),
    /// Writes the inverse, and leaves the matrix as it is.
    FactorAndInvert(Matrix),
}

pub struct Lu {
    pub steps: LuSteps,
    pub a: Matrix,
    /// For each row, the row that it was exchanged with, counted from 1. Without it, `Factor` exchanges none.
    pub pivots: Option<Matrix>,
    /// Gets the number of the first zero on the diagonal of `U`, counted from 1, or else 0.
    pub singularity: Option<Matrix>,
    pub batches: usize,
}

/// Gives the row exchanged with each.
fn factor<T: Number>(a: &mut Dense<T>, pivoting: bool) -> Vec<usize> {
    let size = a.rows;
    let eliminate = |step: usize| {
        let larger =
            |best: usize, row: usize| if a[(row, step)].magnitude() > a[(best, step)].magnitude() { row } else { best };
        let chosen = if pivoting { (step..size).fold(step, larger) } else { step };
        a.swap_rows(step, chosen);
        let (done, rest) = a.values_mut().split_at_mut((step + 1) * size);
        let (pivot, factors) = done[step * size + step..].split_first_mut().expect("the diagonal is in its column");
        if !pivot.is_zero() {
            factors.iter_mut().for_each(|factor| *factor = factor.divide(*pivot));
        }
        for column in rest.chunks_exact_mut(size) {
            let above = column[step];
            column[step + 1..].iter_mut().zip(&*factors).for_each(|(value, &factor)| *value -= factor * above);
        }
        chosen
    };
    (0..size).map(eliminate).collect()
}

/// Allows everything, for matrices that a task owns.
pub(crate) struct Owned;

// SAFETY: it is only used on a `Dense` that outlives its readers.
unsafe impl Memory for Owned {
    fn check(&self, _: u64, _: u64, _: u64, _: bool) -> Result {
        Ok(())
    }
}

pub(crate) fn describe<T: Number>(owned: &Dense<T>, size: usize) -> Matrix {
    Matrix::new(T::TYPE, owned.values().as_ptr() as u64, [size; 2], [1, owned.rows as i64])
}

fn solve<T: Number>(factors: &Dense<T>, pivots: &[usize], x: &mut Dense<T>, transposed: bool) -> Result {
    let (size, both) = (factors.rows, describe(factors, factors.rows));
    let (lower, upper) = (both.triangle(Triangle::Lower).unit_diagonal_if(true), both.triangle(Triangle::Upper));
    if !transposed {
        pivots.iter().enumerate().for_each(|(row, &other)| x.swap_rows(row, other));
    }
    for triangle in if transposed { [upper.transposed(), lower.transposed()] } else { [lower, upper] } {
        substitute(&triangle.reader(&Owned, 0)?, x, 0..size);
    }
    if transposed {
        pivots.iter().enumerate().rev().for_each(|(row, &other)| x.swap_rows(row, other));
    }
    Ok(())
}

impl Lu {
    fn read_pivots(&self, memory: &dyn Memory, member: usize) -> Result<Vec<usize>> {
        let Some(pivots) = self.pivots else { return Ok(Vec::new()) };
        let (pivots, size) = (pivots.reader(memory, member)?, self.a.rows);
        let checked = |number: i64| {
            (1..=size as i64)
                .contains(&number)
                .then(|| number as usize - 1)
                .ok_or(Fault::Other("a pivot is outside its matrix"))
        };
        (0..size).map(|row| checked(pivots.get(row, 0).re as i64)).collect()
    }

    fn member<T: Number>(&self, memory: &dyn Memory, member: usize) -> Result {
        let size = self.a.rows;
        let mut a = self.a.reader(memory, member)?.load::<T>(0..size, 0..size);
        let pivots = match self.steps {
            LuSteps::Factor => factor(&mut a, self.pivots.is_some()),
            LuSteps::FactorAndInvert(_) => factor(&mut a, true),
            _ => self.read_pivots(memory, member)?,
        };
        let number = |index: usize| Value::from(index as f64 + 1.0);
        if let Some(singularity) = self.singularity {
            let first_zero = (0..size).find(|&index| a[(index, index)].is_zero());
            singularity.writer(memory, member)?.set(0, 0, first_zero.map_or(Value::ZERO, number));
        }
        let (result, values) = match self.steps {
            LuSteps::Factor => {
                if let Some(chosen) = self.pivots {
                    let chosen = chosen.writer(memory, member)?;
                    pivots.iter().enumerate().for_each(|(row, &other)| chosen.set(row, 0, number(other)));
                }
                (self.a, a)
            }
            LuSteps::Solve { b, transposed, conjugated } => {
                let mut x = b.reader(memory, member)?.load(0..size, 0..b.columns);
                if conjugated {
                    a.update(|_, _, value| value.conjugate());
                }
                solve(&a, &pivots, &mut x, transposed)?;
                (b, x)
            }
            LuSteps::Invert(inverse) | LuSteps::FactorAndInvert(inverse) => {
                let mut x = Dense::zeros(size, size);
                (0..size).for_each(|index| x[(index, index)] = T::one());
                solve(&a, &pivots, &mut x, false)?;
                (inverse, x)
            }
        };
        result.writer(memory, member).map(|writer| writer.store(0, 0, &values))
    }
}

impl Job for Lu {
    fn tasks(&self) -> usize {
        self.batches
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        with_number!(self.a.ty, T => self.member::<T>(memory, task))
    }
}
