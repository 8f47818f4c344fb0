//! Moves matrix fragments between memory and registers: `wmma`, `ldmatrix`, `stmatrix` and `movmatrix`.
//!
//! `wmma` fragments are made of the tiles that `mma` uses, as on Ampere.

use super::Lowerer;
use super::matrix::{self, Element, Shape, Types, from_lane, whole_warp};
use super::memory::{Pointer, ir_space};
use super::value::{Emitter, Val, Vals};
use crate::helper::Helper;
use crate::ir::{Collective, Op, Order, Space, Special, Type};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};

/// An `.f16` fragment of A or B has this many registers, and repeats its tiles to fill them.
const HALF_FRAGMENT_REGISTERS: usize = 8;

fn register_count(element: Element, tiles: usize) -> usize {
    if element == Element::Half(Ty::F16) { HALF_FRAGMENT_REGISTERS } else { tiles }
}

fn synchronize(ir: Emitter) {
    ir.emit(Op::Collective(Collective::Sync), Type::Void, &[whole_warp(ir)]);
}

/// A matrix in memory, seen in lines: the rows of A, C and D, or the columns of B.
struct Storage<'a> {
    start: Pointer<'a>,
    /// In elements.
    stride: Val<'a>,
    element: Element,
    lines_are_contiguous: bool,
    /// The elements of a tile's line that one lane holds.
    per_lane: u32,
}

impl<'a> Storage<'a> {
    /// Where each part of each of this lane's registers lies, and the size of a part in bytes.
    fn places(&self, tiles: &[(u32, u32)]) -> Result<(Vec<Pointer<'a>>, u32)> {
        let (lane, bits) = (self.stride.ir.special(Special::LaneId), self.element.bits());
        let step = if self.lines_are_contiguous { self.element.per_register() } else { 1 };
        if step * bits < 8 {
            return Err(invalid("elements smaller than a byte must lie along `k`"));
        }
        let mut places = Vec::new();
        for &(line_tile, position_tile) in tiles {
            for index in (0..self.per_lane).step_by(step as usize) {
                let line = (lane >> 2) + u64::from(8 * line_tile);
                let position =
                    (lane & 3) * u64::from(self.per_lane) + u64::from(4 * self.per_lane * position_tile + index);
                let (major, minor) = if self.lines_are_contiguous { (line, position) } else { (position, line) };
                let ty = self.start.address.ty();
                let elements = major.resize(ty) * self.stride.resize(ty) + minor.resize(ty);
                let bytes =
                    if bits >= 8 { elements * u64::from(bits / 8) } else { elements >> u64::from((8 / bits).ilog2()) };
                places.push(Pointer { address: self.start.address + bytes, ..self.start });
            }
        }
        Ok((places, step * bits / 8))
    }
}

fn load_or_store(cx: &mut Lowerer, shape: Shape, is_load: bool) -> Result<()> {
    let names = [("a", 'a'), ("b", 'b'), ("c", 'c'), ("d", 'c')];
    let matrix = cx.choice(if is_load { &names[..3] } else { &names[3..] })?;
    let (is_row_major, space) = (matrix::is_row_major(cx)?, ir_space(cx.state_space()));
    let element = Element::take(cx).filter(|element| matrix != 'c' || element.bits() >= 16);
    let element = element.filter(|_| matches!(space, Space::Generic | Space::Shared));
    let element = element.ok_or_else(|| invalid("the type or the state space does not suit this matrix"))?;
    let (lines, length, per_lane) = match matrix {
        'a' => (shape.m, shape.k, element.per_register()),
        'b' => (shape.n, shape.k, element.per_register()),
        _ => (shape.m, shape.n, 2),
    };
    let (line_tiles, depth) = (lines / 8, if matrix == 'c' { length / 8 } else { shape.depth(element)? as u32 });
    let tile_of =
        |index| if matrix == 'b' { (index / depth, index % depth) } else { (index % line_tiles, index / line_tiles) };
    let tiles: Vec<_> = (0..line_tiles * depth).map(tile_of).collect();
    let lines_are_contiguous = is_row_major != (matrix == 'b');
    let default_stride = cx.ir.word(if lines_are_contiguous { length } else { lines });
    let stride = if cx.operands.len() > 2 { cx.source(2, Ty::U32)? } else { default_stride };
    let storage =
        Storage { start: cx.pointer(is_load.into(), space)?, stride, element, lines_are_contiguous, per_lane };
    let ((places, size), register) = (storage.places(&tiles)?, element.register());
    let by_register = places.chunks((register.bytes() / size) as usize);
    synchronize(cx.ir);
    if is_load {
        let loaded: Vals = by_register
            .map(|parts| {
                cx.ir.pack(&parts.iter().map(|part| part.load(size, 1, Order::Weak)[0]).collect::<Vals>(), size * 8)
            })
            .collect();
        let count = if matrix == 'c' { loaded.len() } else { register_count(element, loaded.len()) };
        cx.vector_result(register, &loaded.iter().copied().cycle().take(count).collect::<Vals>())?;
    } else {
        for (value, parts) in cx.vector_source(1, register, by_register.len())?.into_iter().zip(by_register) {
            (0..)
                .zip(parts)
                .for_each(|(index, part)| part.store(size, Order::Weak, &[value.field(index * size * 8, size * 8)]));
        }
    }
    synchronize(cx.ir);
    Ok(())
}

