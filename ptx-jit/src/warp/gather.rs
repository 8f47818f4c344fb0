//! Moves the data of an access with a checked address for each lane.

use super::Lowering;
use super::nearby::{Doubt, Gathering};
use super::permute::Wanted;
use super::shape::Shape;
use super::span::space_start;
use super::tables::Lookup;
use super::values::Registers;
use crate::ir::*;
use crate::jit::lir::*;
use crate::runtime::update::Update;
use IntOp::*;
use Type::{B32, B64};

/// Checked addresses, as a base plus scaled indices.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    pub indexing: Indexing,
    pub base: Operand,
    pub indices: &'a [Operand],
    /// An index that may be read.
    pub spare: Option<Operand>,
    pub table: Option<Lookup>,
    pub doubt: Option<Doubt>,
}

impl Lowering<'_> {
    pub(super) fn transfer_all(&mut self, value: Value, inst: &Inst, access: Access, checked: Checked) -> Registers {
        let Checked { indexing, base, indices, .. } = checked;
        match inst.op {
            Op::Atomic(op, _) if access.space == Space::Shared => return self.shared_atomic(value, inst, op, indices),
            Op::Atomic(op, _) => {
                let update = Update { op, size: access.size, scale: indexing.scale };
                return self.global_atomic(value, inst, update, base, indices);
            }
            _ => {}
        }
        let in_vectors = |this: &mut Self| this.gather_all(value, inst, access, checked);
        let thins_out = self.shapes.cfg.header[self.out.block].is_some() && self.active.reg().is_some();
        if !thins_out
            || checked.table.is_some()
            || indexing.ty != B32
            || access.count > 4
            || !self.affords_alternatives()
        {
            return in_vectors(self);
        }
        let is_sparse = self.is_sparse();
        self.choose(is_sparse, false, in_vectors, |this| {
            this.access_in_turn(value, inst, access, indexing.scale, base, indices)
        })
    }

    /// In a large function, a second way to do each access costs more in the caches than it gains.
    pub(super) fn affords_alternatives(&self) -> bool {
        self.out.target.has_gathers() && self.function.insts.len() <= 4000
    }

    fn gather_all(
        &mut self,
        value: Value,
        inst: &Inst,
        access: Access,
        Checked { indexing, base, indices, spare, table, doubt }: Checked,
    ) -> Registers {
        let (ty, size) = (access.element_type(), access.size);
        // Each instruction covers as many lanes as the wider of index and data allows.
        let wider = if indexing.ty == B64 { B64 } else { ty };
        let narrowed = |this: &mut Self, parts: &[Operand], own: Type, part: usize| match own == wider {
            true => parts[part],
            false => this.half(parts[part / 2], part % 2),
        };
        let elements =
            |index: usize| Elements { at: space_start(access.space).plus(index as i64 * i64::from(size)), size };
        let pairs = if (size, indexing.ty) == (4, B32) { (inst.args.len() - 1) / 2 } else { 0 };
        for (pair, words) in inst.args[1..].chunks(2).take(pairs).enumerate() {
            for part in 0..self.part_count(B64) {
                let (words, width) = ([0, 1].map(|word| self.part(words[word], part / 2)), self.out.target.lanes());
                let wanted: Wanted = (0..width).map(|at| Some((words[at % 2], (part % 2 * width + at) / 2))).collect();
                let operands =
                    [base, self.half(indices[part / 2], part % 2), self.out.pick(&wanted), self.active_mask(part, B64)];
                self.out.act(Lop::Scatter(Elements { size: 8, ..elements(2 * pair) }, indexing), &operands);
            }
        }
        for (index, &element) in inst.args[1..].iter().enumerate().skip(2 * pairs) {
            let data = self.parts(element);
            for part in 0..self.part_count(wider) {
                let operands = [
                    base,
                    narrowed(self, indices, indexing.ty, part),
                    narrowed(self, &data, ty, part),
                    self.active_mask(part, wider),
                ];
                self.out.act(Lop::Scatter(elements(index), indexing), &operands);
            }
        }
        let (skips, count) = (self.used_offsets(value, access), self.part_count(wider));
        let may_lie_nearby =
            self.may_lie_nearby(access, indexing) && !matches!(self.shapes.of[inst.args[0]], Shape::Affine(_));
        self.confirm(doubt.filter(|_| !may_lie_nearby || skips.is_empty()));
        let spare = spare.map(|index| self.out.splat(B32, index));
        let gather = |part: usize| {
            let (whole, indices) = (indices[part * indices.len() / count], narrowed(self, indices, indexing.ty, part));
            let load = Gathering { access, skips: &skips, indexing, base, indices, spare, doubt };
            if let Some(table) = table {
                return self.look_up(load, table, whole, part);
            }
            if may_lie_nearby {
                return self.load_nearby_or_gather(load, part);
            }
            let mask = self.active_mask(part, wider);
            self.gather_part(load, part, mask)
        };
        let by_part: Vec<_> = (0..count).take_while(|_| !skips.is_empty()).map(gather).collect();
        self.loaded.clear();
        let mut registers = Registers::new();
        for number in 0..skips.len() {
            let gathered: Registers = by_part.iter().map(|elements| elements[number]).collect();
            match ty == wider {
                true => registers.extend(gathered),
                false => registers.extend(gathered.chunks(2).map(|pair| self.out.vector(Lop::Concat, pair))),
            }
        }
        registers
    }

    /// Gives a vector for each of `skips`. Elements that lie close together share a gather.
    pub(super) fn gather_elements(
        &mut self,
        access: Access,
        at: At,
        skips: &[i64],
        indexing: Indexing,
        [pointer, indices, mask]: [Operand; 3],
    ) -> Vec<Operand> {
        if (access.size, indexing.ty) == (4, B32)
            && let [first, second, ref rest @ ..] = *skips
            && second == first + 4
        {
            let pair = self.gather_pair(at.plus(first), indexing, [pointer, indices, mask]);
            return [pair, self.gather_elements(access, at, rest, indexing, [pointer, indices, mask])].concat();
        }
        let (size, mut last) = (access.size, None);
        let element = |&skip: &i64| {
            if size >= 4 || !self.has_margins(access.space) {
                return self.gather(Elements { at: at.plus(skip), size }, indexing, pointer, indices, mask);
            }
            let holding = last.filter(|&(start, _)| skip + i64::from(size) <= start + 4);
            let (start, words) = holding.unwrap_or_else(|| {
                (skip, self.gather(Elements { at: at.plus(skip), size: 4 }, indexing, pointer, indices, mask))
            });
            last = Some((start, words));
            self.narrow_field(words, Operand::Imm(8 * (skip - start)), size)
        };
        skips.iter().map(element).collect()
    }

    /// A gather's time goes by the number of its elements, whatever their size.
    fn gather_pair(&mut self, at: At, indexing: Indexing, [pointer, indices, mask]: [Operand; 3]) -> Vec<Operand> {
        let width = self.out.target.lanes();
        let halves = [0, 1].map(|half| {
            let (indices, mask) = (self.half(indices, half), self.mask_half(mask, half));
            self.gather(Elements { at, size: 8 }, indexing, pointer, indices, mask)
        });
        let wanted = |word: usize| {
            (0..width).map(|lane| Some((halves[2 * lane / width], (2 * lane + word) % width))).collect::<Wanted>()
        };
        self.out.pick_all(vec![wanted(0), wanted(1)])
    }

    /// Narrow elements, whose indices count bytes, come from the aligned word that holds them, which shares their page.
    fn gather(
        &mut self,
        elements: Elements,
        indexing: Indexing,
        pointer: Operand,
        indices: Operand,
        mask: Operand,
    ) -> Operand {
        if elements.size >= 4 {
            return self.out.here(Class::Vector, Lop::Gather(elements, indexing), &[pointer, indices, mask]).into();
        }
        let (At(anchor, displacement), ty) = (elements.at, indexing.ty);
        let start = self.out.int(Add, B64, pointer, Operand::Imm(displacement.into()));
        let (aligned, excess) =
            (self.out.int(And, B64, start, Operand::Imm(-4)), self.out.int(And, B64, start, Operand::Imm(3)));
        let excess = if excess == Operand::ZERO { excess } else { self.out.splat(ty, excess) };
        let low_bits = self.out.vector_int(And, ty, indices, Operand::Imm(3));
        let low_bits = self.out.vector_int(Add, ty, low_bits, excess);
        let (carry, whole) =
            (self.out.vector_int(ShrU, ty, low_bits, Operand::Imm(2)), if ty == B64 { ShrU } else { ShrS });
        let words = self.out.vector_int(whole, ty, indices, Operand::Imm(2));
        let words = self.out.vector_int(Add, ty, words, carry);
        let loaded =
            self.gather(Elements { at: At(anchor, 0), size: 4 }, Indexing { ty, scale: 4 }, aligned, words, mask);
        let bytes = if ty == B64 { self.out.vector(Lop::Truncate, &[low_bits, low_bits]) } else { low_bits };
        let bytes = self.out.vector_int(And, B32, bytes, Operand::Imm(3));
        let shifts = self.out.vector_int(Shl, B32, bytes, Operand::Imm(3));
        self.narrow_field(loaded, shifts, elements.size)
    }
}
