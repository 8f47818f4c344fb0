//! Bytes and halves at constant distances, as in the channels of an image, for targets that permute single bytes.

use super::Lowering;
use super::transfer::Segment;
use crate::ir::*;
use crate::jit::lir::*;

/// With more, storing lane by lane is as fast.
const MOST_STORES: usize = 4;

impl Lowering<'_> {
    /// A constant whose byte number `at` is `index(at)`.
    fn byte_indices(&mut self, index: impl Fn(usize) -> usize) -> Operand {
        self.out.constant(Type::B32, |word| (0..4).map(|byte| (index(4 * word + byte) as u64) << (8 * byte)).sum())
    }

    /// For each element, the `size` bytes of `source` that start at `place(element)`.
    pub(super) fn pick_bytes(&mut self, source: Operand, size: u8, place: impl Fn(usize) -> usize) -> Operand {
        let indices = self.byte_indices(|at| (place(at / 4) + at % 4) % 64);
        let kept = 0x1111_1111_1111_1111 * ((1 << size) - 1);
        self.out.vector(Lop::PermuteBytes, &[indices, source, Operand::Imm(kept)])
    }

    /// Says whether it could.
    pub(super) fn store_bytes(&mut self, size: u8, segment: &Segment, first_lane: usize, data: Operand) -> bool {
        let (size, bytes) = (i64::from(size), self.out.target.vector_bytes() as i64);
        let ascends = segment.offsets.windows(2).all(|pair| pair[1] - pair[0] >= size);
        let (mut rest, mut groups) = (segment.offsets, Vec::new());
        while let Some(&first) = rest.first().filter(|_| ascends) {
            groups.extend(rest.split_off(..rest.partition_point(|offset| offset + size <= first + bytes)));
        }
        if !(self.shapes.variant.has_byte_operations && size < 4 && ascends && groups.len() <= MOST_STORES) {
            return false;
        }
        let mut element = segment.elements.start;
        for offsets in groups {
            let place = |index: usize| (offsets[index] - offsets[0]) as usize;
            let source = |at: usize| {
                let index = offsets.partition_point(|offset| offset - offsets[0] <= at as i64) - 1;
                (4 * (element + index) + at - place(index)) % 64
            };
            let indices = self.byte_indices(source);
            let moved = self.out.vector(Lop::PermuteBytes, &[indices, data, Operand::ALL]);
            let starts = Operand::Imm((0..offsets.len()).fold(0, |starts, index| starts | 1 << place(index)));
            let lanes = self.out.sets(IntOp::ShrU, self.active, Operand::Imm((first_lane + element) as i64));
            let starts = if self.is_full() { starts } else { self.out.scalar(Lop::Deposit, &[lanes, starts]) };
            let written = self.out.int(IntOp::Mul, Type::B64, starts, Operand::Imm((1 << size) - 1));
            self.out.act(Lop::StoreBytes(segment.at.plus(offsets[0])), &[segment.pointer, moved, written]);
            element += offsets.len();
        }
        true
    }
}
