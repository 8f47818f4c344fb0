//! A block's plain accesses to shared memory since its last barrier, kept for judging them all at the next.
//!
//! Most kernels make the same ones between the same barriers of every block. So a list that was found free of races
//! is remembered by its hash, and is not judged again.

use super::rows::{ZEROS, assign};
use super::touch::{Area, Touch};
use crate::Lanes;
use crate::helper::simd::Simd;
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashSet;

const MOST_ENTRIES: usize = 4096;
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    addresses: Lanes,
    site: u32,
    lanes: u32,
    warp: u32,
    size: u16,
    writes: u16,
}

#[derive(Default)]
pub struct Interval {
    entries: Vec<Entry>,
    /// For each entry that writes.
    values: Vec<Lanes>,
    harmless: FxHashSet<u128>,
}

impl Interval {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_ENTRIES
    }

    #[inline(always)]
    pub fn add(&mut self, simd: impl Simd, warp: usize, touch: &Touch, values: Option<&Lanes>) {
        let (Touch { site, lanes, .. }, mut addresses) = (*touch, Lanes::default());
        assign(simd, &mut addresses, lanes, touch.low);
        let (warp, size, writes) = (warp as u32, touch.size as u16, values.is_some().into());
        self.entries.push(Entry { addresses, site, lanes, warp, size, writes });
        if let Some(values) = values {
            self.values.push(*values);
        }
    }

    /// Hands each access to `judge`, which says whether it was harmless whatever its values, and forgets it.
    pub fn replay(&mut self, mut judge: impl FnMut(usize, Touch, Option<&Lanes>) -> bool) -> bool {
        let (mut values, mut is_harmless) = (self.values.iter(), true);
        for &Entry { ref addresses, site, lanes, warp, size, writes } in &self.entries {
            let touch = Touch { site, area: Area::Shared, lanes, size: size.into(), low: addresses, high: ZEROS };
            is_harmless &= judge(warp as usize, touch, if writes == 0 { None } else { values.next() });
        }
        self.clear();
        is_harmless
    }

    /// As [`Self::replay`], if these are all the interval's accesses and nothing orders any of them.
    pub fn conclude(&mut self, judge: impl FnMut(usize, Touch, Option<&Lanes>) -> bool) {
        if self.values.is_empty() {
            return self.clear();
        }
        let hash = xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&self.entries));
        if self.harmless.contains(&hash) {
            self.clear();
        } else if self.replay(judge) {
            if self.harmless.len() >= MOST_REMEMBERED {
                self.harmless.clear();
            }
            self.harmless.insert(hash);
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.values.clear();
    }
}
