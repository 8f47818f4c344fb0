//! Encodes x86-64 instructions from a table row and operands. `dynasm!` has no EVEX, so only control flow uses it.

use crate::jit::lir::Constant;
use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, VecAssembler};
use rustc_hash::FxHashMap;

/// The constants lie just below the code, the first one highest.
pub const CONSTANT_BYTES: usize = size_of::<Constant>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    pub base: u8,
    /// A register and the logarithm of its scale.
    pub index: Option<(u8, u8)>,
    pub displacement: i32,
}

impl Mem {
    pub fn at(base: u8, displacement: i32) -> Self {
        Self { base, index: None, displacement }
    }
}

/// The operand in the ModRM byte's r/m field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Reg(u8),
    Mem(Mem),
    Constant(u32),
}

impl From<u8> for Rm {
    fn from(register: u8) -> Self {
        Self::Reg(register)
    }
}

impl From<Mem> for Rm {
    fn from(memory: Mem) -> Self {
        Self::Mem(memory)
    }
}

/// A VEX or EVEX instruction without its operands.
#[derive(Clone, Copy)]
pub struct Form {
    /// 0 for none, then 66, F3 and F2.
    prefix: u8,
    /// 1 for 0F, then 0F38 and 0F3A.
    map: u8,
    opcode: u8,
    wide: bool,
    /// The logarithm of the vector length over 128 bits, if it is not the target's.
    length: Option<u8>,
    immediate: Option<u8>,
    mask: u8,
    zeroing: bool,
    /// EVEX.RC.
    rounding: Option<u8>,
    /// Its memory operand is a whole vector, so a short displacement counts vectors.
    whole: bool,
}

impl Form {
    pub const fn new(prefix: u8, map: u8, opcode: u8) -> Self {
        Self {
            prefix,
            map,
            opcode,
            wide: false,
            length: None,
            immediate: None,
            mask: 0,
            zeroing: false,
            rounding: None,
            whole: true,
        }
    }

    /// Its memory operand is less than a vector.
    pub const fn partial(self) -> Self {
        Self { whole: false, ..self }
    }

    pub const fn wide(self, wide: bool) -> Self {
        Self { wide, ..self }
    }

    /// The double-precision twin of a single-precision instruction, if `wide`.
    pub const fn double(self, wide: bool) -> Self {
        Self { wide, prefix: if wide { 1 } else { self.prefix }, ..self }
    }

    /// The instruction whose opcode is `steps` further on.
    pub const fn next(self, steps: u8) -> Self {
        Self { opcode: self.opcode + steps, ..self }
    }

    pub const fn length(self, length: u8) -> Self {
        Self { length: Some(length), ..self }
    }

    pub const fn imm(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    /// Mask register 0 stands for none.
    pub const fn merging(self, mask: u8) -> Self {
        Self { mask, ..self }
    }

    pub const fn zeroing(self, mask: u8) -> Self {
        Self { mask, zeroing: mask != 0, ..self }
    }

    pub const fn rounding(self, rounding: Option<u8>) -> Self {
        Self { rounding, ..self }
    }
}

pub struct Encoder {
    pub asm: VecAssembler<X64Relocation>,
    /// Vector instructions are EVEX ones on 512 bits, rather than VEX ones on 256.
    pub evex: bool,
    pub constants: Vec<Constant>,
    known: FxHashMap<Constant, u32>,
}

impl Encoder {
    pub fn new(evex: bool, constants: Vec<Constant>) -> Self {
        Self { asm: VecAssembler::new(0), evex, constants, known: FxHashMap::default() }
    }

    pub fn constant(&mut self, words: Constant) -> Rm {
        Rm::Constant(*self.known.entry(words).or_insert_with(|| {
            self.constants.push(words);
            self.constants.len() as u32 - 1
        }))
    }

    pub fn splat(&mut self, wide: bool, bits: u64) -> Rm {
        self.constant(std::array::from_fn(|word| (bits >> if wide { word % 2 * 32 } else { 0 }) as u32))
    }

    /// The extension bits X and B.
    fn extensions(rm: Rm) -> (u8, u8) {
        match rm {
            Rm::Reg(register) => (register >> 4 & 1, register >> 3 & 1),
            Rm::Mem(memory) => (memory.index.map_or(0, |(index, _)| index >> 3 & 1), memory.base >> 3),
            Rm::Constant(_) => (0, 0),
        }
    }

