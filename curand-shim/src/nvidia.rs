//! Borrows from NVIDIA's own cuRAND what needs its tables. Its generators for the host give the same numbers as those
//! for a device, and run no kernel, so they work even in a release that has no PTX.

use crate::generator::{Engine, Settings};
use crate::request::{Distribution, Output, Request};
use crate::{Error, Result};
use libloading::os::unix::{Library, RTLD_LAZY};
use native_tasks::{Fault, Job, Memory};
use parking_lot::Mutex;
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const SONAME: &str = "libcurand.so.10";
const IN_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/curand/lib"];

/// The folders in which the loader looks for what a loaded file needs.
fn search_path(file: &CStr) -> Vec<PathBuf> {
    /// glibc's `Dl_serpath`, which is as large as the head of its `Dl_serinfo`.
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Entry(*const c_char, c_uint);
    let mut head = Entry(std::ptr::null(), 0);
    // SAFETY: nothing new is loaded. The first query gives the size in bytes and the count, and the second fills a
    // buffer of that size which starts with them.
    unsafe {
        let Some(library) = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut() else {
            return Vec::new();
        };
        libc::dlinfo(library, libc::RTLD_DI_SERINFOSIZE, (&raw mut head).cast());
        let mut buffer = vec![head; head.0 as usize / size_of::<Entry>() + 1];
        let found = libc::dlinfo(library, libc::RTLD_DI_SERINFO, buffer.as_mut_ptr().cast()) == 0;
        libc::dlclose(library);
        let entries = &buffer[1..][..if found { head.1 as usize } else { 0 }];
        entries.iter().map(|entry| OsStr::from_bytes(CStr::from_ptr(entry.0).to_bytes()).into()).collect()
    }
}

/// Where the program would have found cuRAND if ours had not come first.
fn folders() -> Vec<PathBuf> {
    let (mut wheels, mut searched) = (Vec::new(), Vec::new());
    for file in cuda_abi::loaded_files() {
        let above = Path::new(OsStr::from_bytes(file.to_bytes())).ancestors();
        searched.extend(above.clone().nth(1).filter(|folder| folder.is_absolute()).map(PathBuf::from));
        for packages in above.filter(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages")) {
            wheels.extend(IN_WHEELS.map(|folder| packages.join(folder)));
        }
        searched.extend(search_path(&file));
    }
    let toolkits =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).chain(["/usr/local/cuda".into()]);
    wheels.into_iter().chain(searched).chain(toolkits.map(|folder| Path::new(&folder).join("lib64"))).collect()
}

fn library() -> Result<&'static Library> {
    static FOUND: OnceLock<Library> = OnceLock::new();
    let open = |folder: PathBuf| {
        // SAFETY: it is a library that the program asked for, and the symbol is not used.
        unsafe {
            let library = Library::open(Some(folder.join(SONAME)), RTLD_LAZY).ok()?;
            library.get::<*const u8>(b"softwarpCurand").is_err().then_some(library)
        }
    };
    let find = || folders().into_iter().find_map(open).map(|library| FOUND.get_or_init(|| library));
    FOUND.get().or_else(find).ok_or_else(|| {
        native_tasks::report(&format!(
            "cuRAND's Mersenne Twisters, Sobol sequences and seeded ordering need NVIDIA's own {SONAME} as well; \
             add its folder to the end of LD_LIBRARY_PATH"
        ));
        Error::NOT_SUPPORTED
    })
}

pub fn require() -> Result {
    library().map(drop)
}

/// The caller vouches that the function takes these arguments.
macro_rules! call {
    ($name:expr, $($argument:expr => $type:ty),*) => {
        library().and_then(|library| {
            let function = library.get::<extern "C" fn($($type),*) -> u32>($name.as_bytes());
            let status = function.map_err(|_| Error::NOT_SUPPORTED)?($($argument),*);
            Error(status).unless(status == 0)
        })
    };
}

