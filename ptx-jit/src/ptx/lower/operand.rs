//! Reads and writes the operands of the current instruction.

use super::scope::{Binding, Register};
use super::value::{Val, Vals, ones};
use super::{Late, Lowerer};
use crate::ir::{self, Op, Space, Type};
use crate::ptx::body::Operand;
use crate::ptx::declaration::Layout;
use crate::ptx::link::{self, Symbol};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};

/// A named variable or function.
pub struct Object<'a> {
    pub space: Space,
    pub address: Val<'a>,
    pub element_bytes: u32,
}

fn wrong_width(register: Ty, ty: Ty) -> crate::Error {
    invalid(format!("a .{} register cannot hold a .{} operand", register.name(), ty.name()))
}

impl<'a> Lowerer<'a> {
    pub fn operand(&mut self, index: usize) -> Result<&'a Operand<'a>> {
        let operand = self.operands.get(index).ok_or_else(|| invalid("too few operands"))?;
        self.used_operands |= 1 << index;
        Ok(operand)
    }

    pub fn use_all_operands(&mut self) {
        self.used_operands = ones(self.operands.len() as u32);
    }

    pub fn source(&mut self, index: usize, ty: Ty) -> Result<Val<'a>> {
        let operand = self.operand(index)?;
        self.read(operand, ty)
    }

    /// The operands that follow the destination.
    pub fn sources<const N: usize>(&mut self, ty: Ty) -> Result<[Val<'a>; N]> {
        let mut values = [self.source(1, ty)?; N];
        for (index, value) in values.iter_mut().enumerate().skip(1) {
            *value = self.source(index + 1, ty)?;
        }
        Ok(values)
    }

    /// As [`Self::source`], but a signed 8- or 16-bit value is sign-extended.
    pub fn extended_source(&mut self, index: usize, ty: Ty) -> Result<Val<'a>> {
        let value = self.source(index, ty)?;
        Ok(if ty.is_signed() { value.extract(0, ty.bits(), true) } else { value })
    }

    pub fn immediate(&mut self, index: usize) -> Result<u64> {
        match self.operand(index)? {
            Operand::Constant(constant) => constant.integer(),
            _ => Err(invalid(format!("operand {} must be a constant", index + 1))),
        }
    }

    /// Writes the destination.
    pub fn result(&mut self, ty: Ty, value: Val<'a>) -> Result<()> {
        let destination = self.operand(0)?;
        self.write(destination, ty, value)
    }

    /// The two parts of a destination `a|b`, whose second may be absent.
    pub fn destinations(&mut self) -> Result<[&'a Operand<'a>; 2]> {
        Ok(match self.operand(0)? {
            Operand::Pair(pair) => pair.each_ref(),
            single => [single, &Operand::Sink],
        })
    }

    /// Writes a destination `d` or `d|p`.
    pub fn result_and_predicate(&mut self, ty: Ty, value: Val<'a>, predicate: Val<'a>) -> Result<()> {
        let [first, second] = self.destinations()?;
        self.write(first, ty, value)?;
        self.write(second, Ty::Pred, predicate)
    }

    /// The register that the operand names, if it names one.
    pub fn register(&mut self, operand: &'a Operand<'a>) -> Result<Option<Register>> {
        let &Operand::Name { name, part, .. } = operand else { return Ok(None) };
        let Some(Binding::Register(register)) = self.scopes.find(name) else { return Ok(None) };
        let Some(part) = part else { return Ok(Some(register)) };
        match ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&each| each == part) {
            Some(index) if register.vector > (index as u32 % 4).max(1) => Ok(Some(register.element(index as u32 % 4))),
            _ => Err(invalid(format!("`{name}` has no part `.{part}`"))),
        }
    }

    /// The register and the part in a video instruction's operand, where a part selects bytes and not a vector's element.
    pub fn whole_register(&mut self, operand: &'a Operand<'a>) -> Result<Option<(Register, Option<&'a str>)>> {
        let &Operand::Name { name, part, offset: 0 } = operand else { return Ok(None) };
        match self.scopes.find(name) {
            Some(Binding::Register(register)) => Ok(Some((register, part))),
            _ => Err(invalid(format!("`{name}` is not a declared register"))),
        }
    }

    pub fn read_register(&self, register: Register, ty: Ty) -> Result<Val<'a>> {
        let fits = register.ty.bits() >= ty.bits() && (register.ty == Ty::Pred) == (ty == Ty::Pred);
        if !fits || register.vector > 1 || ty == Ty::B128 {
            return Err(wrong_width(register.ty, ty));
        }
        let value = self.ir.get(register.var);
        Ok(if register.ty.bits() == ty.bits() { value } else { value.field(0, ty.bits()) })
    }

    /// The value is zero-extended if its type is narrow.
    pub fn read(&mut self, operand: &'a Operand<'a>, ty: Ty) -> Result<Val<'a>> {
        match *operand {
            Operand::Constant(constant) => Ok(self.ir.constant(ty.ir(), constant.bits(ty)? & ones(ty.bits()))),
            Operand::Not(ref inner) if ty == Ty::Pred => Ok(!self.read(inner, ty)?),
            Operand::Vector(ref parts) if parts.len() == 1 => self.read(&parts[0], ty),
            Operand::Name { name, part, offset } => {
                let value = match self.register(operand)? {
                    Some(register) => self.read_register(register, ty)?,
                    None => self.read_name(name, part, ty)?,
                };
                match offset {
                    0 => Ok(value),
                    _ if ty == Ty::Pred => Err(invalid("a predicate cannot have an offset")),
                    _ => Ok((value + offset).field(0, ty.bits())),
                }
            }
            Operand::Element(name, ref index) if ty.bits() >= 32 => {
                let object = self.object(name)?;
                let index = self.address_part(index)?.resize(ty.ir());
                Ok(object.address.resize(ty.ir()) + index * u64::from(object.element_bytes))
            }
            _ => Err(invalid(format!("expected a .{} register or constant", ty.name()))),
        }
    }

    /// A special register, or the address of a variable or function.
    fn read_name(&mut self, name: &'a str, part: Option<&str>, ty: Ty) -> Result<Val<'a>> {
        let value = match self.special_register(name, part) {
            Some(value) => value,
            None => match self.object(name)? {
                Object { space: Space::Generic, .. } if ty.bits() < 64 => {
                    return Err(invalid(format!("the address of `{name}` needs 64 bits")));
                }
                object if part.is_none() => object.address,
                _ => return Err(invalid(format!("`{name}` has no parts"))),
            },
        };
        match (value.ty(), ty) {
            (Type::B1, Ty::Pred) => Ok(value),
            (Type::B1, _) | (_, Ty::Pred) => Err(invalid(format!("`{name}` is not a .{} operand", ty.name()))),
            _ => Ok(value.field(0, ty.bits())),
        }
    }

    pub fn object(&mut self, name: &'a str) -> Result<Object<'a>> {
        let (ir, linked) = (self.ir, self.linked);
        let of = |space, address, layout: &Layout| {
            Ok(Object { space, address, element_bytes: layout.ty.bytes() * layout.vector })
        };
        let shared = |cx: &mut Self, start, layout: &Layout| {
            of(Space::Shared, cx.note_object(ir.word(start), name, Space::Shared, start, Some(layout.size)), layout)
        };
        let symbol = match self.scopes.find(name) {
            Some(Binding::Variable(index)) => Some(Symbol::Variable(index)),
            Some(Binding::KernelParameter(offset, layout)) => return of(Space::Param, ir.word(offset), layout),
            Some(Binding::Local(offset, layout)) => {
                let address = self.local_address(0) + u64::from(offset);
                return of(
                    Space::Local,
                    self.note_object(address, name, Space::Local, offset, Some(layout.size)),
                    layout,
                );
            }
            Some(Binding::Shared(address, layout)) => return shared(self, address, layout),
            Some(_) => return Err(invalid(format!("`{name}` has no address"))),
            None => linked.resolve(self.unit, name),
        };
        match symbol {
            Some(Symbol::Variable(index)) => {
                of(Space::Generic, ir.emit(Op::Symbol(index as u32), Type::B64, &[]), &linked.variables[index].layout)
            }
            Some(Symbol::Shared(index)) => {
                let layout = &linked.shared[index];
                let address = match self.kernel.shared_addresses.get(&index) {
                    Some(&address) => address,
                    None => self.kernel.allocate_shared(layout.size, layout.align)?,
                };
                self.kernel.shared_addresses.insert(index, address);
                shared(self, address, layout)
            }
            Some(Symbol::DynamicShared(index)) => {
                let layout = &linked.shared[index];
                self.kernel.dynamic_shared_align = self.kernel.dynamic_shared_align.max(layout.align).max(16);
                let address = self.late(Late::DynamicShared);
                of(Space::Shared, self.note_object(address, name, Space::Shared, 0, None), layout)
            }
            Some(Symbol::Function(index)) => {
                let address = ir.constant(Type::B64, linked.functions[index].address);
                Ok(Object { space: Space::Generic, address, element_bytes: 1 })
            }
            None if name.starts_with('%') => Err(invalid(format!("the register `{name}` is not declared"))),
            None => Err(link::undefined(name)),
        }
    }

    /// An integer at the width of its register, or of 64 bits if it has none.
    pub fn address_part(&mut self, operand: &'a Operand<'a>) -> Result<Val<'a>> {
        let is_narrow = self.register(operand)?.is_some_and(|register| register.ty.bits() == 32);
        self.read(operand, if is_narrow { Ty::U32 } else { Ty::U64 })
    }

    /// Sets a variable, subject to the instruction's guard.
    pub fn assign(&self, var: ir::Var, value: Val<'a>) {
        self.ir.set(var, self.guard.map_or(value, |guard| guard.select(value, self.ir.get(var))));
    }

    pub fn write_register(&self, register: Register, ty: Ty, mut value: Val<'a>) -> Result<()> {
        let (bits, register_bits) = (ty.bits(), register.ty.bits());
        if register_bits < bits || register_bits > 64 || (register_bits == 1) != (bits == 1) || register.vector > 1 {
            return Err(wrong_width(register.ty, ty));
        }
        if register_bits > bits && ty.is_signed() {
            value = value.extract(0, bits, true);
            value = if register_bits == 64 { value.widen(true) } else { value.field(0, register_bits) };
        } else if bits > 1 {
            value = value.field(0, bits).resize(register.ty.ir());
        }
        self.assign(register.var, value);
        Ok(())
    }

    /// Drops the bits that `ty` lacks, and extends the rest to the register's width.
    pub fn write(&mut self, operand: &'a Operand<'a>, ty: Ty, value: Val<'a>) -> Result<()> {
        match (operand, self.register(operand)?) {
            (Operand::Sink, _) => Ok(()),
            (Operand::Vector(parts), _) if parts.len() == 1 => self.write(&parts[0], ty, value),
            (Operand::Name { offset: 0, .. }, Some(register)) => self.write_register(register, ty, value),
            (Operand::Name { name, .. }, None) => Err(invalid(format!("`{name}` is not a declared register"))),
            _ => Err(invalid("the destination must be a register")),
        }
    }

    /// The number of elements that an operand has, where a `.b128` counts as two.
    pub fn element_count(&mut self, operand: &'a Operand<'a>) -> Result<usize> {
        Ok(match operand {
            Operand::Vector(parts) => parts.len(),
            _ => self.register(operand)?.map_or(1, |register| register.split().vector as usize),
        })
    }

    fn check_count(&mut self, operand: &'a Operand<'a>, count: usize) -> Result<()> {
        match self.element_count(operand)? {
            found if found == count => Ok(()),
            found => Err(invalid(format!("expected an operand of {count} elements, found {found}"))),
        }
    }

    /// Reads `count` elements from a list in braces, a vector register or the halves of a `.b128`.
    pub fn read_vector(&mut self, operand: &'a Operand<'a>, ty: Ty, count: usize) -> Result<Vals<'a>> {
        if let (&Operand::Name { name, part: None, .. }, 4) = (operand, count)
            && self.special_register(name, Some("w")).is_some()
        {
            return ["x", "y", "z", "w"].into_iter().map(|part| self.read_name(name, Some(part), ty)).collect();
        }
        self.check_count(operand, count)?;
        match (operand, self.register(operand)?) {
            (Operand::Vector(parts), _) => parts.iter().map(|part| self.read(part, ty)).collect(),
            (_, Some(register)) if count > 1 => {
                (0..count as u32).map(|index| self.read_register(register.split().element(index), ty)).collect()
            }
            _ => Ok([self.read(operand, ty)?].into_iter().collect()),
        }
    }

    pub fn write_vector(&mut self, operand: &'a Operand<'a>, ty: Ty, values: &[Val<'a>]) -> Result<()> {
        self.check_count(operand, values.len())?;
        match (operand, self.register(operand)?) {
            (Operand::Vector(parts), _) => {
                parts.iter().zip(values).try_for_each(|(to, &value)| self.write(to, ty, value))
            }
            (_, Some(register)) if values.len() > 1 => (0..)
                .zip(values)
                .try_for_each(|(index, &value)| self.write_register(register.split().element(index), ty, value)),
            _ => self.write(operand, ty, values[0]),
        }
    }

    pub fn vector_source(&mut self, index: usize, ty: Ty, count: usize) -> Result<Vals<'a>> {
        let operand = self.operand(index)?;
        self.read_vector(operand, ty, count)
    }

    pub fn vector_result(&mut self, ty: Ty, values: &[Val<'a>]) -> Result<()> {
        let destination = self.operand(0)?;
        self.write_vector(destination, ty, values)
    }

    /// Applies `operation` to `count` sources, or to each part of them if their type is packed.
    pub fn map_elements(
        &mut self,
        ty: Ty,
        count: usize,
        mut operation: impl FnMut(&[Val<'a>]) -> Val<'a>,
    ) -> Result<()> {
        let sources = (1..=count).map(|index| self.source(index, ty)).collect::<Result<Vals>>()?;
        let (element, bits) = (ty.element(), ty.element().bits());
        let mut apply = |from| {
            let part = |source: &Val<'a>| match element.is_signed() {
                true => source.extract(from, bits, true),
                false if element == ty => *source,
                false => source.field(from, bits),
            };
            operation(&sources.iter().map(part).collect::<Vals>())
        };
        let value = match element == ty {
            true => apply(0),
            false => self.ir.pack(&[apply(0).field(0, bits), apply(bits).field(0, bits)], bits),
        };
        self.result(ty, value)
    }
}
