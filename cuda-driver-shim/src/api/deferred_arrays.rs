//! Arrays whose memory the program maps in itself.

use super::{ARRAYS, Array, MIPMAPS, PHYSICAL, Storage};
use crate::prelude::*;
use device::memory::GRANULE;

/// The address and size of each level.
fn ranges(levels: &[Arc<Array>]) -> Result<Vec<(u64, u64)>> {
    let range = |level: &Arc<Array>| match &*level.storage {
        Storage::Deferred(range) => Ok((range.start, range.end - range.start)),
        Storage::Own(_) => Err(Error::InvalidValue),
    };
    levels.iter().map(range).collect()
}

fn requirements(result: Ptr<CUDA_ARRAY_MEMORY_REQUIREMENTS>, levels: &[Arc<Array>], ordinal: i32) -> Result {
    current::device(ordinal)?;
    let size = ranges(levels)?.iter().map(|range| range.1).sum();
    result.write(CUDA_ARRAY_MEMORY_REQUIREMENTS { size, alignment: GRANULE, reserved: [0; 4] })
}

pub fn cuArrayGetMemoryRequirements(result: Ptr<CUDA_ARRAY_MEMORY_REQUIREMENTS>, array: u64, ordinal: i32) -> Result {
    requirements(result, &[ARRAYS.get(array)?], ordinal)
}

pub fn cuMipmappedArrayGetMemoryRequirements(
    result: Ptr<CUDA_ARRAY_MEMORY_REQUIREMENTS>,
    array: u64,
    ordinal: i32,
) -> Result {
    requirements(result, &MIPMAPS.get(array)?, ordinal)
}

/// The caller waits for the stream, which orders the change with its work.
pub fn cuMemMapArrayAsync(changes: Ptr<CUarrayMapInfo>, count: u32, stream: u64) -> Result {
    let (stream, memory) = (current::stream(stream)?, &machine().memory);
    stream.synchronize()?;
    for change in changes.slice(count)? {
        let ranges = match change.resourceType {
            CU_RESOURCE_TYPE_ARRAY => ranges(&[ARRAYS.get(change.resource.array())?])?,
            CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => ranges(&MIPMAPS.get(change.resource.mipmap())?)?,
            _ => return Err(Error::InvalidValue),
        };
        let physical = match change.memOperationType {
            CU_MEM_OPERATION_TYPE_MAP => Some(PHYSICAL.get(change.memHandle.memHandle())?.0.clone()),
            CU_MEM_OPERATION_TYPE_UNMAP => None,
            _ => return Err(Error::InvalidValue),
        };
        let (mut offset, total) = (change.offset, ranges.iter().map(|range| range.1).sum::<u64>());
        let fits = |size: u64| offset.is_multiple_of(GRANULE) && offset.saturating_add(total) <= size;
        ensure(physical.as_ref().is_none_or(|physical| fits(physical.size)))?;
        for (address, size) in ranges {
            // It may have no mapping yet.
            let _ = memory.unmap(address, size);
            if let Some(physical) = &physical {
                memory.map(address, size, offset, physical.clone())?;
                memory.set_access(address, size, stream.context.device, true, true)?;
                offset += size;
            }
        }
    }
    Ok(())
}
