//! Values that a kernel must not rely on: what it reads from unwritten memory, or from a lane that takes no part.
//!
//! Libraries read such values and drop them, so only a use is reported: deciding a branch, making an address, being
//! printed, or reaching global memory. Until then a mark travels with the value, also through shared and local memory.
//! It is twice the number of a suspect, plus 1 unless the value could be the padding in a copy of a structure.

use super::Watcher;
use super::rows::{ZEROS, assign, map, nonzero};
use super::touch::{Area, Touch};
use crate::check::sites::describe_access;
use crate::check::written::PATTERN;
use crate::check::{Board, CheckKind, Subject, Written};
use crate::helper::simd::{Portable, Simd};
use crate::ir::{AtomicOp, Op};
use crate::{Lanes, WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// In place of a mark, for a byte.
const UNWRITTEN: u32 = u32::MAX;
/// A mark that names no suspect.
pub const HARMLESS: u32 = 1;
const WIDEST_FIELD: u64 = 8;
const REMEMBERED_ALLOCATIONS: usize = 16;

#[derive(Clone, Copy)]
pub enum Cause {
    Unwritten(Area, u64),
    AbsentLane(usize),
}

#[derive(Default)]
pub struct Values {
    /// The site, the thread and the latest cause.
    suspects: Vec<(u32, usize, Cause)>,
    numbers: FxHashMap<(u32, usize), u32>,
    /// For the bytes of shared and local memory that have one.
    marks: FxHashMap<u64, u32>,
    /// Shared variables start out filled with the pattern. This tells the bytes where a write may have put it.
    rewritten: Vec<bool>,
    /// Nothing is kept of one that is written all through.
    allocations: Vec<(Range<u64>, Option<Arc<Written>>)>,
}

/// The lanes in which some byte of some row is the pattern.
#[inline(always)]
fn lanes_with_pattern(simd: impl Simd, rows: &[Lanes]) -> u32 {
    let mut lanes = 0;
    for row in rows {
        let differences = map(row, |word| word ^ u32::from_ne_bytes([PATTERN; 4]));
        lanes |= nonzero(simd, &map(&differences, |word| word.wrapping_sub(0x0101_0101) & !word & 0x8080_8080));
    }
    lanes
}

impl Values {
    pub fn mark_at(&self, address: u64) -> u32 {
        self.marks.get(&address).copied().unwrap_or(0)
    }

    pub fn forget_allocations(&mut self) {
        self.allocations.clear();
    }
}

impl Watcher<'_, '_> {
    pub(super) fn mark(&mut self, site: u32, lane: usize, cause: Cause) -> u32 {
        let (values, thread) = (&mut self.block.values, self.memory.warp * WARP_SIZE + lane);
        let number = *values.numbers.entry((site, thread)).or_insert_with(|| {
            values.suspects.push((site, thread, cause));
            values.suspects.len() as u32
        });
        values.suspects[number as usize - 1].2 = cause;
        2 * number
    }

    #[inline(never)]
    pub(super) fn report_use(&self, lane: usize, mark: u32) {
        let Some(&(site, thread, cause)) = self.block.values.suspects.get((mark as usize / 2).wrapping_sub(1)) else {
            return;
        };
        let (checked, memory) = (self.checked, &*self.memory);
        let (kind, problem) = match cause {
            Cause::Unwritten(Area::Shared, _) => (CheckKind::Init, "use of uninitialized shared memory"),
            Cause::Unwritten(..) => (CheckKind::Init, "use of uninitialized global memory"),
            Cause::AbsentLane(_) => (CheckKind::Sync, "use of a value shuffled from a thread that takes no part"),
        };
        checked.report(memory, lane, (kind, problem, [site, 0]), || {
            let read = describe_access(checked.site(site).op);
            let (action, subject) = match cause {
                Cause::Unwritten(Area::Shared, address) => (read, checked.shared_subject(memory.launch, address)),
                Cause::Unwritten(_, address) => (read, Subject::Global(address)),
                Cause::AbsentLane(source) => (format!("shuffle from lane {source}"), Subject::None),
            };
            (vec![checked.event(memory, action, site, thread)], subject)
        });
    }

    pub(super) fn begin_values(&mut self) {
        let (values, launch) = (&mut self.block.values, self.memory.launch);
        values.suspects.clear();
        values.numbers.clear();
        values.marks.clear();
        values.rewritten.clear();
        for Range { start, end } in self.checked.fresh_shared_ranges(launch) {
            self.memory.shared()[start as usize..end as usize].fill(PATTERN);
        }
    }

    /// The allocation that holds `address`, and what is known of its bytes.
    #[inline(always)]
    fn allocation(&mut self, address: u64) -> Option<&(Range<u64>, Option<Arc<Written>>)> {
        let inspector = self.memory.launch.watch.inspector.filter(|_| self.checked.tools.init)?;
        let known = &mut self.block.values.allocations;
        if let Some(index) = known.iter().position(|(range, _)| range.contains(&address)) {
            return Some(&known[index]);
        }
        let region = inspector.allocation(address)?;
        known.truncate(REMEMBERED_ALLOCATIONS - 1);
        known.insert(0, (region.start..region.end, inspector.written(address).filter(|bytes| !bytes.is_complete())));
        known.first()
    }

    /// Runs `action` on the stretches of global memory that may hold unwritten bytes, each with its lanes.
    #[inline(always)]
    fn each_stretch(&mut self, simd: impl Simd, mut touch: Touch, mut action: impl FnMut(&Written, Range<u64>, u32)) {
        while let Some(first) = lanes_of(touch.lanes).next() {
            let Some((range, written)) = self.allocation(touch.address(first)) else {
                touch.lanes &= if self.checked.tools.init { touch.lanes - 1 } else { 0 };
                continue;
            };
            let lanes = 1 << first | touch.lanes_within(simd, range, first);
            touch.lanes &= !lanes;
            let Some(written) = written else { continue };
            let mut inside = Touch { lanes, ..touch };
            loop {
                let before = inside.lanes;
                let Some(run) = inside.take_run(simd, ZEROS) else { break };
                inside.stretches(run).for_each(|bytes| action(written, bytes, before & !inside.lanes));
            }
        }
    }

    #[inline(never)]
    pub(super) fn mark_written(&mut self, touch: Touch) {
        self.note_writes(Portable, touch, u32::MAX);
    }

    /// Only the lanes of `with_pattern` can have left a byte that looks unwritten.
    #[inline(always)]
    fn note_writes(&mut self, simd: impl Simd, touch: Touch, with_pattern: u32) {
        if touch.area == Area::Global {
            return self.each_stretch(simd, touch, |written, bytes, _| written.mark(bytes));
        }
        let values = &mut self.block.values;
        if touch.area == Area::Shared && touch.lanes & with_pattern != 0 {
            values.rewritten.resize(self.memory.shared().len(), false);
            for Range { start, end } in lanes_of(touch.lanes & with_pattern).map(|lane| touch.bytes(lane)) {
                match &mut values.rewritten[start as usize..end as usize] {
                    bytes @ [_, _, _, _] => bytes.copy_from_slice(&[true; 4]),
                    bytes => bytes.fill(true),
                }
            }
        }
        if !values.marks.is_empty() {
            lanes_of(touch.lanes).flat_map(|lane| touch.bytes(lane)).for_each(|byte| _ = values.marks.remove(&byte));
        }
    }

    /// Takes the marks of what is stored. `words` are those that it stores, if they are known.
    #[inline(always)]
    pub(super) fn follow_store(&mut self, simd: impl Simd, touch: Touch, words: Option<&[Lanes]>, marks: &[Lanes]) {
        if touch.area != Area::Local {
            assign(simd, &mut self.block.last_writes[self.memory.warp], touch.lanes, &[touch.site; _]);
        }
        if self.checked.tools.follows_values() {
            let with_pattern = match words {
                Some(words) if touch.area == Area::Shared => lanes_with_pattern(simd, words),
                _ => u32::MAX,
            };
            self.note_writes(simd, touch, with_pattern);
            let mut marked = 0;
            for row in marks {
                marked |= nonzero(simd, row);
            }
            lanes_of(touch.lanes & marked).for_each(|lane| self.store_marks(touch, lane, marks));
        }
    }

    /// Gives the marks of what is loaded. Only the lanes of `with_pattern` can have read an unwritten element.
    #[inline(always)]
    pub(super) fn follow_load(&mut self, simd: impl Simd, touch: Touch, with_pattern: u32, marks: &mut [Lanes]) {
        let mut lanes = touch.lanes & with_pattern;
        if touch.area == Area::Global {
            self.each_stretch(simd, Touch { lanes: std::mem::take(&mut lanes), ..touch }, |written, bytes, own| {
                lanes |= if written.is_marked(bytes) { 0 } else { own };
            });
        } else if !self.block.values.marks.is_empty() {
            lanes = touch.lanes;
        }
        lanes_of(lanes).for_each(|lane| self.load_marks(touch, lane, marks));
    }

    /// It comes before the access.
    #[inline(always)]
    pub(super) fn follow_strong(&mut self, simd: impl Simd, touch: Touch, stored: &[Lanes], loaded: &mut [Lanes]) {
        let op = self.checked.site(touch.site).op;
        if self.checked.tools.follows_values() && !matches!(op, Op::Store(_) | Op::Atomic(AtomicOp::Exchange, _)) {
            let (shared, element) = (self.memory.shared(), op.access().map_or(1, |access| access.size.into()));
            let has_pattern =
                |&lane: &usize| touch.bytes(lane).step_by(element).any(|at| shared[at as usize] == PATTERN);
            let lanes = match touch.area {
                Area::Shared => lanes_of(touch.lanes).filter(has_pattern).fold(0, |all, lane| all | 1 << lane),
                Area::Local => 0,
                Area::Global => touch.lanes,
            };
            self.follow_load(simd, touch, lanes, loaded);
        }
        if !matches!(op, Op::Load(_)) {
            self.follow_store(simd, touch, None, stored);
        }
    }

    fn byte_mark(&mut self, Touch { site, area, .. }: Touch, address: u64) -> u32 {
        let is_unwritten = match area {
            Area::Local => false,
            Area::Shared => {
                self.memory.shared()[address as usize] == PATTERN
                    && self.block.values.rewritten.get(address as usize) != Some(&true)
                    && self.checked.fresh_shared_ranges(self.memory.launch).any(|range| range.contains(&address))
            }
            Area::Global => {
                let is_narrow = self.checked.site(site).op.access().is_some_and(|access| access.size < 4);
                let written = self.allocation(address).and_then(|(_, written)| written.as_ref());
                written.is_some_and(|written| !(written.is_managed && is_narrow) && written.is_unwritten(address))
            }
        };
        if is_unwritten { UNWRITTEN } else { self.block.values.mark_at(address) }
    }

    #[inline(never)]
    fn load_marks(&mut self, touch: Touch, lane: usize, loaded: &mut [Lanes]) {
        let (Touch { site, area, .. }, address) = (touch, touch.address(lane));
        let bytes: SmallVec<[u32; 32]> = touch.bytes(lane).map(|byte| self.byte_mark(touch, byte)).collect();
        let Some(first) = bytes.iter().position(|&mark| mark != 0) else { return };
        // Padding lies next to a field, within the structure's alignment.
        let mut around = (address / WIDEST_FIELD * WIDEST_FIELD..).take(WIDEST_FIELD as usize);
        let may_be_padding = bytes.contains(&0)
            || self.checked.site(site).has_siblings && around.any(|byte| self.byte_mark(touch, byte) == 0);
        let op = self.checked.site(site).op;
        let mut mark_of = |offset: usize| match bytes[offset] {
            UNWRITTEN => self.mark(site, lane, Cause::Unwritten(area, address + offset as u64)) | 1,
            mark => mark,
        };
        if let Op::Atomic(..) = op {
            let mark = mark_of(first);
            return self.report_use(lane, mark);
        }
        // An element with a sound byte in it may be a narrow field and its padding, and so passes for sound.
        let size = bytes.len() / loaded.len().max(1);
        for (index, marks) in
            loaded.iter_mut().enumerate().filter(|(index, _)| !bytes[index * size..][..size].contains(&0))
        {
            marks[lane] = mark_of(index * size) & !u32::from(may_be_padding);
        }
    }

    #[inline(never)]
    fn store_marks(&mut self, touch: Touch, lane: usize, stored: &[Lanes]) {
        let size = u64::from(touch.size) / stored.len() as u64;
        for (index, mark) in (0..).zip(stored.iter().map(|marks| marks[lane])).filter(|&(_, mark)| mark > HARMLESS) {
            let start = touch.address(lane) + index * size;
            match touch.area {
                Area::Global if mark & 1 == 1 => self.report_use(lane, mark),
                Area::Global => {}
                area => {
                    self.block.values.marks.extend((start..start + size).map(|address| (address, mark)));
                    self.memory.board().wanted |=
                        if area == Area::Shared { Board::SHARED_MARKS } else { Board::LOCAL_MARKS };
                }
            }
        }
    }
}
