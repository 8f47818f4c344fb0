//! Finds conflicting accesses that nothing orders, and passes order on through atomics.

use super::Watcher;
use super::clock::Clock;
use super::history::{Class, PAGE_BYTES, Page, Record, Suspect, Visit};
use super::interval::Interval;
use super::order::Order;
use super::pages::PageFinder;
use super::rows::ZEROS;
use super::touch::{Area, Run, Touch};
use crate::check::sites::describe_access;
use crate::check::{CheckKind, Checked, Event, Subject};
use crate::helper::simd::{self, Portable, Simd};
use crate::ir::Op;
use crate::runtime::{BlockMemory, block_id};
use crate::{Lanes, WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct Histories {
    /// They begin anew at each barrier of the whole block.
    shared: Vec<Page>,
    /// Some access is in them. Until then, accesses only go into `interval`.
    uses_shared: bool,
    interval: Interval,
    pub global: PageFinder,
    /// What this block's atomic writes to each address have passed on to itself.
    signals: FxHashMap<u64, Clock>,
}

impl Histories {
    pub fn begin_block(&mut self) {
        self.signals.clear();
        self.begin_interval();
    }

    fn begin_interval(&mut self) {
        self.interval.clear();
        if std::mem::take(&mut self.uses_shared) {
            self.shared.iter_mut().for_each(Page::clear);
        }
    }

    #[inline(always)]
    fn shared_page(&mut self, address: u64) -> &mut Page {
        let number = address as usize / PAGE_BYTES;
        if number >= self.shared.len() {
            self.shared.resize_with(number + 1, Page::default);
        }
        self.uses_shared = true;
        &mut self.shared[number]
    }
}

/// Tells what a page's history means for one instruction of one warp.
struct Judge<'a, 'b> {
    checked: &'a Checked,
    memory: &'a BlockMemory<'b>,
    order: &'a Order,
    area: Area,
    visit: Visit<'a>,
    last_reported: Option<u32>,
    /// No access so far has had a suspect.
    is_harmless: bool,
}

impl<'a, 'b> Judge<'a, 'b> {
    #[inline(always)]
    fn new(
        (checked, memory, order): (&'a Checked, &'a BlockMemory<'b>, &'a Order),
        warp: usize,
        touch: &Touch,
        class: Class,
        values: Option<&'a Lanes>,
    ) -> Self {
        let visit = Visit {
            class,
            site: touch.site,
            now: order.now(warp),
            first_thread: order.first_thread + (warp * WARP_SIZE) as u32,
            size_bits: touch.size.ilog2(),
            values,
            may_order_blocks: checked.atomics_matter || checked.has_flags,
            minds_scopes: checked.has_block_scope && touch.area == Area::Global,
        };
        Self { checked, memory, order, area: touch.area, visit, last_reported: None, is_harmless: true }
    }

    #[inline(always)]
    fn visit(&mut self, simd: impl Simd, page: &mut Page, run: &mut Run) {
        let (start, mut last_reported) = (run.address / PAGE_BYTES as u64 * PAGE_BYTES as u64, self.last_reported);
        let mut is_harmless = self.is_harmless;
        page.visit(simd, &self.visit, run, &mut |suspect| {
            is_harmless = false;
            if last_reported != Some(suspect.thread) && self.judge(start, &suspect) {
                last_reported = Some(suspect.thread);
            }
        });
        (self.last_reported, self.is_harmless) = (last_reported, is_harmless);
    }

    /// Reports the pair if it is a race, and says so.
    #[inline(never)]
    fn judge(&self, page_start: u64, suspect: &Suspect) -> bool {
        let (other, own) = (suspect.other, (self.visit.site, self.visit.class));
        let [own_read, other_read] = [own.0, other.site].map(|site| self.checked.site(site).absorbed_read);
        let other_stores = other.class == Class::Write || matches!(self.checked.site(other.site).op, Op::Store(_));
        // Plain writes of the same value may come in any order.
        let is_same_write = suspect.has_same_value && other_stores && !other.class.is_strong();
        let pairs = [
            (own_read != 0 && other.class.writes()).then_some([(own_read, Class::Read), (other.site, other.class)]),
            (other_read != 0 && own.1.writes()).then_some([own, (other_read, Class::Read)]),
            (!is_same_write).then_some([own, (other.site, other.class)]),
        ];
        let races = pairs.into_iter().flatten().filter(|&[own, (site, class)]| {
            self.judge_pair(own, suspect.thread, page_start + suspect.byte as u64, Record { site, class, ..other })
        });
        races.count() != 0
    }

    fn judge_pair(&self, (site, class): (u32, Class), thread: u32, address: u64, other: Record) -> bool {
        let &Self { checked, memory, order, area, .. } = self;
        let (distance, own) = (thread ^ other.thread, (thread - order.first_thread) as usize);
        let (across_blocks, sites) = (distance >> order.block_bits != 0, [site, other.site]);
        let both_strong = class.is_strong() && other.class.is_strong();
        let is_out_of_scope = across_blocks && sites.iter().any(|&site| checked.site(site).traits.is_block_scoped);
        let has_finished = !other.class.writes() && order.has_finished(own, other.thread, other.time);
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
            (vec![event(site, own), earlier], subject)
        });
        true
    }
}

