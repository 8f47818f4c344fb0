//! Host ELF files and archives, which hold containers, and cubins, which may hold their own PTX.

use crate::{Container, Error, Format, Result, Target, container, ptx_text, slice_at, u16_at, u32_at, u64_at};
use goblin::elf::{Elf, SectionHeader, section_header::SHT_NOBITS};
use goblin::{archive::Archive, container::Ctx};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";
pub(crate) const HEADER_BYTES: usize = 64;
const PTX_SECTION: &[u8] = b".nv_debug_ptx_txt";
const MACHINE_CUDA: u16 = 190;

fn malformed(problem: impl ToString) -> Error {
    Error::Elf(problem.to_string())
}

pub(crate) fn is_cubin(bytes: &[u8]) -> bool {
    u16_at(bytes, 18) == Some(MACHINE_CUDA)
}

/// ABI version 8 moved the architecture from the first byte of the flags to the second.
pub(crate) fn cubin_target(bytes: &[u8]) -> Target {
    let shift = if bytes.get(8).is_some_and(|&abi| abi >= 8) { 8 } else { 0 };
    Target { number: (u32_at(bytes, 48).unwrap_or(0) >> shift) & 0xff, suffix: None }
}

/// The size of a cubin, which ends with its section or program headers.
pub(crate) fn total_size(header: &[u8]) -> Option<u64> {
    let end = |start: usize, shape: usize| {
        u64_at(header, start)?.checked_add(u16_at(header, shape)? as u64 * u16_at(header, shape + 2)? as u64)
    };
    Some(end(32, 54)?.max(end(40, 58)?))
}

/// The offset and contents of the sections whose names are wanted. Symbols and relocations are not read.
fn sections(bytes: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<(usize, &[u8])>> {
    let header = Elf::parse_header(bytes).map_err(malformed)?;
    let context = Ctx::new(header.container().map_err(malformed)?, header.endianness().map_err(malformed)?);
    let headers = SectionHeader::parse(bytes, header.e_shoff as usize, header.e_shnum.into(), context);
    let headers = headers.map_err(malformed)?;
    let contents = |section: &SectionHeader| {
        slice_at(bytes, section.sh_offset, section.sh_size).ok_or_else(|| malformed("a section runs past the end"))
    };
    let names_index = match (header.e_shstrndx, headers.first()) {
        (u16::MAX, Some(first)) => first.sh_link as usize,
        (index, _) => index.into(),
    };
    let names = headers.get(names_index).map(contents).transpose()?.unwrap_or_default();
    let (mut found, mut total) = (Vec::new(), 0);
    for section in headers.iter().filter(|section| section.sh_type != SHT_NOBITS) {
        if names.get(section.sh_name..).is_some_and(&wanted) {
            found.push((section.sh_offset as usize, contents(section)?));
            total += section.sh_size;
            if total > bytes.len() as u64 {
                return Err(malformed("sections overlap"));
            }
        }
    }
    Ok(found)
}

/// Containers of ordinary code, then those of `-rdc=true` units, which are linked with each other.
pub(crate) fn containers(bytes: &[u8]) -> Result<Vec<Container<'_>>> {
    let mut containers = Vec::new();
    for (name, relocatable) in [(&b".nv_fatbin\0"[..], false), (b"__nv_relfatbin\0", true)] {
        for (offset, contents) in sections(bytes, |names| names.starts_with(name))? {
            let found = container::parse_all(contents, offset)?;
            containers.extend(found.into_iter().map(|container| Container { relocatable, ..container }));
        }
    }
    Ok(containers)
}

pub(crate) fn archive_containers(bytes: &[u8]) -> Result<Vec<Container<'_>>> {
    let archive = Archive::parse(bytes).map_err(malformed)?;
    let mut found = Vec::new();
    for member in (0..archive.len()).filter_map(|index| archive.get_at(index)) {
        let object = slice_at(bytes, member.offset, member.size() as u64);
        let object = object.ok_or_else(|| malformed("a member runs past the end"))?;
        if Format::of(object) == Some(Format::HostElf) {
            found.extend(containers(object)?);
        }
    }
    Ok(found)
}

pub(crate) fn needed_libraries(bytes: &[u8]) -> Result<Vec<String>> {
    Ok(Elf::parse(bytes).map_err(malformed)?.libraries.into_iter().map(String::from).collect())
}

/// `-lineinfo` and `-G` keep each unit's PTX in a section, with NUL for newline. Linking joins sections of one name.
pub(crate) fn embedded_ptx(cubin: &[u8]) -> Result<Vec<String>> {
    let units = sections(cubin, |names| names.starts_with(PTX_SECTION))?;
    let text = |lines: &[u8]| ptx_text(lines.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect());
    Ok(units.into_iter().flat_map(|(_, lines)| split_units(&text(lines))).collect())
}

/// A unit starts with its version.
fn split_units(text: &str) -> Vec<String> {
    let versions =
        text.match_indices(".version ").map(|(at, _)| at).filter(|&at| at == 0 || text[..at].ends_with('\n'));
    let starts: Vec<_> = [0].into_iter().chain(versions.skip(1)).chain([text.len()]).collect();
    starts.windows(2).map(|ends| text[ends[0]..ends[1]].into()).collect()
}

/// A cubin that holds these PTX units and no machine code. It is what linking gives.
pub fn cubin_holding(units: &[String]) -> Vec<u8> {
    const PROGRAM_DATA: u64 = 1 << 32;
    let mut file = vec![0; HEADER_BYTES];
    let names = [b"\0", PTX_SECTION, b"\0"].concat();
    let mut headers = Vec::<u8>::new();
    for (name, contents) in [(0, &names[..])].into_iter().chain(units.iter().map(|unit| (1, unit.as_bytes()))) {
        let fields = [name | PROGRAM_DATA, 0, 0, file.len() as u64, contents.len() as u64, 0, 0, 0];
        headers.extend(fields.map(u64::to_le_bytes).as_flattened());
        file.extend(contents);
    }
    let table = file.len() as u64;
    let mut put = |offset: usize, field: &[u8]| file[offset..][..field.len()].copy_from_slice(field);
    put(0, MAGIC);
    // 64-bit, little-endian, version 1.
    put(4, &[2, 1, 1]);
    put(18, &MACHINE_CUDA.to_le_bytes());
    put(40, &table.to_le_bytes());
    put(58, [64, units.len() as u16 + 1].map(u16::to_le_bytes).as_flattened());
    [file, headers].concat()
}
