//! Which accesses to global memory can meet in a launch.
//!
//! Most addresses stem from a parameter, and so lie in the allocation that it points into. A read cannot race if no
//! write goes to that allocation, and an atomic cannot if only atomics do.

use super::{Board, Checked, Inspector};
use crate::Launch;
use smallvec::SmallVec;

/// Something that may be a pointer, and is known at the launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// By its offset.
    Parameter(u32),
    Symbol(u32),
}

/// The roots that a value may be the sum of, with a bit for each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bases {
    possible: u64,
    certain: u64,
    may_have_none: bool,
}

impl Bases {
    /// Before anything is known to flow into the value.
    pub const UNSET: Self = Self { possible: 0, certain: u64::MAX, may_have_none: false };
    pub const NONE: Self = Self { possible: 0, certain: 0, may_have_none: true };
    /// It could point anywhere, whatever is added to it.
    pub const ANY: Self = Self::root(Self::MOST_ROOTS);
    pub const MOST_ROOTS: usize = 63;

    pub const fn root(number: usize) -> Self {
        Self { possible: 1 << number, certain: 1 << number, may_have_none: false }
    }

    pub fn either(self, other: Self) -> Self {
        Self {
            possible: self.possible | other.possible,
            certain: self.certain & other.certain,
            may_have_none: self.may_have_none | other.may_have_none,
        }
    }

    pub fn sum(self, other: Self) -> Self {
        if self == Self::UNSET || other == Self::UNSET {
            return Self::UNSET;
        }
        Self {
            possible: self.possible | other.possible,
            certain: self.certain | other.certain,
            may_have_none: self.may_have_none & other.may_have_none,
        }
    }

    /// The distance between two pointers may be added to a third, in any order.
    pub fn difference(self, other: Self) -> Self {
        self.sum(if other.possible == 0 { other } else { other.either(Self::ANY) })
    }

    /// `allocations` has, for each root, a bit that stands for its allocation, or 0 if it is no pointer.
    fn reach(self, allocations: &[u64]) -> u64 {
        let of =
            |roots: u64| (0..).zip(allocations).filter(move |(root, _)| roots >> root & 1 == 1).map(|(_, &bit)| bit);
        let has_pointer =
            of(self.certain).any(|bit| bit != 0) || !self.may_have_none && of(self.possible).all(|bit| bit != 0);
        let is_known = has_pointer && self.possible & Self::ANY.possible == 0;
        if is_known { of(self.possible).fold(0, |all, bit| all | bit) } else { u64::MAX }
    }
}

/// Accesses that are alike in this regard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Use {
    pub bases: Bases,
    pub writes: bool,
    pub is_strong: bool,
}

impl Root {
    fn value(self, launch: &Launch) -> Option<u64> {
        match self {
            Self::Parameter(offset) => {
                Some(u64::from_le_bytes(*launch.parameters.get(offset as usize..)?.first_chunk()?))
            }
            Self::Symbol(index) => launch.symbols.get(index as usize).copied(),
        }
    }
}

impl Checked {
    /// The bits of [`Board::wanted`] for the uses that may conflict with another.
    pub fn contested_uses(&self, launch: &Launch, inspector: &dyn Inspector) -> u32 {
        let starts: SmallVec<[_; 8]> = self.roots.iter().map(|root| inspector.origin(root.value(launch)?)).collect();
        let bit = |start: &Option<u64>| starts.iter().position(|other| start.is_some() && other == start);
        let allocations: SmallVec<[u64; 8]> = starts.iter().map(|start| bit(start).map_or(0, |bit| 1 << bit)).collect();
        let reaches: SmallVec<[_; 8]> = self.uses.iter().map(|each| (each, each.bases.reach(&allocations))).collect();
        let reach_of = |wanted: fn(&Use) -> bool| {
            reaches.iter().filter(|(each, _)| wanted(each)).fold(0, |all, (_, reach)| all | reach)
        };
        let (written, plain) = (reach_of(|each| each.writes), reach_of(|each| !each.is_strong));
        let contested = reaches.iter().enumerate();
        let contested =
            contested.filter(|(_, (each, reach))| reach & if each.is_strong { plain } else { written } != 0);
        contested.fold(0, |all, (number, _)| all | Board::bit_of_use(number))
    }
}
