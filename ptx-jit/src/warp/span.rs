//! Accesses whose addresses are a scalar for each row plus constants. One scalar check covers all lanes, and nearby
//! accesses share it. The constants decide between a broadcast, a plain vector, shuffled vectors and a gather.

use super::Lowering;
use super::builder::Test;
use super::pattern::{Offsets, Pattern};
use super::services::argument_row;
use super::shape::{Affine, Shape};
use super::values::{Registers, Rep, Scalar, halves};
use crate::WARP_SIZE;
use crate::ir::*;
use crate::jit::lir::*;
use crate::jit::site::{Index, Service, SpanAccess, SpanCheck};
use crate::runtime::Context;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;

/// Constants within this stay within a displacement when a few are added.
const LARGEST_OFFSET: i64 = 1 << 27;

/// Accesses with equal keys can share a check.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CheckKey {
    space: Space,
    size: u32,
    lanes: u32,
    base: Option<Vreg>,
    index: Option<(Option<Vreg>, Index)>,
    /// The displacement's stretch of memory, and its misalignment.
    near: (i64, i64),
}

/// An address before its check.
pub struct Linear {
    /// For each row, the base and the index.
    pub rows: SmallVec<[(Scalar, Scalar); 1]>,
    pub index: Option<Index>,
    pub offsets: Arc<[i32; WARP_SIZE]>,
    /// No lane can be out of range.
    pub is_valid: bool,
}

/// A checked address.
#[derive(Clone)]
pub struct Span {
    access: Access,
    rows: SmallVec<[(At, Operand); 1]>,
    /// In bytes, from the first lane of the row.
    offsets: Box<Offsets>,
}

/// The lanes of one register that lie in one row.
struct Segment<'a> {
    at: At,
    pointer: Operand,
    /// The register's elements that these lanes are.
    elements: Range<usize>,
    /// For those elements, without the offset of the vector's element.
    offsets: &'a [i64],
    /// All offsets of its row that belong to the same slice.
    neighbours: &'a [i64],
    row_is_level: bool,
}

impl Segment<'_> {
    fn has_step(&self, step: i64) -> bool {
        self.offsets.windows(2).all(|pair| pair[1] - pair[0] == step)
    }

    fn mask_bits(&self) -> i64 {
        (1 << self.elements.end) - (1 << self.elements.start)
    }

    /// The bytes that the slice touches in this row.
    fn extent(&self, access: Access) -> Range<i64> {
        let (low, high) = self
            .neighbours
            .iter()
            .fold((i64::MAX, i64::MIN), |(low, high), &offset| (low.min(offset), high.max(offset)));
        low..high + i64::from(access.bytes())
    }
}

pub fn space_start(space: Space) -> At {
    match space {
        Space::Shared => At::context(offset_of!(Context, shared)),
        Space::Param => At::context(offset_of!(Context, parameters)),
        _ => At(Anchor::None, 0),
    }
}

impl Span {
    fn segments(&self, first: usize, width: usize, slice_width: usize) -> impl Iterator<Item = Segment<'_>> {
        let row_length = WARP_SIZE / self.rows.len();
        let (length, shared) = (width.min(row_length), slice_width.min(row_length));
        (first..first + width).step_by(length).map(move |lane| {
            let (at, pointer) = self.rows[lane / row_length];
            let row = &self.offsets[lane / row_length * row_length..][..row_length];
            Segment {
                at,
                pointer,
                elements: lane - first..lane - first + length,
                offsets: &self.offsets[lane..][..length],
                neighbours: &self.offsets[lane / shared * shared..][..shared],
                row_is_level: row.iter().all(|&offset| offset == 0),
            }
        })
    }

    /// Whether what lies around the active lanes' addresses is our own memory, and so harmless to read.
    fn is_padded(&self) -> bool {
        let is_near = self.offsets.iter().all(|offset| offset.abs() < SpanCheck::REACH);
        matches!(self.access.space, Space::Shared | Space::Param) && is_near
    }
}

