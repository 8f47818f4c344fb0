//! Live allocations, and those freed of late.

use super::host_trace::HostTrace;
use super::report::Note;
use crate::memory::Allocation;
use ptx_jit::Written;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

const REMEMBERED_FREES: usize = 1 << 14;
/// Freed addresses stay unused until this many bytes have followed them.
const QUARANTINE_BYTES: u64 = 256 << 20;
/// An address further than this from every allocation belongs to none.
const NEAR_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Record {
    pub range: Range<u64>,
    pub what: &'static str,
    pub can_leak: bool,
    pub made: HostTrace,
    pub freed: Option<HostTrace>,
    pub written: Option<Arc<Written>>,
}

impl Record {
    pub fn describe(&self, address: Option<u64>) -> Note {
        Note {
            what: format!("{}{}", if self.freed.is_some() { "freed " } else { "" }, self.what),
            size: self.range.end - self.range.start,
            offset: address.map(|address| address.wrapping_sub(self.range.start) as i64),
            address,
            allocated_at: self.made.frames(),
            freed_at: self.freed.as_ref().map(HostTrace::frames).unwrap_or_default(),
        }
    }
}

#[derive(Default)]
pub struct Allocations {
    live: BTreeMap<u64, Record>,
    /// The latest first.
    freed: VecDeque<Record>,
    quarantined: VecDeque<Arc<Allocation>>,
    quarantined_bytes: u64,
}

impl Allocations {
    pub fn add(&mut self, record: Record) {
        self.live.insert(record.range.start, record);
    }

    /// Removes all that start in the range, and remembers them as `freed` if that is given.
    pub fn remove(&mut self, range: Range<u64>, freed: Option<HostTrace>) {
        for (_, record) in self.live.extract_if(range, |_, _| true).filter(|_| freed.is_some()) {
            self.freed.truncate(REMEMBERED_FREES - 1);
            self.freed.push_front(Record { freed: freed.clone(), written: None, ..record });
        }
    }

    /// Gives those that leave the quarantine.
    pub fn quarantine(&mut self, allocation: Arc<Allocation>) -> Vec<Arc<Allocation>> {
        let bytes = |allocation: &Allocation| allocation.size + super::gap(allocation.size);
        if bytes(&allocation) > QUARANTINE_BYTES {
            return vec![allocation];
        }
        self.quarantined_bytes += bytes(&allocation);
        self.quarantined.push_back(allocation);
        let oldest = || {
            let oldest = self.quarantined.pop_front_if(|_| self.quarantined_bytes > QUARANTINE_BYTES)?;
            self.quarantined_bytes -= bytes(&oldest);
            Some(oldest)
        };
        std::iter::from_fn(oldest).collect()
    }

    pub fn live(&self, address: u64) -> Option<&Record> {
        self.live
            .range(..=address)
            .next_back()
            .map(|(_, record)| record)
            .filter(|record| record.range.contains(&address))
    }

    /// The allocation that an access at this address was most likely meant for.
    pub fn nearest(&self, address: u64) -> Option<&Record> {
        let distance = |Record { range, .. }: &&Record| {
            range.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(range.end))
        };
        let neighbours = [self.live.range(..=address).next_back(), self.live.range(address..).next()];
        let freed = self.freed.iter().find(|record| record.range.contains(&address));
        let candidates = neighbours.into_iter().flatten().map(|(_, record)| record).chain(freed);
        candidates.min_by_key(distance).filter(|record| distance(record) < NEAR_BYTES)
    }

    /// One of the live allocations from each place in the program, with their number.
    pub fn leaks(&self) -> Vec<(Note, u64)> {
        let (mut places, mut leaks) = (FxHashMap::default(), Vec::new());
        for record in self.live.values().filter(|record| record.can_leak) {
            let index = *places.entry((record.what, &record.made)).or_insert_with(|| {
                leaks.push((record.describe(None), 0));
                leaks.len() - 1
            });
            leaks[index].1 += 1;
        }
        leaks
    }
}
