//! Loads of several neighbouring elements at an address for each lane. One load of 16 bytes for each, and a
//! transposition, take about as long as one gather.

use super::Lowering;
use super::nearby::Gathering;
use super::serial::argument_table;
use super::span::space_start;
use super::values::{Registers, halves};
use crate::ir::*;
use crate::jit::lir::*;

const QUAD_BYTES: i64 = 16;

impl Lowering<'_> {
    /// Gives a vector for each element, for register number `part` of the data.
    pub(super) fn gather_part(&mut self, load: Gathering, part: usize, mask: Operand) -> Registers {
        let Gathering { access, indexing, base, indices, .. } = load;
        let (start, mut skips, mut elements) = (space_start(access.space), load.skips, Registers::new());
        let may_use_quads = access.size >= 4
            && indexing.ty == Type::B32
            && self.has_margins(access.space)
            && self.out.target.has_gathers();
        let (ty, mut are_stored) = (access.element_type(), false);
        while let (Some(&first), Some(spare), true) = (skips.first(), load.spare, may_use_quads) {
            let count = skips.partition_point(|&skip| skip < first + QUAD_BYTES);
            // Two words are one element of a wider gather.
            if count * halves(ty) <= 2 {
                break;
            }
            if !std::mem::replace(&mut are_stored, true) {
                let active = self.out.mask_from_bits(self.active, part * self.out.width(ty), Type::B32);
                let readable = self.out.select(Type::B32, active, indices, spare);
                self.store_vectors(argument_table(0), &[readable]);
            }
            let columns = self.load_quads(start.plus(first), indexing.scale, base, ty);
            let taken = skips.split_off(..count).unwrap_or_default();
            elements.extend(taken.iter().map(|skip| columns[((skip - first) / i64::from(access.size)) as usize]));
        }
        elements.extend(self.gather_elements(access, start, skips, indexing, [base, indices, mask]));
        elements
    }

    fn load_quads(&mut self, at: At, scale: u8, base: Operand, ty: Type) -> Registers {
        let step = 4 / halves(ty) as u8;
        let load = |first: u8| {
            let quads = Quads { at, scale, indices: argument_table(0).plus(4 * i64::from(first)), step };
            self.out.here(Class::Vector, Lop::LoadQuads(quads), &[base]).into()
        };
        let rows: Registers = (0..step).map(load).collect();
        let mut interleave =
            |ty, pair: [Operand; 2]| [false, true].map(|high| self.out.vector(Lop::Interleave(high, ty), &pair));
        match rows[..] {
            [a, b, c, d] => {
                let (left, right) = (interleave(Type::B32, [a, b]), interleave(Type::B32, [c, d]));
                (0..2).flat_map(|half| interleave(Type::B64, [left[half], right[half]])).collect()
            }
            _ => interleave(Type::B64, [rows[0], rows[1]]).into_iter().collect(),
        }
    }
}