    /// A short displacement counts `unit` bytes; there is none if that is 0. `trailing` bytes follow.
    fn operands(&mut self, reg: u8, rm: Rm, unit: i32, trailing: usize) {
        let reg = (reg & 7) << 3;
        match rm {
            Rm::Reg(register) => self.asm.push(0xc0 | reg | register & 7),
            Rm::Constant(index) => {
                self.asm.push(reg | 5);
                let end = self.asm.offset().0 + 4 + trailing;
                self.asm.push_i32(-((end + (index as usize + 1) * CONSTANT_BYTES) as i32));
            }
            Rm::Mem(Mem { base, index, displacement }) => {
                let short = if displacement == 0 {
                    Some(0)
                } else {
                    displacement.checked_div(unit).filter(|units| units * unit == displacement)
                };
                let short = short.and_then(|units| i8::try_from(units).ok());
                let mode = if short.is_none() { 2 } else { u8::from(displacement != 0 || base & 7 == 5) };
                if index.is_some() || base & 7 == 4 {
                    let (index, scale) = index.unwrap_or((4, 0));
                    self.asm.extend([mode << 6 | reg | 4, scale << 6 | (index & 7) << 3 | base & 7]);
                } else {
                    self.asm.push(mode << 6 | reg | base & 7);
                }
                match (mode, short) {
                    (0, _) => {}
                    (_, Some(short)) => self.asm.push_i8(short),
                    _ => self.asm.push_i32(displacement),
                }
            }
        }
    }

    /// A general-purpose instruction. It always has a REX prefix, so byte registers are the low ones.
    pub fn legacy(
        &mut self,
        prefix: Option<u8>,
        wide: bool,
        opcode: &[u8],
        reg: u8,
        rm: impl Into<Rm>,
        immediate: &[u8],
    ) {
        let rm = rm.into();
        let (x, b) = Self::extensions(rm);
        let rex = u8::from(wide) << 3 | (reg >> 3) << 2 | x << 1 | b;
        self.asm.extend(prefix);
        self.asm.extend((rex != 0 || opcode == [0x88]).then_some(0x40 | rex));
        self.asm.extend(opcode);
        self.operands(reg, rm, 1, immediate.len());
        self.asm.extend(immediate);
    }

    pub fn plain(&mut self, wide: bool, opcode: &[u8], reg: u8, rm: impl Into<Rm>) {
        self.legacy(None, wide, opcode, reg, rm, &[]);
    }

    /// `second` is 0 where the instruction has no such operand.
    pub fn vex(&mut self, form: Form, reg: u8, second: u8, rm: impl Into<Rm>) {
        let rm = rm.into();
        let (x, b) = Self::extensions(rm);
        let tail = (!second & 15) << 3 | form.length.unwrap_or(1) << 2 | form.prefix;
        let r = !(reg >> 3) & 1;
        if form.map == 1 && x | b == 0 && !form.wide {
            self.asm.extend([0xc5, r << 7 | tail, form.opcode]);
        } else {
            self.asm.extend([
                0xc4,
                r << 7 | (x ^ 1) << 6 | (b ^ 1) << 5 | form.map,
                u8::from(form.wide) << 7 | tail,
                form.opcode,
            ]);
        }
        self.operands(reg, rm, 1, form.immediate.iter().len());
        self.asm.extend(form.immediate);
    }

    /// A vector instruction in the target's encoding.
    pub fn vector(&mut self, form: Form, reg: u8, second: u8, rm: impl Into<Rm>) {
        let rm = rm.into();
        if !self.evex {
            return self.vex(form, reg, second, rm);
        }
        let (x, b) = Self::extensions(rm);
        let length = form.length.unwrap_or(2);
        let high_index = if let Rm::Mem(Mem { index: Some((index, _)), .. }) = rm { index >> 4 } else { 0 };
        let control = form.rounding.map_or(length << 1, |rounding| rounding << 1 | 1);
        self.asm.extend([
            0x62,
            !((reg >> 3 & 1) << 7 | x << 6 | b << 5 | (reg >> 4) << 4) & 0xf0 | form.map,
            u8::from(form.wide) << 7 | (!second & 15) << 3 | 4 | form.prefix,
            u8::from(form.zeroing) << 7 | control << 4 | ((second >> 4 | high_index) ^ 1) << 3 | form.mask,
            form.opcode,
        ]);
        self.operands(reg, rm, if form.whole { 16 << length } else { 0 }, form.immediate.iter().len());
        self.asm.extend(form.immediate);
    }
}
