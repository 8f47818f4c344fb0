//! Links a callback's LTO-IR with a kernel, through NVIDIA's nvJitLink, which its own cuFFT needs too.

use crate::{Error, Result};
use libloading::Library;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

const INPUT_PTX: u32 = 2;
const INPUT_LTO_IR: u32 = 3;
const INPUT_FATBIN: u32 = 4;
const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
/// With the last, the cubin keeps its PTX.
const OPTIONS: [&CStr; 3] = [c"-arch=sm_80", c"-lto", c"-lineinfo"];

fn failure(reason: &str) -> Error {
    native_tasks::report(&format!("cuFFT: cannot link a callback: {}", reason.trim().replace('\n', "; ")));
    Error::Linking
}

fn linker() -> Result<&'static Library> {
    static LINKER: OnceLock<Library> = OnceLock::new();
    // SAFETY: it is NVIDIA's library, of which any version has these functions.
    let open = |name| unsafe { Library::new(name) }.ok();
    let find = || ["libnvJitLink.so.13", "libnvJitLink.so.12"].into_iter().find_map(open);
    let found = LINKER.get().or_else(|| find().map(|library| LINKER.get_or_init(|| library)));
    found.ok_or_else(|| failure("libnvJitLink is not found; add its folder to LD_LIBRARY_PATH"))
}

/// Gives a cubin.
pub fn link(callback: &[u8], ptx: &str) -> Result<Vec<u8>> {
    let (linker, mut handle) = (linker()?, 0);
    macro_rules! call {
        ($name:expr, $($argument:expr => $type:ty),*) => {
            // SAFETY: each use gives the function's signature, a live handle and buffers of the stated sizes.
            unsafe { linker.get::<extern "C" fn($($type),*) -> u32>($name.as_bytes()) }
                .is_ok_and(|function| function($($argument),*) == 0)
        };
    }
    let options = OPTIONS.map(CStr::as_ptr);
    let created = call!("nvJitLinkCreate", &mut handle => &mut u64, 3 => u32, options.as_ptr() => *const *const c_char);
    created.then_some(()).ok_or_else(|| failure("nvJitLink does not start"))?;
    let add = |kind, data: &[u8]| {
        let name = c"callback".as_ptr();
        call!("nvJitLinkAddData", handle => u64, kind => u32, data.as_ptr() => *const u8, data.len() => usize, name => *const c_char)
    };
    let get = |function: &str| {
        let mut size = 0;
        call!(format!("{function}Size"), handle => u64, &mut size => &mut usize).then_some(())?;
        let mut bytes = vec![0; size + 1];
        call!(function, handle => u64, bytes.as_mut_ptr() => *mut u8).then_some(bytes)
    };
    let linked = add(if callback.starts_with(&FATBIN_MAGIC) { INPUT_FATBIN } else { INPUT_LTO_IR }, callback)
        && add(INPUT_PTX, format!("{ptx}\0").as_bytes())
        && call!("nvJitLinkComplete", handle => u64);
    let cubin = linked.then(|| get("nvJitLinkGetLinkedCubin")).flatten().ok_or_else(|| {
        failure(String::from_utf8_lossy(&get("nvJitLinkGetErrorLog").unwrap_or_default()).trim_end_matches('\0'))
    });
    let _ = call!("nvJitLinkDestroy", &mut handle => &mut u64);
    cubin
}
