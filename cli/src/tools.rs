//! The options of `softwarp run` that turn on its tools. Each stands for an environment variable.

use anyhow::Context;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Debugging")]
pub struct ToolOptions {
    /// Find bugs of these kinds: memory, init, race, sync, leak [SOFTWARP_CHECK; default: all]
    #[arg(long, value_name = "KINDS", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    check: Option<String>,
    /// Write what --check finds as JSON [SOFTWARP_REPORT]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Run blocks and warps in another order, which the seed decides [SOFTWARP_SHUFFLE]
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Let gdb see kernels, and start it unless it is running or is the program [SOFTWARP_DEBUG]
    #[arg(long)]
    debug: bool,
    /// Print every API call, with its arguments and result [SOFTWARP_TRACE]
    #[arg(long)]
    trace: bool,
    /// Write a timeline for Perfetto, and list kernels by time; %p is the process id [SOFTWARP_PROFILE]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

impl ToolOptions {
    /// Paths become absolute, since the program may change its folder.
    pub fn variables(&self) -> anyhow::Result<Vec<(&'static str, OsString)>> {
        let absolute = |path: &Option<PathBuf>| {
            let absolute = |path| std::path::absolute(path).with_context(|| format!("cannot use the path {path:?}"));
            path.as_ref().map(|path| absolute(path).map(PathBuf::into_os_string)).transpose()
        };
        let all = [
            ("SOFTWARP_CHECK", self.check.clone().map(Into::into)),
            ("SOFTWARP_REPORT", absolute(&self.report)?),
            ("SOFTWARP_SHUFFLE", self.shuffle.map(|seed| seed.to_string().into())),
            ("SOFTWARP_DEBUG", self.debug.then(|| "1".into())),
            ("SOFTWARP_TRACE", self.trace.then(|| "1".into())),
            ("SOFTWARP_PROFILE", absolute(&self.profile)?),
        ];
        Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

/// Fails now, and not after a long run, if a file cannot be written. What it holds is left alone.
pub fn ensure_writable(path: &std::path::Path) -> anyhow::Result<()> {
    let is_new = !path.exists();
    File::options().append(true).create(true).open(path).with_context(|| format!("cannot write {path:?}"))?;
    if is_new {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
