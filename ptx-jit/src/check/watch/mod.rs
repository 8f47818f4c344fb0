//! What an instrumented kernel's probes do as it runs.

mod access;
mod barriers;
mod clock;
mod copies;
mod history;
mod interval;
mod order;
mod pages;
mod races;
mod rows;
mod touch;
mod values;

use super::{Board, Checked, Inspector};
use crate::helper::{HelperCall, simd};
use crate::ir::{Effect, Space};
use crate::runtime::{BlockMemory, Context, LaneFault, MAX_WARPS};
use crate::{Lanes, Launch, WARP_SIZE, lanes_of};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Most carry the number of their site. Guards, as [`crate::ir::Op::Helper`] has them, may follow the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Probe {
    /// `(the access's operands, shadows of what it stores)`, and for a plain load a guard that holds where an element
    /// looks unwritten. It follows a plain load, and precedes a plain store. It makes a strong one itself and gives its results, so that accesses
    /// are recorded in their true order. Then come the shadows of what is loaded.
    Access {
        site: u32,
        results: u8,
        polls: bool,
    },
    /// `(to, from, first offset, end offset)`.
    Copy(u32),
    /// `(address)`, before the operation and after it.
    WideAtomic(u32),
    /// `(shared address)` of an `mbarrier`.
    Arrive,
    /// Closes a group of asynchronous copies. The front end makes this and the next.
    Commit,
    /// Waits for all of them, or for all but this many groups.
    Await(Option<u32>),
    Fence(u32),
    /// `(barrier number, thread count)`, in a kernel that has barriers for only some threads.
    Barrier(u32),
    /// Before a barrier of any other kernel, if the [`Board`] shows an arrival at another.
    Elsewhere(u32),
    /// `(the board's count of barriers, from before)`, after a barrier.
    Depart,
    /// A collective, before another that may lack lanes: `(member mask, site)`. For a shuffle it also takes the source
    /// lane, and gives a shadow if that is absent.
    Meet(Meeting),
    /// `(shadow)` of a value that steers the thread.
    Used,
    /// `(address, size)` of what `malloc` gave.
    Allocated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Meeting {
    Sync,
    Shuffle,
    Other,
}

/// The checker's state for a launch.
#[derive(Default)]
pub struct Watch {
    pub(crate) inspector: Option<&'static dyn Inspector>,
    run: Mutex<Option<Run>>,
}

/// A graph may run a launch many times.
struct Run {
    pages: Arc<pages::GlobalPages>,
    /// What [`Board::wanted`] starts out as.
    wanted: u32,
    blocks_left: u64,
}

impl Watch {
    pub fn new(inspector: Option<&'static dyn Inspector>) -> Self {
        Self { inspector, run: Mutex::default() }
    }
}

/// The checker's state for one resident block, which the next reuses.
#[derive(Default)]
pub struct Block {
    wanted: u32,
    order: order::Order,
    histories: races::Histories,
    barriers: Vec<barriers::Barrier>,
    /// For each warp, the lanes that have come to a barrier which is not known to have let them go.
    waiting: [u32; MAX_WARPS],
    /// Threads wait at different places for the next barrier.
    has_scattered: bool,
    /// By warp and lane, the site of the latest write to shared or global memory.
    last_writes: Vec<Lanes>,
    values: values::Values,
    copies: copies::Copies,
}

// No destructor, since exit handlers launch kernels too. It is empty between runs.
thread_local!(static RUNNING: ManuallyDrop<Cell<Option<Box<Block>>>> = const { ManuallyDrop::new(Cell::new(None)) });

impl Block {
    /// Lets the probes on this thread reach `block` while `work` runs, which also says how many blocks it has ended.
    pub fn lend<T>(block: &mut Option<Box<Self>>, launch: &Launch, work: impl FnOnce() -> (T, u64)) -> T {
        let (Some(checked), watch) = (launch.program.info().instruments.probed(), &launch.watch) else {
            return work().0;
        };
        let mut lent = block.take().unwrap_or_default();
        let begin = || {
            let inspector = watch.inspector.filter(|_| checked.tools.race);
            let wanted = inspector.map_or(0, |inspector| Board::RACES | checked.contested_uses(launch, inspector));
            Run { pages: Arc::default(), wanted, blocks_left: launch.grid.map(u64::from).iter().product() }
        };
        let mut guard = watch.run.lock();
        let run = guard.get_or_insert_with(begin);
        lent.wanted = run.wanted;
        lent.histories.global.attach(Some(run.pages.clone()));
        lent.values.forget_allocations();
        drop(guard);

        RUNNING.with(|running| running.set(Some(lent)));
        let (result, ended) = work();
        *block = RUNNING.with(|running| running.take());
        block.iter_mut().for_each(|block| block.histories.global.attach(None));
        let is_over = |run: &mut Run| {
            run.blocks_left -= ended;
            run.blocks_left == 0
        };
        watch.run.lock().take_if(is_over);
        result
    }

    pub fn begin(launch: &Launch, context: &mut Context, index: u64) {
        let warps = context.warps();
        watching(&mut BlockMemory::new(launch, context, 0).0, |watcher| {
            let block = &mut *watcher.block;
            watcher.memory.board().reset(block.wanted, warps);
            (block.order, block.waiting, block.has_scattered) = (order::Order::new(launch, index), [0; _], false);
            block.histories.begin_block();
            block.barriers.clear();
            block.copies.clear();
            block.last_writes.clear();
            block.last_writes.resize(warps, [0; WARP_SIZE]);
            watcher.begin_values();
        });
    }

    /// Also after a fault.
    pub fn end(launch: &Launch, context: &mut Context) {
        watching(&mut BlockMemory::new(launch, context, 0).0, |watcher| watcher.end_interval());
    }
}

/// One warp of a block, at a probe.
struct Watcher<'a, 'b> {
    block: &'a mut Block,
    checked: &'b Checked,
    memory: &'a mut BlockMemory<'b>,
}

#[inline(always)]
fn watching<T: Default>(memory: &mut BlockMemory, work: impl FnOnce(&mut Watcher) -> T) -> T {
    let Some((checked, mut block)) =
        memory.launch.program.info().instruments.probed().zip(RUNNING.with(|running| running.take()))
    else {
        return T::default();
    };
    let result = work(&mut Watcher { block: &mut block, checked, memory });
    RUNNING.with(|running| running.set(Some(block)));
    result
}

/// Says that a helper makes use of what is at this generic address in the lane's local memory.
pub fn note_local_use(memory: &mut BlockMemory, lane: usize, address: u64) {
    watching(memory, |watcher| watcher.report_use(lane, watcher.block.values.mark_at(address)));
}

impl Probe {
    pub fn effect(self) -> Effect {
        if let Self::Access { polls: true, .. } = self { Effect::Polls } else { Effect::Writes }
    }

    #[inline]
    pub fn result_count(self) -> usize {
        match self {
            Self::Access { results, .. } => results.into(),
            Self::Meet(Meeting::Shuffle) => 1,
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn run(self, call: HelperCall) -> Result<(), LaneFault> {
        let Self::Access { site, .. } = self else {
            self.run_rare(call);
            return Ok(());
        };
        let HelperCall { mask, args, results, memory } = call;
        let fault = watching(memory, |watcher| {
            watcher.notice_progress(mask);
            let mut task = access::AccessTask { watcher, site, mask, args, results, fault: None };
            simd::dispatch(&mut task);
            task.fault
        });
        fault.map_or(Ok(()), Err)
    }

    #[inline(never)]
    fn run_rare(self, HelperCall { mask, args, results, memory }: HelperCall) {
        let wide = |row: usize, lane: usize| u64::from(args[row][lane]) | u64::from(args[row + 1][lane]) << 32;
        watching(memory, |watcher| {
            watcher.notice_progress(mask);
            let first = mask.trailing_zeros() as usize;
            match self {
                Self::Access { .. } => {}
                Self::Copy(site) => lanes_of(mask).for_each(|lane| {
                    watcher.copy(site, lane, [wide(0, lane), wide(2, lane)], args[4][lane]..args[5][lane]);
                }),
                Self::WideAtomic(site) => {
                    watcher.catch_up();
                    let addresses =
                        access::Addresses { site, space: Space::Generic, size: 16, lanes: mask, rows: args };
                    watcher.each_touch(addresses, &mut Watcher::wide_atomic);
                }
                Self::Arrive => watcher.arrive_at_object(mask, &args[0]),
                Self::Commit => watcher.block.copies.commit(watcher.memory.warp, mask),
                Self::Await(latest) => watcher.wait_for_copies(mask, latest),
                Self::Fence(site) => watcher.fence(mask, watcher.checked.site(site).traits.is_block_scoped),
                Self::Barrier(site) => watcher.arrive_at_barrier(site, mask, args),
                Self::Elsewhere(site) => watcher.arrive_elsewhere(site, mask),
                Self::Depart => watcher.depart(args[0][first], first),
                Self::Meet(meeting) => watcher.meet(meeting, mask, args, results),
                Self::Used => lanes_of(mask).for_each(|lane| watcher.report_use(lane, args[0][lane])),
                Self::Allocated => {
                    watcher.block.values.forget_allocations();
                    lanes_of(mask).for_each(|lane| watcher.forget_history(wide(0, lane), wide(2, lane)));
                }
            }
        });
    }
}
