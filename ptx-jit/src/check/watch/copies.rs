//! Asynchronous copies to shared memory. They are made at once here, but on a GPU at any time until their wait.

use super::Watcher;
use super::rows::{ZEROS, assign, below, map};
use super::touch::{Area, Touch};
use crate::check::sites::describe_access;
use crate::check::{Board, CheckKind};
use crate::helper::simd::Portable;
use crate::{Lanes, WARP_SIZE, lanes_of};

const WORD: u64 = 4;

struct Transfer {
    site: u32,
    lanes: u32,
    size: u32,
    addresses: Lanes,
    values: Lanes,
    /// How many groups each lane had committed before.
    groups: Lanes,
}

#[derive(Default)]
struct Warp {
    committed: Lanes,
    under_way: Vec<Transfer>,
}

#[derive(Default)]
pub struct Copies {
    warps: Vec<Warp>,
    /// For each word, the site and the thread of a copy to it that nobody has waited for. Site 0 is for none.
    targets: Vec<(u32, u32)>,
}

fn words(touch: &Touch, lane: usize) -> std::ops::Range<usize> {
    (touch.address(lane) / WORD) as usize..touch.bytes(lane).end.div_ceil(WORD) as usize
}

impl Copies {
    pub fn clear(&mut self) {
        self.warps.clear();
        self.targets.clear();
    }

    fn warp(&mut self, warp: usize) -> &mut Warp {
        self.warps.resize_with(self.warps.len().max(warp + 1), Warp::default);
        &mut self.warps[warp]
    }

    pub fn commit(&mut self, warp: usize, lanes: u32) {
        let committed = &mut self.warp(warp).committed;
        assign(Portable, committed, lanes, &map(committed, |count| count + 1));
    }
}

impl Watcher<'_, '_> {
    #[inline(never)]
    pub(super) fn start_copy(&mut self, touch: Touch, values: &Lanes) {
        let (copies, warp, Touch { site, lanes, size, .. }) = (&mut self.block.copies, self.memory.warp, touch);
        copies.targets.resize(self.memory.shared().len() / WORD as usize, (0, 0));
        for lane in lanes_of(lanes) {
            copies.targets[words(&touch, lane)].fill((site, (warp * WARP_SIZE + lane) as u32));
        }
        let Warp { committed, under_way } = copies.warp(warp);
        under_way.push(Transfer { site, lanes, size, addresses: *touch.low, values: *values, groups: *committed });
        self.memory.board().wanted |= Board::COPYING;
    }

    /// Waits for all copies, or for all but those of the `latest` groups. Others may read them after a barrier.
    pub(super) fn wait_for_copies(&mut self, lanes: u32, latest: Option<u32>) {
        let warp = self.memory.warp;
        let Warp { committed, mut under_way } = std::mem::take(self.block.copies.warp(warp));
        let ended = map(&committed, |count| latest.map_or(u32::MAX, |latest| count.saturating_sub(latest)));
        under_way.retain_mut(|copy| {
            let (site, size, lanes) =
                (copy.site, copy.size, lanes & copy.lanes & below(Portable, &copy.groups, &ended));
            let touch = Touch { site, area: Area::Shared, lanes, size, low: &copy.addresses, high: ZEROS };
            lanes_of(lanes).for_each(|lane| self.block.copies.targets[words(&touch, lane)].fill((0, 0)));
            if lanes != 0 {
                self.visit(Portable, touch, Some(&copy.values));
            }
            copy.lanes &= !lanes;
            copy.lanes != 0
        });
        *self.block.copies.warp(warp) = Warp { committed, under_way };
        if self.block.copies.warps.iter().all(|warp| warp.under_way.is_empty()) {
            self.memory.board().wanted &= !Board::COPYING;
        }
    }

    #[inline(never)]
    pub(super) fn check_for_copies(&mut self, touch: Touch) {
        let (checked, memory) = (self.checked, &*self.memory);
        let (targets, count) = (&self.block.copies.targets, touch.size.div_ceil(WORD as u32));
        let sites = |word: u32| {
            lanes_of(touch.lanes).map(move |lane| targets[(touch.low[lane] / WORD as u32 + word) as usize].0)
        };
        if (0..count).all(|word| sites(word).fold(0, |all, site| all | site) == 0) {
            return;
        }
        for lane in lanes_of(touch.lanes) {
            let targets = &targets[words(&touch, lane)];
            let Some(&(site, thread)) = targets.iter().find(|(site, _)| *site != 0) else { continue };
            let problem = "race in shared memory, with an asynchronous copy that has not been waited for";
            checked.report(memory, lane, (CheckKind::Race, problem, [touch.site, site]), || {
                let (action, own) = (describe_access(checked.site(touch.site).op), memory.warp * WARP_SIZE + lane);
                let events = [(action, touch.site, own), ("unfinished copy".into(), site, thread as usize)];
                let events = events.map(|(action, site, thread)| checked.event(memory, action, site, thread));
                (events.into(), checked.shared_subject(memory.launch, touch.address(lane)))
            });
        }
    }
}
