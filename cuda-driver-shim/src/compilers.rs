//! Makes NVRTC and nvJitLink keep the PTX inside the cubins that they build, by adding `-lineinfo` to their options.
//!
//! Such a cubin also runs on a GPU, so the program's disk caches stay good. We export the two functions that take
//! options, and programs and Python's bindings find them before the compilers' own. See `docs/compatibility.md`.

use crate::prelude::*;
use std::ffi::{CStr, CString, c_int, c_void};

const KEEP_PTX: &CStr = c"-lineinfo";
/// The compilers refuse an option that is given twice.
const KEEPS_PTX_TOO: [&[u8]; 4] = [b"-lineinfo", b"--generate-line-info", b"-G", b"--device-debug"];

/// A library, by the start of its file name and a function that only it has.
struct Compiler {
    file: &'static str,
    landmark: &'static CStr,
    internal_error: u32,
}

const NVRTC: Compiler = Compiler { file: "libnvrtc.", landmark: c"nvrtcVersion", internal_error: 11 };
const LINKER: Compiler = Compiler { file: "libnvJitLink.", landmark: c"nvJitLinkVersion", internal_error: 6 };

/// Bindings open the driver privately, and then look for the compilers' functions in the global scope.
#[used]
#[unsafe(link_section = ".init_array")]
static JOIN_GLOBAL_SCOPE: extern "C" fn() = {
    extern "C" fn join() {
        // SAFETY: it only changes the scope of a library that is loaded.
        unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL) };
    }
    join
};

/// The loaded file that holds an address.
fn file_at(address: *mut c_void) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and where it succeeds it gives a terminated name.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// A symbol of a loaded file, or of a library that it needs.
fn symbol_of(file: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: nothing new is loaded, and the handle is closed only after its use.
    unsafe {
        let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let address = libc::dlsym(library, name.as_ptr());
        libc::dlclose(library);
        (!address.is_null()).then_some(address)
    }
}

impl Compiler {
    /// A process may hold several versions. The caller means the one that it is linked with, or else one that it opened.
    fn find(&self, name: &CStr) -> Option<*mut c_void> {
        let mut frames = [std::ptr::null_mut(); 12];
        // SAFETY: the array holds as many.
        unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        let own = file_at(file_at as *mut c_void);
        let caller = frames.into_iter().filter_map(file_at).find(|file| Some(file) != own.as_ref());
        let linked = caller.and_then(|caller| file_at(symbol_of(&caller, self.landmark)?));
        let is_compiler =
            |file: &CString| file.to_string_lossy().rsplit('/').next().is_some_and(|base| base.starts_with(self.file));
        let opened = cuda_abi::loaded_files().into_iter().rev().filter(is_compiler);
        linked.into_iter().chain(opened).find_map(|file| symbol_of(&file, name))
    }

    /// Both functions take a handle, then a count of options and the options.
    fn forward(&self, name: &CStr, handle: u64, count: u32, options: Ptr<Ptr<u8>>) -> u32 {
        let Some(address) = self.find(name) else {
            device::report(&format!("{name:?} was called, but no {}so is loaded", self.file));
            return self.internal_error;
        };
        // SAFETY: that is the signature of each function whose name is passed.
        let original: extern "C" fn(u64, u32, Ptr<Ptr<u8>>) -> u32 = unsafe { std::mem::transmute(address) };
        let keeps_ptx = |option: &Ptr<u8>| option.c_str().is_ok_and(|text| KEEPS_PTX_TOO.contains(&text.to_bytes()));
        match options.slice(count) {
            Ok(given) if count <= i32::MAX as u32 && !given.iter().any(keeps_ptx) => {
                original(handle, count + 1, Ptr::of(&[given, &[Ptr::of_text(KEEP_PTX)]].concat()))
            }
            _ => original(handle, count, options),
        }
    }
}

macro_rules! wrap {
    ($compiler:ident: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(handle: u64, count: u32, options: Ptr<Ptr<u8>>) -> u32 {
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default();
            $compiler.forward(name, handle, count, options)
        }
    )*};
}

wrap!(NVRTC: nvrtcCompileProgram);
wrap!(LINKER: nvJitLinkCreate
    __nvJitLinkCreate_12_0 __nvJitLinkCreate_12_1 __nvJitLinkCreate_12_2 __nvJitLinkCreate_12_3 __nvJitLinkCreate_12_4
    __nvJitLinkCreate_12_5 __nvJitLinkCreate_12_6 __nvJitLinkCreate_12_8 __nvJitLinkCreate_12_9 __nvJitLinkCreate_13_0
    __nvJitLinkCreate_13_1 __nvJitLinkCreate_13_2 __nvJitLinkCreate_13_3 __nvJitLinkCreate_13_4 __nvJitLinkCreate_13_5
);
