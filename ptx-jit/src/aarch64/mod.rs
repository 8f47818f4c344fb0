//! The AArch64 back end, for NEON.
//!
//! The code is entered as `extern "C" fn(context, frame) -> frame`, and goes on at the frame's `resume`.
//!
//! | Register | Use |
//! |---|---|
//! | `x19` | the context; `x21` to `x23` point to its shared memory, its windows and its scratch slots |
//! | `x20` | the running group's frame |
//! | `x24` | the constants, which lie below the code |
//! | `x15`, `x16`, `x30`, `v29` to `v31` | temporaries of one instruction |
//! | `x17` | the last address that an instruction could not hold itself |
//!
//! A mask has all bits of an element set or clear. Nothing lives on the native stack but the caller's registers.

mod control;
mod encode;
mod floats;
mod memory;
mod scalars;
mod vectors;

use crate::Error;
use crate::alloc::{Allocation, Machine, Move, Place, Register};
use crate::emit::{Emit, Mode, Modes, assembly_error};
use crate::ir::Table;
use crate::jit::Image;
use crate::jit::lir::*;
use crate::jit::site::Site;
use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, VecAssembler};
use rustc_hash::FxHashMap;

const CONTEXT: u8 = 19;
const FRAME: u8 = 20;
const SHARED: u8 = 21;
const WINDOWS: u8 = 22;
const SCRATCH: u8 = 23;
const CONSTANTS: u8 = 24;
const X0: u8 = 15;
const X1: u8 = 16;
const ADDRESS: u8 = 17;
const LINK: u8 = 30;
/// As an operand: zero, or in an address the stack pointer.
const ZERO: u8 = 31;
const V0: u8 = 29;
const V1: u8 = 30;
const V2: u8 = 31;
/// The allocator's number for the first vector register.
const VECTORS: Register = 32;
/// With more steps than this, a conditional branch might not reach its target.
const NEAR_STEPS: usize = 4000;

type Words = [u32; 4];

pub struct Neon;

impl Machine for Neon {
    fn holder(&self, class: Class) -> Class {
        if class == Class::Mask { Class::Vector } else { class }
    }

    fn allocatable(&self, class: Class) -> u64 {
        match class {
            Class::Scalar => 0x1e00_7fff,
            Class::Vector => ((1 << V0) - 1) << VECTORS,
            Class::Mask => 0,
        }
    }

    fn foldable(&self, _: Lop) -> u8 {
        0
    }

    fn unconstrained(&self, op: Lop) -> u8 {
        match op {
            Lop::Keep | Lop::Copy | Lop::Permute => 0b1,
            Lop::Check(_) => 0b100,
            _ => 0,
        }
    }

    fn clobbers_early(&self, op: Lop) -> bool {
        matches!(op, Lop::Check(_) | Lop::Gather(..))
    }
}

struct Emitter<'a> {
    asm: VecAssembler<Aarch64Relocation>,
    constants: Vec<Words>,
    known: FxHashMap<Words, u32>,
    sites: &'a Table<SiteId, Site>,
    labels: Table<Label, DynamicLabel>,
    routines: control::Routines,
    stubs: Vec<control::CheckStub>,
    modes: Modes,
    parks: bool,
    is_far: bool,
    /// What the address register holds: the sum of one or two registers and a constant.
    recent: Option<(u8, Option<u8>, i64)>,
}

pub fn emit(code: &Code, allocation: &mut Allocation) -> Result<Image, Error> {
    let mut asm = VecAssembler::new(0);
    let mut emitter = Emitter {
        labels: (0..allocation.label_count).map(|_| asm.new_dynamic_label()).collect(),
        routines: control::Routines::new(&mut asm),
        asm,
        constants: code.constants.iter().map(|words| std::array::from_fn(|word| words[word])).collect(),
        known: FxHashMap::default(),
        sites: &code.sites,
        stubs: Vec::new(),
        modes: Modes::new(code),
        parks: code.parks(),
        is_far: allocation.step_count() > NEAR_STEPS,
        recent: None,
    };
    let start = emitter.entry();
    emitter.emit_steps(allocation);
    let (finished, leave) = emitter.epilogue(start);
    let text = emitter.asm.finalize().map_err(assembly_error)?;
    Ok(Image::new(emitter.constants.iter().rev().flatten(), text, [start, finished, leave]))
}

/// An operand that the allocator put in a register, by the number that encodings use.
fn reg(place: Place) -> u8 {
    let Place::Register(register) = place else { unreachable!("{place:?} is in no register") };
    register % VECTORS
}

impl Emit for Emitter<'_> {
    fn spare(&self, class: Class) -> Register {
        if class == Class::Scalar { LINK } else { VECTORS + V2 }
    }

    fn transfer(&mut self, Move { to, from, class }: Move) {
        match (to, class) {
            _ if to == from => {}
            (Place::Memory(at), Class::Scalar) => self.store_scalar(at, Place::Imm(0), 8, from),
            (Place::Memory(at), _) => {
                let source = self.vector_in_register(from, V0);
                self.transfer_vector(false, source, 16, at, Place::Imm(0));
            }
            (_, Class::Scalar) => {
                self.copy_to(reg(to), true, from);
                self.forget_address(reg(to));
            }
            _ => {
                let source = self.vector_in_register(from, reg(to));
                self.copy_vector(reg(to), source);
            }
        }
    }

    fn instruction(&mut self, op: Lop, allocated: Register, args: &[Place]) {
        use Lop::*;
        let dst = allocated % VECTORS;
        match op {
            Label(_) | Jump(_) | Branch(..) | Finish | Park(_) | Pass(_) | Call(_) | ColdCall(_) | Fence(_) => {
                self.control(op, args)
            }
            Check(site) => self.check(site, dst, args),
            Int(..) | AddShifted(..) | SetIf(..) | SelectIf(..) | RotateRight | CountOnes | LeadingZeros
            | TrailingZeros | Sext | Trunc => self.scalar(op, dst, args),
            Load(_) | Store(_) | Prefetch(_) | SplatLoad(_) | VectorLoad(_) | VectorStore(_) | Gather(..)
            | Scatter(..) => self.access(op, dst, args),
            Float(..) | Fused(..) | FloatCompare(..) | Convert(..) => self.float(op, dst, args),
            _ => self.vector_operation(op, dst, args),
        }
        if allocated < VECTORS && !matches!(op, Store(_) | Prefetch(_) | VectorStore(_) | Scatter(..)) {
            self.forget_address(dst);
        }
    }

    fn offset(&self) -> usize {
        self.asm.offset().0
    }

    fn modes(&mut self) -> &mut Modes {
        &mut self.modes
    }

    fn load_mode(&mut self, mode: Mode) {
        let rounding = [0, 2, 1, 3][mode.rounding as usize];
        self.load_immediate(X0, false, rounding << 22 | i64::from(mode.flushes) << 24);
        self.put(encode::WRITE_FPCR, X0, 0, 0);
    }
}
