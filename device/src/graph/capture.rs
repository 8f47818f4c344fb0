//! Stream capture: operations become nodes instead of running.

use super::{Action, Graph};
use crate::{Error, Event, Id, Result, Stream, StreamKind, new_id};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Which threads a capture forbids to make calls that it cannot record, such as allocating.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    Global,
    ThreadLocal,
    Relaxed,
}

/// Hears of a node whose action is about to change from the first to the second, and may forbid that.
pub type ChangeListener = Box<dyn Fn(Id, &Action, &Action) -> bool + Send + Sync>;

/// A capture that must repeat its graph's nodes in their order, and takes over their parameters.
struct Recapture {
    next: AtomicUsize,
    listener: ChangeListener,
}

struct Capture {
    id: Id,
    graph: Arc<Graph>,
    origin: Id,
    mode: CaptureMode,
    thread: libc::pthread_t,
    invalidated: AtomicBool,
    recapture: Option<Recapture>,
}

impl Capture {
    /// `action` is given the one that it is to replace, if any.
    fn add(&self, dependencies: &[Id], action: impl FnOnce(Option<&Action>) -> Result<Action>) -> Result<Id> {
        let Some(Recapture { next, listener }) = &self.recapture else {
            return self.graph.add(action(None)?, dependencies.iter().map(|&node| (node, [0; 8])).collect());
        };
        let found =
            self.graph.contents().nodes.get_index(next.fetch_add(1, Relaxed)).map(|(&id, node)| (id, node.clone()));
        let new = action(found.as_ref().map(|(_, node)| &node.action))?;
        let accepted = found.filter(|(id, old)| {
            let same_edges = old.dependencies.len() == dependencies.len()
                && old.dependencies.iter().all(|(from, _)| dependencies.contains(from));
            same_edges
                && old.action.has_type_of(&new)
                && match (&old.action, &new) {
                    (Action::Run(first), Action::Run(second)) => {
                        first.is_same(second) || listener(*id, &old.action, &new)
                    }
                    (Action::Allocate(first), Action::Allocate(second)) => Arc::ptr_eq(first, second),
                    (Action::Free(first), Action::Free(second)) => first == second,
                    _ => false,
                }
        });
        self.invalidated.fetch_or(accepted.is_none(), Relaxed);
        let (id, _) = accepted.ok_or(Error::RecaptureFailure)?;
        self.graph.set_action(id, new).map(|()| id)
    }
}

/// A stream's end in a capture.
#[derive(Clone)]
struct Captured {
    capture: Arc<Capture>,
    dependencies: Vec<Id>,
}

/// Where an event was recorded in a capture. The event may outlive the graph, and must not keep it.
#[derive(Clone)]
pub(crate) struct CapturePoint {
    capture: Id,
    dependencies: Vec<Id>,
}

pub struct CaptureInfo {
    pub id: Id,
    pub graph: Id,
    pub invalidated: bool,
    /// The address and length of the dependencies, valid until the stream's next operation.
    pub dependencies: (u64, u64),
}

static STREAMS: Mutex<Vec<(Stream, Captured)>> = Mutex::new(Vec::new());
/// Whether `STREAMS` has any, so that ordinary work takes no lock.
static ANY: AtomicBool = AtomicBool::new(false);

thread_local!(static THREAD_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) });

fn this_thread() -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

pub fn exchange_capture_mode(mode: CaptureMode) -> CaptureMode {
    THREAD_MODE.replace(mode)
}

pub(crate) fn any_capture() -> bool {
    ANY.load(Relaxed)
}

/// Invalidates the captures that a call conflicts with, and fails with `error` if there are any.
fn forbid(error: Error, conflicts: impl Fn(&Stream, &Capture) -> bool) -> Result {
    if !any_capture() {
        return Ok(());
    }
    let streams = STREAMS.lock();
    let mut conflicting = streams.iter().filter(|(stream, end)| conflicts(stream, &end.capture)).peekable();
    let result = error.unless(conflicting.peek().is_none());
    conflicting.for_each(|(_, end)| end.capture.invalidated.store(true, Relaxed));
    result
}

