//! Reads the DWARF of a unit that was built with `-G`.

use crate::ptx::Sections;
use gimli::{Abbreviations, AttributeValue, DebugAbbrev, EndianSlice, LittleEndian, Operation, Reader, UnitOffset};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::OnceLock;

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

#[derive(Default)]
pub struct DebugInfo {
    pub sections: Sections,
    abbreviations: Abbreviations,
    /// The entries that lie directly in the unit or a namespace, in order, each with that namespace.
    pub roots: Vec<(UnitOffset, Option<UnitOffset>)>,
    /// By their first line of PTX.
    functions: BTreeMap<u64, UnitOffset>,
    /// Those that are outside functions.
    pub variables: Vec<UnitOffset>,
    listing: OnceLock<String>,
}

/// A part of a variable's location.
pub enum Part {
    /// In a register or a variable of PTX, at an offset.
    Named(String, u64),
    Constant(u64),
    /// What came before holds this many bytes.
    Piece(u64),
}

impl DebugInfo {
    /// Where the DWARF is malformed, it ends.
    pub fn new(text: &str) -> Self {
        let mut info = Self { sections: Sections::new(text), ..Self::default() };
        let table = DebugAbbrev::new(info.sections.get("debug_abbrev"), LittleEndian);
        info.abbreviations = info.header().and_then(|header| header.abbreviations(&table).ok()).unwrap_or_default();
        let (mut roots, mut functions, mut variables) = (Vec::new(), BTreeMap::new(), Vec::new());
        let mut namespaces = Vec::new();
        for entry in info.header().iter().flat_map(|header| info.tree(header.root_offset())).skip(1) {
            namespaces.truncate(entry.depth as usize - 1);
            if entry.depth as usize == namespaces.len() + 1 {
                roots.push((entry.offset, namespaces.last().copied()));
                namespaces.extend((entry.tag == gimli::DW_TAG_namespace).then_some(entry.offset));
                variables.extend((entry.tag == gimli::DW_TAG_variable).then_some(entry.offset));
            }
            if let (gimli::DW_TAG_subprogram, Some(AttributeValue::Addr(line))) =
                (entry.tag, entry.attr_value(gimli::DW_AT_low_pc))
            {
                functions.insert(line, entry.offset);
            }
        }
        Self { roots, functions, variables, ..info }
    }

    fn header(&self) -> Option<gimli::UnitHeader<Slice<'_>>> {
        gimli::DebugInfo::new(self.sections.get("debug_info"), LittleEndian).units().next().ok()?
    }

    /// An entry, at depth 0, and all below it.
    pub fn tree(&self, root: UnitOffset) -> impl Iterator<Item = Entry<'_>> {
        let mut cursor = self.header().and_then(|header| header.entries_at_offset(&self.abbreviations, root).ok());
        let entries = std::iter::from_fn(move || cursor.as_mut()?.next_dfs().ok()?.cloned());
        entries.take_while(move |entry| entry.depth > 0 || entry.offset == root)
    }

    /// The entry of the function on these lines.
    pub fn function(&self, lines: &RangeInclusive<u32>) -> Option<UnitOffset> {
        self.functions.range(u64::from(*lines.start())..=u64::from(*lines.end())).next().map(|(_, &offset)| offset)
    }

    /// A variable's locations, each with its lines of PTX unless it holds throughout.
    pub fn locations(&self, entry: &Entry) -> Vec<(Option<Range<u64>>, Vec<Part>)> {
        let Some(attribute) = entry.attr(gimli::DW_AT_location) else { return Vec::new() };
        if let Some(expression) = attribute.exprloc_value() {
            return self.parts(expression).map(|parts| (None, parts)).into_iter().collect();
        }
        let list = attribute.offset_value().and_then(|offset| self.sections.get("debug_loc").get(offset..));
        let mut list = Slice::new(list.unwrap_or_default(), LittleEndian);
        let items = std::iter::from_fn(|| {
            let lines = Some(list.read_u64().ok()?..list.read_u64().ok()?).filter(|lines| lines.end != 0)?;
            let length = list.read_u16().ok()?;
            Some((lines, gimli::Expression(list.split(length.into()).ok()?)))
        });
        items.filter_map(|(lines, expression)| Some((Some(lines), self.parts(expression)?))).collect()
    }

    /// `None` if the expression has an operation that is not known here.
    fn parts(&self, gimli::Expression(mut bytes): gimli::Expression<Slice>) -> Option<Vec<Part>> {
        let (encoding, mut parts) = (self.header()?.encoding(), Vec::new());
        while !bytes.is_empty() {
            // A register's number spells its name, and is too wide for an ordinary reader.
            if bytes[0] == gimli::DW_OP_regx.0 {
                let name = bytes.skip(1).and_then(|()| bytes.read_uleb128()).ok()?.to_be_bytes();
                parts.push(Part::Named(String::from_utf8_lossy(&name).trim_start_matches('\0').into(), 0));
                continue;
            }
            match (Operation::parse(&mut bytes, encoding).ok()?, parts.last_mut()) {
                (Operation::Address { address }, _) => {
                    let (name, offset) = self.sections.variable(address)?;
                    parts.push(Part::Named(name.into(), offset.into()));
                }
                (Operation::PlusConstant { value }, Some(Part::Named(_, offset))) => {
                    *offset = offset.wrapping_add(value)
                }
                (Operation::UnsignedConstant { value }, _) => parts.push(Part::Constant(value)),
                (Operation::SignedConstant { value }, _) => parts.push(Part::Constant(value as u64)),
                (Operation::Piece { size_in_bits, .. }, _) => parts.push(Part::Piece(size_in_bits / 8)),
                (Operation::StackValue, Some(Part::Constant(_))) => {}
                _ => return None,
            }
        }
        Some(parts)
    }

    /// The registers that hold the variables of the function on these lines.
    pub fn registers(&self, lines: &RangeInclusive<u32>) -> BTreeSet<String> {
        let entries = self.function(lines).into_iter().flat_map(|root| self.tree(root));
        let parts = entries.flat_map(|entry| self.locations(&entry)).flat_map(|(_, parts)| parts);
        let names = parts.filter_map(|part| if let Part::Named(name, _) = part { Some(name) } else { None });
        names.filter(|name| name.starts_with('%')).collect()
    }

    /// A path at which gdb can read the unit's text, for as long as this process lives.
    pub fn listing(&self, text: &str) -> &str {
        self.listing.get_or_init(|| {
            // SAFETY: the name ends with a NUL, and a new descriptor has no other owner.
            let file = unsafe {
                let descriptor = libc::memfd_create(c"module.ptx".as_ptr(), libc::MFD_CLOEXEC);
                (descriptor >= 0).then(|| std::fs::File::from_raw_fd(descriptor))
            };
            let descriptor =
                file.and_then(|mut file| file.write_all(text.as_bytes()).ok().map(|()| file.into_raw_fd()));
            descriptor.map_or("module.ptx".into(), |descriptor| format!("/proc/{}/fd/{descriptor}", std::process::id()))
        })
    }
}
