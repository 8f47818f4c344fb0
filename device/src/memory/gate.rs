//! What our own code holds while it touches device memory.

use crate::check::OpenMemory;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Readers use the memory, and a writer moves its pages. Either lifts the checker's protection.
#[derive(Default)]
pub struct Gate(RwLock<()>);

impl Gate {
    #[inline]
    pub fn read(&self) -> (RwLockReadGuard<'_, ()>, OpenMemory) {
        (self.0.read(), OpenMemory::new())
    }

    pub fn read_recursive(&self) -> (RwLockReadGuard<'_, ()>, OpenMemory) {
        (self.0.read_recursive(), OpenMemory::new())
    }

    pub fn write(&self) -> (RwLockWriteGuard<'_, ()>, OpenMemory) {
        (self.0.write(), OpenMemory::new())
    }
}
