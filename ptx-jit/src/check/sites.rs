//! What is known of an instrumented kernel. Its IR has the numbers of sites in place of lines.

use super::reach::{Root, Use};
use super::{CheckKind, Event, Finding, Object, Subject, Tools, Traits};
use crate::ir::{Block, FuncId, Op, Space, Table};
use crate::ptx::Linked;
use crate::runtime::{BlockMemory, thread_id};
use crate::{Launch, Location, WARP_SIZE};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An instruction, as one chain of calls reaches it. Site 0 stands for none.
#[derive(Clone, Copy)]
pub struct Site {
    pub line: u32,
    pub caller: u32,
    pub function: FuncId,
    pub block: Block,
    pub op: Op,
    pub traits: Traits,
    /// The lanes that take part in its access.
    pub lanes: u32,
    /// The bits of [`super::Board::wanted`] for which its access is checked for races.
    pub races: u32,
    /// For a store, the site of an earlier load of the same bytes, whose races are found through the store's.
    pub absorbed_read: u32,
    /// The thread goes on to use what the access has read.
    pub observes: bool,
    /// It is one of several loads through one pointer, as in the copy of a structure.
    pub has_siblings: bool,
    /// A separate check keeps its access within one variable.
    pub has_object: bool,
}

impl Site {
    pub fn new(line: u32, caller: u32, (function, block): (FuncId, Block), op: Op, traits: Traits) -> Self {
        let (races, absorbed_read, observes, has_siblings, has_object) = Default::default();
        Self {
            line,
            caller,
            function,
            block,
            op,
            traits,
            lanes: !0,
            races,
            absorbed_read,
            observes,
            has_siblings,
            has_object,
        }
    }
}

/// A problem, and the sites that it involves.
pub type Sort = (CheckKind, &'static str, [u32; 2]);

pub struct Checked {
    pub tools: Tools,
    pub linked: Arc<Linked>,
    pub sites: Vec<Site>,
    pub objects: Vec<Object>,
    pub roots: Vec<Root>,
    pub uses: Vec<Use>,
    pub successors: Table<FuncId, Table<Block, SmallVec<[Block; 2]>>>,
    /// Some atomic access that may go to global memory has the scope of a block.
    pub has_block_scope: bool,
    /// Blocks may signal to each other, since there are both strong loads and strong stores of global memory.
    pub has_flags: bool,
    /// Strong accesses may pass order on, or conflict with each other.
    pub atomics_matter: bool,
    pub counters: Mutex<FxHashMap<Sort, Arc<AtomicU64>>>,
    pub follows: Mutex<FxHashMap<[u32; 2], bool>>,
}

impl Object {
    pub fn range(&self, launch: &Launch) -> Range<u64> {
        self.start.into()..u64::from(self.start) + u64::from(self.size.unwrap_or(launch.dynamic_shared_bytes))
    }

    pub fn subject(&self, launch: &Launch, address: u64) -> Subject {
        let space = match (self.space, self.size) {
            (Space::Local, _) => "local",
            (_, None) => "dynamic shared",
            _ => "shared",
        };
        let name = if self.name.starts_with("__local_depot") { "" } else { &self.name };
        let (size, offset) = (self.size.unwrap_or(launch.dynamic_shared_bytes), address as i32);
        Subject::Variable { space, name: name.into(), size, offset: i64::from(offset) - i64::from(self.start) }
    }
}

impl Checked {
    #[inline]
    pub fn site(&self, site: u32) -> &Site {
        &self.sites[site as usize]
    }

    fn chain(&self, site: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(site), |&site| Some(self.site(site).caller)).take_while(|&site| site != 0)
    }

    pub fn trace(&self, site: u32) -> Vec<Location> {
        let trace: Vec<_> = self.chain(site).flat_map(|site| self.linked.locate(self.site(site).line)).collect();
        // Even in a debug build, the innermost library functions have no lines.
        trace[trace.iter().position(|location| location.file.is_some()).unwrap_or(0)..].into()
    }

    /// `thread` counts through the block.
    pub fn event(&self, memory: &BlockMemory, action: impl Into<String>, site: u32, thread: usize) -> Event {
        let thread = thread_id(memory.launch.block, thread as u32);
        Event { action: action.into(), block: memory.block_id, thread, trace: self.trace(site) }
    }

    /// Counts a finding, which `lane` of the running warp has come upon. Only the first of a sort is described.
    pub fn report(
        &self,
        memory: &BlockMemory,
        lane: usize,
        sort: Sort,
        describe: impl FnOnce() -> (Vec<Event>, Subject),
    ) {
        let Some(inspector) = memory.launch.watch.inspector else { return };
        let mut is_new = false;
        let first = || {
            is_new = true;
            let ((kind, problem, _), (events, subject)) = (sort, describe());
            inspector.report(Finding {
                kind,
                problem,
                kernel: memory.launch.program.info().name.clone(),
                events,
                subject,
            })
        };
        self.counters.lock().entry(sort).or_insert_with(first).fetch_add(1, Relaxed);
        if is_new {
            crate::debug::stop(memory.warp * WARP_SIZE + lane);
        }
    }

    /// The shared variable that holds the address, or else the nearest.
    pub fn shared_object(&self, launch: &Launch, address: u64) -> Option<&Object> {
        let distance = |object: &&Object| {
            let range = object.range(launch);
            range.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(range.end))
        };
        self.objects.iter().filter(|object| object.is_shared()).min_by_key(distance)
    }

    /// The shared memory that is checked for unwritten bytes. What lies between the variables is for the check of
    /// bounds to report, and the reserved part has no rules.
    pub fn fresh_shared_ranges(&self, launch: &Launch) -> impl Iterator<Item = Range<u64>> {
        let is_checked = |object: &&Object| self.tools.init && object.is_shared() && object.start != 0;
        self.objects.iter().filter(is_checked).map(|object| object.range(launch))
    }

    pub fn shared_subject(&self, launch: &Launch, address: u64) -> Subject {
        self.shared_object(launch, address).map_or(Subject::None, |object| object.subject(launch, address))
    }

    /// Whether `later` lies past `earlier` for good: a thread can get from one to the other, and not back.
    pub fn follows(&self, earlier: u32, later: u32) -> bool {
        *self.follows.lock().entry([earlier, later]).or_insert_with(|| {
            let [from, to] = [earlier, later].map(|site| self.chain(site).collect::<Vec<_>>());
            let mut pairs = from.into_iter().rev().zip(to.into_iter().rev());
            pairs.find(|(from, to)| from != to).is_some_and(|(from, to)| {
                self.site(from).function == self.site(to).function && self.leads(from, to) && !self.leads(to, from)
            })
        })
    }

    /// For two sites of one function.
    fn leads(&self, from: u32, to: u32) -> bool {
        let (start, goal) = (self.site(from), self.site(to).block);
        let (mut seen, mut work) = (FxHashSet::default(), vec![start.block]);
        while let Some(block) = work.pop() {
            work.extend(self.successors[start.function][block].iter().filter(|&&next| seen.insert(next)));
        }
        seen.contains(&goal) || start.block == goal && from < to
    }
}

/// Such as "write of 4 bytes".
pub fn describe_access(op: Op) -> String {
    let name = match op {
        Op::Load(_) => "read",
        Op::Store(_) => "write",
        Op::Atomic(..) => "atomic update",
        _ => return "copy".into(),
    };
    describe_bytes(name, op.access().map_or(0, |access| access.bytes()))
}

pub fn describe_bytes(name: &str, bytes: u32) -> String {
    format!("{name} of {bytes} byte{}", if bytes == 1 { "" } else { "s" })
}
