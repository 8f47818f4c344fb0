//! Copies of one row of an array, and batches of copies.

use super::{ARRAYS, array_endpoint, batch_option, checked_copy, submit_copy};
use crate::prelude::*;
use device::{Copy, Endpoint};

enum Side {
    Host(u64),
    Device(u64),
    /// With an offset in bytes.
    Array(u64, u64),
}

fn copy_row(destination: Side, source: Side, size: u64, stream: Option<u64>) -> Result {
    let endpoint = |side| match side {
        Side::Host(address) => Ok(Endpoint::linear(address, false)),
        Side::Device(address) => Ok(Endpoint::linear(address, true)),
        // Rows are packed, so the bytes may run on through the whole array.
        Side::Array(array, offset) => {
            let whole = array_endpoint(array, [0; 3], [0; 3])?;
            Ok::<_, Error>(Endpoint { offset: [offset, 0, 0], ..whole })
        }
    };
    submit_copy(|| checked_copy(endpoint(destination)?, endpoint(source)?, [size, 1, 1]), stream)
}

pub fn cuMemcpyDtoA(array: u64, offset: u64, source: u64, size: u64) -> Result {
    copy_row(Side::Array(array, offset), Side::Device(source), size, None)
}

pub fn cuMemcpyHtoA(array: u64, offset: u64, source: u64, size: u64) -> Result {
    copy_row(Side::Array(array, offset), Side::Host(source), size, None)
}

pub fn cuMemcpyHtoAAsync(array: u64, offset: u64, source: u64, size: u64, stream: u64) -> Result {
    copy_row(Side::Array(array, offset), Side::Host(source), size, Some(stream))
}

pub fn cuMemcpyAtoD(destination: u64, array: u64, offset: u64, size: u64) -> Result {
    copy_row(Side::Device(destination), Side::Array(array, offset), size, None)
}

pub fn cuMemcpyAtoH(destination: u64, array: u64, offset: u64, size: u64) -> Result {
    copy_row(Side::Host(destination), Side::Array(array, offset), size, None)
}

pub fn cuMemcpyAtoHAsync(destination: u64, array: u64, offset: u64, size: u64, stream: u64) -> Result {
    copy_row(Side::Host(destination), Side::Array(array, offset), size, Some(stream))
}

pub fn cuMemcpyAtoA(destination: u64, to: u64, source: u64, from: u64, size: u64) -> Result {
    copy_row(Side::Array(destination, to), Side::Array(source, from), size, None)
}

/// Checks every copy before it queues any. Each comes with the order in which its source may be read.
fn copy_batch(count: u64, failed: Ptr<u64>, stream: u64, copy: impl Fn(u64) -> Result<(Copy, u32)>) -> Result {
    failed.write_if_wanted(u64::MAX);
    let (stream, orders) =
        (current::stream(stream)?, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM..=CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    let checked = |index| {
        let copy = copy(index).and_then(|copy| ensure(orders.contains(&copy.1)).map(|()| copy));
        copy.inspect_err(|_| failed.write_if_wanted(index))
    };
    ensure(count > 0)?;
    (0..count).map(checked).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|(copy, order)| match order {
        CU_MEMCPY_SRC_ACCESS_ORDER_STREAM => stream.enqueue(device::Operation::Copy(Arc::new(copy))),
        CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL => stream.copy(copy, true).and_then(|()| stream.synchronize()),
        _ => stream.copy(copy, true),
    })
}

pub fn cuMemcpyBatchAsync_v1(
    destinations: Ptr<u64>,
    sources: Ptr<u64>,
    sizes: Ptr<u64>,
    count: u64,
    attributes: Ptr<CUmemcpyAttributes>,
    starts: Ptr<u64>,
    attribute_count: u64,
    failed: Ptr<u64>,
    stream: u64,
) -> Result {
    copy_batch(count, failed, stream, |index| {
        let side = |addresses: Ptr<u64>| addresses.offset(index).read().map(|address| Endpoint::linear(address, false));
        let copy = checked_copy(side(destinations)?, side(sources)?, [sizes.offset(index).read()?, 1, 1])?;
        Ok((copy, batch_option(attributes, starts, attribute_count, index)?.srcAccessOrder))
    })
}

