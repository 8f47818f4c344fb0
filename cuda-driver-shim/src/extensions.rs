//! Our own entry points, for Softwarp's other libraries.

use crate::prelude::*;
use crate::process::Library;
use cuda_abi::native::{Tasks, Workers};
use device::NativeWork;

/// Queues tasks on a stream. They are released even if this fails.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpLaunchTasks(stream: u64, tasks: Tasks) -> u32 {
    let mut taken = false;
    let status = cuda_abi::guard::<Library, _>("softwarpLaunchTasks", false, || {
        let stream = current::stream(stream)?;
        taken = true;
        NativeWork { tasks, context: stream.context.clone() }.submit(&stream)
    });
    if !taken {
        (tasks.release)(tasks.argument);
    }
    status
}

#[unsafe(no_mangle)]
pub extern "C" fn softwarpDescribeWorkers(workers: Ptr<Workers>) -> u32 {
    cuda_abi::guard::<Library, Result>("softwarpDescribeWorkers", false, || workers.write(machine().native_workers()))
}

/// The bytes allocated on the device with this index, which counts hidden devices too. It fails before `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn softwarpGetMemoryInUse(index: u64, bytes: Ptr<u64>) -> u32 {
    cuda_abi::guard::<Library, Result>("softwarpGetMemoryInUse", false, || {
        let device = machine().devices.iter().find(|device| device.index as u64 == index);
        bytes.write(device.map_or(0, |device| machine().settings.memory - machine().memory.free_bytes(device.ordinal)))
    })
}
