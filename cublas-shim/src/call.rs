//! A call's handle, and how its scalars, results and jobs reach the device.

use crate::prelude::*;
use blas::{Reduce, Reduction, Solve};
use native_tasks::{CallerMemory, Fault, Handles, Job, Memory, Queue};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct State {
    pub queue: Queue,
    pub pointer_mode: u32,
    /// Choices between algorithms, only stored for the program to read back.
    pub hints: [u32; 10],
    pub is_xt: bool,
}

/// They look like pointers, but lie where nothing is mapped by default.
pub static HANDLES: Handles<State> = Handles::starting_at(0x2000_0000_0000);

/// A job whose caller waits for it, and vouches for its operands.
struct InAnyMemory(Box<dyn Job>);

impl Job for InAnyMemory {
    fn tasks(&self) -> usize {
        self.0.tasks()
    }

    fn run(&self, _: &dyn Memory, task: usize) -> std::result::Result<(), Fault> {
        self.0.run(&CallerMemory, task)
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub(crate) routine: &'static str,
    pub(crate) handle: u64,
    pub(crate) state: State,
    pub(crate) batches: usize,
    /// A `cublasComputeType_t` or a `cudaDataType`.
    pub(crate) compute: Option<u32>,
}

impl Call {
    pub fn new(routine: &'static str, handle: u64) -> Result<Self> {
        Ok(Self {
            routine,
            handle,
            state: HANDLES.get(handle).ok_or(Error::NotInitialized)?,
            batches: 1,
            compute: None,
        })
    }

    pub fn batches(self, count: i64) -> Result<Self> {
        Ok(Self { batches: sizes([count])?[0], ..self })
    }

    pub fn computing_in(self, code: u32) -> Self {
        Self { compute: Some(code), ..self }
    }

    pub(crate) fn scalars_are_on_host(&self) -> bool {
        self.state.pointer_mode == CUBLAS_POINTER_MODE_HOST
    }

    #[inline(always)]
    pub(crate) fn scalar(&self, scalar: Arg) -> Result<Scalar> {
        let (ty, address) = (scalar.ty(), scalar.if_given().ok_or(Error::InvalidValue)?.address());
        Ok(if self.scalars_are_on_host() {
            // SAFETY: in this mode the caller vouches for a number of this type.
            Scalar::Known(unsafe { ty.read(address) })
        } else {
            Scalar::at(ty, address)
        })
    }

    pub(crate) fn launch(&self, job: impl Job + 'static) -> Result {
        self.launch_boxed(Box::new(job))
    }

    fn launch_boxed(&self, job: Box<dyn Job>) -> Result {
        let queue = self.state.queue;
        if !self.state.is_xt {
            return Ok(queue.launch(self.routine, job)?);
        }
        queue.launch(self.routine, Box::new(InAnyMemory(job)))?;
        Ok(queue.synchronize()?)
    }

    pub(crate) fn multiply(&self, product: Product) -> Result {
        self.launch_boxed(Product { batches: self.batches, ..product }.job(self.state.queue.threads))
    }

    /// `c = alpha * a * b + beta * c`. As in BLAS, an empty `c` needs no scalars.
    pub(crate) fn update(&self, alpha: Arg, a: Matrix, b: Matrix, beta: Arg, c: Matrix) -> Result {
        if c.is_empty() {
            return Ok(());
        }
        self.multiply(Product::new(self.scalar(alpha)?, a, b, self.scalar(beta)?, c))
    }

    pub(crate) fn solve(&self, alpha: Scalar, a: Matrix, b: Matrix) -> Result {
        self.launch(Solve { a, alpha, b, batches: self.batches, threads: self.state.queue.threads })
    }

    /// Runs work that touches only scalars, wherever those are.
    pub(crate) fn on_scalars(&self, scalars: &[Arg], job: impl Job + 'static) -> Result {
        ensure(scalars.iter().all(|scalar| scalar.if_given().is_some()))?;
        if self.scalars_are_on_host() { Ok(job.run(&CallerMemory, 0)?) } else { self.launch(job) }
    }

    /// Computes a number on the device. If it goes to the host, the call waits for it.
    pub(crate) fn reduce(&self, reduction: Reduction, x: Matrix, result: Arg) -> Result {
        let result = result.if_given().ok_or(Error::InvalidValue)?.vector(1);
        if !self.scalars_are_on_host() {
            return self
                .launch(Reduce::new(reduction, x, move |memory: &dyn Memory, value| result.write(memory, value)));
        }
        let value = Arc::new(Mutex::new(Value::ZERO));
        let shared = value.clone();
        self.launch(Reduce::new(reduction, x, move |_: &dyn Memory, value| {
            *shared.lock() = value;
            Ok(())
        }))?;
        self.state.queue.synchronize()?;
        Ok(result.write(&CallerMemory, *value.lock())?)
    }
}
