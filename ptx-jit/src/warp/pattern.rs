//! Constant offsets by lane, interned.

use crate::WARP_SIZE;
use crate::ir::{Table, Type, id_type};
use rustc_hash::FxHashMap;

id_type!(Pattern, "pattern");

/// Sign-extended from the width of the value that they belong to.
pub type Offsets = [i64; WARP_SIZE];

impl Pattern {
    pub const ZERO: Self = Self(0);
}

pub struct Patterns {
    offsets: Table<Pattern, Offsets>,
    known: FxHashMap<Offsets, Pattern>,
}

impl Default for Patterns {
    fn default() -> Self {
        let mut patterns = Self { offsets: Table::default(), known: FxHashMap::default() };
        patterns.intern(Type::B64, |_| 0);
        patterns
    }
}

impl Patterns {
    pub fn intern(&mut self, ty: Type, offset: impl Fn(usize) -> i64) -> Pattern {
        let offsets = std::array::from_fn(|lane| ty.signed(offset(lane) as u64));
        *self.known.entry(offsets).or_insert_with(|| self.offsets.push(offsets))
    }

    pub fn map(&mut self, ty: Type, pattern: Pattern, change: impl Fn(i64) -> i64) -> Pattern {
        let offsets = self[pattern];
        self.intern(ty, |lane| change(offsets[lane]))
    }
}

impl std::ops::Index<Pattern> for Patterns {
    type Output = Offsets;

    fn index(&self, pattern: Pattern) -> &Offsets {
        &self.offsets[pattern]
    }
}

/// The first lane of the row that holds `lane`, in a warp of `rows` rows.
pub fn row_start(lane: usize, rows: u8) -> usize {
    lane & !(WARP_SIZE / usize::from(rows) - 1)
}
