//! Vectors reduced to one number. Sums are kept in f64, in a fixed order.

use crate::block::Dense;
use crate::number::with_number;
use crate::operand::Reader;
use crate::{Job, Matrix, Memory, Number, Result, Span, Value, pieces};
use std::sync::{Mutex, PoisonError};

/// Elements that are copied at a time, where they cannot be used in place.
const PART: usize = 4096;
/// Elements in a task, or more if that would make too many.
const SHARE: usize = 1 << 15;
const MOST_TASKS: usize = 256;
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

/// A result for some of the elements, with the magnitude that a place was chosen for.
type Partial = (Value, f64);

/// The task that finishes last joins the others' results, in order, and hands the number to `deliver`.
pub struct Reduce<F> {
    reduction: Reduction,
    x: Matrix,
    share: usize,
    partials: Mutex<Vec<(usize, Partial)>>,
    deliver: F,
}

fn sum<T: Copy, S: Number>(x: &[T], y: &[T], term: impl Fn(T, T) -> S) -> S {
    let ((whole_x, rest_x), (whole_y, rest_y)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [S::zero(); LANES];
    for (x, y) in whole_x.iter().zip(whole_y) {
        sums = std::array::from_fn(|lane| sums[lane] + term(x[lane], y[lane]));
    }
    // If the compiler sees how the lanes are joined, it leaves the loop scalar.
    let sums = std::hint::black_box(sums);
    rest_x.iter().zip(rest_y).map(|(&x, &y)| term(x, y)).chain(sums).fold(S::zero(), |total, part| total + part)
}

/// Scales where squares would leave the range of f64.
pub(crate) fn norm<T: Number>(x: &[T]) -> f64 {
    let plain = sum(x, x, |x, _| if T::TYPE.is_complex() { x.value().norm_sqr() } else { x.value().re.powi(2) });
    if plain.is_nan() || (1e-280..f64::INFINITY).contains(&plain) {
        return plain.sqrt();
    }
    x.iter().fold(0.0, |total, x| x.value().norm().hypot(total))
}

impl Reduction {
    fn join(self, earlier: Partial, later: Partial) -> Partial {
        match self {
            Self::Dot(_) | Self::SumOfMagnitudes => (earlier.0 + later.0, 0.0),
            Self::Norm => (earlier.0.re.hypot(later.0.re).into(), 0.0),
            Self::PlaceOfLargest if later.1 > earlier.1 => later,
            Self::PlaceOfSmallest if later.1 < earlier.1 => later,
            _ => earlier,
        }
    }

    fn join_all(self, partials: impl Iterator<Item = Partial>) -> Partial {
        partials.reduce(|earlier, later| self.join(earlier, later)).unwrap_or_default()
    }
}

fn elements<'a, T: Number>(vector: &'a Reader, part: &Span, copy: &'a mut Dense<T>) -> &'a [T] {
    match vector.in_place(part, &(0..1)).filter(|block| block.has_columns()) {
        Some(block) => block.column(0),
        None => {
            *copy = vector.load(part.clone(), 0..1);
            copy.values()
        }
    }
}

impl<F> Reduce<F> {
    pub fn new(reduction: Reduction, x: Matrix, deliver: F) -> Self {
        Self { reduction, x, share: x.rows.div_ceil(MOST_TASKS).max(SHARE), partials: Mutex::default(), deliver }
    }
}

fn partial<T: Number>(reduction: Reduction, memory: &dyn Memory, x: &Matrix, rows: Span) -> Result<Partial> {
    let other = if let Reduction::Dot(y) = &reduction { y } else { x };
    let (vector, other) = (x.reader(memory, 0)?, other.reader(memory, 0)?);
    let (mut copy, mut other_copy) = Default::default();
    Ok(reduction.join_all(pieces(rows, PART).map(|part| {
        let x = elements::<T>(&vector, &part, &mut copy);
        let value = match reduction {
            Reduction::Dot(_) => match elements(&other, &part, &mut other_copy) {
                y if T::TYPE.is_complex() => sum(x, y, |x, y| x.value() * y.value()),
                y => sum(x, y, |x, y| x.value().re * y.value().re).into(),
            },
            Reduction::Norm => norm(x).into(),
            Reduction::SumOfMagnitudes => sum(x, x, |x, _| x.magnitude()).into(),
            // A NaN wins only in the first place of all.
            Reduction::PlaceOfLargest | Reduction::PlaceOfSmallest => {
                let places = part.zip(x).map(|(place, x)| (Value::from(place as f64 + 1.0), x.magnitude()));
                let loser = if let Reduction::PlaceOfLargest = reduction { -1.0 } else { f64::INFINITY };
                return reduction.join_all(
                    places.map(|(place, size)| (place, if size.is_nan() && place.re > 1.0 { loser } else { size })),
                );
            }
        };
        (value, 0.0)
    })))
}

impl<F: Fn(&dyn Memory, Value) -> Result + Send + Sync> Job for Reduce<F> {
    fn tasks(&self) -> usize {
        self.x.rows.div_ceil(self.share).max(1)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        let rows = task * self.share..self.x.rows.min((task + 1) * self.share);
        let own = with_number!(self.x.ty, T => partial::<T>(self.reduction, memory, &self.x, rows))?;
        let mut partials = self.partials.lock().unwrap_or_else(PoisonError::into_inner);
        partials.push((task, own));
        if partials.len() < self.tasks() {
            return Ok(());
        }
        partials.sort_unstable_by_key(|&(task, _)| task);
        (self.deliver)(memory, self.reduction.join_all(partials.drain(..).map(|(_, partial)| partial)).0)
    }
}
