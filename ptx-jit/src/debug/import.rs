//! Copies the entries that some functions need from a unit's DWARF, with addresses and locations for the stand-ins.

use super::dwarf::{Describer, Placed};
use super::input::{DebugInfo, Entry, Part, Slice};
use gimli::write::{Address, AttributeValue as Written, Expression, Location, LocationList, UnitEntryId};
use gimli::{AttributeValue as Read, DwAt, UnitOffset};
use rustc_hash::FxHashMap;

pub struct Importer<'a, 'b> {
    out: &'a mut Describer<'b>,
    input: &'b DebugInfo,
    copies: FxHashMap<UnitOffset, UnitEntryId>,
    /// Attributes that refer to entries which may have no copy yet.
    references: Vec<(UnitEntryId, DwAt, UnitOffset)>,
}

/// nvcc mangles those of a scoped enumeration.
fn enumerator_name(name: Written) -> Written {
    let Written::String(text) = &name else { return name };
    let whole = crate::demangle(&String::from_utf8_lossy(text), false);
    Written::String(whole.rsplit("::").next().unwrap_or_default().into())
}

impl<'a, 'b> Importer<'a, 'b> {
    pub fn import(out: &'a mut Describer<'b>, input: &'b DebugInfo, functions: impl Iterator<Item = UnitOffset>) {
        let mut importer = Self { out, input, copies: FxHashMap::default(), references: Vec::new() };
        functions.chain(input.variables.iter().copied()).for_each(|root| _ = importer.copy_of(root));
        while let Some((from, name, to)) = importer.references.pop() {
            if let Some(to) = importer.copy_of(to) {
                importer.out.dwarf.unit.get_mut(from).set(name, Written::UnitRef(to));
            }
        }
    }

    /// An entry comes with all that shares its root, such as the other members of its class.
    fn copy_of(&mut self, offset: UnitOffset) -> Option<UnitEntryId> {
        let (root, namespace) =
            self.input.roots[self.input.roots.partition_point(|root| root.0 <= offset).checked_sub(1)?];
        if !self.copies.contains_key(&root) {
            let parent = namespace.and_then(|namespace| self.copy_of(namespace)).unwrap_or(self.out.dwarf.unit.root());
            // Each entry on the way down, with the function that it lies in.
            let mut path = vec![(parent, None)];
            for entry in self.input.tree(root) {
                path.truncate(entry.depth as usize + 1);
                let (parent, mut routine) = path[path.len() - 1];
                if let (gimli::DW_TAG_subprogram, Some(Read::Addr(line))) =
                    (entry.tag, entry.attr_value(gimli::DW_AT_low_pc))
                {
                    routine = self.out.routine_at(line);
                }
                path.push((self.copy(&entry, parent, routine), routine));
                if entry.tag == gimli::DW_TAG_namespace {
                    break;
                }
            }
        }
        self.copies.get(&offset).copied()
    }

    fn copy(&mut self, entry: &Entry, parent: UnitEntryId, routine: Option<Placed>) -> UnitEntryId {
        let id = self.out.dwarf.unit.add(parent, entry.tag);
        self.copies.insert(entry.offset, id);
        for attribute in entry.attrs() {
            let value = match (attribute.name(), attribute.raw_value()) {
                (gimli::DW_AT_location, _) => self.location(entry, routine),
                (gimli::DW_AT_decl_file | gimli::DW_AT_call_file, _) => {
                    attribute.udata_value().map(|file| Written::FileIndex(self.out.file(file as u32)))
                }
                (_, Read::Addr(line)) if entry.tag != gimli::DW_TAG_subprogram => {
                    routine.map(|routine| Written::Address(Address::Constant(routine.address(line))))
                }
                (
                    gimli::DW_AT_sibling | gimli::DW_AT_frame_base | gimli::DW_AT_address_class | gimli::DW_AT_ranges,
                    _,
                ) => None,
                // A stand-in returns nothing, so `finish` would show whatever its registers hold.
                (gimli::DW_AT_type, _) if entry.tag == gimli::DW_TAG_subprogram => None,
                (gimli::DW_AT_name, name) if entry.tag == gimli::DW_TAG_enumerator => {
                    self.plain_value(name).map(enumerator_name)
                }
                (name, Read::UnitRef(UnitOffset(to)) | Read::DebugInfoRef(gimli::DebugInfoOffset(to))) => {
                    self.references.push((id, name, UnitOffset(to)));
                    None
                }
                (gimli::DW_AT_data_member_location, Read::Block(bytes)) => {
                    Some(Written::Exprloc(Expression::raw(bytes.to_vec())))
                }
                (_, value) => self.plain_value(value),
            };
            value.into_iter().for_each(|value| self.out.dwarf.unit.get_mut(id).set(attribute.name(), value));
        }
        if let Some(routine) =
            routine.filter(|_| entry.has_attr(gimli::DW_AT_low_pc) && entry.tag == gimli::DW_TAG_subprogram)
        {
            self.out.place_function(id, routine);
        }
        id
    }

    fn plain_value(&self, value: Read<Slice>) -> Option<Written> {
        Some(match value {
            Read::Block(bytes) => Written::Block(bytes.to_vec()),
            Read::Data1(number) => Written::Data1(number),
            Read::Data2(number) => Written::Data2(number),
            Read::Data4(number) => Written::Data4(number),
            Read::Data8(number) => Written::Data8(number),
            Read::Sdata(number) => Written::Sdata(number),
            Read::Udata(number) => Written::Udata(number),
            Read::Flag(holds) => Written::Flag(holds),
            Read::String(text) => Written::String(text.to_vec()),
            Read::DebugStrRef(offset) => {
                let strings = gimli::DebugStr::new(self.input.sections.get("debug_str"), gimli::LittleEndian);
                Written::String(strings.get_str(offset).ok()?.to_vec())
            }
            _ => return None,
        })
    }

    fn location(&mut self, entry: &Entry, routine: Option<Placed>) -> Option<Written> {
        let mut list = Vec::new();
        for (lines, parts) in self.input.locations(entry) {
            let mut data = Expression::new();
            for part in parts {
                match part {
                    Part::Named(name, offset) => self.out.home(&name, routine)?.locate(&mut data, offset),
                    Part::Piece(bytes) => data.op_piece(bytes),
                    Part::Constant(value) => data.op_implicit_value(value.to_le_bytes().into()),
                }
            }
            let Some(lines) = lines else { return Some(Written::Exprloc(data)) };
            // A stop lies before its line's first instruction, so it belongs to the range that this is in.
            let [begin, end] = [routine?.address(lines.start), routine?.address(lines.end)].map(Address::Constant);
            list.extend((begin != end).then_some(Location::StartEnd { begin, end, data }));
        }
        (!list.is_empty()).then(|| Written::LocationListRef(self.out.dwarf.unit.locations.add(LocationList(list))))
    }
}
