//! Generators: their settings, and the choice of what computes their numbers.

use crate::algorithms::{Mrg32k3a, Xorwow};
use crate::nvidia::Borrowed;
use crate::request::{Distribution, Request};
use crate::sequences::{linear, philox};
use crate::{Error, Result};
use native_tasks::{CallerMemory, Handles, Job, Queue};
use parking_lot::Mutex;
use std::sync::Arc;

const DEFAULT: u32 = 100;
const XORWOW: u32 = 101;
const MRG32K3A: u32 = 121;
const MTGP32: u32 = 141;
const MT19937: u32 = 142;
const PHILOX: u32 = 161;
const QUASI_DEFAULT: u32 = 200;
const SOBOL64: u32 = 203;
const SCRAMBLED_SOBOL64: u32 = 204;

const ORDER_BEST: u32 = 100;
const ORDER_DEFAULT: u32 = 101;
const ORDER_SEEDED: u32 = 102;
const ORDER_LEGACY: u32 = 103;
const ORDER_DYNAMIC: u32 = 104;
const ORDER_QUASI: u32 = 201;
const MOST_DIMENSIONS: u32 = 20_000;

/// Gives successive parts of a sequence.
pub trait Engine: Send {
    fn job(&mut self, request: Request) -> Box<dyn Job>;
}

/// What is not set has cuRAND's default.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub kind: u32,
    pub seed: Option<u64>,
    pub offset: Option<u64>,
    pub order: Option<u32>,
    pub dimensions: Option<u32>,
}

impl Settings {
    fn is_quasi(&self) -> bool {
        self.kind >= QUASI_DEFAULT
    }

    /// Checks a request, and says how far it moves along the sequence.
    fn steps(&self, Request { count, distribution, .. }: &Request) -> Result<u64> {
        let gives_64_bits = self.kind >= SOBOL64;
        Error::WRONG_TYPE.unless(match distribution {
            Distribution::Bits => !gives_64_bits,
            Distribution::LongBits => gives_64_bits,
            _ => true,
        })?;
        let in_pairs = distribution.is_normal() && matches!(self.kind, DEFAULT | XORWOW | MRG32K3A);
        let step = if in_pairs { 2 } else { self.dimensions.unwrap_or(1) as usize };
        Error::LENGTH_NOT_MULTIPLE.unless(count.is_multiple_of(step)).map(|()| (count / step) as u64)
    }

    fn has_offset(&self) -> bool {
        !matches!(self.kind, MTGP32 | MT19937)
    }

    fn engine(&self) -> Result<Box<dyn Engine>> {
        let (seed, offset) = (self.seed.unwrap_or(0), self.offset.unwrap_or(0));
        Ok(match (self.kind, self.order) {
            (_, Some(ORDER_SEEDED)) => Box::new(Borrowed::new(self)?),
            (DEFAULT | XORWOW, _) => Box::new(linear::<Xorwow>(4096, seed, offset)),
            (MRG32K3A, Some(ORDER_LEGACY)) => Box::new(linear::<Mrg32k3a>(4096, seed, offset)),
            (MRG32K3A, _) => Box::new(linear::<Mrg32k3a>(81920, seed, offset)),
            (PHILOX, _) => Box::new(philox(seed, offset)),
            _ => Box::new(Borrowed::new(self)?),
        })
    }
}

pub struct Generator {
    settings: Settings,
    /// A generator for the host has none.
    queue: Option<Queue>,
    engine: Option<Box<dyn Engine>>,
    /// How far the engine has gone.
    steps: u64,
}

impl Generator {
    /// The threads are seeded again, at the offset that has been reached.
    fn restart(&mut self, change: impl FnOnce(&mut Settings)) -> Result {
        let (offset, steps) = (self.settings.offset.unwrap_or(0), std::mem::take(&mut self.steps));
        // Here cuRAND counts Philox's groups of four, and not its numbers.
        let steps = if self.settings.kind == PHILOX { steps.wrapping_add(offset % 4) / 4 } else { steps };
        self.settings.offset = self.settings.has_offset().then_some(offset.wrapping_add(steps));
        change(&mut self.settings);
        self.engine = None;
        Ok(())
    }

