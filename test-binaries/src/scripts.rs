//! What the repository's scripts provide: pinned tools, and a build of Softwarp.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the workspace")
}

/// The folder that a variable names, or else `default`. Relative paths start at the repository.
fn folder(variable: &str, default: &str) -> PathBuf {
    repository().join(env::var_os(variable).unwrap_or_else(|| default.into()))
}

pub(crate) fn toolchain() -> PathBuf {
    folder("SOFTWARP_TOOLCHAIN", ".toolchain")
}

/// If it is set, programs are built for AArch64 and run on it.
pub(crate) fn emulator() -> Option<PathBuf> {
    env::var_os("QEMU_EXECVE").map(PathBuf::from)
}

pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
}

fn run_script(name: &str, argument: &str) {
    let mut command = Command::new(repository().join("scripts").join(name));
    // Build scripts watch the variables that Cargo gives to a test, so passing those on would cause rebuilds.
    for (variable, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| variable.to_string_lossy().starts_with(prefix)) {
            command.env_remove(variable);
        }
    }
    succeed(command.arg(argument).current_dir(repository()));
}

/// The folder of a part of the toolchain, which is installed if need be.
pub fn toolchain_part(name: &str) -> PathBuf {
    run_script("toolchain", name);
    toolchain().join(name)
}

/// The build under test: `$SOFTWARP_DIST`, or else a development build that is brought up to date.
pub fn dist() -> &'static Path {
    static DIST: OnceLock<PathBuf> = OnceLock::new();
    DIST.get_or_init(|| match env::var_os("SOFTWARP_DIST") {
        Some(chosen) => repository().join(chosen),
        None => {
            run_script("build", "--dev");
            folder("CARGO_TARGET_DIR", "target").join("debug/dist")
        }
    })
}
