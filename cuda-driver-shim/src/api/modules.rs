//! Loading code, as a module of one context or as a library for all.

use super::{FUNCTIONS, JitLog, KERNELS, forget_references, function_handle};
use crate::prelude::*;
use crate::process::is_exiting;
use device::{Code, Context, Failure, Library, Module};
use fatbin::Container;

static LIBRARIES: Handles<Library> = Handles::new(Error::InvalidHandle);
pub static MODULES: Handles<Module> = Handles::new(Error::InvalidHandle);

type Loaded = std::result::Result<Code, Failure>;

fn link(containers: &[Container]) -> Loaded {
    Code::link(Code::units(machine(), containers)?)
}

/// Images that a runtime registers fail when they are used, and all others now.
fn load_image(image: u64, log: JitLog) -> Result<Arc<Library>> {
    ensure(image != 0)?;
    // SAFETY: the caller passes a whole image, and it is only read during the call.
    match unsafe { fatbin::image_at(image as _) } {
        Ok(image) if image.wrapped => Ok(Library::new(machine(), link(&image.containers))),
        image => load_now(image.map(|image| image.containers), log),
    }
}

fn load_now(containers: fatbin::Result<Vec<Container>>, log: JitLog) -> Result<Arc<Library>> {
    let code = log.finish(containers.map_err(Into::into).and_then(|containers| link(&containers)?.checked()))?;
    Ok(Library::new(machine(), Ok(code)))
}

pub fn read_file(path: Ptr<u8>) -> Result<Vec<u8>> {
    std::fs::read(path.path()?).map_err(|_| Error::FileNotFound)
}

fn load_file(path: Ptr<u8>, log: JitLog) -> Result<Arc<Library>> {
    load_now(fatbin::scan(&read_file(path)?), log)
}

pub fn module_handle(module: Arc<Module>) -> u64 {
    MODULES.insert(module.id, module)
}

pub fn forget_modules(context: &Context) {
    for module in MODULES.remove_if(|module| module.context.id == context.id) {
        forget_references(module.id);
        if LIBRARIES.get(module.library.id).is_err() {
            module.library.unload();
        }
    }
    FUNCTIONS.remove_if(|function| function.module.context.id == context.id);
}

fn unload(library: &Library) {
    if !is_exiting() {
        KERNELS.remove_if(|kernel| kernel.library.id == library.id);
        FUNCTIONS.remove_if(|function| function.kernel.library.id == library.id);
        MODULES
            .remove_if(|module| module.library.id == library.id)
            .iter()
            .for_each(|module| forget_references(module.id));
        library.unload();
    }
}

fn load_module(handle: Ptr<u64>, library: impl FnOnce() -> Result<Arc<Library>>) -> Result {
    handle.write_with(|| context().and_then(|context| library()?.module(&context)).map(module_handle))
}

pub fn cuModuleLoad(handle: Ptr<u64>, path: Ptr<u8>) -> Result {
    load_module(handle, || load_file(path, JitLog::default()))
}

pub fn cuModuleLoadDataEx(handle: Ptr<u64>, image: u64, count: u32, options: Ptr<u32>, values: Ptr<u64>) -> Result {
    load_module(handle, || load_image(image, JitLog::new(count, options, values)?))
}

pub fn cuModuleLoadData(handle: Ptr<u64>, image: u64) -> Result {
    cuModuleLoadDataEx(handle, image, 0, Ptr::NULL, Ptr::NULL)
}

pub use cuModuleLoadData as cuModuleLoadFatBinary;

pub fn cuModuleUnload(handle: u64) -> Result {
    let module = MODULES.get(handle)?;
    Error::NotPermitted.unless(LIBRARIES.get(module.library.id).is_err())?;
    unload(&module.library);
    Ok(())
}

pub fn cuModuleGetLoadingMode(mode: Ptr<u32>) -> Result {
    mode.write(CU_MODULE_LAZY_LOADING)
}

pub fn cuModuleGetFunction(function: Ptr<u64>, module: u64, name: Ptr<u8>) -> Result {
    let module = MODULES.get(module)?;
    function.write(function_handle(module.function(&module.library.kernel(&name.text()?)?)))
}

