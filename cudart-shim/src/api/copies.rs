//! Copies. Each that is not a plain run of bytes becomes the driver's three-dimensional copy.

use super::arrays::{element_bytes, shape};
use crate::prelude::*;

/// The memory types of the source and the destination.
fn memory_types(direction: u32) -> Result<[u32; 2]> {
    const HOST: u32 = CU_MEMORYTYPE_HOST;
    const DEVICE: u32 = CU_MEMORYTYPE_DEVICE;
    let types = [[HOST, HOST], [HOST, DEVICE], [DEVICE, HOST], [DEVICE, DEVICE], [CU_MEMORYTYPE_UNIFIED; 2]];
    types.get(direction as usize).copied().ok_or(Status(cudaErrorInvalidMemcpyDirection))
}

fn copy_bytes(to: u64, from: u64, size: u64, direction: u32, stream: Option<u64>) -> Result {
    match (direction, stream) {
        (cudaMemcpyHostToDevice, None) => driver::cuMemcpyHtoD(to, from, size),
        (cudaMemcpyHostToDevice, Some(stream)) => driver::cuMemcpyHtoDAsync(to, from, size, stream),
        (cudaMemcpyDeviceToHost, None) => driver::cuMemcpyDtoH(to, from, size),
        (cudaMemcpyDeviceToHost, Some(stream)) => driver::cuMemcpyDtoHAsync(to, from, size, stream),
        (cudaMemcpyDeviceToDevice, None) => driver::cuMemcpyDtoD(to, from, size),
        (cudaMemcpyDeviceToDevice, Some(stream)) => driver::cuMemcpyDtoDAsync(to, from, size, stream),
        (cudaMemcpyHostToHost | cudaMemcpyDefault, None) => driver::cuMemcpy(to, from, size),
        (cudaMemcpyHostToHost | cudaMemcpyDefault, Some(stream)) => driver::cuMemcpyAsync(to, from, size, stream),
        _ => Err(Status(cudaErrorInvalidMemcpyDirection)),
    }
}

/// One side of a copy. `offset` counts bytes, rows and layers.
#[derive(Clone, Copy, Default)]
pub(super) struct Side {
    array: u64,
    memory: cudaPitchedPtr,
    offset: [u64; 3],
}

impl Side {
    pub(super) fn rows(ptr: u64, pitch: u64) -> Self {
        Self { memory: cudaPitchedPtr { ptr, pitch, xsize: pitch, ysize: 1 }, ..Self::default() }
    }

    fn array(array: u64, x: u64, y: u64) -> Result<Self> {
        Status(cudaErrorInvalidResourceHandle).unless(array != 0)?;
        Ok(Self { array, offset: [x, y, 0], ..Self::default() })
    }

    /// An array lies on the device, whatever the direction says.
    fn memory_type(&self, stated: u32, [width, height, depth]: [u64; 3]) -> Result<u32> {
        if self.array != 0 {
            return Status(cudaErrorInvalidMemcpyDirection)
                .unless(stated != CU_MEMORYTYPE_HOST)
                .map(|()| CU_MEMORYTYPE_ARRAY);
        }
        Status(cudaErrorInvalidPitchValue)
            .unless(width <= self.memory.pitch || height <= 1 && depth <= 1)
            .map(|()| stated)
    }
}

pub(super) fn describe(to: Side, from: Side, extent: [u64; 3], direction: u32) -> Result<CUDA_MEMCPY3D> {
    let ([source, destination], mut c) = (memory_types(direction)?, CUDA_MEMCPY3D::default());
    (c.srcMemoryType, c.dstMemoryType) = (from.memory_type(source, extent)?, to.memory_type(destination, extent)?);
    let place = |side: Side| (side.offset, [side.memory.ptr; 2], side.array, side.memory.pitch, side.memory.ysize);
    ([c.srcXInBytes, c.srcY, c.srcZ], [c.srcHost, c.srcDevice], c.srcArray, c.srcPitch, c.srcHeight) = place(from);
    ([c.dstXInBytes, c.dstY, c.dstZ], [c.dstHost, c.dstDevice], c.dstArray, c.dstPitch, c.dstHeight) = place(to);
    [c.WidthInBytes, c.Height, c.Depth] = extent;
    Ok(c)
}

/// What widths and positions count: an array's elements, or else bytes.
fn unit(array: u64) -> Result<u64> {
    if array == 0 { Ok(1) } else { shape(array).map(element_bytes) }
}

