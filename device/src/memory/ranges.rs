//! Hands out address ranges by best fit, in logarithmic time. It keeps nothing inside them.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct FreeRanges {
    size_by_start: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    pub fn new(range: std::ops::Range<u64>) -> Self {
        let mut free = Self::default();
        free.insert(range.start, range.end - range.start);
        free
    }

    fn insert(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.size_by_start.insert(start, size);
            self.by_size.insert((size, start));
        }
    }

    fn remove(&mut self, start: u64, size: u64) {
        self.size_by_start.remove(&start);
        self.by_size.remove(&(size, start));
    }

    pub fn take(&mut self, size: u64, align: u64) -> Option<u64> {
        let at_least = |size| self.by_size.range((size, 0)..).next().copied();
        let fits = |&(free, start): &(u64, u64)| start.next_multiple_of(align) - start <= free - size;
        let (_, start) = at_least(size).filter(fits).or_else(|| at_least(size.checked_add(align)?))?;
        self.take_at(start.next_multiple_of(align), size)
    }

    pub fn take_at(&mut self, address: u64, size: u64) -> Option<u64> {
        let (&start, &free) = self.size_by_start.range(..=address).next_back()?;
        let rest = (start + free).checked_sub(address.checked_add(size)?)?;
        self.remove(start, free);
        self.insert(start, address - start);
        self.insert(address + size, rest);
        Some(address)
    }

    pub fn give(&mut self, mut start: u64, mut size: u64) {
        if let Some(&after) = self.size_by_start.get(&(start + size)) {
            self.remove(start + size, after);
            size += after;
        }
        if let Some((&before, &length)) = self.size_by_start.range(..start).next_back()
            && before + length == start
        {
            self.remove(before, length);
            (start, size) = (before, size + length);
        }
        self.insert(start, size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_the_best_fit_and_merges_neighbours() {
        let mut free = FreeRanges::new(16..1024);
        assert_eq!([16, 64, 16, 32, 16].map(|size| free.take(size, 16).unwrap()), [16, 32, 96, 112, 144]);
        free.give(32, 64);
        free.give(112, 32);
        assert_eq!((free.take(32, 16), free.take(64, 64), free.take(u64::MAX, 16)), (Some(112), Some(192), None));
        [(112, 32), (16, 16), (192, 64), (144, 16), (96, 16)].into_iter().for_each(|(at, size)| free.give(at, size));
        assert_eq!(free.take(1008, 16), Some(16));
    }
}
