//! Loads whose indices are computed lane by lane, but lie close together: clamped, wrapped, scaled or exchanged ones.
//! A few plain vectors hold all their elements, and a permutation is several times as fast as a gather.

use super::Lowering;
use super::span::space_start;
use super::values::Registers;
use crate::ir::*;
use crate::jit::lir::*;
use IntOp::*;
use Type::{B32, B64};

/// A checked load, for one slice.
#[derive(Clone, Copy)]
pub struct Gathering<'a> {
    pub access: Access,
    /// The offsets of the elements that are used.
    pub skips: &'a [i64],
    pub indexing: Indexing,
    pub base: Operand,
    pub indices: Operand,
}

impl Lowering<'_> {
    pub(super) fn may_lie_nearby(&self, access: Access, indexing: Indexing) -> bool {
        let keeps_words = indexing.scale >= access.size || access.space == Space::Shared && access.align >= access.size;
        let is_possible = indexing.ty == B32 && access.size <= 4 && keeps_words && self.has_margins(access.space);
        is_possible && access.space != Space::Checked && self.affords_alternatives()
    }

    /// Gives a vector for each element.
    pub(super) fn load_nearby_or_gather(&mut self, load: Gathering, slice: usize) -> Registers {
        let Gathering { access, skips, indexing, base, indices } = load;
        let (bytes, scale) = (self.out.target.vector_bytes() as i64, i64::from(indexing.scale));
        let vectors = if access.size < 4 { 2 } else { self.out.target.permute_sources() as i64 + 1 };
        let first = self.out.scalar(Lop::First(B32), &[indices]);
        let first = self.out.int(And, B32, first, Operand::Imm(-bytes / scale));
        let start = self.out.splat(B32, first);
        let distances = self.out.vector_int(Sub, B32, indices, start);
        let limit = self.out.splat(B32, Operand::Imm(vectors * bytes / scale));
        let far = self.out.mask(Lop::VectorCompare(Cond::GeU, B32), &[distances, limit]);
        let far = self.out.scalar(Lop::MaskToBits(B32), &[far]);
        // The first lane must be active, so that the vectors lie around an address that is valid.
        let active = self.out.sets(ShrU, self.active, Operand::Imm((slice * self.out.target.lanes()) as i64));
        let marked = self.out.int(Or, B32, far, Operand::Imm(1));
        let marked = self.out.int(And, B32, marked, active);
        let nearby = |this: &mut Self| {
            let first = this.out.scalar(Lop::Sext, &[first]);
            let first = this.out.int(Shl, B64, first, Operand::Imm(scale.ilog2().into()));
            let pointer = this.out.int(Add, B64, base, first);
            let offsets = this.out.vector_int(Shl, B32, distances, Operand::Imm(scale.ilog2().into()));
            let words = if scale == 4 { distances } else { this.out.vector_int(ShrU, B32, offsets, Operand::Imm(2)) };
            let shifts = this.out.vector_int(And, B32, offsets, Operand::Imm(3));
            let shifts = this.out.vector_int(Shl, B32, shifts, Operand::Imm(3));
            let element = |&skip: &i64| {
                let load = |number: i64| {
                    let elements = Elements { at: space_start(access.space).plus(skip + number * bytes), size: 4 };
                    this.out.here(Class::Vector, Lop::VectorLoad(elements), &[pointer, Operand::ALL]).into()
                };
                let sources: Registers = (0..vectors).map(load).collect();
                let picked = this.out.permute(&sources, words);
                if access.size == 4 { picked } else { this.narrow_field(picked, shifts, access.size) }
            };
            skips.iter().map(element).collect()
        };
        let gather = |this: &mut Self| {
            let mask = this.active_mask(slice, B32);
            this.gather_elements(access, space_start(access.space), skips, indexing, [base, indices, mask]).into()
        };
        self.choose(super::builder::Test(Cond::Ne, B32, marked, Operand::Imm(1)), false, nearby, gather)
    }
}