pub fn wmma(cx: &mut Lowerer) -> Result<()> {
    cx.ignore(&["sync", "aligned"]);
    let shape = Shape::take(cx)?;
    if let Some(is_load) = cx.choice(&[("load", Some(true)), ("store", Some(false)), ("mma", None)])? {
        return load_or_store(cx, shape, is_load);
    }
    // The layouts matter only in memory.
    let (_, _, types) = (matrix::is_row_major(cx)?, matrix::is_row_major(cx)?, Types::take(cx)?);
    let depth = shape.depth(types.a)?;
    let mut tiles = |index, lines: u32| {
        let count = lines as usize / 8 * depth;
        let registers = cx.vector_source(index, types.a.register(), register_count(types.a, count))?;
        Result::Ok(registers.into_iter().take(count).collect::<Vals>())
    };
    let (a, b) = (tiles(1, shape.m)?, tiles(2, shape.n)?);
    matrix::multiply(cx, shape, types, &a, &b)
}

/// Takes the modifiers that the instructions on 8 by 8 tiles of 16 bits share.
fn tile_modifiers(cx: &mut Lowerer) -> Result<()> {
    cx.ignore(&["sync", "aligned"]);
    cx.require("m8n8")?;
    cx.require("b16")
}

fn transposed(tile: Val) -> Val {
    let lane = tile.ir.special(Special::LaneId);
    let element = |row: u64| (from_lane(tile, ((lane & 3) << 3) + (lane >> 3) + 4 * row) >> ((lane & 4) << 2)) & 0xffff;
    tile.ir.pack(&[0, 1].map(element), 16)
}

pub fn transpose(cx: &mut Lowerer) -> Result<()> {
    tile_modifiers(cx)?;
    cx.require("trans")?;
    let tile = cx.source(1, Ty::B32)?;
    cx.result(Ty::B32, transposed(tile))
}

pub fn move_tiles(cx: &mut Lowerer) -> Result<()> {
    tile_modifiers(cx)?;
    let (count, transposes, space) =
        (cx.choice(&[("x1", 1), ("x2", 2), ("x4", 4)])?, cx.flag("trans"), ir_space(cx.state_space()));
    let (is_load, ir) = (cx.opcode == "ldmatrix", cx.ir);
    let row = cx.shared_pointer(is_load.into(), space)?.address;
    if is_load {
        return cx
            .vector_result(Ty::B32, &ir.collective(Helper::LoadTiles { count, transposes }, whole_warp(ir), &[row]));
    }
    let tiles = cx
        .vector_source(1, Ty::B32, count.into())?
        .into_iter()
        .map(|tile| if transposes { transposed(tile) } else { tile });
    ir.collective(Helper::StoreTiles, whole_warp(ir), &[row].into_iter().chain(tiles).collect::<Vals>());
    Ok(())
}
