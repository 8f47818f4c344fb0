//! Softwarp's libraries, which lie in `lib` beside the `bin` that holds this command, or where the wheel puts them.

use anyhow::{Context, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const DRIVER: &str = "libcuda.so.1";

pub struct Installation {
    pub folder: PathBuf,
    /// Sorted.
    pub sonames: Vec<String>,
}

impl Installation {
    pub fn find() -> anyhow::Result<Self> {
        let command = std::env::current_exe().context("cannot find where this command is installed")?;
        let prefix = command.ancestors().nth(2).unwrap_or(&command);
        let folder = Some(prefix.join("lib/softwarp/lib"))
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| prefix.join("lib"));
        ensure!(
            folder.join(DRIVER).is_file(),
            "{DRIVER} is not in {folder:?}; use the command that scripts/build puts in dist/bin"
        );
        let entries = folder.read_dir().with_context(|| format!("cannot list {folder:?}"))?;
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        // The folder may be one that other software shares, such as /usr/local/lib.
        let mut sonames: Vec<_> = names.filter(|name| is_ours(name)).collect();
        sonames.sort();
        Ok(Self { folder, sonames })
    }

    /// The entries that go into the lists `LD_PRELOAD`, `LD_LIBRARY_PATH` and `PATH`, given a name for the libraries'
    /// folder, and another that has no space in it.
    pub fn list_entries(&self, folder: &Path, for_preloads: &Path) -> [(&'static str, OsString); 3] {
        // RPATH beats LD_LIBRARY_PATH, but a library that is already loaded beats both. A look-up that names no
        // version finds the newest library.
        let preloads: Vec<OsString> = self.sonames.iter().rev().map(|name| for_preloads.join(name).into()).collect();
        let commands = if folder == self.folder { folder.with_file_name("bin") } else { folder.join("../bin") };
        [("LD_PRELOAD", preloads.join(":".as_ref())), ("LD_LIBRARY_PATH", folder.into()), ("PATH", commands.into())]
    }
}

fn is_ours(name: &str) -> bool {
    const STEMS: [&str; 7] =
        ["libcuda", "libcudart", "libcublas", "libcublasLt", "libcufft", "libcurand", "libnvidia-ml"];
    name.split_once(".so.").is_some_and(|(stem, version)| {
        STEMS.contains(&stem) && version.trim_end_matches(".0").bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// A variable's list with our entries in front. The user's own preloads stay first, which a sanitizer's runtime
/// requires. An empty entry would stand for the current folder.
pub fn extended_list((variable, ours): (&'static str, OsString)) -> (&'static str, OsString) {
    let mut parts = [Some(ours), std::env::var_os(variable).filter(|theirs| !theirs.is_empty())];
    match (variable, &parts) {
        ("LD_PRELOAD", _) => parts.reverse(),
        // Moving a shared folder such as /usr/local/bin would change which other programs are found.
        ("PATH", [Some(ours), Some(theirs)]) if std::env::split_paths(theirs).any(|entry| entry == *ours) => {
            parts[0] = None
        }
        _ => {}
    }
    (variable, parts.into_iter().flatten().collect::<Vec<_>>().join(":".as_ref()))
}
