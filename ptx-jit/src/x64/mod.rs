//! The x86-64 back end, for AVX2 and AVX-512.
//!
//! The code is entered as `extern "sysv64" fn(context, frame) -> frame`, and goes on at the frame's `resume`.
//!
//! | Register | Use |
//! |---|---|
//! | `rbx` | the context; scratch slots lie below it, and the sites' windows after it |
//! | `rbp` | the running group's frame |
//! | `rax`, `rdx`, the last two vectors, `k7` | temporaries of one instruction |
//!
//! Nothing lives on the native stack but the caller's registers, so a group can stop anywhere.

mod control;
mod encode;
mod floats;
mod forms;
mod memory;
mod scalars;
mod vectors;

use crate::Error;
use crate::alloc::{Allocation, Machine, Move, Place, Register};
use crate::emit::{Emit, Mode, Modes, assembly_error};
use crate::ir::{FloatMode, FloatOp, IntOp, Rounding, Table};
use crate::jit::lir::*;
use crate::jit::site::Site;
use crate::jit::{Image, Target};
use dynasmrt::{DynamicLabel, DynasmApi};
use encode::{Encoder, Mem, Rm};

const RAX: u8 = 0;
const RDX: u8 = 2;
const CONTEXT: u8 = 3;
const FRAME: u8 = 5;
const SPARE_MASK: u8 = 7;

/// The allocator's numbers for the first vector and the first mask register.
const VECTORS: Register = 16;
const MASKS: Register = 48;

pub struct X64(pub Target);

impl Machine for X64 {
    fn holder(&self, class: Class) -> Class {
        if class == Class::Mask && !self.0.has_masks() { Class::Vector } else { class }
    }

    fn allocatable(&self, class: Class) -> u64 {
        match class {
            Class::Scalar => 0xffc2,
            Class::Vector => ((1 << self.0.vector_registers()) - 1) << VECTORS,
            Class::Mask if self.0.has_masks() => 0x7e << MASKS,
            Class::Mask => 0,
        }
    }

    fn foldable(&self, op: Lop) -> u8 {
        // Rounding within an instruction needs registers.
        let rounds = |mode: FloatMode| mode.rounding != Rounding::Nearest;
        match op {
            Lop::Float(_, mode, _)
            | Lop::Fused(_, mode, _)
            | Lop::MergedFloat(_, mode, _)
            | Lop::MergedFused(_, mode, _)
                if rounds(mode) =>
            {
                0
            }
            Lop::Fused(..) => 0b111,
            Lop::VectorInt(IntOp::MulHighS | IntOp::MulHighU, _) => 0,
            Lop::VectorInt(..) | Lop::MulWide(_) | Lop::VectorCompare(..) | Lop::FloatCompare(..) | Lop::Float(..) => {
                0b10
            }
            Lop::VectorSelect(_) | Lop::TestBits(..) | Lop::Extremum(..) => 0b10,
            Lop::MergedInt(..) | Lop::MergedFloat(..) | Lop::MergedFused(..) => 0b10,
            Lop::Logic(_) => 0b111,
            Lop::Permute | Lop::PermuteBytes => 0b1,
            _ => 0,
        }
    }

    fn unconstrained(&self, op: Lop) -> u8 {
        match op {
            Lop::Keep | Lop::Copy => 0b1,
            Lop::Check(_) => 0b100,
            Lop::Scatter(..) => 0b10,
            _ => 0,
        }
    }

    fn clobbers_early(&self, op: Lop) -> bool {
        match op {
            Lop::Float(FloatOp::Min | FloatOp::Max, ..) => self.0 == Target::Avx2,
            _ => matches!(op, Lop::Check(_) | Lop::Gather(..) | Lop::Float(FloatOp::RsqrtApprox, ..)),
        }
    }
}

struct Emitter<'a> {
    out: Encoder,
    target: Target,
    sites: &'a Table<SiteId, Site>,
    labels: Table<Label, DynamicLabel>,
    routines: control::Routines,
    stubs: Vec<control::CheckStub>,
    modes: Modes,
    parks: bool,
    streams: bool,
    /// The two vector temporaries.
    t0: u8,
    t1: u8,
}

