//! Loads, stores and atomics, lane by lane: all of the interpreter's, and those that generated code leaves to Rust.

use super::{BlockMemory, LaneFault};
use crate::ir::{Access, AtomicOp, Denormals, Order, Type, eval};
use crate::{Lanes, lanes_of};

/// Reads operands from rows, where a `B64` takes two: its low words, then its high words.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    low: &'a Lanes,
    high: &'a Lanes,
}

impl<'a> Operand<'a> {
    /// Takes the next operand off the front of `rows`.
    #[inline(always)]
    pub fn take(rows: &mut &'a [Lanes], ty: Type) -> Self {
        let (taken, rest) = rows.split_at(row_count(ty));
        *rows = rest;
        Self { low: &taken[0], high: taken.get(1).unwrap_or(&[0; _]) }
    }

    #[inline(always)]
    pub fn get(self, lane: usize) -> u64 {
        u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32
    }
}

pub fn row_count(ty: Type) -> usize {
    if ty == Type::B64 { 2 } else { 1 }
}

/// Writes one lane of value number `index` among values that all have type `ty`.
#[inline(always)]
pub fn put(rows: &mut [Lanes], ty: Type, index: usize, lane: usize, value: u64) {
    for word in 0..row_count(ty) {
        rows[index * row_count(ty) + word][lane] = (value >> (32 * word)) as u32;
    }
}

/// The widest access, and the widest that is indivisible.
const WIDEST: usize = 64;
const INDIVISIBLE: u32 = 16;

pub fn load(
    memory: &mut BlockMemory,
    access: Access,
    mask: u32,
    mut args: &[Lanes],
    results: &mut [Lanes],
) -> Result<(), LaneFault> {
    let address = Operand::take(&mut args, access.space.address_type());
    let (size, total) = (usize::from(access.size), access.bytes());
    let mut bytes = [0; WIDEST + 8];
    for lane in lanes_of(mask) {
        if access.order == Order::Ordered && total <= INDIVISIBLE {
            let place = memory.place(lane, access.space, address.get(lane), (total, total), false)?;
            bytes[..16].copy_from_slice(&place.load().to_le_bytes());
        } else {
            memory.read(lane, access.space, address.get(lane), access.align.into(), &mut bytes[..total as usize])?;
        }
        for index in 0..access.count.into() {
            let word = u64::from_le_bytes(*bytes[index * size..].first_chunk().expect("the buffer has spare room"));
            put(results, access.element_type(), index, lane, word & (u64::MAX >> (64 - 8 * size)));
        }
    }
    Ok(())
}

pub fn check(memory: &mut BlockMemory, access: Access, mask: u32, mut args: &[Lanes]) -> Result<(), LaneFault> {
    let (address, size) = (Operand::take(&mut args, access.space.address_type()), access.bytes());
    lanes_of(mask).try_for_each(|lane| {
        memory.place(lane, access.space, address.get(lane), (size, access.align.into()), false).map(drop)
    })
}

pub fn store(memory: &mut BlockMemory, access: Access, mask: u32, mut args: &[Lanes]) -> Result<(), LaneFault> {
    let address = Operand::take(&mut args, access.space.address_type());
    let (size, total) = (usize::from(access.size), access.bytes());
    let mut bytes = [0; WIDEST + 8];
    for lane in lanes_of(mask) {
        let mut elements = args;
        for index in 0..access.count.into() {
            let element = Operand::take(&mut elements, access.element_type()).get(lane);
            bytes[index * size..][..8].copy_from_slice(&element.to_le_bytes());
        }
        if access.order == Order::Ordered && total <= INDIVISIBLE {
            let value = u128::from_le_bytes(*bytes.first_chunk().expect("the buffer is wide enough"));
            memory.place(lane, access.space, address.get(lane), (total, total), true)?.store(value);
        } else {
            memory.write(lane, access.space, address.get(lane), access.align.into(), &bytes[..total as usize])?;
        }
    }
    Ok(())
}

#[cold]
fn flushed_sum(a: u64, b: u64) -> u64 {
    let [a, b] = [a, b].map(|term| f32::from_bits(eval::flush(term) as u32));
    eval::flush((a + b).to_bits().into())
}

#[inline(always)]
pub(super) fn combine(op: AtomicOp, ty: Type, old: u64, operand: u64, new: u64) -> u64 {
    let single = |bits: u64| f32::from_bits(bits as u32);
    match op {
        AtomicOp::Int(op) => eval::integer(op, ty, old, operand) & ty.mask(),
        AtomicOp::FloatAdd(_) if ty == Type::B64 => (f64::from_bits(old) + f64::from_bits(operand)).to_bits(),
        AtomicOp::FloatAdd(Denormals::Flush) => {
            // A denormal term is lost in the rounding of any larger sum.
            const LARGE: f32 = 1e-29;
            match single(old) + single(operand) {
                sum if sum.abs() > LARGE => sum.to_bits().into(),
                _ => flushed_sum(old, operand),
            }
        }
        AtomicOp::FloatAdd(_) => (single(old) + single(operand)).to_bits().into(),
        AtomicOp::Increment if old >= operand => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > operand => operand,
        AtomicOp::Decrement => old - 1,
        AtomicOp::Exchange => operand,
        AtomicOp::CompareExchange if old == operand => new,
        AtomicOp::CompareExchange => old,
    }
}

/// Lanes take effect in ascending order.
pub fn atomic(
    memory: &mut BlockMemory,
    op: AtomicOp,
    access: Access,
    mask: u32,
    mut args: &[Lanes],
    results: &mut [Lanes],
) -> Result<(), LaneFault> {
    let (ty, size) = (access.element_type(), u32::from(access.size));
    let address = Operand::take(&mut args, access.space.address_type());
    let operand = Operand::take(&mut args, ty);
    let new = if args.len() < row_count(ty) { operand } else { Operand::take(&mut args, ty) };
    for lane in lanes_of(mask) {
        let [operand, new] = [operand, new].map(|row| row.get(lane) & (u64::MAX >> (64 - 8 * size)));
        let update = |old: u128| combine(op, ty, old as u64, operand, new).into();
        put(results, ty, 0, lane, memory.update(lane, access.space, address.get(lane), size, update)? as u64);
    }
    Ok(())
}
