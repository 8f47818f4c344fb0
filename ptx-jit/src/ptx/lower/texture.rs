//! Texture and surface instructions. A handle is the address of a description that `texture.rs` defines.

use super::memory::Pointer;
use super::value::{Val, Vals};
use super::{Lowerer, atomic, half};
use crate::helper::{Fetch, Helper, Sampling};
use crate::ir::{Cond, IntOp, Order, Rounding, Space};
use crate::ptx::body::Operand;
use crate::ptx::types::Ty::*;
use crate::ptx::{Result, invalid};
use crate::texture::{TextureHeader, TextureLevel};
use std::mem::offset_of;

#[derive(Clone, Copy)]
struct Geometry {
    coordinates: usize,
    is_layered: bool,
    is_cube: bool,
}

fn geometry(cx: &mut Lowerer) -> Result<Geometry> {
    let names = [("1d", 1), ("2d", 2), ("3d", 3), ("cube", 3), ("a1d", 1), ("a2d", 2), ("acube", 3)];
    cx.choice(&names.map(|(name, coordinates)| {
        (name, Geometry { coordinates, is_layered: name.starts_with('a'), is_cube: name.ends_with("cube") })
    }))
}

/// Three values, from a vector of at least `count`, after `skipped` others. The rest are zero.
fn triple<'a>(
    cx: &mut Lowerer<'a>,
    operand: &'a Operand<'a>,
    skipped: usize,
    count: usize,
    is_float: bool,
) -> Result<[Val<'a>; 3]> {
    let (mut values, ty) = ([cx.ir.word(0); 3], if is_float { F32 } else { B32 });
    let length = cx.element_count(operand)?.max(skipped + count);
    values[..count].copy_from_slice(&cx.read_vector(operand, ty, length)?[skipped..skipped + count]);
    Ok(values)
}

/// A register that holds a handle, or a `.texref` or `.surfref` variable that does.
fn handle<'a>(cx: &mut Lowerer<'a>, operand: &'a Operand<'a>) -> Result<Pointer<'a>> {
    let address = match (operand, cx.register(operand)?) {
        (Operand::Name { name, .. }, None) => {
            let variable = cx.object(name)?;
            Pointer { space: variable.space, address: variable.address }.load(8, 1, Order::Invariant)[0]
        }
        _ => cx.read(operand, U64)?,
    };
    Ok(Pointer { space: Space::Generic, address })
}

/// The handle, layer and coordinates in operand `index`.
fn location<'a>(
    cx: &mut Lowerer<'a>,
    index: usize,
    geometry: Geometry,
    is_float: bool,
) -> Result<(Pointer<'a>, Val<'a>, [Val<'a>; 3])> {
    let Operand::Address(parts) = cx.operand(index)? else { return Err(invalid("expected `[object, coordinates]`")) };
    let [object, coordinates] = &parts[..] else {
        return Err(invalid("expected `[object, coordinates]`; separate samplers are not supported"));
    };
    let skipped = usize::from(geometry.is_layered);
    let layer = triple(cx, coordinates, 0, skipped, false)?[0];
    Ok((handle(cx, object)?, layer, triple(cx, coordinates, skipped, geometry.coordinates, is_float)?))
}

pub fn fetch(cx: &mut Lowerer) -> Result<()> {
    let channel = (cx.opcode == "tld4").then(|| cx.choice(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])).transpose()?;
    let (geometry, count, ir) = (geometry(cx)?, cx.vector(), cx.ir);
    let ty = cx.ty(if count == 2 { &[F16x2] } else { &[U32, S32, F32, F16] })?;
    let by = cx.ty(if geometry.is_cube || channel.is_some() { &[F32] } else { &[F32, S32] })?;
    let (object, layer, coordinates) = location(cx, 1, geometry, by == F32)?;
    let mut sampling = channel.map_or(if by == F32 { Sampling::Level } else { Sampling::Texel }, Sampling::Gather);
    let (mut level, mut next) = (vec![ir.word(0)], 2);
    cx.flag("base");
    if channel.is_none() && cx.flag("level") {
        (level[0], next) = (cx.source(2, by)?, 3);
    } else if sampling == Sampling::Level && cx.flag("grad") {
        let (x, y) = (cx.operand(2)?, cx.operand(3)?);
        level = [triple(cx, x, 0, geometry.coordinates, true)?, triple(cx, y, 0, geometry.coordinates, true)?].concat();
        (sampling, next) = (Sampling::Gradient, 4);
    }
    let offsets = match cx.operands.get(next) {
        Some(Operand::Vector(_)) => {
            cx.operand(next).and_then(|operand| triple(cx, operand, 0, geometry.coordinates, false))?
        }
        Some(_) => return Err(invalid("depth comparison is not supported")),
        None => [ir.word(0); 3],
    };
    let dimensions = if geometry.is_cube { 2 } else { geometry.coordinates as u8 };
    let helper = Helper::Fetch(Fetch { dimensions, is_cube: geometry.is_cube, sampling });
    let mut values = ir.helper(helper, &[&[object.address, layer], &coordinates[..], &offsets, &level].concat());
    if ty.is_half() {
        let halves: Vals = values.iter().map(|&value| half::narrow(value, F16, Rounding::Nearest)).collect();
        values = halves.chunks(ty.bits() as usize / 16).map(|parts| ir.pack(parts, 16)).collect();
    }
    // Every texel is resident.
    let [texel, is_resident] = cx.destinations()?;
    cx.write_vector(texel, ty, &values)?;
    cx.write(is_resident, Pred, ir.truth(true))
}

