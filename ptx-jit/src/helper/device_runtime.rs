//! The device runtime of dynamic parallelism, whose functions the kernel's [`crate::Host`] provides.

use super::{HelperCall, Outcome};
use crate::ir::Space;
use crate::runtime::BlockMemory;

/// Each function with its parameters: `4` and `8` are scalars of that size, and `d` is a `dim3`. Its result
/// takes 8 bytes if the parameters end in `*`, and otherwise 4.
const FUNCTIONS: &[(&str, &str)] = &[
    ("DeviceGetAttribute", "844"),
    ("DeviceGetCacheConfig", "8"),
    ("DeviceGetLimit", "84"),
    ("DeviceGetSharedMemConfig", "8"),
    ("EventCreateWithFlags", "84"),
    ("EventDestroy", "8"),
    ("EventRecord", "88"),
    ("EventRecordWithFlags", "884"),
    ("Free", "8"),
    ("GetDevice", "8"),
    ("GetDeviceCount", "8"),
    ("GetErrorName", "4*"),
    ("GetErrorString", "4*"),
    ("GetLastError", ""),
    ("GetParameterBuffer", "88*"),
    ("GetParameterBufferV2", "8dd4*"),
    ("LaunchDevice", "88dd48"),
    ("LaunchDeviceV2", "88"),
    ("Malloc", "88"),
    ("Memcpy2DAsync", "88888848"),
    ("MemcpyAsync", "88848"),
    ("Memset2DAsync", "884888"),
    ("MemsetAsync", "8488"),
    ("OccupancyMaxActiveBlocksPerMultiprocessor", "8848"),
    ("OccupancyMaxActiveBlocksPerMultiprocessorWithFlags", "88484"),
    ("PeekAtLastError", ""),
    ("RuntimeGetVersion", "8"),
    ("StreamCreateWithFlags", "84"),
    ("StreamDestroy", "8"),
    ("StreamWaitEvent", "884"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct RuntimeFunction(u8);

/// One thread's call of the device runtime.
pub struct RuntimeCall<'a> {
    /// Without its prefix: `LaunchDeviceV2`.
    pub function: &'static str,
    /// One for each scalar, and three for a `dim3`.
    pub arguments: &'a [u64],
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Stores a result as the thread could. False if it could not.
    pub store: &'a mut dyn FnMut(u64, &[u8]) -> bool,
}

impl RuntimeFunction {
    pub fn named(symbol: &str) -> Option<Self> {
        let name = symbol.strip_prefix("__cudaCDP2")?.trim_end_matches("_ptsz");
        FUNCTIONS.iter().position(|function| function.0 == name).map(|index| Self(index as u8))
    }

    /// For each parameter, the offset and size of its scalars.
    pub fn parameters(self) -> impl Iterator<Item = &'static [(u32, u32)]> {
        FUNCTIONS[self.0 as usize].1.bytes().filter_map(|code| match code {
            b'4' => Some(&[(0, 4)][..]),
            b'8' => Some(&[(0, 8)]),
            b'd' => Some(&[(0, 4), (4, 4), (8, 4)]),
            _ => None,
        })
    }

    pub fn result_bytes(self) -> u32 {
        if FUNCTIONS[self.0 as usize].1.ends_with('*') { 8 } else { 4 }
    }

    pub(super) fn run(self, call: &mut HelperCall, lane: usize) -> Outcome {
        let (mut arguments, mut word) = (Vec::new(), 0);
        for &(_, size) in self.parameters().flatten() {
            arguments.push(if size == 8 { call.wide(word, lane) } else { call.args[word][lane].into() });
            word += size as usize / 4;
        }
        let memory: &mut BlockMemory = call.memory;
        let result = memory.launch.host.device_runtime(RuntimeCall {
            function: FUNCTIONS[self.0 as usize].0,
            arguments: &arguments,
            block: memory.block_id,
            thread: memory.thread_id(lane),
            store: &mut |address, bytes| memory.write(lane, Space::Generic, address, 1, bytes).is_ok(),
        });
        call.give(lane, result.into());
        Ok(())
    }
}
