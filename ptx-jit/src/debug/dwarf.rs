//! Writes the DWARF for a kernel's stand-ins: one unit for each unit of PTX that it draws on.

use super::import::Importer;
use super::session::{FOCUS, Focus};
use super::{Home, Routine, StandIns};
use crate::ptx::{Linked, Mark, Symbol};
use gimli::write::{self, Address, AttributeValue as Value, DwarfUnit, Expression, FileId, LineString, UnitEntryId};
use gimli::{DwAt, DwAte, DwTag};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::mem::offset_of;

const ENCODING: gimli::Encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };

/// A routine, and where its stand-in is.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    routine: &'a Routine,
    index: usize,
    code: &'a StandIns,
}

impl Placed<'_> {
    /// Of the first stop on or after a line of PTX.
    pub fn address(self, line: u64) -> u64 {
        self.code.line(self.index, self.routine.stops.partition_point(|stop| u64::from(stop.ptx_line) < line))
    }
}

fn in_focus(offset: usize) -> Address {
    Address::Constant(FOCUS.data_ptr() as u64 + offset as u64)
}

impl Home {
    pub(super) fn locate(self, expression: &mut Expression, offset: u64) {
        let mut through = |field: usize, start: u64| {
            expression.op_addr(in_focus(field));
            expression.op_deref();
            expression.op_plus_uconst(start);
        };
        match self {
            Self::Frame(start) | Self::Register(start) => expression.op_fbreg(start.into()),
            Self::Parameter(start) => through(offset_of!(Focus, parameters), start.into()),
            Self::Shared(start) => through(offset_of!(Focus, shared), start.into()),
            Self::Global(index) => {
                through(offset_of!(Focus, symbols), 8 * index as u64);
                expression.op_deref();
            }
        }
        expression.op_plus_uconst(offset);
    }

    fn value(self) -> Value {
        let mut expression = Expression::new();
        self.locate(&mut expression, 0);
        Value::Exprloc(expression)
    }
}

fn text(text: &str) -> Value {
    Value::String(text.replace('\0', "").into())
}

pub struct Describer<'a> {
    pub dwarf: DwarfUnit,
    linked: &'a Linked,
    unit: usize,
    routines: Vec<Placed<'a>>,
    shared: &'a FxHashMap<usize, u32>,
}