pub(super) fn from_parameters(p: cudaMemcpy3DParms) -> Result<CUDA_MEMCPY3D> {
    let side = |array, position: cudaPos, memory: cudaPitchedPtr| {
        ensure((array == 0) != (memory.ptr == 0))?;
        Ok::<_, Status>(Side {
            array,
            memory,
            offset: [position.x.saturating_mul(unit(array)?), position.y, position.z],
        })
    };
    let (to, from) = (side(p.dstArray, p.dstPos, p.dstPtr)?, side(p.srcArray, p.srcPos, p.srcPtr)?);
    let units = [unit(p.srcArray)?, unit(p.dstArray)?];
    ensure(p.srcArray == 0 || p.dstArray == 0 || units[0] == units[1])?;
    describe(to, from, [p.extent.width.saturating_mul(units[0].max(units[1])), p.extent.height, p.extent.depth], p.kind)
}

pub(super) fn to_parameters(c: CUDA_MEMCPY3D) -> Result<cudaMemcpy3DParms> {
    let units = [unit(c.srcArray)?, unit(c.dstArray)?];
    let on_device = [c.srcMemoryType, c.dstMemoryType].map(|kind| u32::from(kind != CU_MEMORYTYPE_HOST));
    Ok(cudaMemcpy3DParms {
        srcArray: c.srcArray,
        srcPos: cudaPos { x: c.srcXInBytes / units[0], y: c.srcY, z: c.srcZ },
        srcPtr: cudaPitchedPtr { ptr: c.srcDevice, pitch: c.srcPitch, xsize: c.srcPitch, ysize: c.srcHeight },
        dstArray: c.dstArray,
        dstPos: cudaPos { x: c.dstXInBytes / units[1], y: c.dstY, z: c.dstZ },
        dstPtr: cudaPitchedPtr { ptr: c.dstDevice, pitch: c.dstPitch, xsize: c.dstPitch, ysize: c.dstHeight },
        extent: cudaExtent { width: c.WidthInBytes / units[0].max(units[1]), height: c.Height, depth: c.Depth },
        kind: on_device[0] * 2 + on_device[1],
    })
}

fn submit(mut copy: CUDA_MEMCPY3D, stream: Option<u64>) -> Result {
    let copy = Ptr::to(&mut copy);
    stream.map_or_else(|| driver::cuMemcpy3D(copy), |stream| driver::cuMemcpy3DAsync(copy, stream))
}

fn copy_peers(p: cudaMemcpy3DPeerParms, stream: Option<u64>) -> Result {
    let cudaMemcpy3DPeerParms { srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, .. } = p;
    let kind = cudaMemcpyDeviceToDevice;
    let plain =
        from_parameters(cudaMemcpy3DParms { srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, kind })?;
    let (srcContext, dstContext) = (current::primary(p.srcDevice)?, current::primary(p.dstDevice)?);
    let mut copy = CUDA_MEMCPY3D_PEER { srcContext, dstContext, ..resized(plain) };
    let copy = Ptr::to(&mut copy);
    stream.map_or_else(|| driver::cuMemcpy3DPeer(copy), |stream| driver::cuMemcpy3DPeerAsync(copy, stream))
}

/// The address of some bytes of a variable, for a copy that may have this direction besides those within the device.
pub(super) fn in_symbol(symbol: u64, offset: u64, size: u64, direction: u32, allowed: u32) -> Result<u64> {
    let (address, room) = registry::variable(symbol)?;
    ensure(offset.checked_add(size).is_some_and(|end| end <= room))?;
    Status(cudaErrorInvalidMemcpyDirection)
        .unless([allowed, cudaMemcpyDeviceToDevice, cudaMemcpyDefault].contains(&direction))?;
    Ok(address + offset)
}

/// Bytes that run on from a position in an array through the following rows.
fn array_run(array: u64, x: u64, y: u64, size: u64) -> Result<impl Fn(u64) -> (Side, u64)> {
    let shape = shape(array)?;
    let row = shape.Width * element_bytes(shape);
    let start = y.saturating_mul(row).saturating_add(x);
    ensure(x < row && start.saturating_add(size) <= row * shape.Height.max(1))?;
    Ok(move |done: u64| {
        let (x, y) = ((start + done) % row, (start + done) / row);
        (Side { array, offset: [x, y, 0], ..Side::default() }, row - x)
    })
}

fn linear_run(address: u64) -> impl Fn(u64) -> (Side, u64) {
    move |done| (Side::rows(address.wrapping_add(done), 0), u64::MAX)
}

