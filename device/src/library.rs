//! Loaded code: a library is independent of contexts, and a module is its instance in one.

use crate::kernel::with_compiler_stack;
use crate::memory::{Buffer, Kind};
use crate::{Context, Error, Failure, Function, Id, Kernel, Machine, Result, new_id};
use fatbin::Container;
use parking_lot::Mutex;
use ptx_jit::{Variable, VariableSpace};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

/// Up to this much PTX is checked when it is loaded.
const CHECKED_AT_LOAD_BYTES: usize = 64 << 10;

/// Indexed and linked PTX.
pub struct Code {
    pub(crate) ptx: ptx_jit::Module,
    variables: FxHashMap<String, usize>,
    kernels: rustc_hash::FxHashSet<String>,
    bytes: usize,
}

impl Code {
    /// The PTX that this machine would run from each container.
    pub fn units(machine: &Machine, containers: &[Container]) -> std::result::Result<Vec<String>, Failure> {
        let mut units = Vec::new();
        for container in containers {
            units.extend(container.ptx(machine.settings.architecture)?);
        }
        let mut targets: Vec<_> = containers.iter().flat_map(|found| &found.entries).map(ToString::to_string).collect();
        if units.is_empty() && !targets.is_empty() {
            targets.sort();
            targets.dedup();
            let message = format!(
                "this device code has no PTX, only {}; rebuild it with PTX, for example with nvcc -arch=sm_80 or \
                 -gencode arch=compute_80,code=compute_80, or with -lineinfo if it must stay a cubin; if it comes \
                 from a package, install a build with PTX (for PyTorch, conda-forge's pytorch-gpu and not PyPI's wheel)",
                targets.join(", ")
            );
            return Err(Failure { error: Error::NoBinaryForGpu, message });
        }
        Ok(units)
    }

    pub fn link(mut units: Vec<String>) -> std::result::Result<Self, Failure> {
        if units.iter().any(|unit| unit.contains("cudaCGGetIntrinsicHandle")) {
            units.push(include_str!("grid_group.ptx").into());
        }
        let bytes = units.iter().map(String::len).sum();
        let ptx = with_compiler_stack(|| ptx_jit::Module::new(units))?
            .with_tools(Machine::get().map(|machine| machine.settings.tools()).unwrap_or_default());
        let variables = ptx.variables().iter().enumerate().map(|(index, variable)| (variable.name.clone(), index));
        Ok(Self { variables: variables.collect(), kernels: ptx.kernel_names().map(String::from).collect(), ptx, bytes })
    }

    /// Programs expect broken PTX to fail at load, but one kernel that we cannot run must not take the others with it.
    /// So small code fails here if none of its kernels is valid.
    pub fn checked(self) -> std::result::Result<Self, Failure> {
        if self.bytes > CHECKED_AT_LOAD_BYTES {
            return Ok(self);
        }
        with_compiler_stack(|| self.ptx.check_initializers())?;
        let mut failure = None;
        for name in self.ptx.kernel_names() {
            failure = with_compiler_stack(|| self.ptx.kernel(name)).err();
            if failure.is_none() {
                break;
            }
        }
        failure.map_or(Ok(self), Err)
    }

    fn initial_value(&self, index: usize, addresses: &[u64], contents: &mut [u8]) -> Result {
        contents.fill(0);
        Ok(with_compiler_stack(|| self.ptx.initialize(index, addresses, contents)).as_ref().copied()?)
    }
}

/// # Safety
/// `address` is the storage of `variable`, which nothing else is using.
unsafe fn storage<'a>(variable: &Variable, address: u64) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, variable.size as usize) }
}

pub struct Library {
    pub id: Id,
    machine: &'static Machine,
    /// The runtime breaks if loading fails, so a failure waits until the code is used.
    code: std::result::Result<Code, Failure>,
    kernels: Mutex<FxHashMap<String, Arc<Kernel>>>,
    /// For each variable, its memory if it is managed. All contexts share that.
    managed: OnceLock<Result<Vec<Option<Buffer>>>>,
    /// How many contexts have a module of it.
    instances: Mutex<usize>,
}

impl Library {
    pub fn new(machine: &'static Machine, code: std::result::Result<Code, Failure>) -> Arc<Self> {
        let (kernels, managed, instances) = Default::default();
        Arc::new(Self { id: new_id(), machine, code, kernels, managed, instances })
    }

    pub(crate) fn code(&self) -> Result<&Code> {
        Ok(self.code.as_ref()?)
    }

    pub fn kernel_names(&self) -> Result<Vec<&str>> {
        Ok(self.code()?.ptx.kernel_names().collect())
    }

    pub fn constant_bytes(&self) -> Result<u64> {
        let variables = self.code()?.ptx.variables().iter();
        Ok(variables.filter(|variable| variable.space == VariableSpace::Constant).map(|variable| variable.size).sum())
    }

