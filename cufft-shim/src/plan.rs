//! A transform's layouts, and its passes: one along each axis.

use crate::callback::Callback;
use crate::lines::{Array, Axis, Pass, Planners, Staging};
use crate::{Error, Result};
use native_tasks::{Job, Queue};
use rustfft::FftNum;
use std::sync::Arc;

/// No array spans more elements, which keeps all arithmetic on offsets in range.
const MOST_ELEMENTS: usize = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    RealToComplex,
    ComplexToReal,
    Complex,
}

/// How one side lies in a larger array, in its own elements.
pub struct Embedding {
    /// Of all axes but the first.
    pub inner_sizes: Vec<usize>,
    pub stride: usize,
    pub distance: usize,
}

pub struct Shape {
    pub kind: Kind,
    pub double: bool,
    pub sizes: Vec<usize>,
    pub batches: usize,
    /// Of the input and the output. Without them both are packed, but for the padding of real data in place.
    pub embeddings: Option<[Embedding; 2]>,
}

impl Shape {
    pub fn real_bytes(&self) -> usize {
        if self.double { 8 } else { 4 }
    }

    pub fn checked(self) -> Result<Self> {
        let fits = |side| self.axes(side, true).iter().all(|axis| axis.size.saturating_mul(axis.step) < MOST_ELEMENTS);
        Error::AllocationFailed.unless(fits(0) && fits(1))?;
        Ok(self)
    }

    /// `side` is 0 for the input and 1 for the output.
    pub fn is_real(&self, side: usize) -> bool {
        self.kind == [Kind::RealToComplex, Kind::ComplexToReal][side]
    }

    /// The batch's axis, then the transform's.
    fn axes(&self, side: usize, in_place: bool) -> Vec<Axis> {
        let (mut sizes, last) = (self.sizes.clone(), self.sizes.len() - 1);
        let half = sizes[last] / 2 + 1;
        if self.is_real(1 - side) {
            sizes[last] = half;
        }
        let mut held = sizes.clone();
        let embedding = self.embeddings.as_ref().map(|embeddings| &embeddings[side]);
        match embedding {
            Some(embedding) => held[1..].copy_from_slice(&embedding.inner_sizes),
            None if in_place && self.is_real(side) => held[last] = 2 * half,
            None => {}
        }
        let (mut axes, mut step) = (Vec::new(), embedding.map_or(1, |embedding| embedding.stride));
        for (&size, held) in sizes.iter().zip(held).rev() {
            axes.push(Axis { size, step });
            step = step.saturating_mul(held);
        }
        axes.push(Axis { size: self.batches, step: embedding.map_or(step, |embedding| embedding.distance) });
        axes.reverse();
        axes
    }

    pub fn array(&self, side: usize, address: u64, in_place: bool) -> Array {
        let element = self.real_bytes() * if self.is_real(side) { 1 } else { 2 };
        Array { address, element, axes: self.axes(side, in_place), staging: None }
    }
}

enum Precision {
    Single(Arc<Planners<f32>>),
    Double(Arc<Planners<f64>>),
}

pub struct Plan {
    pub shape: Shape,
    precision: Precision,
    /// For the input and the output.
    callbacks: [Option<Callback>; 2],
}

/// Whether, in place, each line of the output overwrites no other line of the input.
fn lines_coincide(input: &Array, output: &Array) -> bool {
    let ([outer @ .., line], [other_outer @ .., other_line]) = (&input.axes[..], &output.axes[..]) else {
        return false;
    };
    let same = |(a, b): (&Axis, &Axis)| a.size == 1 || a.step * input.element == b.step * output.element;
    let within = line.step == other_line.step && (line.step == 1 || input.element == output.element);
    within && outer.iter().zip(other_outer).all(same)
}

impl Plan {
    pub fn new(shape: Shape, callbacks: [Option<Callback>; 2]) -> Self {
        let precision =
            if shape.double { Precision::Double(Arc::default()) } else { Precision::Single(Arc::default()) };
        Self { shape, precision, callbacks }
    }

    pub fn execute(&self, queue: Queue, input: u64, output: u64, inverse: bool) -> Result {
        let array = |side, address| self.shape.array(side, address, input == output);
        let transformed = [(0, input), (1, output)]
            .map(|(side, address)| array(side, self.callbacks[side].as_ref().map_or(address, Callback::scratch)));
        let jobs = match &self.precision {
            Precision::Single(planners) => self.jobs(planners, transformed, inverse, queue.threads),
            Precision::Double(planners) => self.jobs(planners, transformed, inverse, queue.threads),
        }?;
        let call_back = |side: usize, address| {
            self.callbacks[side].iter().try_for_each(|callback| callback.launch(queue, &array(side, address)))
        };
        call_back(0, input)?;
        jobs.into_iter().try_for_each(|job| queue.launch("cuFFT", job)).map_err(|_| Error::ExecutionFailed)?;
        call_back(1, output)
    }

    /// They must run in this order.
    fn jobs<T: FftNum>(
        &self,
        planners: &Arc<Planners<T>>,
        [mut input, output]: [Array; 2],
        inverse: bool,
        threads: usize,
    ) -> Result<Vec<Box<dyn Job>>> {
        let (kind, last, mut jobs) = (self.shape.kind, self.shape.sizes.len(), Vec::<Box<dyn Job>>::new());
        if input.address == output.address && !lines_coincide(&input, &output) {
            let staging = Staging::new(input).ok_or(Error::AllocationFailed)?;
            input = staging.copy.clone();
            jobs.push(Box::new(staging));
        }
        let inverse = if kind == Kind::Complex { inverse } else { kind == Kind::ComplexToReal };
        let pass = |kind, from, to, axis| -> Box<dyn Job> {
            Box::new(Pass::new(planners.clone(), (kind, inverse), [from, to], axis, threads))
        };
        // The other axes are done in place on the complex side. As on a GPU, that may be the input.
        let complex = if kind == Kind::ComplexToReal { &input } else { &output };
        let others = (1..last).rev().map(|axis| pass(Kind::Complex, complex, complex, axis));
        let innermost = [pass(kind, &input, &output, last)];
        match kind {
            Kind::ComplexToReal => jobs.extend(others.chain(innermost)),
            _ => jobs.extend(innermost.into_iter().chain(others)),
        }
        Ok(jobs)
    }
}
