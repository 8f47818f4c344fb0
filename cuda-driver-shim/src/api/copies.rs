//! Copies and fills. A synchronous function is its asynchronous twin without a stream.

use crate::prelude::*;
use device::{Copy, Endpoint, Fill, limits};

pub fn checked_copy(destination: Endpoint, source: Endpoint, extent: [u64; 3]) -> Result<Copy> {
    // SAFETY: the C caller promises that host addresses are valid until the copy is done.
    unsafe { Copy::new(&machine().memory, destination, source, extent) }
}

pub fn submit_copy(copy: impl FnOnce() -> Result<Copy>, stream: Option<u64>) -> Result {
    current::stream(stream.unwrap_or(0))?.copy(copy()?, stream.is_some())
}

/// Each side is an address, and whether it must be the device's.
fn copy_bytes(destination: (u64, bool), source: (u64, bool), size: u64, stream: Option<u64>) -> Result {
    let [destination, source] = [destination, source].map(|(address, on_device)| Endpoint::linear(address, on_device));
    submit_copy(|| checked_copy(destination, source, [size, 1, 1]), stream)
}

macro_rules! linear_copies {
    ($($synchronous:ident, $asynchronous:ident: $to_device:literal, $from_device:literal;)*) => {$(
        pub fn $synchronous(destination: u64, source: u64, size: u64) -> Result {
            copy_bytes((destination, $to_device), (source, $from_device), size, None)
        }

        pub fn $asynchronous(destination: u64, source: u64, size: u64, stream: u64) -> Result {
            copy_bytes((destination, $to_device), (source, $from_device), size, Some(stream))
        }
    )*};
}

linear_copies! {
    cuMemcpy, cuMemcpyAsync: false, false;
    cuMemcpyHtoD, cuMemcpyHtoDAsync: true, false;
    cuMemcpyDtoH, cuMemcpyDtoHAsync: false, true;
    cuMemcpyDtoD, cuMemcpyDtoDAsync: true, true;
}

/// A synchronous peer copy is ordered with the work of both contexts.
fn between_contexts(contexts: [u64; 2], stream: Option<u64>, copy: impl FnOnce() -> Result<Copy>) -> Result {
    for handle in contexts {
        let context = current::context_or_current(handle)?;
        stream.map_or_else(|| context.synchronize(), |_| Ok(()))?;
    }
    submit_copy(copy, stream)?;
    stream.map_or_else(|| current::stream(0)?.synchronize(), |_| Ok(()))
}

fn peer_bytes(destination: u64, source: u64, size: u64) -> impl FnOnce() -> Result<Copy> {
    move || checked_copy(Endpoint::linear(destination, true), Endpoint::linear(source, true), [size, 1, 1])
}

pub fn cuMemcpyPeer(destination: u64, to: u64, source: u64, from: u64, size: u64) -> Result {
    between_contexts([to, from], None, peer_bytes(destination, source, size))
}

pub fn cuMemcpyPeerAsync(destination: u64, to: u64, source: u64, from: u64, size: u64, stream: u64) -> Result {
    between_contexts([to, from], Some(stream), peer_bytes(destination, source, size))
}

/// `places` holds the host address, the device address and the array, and `kind` says which counts.
fn endpoint(
    kind: u32,
    places: [u64; 3],
    offset: [u64; 3],
    [pitch, rows_per_layer]: [u64; 2],
    extent: [u64; 3],
) -> Result<Endpoint> {
    let (base, on_device) = match kind {
        CU_MEMORYTYPE_ARRAY => return super::array_endpoint(places[2], offset, extent),
        CU_MEMORYTYPE_HOST => (places[0], false),
        CU_MEMORYTYPE_DEVICE => (places[1], true),
        CU_MEMORYTYPE_UNIFIED => (places[1], false),
        _ => return Err(Error::InvalidValue),
    };
    ensure(pitch <= limits::MAX_PITCH || extent[1..] == [1, 1])?;
    Ok(Endpoint { base, offset, pitch, rows_per_layer, on_device, array: 0 })
}