    /// Compiles nothing: the runtime looks up every kernel.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        Error::NotFound.unless(self.code.as_ref().map_or(true, |code| code.kernels.contains(name)))?;
        Ok(self.kernels.lock().entry(name.into()).or_insert_with(|| Kernel::new(self.clone(), name)).clone())
    }

    fn variable(&self, name: &str) -> Result<(usize, &Variable)> {
        let code = self.code()?;
        code.variables.get(name).map(|&index| (index, &code.ptx.variables()[index])).ok_or(Error::NotFound)
    }

    /// Each variable's address if it is managed, and otherwise 0.
    fn managed_addresses(&self) -> Result<Vec<u64>> {
        let allocate = |variable: &Variable| {
            let buffer = || self.machine.memory.buffer(variable.size, variable.align.into(), Kind::Managed, 0, 0);
            (variable.space == VariableSpace::Managed).then(buffer).transpose()
        };
        let addresses = |buffers: &[Option<Buffer>]| -> Vec<u64> {
            buffers.iter().map(|buffer| buffer.as_ref().map_or(0, |buffer| buffer.address)).collect()
        };
        let buffers = self.managed.get_or_init(|| {
            let buffers = self.code()?.ptx.variables().iter().map(allocate).collect::<Result<Vec<_>>>()?;
            self.initialize(&addresses(&buffers), true).map(|()| buffers)
        });
        Ok(addresses(buffers.as_ref().map_err(|&error| error)?))
    }

    /// Gives the managed variables, or all the others, their initial values.
    fn initialize(&self, addresses: &[u64], managed: bool) -> Result {
        let (code, _pages_stay) = (self.code()?, self.machine.memory.remapping.read_recursive());
        for (index, variable) in code.ptx.variables().iter().enumerate() {
            if (variable.space == VariableSpace::Managed) == managed {
                // SAFETY: the storage is new, or its last context has just ended.
                code.initial_value(index, addresses, unsafe { storage(variable, addresses[index]) })?;
            }
        }
        Ok(())
    }

    /// Managed variables exist before any context does. This completes those that point to other variables, and leaves
    /// alone what the host has written since.
    fn patch_managed(&self, early: &[u64], addresses: &[u64]) -> Result {
        let code = self.code()?;
        for (index, variable) in code.ptx.variables().iter().enumerate().filter(|&(index, _)| early[index] != 0) {
            let [mut before, mut after] = [(); 2].map(|()| vec![0; variable.size as usize]);
            code.initial_value(index, early, &mut before)?;
            code.initial_value(index, addresses, &mut after)?;
            // SAFETY: no kernel of this library has run yet.
            let contents = unsafe { storage(variable, addresses[index]) };
            for ((word, before), after) in contents.chunks_mut(8).zip(before.chunks(8)).zip(after.chunks(8)) {
                if before != after && word == before {
                    word.copy_from_slice(after);
                }
            }
        }
        Ok(())
    }

    /// The address and size.
    pub fn managed_variable(&self, name: &str) -> Result<(u64, u64)> {
        let (index, variable) = self.variable(name)?;
        Error::NotFound.unless(variable.space == VariableSpace::Managed)?;
        Ok((self.managed_addresses()?[index], variable.size))
    }

    /// Its instance in `context`, made on first use.
    pub fn module(self: &Arc<Self>, context: &Arc<Context>) -> Result<Arc<Module>> {
        let mut modules = context.modules.lock();
        if let Some(module) = modules.get(&self.id) {
            return Ok(module.clone());
        }
        let early = self.managed_addresses()?;
        let (mut addresses, mut buffers) = (early.clone(), Vec::new());
        for (address, variable) in addresses.iter_mut().zip(self.code()?.ptx.variables()).filter(|pair| *pair.0 == 0) {
            buffers.push(context.buffer(variable.size, variable.align.into())?);
            *address = buffers[buffers.len() - 1].address;
        }
        self.initialize(&addresses, false)?;
        let mut instances = self.instances.lock();
        if *instances == 0 {
            self.patch_managed(&early, &addresses)?;
        }
        *instances += 1;
        let module = Arc::new(Module {
            id: new_id(),
            library: self.clone(),
            context: context.clone(),
            symbols: addresses.into(),
            buffers: Mutex::new(buffers),
            functions: Mutex::default(),
        });
        Ok(modules.entry(self.id).or_insert(module).clone())
    }

    /// Removes it from every context, once their work is done.
    pub fn unload(&self) {
        for context in self.machine.contexts() {
            let module = context.modules.lock().remove(&self.id);
            if let Some(module) = module {
                context.drain();
                module.release();
            }
        }
        self.kernels.lock().clear();
    }
}

pub struct Module {
    pub id: Id,
    pub library: Arc<Library>,
    pub context: Arc<Context>,
    pub(crate) symbols: Arc<[u64]>,
    buffers: Mutex<Vec<Buffer>>,
    /// By the id of their kernel.
    functions: Mutex<FxHashMap<Id, Arc<Function>>>,
}

impl Module {
    /// The address and size.
    pub fn variable(&self, name: &str) -> Result<(u64, u64)> {
        self.library.variable(name).map(|(index, variable)| (self.symbols[index], variable.size))
    }

    pub fn function(self: &Arc<Self>, kernel: &Arc<Kernel>) -> Arc<Function> {
        let new = || Arc::new(Function { id: new_id(), kernel: kernel.clone(), module: self.clone() });
        self.functions.lock().entry(kernel.id).or_insert_with(new).clone()
    }

    /// Frees its variables. After the last module, managed ones start afresh.
    pub(crate) fn release(&self) {
        self.buffers.lock().clear();
        self.functions.lock().clear();
        let mut instances = self.library.instances.lock();
        *instances -= 1;
        if *instances == 0 {
            // It succeeded before, with the same input.
            let _ = self.library.managed_addresses().and_then(|addresses| self.library.initialize(&addresses, true));
        }
    }
}
