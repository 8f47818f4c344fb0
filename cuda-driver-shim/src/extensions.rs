//! Our own entry points, for Softwarp's other libraries.

use crate::prelude::*;
use crate::process::Library;
use device::{NativeWork, Operation};

/// Queues `count` tasks on a stream, as [`NativeWork`] describes. `release` runs even if this fails.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpLaunchTasks(
    stream: u64,
    count: u64,
    run: extern "C" fn(u64, u64, u32),
    release: Option<extern "C" fn(u64)>,
    argument: u64,
) -> u32 {
    let work = Arc::new(NativeWork { count, run, release, argument });
    cuda_abi::guard::<Library, _>("softwarpLaunchTasks", false, || {
        current::stream(stream)?.enqueue(Operation::Native(work))
    })
}

/// How many tasks can run at once.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpGetThreadCount(count: Ptr<u32>) -> u32 {
    cuda_abi::guard::<Library, Result>("softwarpGetThreadCount", false, || {
        count.write(machine().settings.threads as u32)
    })
}
