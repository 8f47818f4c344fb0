//! Joins instructions that the target does as one, within straight code.

use crate::ir::{Cond, FloatOp, IntOp, Table, Type};
use crate::jit::Target;
use crate::jit::lir::*;
use smallvec::SmallVec;

/// The truth tables of a logical function's three operands.
pub const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// An operation that moves further than this keeps its operands in registers for too long.
const FURTHEST_MERGE: usize = 40;

struct Fuser<'a> {
    code: &'a mut Code,
    target: Target,
    uses: Table<Vreg, u32>,
    /// The position of each register's latest write.
    written: Table<Vreg, usize>,
    /// That of the first instruction that surely runs before the current one, with no park between.
    straight_from: usize,
    /// That of the last that may have written to memory, or ordered accesses.
    last_effect: usize,
}

/// What it leaves unused is for the allocator to drop.
pub fn fuse(code: &mut Code, target: Target) {
    crate::alloc::remove_dead_code(code);
    let mut uses = Table::filled(code.vregs.len(), 0);
    code.insts.iter().flat_map(|ins| &ins.args).filter_map(|arg| arg.reg()).for_each(|vreg| uses[vreg] += 1);
    let mut fuser =
        Fuser { written: Table::filled(code.vregs.len(), 0), code, target, uses, straight_from: 1, last_effect: 0 };
    for position in 0..fuser.code.insts.len() {
        let ins = &fuser.code.insts[position];
        if matches!(ins.op, Lop::Label(_) | Lop::Park(_) | Lop::Pass(_) | Lop::Call(_)) {
            fuser.straight_from = position + 1;
        } else if let Some((op, args)) = fuser.fused(ins, position) {
            let ins = &mut fuser.code.insts[position];
            ins.args.iter().filter_map(|arg| arg.reg()).for_each(|vreg| fuser.uses[vreg] -= 1);
            args.iter().filter_map(|arg| arg.reg()).for_each(|vreg| fuser.uses[vreg] += 1);
            for gone in std::mem::replace(&mut ins.args, args).iter().filter_map(|arg| arg.reg()) {
                fuser.release(gone);
            }
            fuser.code.insts[position].op = op;
        }
        match fuser.code.insts[position] {
            Ins { dst: Some(dst), .. } => fuser.written[dst] = position,
            Ins { op: Lop::Check(_) | Lop::Prefetch(_), .. } => {}
            _ => fuser.last_effect = position,
        }
    }
}

