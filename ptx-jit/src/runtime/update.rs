//! Global atomics for a whole gang, on addresses that generated code has checked.

use super::access::combine;
use crate::ir::{AtomicOp, Denormals, IntOp, Type};
use portable_atomic::{AtomicU32, AtomicU64, Ordering::*};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub op: AtomicOp,
    /// 4 or 8 bytes.
    pub size: u8,
    /// The bytes that an index counts.
    pub scale: u8,
}

/// The tables have an entry for each lane. That of a 64-bit value is two words.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub update: Update,
    pub base: u64,
    pub lanes: u64,
    pub indices: &'a [u32],
    pub operands: &'a [u32],
    /// For a compare-and-swap.
    pub replacements: &'a [u32],
}

const ADD: AtomicOp = AtomicOp::Int(IntOp::Add);

/// Gives each of the commonest operations a copy of `body` in which it is a constant.
macro_rules! specialised {
    ($batch:ident, $body:expr) => {
        specialised!($batch, $body, (ADD, 4), (ADD, 8), (AtomicOp::FloatAdd(Denormals::Flush), 4),
            (AtomicOp::FloatAdd(Denormals::Keep), 8))
    };
    ($batch:ident, $body:expr, $(($op:expr, $size:literal)),*) => {
        $(if ($batch.update.op, $batch.update.size) == ($op, $size) {
            let $batch = Batch { update: Update { op: $op, size: $size, ..$batch.update }, ..$batch };
            $body
        } else)* {
            $body
        }
    };
}

pub fn members(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize)?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

impl Batch<'_> {
    #[inline(always)]
    fn address(&self, index: u32) -> u64 {
        self.base.wrapping_add_signed(i64::from(index as i32) * i64::from(self.update.scale))
    }

    #[inline(always)]
    fn entry(&self, table: &[u32], lane: usize) -> u64 {
        match self.update.size {
            8 => u64::from(table[2 * lane]) | u64::from(table[2 * lane + 1]) << 32,
            _ => table[lane].into(),
        }
    }

    #[inline(always)]
    fn combine(&self, old: u64, lane: usize) -> u64 {
        let Update { op, size, .. } = self.update;
        let new = if op == AtomicOp::CompareExchange { self.entry(self.replacements, lane) } else { 0 };
        combine(op, if size == 8 { Type::B64 } else { Type::B32 }, old, self.entry(self.operands, lane), new)
    }

    /// What `lanes` make of `value`, one after another.
    #[inline(always)]
    fn fold(&self, mut value: u64, lanes: impl Iterator<Item = usize>) -> u64 {
        for lane in lanes {
            value = self.combine(value, lane);
        }
        value
    }

    /// The one index of all lanes up to the last active one, if they have the same.
    #[inline(always)]
    fn common_index(&self) -> Option<u32> {
        let indices = &self.indices[..64 - self.lanes.leading_zeros() as usize];
        let &last = indices.last()?;
        (indices[0] == last && indices.iter().fold(0, |all, index| all | (index ^ last)) == 0).then_some(last)
    }

    /// Lanes take effect in ascending order, and `results` gets the old values, if there is such a table.
    ///
    /// # Safety
    /// The lanes' addresses are aligned and writable.
    pub unsafe fn apply(self, mut results: Option<&mut [u32]>) {
        let (batch, mut rest) = (self, self.lanes);
        if let Some(index) = self.common_index() {
            // SAFETY: the caller's promise.
            return specialised!(batch, unsafe { batch.apply_at(index, rest, results) });
        }
        // Each locked update waits for its line, so ask for all of them first.
        members(rest).for_each(|lane| prefetch_for_writing(self.address(self.indices[lane])));
        specialised!(
            batch,
            while let Some(first) = members(rest).next() {
                // Neighbours with the same address share one update.
                let (index, before) = (batch.indices[first], rest);
                rest &= rest - 1;
                while members(rest).next().is_some_and(|lane| batch.indices[lane] == index) {
                    rest &= rest - 1;
                }
                // SAFETY: the caller's promise.
                unsafe { batch.apply_at(index, before ^ rest, results.as_deref_mut()) }
            }
        )
    }

    #[inline(always)]
    unsafe fn apply_at(&self, index: u32, lanes: u64, results: Option<&mut [u32]>) {
        let address = self.address(index);
        macro_rules! update {
            ($cell:ident) => {{
                // SAFETY: as for `apply`.
                let cell = unsafe { $cell::from_ptr(address as _) };
                if self.update.op == ADD {
                    cell.fetch_add(self.fold(0, members(lanes)) as _, SeqCst)
                } else {
                    let mut old = cell.load(Relaxed);
                    while let Err(newer) =
                        cell.compare_exchange(old, self.fold(old as _, members(lanes)) as _, SeqCst, Relaxed)
                    {
                        old = newer;
                    }
                    old
                }
            }};
        }
        let mut old = if self.update.size == 8 { update!(AtomicU64) } else { update!(AtomicU32).into() };
        let Some(results) = results else { return };
        for lane in members(lanes) {
            match self.update.size {
                8 => (results[2 * lane], results[2 * lane + 1]) = (old as u32, (old >> 32) as u32),
                _ => results[lane] = old as u32,
            }
            old = self.combine(old, lane);
        }
    }

    /// The same as plain arithmetic, for a batch whose lanes are all those in `indices`.
    ///
    /// # Safety
    /// As for `apply`, and no other thread updates the addresses meanwhile.
    pub unsafe fn apply_alone(self) {
        let (batch, count) = (self, self.indices.len());
        assert!(self.operands.len() == count * usize::from(self.update.size) / 4);
        // SAFETY: the caller's promise.
        unsafe {
            specialised!(
                batch,
                match batch.common_index() {
                    Some(index) => batch.rewrite(index, 0..count),
                    None =>
                        for lane in 0..count {
                            batch.rewrite(batch.indices[lane], std::iter::once(lane));
                        },
                }
            )
        }
    }

    #[inline(always)]
    unsafe fn rewrite(&self, index: u32, lanes: impl Iterator<Item = usize>) {
        let address = self.address(index);
        // SAFETY: as for `apply_alone`.
        unsafe {
            match self.update.size {
                8 => *(address as *mut u64) = self.fold(*(address as *const u64), lanes),
                _ => *(address as *mut u32) = self.fold((*(address as *const u32)).into(), lanes) as u32,
            }
        }
    }
}

#[inline(always)]
pub fn prefetch_for_writing(address: u64) {
    // SAFETY: a prefetch is only a hint, at any address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}
