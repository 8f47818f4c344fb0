//! `libnvidia-ml.so.1`. It reads the settings and never starts the driver, since programs use NVML to count devices
//! before they fork. As on a GPU, `CUDA_VISIBLE_DEVICES` hides nothing from it.
//!
//! After adding a function here, run `cuda-abi/generator/nvml.py` to take it off the list of unsupported ones.

mod status;

use cuda_abi::Ptr;
use device::attributes::{DRIVER_RELEASE, DRIVER_VERSION, NAME, bus_id, pci_address};
use device::settings::{Settings, uuid_text};
use parking_lot::Mutex;
use status::{Library, Result, Status};

/// A handle is this plus the device's index.
const FIRST_HANDLE: u64 = 0x0fff_0000_0000;

/// The settings, and how many `nvmlInit` calls have not been shut down.
static SESSION: Mutex<Option<(Settings, u32)>> = Mutex::new(None);

fn settings() -> Result<Settings> {
    SESSION.lock().as_ref().map(|session| session.0.clone()).ok_or(Status::Uninitialized)
}

fn index(handle: u64) -> Result<usize> {
    let index = handle.wrapping_sub(FIRST_HANDLE) as usize;
    (index < settings()?.devices).then_some(index).ok_or(Status::InvalidArgument)
}

fn find(handle: Ptr<u64>, matches: impl Fn(usize) -> bool) -> Result {
    handle.write(FIRST_HANDLE + (0..settings()?.devices).find(|&index| matches(index)).ok_or(Status::NotFound)? as u64)
}

fn write_text(buffer: Ptr<u8>, capacity: u32, text: &str) -> Result {
    settings()?;
    (text.len() < capacity as usize).then_some(()).ok_or(Status::InsufficientSize)?;
    Ok(buffer.write_text(capacity.into(), text).map(drop)?)
}

/// Each process has its devices to itself, so only this one's allocations count. The total, the free and the used.
fn memory(handle: u64) -> Result<[u64; 3]> {
    let (index, total, mut used) = (index(handle)?, settings()?.memory, 0);
    // SAFETY: the names are terminated, the driver is never unloaded, and the function has this signature.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let function = if driver.is_null() { driver } else { libc::dlsym(driver, c"softwarpGetMemoryInUse".as_ptr()) };
        let function: Option<extern "C" fn(u64, Ptr<u64>) -> u32> = std::mem::transmute(function);
        function.map(|function| function(index as u64, Ptr::to(&mut used)));
    }
    Ok([total, total.saturating_sub(used), used])
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PciInfo {
    short_id: [u8; 16],
    /// Domain, bus and device.
    address: [i32; 3],
    vendor_ids: [u32; 2],
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
}

fn pci_info(index: usize) -> PciInfo {
    PciInfo { short_id: padded(&bus_id(index)[4..]), address: pci_address(index), vendor_ids: [0; 2] }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LongPciInfo(PciInfo, [u8; 32]);

/// Each body is exported under all the names before it.
macro_rules! functions {
    ($($($name:ident)|+ ($($argument:tt)*) $body:block)*) => {$(functions!(@each [$($name)+] ($($argument)*) $body);)*};
    (@each [$($name:ident)+] $arguments:tt $body:block) => {$(functions!(@one $name $arguments $body);)+};
    (@one $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $type),*) -> u32 {
            cuda_abi::guard::<Library, Result>(stringify!($name), false, || $body)
        }
    };
}

