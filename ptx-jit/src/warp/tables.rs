//! Loads by an index that has so few values that the whole table is faster to read than a gather.

use super::Lowering;
use super::span::space_start;
use super::values::Registers;
use crate::ir::*;
use crate::jit::lir::*;
use IntOp::*;
use Type::{B32, B64};

use super::nearby::Gathering;

/// Where an index that has few values can lead.
#[derive(Clone, Copy)]
pub enum Lookup {
    /// To one of two places.
    Pair([i64; 2]),
    /// Into so many vectors, from this index on.
    Vectors { first: i64, count: i64 },
}

/// In bytes: well within the margins.
const FURTHEST_PAIR: u64 = 4096;

impl Lowering<'_> {
    /// The table that holds every lane's elements, if it is small. `factor` turns the index into the load's.
    pub(super) fn table_of(&self, access: Access, index: Value, scale: i64, factor: i64) -> Option<Lookup> {
        let (inst, target) = (&self.function.insts[index], self.out.target);
        let (offset, first) = match inst.args.last().and_then(|&last| self.function.constant(last)) {
            Some(first) if inst.op == Op::Int(Add) && first < 1 << 20 && first % 4 == 0 => (inst.args[0], first),
            _ => (index, 0),
        };
        let facts = self.shapes.facts[offset];
        (inst.ty == B32 && access.space != Space::Checked && self.has_margins(access.space)).then_some(())?;
        let first = first as i64 * factor;
        if facts.bits.is_power_of_two() && facts.bits * scale as u64 <= FURTHEST_PAIR {
            return Some(Lookup::Pair([first, first + facts.bits as i64 * factor]));
        }
        let is_in_step = scale.trailing_zeros() + facts.trailing_zeros() >= access.size.ilog2();
        let bytes = facts.max.saturating_mul(scale as u64).saturating_add(access.size.into());
        let vectors = bytes.div_ceil(target.vector_bytes() as u64);
        let most = if target.permute_sources() == 1 { 4 } else { 16 };
        (access.size <= 4 && access.count == 1 && is_in_step && vectors <= most)
            .then_some(Lookup::Vectors { first, count: vectors as i64 })
    }

    /// `indices` are those of the whole slice that register number `part` of the data belongs to.
    pub(super) fn look_up(&mut self, load: Gathering, table: Lookup, indices: Operand, part: usize) -> Registers {
        let Gathering { access, skips, indexing, base, .. } = load;
        let at = |index: i64| space_start(access.space).plus(index * i64::from(indexing.scale));
        match table {
            Lookup::Vectors { first, count } => {
                let distances = self.out.vector_int(Add, B32, indices, Operand::Imm(-first));
                self.pick_from(load, (at(first), base, count), distances)
            }
            Lookup::Pair(both) => {
                let (first, ty) = (self.out.splat(B32, Operand::Imm(both[0])), access.element_type());
                let is_first = self.out.mask(Lop::VectorCompare(Cond::Eq, B32), &[indices, first]);
                let is_first = if ty == B64 { self.mask_half(is_first, part % 2) } else { is_first };
                let element = |&skip: &i64| {
                    let [first, second] = both.map(|index| {
                        self.load_once(
                            Lop::SplatLoad(Elements { at: at(index).plus(skip), size: access.size }),
                            &[base],
                        )
                    });
                    self.out.select(ty, is_first, first, second)
                };
                skips.iter().map(element).collect()
            }
        }
    }
}
