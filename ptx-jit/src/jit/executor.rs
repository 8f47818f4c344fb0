//! Runs compiled code for the scheduler.
//!
//! A group of lanes is a frame. While every warp is one group, their frames form a ring: a warp that reaches a
//! whole-block barrier, or its end, jumps straight into the next, and one round of the ring completes the barrier.
//! Anything else returns here.

use super::Loaded;
use super::groups::{Frames, Group};
use super::lir::{At, SiteId};
use super::services::{self, Session};
use super::site::{Service, Window};
use crate::runtime::{self, BlockStorage, Context, Fault, FaultKind, Launch, Stop, Wait};
use crate::{Lanes, MARGIN, WARP_SIZE};
use std::ops::Range;

/// The start of a frame. The values that live across parks follow.
#[repr(C, align(64))]
pub struct Frame {
    /// The four bytes before this address hold the number of the site.
    pub resume: usize,
    pub next: *mut Frame,
    pub live: *mut u32,
    pub local_base: u64,
    pub mask: u32,
    pub warp: u32,
    /// Of the warp's first lane.
    pub thread_id: [u32; 3],
    pub polling_lanes: u32,
    pub polling_turns: u32,
    /// Alternates between 0 and 4 with each barrier.
    pub phase: u32,
}

/// The site of a group that has not started.
pub const NO_SITE: u32 = u32::MAX;

pub fn window_address(site: SiteId) -> At {
    At::context(size_of::<Context>() + site.0 as usize * size_of::<Window>())
}

/// What the windows and frames were set up for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Setting {
    program: u64,
    epoch: u64,
    context: u64,
    local: (u64, u32),
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    parameters: usize,
}

#[derive(Default)]
pub struct Executor {
    frames: Frames,
    /// For each warp. Empty while the block has not left its first ring.
    groups: Vec<Vec<Group>>,
    setting: Setting,
    /// The first frames are those of the warps, in a ring.
    ring_is_intact: bool,
}

impl Executor {
    pub fn prepare(&mut self, launch: &Launch, storage: &mut BlockStorage) -> Result<(), FaultKind> {
        let compiled = &launch.program.loaded().compiled;

        storage.prepare(launch, (compiled.sites.len() * size_of::<Window>()).max(compiled.scratch_size).max(MARGIN))?;
        let groups = storage.context().warps() * if compiled.is_closed { 1 } else { WARP_SIZE + 1 };
        self.ring_is_intact &= self.frames.reserve(groups + 1, compiled.frame_size)?;
        Ok(())
    }

    /// Forgets what the sites know of memory, if that may have changed.
    pub fn refresh(&mut self, launch: &Launch, context: &mut Context) {
        let loaded = launch.program.loaded();
        let setting = Setting {
            program: loaded.id,
            epoch: launch.host.epoch(),
            context: context.address,
            local: (context.local_base, context.local_size),
            block: context.block,
            dynamic_shared_bytes: context.dynamic_shared_bytes,
            parameters: launch.parameters.len(),
        };
        // Another core may have written the code.
        dynasmrt::cache_control::prepare_for_execution(&loaded.code);
        if std::mem::replace(&mut self.setting, setting) != setting {
            // SAFETY: `prepare` reserved a window for each site after the context.
            unsafe { services::windows(context).write_bytes(0, loaded.compiled.sites.len()) };
            self.ring_is_intact = false;
        }
    }

    fn make_ring(&mut self, loaded: &Loaded, context: &mut Context) {
        let gangs = context.warps() / loaded.compiled.gang_warps;
        self.groups.clear();
        self.frames.keep_first(gangs + 1);
        self.frames.get(0).resume = loaded.address(loaded.compiled.image.leave);
        for gang in 0..gangs {
            let warp = gang * loaded.compiled.gang_warps;
            *self.frames.get(gang + 1) = Frame {
                resume: loaded.address(loaded.compiled.image.start),
                next: self.frames.pointer((gang + 1) % gangs + 1),
                live: (context.address as usize + std::mem::offset_of!(Context, live) + 4 * warp) as *mut u32,
                local_base: context.local_base + (warp * WARP_SIZE) as u64 * u64::from(context.local_size),
                mask: context.lanes(warp),
                warp: warp as u32,
                thread_id: context.thread_id(warp, 0),
                polling_lanes: 0,
                polling_turns: 0,
                phase: 0,
            };
        }
        self.ring_is_intact = true;
    }

    /// Runs all of `blocks`, of a program that needs no scheduler.
    pub fn run_closed(&mut self, launch: &Launch, context: &mut Context, blocks: &mut Range<u64>) -> Result<(), Fault> {
        let gangs = context.warps() / launch.program.loaded().compiled.gang_warps;
        (context.linkage.gangs, context.linkage.laggards) = (gangs as u32, [0; 2]);
        while !blocks.is_empty() {
            let count = (blocks.end - blocks.start).min((context.grid[0] - context.block_id[0]).into());
            runtime::Executor::start(self, launch, context);
            self.enter(launch, context, 1, gangs, count as u32)?;
            blocks.start += count;
            context.next_block();
        }
        Ok(())
    }

    /// Runs from frame `first` until `running` groups have finished, which gives `None`, or until one leaves the ring.
    #[inline]
    fn enter(
        &mut self,
        launch: &Launch,
        context: &mut Context,
        first: usize,
        running: usize,
        blocks: u32,
    ) -> Result<Option<*mut Frame>, Fault> {
        let loaded = launch.program.loaded();
        context.linkage.service = services::serve as *const () as usize;
        (context.linkage.running, context.linkage.blocks) = (running as u32, blocks);
        context.linkage.first = self.frames.pointer(first) as usize;
        let address = &raw mut *context;
        let mut session = Session { launch, context: address, fault: None };

        // SAFETY: the code was compiled for this context, its scratch memory and windows, and these frames, all of
        // which `prepare` sized. It checks every other address, and calls only `serve`, with the live session.
        let last = unsafe {
            let entry: unsafe extern "C" fn(*mut Context, *mut Frame) -> *mut Frame =
                std::mem::transmute(loaded.address(loaded.compiled.image.entry));
            (*address).linkage.session = (&raw mut session) as usize;
            entry(address, self.frames.pointer(first))
        };
        match session.fault {
            Some(fault) => {
                self.ring_is_intact = false;
                Err(*fault)
            }
            None => Ok((context.linkage.running != 0).then_some(last)),
        }
    }

