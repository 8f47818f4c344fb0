//! Green contexts. One is a second handle of its device's primary context, with a share of the multiprocessors on
//! record. As with priorities, the share does not change how workers are divided.

use super::*;
use crate::prelude::*;
use device::{Id, new_id};
use std::collections::BTreeMap;

const MIN_PARTITION: u32 = 2;
const WORK_QUEUES: u32 = 8;

/// A device and a number of its multiprocessors.
type Share = (i32, u32);

static DESCRIPTORS: Handles<Share> = Handles::new(Error::InvalidValue);
static GREEN: Handles<Share> = Handles::new(Error::InvalidContext);
/// The green context of each stream that has one, or 0 once that is destroyed.
static OWNERS: Mutex<BTreeMap<Id, Id>> = Mutex::new(BTreeMap::new());

/// The private bytes hold the device, and whether the resource came from a split.
fn multiprocessors((ordinal, smCount): Share, split: bool) -> CUdevResource {
    let sm = CUdevSmResource {
        smCount,
        minSmPartitionSize: MIN_PARTITION,
        smCoscheduledAlignment: MIN_PARTITION,
        ..Default::default()
    };
    let _internal_padding =
        cuda_abi::resized::<_, CUdevResource>([0, ordinal as u32 | u32::from(split) << 8])._internal_padding;
    let kind = if smCount == 0 { CU_DEV_RESOURCE_TYPE_INVALID } else { CU_DEV_RESOURCE_TYPE_SM };
    CUdevResource { kind, _internal_padding, variant: cuda_abi::resized(sm), nextResource: Ptr::NULL }
}

fn splittable(resource: Ptr<CUdevResource>) -> Result<Share> {
    let resource = resource.read()?;
    Error::InvalidResourceType.unless(resource.kind == CU_DEV_RESOURCE_TYPE_SM)?;
    Error::InvalidResourceConfiguration.unless(resource._internal_padding[1] == 0)?;
    Ok((resource._internal_padding[0].into(), resource.variant.sm().smCount))
}

fn describe_share(resource: Ptr<CUdevResource>, share: Share, kind: u32) -> Result {
    let queues = CUdevWorkqueueConfigResource { device: share.0, wqConcurrencyLimit: WORK_QUEUES, sharingScope: 0 };
    let whole = multiprocessors(share, false);
    resource.write(match kind {
        CU_DEV_RESOURCE_TYPE_SM => whole,
        CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG => CUdevResource { kind, variant: cuda_abi::resized(queues), ..whole },
        CU_DEV_RESOURCE_TYPE_WORKQUEUE => CUdevResource { kind, variant: Default::default(), ..whole },
        _ => return Err(Error::InvalidResourceType),
    })
}

pub fn cuDeviceGetDevResource(ordinal: i32, resource: Ptr<CUdevResource>, kind: u32) -> Result {
    current::device(ordinal)?;
    describe_share(resource, (ordinal, machine().multiprocessors), kind)
}

pub fn cuGreenCtxGetDevResource(handle: u64, resource: Ptr<CUdevResource>, kind: u32) -> Result {
    describe_share(resource, *GREEN.get(handle)?, kind)
}

pub fn cuCtxGetDevResource(handle: u64, resource: Ptr<CUdevResource>, kind: u32) -> Result {
    match green_or_current(handle) {
        0 => cuDeviceGetDevResource(current::any_context(handle)?.device as i32, resource, kind),
        green => cuGreenCtxGetDevResource(green, resource, kind),
    }
}

pub fn cuStreamGetDevResource(stream: u64, resource: Ptr<CUdevResource>, kind: u32) -> Result {
    match green_context_of(stream)? {
        0 => cuDeviceGetDevResource(current::stream(stream)?.context.device as i32, resource, kind),
        green => cuGreenCtxGetDevResource(green, resource, kind),
    }
}

pub fn cuDevSmResourceSplitByCount(
    groups: Ptr<CUdevResource>,
    count: Ptr<u32>,
    input: Ptr<CUdevResource>,
    remainder: Ptr<CUdevResource>,
    flags: u32,
    least: u32,
) -> Result {
    let (ordinal, total) = splittable(input)?;
    ensure(least <= total && flags < CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE << 1)?;
    let size = least.max(1).next_multiple_of(if flags & 1 == 0 { MIN_PARTITION } else { 1 }).min(total).max(1);
    let made = (total / size).min(if groups.is_null() { u32::MAX } else { count.read()? });
    groups.write_all_if_wanted((0..made).map(|_| multiprocessors((ordinal, size), true)));
    remainder.write_if_wanted(multiprocessors((ordinal, total - made * size), true));
    count.write(made)
}

