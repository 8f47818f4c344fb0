//! Loads and stores. Addresses have been checked by now. NEON has no masks and no gathers, so those go lane by lane.

use super::encode::*;
use super::{ADDRESS, CONSTANTS, CONTEXT, Emitter, FRAME, SCRATCH, SHARED, V0, WINDOWS, Words, X0, X1, reg};
use crate::alloc::Place;
use crate::ir::Type;
use crate::jit::lir::{Anchor, At, Elements, Indexing, Lop};
use crate::runtime::Context;
use dynasmrt::{DynasmLabelApi, dynasm};
use std::mem::offset_of;

/// The registers that point into the context, with their offsets, from the highest.
pub const BASES: [(u8, i64); 4] = [
    (WINDOWS, size_of::<Context>() as i64),
    (SHARED, offset_of!(Context, shared) as i64),
    (CONTEXT, 0),
    (SCRATCH, -(1 << 15)),
];
/// How far below the code the register for constants points.
pub const CONSTANTS_BIAS: i64 = 1 << 16;

const LOAD: u32 = 1 << 22;
const VECTOR: u32 = 1 << 26;
/// `prfm pldl2keep`.
const PREFETCH: (u32, u8) = (2 << 22, 2);

fn is_scaled(offset: i64, bytes: u8) -> bool {
    (0..i64::from(bytes) << 12).contains(&offset) && offset % i64::from(bytes) == 0
}

