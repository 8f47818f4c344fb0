//! Operations in which each element of a result depends on the same place of the operands.

use crate::block::Dense;
use crate::number::with_number;
use crate::{Job, Matrix, Memory, Number, Result, Scalar, Span, Tiling, Type, Value};

/// Elements in a task's part, which is copied and so must fit the cache.
const PART: usize = 8192;
/// Rows in a part of a matrix, some operand of which may be transposed.
const SQUARE_SIDE: usize = 64;

/// Gives the rows of a 2x2 matrix.
type Coefficients = Box<dyn Fn(&dyn Memory) -> Result<[Value; 4]> + Send + Sync>;

pub enum Operation {
    /// `y = alpha * x`.
    Scale(Scalar),
    /// `result = alpha * x + beta * y`. An operand whose factor is zero is not read.
    Sum {
        alpha: Scalar,
        beta: Scalar,
        result: Matrix,
    },
    /// `result = x * y`.
    Multiply(Matrix),
    Swap,
    /// Replaces each pair from `x` and `y` by its product with a matrix.
    Rotate(Coefficients),
}

pub struct Elementwise {
    pub compute: Type,
    pub operation: Operation,
    pub x: Matrix,
    pub y: Matrix,
    pub batches: usize,
}

impl Elementwise {
    /// Computes in the type of `x`.
    pub fn new(operation: Operation, x: Matrix, y: Matrix) -> Self {
        Self { compute: x.ty, operation, x, y, batches: 1 }
    }

    fn tiling(&self) -> Tiling {
        let rows = if self.x.columns == 1 { PART } else { self.x.rows.clamp(1, SQUARE_SIDE) };
        Tiling { whole: self.x.size(), tile: [rows, PART / rows] }
    }

    /// Does a sum of vectors into `y` without copies, as a product. False, with nothing done, if it is another kind.
    fn add_in_place<T: Number>(
        &self,
        memory: &dyn Memory,
        member: usize,
        rows: &Span,
        factors: [&Scalar; 2],
        result: &Matrix,
    ) -> Result<bool> {
        let [alpha, beta] = [factors[0].read(memory)?, factors[1].read(memory)?].map(T::from_value);
        if T::TYPE.is_complex()
            || result.columns > 1
            || !result.is_same(&self.y)
            || result.address == self.x.address
            || alpha.is_zero()
        {
            return Ok(false);
        }
        let (x, y, mut one) = (self.x.reader(memory, member)?, result.writer(memory, member)?, Dense::zeros(1, 1));
        one[(0, 0)] = T::one();
        let both = x.in_place(rows, &(0..1)).zip(y.target(rows, &(0..1)));
        Ok(both.map(|(x, mut y)| y.multiply_add(alpha, &x, &one.block(), beta)).is_some())
    }

    fn part<T: Number>(&self, memory: &dyn Memory, (member, rows, columns): (usize, Span, Span)) -> Result {
        let load = |matrix: &Matrix| {
            matrix.reader(memory, member).map(|reader| reader.load::<T>(rows.clone(), columns.clone()))
        };
        let store = |matrix: &Matrix, part: &Dense<T>| {
            matrix.writer(memory, member).map(|writer| writer.store(rows.start, columns.start, part))
        };
        let scaled = |matrix: &Matrix, factor: Value| {
            load(matrix).map(|mut part| {
                part.scale(T::from_value(factor));
                part
            })
        };
        fn pairs<'a, T: Number>(
            x: &'a mut Dense<T>,
            y: &'a mut Dense<T>,
        ) -> impl Iterator<Item = (&'a mut T, &'a mut T)> {
            x.values_mut().iter_mut().zip(y.values_mut())
        }
        match &self.operation {
            Operation::Scale(alpha) => store(&self.y, &scaled(&self.x, alpha.read(memory)?)?),
            Operation::Sum { alpha, beta, result } => {
                if self.add_in_place::<T>(memory, member, &rows, [alpha, beta], result)? {
                    return Ok(());
                }
                let term = |matrix, factor: &Scalar| match factor.read(memory)? {
                    Value::ZERO => Ok(None),
                    factor => scaled(matrix, factor).map(Some),
                };
                match (term(&self.x, alpha)?, term(&self.y, beta)?) {
                    (Some(mut x), Some(mut y)) => {
                        pairs(&mut x, &mut y).for_each(|(x, y)| *x += *y);
                        store(result, &x)
                    }
                    (x, y) => store(result, &x.or(y).unwrap_or_else(|| Dense::zeros(rows.len(), columns.len()))),
                }
            }
            Operation::Multiply(result) => {
                let (mut x, mut y) = (load(&self.x)?, load(&self.y)?);
                pairs(&mut x, &mut y).for_each(|(x, y)| *x *= *y);
                store(result, &x)
            }
            Operation::Swap => {
                let (x, y) = (load(&self.x)?, load(&self.y)?);
                store(&self.x, &y).and_then(|()| store(&self.y, &x))
            }
            Operation::Rotate(coefficients) => {
                let ([a, b, c, d], mut x, mut y) =
                    (coefficients(memory)?.map(T::from_value), load(&self.x)?, load(&self.y)?);
                pairs(&mut x, &mut y).for_each(|(x, y)| (*x, *y) = (a * *x + b * *y, c * *x + d * *y));
                store(&self.x, &x).and_then(|()| store(&self.y, &y))
            }
        }
    }
}

impl Job for Elementwise {
    fn tasks(&self) -> usize {
        self.tiling().tasks(self.batches)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        with_number!(self.compute, T => self.part::<T>(memory, self.tiling().place(task)))
    }
}
