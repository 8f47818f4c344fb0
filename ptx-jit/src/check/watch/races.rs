//! Finds conflicting accesses that nothing orders, and passes order on through atomics.

use super::Watcher;
use super::access::{Area, Run};
use super::clock::Clock;
use super::history::{Class, PAGE_BYTES, Page, Record, Visit};
use super::order::Order;
use crate::check::sites::describe_access;
use crate::check::{CheckKind, Checked, Event, Subject};
use crate::ir::{Op, Space};
use crate::runtime::{BlockMemory, block_id};
use crate::{Lanes, WARP_SIZE, lanes_of};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

type SharedPage = Arc<Mutex<Page>>;

/// The pages of global memory that one run of a launch has touched, by number.
#[derive(Default)]
pub struct GlobalHistory(Mutex<FxHashMap<u64, SharedPage>>);

pub struct Histories {
    shared: Vec<Page>,
    global: Arc<GlobalHistory>,
    /// Those of the global pages that this block has touched.
    touched: FxHashMap<u64, SharedPage>,
    /// What this block's atomic writes to each address have passed on to itself.
    signals: FxHashMap<u64, Clock>,
}

impl Histories {
    pub fn new(global: Arc<GlobalHistory>) -> Self {
        Self { shared: Vec::new(), global, touched: FxHashMap::default(), signals: FxHashMap::default() }
    }

    #[inline(always)]
    fn shared_page(&mut self, address: u64) -> &mut Page {
        let number = address as usize / PAGE_BYTES;
        if number >= self.shared.len() {
            self.shared.resize_with(number + 1, Page::default);
        }
        &mut self.shared[number]
    }

    #[inline(always)]
    fn global_page(&mut self, address: u64) -> &SharedPage {
        let number = address / PAGE_BYTES as u64;
        self.touched.entry(number).or_insert_with(|| self.global.0.lock().entry(number).or_default().clone())
    }
}

/// A warp's view of what a page's history means.
struct Judge<'a, 'b> {
    checked: &'a Checked,
    memory: &'a BlockMemory<'b>,
    order: &'a Order,
}

impl Judge<'_, '_> {
    #[inline(always)]
    fn visit(&self, page: &mut Page, site: u32, class: Class, run: &Run, values: &Lanes) {
        let (start, warp) = (run.address as usize % PAGE_BYTES, self.memory.warp);
        let first_thread = self.order.first_thread + (warp * WARP_SIZE + run.lanes.start) as u32;
        let visit = Visit {
            class,
            site,
            now: self.order.now(warp),
            first_thread,
            last_thread: first_thread + if run.step == 0 { run.lanes.len() as u32 - 1 } else { 0 },
            bytes: start..start + (run.bytes().end - run.address) as usize,
            size_bits: run.size.ilog2(),
            values,
            minds_scopes: self.checked.has_block_scope && run.area == Area::Global,
        };
        let mut last_reported = None;
        page.visit(&visit, &mut |thread, byte, other_class, other| {
            let address = run.address + (byte - start) as u64;
            if last_reported != Some(thread) && self.judge(&visit, thread, (run.area, address), other_class, other) {
                last_reported = Some(thread);
            }
        });
    }

    /// Reports the pair if it is a race, and says so.
    #[inline(never)]
    fn judge(
        &self,
        visit: &Visit,
        thread: u32,
        (area, address): (Area, u64),
        other_class: Class,
        other: Record,
    ) -> bool {
        let Self { checked, memory, order } = *self;
        let (distance, own) = (thread ^ other.thread, (thread - order.first_thread) as usize);
        let (across_blocks, sites) = (distance >> order.block_bits != 0, [visit.site, other.site]);
        let both_strong = visit.class.is_strong() && other_class.is_strong();
        let is_out_of_scope = across_blocks && sites.iter().any(|&site| checked.site(site).traits.is_block_scoped);
        let has_finished = !other_class.writes() && order.has_met(own, other.thread, other.time);
        if both_strong && !is_out_of_scope || has_finished || order.knows(own, other.thread, other.time) {
            return false;
        }
        let problem = match area {
            _ if both_strong => "race between blocks, on an atomic whose scope is one block",
            Area::Shared if distance < WARP_SIZE as u32 => "race in shared memory, inside a warp",
            Area::Shared => "race in shared memory, between warps",
            _ if across_blocks => "race in global memory, between blocks",
            _ if distance < WARP_SIZE as u32 => "race in global memory, inside a warp",
            _ => "race in global memory, between warps",
        };
        let sort = (CheckKind::Race, problem, [sites[0].min(sites[1]), sites[0].max(sites[1])]);
        checked.report(memory, own % WARP_SIZE, sort, || {
            let event = |site, thread| checked.event(memory, describe_access(checked.site(site).op), site, thread);
            let earlier = event(other.site, other.thread as usize % (1 << order.block_bits));
            let block = block_id(memory.launch.grid, (other.thread >> order.block_bits).into());
            let earlier = Event { action: format!("conflicting {}", earlier.action), block, ..earlier };
            let subject = if area == Area::Shared {
                checked.shared_subject(memory.launch, address)
            } else {
                Subject::Global(address)
            };
            (vec![event(visit.site, own), earlier], subject)
        });
        true
    }
}

