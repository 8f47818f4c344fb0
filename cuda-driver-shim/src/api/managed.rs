//! Advice and prefetches for managed memory. Nothing needs to move, so they are checked and remembered.

use super::{location_device, on_device, write_attribute};
use crate::prelude::*;
use device::memory::{Advice, Allocation, Kind};

fn managed(address: u64, size: u64) -> Result<Arc<Allocation>> {
    let found = machine().memory.find(address).filter(|found| found.kind == Kind::Managed);
    found.filter(|found| size > 0 && found.holds(address, size)).ok_or(Error::InvalidValue)
}

fn advise(address: u64, size: u64, change: impl Fn(&mut Advice)) -> Result {
    managed(address, size).map(|found| found.advice.lock().change(address..address + size, change))
}

/// A device's ordinal, or -1 for the host.
fn location_number(location: CUmemLocation) -> Result<i32> {
    Ok(location_device(location)?.map_or(CU_DEVICE_CPU as i32, |device| device as i32))
}

fn numbered_location(number: i32) -> CUmemLocation {
    if number == CU_DEVICE_CPU as i32 {
        CUmemLocation { kind: CU_MEM_LOCATION_TYPE_HOST, id: 0 }
    } else {
        on_device(number)
    }
}

pub fn cuMemAdvise(address: u64, size: u64, advice: u32, location: CUmemLocation) -> Result {
    let needs_location = matches!(advice, CU_MEM_ADVISE_SET_PREFERRED_LOCATION | CU_MEM_ADVISE_SET_ACCESSED_BY..);
    let number = if needs_location { location_number(location)? } else { 0 };
    ensure((CU_MEM_ADVISE_SET_READ_MOSTLY..=CU_MEM_ADVISE_UNSET_ACCESSED_BY).contains(&advice))?;
    advise(address, size, |pages| match advice {
        CU_MEM_ADVISE_SET_READ_MOSTLY => pages.read_mostly = true,
        CU_MEM_ADVISE_UNSET_READ_MOSTLY => pages.read_mostly = false,
        CU_MEM_ADVISE_SET_PREFERRED_LOCATION => pages.preferred = Some(number),
        CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => pages.preferred = None,
        CU_MEM_ADVISE_SET_ACCESSED_BY => pages.accessed_by |= 1 << (number + 1),
        _ => pages.accessed_by &= !(1 << (number + 1)),
    })
}

pub fn cuMemAdvise_v1(address: u64, size: u64, advice: u32, device: i32) -> Result {
    cuMemAdvise(address, size, advice, numbered_location(device))
}

pub fn cuMemPrefetchAsync(address: u64, size: u64, location: CUmemLocation, flags: u32, stream: u64) -> Result {
    let number = current::stream(stream).and(ensure(flags == 0)).and(location_number(location))?;
    advise(address, size, |pages| pages.last_prefetch = Some(number))
}

pub fn cuMemPrefetchAsync_v1(address: u64, size: u64, device: i32, stream: u64) -> Result {
    cuMemPrefetchAsync(address, size, numbered_location(device), 0, stream)
}

/// Discarded contents are indeterminate, so they may stay.
pub fn cuMemDiscardBatchAsync(addresses: Ptr<u64>, sizes: Ptr<u64>, count: u64, flags: u64, stream: u64) -> Result {
    current::stream(stream).and(ensure(flags == 0 && count > 0))?;
    addresses
        .slice(count)?
        .iter()
        .zip(sizes.slice(count)?)
        .try_for_each(|(&address, &size)| managed(address, size).map(drop))
}

/// The option that applies to element `index` of a batch, given where each option's run starts.
pub fn batch_option<T: Copy>(options: Ptr<T>, starts: Ptr<u64>, count: u64, index: u64) -> Result<T> {
    let position = starts.slice(count)?.partition_point(|&start| start <= index).checked_sub(1);
    Ok(options.offset(position.ok_or(Error::InvalidValue)? as u64).read()?)
}

pub fn cuMemPrefetchBatchAsync(
    addresses: Ptr<u64>,
    sizes: Ptr<u64>,
    count: u64,
    locations: Ptr<CUmemLocation>,
    starts: Ptr<u64>,
    location_count: u64,
    flags: u64,
    stream: u64,
) -> Result {
    cuMemDiscardBatchAsync(addresses, sizes, count, flags, stream)?;
    (0..count).try_for_each(|index| {
        let location = batch_option(locations, starts, location_count, index)?;
        cuMemPrefetchAsync(addresses.offset(index).read()?, sizes.offset(index).read()?, location, 0, stream)
    })
}

pub use cuMemPrefetchBatchAsync as cuMemDiscardAndPrefetchBatchAsync;

/// Managed memory is always reachable from every stream.
pub fn cuStreamAttachMemAsync(stream: u64, address: u64, size: u64, flags: u32) -> Result {
    current::stream(stream).and(ensure(flags.is_power_of_two() && flags <= CU_MEM_ATTACH_SINGLE))?;
    managed(address, size.max(1)).map(drop)
}

pub fn cuMemRangeGetAttribute(data: u64, data_size: u64, attribute: u32, address: u64, size: u64) -> Result {
    let advice = managed(address, size)?.advice.lock().common(address..address + size);
    let number = |location: Option<i32>| vec![location.unwrap_or(CU_DEVICE_INVALID as i32)];
    let kind = |location: Option<i32>| vec![location.map_or(0, |number| numbered_location(number).kind as i32)];
    let values = match attribute {
        CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY => vec![advice.read_mostly.into()],
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION | CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID => {
            number(advice.preferred)
        }
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE => kind(advice.preferred),
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION | CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID => {
            number(advice.last_prefetch)
        }
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE => kind(advice.last_prefetch),
        CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY => {
            (-1..31).filter(|number| advice.accessed_by >> (number + 1) & 1 != 0).collect()
        }
        _ => return Err(Error::InvalidValue),
    };
    ensure(
        data_size == 4
            || attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY && data_size > 0 && data_size.is_multiple_of(4),
    )?;
    let mut padded =
        (0..data_size).step_by(4).zip(values.into_iter().chain(std::iter::repeat(CU_DEVICE_INVALID as i32)));
    padded.try_for_each(|(offset, value)| write_attribute(data + offset, (value as u64, 4)))
}

pub fn cuMemRangeGetAttributes(
    data: Ptr<u64>,
    data_sizes: Ptr<u64>,
    attributes: Ptr<u32>,
    count: u64,
    address: u64,
    size: u64,
) -> Result {
    let mut requests = data.slice(count)?.iter().zip(data_sizes.slice(count)?).zip(attributes.slice(count)?);
    requests.try_for_each(|((&data, &data_size), &attribute)| {
        cuMemRangeGetAttribute(data, data_size, attribute, address, size)
    })
}

/// Managed pages are said to be where they were last prefetched to, and all others on the host.
pub fn cuMemGetLocationInfo(
    address: u64,
    size: u64,
    summary: u64,
    sampling: u64,
    locations: Ptr<CUmemLocation>,
) -> Result {
    ensure(address != 0 && (1..=size).contains(&summary) && sampling <= summary)?;
    let allocation = machine().memory.find(address).map(|_| managed(address, size)).transpose()?;
    locations.require()?.write_all_if_wanted((0..size.div_ceil(summary)).map(|index| {
        let start = address.wrapping_add(index * summary);
        let prefetched =
            allocation.as_ref().and_then(|found| found.advice.lock().common(start..start + 1).last_prefetch);
        numbered_location(prefetched.unwrap_or(CU_DEVICE_CPU as i32))
    }));
    Ok(())
}