impl Fuser<'_> {
    /// If nothing uses a register any more, its instruction's operands lose a use.
    fn release(&mut self, vreg: Vreg) {
        if self.uses[vreg] == 0 && self.source(vreg.into()).is_some() {
            let args = std::mem::take(&mut self.code.insts[self.written[vreg]].args);
            args.iter().filter_map(|arg| arg.reg()).for_each(|vreg| self.uses[vreg] -= 1);
        }
    }

    /// The instruction that gave an operand, if it would give the same here.
    fn source(&self, operand: Operand) -> Option<&Ins> {
        let position = Some(self.written_at(operand)).filter(|&position| position >= self.straight_from)?;
        let ins = &self.code.insts[position];
        ins.args.iter().filter_map(|arg| arg.reg()).all(|vreg| self.written[vreg] < position).then_some(ins)
    }

    /// The same, if nothing else needs it.
    fn own_source(&self, operand: Operand) -> Option<&Ins> {
        self.source(operand).filter(|_| operand.reg().is_some_and(|vreg| self.uses[vreg] == 1))
    }

    fn is_splat(&self, operand: Operand, word: u32) -> bool {
        matches!(operand.reg().and_then(|vreg| self.code.vregs[vreg].home),
            Some(Home::Constant(index)) if self.code.constants[index as usize] == [word; _])
    }

    fn fused(&self, ins: &Ins, position: usize) -> Option<(Lop, Operands)> {
        let args = &ins.args;
        match ins.op {
            Lop::Int(IntOp::Add, ty) => (0..2).find_map(|side| {
                let (shift, other) = (self.source(args[side])?, args[1 - side]);
                let (true, &[index, Operand::Imm(amount @ 1..=3)]) =
                    (shift.op == Lop::Int(IntOp::Shl, ty) && other.reg().is_some(), &shift.args[..])
                else {
                    return None;
                };
                Some((Lop::AddShifted(amount as u8, ty), [other, index][..].into()))
            }),
            Lop::VectorInt(IntOp::ShrS, Type::B32) if self.target != Target::Neon => {
                let shift =
                    self.own_source(args[0]).filter(|shift| shift.op == Lop::VectorInt(IntOp::Shl, Type::B32))?;
                let load =
                    self.own_source(shift.args[0]).filter(|_| self.written_at(shift.args[0]) > self.last_effect)?;
                let Lop::VectorLoad(elements) = load.op else { return None };
                let spare_bits = Operand::Imm(32 - 8 * i64::from(elements.size));
                (elements.size < 4 && [shift.args[1], args[1]] == [spare_bits; 2])
                    .then(|| (Lop::SignedLoad(elements), load.args.clone()))
            }
            Lop::VectorInt(IntOp::MaxS, Type::B32) if self.target != Target::Neon => (0..2).find_map(|side| {
                let negation = self.source(args[side]).filter(|sub| sub.op == Lop::VectorInt(IntOp::Sub, Type::B32))?;
                (self.is_splat(negation.args[0], 0) && negation.args[1] == args[1 - side])
                    .then(|| (Lop::Magnitude, negation.args[1..].into()))
            }),
            _ if !self.target.has_masks() => None,
            Lop::VectorCompare(cond @ (Cond::Eq | Cond::Ne), ty) if self.is_splat(args[1], 0) => {
                let masked = self.own_source(args[0]).filter(|and| matches!(and.op, Lop::VectorInt(IntOp::And, _)))?;
                Some((Lop::TestBits(cond == Cond::Ne, ty), masked.args.clone()))
            }
            Lop::VectorSelect(ty) if args[0].reg().is_some() => self.merged(ty, args, position),
            op => truth_table(op).and_then(|_| {
                [[true, true], [true, false], [false, true]].into_iter().find_map(|opened| self.logic(ins, opened))
            }),
        }
    }

    fn merged(&self, ty: Type, selection: &[Operand], position: usize) -> Option<(Lop, Operands)> {
        use FloatOp::*;
        let &[mask, new, old] = selection else { return None };
        let Ins { op, args, .. } =
            self.own_source(new).filter(|_| position - self.written_at(new) <= FURTHEST_MERGE)?;
        let op = match *op {
            Lop::VectorInt(IntOp::MulHighS | IntOp::MulHighU, _) => return None,
            Lop::VectorInt(op, own) if own == ty && args[1].reg().is_some() => Lop::MergedInt(op, ty),
            Lop::Float(op @ (Add | Sub | Mul | Div | Raise), mode, own) if own == ty => Lop::MergedFloat(op, mode, ty),
            Lop::Fused(signs, mode, own) if own == ty && args[2] == old => Lop::MergedFused(signs, mode, ty),
            _ => return None,
        };
        Some((op, [args[0], args[1], mask, old][..].into()))
    }

    fn written_at(&self, operand: Operand) -> usize {
        operand.reg().map_or(0, |vreg| self.written[vreg])
    }

    /// One function of three operands that does `outer` and those of its two operands' instructions that are `opened`.
    fn logic(&self, outer: &Ins, opened: [bool; 2]) -> Option<(Lop, Operands)> {
        let mut inputs = Operands::new();
        let mut input = |operand: Operand| match self.is_splat(operand, u32::MAX) {
            true => Some(u8::MAX),
            false => {
                inputs.extend((!inputs.contains(&operand)).then_some(operand));
                INPUTS.get(inputs.iter().position(|&known| known == operand)?).copied()
            }
        };
        let mut tables = SmallVec::<[u8; 3]>::new();
        for (&operand, is_opened) in outer.args.iter().zip(opened) {
            tables.push(match is_opened {
                true => {
                    let inner = self.own_source(operand)?;
                    let table = truth_table(inner.op)?;
                    evaluate(table, &inner.args.iter().map(|&arg| input(arg)).collect::<Option<SmallVec<[u8; 3]>>>()?)
                }
                false => input(operand)?,
            });
        }
        let (table, first) = (evaluate(truth_table(outer.op)?, &tables), *inputs.first()?);
        inputs.resize(3, first);
        Some((Lop::Logic(table), inputs))
    }
}

fn truth_table(op: Lop) -> Option<u8> {
    let [a, b, _] = INPUTS;
    match op {
        Lop::VectorInt(IntOp::And, _) => Some(a & b),
        Lop::VectorInt(IntOp::Or, _) => Some(a | b),
        Lop::VectorInt(IntOp::Xor, _) => Some(a ^ b),
        Lop::Logic(table) => Some(table),
        _ => None,
    }
}

/// A function of functions. A missing operand is false.
pub fn evaluate(table: u8, operands: &[u8]) -> u8 {
    let row =
        |bit: u8| (0..3).fold(0, |row, index| row << 1 | operands.get(index).map_or(0, |operand| operand >> bit & 1));
    (0..8).fold(0, |result, bit| result | (table >> row(bit) & 1) << bit)
}
