//! Accesses whose addresses are a scalar for each row plus constants. One scalar check covers all lanes, and nearby
//! accesses share it.

use super::Lowering;

use super::pattern::{Pattern, row_start};
use super::services::argument_row;
use super::shape::{Affine, Indexed, Shape};
use super::values::{Registers, Rep, Scalar, halves};
use crate::ir::*;
use crate::jit::lir::*;
use crate::jit::site::{Index, Service, SpanAccess, SpanCheck};
use crate::runtime::Context;

use smallvec::SmallVec;
use std::mem::offset_of;

use std::ops::Range;
use std::sync::Arc;

/// Constants within this stay within a displacement when a few are added.
const LARGEST_OFFSET: i64 = 1 << 27;
const SPARSE_STEP: i64 = 16;

/// Accesses with equal keys can share a check.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CheckKey {
    space: Space,
    align: u8,
    lanes: u64,
    base: Option<Vreg>,
    index: Option<(Option<Vreg>, Index)>,
    /// The displacement's stretch of memory, and its misalignment.
    near: (i64, i64),
}

/// What the lanes of an address add: bytes, and steps of a scaled index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    rows: u8,
    bytes: Pattern,
    steps: Pattern,
    scale: i64,
}

/// An address before its check.
pub struct Linear {
    /// For each row, the base and the index.
    pub rows: SmallVec<[(Scalar, Scalar); 1]>,
    pub index: Option<Index>,
    /// What each lane adds to its row's first: to the index, and in all, in bytes.
    pub steps: Arc<[i32]>,
    pub offsets: Arc<[i32]>,
    /// No lane can be out of range.
    pub is_valid: bool,
}

/// A checked address.
#[derive(Clone)]
pub struct Span {
    pub access: Access,
    pub rows: SmallVec<[(At, Operand); 1]>,
    /// In bytes, from the first lane of the row.
    pub offsets: Box<[i64]>,
    /// What lies around the active lanes' addresses is harmless to read.
    pub is_padded: bool,
}

pub fn space_start(space: Space) -> At {
    match space {
        Space::Shared => At::context(offset_of!(Context, shared)),
        Space::Param => At::context(offset_of!(Context, parameters)),
        _ => At(Anchor::None, 0),
    }
}

