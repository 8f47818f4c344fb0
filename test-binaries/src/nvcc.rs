//! Runs nvcc, and keeps what it builds under a hash of all that went in.

use crate::scripts::{emulator, repository, succeed, toolchain, toolchain_part};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, Debug, Default)]
pub enum Toolkit {
    #[default]
    Cuda13,
    Cuda12,
    /// nvcc 13.0 with the newest static runtime, which calls the driver differently.
    NewestRuntime,
}

impl Toolkit {
    /// The folder that holds `bin/nvcc`, and the one that holds the runtime.
    pub fn folders(self) -> (PathBuf, PathBuf) {
        let wheel = |part| toolchain_part(part).join("nvidia/cu13");
        let with = |root: PathBuf, libraries| (root.clone(), root.join(libraries));
        match self {
            Self::Cuda13 if emulator().is_some() => (wheel("cuda-13.0"), wheel("runtime-aarch64").join("lib")),
            Self::Cuda13 => with(wheel("cuda-13.0"), "lib"),
            Self::Cuda12 => with(toolchain_part("cuda-12.9"), "targets/x86_64-linux/lib"),
            Self::NewestRuntime => (wheel("cuda-13.0"), wheel("runtime-13.5").join("lib")),
        }
    }
}

/// One nvcc command.
#[derive(Clone, Debug, Default)]
pub struct Nvcc {
    toolkit: Toolkit,
    sources: Vec<PathBuf>,
    flags: Vec<String>,
}

impl Nvcc {
    /// `source` is relative to the repository.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self::default().source(source)
    }

    /// Builds `test-binaries/programs/NAME.cu`.
    pub fn program(name: &str) -> Self {
        Self::new(format!("test-binaries/programs/{name}.cu"))
    }

    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(source.as_ref().into());
        self
    }

    pub fn toolkit(self, toolkit: Toolkit) -> Self {
        Self { toolkit, ..self }
    }

    /// Adds flags that are separated by spaces.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(flags.split_whitespace().map(String::from));
        self
    }

    /// Adds a flag such as `-I` with its folder.
    pub fn folder(mut self, flag: &str, folder: &Path) -> Self {
        self.flags.extend([flag.into(), folder.display().to_string()]);
        self
    }

    /// Gives the path of nvcc's output. Tests that want the same one wait for a single build.
    pub fn build(&self) -> PathBuf {
        let (root, libraries) = self.toolkit.folders();
        let mut command = Command::new(root.join("bin/nvcc"));
        command.current_dir(repository()).arg("-ccbin").arg(host_compiler()).arg("-L").arg(&libraries);
        command.args(&self.sources).args(&self.flags);

        let mut hasher = DefaultHasher::new();
        let mut inputs = BTreeMap::new();
        self.sources.iter().for_each(|source| read_with_includes(&repository().join(source), &mut inputs));
        for folder in [&root, &libraries] {
            let pins = folder.ancestors().map(|part| part.join(".pins")).find(|pins| pins.exists());
            read_with_includes(&pins.expect("an installed part records its pins"), &mut inputs);
        }
        inputs.values().chain(&self.flags).for_each(|text| text.hash(&mut hasher));
        (command.get_program(), command.get_args().collect::<Vec<_>>()).hash(&mut hasher);

        let folder = toolchain().join(format!("built/{:016x}", hasher.finish()));
        let output = folder.join(self.sources[0].file_stem().expect("a source is a file"));
        fs::create_dir_all(&folder).expect("the toolchain folder is writable");
        let lock = File::create(folder.join(".lock")).expect("the toolchain folder is writable");
        lock.lock().expect("the toolchain folder supports locks");
        if !output.exists() {
            let unfinished = folder.join(".unfinished");
            succeed(command.arg("-o").arg(&unfinished));
            fs::rename(unfinished, &output).expect("nvcc wrote its output");
        }
        output
    }
}

/// The C++ compiler that `CXX` names, or the system's.
fn host_compiler() -> PathBuf {
    if emulator().is_some() {
        return toolchain_part("aarch64").join("bin/aarch64-conda-linux-gnu-g++");
    }
    let platform = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut build = cc::Build::new();
    build.cpp(true).cargo_metadata(false).cargo_warnings(false).host(&platform).target(&platform).opt_level(0);
    build.get_compiler().path().into()
}

/// Reads a file and, in turn, those that it includes by a quoted name.
fn read_with_includes(path: &Path, files: &mut BTreeMap<PathBuf, String>) {
    let path = path.canonicalize().unwrap_or_else(|error| panic!("cannot find {}: {error}", path.display()));
    if files.contains_key(&path) {
        return;
    }
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    files.insert(path.clone(), text.clone());
    for name in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next()) {
        read_with_includes(&path.with_file_name(name), files);
    }
}
