//! Initialization, error texts, and looking functions up.

use crate::exports::EXPORTS;
use crate::prelude::*;
use std::ffi::CString;
use std::sync::LazyLock;

pub fn cuInit(flags: u32) -> Result {
    ensure(flags == 0)?;
    crate::process::initialize()
}

pub fn cuDriverGetVersion(version: Ptr<i32>) -> Result {
    version.write(device::attributes::DRIVER_VERSION)
}

fn status_index(status: u32, text: Ptr<Ptr<u8>>) -> Result<usize> {
    text.write::<Error>(Ptr::NULL)?;
    STATUS_NAMES.iter().position(|&(known, _)| known == status).ok_or(Error::InvalidValue)
}

pub fn cuGetErrorName(status: u32, name: Ptr<Ptr<u8>>) -> Result {
    name.write(Ptr::of_text(STATUS_NAMES[status_index(status, name)?].1))
}

pub fn cuGetErrorString(status: u32, text: Ptr<Ptr<u8>>) -> Result {
    static TEXTS: LazyLock<Vec<CString>> = LazyLock::new(|| cuda_abi::status_texts(STATUS_NAMES));
    text.write(Ptr::of_text(&TEXTS[status_index(status, text)?]))
}

pub fn cuGetExportTable(table: Ptr<u64>, id: Ptr<CUuuid>) -> Result {
    table.write::<Error>(0)?;
    table.write(crate::private::find_table(id.read()?.bytes)?)
}

/// Gives the newest variant that is not newer than `version`.
pub fn cuGetProcAddress(name: Ptr<u8>, address: Ptr<u64>, version: i32, flags: u64, status: Ptr<u32>) -> Result {
    ensure(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM.into())?;
    let (name, per_thread) = (name.text()?, flags == u64::from(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
    let first = EXPORTS.partition_point(|export| export.function < &name);
    let variants = || EXPORTS[first..].iter().take_while(|export| export.function == name);
    let fitting = variants().filter(|export| export.since as i32 <= version && (per_thread || !export.per_thread));
    let found = fitting.max_by_key(|export| (export.since, export.per_thread));
    status.write_if_wanted(match (found, variants().next()) {
        (Some(_), _) => CU_GET_PROC_ADDRESS_SUCCESS,
        (None, Some(_)) => CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT,
        (None, None) => CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
    });
    address.write(found.map_or(0, |export| export.address as u64))
}

pub fn cuGetProcAddress_v1(name: Ptr<u8>, address: Ptr<u64>, version: i32, flags: u64) -> Result {
    cuGetProcAddress(name, address, version, flags, Ptr::NULL)?;
    Error::NotFound.unless(address.read()? != 0)
}

/// With no profiler attached, a GPU's driver does nothing either.
pub fn cuProfilerStart() -> Result {
    context().map(drop)
}

pub use cuProfilerStart as cuProfilerStop;
