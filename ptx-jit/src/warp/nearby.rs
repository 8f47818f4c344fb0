//! Loads whose indices are computed lane by lane, but lie close together: clamped, wrapped, scaled or exchanged ones.
//! A few plain vectors hold all their elements, and a permutation is several times as fast as a gather.

use super::Lowering;
use super::builder::Test;
use super::span::space_start;
use super::values::Registers;
use crate::ir::*;
use crate::jit::lir::*;
use crate::jit::site::Service;
use IntOp::*;
use Type::{B32, B64};
use std::cell::Cell;

/// A checked load, for one slice.
#[derive(Clone, Copy)]
pub struct Gathering<'a> {
    pub access: Access,
    /// The offsets of the elements that are used.
    pub skips: &'a [i64],
    pub indexing: Indexing,
    pub base: Operand,
    pub indices: Operand,
    /// A vector of indices that may be read in place of those of inactive lanes.
    pub spare: Option<Operand>,
    pub doubt: Option<Doubt>,
}

/// Counts how often in a row an access has had to gather. After a few times its addresses are tested only now and then.
#[derive(Clone, Copy)]
pub struct Doubt {
    at: At,
    count: Operand,
}

const TRIES: i64 = 8;
const PERIOD: i64 = 128;

impl Doubt {
    pub fn is_great(self) -> Test {
        Test(Cond::GeU, B32, self.count, Operand::Imm(TRIES))
    }
}

impl Lowering<'_> {
    pub(super) fn doubt(&mut self) -> Doubt {
        // A site that is never called has its window to spare.
        let at = crate::jit::window_address(self.out.site(Service::Trap(Trap::Trap)));
        let count = self.out.load(at, 4, Operand::ZERO);
        Doubt { at, count }
    }

    pub(super) fn confirm(&mut self, doubt: Option<Doubt>) {
        let Some(Doubt { at, count }) = doubt else { return };
        let more = self.out.int(Add, B32, count, Operand::Imm(1));
        let more = self.out.int(And, B32, more, Operand::Imm(PERIOD - 1));
        self.out.store(at, 4, Operand::ZERO, more);
    }

    pub(super) fn dispel(&mut self, doubt: Option<Doubt>) {
        doubt.inspect(|doubt| self.out.store(doubt.at, 4, Operand::ZERO, Operand::ZERO));
    }

    pub(super) fn may_lie_nearby(&self, access: Access, indexing: Indexing) -> bool {
        let keeps_words = indexing.scale >= access.size || access.space == Space::Shared && access.align >= access.size;
        let is_possible = indexing.ty == B32 && access.size <= 4 && keeps_words && self.has_margins(access.space);
        is_possible && access.space != Space::Checked && self.affords_alternatives()
    }

    /// Gives a vector for each element.
    pub(super) fn load_nearby_or_gather(&mut self, load: Gathering, slice: usize) -> Registers {
        let Gathering { access, indexing, base, indices, .. } = load;
        let (bytes, scale) = (self.out.target.vector_bytes() as i64, i64::from(indexing.scale));
        let vectors = if access.size < 4 { 2 } else { self.out.target.permute_sources() as i64 + 1 };
        let (found, deciding) = (Cell::new([Operand::ZERO; 2]), load.doubt.filter(|_| slice == 0));
        let is_far = |this: &mut Self| {
            let first = this.out.scalar(Lop::First(B32), &[indices]);
            let first = this.out.int(And, B32, first, Operand::Imm(-bytes / scale));
            let start = this.out.splat(B32, first);
            let distances = this.out.vector_int(Sub, B32, indices, start);
            let limit = this.out.splat(B32, Operand::Imm(vectors * bytes / scale));
            let far = this.out.mask(Lop::VectorCompare(Cond::GeU, B32), &[distances, limit]);
            let far = this.out.scalar(Lop::MaskToBits(B32), &[far]);
            // The first lane must be active, so that the vectors lie around an address that is valid.
            let active = this.out.sets(ShrU, this.active, Operand::Imm((slice * this.out.target.lanes()) as i64));
            let marked = this.out.int(Or, B32, far, Operand::Imm(1));
            let marked = this.out.int(And, B32, marked, active);
            found.set([first, distances]);
            Test(Cond::Ne, B32, marked, Operand::Imm(1))
        };
        let nearby = |this: &mut Self| {
            let [first, distances] = found.get();
            this.dispel(deciding);
            let first = this.out.scalar(Lop::Sext, &[first]);
            let first = this.out.int(Shl, B64, first, Operand::Imm(scale.ilog2().into()));
            let pointer = this.out.int(Add, B64, base, first);
            let picked = this.pick_from(load, (space_start(access.space), pointer, vectors), distances);
            this.loaded.clear();
            picked
        };
        let gather = |this: &mut Self| {
            this.confirm(deciding);
            let mask = this.active_mask(slice, B32);
            this.gather_part(load, slice, mask)
        };
        self.choose_unless(load.doubt.map(Doubt::is_great), is_far, false, nearby, gather)
    }

    /// Takes each element from some vectors in memory, by `distances` that count as the load's indices do.
    pub(super) fn pick_from(
        &mut self,
        load: Gathering,
        (at, pointer, vectors): (At, Operand, i64),
        distances: Operand,
    ) -> Registers {
        let (size, scale, bytes) = (load.access.size, load.indexing.scale, self.out.target.vector_bytes() as i64);
        let offsets = self.out.vector_int(Shl, B32, distances, Operand::Imm(scale.ilog2().into()));
        let words = if scale == 4 { distances } else { self.out.vector_int(ShrU, B32, offsets, Operand::Imm(2)) };
        let shifts = self.out.vector_int(And, B32, offsets, Operand::Imm(3));
        let shifts = self.out.vector_int(Shl, B32, shifts, Operand::Imm(3));
        let element = |&skip: &i64| {
            let load = |number: i64| {
                let elements = Elements { at: at.plus(skip + number * bytes), size: 4 };
                self.load_once(Lop::VectorLoad(elements), &[pointer, Operand::ALL])
            };
            let sources: Registers = (0..vectors).map(load).collect();
            let picked = self.out.permute(&sources, words);
            if size == 4 { picked } else { self.narrow_field(picked, shifts, size) }
        };
        load.skips.iter().map(element).collect()
    }
}
