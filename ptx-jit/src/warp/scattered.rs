//! Accesses with an address for each lane. They often turn out contiguous, which is tested first. Otherwise a vector
//! test against the site's window lets the hardware gather or scatter, and whatever fails that is left to Rust.

use super::Lowering;
use super::builder::Test;
use super::nearby::Doubt;
use super::pattern::Pattern;
use super::shape::{Indexed, Shape};
use super::span::{Linear, is_write};
use super::tables::Lookup;
use super::values::{Registers, Scalar, halves};
use crate::ir::*;
use crate::jit::lir::*;
use crate::jit::site::{Index, Service, Window, WindowForm};
use IntOp::*;
use Type::{B32, B64};
use std::mem::offset_of;

use super::gather::Checked;

/// Addresses as a base plus a scaled vector.
#[derive(Clone, Copy)]
struct Scattered {
    base: Scalar,
    vector: Value,
    /// If set, the vector is a 32-bit index into generic memory; else it holds the addresses themselves.
    index: Option<Index>,
}

impl Lowering<'_> {
    /// Gives registers as `take_results` does.
    pub(super) fn scattered_access(&mut self, value: Value, inst: &Inst, access: Access) -> Registers {
        if self.needs_service(inst.args[0], access) && !matches!(inst.op, Op::Atomic(..)) {
            return self.memory_service(value, inst, None);
        }
        let address = match self.shapes.of[inst.args[0]] {
            Shape::Indexed(Indexed { rows: 1, pattern: Pattern::ZERO, index, signed, scale })
                if (1..1 << 16).contains(&scale) =>
            {
                Scattered { base: self.base(inst.args[0], 0, 1), vector: index, index: Some(Index { signed, scale }) }
            }
            _ => Scattered { base: Operand::ZERO.into(), vector: inst.args[0], index: None },
        };
        let scale = address.index.map_or(1, |index| index.scale);
        let may_be_contiguous = !matches!(inst.op, Op::Atomic(..) | Op::Check(_))
            && matches!(access.space, Space::Generic | Space::Shared)
            && i64::from(access.bytes()) % scale == 0
            && (address.index.is_none() || self.is_safe_scale(scale))
            && !matches!(self.shapes.of[address.vector], Shape::Affine(_));
        if !may_be_contiguous || self.table(inst, access, address, 1).is_some() {
            return self.checked_gather(value, inst, access, address, None);
        }
        let (ty, step, parts) =
            (self.ty(address.vector), i64::from(access.bytes()) / scale, self.parts(address.vector));
        let first = self.out.scalar(Lop::First(ty), &parts[..1]);
        let doubt = self.affords_alternatives().then(|| self.doubt());
        let has_strays = |this: &mut Self| {
            let (start, width) = (this.out.splat(ty, first), this.out.width(ty));
            let strays = this.any_active(ty, &parts, |this, part, vector| {
                let steps = this.out.constant(ty, |element| (part * width + element) as u64 * step as u64);
                let expected = this.out.vector_int(Add, ty, start, steps);
                this.out.mask(Lop::VectorCompare(Cond::Ne, ty), &[vector, expected])
            });
            this.out.any(strays)
        };
        let contiguous = |this: &mut Self| {
            this.dispel(doubt);
            let row = if address.index.is_some() {
                (address.base, first.into())
            } else {
                (first.into(), Operand::ZERO.into())
            };
            let [steps, offsets] =
                [step, step * scale].map(|step| (0..this.out.lanes as i32).map(|lane| lane * step as i32).collect());
            let span = this.check_span(
                inst,
                access,
                &Linear { rows: [row].into(), index: address.index, steps, offsets, is_valid: false },
            );
            let slices: Vec<_> =
                (0..this.out.slices()).map(|slice| this.span_slice(value, inst, &span, slice)).collect();
            this.loaded.clear();
            let each = halves(access.element_type());
            (0..slices[0].len())
                .step_by(each)
                .flat_map(|first| slices.iter().flat_map(move |slice| &slice[first..first + each]))
                .copied()
                .collect()
        };
        self.choose_unless(doubt.map(Doubt::is_great), has_strays, false, contiguous, |this| {
            this.checked_gather(value, inst, access, address, doubt)
        })
    }

    /// Not zero if `test` gives a mask with an active lane for any of a value's registers.
    fn any_active(
        &mut self,
        ty: Type,
        parts: &[Operand],
        mut test: impl FnMut(&mut Self, usize, Operand) -> Operand,
    ) -> Operand {
        let masks: Registers = parts.iter().enumerate().map(|(part, &vector)| test(self, part, vector)).collect();
        if self.is_full() {
            let any = masks.into_iter().fold(Operand::ZERO, |any, mask| self.out.mask_int(Or, ty, any, mask));
            return self.out.scalar(Lop::MaskToBits(ty), &[any]);
        }
        let masks =
            if ty == B64 { masks.chunks(2).map(|pair| self.out.mask(Lop::MaskConcat, pair)).collect() } else { masks };
        let lanes = self.masks_to_bits(&masks);
        self.out.sets(And, lanes, self.active)
    }

    fn table(&self, inst: &Inst, access: Access, address: Scattered, factor: i64) -> Option<Lookup> {
        let scale = address.index.map_or(1, |index| index.scale);
        matches!(inst.op, Op::Load(_)).then(|| self.table_of(access, address.vector, scale, factor))?
    }

    fn checked_gather(
        &mut self,
        value: Value,
        inst: &Inst,
        access: Access,
        address: Scattered,
        doubt: Option<Doubt>,
    ) -> Registers {
        let (ty, scale) = (self.ty(address.vector), address.index.map_or(1, |index| index.scale));
        // The hardware scales by up to 8; the rest goes into the indices, which must then be small enough.
        let step =
            if access.size < 4 && !self.has_margins(access.space) { 1 } else { 1 << scale.trailing_zeros().min(3) };
        let (factor, raw) = (scale / step, self.parts(address.vector));
        let multiply = |this: &mut Self, vector| match (factor as u64).is_power_of_two() {
            true => this.out.vector_int(Shl, B32, vector, Operand::Imm(factor.ilog2().into())),
            false => this.out.vector_int(Mul, B32, vector, Operand::Imm(factor)),
        };
        let indices: Registers = raw.iter().map(|&vector| multiply(self, vector)).collect();
        let base = self.sum(B64, address.base);
        let table = self.table(inst, access, address, factor);
        let spare = (access.space == Space::Shared).then_some(Operand::ZERO);
        let mut checked =
            Checked { indexing: Indexing { ty, scale: step as u8 }, base, indices: &indices, spare, table, doubt };
        if self.is_valid(inst.args[0], access, is_write(inst)) {
            return self.transfer_all(value, inst, access, checked);
        }

        let site = self.out.site(Service::Trap(Trap::Trap));
        let window = crate::jit::window_address(site);
        let unit = u32::from(access.align).max(step as u32);
        let start = self.out.load(window.plus(offset_of!(Window, start) as i64), 8, Operand::ZERO);
        let count = Elements { at: window.plus(offset_of!(Window, count) as i64), size: ty.bits() as u8 / 8 };
        let count = self.out.here(Class::Vector, Lop::SplatLoad(count), &[Operand::ZERO]).into();
        // Counts steps from the window's start. A base that is off them, or far away, fails.
        let (bias, bad_base) = match (address.index, ty) {
            (Some(_), _) => {
                let distance = self.out.int(Sub, B64, base, start);
                let steps = self.out.scalar(Lop::RotateRight, &[distance, Operand::Imm(step.ilog2().into())]);
                (steps, self.out.int(ShrU, B64, steps, Operand::Imm(31)))
            }
            (None, B64) => (self.out.int(Sub, B64, Operand::ZERO, start), Operand::ZERO),
            (None, _) => (Operand::ZERO, Operand::ZERO),
        };
        if address.index.is_some() {
            checked.spare = Some(self.out.int(Sub, B32, Operand::ZERO, bias));
        }
        let bias = if bias == Operand::ZERO { bias } else { self.out.splat(ty, bias) };
        let largest = i64::from(i32::MAX) / factor;
        let may_overflow = address.index.is_some_and(|index| !(index.signed && factor == 1))
            && self.shapes.facts[address.vector].max > largest as u64;
        let outside = self.any_active(ty, &indices, |this, part, vector| {
            let mut units = this.out.vector_int(Add, ty, vector, bias);
            if unit > step as u32 {
                units = this
                    .out
                    .vector(Lop::VectorRotateRight(ty), &[units, Operand::Imm((unit / step as u32).ilog2().into())]);
            }
            let outside = this.out.mask(Lop::VectorCompare(Cond::GeU, ty), &[units, count]);
            if !may_overflow {
                return outside;
            }
            let largest = this.out.splat(B32, Operand::Imm(largest));
            let too_large = this.out.mask(Lop::VectorCompare(Cond::GtU, B32), &[raw[part], largest]);
            this.out.mask_int(Or, B32, outside, too_large)
        });
        let failed = self.out.int(Or, B64, outside, bad_base);
        // Addresses that lie in a window of modest size make indices of half the width.
        let narrows = (ty, access.space) == (B64, Space::Generic) && self.shapes.variant.safe_scale == 1;
        let scale =
            if access.size < 4 && !self.has_margins(access.space) { 1 } else { access.align.min(access.size.max(4)) };
        let transfer = |this: &mut Self| {
            if !narrows {
                return this.transfer_all(value, inst, access, checked);
            }
            let narrow = |pair: &[Operand]| {
                let steps = [pair[0], pair[1]].map(|addresses| {
                    let offsets = this.out.vector_int(Add, B64, addresses, bias);
                    this.out.vector_int(ShrU, B64, offsets, Operand::Imm(scale.ilog2().into()))
                });
                this.out.vector(Lop::Truncate, &steps)
            };
            let indices: Registers = raw.chunks(2).map(narrow).collect();
            let (indexing, spare) = (Indexing { ty: B32, scale }, Some(Operand::ZERO));
            this.transfer_all(
                value,
                inst,
                access,
                Checked { indexing, base: start, indices: &indices, spare, table: None, doubt },
            )
        };
        let step = if narrows { Some(scale.into()) } else { address.index.map(|_| step as u32) };
        let form = WindowForm { unit, step };
        self.choose(Test(Cond::Ne, B64, failed, Operand::ZERO), true, transfer, |this| {
            this.memory_service(value, inst, Some((site, form)))
        })
    }
}
