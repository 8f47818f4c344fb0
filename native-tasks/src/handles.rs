//! A table of live objects. A stale or foreign handle is not in it, so it is an error and never a crash.

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct Handles<T>(RwLock<(u64, FxHashMap<u64, T>)>);

impl<T: Clone> Handles<T> {
    /// Handles count up from `first`, and are never used again.
    pub const fn starting_at(first: u64) -> Self {
        Self(RwLock::new((first, FxHashMap::with_hasher(FxBuildHasher))))
    }

    pub fn insert(&self, object: T) -> u64 {
        let (next, objects) = &mut *self.0.write();
        objects.insert(*next, object);
        std::mem::replace(next, *next + 1)
    }

    pub fn get(&self, handle: u64) -> Option<T> {
        self.0.read().1.get(&handle).cloned()
    }

    pub fn update(&self, handle: u64, change: impl FnOnce(&mut T)) -> Option<()> {
        self.0.write().1.get_mut(&handle).map(change)
    }

    pub fn remove(&self, handle: u64) -> Option<T> {
        self.0.write().1.remove(&handle)
    }
}