pub fn cuMemcpyBatchAsync(
    destinations: Ptr<u64>,
    sources: Ptr<u64>,
    sizes: Ptr<u64>,
    count: u64,
    attributes: Ptr<CUmemcpyAttributes>,
    starts: Ptr<u64>,
    attribute_count: u64,
    stream: u64,
) -> Result {
    cuMemcpyBatchAsync_v1(destinations, sources, sizes, count, attributes, starts, attribute_count, Ptr::NULL, stream)
}

pub fn cuMemcpyWithAttributesAsync(
    destination: u64,
    source: u64,
    size: u64,
    attributes: Ptr<CUmemcpyAttributes>,
    stream: u64,
) -> Result {
    cuMemcpyBatchAsync(
        Ptr::of(&[destination]),
        Ptr::of(&[source]),
        Ptr::of(&[size]),
        1,
        attributes,
        Ptr::of(&[0]),
        1,
        stream,
    )
}

/// Sizes count elements: an array's texels, or bytes if there is no array.
fn batch_copy_3d(CUDA_MEMCPY3D_BATCH_OP { src, dst, extent, .. }: CUDA_MEMCPY3D_BATCH_OP) -> Result<Copy> {
    let array = [src, dst].into_iter().find(|side| side.kind == CU_MEMCPY_OPERAND_TYPE_ARRAY);
    let element = array.map_or(Ok(1), |side| ARRAYS.with(side.op.array().array, |array| array.texel.bytes()))?;
    let size = [extent.width.saturating_mul(element), extent.height, extent.depth];
    let endpoint = |side: CUmemcpy3DOperand| match (side.kind, side.op.array(), side.op.ptr()) {
        (CU_MEMCPY_OPERAND_TYPE_ARRAY, CUmemcpy3DOperand_op_array { array, offset }, _) => {
            array_endpoint(array, [offset.x.saturating_mul(element), offset.y, offset.z], size)
        }
        (CU_MEMCPY_OPERAND_TYPE_POINTER, _, rows) => Ok(Endpoint {
            pitch: if rows.rowLength == 0 { size[0] } else { rows.rowLength.saturating_mul(element) },
            rows_per_layer: if rows.layerHeight == 0 { size[1] } else { rows.layerHeight },
            ..Endpoint::linear(rows.ptr, false)
        }),
        _ => Err(Error::InvalidValue),
    };
    checked_copy(endpoint(dst)?, endpoint(src)?, size)
}

pub fn cuMemcpy3DBatchAsync_v1(
    count: u64,
    copies: Ptr<CUDA_MEMCPY3D_BATCH_OP>,
    failed: Ptr<u64>,
    flags: u64,
    stream: u64,
) -> Result {
    ensure(flags == 0)?;
    copy_batch(count, failed, stream, |index| {
        let copy = copies.offset(index).read()?;
        Ok((batch_copy_3d(copy)?, copy.srcAccessOrder))
    })
}

pub fn cuMemcpy3DBatchAsync(count: u64, copies: Ptr<CUDA_MEMCPY3D_BATCH_OP>, flags: u64, stream: u64) -> Result {
    cuMemcpy3DBatchAsync_v1(count, copies, Ptr::NULL, flags, stream)
}

pub fn cuMemcpy3DWithAttributesAsync(copy: Ptr<CUDA_MEMCPY3D_BATCH_OP>, flags: u64, stream: u64) -> Result {
    cuMemcpy3DBatchAsync(1, copy, flags, stream)
}

pub fn cuMemBatchDecompressAsync(
    blocks: Ptr<CUmemDecompressParams>,
    count: u64,
    flags: u32,
    failed: Ptr<u64>,
    stream: u64,
) -> Result {
    failed.write_if_wanted(u64::MAX);
    let stream = ensure(flags == 0).and(current::stream(stream))?;
    let mut batch = device::Decompression::new(stream.context.clone());
    for (index, block) in (0..).zip(blocks.slice(count)?) {
        ensure(block.algo == CU_MEM_DECOMPRESS_ALGORITHM_LZ4)
            .and_then(|()| batch.add(block.src, block.srcNumBytes, block.dst, block.dstActBytes.address()))
            .inspect_err(|_| failed.write_if_wanted(index))?;
    }
    stream.enqueue(device::Operation::Native(Arc::new(batch)))
}
