//! Stream-ordered allocation and its pools.

use super::{read_attribute, write_attribute};
use crate::prelude::*;
use device::memory::{Kind, Owner, Pool, SharedHandle};
use std::collections::BTreeMap;
use std::os::fd::IntoRawFd;

static POOLS: Handles<PoolObject> = Handles::new(Error::InvalidValue);
/// By device (`None` for the host) and allocation type: the default pool, and the current one.
static PLACES: Mutex<BTreeMap<Place, [u64; 2]>> = Mutex::new(BTreeMap::new());

type Place = (Option<usize>, u32);

struct PoolObject {
    pool: Arc<Pool>,
    properties: CUmemPoolProps,
    /// The id of another process's pool that it stands for. It then allocates nothing.
    imported: Option<u64>,
    /// The three reuse policies, which only permit things, then the access of each device.
    settings: Mutex<([u32; 3], [u32; device::settings::MAX_DEVICES])>,
}

/// `None` for the host.
pub fn location_device(location: CUmemLocation) -> Result<Option<usize>> {
    match location.kind {
        CU_MEM_LOCATION_TYPE_DEVICE => current::device(location.id).map(|device| Some(device.ordinal)),
        CU_MEM_LOCATION_TYPE_HOST..=CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => Ok(None),
        _ => Err(Error::InvalidValue),
    }
}

/// The device that an access descriptor names, and whether it may read and write.
pub fn checked_access(access: &CUmemAccessDesc) -> Result<(Option<usize>, bool, bool)> {
    let write = access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    ensure(write || access.flags <= CU_MEM_ACCESS_FLAGS_PROT_READ)?;
    Ok((location_device(access.location)?, access.flags != 0, write))
}

pub fn grant_access(owner: usize, accesses: &[CUmemAccessDesc]) -> Result {
    for (device, read, _) in accesses.iter().map(checked_access).collect::<Result<Vec<_>>>()? {
        device.filter(|_| read).inspect(|&device| machine().memory.grant_peer(device, owner));
    }
    Ok(())
}

/// Managed pools need no location.
fn place(location: CUmemLocation, kind: u32) -> Result<Place> {
    match kind {
        CU_MEM_ALLOCATION_TYPE_MANAGED if location.kind == CU_MEM_LOCATION_TYPE_NONE => Ok((None, kind)),
        CU_MEM_ALLOCATION_TYPE_PINNED | CU_MEM_ALLOCATION_TYPE_MANAGED => Ok((location_device(location)?, kind)),
        _ => Err(Error::InvalidValue),
    }
}

