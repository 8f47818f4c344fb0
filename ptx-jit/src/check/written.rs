//! Which bytes of an allocation have been written.
//!
//! Kernels, copies and fills set a bit for each byte. Whoever else writes, such as cuBLAS or another process, is
//! noticed by the pattern that fresh memory holds: a byte counts as unwritten only while its word still shows that.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub const PATTERN: u8 = 0xcd;

pub struct Written {
    range: Range<u64>,
    bits: Box<[AtomicU64]>,
    /// Host code may write it. Its text and images could well look like the pattern, so narrow reads are not checked.
    pub is_managed: bool,
    /// All bytes before this address are known to be marked.
    marked_end: AtomicU64,
}

impl Written {
    /// # Safety
    /// The range starts at a multiple of 4, is not in use yet, and stays mapped, up to a whole word, for good.
    pub unsafe fn new(range: Range<u64>, is_managed: bool) -> Self {
        let bits = (0..(range.end - range.start).div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        // SAFETY: the caller's promise. No Rust reference points into device memory.
        unsafe { (range.start as *mut u8).write_bytes(PATTERN, (range.end - range.start) as usize) };
        Self { marked_end: range.start.into(), range, bits, is_managed }
    }

    /// Whether every byte is marked.
    pub(crate) fn is_complete(&self) -> bool {
        let start = self.marked_end.load(Relaxed);
        let full = self.words(start..self.range.end).take_while(|(word, bits)| word.load(Relaxed) & bits == *bits);
        let end = start + 64 * full.count() as u64;
        self.marked_end.fetch_max(end, Relaxed);
        end >= self.range.end
    }

    fn clip(&self, range: Range<u64>) -> Range<u64> {
        let [start, end] = [range.start, range.end].map(|address| address.clamp(self.range.start, self.range.end));
        start..end.max(start)
    }

    /// The words of bits for the part of `range` that lies inside, each with those of its bits that belong to it.
    #[inline]
    fn words(&self, range: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let range = self.clip(range);
        let (start, end) = (range.start - self.range.start, range.end - self.range.start);
        let below = |limit: u64, word: u64| !u64::MAX.unbounded_shl(limit.saturating_sub(64 * word).min(64) as u32);
        (start / 64..end.div_ceil(64))
            .map(move |word| (&self.bits[word as usize], below(end, word) & !below(start, word)))
    }

    #[inline]
    pub fn mark(&self, range: Range<u64>) {
        for (word, bits) in self.words(range).filter(|(word, bits)| word.load(Relaxed) & bits != *bits) {
            if bits == u64::MAX { word.store(bits, Relaxed) } else { _ = word.fetch_or(bits, Relaxed) }
        }
    }

    /// Gives the bytes from `to` on the marks that `range` has in `source`.
    pub fn copy_marks(&self, to: u64, source: &Self, range: Range<u64>) {
        let (mut stretches, shift) = (Vec::<Range<u64>>::new(), to.wrapping_sub(range.start));
        let first = source.clip(range.clone()).start;
        for (start, (word, bits)) in
            (first - (first - source.range.start) % 64..).step_by(64).zip(source.words(range.clone()))
        {
            let mut marked = word.load(Relaxed) & bits;
            while marked != 0 {
                let from = marked.trailing_zeros();
                let end = from + (marked >> from).trailing_ones();
                marked &= u64::MAX.unbounded_shl(end);
                let [from, end] = [from, end].map(|bit| (start + u64::from(bit)).wrapping_add(shift));
                match stretches.last_mut().filter(|last| last.end == from) {
                    Some(last) => last.end = end,
                    None => stretches.push(from..end),
                }
            }
        }
        self.words(to..range.end.wrapping_add(shift)).for_each(|(word, bits)| _ = word.fetch_and(!bits, Relaxed));
        self.marked_end.store(self.range.start, Relaxed);
        stretches.into_iter().for_each(|stretch| self.mark(stretch));
    }

    #[inline]
    pub fn is_marked(&self, range: Range<u64>) -> bool {
        self.words(range).all(|(word, bits)| word.load(Relaxed) & bits == bits)
    }

    pub(crate) fn is_unwritten(&self, address: u64) -> bool {
        if self.is_marked(address..address + 1) {
            return false;
        }
        let word = address & !3;
        // SAFETY: an unmarked byte lies inside, so its word is mapped, by the promise made to `new`.
        let bytes = unsafe { AtomicU32::from_ptr(word as *mut u32) }.load(Relaxed).to_ne_bytes();
        let is_fresh = (word..).zip(bytes).all(|(at, byte)| byte == PATTERN || self.is_marked(at..at + 1));
        if !is_fresh {
            self.mark(word..word + 4);
        }
        is_fresh
    }
}
