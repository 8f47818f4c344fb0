//! The undocumented tables that NVIDIA's runtime gets from `cuGetExportTable`. `docs/driver.md` describes each slot.

#[cfg(feature = "handshake")]
mod handshake;
mod storage;

pub use storage::Storage;

use crate::prelude::*;
use crate::{api, process::Library};
use std::sync::atomic::AtomicU32;

/// A function's address or, in slot 0, the table's size in bytes.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Slot(*const ());

// SAFETY: it points to nothing writable.
unsafe impl Sync for Slot {}

const fn table<const N: usize>(functions: &[(usize, *const ())]) -> [Slot; N] {
    let mut slots = [Slot(unknown_slot as _); N];
    slots[0] = Slot(std::ptr::without_provenance(N * size_of::<Slot>()));
    let mut index = 0;
    while index < functions.len() {
        slots[functions[index].0] = Slot(functions[index].1);
        index += 1;
    }
    slots
}

static RUNTIME: [Slot; 13] = table(&[
    (1, load_wrapper as _),
    (2, primary_context as _),
    (6, load_wrapper as _),
    (7, succeed as _),
    (12, succeed as _),
]);
static HOOKS: [Slot; 7] = table(&[(2, first_hook_flags as _), (6, second_hook_flags as _)]);
static TOOLS: [Slot; 4] = table(&[]);
static EXTRA: [Slot; 64] = table(&[]);
static CHECKS: [Slot; 4] = table(&[(2, check_context as _), (3, succeed as _)]);
static STORAGE: [Slot; 4] = table(&[(0, storage::put as _), (1, storage::remove as _), (2, storage::get as _)]);

const HANDSHAKE_ID: u128 = 0xd4082055_bde6704b_8d34ba12_3c66e1f2;

pub fn find_table(id: [u8; 16]) -> Result<u64> {
    let slots: &[Slot] = match u128::from_be_bytes(id) {
        0x6bd5fb6c_5bf4e74a_8987d939_12fd9df9 => &RUNTIME,
        0xa094798c_2e742e74_93f20800_200c0a66 => &HOOKS,
        0x42d85a81_23f6cb47_8298f6e7_8a3aecdc => &TOOLS,
        0x21318c60_97143248_8ca641ff_7324c8f2 => &EXTRA,
        0x263e8860_7cd26143_92f6bbd5_006dfa7e => &CHECKS,
        0xc693336e_1121df11_a8c368f3_55d89593 => &STORAGE,
        #[cfg(feature = "handshake")]
        HANDSHAKE_ID => &handshake::TABLE,
        #[cfg(not(feature = "handshake"))]
        HANDSHAKE_ID => {
            let message = "this build cannot carry NVIDIA's runtime; link the program with nvcc -cudart=shared";
            return Err(Error::NotSupported.because(message));
        }
        // Callers probe for optional tables, so this is no cause for a message.
        id => {
            tracing::warn!("unknown export table {id:032x}");
            return Err(Error::InvalidValue);
        }
    };
    Ok(slots.as_ptr() as u64)
}

fn guard(name: &'static str, body: impl FnOnce() -> Result) -> u32 {
    cuda_abi::guard::<Library, _>(name, false, body)
}

extern "C" fn unknown_slot() -> u32 {
    let message = "a library called a private driver function that is not supported; \
                   if it is NVIDIA's cuBLAS or cuFFT, replace it by starting the program with `softwarp run`";
    Error::NotSupported.because(message).into()
}

extern "C" fn succeed() -> u32 {
    CUDA_SUCCESS
}

/// Gives the handle without activating the context.
extern "C" fn primary_context(handle: Ptr<u64>, ordinal: i32) -> u32 {
    guard("primary context", || handle.write(api::primary(ordinal)?.context.id))
}

extern "C" fn load_wrapper(module: Ptr<u64>, wrapper: u64) -> u32 {
    guard("load wrapper", || api::cuModuleLoadData(module, wrapper))
}

extern "C" fn check_context(_context: u64, result: Ptr<u32>) -> u32 {
    result.write_if_wanted(0);
    CUDA_SUCCESS
}

/// The runtime reads these to learn which calls a profiler wants to hear of: none.
static HOOK_FLAGS: [[AtomicU32; 1024]; 2] = [const { [const { AtomicU32::new(0) }; 1024] }; 2];

extern "C" fn first_hook_flags(flags: Ptr<u64>, count: Ptr<u64>) {
    flags.write_if_wanted(HOOK_FLAGS[0].as_ptr() as u64);
    count.write_if_wanted(1024);
}

extern "C" fn second_hook_flags(flags: Ptr<u64>, count: Ptr<u64>) {
    flags.write_if_wanted(HOOK_FLAGS[1].as_ptr() as u64);
    count.write_if_wanted(14);
}
