//! For the debugger: reports each line as a thread comes to it, and keeps source variables where it can read them.

use super::Lowerer;
use super::memory::Pointer;
use super::scope::Binding;
use crate::debug::{Home, Routine, Stop};
use crate::helper::Helper;
use crate::ir::{Order, Space, Type};
use crate::ptx::Result;
use crate::ptx::body::{Body, Instruction, Operand, Statement};
use crate::ptx::declaration::StateSpace;
use crate::ptx::limits;
use crate::ptx::source::Mark;
use rustc_hash::FxHashSet;

/// The places at which a debugger can stop. Without line information, that is every instruction.
fn plan_stops(body: &Body, marks: &[Mark], has_lines: bool) -> Vec<Stop> {
    let instructions =
        || body.statements.iter().filter_map(|(position, each)| Some((position.line, each.instruction()?)));
    if !has_lines {
        return instructions().map(|(ptx_line, _)| Stop { ptx_line, mark: None }).collect();
    }
    let branches = instructions().filter(|(_, instruction)| instruction.opcode == "bra");
    let targets: FxHashSet<_> = branches.flat_map(|(_, each)| &each.operands).flat_map(Operand::names).collect();
    let place = |mark: usize| (marks[mark].point.file, marks[mark].point.line, marks[mark].caller);
    // The function's opening is its prologue, in which the parameters have no values yet.
    let first_of_body = marks.iter().position(|mark| mark.point != marks[0].point).unwrap_or(0);
    let (mut stops, mut current, mut next, mut last) = (Vec::new(), None, 0, None);
    for (position, statement) in &body.statements {
        match statement {
            Statement::Label(name) if targets.contains(name) => last = None,
            Statement::Instruction(_) => {
                let first_new = next;
                next += marks[next..].iter().take_while(|mark| mark.ptx_line <= position.line).count();
                current = next.checked_sub(1).filter(|_| next > first_new).or(current);
                // A line whose code is all inlined calls gets a stop too.
                let callers =
                    std::iter::successors(current, |&mark| marks[mark].caller.filter(|&call| call >= first_new));
                for mark in callers.collect::<Vec<_>>().into_iter().rev() {
                    if mark >= first_of_body
                        && marks[mark].point.line != 0
                        && last.replace(place(mark)) != Some(place(mark))
                    {
                        stops.push(Stop { ptx_line: position.line, mark: Some(mark) });
                    }
                }
            }
            _ => {}
        }
    }
    stops
}

impl Statement<'_> {
    fn instruction(&self) -> Option<&Instruction<'_>> {
        if let Self::Instruction(instruction) = self { Some(instruction) } else { None }
    }
}

impl<'a> Operand<'a> {
    /// What it names, outside brackets.
    fn names(&self) -> Vec<&'a str> {
        match self {
            Self::Name { name, .. } => vec![name],
            Self::Vector(parts) | Self::List(parts) => parts.iter().flat_map(Self::names).collect(),
            Self::Pair(parts) => parts.iter().flat_map(Self::names).collect(),
            _ => Vec::new(),
        }
    }
}

impl<'a> Lowerer<'a> {
    /// Gives each register that holds a source variable a copy in the frame.
    pub(super) fn begin_routine(&mut self, function: usize, body: &Body) -> Result<()> {
        let (unit, last_line) = (&self.linked.units[self.unit], body.statements.last().map_or(0, |last| last.0.line));
        let stops = plan_stops(body, &self.linked.marks(function), !unit.files.is_empty());
        let lines = self.linked.functions[function].start.line..=last_line;
        let registers = unit.debug_info().registers(&lines);
        // The debugger tells calls apart by their frames, so none is empty.
        let start = self.frame.bytes.next_multiple_of(8);
        self.frame.bytes = limits::LOCAL_BYTES.check(u64::from(start) + 8 * (registers.len() as u64 + 1))? as u32;
        let homes = registers.into_iter().zip((start..).step_by(8).map(Home::Register)).collect();
        let mut routine = Routine { function, lines, stops, homes, parameters: Vec::new() };
        for (declaration, parameter) in
            body.header.parameters.iter().zip(&self.kernel.info.parameters).filter(|_| self.is_kernel)
        {
            let layout = &declaration.layout;
            routine.homes.insert(declaration.name.into(), Home::Parameter(parameter.offset));
            routine.parameters.push((*parameter, layout.dimensions.is_empty().then(|| layout.ty.is_float())));
        }
        self.frame.routine = Some(routine);
        Ok(())
    }

    pub(super) fn note_home(&mut self, name: &str, binding: Binding) {
        let home = match binding {
            Binding::Local(offset, layout) if layout.space == StateSpace::Local => Home::Frame(offset),
            Binding::Shared(address, _) => Home::Shared(address),
            _ => return,
        };
        self.frame.routine.iter_mut().for_each(|routine| _ = routine.homes.insert(name.into(), home));
    }

    /// `None` stands for the end of the kernel.
    pub(super) fn report_line(&mut self, ptx_line: Option<u32>) {
        let Some(routine) = &self.frame.routine else { return };
        let before = |line: u32| routine.stops.partition_point(|stop| stop.ptx_line < line);
        let end = routine.stops.len()..routine.stops.len() + usize::from(self.is_kernel);
        for stop in ptx_line.map_or(end, |line| before(line)..before(line.saturating_add(1))) {
            let frame = Pointer { space: Space::Local, address: self.local_address(0) }.generic();
            self.ir.helper(Helper::Line { routine: self.kernel.ids[&routine.function].0, stop: stop as u32 }, &[frame]);
        }
    }

    /// Brings the copies of the registers that the instruction may have written up to date.
    pub(super) fn mirror_registers(&mut self, instruction: &Instruction<'a>) {
        for name in instruction.operands.first().map_or(Vec::new(), Operand::names) {
            let home = self.frame.routine.as_ref().and_then(|routine| routine.homes.get(name));
            let (Some(&Home::Register(offset)), Some(Binding::Register(register))) = (home, self.scopes.find(name))
            else {
                continue;
            };
            let value = self.ir.get(register.var);
            let value = if value.ty() == Type::B1 { value.count(Type::B32) } else { value };
            let slot = Pointer { space: Space::Local, address: self.local_address(offset) };
            slot.store(8, Order::Weak, &[value.resize(Type::B64)]);
        }
    }
}