    pub fn start(&mut self) -> Result<&mut Box<dyn Engine>> {
        let engine = self.engine.take().map_or_else(|| self.settings.engine(), Ok)?;
        Ok(self.engine.insert(engine))
    }

    pub fn set_stream(&mut self, stream: u64) -> Result {
        self.queue = self.queue.map(|queue| queue.on(stream));
        Ok(())
    }

    pub fn set_seed(&mut self, seed: u64) -> Result {
        Error::WRONG_TYPE.unless(!self.settings.is_quasi())?;
        if self.settings.seed.unwrap_or(0) == seed {
            Ok(())
        } else {
            self.restart(|settings| settings.seed = Some(seed))
        }
    }

    pub fn set_offset(&mut self, offset: u64) -> Result {
        Error::WRONG_TYPE.unless(self.settings.has_offset())?;
        self.restart(|settings| settings.offset = Some(offset))
    }

    pub fn set_order(&mut self, order: u32) -> Result {
        Error::OUT_OF_RANGE.unless(match order {
            _ if self.settings.is_quasi() => order == ORDER_QUASI,
            ORDER_BEST | ORDER_DEFAULT | ORDER_LEGACY => true,
            ORDER_SEEDED => matches!(self.settings.kind, DEFAULT | XORWOW),
            ORDER_DYNAMIC => self.queue.is_some() && self.settings.kind != MT19937,
            _ => false,
        })?;
        // The dynamic order is the device's to choose.
        self.restart(|settings| settings.order = (order != ORDER_DYNAMIC).then_some(order))
    }

    pub fn set_dimensions(&mut self, count: u32) -> Result {
        Error::WRONG_TYPE.unless(self.settings.is_quasi())?;
        Error::OUT_OF_RANGE.unless((1..=MOST_DIMENSIONS).contains(&count))?;
        self.restart(|settings| settings.dimensions = Some(count))
    }
}

static GENERATORS: Handles<Arc<Mutex<Generator>>> = Handles::starting_at(0x2800_0000_0000);

pub fn create(kind: u32, on_device: bool) -> Result<u64> {
    match kind {
        DEFAULT | XORWOW | MRG32K3A | PHILOX => {}
        MTGP32 | MT19937 | QUASI_DEFAULT..=SCRAMBLED_SOBOL64 => crate::nvidia::require()?,
        _ => return Err(Error::WRONG_TYPE),
    }
    let queue = on_device.then(Queue::new).transpose().map_err(|_| Error::INITIALIZATION_FAILED)?;
    let generator = Generator { settings: Settings { kind, ..Settings::default() }, queue, engine: None, steps: 0 };
    Ok(GENERATORS.insert(Arc::new(generator.into())))
}

pub fn destroy(handle: u64) -> Result {
    GENERATORS.remove(handle).map(drop).ok_or(Error::NOT_INITIALIZED)
}

pub fn change(handle: u64, change: impl FnOnce(&mut Generator) -> Result) -> Result {
    change(&mut GENERATORS.get(handle).ok_or(Error::NOT_INITIALIZED)?.lock())
}

pub fn generate(handle: u64, address: u64, count: usize, distribution: Distribution) -> Result {
    let request = Request { address, count, distribution };
    change(handle, |generator| {
        if count == 0 {
            return Ok(());
        }
        let steps = generator.settings.steps(&request)?;
        let job = generator.start()?.job(request);
        generator.steps = generator.steps.wrapping_add(steps);
        let done = match generator.queue {
            Some(queue) => queue.launch("cuRAND", job).is_ok(),
            None => (0..job.tasks()).all(|task| job.run(&CallerMemory, task).is_ok()),
        };
        Error::LAUNCH_FAILURE.unless(done)
    })
}