impl Lowering<'_> {
    fn linear_shape(&self, address: Value) -> Option<(Affine, Option<(Value, Index)>)> {
        match self.shapes.of[address] {
            Shape::Affine(affine) => Some((affine, None)),
            Shape::Indexed(indexed) if self.is_safe_scale(indexed.scale) => match self.shapes.of[indexed.index] {
                Shape::Affine(affine) => {
                    let index = Index { signed: indexed.signed, scale: indexed.scale };
                    Some((Affine { rows: affine.rows.max(indexed.rows), ..affine }, Some((indexed.index, index))))
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn is_safe_scale(&self, scale: i64) -> bool {
        (self.shapes.variant.safe_scale..1 << 20).contains(&scale.unsigned_abs())
    }

    pub(super) fn is_span(&self, address: Value, access: Access) -> bool {
        let Some((affine, index)) = self.linear_shape(address) else { return false };
        let limit = LARGEST_OFFSET / 2 / index.map_or(1, |(_, index)| index.scale.abs());
        let is_near = affine.pattern == Pattern::ZERO
            || self.shapes.patterns[affine.pattern].iter().all(|offset| (-limit..limit).contains(offset));
        // Nothing would guard an unchecked index against wrapping.
        is_near && !access.needs_service() && !(access.space == Space::Checked && index.is_some())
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
        facts.max.saturating_add(access.bytes().into()) <= end.into()
            && facts.trailing_zeros() >= access.bytes().ilog2()
    }

    fn linear(&mut self, inst: &Inst, access: Access) -> Linear {
        let address = inst.args[0];
        let (affine, index) = self.linear_shape(address).expect("the address is a span");
        let row = |row| {
            let base = self.base(address, row, affine.rows);
            (base, index.map_or(Operand::ZERO.into(), |(index, _)| self.base(index, row, affine.rows)))
        };
        let rows = (0..affine.rows.into()).map(row).collect();
        let pattern = &self.shapes.patterns[affine.pattern];
        let within_row = |lane: usize| (pattern[lane] - pattern[super::pattern::row_start(lane, affine.rows)]) as i32;
        let offsets = self
            .offsets
            .entry((affine.pattern, affine.rows))
            .or_insert_with(|| Arc::new(std::array::from_fn(within_row)));
        Linear {
            rows,
            index: index.map(|(_, index)| index),
            offsets: offsets.clone(),
            is_valid: self.is_valid(address, access, is_write(inst)),
        }
    }

    fn in_register(&mut self, ty: Type, scalar: Scalar) -> Scalar {
        self.out.scalar(Lop::Int(IntOp::Add, ty), &[scalar.variable(), Operand::Imm(scalar.add)]).into()
    }

    pub(super) fn check_span(&mut self, inst: &Inst, access: Access, linear: &Linear) -> Span {
        let (ty, scale) = (access.space.address_type(), linear.index.map_or(1, |index| index.scale));
        let row_length = WARP_SIZE / linear.rows.len();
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
            let (size, lanes) = (access.bytes(), (u32::MAX >> (WARP_SIZE - row_length)) << (row * row_length));
            let near = (
                (displacement + SpanCheck::REACH / 2).div_euclid(SpanCheck::REACH),
                displacement.rem_euclid(size.into()),
            );
            let key = CheckKey {
                space: access.space,
                size,
                lanes,
                base: base.reg,
                index: linear.index.map(|form| (index.reg, form)),
                near,
            };
            let (site, pointer) =
                self.open_checks.get(&key).copied().filter(|_| self.out.conditional_depth == 0).unwrap_or_else(|| {
                    let site = self.out.site(Service::Check(SpanCheck {
                        space: access.space,
                        size,
                        lanes,
                        index: linear.index,
                        accesses: Vec::new(),
                    }));
                    let pointer = self.out.new_vreg(Class::Scalar);
                    self.out.write(pointer, Lop::Check(site), &[base.variable(), index.variable(), self.active]);
                    (site, pointer)
                });
            if self.out.conditional_depth == 0 {
                self.open_checks.insert(key, (site, pointer));
            }
            let Service::Check(check) = &mut self.out.code.sites[site].service else {
                unreachable!("it was made as one")
            };
            let offsets = linear.offsets.clone();
            check.accesses.push(SpanAccess {
                displacement,
                index_offset: index.add,
                offsets,
                write: is_write(inst),
                line: inst.line,
            });
            (at, pointer.into())
        };
        let rows = linear.rows.iter().enumerate().map(row).collect();
        Span { access, rows, offsets: Box::new(linear.offsets.map(|offset| i64::from(offset) * scale)) }
    }

    /// Any access, for all lanes.
    pub(super) fn lower_access(&mut self, value: Value, inst: &Inst) {
        let (address, access) = (inst.args[0], inst.op.access().expect("it is an access"));
        if !self.is_span(address, access) {
            let results = self.scattered_access(value, inst, access);
            return self.bind_results(value, results);
        }
        if !self.shapes.of[address].is_uniform() && !matches!(inst.op, Op::Check(_)) {
            return (0..self.out.target.slices()).for_each(|slice| self.lower_span_slice(value, inst, slice));
        }
        let linear = self.linear(inst, access);
        let (at, pointer) = self.check_span(inst, access, &linear).rows[0];
        let elements =
            |index: usize| Elements { at: at.plus(index as i64 * i64::from(access.size)), size: access.size };
        for (index, &element) in inst.args[1..].iter().enumerate() {
            let scalar = self.any_active_lane(element);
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
        }
    }

    fn any_active_lane(&mut self, value: Value) -> Operand {
        if self.shapes.of[value].is_uniform() {
            return self.scalar(value);
        }
        let (parts, size) = (self.parts(value), 4 * halves(self.ty(value)) as u8);
        self.store_vectors(argument_row(0), &parts);
        let offset = self.first_lane_offset(size);
        self.out.load(argument_row(0), size, offset)
    }

    pub(super) fn lower_span_slice(&mut self, value: Value, inst: &Inst, slice: usize) {
        let access = inst.op.access().expect("it is an access");
        let span = self.spans.remove(&value).unwrap_or_else(|| {
            let linear = self.linear(inst, access);
            self.check_span(inst, access, &linear)
        });
        let mut registers = self.span_slice(value, inst, &span, slice).into_iter();
        for result in self.results(value).into_iter().flatten() {
            registers
                .by_ref()
                .take(halves(access.element_type()))
                .for_each(|register| self.bind_next(result, register));
        }
        if slice + 1 < self.out.target.slices() {
            self.spans.insert(value, span);
        }
    }

    /// Gives the slice's registers of each used result.
    pub(super) fn span_slice(&mut self, value: Value, inst: &Inst, span: &Span, slice: usize) -> Registers {
        let access = span.access;
        let go = |this: &mut Self, whole: bool| match inst.op {
            Op::Load(_) => this.load_slice(value, span, slice, whole),
            _ => this.store_slice(&inst.args[1..], span, slice, whole),
        };
        let is_own_memory = span.is_padded() || access.space == Space::Checked;
        if self.active == Operand::ALL || !is_write(inst) && is_own_memory {
            return go(self, true);
        }
        // A mask serves the plain forms, but shuffled vectors need all lanes to be valid.
        let (lanes, ty, target) = (self.out.target.lanes(), access.element_type(), self.out.target);
        let gains =
            span.segments(slice * lanes, lanes, lanes).any(|segment| match segment.has_step(access.size.into()) {
                true if access.count == 1 => !target.has_masks() && (is_write(inst) || access.size < 4),
                _ if segment.row_is_level => false,
                _ => {
                    self.window_count(&segment, access) <= self.window_limit(access) * halves(ty)
                        && (access.size >= 4 || !is_write(inst))
                }
            });
        if !gains {
            return go(self, false);
        }
        self.choose(
            Test(Cond::Ne, Type::B32, self.active, Operand::ALL),
            true,
            |this| go(this, true),
            |this| go(this, false),
        )
    }

    /// The vectors that cover what a segment touches.
    fn window_count(&self, segment: &Segment, access: Access) -> usize {
        let (start, bytes) = (segment.extent(access).start, self.out.target.vector_bytes() as i64);
        if segment.offsets.iter().any(|offset| (offset - start) % i64::from(access.bytes()) != 0) {
            return usize::MAX;
        }
        let mut windows: Vec<_> = segment.offsets.iter().map(|offset| (offset - start) / bytes).collect();
        windows.sort_unstable();
        windows.dedup();
        windows.len()
    }

    /// Beyond this many for a register, gathering is faster.
    fn window_limit(&self, access: Access) -> usize {
        (self.out.width(access.element_type()) / 2).max(4)
    }

    fn segment_mask(&mut self, segment: &Segment, part: usize, ty: Type, whole: bool) -> Operand {
        let (own, active) = (
            self.out.constant_mask(segment.mask_bits(), ty),
            if whole { Operand::ALL } else { self.active_mask(part, ty) },
        );
        self.out.mask_int(IntOp::And, ty, active, own)
    }

    fn segment_indices(&mut self, segment: &Segment) -> Operand {
        let offset =
            |element: usize| element.checked_sub(segment.elements.start).and_then(|lane| segment.offsets.get(lane));
        self.out.constant(Type::B32, |element| offset(element).map_or(0, |&offset| offset as u64))
    }

    /// If `whole`, every lane's address may be read.
    fn load_slice(&mut self, value: Value, span: &Span, slice: usize, whole: bool) -> Registers {
        let (access, ty) = (span.access, span.access.element_type());
        let (size, width, lanes) = (access.size, self.out.width(ty), self.out.target.lanes());
        let mut loaded = FxHashMap::default();
        let mut registers = Registers::new();
        for (element, _) in self.results(value).into_iter().enumerate().filter(|(_, result)| result.is_some()) {
            let skip = element as i64 * i64::from(size);
            for part in slice * halves(ty)..(slice + 1) * halves(ty) {
                let mut register = None;
                for segment in span.segments(part * width, width, lanes) {
                    let at = segment.at.plus(skip + segment.offsets[0]);
                    let vector = if segment.has_step(0) && (whole || segment.row_is_level) {
                        self.out.here(Class::Vector, Lop::SplatLoad(Elements { at, size }), &[segment.pointer]).into()
                    } else if segment.has_step(size.into()) && (whole || size >= 4 || self.out.target.has_masks()) {
                        let mask = if whole && span.is_padded() {
                            Operand::ALL
                        } else {
                            self.segment_mask(&segment, part, ty, whole)
                        };
                        let at = at.plus(-(segment.elements.start as i64) * i64::from(size));
                        self.out
                            .here(Class::Vector, Lop::VectorLoad(Elements { at, size }), &[segment.pointer, mask])
                            .into()
                    } else if let Some(vector) =
                        whole.then(|| self.load_shuffled(span, &segment, skip, &mut loaded)).flatten()
                    {
                        vector
                    } else {
                        let (indices, mask) =
                            (self.segment_indices(&segment), self.segment_mask(&segment, part, ty, false));
                        let elements = Elements { at: segment.at.plus(skip), size };
                        self.gather(elements, Indexing { ty: Type::B32, scale: 1 }, segment.pointer, indices, mask)
                    };
                    let own = self.out.constant_mask(segment.mask_bits(), ty);
                    register = Some(register.map_or(vector, |others| self.out.select(ty, own, vector, others)));
                }
                registers.extend(register);
            }
        }
        registers
    }

    /// Loads the whole vectors that hold a segment's elements, and picks those out.
    fn load_shuffled(
        &mut self,
        span: &Span,
        segment: &Segment,
        skip: i64,
        loaded: &mut FxHashMap<(Operand, At), Operand>,
    ) -> Option<Operand> {
        let (access, bytes) = (span.access, self.out.target.vector_bytes() as i64);
        let extent = segment.extent(access);
        let room = if span.is_padded() { i64::MAX } else { extent.end - extent.start - bytes };
        if self.window_count(segment, access) > self.window_limit(access) || room < 0 && access.size < 4 {
            return None;
        }
        let mask = if room < 0 { Operand::Imm((1 << ((bytes + room) / 4)) - 1) } else { Operand::ALL };
        let words = halves(access.element_type());
        let mut wanted = vec![None; self.out.target.lanes()];
        let mut shifts = vec![0; wanted.len()];
        for (element, offset) in segment.elements.clone().zip(segment.offsets) {
            let from_start = offset + skip - extent.start;
            // The last vector ends where the checked bytes do.
            let window = (from_start / bytes * bytes).min(room.max(0));
            let at = segment.at.plus(extent.start + window);
            let load = || {
                self.out.here(Class::Vector, Lop::VectorLoad(Elements { at, size: 4 }), &[segment.pointer, mask]).into()
            };
            let (source, within) =
                (*loaded.entry((segment.pointer, at)).or_insert_with(load), (from_start - window) as usize);
            (0..words).for_each(|word| wanted[element * words + word] = Some((source, within / 4 + word)));
            shifts[element] = within as u64 % 4 * 8;
        }
        let picked = self.out.pick(&wanted);
        if access.size >= 4 {
            return Some(picked);
        }
        let shifts = self.out.constant(Type::B32, |element| shifts[element]);
        Some(self.narrow_field(picked, shifts, access.size))
    }

    pub(super) fn narrow_field(&mut self, words: Operand, shifts: Operand, size: u8) -> Operand {
        let shifted = self.out.vector_int(IntOp::ShrU, Type::B32, words, shifts);
        self.out.vector_int(IntOp::And, Type::B32, shifted, Operand::Imm((1 << (8 * size)) - 1))
    }

    /// If `whole`, all lanes are active.
    fn store_slice(&mut self, elements: &[Value], span: &Span, slice: usize, whole: bool) -> Registers {
        let (access, ty) = (span.access, span.access.element_type());
        let (size, width, lanes) = (access.size, self.out.width(ty), self.out.target.lanes());
        for part in slice * halves(ty)..(slice + 1) * halves(ty) {
            let data: Registers = elements.iter().map(|&element| self.part(element, part)).collect();
            for segment in span.segments(part * width, width, lanes) {
                if access.count == 1
                    && segment.has_step(size.into())
                    && (whole || size >= 4 || self.out.target.has_masks())
                {
                    let at = segment.at.plus(segment.offsets[0] - segment.elements.start as i64 * i64::from(size));
                    let mask = self.segment_mask(&segment, part, ty, whole);
                    self.out.act(Lop::VectorStore(Elements { at, size }), &[segment.pointer, data[0], mask]);
                } else if whole
                    && size >= 4
                    && self.window_count(&segment, access) <= self.window_limit(access) * data.len()
                {
                    self.store_shuffled(access, &segment, &data);
                } else {
                    let (indices, mask) =
                        (self.segment_indices(&segment), self.segment_mask(&segment, part, ty, whole));
                    for (skip, &data) in (0..).step_by(size.into()).zip(&data) {
                        let op = Lop::Scatter(
                            Elements { at: segment.at.plus(skip), size },
                            Indexing { ty: Type::B32, scale: 1 },
                        );
                        self.out.act(op, &[segment.pointer, indices, data, mask]);
                    }
                }
            }
        }
        Registers::new()
    }

    /// Puts the elements in the order of memory, and stores whole vectors with the gaps masked out.
    fn store_shuffled(&mut self, access: Access, segment: &Segment, data: &[Operand]) {
        let (lanes, words) = (self.out.target.lanes(), halves(access.element_type()));
        let start = segment.offsets.iter().copied().min().unwrap_or(0);
        let mut windows = std::collections::BTreeMap::new();
        for (element, offset) in segment.elements.clone().zip(segment.offsets) {
            for word in 0..data.len() * words {
                let place = (offset - start) as usize / 4 + word;
                windows.entry(place / lanes).or_insert_with(|| vec![None; lanes])[place % lanes] =
                    Some((data[word / words], element * words + word % words));
            }
        }
        for (window, wanted) in windows {
            let covered = (0..lanes).filter(|&at| wanted[at].is_some()).fold(0, |mask, at| mask | 1 << at);
            let (vector, mask) = (self.out.pick(&wanted), self.out.constant_mask(covered, Type::B32));
            let at = segment.at.plus(start + (window * 4 * lanes) as i64);
            self.out.act(Lop::VectorStore(Elements { at, size: 4 }), &[segment.pointer, vector, mask]);
        }
    }
}

pub fn is_write(inst: &Inst) -> bool {
    matches!(inst.op, Op::Store(_))
}
