//! `D = alpha * A * B + beta * C`. With the right operands this is also every matrix-vector product, rank update, and
//! symmetric or triangular product.

use crate::block::{Dense, Target};
use crate::number::with_number;
use crate::operand::Reader;
use crate::{Job, Matrix, Memory, Number, Result, Scalar, Span, Tiling, Type, Value, pieces};

/// The most rows, columns and depth of an operand that are copied at a time, so that copies stay in the cache.
const COPIED_SIDE: usize = 384;
/// Multiplications below which a task costs more to hand out than it saves.
const SMALLEST_TASK: usize = 1 << 19;
const MOST_MEMBERS_PER_TASK: usize = 64;
/// Tiles start at multiples of this, which suits every vector width.
const TILE_UNIT: usize = 16;

#[derive(Clone, Copy)]
pub enum Activation {
    Relu,
    Gelu,
}

impl Activation {
    fn apply(self, x: f64) -> f64 {
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Relu => x,
            Self::Gelu => 0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x)).tanh()),
        }
    }
}

/// What is done to real results before they are stored, in this order.
#[derive(Clone, Copy, Default)]
pub struct Epilogue {
    /// Added to each column.
    pub bias: Option<Matrix>,
    /// Gets a copy.
    pub before_activation: Option<Matrix>,
    pub activation: Option<Activation>,
}

#[derive(Clone, Copy)]
pub struct Product {
    pub compute: Type,
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub beta: Scalar,
    pub c: Matrix,
    pub d: Matrix,
    pub batches: usize,
    pub epilogue: Epilogue,
    /// `D` may be `B`, so each task must read all of its columns before it writes any.
    pub may_overwrite_b: bool,
}

impl Product {
    /// Updates `c`, computing in its type.
    #[inline]
    pub fn new(alpha: Scalar, a: Matrix, b: Matrix, beta: Scalar, c: Matrix) -> Self {
        Self {
            compute: c.ty,
            alpha,
            a,
            b,
            beta,
            c,
            d: c,
            batches: 1,
            epilogue: Epilogue::default(),
            may_overwrite_b: false,
        }
    }

    /// Whether the sum can be formed in `D` itself.
    fn is_direct(&self) -> bool {
        let Epilogue { bias, before_activation, activation } = self.epilogue;
        let has_epilogue = bias.is_some() || before_activation.is_some() || activation.is_some();
        !has_epilogue && !self.may_overwrite_b && self.c.is_same(&self.d)
    }

    fn needs_no_copy(&self, matrix: &Matrix) -> bool {
        matrix.ty == self.compute.arithmetic()
            && (matrix.is_empty() || matrix.is_plain(&(0..matrix.rows), &(0..matrix.columns)))
    }

    /// Multiplications for a part of `D`. Reading an operand costs about as much as a few of them for each element.
    fn work(&self, part: [usize; 2]) -> usize {
        let sides = [0, 1].map(|axis| part[axis].min(self.d.size()[axis]).max(4));
        sides.into_iter().fold(self.a.columns, usize::saturating_mul)
    }

    /// The fewest and squarest tiles that keep `threads` threads equally busy.
    pub fn job(self, threads: usize) -> Box<dyn Job> {
        let whole = self.d.size();
        let copies = !self.is_direct() || ![self.a, self.b, self.d].iter().all(|matrix| self.needs_no_copy(matrix));
        let work = self.work(whole);
        if !copies && (1..SMALLEST_TASK).contains(&work) && !self.d.is_empty() {
            let Self { alpha, a, b, beta, d: c, batches, .. } = self;
            let members_per_task = (SMALLEST_TASK / work).min(MOST_MEMBERS_PER_TASK);
            return Box::new(SmallProducts { alpha, a, b, beta, c, batches, members_per_task });
        }
        let mut parts = whole.map(|side| if copies { side.div_ceil(COPIED_SIDE).max(1) } else { 1 });
        if self.may_overwrite_b {
            parts[0] = 1;
        }
        let tiling = |parts: [usize; 2]| Tiling {
            whole,
            tile: [0, 1].map(|axis| whole[axis].div_ceil(parts[axis]).next_multiple_of(TILE_UNIT)),
        };
        loop {
            let (Tiling { tile, .. }, tasks) = (tiling(parts), tiling(parts).tasks(self.batches));
            // Every column of tiles repacks `A`, which costs most when it is transposed.
            let weight = if self.a.steps[0] == 1 { 1 } else { 2 };
            let axis = usize::from(self.may_overwrite_b || tile[1] >= weight * tile[0]);
            if tasks.is_multiple_of(threads)
                || tasks >= 8 * threads
                || self.work(tile) < 2 * SMALLEST_TASK
                || tile[axis] <= TILE_UNIT
            {
                return Box::new(Tiled(self, tiling(parts)));
            }
            parts[axis] += 1;
        }
    }

