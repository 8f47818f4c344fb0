//! `softwarp run`. Unless it is checked, the program replaces this process, so its exit status is its own.

use crate::installation::{Installation, extended_list};
use crate::options::DeviceOptions;
use crate::supervise::supervise;
use crate::tools::{ToolOptions, ensure_writable};
use anyhow::{Context, ensure};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: DeviceOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    tools: ToolOptions,
}

/// The loader splits its lists at spaces and colons, and has no escapes. A folder with one in its path gets a second
/// name, through a descriptor that the program inherits.
fn name_for_loader(folder: &Path) -> io::Result<PathBuf> {
    if !folder.to_string_lossy().contains([' ', ':', ';', '$']) {
        return Ok(folder.into());
    }
    let descriptor = File::open(folder)?.into_raw_fd();
    // SAFETY: it only clears close-on-exec on a descriptor that this function owns.
    if unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(format!("/proc/{}/fd/{descriptor}", std::process::id()).into())
}

const NVCC_FLAGS: &str = "NVCC_APPEND_FLAGS";

/// A program that has nvcc build a cubin then gets one that holds its PTX.
fn nvcc_flags() -> OsString {
    let mut flags = std::env::var_os(NVCC_FLAGS).unwrap_or_default();
    if !flags.to_string_lossy().contains("-lineinfo") {
        flags.push(" -lineinfo");
    }
    flags
}

pub fn run(Arguments { options, mut command, tools }: Arguments) -> anyhow::Result<ExitCode> {
    let tools = tools.variables()?;
    let settings = options.settings_with(&tools)?;
    ensure!(settings.report.is_none() || !settings.checks.is_empty(), "--report needs --check");
    [&settings.report, &settings.profile].into_iter().flatten().try_for_each(|path| ensure_writable(path))?;
    let is_gdb = Path::new(&command[0]).file_name().is_some_and(|name| name.to_string_lossy().contains("gdb"));
    if settings.debug && !is_gdb && !ptx_jit::is_traced() {
        command
            .splice(..0, ["gdb", "--quiet", "--eval-command=set breakpoint pending on", "--args"].map(OsString::from));
    }
    let installation = Installation::find()?;
    let folder =
        name_for_loader(&installation.folder).with_context(|| format!("cannot open {:?}", installation.folder))?;
    let mut program = Command::new(&command[0]);
    program
        .args(&command[1..])
        .envs(options.variables())
        .envs(tools)
        .env(NVCC_FLAGS, nvcc_flags())
        .envs(installation.list_entries(&folder, &folder).map(extended_list));
    let error = if settings.checks.is_empty() || settings.debug {
        program.exec()
    } else {
        match supervise(&mut program, settings.report.as_deref())? {
            Ok(status) => return Ok(status),
            Err(error) => error,
        }
    };
    eprintln!("softwarp: cannot run {:?}: {error}", command[0]);
    // As a shell does.
    Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
}
