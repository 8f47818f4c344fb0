//! Moves, loads, stores and addresses.

use super::Lowerer;
use super::operand::Object;
use super::value::{Val, Vals};
use crate::ir::{Access, Cond, Op, Order, Space, Special, Type};
use crate::ptx::body::Operand;
use crate::ptx::declaration::StateSpace;
use crate::ptx::types::Ty::{self, *};
use crate::ptx::{Result, invalid};

const STORABLE: [Ty; 19] =
    [B8, B16, B32, B64, B128, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64, F16, F16x2, Bf16, Bf16x2];

/// An address in a space.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub space: Space,
    pub address: Val<'a>,
}

impl<'a> Pointer<'a> {
    pub fn access(self, size: u32, count: usize, order: Order) -> Access {
        Access { space: self.space, size: size as u8, count: count as u8, align: (size as usize * count) as u8, order }
    }

    pub fn load(self, size: u32, count: usize, order: Order) -> Vals<'a> {
        self.address.ir.load(self.access(size, count, order), self.address)
    }

    pub fn store(self, size: u32, order: Order, elements: &[Val<'a>]) {
        self.address.ir.store(self.access(size, elements.len(), order), self.address, elements);
    }

    pub fn plus(self, offset: u64) -> Self {
        Self { address: self.address.plus(offset), ..self }
    }

    pub fn generic(self) -> Val<'a> {
        let address = self.address.resize(Type::B64);
        window(self.space).map_or(address, |base| address.ir.special(base) + address)
    }
}

fn window(space: Space) -> Option<Special> {
    match space {
        Space::Generic | Space::Checked => None,
        Space::Shared => Some(Special::SharedBase),
        Space::Local => Some(Special::LocalBase),
        Space::Param => Some(Special::ParamBase),
    }
}

pub fn ir_space(space: Option<StateSpace>) -> Space {
    match space {
        Some(StateSpace::Shared) => Space::Shared,
        Some(StateSpace::Local) => Space::Local,
        Some(StateSpace::Param) => Space::Param,
        _ => Space::Generic,
    }
}

impl<'a> Lowerer<'a> {
    /// Takes the next state space. `None` means generic addressing.
    pub fn state_space(&mut self) -> Option<StateSpace> {
        self.take(|word| match word {
            "shared::cta" | "shared::cluster" => Some(StateSpace::Shared),
            "param::entry" | "param::func" => Some(StateSpace::Param),
            _ => StateSpace::parse(word).filter(|&space| space != StateSpace::Register),
        })
    }

    /// A register, constant or variable with its offset, as an address in `space`. It may be wider than the space's.
    fn pointer_value(&mut self, operand: &'a Operand<'a>, space: Space) -> Result<Val<'a>> {
        let (object, offset) = match (operand, self.register(operand)?) {
            (&Operand::Name { offset, .. }, Some(register)) => {
                let value = self.read_register(register, if register.ty.bits() == 64 { U64 } else { U32 })?;
                return Ok(value.plus(offset));
            }
            (&Operand::Name { name, offset, .. }, None) => (self.object(name)?, self.ir.constant(Type::B64, offset)),
            (Operand::Element(name, index), _) => {
                let object = self.object(name)?;
                let offset = self.address_part(index)?.widen(true) * u64::from(object.element_bytes);
                (object, offset)
            }
            _ => return self.read(operand, U64),
        };
        let Object { space: home, mut address, .. } = object;
        if space == Space::Generic {
            address = Pointer { space: home, address }.generic();
        } else if space != home && (space, home) != (Space::Param, Space::Local) {
            return Err(invalid("the variable is in another state space"));
        }
        Ok(if offset.as_constant() == Some(0) { address } else { address + offset.resize(address.ty()) })
    }

    /// Operand `index`, which is `[address]`.
    pub fn pointer(&mut self, index: usize, space: Space) -> Result<Pointer<'a>> {
        let address = match self.operand(index)? {
            Operand::Address(parts) if parts.len() == 1 => self.pointer_value(&parts[0], space)?,
            element @ Operand::Element(..) => self.pointer_value(element, space)?,
            _ => return Err(invalid(format!("operand {} must be an address in brackets", index + 1))),
        };
        Ok(Pointer { space, address: address.resize(if space == Space::Generic { Type::B64 } else { Type::B32 }) })
    }

    /// Whether a generic address lies in a state space other than `.global`.
    pub fn lies_in(&mut self, address: Val<'a>, space: StateSpace) -> Val<'a> {
        let ir = self.ir;
        let (base, end) = match space {
            StateSpace::Shared => (Special::SharedBase, self.shared_end()),
            StateSpace::Local => (Special::LocalBase, ir.get(self.stack_top)),
            StateSpace::Param => (Special::ParamBase, ir.word(self.kernel.info.parameter_bytes)),
            _ => {
                let constants = (0..).zip(&self.linked.variables).filter(|(_, each)| each.layout.space == space);
                return constants.fold(ir.truth(false), |found, (index, each)| {
                    found | (address - ir.emit(Op::Symbol(index), Type::B64, &[])).is(Cond::LtU, each.layout.size)
                });
            }
        };
        (address - ir.special(base)).is(Cond::LeU, end.widen(false))
    }
}