pub fn emit(code: &mut Code, allocation: &mut Allocation, target: Target) -> Result<Image, Error> {
    let mut out = Encoder::new(target == Target::Avx512, std::mem::take(&mut code.constants));
    let labels = (0..allocation.label_count).map(|_| out.asm.new_dynamic_label()).collect();
    let mut emitter = Emitter {
        routines: control::Routines::new(&mut out),
        out,
        target,
        sites: &code.sites,
        labels,
        stubs: Vec::new(),
        modes: Modes::new(code),
        parks: code.parks(),
        streams: false,
        t0: target.vector_registers() as u8,
        t1: target.vector_registers() as u8 + 1,
    };
    let start = emitter.entry();
    emitter.emit_steps(allocation);
    let (finished, leave) = emitter.epilogue();
    let Encoder { asm, constants, .. } = emitter.out;
    Ok(Image::new(constants.iter().rev().flatten(), asm.finalize().map_err(assembly_error)?, [start, finished, leave]))
}

/// The number that encodings use.
fn number(register: Register) -> u8 {
    register - [0, VECTORS, VECTORS, MASKS][usize::from(register) / 16]
}

fn anchor_register(anchor: Anchor) -> Option<u8> {
    match anchor {
        Anchor::None => None,
        Anchor::Context => Some(CONTEXT),
        Anchor::Frame => Some(FRAME),
    }
}

/// An address in the context or the frame.
fn anchored(At(anchor, displacement): At) -> Mem {
    Mem::at(anchor_register(anchor).expect("it has an anchor"), displacement)
}

/// An operand that the allocator put in a register.
fn reg(place: Place) -> u8 {
    let Place::Register(register) = place else { unreachable!("{place:?} is in no register") };
    number(register)
}

/// An operand that may also be in memory.
fn rm(place: Place) -> Rm {
    match place {
        Place::Memory(at) | Place::Home(Home::Element(at, _)) => anchored(at).into(),
        Place::Home(Home::Constant(index)) => Rm::Constant(index),
        _ => Rm::Reg(reg(place)),
    }
}

impl Emit for Emitter<'_> {
    fn spare(&self, class: Class) -> Register {
        match class {
            Class::Scalar => RDX,
            Class::Vector => VECTORS + self.t1,
            Class::Mask => MASKS + SPARE_MASK,
        }
    }

    fn offset(&self) -> usize {
        self.out.asm.offset().0
    }

    fn modes(&mut self) -> &mut Modes {
        &mut self.modes
    }

    fn load_mode(&mut self, mode: Mode) {
        let word = self.out.splat(false, 0x1f80 | (mode.rounding as u64) << 13 | if mode.flushes { 0x8040 } else { 0 });
        self.out.vex(forms::LDMXCSR.length(0), 2, 0, word);
    }

    fn transfer(&mut self, Move { to, from, class }: Move) {
        match class {
            _ if to == from => {}
            Class::Scalar => self.move_scalar(to, from),
            Class::Vector => self.move_vector(to, from),
            Class::Mask => self.move_mask(to, from),
        }
    }

    fn instruction(&mut self, op: Lop, dst: Register, args: &[Place]) {
        use Lop::*;
        let dst = number(dst);
        match op {
            Label(_) | Jump(_) | Branch(..) | Finish | Park(_) | Pass(_) | Call(_) | ColdCall(_) | Fence(_) => {
                self.control(op, args)
            }
            Check(site) => self.check(site, dst, args),
            Int(..) | AddShifted(..) | Deposit | SetIf(..) | SelectIf(..) | RotateRight | CountOnes | LeadingZeros
            | TrailingZeros | Sext | Trunc => self.scalar(op, dst, args),
            Load(_) | Store(_) | Prefetch(..) | SplatLoad(_) | HalfLoad(_) | VectorLoad(_) | VectorStore(_)
            | LoadQuads(_) | SignedLoad(_) | StreamingStore(_) | StoreBytes(_) | Gather(..) | Scatter(..) => {
                self.access(op, dst, args)
            }
            Float(..) | Fused(..) | Extremum(..) | MergedFloat(..) | MergedFused(..) | FloatCompare(..)
            | Convert(..) => self.float(op, dst, args),
            MaskFromBits(..) | MaskToBits(_) | MaskInt(..) | MaskHalf(_) | MaskConcat => {
                self.mask_operation(op, dst, args)
            }
            _ => self.vector_operation(op, dst, args),
        }
    }
}
