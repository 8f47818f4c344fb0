//! `softwarp inspect`: loads a file's device code as the driver would, and reports what would fail.

mod report;

use crate::installation::Installation;
use crate::options::DeviceOptions;
use anyhow::{Context, ensure};
use device::settings::Settings;
use fatbin::{Container, Entry, EntryKind, Format};
use indicatif::{ProgressBar, ProgressStyle};
use ptx_jit::{Module, Options};
use rayon::prelude::*;
use report::{KernelReport, LibraryReport, ModuleReport, Report};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

#[derive(clap::Args)]
pub struct Arguments {
    /// An executable, shared library, object file, archive, fatbin, cubin or PTX file
    file: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also put every kernel through the JIT
    #[arg(long)]
    compile: bool,
    #[command(flatten)]
    options: DeviceOptions,
}

const NO_PTX: &str = "it has no PTX; rebuild it with, for example, -gencode arch=compute_80,code=compute_80";
const COMPILER_STACK_BYTES: usize = 64 << 20;
/// For a kernel that does not ask for another.
const USUAL_BLOCK_THREADS: u32 = 128;
/// Each module's share of the progress bar, which its kernels divide.
const STEPS_PER_MODULE: u64 = 1 << 20;

fn is_cuda_library(soname: &str) -> bool {
    let stems = "cuda cublas cufft curand cusolver cusparse cudnn cudss cupti cutensor cufile npp nccl nvrtc nvJitLink \
        nvjpeg nvfatbin nvidia-ml nvToolsExt nvinfer nvcuvid nvshmem";
    soname.strip_prefix("lib").is_some_and(|name| stems.split(' ').any(|stem| name.starts_with(stem)))
}

struct Inspector {
    settings: Settings,
    compiles: bool,
    progress: ProgressBar,
}

impl Inspector {
    /// Gives the milliseconds that compiling took, if that was asked for.
    fn try_kernel(&self, module: &Module, name: &str) -> Result<Option<f64>, String> {
        let without_name = |error: ptx_jit::Error| error.message.replacen(&format!("kernel {name}: "), "", 1);
        let (start, kernel) = (Instant::now(), module.lower(name).map_err(without_name)?);
        let info = kernel.info();
        if !self.compiles {
            return Ok(None);
        }
        let threads = info.max_threads.unwrap_or(USUAL_BLOCK_THREADS);
        let block = info.required_block.unwrap_or([threads.clamp(1, device::limits::MAX_THREADS_PER_BLOCK), 1, 1]);
        kernel
            .prepare(&Options { engine: self.settings.engine, block, largest_buffer: 1 << 30, has_margins: true })
            .map_err(without_name)?;
        Ok(Some(start.elapsed().as_micros() as f64 / 1000.0))
    }

