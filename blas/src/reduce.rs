//! Vectors reduced to one number. Sums are kept in f64, in a fixed order.

use crate::number::with_number;
use crate::{Matrix, Memory, Number, Result, Value, pieces};

const PART: usize = 2048;
/// Independent sums, which the compiler keeps in vector registers.
const LANES: usize = 8;

#[derive(Clone, Copy)]
pub enum Reduction {
    Dot(Matrix),
    Norm,
    SumOfMagnitudes,
    /// Counted from 1; the first of equals; 0 for an empty vector.
    PlaceOfLargest,
    PlaceOfSmallest,
}

pub struct Reduce {
    pub reduction: Reduction,
    pub x: Matrix,
}

fn sum<T: Copy, S: Number>(x: &[T], y: &[T], term: impl Fn(T, T) -> S) -> S {
    let ((whole_x, rest_x), (whole_y, rest_y)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [S::zero(); LANES];
    for (x, y) in whole_x.iter().zip(whole_y) {
        (0..LANES).for_each(|lane| sums[lane] += term(x[lane], y[lane]));
    }
    rest_x.iter().zip(rest_y).map(|(&x, &y)| term(x, y)).chain(sums).fold(S::zero(), |total, part| total + part)
}

/// Scales where squares would leave the range of f64.
pub(crate) fn norm<T: Number>(x: &[T]) -> f64 {
    let plain = sum(x, x, |x, _| x.value().norm_sqr());
    if plain.is_nan() || (1e-280..f64::INFINITY).contains(&plain) {
        return plain.sqrt();
    }
    x.iter().fold(0.0, |total, x| x.value().norm().hypot(total))
}

impl Reduce {
    pub fn value(&self, memory: &dyn Memory) -> Result<Value> {
        with_number!(self.x.ty, T => self.value_in::<T>(memory))
    }

    fn value_in<T: Number>(&self, memory: &dyn Memory) -> Result<Value> {
        let (vector, mut total, mut extreme) = (self.x.reader(memory, 0)?, Value::ZERO, 0.0);
        for part in pieces(0..self.x.rows, PART) {
            let x = vector.load::<T>(part.clone(), 0..1);
            let x = x.values();
            match self.reduction {
                Reduction::Dot(y) => {
                    let y = y.reader(memory, 0)?.load::<T>(part, 0..1);
                    total += match T::TYPE.is_complex() {
                        true => sum(x, y.values(), |x, y| x.value() * y.value()),
                        false => sum(x, y.values(), |x, y| x.value().re * y.value().re).into(),
                    };
                }
                Reduction::Norm => total.re = total.re.hypot(norm(x)),
                Reduction::SumOfMagnitudes => total.re += sum(x, x, |x, _| x.magnitude()),
                Reduction::PlaceOfLargest | Reduction::PlaceOfSmallest => {
                    let sign = if let Reduction::PlaceOfLargest = self.reduction { 1.0 } else { -1.0 };
                    for (place, x) in part.zip(x) {
                        if place == 0 || sign * x.magnitude() > extreme {
                            (extreme, total.re) = (sign * x.magnitude(), place as f64 + 1.0);
                        }
                    }
                }
            }
        }
        Ok(total)
    }
}
