//! The frames of parked lanes. A group splits by copying its frame, and two merge lane by lane.

use super::lir::Meaning;
use super::{Compiled, Frame};
use crate::alloc::Saved;
use crate::runtime::{FaultKind, Pages};

#[derive(Clone, Copy)]
pub struct Group {
    pub frame: usize,
    pub site: u32,
    pub lanes: u32,
    /// Its lanes are at the site. Otherwise they wait in the frame for later blocks.
    pub is_parked: bool,
}

/// Frame 0 stands for the scheduler.
#[derive(Default)]
pub struct Frames {
    pages: Pages,
    size: usize,
    capacity: usize,
    used: usize,
    free: Vec<usize>,
}

fn saved_at(compiled: &Compiled, site: u32) -> impl Iterator<Item = &Saved> + Clone {
    let position = compiled.positions.get(site as usize).copied().unwrap_or(0);
    compiled.saved.iter().take_while(move |saved| saved.start < position).filter(move |saved| position < saved.end)
}

impl Saved {
    fn range(&self) -> std::ops::Range<usize> {
        self.offset as usize..self.offset as usize + usize::from(self.size)
    }

    /// Of a scalar or a mask.
    fn bits(&self, frame: &[u8]) -> u32 {
        frame[self.range()].iter().take(4).rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte))
    }
}

impl Frames {
    /// Says whether the frames are where they were.
    pub fn reserve(&mut self, count: usize, size: usize) -> Result<bool, FaultKind> {
        let before = (self.pages.start(), self.size);
        self.pages.reserve(count * size)?;
        (self.size, self.capacity) = (size, count);
        Ok(before == (self.pages.start(), size))
    }

    pub fn keep_first(&mut self, count: usize) {
        self.used = count;
        self.free.clear();
    }

    pub fn pointer(&mut self, frame: usize) -> *mut Frame {
        assert!(frame < self.capacity);
        self.pages.start().wrapping_add(frame * self.size).cast()
    }

    pub fn get(&mut self, frame: usize) -> &mut Frame {
        // SAFETY: the frame lies in the pages, aligned, and any bytes make a valid `Frame`.
        unsafe { &mut *self.pointer(frame) }
    }

    fn pair(&mut self, a: usize, b: usize) -> [&mut [u8]; 2] {
        let ranges = [a, b].map(|frame| frame * self.size..(frame + 1) * self.size);
        self.pages.bytes().get_disjoint_mut(ranges).expect("the frames differ")
    }

    pub fn release(&mut self, frame: usize) {
        self.free.push(frame);
    }

    fn duplicate(&mut self, frame: usize) -> usize {
        let copy = self.free.pop().unwrap_or_else(|| {
            self.used += 1;
            self.used - 1
        });
        let [to, from] = self.pair(copy, frame);
        to.copy_from_slice(from);
        copy
    }

    /// Moves the lanes that wait for later blocks, if there are any, to a frame of their own.
    pub fn split_off_waiting(&mut self, compiled: &Compiled, frame: usize, site: u32) -> Option<Group> {
        let masks = saved_at(compiled, site).filter(|saved| saved.meaning == Meaning::Waiting);
        let bytes = self.pair(frame, 0).into_iter().next()?;
        let lanes =
            Some(masks.clone().fold(0, |lanes, saved| lanes | saved.bits(bytes))).filter(|&lanes| lanes != 0)?;
        let copy = self.duplicate(frame);
        let [parked, _] = self.pair(frame, copy);
        masks.for_each(|saved| parked[saved.range()].fill(0));
        Some(Group { frame: copy, site, lanes, is_parked: false })
    }

    fn merge(&mut self, compiled: &Compiled, into: Group, other: Group) -> bool {
        let (values, [to, from]) = (saved_at(compiled, into.site), self.pair(into.frame, other.frame));
        if values.clone().any(|saved| saved.meaning == Meaning::Common && to[saved.range()] != from[saved.range()]) {
            return false;
        }
        for saved in values {
            match saved.meaning {
                Meaning::Bits { first, .. } => {
                    let bits = saved.bits(to) ^ (saved.bits(to) ^ saved.bits(from)) & other.lanes >> first;
                    to[saved.range()].iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte = new);
                }
                Meaning::Elements { first, size } => {
                    let elements =
                        to[saved.range()].chunks_mut(size.into()).zip(from[saved.range()].chunks(size.into()));
                    (first..)
                        .zip(elements)
                        .filter(|(lane, _)| other.lanes >> lane & 1 != 0)
                        .for_each(|(_, (to, from))| to.copy_from_slice(from));
                }
                Meaning::Common | Meaning::Waiting => {}
            }
        }
        self.release(other.frame);
        true
    }

    /// Merges the groups whose lanes are all ready, where they stand at one site and agree on their scalars.
    pub fn merge_ready(&mut self, compiled: &Compiled, groups: &mut Vec<Group>, ready: u32) {
        let can_merge = |group: &Group| group.is_parked && group.lanes & !ready == 0;
        for later in (1..groups.len()).rev() {
            let other = groups[later];
            let takes =
                |into: &&mut Group| into.site == other.site && can_merge(into) && self.merge(compiled, **into, other);
            if let Some(into) = groups[..later].iter_mut().filter(|_| can_merge(&other)).find(takes) {
                into.lanes |= other.lanes;
                groups.remove(later);
            }
        }
    }

    /// The ready lanes that are furthest behind, which gives them the best chance to catch up with others.
    pub fn take_ready(&mut self, compiled: &Compiled, groups: &mut Vec<Group>, ready: u32) -> Group {
        self.merge_ready(compiled, groups, ready);
        let candidates = (0..groups.len()).filter(|&index| groups[index].lanes & ready != 0);
        let index =
            candidates.min_by_key(|&index| groups[index].site.wrapping_add(1)).expect("every live lane is in a group");
        let group = groups[index];
        if group.lanes & !ready == 0 {
            return groups.remove(index);
        }
        groups[index].lanes &= !ready;
        Group { frame: self.duplicate(group.frame), lanes: group.lanes & ready, ..group }
    }
}