    fn kernel(&self, module: &Module, name: &str) -> KernelReport {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.try_kernel(module, name)));
        KernelReport::new(name, outcome.unwrap_or_else(|_| Err("internal error: the compiler panicked".into())))
    }

    /// `None` if there is no PTX.
    fn load(&self, containers: &[Container]) -> anyhow::Result<Option<Module>> {
        let units = containers.iter().map(|container| container.ptx(self.settings.architecture));
        let units: Vec<_> = units.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        if units.is_empty() {
            return Ok(None);
        }
        let module = Module::new(units)?;
        module.check_initializers()?;
        for variable in module.variables() {
            ensure!(variable.size <= self.settings.memory, "{} is larger than the device's memory", variable.name);
        }
        Ok(Some(module))
    }

    /// `None` if it holds nothing but what linking the `covered` kernels gave. nvcc adds such a cubin to every program.
    fn module(&self, containers: &[Container], covered: &HashSet<&str>) -> Option<ModuleReport> {
        let mut targets: Vec<_> = containers.iter().flat_map(|found| &found.entries).map(ToString::to_string).collect();
        targets.sort();
        targets.dedup();
        let is_cubin = |entry: &Entry| entry.kind == EntryKind::Cubin;
        let is_link_output = |kernels: &[String]| {
            containers.iter().all(|container| container.entries.iter().all(is_cubin))
                && kernels.iter().all(|name| covered.contains(name.as_str()))
        };
        let machine_code = containers.iter().map(cubin_kernels).collect::<Option<Vec<_>>>().map(|names| names.concat());
        if machine_code.as_deref().is_some_and(is_link_output) {
            return None;
        }
        let (problem, kernels) = match self.load(containers) {
            Ok(Some(module)) => {
                let names: Vec<_> = module.kernel_names().collect();
                let step = STEPS_PER_MODULE / names.len().max(1) as u64;
                let kernels = names.par_iter().map(|name| self.kernel(&module, name));
                (None, kernels.inspect(|_| self.progress.inc(step)).collect())
            }
            Ok(None) => {
                let kernels = machine_code.iter().flatten().map(|name| KernelReport::new(name, Err("no PTX".into())));
                (Some(NO_PTX.into()), kernels.collect())
            }
            Err(error) => (Some(error.to_string()), Vec::new()),
        };
        Some(ModuleReport { targets, problem, kernels })
    }

    fn modules(&self, containers: Vec<Container>) -> Vec<ModuleReport> {
        // Separately compiled units run as one module.
        let (relocatable, whole): (Vec<_>, Vec<_>) = containers.into_iter().partition(|found| found.relocatable);
        let steps_of_linked = u64::from(!relocatable.is_empty()) * STEPS_PER_MODULE;
        self.progress.set_length(whole.len() as u64 * STEPS_PER_MODULE + steps_of_linked);
        let linked = self.module(&relocatable, &HashSet::new());
        let covered = linked.iter().flat_map(|module| &module.kernels).map(|kernel| kernel.name.as_str()).collect();
        let mut modules = Vec::new();
        // One module at a time bounds the memory.
        for (done, container) in (0..).zip(whole.chunks(1)) {
            self.progress.set_position(done * STEPS_PER_MODULE + steps_of_linked);
            modules.extend(self.module(container, &covered));
        }
        self.progress.finish_and_clear();
        modules.into_iter().chain(linked).collect()
    }
}

/// The kernels in the symbol table of a container's first cubin. `None` if that cannot be read.
fn cubin_kernels(container: &Container) -> Option<Vec<String>> {
    const IS_ENTRY: u8 = 0x10;
    let Some(entry) = container.entries.iter().find(|entry| entry.kind == EntryKind::Cubin) else {
        return Some(Vec::new());
    };
    let contents = entry.contents().ok()?;
    let elf = goblin::elf::Elf::parse(&contents).ok().filter(|elf| !elf.syms.is_empty())?;
    let kernels = elf.syms.iter().filter(|symbol| symbol.is_function() && symbol.st_other & IS_ENTRY != 0);
    kernels.map(|symbol| elf.strtab.get_at(symbol.st_name).map(String::from)).collect()
}

pub fn inspect(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let (settings, file) = (arguments.options.settings()?, &arguments.file);
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {file:?}"))?;
    let containers = fatbin::scan(&bytes).with_context(|| format!("{file:?}"))?;
    let needed = fatbin::needed_libraries(&bytes).with_context(|| format!("{file:?}"))?;

    // It draws only on a terminal.
    let progress = ProgressBar::new(0).with_style(ProgressStyle::with_template("{wide_bar} {percent}% {elapsed}")?);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(settings.threads).stack_size(COMPILER_STACK_BYTES).build()?;
    let modules = pool.install(|| Inspector { settings, compiles: arguments.compile, progress }.modules(containers));

    let ours = Installation::find().map(|installation| installation.sonames).unwrap_or_default();
    let libraries = needed.into_iter().filter(|name| is_cuda_library(name));
    let report = Report {
        file: file.to_string_lossy().into(),
        format: match Format::of(&bytes) {
            Some(Format::Fatbin) => "fatbin",
            Some(Format::Cubin) => "cubin",
            Some(Format::HostElf) => "ELF",
            Some(Format::Archive) => "archive",
            _ => "PTX",
        },
        runs: modules.iter().all(ModuleReport::runs),
        libraries: libraries.map(|name| LibraryReport { provided: ours.contains(&name), name }).collect(),
        modules,
    };
    crate::print(&if arguments.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() })?;
    Ok(if report.runs { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
