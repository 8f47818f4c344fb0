//! Softwarp's libraries, which lie in `lib` beside the `bin` that holds this command.

use anyhow::{Context, ensure};
use std::path::PathBuf;

pub const DRIVER: &str = "libcuda.so.1";

pub struct Installation {
    pub folder: PathBuf,
    /// Sorted.
    pub sonames: Vec<String>,
}

impl Installation {
    pub fn find() -> anyhow::Result<Self> {
        let command = std::env::current_exe().context("cannot find where this command is installed")?;
        let folder = command.ancestors().nth(2).unwrap_or(&command).join("lib");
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
}

fn is_ours(name: &str) -> bool {
    const STEMS: [&str; 6] = ["libcuda", "libcudart", "libcublas", "libcublasLt", "libcufft", "libnvidia-ml"];
    name.split_once(".so.").is_some_and(|(stem, version)| {
        STEMS.contains(&stem) && version.trim_end_matches(".0").bytes().all(|byte| byte.is_ascii_digit())
    })
}
