//! Events, which mark a point in a stream.

use crate::graph::CapturePoint;
use crate::memory::SharedCounters;
use crate::operation::poll;
use crate::schedule::{Help, Place, Task, Work};
use crate::{Context, Error, Id, Result, new_id};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

pub enum EventKind {
    Timed,
    Untimed,
    /// Other processes may record it and wait for it.
    Shared(Arc<SharedCounters>),
}

enum Record {
    Never,
    Task(Arc<Task>),
    Captured(CapturePoint),
}

pub struct Event {
    pub id: Id,
    pub context: Arc<Context>,
    pub kind: EventKind,
    latest: Mutex<Record>,
}

impl Event {
    pub fn new(context: Arc<Context>, kind: EventKind) -> Self {
        Self { id: new_id(), context, kind, latest: Mutex::new(Record::Never) }
    }

    /// What a wait that starts now waits for.
    pub(crate) fn task(&self) -> Option<Arc<Task>> {
        let EventKind::Shared(counters) = &self.kind else {
            return if let Record::Task(task) = &*self.latest.lock() { Some(task.clone()) } else { None };
        };
        let (counters, context, wanted) = (counters.clone(), self.context.clone(), counters.started().load(SeqCst));
        let wait = Work::Blocking(Box::new(move || poll(&context, || counters.finished().load(SeqCst) >= wanted)));
        Some(self.context.spawn(wait, Place { stream: self.id, sequence: 0 }, &[]))
    }

    pub(crate) fn captured(&self) -> Option<CapturePoint> {
        if let Record::Captured(point) = &*self.latest.lock() { Some(point.clone()) } else { None }
    }

    pub(crate) fn record_captured(&self, point: CapturePoint) {
        *self.latest.lock() = Record::Captured(point);
    }

    pub(crate) fn record(&self, context: &Arc<Context>, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
        let work = match &self.kind {
            EventKind::Timed => Work::Timestamp(OnceLock::new()),
            EventKind::Untimed => Work::Marker,
            EventKind::Shared(counters) => {
                let (counters, number) = (counters.clone(), counters.started().fetch_add(1, SeqCst) + 1);
                Work::once(move || _ = counters.finished().fetch_max(number, SeqCst))
            }
        };
        let task = context.spawn(work, place, after);
        *self.latest.lock() = Record::Task(task.clone());
        task
    }

    fn refuse_capture(&self) -> Result {
        self.captured().map_or(Ok(()), |point| Err(point.misuse()))
    }

    pub fn query(&self) -> Result {
        self.refuse_capture()?;
        let done = match &self.kind {
            EventKind::Shared(counters) => counters.finished().load(SeqCst) >= counters.started().load(SeqCst),
            _ => self.task().is_none_or(|task| task.is_done()),
        };
        if done { self.context.finish_waiting() } else { self.context.not_ready() }
    }

    pub fn synchronize(&self) -> Result {
        self.refuse_capture()?;
        self.task().inspect(|task| self.context.machine.scheduler.wait(task, Help::Stream));
        self.context.finish_waiting()
    }

    /// Negative if `end` came first.
    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        let recorded = |event: &Self| {
            event.refuse_capture()?;
            matches!(event.kind, EventKind::Timed).then(|| event.task()).flatten().ok_or(Error::InvalidHandle)
        };
        let (first, last) = (recorded(self)?, recorded(end)?);
        let (Some(first), Some(last)) = (first.timestamp(), last.timestamp()) else {
            return self.context.not_ready().map(|()| 0.0);
        };
        Ok((((last - first).as_secs_f64() - (first - last).as_secs_f64()) * 1e3) as f32)
    }
}
