//! Streams, and the host functions and memory operations that they take.

use super::{EVENTS, GREATEST_PRIORITY};
use crate::prelude::*;
use device::{Context, HostFunction, Id, Operation, Stream, StreamKind, ValueOperation, WaitCondition};
use std::collections::BTreeMap;

pub static STREAMS: Handles<Stream> = Handles::new(Error::InvalidHandle);

/// Hints, by stream, context and attribute. They are only stored for the program to read back.
static ATTRIBUTES: Mutex<BTreeMap<(Id, Id, u32), CUlaunchAttributeValue>> = Mutex::new(BTreeMap::new());

const STREAM_ATTRIBUTES: [u32; 5] = [
    CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
    CU_LAUNCH_ATTRIBUTE_PRIORITY,
    CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
    CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
];

pub fn forget_stream_attributes(context: Id) {
    ATTRIBUTES.lock().retain(|key, _| key.1 != context);
}

pub fn cuStreamCreate(handle: Ptr<u64>, flags: u32) -> Result {
    ensure(flags <= CU_STREAM_NON_BLOCKING)?;
    handle.write_with(|| {
        let stream = Stream::new(context()?, if flags == 0 { StreamKind::Blocking } else { StreamKind::NonBlocking });
        Ok(super::adopt_stream(STREAMS.insert(stream.id, stream)))
    })
}

pub fn cuStreamCreateWithPriority(handle: Ptr<u64>, flags: u32, priority: i32) -> Result {
    cuStreamCreate(handle, flags)?;
    cuStreamSetAttribute(
        handle.read()?,
        CU_LAUNCH_ATTRIBUTE_PRIORITY,
        Ptr::to(&mut CUlaunchAttributeValue { priority }),
    )
}

/// Its queued work still runs.
pub fn cuStreamDestroy(handle: u64) -> Result {
    let (was_green, stream) = (super::disown_stream(handle), STREAMS.remove(handle));
    let Ok(stream) = stream else { return Error::InvalidHandle.unless(was_green) };
    stream.abandon_capture();
    let mut attributes = ATTRIBUTES.lock();
    STREAM_ATTRIBUTES.iter().for_each(|&attribute| _ = attributes.remove(&(handle, stream.context.id, attribute)));
    Ok(())
}

fn attribute_key(handle: u64, attribute: u32) -> Result<(Id, Id, u32)> {
    let stream = current::stream(handle)?;
    ensure(STREAM_ATTRIBUTES.contains(&attribute)).map(|()| (stream.id, stream.context.id, attribute))
}

pub fn cuStreamSetAttribute(handle: u64, attribute: u32, value: Ptr<CUlaunchAttributeValue>) -> Result {
    let (key, mut value) = (attribute_key(handle, attribute)?, value.read()?);
    if attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY {
        value.priority = value.priority().clamp(GREATEST_PRIORITY, 0);
    }
    ATTRIBUTES.lock().insert(key, value);
    Ok(())
}

fn attribute(handle: u64, attribute: u32) -> Result<CUlaunchAttributeValue> {
    let key = attribute_key(handle, attribute)?;
    Ok(ATTRIBUTES.lock().get(&key).copied().unwrap_or_default())
}

pub fn cuStreamGetAttribute(handle: u64, which: u32, value: Ptr<CUlaunchAttributeValue>) -> Result {
    value.write(attribute(handle, which)?)
}

pub fn cuStreamCopyAttributes(destination: u64, source: u64) -> Result {
    let copy = |which| cuStreamSetAttribute(destination, which, Ptr::to(&mut attribute(source, which)?));
    STREAM_ATTRIBUTES.into_iter().try_for_each(copy)
}

pub fn cuStreamGetPriority(handle: u64, priority: Ptr<i32>) -> Result {
    priority.write(attribute(handle, CU_LAUNCH_ATTRIBUTE_PRIORITY)?.priority())
}

pub fn cuStreamGetFlags(handle: u64, flags: Ptr<u32>) -> Result {
    flags.write((current::stream(handle)?.kind == StreamKind::NonBlocking).into())
}

pub fn cuStreamGetId(handle: u64, id: Ptr<u64>) -> Result {
    id.write(current::stream(handle)?.id)
}

pub fn cuStreamGetDevice(handle: u64, ordinal: Ptr<i32>) -> Result {
    ordinal.write(current::stream(handle)?.context.device as i32)
}

pub fn cuStreamGetCtx_v1(handle: u64, context: Ptr<u64>) -> Result {
    context.write(current::stream(handle)?.context.id)
}

pub fn cuStreamGetCtx(handle: u64, context: Ptr<u64>, green_context: Ptr<u64>) -> Result {
    green_context.write_if_wanted(super::green_context_of(handle)?);
    cuStreamGetCtx_v1(handle, context)
}

pub fn cuStreamGetGreenCtx(handle: u64, green_context: Ptr<u64>) -> Result {
    green_context.write(super::green_context_of(handle)?)
}

pub fn cuStreamQuery(handle: u64) -> Result {
    current::stream(handle)?.query()
}

