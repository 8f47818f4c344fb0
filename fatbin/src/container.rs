//! The fatbin container: a header, then entries that may be compressed alone or in groups.

use crate::{Error, MAX_DECOMPRESSED_BYTES, Result, elf, ptx_text, slice_at, u16_at, u32_at, u64_at};
use std::borrow::Cow;
use std::fmt;

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub(crate) const HEADER_BYTES: usize = 16;
const ENTRY_HEADER_BYTES: usize = 64;
const GROUP_KIND: u16 = 0x100;
const LZ4_FLAG: u64 = 0x2000;
const ZSTD_FLAG: u64 = 0x8000;
const SUFFIX_A_FLAG: u64 = 0x10_0000;
const SUFFIX_F_FLAG: u64 = 0x20_0000;
/// LZ4 cannot expand further, so a larger stated size is refused before anything is allocated.
const LZ4_MAX_RATIO: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Ptx,
    Cubin,
    LtoIr,
    Other,
}

/// `sm_90a` is number 90 with suffix `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub number: u32,
    pub suffix: Option<char>,
}

/// Bytes as they are stored.
#[derive(Clone, Copy, Debug)]
struct Payload<'a> {
    bytes: &'a [u8],
    flags: u64,
    decompressed_size: u64,
    /// Of the entry in the input, for messages.
    offset: usize,
}

/// The code of one translation unit for one target.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub target: Target,
    payload: Payload<'a>,
    /// The offset and length in its group's payload.
    member: Option<(u64, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Container<'a> {
    pub entries: Vec<Entry<'a>>,
    /// It is an `-rdc=true` unit of a host ELF file, to be linked with the others.
    pub relocatable: bool,
}

impl fmt::Display for Entry<'_> {
    /// As nvcc's `code=` option spells it.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let prefix = match self.kind {
            EntryKind::Ptx => "compute",
            EntryKind::Cubin => "sm",
            EntryKind::LtoIr => "lto",
            EntryKind::Other => "unknown",
        };
        write!(formatter, "{prefix}_{}{}", self.target.number, String::from_iter(self.target.suffix))
    }
}

fn malformed(offset: usize, problem: impl ToString) -> Error {
    Error::Fatbin { offset, problem: problem.to_string() }
}

impl<'a> Payload<'a> {
    fn decompress(self) -> Result<Cow<'a, [u8]>> {
        let Self { bytes, flags, decompressed_size: size, offset } = self;
        if flags & (LZ4_FLAG | ZSTD_FLAG) == 0 {
            return Ok(bytes.into());
        }
        if size > MAX_DECOMPRESSED_BYTES {
            return Err(Error::TooLarge { offset, size });
        }
        let contents = if flags & ZSTD_FLAG != 0 {
            zstd::bulk::decompress(bytes, size as usize).map_err(|error| format!("zstd: {error}"))
        } else if size > bytes.len() as u64 * LZ4_MAX_RATIO {
            Err("LZ4: the stated size is impossible".into())
        } else {
            lz4_flex::block::decompress(bytes, size as usize).map_err(|error| format!("LZ4: {error}"))
        };
        contents.map(Cow::Owned).map_err(|problem| malformed(offset, problem))
    }
}

impl<'a> Entry<'a> {
    fn new(header: &Header, payload: Payload<'a>, member: Option<(u64, u64)>) -> Self {
        let kind = match header.kind {
            1 => EntryKind::Ptx,
            2 => EntryKind::Cubin,
            8 => EntryKind::LtoIr,
            _ => EntryKind::Other,
        };
        let suffixes = [(SUFFIX_A_FLAG, 'a'), (SUFFIX_F_FLAG, 'f')];
        let suffix = suffixes.iter().find(|(flag, _)| header.flags & flag != 0).map(|&(_, suffix)| suffix);
        Self { kind, target: Target { number: header.architecture, suffix }, payload, member }
    }

    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        let whole = self.payload.decompress()?;
        let Some((start, length)) = self.member else { return Ok(whole) };
        let member = slice_at(&whole, start, length);
        Ok(member.ok_or_else(|| malformed(self.payload.offset, "a member lies outside its group"))?.to_vec().into())
    }

    /// The entry's PTX: one unit for PTX itself, and one per linked unit for a cubin built with `-lineinfo` or `-G`.
    pub fn ptx(&self) -> Result<Vec<String>> {
        match self.kind {
            EntryKind::Ptx => Ok(vec![ptx_text(self.contents()?.into_owned())]),
            EntryKind::Cubin => elf::embedded_ptx(&self.contents()?),
            EntryKind::LtoIr | EntryKind::Other => Ok(Vec::new()),
        }
    }
}

impl<'a> Container<'a> {
    pub(crate) fn bare(kind: EntryKind, target: Target, bytes: &'a [u8]) -> Self {
        let payload = Payload { bytes, flags: 0, decompressed_size: 0, offset: 0 };
        Self { entries: vec![Entry { kind, target, payload, member: None }], relocatable: false }
    }