/// Checks and records plain accesses, in code for the CPU's widest vectors.
struct Hearing<'a, 'b, 'c> {
    judge: &'a mut Judge<'b, 'c>,
    histories: &'a mut Histories,
    touch: &'a Touch<'a>,
}

impl simd::Task for &mut Hearing<'_, '_, '_> {
    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let mut touch = *self.touch;
        while let Some(mut run) = touch.take_run(simd, self.judge.visit.values.unwrap_or(ZEROS)) {
            while run.lanes != 0 {
                let mut guard;
                let page = if self.touch.area == Area::Shared {
                    self.histories.shared_page(run.address)
                } else {
                    guard = self.histories.global.chunk(run.address).page(run.address);
                    &mut *guard
                };
                self.judge.visit(simd, page, &mut run);
            }
        }
    }
}

impl Watcher<'_, '_> {
    /// Checks and records plain accesses, now or at the next barrier. A write has a hash of each lane's `values`.
    #[inline(always)]
    pub(super) fn visit(&mut self, simd: impl Simd, touch: Touch, values: Option<&Lanes>) {
        let histories = &mut self.block.histories;
        // The debugger stops at a finding's line.
        if touch.area != Area::Shared || histories.uses_shared || self.checked.tools.debug {
            self.hear(self.memory.warp, touch, values);
        } else {
            histories.interval.add(simd, self.memory.warp, &touch, values);
            if histories.interval.is_full() {
                self.catch_up();
            }
        }
    }

    #[inline(always)]
    fn hear(&mut self, warp: usize, touch: Touch, values: Option<&Lanes>) -> bool {
        self.hear_as(if values.is_some() { Class::Write } else { Class::Read }, warp, touch, values)
    }

    #[inline(always)]
    pub(super) fn hear_as(&mut self, class: Class, warp: usize, touch: Touch, values: Option<&Lanes>) -> bool {
        let judge = &mut Judge::new((self.checked, self.memory, &self.block.order), warp, &touch, class, values);
        simd::dispatch(&mut Hearing { judge, histories: &mut self.block.histories, touch: &touch });
        judge.is_harmless
    }

    /// Judges the accesses that were put off. It comes before anything that changes their order.
    pub(super) fn catch_up(&mut self) {
        if !self.block.histories.interval.is_empty() {
            let mut interval = std::mem::take(&mut self.block.histories.interval);
            interval.replay(|warp, touch, values| self.hear(warp, touch, values));
            self.block.histories.interval = interval;
        }
    }

    /// At a barrier of the whole block, or at its end.
    pub(super) fn end_interval(&mut self) {
        if !self.block.histories.interval.is_empty() {
            let mut interval = std::mem::take(&mut self.block.histories.interval);
            interval.conclude(|warp, touch, values| self.hear(warp, touch, values));
            self.block.histories.interval = interval;
        }
        self.block.histories.begin_interval();
    }

    /// Runs `work` with no other block between it and the history of the page at `address`.
    #[inline(always)]
    fn with_page<T>(&mut self, area: Area, address: u64, work: impl FnOnce(&mut Self, &mut Page) -> T) -> T {
        let (mut chunk, mut pages) = (None, Vec::new());
        let mut guard = None;
        let page = if area == Area::Global {
            &mut **guard.insert(chunk.insert(self.block.histories.global.chunk(address).clone()).page(address))
        } else {
            self.block.histories.shared_page(address);
            pages = std::mem::take(&mut self.block.histories.shared);
            &mut pages[address as usize / PAGE_BYTES]
        };
        let result = work(self, page);
        drop(guard);
        if area != Area::Global {
            self.block.histories.shared = pages;
        }
        result
    }

    pub(super) fn fence(&mut self, lanes: u32, is_block_scoped: bool) {
        self.catch_up();
        self.block.order.fence(self.memory.warp, lanes, is_block_scoped);
    }

    /// Any strong read acquires, whether or not a fence follows it: the programming guide's own examples have none.
    fn acquire(&mut self, page: &Page, lane: usize, address: u64) {
        let (block, thread) = (&mut *self.block, self.memory.warp * WARP_SIZE + lane);
        let for_device = page.signals.get(&address).map(|signal| &signal.order);
        for clock in
            for_device.into_iter().chain(block.histories.signals.get(&address)).filter(|clock| !clock.is_empty())
        {
            block.order.acquire(thread, clock);
        }
    }

