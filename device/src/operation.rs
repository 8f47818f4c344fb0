//! What a stream or a graph can be asked to do.

use crate::schedule::{Pieces, Place, Task, Work};
use crate::{Context, Copy, Error, Event, Fill, KernelLaunch, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// Checked when it is made, and can run any number of times.
#[derive(Clone)]
pub enum Operation {
    Empty,
    Kernel(Arc<KernelLaunch>),
    Copy(Arc<Copy>),
    Fill(Arc<Fill>),
    Native(Arc<dyn Pieces>),
    Host(HostFunction),
    /// With the program's description of them, for it to read back.
    Values(Arc<[ValueOperation]>, Arc<[[u64; 6]]>),
    Record(Arc<Event>),
    Wait(Arc<Event>),
}

#[derive(Clone, Copy)]
pub enum HostFunction {
    /// A function and its argument. It is skipped after a fault.
    Plain(extern "C" fn(u64), u64),
    /// `function(stream, status, argument)`, which also runs after a fault.
    Callback { function: extern "C" fn(u64, u32, u64), stream: u64, argument: u64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitCondition {
    /// In wrapping arithmetic.
    AtLeast,
    Equal,
    AnyBitSet,
    AnyBitClearInBoth,
}

/// Writes a word, or waits until it meets a condition.
#[derive(Clone, Copy)]
pub struct ValueOperation {
    address: u64,
    pub value: u64,
    pub wide: bool,
    pub wait: Option<WaitCondition>,
}

impl ValueOperation {
    pub fn new(context: &Context, address: u64, value: u64, wide: bool, wait: Option<WaitCondition>) -> Result<Self> {
        let size = if wide { 8 } else { 4 };
        let allocated = context.machine.memory.find(address).is_some_and(|found| found.holds(address, size));
        Error::InvalidValue.unless(allocated && address.is_multiple_of(size))?;
        Ok(Self { address, value, wide, wait })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// False if it must be tried again.
    fn attempt(&self) -> bool {
        // SAFETY: the address was found aligned and inside an allocation, and only the matching word is used.
        let word = unsafe {
            match (self.wide, self.wait) {
                (true, None) => AtomicU64::from_ptr(self.address as _).swap(self.value, SeqCst),
                (false, None) => AtomicU32::from_ptr(self.address as _).swap(self.value as u32, SeqCst).into(),
                (true, _) => AtomicU64::from_ptr(self.address as _).load(SeqCst),
                (false, _) => AtomicU32::from_ptr(self.address as _).load(SeqCst).into(),
            }
        };
        // Narrow words compare in the high half, where their sign is.
        let shift = if self.wide { 0 } else { 32 };
        let (word, value) = (word << shift, self.value << shift);
        match self.wait {
            None => true,
            Some(WaitCondition::AtLeast) => word.wrapping_sub(value) as i64 >= 0,
            Some(WaitCondition::Equal) => word == value,
            Some(WaitCondition::AnyBitSet) => word & value != 0,
            Some(WaitCondition::AnyBitClearInBoth) => !(word | value) >> shift != 0,
        }
    }
}

/// Checks `done` ever less often until it holds or the context has faulted.
pub(crate) fn poll(context: &Context, done: impl Fn() -> bool) {
    let mut pause = Duration::from_micros(1);
    while context.fault().is_ok() && !done() {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

impl Operation {
    /// Whether the two are known to do the same.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Empty, Self::Empty) => true,
            (Self::Kernel(a), Self::Kernel(b)) => {
                (a.function.id, a.shape(), a.parameters()) == (b.function.id, b.shape(), b.parameters())
            }
            (Self::Copy(a), Self::Copy(b)) => a.description() == b.description(),
            (Self::Fill(a), Self::Fill(b)) => a.description() == b.description(),
            (&Self::Host(HostFunction::Plain(a, first)), &Self::Host(HostFunction::Plain(b, second))) => {
                std::ptr::fn_addr_eq(a, b) && first == second
            }
            (Self::Values(_, a), Self::Values(_, b)) => a == b,
            (Self::Record(a), Self::Record(b)) | (Self::Wait(a), Self::Wait(b)) => a.id == b.id,
            _ => false,
        }
    }

    pub(crate) fn spawn(self, context: &Arc<Context>, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
        let work = match self {
            Self::Empty => Work::Marker,
            Self::Wait(event) => return context.spawn(Work::Marker, place, &[after, event.task().as_slice()].concat()),
            Self::Record(event) => return event.record(context, place, after),
            Self::Kernel(launch) => return launch.spawn(place, after),
            Self::Copy(copy) => Work::Pieces(copy),
            Self::Fill(fill) => Work::Pieces(fill),
            Self::Native(work) => Work::Pieces(work),
            Self::Host(function) => {
                let context = context.clone();
                Work::Blocking(Box::new(move || match (function, context.finish_waiting()) {
                    (HostFunction::Plain(function, argument), Ok(())) => function(argument),
                    (HostFunction::Plain(..), Err(_)) => {}
                    (HostFunction::Callback { function, stream, argument }, status) => {
                        function(stream, status.map_or_else(|error| error as u32, |()| 0), argument)
                    }
                }))
            }
            Self::Values(values, _) => {
                let context = context.clone();
                Work::Blocking(Box::new(move || values.iter().for_each(|value| poll(&context, || value.attempt()))))
            }
        };
        context.spawn(work, place, after)
    }
}