/// For calls that take effect at once, so that a graph would not repeat them.
pub fn check_unsafe_call() -> Result {
    forbid(Error::CaptureUnsupported, |_, capture| match (THREAD_MODE.get(), capture.mode) {
        (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
        (CaptureMode::Global, CaptureMode::Global) => true,
        _ => capture.thread == this_thread(),
    })
}

pub(crate) fn check_not_capturing(context: Id) -> Result {
    forbid(Error::CaptureUnsupported, |stream, _| stream.context.id == context)
}

pub(crate) fn forget_captures(context: Id) {
    remove_streams(|stream, _| stream.context.id == context);
}

fn remove_streams(unwanted: impl Fn(&Stream, &Capture) -> bool) -> Vec<(Stream, Captured)> {
    let mut streams = STREAMS.lock();
    let removed = streams.extract_if(.., |(stream, end)| unwanted(stream, &end.capture)).collect();
    ANY.store(!streams.is_empty(), Relaxed);
    removed
}

impl Captured {
    fn fail(&self, error: Error) -> Error {
        self.capture.invalidated.store(true, Relaxed);
        error
    }

    fn depend_on(&mut self, nodes: &[Id]) {
        for node in nodes {
            if !self.dependencies.contains(node) {
                self.dependencies.push(*node);
            }
        }
    }
}

impl CapturePoint {
    /// The error for asking about an event that was recorded here.
    pub(crate) fn misuse(&self) -> Error {
        self.if_open().map_or(Error::InvalidValue, |end| end.fail(Error::CapturedEvent))
    }

    fn if_open(&self) -> Option<Captured> {
        let capture = STREAMS.lock().iter().find(|(_, end)| end.capture.id == self.capture)?.1.capture.clone();
        Some(Captured { capture, dependencies: self.dependencies.clone() })
    }
}

impl Stream {
    fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.context.id == other.context.id
    }

    /// The legacy stream would have to wait for it.
    fn blocks(&self, other: &Self) -> bool {
        other.kind == StreamKind::Legacy && self.kind == StreamKind::Blocking && self.context.id == other.context.id
    }

    /// Gives `None` if the stream is not capturing.
    fn in_capture<T>(&self, work: impl FnOnce(&mut Captured) -> Result<T>) -> Result<Option<T>> {
        if !ANY.load(Relaxed) {
            return Ok(None);
        }
        forbid(Error::CaptureImplicit, |stream, _| stream.blocks(self))?;
        let mut streams = STREAMS.lock();
        let Some((_, end)) = streams.iter_mut().find(|(stream, _)| stream.is(self)) else { return Ok(None) };
        Error::CaptureInvalidated.unless(!end.capture.invalidated.load(Relaxed))?;
        work(end).map(Some)
    }

    pub(crate) fn is_capturing(&self) -> Result<bool> {
        Ok(self.in_capture(|_| Ok(()))?.is_some())
    }

    /// For calls that make no sense on a capturing stream.
    pub fn refuse_capture(&self) -> Result {
        self.in_capture::<()>(|end| Err(end.fail(Error::CaptureUnsupported))).map(drop)
    }

    /// Adds a node if the stream is capturing, and says whether it is.
    pub(crate) fn capture(&self, action: impl FnOnce(Option<&Action>) -> Result<Action>) -> Result<bool> {
        let added = self.in_capture(|end| {
            end.dependencies = vec![end.capture.add(&end.dependencies, action)?];
            Ok(())
        });
        Ok(added?.is_some())
    }

    /// Within a capture, events only carry dependencies.
    pub(crate) fn capture_point(&self) -> Result<Option<CapturePoint>> {
        self.in_capture(|end| Ok(CapturePoint { capture: end.capture.id, dependencies: end.dependencies.clone() }))
    }

    /// Waiting for a captured event draws the stream into its capture. False if no capture is involved.
    pub(crate) fn capture_wait(&self, event: &Event) -> Result<bool> {
        let Some(point) = event.captured() else {
            let isolated = |end: &mut Captured| {
                if event.task().is_some() { Err(end.fail(Error::CaptureIsolation)) } else { Ok(()) }
            };
            return Ok(self.in_capture(isolated)?.is_some());
        };
        let open = point.if_open();
        let joined = self.in_capture(|end| {
            if end.capture.id != point.capture {
                open.iter().for_each(|other| other.capture.invalidated.store(true, Relaxed));
                return Err(end.fail(Error::CaptureMerge));
            }
            end.depend_on(&point.dependencies);
            Ok(())
        })?;
        if joined.is_none() {
            let open = open.ok_or(Error::InvalidValue)?;
            Error::CaptureImplicit.unless(self.kind != StreamKind::Legacy)?;
            STREAMS.lock().push((self.clone(), open));
        }
        Ok(true)
    }

    /// With a listener, it is a recapture.
    pub fn begin_capture(
        &self,
        mode: CaptureMode,
        graph: Arc<Graph>,
        dependencies: Vec<Id>,
        listener: Option<ChangeListener>,
    ) -> Result {
        Error::CaptureUnsupported.unless(self.kind != StreamKind::Legacy)?;
        graph.contents().check_distinct_nodes(dependencies.iter().copied())?;
        let mut streams = STREAMS.lock();
        Error::IllegalState.unless(!streams.iter().any(|(stream, _)| stream.is(self)))?;
        let recapture = listener.map(|listener| Recapture { next: 0.into(), listener });
        let capture = Capture {
            id: new_id(),
            graph,
            origin: self.id,
            mode,
            thread: this_thread(),
            invalidated: false.into(),
            recapture,
        };
        streams.push((self.clone(), Captured { capture: Arc::new(capture), dependencies }));
        ANY.store(true, Relaxed);
        Ok(())
    }

    pub fn end_capture(&self) -> Result<Arc<Graph>> {
        let own = STREAMS.lock().iter().find(|(stream, _)| stream.is(self)).map(|(_, end)| end.clone());
        let Captured { capture, dependencies: mut pending } = own.ok_or(Error::IllegalState)?;
        Error::CaptureUnmatched.unless(capture.origin == self.id)?;
        Error::CaptureWrongThread.unless(capture.mode == CaptureMode::Relaxed || capture.thread == this_thread())?;
        let members = remove_streams(|_, other| other.id == capture.id);
        Error::CaptureInvalidated.unless(!capture.invalidated.load(Relaxed))?;
        let (mut joined, contents) = (FxHashSet::default(), capture.graph.contents());
        Error::RecaptureFailure
            .unless(capture.recapture.as_ref().is_none_or(|again| again.next.load(Relaxed) == contents.nodes.len()))?;
        while let Some(id) = pending.pop() {
            let node = contents.nodes.get(&id).filter(|_| joined.insert(id));
            pending.extend(node.iter().flat_map(|node| &node.dependencies).map(|&(from, _)| from));
        }
        Error::CaptureUnjoined
            .unless(members.iter().flat_map(|(_, end)| &end.dependencies).all(|id| joined.contains(id)))?;
        Ok(capture.graph.clone())
    }

    /// Abandons the capture that the stream began, if any.
    pub fn abandon_capture(&self) {
        remove_streams(|_, capture| capture.origin == self.id);
    }

    pub fn capture_info(&self) -> Result<Option<CaptureInfo>> {
        let streams = STREAMS.lock();
        Error::CaptureImplicit.unless(!streams.iter().any(|(stream, _)| stream.blocks(self)))?;
        Ok(streams.iter().find(|(stream, _)| stream.is(self)).map(|(_, Captured { capture, dependencies })| {
            CaptureInfo {
                id: capture.id,
                graph: capture.graph.id,
                invalidated: capture.invalidated.load(Relaxed),
                dependencies: (dependencies.as_ptr() as u64, dependencies.len() as u64),
            }
        }))
    }

    pub fn update_capture_dependencies(&self, nodes: Vec<Id>, replace: bool) -> Result {
        let updated = self.in_capture(|end| {
            end.capture.graph.contents().check_distinct_nodes(nodes.iter().copied())?;
            end.dependencies.retain(|_| !replace);
            end.depend_on(&nodes);
            Ok(())
        });
        updated?.ok_or(Error::IllegalState)
    }
}
