//! The addresses of a warp's access, and the runs that they form.

use super::rows::{below, equal, map, ramp};
use crate::helper::simd::Simd;
use crate::{Lanes, lanes_of};
use std::ops::Range;

/// Lanes that lie further apart gain nothing from being a run.
const LONGEST_STEP: u32 = 128;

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
    /// A multiple of the size, or 0.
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

    /// Its lanes whose addresses lie in the range. It may leave out those beyond a multiple of 4 GiB from `lane`'s.
    #[inline(always)]
    pub fn lanes_within(&self, simd: impl Simd, range: &Range<u64>, lane: usize) -> u32 {
        let (high, floor) = (self.high[lane], u64::from(self.high[lane]) << 32);
        let [start, end] = [range.start, range.end].map(|limit| limit.clamp(floor, floor | u64::from(u32::MAX)) as u32);
        let offsets = map(self.low, |low| low.wrapping_sub(start));
        self.lanes & below(simd, &offsets, &[end - start; _]) & equal(simd, self.high, &[high; _])
    }

    /// Takes away the first lane and those in step with it. Of lanes that share one place, and one of the `values`,
    /// the first and the last stand for all.
    #[inline(always)]
    pub fn take_run(&mut self, simd: impl Simd, values: &Lanes) -> Option<Run> {
        let mut lanes = lanes_of(self.lanes);
        let first = lanes.next()?;
        let mut run = Run { address: self.address(first), lanes: 1 << first, step: 0 };
        self.lanes &= !run.lanes;
        let Some(second) = lanes.next() else { return Some(run) };
        let (start, distance) = (self.low[first], self.low[second].wrapping_sub(self.low[first]));
        let step = if second == first + 1 || distance == 0 { distance } else { self.size };
        if step <= LONGEST_STEP && distance == step * (second - first) as u32 && start < !(32 * LONGEST_STEP) {
            let mut others = equal(simd, self.low, &ramp(start.wrapping_sub(first as u32 * step), step));
            others &= self.lanes & equal(simd, self.high, &[self.high[first]; _]);
            if step == 0 {
                others &= equal(simd, values, &[values[first]; _]);
            }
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
