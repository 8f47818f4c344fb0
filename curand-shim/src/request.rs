//! What one call asks for, and where its numbers go.

use crate::poisson::Poisson;
use native_tasks::{Fault, Memory};

#[derive(Clone)]
pub enum Distribution {
    Bits,
    LongBits,
    Uniform,
    UniformDouble,
    Normal { mean: f32, deviation: f32, log: bool },
    NormalDouble { mean: f64, deviation: f64, log: bool },
    Poisson(Poisson),
}

impl Distribution {
    pub fn bytes(&self) -> u64 {
        if matches!(self, Self::LongBits | Self::UniformDouble | Self::NormalDouble { .. }) { 8 } else { 4 }
    }

    pub fn is_normal(&self) -> bool {
        matches!(self, Self::Normal { .. } | Self::NormalDouble { .. })
    }
}

pub struct Request {
    pub address: u64,
    pub count: usize,
    pub distribution: Distribution,
}

/// A request whose memory may be written.
pub struct Output<'task>(&'task Request);

impl Request {
    pub fn open<'task>(&'task self, memory: &'task dyn Memory) -> Result<Output<'task>, Fault> {
        let bytes = self.distribution.bytes();
        memory.check(self.address, (self.count as u64).saturating_mul(bytes), bytes, true).map(|()| Output(self))
    }
}

impl Output<'_> {
    pub fn request(&self) -> &Request {
        self.0
    }

    /// Gives a function that writes an element, unless its index is outside the request.
    #[inline(always)]
    pub fn writer<T>(&self) -> impl Fn(usize, T) {
        assert_eq!(size_of::<T>() as u64, self.0.distribution.bytes());
        let (start, count) = (self.0.address as *mut T, self.0.count);
        move |index, value| {
            if index < count {
                // SAFETY: `open` checked this many elements of this size.
                unsafe { start.add(index).write(value) }
            }
        }
    }
}