pub fn cuStreamSynchronize(handle: u64) -> Result {
    // A kernel that has faulted may have printed first.
    let flush = |_: &Error| current::any_context(0).map_or((), |context| context.flush_output());
    current::stream(handle).inspect_err(flush)?.synchronize()
}

pub fn cuStreamWaitEvent(handle: u64, event: u64, flags: u32) -> Result {
    ensure(flags <= CU_EVENT_WAIT_EXTERNAL)?;
    let (stream, event) = (current::stream(handle)?, EVENTS.get(event)?);
    if flags == CU_EVENT_WAIT_EXTERNAL { stream.enqueue(Operation::Wait(event)) } else { stream.wait(event) }
}

pub fn cuStreamAddCallback(
    stream: u64,
    function: Option<extern "C" fn(u64, u32, u64)>,
    argument: u64,
    flags: u32,
) -> Result {
    let function = function.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
    let queue = current::stream(stream)?;
    queue.refuse_capture()?;
    queue.enqueue(Operation::Host(HostFunction::Callback { function, stream, argument }))
}

pub fn host_operation(function: Option<extern "C" fn(u64)>, argument: u64) -> Result<Operation> {
    Ok(Operation::Host(HostFunction::Plain(function.ok_or(Error::InvalidValue)?, argument)))
}

pub fn cuLaunchHostFunc_v1(stream: u64, function: Option<extern "C" fn(u64)>, argument: u64) -> Result {
    current::stream(stream)?.enqueue(host_operation(function, argument)?)
}

pub fn cuLaunchHostFunc(stream: u64, function: Option<extern "C" fn(u64)>, argument: u64, mode: u32) -> Result {
    ensure(mode <= CU_HOST_TASK_SPINWAIT)?;
    cuLaunchHostFunc_v1(stream, function, argument)
}

/// In the order of their flag values.
pub const WAIT_CONDITIONS: [WaitCondition; 4] =
    [WaitCondition::AtLeast, WaitCondition::Equal, WaitCondition::AnyBitSet, WaitCondition::AnyBitClearInBoth];

/// Barriers and flushes give `None`: every operation here is already ordered.
fn value_operation(
    context: &Context,
    kind: u32,
    address: u64,
    value: u64,
    flags: u32,
) -> Result<Option<ValueOperation>> {
    let wait = match kind {
        CU_STREAM_MEM_OP_WAIT_VALUE_32 | CU_STREAM_MEM_OP_WAIT_VALUE_64 => {
            Some(*WAIT_CONDITIONS.get((flags & !CU_STREAM_WAIT_VALUE_FLUSH) as usize).ok_or(Error::InvalidValue)?)
        }
        CU_STREAM_MEM_OP_WRITE_VALUE_32 | CU_STREAM_MEM_OP_WRITE_VALUE_64 if flags <= 1 => None,
        CU_STREAM_MEM_OP_BARRIER | CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES => return Ok(None),
        _ => return Err(Error::InvalidValue),
    };
    let wide = matches!(kind, CU_STREAM_MEM_OP_WAIT_VALUE_64 | CU_STREAM_MEM_OP_WRITE_VALUE_64);
    ValueOperation::new(context, address, value, wide, wait).map(Some)
}

pub fn batch_operation(
    context: &Context,
    batch: Ptr<CUstreamBatchMemOpParams>,
    count: u32,
    flags: u32,
) -> Result<Operation> {
    ensure(flags == 0 && count < 256)?;
    let convert = |entry: &CUstreamBatchMemOpParams| {
        let wait = entry.waitValue();
        value_operation(context, wait.operation, wait.address, wait.variant.value64(), wait.flags).transpose()
    };
    let batch = batch.slice(count)?;
    let description = batch.iter().map(CUstreamBatchMemOpParams::pad).collect();
    Ok(Operation::Values(batch.iter().filter_map(convert).collect::<Result<_>>()?, description))
}

pub fn cuStreamBatchMemOp(handle: u64, count: u32, batch: Ptr<CUstreamBatchMemOpParams>, flags: u32) -> Result {
    let stream = current::stream(handle)?;
    stream.enqueue(batch_operation(&stream.context, batch, count, flags)?)
}

fn enqueue_value(handle: u64, operation: u32, address: u64, value: u64, flags: u32) -> Result {
    let mut entry = CUstreamBatchMemOpParams::default();
    entry.waitValue =
        CUstreamMemOpWaitValueParams { operation, address, variant: cuda_abi::resized(value), flags, alias: 0 };
    cuStreamBatchMemOp(handle, 1, Ptr::to(&mut entry), 0)
}

pub fn cuStreamWaitValue32(stream: u64, address: u64, value: u32, flags: u32) -> Result {
    enqueue_value(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value.into(), flags)
}

pub fn cuStreamWaitValue64(stream: u64, address: u64, value: u64, flags: u32) -> Result {
    enqueue_value(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags)
}

pub fn cuStreamWriteValue32(stream: u64, address: u64, value: u32, flags: u32) -> Result {
    enqueue_value(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value.into(), flags)
}

pub fn cuStreamWriteValue64(stream: u64, address: u64, value: u64, flags: u32) -> Result {
    enqueue_value(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags)
}
