//! Tables of live objects. A stale or foreign handle is in none of them, so it is an error and never a crash.

use device::{Error, Id, Result};
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;

/// Most bad arguments get this error.
pub fn ensure(condition: bool) -> Result {
    Error::InvalidValue.unless(condition)
}

pub struct Handles<T> {
    objects: RwLock<FxHashMap<Id, Arc<T>>>,
    /// What an unknown handle gives.
    error: Error,
}

impl<T> Handles<T> {
    pub const fn new(error: Error) -> Self {
        Self { objects: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)), error }
    }

    pub fn insert(&self, handle: Id, object: impl Into<Arc<T>>) -> Id {
        self.objects.write().insert(handle, object.into());
        handle
    }

    pub fn get(&self, handle: Id) -> Result<Arc<T>> {
        self.with(handle, Arc::clone)
    }

    /// `read` must be brief, and use no table.
    pub fn with<R>(&self, handle: Id, read: impl FnOnce(&Arc<T>) -> R) -> Result<R> {
        self.objects.read().get(&handle).map(read).ok_or(self.error)
    }

    pub fn remove(&self, handle: Id) -> Result<Arc<T>> {
        self.objects.write().remove(&handle).ok_or(self.error)
    }

    /// The objects are dropped outside the lock, since that may run the program's destructors.
    pub fn remove_if(&self, unwanted: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        self.objects.write().extract_if(|_, object| unwanted(object)).map(|(_, object)| object).collect()
    }
}
