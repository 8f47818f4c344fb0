//! What an instrumented kernel's probes do as it runs.

mod access;
mod barriers;
mod clock;
mod history;
mod order;
mod races;
mod values;

use super::{Checked, Inspector};
use crate::helper::{HelperCall, simd};
use crate::ir::Effect;
use crate::runtime::{BlockMemory, LaneFault, MAX_WARPS};
use crate::{Launch, lanes_of};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::sync::Arc;

/// Most carry the number of their site. A `used` operand is the shadow of what has steered the thread of late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Probe {
    /// `(the access's operands, used, shadows of what it stores)`. It makes a strong access itself and gives its
    /// results, so that accesses are recorded in their true order. Then come the shadows of what is loaded.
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
    Fence(u32),
    /// `(barrier number, thread count)`.
    Barrier(u32),
    /// A collective, before another: `(member mask, site)`, and for a shuffle `(source lane, shadow)` and its shadow.
    Meet(Meeting),
    /// `(used)`.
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
    /// The accesses of the run in progress, and how many of its blocks have ended.
    run: Mutex<(Option<Arc<races::GlobalHistory>>, u64)>,
}

impl Watch {
    pub fn new(inspector: Option<&'static dyn Inspector>) -> Self {
        Self { inspector, run: Mutex::default() }
    }
}

/// The checker's state for one resident block.
pub struct Block {
    order: order::Order,
    histories: races::Histories,
    barriers: Vec<barriers::Barrier>,
    /// For each warp, the lanes that have come to a barrier which is not known to have let them go.
    waiting: [u32; MAX_WARPS],
    /// For each thread, the site of its latest write to shared or global memory.
    last_writes: Vec<u32>,
    values: values::Values,
}

thread_local!(static RUNNING: RefCell<Option<Box<Block>>> = const { RefCell::new(None) });

impl Block {
    /// `None` if the kernel has no probes.
    pub fn begin(launch: &Launch, index: u64) -> Option<Box<Self>> {
        launch.program.info().instruments.checked.as_deref().filter(|checked| checked.tools.has_probes())?;
        let order = order::Order::new(launch, index);
        Some(Box::new(Self {
            histories: races::Histories::new(launch.watch.run.lock().0.get_or_insert_default().clone()),
            barriers: Vec::new(),
            waiting: [0; _],
            last_writes: vec![0; 1 << order.block_bits],
            values: Default::default(),
            order,
        }))
    }

    pub fn end(self: Box<Self>, launch: &Launch) {
        let mut run = launch.watch.run.lock();
        run.1 += 1;
        if run.1 == launch.grid.map(u64::from).iter().product() {
            *run = (None, 0);
        }
    }

    /// Lets the probes on this thread reach the block while `work` runs it.
    pub fn lend<T>(block: &mut Option<Box<Self>>, work: impl FnOnce() -> T) -> T {
        RUNNING.set(block.take());
        let result = work();
        *block = RUNNING.take();
        result
    }
}

/// One warp of a block, at a probe.
struct Watcher<'a, 'b> {
    block: &'a mut Block,
    checked: &'b Checked,
    memory: &'a mut BlockMemory<'b>,
}

#[inline]
fn watching<T: Default>(memory: &mut BlockMemory, work: impl FnOnce(&mut Watcher) -> T) -> T {
    let Some(checked) = memory.launch.program.info().instruments.checked.as_deref() else { return T::default() };
    RUNNING.with_borrow_mut(|block| {
        block.as_mut().map_or_else(T::default, |block| work(&mut Watcher { block, checked, memory }))
    })
}

/// Says that a helper makes use of what is at this generic address in the lane's local memory.
pub fn note_local_use(memory: &mut BlockMemory, lane: usize, address: u64) {
    watching(memory, |watcher| watcher.report_use(lane, watcher.block.values.local_mark(address)));
}

impl Probe {
    pub fn effect(self) -> Effect {
        if let Self::Access { polls: true, .. } = self { Effect::Polls } else { Effect::Writes }
    }

    pub fn result_count(self) -> usize {
        match self {
            Self::Access { results, .. } => results.into(),
            Self::Meet(Meeting::Shuffle) => 1,
            _ => 0,
        }
    }

    pub fn run(self, HelperCall { mask, args, results, memory }: HelperCall) -> Result<(), LaneFault> {
        let wide = |row: usize, lane: usize| u64::from(args[row][lane]) | u64::from(args[row + 1][lane]) << 32;
        let fault = watching(memory, |watcher| {
            watcher.notice_departures(mask);
            let warp = watcher.memory.warp;
            match self {
                Self::Access { site, .. } => {
                    let mut fault = None;
                    simd::dispatch(access::AccessTask { watcher, site, mask, args, results, fault: &mut fault });
                    return fault;
                }
                Self::Copy(site) => lanes_of(mask).for_each(|lane| {
                    watcher.copy(site, lane, [wide(0, lane), wide(2, lane)], args[4][lane]..args[5][lane]);
                }),
                Self::WideAtomic(site) => {
                    lanes_of(mask).for_each(|lane| watcher.wide_atomic(site, lane, wide(0, lane)))
                }
                Self::Arrive => watcher.arrive_at_object(mask, &args[0]),
                Self::Fence(site) => {
                    watcher.block.order.fence(warp, mask, watcher.checked.site(site).traits.is_block_scoped)
                }
                Self::Barrier(site) => watcher.arrive_at_barrier(site, mask, args),
                Self::Meet(meeting) => watcher.meet(meeting, mask, args, results),
                Self::Used => watcher.report_uses(mask, &args[0]),
                Self::Allocated => lanes_of(mask).for_each(|lane| watcher.forget_history(wide(0, lane), wide(2, lane))),
            }
            None
        });
        fault.map_or(Ok(()), Err)
    }
}
