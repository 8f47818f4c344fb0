//! One checked and compiled launch of a function.

use crate::check::checker;
use crate::memory::Buffer;
use crate::schedule::{Place, Task, Work};
use crate::{Error, Function, Limit, Machine, Result, limits};
use ptx_jit::{Launch, Watch};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Below this, sharing a launch with other threads costs more than it saves.
const TINY_NANOSECONDS: u64 = 3000;
/// Of one thread, from memory.
const MOST_BYTES_PER_NANOSECOND: u64 = 100;
/// A machine with many CPUs has several last-level caches.
const CACHE_PER_THREAD: u64 = 4 << 20;
/// Cooperative groups keep the workspace's size and a barrier counter here.
const GRID_WORKSPACE: [u32; 2] = [8, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LaunchShape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub cooperative: bool,
}

pub struct KernelLaunch {
    pub function: Arc<Function>,
    pub(crate) launch: Launch,
    /// How many of its blocks may have started and not finished.
    pub(crate) resident_blocks: u32,
    memory_layout: (u64, bool),
    grid_workspace: Option<Arc<Buffer>>,
    argument_addresses: OnceLock<Vec<u64>>,
}

impl KernelLaunch {
    /// `parameters` is laid out as the kernel's info says.
    pub fn new(function: Arc<Function>, shape: LaunchShape, parameters: Vec<u8>) -> Result<Arc<Self>> {
        let LaunchShape { grid, block, dynamic_shared_bytes, cooperative } = shape;
        let (kernel, context) = (&function.kernel, &function.module.context);
        let (info, machine) = (kernel.info()?, context.machine);
        let within =
            |size: [u32; 3], most: [u32; 3]| size.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
        Error::InvalidValue.unless(within(grid, limits::MAX_GRID) && within(block, limits::MAX_BLOCK))?;
        Error::InvalidValue.unless(info.required_block.is_none_or(|required| required == block))?;
        let occupancy =
            kernel.occupancy(machine, context.device, block.iter().product(), dynamic_shared_bytes.into())?;
        Error::InvalidValue.unless(occupancy > 0 && parameters.len() == info.parameter_bytes as usize)?;
        let resident_blocks = occupancy * machine.multiprocessors;
        Error::CooperativeLaunchTooLarge.unless(!cooperative || volume(grid) <= resident_blocks.into())?;

        let grid_workspace =
            cooperative.then(|| context.upload(bytemuck::bytes_of(&GRID_WORKSPACE)).map(Arc::new)).transpose()?;
        let workspace = grid_workspace.as_ref().map_or(0, |buffer| buffer.address);
        let memory_layout = (machine.memory.largest(), machine.memory.has_margins());
        let launch = Launch {
            program: kernel.program(machine, block)?,
            grid,
            block,
            dynamic_shared_bytes,
            stack_limit: context.limit(Limit::StackSize) as u32,
            outgrows_cache: outgrows_cache(&function, volume(grid), &parameters),
            parameters,
            symbols: function.module.symbols.clone(),
            environment: [0, (workspace >> 32) as u32, workspace as u32, machine.multiprocessors],
            host: context.host.clone(),
            watch: new_watch(),
        };
        Ok(Arc::new(Self {
            function,
            launch,
            resident_blocks,
            grid_workspace,
            memory_layout,
            argument_addresses: OnceLock::new(),
        }))
    }

    /// The same launch, compiled again if a larger buffer, or one without margins, has appeared since.
    pub(crate) fn refreshed(self: &Arc<Self>) -> Arc<Self> {
        let memory = &self.function.module.context.machine.memory;
        let outdated = self.memory_layout != (memory.largest(), memory.has_margins());
        let again = || Self::new(self.function.clone(), self.shape(), self.parameters().to_vec()).ok();
        outdated.then(again).flatten().unwrap_or_else(|| self.clone())
    }

    pub(crate) fn spawn(self: Arc<Self>, place: Place, after: &[Arc<Task>]) -> Arc<Task> {
        checker().inspect(|checker| _ = checker.launches.fetch_add(1, Relaxed));
        if self.launch.program.info().calls_runtime {
            return crate::nested::spawn(&self, place, after);
        }
        if let Some(task) = self.spawn_with_snapshot(place, after) {
            return task;
        }
        let (context, machine) = (self.function.module.context.clone(), self.function.module.context.machine);
        let task = Task::new(Work::Kernel(self), context, place);
        machine.scheduler.submit(&task, after);
        task
    }