impl<'a> Describer<'a> {
    fn add<const N: usize>(&mut self, parent: UnitEntryId, tag: DwTag, attributes: [(DwAt, Value); N]) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        attributes.into_iter().for_each(|(name, value)| self.dwarf.unit.get_mut(id).set(name, value));
        id
    }

    fn add_file(&mut self, path: &str) -> Option<FileId> {
        let (program, name) = (&mut self.dwarf.unit.line_program, path.replace('\0', ""));
        (!name.is_empty()).then(|| program.add_file(LineString::String(name.into()), program.default_directory(), None))
    }

    pub fn file(&mut self, number: u32) -> Option<FileId> {
        self.add_file(self.linked.units[self.unit].files.get(&number)?)
    }

    pub fn routine_at(&self, line: u64) -> Option<Placed<'a>> {
        self.routines
            .iter()
            .copied()
            .find(|placed| u32::try_from(line).is_ok_and(|line| placed.routine.lines.contains(&line)))
    }

    /// Where a name of PTX is, as a function sees it.
    pub fn home(&self, name: &str, inside: Option<Placed>) -> Option<Home> {
        let own = inside.and_then(|placed| placed.routine.homes.get(name).copied());
        own.or_else(|| match self.linked.resolve(self.unit, name)? {
            Symbol::Variable(index) => Some(Home::Global(index)),
            Symbol::Shared(index) | Symbol::DynamicShared(index) => self.shared.get(&index).copied().map(Home::Shared),
            Symbol::Function(_) => None,
        })
    }

    fn set_range(&mut self, id: UnitEntryId, range: std::ops::Range<u64>) {
        let entry = self.dwarf.unit.get_mut(id);
        entry.set(gimli::DW_AT_low_pc, Value::Address(Address::Constant(range.start)));
        entry.set(gimli::DW_AT_high_pc, Value::Udata(range.end - range.start));
    }

    pub fn place_function(&mut self, id: UnitEntryId, placed: Placed) {
        let mut real_frame = Expression::new();
        real_frame.op_breg(gimli::X86_64::RBP, -8);
        real_frame.op_deref();
        self.dwarf.unit.get_mut(id).set(gimli::DW_AT_frame_base, Value::Exprloc(real_frame));
        self.set_range(id, placed.code.routine(placed.index));
    }

    fn add_lines(&mut self, Placed { routine, index, code }: Placed, marks: &[Mark]) {
        let (unit, range) = (&self.linked.units[self.unit], code.routine(index));
        let opening = routine.stops.first().map(|first| (range.start, first.mark.map(|_| 0), *routine.lines.start()));
        let stops =
            routine.stops.iter().enumerate().map(|(number, stop)| (code.line(index, number), stop.mark, stop.ptx_line));
        let Some(opening) = opening else { return };
        self.dwarf.unit.line_program.begin_sequence(Some(Address::Constant(range.start)));
        for (number, (address, mark, ptx_line)) in [opening].into_iter().chain(stops).enumerate() {
            let (file, line) = match mark.map(|mark| marks[mark].point) {
                Some(point) => (self.file(point.file), point.line),
                None => (self.add_file(unit.debug_info().listing(&unit.text)), ptx_line),
            };
            let (Some(file), row) = (file, self.dwarf.unit.line_program.row()) else { continue };
            (row.address_offset, row.file, row.line, row.prologue_end) =
                (address - range.start, file, line.into(), number == 1);
            self.dwarf.unit.line_program.generate_row();
        }
        self.dwarf.unit.line_program.end_sequence(range.end - range.start);
    }

    fn base_type(&mut self, name: &str, encoding: DwAte, bytes: u32) -> Value {
        let attributes = [
            (gimli::DW_AT_name, text(name)),
            (gimli::DW_AT_encoding, Value::Encoding(encoding)),
            (gimli::DW_AT_byte_size, Value::Udata(bytes.into())),
        ];
        Value::UnitRef(self.add(self.dwarf.unit.root(), gimli::DW_TAG_base_type, attributes))
    }

    fn add_variable(&mut self, parent: UnitEntryId, tag: DwTag, name: &str, ty: Value, place: (DwAt, Value)) {
        self.add(parent, tag, [(gimli::DW_AT_name, text(name)), (gimli::DW_AT_type, ty), place]);
    }

    fn add_built_in_variables(&mut self) {
        let (root, number) = (self.dwarf.unit.root(), self.base_type("unsigned int", gimli::DW_ATE_unsigned, 4));
        let triple = self.add(root, gimli::DW_TAG_structure_type, [(gimli::DW_AT_byte_size, Value::Udata(12))]);
        for (offset, axis) in [(0, "x"), (4, "y"), (8, "z")] {
            let place = (gimli::DW_AT_data_member_location, Value::Udata(offset));
            self.add_variable(triple, gimli::DW_TAG_member, axis, number.clone(), place);
        }
        for (index, name) in ["threadIdx", "blockIdx", "blockDim", "gridDim"].into_iter().enumerate() {
            let mut location = Expression::new();
            location.op_addr(in_focus(offset_of!(Focus, indices) + index * size_of::<[u32; 3]>()));
            let place = (gimli::DW_AT_location, Value::Exprloc(location));
            self.add_variable(root, gimli::DW_TAG_variable, name, Value::UnitRef(triple), place);
        }
    }

    /// PTX knows only widths, so 64-bit integers show as pointers and structures as words or bytes.
    fn parameter_type(&mut self, size: u32, is_float: Option<bool>) -> Value {
        let root = self.dwarf.unit.root();
        match (is_float, size) {
            (Some(true), 4) => self.base_type("float", gimli::DW_ATE_float, 4),
            (Some(true), 8) => self.base_type("double", gimli::DW_ATE_float, 8),
            (Some(_), 8) => {
                Value::UnitRef(self.add(root, gimli::DW_TAG_pointer_type, [(gimli::DW_AT_byte_size, Value::Udata(8))]))
            }
            (Some(_), _) => self.base_type(&format!("int{}_t", 8 * size), gimli::DW_ATE_signed, size),
            (None, _) => {
                let step = if size.is_multiple_of(4) { 4 } else { 1 };
                let element = self.parameter_type(step, Some(false));
                let array = self.add(root, gimli::DW_TAG_array_type, [(gimli::DW_AT_type, element)]);
                self.add(
                    array,
                    gimli::DW_TAG_subrange_type,
                    [(gimli::DW_AT_count, Value::Udata((size / step).into()))],
                );
                Value::UnitRef(array)
            }
        }
    }

    fn add_function(&mut self, name: &str) -> UnitEntryId {
        let attributes = [
            (gimli::DW_AT_name, text(&crate::demangle(name, false))),
            (gimli::DW_AT_linkage_name, text(name)),
            (gimli::DW_AT_external, Value::Flag(true)),
        ];
        self.add(self.dwarf.unit.root(), gimli::DW_TAG_subprogram, attributes)
    }

    /// For a function that has no DWARF of its own: its parameters, and the calls that `.loc` says are inlined.
    fn add_outline(&mut self, placed: Placed, marks: &[Mark]) {
        let function = self.add_function(&self.linked.functions[placed.routine.function].name);
        self.place_function(function, placed);
        for (index, &(parameter, is_float)) in placed.routine.parameters.iter().enumerate() {
            let (ty, home) = (self.parameter_type(parameter.size, is_float), Home::Parameter(parameter.offset));
            let place = (gimli::DW_AT_location, home.value());
            self.add_variable(function, gimli::DW_TAG_formal_parameter, &format!("arg{index}"), ty, place);
        }
        let sections = &self.linked.units[self.unit].debug_info().sections;
        // The inlined calls that the stop before is in, each with its mark, its entry and where it began.
        let (mut open, mut callees) = (Vec::<(usize, UnitEntryId, u64)>::new(), FxHashMap::default());
        for (number, stop) in placed.routine.stops.iter().enumerate() {
            let inlined = std::iter::successors(stop.mark, |&mark| marks[mark].caller);
            let chain: Vec<_> = inlined.filter_map(|mark| Some((marks[mark].caller?, marks[mark].function))).collect();
            let [start, end] = [number, number + 1].map(|stop| placed.code.line(placed.index, stop));
            open.truncate(open.iter().zip(chain.iter().rev()).take_while(|(open, call)| open.0 == call.0).count());
            for &(call, label) in chain.iter().rev().skip(open.len()) {
                let callee = *callees
                    .entry(label)
                    .or_insert_with(|| self.add_function(sections.string(label).unwrap_or("inlined")));
                let attributes = [
                    (gimli::DW_AT_abstract_origin, Value::UnitRef(callee)),
                    (gimli::DW_AT_call_file, Value::FileIndex(self.file(marks[call].point.file))),
                    (gimli::DW_AT_call_line, Value::Udata(marks[call].point.line.into())),
                ];
                let parent = open.last().map_or(function, |outer| outer.1);
                open.push((call, self.add(parent, gimli::DW_TAG_inlined_subroutine, attributes), start));
            }
            open.iter().for_each(|&(_, entry, began)| self.set_range(entry, began..end));
        }
    }

    fn describe(&mut self) {
        let (unit, root) = (&self.linked.units[self.unit], self.dwarf.unit.root());
        let name = unit.files.iter().min().map_or("PTX", |(_, path)| path).replace('\0', "");
        let [folder, file] = [".", "PTX"].map(|name| LineString::String(name.into()));
        self.dwarf.unit.line_program = write::LineProgram::new(ENCODING, Default::default(), folder, None, file, None);
        self.dwarf.unit.get_mut(root).set(gimli::DW_AT_name, text(&name));
        self.dwarf.unit.get_mut(root).set(gimli::DW_AT_language, Value::Language(gimli::DW_LANG_C_plus_plus));
        let (input, mut described) = (unit.debug_info(), Vec::new());
        for placed in self.routines.clone() {
            let marks = self.linked.marks(placed.routine.function);
            self.add_lines(placed, &marks);
            match input.function(&placed.routine.lines) {
                Some(entry) => described.push(entry),
                None => self.add_outline(placed, &marks),
            }
        }
        Importer::import(self, input, described.into_iter());
        self.add_built_in_variables();
    }
}

/// The names and contents of the sections.
pub fn describe(
    linked: &Linked,
    routines: &[Routine],
    shared: &FxHashMap<usize, u32>,
    code: &StandIns,
) -> write::Result<Vec<(&'static str, Vec<u8>)>> {
    let mut sections = write::Sections::new(write::EndianVec::new(gimli::LittleEndian));
    let unit_of = |routine: &Routine| linked.functions[routine.function].unit;
    for unit in routines.iter().map(unit_of).collect::<BTreeSet<_>>() {
        let own = routines.iter().enumerate().filter(|(_, routine)| unit_of(routine) == unit);
        let routines = own.map(|(index, routine)| Placed { routine, index, code }).collect();
        let mut describer = Describer { dwarf: DwarfUnit::new(ENCODING), linked, unit, routines, shared };
        describer.describe();
        describer.dwarf.write(&mut sections)?;
    }
    let mut contents = Vec::new();
    sections.for_each_mut(|id, section| {
        contents.extend(Some((id.name(), section.take())).filter(|(_, bytes)| !bytes.is_empty()));
        write::Result::Ok(())
    })?;
    Ok(contents)
}