pub fn table(function: &str, result: u64, set: u32) -> Result {
    // SAFETY: each of these takes the caller's pointer, and then a set or nothing.
    unsafe { call!(function, result => u64, set => u32) }
}

/// Its functions call these two by name, and so reach ours with their own generators.
pub fn seed_its_own(handle: u64) -> Option<Result> {
    // SAFETY: that is the function's signature, and the handle is live.
    is_its_own(handle).then(|| unsafe { call!("curandGenerateSeeds", handle => u64) })
}

pub fn poisson_of_its_own(handle: u64, address: u64, count: usize, mean: f64) -> Option<Result> {
    // SAFETY: as above, and the other arguments are those that it was given.
    let forward =
        || unsafe { call!("curandGeneratePoisson", handle => u64, address => u64, count => usize, mean => f64) };
    is_its_own(handle).then(forward)
}

thread_local!(static IN_USE: Cell<u64> = const { Cell::new(0) });

fn is_its_own(handle: u64) -> bool {
    handle != 0 && handle == IN_USE.get()
}

struct HostGenerator(u64);

impl HostGenerator {
    fn new(settings: &Settings) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: these are the functions' signatures, and the handle is the one just made.
        unsafe {
            call!("curandCreateGeneratorHost", &raw mut handle => *mut u64, settings.kind => u32)?;
            let generator = Self(handle);
            for (function, value) in [
                ("curandSetPseudoRandomGeneratorSeed", settings.seed),
                ("curandSetQuasiRandomGeneratorDimensions", settings.dimensions.map(u64::from)),
                ("curandSetGeneratorOrdering", settings.order.map(u64::from)),
                ("curandSetGeneratorOffset", settings.offset),
            ] {
                value.map(|value| call!(function, handle => u64, value => u64)).transpose()?;
            }
            Ok(generator)
        }
    }

    fn fill(&mut self, output: &Output) -> Result {
        let &Request { address, count, ref distribution } = output.request();
        macro_rules! generate {
            ($name:expr $(, $argument:expr => $type:ty)*) => {
                // SAFETY: that is the function's signature, and the output may be written.
                unsafe { call!($name, self.0 => u64, address => u64, count => usize $(, $argument => $type)*) }
            };
        }
        IN_USE.set(self.0);
        let outcome = match *distribution {
            Distribution::Bits => generate!("curandGenerate"),
            Distribution::LongBits => generate!("curandGenerateLongLong"),
            Distribution::Uniform => generate!("curandGenerateUniform"),
            Distribution::UniformDouble => generate!("curandGenerateUniformDouble"),
            Distribution::Normal { mean, deviation, log } => {
                let name = if log { "curandGenerateLogNormal" } else { "curandGenerateNormal" };
                generate!(name, mean => f32, deviation => f32)
            }
            Distribution::NormalDouble { mean, deviation, log } => {
                let name = if log { "curandGenerateLogNormalDouble" } else { "curandGenerateNormalDouble" };
                generate!(name, mean => f64, deviation => f64)
            }
            Distribution::Poisson(ref poisson) => generate!("curandGeneratePoisson", poisson.mean => f64),
        };
        IN_USE.set(0);
        outcome
    }
}

impl Drop for HostGenerator {
    fn drop(&mut self) {
        // SAFETY: that is the function's signature, and the handle is used no more.
        let _ = unsafe { call!("curandDestroyGenerator", self.0 => u64) };
    }
}

pub struct Borrowed(Arc<Mutex<HostGenerator>>);

impl Borrowed {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self(Arc::new(HostGenerator::new(settings)?.into())))
    }
}

impl Engine for Borrowed {
    fn job(&mut self, request: Request) -> Box<dyn Job> {
        let generator = self.0.clone();
        Box::new(move |memory: &dyn Memory| {
            generator.lock().fill(&request.open(memory)?).map_err(|_| Fault::Other("NVIDIA's generator failed"))
        })
    }
}
