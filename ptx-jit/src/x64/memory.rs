//! Loads and stores. Addresses have been checked by now.

use super::encode::{Mem, Rm};
use super::forms::*;
use super::scalars::{LEA, MOV, MOVSXD};
use super::{CONTEXT, Emitter, RAX, RDX, SPARE_MASK, anchor_register, anchored, reg};
use crate::alloc::Place;
use crate::ir::Type;
use crate::jit::lir::{At, Elements, Home, Indexing, Lop, Quads};
use crate::runtime::Context;
use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};
use std::mem::offset_of;

fn element_type(size: u8) -> Type {
    if size == 8 { Type::B64 } else { Type::B32 }
}

impl Emitter<'_> {
    /// May use `rax`.
    fn address(&mut self, At(anchor, displacement): At, pointer: Place) -> Mem {
        match (anchor_register(anchor), pointer) {
            (Some(base), Place::Imm(offset)) => Mem::at(base, displacement + offset as i32),
            (Some(base), _) => Mem { base, index: Some((reg(pointer), 0)), displacement },
            (None, _) => Mem::at(self.in_register(pointer, true, RAX), displacement),
        }
    }

    /// May use `rax`.
    fn indexed(&mut self, at: At, pointer: Place, indices: u8, indexing: Indexing) -> Mem {
        let mut memory = self.address(at, pointer);
        if memory.index.is_some() {
            self.out.plain(true, LEA, RAX, memory);
            memory = Mem::at(RAX, 0);
        }
        Mem { index: Some((indices, indexing.scale.ilog2() as u8)), ..memory }
    }

    pub(super) fn access(&mut self, op: Lop, dst: u8, args: &[Place]) {
        match op {
            Lop::Load(Elements { at, size }) => {
                let from = self.address(at, args[0]);
                self.load_scalar(dst, size, from);
            }
            Lop::Store(Elements { at, size }) => {
                let to = self.address(at, args[0]);
                self.store_scalar(to, size, args[1]);
            }
            Lop::Prefetch(at) => {
                let line = self.address(at, args[0]);
                self.out.plain(false, &[0x0f, 0x18], 2, line);
            }
            Lop::SplatLoad(Elements { at, size }) => {
                let from = self.address(at, args[0]);
                if size >= 4 {
                    return self.broadcast(dst, size == 8, from);
                }
                self.load_scalar(RAX, size, from);
                self.vector_operation(Lop::Splat(Type::B32), dst, &[Place::Register(RAX)]);
            }
            Lop::HalfLoad(at) => {
                let from = self.address(at, args[0]);
                self.out.vector(MOVUPS.length(self.out.evex.into()), dst, 0, from);
            }
            Lop::VectorLoad(elements) => self.load_vector(elements, dst, args[0], args[1]),
            Lop::SignedLoad(Elements { at, size }) => {
                let (mask, from) = (self.optional_mask(args[1], size), self.address(at, args[0]));
                self.out.vector(if size == 1 { PMOVSXBD } else { PMOVSXWD }.zeroing(mask.unwrap_or(0)), dst, 0, from);
            }
            Lop::VectorStore(elements) => self.store_vector(elements, args[0], reg(args[1]), args[2]),
            Lop::StreamingStore(at) => {
                let to = self.address(at, args[0]);
                self.out.vector(MOVNTPS, reg(args[1]), 0, to);
                self.streams = true;
            }
            Lop::StoreBytes(at) => {
                let (mask, to) = (self.byte_mask(args[2]), self.address(at, args[0]));
                self.out.vector(MOVDQU8_STORE.merging(mask), reg(args[1]), 0, to);
            }
            Lop::LoadQuads(quads) => self.load_quads(quads, dst, args[0]),
            Lop::Gather(elements, indexing) => self.gather(elements, indexing, dst, args),
            Lop::Scatter(elements, indexing) => self.scatter(elements, indexing, args),
            _ => unreachable!("{op:?} is no access"),
        }
    }

    fn optional_mask(&mut self, mask: Place, size: u8) -> Option<u8> {
        (mask != Place::Imm(-1)).then(|| self.mask_in_register(mask, element_type(size), self.t0))
    }

    fn load_vector(&mut self, Elements { at, size }: Elements, dst: u8, pointer: Place, mask: Place) {
        let mask = self.optional_mask(mask, size);
        let from = self.address(at, pointer);
        match mask {
            Some(mask) if !self.out.evex => {
                self.out.vex(if size == 8 { MASKMOVPD } else { MASKMOVPS }, dst, mask, from)
            }
            _ => {
                let form = [PMOVZXBD, PMOVZXWD, MOVUPS, MOVUPS.double(true)][size.ilog2() as usize];
                self.out.vector(form.zeroing(mask.unwrap_or(0)), dst, 0, from);
            }
        }
    }

    fn store_vector(&mut self, Elements { at, size }: Elements, pointer: Place, data: u8, mask: Place) {
        // A masked store can take as long as twenty plain ones.
        if let (Place::Imm(bits @ 0..), false) = (mask, self.out.evex) {
            let is_set = |word: usize| bits >> (word * 4 / usize::from(size)) & 1 != 0;
            let is_whole = |word: usize, count: usize| (word / count * count..).take(count).all(is_set);
            let piece = |word: usize| {
                let count = [4, 2, 1]
                    .into_iter()
                    .find(|&count| is_whole(word, count))
                    .filter(|&count| word.is_multiple_of(count))?;
                Some((word, 4 * count as u8, 4 * word as i32))
            };
            return self.store_pieces(at, pointer, data, (0..self.target.lanes()).filter_map(piece));
        }
        let mask = self.optional_mask(mask, size);
        let to = self.address(at, pointer);
        match mask {
            Some(mask) if !self.out.evex => {
                self.out.vex(if size == 8 { MASKMOVPD_STORE } else { MASKMOVPS_STORE }, data, mask, to)
            }
            None if !self.out.evex && size < 4 => {
                self.narrow(size, self.t0, data);
                self.out.vex(if size == 1 { MOVD_OUT.wide(true) } else { MOVUPS_STORE }.length(0), self.t0, 0, to);
            }
            _ => {
                let form = [PMOVDB, PMOVDW, MOVUPS_STORE, MOVUPS_STORE.double(true)][size.ilog2() as usize];
                self.out.vector(form.merging(mask.unwrap_or(0)), data, 0, to);
            }
        }
    }

    /// A piece is its first word in `data`, its bytes, and its offset in memory.
    fn store_pieces(&mut self, at: At, pointer: Place, data: u8, pieces: impl Iterator<Item = (usize, u8, i32)>) {
        let (start, mut extracted) = (self.address(at, pointer), 0);
        for (word, bytes, offset) in pieces {
            let (quarter, to) = (word as u8 / 4, Mem { displacement: start.displacement + offset, ..start });
            if quarter != std::mem::replace(&mut extracted, quarter) {
                self.out.vector(EXTRACTI128.imm(quarter), data, 0, self.t0);
            }
            let form = match (word as u8 % 4 * 4 / bytes, bytes) {
                (_, 16) => MOVUPS_STORE,
                (0, 4 | 8) => MOVD_OUT.wide(bytes == 8),
                (_, 8) => MOVHPS_STORE,
                (element, _) => [PEXTRB, PEXTRW, PEXTRD][bytes.ilog2() as usize].imm(element),
            };
            self.out.vector(form.length(0), if quarter == 0 { data } else { self.t0 }, 0, to);
        }
    }

    /// Gathers and scatters clear their mask, so they get a copy: the spare mask register, or the first temporary.
    fn consumable_mask(&mut self, mask: Place, ty: Type) {
        let source = self.mask_in_register(mask, ty, self.t0);
        match self.out.evex {
            true if source != SPARE_MASK => self.out.vex(KMOVW.length(0), SPARE_MASK, 0, source),
            true => {}
            false => self.copy_vector(self.t0, source),
        }
    }

    /// Gathers and scatters take as long with no element as with all. Tests the copy of the mask.
    fn unless_empty(&mut self, mask: Place, body: impl FnOnce(&mut Self)) {
        if let Place::Imm(_) = mask {
            return body(self);
        }
        match self.out.evex {
            true => self.out.vex(KORTESTW.length(0), SPARE_MASK, 0, SPARE_MASK),
            false => self.out.vex(TESTPS, self.t0, 0, self.t0),
        }
        let done = self.out.asm.new_dynamic_label();
        dynasm!(self.out.asm; .arch x64; jz =>done);
        body(self);
        dynasm!(self.out.asm; .arch x64; =>done);
    }

    fn gather(&mut self, Elements { at, size }: Elements, indexing: Indexing, dst: u8, args: &[Place]) {
        let wide_indices = indexing.ty == Type::B64;
        self.consumable_mask(args[2], if wide_indices { Type::B64 } else { element_type(size) });
        if !self.out.evex && wide_indices && size == 4 {
            self.halve_mask(self.t0, self.t0);
        }
        let from = self.indexed(at, args[0], reg(args[1]), indexing);
        let form = if wide_indices { PGATHERQD } else { PGATHERDD }.wide(size == 8);
        // Otherwise it would wait for the register's old value.
        self.out.vector(PXOR.length(0), dst, dst, dst);
        self.unless_empty(args[2], |this| match this.out.evex {
            true => this.out.vector(form.merging(SPARE_MASK), dst, 0, from),
            false => this.out.vex(form, dst, this.t0, from),
        });
    }

    fn load_quads(&mut self, Quads { at, scale, indices, step }: Quads, dst: u8, pointer: Place) {
        let from = self.indexed(at, pointer, RDX, Indexing { ty: Type::B32, scale });
        for quad in 0..self.target.lanes() as u8 / 4 {
            self.out.plain(true, MOVSXD, RDX, anchored(indices.plus(4 * i64::from(quad * step))));
            match quad {
                0 => self.out.vector(MOVUPS.length(0), dst, 0, from),
                _ => self.out.vector(INSERTI128.imm(quad), dst, dst, from),
            }
        }
    }

    fn scatter(&mut self, elements: Elements, indexing: Indexing, args: &[Place]) {
        if let (Type::B32, Place::Home(Home::Constant(index)), Place::Imm(mask)) = (indexing.ty, args[1], args[3]) {
            let (offsets, words) = (self.out.constants[index as usize], usize::from(elements.size.div_ceil(4)));
            let lanes = (0..self.target.lanes() / words).filter(|lane| mask >> lane & 1 != 0);
            let pieces =
                lanes.map(|lane| (lane * words, elements.size, offsets[lane] as i32 * i32::from(indexing.scale)));
            return self.store_pieces(elements.at, args[0], reg(args[2]), pieces);
        }
        if !self.out.evex || elements.size < 4 {
            return self.scatter_one_by_one(elements, indexing, args);
        }

        self.consumable_mask(args[3], Type::B32);
        let indices = self.vector_in_register(args[1], self.t1);
        let to = self.indexed(elements.at, args[0], indices, indexing);
        let form = if indexing.ty == Type::B64 { PSCATTERQD } else { PSCATTERDD };
        self.unless_empty(args[3], |this| {
            this.out.vector(form.wide(elements.size == 8).merging(SPARE_MASK), reg(args[2]), 0, to)
        });
    }

    fn scatter_one_by_one(&mut self, Elements { at, size }: Elements, indexing: Indexing, args: &[Place]) {
        let (wide_indices, wide) = (indexing.ty == Type::B64, size == 8);
        let [indices, data] = [0, 64].map(|offset| Mem::at(CONTEXT, (offset_of!(Context, results) + offset) as i32));
        let source = self.vector_in_register(args[1], self.t0);
        self.out.vector(MOVUPS_STORE, source, 0, indices);
        self.out.vector(MOVUPS_STORE, reg(args[2]), 0, data);
        let store = |this: &mut Self, element: &dyn Fn(Mem, bool) -> Mem| {
            this.out.vector(MOVD.length(0).wide(wide), this.t0, 0, element(data, wide));
            this.out.plain(true, if wide_indices { MOV } else { MOVSXD }, RDX, element(indices, wide_indices));
            let to = this.scaled_address(at, args[0], indexing.scale);
            let form = [PEXTRB.imm(0), PEXTRW.imm(0), MOVD_OUT, MOVD_OUT.wide(true)][size.ilog2() as usize];
            this.out.vector(form.length(0), this.t0, 0, to);
        };
        if args[3] == Place::Imm(-1) {
            for lane in 0..(self.target.lanes() >> u8::from(wide || wide_indices)) as i32 {
                store(self, &|table, wide| Mem {
                    displacement: table.displacement + (4 << u8::from(wide)) * lane,
                    ..table
                });
            }
            return;
        }
        let [next, done] = [(); 2].map(|()| self.out.asm.new_dynamic_label());
        self.mask_to_bits(RAX, args[3], if wide_indices { Type::B64 } else { element_type(size) });
        dynasm!(self.out.asm; .arch x64; test eax, eax; jz =>done; =>next; tzcnt edx, eax);
        store(self, &|table, wide| Mem { index: Some((RDX, 2 + u8::from(wide))), ..table });
        dynasm!(self.out.asm; .arch x64; blsr eax, eax; jnz =>next; =>done);
    }

    /// With the index in `rdx`, which it may change.
    fn scaled_address(&mut self, At(anchor, displacement): At, pointer: Place, scale: u8) -> Mem {
        let scaled = Some((RDX, scale.ilog2() as u8));
        match (anchor_register(anchor), pointer) {
            (Some(base), Place::Imm(offset)) => {
                return Mem { base, index: scaled, displacement: displacement + offset as i32 };
            }
            (None, Place::Register(_)) => return Mem { base: reg(pointer), index: scaled, displacement },
            (_, Place::Imm(bits)) => {
                let constant: Rm = self.out.splat(true, bits as u64);
                dynasm!(self.out.asm; .arch x64; shl rdx, scale.ilog2() as i8);
                self.out.plain(true, &[0x03], RDX, constant);
            }
            _ => self.out.plain(true, LEA, RDX, Mem { base: reg(pointer), index: scaled, displacement: 0 }),
        }
        Mem { base: RDX, index: anchor_register(anchor).map(|anchor| (anchor, 0)), displacement }
    }
}