    fn tile<T: Number>(&self, memory: &dyn Memory, (member, rows, columns): (usize, Span, Span)) -> Result {
        if overlap(self.d.columns_reached(&rows), columns.clone()).is_empty() {
            return Ok(());
        }
        let (alpha, beta) = (T::from_value(self.alpha.read(memory)?), T::from_value(self.beta.read(memory)?));
        let depth = overlap(self.a.columns_reached(&rows), self.b.transposed().columns_reached(&columns));
        let factors = match alpha.is_zero() || depth.is_empty() {
            true => None,
            false => Some([self.a.reader(memory, member)?, self.b.reader(memory, member)?]),
        };
        let step = if self.needs_no_copy(&self.a) && self.needs_no_copy(&self.b) { usize::MAX } else { COPIED_SIDE };
        let accumulate = |[a, b]: [Reader; 2], mut sum: Target<T>, mut beta| {
            let (mut copy_of_a, mut copy_of_b) = Default::default();
            for part in pieces(depth.clone(), step) {
                // A triangle or a band has only zeros in the other rows.
                let reached = overlap(rows.clone(), self.a.transposed().columns_reached(&part));
                if reached != rows {
                    sum.scale(std::mem::replace(&mut beta, T::one()));
                }
                if reached.is_empty() {
                    continue;
                }
                let mut sum = sum.rows(reached.start - rows.start..reached.end - rows.start);
                let a = a.block(reached, part.clone(), &mut copy_of_a);
                sum.multiply_add(alpha, &a, &b.block(part, columns.clone(), &mut copy_of_b), beta);
                beta = T::one();
            }
        };

        let d = self.d.writer(memory, member)?;
        if let Some((factors, sum)) = factors.zip(d.target(&rows, &columns)).filter(|_| self.is_direct()) {
            accumulate(factors, sum, beta);
            return Ok(());
        }
        let mut sum = Dense::zeros(rows.len(), columns.len());
        if !beta.is_zero() {
            sum = self.c.reader(memory, member)?.load(rows.clone(), columns.clone());
            sum.scale(beta);
        }
        if let Some(factors) = factors {
            accumulate(factors, sum.target(0..rows.len()), T::one());
        }
        if let Some(bias) = self.epilogue.bias {
            let bias = bias.reader(memory, member)?.load::<T>(rows.clone(), 0..1);
            sum.update(|row, _, value| value + bias[(row, 0)]);
        }
        if let Some(copy) = self.epilogue.before_activation {
            copy.writer(memory, member)?.store(rows.start, columns.start, &sum);
        }
        if let Some(activation) = self.epilogue.activation {
            sum.update(|_, _, value| T::from_value(Value::from(activation.apply(value.value().re))));
        }
        d.store(rows.start, columns.start, &sum);
        Ok(())
    }
}

pub(crate) fn overlap(first: Span, second: Span) -> Span {
    first.start.max(second.start)..first.end.min(second.end)
}

/// Plain matrices that are too small to cut up, for which finding a tile would take longer than computing it.
struct SmallProducts {
    alpha: Scalar,
    a: Matrix,
    b: Matrix,
    beta: Scalar,
    c: Matrix,
    batches: usize,
    members_per_task: usize,
}

impl SmallProducts {
    fn members<T: Number>(&self, memory: &dyn Memory, members: Span) -> Result {
        let (alpha, beta) = (T::from_value(self.alpha.read(memory)?), T::from_value(self.beta.read(memory)?));
        let (a, b, c) = (self.a.plain_members(), self.b.plain_members(), self.c.plain_members());
        for member in members {
            match c.target(memory, member)? {
                mut c if alpha.is_zero() => c.scale(beta),
                mut c => c.multiply_add(alpha, &a.block(memory, member)?, &b.block(memory, member)?, beta),
            }
        }
        Ok(())
    }
}

impl Job for SmallProducts {
    fn tasks(&self) -> usize {
        self.batches.div_ceil(self.members_per_task)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        let members = task * self.members_per_task..self.batches.min((task + 1) * self.members_per_task);
        with_number!(self.c.ty, T => self.members::<T>(memory, members))
    }

    fn is_brief(&self) -> bool {
        self.tasks() == 1
    }
}

struct Tiled(Product, Tiling);

impl Job for Tiled {
    fn tasks(&self) -> usize {
        self.1.tasks(self.0.batches)
    }

    fn run(&self, memory: &dyn Memory, task: usize) -> Result {
        with_number!(self.0.compute, T => self.0.tile::<T>(memory, self.1.place(task)))
    }
}
