//! Contexts, primary and created.

use super::{EVENTS, STREAMS, forget_modules, forget_stream_attributes};
use crate::prelude::*;
use crate::private::Storage;
use crate::process::is_exiting;
use device::{Context, Limit};

pub static CONTEXTS: Handles<ContextObject> = Handles::new(Error::InvalidContext);

const API_VERSION: u32 = 3020;
/// Priorities are accepted and reported, but do not change the order of work.
pub const GREATEST_PRIORITY: i32 = -5;

pub struct ContextObject {
    pub context: Arc<Context>,
    pub storage: Storage,
    /// Retains of a primary context, or attachments to another.
    users: Mutex<u32>,
}

impl ContextObject {
    fn register(context: Arc<Context>) -> Arc<Self> {
        let users = Mutex::new(u32::from(!context.is_primary));
        let object = Arc::new(Self { context, storage: Storage::default(), users });
        CONTEXTS.insert(object.context.id, object.clone());
        object
    }

    /// Ends everything that the context owns.
    fn reset(&self) {
        let context = &self.context;
        if is_exiting() || !context.is_active() {
            return;
        }
        context.drain();
        self.storage.clear(context.id);
        STREAMS.remove_if(|stream| stream.context.id == context.id);
        forget_stream_attributes(context.id);
        EVENTS.remove_if(|event| event.context.id == context.id);
        forget_modules(context);
        super::forget_arrays(context.id);
        super::TEXTURES.remove_if(|texture| texture.context.id == context.id);
        context.reset();
    }
}

pub fn primary(ordinal: i32) -> Result<Arc<ContextObject>> {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let (context, _lock) = (current::device(ordinal)?.primary()?, REGISTERING.lock());
    Ok(CONTEXTS.get(context.id).unwrap_or_else(|_| ContextObject::register(context.clone())))
}

fn checked_flags(flags: u32) -> Result<u32> {
    ensure(flags & !CU_CTX_FLAGS_MASK == 0 && (flags & CU_CTX_SCHED_MASK).count_ones() <= 1).map(|()| flags)
}

pub fn cuDevicePrimaryCtxRetain(handle: Ptr<u64>, ordinal: i32) -> Result {
    handle.write_with(|| {
        let object = primary(ordinal)?;
        let mut users = object.users.lock();
        *users += 1;
        object.context.activate();
        Ok(object.context.id)
    })
}

pub fn cuDevicePrimaryCtxRelease(ordinal: i32) -> Result {
    let object = primary(ordinal)?;
    let mut users = object.users.lock();
    *users = users.checked_sub(1).ok_or(Error::InvalidContext)?;
    if *users == 0 {
        object.reset();
    }
    Ok(())
}

pub fn cuDevicePrimaryCtxReset(ordinal: i32) -> Result {
    primary(ordinal).map(|object| object.reset())
}

pub fn cuDevicePrimaryCtxSetFlags(ordinal: i32, flags: u32) -> Result {
    primary(ordinal)?.context.flags.store(checked_flags(flags)?, Relaxed);
    Ok(())
}

pub fn cuDevicePrimaryCtxGetState(ordinal: i32, flags: Ptr<u32>, active: Ptr<i32>) -> Result {
    let object = primary(ordinal)?;
    flags.write::<Error>(object.context.flags.load(Relaxed))?;
    active.write(object.context.is_active().into())
}

pub fn cuCtxCreate_v1(handle: Ptr<u64>, flags: u32, ordinal: i32) -> Result {
    handle.write_with(|| {
        let (flags, device) = (checked_flags(flags)?, current::device(ordinal)?);
        let object = ContextObject::register(Context::new(machine(), device.ordinal));
        object.context.flags.store(flags, Relaxed);
        current::push(object.context.id);
        Ok(object.context.id)
    })
}

pub fn cuCtxCreate_v3(
    handle: Ptr<u64>,
    _: Ptr<CUexecAffinityParam>,
    affinities: i32,
    flags: u32,
    ordinal: i32,
) -> Result {
    Error::UnsupportedExecAffinity.unless(affinities == 0)?;
    cuCtxCreate_v1(handle, flags, ordinal)
}

pub fn cuCtxCreate(handle: Ptr<u64>, parameters: Ptr<CUctxCreateParams>, flags: u32, ordinal: i32) -> Result {
    let parameters = parameters.read().unwrap_or_default();
    Error::NotSupported.unless(parameters.cigParams.is_null())?;
    cuCtxCreate_v3(handle, parameters.execAffinityParams, parameters.numExecAffinityParams, flags, ordinal)
}

pub fn cuCtxDestroy(handle: u64) -> Result {
    ensure(handle != 0)?;
    let object = CONTEXTS.get(handle)?;
    Error::InvalidContext.unless(!object.context.is_primary)?;
    object.reset();
    if current::handle() == handle {
        current::pop();
    }
    CONTEXTS.remove(handle).map(drop)
}

