//! Where the program's own code was when something happened.

use super::report::HostFrame;
use std::ffi::CStr;
use std::sync::Arc;

const MOST_ADDRESSES: usize = 48;
const MOST_FRAMES: usize = 8;
const SYMBOLIZER_STACK_BYTES: usize = 4 << 20;
const CUDA_LIBRARIES: [&str; 5] = ["libcuda.", "libcudart.", "libcublas", "libcufft.", "libcurand."];
/// How the functions of a static CUDA runtime begin, of those that allocate, free, copy or fill.
const RUNTIME_PREFIXES: [&str; 7] =
    ["libcudart_static_", "__cudart", "cudaMalloc", "cudaMem", "cudaHostAlloc", "cudaFree", "cudaDeviceReset"];

/// Return addresses, innermost first.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct HostTrace(Arc<[usize]>);

/// The name of the file that holds the code, and the offset in it.
fn module(address: usize) -> Option<(String, usize)> {
    // SAFETY: `dladdr` takes any address, and on success gives a string that lives as long as its library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut found) != 0 && !found.dli_fname.is_null()).then(|| {
            let path = CStr::from_ptr(found.dli_fname).to_string_lossy();
            (path.rsplit('/').next().unwrap_or_default().into(), address - found.dli_fbase as usize)
        })
    }
}

fn is_cuda_library(name: &str) -> bool {
    CUDA_LIBRARIES.iter().any(|prefix| name.starts_with(prefix))
}

impl HostTrace {
    pub fn capture() -> Self {
        let mut addresses = Vec::new();
        backtrace::trace(|frame| {
            addresses.push(frame.ip() as usize);
            addresses.len() < MOST_ADDRESSES
        });
        Self(addresses.into())
    }

    fn modules(&self) -> impl Iterator<Item = (usize, String, usize)> {
        self.0.iter().filter_map(|&address| module(address).map(|(name, offset)| (address, name, offset)))
    }

    /// For a trace that a signal handler took: whether the interrupted code is one of our libraries, or the C library
    /// on their behalf.
    pub fn interrupts_us(&self) -> bool {
        let mut names = self.modules().map(|(_, name, _)| name).skip_while(|name| is_cuda_library(name));
        names.find(|name| !name.starts_with("libc.")).is_some_and(|name| is_cuda_library(&name))
    }

    /// Without the frames of CUDA's libraries and the C library.
    pub fn frames(&self) -> Vec<HostFrame> {
        let mut frames = Vec::new();
        let own = self.modules().filter(|(_, name, _)| !is_cuda_library(name) && !name.starts_with("libc."));
        stacker::grow(SYMBOLIZER_STACK_BYTES, || {
            for (address, module, offset) in own {
                let (count, bare) = (frames.len(), HostFrame { module, offset, ..HostFrame::default() });
                backtrace::resolve(address as _, |symbol| {
                    let function =
                        symbol.name().and_then(|name| name.as_str()).map(|name| ptx_jit::demangle(name, false));
                    let file = symbol.filename().map(|path| path.to_string_lossy().into());
                    frames.push(HostFrame { function, file, line: symbol.lineno(), ..bare.clone() });
                });
                frames.extend((frames.len() == count).then_some(bare));
            }
        });
        let is = |frame: &HostFrame, test: fn(&str) -> bool| frame.function.as_deref().is_some_and(test);
        frames.retain(|frame| !is(frame, |name| RUNTIME_PREFIXES.iter().any(|prefix| name.starts_with(prefix))));
        frames.truncate(
            frames.iter().position(|frame| is(frame, |name| name == "main")).map_or(usize::MAX, |main| main + 1),
        );
        frames.truncate(MOST_FRAMES);
        frames
    }
}
