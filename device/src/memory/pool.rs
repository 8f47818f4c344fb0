//! Stream-ordered allocation. Memory is taken at the call, and given back when the stream reaches the free.

use super::{GRANULE, Kind, Memory, Owner};
use crate::graph::{Action, GraphAllocation};
use crate::schedule::Work;
use crate::{Error, Id, Result, Stream, new_id};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const TOKEN: u64 = u64::from_le_bytes(*b"Softwarp");

#[derive(Clone, Copy, Default)]
pub struct PoolUsage {
    pub used: u64,
    pub most_used: u64,
    /// What a GPU's pool would hold on to. Freed pages are in fact kept or returned as for any other allocation.
    pub reserved: u64,
    pub most_reserved: u64,
    pub release_threshold: u64,
}

pub struct Pool {
    pub id: Id,
    pub kind: Kind,
    pub device: usize,
    /// 0 for none.
    pub limit: u64,
    pub usage: Mutex<PoolUsage>,
}

impl Pool {
    pub fn new(kind: Kind, device: usize, limit: u64) -> Arc<Self> {
        Arc::new(Self { id: new_id(), kind, device, limit, usage: Mutex::default() })
    }

    /// A file that stands for the pool in another process.
    pub fn token(&self) -> Result<File> {
        let file = super::pages::memory_file(0)?;
        file.write_all_at(bytemuck::bytes_of(&[TOKEN, self.id, self.device as u64]), 0)
            .map_err(|_| Error::OutOfMemory)
            .map(|()| file)
    }

    /// The pool's id and device in its own process.
    pub fn read_token(file: &File) -> Result<(Id, usize)> {
        let mut words = [0; 3];
        Error::InvalidValue
            .unless(file.read_exact_at(bytemuck::bytes_of_mut(&mut words), 0).is_ok() && words[0] == TOKEN)?;
        Ok((words[1], words[2] as usize))
    }

    fn charge(&self, size: u64) -> Result {
        let usage = &mut *self.usage.lock();
        let used = usage.used.checked_add(size).filter(|&used| self.limit == 0 || used <= self.limit);
        usage.used = used.ok_or(Error::OutOfMemory)?;
        usage.reserved = usage.reserved.max(usage.used.next_multiple_of(GRANULE));
        (usage.most_used, usage.most_reserved) =
            (usage.most_used.max(usage.used), usage.most_reserved.max(usage.reserved));
        Ok(())
    }

    pub(super) fn refund(&self, size: u64) {
        let mut usage = self.usage.lock();
        usage.used -= size;
        let keep = usage.release_threshold;
        drop(usage);
        self.trim(keep);
    }

    pub fn trim(&self, keep: u64) {
        let mut usage = self.usage.lock();
        usage.reserved = usage.reserved.min(keep).max(usage.used.next_multiple_of(GRANULE));
    }

    fn allocate(self: &Arc<Self>, memory: &Memory, size: u64) -> Result<u64> {
        let address = memory.allocate(size, 1, self.kind, self.device, Owner::Pool(self.clone()))?;
        self.charge(size).map(|()| address).inspect_err(|_| {
            self.usage.lock().used += size;
            memory.remove(address);
        })
    }
}

/// Frees that their streams have not reached. A later allocation on the same stream can take one over.
#[derive(Default)]
pub(super) struct PendingFrees {
    /// By address, a number that tells a free from a later one of the same memory.
    tickets: FxHashMap<u64, Id>,
    /// `(stream, pool, size, address)`.
    reusable: BTreeSet<(Id, Id, u64, u64)>,
    bytes: u64,
}

impl PendingFrees {
    fn remove(&mut self, key: (Id, Id, u64, u64)) {
        self.tickets.remove(&key.3);
        self.reusable.remove(&key);
        self.bytes -= key.2;
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.tickets.contains_key(&address)
    }
}

impl Stream {
    pub fn allocate(&self, pool: &Arc<Pool>, size: u64) -> Result<u64> {
        let (machine, mut address) = (self.context.machine, 0);
        let node = |old: Option<&Action>| {
            let allocation = match old {
                Some(Action::Allocate(old)) if (old.size, old.device) == (size, pool.device) => old.clone(),
                _ => GraphAllocation::new(machine, pool.device, size)?,
            };
            address = allocation.address();
            Ok(Action::Allocate(allocation))
        };
        if self.capture(node)? {
            return Ok(address);
        }
        let mut pending = machine.memory.pending_frees.lock();
        let same_size = (self.id, pool.id, size, 0)..(self.id, pool.id, size, u64::MAX);
        if let Some(&key) = pending.reusable.range(same_size).next() {
            pending.remove(key);
            return Ok(key.3);
        }
        let waiting = pending.bytes;
        drop(pending);
        // A program that runs far ahead of its stream must not hold many times the memory that it needs.
        if waiting > machine.settings.memory / 8 {
            self.synchronize()?;
        }
        pool.allocate(&machine.memory, size).or_else(|error| {
            error.unless(waiting > 0)?;
            machine.drain();
            pool.allocate(&machine.memory, size)
        })
    }

    pub fn free(&self, address: u64) -> Result {
        if self
            .capture(|_| Error::InvalidValue.unless(GraphAllocation::exists(address)).map(|()| Action::Free(address)))?
        {
            return Ok(());
        }
        if let Some(allocation) = GraphAllocation::free(address) {
            self.submit(Work::once(move || drop(allocation)));
            return Ok(());
        }
        let memory = &self.context.machine.memory;
        let allocation = memory.freeable(address).ok_or(Error::InvalidValue)?;
        let pool = match (&allocation.owner, allocation.kind) {
            (Owner::Pool(pool), _) => pool.id,
            (_, Kind::Device) => 0,
            _ => return Err(Error::InvalidValue),
        };
        if self.is_idle() {
            return Error::InvalidValue.unless(memory.remove(address));
        }
        let (key, ticket, mut pending) =
            ((self.id, pool, allocation.size, address), new_id(), memory.pending_frees.lock());
        Error::InvalidValue.unless(!pending.contains(address))?;
        pending.tickets.insert(address, ticket);
        pending.reusable.insert(key);
        pending.bytes += allocation.size;
        drop(pending);
        self.submit(Work::once(move || {
            let mut pending = memory.pending_frees.lock();
            if pending.tickets.get(&address) == Some(&ticket) {
                pending.remove(key);
                memory.remove(address);
            }
        }));
        Ok(())
    }
}
