//! One reserved range that allocations with the same access are carved from.

use super::pages::{self, GRANULE, Reservation};
use super::ranges::FreeRanges;
use super::regions::{Access, Regions};
use crate::{Error, Result};
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;

/// Unused granules keep their pages up to this many, so that allocating and freeing in a loop causes no page faults.
const MAX_IDLE_GRANULES: usize = 512;

pub struct Zone {
    pub reservation: Reservation,
    access: Access,
    free: FreeRanges,
    /// For each granule that has ever been used, how many allocations touch it.
    users: Vec<u32>,
    idle: BTreeSet<usize>,
    max_idle: usize,
    /// Mirrors the reservation, and holds the granules that other processes can open.
    file: Option<File>,
    shared: BTreeSet<usize>,
}

impl Zone {
    /// The reservation is much larger than `capacity`, so that fragmentation never makes an allocation fail.
    pub fn new(capacity: u64, access: Access) -> Result<Self> {
        let is_limited = crate::host::address_space() != u64::MAX;
        let reservation = Reservation::new(if is_limited {
            capacity + capacity / 8 + 4 * GRANULE
        } else {
            capacity * 4 + (1 << 32)
        })?;
        let free = FreeRanges::new(reservation.range());
        let max_idle = MAX_IDLE_GRANULES.min((capacity / 8 / GRANULE) as usize + 1);
        Ok(Self {
            reservation,
            access,
            free,
            users: Vec::new(),
            idle: BTreeSet::new(),
            max_idle,
            file: None,
            shared: BTreeSet::new(),
        })
    }

    fn granules(&self, start: u64, size: u64) -> Range<usize> {
        let offset = start - self.reservation.range().start;
        (offset / GRANULE) as usize..(offset + size).div_ceil(GRANULE) as usize
    }

    fn addresses(&self, granules: Range<usize>) -> Range<u64> {
        let base = self.reservation.range().start;
        base + granules.start as u64 * GRANULE..base + granules.end as u64 * GRANULE
    }

    pub fn allocate(&mut self, size: u64, align: u64, regions: &Regions) -> Result<u64> {
        let start = self.free.take(size, align).ok_or(Error::OutOfMemory)?;
        let granules = self.granules(start, size);
        if granules.end > self.users.len() {
            let growth = self.addresses(self.users.len()..granules.end);
            self.reservation.map_fresh(&growth).inspect_err(|_| self.free.give(start, size))?;
            self.users.resize(granules.end, 0);
        }
        let mut new = false;
        for granule in granules.clone() {
            self.users[granule] += 1;
            if self.users[granule] == 1 {
                self.idle.remove(&granule);
                new = true;
            }
        }
        if new {
            regions.set(self.addresses(granules), Some(self.access));
        }
        Ok(start)
    }

    /// Gives the file, in which the range lies as it does in the reservation.
    pub fn share(&mut self, start: u64, size: u64) -> Result<&File> {
        let (all, granules) = (self.reservation.range(), self.granules(start, size));
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(pages::memory_file(all.end - all.start)?),
        };
        for granule in granules {
            if !self.shared.contains(&granule) {
                let offset = granule as u64 * GRANULE;
                self.reservation.move_to_file(&(all.start + offset..all.start + offset + GRANULE), file, offset)?;
                self.shared.insert(granule);
            }
        }
        Ok(file)
    }

    /// An allocation is shared as a whole, so one address stands for it.
    pub fn shares(&self, address: u64) -> bool {
        self.shared.contains(&self.granules(address, 1).start)
    }

    pub fn release(&mut self, start: u64, size: u64, regions: &Regions) {
        self.free.give(start, size);
        let mut granules = self.granules(start, size);
        self.users[granules.clone()].iter_mut().for_each(|users| *users -= 1);
        // Only the first and last can have other users.
        granules.start += usize::from(self.users[granules.start] > 0);
        granules.end -= usize::from(self.users[granules.end - 1] > 0);
        if granules.is_empty() {
            return;
        }
        regions.set(self.addresses(granules.clone()), None);
        let was_shared = self.shared.extract_if(granules.clone(), |_| true).count() > 0;
        if let Some(file) = self.file.as_ref().filter(|_| was_shared) {
            pages::punch_hole(file, granules.start as u64 * GRANULE, granules.len() as u64 * GRANULE);
        }
        let kept = if was_shared { 0 } else { granules.len().min(self.max_idle - self.idle.len()) };
        self.idle.extend(granules.clone().take(kept));
        if kept < granules.len() {
            // If the system refuses, the pages merely stay in use.
            let _ = self.reservation.map_fresh(&self.addresses(granules.start + kept..granules.end));
        }
    }
}
