//! Gives spilled values their addresses: in the group's frame if they live across a park, and otherwise in scratch
//! memory below the context, which all warps share.

use super::intervals::Interval;
use crate::ir::Table;
use crate::jit::Frame;
use crate::jit::lir::*;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A value in the frame, while the code is between two positions.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Saved {
    pub start: u32,
    pub end: u32,
    pub offset: u32,
    pub size: u8,
    pub meaning: Meaning,
}

pub struct Slots {
    pub addresses: Table<Vreg, At>,
    pub saved: Vec<Saved>,
    /// The position of each site that parks.
    pub positions: Vec<u32>,
    pub frame_size: usize,
    pub scratch_size: usize,
}

/// The slots of one size in one area.
#[derive(Default)]
struct Pool {
    /// For each slot: when its value dies, and when others than a partner may have it.
    slots: Vec<(u32, u32)>,
    by_release: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Pool {
    fn take(&mut self, interval: Interval, partner: Option<usize>) -> usize {
        let mut slot = partner.filter(|&slot| self.slots[slot].0 <= interval.start);
        while slot.is_none()
            && let Some(&Reverse((release, candidate))) =
                self.by_release.peek().filter(|first| first.0.0 < interval.start)
        {
            self.by_release.pop();
            slot = Some(candidate).filter(|&candidate| self.slots[candidate].1 == release);
        }
        let slot = slot.unwrap_or_else(|| {
            self.slots.push((0, 0));
            self.slots.len() - 1
        });
        let release = self.slots[slot].1.max(interval.end).max(interval.reserved_until);
        if release != std::mem::replace(&mut self.slots[slot], (interval.end, release)).1 {
            self.by_release.push(Reverse((release, slot)));
        }
        slot
    }
}

impl Slots {
    pub(super) fn assign(
        code: &Code,
        intervals: &Table<Vreg, Interval>,
        has_slot: &Table<Vreg, bool>,
        vector_bytes: usize,
    ) -> Self {
        let (mut parks, mut positions) = (Vec::new(), vec![0; code.sites.len()]);
        for (position, ins) in (0..).zip(&code.insts) {
            if let Lop::Park(site) | Lop::Pass(site) = ins.op {
                parks.push(position);
                positions[site.0 as usize] = position;
            }
        }
        let crosses_park = |vreg: Vreg| {
            let Interval { start, end, .. } = intervals[vreg];
            parks.get(parks.partition_point(|&park| park <= start)).is_some_and(|&park| park < end)
        };
        let mut spilled: Vec<Vreg> = has_slot.keys().filter(|&vreg| has_slot[vreg]).collect();
        spilled.sort_by_key(|&vreg| intervals[vreg].start);
        // By whether they are in the frame, and whether they hold vectors.
        let mut pools: [[Pool; 2]; 2] = Default::default();
        let mut taken = Table::<Vreg, Option<(bool, usize)>>::filled(code.vregs.len(), None);
        let is_vector = |vreg: Vreg| code.vregs[vreg].class == Class::Vector;
        for &vreg in &spilled {
            let partner = intervals[vreg].partner;
            let in_frame =
                crosses_park(vreg) || partner.is_some_and(|partner| has_slot[partner] && crosses_park(partner));
            let shared =
                partner.and_then(|partner| taken[partner]).filter(|&(area, _)| area == in_frame).map(|(_, slot)| slot);
            taken[vreg] = Some((
                in_frame,
                pools[usize::from(in_frame)][usize::from(is_vector(vreg))].take(intervals[vreg], shared),
            ));
        }

        let headers = [0, size_of::<Frame>()];
        let vectors_from = [0, 1].map(|area| (headers[area] + 8 * pools[area][0].slots.len()).next_multiple_of(64));
        let [scratch_size, frame_size] =
            [0, 1].map(|area| (vectors_from[area] + vector_bytes * pools[area][1].slots.len()).next_multiple_of(64));
        let (mut addresses, mut saved) = (Table::filled(code.vregs.len(), At(Anchor::None, 0)), Vec::new());
        for vreg in spilled {
            let Some((in_frame, slot)) = taken[vreg] else { continue };
            let (area, size) = (usize::from(in_frame), if is_vector(vreg) { vector_bytes } else { 8 });
            let offset = if is_vector(vreg) { vectors_from[area] } else { headers[area] } + slot * size;
            addresses[vreg] = if in_frame { At::frame(offset) } else { At(Anchor::Context, -((offset + size) as i32)) };
            if crosses_park(vreg) {
                let (Interval { start, end, .. }, VregInfo { class, meaning, .. }) =
                    (intervals[vreg], code.vregs[vreg]);
                let size = if class == Class::Mask { 2 } else { size as u8 };
                saved.push(Saved {
                    start,
                    end,
                    offset: offset as u32,
                    size,
                    meaning: meaning.unwrap_or(Meaning::Common),
                });
            }
        }
        Self { addresses, saved, positions, frame_size, scratch_size }
    }
}
