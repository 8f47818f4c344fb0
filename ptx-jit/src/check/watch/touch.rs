//! The addresses of a warp's access, and the runs that they form.

use crate::lanes::mask_of;
use crate::{Lanes, lanes_of};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// Addressed from the start of shared memory. The others have generic addresses.
    Shared,
    Local,
    Global,
}

/// The lanes of an access that go to one area. Their addresses are multiples of the size, which is a power of two.
#[derive(Clone, Copy)]
pub struct Touch<'a> {
    pub site: u32,
    pub area: Area,
    pub lanes: u32,
    pub size: u32,
    /// The low and the high words of the addresses.
    pub low: &'a Lanes,
    pub high: &'a Lanes,
}

/// Lanes whose addresses are in step with their numbers.
#[derive(Clone, Copy)]
pub struct Run {
    /// Of the first lane.
    pub address: u64,
    pub lanes: u32,
    /// A power of two, or 0.
    pub step: u64,
}

impl Run {
    /// Takes away the lanes that lie within `count` of the first.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u32 {
        let first = self.lanes.trailing_zeros();
        let taken = self.lanes & !(u64::MAX << (first + count).min(u32::BITS)) as u32;
        self.lanes &= !taken;
        self.address = self.address.wrapping_add(self.step * u64::from(self.lanes.trailing_zeros() - first));
        taken
    }
}

impl<'a> Touch<'a> {
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32
    }

    #[inline(always)]
    pub fn bytes(&self, lane: usize) -> Range<u64> {
        self.address(lane)..self.address(lane).saturating_add(self.size.into())
    }

    #[inline(always)]
    pub fn only(self, lane: usize) -> Self {
        Self { lanes: 1 << lane, ..self }
    }

    /// Takes away the first lane and those in step with it. Of lanes that share one place, and one of the `values`,
    /// the first and the last stand for all.
    #[inline(always)]
    pub fn take_run(&mut self, values: &Lanes) -> Option<Run> {
        let mut lanes = lanes_of(self.lanes);
        let first = lanes.next()?;
        let mut run = Run { address: self.address(first), lanes: 1 << first, step: 0 };
        self.lanes &= !run.lanes;
        let Some(second) = lanes.next() else { return Some(run) };
        let (start, high, value) = (self.low[first], self.high[first], values[first]);
        let distance = self.low[second].wrapping_sub(start);
        let step = if second == first + 1 { distance } else { distance / (second - first) as u32 };
        let is_step = step.is_power_of_two() && (self.size..1 << 16).contains(&step) && start < u32::MAX - (32 << 16);
        if is_step || distance == 0 {
            let (origin, shift, (low, highs)) =
                (start.wrapping_sub(first as u32 * step), step.trailing_zeros() % 32, (self.low, self.high));
            let others = self.lanes
                & match step {
                    0 => mask_of(|lane| (low[lane] == start) & (highs[lane] == high) & (values[lane] == value)),
                    _ => mask_of(|lane| {
                        (low[lane] == origin.wrapping_add((lane as u32) << shift)) & (highs[lane] == high)
                    }),
                };
            self.lanes &= !others;
            run.lanes |= if step == 0 && others != 0 { 1 << others.ilog2() } else { others };
            run.step = step.into();
        }
        Some(run)
    }

    /// The bytes of a run, in unbroken stretches.
    #[inline(always)]
    pub fn stretches(&self, mut run: Run) -> impl Iterator<Item = Range<u64>> + use<> {
        let size = u64::from(self.size);
        std::iter::from_fn(move || {
            let (start, first) = (run.address, lanes_of(run.lanes).next()?);
            let count = if run.step == size { (run.lanes >> first).trailing_ones() } else { 1 };
            run.take(count);
            Some(start..start.saturating_add(size * u64::from(count)))
        })
    }
}
