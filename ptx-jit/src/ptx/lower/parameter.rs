//! The parameters and results of device functions, which travel as words in variables.

use super::Lowerer;
use super::memory::Pointer;
use super::scope::{Binding, Register};
use super::value::{Emitter, Val, Vals, ones};
use crate::ir::{self, Id, Op, Order, Space, Terminator, Type};
use crate::ptx::body::{Body, Operand, Statement};
use crate::ptx::declaration::{Declaration, Layout, StateSpace};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid, limits};
use rustc_hash::FxHashSet;

/// The first of the consecutive variables that hold a `.param`.
#[derive(Clone, Copy)]
pub struct Words {
    first: ir::Var,
    word_bytes: u32,
    size: u32,
    element_bytes: u32,
}

/// Words have 8 bytes where they could be pointers.
fn word_bytes(layout: &Layout) -> u32 {
    if layout.align >= 8 && layout.size.is_multiple_of(8) { 8 } else { 4 }
}

/// The offset and size of each word that carries a parameter. The last may be short.
pub fn word_places(layout: &Layout) -> impl Iterator<Item = (u32, u32)> + use<> {
    let (size, step) = (layout.size as u32, word_bytes(layout));
    (0..size).step_by(step as usize).map(move |offset| (offset, step.min(size - offset)))
}

pub fn word_type(bytes: u32) -> Type {
    if bytes > 4 { Type::B64 } else { Type::B32 }
}

impl Words {
    /// The variables that hold the `size` bytes at `offset`: each with the first byte in it, that byte's place in the
    /// range, and the number of bytes.
    fn pieces(self, offset: u32, size: u32) -> impl Iterator<Item = (ir::Var, u32, u32, u32)> {
        let (step, end) = (self.word_bytes, (offset + size).min(self.size.next_multiple_of(self.word_bytes)));
        (offset / step..end.div_ceil(step)).map(move |word| {
            let (from, to) = (offset.max(word * step), end.min((word + 1) * step));
            (ir::Var(self.first.0 + word), from - word * step, from - offset, to - from)
        })
    }

    pub fn read(self, ir: Emitter, offset: u32, size: u32) -> Val {
        let ty = word_type(size);
        let pieces = self.pieces(offset, size);
        let parts =
            pieces.map(|(var, from, place, bytes)| ir.get(var).field(from * 8, bytes * 8).resize(ty).shl_by(place * 8));
        parts.reduce(|all, part| all | part).unwrap_or_else(|| ir.constant(ty, 0))
    }

    pub fn write(self, offset: u32, size: u32, value: Val) {
        for (var, from, place, bytes) in self.pieces(offset, size) {
            let mut word = value.field(place * 8, bytes * 8).resize(word_type(self.word_bytes)).shl_by(from * 8);
            if bytes < self.word_bytes {
                word = word | (value.ir.get(var) & !(ones(bytes * 8) << (from * 8)));
            }
            value.ir.set(var, word);
        }
    }
}

impl Register {
    /// The elements that hold the word of `size` bytes at `offset`, and the type to move each as.
    fn parts(self, offset: u32, size: u32) -> Result<(Vec<Self>, Ty)> {
        let step = if self.vector == 1 { size } else { self.ty.bytes() };
        if !size.is_power_of_two() || size < step || offset + size > step * self.vector {
            return Err(invalid("the register does not match the parameter"));
        }
        Ok(((offset / step..(offset + size) / step).map(|index| self.element(index)).collect(), Ty::of_bits(step * 8)))
    }
}

/// The names that the body uses as values. A parameter among them needs an address.
fn names_used_as_values<'a>(body: &Body<'a>) -> FxHashSet<&'a str> {
    let sources = body.statements.iter().filter_map(|(_, statement)| match statement {
        Statement::Instruction(instruction) if matches!(instruction.opcode, "mov" | "cvta") => {
            instruction.operands.get(1)
        }
        _ => None,
    });
    let names = sources.filter_map(|source| match source {
        Operand::Name { name, .. } | Operand::Element(name, _) => Some(*name),
        _ => None,
    });
    names.collect()
}

impl<'a> Lowerer<'a> {
    pub fn new_words(&mut self, layout: &Layout) -> Result<Words> {
        let (size, word_bytes) = (limits::PARAMETER_BYTES.check(layout.size)? as u32, word_bytes(layout));
        let first = self.ir.build(|builder| ir::Var::new(builder.function.vars.len()));
        for _ in word_places(layout) {
            self.ir.keep(self.ir.constant(word_type(word_bytes), 0));
        }
        Ok(Words { first, word_bytes, size, element_bytes: layout.ty.bytes() * layout.vector })
    }

