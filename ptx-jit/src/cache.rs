//! The disk cache of compiled kernels. It only saves time, so whatever goes wrong in it counts as a miss.
//!
//! An entry is a file named by the hash of all that decides its code. It appears by a rename, and ends in a checksum.
//! The length of the ledger, to which writers append without a lock, counts the blocks that entries take.

use crate::jit::{Compiled, Variant};
use crate::{KernelInfo, ir};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

const BLOCK: u64 = 4096;
const LEDGER: &str = "ledger";
/// Of entries, and of the files in which they are written. Nothing else in the folder is ever removed.
const PREFIX: &str = "kernel-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Key(u128);

impl Key {
    pub fn new(code: &ir::Code, info: &KernelInfo, variant: Variant) -> Self {
        let mut hasher = Xxh3::new();
        (env!("COMPILER_FINGERPRINT"), variant, info, code).hash(&mut hasher);
        Self(hasher.digest128())
    }

    /// It depends on the key, so an entry under another's name fails too.
    fn checksum(self, contents: &[u8]) -> [u8; 16] {
        xxh3_128_with_seed(contents, self.0 as u64).to_le_bytes()
    }
}

/// Opens a plain file that only this user can have written: its contents will run as code.
fn open_own(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    // SAFETY: it has no preconditions.
    let is_own = metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0;
    if is_own && metadata.is_file() { Ok(file) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

impl Cache {
    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{PREFIX}{:032x}", key.0))
    }

    pub(crate) fn load(&self, key: Key) -> Option<Compiled> {
        let (file, mut bytes) = (open_own(File::options().read(true), &self.path(key)).ok()?, Vec::new());
        file.take(self.max_bytes).read_to_end(&mut bytes).ok()?;
        let (contents, &checksum) = bytes.split_last_chunk()?;
        (checksum == key.checksum(contents)).then(|| postcard::from_bytes(contents).ok())?
    }

    pub(crate) fn store(&self, key: Key, compiled: &Compiled) -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(compiled).map_err(io::Error::other)?;
        bytes.extend(key.checksum(&bytes));
        let (blocks, most) = ((bytes.len() as u64).div_ceil(BLOCK), self.max_bytes / BLOCK);
        let room = most.checked_sub(blocks).ok_or(io::ErrorKind::FileTooLarge)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut ledger = open_own(File::options().append(true).create(true), &self.folder.join(LEDGER))?;
        let counted = ledger.metadata()?.len();
        if counted == 0 || counted > room {
            ledger.set_len(self.trim(room - room / 4)?)?;
        }
        ledger.write_all(&vec![0; blocks as usize])?;
        let mut file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(&self.folder)?;
        file.write_all(&bytes)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Keeps the most recently used entries that fit in `most` blocks, and gives the blocks that they take.
    fn trim(&self, most: u64) -> io::Result<u64> {
        let ours = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        let mut entries: Vec<_> = ours.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.accessed().ok().max(metadata.modified().ok())));
        let mut kept = 0;
        for (metadata, path) in entries {
            let blocks = metadata.len().div_ceil(BLOCK).max(1);
            if kept + blocks <= most
                || fs::remove_file(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
            {
                kept += blocks;
            }
        }
        Ok(kept)
    }
}