    /// The entry that suits a device of this architecture (80 for 8.0): the newest that is not newer, or else the
    /// oldest. Of equals, the one without a suffix.
    pub fn best(&self, kind: EntryKind, architecture: u32) -> Option<&Entry<'a>> {
        self.entries.iter().filter(|entry| entry.kind == kind).min_by_key(|entry| {
            let Target { number, suffix } = entry.target;
            (number > architecture, number.abs_diff(architecture), suffix.is_some())
        })
    }

    /// The PTX units to run: those of the best PTX entry, or else of the best cubin. Empty if it holds no PTX.
    pub fn ptx(&self, architecture: u32) -> Result<Vec<String>> {
        let entry = [EntryKind::Ptx, EntryKind::Cubin].into_iter().find_map(|kind| self.best(kind, architecture));
        entry.map_or(Ok(Vec::new()), Entry::ptx)
    }
}

struct Header {
    kind: u16,
    /// In a group's member, the offset in the group's payload.
    header_size: u32,
    payload_size: u64,
    compressed_size: u32,
    options: u32,
    architecture: u32,
    name: (u32, u32),
    flags: u64,
    decompressed_size: u64,
}

impl Header {
    fn read(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            kind: u16_at(bytes, 0)?,
            header_size: u32_at(bytes, 4)?,
            payload_size: u64_at(bytes, 8)?,
            compressed_size: u32_at(bytes, 16)?,
            options: u32_at(bytes, 20)?,
            architecture: u32_at(bytes, 28)?,
            name: (u32_at(bytes, 32)?, u32_at(bytes, 36)?),
            flags: u64_at(bytes, 40)?,
            decompressed_size: u64_at(bytes, 56)?,
        })
    }

    /// A member's header does not state its size: it ends after the last of its strings.
    fn member_size(&self, bytes: &[u8]) -> Option<usize> {
        let options = self.options as usize;
        let options = if options == 0 { (0, 0) } else { (u32_at(bytes, options)?, u32_at(bytes, options + 4)?) };
        let ends = [self.name, options].map(|(start, length)| start as usize + length as usize + 1);
        Some(ends[0].max(ends[1]).max(ENTRY_HEADER_BYTES).next_multiple_of(8))
    }
}

/// The size of the container that starts with `header`.
pub(crate) fn total_size(header: &[u8]) -> Option<u64> {
    u64_at(header, 8)?.checked_add(u16_at(header, 6).filter(|&size| size as usize >= HEADER_BYTES)?.into())
}

/// Containers that follow each other, with zero padding between them. `base` is their offset in the input.
pub(crate) fn parse_all(bytes: &[u8], base: usize) -> Result<Vec<Container<'_>>> {
    let (mut containers, mut position) = (Vec::new(), 0);
    while let Some(padding) = bytes[position..].iter().position(|&byte| byte != 0) {
        position += padding;
        let (rest, offset) = (&bytes[position..], base + position);
        if !rest.starts_with(&MAGIC) {
            return Err(malformed(offset, "no container starts here"));
        }
        let whole = total_size(rest).and_then(|size| slice_at(rest, 0, size));
        let whole = whole.ok_or_else(|| malformed(offset, "the container is cut short"))?;
        containers.push(parse(whole, offset)?);
        position += whole.len();
    }
    Ok(containers)
}

fn parse(bytes: &[u8], base: usize) -> Result<Container<'_>> {
    let (mut entries, mut position) = (Vec::new(), u16_at(bytes, 6).unwrap_or_default() as usize);
    while position < bytes.len() {
        let (rest, offset) = (&bytes[position..], base + position);
        let header = Header::read(rest).filter(|header| header.header_size as usize >= ENTRY_HEADER_BYTES);
        let header = header.ok_or_else(|| malformed(offset, "the entry's header is too short"))?;
        let padded = slice_at(rest, header.header_size.into(), header.payload_size);
        let padded = padded.ok_or_else(|| malformed(offset, "the entry runs past its container"))?;
        let stored =
            if header.compressed_size == 0 { Some(padded) } else { padded.get(..header.compressed_size as usize) };
        let stored = stored.ok_or_else(|| malformed(offset, "the compressed size exceeds the entry"))?;
        let Header { flags, decompressed_size, .. } = header;
        let payload = Payload { bytes: stored, flags, decompressed_size, offset };
        if header.kind == GROUP_KIND {
            let directory = rest[..header.header_size as usize].get(header.options as usize..);
            let members = directory.and_then(|directory| group_members(directory, payload));
            entries.extend(members.ok_or_else(|| malformed(offset, "the group's directory is cut short"))?);
        } else {
            entries.push(Entry::new(&header, payload, None));
        }
        position += header.header_size as usize + padded.len();
    }
    Ok(Container { entries, relocatable: false })
}

fn group_members<'a>(directory: &[u8], payload: Payload<'a>) -> Option<Vec<Entry<'a>>> {
    let mut position = 8;
    (0..u32_at(directory, 0)?)
        .map(|_| {
            let bytes = directory.get(position..)?;
            let header = Header::read(bytes)?;
            position += header.member_size(bytes)?;
            Some(Entry::new(&header, payload, Some((header.header_size.into(), header.payload_size))))
        })
        .collect()
}
