//! Our own entry points, for Softwarp's other libraries.

use crate::prelude::*;
use crate::process::Library;
use cuda_abi::native::Tasks;
use device::{NativeWork, Operation};

/// Queues tasks on a stream. They are released even if this fails.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpLaunchTasks(stream: u64, tasks: Tasks) -> u32 {
    let mut taken = false;
    let status = cuda_abi::guard::<Library, _>("softwarpLaunchTasks", false, || {
        let stream = current::stream(stream)?;
        taken = true;
        stream.enqueue(Operation::Native(Arc::new(NativeWork { tasks, context: stream.context.clone() })))
    });
    if !taken {
        (tasks.release)(tasks.argument);
    }
    status
}

/// How many tasks can run at once.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpGetThreadCount(count: Ptr<u32>) -> u32 {
    cuda_abi::guard::<Library, Result>("softwarpGetThreadCount", false, || {
        count.write(machine().settings.threads as u32)
    })
}

/// The bytes allocated on the device with this index, which counts hidden devices too. It fails before `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpGetMemoryInUse(index: u64, bytes: Ptr<u64>) -> u32 {
    cuda_abi::guard::<Library, Result>("softwarpGetMemoryInUse", false, || {
        let device = machine().devices.iter().find(|device| device.index as u64 == index);
        bytes.write(device.map_or(0, |device| machine().settings.memory - machine().memory.free_bytes(device.ordinal)))
    })
}
