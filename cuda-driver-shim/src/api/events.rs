//! Events.

use crate::prelude::*;
use device::{Event, Operation};

pub static EVENTS: Handles<Event> = Handles::new(Error::InvalidHandle);

pub fn cuEventCreate(handle: Ptr<u64>, flags: u32) -> Result {
    let timed = flags & CU_EVENT_DISABLE_TIMING == 0;
    ensure(flags < CU_EVENT_INTERPROCESS << 1 && !(timed && flags & CU_EVENT_INTERPROCESS != 0))?;
    handle.write_with(|| {
        let event = Event::new(context()?, timed);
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
    stream.enqueue(Operation::Record(event))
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