pub fn copy(cx: &mut Lowerer) -> Result<()> {
    let (count, ty) = (cx.vector(), if cx.flag("pred") { Pred } else { cx.ty(&STORABLE)? });
    let (to, from) = (cx.operand(0)?, cx.operand(1)?);
    if count > 1 {
        let values = cx.read_vector(from, ty, count)?;
        return cx.write_vector(to, ty, &values);
    }
    let (to_count, from_count) = (cx.element_count(to)?, cx.element_count(from)?);
    if (to_count, from_count) == (1, 1) {
        let value = cx.read(from, ty)?;
        return cx.write(to, ty, value);
    }
    let part_bits = |count| match (count, ty.bits() / usize::max(count, 1) as u32) {
        (1 | 2 | 4, bits @ 8..=64) => Ok(bits),
        _ => Err(invalid(format!("a .{} cannot be split into {count} parts", ty.name()))),
    };
    let (to_bits, from_bits) = (part_bits(to_count)?, part_bits(from_count)?);
    let parts = cx.read_vector(from, Ty::of_bits(from_bits), from_count)?;
    let regrouped: Vals = match (to_bits / from_bits) as usize {
        0 => (0..ty.bits())
            .step_by(to_bits as usize)
            .map(|bit| parts[(bit / from_bits) as usize].field(bit % from_bits, to_bits))
            .collect(),
        ratio => parts.chunks(ratio).map(|group| cx.ir.pack(group, from_bits)).collect(),
    };
    cx.write_vector(to, Ty::of_bits(to_bits), &regrouped)
}

/// What a load or store moves, and where.
struct Transfer {
    space: Option<StateSpace>,
    /// A `.b128` travels as two `.b64`.
    ty: Ty,
    count: usize,
    order: Order,
}

fn transfer(cx: &mut Lowerer, data_index: usize) -> Result<Transfer> {
    let is_of_kernel = cx.is_kernel || cx.modifiers.contains(&"param::entry");
    let (mut space, mut count, mut ty) = (cx.state_space(), cx.vector(), cx.ty(&STORABLE)?);
    let data = cx.operand(data_index)?;
    if ty == B128 {
        (ty, count) = (B64, count * 2);
    } else if let (1, Operand::Vector(parts)) = (count, data) {
        // Without `.v2`, a list holds either the parts of one value or whole values.
        count = parts.len();
        let first = parts.first().map(|part| cx.register(part)).transpose()?.flatten();
        ty = first
            .map(|register| register.ty)
            .filter(|part| count > 1 && *part != Pred && part.bits() as usize * count == ty.bits() as usize)
            .unwrap_or(ty);
    }
    if !count.is_power_of_two() || count > 8 || ty.bytes() * count as u32 > 32 {
        return Err(invalid("the vector's length is not supported"));
    }
    if space == Some(StateSpace::Param) && !is_of_kernel && cx.has_local_parameters {
        space = Some(StateSpace::Local);
    }
    let order = if cx.is_ordered() || cx.flag("cv") {
        Order::Ordered
    } else if data_index == 0 && (cx.flag("nc") || matches!(space, Some(StateSpace::Constant | StateSpace::Param))) {
        Order::Invariant
    } else {
        Order::Weak
    };
    cx.ignore(if data_index == 0 { &["ca", "cg", "cs", "lu", "unified"] } else { &["wb", "cg", "cs", "wt"] });
    cx.ignore_cache_hints(2)?;
    Ok(Transfer { space, ty, count, order })
}