    /// The variable and offset, if operand `index` is `[name+offset]` of a `.param` held in words.
    pub fn parameter_place(&mut self, index: usize, size: u32) -> Result<Option<(Words, u32)>> {
        let (name, offset, is_index) = match self.operand(index)? {
            Operand::Address(parts) => match parts[..] {
                [Operand::Name { name, offset, .. }] => (name, offset, false),
                _ => return Ok(None),
            },
            Operand::Element(name, index) => match **index {
                Operand::Constant(index) => (*name, index.integer()?, true),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        if let Some(Binding::Parameter(words)) = self.scopes.find(name) {
            let offset = if is_index { offset.saturating_mul(words.element_bytes.into()) } else { offset };
            // Compilers widen the last element of a small structure to a word.
            if offset.saturating_add(size.into()) > words.size.next_multiple_of(8).into() {
                return Err(invalid(format!("the access lies outside `{name}`")));
            }
            return Ok(Some((words, offset as u32)));
        }
        Ok(None)
    }

    fn local_pointer(&self, offset: u32) -> Pointer<'a> {
        Pointer { space: Space::Local, address: self.local_address(offset) }
    }

    /// One word of a parameter or result, from wherever it is held.
    pub fn read_word(&self, binding: Binding, offset: u32, size: u32) -> Result<Val<'a>> {
        Ok(match binding {
            Binding::Parameter(words) => words.read(self.ir, offset, size),
            Binding::Local(start, _) => {
                self.local_pointer(start + offset).load(size.next_power_of_two(), 1, Order::Weak)[0]
            }
            Binding::Register(register) if register.ty == Ty::Pred && size == 1 => {
                self.read_register(register, Ty::Pred)?.count(Type::B32)
            }
            Binding::Register(register) => {
                let (parts, ty) = register.split().parts(offset, size)?;
                let read = |part| self.read_register(part, ty);
                self.ir.pack(&parts.into_iter().map(read).collect::<Result<Vals>>()?, ty.bits())
            }
            _ => return Err(invalid("an argument must be a register, a constant or a .param variable")),
        })
    }

    pub fn write_word(&self, binding: Binding, offset: u32, size: u32, value: Val<'a>) -> Result<()> {
        match binding {
            Binding::Parameter(words) => words.write(offset, size, value),
            Binding::Local(start, _) => {
                self.local_pointer(start + offset).store(size.next_power_of_two(), Order::Weak, &[value])
            }
            Binding::Register(register) if register.ty == Ty::Pred => {
                self.write_register(register, Ty::Pred, value.is(ir::Cond::Ne, 0))?;
            }
            Binding::Register(register) => {
                let (parts, ty) = register.split().parts(offset, size)?;
                for (index, part) in (0..).zip(parts) {
                    self.write_register(part, ty, value.field(index * ty.bits(), ty.bits()))?;
                }
            }
            _ => return Err(invalid("a result must be a register or a .param variable")),
        }
        Ok(())
    }

    fn bind_parameter(&mut self, parameter: &'a Declaration<'a>, needs_address: bool) -> Result<Binding<'a>> {
        let layout = &parameter.layout;
        let binding = if layout.space == StateSpace::Register {
            self.scopes.new_register(layout)
        } else if needs_address {
            self.has_local_parameters = true;
            let padded = Layout { size: layout.size.next_multiple_of(4), align: layout.align.max(4), ..layout.clone() };
            Binding::Local(self.allocate_local(&padded)?, layout)
        } else {
            Binding::Parameter(self.new_words(layout)?)
        };
        self.scopes.bind(parameter.name, binding).map(|()| binding)
    }

    /// Binds a device function's parameters to its arguments, and gives where its results are.
    pub fn receive_parameters(&mut self, body: &'a Body<'a>) -> Result<Vec<Binding<'a>>> {
        let used_as_values = names_used_as_values(body);
        let mut argument = 0;
        for parameter in &body.header.parameters {
            let binding = self.bind_parameter(parameter, used_as_values.contains(parameter.name))?;
            for (offset, size) in word_places(&parameter.layout) {
                argument += 1;
                self.write_word(binding, offset, size, self.ir.emit(Op::Arg(argument), word_type(size), &[]))?;
            }
        }
        body.header
            .results
            .iter()
            .map(|result| self.bind_parameter(result, used_as_values.contains(result.name)))
            .collect()
    }

    /// Ends the block that every `ret` leads to.
    pub fn leave(&mut self, results: &[Binding<'a>]) -> Result<()> {
        let mut words = Vals::new();
        for (declaration, &binding) in self.header.results.iter().zip(results) {
            for (offset, size) in word_places(&declaration.layout) {
                words.push(self.read_word(binding, offset, size)?);
            }
        }
        let words = words.iter().map(|word| word.id).collect();
        self.ir.build(|builder| {
            builder.terminate(if self.is_kernel { Terminator::Exit } else { Terminator::Return(words) })
        });
        Ok(())
    }
}
