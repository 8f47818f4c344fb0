//! Moves the data of a checked span. Its offsets decide between a broadcast, a plain vector, shuffled vectors and a
//! gather.

use super::Lowering;
use super::builder::Test;
use super::permute::Wanted;
use super::span::{Span, is_write};
use super::values::{Registers, halves};
use crate::ir::*;
use crate::jit::lir::*;
use std::ops::Range;

/// The lanes of one register that lie in one row.
pub struct Segment<'a> {
    pub at: At,
    pub pointer: Operand,
    /// The register's elements that these lanes are.
    pub elements: Range<usize>,
    /// For those elements, without the offset of the vector's element.
    pub offsets: &'a [i64],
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

impl Span {
    fn segments(&self, first: usize, width: usize, slice_width: usize) -> impl Iterator<Item = Segment<'_>> {
        let row_length = self.offsets.len() / self.rows.len();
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
}

impl Lowering<'_> {
    /// Gives the slice's registers of each used result.
    pub(super) fn span_slice(&mut self, value: Value, inst: &Inst, span: &Span, slice: usize) -> Registers {
        let access = span.access;
        let go = |this: &mut Self, whole: bool| match inst.op {
            Op::Load(_) => this.load_slice(value, span, slice, whole),
            _ => this.store_slice(&inst.args[1..], span, slice, whole),
        };
        let is_own_memory = span.is_padded || access.space == Space::Checked;
        if self.is_full() || !is_write(inst) && is_own_memory {
            return go(self, true);
        }
        // A mask serves the plain forms, but shuffled vectors need all lanes to be valid.
        let (lanes, ty, target) = (self.out.target.lanes(), access.element_type(), self.out.target);
        let gains =
            span.segments(slice * lanes, lanes, lanes).any(|segment| match segment.has_step(access.size.into()) {
                true => !target.has_masks() && (is_write(inst) && access.space == Space::Generic || access.size < 4),
                _ if segment.row_is_level || is_write(inst) && segment.has_step(0) => false,
                _ if is_write(inst) => access.size >= 4 || !self.shapes.variant.has_byte_operations,
                _ => {
                    self.window_count(&segment, access)
                        <= self.window_limit(access) * halves(ty) * usize::from(access.count)
                }
            });
        if !gains {
            return go(self, false);
        }
        let arm = |this: &mut Self, whole: bool| {
            let registers = go(this, whole);
            this.loaded.clear();
            registers
        };
        self.choose(
            Test(Cond::Ne, self.out.bits, self.active, self.out.full()),
            true,
            |this| arm(this, true),
            |this| arm(this, false),
        )
    }

    /// The vectors that cover what a segment touches.
    fn window_count(&self, segment: &Segment, access: Access) -> usize {
        let (start, bytes) = (segment.extent(access).start, self.out.target.vector_bytes() as i64);
        if segment.offsets.iter().any(|offset| (offset - start) % i64::from(access.size) != 0) {
            return usize::MAX;
        }
        let covering =
            |offset: &i64| (offset - start) / bytes..=(offset - start + i64::from(access.bytes()) - 1) / bytes;
        let mut windows: Vec<_> = segment.offsets.iter().flat_map(covering).collect();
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
        let (ty, skips) = (span.access.element_type(), self.used_offsets(value, span.access));
        let (width, lanes) = (self.out.width(ty), self.out.target.lanes());
        if let [low, high] = &span.segments(slice * lanes, lanes, lanes).collect::<Vec<_>>()[..]
            && span.is_padded
            && span.access.size == 4
            && low.has_step(4)
            && high.has_step(4)
        {
            let joined = |skip: &i64| {
                let halves = [low, high]
                    .map(|half| self.load_once(Lop::HalfLoad(half.at.plus(half.offsets[0] + skip)), &[half.pointer]));
                self.out.vector(Lop::Concat, &halves)
            };
            return skips.iter().map(joined).collect();
        }
        let mut registers = vec![None; skips.len() * halves(ty)];
        for half in 0..halves(ty) {
            let part = slice * halves(ty) + half;
            for segment in span.segments(part * width, width, lanes) {
                let vectors = self.load_segment(span, &segment, &skips, (part, whole));
                let own = self.out.constant_mask(segment.mask_bits(), ty);
                for (register, vector) in registers.iter_mut().skip(half).step_by(halves(ty)).zip(vectors) {
                    *register = Some(register.map_or(vector, |others| self.out.select(ty, own, vector, others)));
                }
            }
        }
        registers.into_iter().flatten().collect()
    }

    pub(super) fn load_once(&mut self, op: Lop, args: &[Operand]) -> Operand {
        *self.loaded.entry((op, args.into())).or_insert_with(|| self.out.here(Class::Vector, op, args).into())
    }

    /// The offsets of the elements that a load's users want.
    pub(super) fn used_offsets(&self, load: Value, access: Access) -> Vec<i64> {
        (0..)
            .step_by(access.size.into())
            .zip(self.results(load))
            .filter_map(|(skip, result)| result.and(Some(skip)))
            .collect()
    }

    /// Gives a vector for each of `skips`.
    fn load_segment(
        &mut self,
        span: &Span,
        segment: &Segment,
        skips: &[i64],
        (part, whole): (usize, bool),
    ) -> Vec<Operand> {
        let (size, ty, start) = (span.access.size, span.access.element_type(), segment.at.plus(segment.offsets[0]));
        let each = |this: &mut Self, op: fn(Elements) -> Lop, at: At, args: &[Operand]| {
            skips.iter().map(|&skip| this.load_once(op(Elements { at: at.plus(skip), size }), args)).collect()
        };
        if segment.has_step(0) && (whole || segment.row_is_level) {
            return each(self, Lop::SplatLoad, start, &[segment.pointer]);
        }
        if segment.has_step(size.into()) && (whole || size >= 4 || self.out.target.has_masks()) {
            let mask = if span.is_padded { Operand::ALL } else { self.segment_mask(segment, part, ty, whole) };
            let at = start.plus(-(segment.elements.start as i64) * i64::from(size));
            return each(self, Lop::VectorLoad, at, &[segment.pointer, mask]);
        }
        whole.then(|| self.load_shuffled(span, segment, skips)).flatten().unwrap_or_else(|| {
            let (indices, mask) = (self.segment_indices(segment), self.segment_mask(segment, part, ty, false));
            let indexing = Indexing { ty: Type::B32, scale: 1 };
            self.gather_elements(span.access, segment.at, skips, indexing, [segment.pointer, indices, mask])
        })
    }

    /// Loads the whole vectors that hold a segment's elements, and picks those out.
    fn load_shuffled(&mut self, span: &Span, segment: &Segment, skips: &[i64]) -> Option<Vec<Operand>> {
        let (access, bytes) = (span.access, self.out.target.vector_bytes() as i64);
        let (size, extent) = (i64::from(access.size), segment.extent(access));
        let is_short = !span.is_padded && extent.end - extent.start < bytes;
        let is_in_step = segment.neighbours.iter().all(|offset| (offset - extent.start) % size.min(4) == 0);
        if is_short && size < 4 || !span.is_padded && !is_in_step {
            return None;
        }
        // An element needs a vector in which it lies within one word, or starts with one.
        let holds = |window: i64, place: i64| {
            (window..=window + bytes - size).contains(&place) && (place - window) % size.min(4) == 0
        };
        let mut places: Vec<i64> =
            segment.offsets.iter().flat_map(|offset| skips.iter().map(move |skip| offset + skip)).collect();
        places.sort_unstable();
        let mut windows: Vec<i64> = Vec::new();
        for place in places {
            if !windows.iter().rev().take(4).any(|&window| holds(window, place)) {
                // The last vector ends where the checked bytes do.
                windows.push(if span.is_padded { place } else { place.min(extent.end - bytes).max(extent.start) });
            }
        }
        if windows.len() > self.window_limit(access) * (skips.len() * usize::from(access.size.min(4))).div_ceil(4) {
            return None;
        }
        let mask = if is_short { Operand::Imm((1 << ((extent.end - extent.start) / 4)) - 1) } else { Operand::ALL };
        let load = |&window: &i64| {
            self.load_once(Lop::VectorLoad(Elements { at: segment.at.plus(window), size: 4 }), &[segment.pointer, mask])
        };
        let sources: Vec<_> = windows.iter().map(load).collect();
        if let (&[source], true) = (&sources[..], size < 4 && self.shapes.variant.has_byte_operations) {
            let offset = |element: usize| segment.offsets.get(element.wrapping_sub(segment.elements.start));
            let place = |element, skip| offset(element).map_or(0, |offset| (offset + skip - windows[0]) as usize);
            return Some(
                skips.iter().map(|skip| self.pick_bytes(source, access.size, |element| place(element, skip))).collect(),
            );
        }
        let (words, width) = (halves(access.element_type()), self.out.target.lanes());
        let (mut all, mut shifts) = (vec![vec![None; width]; skips.len()], vec![vec![0; width]; skips.len()]);
        for (element, offset) in segment.elements.clone().zip(segment.offsets) {
            for (number, skip) in skips.iter().enumerate() {
                let source =
                    windows.iter().position(|&window| holds(window, offset + skip)).expect("one was made for it");
                let within = (offset + skip - windows[source]) as usize;
                (0..words)
                    .for_each(|word| all[number][element * words + word] = Some((sources[source], within / 4 + word)));
                shifts[number][element] = within as u64 % 4 * 8;
            }
        }
        let field = |this: &mut Self, (words, shifts): (Operand, Vec<u64>)| {
            let shifts =
                match shifts[segment.elements.clone()].iter().all(|&shift| shift == shifts[segment.elements.start]) {
                    true => Operand::Imm(shifts[segment.elements.start] as i64),
                    false => this.out.constant(Type::B32, |element| shifts[element]),
                };
            this.narrow_field(words, shifts, access.size)
        };
        let picked = self.out.pick_all(all);
        Some(if access.size >= 4 {
            picked
        } else {
            picked.into_iter().zip(shifts).map(|pair| field(self, pair)).collect()
        })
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
                if matches!(self.active, Operand::Imm(active) if active >> (part * width) & segment.mask_bits() == 0) {
                    continue;
                }
                if segment.has_step(0) {
                    self.store_one_lane(access, &segment, part, &data);
                } else if segment.has_step(size.into()) && (whole || size >= 4 || self.out.target.has_masks()) {
                    let start = segment.at.plus(segment.offsets[0] - segment.elements.start as i64 * i64::from(size));
                    let mask = self.segment_mask(&segment, part, ty, whole);
                    for (skip, &data) in (0..).step_by(size.into()).zip(&data) {
                        self.store_masked(span, Elements { at: start.plus(skip), size }, [segment.pointer, data, mask]);
                    }
                } else if whole
                    && size >= 4
                    && self.window_count(&segment, access) <= self.window_limit(access) * data.len()
                {
                    self.store_shuffled(span, &segment, &data);
                } else if !(data.len() == 1 && self.store_bytes(size, &segment, part * width, data[0])) {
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

    /// Without mask registers a masked store can be very slow, and no other CPU sees the block's own memory rewritten.
    fn store_masked(&mut self, span: &Span, elements: Elements, [pointer, mut data, mut mask]: [Operand; 3]) {
        if mask != Operand::ALL && !self.out.target.has_masks() && span.is_padded && span.access.space != Space::Generic
        {
            let old = self.out.here(Class::Vector, Lop::VectorLoad(elements), &[pointer, Operand::ALL]).into();
            (data, mask) = (
                self.out.select(if elements.size == 8 { Type::B64 } else { Type::B32 }, mask, data, old),
                Operand::ALL,
            );
        }
        match self.is_streaming && mask == Operand::ALL {
            true => self.out.act(Lop::StreamingStore(elements.at), &[pointer, data]),
            false => self.out.act(Lop::VectorStore(elements), &[pointer, data, mask]),
        }
    }

    /// The lanes have one address, so any of them will do.
    fn store_one_lane(&mut self, access: Access, segment: &Segment, part: usize, data: &[Operand]) {
        let ty = access.element_type();
        let active = self.out.sets(IntOp::ShrU, self.active, Operand::Imm((part * self.out.width(ty)) as i64));
        let active = self.out.int(IntOp::And, Type::B32, active, Operand::Imm(segment.mask_bits()));
        let store = |this: &mut Self| {
            let indices = match active {
                Operand::Imm(lanes) => {
                    let first = u64::from(lanes.trailing_zeros()) * halves(ty) as u64;
                    (first > 0).then(|| this.out.constant(Type::B32, |word| first + word as u64))
                }
                _ => {
                    let lane = this.out.scalar(Lop::TrailingZeros, &[active]);
                    let first = this.out.int(IntOp::Shl, Type::B32, lane, Operand::Imm(i64::from(ty == Type::B64)));
                    let (first, words) =
                        (this.out.splat(Type::B32, first), this.out.constant(Type::B32, |word| word as u64));
                    Some(this.out.vector_int(IntOp::Add, Type::B32, first, words))
                }
            };
            for (skip, &data) in (0..).step_by(access.size.into()).zip(data) {
                let moved = indices.map_or(data, |indices| this.out.vector(Lop::Permute, &[indices, data]));
                let scalar = this.out.scalar(Lop::First(ty), &[moved]);
                this.out.store(segment.at.plus(segment.offsets[0] + skip), access.size, segment.pointer, scalar);
            }
            Registers::new()
        };
        match active {
            Operand::Imm(_) => store(self),
            _ => self.choose(self.out.any(active).negated(), false, store, |_| Registers::new()),
        };
    }

    /// Puts the elements in the order of memory, and stores whole vectors with the gaps masked out.
    fn store_shuffled(&mut self, span: &Span, segment: &Segment, data: &[Operand]) {
        let (lanes, words) = (self.out.target.lanes(), halves(span.access.element_type()));
        let start = segment.offsets.iter().copied().min().unwrap_or(0);
        let mut windows = std::collections::BTreeMap::new();
        for (element, offset) in segment.elements.clone().zip(segment.offsets) {
            for word in 0..data.len() * words {
                let place = (offset - start) as usize / 4 + word;
                windows.entry(place / lanes).or_insert_with(|| vec![None; lanes])[place % lanes] =
                    Some((data[word / words], element * words + word % words));
            }
        }
        let vectors = self.out.pick_all(windows.values().cloned().collect::<Vec<Wanted>>());
        for ((window, wanted), vector) in windows.into_iter().zip(vectors) {
            let covered = (0..lanes).filter(|&at| wanted[at].is_some()).fold(0, |mask, at| mask | 1 << at);
            let mask = self.out.constant_mask(covered, Type::B32);
            let at = segment.at.plus(start + (window * 4 * lanes) as i64);
            self.store_masked(span, Elements { at, size: 4 }, [segment.pointer, vector, mask]);
        }
    }
}