pub fn copy_3d(c: CUDA_MEMCPY3D) -> Result<Copy> {
    let extent = [c.WidthInBytes, c.Height, c.Depth];
    let source = [c.srcHost, c.srcDevice, c.srcArray];
    let source = endpoint(c.srcMemoryType, source, [c.srcXInBytes, c.srcY, c.srcZ], [c.srcPitch, c.srcHeight], extent)?;
    let destination = [c.dstHost, c.dstDevice, c.dstArray];
    let destination =
        endpoint(c.dstMemoryType, destination, [c.dstXInBytes, c.dstY, c.dstZ], [c.dstPitch, c.dstHeight], extent)?;
    checked_copy(destination, source, extent)
}

fn copy_2d(c: CUDA_MEMCPY2D) -> Result<Copy> {
    let extent = [c.WidthInBytes, c.Height, 1];
    let source = endpoint(
        c.srcMemoryType,
        [c.srcHost, c.srcDevice, c.srcArray],
        [c.srcXInBytes, c.srcY, 0],
        [c.srcPitch, 0],
        extent,
    )?;
    let destination = endpoint(
        c.dstMemoryType,
        [c.dstHost, c.dstDevice, c.dstArray],
        [c.dstXInBytes, c.dstY, 0],
        [c.dstPitch, 0],
        extent,
    )?;
    checked_copy(destination, source, extent)
}

pub fn cuMemcpy2D(copy: Ptr<CUDA_MEMCPY2D>) -> Result {
    submit_copy(|| copy_2d(copy.read()?), None)
}

pub use cuMemcpy2D as cuMemcpy2DUnaligned;

pub fn cuMemcpy2DAsync(copy: Ptr<CUDA_MEMCPY2D>, stream: u64) -> Result {
    submit_copy(|| copy_2d(copy.read()?), Some(stream))
}

pub fn cuMemcpy3D(copy: Ptr<CUDA_MEMCPY3D>) -> Result {
    submit_copy(|| copy_3d(copy.read()?), None)
}

pub fn cuMemcpy3DAsync(copy: Ptr<CUDA_MEMCPY3D>, stream: u64) -> Result {
    submit_copy(|| copy_3d(copy.read()?), Some(stream))
}

/// The peer form has its contexts where the plain one has reserved fields.
fn peer_3d(copy: Ptr<CUDA_MEMCPY3D_PEER>, stream: Option<u64>) -> Result {
    let peers = copy.read()?;
    between_contexts([peers.dstContext, peers.srcContext], stream, || copy_3d(copy.same_layout().read()?))
}

pub fn cuMemcpy3DPeer(copy: Ptr<CUDA_MEMCPY3D_PEER>) -> Result {
    peer_3d(copy, None)
}

pub fn cuMemcpy3DPeerAsync(copy: Ptr<CUDA_MEMCPY3D_PEER>, stream: u64) -> Result {
    peer_3d(copy, Some(stream))
}

fn fill(target: [u64; 2], value: u32, element_bytes: usize, size: [u64; 2], stream: Option<u64>) -> Result {
    let queue = current::stream(stream.unwrap_or(0))?;
    queue.fill(Fill::new(&machine().memory, target, value, element_bytes as u64, size)?, stream.is_some())
}

macro_rules! fills {
    ($($element:ty: $line:ident, $line_async:ident, $rows:ident, $rows_async:ident;)*) => {$(
        pub fn $line(address: u64, value: $element, count: u64) -> Result {
            $rows(address, 0, value, count, 1)
        }

        pub fn $line_async(address: u64, value: $element, count: u64, stream: u64) -> Result {
            $rows_async(address, 0, value, count, 1, stream)
        }

        pub fn $rows(address: u64, pitch: u64, value: $element, width: u64, height: u64) -> Result {
            fill([address, pitch], value.into(), size_of::<$element>(), [width, height], None)
        }

        pub fn $rows_async(address: u64, pitch: u64, value: $element, width: u64, height: u64, stream: u64) -> Result {
            fill([address, pitch], value.into(), size_of::<$element>(), [width, height], Some(stream))
        }
    )*};
}

fills! {
    u8: cuMemsetD8, cuMemsetD8Async, cuMemsetD2D8, cuMemsetD2D8Async;
    u16: cuMemsetD16, cuMemsetD16Async, cuMemsetD2D16, cuMemsetD2D16Async;
    u32: cuMemsetD32, cuMemsetD32Async, cuMemsetD2D32, cuMemsetD2D32Async;
}
