//! Events.

use crate::prelude::*;
use device::memory::SharedCounters;
use device::{Event, EventKind, Operation};

pub static EVENTS: Handles<Event> = Handles::new(Error::InvalidHandle);

pub fn cuEventCreate(handle: Ptr<u64>, flags: u32) -> Result {
    let timed = flags & CU_EVENT_DISABLE_TIMING == 0;
    ensure(flags < CU_EVENT_INTERPROCESS << 1 && !(timed && flags & CU_EVENT_INTERPROCESS != 0))?;
    handle.write_with(|| {
        let kind = match flags & CU_EVENT_INTERPROCESS {
            0 if timed => EventKind::Timed,
            0 => EventKind::Untimed,
            _ => EventKind::Shared(SharedCounters::new(&machine().memory, None)?),
        };
        let event = Event::new(context()?, kind);
        Ok(EVENTS.insert(event.id, event))
    })
}

pub fn cuEventDestroy(handle: u64) -> Result {
    EVENTS.remove(handle).map(drop)
}

pub fn cuEventRecordWithFlags(event: u64, stream: u64, flags: u32) -> Result {
    ensure(flags <= CU_EVENT_RECORD_EXTERNAL)?;
    let (event, stream) = (EVENTS.get(event)?, current::stream(stream)?);
    Error::InvalidHandle.unless(event.context.id == stream.context.id)?;
    if flags == CU_EVENT_RECORD_EXTERNAL { stream.enqueue(Operation::Record(event)) } else { stream.record(event) }
}

pub fn cuEventRecord(event: u64, stream: u64) -> Result {
    cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT)
}

pub fn cuEventQuery(handle: u64) -> Result {
    EVENTS.get(handle)?.query()
}

pub fn cuEventSynchronize(handle: u64) -> Result {
    EVENTS.get(handle)?.synchronize()
}

pub fn cuEventElapsedTime(milliseconds: Ptr<f32>, start: u64, end: u64) -> Result {
    let (start, end) = (EVENTS.get(start)?, EVENTS.get(end)?);
    start.context.fault().and(Error::InvalidHandle.unless(start.context.id == end.context.id))?;
    milliseconds.write_with(|| start.milliseconds_until(&end))
}

pub fn cuCtxRecordEvent(context: u64, event: u64) -> Result {
    current::context_or_current(context)?.record(&*EVENTS.get(event)?)
}

/// The caller waits, which orders all later work of the context after the event.
pub fn cuCtxWaitEvent(context: u64, event: u64) -> Result {
    current::context_or_current(context).and(EVENTS.get(event))?.synchronize()
}
