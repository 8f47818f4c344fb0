//! Events, which mark a point in a stream.

use crate::schedule::{Help, Task, Work};
use crate::{Context, Error, Id, Result, Stream, new_id};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

pub struct Event {
    pub id: Id,
    pub context: Arc<Context>,
    timed: bool,
    /// The latest record.
    task: Mutex<Option<Arc<Task>>>,
}

impl Event {
    pub fn new(context: Arc<Context>, timed: bool) -> Self {
        Self { id: new_id(), context, timed, task: Mutex::default() }
    }

    pub(crate) fn task(&self) -> Option<Arc<Task>> {
        self.task.lock().clone()
    }

    pub(crate) fn work(&self) -> Work {
        if self.timed { Work::Timestamp(OnceLock::new()) } else { Work::Marker }
    }

    pub(crate) fn record(&self, stream: &Stream) {
        let task = stream.submit(self.work());
        *self.task.lock() = Some(task);
    }

    pub fn query(&self) -> Result {
        if self.task().is_none_or(|task| task.is_done()) {
            self.context.finish_waiting()
        } else {
            self.context.not_ready()
        }
    }

    pub fn synchronize(&self) -> Result {
        self.task().inspect(|task| self.context.machine.scheduler.wait(task, Help::Stream));
        self.context.finish_waiting()
    }

    /// Negative if `end` came first.
    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        let recorded = |event: &Self| event.task().filter(|_| event.timed).ok_or(Error::InvalidHandle);
        let (first, last) = (recorded(self)?, recorded(end)?);
        let (Some(first), Some(last)) = (first.timestamp(), last.timestamp()) else {
            return self.context.not_ready().map(|()| 0.0);
        };
        Ok((((last - first).as_secs_f64() - (first - last).as_secs_f64()) * 1e3) as f32)
    }
}
