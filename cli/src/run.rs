//! `softwarp run`. The program replaces this process, so signals and the exit status are its own.

use crate::installation::{Installation, extended_list};
use crate::options::DeviceOptions;
use anyhow::Context;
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

pub fn run(Arguments { options, command }: Arguments) -> anyhow::Result<ExitCode> {
    options.settings()?;
    let installation = Installation::find()?;
    let folder =
        name_for_loader(&installation.folder).with_context(|| format!("cannot open {:?}", installation.folder))?;
    let error = Command::new(&command[0])
        .args(&command[1..])
        .envs(options.variables())
        .envs(installation.list_entries(&folder, &folder).map(extended_list))
        .exec();
    eprintln!("softwarp: cannot run {:?}: {error}", command[0]);
    // As a shell does.
    Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
}
