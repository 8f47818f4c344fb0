//! One major version of `libcudart`: its export list, and the few functions that differ between versions.

#![expect(non_snake_case, reason = "entry points have CUDA's names")]
#![expect(clippy::too_many_arguments, reason = "entry points have CUDA's signatures")]

#[cfg(major = "11")]
use cuda_abi::runtime11 as abi;
#[cfg(major = "12")]
use cuda_abi::runtime12 as abi;
#[cfg(major = "13")]
use cuda_abi::runtime13 as abi;

use abi::*;
use cuda_abi::Ptr;
use cudart_shim::Library;

include!(concat!("../src/generated/exports", env!("MAJOR"), ".rs"));

#[test]
fn coverage_page_is_current() {
    cuda_abi::check_coverage_page(concat!("Runtime ", env!("MAJOR")), EXPORTS);
}

mod api {
    use crate::abi::*;
    use cuda_abi::Ptr;
    pub use cudart_shim::api::*;
    use cudart_shim::{Result, launches};

    pub fn cudaRuntimeGetVersion(version: Ptr<i32>) -> Result {
        version.write(CUDART_VERSION as i32)
    }

    #[cfg(major = "11")]
    pub fn cudaGetDriverEntryPoint_v1(name: Ptr<u8>, address: Ptr<u64>, flags: u64) -> Result {
        cudaGetDriverEntryPointByVersion(name, address, CUDART_VERSION, flags, Ptr::NULL)?;
        cudart_shim::Status(cudaErrorSymbolNotFound).unless(address.read()? != 0)
    }

    #[cfg(not(major = "11"))]
    pub fn cudaGetDriverEntryPoint(name: Ptr<u8>, address: Ptr<u64>, flags: u64, status: Ptr<u32>) -> Result {
        cudaGetDriverEntryPointByVersion(name, address, CUDART_VERSION, flags, status)
    }

    /// Before 13, a launch's size has an error of its own.
    pub fn cudaLaunchKernelExC(config: Ptr<cudaLaunchConfig>, function: u64, arguments: Ptr<u64>) -> Result {
        let config = config.read()?;
        let result = launches::launch(&config, function, arguments);
        if cfg!(major = "13") { result } else { result.map_err(|status| launches::old_status(status, &config)) }
    }

    pub fn cudaLaunchKernel(
        function: u64,
        grid: dim3,
        block: dim3,
        arguments: Ptr<u64>,
        shared: u64,
        stream: u64,
    ) -> Result {
        cudaLaunchKernelExC(Ptr::to(&mut launches::config(grid, block, shared, stream)), function, arguments)
    }

    pub fn cudaLaunchCooperativeKernel(
        function: u64,
        grid: dim3,
        block: dim3,
        arguments: Ptr<u64>,
        shared: u64,
        stream: u64,
    ) -> Result {
        let (mut attribute, plain) = (launches::cooperative(), launches::config(grid, block, shared, stream));
        let mut config = cudaLaunchConfig { attrs: Ptr::to(&mut attribute), numAttrs: 1, ..plain };
        cudaLaunchKernelExC(Ptr::to(&mut config), function, arguments)
    }

    #[cfg(not(major = "11"))]
    pub use {cudaGetKernel as __cudaGetKernel, cudaLaunchKernel as __cudaLaunchKernel};
}

/// What nvcc's generated code launches with from 13 on.
#[cfg(not(major = "11"))]
mod launch_stubs {
    use super::*;

    cuda_abi::exports! {
        __cudaGetKernel, __cudaGetKernel, 12000, false, __cudaGetKernel(a0: Ptr<u64>, a1: u64);
        __cudaLaunchKernel, __cudaLaunchKernel, 12000, false,
            __cudaLaunchKernel(a0: u64, a1: dim3, a2: dim3, a3: Ptr<u64>, a4: u64, a5: u64);
        __cudaLaunchKernel_ptsz, __cudaLaunchKernel, 12000, true,
            __cudaLaunchKernel(a0: u64, a1: dim3, a2: dim3, a3: Ptr<u64>, a4: u64, a5: u64);
    }

    /// Device code here never calls through the host's function pointers.
    #[unsafe(no_mangle)]
    pub extern "C" fn __cudaRegisterUnifiedTable() {}
}

#[cfg(major = "13")]
mod undocumented {
    use super::*;

    cuda_abi::exports! {
        __cudaGetProcAddress, __cudaGetProcAddress, 13000, false, __cudaGetProcAddress();
    }
}

/// Programs that declare references load; binding one is refused.
#[cfg(major = "11")]
mod references {
    #[unsafe(no_mangle)]
    pub extern "C" fn __cudaRegisterTexture() {}

    #[unsafe(no_mangle)]
    pub extern "C" fn __cudaRegisterSurface() {}
}