pub fn load(cx: &mut Lowerer) -> Result<()> {
    let Transfer { space, ty, count, order } = transfer(cx, 0)?;
    let size = ty.bytes();
    let values = match cx.parameter_place(1, size * count as u32)? {
        Some((words, offset)) => {
            (0..count as u32).map(|index| words.read(cx.ir, offset + index * size, size)).collect()
        }
        None => cx.pointer(1, ir_space(space))?.load(size, count, order),
    };
    cx.vector_result(ty, &values)
}

pub fn store(cx: &mut Lowerer) -> Result<()> {
    let Transfer { space, ty, count, order } = transfer(cx, 1)?;
    let (values, size) = (cx.vector_source(1, ty, count)?, ty.bytes());
    match cx.parameter_place(0, size * count as u32)? {
        Some((words, offset)) => {
            (0..).zip(values).for_each(|(index, value)| words.write(offset + index * size, size, value))
        }
        None if matches!(space, Some(StateSpace::Constant | StateSpace::Param)) => {
            return Err(invalid("constants and a kernel's parameters are read-only"));
        }
        None => cx.pointer(0, ir_space(space))?.store(size, order, &values),
    }
    Ok(())
}

fn required_space(cx: &mut Lowerer) -> Result<StateSpace> {
    cx.state_space().ok_or_else(|| invalid(format!("`{}` needs a state space", cx.opcode)))
}

pub fn convert_address(cx: &mut Lowerer) -> Result<()> {
    let (to_space, space, ty) = (cx.flag("to"), ir_space(Some(required_space(cx)?)), cx.ty(&[U64])?);
    let operand = cx.operand(1)?;
    let value = if to_space {
        let address = cx.read(operand, ty)?;
        window(space).map_or(address, |base| address - cx.ir.special(base))
    } else {
        let space = if space == Space::Param && cx.has_local_parameters { Space::Local } else { space };
        Pointer { space, address: cx.pointer_value(operand, space)? }.generic()
    };
    cx.result(ty, value)
}

pub fn is_in_space(cx: &mut Lowerer) -> Result<()> {
    let (space, operand) = (required_space(cx)?, cx.operand(1)?);
    let address = cx.pointer_value(operand, Space::Generic)?.resize(Type::B64);
    let holds = match space {
        StateSpace::Global => {
            let others = [StateSpace::Shared, StateSpace::Local, StateSpace::Constant];
            !others.into_iter().fold(cx.ir.truth(false), |found, other| found | cx.lies_in(address, other))
        }
        _ => cx.lies_in(address, space),
    };
    cx.result(Pred, holds)
}

/// Instructions that only steer a cache. A policy is an opaque number that nothing reads.
pub fn cache_hint(cx: &mut Lowerer) -> Result<()> {
    super::control::no_effect(cx)?;
    if cx.opcode == "createpolicy" { cx.result(B64, cx.ir.constant(Type::B64, 0)) } else { Ok(()) }
}

/// `mapa` and `getctarank`. A cluster is one block, whose rank is 0.
pub fn within_cluster(cx: &mut Lowerer) -> Result<()> {
    let (space, ty, operand) = (ir_space(cx.state_space()), cx.ty(&[U32, U64])?, cx.operand(1)?);
    let address = cx.pointer_value(operand, space)?;
    if cx.opcode == "getctarank" {
        return cx.result(U32, cx.ir.word(0));
    }
    cx.source(2, U32)?;
    cx.result(ty, address.resize(ty.ir()))
}

/// A multicast address names one location, since each device is a group of its own.
pub fn multicast(cx: &mut Lowerer) -> Result<()> {
    let lower =
        cx.choice::<super::opcodes::Lower>(&[("ld_reduce", load), ("st", store), ("red", super::atomic::atomic)])?;
    if matches!(cx.operands, [_, Operand::Address(_)]) {
        cx.ignore(&["add", "min", "max", "and", "or", "xor", "acc::f32", "acc::f16"]);
    }
    lower(cx)
}
