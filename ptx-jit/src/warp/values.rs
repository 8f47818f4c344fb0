//! The registers that stand for each value, and its conversion to the form that an instruction needs.

use super::Lowering;
use super::builder::Test;
use super::pattern::Pattern;
use super::shape::{Affine, Indexed, Shape};

use crate::ir::{IntOp, Type, Value};
use crate::jit::lir::*;
use smallvec::SmallVec;

/// A register plus a constant. The sum is left undone, so that the constant can end up in an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub reg: Option<Vreg>,
    /// Sign-extended from the value's width.
    pub add: i64,
}

impl From<Operand> for Scalar {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Reg(reg) => Self { reg: Some(reg), add: 0 },
            Operand::Imm(add) => Self { reg: None, add },
        }
    }
}

impl Scalar {
    pub fn plus(self, ty: Type, offset: i64) -> Self {
        Self { add: ty.signed(self.add.wrapping_add(offset) as u64), ..self }
    }

    /// Without the constant.
    pub fn variable(self) -> Operand {
        self.reg.map_or(Operand::ZERO, Operand::Reg)
    }
}

pub type Registers = SmallVec<[Operand; 4]>;

#[derive(Clone, Debug)]
pub enum Rep {
    None,
    /// The base of each row.
    Scalars(SmallVec<[Scalar; 1]>),
    /// A uniform value, in every element of one vector.
    Splat(Operand),
    /// A byte for each lane, in one vector.
    Packed(Operand),
    /// A predicate, with a bit for each lane; all or none if it is uniform.
    Bits(Operand),
    /// A vector or mask for each slice, or two vectors for a `B64`. Later slices may be missing yet.
    Parts(Registers),
}

/// Which lanes an instruction is being lowered for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slice {
    /// All at once, as its operands are uniform.
    Any,
    Number(usize),
}

pub fn halves(ty: Type) -> usize {
    if ty == Type::B64 { 2 } else { 1 }
}