impl Lowering<'_> {
    fn layout(&self, address: Value) -> Option<(Layout, Option<(Value, Index)>)> {
        match self.shapes.of[address] {
            Shape::Affine(Affine { rows, pattern, .. }) => {
                Some((Layout { rows, bytes: pattern, steps: Pattern::ZERO, scale: 1 }, None))
            }
            Shape::Indexed(Indexed { rows, pattern, index, signed, scale }) if self.is_safe_scale(scale) => {
                let affine = self.shapes.of[index].affine()?;
                Some((
                    Layout { rows: rows.max(affine.rows), bytes: pattern, steps: affine.pattern, scale },
                    Some((index, Index { signed, scale })),
                ))
            }
            _ => None,
        }
    }

    pub(super) fn needs_service(&self, address: Value, access: Access) -> bool {
        access.needs_service()
            || access.is_shared_by_cpus()
                && !self.out.target.is_strongly_ordered()
                && !self.shapes.of[address].is_uniform()
    }

    pub(super) fn has_margins(&self, space: Space) -> bool {
        space != Space::Generic || self.shapes.variant.has_margins
    }

    pub(super) fn is_safe_scale(&self, scale: i64) -> bool {
        (self.shapes.variant.safe_scale..1 << 20).contains(&scale.unsigned_abs())
    }

    pub(super) fn is_span(&self, inst: &Inst, access: Access) -> bool {
        let address = inst.args[0];
        let Some((layout, index)) = self.layout(address) else { return false };
        let is_near = [(layout.bytes, 1), (layout.steps, layout.scale.abs())].into_iter().all(|(pattern, scale)| {
            let limit = LARGEST_OFFSET / 4 / scale;
            pattern == Pattern::ZERO
                || self.shapes.patterns[pattern].iter().all(|offset| (-limit..limit).contains(offset))
        });
        // Inactive lanes would often lie beyond shared memory, and fail a check of them all.
        let is_sparse = access.space == Space::Shared && self.shapes.patterns[layout.bytes][7].abs() > 7 * SPARSE_STEP;
        // So would any beyond one variable, to which the checker holds an access.
        let is_exact = matches!(inst.op, Op::Check(_)) && access.space == Space::Generic;
        let is_sparse = is_sparse || is_exact && !self.shapes.of[address].is_uniform();
        let is_near = is_near && (!is_sparse || self.is_full() || self.is_valid(address, access, true));
        // Nothing would guard an unchecked index against wrapping.
        is_near && !self.needs_service(address, access) && !(access.space == Space::Checked && index.is_some())
    }

    /// Whether the facts alone show that no lane can fault.
    pub(super) fn is_valid(&self, address: Value, access: Access, write: bool) -> bool {
        let end = match access.space {
            Space::Checked => return true,
            Space::Generic => return false,
            Space::Param if write => return false,
            Space::Param => self.limits.info.parameter_bytes,
            Space::Shared => SHARED_START + self.limits.info.static_shared_bytes,
            Space::Local => self.limits.local_size,
        };
        let facts = self.shapes.facts[address];
        facts.max.saturating_add(access.bytes().into()) <= end.into() && facts.trailing_zeros() >= access.align.ilog2()
    }

    fn linear(&mut self, inst: &Inst, access: Access) -> Linear {
        let address = inst.args[0];
        let (layout, index) = self.layout(address).expect("the address is a span");
        let row = |row| {
            let base = self.base(address, row, layout.rows);
            (base, index.map_or(Operand::ZERO.into(), |(index, _)| self.base(index, row, layout.rows)))
        };
        let rows = (0..layout.rows.into()).map(row).collect();
        let (patterns, lanes) = (&self.shapes.patterns, self.out.lanes);
        let within_row = |pattern: Pattern, lane: usize| {
            patterns[pattern][lane] - patterns[pattern][row_start(lane, lanes, layout.rows)]
        };
        let offset = |lane| (within_row(layout.bytes, lane) + within_row(layout.steps, lane) * layout.scale) as i32;
        let [steps, offsets] = self
            .offsets
            .entry(layout)
            .or_insert_with(|| {
                [
                    (0..lanes).map(|lane| within_row(layout.steps, lane) as i32).collect(),
                    (0..lanes).map(offset).collect(),
                ]
            })
            .clone();
        Linear {
            rows,
            index: index.map(|(_, index)| index),
            steps,
            offsets,
            is_valid: self.is_valid(address, access, is_write(inst)),
        }
    }

    fn in_register(&mut self, ty: Type, scalar: Scalar) -> Scalar {
        self.out.scalar(Lop::Int(IntOp::Add, ty), &[scalar.variable(), Operand::Imm(scalar.add)]).into()
    }

    pub(super) fn check_span(&mut self, inst: &Inst, access: Access, linear: &Linear) -> Span {
        let (ty, scale) = (access.space.address_type(), linear.index.map_or(1, |index| index.scale));
        let row_length = self.out.lanes / linear.rows.len();
        let row = |(row, &(mut base, mut index)): (usize, &(Scalar, Scalar))| {
            if base.add.unsigned_abs() > LARGEST_OFFSET as u64 {
                base = self.in_register(ty, base);
            }
            if index.add.abs() > LARGEST_OFFSET / scale.abs() {
                index = self.in_register(Type::B32, index);
            }
            let displacement = base.add + index.add * scale;
            let at = space_start(access.space).plus(displacement);
            if linear.is_valid {
                // Only the sum is known to be in range.
                let signed = ty == Type::B32 && base.add != 0 && base.reg.is_some();
                return (at, if signed { self.out.scalar(Lop::Sext, &[base.variable()]) } else { base.variable() });
            }
            let (align, lanes) = (access.align, (u64::MAX >> (64 - row_length)) << (row * row_length));
            let near = (
                (displacement + SpanCheck::REACH / 2).div_euclid(SpanCheck::REACH),
                displacement.rem_euclid(align.into()),
            );
            let key = CheckKey {
                space: access.space,
                align,
                lanes,
                base: base.reg,
                index: linear.index.map(|form| (index.reg, form)),
                near,
            };
            let (site, pointer) =
                self.open_checks.get(&key).copied().filter(|_| self.out.conditional_depth == 0).unwrap_or_else(|| {
                    // A row with no active lane gets a harmless pointer instead.
                    let has_lanes = linear.rows.len() == 1 || self.is_full();
                    let kept =
                        base.reg.filter(|_| has_lanes && linear.index.is_none() && access.space == Space::Generic);
                    let check = SpanCheck::new(access.space, align.into(), lanes, linear.index, kept.is_some());
                    let (site, args) =
                        (self.out.site(Service::Check(check)), [base.variable(), index.variable(), self.active]);
                    match kept {
                        Some(base) => {
                            self.out.act(Lop::Check(site), &args);
                            (site, base)
                        }
                        None => (site, self.out.here(Class::Scalar, Lop::Check(site), &args)),
                    }
                });
            if self.out.conditional_depth == 0 {
                self.open_checks.insert(key, (site, pointer));
            }
            let Service::Check(check) = &mut self.out.code.sites[site].service else {
                unreachable!("it was made as one")
            };
            let (steps, offsets) = (linear.steps.clone(), linear.offsets.clone());
            check.add(SpanAccess {
                bytes: access.bytes(),
                displacement,
                index_offset: index.add,
                steps,
                offsets,
                write: is_write(inst),
                line: inst.line,
            });
            (at, pointer.into())
        };
        let rows = linear.rows.iter().enumerate().map(row).collect();
        let offsets: Box<[i64]> = linear.offsets.iter().map(|&offset| offset.into()).collect();
        let is_padded = self.has_margins(access.space) && offsets.iter().all(|offset| offset.abs() < SpanCheck::REACH);
        Span { access, rows, offsets, is_padded }
    }

    /// Any access, for all lanes.
    pub(super) fn lower_access(&mut self, value: Value, inst: &Inst) {
        let (address, access) = (inst.args[0], inst.op.access().expect("it is an access"));
        if !self.is_span(inst, access) {
            let results = self.scattered_access(value, inst, access);
            return self.bind_results(value, results);
        }
        if !self.shapes.of[address].is_uniform() && !matches!(inst.op, Op::Check(_)) {
            return self.lower_span_slices(value, inst, 0..self.out.slices());
        }
        let linear = self.linear(inst, access);
        let (at, pointer) = self.check_span(inst, access, &linear).rows[0];
        let elements =
            |index: usize| Elements { at: at.plus(index as i64 * i64::from(access.size)), size: access.size };
        for (index, &element) in inst.args[1..].iter().enumerate() {
            let scalar = self.any_active_lane(element);
            access.is_shared_by_cpus().then(|| self.out.act(Lop::Fence(Fence::Release), &[]));
            self.out.act(Lop::Store(elements(index)), &[pointer, scalar]);
        }
        for (index, result) in self.results(value).into_iter().enumerate() {
            let Some(result) = result else { continue };
            if access.space == Space::Param && pointer == Operand::ZERO {
                let scalar = self.out.homed(Class::Scalar, Home::Element(elements(index).at, access.size));
                self.bind_scalar(result, scalar);
            } else if self.wanted_as_scalar[result] || access.size < 4 {
                let scalar = self.out.here(Class::Scalar, Lop::Load(elements(index)), &[pointer]);
                self.bind_scalar(result, scalar.into());
            } else {
                let vector = self.out.here(Class::Vector, Lop::SplatLoad(elements(index)), &[pointer]);
                self.bind(result, Rep::Splat(vector.into()));
            }
            access.is_shared_by_cpus().then(|| self.out.act(Lop::Fence(Fence::Acquire), &[]));
        }
    }

    pub(super) fn any_active_lane(&mut self, value: Value) -> Operand {
        if self.shapes.of[value].is_uniform() {
            return self.scalar(value);
        }
        let (parts, size) = (self.parts(value), 4 * halves(self.ty(value)) as u8);
        self.store_vectors(argument_row(0), &parts);
        let lane = self.first_lane();
        let offset = self.out.int(IntOp::Shl, Type::B32, lane, Operand::Imm(size.ilog2().into()));
        self.out.load(argument_row(0), size, offset)
    }

    pub(super) fn checked_span(&mut self, inst: &Inst) -> Span {
        let access = inst.op.access().expect("it is an access");
        let linear = self.linear(inst, access);
        let span = self.check_span(inst, access, &linear);
        self.prefetch(inst.args[0], &span);
        span
    }

    /// Whether each lane's address is one more than the last, within its row.
    pub(super) fn is_run_of_bytes(&self, inst: &Inst) -> bool {
        self.layout(inst.args[0]).is_some_and(|(Layout { rows, bytes, steps, scale }, _)| {
            let (patterns, length) = (&self.shapes.patterns, self.out.lanes / usize::from(rows));
            let offset = |lane: usize| patterns[bytes][lane].wrapping_add(patterns[steps][lane].wrapping_mul(scale));
            (1..self.out.lanes).all(|lane| lane % length == 0 || offset(lane) == offset(lane - 1).wrapping_add(1))
        }) && inst.op.access().is_some_and(|access| self.is_span(inst, access))
    }

    pub(super) fn lower_span_slices(&mut self, value: Value, inst: &Inst, slices: Range<usize>) {
        let access = inst.op.access().expect("it is an access");
        let span = self.spans.remove(&value).unwrap_or_else(|| self.checked_span(inst));
        if let Some(streams) = self.streams(value, &span) {
            let store = |this: &mut Self, is_streaming: bool| {
                let active = if is_streaming { this.out.full() } else { this.active };
                let before = std::mem::replace(&mut this.active, active);
                this.is_streaming = is_streaming;
                slices.clone().for_each(|slice| drop(this.span_slice(value, inst, &span, slice)));
                (this.active, this.is_streaming) = (before, false);
                Registers::new()
            };
            self.choose(streams, true, |this| store(this, false), |this| store(this, true));
        } else {
            for slice in slices.clone() {
                let mut registers = self.span_slice(value, inst, &span, slice).into_iter();
                for result in self.results(value).into_iter().flatten() {
                    registers
                        .by_ref()
                        .take(halves(access.element_type()))
                        .for_each(|register| self.bind_next(result, register));
                }
            }
        }
        self.loaded.clear();
        if slices.end < self.out.slices() {
            self.spans.insert(value, span);
        }
    }
}

pub fn is_write(inst: &Inst) -> bool {
    matches!(inst.op, Op::Store(_) | Op::Atomic(..))
}