    /// Tools that look for bugs show the program's own accesses instead.
    fn spawn_with_snapshot(&self, place: Place, after: &[Arc<Task>]) -> Option<Arc<Task>> {
        let settings = &self.function.module.context.machine.settings;
        let looks_for_bugs = !settings.checks.is_empty() || settings.debug || settings.shuffle.is_some();
        let kernel = self.function.kernel.lowered().ok().filter(|_| !looks_for_bugs)?;
        let mut inputs = kernel.stale_reads().overwritten(self.launch.grid, self.parameters());
        inputs.find_map(|input| crate::snapshot::spawn(self, input, place, after))
    }

    /// With the words that [`ptx_jit::Kernel::with_snapshot`] takes.
    pub(crate) fn with_snapshot(&self, words: [u64; 3]) -> Result<Arc<Self>> {
        let (mut launch, machine) = (self.duplicate(), self.function.module.context.machine);
        let Launch { program, parameters, block, .. } = &mut launch.launch;
        *program = self.function.kernel.program_with_snapshot(machine, *block)?;
        parameters.resize(parameters.len().next_multiple_of(8), 0);
        parameters.extend(bytemuck::bytes_of(&words));
        Ok(Arc::new(launch))
    }

    pub(crate) fn with_host(&self, host: Arc<dyn ptx_jit::Host>) -> Arc<Self> {
        let mut launch = self.duplicate();
        launch.launch.host = host;
        Arc::new(launch)
    }

    fn duplicate(&self) -> Self {
        let Launch { program, parameters, symbols, host, .. } = &self.launch;
        let (program, parameters, symbols, host) = (program.clone(), parameters.clone(), symbols.clone(), host.clone());
        Self {
            function: self.function.clone(),
            launch: Launch { program, parameters, symbols, host, watch: new_watch(), ..self.launch },
            grid_workspace: self.grid_workspace.clone(),
            argument_addresses: OnceLock::new(),
            ..*self
        }
    }

    pub fn shape(&self) -> LaunchShape {
        let Launch { grid, block, dynamic_shared_bytes, .. } = self.launch;
        LaunchShape { grid, block, dynamic_shared_bytes, cooperative: self.grid_workspace.is_some() }
    }

    pub fn parameters(&self) -> &[u8] {
        &self.launch.parameters
    }

    /// Where each argument is, for as long as this launch lives.
    pub fn argument_addresses(&self) -> &[u64] {
        let (base, parameters) = (self.parameters().as_ptr() as u64, &self.launch.program.info().parameters);
        self.argument_addresses
            .get_or_init(|| parameters.iter().map(|parameter| base + parameter.offset as u64).collect())
    }

    pub(crate) fn blocks(&self) -> u64 {
        volume(self.launch.grid)
    }

    pub(crate) fn polls(&self) -> bool {
        self.launch.program.polls()
    }

    /// A guess from the kernel's last launch. A wrong one only delays help a little.
    pub(crate) fn is_tiny(&self) -> bool {
        (1..TINY_NANOSECONDS)
            .contains(&self.function.kernel.block_nanoseconds.load(Relaxed).saturating_mul(self.blocks()))
    }

    /// The blocks that run in `time`, by the same guess.
    pub(crate) fn blocks_in(&self, time: Duration) -> u64 {
        (time.as_nanos() as u64).checked_div(self.function.kernel.block_nanoseconds.load(Relaxed)).unwrap_or(0).max(1)
    }

    pub(crate) fn note_time(&self, blocks: u64, time: Duration) {
        let (noted, new) = (&self.function.kernel.block_nanoseconds, time.as_nanos() as u64 / blocks + 1);
        // Small changes are not worth taking the cache line from the submitting thread.
        if noted.load(Relaxed).abs_diff(new) > new / 2 {
            noted.store(new, Relaxed);
        }
    }
}

/// Whether the allocations that the arguments point to do, and the last launch took long enough to go through them.
fn outgrows_cache(function: &Function, blocks: u64, parameters: &[u8]) -> bool {
    let work = function.kernel.block_nanoseconds.load(Relaxed).saturating_mul(blocks);
    let reach = work.saturating_mul(MOST_BYTES_PER_NANOSECOND);
    if reach < 2 * CACHE_PER_THREAD {
        return false;
    }
    let Machine { memory, settings, .. } = function.module.context.machine;
    let cache = crate::host::cache().max(settings.threads as u64 * CACHE_PER_THREAD);
    let pointed_to = parameters.as_chunks().0.iter().filter_map(|&word| memory.find(u64::from_le_bytes(word)));
    let sizes: FxHashMap<_, _> = pointed_to.map(|allocation| (allocation.id, allocation.size)).collect();
    (cache.saturating_mul(5) / 4..=reach).contains(&sizes.values().sum())
}

fn new_watch() -> Watch {
    Watch::new(checker().map(|checker| checker as _))
}

fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}
