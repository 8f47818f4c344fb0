//! Advice on managed memory. There is only one memory to keep pages in, so it is stored for the program to read back.

use std::ops::Range;

/// Advice applies to whole pages of this size.
const PAGE: u64 = 4096;

/// Locations are device ordinals, or -1 for the host.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Advice {
    pub read_mostly: bool,
    pub preferred: Option<i32>,
    pub last_prefetch: Option<i32>,
    /// Bit `location + 1` for each.
    pub accessed_by: u32,
}

/// The advice from each listed address up to the next.
#[derive(Default)]
pub struct AdviceMap(std::collections::BTreeMap<u64, Advice>);

fn pages(range: Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

impl AdviceMap {
    fn at(&self, address: u64) -> Advice {
        self.0.range(..=address).next_back().map(|(_, &advice)| advice).unwrap_or_default()
    }

    pub fn change(&mut self, range: Range<u64>, change: impl Fn(&mut Advice)) {
        let range = pages(range);
        [range.end, range.start].into_iter().for_each(|edge| _ = self.0.insert(edge, self.at(edge)));
        self.0.range_mut(range).for_each(|(_, advice)| change(advice));
    }

    /// What all pages of the range agree on.
    pub fn common(&self, range: Range<u64>) -> Advice {
        let range = pages(range);
        self.0.range(range.clone()).fold(self.at(range.start), |all, (_, next)| Advice {
            read_mostly: all.read_mostly && next.read_mostly,
            preferred: all.preferred.filter(|_| all.preferred == next.preferred),
            last_prefetch: all.last_prefetch.filter(|_| all.last_prefetch == next.last_prefetch),
            accessed_by: all.accessed_by & next.accessed_by,
        })
    }
}
