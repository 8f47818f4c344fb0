//! The calls into `libcuda.so.1`. It is opened on first use, so that a library costs nothing until then.

use crate::job::{Job, into_tasks};
use cuda_abi::driver::*;
use cuda_abi::native::{Tasks, Workers};
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A `CUresult` other than success.
#[derive(Clone, Copy, Debug)]
pub struct DriverError(pub u32);

type Result<T = ()> = std::result::Result<T, DriverError>;

fn check(status: u32) -> Result {
    if status == CUDA_SUCCESS { Ok(()) } else { Err(DriverError(status)) }
}

macro_rules! driver {
    ($($field:ident: $symbol:ident($($type:ty),*);)*) => {
        struct Driver {
            $($field: extern "C" fn($($type),*) -> u32,)*
            _library: libloading::Library,
        }

        impl Driver {
            fn open() -> std::result::Result<Self, libloading::Error> {
                // SAFETY: these are the symbols' signatures, and the library stays open beside them.
                unsafe {
                    let library = libloading::Library::new("libcuda.so.1")?;
                    Ok(Self { $($field: *library.get(stringify!($symbol).as_bytes())?,)* _library: library })
                }
            }
        }
    };
}

driver! {
    launch: softwarpLaunchTasks(u64, Tasks);
    describe_workers: softwarpDescribeWorkers(&mut Workers);
    device_count: cuDeviceGetCount(&mut i32);
    initialize: cuInit(u32);
    current_context: cuCtxGetCurrent(&mut u64);
    set_context: cuCtxSetCurrent(u64);
    current_device: cuCtxGetDevice(&mut i32);
    primary_state: cuDevicePrimaryCtxGetState(i32, &mut u32, &mut i32);
    retain_primary: cuDevicePrimaryCtxRetain(&mut u64, i32);
    release_primary: cuDevicePrimaryCtxRelease_v2(i32);
    synchronize: cuStreamSynchronize(u64);
    allocate: cuMemAlloc_v2(&mut u64, u64);
    free: cuMemFree_v2(u64);
    load_module: cuModuleLoadData(&mut u64, *const u8);
    unload_module: cuModuleUnload(u64);
    find_kernel: cuModuleGetFunction(&mut u64, u64, *const c_char);
    launch_kernel: cuLaunchKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, u64, &[u64; 5]);
    copy: cuMemcpy2DUnaligned_v2(&CUDA_MEMCPY2D);
    copy_later: cuMemcpy2DAsync_v2(&CUDA_MEMCPY2D, u64);
}

fn driver() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();
    let explain = |error: &_| crate::report(&format!("this library needs Softwarp's own libcuda.so.1: {error}"));
    DRIVER.get_or_init(|| Driver::open().inspect_err(explain).ok()).as_ref().ok_or(DriverError(CUDA_ERROR_NO_DEVICE))
}

impl Driver {
    /// Starts the device as the runtime would on a first call, and gives the current context.
    fn start(&self) -> Result<u64> {
        let (mut context, mut device, mut flags, mut active, mut primary) = Default::default();
        check((self.initialize)(0))?;
        check((self.current_context)(&mut context))?;
        // With no context, or one that a reset left inactive, this may fail and leave the first device chosen.
        (self.current_device)(&mut device);
        check((self.primary_state)(device, &mut flags, &mut active))?;
        if context == 0 || active == 0 {
            check((self.retain_primary)(&mut primary, device))?;
            match context {
                0 => check((self.set_context)(primary))?,
                _ if context != primary => check((self.release_primary)(device))?,
                _ => {}
            }
        }
        Ok(if context == 0 { primary } else { context })
    }
}

static VECTOR_BITS: AtomicU32 = AtomicU32::new(u32::MAX);

/// The widest vectors that the chosen engine allows, if the CPU has them.
pub fn widest_vector_bits() -> u32 {
    VECTOR_BITS.load(Relaxed)
}

/// Where a handle's work goes.
#[derive(Clone, Copy)]
pub struct Queue {
    driver: &'static Driver,
    context: u64,
    pub stream: u64,
    /// How many tasks can run at once.
    pub threads: usize,
}

impl Queue {
    /// The default stream of the current context.
    pub fn new() -> Result<Self> {
        let (driver, mut workers) = (driver()?, Workers::default());
        let context = driver.start()?;
        check((driver.describe_workers)(&mut workers))?;
        VECTOR_BITS.store(workers.vector_bits, Relaxed);
        Ok(Self { driver, context, stream: 0, threads: workers.threads as usize })
    }

    pub fn on(self, stream: u64) -> Self {
        Self { stream, ..self }
    }

    /// A thread that has made no CUDA call yet gets the queue's context.
    fn bind(&self) -> Result {
        let mut current = 0;
        check((self.driver.current_context)(&mut current))?;
        if current == 0 { check((self.driver.set_context)(self.context)) } else { Ok(()) }
    }

    /// `routine` names the job if it faults.
    pub fn launch(&self, routine: &'static str, job: Box<dyn Job>) -> Result {
        if job.tasks() == 0 {
            return Ok(());
        }
        self.bind()?;
        check((self.driver.launch)(self.stream, into_tasks(routine, job)))
    }

    pub fn synchronize(&self) -> Result {
        self.bind()?;
        check((self.driver.synchronize)(self.stream))
    }

    pub fn device_count(&self) -> Result<i32> {
        let mut count = 0;
        check((self.driver.device_count)(&mut count)).map(|()| count)
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        check((self.driver.allocate)(&mut address, bytes)).map(|()| address)
    }

    pub fn free(&self, address: u64) -> Result {
        check((self.driver.free)(address))
    }

    /// Copies `lines` runs of `bytes` between two addresses, each with its pitch. If `wait`, it ignores the stream.
    pub fn copy(&self, from: [u64; 2], to: [u64; 2], [bytes, lines]: [u64; 2], wait: bool) -> Result {
        let mut copy = CUDA_MEMCPY2D { WidthInBytes: bytes, Height: lines, ..Default::default() };
        (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = (CU_MEMORYTYPE_UNIFIED, from[0], from[1]);
        (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = (CU_MEMORYTYPE_UNIFIED, to[0], to[1]);
        check(if wait { (self.driver.copy)(&copy) } else { (self.driver.copy_later)(&copy, self.stream) })
    }
}

/// A kernel, and device memory for it to work in.
pub struct Module {
    driver: &'static Driver,
    handle: u64,
    kernel: u64,
    pub scratch: u64,
}

impl Module {
    pub fn new(queue: Queue, cubin: &[u8], kernel: &CStr, scratch_bytes: u64) -> Result<Self> {
        let mut module = Self { driver: queue.driver, handle: 0, kernel: 0, scratch: 0 };
        queue.bind()?;
        check((queue.driver.load_module)(&mut module.handle, cubin.as_ptr()))?;
        check((queue.driver.find_kernel)(&mut module.kernel, module.handle, kernel.as_ptr()))?;
        module.scratch = queue.allocate(scratch_bytes)?;
        Ok(module)
    }

    pub fn launch(&self, queue: Queue, [blocks, threads]: [u32; 2], parameters: &[u64]) -> Result {
        let bytes = size_of_val(parameters);
        // The address of the parameters, that of their size, and the end of the list.
        let extra = [1, parameters.as_ptr() as u64, 2, &raw const bytes as u64, 0];
        queue.bind()?;
        check((self.driver.launch_kernel)(self.kernel, blocks, 1, 1, threads, 1, 1, 0, queue.stream, 0, &extra))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        (self.driver.free)(self.scratch);
        (self.driver.unload_module)(self.handle);
    }
}