/// Each side gives its position after so many bytes, and how many follow it in one piece.
fn copy_runs(
    to: impl Fn(u64) -> (Side, u64),
    from: impl Fn(u64) -> (Side, u64),
    size: u64,
    direction: u32,
    stream: Option<u64>,
) -> Result {
    let mut done = 0;
    while done < size {
        let ((to, room), (from, available)) = (to(done), from(done));
        let length = room.min(available).min(size - done);
        submit(describe(to, from, [length, 1, 1], direction)?, stream)?;
        done += length;
    }
    Ok(())
}

/// A function and its asynchronous twin, which differ in `stream`.
macro_rules! copies {
    ($stream:ident; $($name:ident, $twin:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        pub fn $name($($argument: $type),*) -> Result {
            let $stream: Option<u64> = None;
            $body
        }

        pub fn $twin($($argument: $type,)* stream: u64) -> Result {
            let $stream = Some(stream);
            $body
        }
    )*};
}

copies! {
    stream;
    cudaMemcpy, cudaMemcpyAsync(to: u64, from: u64, size: u64, direction: u32) {
        copy_bytes(to, from, size, direction, stream)
    }
    cudaMemcpyToSymbol, cudaMemcpyToSymbolAsync(symbol: u64, from: u64, size: u64, offset: u64, direction: u32) {
        copy_bytes(in_symbol(symbol, offset, size, direction, cudaMemcpyHostToDevice)?, from, size, direction, stream)
    }
    cudaMemcpyFromSymbol, cudaMemcpyFromSymbolAsync(to: u64, symbol: u64, size: u64, offset: u64, direction: u32) {
        copy_bytes(to, in_symbol(symbol, offset, size, direction, cudaMemcpyDeviceToHost)?, size, direction, stream)
    }
    cudaMemcpyPeer, cudaMemcpyPeerAsync(to: u64, to_device: i32, from: u64, from_device: i32, size: u64) {
        let (to_context, from_context) = (current::primary(to_device)?, current::primary(from_device)?);
        match stream {
            None => driver::cuMemcpyPeer(to, to_context, from, from_context, size),
            Some(stream) => driver::cuMemcpyPeerAsync(to, to_context, from, from_context, size, stream),
        }
    }
    cudaMemcpy2D, cudaMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, pitch: u64, width: u64, height: u64, kind: u32) {
        submit(describe(Side::rows(to, to_pitch), Side::rows(from, pitch), [width, height, 1], kind)?, stream)
    }
    cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync(
        array: u64, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, direction: u32
    ) {
        submit(describe(Side::array(array, x, y)?, Side::rows(from, pitch), [width, height, 1], direction)?, stream)
    }
    cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync(
        to: u64, pitch: u64, array: u64, x: u64, y: u64, width: u64, height: u64, direction: u32
    ) {
        submit(describe(Side::rows(to, pitch), Side::array(array, x, y)?, [width, height, 1], direction)?, stream)
    }
    cudaMemcpyToArray, cudaMemcpyToArrayAsync(array: u64, x: u64, y: u64, from: u64, size: u64, direction: u32) {
        copy_runs(array_run(array, x, y, size)?, linear_run(from), size, direction, stream)
    }
    cudaMemcpyFromArray, cudaMemcpyFromArrayAsync(to: u64, array: u64, x: u64, y: u64, size: u64, direction: u32) {
        copy_runs(linear_run(to), array_run(array, x, y, size)?, size, direction, stream)
    }
    cudaMemcpy3D, cudaMemcpy3DAsync(parameters: Ptr<cudaMemcpy3DParms>) {
        let (parameters, cudaExtent { width, height, depth }) = (parameters.read()?, parameters.read()?.extent);
        if [width, height, depth].contains(&0) { Ok(()) } else { submit(from_parameters(parameters)?, stream) }
    }
    cudaMemcpy3DPeer, cudaMemcpy3DPeerAsync(parameters: Ptr<cudaMemcpy3DPeerParms>) {
        copy_peers(parameters.read()?, stream)
    }
}

pub fn cudaMemcpyArrayToArray(
    to: u64,
    to_x: u64,
    to_y: u64,
    from: u64,
    x: u64,
    y: u64,
    size: u64,
    direction: u32,
) -> Result {
    copy_runs(array_run(to, to_x, to_y, size)?, array_run(from, x, y, size)?, size, direction, None)
}

pub fn cudaMemcpy2DArrayToArray(
    to: u64,
    to_x: u64,
    to_y: u64,
    from: u64,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    direction: u32,
) -> Result {
    submit(describe(Side::array(to, to_x, to_y)?, Side::array(from, x, y)?, [width, height, 1], direction)?, None)
}