    fn site(&mut self, loaded: &Loaded, frame: usize) -> u32 {
        let offset = self.frames.get(frame).resume - loaded.address(0);
        u32::from_le_bytes(*loaded.code[..offset].last_chunk().expect("a site's number precedes its code"))
    }

    /// Makes a group of the lanes that stopped in `frame`, and another of those that wait there for later blocks.
    fn stopped(&mut self, loaded: &Loaded, context: &Context, warp: usize, frame: usize) -> Stop {
        let site = self.site(loaded, frame);
        let details = &loaded.compiled.sites[site as usize];
        let Service::Park { wait, splits } = details.service else { unreachable!("only parks stop") };
        let lanes = if splits { self.frames.get(frame).mask } else { context.live[warp] };
        if splits {
            self.groups[warp].extend(self.frames.split_off_waiting(&loaded.compiled, frame, site));
        }
        self.groups[warp].push(Group { frame, site, lanes, is_parked: true });
        Stop { lanes, wait, line: details.line }
    }

    /// Gives each warp in the ring its group, after that of `last` has left it.
    fn leave_ring(
        &mut self,
        loaded: &Loaded,
        context: &Context,
        ring: &[(usize, usize)],
        last: *mut Frame,
        stops: &mut Vec<(usize, Stop)>,
    ) {
        self.ring_is_intact = false;
        self.groups.resize_with(context.warps(), Vec::new);
        self.groups.iter_mut().for_each(Vec::clear);
        let mut has_run = true;
        for &(warp, frame) in ring {
            if self.frames.get(frame).resume == loaded.address(loaded.compiled.image.finished) {
                self.frames.release(frame);
            } else if has_run {
                stops.push((warp, self.stopped(loaded, context, warp, frame)));
            } else {
                let site = self.site(loaded, frame);
                self.groups[warp].push(Group { frame, site, lanes: context.live[warp], is_parked: true });
            }
            has_run &= self.frames.pointer(frame) != last;
        }
    }
}

impl runtime::Executor for Executor {
    #[inline]
    fn start(&mut self, launch: &Launch, context: &mut Context) {
        let loaded = launch.program.loaded();
        if !self.ring_is_intact {
            self.make_ring(loaded, context);
        } else if loaded.compiled.parks {
            for gang in 0..context.warps() / loaded.compiled.gang_warps {
                let frame = self.frames.get(gang + 1);
                (frame.resume, frame.mask) = (loaded.address(loaded.compiled.image.start), context.lanes(gang));
            }
        }
    }

    fn run(
        &mut self,
        launch: &Launch,
        context: &mut Context,
        warp: usize,
        ready: u32,
        results: &[Lanes],
    ) -> Result<Option<Stop>, Fault> {
        let loaded = launch.program.loaded();
        let group = self.frames.take_ready(&loaded.compiled, &mut self.groups[warp], ready);
        let result_count = match loaded.compiled.sites.get(group.site as usize).map(|site| &site.service) {
            Some(Service::Park { wait: Wait::Collective(collective, _), .. }) => collective.result_count(),
            _ => 1,
        };
        context.results.iter_mut().zip(results).take(result_count).for_each(|(to, from)| *to = *from);
        let scheduler = self.frames.pointer(0);
        let frame = self.frames.get(group.frame);
        (frame.mask, frame.next) = (if group.is_parked { group.lanes } else { 0 }, scheduler);
        if self.enter(launch, context, group.frame, 1, 1)?.is_none() {
            self.frames.release(group.frame);
            return Ok(None);
        }
        Ok(Some(self.stopped(loaded, context, warp, group.frame)))
    }

    #[inline]
    fn run_together(
        &mut self,
        launch: &Launch,
        context: &mut Context,
        stops: &mut Vec<(usize, Stop)>,
    ) -> Result<(), Fault> {
        let (loaded, warps) = (launch.program.loaded(), context.warps());
        if self.groups.is_empty() {
            match self.enter(launch, context, 1, warps, 1)? {
                None => context.live = [0; _],
                Some(last) => self.leave_ring(
                    loaded,
                    context,
                    &(0..warps).map(|warp| (warp, warp + 1)).collect::<Vec<_>>(),
                    last,
                    stops,
                ),
            }
            return Ok(());
        }
        self.groups.iter_mut().for_each(|groups| self.frames.merge_ready(&loaded.compiled, groups, u32::MAX));
        if self.groups.iter().any(|groups| groups.len() > 1 || groups.iter().any(|group| !group.is_parked)) {
            return Ok(());
        }
        let ring: Vec<_> =
            self.groups.iter().enumerate().filter_map(|(warp, groups)| Some((warp, groups.first()?.frame))).collect();
        for (index, &(warp, frame)) in ring.iter().enumerate() {
            let next = self.frames.pointer(ring[(index + 1) % ring.len()].1);
            let frame = self.frames.get(frame);
            (frame.next, frame.mask) = (next, context.live[warp]);
        }
        if let Some(last) = self.enter(launch, context, ring[0].1, ring.len(), 1)? {
            self.leave_ring(loaded, context, &ring, last, stops);
        }
        Ok(())
    }
}