pub fn cuDevSmResourceSplit(
    groups: Ptr<CUdevResource>,
    count: u32,
    input: Ptr<CUdevResource>,
    remainder: Ptr<CUdevResource>,
    flags: u32,
    parameters: Ptr<CU_DEV_SM_RESOURCE_GROUP_PARAMS>,
) -> Result {
    let ((ordinal, mut left), mut wanted) = (splittable(input)?, parameters.slice(count)?.to_vec());
    ensure(flags == 0 && count > 0)?;
    for group in &mut wanted {
        group.coscheduledSmCount = group.coscheduledSmCount.max(MIN_PARTITION);
        // A count of 0 asks for all that is left.
        if group.smCount == 0 {
            group.smCount = left - left % group.coscheduledSmCount;
        }
        let valid = group.smCount.is_multiple_of(group.coscheduledSmCount) && (group.smCount > 0 || groups.is_null());
        left = left.checked_sub(group.smCount).filter(|_| valid).ok_or(Error::InvalidResourceConfiguration)?;
    }
    groups.write_all_if_wanted(wanted.iter().map(|group| multiprocessors((ordinal, group.smCount), true)));
    remainder.write_if_wanted(multiprocessors((ordinal, left), true));
    parameters.write_all_if_wanted(wanted);
    Ok(())
}

pub fn cuDevResourceGenerateDesc(handle: Ptr<u64>, resources: Ptr<CUdevResource>, count: u32) -> Result {
    let resources = resources.slice(count)?;
    let ordinal = resources.first().ok_or(Error::InvalidValue)?._internal_padding[0];
    let mut total = 0u32;
    for resource in resources {
        Error::InvalidResourceConfiguration.unless(resource._internal_padding[0] == ordinal)?;
        match resource.kind {
            CU_DEV_RESOURCE_TYPE_SM => total = total.saturating_add(resource.variant.sm().smCount),
            CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG | CU_DEV_RESOURCE_TYPE_WORKQUEUE => {}
            _ => return Err(Error::InvalidResourceType),
        }
    }
    Error::InvalidResourceConfiguration.unless(total <= machine().multiprocessors)?;
    let share = (ordinal.into(), if total == 0 { machine().multiprocessors } else { total });
    handle.write_with(|| Ok(DESCRIPTORS.insert(new_id(), share)))
}

pub fn cuGreenCtxCreate(handle: Ptr<u64>, descriptor: u64, ordinal: i32, flags: u32) -> Result {
    let (object, share) = (primary(ordinal)?, DESCRIPTORS.get(descriptor)?);
    ensure(share.0 == ordinal && flags <= CU_GREEN_CTX_DEFAULT_STREAM)?;
    handle.write_with(|| {
        cuDevicePrimaryCtxRetain(Ptr::to(&mut 0), ordinal)?;
        Ok(GREEN.insert(CONTEXTS.insert(new_id(), object), share))
    })
}

pub fn cuGreenCtxDestroy(handle: u64) -> Result {
    let share = GREEN.remove(handle)?;
    for (&stream, owner) in OWNERS.lock().iter_mut().filter(|(_, owner)| **owner == handle) {
        *owner = 0;
        STREAMS.remove(stream).iter().for_each(|stream| stream.abandon_capture());
    }
    CONTEXTS.remove(handle).and(cuDevicePrimaryCtxRelease(share.0))
}

pub fn cuCtxFromGreenCtx(context: Ptr<u64>, handle: u64) -> Result {
    GREEN.get(handle).and_then(|_| context.write(handle))
}

pub fn cuGreenCtxGetId(handle: u64, id: Ptr<u64>) -> Result {
    cuCtxFromGreenCtx(id, if handle == 0 { current::handle() } else { handle })
}

pub fn cuGreenCtxRecordEvent(handle: u64, event: u64) -> Result {
    GREEN.get(handle).and_then(|_| cuCtxRecordEvent(handle, event))
}

pub fn cuGreenCtxWaitEvent(handle: u64, event: u64) -> Result {
    GREEN.get(handle).and_then(|_| cuCtxWaitEvent(handle, event))
}

pub fn cuGreenCtxStreamCreate(stream: Ptr<u64>, handle: u64, flags: u32, priority: i32) -> Result {
    GREEN.get(handle).and(ensure(flags == CU_STREAM_NON_BLOCKING))?;
    current::push(handle);
    let created = cuStreamCreateWithPriority(stream, flags, priority);
    current::pop();
    created
}

/// The context with this handle, or for 0 the current one, if it is green. Otherwise 0.
pub fn green_or_current(handle: u64) -> Id {
    let handle = if handle == 0 { current::handle() } else { handle };
    GREEN.with(handle, |_| handle).unwrap_or(0)
}

/// Notes a new stream as the current context's, if that is green.
pub fn adopt_stream(stream: Id) -> Id {
    let green = green_or_current(0);
    if green != 0 {
        OWNERS.lock().insert(stream, green);
    }
    stream
}

/// Whether the stream was a green context's.
pub fn disown_stream(stream: Id) -> bool {
    OWNERS.lock().remove(&stream).is_some()
}

/// The error for a handle that is no stream's.
pub fn unknown_stream(stream: Id) -> Error {
    if OWNERS.lock().get(&stream) == Some(&0) { Error::StreamDetached } else { Error::InvalidHandle }
}

pub fn green_context_of(stream: u64) -> Result<Id> {
    current::stream(stream)?;
    Ok(if stream <= current::PER_THREAD_STREAM {
        green_or_current(0)
    } else {
        OWNERS.lock().get(&stream).copied().unwrap_or(0)
    })
}
