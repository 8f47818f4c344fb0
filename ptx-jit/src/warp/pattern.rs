//! Constant offsets by lane, interned.

use crate::ir::{Table, Type, id_type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

id_type!(Pattern, "pattern");

/// One for each lane of the gang, sign-extended from the width of the value that they belong to.
pub type Offsets = Rc<[i64]>;

impl Pattern {
    pub const ZERO: Self = Self(0);
}

pub struct Patterns {
    lanes: usize,
    offsets: Table<Pattern, Offsets>,
    known: FxHashMap<Offsets, Pattern>,
}

impl Patterns {
    pub fn new(lanes: usize) -> Self {
        let mut patterns = Self { lanes, offsets: Table::default(), known: FxHashMap::default() };
        patterns.intern(Type::B64, |_| 0);
        patterns
    }

    pub fn intern(&mut self, ty: Type, offset: impl Fn(usize) -> i64) -> Pattern {
        let offsets: SmallVec<[i64; 64]> = (0..self.lanes).map(|lane| ty.signed(offset(lane) as u64)).collect();
        self.known.get(&offsets[..]).copied().unwrap_or_else(|| {
            let offsets = Offsets::from(&offsets[..]);
            let pattern = self.offsets.push(offsets.clone());
            self.known.insert(offsets, pattern);
            pattern
        })
    }

    pub fn map(&mut self, ty: Type, pattern: Pattern, change: impl Fn(i64) -> i64) -> Pattern {
        let offsets = self[pattern].clone();
        self.intern(ty, |lane| change(offsets[lane]))
    }
}

impl std::ops::Index<Pattern> for Patterns {
    type Output = Offsets;

    fn index(&self, pattern: Pattern) -> &Offsets {
        &self.offsets[pattern]
    }
}

/// The first lane of the row that holds `lane`, where `lanes` make `rows` rows.
pub fn row_start(lane: usize, lanes: usize, rows: u8) -> usize {
    lane & !((lanes >> rows.trailing_zeros()) - 1)
}
