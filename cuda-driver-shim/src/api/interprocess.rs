//! Memory and events shared between processes.

use super::EVENTS;
use crate::prelude::*;
use device::memory::{SharedCounters, SharedHandle};
use device::{Event, EventKind, Id};
use std::collections::BTreeMap;

/// By handle and the life of the context that opened it: the address, and how often it is open.
static OPENED: Mutex<BTreeMap<(SharedHandle, Id), (u64, u32)>> = Mutex::new(BTreeMap::new());

pub fn cuIpcGetMemHandle(handle: Ptr<CUipcMemHandle>, address: u64) -> Result {
    context()?;
    handle.write_with(|| Ok(CUipcMemHandle { reserved: machine().memory.export(address)?.to_bytes() }))
}

pub fn cuIpcOpenMemHandle(address: Ptr<u64>, handle: CUipcMemHandle, flags: u32) -> Result {
    ensure(flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)?;
    let (context, handle, mut opened) = (context()?, SharedHandle::from_bytes(handle.reserved), OPENED.lock());
    address.write_with(|| {
        let (address, count) = match opened.get(&(handle, context.life())) {
            Some(&known) => known,
            None => (machine().memory.import(&handle, context.device, context.id)?, 0),
        };
        opened.insert((handle, context.life()), (address, count + 1));
        Ok(address)
    })
}

pub fn cuIpcCloseMemHandle(address: u64) -> Result {
    let context = context()?;
    context.synchronize()?;
    let mut opened = OPENED.lock();
    let (&key, (_, count)) = opened
        .iter_mut()
        .find(|(key, open)| key.1 == context.life() && open.0 == address)
        .ok_or(Error::InvalidValue)?;
    *count -= 1;
    if *count > 0 {
        return Ok(());
    }
    opened.remove(&key);
    machine().memory.close_import(address)
}

pub fn cuIpcGetEventHandle(handle: Ptr<CUipcEventHandle>, event: u64) -> Result {
    // Callers tell a failure by the zeros.
    handle.write_if_wanted(CUipcEventHandle { reserved: [0; 64] });
    match &EVENTS.get(event)?.kind {
        EventKind::Shared(counters) => handle.write(CUipcEventHandle { reserved: counters.handle()?.to_bytes() }),
        _ => Err(Error::InvalidHandle),
    }
}

pub fn cuIpcOpenEventHandle(event: Ptr<u64>, handle: CUipcEventHandle) -> Result {
    event.write_with(|| {
        let counters = SharedCounters::new(&machine().memory, Some(SharedHandle::from_bytes(handle.reserved)))?;
        let event = Event::new(context()?, EventKind::Shared(counters));
        Ok(EVENTS.insert(event.id, event))
    })
}
