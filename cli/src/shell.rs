//! `softwarp env`.

use crate::installation::{Installation, extended_list};
use crate::options::DeviceOptions;
use anyhow::{Context, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub fn env(options: &DeviceOptions) -> anyhow::Result<ExitCode> {
    options.settings()?;
    let installation = Installation::find()?;
    let (folder, text) = (&installation.folder, installation.folder.to_string_lossy());
    ensure!(!text.contains([':', ';', '$']), "the loader cannot take {folder:?} in a list; use `softwarp run`");
    // LD_PRELOAD cannot hold a space, but the loader also looks for a bare name.
    let lists = installation.list_entries(folder, if text.contains(' ') { Path::new("") } else { folder });
    let settings = options.variables().map(|(name, value)| (name, OsString::from(value)));
    let mut script = String::new();
    for (name, value) in lists.map(extended_list).into_iter().chain(settings) {
        let value = value.to_str().with_context(|| format!("{name} would not be UTF-8; use `softwarp run`"))?;
        script += &format!("export {name}={}\n", shlex::try_quote(value)?);
    }
    crate::print(&script)?;
    Ok(ExitCode::SUCCESS)
}
