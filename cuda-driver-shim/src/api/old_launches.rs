//! The launch interface from before CUDA 4, in which a function remembers its block and arguments.

use super::{FUNCTIONS, cuLaunchKernel};
use crate::prelude::*;
use std::collections::BTreeMap;

const MAX_PARAMETER_BYTES: u64 = 4096;

#[derive(Clone, Default)]
struct Prepared {
    block: [u32; 3],
    shared_bytes: u32,
    parameters: Vec<u8>,
    parameter_bytes: u64,
}

static PREPARED: Mutex<BTreeMap<u64, Prepared>> = Mutex::new(BTreeMap::new());

fn prepare<T>(function: u64, change: impl FnOnce(&mut Prepared) -> T) -> Result<T> {
    FUNCTIONS.get(function).map(|_| change(PREPARED.lock().entry(function).or_default()))
}

pub fn cuFuncSetBlockShape(function: u64, x: i32, y: i32, z: i32) -> Result {
    prepare(function, |prepared| prepared.block = [x, y, z].map(|size| size as u32))
}

pub fn cuFuncSetSharedSize(function: u64, bytes: u32) -> Result {
    prepare(function, |prepared| prepared.shared_bytes = bytes)
}

pub fn cuParamSetSize(function: u64, bytes: u32) -> Result {
    ensure(u64::from(bytes) <= MAX_PARAMETER_BYTES)?;
    prepare(function, |prepared| prepared.parameter_bytes = bytes.into())
}

fn set_bytes(function: u64, offset: i32, bytes: &[u8]) -> Result {
    ensure(offset >= 0 && offset as u64 + bytes.len() as u64 <= MAX_PARAMETER_BYTES)?;
    prepare(function, |prepared| {
        prepared.parameters.resize(MAX_PARAMETER_BYTES as usize, 0);
        prepared.parameters[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    })
}

pub fn cuParamSeti(function: u64, offset: i32, value: u32) -> Result {
    set_bytes(function, offset, &value.to_le_bytes())
}

pub fn cuParamSetf(function: u64, offset: i32, value: f32) -> Result {
    set_bytes(function, offset, &value.to_le_bytes())
}

pub fn cuParamSetv(function: u64, offset: i32, value: u64, size: u32) -> Result {
    set_bytes(function, offset, super::bytes_at(value, size.into())?)
}

/// A module's references are always available to its functions.
pub fn cuParamSetTexRef(function: u64, _unit: i32, reference: u64) -> Result {
    FUNCTIONS.get(function).and(super::REFERENCES.get(reference)).map(drop)
}

pub fn cuLaunchGridAsync(function: u64, width: i32, height: i32, stream: u64) -> Result {
    let Prepared { block: [x, y, z], shared_bytes, mut parameters, parameter_bytes } =
        prepare(function, |all| all.clone())?;
    parameters.resize(MAX_PARAMETER_BYTES as usize, 0);
    let extra = [
        super::EXTRA_BUFFER,
        parameters.as_ptr() as u64,
        super::EXTRA_BUFFER_SIZE,
        &raw const parameter_bytes as u64,
        0,
    ];
    cuLaunchKernel(function, width as u32, height as u32, 1, x, y, z, shared_bytes, stream, Ptr::NULL, Ptr::of(&extra))
}

pub fn cuLaunchGrid(function: u64, width: i32, height: i32) -> Result {
    cuLaunchGridAsync(function, width, height, 0)
}

pub fn cuLaunch(function: u64) -> Result {
    cuLaunchGrid(function, 1, 1)
}
