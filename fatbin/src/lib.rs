//! Finds PTX in ELF files, fatbins and cubins. `docs/driver.md` describes the formats.
//!
//! [`scan`] lists the [`Container`]s of any input without decompressing them. A container holds one translation unit,
//! built for several targets, and [`Container::ptx`] picks the PTX to run.

mod container;
mod elf;
mod memory;

pub use container::{Container, Entry, EntryKind, Target};
pub use elf::cubin_holding;
pub use memory::{LoadedImage, image_at};

/// The most bytes that one entry, or the members of one group together, may decompress to.
pub const MAX_DECOMPRESSED_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("malformed fatbin at byte {offset}: {problem}")]
    Fatbin { offset: usize, problem: String },
    #[error("malformed ELF file or archive: {0}")]
    Elf(String),
    #[error("the fatbin entry at byte {offset} holds {size} bytes; the limit is {MAX_DECOMPRESSED_BYTES}")]
    TooLarge { offset: usize, size: u64 },
    #[error("the input is not PTX, a fatbin, a cubin, an ELF file or an archive")]
    UnknownFormat,
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ptx,
    Fatbin,
    Cubin,
    /// An executable, a shared library or an object file for the host.
    HostElf,
    Archive,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(&container::MAGIC) {
            Some(Self::Fatbin)
        } else if bytes.starts_with(elf::MAGIC) {
            Some(if elf::is_cubin(bytes) { Self::Cubin } else { Self::HostElf })
        } else if bytes.starts_with(goblin::archive::MAGIC) {
            Some(Self::Archive)
        } else {
            until_nul(bytes).windows(8).any(|word| word == b".version").then_some(Self::Ptx)
        }
    }
}

/// Every container in the input. Bare PTX or a bare cubin gives one container with one entry.
pub fn scan(bytes: &[u8]) -> Result<Vec<Container<'_>>> {
    match Format::of(bytes).ok_or(Error::UnknownFormat)? {
        Format::Ptx => Ok(vec![Container::bare(EntryKind::Ptx, ptx_target(bytes), bytes)]),
        Format::Cubin => Ok(vec![Container::bare(EntryKind::Cubin, elf::cubin_target(bytes), bytes)]),
        Format::Fatbin => container::parse_all(bytes, 0),
        Format::HostElf => elf::containers(bytes),
        Format::Archive => elf::archive_containers(bytes),
    }
}

/// The sonames that a host ELF file needs. Other inputs need none.
pub fn needed_libraries(bytes: &[u8]) -> Result<Vec<String>> {
    if Format::of(bytes) == Some(Format::HostElf) { elf::needed_libraries(bytes) } else { Ok(Vec::new()) }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, std::ffi::CStr::to_bytes)
}

/// PTX as text. Comments and file names may be in any encoding.
fn ptx_text(mut bytes: Vec<u8>) -> String {
    bytes.truncate(until_nul(&bytes).len());
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

fn ptx_target(bytes: &[u8]) -> Target {
    let mut lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
    let name = lines.find_map(|line| line.trim_start().strip_prefix(".target")?.trim_start().strip_prefix("sm_"));
    let name = name.unwrap_or_default();
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    Target {
        number: name[..name.len() - rest.len()].parse().unwrap_or(0),
        suffix: rest.chars().next().filter(char::is_ascii_alphabetic),
    }
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn slice_at(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
}
