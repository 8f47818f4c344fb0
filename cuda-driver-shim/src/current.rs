//! What a call means by "the" context and stream.
//!
//! The thread-locals have no destructors, because calls arrive after those have run.

use crate::api::{CONTEXTS, STREAMS};
use crate::prelude::*;
use device::{Context, Device, Id, Machine, Stream, StreamKind};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

thread_local! {
    static TOP: Cell<Id> = const { Cell::new(0) };
    static BELOW: ManuallyDrop<RefCell<Vec<Id>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static OWN_STREAM: Cell<Id> = const { Cell::new(0) };
}

pub fn machine() -> &'static Machine {
    Machine::get().expect("only calls after cuInit are admitted")
}

pub fn device(ordinal: i32) -> Result<&'static Device> {
    machine().device(ordinal)
}

/// The current context's handle, or 0.
pub fn handle() -> Id {
    TOP.get()
}

pub fn replace(handle: Id) {
    TOP.set(handle);
}

pub fn push(handle: Id) {
    match TOP.replace(handle) {
        0 => {}
        previous => BELOW.with(|below| below.borrow_mut().push(previous)),
    }
}

pub fn pop() -> Id {
    TOP.replace(BELOW.with(|below| {
        let mut below = below.borrow_mut();
        let next = below.pop();
        below.shrink_to_fit();
        next.unwrap_or(0)
    }))
}

/// The context with this handle, or for 0 the current one, even if it is inactive or has faulted.
pub fn any_context(handle: Id) -> Result<Arc<Context>> {
    let get = |handle| CONTEXTS.with(handle, |object| object.context.clone());
    match (handle, TOP.get()) {
        (0, 0) => Err(Error::InvalidContext),
        (0, current) => get(current).map_err(|_| Error::ContextIsDestroyed),
        _ => get(handle),
    }
}

/// Like [`any_context`], but ready for work.
pub fn context_or_current(handle: Id) -> Result<Arc<Context>> {
    any_context(handle).and_then(|context| context.check().map(|()| context))
}

pub fn context() -> Result<Arc<Context>> {
    context_or_current(0)
}

/// A stream whose context is ready for work.
pub fn stream(handle: u64) -> Result<Stream> {
    match handle {
        0 if cuda_abi::per_thread_default_stream() => stream(PER_THREAD_STREAM),
        0 | LEGACY_STREAM => Ok(Stream::new(context()?, StreamKind::Legacy)),
        PER_THREAD_STREAM => {
            if OWN_STREAM.get() == 0 {
                OWN_STREAM.set(device::new_id());
            }
            Ok(Stream { id: OWN_STREAM.get(), context: context()?, kind: StreamKind::Blocking })
        }
        _ => STREAMS
            .with(handle, |stream| Stream::clone(stream))
            .map_err(|_| crate::api::unknown_stream(handle))
            .and_then(|stream| stream.context.check().map(|()| stream)),
    }
}