impl Lowering<'_> {
    pub(super) fn ty(&self, value: Value) -> Type {
        self.function.insts[value].ty
    }

    /// The registers that a varying value of type `ty` takes.
    pub(super) fn part_count(&self, ty: Type) -> usize {
        self.out.slices() * halves(ty)
    }

    pub(super) fn sum(&mut self, ty: Type, scalar: Scalar) -> Operand {
        self.out.int(IntOp::Add, ty, scalar.variable(), Operand::Imm(scalar.add))
    }

    /// The value of the first lane of `row`, if the warp had `rows` rows; for an indexed value, less its index.
    pub(super) fn base(&mut self, value: Value, row: usize, rows: u8) -> Scalar {
        let (ty, lane) = (self.ty(value), row * self.out.lanes / usize::from(rows));
        let base = match (self.shapes.fixed[value], &self.reps[value]) {
            (Some(bits), _) => Operand::Imm(ty.signed(bits)).into(),
            (_, Rep::Scalars(bases)) => bases[lane * bases.len() / self.out.lanes],
            (_, &Rep::Splat(vector)) => self.out.scalar(Lop::First(ty), &[vector]).into(),
            (_, rep) => unreachable!("{value:?} has no base: {rep:?}"),
        };
        match self.shapes.of[value] {
            Shape::Affine(Affine { pattern, .. }) | Shape::Indexed(Indexed { pattern, .. }) => {
                base.plus(ty, self.shapes.patterns[pattern][lane])
            }
            _ => base,
        }
    }

    /// A uniform value in a scalar register or as an immediate.
    pub(super) fn scalar(&mut self, value: Value) -> Operand {
        let base = self.base(value, 0, 1);
        self.sum(self.ty(value), base)
    }

    pub(super) fn is_full(&self) -> bool {
        self.active == self.out.full()
    }

    pub(super) fn has_bits(&self, value: Value) -> bool {
        self.shapes.fixed[value].is_some() || matches!(self.reps[value], Rep::Bits(_))
    }

    /// A predicate with a bit for each lane. Those of inactive lanes are garbage.
    pub(super) fn bits(&mut self, value: Value) -> Operand {
        if self.shapes.fixed[value].is_some() {
            let set = (0..self.out.lanes).filter(|&lane| self.shapes.fixed_lane(value, lane) == Some(1));
            let bits = Operand::Imm(self.out.bits.signed(set.fold(0, |bits, lane| bits | 1 << lane)));
            return if bits == self.out.full() { Operand::ALL } else { bits };
        }
        match self.reps[value].clone() {
            Rep::Bits(bits) => bits,
            Rep::Parts(masks) => self.masks_to_bits(&masks),
            rep => unreachable!("{value:?} is no predicate: {rep:?}"),
        }
    }

    pub(super) fn masks_to_bits(&mut self, masks: &[Operand]) -> Operand {
        let width = self.out.target.lanes();
        let in_pairs = self.out.target.joins_masks() && masks.iter().all(|mask| mask.reg().is_some());
        let together = 1 + usize::from(in_pairs);
        (0..).step_by(together * width).zip(masks.chunks(together)).fold(Operand::ZERO, |all, (first, masks)| {
            let bits = match masks[0] {
                Operand::Imm(bits) => Operand::Imm(bits & ((1 << width) - 1)),
                _ => self.out.scalar(Lop::MaskToBits(Type::B32), masks),
            };
            let shifted = self.out.sets(IntOp::Shl, bits, Operand::Imm(first));
            self.out.sets(IntOp::Or, all, shifted)
        })
    }

    /// A predicate as the mask for one register of type `ty`.
    pub(super) fn mask(&mut self, value: Value, slice: Slice, half: usize, ty: Type) -> Operand {
        let Slice::Number(slice) = slice else { return self.mask(value, Slice::Number(0), 0, ty) };
        let Rep::Parts(masks) = &self.reps[value] else {
            let (bits, first) = (self.bits(value), slice * self.out.target.lanes() + half * self.out.width(ty));
            return self.out.mask_from_bits(bits, if self.shapes.of[value].is_uniform() { 0 } else { first }, ty);
        };
        if ty == Type::B64 { self.mask_half(masks[slice], half) } else { masks[slice] }
    }

    /// From a mask of 32-bit elements, that of its low or its high half as 64-bit ones.
    pub(super) fn mask_half(&mut self, mask: Operand, half: usize) -> Operand {
        match (mask, self.out.mask_halves.get(&mask)) {
            (Operand::Imm(bits), _) => self.out.constant_mask(bits >> (half * self.out.width(Type::B64)), Type::B64),
            (_, Some(halves)) => halves[half],
            _ => self.out.mask(Lop::MaskHalf(half == 1), &[mask]),
        }
    }

    /// The active lanes as the mask for register number `part` of a value of type `ty`.
    pub(super) fn active_mask(&mut self, part: usize, ty: Type) -> Operand {
        self.out.mask_from_bits(self.active, part * self.out.width(ty), ty)
    }

    pub(super) fn vector(&mut self, value: Value, slice: Slice, half: usize) -> Operand {
        match slice {
            Slice::Any => self.part(value, 0),
            Slice::Number(slice) => self.part(value, slice * halves(self.ty(value)) + half),
        }
    }

    pub(super) fn parts(&mut self, value: Value) -> Registers {
        (0..self.part_count(self.ty(value))).map(|part| self.part(value, part)).collect()
    }

    /// Register number `part` of any value but a predicate.
    pub(super) fn part(&mut self, value: Value, part: usize) -> Operand {
        match (&self.reps[value], self.shapes.of[value]) {
            (Rep::Parts(parts), _) => parts[part],
            (&Rep::Splat(vector), _) => vector,
            (&Rep::Packed(bytes), _) => {
                let first = part * self.out.target.lanes();
                self.pick_bytes(bytes, 1, |element| first + element)
            }
            (_, Shape::Affine(affine)) => self.spread(value, affine.rows, affine.pattern, part),
            (_, Shape::Indexed(indexed)) => {
                let (offsets, bases) =
                    (self.scaled_index(indexed, part), self.spread(value, indexed.rows, indexed.pattern, part));
                let no_base = indexed.pattern == Pattern::ZERO
                    && (0..indexed.rows.into()).all(|row| self.base(value, row, indexed.rows) == Operand::ZERO.into());
                if no_base { offsets } else { self.out.vector_int(IntOp::Add, Type::B64, offsets, bases) }
            }
            (rep, shape) => unreachable!("{value:?} is {shape:?}, held as {rep:?}"),
        }
    }

    /// Each lane's base plus its offset.
    fn spread(&mut self, value: Value, rows: u8, pattern: Pattern, part: usize) -> Operand {
        let (ty, row_length) = (self.ty(value), self.out.lanes / usize::from(rows));
        let (width, offsets) = (self.out.width(ty), &self.shapes.patterns[pattern]);
        let first = part * width;
        let (mut adds, first_row) = (SmallVec::<[i64; 2]>::new(), first / row_length);
        let mut variable = None;
        for row in first_row..=(first + width - 1) / row_length {
            let base = self.base(value, row, rows);
            adds.push(base.add);
            if base.reg.is_some() || rows > 1 {
                let splat = self.out.splat(ty, base.variable());
                let from_here = self.out.constant_mask(-1 << (row * row_length).saturating_sub(first), ty);
                variable = Some(variable.map_or(splat, |earlier| self.out.select(ty, from_here, splat, earlier)));
            }
        }
        let offset = |element: usize| {
            offsets[first + element].wrapping_add(adds[(first + element) / row_length - first_row]) as u64
        };
        match variable {
            Some(variable) if (0..width).all(|element| offset(element) == 0) => variable,
            Some(variable) => {
                let offsets = self.out.constant(ty, offset);
                self.out.vector_int(IntOp::Add, ty, variable, offsets)
            }
            None => self.out.constant(ty, offset),
        }
    }

    /// The low or high half of a vector of 32-bit elements, in the low half.
    pub(super) fn half(&mut self, vector: Operand, half: usize) -> Operand {
        if half == 0 { vector } else { self.out.vector(Lop::HighHalf, &[vector]) }
    }

    pub(super) fn extend(&mut self, signed: bool, vector: Operand, half: usize) -> Operand {
        let half = self.half(vector, half);
        self.out.vector(Lop::Extend(signed), &[half])
    }

    fn scaled_index(&mut self, Indexed { index, signed, scale, .. }: Indexed, part: usize) -> Operand {
        let narrow = self.part(index, part / 2);
        let wide = self.extend(signed, narrow, part % 2);
        if (scale as u64).is_power_of_two() {
            return self.out.vector_int(IntOp::Shl, Type::B64, wide, Operand::Imm(scale.trailing_zeros().into()));
        }
        let fits = if signed { i32::try_from(scale).is_ok() } else { u32::try_from(scale).is_ok() };
        let factor = self.out.splat(Type::B64, Operand::Imm(scale));
        self.out
            .vector(if fits { Lop::MulWide(signed) } else { Lop::VectorInt(IntOp::Mul, Type::B64) }, &[wide, factor])
    }

    pub(super) fn bind(&mut self, value: Value, rep: Rep) {
        let (is_uniform, count) = (self.shapes.of[value].is_uniform(), self.out.lanes as u8);
        let mut mean =
            |operand: Operand, meaning| operand.reg().into_iter().for_each(|vreg| self.out.mean(vreg, meaning));
        match &rep {
            Rep::Parts(parts) => {
                self.reps[value] = Rep::None;
                return parts.iter().for_each(|&part| self.bind_next(value, part));
            }
            &Rep::Bits(bits) if !is_uniform => mean(bits, Meaning::Bits { first: 0, count }),
            &Rep::Bits(common) | &Rep::Splat(common) => mean(common, Meaning::Common),
            Rep::Scalars(bases) => bases.iter().for_each(|base| mean(base.variable(), Meaning::Common)),
            Rep::None | Rep::Packed(_) => {}
        }
        self.reps[value] = rep;
    }

    pub(super) fn bind_scalar(&mut self, value: Value, scalar: Operand) {
        self.bind(value, Rep::Scalars([scalar.into()].into()));
    }

    /// Gives a varying value its next register.
    pub(super) fn bind_next(&mut self, value: Value, register: Operand) {
        let ty = self.ty(value);
        let Rep::Parts(parts) = &mut self.reps[value] else {
            self.reps[value] = Rep::Parts(Registers::new());
            return self.bind_next(value, register);
        };
        let meaning = part_meaning(&self.out, ty, parts.len());
        parts.push(register);
        register.reg().into_iter().for_each(|vreg| self.out.mean(vreg, meaning));
    }

    /// Runs `rare` if `test` holds and otherwise `usual`, and merges the registers that they give.
    pub(super) fn choose(
        &mut self,
        test: Test,
        cold: bool,
        usual: impl FnOnce(&mut Self) -> Registers,
        rare: impl FnOnce(&mut Self) -> Registers,
    ) -> Registers {
        self.choose_unless(None, |_| test, cold, usual, rare)
    }

    /// The same, but if `shortcut` holds it runs `rare` without making the test.
    pub(super) fn choose_unless(
        &mut self,
        shortcut: Option<Test>,
        test: impl FnOnce(&mut Self) -> Test,
        cold: bool,
        usual: impl FnOnce(&mut Self) -> Registers,
        rare: impl FnOnce(&mut Self) -> Registers,
    ) -> Registers {
        let (other, join) = (self.out.new_label(), self.out.new_label());
        shortcut.inspect(|&shortcut| self.out.branch(shortcut, other));
        self.out.conditional_depth += 1;
        let test = test(self);
        self.out.branch(test, other);
        let first = usual(self);
        self.out.act(Lop::Jump(join), &first);
        self.cold_if(cold, |this| {
            this.out.act(Lop::Label(other), &[]);
            let second = rare(this);
            this.out.act(Lop::Jump(join), &second);
        });
        self.out.conditional_depth -= 1;
        let class = |this: &Self, operand: &Operand| {
            operand.reg().map_or(Class::Scalar, |vreg| this.out.code.vregs[vreg].class)
        };
        let merged: Registers = first.iter().map(|operand| self.out.new_vreg(class(self, operand)).into()).collect();
        self.out.act(Lop::Label(join), &merged);
        merged
    }

    pub(super) fn cold_if(&mut self, cold: bool, body: impl FnOnce(&mut Self)) {
        cold.then(|| self.out.act(Lop::Cold(true), &[]));
        body(self);
        cold.then(|| self.out.act(Lop::Cold(false), &[]));
    }
}

pub(super) fn part_meaning(out: &super::Builder, ty: Type, part: usize) -> Meaning {
    let (first, count) = ((part * out.width(ty)) as u8, out.width(ty) as u8);
    match ty {
        Type::B1 if out.target.has_masks() => Meaning::Bits { first, count },
        _ => Meaning::Elements { first, size: 4 * halves(ty) as u8 },
    }
}