impl Emitter<'_> {
    pub(super) fn forget_address(&mut self, changed: u8) {
        self.recent.take_if(|&mut (base, pointer, _)| base == changed || pointer == Some(changed));
    }

    /// One or two registers and a constant, whose sum is the address. May use the first temporary.
    fn terms(&mut self, At(anchor, displacement): At, pointer: Place) -> (u8, Option<u8>, i64) {
        let (extra, offset) = match pointer {
            Place::Imm(bits) if anchor != Anchor::None => (None, bits + i64::from(displacement)),
            _ => (Some(self.in_register(pointer, true, X0)), displacement.into()),
        };
        self.forget_address(X0);
        let (base, bias) = match (anchor, extra) {
            (Anchor::None, Some(pointer)) => return (pointer, None, offset),
            (Anchor::Frame, _) => (FRAME, 0),
            _ => BASES.into_iter().find(|&(_, bias)| bias <= offset).unwrap_or(BASES[3]),
        };
        (base, extra, offset - bias)
    }

    /// A register that holds the sum. May use the second temporary.
    fn sum(&mut self, terms @ (mut base, pointer, offset): (u8, Option<u8>, i64)) -> u8 {
        if (pointer, offset) == (None, 0) {
            return base;
        }
        if self.recent.replace(terms) != Some(terms) {
            if let Some(pointer) = pointer {
                self.put(ADD | width(true), ADDRESS, base, pointer);
                base = ADDRESS;
            }
            (offset != 0).then(|| self.add_immediate(ADDRESS, true, base, offset));
        }
        ADDRESS
    }

    fn transfer_at(&mut self, kind: u32, register: u8, bytes: u8, (base, pointer, offset): (u8, Option<u8>, i64)) {
        let high = match offset {
            -256..256 => 0,
            _ if offset % i64::from(bytes) == 0 => offset & -(i64::from(bytes) << 12),
            _ => offset & -256,
        };
        let (base, low) = (self.sum((base, pointer, high)), offset - high);
        let kind = kind | if bytes == 16 { 2 << 22 } else { bytes.ilog2() << 30 };
        match is_scaled(low, bytes) {
            true => self.put(0x3900_0000 | kind | ((low / i64::from(bytes)) as u32) << 10, register, base, 0),
            false => self.put(0x3800_0000 | kind | (low as u32 & 0x1ff) << 12, register, base, 0),
        }
    }

    pub(super) fn load_scalar(&mut self, dst: u8, bytes: u8, at: At, pointer: Place) {
        let terms = self.terms(at, pointer);
        self.transfer_at(LOAD, dst, bytes, terms);
    }

    pub(super) fn store_scalar(&mut self, at: At, pointer: Place, bytes: u8, value: Place) {
        // The first temporary may be needed for a pointer, which a move between slots never has.
        let source = self.in_register(value, bytes == 8, if matches!(at.0, Anchor::None) { super::LINK } else { X0 });
        let terms = self.terms(at, pointer);
        self.transfer_at(0, source, bytes, terms);
    }

    pub(super) fn transfer_vector(&mut self, loads: bool, vector: u8, bytes: u8, at: At, pointer: Place) {
        let terms = self.terms(at, pointer);
        self.transfer_at(VECTOR | if loads { LOAD } else { 0 }, vector, bytes, terms);
    }

    /// Of a general register, or with 16 bytes of a vector.
    pub(super) fn transfer_on_stack(&mut self, loads: bool, register: u8, bytes: u8, offset: i64) {
        let kind = if bytes == 16 { VECTOR } else { 0 } | if loads { LOAD } else { 0 };
        self.transfer_at(kind, register, bytes, (super::ZERO, None, offset));
    }

    pub(super) fn load_constant(&mut self, dst: u8, index: u32) {
        let offset = CONSTANTS_BIAS - (i64::from(index) + 1) * size_of::<Words>() as i64;
        self.transfer_at(VECTOR | LOAD, dst, 16, (CONSTANTS, None, offset));
    }

    pub(super) fn broadcast(&mut self, dst: u8, Elements { at, size }: Elements, pointer: Place) {
        if size < 4 {
            self.load_scalar(X0, size, at, pointer);
            return self.put(DUP, dst, X0, element(4, 0));
        }
        let terms = self.terms(at, pointer);
        let base = self.sum(terms);
        self.put(LD1R | size.ilog2() << 10, dst, base, 0);
    }

    pub(super) fn access(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Load(Elements { at, size }) => self.load_scalar(dst, size, at, args[0]),
            Lop::Store(Elements { at, size }) => self.store_scalar(at, args[0], size, args[1]),
            Lop::Prefetch(at) => {
                let terms = self.terms(at, args[0]);
                self.transfer_at(PREFETCH.0, PREFETCH.1, 8, terms);
            }
            Lop::SplatLoad(elements) => self.broadcast(dst, elements, args[0]),
            Lop::VectorLoad(Elements { at, size }) if args[1] == Place::Imm(-1) => {
                self.transfer_vector(true, dst, (4 * size).min(16), at, args[0]);
                [1, 2].into_iter().filter(|&bytes| bytes >= size).for_each(|bytes| self.extend(false, bytes, dst, dst));
            }
            Lop::VectorStore(Elements { at, size: bytes }) if args[2] == Place::Imm(-1) => {
                let mut data = reg(args[1]);
                for narrow in [2, 1].into_iter().filter(|&narrow| narrow >= bytes) {
                    self.put(XTN | size(narrow), V0, std::mem::replace(&mut data, V0), 0);
                }
                self.transfer_vector(false, data, (4 * bytes).min(16), at, args[0]);
            }
            Lop::VectorLoad(elements) => {
                // The mask may be in the result's register.
                self.by_lane(LOAD_LANE, V0, elements, args[0], None, args[1]);
                self.copy_vector(dst, V0);
            }
            Lop::VectorStore(elements) => self.by_lane(STORE_LANE, reg(args[1]), elements, args[0], None, args[2]),
            Lop::Gather(elements, indexing) => {
                self.by_lane(LOAD_LANE, dst, elements, args[0], Some((reg(args[1]), indexing)), args[2])
            }
            Lop::Scatter(elements, indexing) => {
                self.by_lane(STORE_LANE, reg(args[2]), elements, args[0], Some((reg(args[1]), indexing)), args[3])
            }
            _ => unreachable!("{op:?} is no access"),
        }
    }

    /// Without indices, the elements are consecutive.
    fn by_lane(
        &mut self,
        opcode: u32,
        data: u8,
        Elements { at, size }: Elements,
        pointer: Place,
        indices: Option<(u8, Indexing)>,
        mask: Place,
    ) {
        let terms = self.terms(at, pointer);
        let base = self.sum(terms);
        let wide_indices = indices.is_some_and(|(_, indexing)| indexing.ty == Type::B64);
        let lanes = if size == 8 || wide_indices { 2 } else { 4 };
        for lane in (0..lanes).filter(|lane| !matches!(mask, Place::Imm(bits) if bits >> lane & 1 == 0)) {
            let skip = self.asm.new_dynamic_label();
            if let Place::Register(_) = mask {
                self.put(UMOV, X1, reg(mask), element(4, lane * 4 / lanes));
                dynasm!(self.asm; .arch aarch64; cbz w16, =>skip);
            }
            match indices {
                Some((indices, Indexing { ty, scale })) => {
                    self.put(
                        if wide_indices { UMOV | HIGH } else { SMOV },
                        X1,
                        indices,
                        element(ty.bits() as u8 / 8, lane),
                    );
                    self.put(ADD | width(true) | scale.ilog2() << 10, X1, base, X1);
                }
                None => self.add_immediate(X1, true, base, lane as i64 * i64::from(size)),
            }
            let place = lane as u32 * u32::from(size.max(4));
            let fields = place >> 3 << 30 | size.min(4).ilog2() << 14 | (place & 7 | u32::from(size == 8)) << 10;
            self.put(opcode | fields, data, X1, 0);
            dynasm!(self.asm; .arch aarch64; =>skip);
        }
    }
}
