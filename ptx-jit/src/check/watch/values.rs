//! Values that a kernel must not rely on: what it reads from unwritten memory, or from a lane that takes no part.
//!
//! Libraries read such values and drop them, so only a use is reported: deciding a branch, making an address, being
//! printed, or reaching global memory. Until then a mark travels with the value, also through shared and local memory.
//! It is twice the number of a suspect, plus 1 unless the value could be the padding in a copy of a structure.

use super::Watcher;
use super::access::{Area, Run};
use crate::check::sites::describe_access;
use crate::check::{CheckKind, Subject, Written};
use crate::ir::{AtomicOp, Op};
use crate::{Lanes, WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// In place of a mark, for a byte of shared memory.
const UNWRITTEN: u32 = u32::MAX;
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
    /// The mark of each byte, from the first access on.
    shared: Vec<u32>,
    /// By generic address, for the bytes that have one.
    local: FxHashMap<u64, u32>,
    /// Each with an address at which it was found.
    allocations: Vec<(u64, Option<Arc<Written>>)>,
}

#[inline(always)]
fn any_marked(marks: &[u32]) -> bool {
    marks.iter().fold(0, |all, mark| all | mark) != 0
}

impl Values {
    pub fn local_mark(&self, address: u64) -> u32 {
        self.local.get(&address).copied().unwrap_or(0)
    }

    pub fn locals_stay_sound(&self, mask: u32, stored: &[Lanes]) -> bool {
        self.local.is_empty()
            && stored.iter().all(|marks| !any_marked(marks) || lanes_of(mask).all(|lane| marks[lane] == 0))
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

    #[inline(always)]
    pub(super) fn report_uses(&mut self, mask: u32, marks: &Lanes) {
        if any_marked(marks) {
            lanes_of(mask).for_each(|lane| self.report_use(lane, marks[lane]));
        }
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

    #[inline(always)]
    fn shared_marks(&mut self, run: &Run) -> &mut [u32] {
        if self.block.values.shared.is_empty() {
            let size = self.memory.shared().len();
            self.block.values.shared = vec![0; size];
            // What lies between the variables is for the check of bounds to report, and the reserved part has no rules.
            for object in self
                .checked
                .objects
                .iter()
                .filter(|object| self.checked.tools.init && object.is_shared() && object.start != 0)
            {
                let range = object.range(self.memory.launch);
                self.block.values.shared[range.start as usize..range.end as usize].fill(UNWRITTEN);
            }
        }
        &mut self.block.values.shared[run.address as usize..run.bytes().end as usize]
    }

    #[inline(always)]
    fn written(&mut self, address: u64) -> Option<&Written> {
        let inspector = self.memory.launch.watch.inspector.filter(|_| self.checked.tools.init)?;
        let known = &mut self.block.values.allocations;
        // Allocations lie so far apart that untracked memory never shares a stretch of 512 bytes with them.
        let fits = |(at, written): &(u64, Option<Arc<Written>>)| {
            written.as_ref().map_or(at >> 9 == address >> 9, |written| written.holds(address))
        };
        let index = known.iter().position(fits).unwrap_or_else(|| {
            known.truncate(REMEMBERED_ALLOCATIONS - 1);
            known.insert(0, (address, inspector.written(address)));
            0
        });
        known[index].1.as_deref()
    }

    #[inline(always)]
    pub(super) fn mark_written(&mut self, run: &Run) {
        match run.area {
            Area::Shared => self.shared_marks(run).fill(0),
            Area::Global => self.written(run.address).into_iter().for_each(|written| written.mark(run.bytes())),
            Area::Local if self.block.values.local.is_empty() => {}
            Area::Local => run.bytes().for_each(|address| _ = self.block.values.local.remove(&address)),
        }
    }

    /// Takes the marks of what is `stored`, and gives those of what is `loaded`.
    #[inline(always)]
    pub(super) fn follow_values(&mut self, site: u32, run: &Run, stored: &[Lanes], loaded: &mut [Lanes]) {
        let op = self.checked.site(site).op;
        if !matches!(op, Op::Load(_)) && run.area != Area::Local {
            self.block.last_writes[self.memory.warp * WARP_SIZE..][run.lanes.clone()].fill(site);
        }
        if !self.checked.tools.follows_values() {
            return;
        }
        let is_sound = matches!(op, Op::Store(_) | Op::Atomic(AtomicOp::Exchange, _))
            || match run.area {
                Area::Shared => !any_marked(self.shared_marks(run)),
                Area::Global => self.written(run.address).is_none_or(|written| written.is_marked(run.bytes())),
                Area::Local => self.block.values.local.is_empty(),
            };
        if !is_sound {
            run.lanes.clone().for_each(|lane| self.load_marks(site, &run.only(lane), loaded));
        }
        if !matches!(op, Op::Load(_)) {
            self.mark_written(run);
        }
        if stored.iter().any(|marks| any_marked(&marks[run.lanes.clone()])) {
            run.lanes.clone().for_each(|lane| self.store_marks(&run.only(lane), stored));
        }
    }

    fn byte_marks(&mut self, run: &Run) -> smallvec::SmallVec<[u32; 32]> {
        match run.area {
            Area::Shared => (&*self.shared_marks(run)).into(),
            Area::Local => run.bytes().map(|address| self.block.values.local_mark(address)).collect(),
            Area::Global => {
                let written = self.written(run.address);
                let is_unwritten = |address| written.is_some_and(|written| written.is_unwritten(address));
                run.bytes().map(|address| if is_unwritten(address) { UNWRITTEN } else { 0 }).collect()
            }
        }
    }

    #[inline(never)]
    fn load_marks(&mut self, site: u32, run: &Run, loaded: &mut [Lanes]) {
        let (lane, bytes) = (run.lanes.start, self.byte_marks(run));
        // Padding lies next to a field, within the structure's alignment.
        let around = Run { address: run.address / WIDEST_FIELD * WIDEST_FIELD, size: WIDEST_FIELD, ..run.clone() };
        let may_be_padding =
            bytes.contains(&0) || self.checked.site(site).has_siblings && self.byte_marks(&around).contains(&0);
        let op = self.checked.site(site).op;
        let mut mark_of = |offset: usize| match bytes[offset] {
            UNWRITTEN => self.mark(site, lane, Cause::Unwritten(run.area, run.address + offset as u64)) | 1,
            mark => mark,
        };
        if let Op::Atomic(..) = op {
            let mark = bytes.iter().position(|&mark| mark != 0).map_or(0, mark_of);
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
    fn store_marks(&mut self, run: &Run, stored: &[Lanes]) {
        let (lane, size) = (run.lanes.start, run.size / stored.len() as u64);
        for (index, mark) in (0..).zip(stored.iter().map(|marks| marks[lane])).filter(|&(_, mark)| mark != 0) {
            let element = Run { address: run.address + index * size, size, ..run.clone() };
            match run.area {
                Area::Shared => self.shared_marks(&element).fill(mark),
                Area::Local => self.block.values.local.extend(element.bytes().map(|address| (address, mark))),
                Area::Global if mark & 1 == 1 => self.report_use(lane, mark),
                Area::Global => {}
            }
        }
    }
}