fn write_variable(address: Ptr<u64>, size: Ptr<u64>, variable: (u64, u64)) -> Result {
    address.write_if_wanted(variable.0);
    size.write_if_wanted(variable.1);
    ensure(!address.is_null() || !size.is_null())
}

pub fn cuModuleGetGlobal(address: Ptr<u64>, size: Ptr<u64>, module: u64, name: Ptr<u8>) -> Result {
    write_variable(address, size, MODULES.get(module)?.variable(&name.text()?)?)
}

pub fn cuModuleGetFunctionCount(count: Ptr<u32>, module: u64) -> Result {
    count.write(MODULES.get(module)?.library.kernel_names()?.len() as u32)
}

fn enumerate(
    handles: Ptr<u64>,
    count: u32,
    library: &Arc<Library>,
    handle: impl Fn(Arc<device::Kernel>) -> u64,
) -> Result {
    let mut names = (0..count.into()).zip(library.kernel_names()?);
    names.try_for_each(|(index, name)| handles.offset(index).write(handle(library.kernel(name)?)))
}

pub fn cuModuleEnumerateFunctions(functions: Ptr<u64>, count: u32, module: u64) -> Result {
    let module = MODULES.get(module)?;
    enumerate(functions, count, &module.library, |kernel| function_handle(module.function(&kernel)))
}

/// The library options only say what may be kept; the code is always copied.
fn load_library(handle: Ptr<u64>, options: &[u32], library: impl FnOnce() -> Result<Arc<Library>>) -> Result {
    ensure(options.iter().all(|&option| option < CU_LIBRARY_NUM_OPTIONS))?;
    handle.write_with(|| library().map(|library| LIBRARIES.insert(library.id, library)))
}

pub fn cuLibraryLoadData(
    handle: Ptr<u64>,
    image: u64,
    jit_options: Ptr<u32>,
    jit_values: Ptr<u64>,
    jit_count: u32,
    options: Ptr<u32>,
    _values: Ptr<u64>,
    count: u32,
) -> Result {
    load_library(handle, options.slice(count)?, || load_image(image, JitLog::new(jit_count, jit_options, jit_values)?))
}

pub fn cuLibraryLoadFromFile(
    handle: Ptr<u64>,
    path: Ptr<u8>,
    jit_options: Ptr<u32>,
    jit_values: Ptr<u64>,
    jit_count: u32,
    options: Ptr<u32>,
    _values: Ptr<u64>,
    count: u32,
) -> Result {
    load_library(handle, options.slice(count)?, || load_file(path, JitLog::new(jit_count, jit_options, jit_values)?))
}

pub fn cuLibraryUnload(handle: u64) -> Result {
    LIBRARIES.remove(handle).map(|library| unload(&library))
}

pub fn cuLibraryGetKernel(kernel: Ptr<u64>, library: u64, name: Ptr<u8>) -> Result {
    let found = LIBRARIES.get(library)?.kernel(&name.text()?)?;
    kernel.write(KERNELS.insert(found.id, found))
}

pub fn cuLibraryGetKernelCount(count: Ptr<u32>, library: u64) -> Result {
    count.write(LIBRARIES.get(library)?.kernel_names()?.len() as u32)
}

pub fn cuLibraryEnumerateKernels(kernels: Ptr<u64>, count: u32, library: u64) -> Result {
    enumerate(kernels, count, &LIBRARIES.get(library)?, |kernel| KERNELS.insert(kernel.id, kernel))
}

pub fn cuLibraryGetModule(module: Ptr<u64>, library: u64) -> Result {
    load_module(module, || LIBRARIES.get(library))
}

pub fn cuLibraryGetGlobal(address: Ptr<u64>, size: Ptr<u64>, library: u64, name: Ptr<u8>) -> Result {
    write_variable(address, size, LIBRARIES.get(library)?.module(&context()?)?.variable(&name.text()?)?)
}

pub fn cuLibraryGetManaged(address: Ptr<u64>, size: Ptr<u64>, library: u64, name: Ptr<u8>) -> Result {
    write_variable(address, size, LIBRARIES.get(library)?.managed_variable(&name.text()?)?)
}