fn field(object: Pointer, offset: usize, size: u32) -> Val {
    object.plus(offset as u64).load(size, 1, Order::Invariant)[0]
}

fn first_level(object: Pointer) -> Pointer {
    object.plus(size_of::<TextureHeader>() as u64)
}

const EXTENTS: [usize; 3] =
    [offset_of!(TextureLevel, width), offset_of!(TextureLevel, height), offset_of!(TextureLevel, depth)];

pub fn query(cx: &mut Lowerer) -> Result<()> {
    let (ty, operand) = (cx.ty(&[B32])?, cx.operand(1)?);
    let Operand::Address(parts) = operand else { return Err(invalid("expected `[object]`")) };
    let object = handle(cx, parts.first().unwrap_or(operand))?;
    let level_count = || field(object, offset_of!(TextureHeader, level_count), 4);
    let mut level = first_level(object);
    if cx.flag("level") {
        let index = cx.source(2, U32)?.int(IntOp::MinU, level_count() - 1);
        level.address = level.address + index.widen(false) * size_of::<TextureLevel>() as u64;
    }
    let value = if let Some(axis) = cx.option(&[("width", 0), ("height", 1), ("depth", 2)]) {
        field(level, EXTENTS[axis], 4)
    } else if cx.flag("array_size") {
        field(level, EXTENTS[2], 4) * field(object, offset_of!(TextureHeader, texture.layered), 1)
    } else if cx.flag("num_mipmap_levels") {
        level_count()
    } else {
        let offset = cx.choice(&[
            ("normalized_coords", offset_of!(TextureHeader, texture.normalized_coordinates)),
            ("filter_mode", offset_of!(TextureHeader, texture.linear_filter)),
            ("memory_layout", offset_of!(TextureHeader, texture.linear_memory)),
        ])?;
        field(object, offset, 1)
    };
    cx.result(ty, value)
}

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Trap,
    Clamp,
    Zero,
}

/// The address of `size` bytes of a surface, and whether they lie inside it.
fn surface_address<'a>(cx: &mut Lowerer<'a>, index: usize, size: u32, outside: Outside) -> Result<(Val<'a>, Val<'a>)> {
    let geometry = geometry(cx)?;
    let (object, layer, mut place) = location(cx, index, geometry, false)?;
    if geometry.is_layered {
        place[2] = layer;
    }
    let level = first_level(object);
    let [width, height, depth] = EXTENTS.map(|offset| field(level, offset, 4));
    let row_bytes = width * field(object, offset_of!(TextureHeader, texel_bytes), 4);
    let last = [(row_bytes - u64::from(size)) & !u64::from(size - 1), height - 1, depth - 1];
    if outside == Outside::Clamp {
        place = [0, 1, 2].map(|axis| place[axis].int(IntOp::MinS, last[axis]).int(IntOp::MaxS, 0));
    }
    let is_inside =
        (0..3).fold(row_bytes.is(Cond::GeU, u64::from(size)), |all, axis| all & place[axis].is(Cond::LeU, last[axis]));
    let row =
        (place[2] * height + place[1]).widen(false) * field(level, offset_of!(TextureLevel, pitch), 4).widen(false);
    Ok((field(level, offset_of!(TextureLevel, address), 8) + row + place[0].widen(false), is_inside))
}

pub fn surface<'a>(cx: &mut Lowerer<'a>) -> Result<()> {
    cx.require("b")?;
    cx.ignore(&["ca", "cg", "cs", "cv", "wb", "wt"]);
    let outside = cx.choice(&[("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)])?;
    let (is_load, ir) = (cx.opcode == "suld", cx.ir);
    let (update, ty, count) = match cx.opcode {
        "sured" => atomic::update(cx).map(|(update, ty)| (Some(update), ty, 1))?,
        _ => (None, cx.ty(&[B8, B16, B32, B64])?, cx.vector()),
    };
    if count > 4 || update.is_some_and(|update| !update.is_integer_arithmetic()) {
        return Err(invalid("surfaces do not have this operation"));
    }
    let (address, is_inside) = surface_address(cx, is_load.into(), ty.bytes() * count as u32, outside)?;
    // A trap is the fault of a null pointer.
    let address = ir.keep(if outside == Outside::Trap { is_inside.select(address, address.like(0)) } else { address });
    let access = |cx: &mut Lowerer<'a>| {
        let at = Pointer { space: Space::Generic, address: ir.get(address) };
        if is_load {
            return cx.vector_result(ty, &at.load(ty.bytes(), count, Order::Weak));
        }
        let values = cx.vector_source(1, ty, count)?;
        match update {
            Some(update) => _ = update.apply(ty, at, &values),
            None => at.store(ty.bytes(), Order::Weak, &values),
        }
        Ok(())
    };
    if outside != Outside::Zero {
        return access(cx);
    }
    let zero = |cx: &mut Lowerer<'a>| cx.vector_result(ty, &vec![ir.constant(ty.ir(), 0); count]);
    cx.choose(is_inside, access, |cx| if is_load { zero(cx) } else { Ok(()) })
}
