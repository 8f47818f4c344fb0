//! Parallel work in native code, with which our other libraries compute in stream order.

use crate::schedule::Pieces;
use std::ops::Range;

pub struct NativeWork {
    pub count: u64,
    /// `run(argument, task, slot)`. No two tasks run in one slot at once, and slots count from 0 to the thread count.
    pub run: extern "C" fn(u64, u64, u32),
    /// Runs once, when the work can run no more. It must not call the driver.
    pub release: Option<extern "C" fn(u64)>,
    pub argument: u64,
}

impl Pieces for NativeWork {
    fn count(&self) -> u64 {
        self.count
    }

    fn run(&self, pieces: Range<u64>, slot: u32) {
        pieces.for_each(|piece| (self.run)(self.argument, piece, slot));
    }
}

impl Drop for NativeWork {
    fn drop(&mut self) {
        self.release.inspect(|release| release(self.argument));
    }
}