impl Watcher<'_, '_> {
    /// Checks and records plain accesses.
    #[inline(always)]
    pub(super) fn visit(&mut self, site: u32, class: Class, run: &Run, values: &Lanes) {
        let mut guard;
        let page = if run.area == Area::Shared {
            self.block.histories.shared_page(run.address)
        } else {
            guard = self.block.histories.global_page(run.address).lock();
            &mut *guard
        };
        Judge { checked: self.checked, memory: self.memory, order: &self.block.order }
            .visit(page, site, class, run, values);
    }

    /// Runs `work` with no other block between it and the page's history.
    #[inline(always)]
    fn with_page<T>(&mut self, run: &Run, work: impl FnOnce(&mut Self, &mut Page) -> T) -> T {
        if run.area == Area::Global {
            let page = self.block.histories.global_page(run.address).clone();
            return work(self, &mut page.lock());
        }
        self.block.histories.shared_page(run.address);
        let mut pages = std::mem::take(&mut self.block.histories.shared);
        let result = work(self, &mut pages[run.address as usize / PAGE_BYTES]);
        self.block.histories.shared = pages;
        result
    }

    /// Any strong read acquires, whether or not a fence follows it: the programming guide's own examples have none.
    fn acquire(&mut self, page: &Page, run: &Run) {
        let (block, thread) = (&mut *self.block, self.memory.warp * WARP_SIZE + run.lanes.start);
        for clock in
            [&page.signals, &block.histories.signals].into_iter().filter_map(|signals| signals.get(&run.address))
        {
            block.order.acquire(thread, clock);
        }
    }

    fn release(&mut self, page: &mut Page, run: &Run, is_block_scoped: bool) {
        for fenced in self.block.order.fenced(self.memory.warp * WARP_SIZE + run.lanes.start) {
            self.block.histories.signals.entry(run.address).or_default().include(&fenced.for_block);
            if run.area == Area::Global && !is_block_scoped {
                page.signals.entry(run.address).or_default().include(&fenced.for_device);
            }
        }
    }

    /// One lane's atomic or volatile access, which `perform` makes.
    #[inline(always)]
    pub(super) fn strong_access<T>(&mut self, site: u32, run: Option<&Run>, perform: impl FnOnce(&mut Self) -> T) -> T {
        let Some(run) = run.filter(|run| self.checked.tools.race && run.area != Area::Local) else {
            return perform(self);
        };
        let about = self.checked.site(site);
        self.with_page(run, |watcher, page| {
            let result = perform(watcher);
            let class = if let Op::Load(_) = about.op { Class::StrongRead } else { Class::StrongWrite };
            if about.observes {
                watcher.acquire(page, run);
                // The thread has seen what the strong writes so far have left, so it comes after them.
                let start = run.address as usize % PAGE_BYTES;
                if !watcher.checked.has_block_scope {
                    page.forget(&[Class::StrongWrite], start..start + run.size as usize);
                }
            }
            let Self { checked, memory, block } = watcher;
            Judge { checked, memory, order: &block.order }.visit(page, site, class, run, &[0; _]);
            if class == Class::StrongWrite {
                watcher.release(page, run, about.traits.is_block_scoped);
            }
            result
        })
    }

    pub(super) fn wide_atomic(&mut self, site: u32, lane: usize, address: u64) {
        let (Some(run), traits) = (self.place(lane, Space::Generic, address, 16), self.checked.site(site).traits)
        else {
            return;
        };
        self.mark_written(&run);
        if self.checked.tools.race && run.area != Area::Local {
            if traits.releases {
                self.block.order.fence(self.memory.warp, 1 << lane, traits.is_block_scoped);
            }
            self.with_page(&run, |watcher, page| {
                watcher.acquire(page, &run);
                watcher.release(page, &run, traits.is_block_scoped);
            });
        }
    }

    /// An arrival at an `mbarrier` releases to the block.
    pub(super) fn arrive_at_object(&mut self, mask: u32, addresses: &Lanes) {
        self.block.order.fence(self.memory.warp, mask, true);
        for lane in lanes_of(mask) {
            if let Some(run) = self.place(lane, Space::Shared, addresses[lane].into(), 8) {
                self.with_page(&run, |watcher, page| watcher.release(page, &run, true));
            }
        }
    }

    /// The heap may hand out what another thread has just freed.
    pub(super) fn forget_history(&mut self, mut address: u64, size: u64) {
        let end = if address == 0 { 0 } else { address + size };
        while address < end {
            let start = address as usize % PAGE_BYTES;
            let length = (PAGE_BYTES - start).min((end - address) as usize);
            self.block.histories.global_page(address).lock().forget(&Class::ALL, start..start + length);
            address += length as u64;
        }
    }
}
