//! Linear algebra on strided memory, cut into tasks that can run in parallel. See `docs/libraries.md`.
//!
//! A [`Matrix`] describes any BLAS operand, so a few [`Job`]s serve every routine and element type.

mod block;
mod elementwise;
mod factor;
mod kernels;
mod least_squares;
mod matrix;
mod number;
mod operand;
mod product;
mod reduce;
pub mod rotation;
mod solve;

pub use elementwise::{Elementwise, Operation};
pub use factor::{Lu, LuSteps};
pub use least_squares::{Qr, QrSteps};
pub use matrix::{Batch, Matrix, Scalar, Triangle};
use number::Number;
pub use number::{Type, Value};
pub use product::{Activation, Epilogue, Product};
pub use reduce::{Reduce, Reduction};
pub use solve::Solve;

use native_tasks::{Fault, Job, Memory};

type Result<T = ()> = std::result::Result<T, Fault>;
type Span = std::ops::Range<usize>;

/// Consecutive parts of `span`, none longer than `size`.
fn pieces(span: Span, size: usize) -> impl DoubleEndedIterator<Item = Span> {
    span.clone().step_by(size).map(move |start| start..span.end.min(start.saturating_add(size)))
}

/// Cuts each matrix of a batch into tiles, and numbers them.
#[derive(Clone, Copy)]
struct Tiling {
    whole: [usize; 2],
    tile: [usize; 2],
}

impl Tiling {
    fn counts(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.whole[axis].div_ceil(self.tile[axis].max(1)))
    }

    fn tasks(&self, batches: usize) -> usize {
        self.counts().into_iter().fold(batches, usize::saturating_mul)
    }

    /// A task's member of the batch, rows and columns.
    fn place(&self, task: usize) -> (usize, Span, Span) {
        let [down, across] = self.counts();
        let span =
            |axis: usize, index: usize| index * self.tile[axis]..self.whole[axis].min((index + 1) * self.tile[axis]);
        (task / down / across, span(0, task % down), span(1, task / down % across))
    }
}
