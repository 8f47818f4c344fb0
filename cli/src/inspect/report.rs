//! What `softwarp inspect` found, for scripts and for people.

use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Report {
    pub file: String,
    pub format: &'static str,
    /// No module or kernel has a problem.
    pub runs: bool,
    pub libraries: Vec<LibraryReport>,
    pub modules: Vec<ModuleReport>,
}

#[derive(Serialize)]
pub struct LibraryReport {
    pub name: String,
    /// Softwarp has a library of this name.
    pub provided: bool,
}

#[derive(Serialize)]
pub struct ModuleReport {
    pub targets: Vec<String>,
    pub problem: Option<String>,
    pub kernels: Vec<KernelReport>,
}

#[derive(Serialize)]
pub struct KernelReport {
    pub name: String,
    pub demangled: Option<String>,
    pub problem: Option<String>,
    pub compile_ms: Option<f64>,
}

impl KernelReport {
    /// `outcome` is the milliseconds that compiling took, if it was tried, or the problem.
    pub fn new(name: &str, outcome: Result<Option<f64>, String>) -> Self {
        let demangled = Some(ptx_jit::demangle(name, true)).filter(|demangled| demangled != name);
        Self { name: name.into(), demangled, compile_ms: outcome.clone().unwrap_or(None), problem: outcome.err() }
    }
}

impl ModuleReport {
    pub fn runs(&self) -> bool {
        self.problem.is_none() && self.kernels.iter().all(|kernel| kernel.problem.is_none())
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Report {
    fn verdict(&self) -> String {
        let kernels = || self.modules.iter().flat_map(|module| &module.kernels);
        let (all, failing) =
            (counted(kernels().count(), "kernel"), kernels().filter(|kernel| kernel.problem.is_some()).count());
        let unloadable = self.modules.iter().filter(|module| module.problem.is_some()).count();
        let of_modules = format!("{unloadable} of {} cannot be loaded", counted(self.modules.len(), "module"));
        match (unloadable, failing) {
            _ if self.modules.is_empty() => "The file holds no kernels.".into(),
            (0, 0) => format!("Nothing stops its {all} from running."),
            (0, _) => format!("{failing} of {all} cannot run."),
            (_, 0) => format!("{of_modules}."),
            _ => format!("{of_modules}, and {failing} of {all} cannot run."),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}: {}", self.file.escape_debug(), self.format)?;
        for LibraryReport { name, provided } in &self.libraries {
            let source = if *provided { "Softwarp provides it" } else { "not part of Softwarp; inspect that file too" };
            writeln!(out, "needs {}: {source}", name.escape_debug())?;
        }
        for (number, module) in (1..).zip(&self.modules) {
            writeln!(out, "\nmodule {number}: {}", module.targets.join(", "))?;
            module.problem.iter().try_for_each(|problem| writeln!(out, "  CANNOT LOAD: {problem}"))?;
            for kernel in &module.kernels {
                let time = kernel.compile_ms.map(|time| format!("{time:8.1} ms  ")).unwrap_or_default();
                writeln!(out, "  {time}{}", kernel.demangled.as_ref().unwrap_or(&kernel.name).escape_debug())?;
                kernel.problem.iter().try_for_each(|problem| writeln!(out, "    CANNOT RUN: {problem}"))?;
            }
        }
        writeln!(out, "\n{}", self.verdict())
    }
}
