//! Streams, which put a context's operations in order.

use crate::graph::{self, Action};
use crate::schedule::{Help, Place, Task, Tasks, Work};
use crate::{Context, Error, Event, Id, Operation, Result, new_id};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::sync::Arc;

/// A stream holds at most twice this many unfinished submissions; then, as on a GPU, submitting waits.
const QUEUE_STRIDE: u32 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// Waits for blocking streams, and they for it.
    Legacy,
    Blocking,
    NonBlocking,
}

/// The end of a stream that may have unfinished work.
struct Tail {
    task: Arc<Task>,
    kind: StreamKind,
    submissions: u32,
    checkpoint: Option<Arc<Task>>,
}

/// The order of one context's streams.
#[derive(Default)]
pub(crate) struct Order {
    tails: IndexMap<Id, Tail, FxBuildHasher>,
    sequence: u64,
}

impl Order {
    fn unfinished(&mut self, wanted: impl Fn(StreamKind) -> bool) -> Tasks {
        self.tails.retain(|_, tail| !tail.task.is_done());
        self.tails.values().filter(|tail| wanted(tail.kind)).map(|tail| tail.task.clone()).collect()
    }

    /// What the next operation on `stream` follows.
    fn predecessors(&mut self, stream: &Stream) -> Tasks {
        let tail = |id| self.tails.get(&id).filter(|tail| !tail.task.is_done()).map(|tail| tail.task.clone());
        match stream.kind {
            StreamKind::Legacy => self.unfinished(|kind| kind != StreamKind::NonBlocking),
            StreamKind::Blocking => tail(stream.id).into_iter().chain(tail(stream.context.id)).collect(),
            StreamKind::NonBlocking => tail(stream.id).into_iter().collect(),
        }
    }
}

#[derive(Clone)]
pub struct Stream {
    /// The legacy stream has its context's id.
    pub id: Id,
    pub context: Arc<Context>,
    pub kind: StreamKind,
}

impl Stream {
    pub fn new(context: Arc<Context>, kind: StreamKind) -> Self {
        Self { id: if kind == StreamKind::Legacy { context.id } else { new_id() }, context, kind }
    }

    pub fn enqueue(&self, operation: Operation) -> Result {
        let blocks = matches!(operation, Operation::Kernel(_)) && self.context.machine.settings.launch_blocking;
        if self.capture(|_| Ok(Action::Run(operation.clone())))? {
            return Ok(());
        }
        self.append(|place, predecessors| operation.spawn(&self.context, place, predecessors));
        if blocks { self.synchronize() } else { Ok(()) }
    }

    /// In a capture this only marks a point, whereas enqueuing a record adds a node.
    pub fn record(&self, event: Arc<Event>) -> Result {
        self.capture_point()?.map_or_else(
            || self.enqueue(Operation::Record(event.clone())),
            |point| {
                event.record_captured(point);
                Ok(())
            },
        )
    }

    /// In a capture this only adds dependencies, whereas enqueuing a wait adds a node.
    pub fn wait(&self, event: Arc<Event>) -> Result {
        if self.capture_wait(&event)? { Ok(()) } else { self.enqueue(Operation::Wait(event)) }
    }

    pub(crate) fn submit(&self, work: Work) -> Arc<Task> {
        self.append(|place, predecessors| self.context.spawn(work, place, predecessors))
    }

    /// `spawn` starts tasks after the given ones, and gives the one that ends them.
    pub(crate) fn append(&self, spawn: impl FnOnce(Place, &[Arc<Task>]) -> Arc<Task>) -> Arc<Task> {
        let mut order = self.context.order.lock();
        order.sequence += 1;
        let task = spawn(Place { stream: self.id, sequence: order.sequence }, &order.predecessors(self));
        let first = || Tail { task: task.clone(), kind: self.kind, submissions: 0, checkpoint: None };
        let tail = order.tails.entry(self.id).and_modify(|tail| tail.task = task.clone()).or_insert_with(first);
        tail.submissions = (tail.submissions + 1) % QUEUE_STRIDE;
        let backlog = if tail.submissions == 0 { tail.checkpoint.replace(task.clone()) } else { None };
        // Sweeps away the tails of finished streams, which may be gone.
        if order.sequence.is_multiple_of(QUEUE_STRIDE.into()) {
            order.unfinished(|_| false);
        }
        drop(order);
        backlog.inspect(|backlog| self.context.machine.scheduler.wait(backlog, Help::Stream));
        task
    }

    fn unfinished(&self) -> Tasks {
        self.context.order.lock().predecessors(self)
    }

    /// Does brief work on this thread, unless it would have to wait or be captured. Nothing overtakes it.
    pub(crate) fn run_if_idle(&self, work: impl FnOnce()) -> bool {
        if graph::any_capture() {
            return false;
        }
        let mut order = self.context.order.lock();
        order.predecessors(self).is_empty().then(work).is_some()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished().is_empty()
    }

    pub fn query(&self) -> Result {
        self.refuse_capture()?;
        if self.is_idle() {
            return self.context.finish_waiting();
        }
        self.context.not_ready()
    }

    pub fn synchronize(&self) -> Result {
        self.refuse_capture()?;
        self.unfinished().iter().for_each(|task| self.context.machine.scheduler.wait(task, Help::Stream));
        self.context.finish_waiting()
    }
}

impl Context {
    pub(crate) fn spawn(self: &Arc<Self>, work: Work, place: Place, predecessors: &[Arc<Task>]) -> Arc<Task> {
        let task = Task::new(work, self.clone(), place);
        self.machine.scheduler.submit(&task, predecessors);
        task
    }

    /// Frees the buffer when the work submitted so far is done.
    pub fn retire(self: &Arc<Self>, buffer: crate::memory::Buffer) {
        let unfinished = self.unfinished();
        if !unfinished.is_empty() {
            self.spawn(Work::once(move || drop(buffer)), Place { stream: 0, sequence: 0 }, &unfinished);
        }
    }

    /// Marks the end of all the work submitted so far.
    pub fn record(self: &Arc<Self>, event: &Event) -> Result {
        graph::check_not_capturing(self.id)?;
        event.record(self, Place { stream: self.id, sequence: 0 }, &self.unfinished());
        Ok(())
    }

    /// What a successful wait ends with.
    pub(crate) fn finish_waiting(&self) -> Result {
        self.flush_output();
        self.fault()
    }

    /// What a query of unfinished work ends with.
    pub(crate) fn not_ready(&self) -> Result {
        self.machine.scheduler.nudge();
        self.fault().and(Err(Error::NotReady))
    }

    pub(crate) fn unfinished(&self) -> Tasks {
        self.order.lock().unfinished(|_| true)
    }

    /// Waits for all its work, whatever its faults.
    pub fn drain(&self) {
        let mut tasks = self.unfinished();
        // The newest first: that wait may help with everything older.
        tasks.sort_unstable_by_key(|task| std::cmp::Reverse(task.place.sequence));
        tasks.iter().for_each(|task| self.machine.scheduler.wait(task, Help::Context));
        self.flush_output();
    }

    pub fn synchronize(&self) -> Result {
        graph::check_not_capturing(self.id)?;
        self.drain();
        self.fault()
    }
}