pub fn cuCtxAttach(handle: Ptr<u64>, flags: u32) -> Result {
    ensure(flags == 0)?;
    handle.write_with(|| {
        CONTEXTS.get(context()?.id).inspect(|object| *object.users.lock() += 1).map(|_| current::handle())
    })
}

pub fn cuCtxDetach(handle: u64) -> Result {
    let object = CONTEXTS.get(handle)?;
    let mut users = object.users.lock();
    *users = users.saturating_sub(1);
    if *users == 0 { cuCtxDestroy(handle) } else { Ok(()) }
}

pub fn cuCtxPushCurrent(handle: u64) -> Result {
    ensure(handle != 0)?;
    CONTEXTS.with(handle, |_| current::push(handle))
}

pub fn cuCtxPopCurrent(handle: Ptr<u64>) -> Result {
    Error::InvalidContext.unless(current::handle() != 0)?;
    handle.write_if_wanted(current::pop());
    Ok(())
}

pub fn cuCtxSetCurrent(handle: u64) -> Result {
    if handle == 0 {
        current::pop();
        return Ok(());
    }
    CONTEXTS.with(handle, |_| current::replace(handle))
}

pub fn cuCtxGetCurrent(handle: Ptr<u64>) -> Result {
    handle.write(current::handle())
}

pub fn cuCtxGetDevice(ordinal: Ptr<i32>, handle: u64) -> Result {
    ordinal.write(current::any_context(handle)?.device as i32)
}

pub fn cuCtxGetDevice_v1(ordinal: Ptr<i32>) -> Result {
    cuCtxGetDevice(ordinal, 0)
}

pub fn cuCtxGetId(handle: u64, id: Ptr<u64>) -> Result {
    let context = current::any_context(handle)?;
    Error::ContextIsDestroyed.unless(context.is_active())?;
    id.write(match super::green_or_current(handle) {
        0 => context.life(),
        green => green,
    })
}

/// The runtime calls this to learn whether it must retain the primary context again.
pub fn cuCtxGetApiVersion(handle: u64, version: Ptr<u32>) -> Result {
    Error::InvalidContext.unless(current::any_context(handle)?.is_active())?;
    version.write(API_VERSION)
}

pub fn cuCtxGetFlags(flags: Ptr<u32>) -> Result {
    flags.write(current::any_context(0)?.flags.load(Relaxed) | CU_CTX_MAP_HOST)
}

pub fn cuCtxSetFlags(flags: u32) -> Result {
    context()?.flags.store(checked_flags(flags)?, Relaxed);
    Ok(())
}

pub fn cuCtxSynchronize(handle: u64) -> Result {
    let context = current::any_context(handle)?;
    Error::ContextIsDestroyed.unless(context.is_active())?;
    context.synchronize()
}

pub fn cuCtxSynchronize_v1() -> Result {
    cuCtxSynchronize(0)
}

pub fn cuCtxSetLimit(which: u32, value: u64) -> Result {
    context()?.set_limit(Limit::numbered(which)?, value)
}

pub fn cuCtxGetLimit(value: Ptr<u64>, which: u32) -> Result {
    value.write(context()?.limit(Limit::numbered(which)?))
}

pub fn cuCtxGetCacheConfig(preference: Ptr<u32>) -> Result {
    preference.write(context()?.cache_preference.load(Relaxed))
}

pub fn cuCtxSetCacheConfig(preference: u32) -> Result {
    ensure(preference <= CU_FUNC_CACHE_PREFER_EQUAL)?;
    context().map(|context| context.cache_preference.store(preference, Relaxed))
}

/// The bank size is fixed, as on every GPU since compute capability 5.0.
pub fn cuCtxGetSharedMemConfig(size: Ptr<u32>) -> Result {
    context()?;
    size.write(CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE)
}

pub fn cuCtxSetSharedMemConfig(size: u32) -> Result {
    context().and(ensure(size <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE))
}

pub fn cuCtxGetStreamPriorityRange(least: Ptr<i32>, greatest: Ptr<i32>) -> Result {
    least.write_if_wanted(0);
    greatest.write_if_wanted(GREATEST_PRIORITY);
    context().map(drop)
}

/// Nothing persists in a CPU's caches, so there is nothing to reset.
pub fn cuCtxResetPersistingL2Cache() -> Result {
    context().map(drop)
}

pub fn cuCtxGetExecAffinity(affinity: Ptr<CUexecAffinityParam>, kind: u32) -> Result {
    context().and(Error::UnsupportedExecAffinity.unless(kind == CU_EXEC_AFFINITY_TYPE_SM_COUNT))?;
    let smCount = CUexecAffinitySmCount { val: machine().multiprocessors };
    affinity.write(CUexecAffinityParam { kind, param: CUexecAffinityParam_param { smCount } })
}

pub fn cuCtxEnablePeerAccess(peer: u64, flags: u32) -> Result {
    ensure(flags == 0)?;
    context()?.set_peer_access(&CONTEXTS.get(peer)?.context, true)
}

pub fn cuCtxDisablePeerAccess(peer: u64) -> Result {
    context()?.set_peer_access(&CONTEXTS.get(peer)?.context, false)
}
