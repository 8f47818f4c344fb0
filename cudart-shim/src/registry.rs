//! The fatbins, kernels and variables that nvcc's generated code registers before `main`.
//!
//! Registering only notes names. A fatbin is loaded when one of its kernels or variables is first used.

use crate::Library;
use crate::prelude::*;
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;

#[derive(Default)]
struct Fatbin {
    wrapper: u64,
    library: Mutex<u64>,
    /// The host's pointer to each managed variable, and its name.
    managed: Mutex<Vec<(Ptr<u64>, Ptr<u8>)>>,
    /// What it has put in `KERNELS` and `VARIABLES`.
    addresses: Mutex<Vec<u64>>,
}

#[derive(Clone)]
struct Symbol {
    fatbin: Arc<Fatbin>,
    name: Ptr<u8>,
    /// For a kernel, its handle once it has been looked up.
    handle: u64,
}

type Table<T> = RwLock<FxHashMap<u64, T>>;

static FATBINS: Table<Arc<Fatbin>> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
/// By the address of the host's stub or shadow.
static KERNELS: Table<Symbol> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
static VARIABLES: Table<Symbol> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
/// The stub of each kernel handle.
static STUBS: Table<u64> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

impl Fatbin {
    fn library(&self) -> Result<u64> {
        let mut library = self.library.lock();
        if *library == 0 {
            *library = queried(|handle| {
                driver::cuLibraryLoadData(handle, self.wrapper, Ptr::NULL, Ptr::NULL, 0, Ptr::NULL, Ptr::NULL, 0)
            })?;
        }
        Ok(*library)
    }

    /// Templates are registered by every unit that instantiates them, and the first counts.
    fn register(self: &Arc<Self>, table: &Table<Symbol>, address: u64, name: Ptr<u8>) {
        table.write().entry(address).or_insert_with(|| {
            self.addresses.lock().push(address);
            Symbol { fatbin: self.clone(), name, handle: 0 }
        });
    }
}

fn fatbin(handle: u64) -> Option<Arc<Fatbin>> {
    FATBINS.read().get(&handle).cloned()
}

/// The driver's handle for a stub's address. Anything else is taken to be such a handle already.
pub fn kernel(function: u64) -> Result<u64> {
    Status(cudaErrorInvalidDeviceFunction).unless(function != 0)?;
    let Symbol { fatbin, name, .. } = match KERNELS.read().get(&function) {
        None => return Ok(function),
        Some(symbol) if symbol.handle != 0 => return Ok(symbol.handle),
        Some(symbol) => symbol.clone(),
    };
    let handle = queried(|handle| driver::cuLibraryGetKernel(handle, fatbin.library()?, name))?;
    KERNELS.write().entry(function).and_modify(|symbol| symbol.handle = handle);
    STUBS.write().insert(handle, function);
    Ok(handle)
}

pub fn is_stub(function: u64) -> bool {
    KERNELS.read().contains_key(&function)
}

pub fn stub(kernel: u64) -> Option<u64> {
    STUBS.read().get(&kernel).copied()
}

/// The address and size in the current context.
pub fn variable(shadow: u64) -> Result<(u64, u64)> {
    let Symbol { fatbin, name, .. } = VARIABLES.read().get(&shadow).cloned().ok_or(Status(cudaErrorInvalidSymbol))?;
    let (mut address, mut size) = (0, 0);
    match driver::cuLibraryGetGlobal(Ptr::to(&mut address), Ptr::to(&mut size), fatbin.library()?, name) {
        Err(Status(cudaErrorSymbolNotFound)) => Err(Status(cudaErrorInvalidSymbol)),
        result => result.map(|()| (address, size)),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFatBinary(wrapper: u64) -> u64 {
    let fatbin = Arc::new(Fatbin { wrapper, ..Fatbin::default() });
    let handle = &raw const fatbin.wrapper as u64;
    FATBINS.write().insert(handle, fatbin);
    handle
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFatBinaryEnd(_handle: u64) {}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaUnregisterFatBinary(handle: u64) {
    let Some(fatbin) = FATBINS.write().remove(&handle) else { return };
    let addresses = std::mem::take(&mut *fatbin.addresses.lock());
    for address in addresses {
        VARIABLES.write().remove(&address);
        let kernel = KERNELS.write().remove(&address);
        kernel.inspect(|kernel| _ = STUBS.write().remove(&kernel.handle));
    }
    let library = *fatbin.library.lock();
    if library != 0 {
        // It fails in a forked child, which has nothing to free.
        let _ = driver::cuLibraryUnload(library);
    }
}

/// Like the next two, it has more arguments, which say nothing that the device code does not.
#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFunction(handle: u64, stub: u64, _: u64, name: Ptr<u8>) {
    fatbin(handle).inspect(|fatbin| fatbin.register(&KERNELS, stub, name));
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterVar(handle: u64, shadow: u64, _: u64, name: Ptr<u8>) {
    fatbin(handle).inspect(|fatbin| fatbin.register(&VARIABLES, shadow, name));
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterManagedVar(handle: u64, pointer: Ptr<u64>, _: u64, name: Ptr<u8>) {
    fatbin(handle).inspect(|fatbin| fatbin.managed.lock().push((pointer, name)));
}

/// Device code here never refers to the host's variables.
#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterHostVar() {}

/// Runs before the host first uses one of the fatbin's managed variables.
#[unsafe(no_mangle)]
pub extern "C" fn __cudaInitModule(handle: u64) -> bool {
    let bind = || {
        let fatbin = fatbin(handle).ok_or(Status(cudaErrorInvalidValue))?;
        fatbin.managed.lock().iter().try_for_each(|&(pointer, name)| {
            driver::cuLibraryGetManaged(pointer, Ptr::NULL, fatbin.library()?, name)?;
            fatbin.register(&VARIABLES, pointer.read()?, name);
            Ok::<_, Status>(())
        })
    };
    cuda_abi::guard::<Library, _>("__cudaInitModule", false, bind) == cudaSuccess
}
