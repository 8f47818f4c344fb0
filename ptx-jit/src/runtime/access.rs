//! Loads, stores and atomics, lane by lane: all of the interpreter's, and those that generated code leaves to Rust.

use super::{BlockMemory, LaneFault};
use crate::ir::{Access, AtomicOp, Denormals, IntOp, Order, Space, Type, eval};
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

#[inline(always)]
fn combine(op: AtomicOp, ty: Type, old: u64, operand: u64, new: u64) -> u64 {
    let single = |bits: u64| f32::from_bits(bits as u32);
    match op {
        AtomicOp::Int(op) => eval::integer(op, ty, old, operand) & ty.mask(),
        AtomicOp::FloatAdd(_) if ty == Type::B64 => (f64::from_bits(old) + f64::from_bits(operand)).to_bits(),
        AtomicOp::FloatAdd(Denormals::Flush) => {
            eval::flush((single(eval::flush(old)) + single(eval::flush(operand))).to_bits().into())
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
    args: &[Lanes],
    results: &mut [Lanes],
) -> Result<(), LaneFault> {
    // Each closure gets a loop of its own, which the commonest operations are worth.
    const ADD: AtomicOp = AtomicOp::Int(IntOp::Add);
    const SUM: AtomicOp = AtomicOp::FloatAdd(Denormals::Flush);
    let (rows, ty) = ((mask, args, results), access.element_type());
    match (op, access.size) {
        (ADD, 4) => update_lanes::<4, true>(memory, access, rows, |old, a, b| combine(ADD, Type::B32, old, a, b)),
        (ADD, 8) => update_lanes::<8, true>(memory, access, rows, |old, a, b| combine(ADD, Type::B64, old, a, b)),
        (SUM, 4) => update_lanes::<4, false>(memory, access, rows, |old, a, b| combine(SUM, Type::B32, old, a, b)),
        (_, 2) => {
            update_lanes::<2, false>(memory, access, rows, |old, a, b| combine(op, ty, old, a & 0xffff, b & 0xffff))
        }
        (_, 4) => update_lanes::<4, false>(memory, access, rows, |old, a, b| combine(op, Type::B32, old, a, b)),
        _ => update_lanes::<8, false>(memory, access, rows, |old, a, b| combine(op, Type::B64, old, a, b)),
    }
}

#[inline(always)]
fn prefetch_for_writing(address: u64) {
    // SAFETY: a prefetch is only a hint, at any address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}

/// A sum needs no second try, if `ADDS`.
fn update_lanes<const SIZE: u32, const ADDS: bool>(
    memory: &mut BlockMemory,
    access: Access,
    (mask, mut args, results): (u32, &[Lanes], &mut [Lanes]),
    combine: impl Fn(u64, u64, u64) -> u64,
) -> Result<(), LaneFault> {
    let ty = if SIZE == 8 { Type::B64 } else { Type::B32 };
    let address = Operand::take(&mut args, access.space.address_type());
    let operand = Operand::take(&mut args, ty);
    let new = if args.len() < row_count(ty) { operand } else { Operand::take(&mut args, ty) };
    if access.space == Space::Generic {
        // Each locked update waits for its line, so ask for all of them first.
        lanes_of(mask).for_each(|lane| prefetch_for_writing(address.get(lane)));
    }
    let mut rest = mask;
    while let Some(first) = lanes_of(rest).next() {
        // Neighbours with the same address share one update.
        let (target, before) = (address.get(first), rest);
        rest &= rest - 1;
        while lanes_of(rest).next().is_some_and(|lane| address.get(lane) == target) {
            rest &= rest - 1;
        }
        let place = memory.place(first, access.space, target, (SIZE, SIZE), true)?;
        let mut apply = |old: u128| {
            let mut value = old as u64;
            for lane in lanes_of(before ^ rest) {
                put(results, ty, 0, lane, value);
                value = combine(value, operand.get(lane), new.get(lane));
            }
            value.into()
        };
        if ADDS {
            apply(place.add(lanes_of(before ^ rest).map(|lane| operand.get(lane)).fold(0, u64::wrapping_add).into()));
        } else {
            place.update(apply);
        }
    }
    Ok(())
}
