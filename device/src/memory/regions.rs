//! Which devices may touch which addresses: what running kernels check their accesses against.

use parking_lot::RwLock;
use ptx_jit::Region;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// Sets of devices, one bit for each ordinal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub read: u32,
    pub write: u32,
    /// Contexts with peer access to this device may read and write too.
    pub peers_of: u32,
}

impl Access {
    pub const ALL: Self = Self { read: !0, write: !0, peers_of: 0 };

    pub fn owned_by(device: usize) -> Self {
        Self { read: 1 << device, write: 1 << device, peers_of: 1 << device }
    }
}

/// Disjoint runs of addresses. Neighbours with equal access are merged.
#[derive(Default)]
pub struct Regions {
    runs: RwLock<BTreeMap<u64, (u64, Access)>>,
    epoch: crossbeam::utils::CachePadded<AtomicU64>,
    /// Differs after any change to the runs, and from that of any other set of regions.
    version: crossbeam::utils::CachePadded<AtomicU64>,
}

impl Regions {
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn invalidate(&self) {
        self.epoch.fetch_add(1, Ordering::Release);
    }

    pub fn run_at(&self, address: u64) -> Option<(Range<u64>, Access)> {
        // Kernels can ask once for each warp, and a lock's cache line would bounce between their threads.
        thread_local!(static LATEST: Cell<Option<(u64, [u64; 2], Access)>> = const { Cell::new(None) });
        let version = self.version.load(Ordering::Acquire);
        let known = LATEST.get().filter(|&(seen, [start, end], _)| seen == version && (start..end).contains(&address));
        let (_, [start, end], access) = known.or_else(|| {
            let (&start, &(end, access)) = self.runs.read().range(..=address).next_back()?;
            LATEST.set(Some((version, [start, end], access)));
            LATEST.get().filter(|_| address < end)
        })?;
        Some((start..end, access))
    }

    pub fn find(&self, address: u64, device: usize, peers: u32) -> Option<Region> {
        let (Range { start, end }, access) = self.run_at(address)?;
        let allows = |devices: u32| devices >> device & 1 != 0 || access.peers_of & peers != 0;
        allows(access.read).then(|| Region { start, end, writable: allows(access.write) })
    }

    /// Replaces the access to `range`. `None` removes it.
    pub fn set(&self, Range { mut start, mut end }: Range<u64>, access: Option<Access>) {
        let mut runs = self.runs.write();
        let mut changed = false;
        while let Some((&first, &(last, old))) = runs.range(..end).next_back().filter(|(_, run)| run.0 > start) {
            changed |= access != Some(old);
            runs.remove(&first);
            runs.extend((first < start).then_some((first, (start, old))));
            runs.extend((last > end).then_some((end, (last, old))));
        }
        if let Some(access) = access {
            if let Some(&(last, _)) = runs.get(&end).filter(|run| run.1 == access) {
                runs.remove(&end);
                end = last;
            }
            if let Some((&first, _)) = runs.range(..start).next_back().filter(|(_, run)| **run == (start, access)) {
                start = first;
            }
            runs.insert(start, (end, access));
        }
        self.version.store(crate::new_id(), Ordering::Release);
        if changed {
            self.invalidate();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_neighbours_and_changes_epoch_only_when_access_is_lost() {
        let regions = Regions::default();
        let span = |address, device, peers| regions.find(address, device, peers).map(|found| found.start..found.end);
        [10..20, 30..40, 20..30].into_iter().for_each(|range| regions.set(range, Some(Access::owned_by(0))));
        assert_eq!((span(25, 0, 0), span(25, 1, 0), span(25, 1, 1)), (Some(10..40), None, Some(10..40)));
        assert_eq!(regions.epoch(), 0);
        regions.set(15..35, None);
        assert_eq!((span(14, 0, 0), span(15, 0, 0), span(35, 0, 0)), (Some(10..15), None, Some(35..40)));
        assert_eq!(regions.epoch(), 1);
    }
}
