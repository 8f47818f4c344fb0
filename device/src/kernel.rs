//! Kernels, which compile on first use, and functions, which are kernels in one context.

use crate::profile::record_compile;
use crate::{Context, Error, Failure, Id, Library, Machine, Module, Result, limits, new_id};
use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use ptx_jit::{KernelInfo, Options, Program};
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

const COMPILER_STACK_BYTES: usize = 256 << 20;
const REMEMBERED_PROGRAMS: usize = 16;

/// Runs the compiler on a stack of its own, since the caller's may be tiny, and turns a panic into a failure.
pub(crate) fn with_compiler_stack<T>(
    compile: impl FnOnce() -> std::result::Result<T, ptx_jit::Error>,
) -> std::result::Result<T, Failure> {
    let stack_bytes = COMPILER_STACK_BYTES.min(crate::host::address_space() as usize / 32);
    let crashed = |_| Failure { error: Error::Unknown, message: "the compiler failed; please report this".into() };
    Ok(catch_unwind(AssertUnwindSafe(|| stacker::grow(stack_bytes, compile))).map_err(crashed)??)
}

fn options(machine: &Machine, block: [u32; 3]) -> Options {
    let (largest_buffer, has_margins) = (machine.memory.largest(), machine.memory.has_margins());
    Options { engine: machine.settings.engine, block, largest_buffer, has_margins }
}

/// What a program can set on a kernel, for one device.
#[derive(Clone, Copy, Default)]
pub struct KernelSettings {
    pub max_dynamic_shared_bytes: Option<u32>,
    /// Only stored for the program to read back.
    pub preferred_carveout: Option<i32>,
}

#[derive(Default)]
struct Cache {
    settings: [KernelSettings; crate::settings::MAX_DEVICES],
    /// A hit needs no compiler stack.
    programs: Vec<(Options, Arc<Program>)>,
}

pub struct Kernel {
    pub id: Id,
    pub library: Arc<Library>,
    pub name: CString,
    lowered: OnceLock<Result<Arc<ptx_jit::Kernel>>>,
    cache: Mutex<Cache>,
    /// Its function in the context of the last launch, with that context's life.
    latest: Mutex<(Id, Weak<Function>)>,
    /// How long a block took at the last launch, plus 1; or 0 before the first.
    pub(crate) block_nanoseconds: CachePadded<AtomicU64>,
}

impl Kernel {
    pub(crate) fn new(library: Arc<Library>, name: &str) -> Arc<Self> {
        let (lowered, cache, latest, block_nanoseconds) = Default::default();
        let name = CString::new(name).unwrap_or_default();
        Arc::new(Self { id: new_id(), library, name, lowered, cache, latest, block_nanoseconds })
    }

    /// A quick way to what [`Self::function`] last gave.
    pub fn latest_function(&self, context: &Context) -> Option<Arc<Function>> {
        let latest = self.latest.lock();
        (latest.0 == context.life()).then(|| latest.1.upgrade())?
    }

    pub fn function(self: &Arc<Self>, context: &Arc<Context>) -> Result<Arc<Function>> {
        let (life, function) = (context.life(), self.library.module(context)?.function(self));
        *self.latest.lock() = (life, Arc::downgrade(&function));
        Ok(function)
    }

    pub(crate) fn lowered(&self) -> Result<&ptx_jit::Kernel> {
        let lower = || {
            let code = self.library.code()?;
            let lower = || with_compiler_stack(|| code.ptx.kernel(&self.name.to_string_lossy()));
            record_compile(&self.name, "reading PTX", lower).map_err(|failure| (&failure).into())
        };
        self.lowered.get_or_init(lower).as_deref().map_err(|&error| error)
    }

    pub fn is_loaded(&self) -> bool {
        self.lowered.get().is_some_and(Result::is_ok)
    }

    pub fn info(&self) -> Result<&KernelInfo> {
        Ok(self.lowered()?.info())
    }

    pub fn max_threads(&self) -> Result<u32> {
        let info = self.info()?;
        let required = info.required_block.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        Ok(required.or(info.max_threads).unwrap_or(u32::MAX).min(limits::MAX_THREADS_PER_BLOCK))
    }

    pub fn settings(&self, device: usize) -> KernelSettings {
        self.cache.lock().settings[device]
    }

    pub fn change_settings(&self, device: usize, change: impl FnOnce(&mut KernelSettings)) {
        change(&mut self.cache.lock().settings[device]);
    }

    pub fn max_dynamic_shared_bytes(&self, device: usize) -> Result<u32> {
        let default = limits::SHARED_PER_BLOCK.saturating_sub(self.info()?.static_shared_bytes);
        Ok(self.settings(device).max_dynamic_shared_bytes.unwrap_or(default))
    }

    /// How many such blocks one multiprocessor holds: 0 if they cannot be launched.
    pub fn occupancy(&self, machine: &Machine, device: usize, threads: u32, dynamic_shared_bytes: u64) -> Result<u32> {
        if threads > self.max_threads()?
            || dynamic_shared_bytes > 0 && dynamic_shared_bytes > self.max_dynamic_shared_bytes(device)?.into()
        {
            return Ok(0);
        }
        Ok(machine
            .multiprocessor
            .resident_blocks(threads, self.info()?.static_shared_bytes as u64 + dynamic_shared_bytes))
    }

    pub(crate) fn program_with_snapshot(&self, machine: &Machine, block: [u32; 3]) -> Result<Arc<Program>> {
        let (lowered, cache) = (self.lowered()?, machine.settings.cache.as_ref());
        let prepare = || lowered.with_snapshot().prepare_with(&options(machine, block), cache);
        with_compiler_stack(prepare).map_err(|failure| (&failure).into())
    }

    pub(crate) fn program(&self, machine: &Machine, block: [u32; 3]) -> Result<Arc<Program>> {
        let options = options(machine, block);
        if let Some((_, program)) = self.cache.lock().programs.iter().find(|(other, _)| *other == options) {
            return Ok(program.clone());
        }
        let lowered = self.lowered()?;
        let prepare = || with_compiler_stack(|| lowered.prepare_with(&options, machine.settings.cache.as_ref()));
        let program = record_compile(&self.name, "generating code", prepare).as_ref().cloned()?;
        if machine.settings.perf_map {
            crate::perf_map::announce(&program);
        }
        let programs = &mut self.cache.lock().programs;
        programs.truncate(REMEMBERED_PROGRAMS - 1);
        programs.insert(0, (options, program.clone()));
        Ok(program)
    }
}

/// Aligned so that workers read it without missing whenever a launch has changed its reference count.
#[repr(align(64))]
pub struct Function {
    pub id: Id,
    pub kernel: Arc<Kernel>,
    pub module: Arc<Module>,
}
