//! Values that runtimes attach to a context, each under a key of its own.

use super::guard;
use crate::api::CONTEXTS;
use crate::prelude::*;
use parking_lot::RwLock;

type Destructor = Option<extern "C" fn(u64, u64, u64)>;

/// `(key, value, destructor)`.
#[derive(Default)]
pub struct Storage(RwLock<Vec<(u64, u64, Destructor)>>);

impl Storage {
    /// A runtime learns of a reset only through this. Its destructor calls the driver, so no lock is held.
    pub fn clear(&self, context: u64) {
        let entries = self.0.read().clone();
        for (key, value, destructor) in entries {
            destructor.inspect(|destructor| destructor(context, key, value));
        }
        self.0.write().clear();
    }
}

fn with_storage<T>(context: u64, work: impl FnOnce(&Storage) -> T) -> Result<T> {
    CONTEXTS.with(if context == 0 { current::handle() } else { context }, |object| work(&object.storage))
}

pub extern "C" fn put(context: u64, key: u64, value: u64, destructor: Destructor) -> u32 {
    remove(context, key);
    guard("storage put", || with_storage(context, |storage| storage.0.write().push((key, value, destructor))))
}

pub extern "C" fn remove(context: u64, key: u64) -> u32 {
    guard("storage remove", || with_storage(context, |storage| storage.0.write().retain(|entry| entry.0 != key)))
}

pub extern "C" fn get(value: Ptr<u64>, context: u64, key: u64) -> u32 {
    let find = |storage: &Storage| storage.0.read().iter().find(|entry| entry.0 == key).map(|entry| entry.1);
    guard("storage get", || value.write(with_storage(context, find)?.ok_or(Error::InvalidHandle)?))
}