functions! {
    nvmlInit | nvmlInit_v2 | nvmlInitWithFlags() {
        let settings = Settings::from_environment().inspect_err(|message| device::report(message));
        let settings = settings.map_err(|_| Status::DriverNotLoaded)?;
        SESSION.lock().get_or_insert((settings, 0)).1 += 1;
        Ok(())
    }
    nvmlShutdown() {
        let mut session = SESSION.lock();
        session.as_mut().ok_or(Status::Uninitialized)?.1 -= 1;
        session.take_if(|session| session.1 == 0);
        Ok(())
    }
    nvmlSystemGetDriverVersion(buffer: Ptr<u8>, capacity: u32) {
        write_text(buffer, capacity, DRIVER_RELEASE)
    }
    nvmlSystemGetNVMLVersion(buffer: Ptr<u8>, capacity: u32) {
        write_text(buffer, capacity, &format!("{}.{DRIVER_RELEASE}", DRIVER_VERSION / 1000))
    }
    nvmlSystemGetCudaDriverVersion | nvmlSystemGetCudaDriverVersion_v2(version: Ptr<i32>) {
        version.write(DRIVER_VERSION)
    }
    nvmlUnitGetCount | nvmlGetExcludedDeviceCount(count: Ptr<u32>) {
        settings().and_then(|_| count.write(0))
    }
    nvmlDeviceGetCount | nvmlDeviceGetCount_v2(count: Ptr<u32>) {
        count.write(settings()?.devices as u32)
    }
    nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2(number: u32, handle: Ptr<u64>) {
        handle.write(FIRST_HANDLE + index(FIRST_HANDLE + u64::from(number))? as u64)
    }
    nvmlDeviceGetHandleByUUID(uuid: Ptr<u8>, handle: Ptr<u64>) {
        let uuid = uuid.text()?;
        find(handle, |index| uuid_text(index) == uuid)
    }
    nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2(id: Ptr<u8>, handle: Ptr<u64>) {
        let id = id.text()?.to_uppercase();
        find(handle, |index| id.len() >= "00:00.0".len() && bus_id(index).ends_with(&id))
    }
    nvmlDeviceGetIndex | nvmlDeviceGetMinorNumber(handle: u64, number: Ptr<u32>) {
        number.write(index(handle)? as u32)
    }
    nvmlDeviceGetName(handle: u64, buffer: Ptr<u8>, capacity: u32) {
        index(handle).and_then(|_| write_text(buffer, capacity, NAME))
    }
    nvmlDeviceGetUUID(handle: u64, buffer: Ptr<u8>, capacity: u32) {
        write_text(buffer, capacity, &uuid_text(index(handle)?))
    }
    nvmlDeviceGetCudaComputeCapability(handle: u64, major: Ptr<u32>, minor: Ptr<u32>) {
        let architecture = index(handle).and(settings())?.architecture;
        major.write(architecture / 10).and(minor.write(architecture % 10))
    }
    nvmlDeviceGetMemoryInfo(handle: u64, info: Ptr<[u64; 3]>) {
        info.write(memory(handle)?)
    }
    nvmlDeviceGetMemoryInfo_v2(handle: u64, info: Ptr<u64>) {
        // After the caller's version number come the total, the reserved, the free and the used.
        let [total, free, used] = memory(handle)?;
        info.require()?.offset(1).write_all_if_wanted([total, 0, free, used]);
        Ok(())
    }
    nvmlDeviceGetPciInfo | nvmlDeviceGetPciInfo_v2(handle: u64, info: Ptr<PciInfo>) {
        info.write(pci_info(index(handle)?))
    }
    nvmlDeviceGetPciInfo_v3(handle: u64, info: Ptr<LongPciInfo>) {
        index(handle).and_then(|index| info.write(LongPciInfo(pci_info(index), padded(&bus_id(index)))))
    }
    nvmlDeviceGetBrand | nvmlDeviceGetComputeMode | nvmlDeviceGetMultiGpuBoard | nvmlDeviceIsMigDeviceHandle
        | nvmlDeviceGetMaxMigDeviceCount(handle: u64, value: Ptr<u32>) {
        // For each of these, 0 means unknown, the default or none.
        index(handle).and_then(|_| value.write(0))
    }
    nvmlDeviceGetP2PStatus(first: u64, second: u64, _capability: u32, status: Ptr<u32>) {
        index(first).and(index(second)).and_then(|_| status.write(0))
    }
    nvmlDeviceGetComputeRunningProcesses | nvmlDeviceGetComputeRunningProcesses_v2
        | nvmlDeviceGetComputeRunningProcesses_v3 | nvmlDeviceGetGraphicsRunningProcesses
        | nvmlDeviceGetGraphicsRunningProcesses_v2 | nvmlDeviceGetGraphicsRunningProcesses_v3(handle: u64, count: Ptr<u32>) {
        // No other process shares a device.
        index(handle).and_then(|_| count.write(0))
    }
}

/// A GPU without some sensor or feature gives the same answer, so it needs no message.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> u32 {
            settings().err().unwrap_or(Status::NotSupported).into()
        }
    )*};
}

include!("generated/unsupported.rs");