    /// A flag that is stored and loaded, with no fence, still tells which reads are over.
    fn pass_on_reads(&mut self, page: &mut Page, op: Op, address: u64) {
        let (order, warp) = (&mut self.block.order, self.memory.warp);
        match op {
            Op::Store(_) => {
                page.signals.entry(address).or_default().finished_reads.include(&order.finished_reads(warp))
            }
            Op::Load(_) => page.signals.get(&address).into_iter().for_each(|signal| {
                order.hear_of_reads(warp, &signal.finished_reads);
            }),
            _ => {}
        }
    }

    fn release(&mut self, page: &mut Page, lane: usize, address: u64, reaches_device: bool) {
        for fenced in self.block.order.fenced(self.memory.warp * WARP_SIZE + lane) {
            self.block.histories.signals.entry(address).or_default().include(&fenced.for_block);
            if reaches_device {
                page.signals.entry(address).or_default().order.include(&fenced.for_device);
            }
        }
    }

    /// Strong accesses that pass no order on. If they observe others, they are loads of shared memory.
    pub(super) fn hear_strong(&mut self, touch: Touch) {
        let about = self.checked.site(touch.site);
        for Range { start, end } in lanes_of(touch.lanes).filter(|_| about.observes).map(|lane| touch.bytes(lane)) {
            let bytes = start as usize % PAGE_BYTES..start as usize % PAGE_BYTES + (end - start) as usize;
            self.block.histories.shared_page(start).forget(&[Class::StrongWrite], bytes);
        }
        let class = if let Op::Load(_) = about.op { Class::StrongRead } else { Class::StrongWrite };
        self.hear_as(class, self.memory.warp, touch, None);
    }

    /// One lane's atomic or volatile access, which `perform` makes.
    pub(super) fn strong_access<T>(&mut self, touch: Touch, lane: usize, perform: impl FnOnce(&mut Self) -> T) -> T {
        let (about, address) = (self.checked.site(touch.site), touch.address(lane));
        self.with_page(touch.area, address, |watcher, page| {
            let result = perform(watcher);
            let class = if let Op::Load(_) = about.op { Class::StrongRead } else { Class::StrongWrite };
            if about.observes {
                watcher.acquire(page, lane, address);
                // The thread has seen what the strong writes so far have left, so it comes after them.
                let start = address as usize % PAGE_BYTES;
                if !watcher.checked.has_block_scope {
                    page.forget(&[Class::StrongWrite], start..start + touch.size as usize);
                }
            }
            if watcher.checked.has_flags && touch.area == Area::Global {
                watcher.pass_on_reads(page, about.op, address);
            }
            let Self { checked, memory, block } = watcher;
            Judge::new((checked, memory, &block.order), memory.warp, &touch, class, None).visit(
                Portable,
                page,
                &mut Run { address, lanes: 1 << lane, step: 0 },
            );
            if class == Class::StrongWrite {
                watcher.release(page, lane, address, touch.area == Area::Global && !about.traits.is_block_scoped);
            }
            result
        })
    }

    pub(super) fn wide_atomic(&mut self, touch: Touch) {
        let traits = self.checked.site(touch.site).traits;
        self.mark_written(touch);
        if self.checked.tools.race && touch.area != Area::Local {
            if traits.releases {
                self.fence(touch.lanes, traits.is_block_scoped);
            }
            for (lane, address) in lanes_of(touch.lanes).map(|lane| (lane, touch.address(lane))) {
                self.with_page(touch.area, address, |watcher, page| {
                    watcher.acquire(page, lane, address);
                    watcher.release(page, lane, address, touch.area == Area::Global && !traits.is_block_scoped);
                });
            }
        }
    }

    /// An arrival at an `mbarrier` releases to the block.
    pub(super) fn arrive_at_object(&mut self, mask: u32, addresses: &Lanes) {
        self.fence(mask, true);
        lanes_of(mask).for_each(|lane| self.release(&mut Page::default(), lane, addresses[lane].into(), false));
    }

    /// The heap may hand out what another thread has just freed.
    pub(super) fn forget_history(&mut self, mut address: u64, size: u64) {
        let end = if address == 0 { 0 } else { address + size };
        while address < end {
            let start = address as usize % PAGE_BYTES;
            let length = (PAGE_BYTES - start).min((end - address) as usize);
            self.block.histories.global.chunk(address).page(address).forget(&Class::ALL, start..start + length);
            address += length as u64;
        }
    }
}
