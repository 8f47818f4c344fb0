//! Choosing, resetting and connecting devices, and the thread's last error.

use crate::prelude::*;
use crate::status::LAST_ERROR;

pub fn cudaGetLastError() -> Result {
    Status(LAST_ERROR.replace(cudaSuccess)).check()
}

pub fn cudaPeekAtLastError() -> Result {
    Status(LAST_ERROR.get()).check()
}

pub fn cudaGetDevice(device: Ptr<i32>) -> Result {
    device.write(current::device()?)
}

pub fn cudaSetDevice(device: i32) -> Result {
    driver::cuCtxSetCurrent(current::primary(device)?).map(|()| current::choose(device))
}

/// Every device is always available, so the first is the one that the runtime would settle on.
pub fn cudaSetValidDevices(devices: Ptr<i32>, count: i32) -> Result {
    ensure((0..=queried(driver::cuDeviceGetCount)?).contains(&count))?;
    let devices = devices.slice(count as u32)?;
    devices.iter().try_for_each(|&device| driver::cuDeviceGet(Ptr::to(&mut 0), device))?;
    current::choose(devices.first().copied().unwrap_or(0));
    Ok(())
}

/// All devices are alike.
pub fn cudaChooseDevice<Properties>(device: Ptr<i32>, wanted: Ptr<Properties>) -> Result {
    wanted.require()?;
    driver::cuDeviceGet(device, 0)
}

pub fn cudaInitDevice(device: i32, device_flags: u32, flags: u32) -> Result {
    ensure(flags <= cudaInitDeviceFlagsAreValid)?;
    current::primary(device)?;
    if flags == 0 { Ok(()) } else { driver::cuDevicePrimaryCtxSetFlags(device, device_flags) }
}

pub fn cudaSetDeviceFlags(flags: u32) -> Result {
    driver::cuDevicePrimaryCtxSetFlags(current::device()?, flags & !cudaDeviceMapHost)
}

pub fn cudaGetDeviceFlags(flags: Ptr<u32>) -> Result {
    if queried(driver::cuCtxGetCurrent)? != 0 {
        return driver::cuCtxGetFlags(flags);
    }
    let device = current::device()?;
    flags
        .write(queried(|flags| driver::cuDevicePrimaryCtxGetState(device, flags, Ptr::to(&mut 0)))? | cudaDeviceMapHost)
}

pub fn cudaDeviceReset() -> Result {
    driver::cuDevicePrimaryCtxReset(current::device()?)
}

pub use cudaDeviceReset as cudaThreadExit;

pub fn cudaDeviceEnablePeerAccess(peer: i32, flags: u32) -> Result {
    driver::cuCtxEnablePeerAccess(current::primary(peer)?, flags)
}

pub fn cudaDeviceDisablePeerAccess(peer: i32) -> Result {
    driver::cuCtxDisablePeerAccess(current::primary(peer)?)
}

pub fn cudaDeviceGetExecutionCtx(context: Ptr<u64>, device: i32) -> Result {
    context.write_with(|| current::primary(device))
}

pub fn cudaDeviceRegisterAsyncNotification(
    device: i32,
    callback: Option<extern "C" fn(Ptr<cudaAsyncNotificationInfo>, u64, u64)>,
    argument: u64,
    handle: Ptr<u64>,
) -> Result {
    // SAFETY: the two notification structs have the same layout.
    let callback: Option<extern "C" fn(Ptr<CUasyncNotificationInfo>, u64, u64)> =
        unsafe { std::mem::transmute(callback) };
    driver::cuDeviceRegisterAsyncNotification(device, callback, argument, handle)
}

pub fn cudaGetDriverEntryPointByVersion(
    name: Ptr<u8>,
    address: Ptr<u64>,
    version: u32,
    flags: u64,
    status: Ptr<u32>,
) -> Result {
    let per_thread = flags == cudaEnableDefault.into() && cuda_abi::per_thread_default_stream();
    let flags = if per_thread { cudaEnablePerThreadDefaultStream.into() } else { flags };
    driver::cuInit(0)?;
    driver::cuGetProcAddress(name, address, version as i32, flags, status)
}

/// Every device has double precision, so the value needs no conversion.
pub fn cudaSetDoubleForDevice(value: Ptr<f64>) -> Result {
    ensure(!value.is_null())
}

pub use cudaSetDoubleForDevice as cudaSetDoubleForHost;