fn create(properties: CUmemPoolProps, imported: Option<u64>) -> Result<u64> {
    Error::NotSupported.unless(properties.handleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)?;
    let (kind, device) = match place(properties.location, properties.allocType)? {
        (device, CU_MEM_ALLOCATION_TYPE_MANAGED) => (Kind::Managed, device.unwrap_or(0)),
        (Some(device), _) => (Kind::Device, device),
        (None, _) => (Kind::Pinned(0), 0),
    };
    let (pool, mut access) = (Pool::new(kind, device, properties.maxSize), [0; _]);
    access[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    Ok(POOLS.insert(pool.id, PoolObject { pool, properties, imported, settings: Mutex::new(([1; 3], access)) }))
}

pub fn cuMemPoolCreate(handle: Ptr<u64>, properties: Ptr<CUmemPoolProps>) -> Result {
    handle.write_with(|| create(properties.read()?, None))
}

/// Its allocations stay valid.
pub fn cuMemPoolDestroy(handle: u64) -> Result {
    let mut places = PLACES.lock();
    ensure(places.values().all(|&[default, _]| default != handle))?;
    places.values_mut().filter(|pools| pools[1] == handle).for_each(|pools| pools[1] = pools[0]);
    POOLS.remove(handle).map(drop)
}

fn with_pools<T>(location: CUmemLocation, allocType: u32, work: impl FnOnce(&mut [u64; 2]) -> T) -> Result<T> {
    Ok(work(match PLACES.lock().entry(place(location, allocType)?) {
        std::collections::btree_map::Entry::Occupied(pools) => pools.into_mut(),
        vacant => vacant.or_insert([create(CUmemPoolProps { allocType, location, ..Default::default() }, None)?; 2]),
    }))
}

pub fn on_device(id: i32) -> CUmemLocation {
    CUmemLocation { kind: CU_MEM_LOCATION_TYPE_DEVICE, id }
}

pub fn cuMemGetDefaultMemPool(handle: Ptr<u64>, location: Ptr<CUmemLocation>, kind: u32) -> Result {
    handle.write(with_pools(location.read()?, kind, |pools| pools[0])?)
}

pub fn cuMemGetMemPool(handle: Ptr<u64>, location: Ptr<CUmemLocation>, kind: u32) -> Result {
    handle.write(with_pools(location.read()?, kind, |pools| pools[1])?)
}

pub fn cuMemSetMemPool(location: Ptr<CUmemLocation>, kind: u32, handle: u64) -> Result {
    let own = POOLS.get(handle)?.properties;
    ensure(place(own.location, own.allocType)? == place(location.read()?, kind)?)?;
    with_pools(own.location, kind, |pools| pools[1] = handle)
}

pub fn cuDeviceGetDefaultMemPool(handle: Ptr<u64>, ordinal: i32) -> Result {
    cuMemGetDefaultMemPool(handle, Ptr::to(&mut on_device(ordinal)), CU_MEM_ALLOCATION_TYPE_PINNED)
}

pub fn cuDeviceGetMemPool(handle: Ptr<u64>, ordinal: i32) -> Result {
    cuMemGetMemPool(handle, Ptr::to(&mut on_device(ordinal)), CU_MEM_ALLOCATION_TYPE_PINNED)
}

pub fn cuDeviceSetMemPool(ordinal: i32, handle: u64) -> Result {
    cuMemSetMemPool(Ptr::to(&mut on_device(ordinal)), CU_MEM_ALLOCATION_TYPE_PINNED, handle)
}

pub fn cuMemAllocFromPoolAsync(address: Ptr<u64>, size: u64, pool: u64, stream: u64) -> Result {
    let (stream, pool) = (current::stream(stream)?, POOLS.get(pool)?);
    ensure(pool.imported.is_none())?;
    address.write_with(|| if size == 0 { Ok(0) } else { stream.allocate(&pool.pool, size) })
}

pub fn cuMemAllocAsync(address: Ptr<u64>, size: u64, stream: u64) -> Result {
    let location = on_device(current::stream(stream)?.context.device as i32);
    cuMemAllocFromPoolAsync(
        address,
        size,
        with_pools(location, CU_MEM_ALLOCATION_TYPE_PINNED, |pools| pools[1])?,
        stream,
    )
}

pub fn cuMemFreeAsync(address: u64, stream: u64) -> Result {
    current::stream(stream).and_then(|stream| if address == 0 { Ok(()) } else { stream.free(address) })
}

pub fn cuMemPoolTrimTo(handle: u64, keep: u64) -> Result {
    POOLS.get(handle).map(|object| object.pool.trim(keep))
}

pub fn cuMemPoolGetAttribute(handle: u64, attribute: u32, value: u64) -> Result {
    let object = POOLS.get(handle)?;
    let (usage, properties) = (*object.pool.usage.lock(), object.properties);
    let found = match attribute {
        CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES..CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => {
            (object.settings.lock().0[attribute as usize - 1].into(), 4)
        }
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => (usage.release_threshold, 8),
        CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => (usage.reserved, 8),
        CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => (usage.most_reserved, 8),
        CU_MEMPOOL_ATTR_USED_MEM_CURRENT => (usage.used, 8),
        CU_MEMPOOL_ATTR_USED_MEM_HIGH => (usage.most_used, 8),
        CU_MEMPOOL_ATTR_ALLOCATION_TYPE => (properties.allocType.into(), 4),
        CU_MEMPOOL_ATTR_LOCATION_ID => (properties.location.id as u64, 4),
        CU_MEMPOOL_ATTR_LOCATION_TYPE => (properties.location.kind.into(), 4),
        CU_MEMPOOL_ATTR_MAX_POOL_SIZE => (properties.maxSize, 8),
        CU_MEMPOOL_ATTR_EXPORT_HANDLE_TYPES => (properties.handleTypes.into(), 4),
        CU_MEMPOOL_ATTR_HW_DECOMPRESS_ENABLED => (1, 4),
        _ => return Err(Error::InvalidValue),
    };
    write_attribute(value, found)
}

pub fn cuMemPoolSetAttribute(handle: u64, attribute: u32, value: u64) -> Result {
    let object = POOLS.get(handle)?;
    let usage = &mut *object.pool.usage.lock();
    match attribute {
        CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES..CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => {
            object.settings.lock().0[attribute as usize - 1] = read_attribute(value)?;
        }
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => usage.release_threshold = read_attribute(value)?,
        CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH if read_attribute::<u64>(value)? == 0 => usage.most_reserved = usage.reserved,
        CU_MEMPOOL_ATTR_USED_MEM_HIGH if read_attribute::<u64>(value)? == 0 => usage.most_used = usage.used,
        _ => return Err(Error::InvalidValue),
    }
    Ok(())
}

pub fn cuMemPoolSetAccess(handle: u64, accesses: Ptr<CUmemAccessDesc>, count: u64) -> Result {
    let (object, accesses) = (POOLS.get(handle)?, accesses.slice(count)?);
    grant_access(object.pool.device, accesses)?;
    for access in accesses {
        location_device(access.location)?.inspect(|&device| object.settings.lock().1[device] = access.flags);
    }
    Ok(())
}

pub fn cuMemPoolGetAccess(flags: Ptr<u32>, handle: u64, location: Ptr<CUmemLocation>) -> Result {
    let object = POOLS.get(handle)?;
    let of_host = if object.pool.kind == Kind::Device { 0 } else { CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    flags.write(location_device(location.read()?)?.map_or(of_host, |device| object.settings.lock().1[device]))
}

/// The file only shows the importer that there is such a pool. Each allocation is shared when it is exported.
pub fn cuMemPoolExportToShareableHandle(descriptor: u64, handle: u64, kind: u32, flags: u64) -> Result {
    let object = POOLS.get(handle)?;
    ensure(
        descriptor != 0
            && kind != 0
            && kind == object.properties.handleTypes
            && flags == 0
            && object.imported.is_none(),
    )?;
    write_attribute(descriptor, (object.pool.token()?.into_raw_fd() as u64, 4))
}

pub fn cuMemPoolImportFromShareableHandle(handle: Ptr<u64>, descriptor: u64, handleTypes: u32, flags: u64) -> Result {
    ensure(flags == 0)?;
    let (id, device) = Pool::read_token(&super::duplicate_descriptor(descriptor, handleTypes)?)?;
    let location = on_device(if device < machine().devices.len() { device as i32 } else { 0 });
    let properties =
        CUmemPoolProps { allocType: CU_MEM_ALLOCATION_TYPE_PINNED, handleTypes, location, ..Default::default() };
    handle.write_with(|| create(properties, Some(id)))
}

pub fn cuMemPoolExportPointer(data: Ptr<CUmemPoolPtrExportData>, address: u64) -> Result {
    let memory = &machine().memory;
    ensure(memory.find(address).is_some_and(|found| matches!(found.owner, Owner::Pool(_))))?;
    data.write_with(|| Ok(CUmemPoolPtrExportData { reserved: memory.export(address)?.to_bytes() }))
}

pub fn cuMemPoolImportPointer(address: Ptr<u64>, handle: u64, data: Ptr<CUmemPoolPtrExportData>) -> Result {
    let (object, shared) = (POOLS.get(handle)?, SharedHandle::from_bytes(data.read()?.reserved));
    ensure(object.imported == Some(shared.pool))?;
    address.write_with(|| machine().memory.import(&shared, object.pool.device, 0))
}
