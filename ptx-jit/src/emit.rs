//! What the back ends share: the walk over allocated code, and the floating-point mode that it runs in.

use crate::alloc::{self, Allocation, Move, Place, Register, Step};
use crate::ir::{Conversion, Denormals, FloatOp, Rounding, Type};
use crate::jit::lir::{Class, Code, Lop};
use crate::{Error, ErrorKind};

pub trait Emit {
    /// A register that no value is allocated to, and that `transfer` leaves alone.
    fn spare(&self, class: Class) -> Register;
    fn transfer(&mut self, step: Move);
    fn instruction(&mut self, op: Lop, dst: Register, args: &[Place]);
    fn offset(&self) -> usize;
    fn modes(&mut self) -> &mut Modes;
    fn load_mode(&mut self, mode: Mode);

    fn switch_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.modes().current, mode) != mode {
            self.modes().changes = true;
            self.load_mode(mode);
        }
    }

    /// Before control flow.
    fn restore_mode(&mut self) {
        let usual = self.modes().usual;
        self.switch_mode(usual);
    }

    /// For an instruction that may round.
    fn require_mode(&mut self, denormals: Denormals, rounding: Option<Rounding>) {
        let current = self.modes().current;
        let flushes = if denormals == Denormals::Any { current.flushes } else { denormals == Denormals::Flush };
        self.switch_mode(Mode { rounding: rounding.unwrap_or(current.rounding), flushes });
    }

    fn emit_steps(&mut self, allocation: &mut Allocation) {
        let resolve =
            |place| if let Place::Slot(vreg) = place { Place::Memory(allocation.slots.addresses[vreg]) } else { place };
        let resolved = |step: Move| Move { to: resolve(step.to), from: resolve(step.from), ..step };
        let spares = [Class::Scalar, Class::Vector, Class::Mask].map(|class| Place::Register(self.spare(class)));
        let (hot, mut starts, mut last_loop) = (allocation.streams[0].len(), vec![None; allocation.label_count], 0);
        let mut steps = std::mem::take(&mut allocation.streams).into_iter().flatten().enumerate().peekable();
        while let Some((position, step)) = steps.next() {
            match step {
                Step::Do { op: Lop::Label(label), .. } if position < hot => {
                    starts[label.0 as usize] = Some(self.offset())
                }
                Step::Do { op: Lop::Jump(label), .. } if position < hot => {
                    if let Some(start) = starts[label.0 as usize].filter(|&start| start >= last_loop) {
                        last_loop = self.offset();
                        tracing::trace!(target: "ptx_jit::loops", "inner loop from {start} to {last_loop}");
                    }
                }
                _ => {}
            }
            match step {
                Step::Move(step) => self.transfer(resolved(step)),
                Step::Moves(moves) => alloc::sequence(
                    moves.into_iter().map(resolved).collect(),
                    |class| spares[class as usize],
                    |step| self.transfer(step),
                ),
                Step::Do { op: Lop::Jump(to), .. } if matches!(steps.peek(), Some((_, Step::Do { op: Lop::Label(next), .. })) if *next == to) => {
                    self.restore_mode()
                }
                Step::Do { op, dst, mut args } => {
                    args.iter_mut().for_each(|arg| *arg = resolve(*arg));
                    self.instruction(op, dst.unwrap_or_default(), &args);
                }
            }
        }
    }
}

pub fn assembly_error(error: dynasmrt::DynasmError) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot assemble: {error}"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode {
    pub rounding: Rounding,
    pub flushes: bool,
}

impl Mode {
    pub const DEFAULT: Self = Self { rounding: Rounding::Nearest, flushes: false };
}

pub struct Modes {
    /// The mode between instructions that need no other.
    pub usual: Mode,
    pub current: Mode,
    /// Some code runs in another mode than the default.
    pub changes: bool,
}

impl Modes {
    pub fn new(code: &Code) -> Self {
        let count = |wanted| code.insts.iter().filter(|ins| denormals(ins.op) == wanted).count();
        let usual = Mode { rounding: Rounding::Nearest, flushes: count(Denormals::Flush) > count(Denormals::Keep) };
        Self { usual, current: usual, changes: usual.flushes }
    }
}

/// What an instruction needs the CPU to do with denormals. Unlike PTX's, its switch covers binary64 too.
pub fn denormals(op: Lop) -> Denormals {
    let (denormals, is_single) = match op {
        Lop::Float(FloatOp::RsqrtApprox, mode, _) if mode.denormals == Denormals::Flush => return Denormals::Any,
        Lop::Float(_, mode, ty)
        | Lop::Fused(_, mode, ty)
        | Lop::Extremum(_, mode, ty)
        | Lop::MergedFloat(_, mode, ty)
        | Lop::MergedFused(_, mode, ty) => (mode.denormals, ty == Type::B32),
        Lop::Convert(Conversion::FloatToFloat | Conversion::FloatToHalf, mode, ..) => (mode.denormals, true),
        Lop::FloatCompare(_, denormals, ty) => (denormals, ty == Type::B32),
        _ => return Denormals::Any,
    };
    if is_single || denormals == Denormals::Any { denormals } else { Denormals::Keep }
}

/// The rounding that an instruction needs, if its result can depend on the mode's.
pub fn rounding(op: Lop) -> Option<Rounding> {
    use Conversion::*;
    match op {
        Lop::Float(FloatOp::Min | FloatOp::Max | FloatOp::Round, ..) => None,
        Lop::Float(FloatOp::RsqrtApprox, ..) => Some(Rounding::Nearest),
        Lop::Float(_, mode, _)
        | Lop::Fused(_, mode, _)
        | Lop::MergedFloat(_, mode, _)
        | Lop::MergedFused(_, mode, _) => Some(mode.rounding),
        Lop::Convert(SignedToFloat | UnsignedToFloat | FloatToFloat, mode, to, from)
            if from == Type::B64 || to == Type::B32 =>
        {
            Some(mode.rounding)
        }
        _ => None,
    }
}
