//! The driver's functions, which are looked up on first use.
//!
//! The runtime initializes lazily. Here a call is simply made, and repeated if it failed for want of that.

use crate::current;
use crate::status::{Result, Status};
use cuda_abi::{Ptr, driver::*, runtime11, runtime12, runtime13::*};
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A runtime's argument that the driver takes as it is.
pub trait Twin<Driver> {
    fn twin(self) -> Driver;
}

impl<T> Twin<T> for T {
    fn twin(self) -> T {
        self
    }
}

macro_rules! twins {
    ($($driver:ty = $($runtime:ty),+;)*) => {$($(
        impl Twin<$driver> for $runtime {
            fn twin(self) -> $driver {
                cuda_abi::resized(self)
            }
        }

        impl Twin<Ptr<$driver>> for Ptr<$runtime> {
            fn twin(self) -> Ptr<$driver> {
                self.same_layout()
            }
        }
    )+)*};
}

twins! {
    cuda_abi::driver::CUuuid = cuda_abi::runtime13::CUuuid;
    CUDA_ARRAY_MEMORY_REQUIREMENTS = cudaArrayMemoryRequirements;
    CUDA_GRAPH_INSTANTIATE_PARAMS = cudaGraphInstantiateParams;
    CUDA_HOST_NODE_PARAMS = cudaHostNodeParams;
    CUDA_MEM_ALLOC_NODE_PARAMS_v1 = cudaMemAllocNodeParams;
    CUDA_MEMCPY3D_BATCH_OP = cudaMemcpy3DBatchOp;
    CUDA_MEMSET_NODE_PARAMS = cudaMemsetParams;
    CU_DEV_SM_RESOURCE_GROUP_PARAMS = cudaDevSmResourceGroupParams;
    CUdevResource = cudaDevResource;
    CUgraphEdgeData = cudaGraphEdgeData;
    CUgraphExecUpdateResultInfo = cudaGraphExecUpdateResultInfo;
    CUipcEventHandle = cudaIpcEventHandle;
    CUipcMemHandle = cudaIpcMemHandle;
    CUlaunchAttributeValue = cudaLaunchAttributeValue, runtime12::cudaLaunchAttributeValue, runtime11::cudaLaunchAttributeValue;
    CUmemAccessDesc = cudaMemAccessDesc;
    CUmemLocation = cudaMemLocation;
    CUmemPoolProps = cudaMemPoolProps, runtime12::cudaMemPoolProps, runtime11::cudaMemPoolProps;
    CUmemPoolPtrExportData = cudaMemPoolPtrExportData;
    CUmemcpyAttributes = cudaMemcpyAttributes;
}

#[cold]
fn look_up(symbol: &CStr, address: &AtomicUsize) -> Result<usize> {
    // SAFETY: both names are terminated strings, and the library is never closed.
    let found = unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        Status(cudaErrorInsufficientDriver).unless(!library.is_null())?;
        libc::dlsym(library, symbol.as_ptr()) as usize
    };
    address.store(found, Relaxed);
    Status(cudaErrorCallRequiresNewerDriver).unless(found != 0).map(|()| found)
}

#[inline]
fn call(symbols: [&CStr; 2], addresses: &[AtomicUsize; 2], invoke: &dyn Fn(usize) -> u32) -> Result {
    let variant = usize::from(cuda_abi::per_thread_default_stream());
    let address = match addresses[variant].load(Relaxed) {
        0 => look_up(symbols[variant], &addresses[variant])?,
        known => known,
    };
    match invoke(address) {
        CUDA_SUCCESS => Ok(()),
        status => recover(status, symbols[0], &|| invoke(address)),
    }
}

#[cold]
fn recover(mut status: u32, symbol: &CStr, invoke: &dyn Fn() -> u32) -> Result {
    if status == CUDA_ERROR_NOT_INITIALIZED && symbol != c"cuInit" {
        status = cuInit(0).map(|()| invoke())?;
    }
    if matches!(status, CUDA_ERROR_INVALID_CONTEXT | CUDA_ERROR_CONTEXT_IS_DESTROYED) && current::activate()? {
        status = invoke();
    }
    Status(status).check()
}

macro_rules! imports {
    ($($name:ident($($argument:ident: $type:ty),*) = $symbol:literal, $per_thread:literal;)*) => {$(
        #[allow(dead_code)]
        pub fn $name($($argument: impl Twin<$type>),*) -> Result {
            static ADDRESSES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
            $(let $argument = $argument.twin();)*
            call([$symbol, $per_thread], &ADDRESSES, &|address| {
                // SAFETY: the symbol's signature is generated from the same declaration as the driver's export.
                let function: extern "C" fn($($type),*) -> u32 = unsafe { std::mem::transmute(address) };
                function($($argument),*)
            })
        }
    )*};
}

use cuda_abi::driver::CUuuid;
include!("generated/imports.rs");
