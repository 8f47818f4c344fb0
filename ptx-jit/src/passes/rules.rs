//! Algebraic identities. Each gives a simpler value, or one that the shape analysis understands better.

use super::simplify::Simplifier;
use crate::ir::*;
use IntOp::*;
use Type::{B1, B32, B64};

impl Simplifier<'_> {
    /// A constant operand of a commutative operation is the last.
    pub(super) fn apply_rules(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        match op {
            Op::Special(special) => self.special(special),
            Op::Int(op) => match self.function.constant(args[1]) {
                Some(constant) => self.with_constant(op, ty, args[0], constant),
                None => None,
            }
            .or_else(|| self.integer(op, ty, args[0], args[1])),
            Op::Sext if self.facts[args[0]].is_nonnegative(B32) => Some(self.make(Op::Zext, ty, args)),
            Op::Convert(Conversion::UnsignedToFloat, mode)
                if self.facts[args[0]].is_nonnegative(self.function.insts[args[0]].ty) =>
            {
                Some(self.make(Op::Convert(Conversion::SignedToFloat, mode), ty, args))
            }
            Op::Trunc => self.truncated(args[0]),
            Op::Compare(cond) => self.comparison(cond, args[0], args[1]),
            Op::Select => self.selection(ty, args[0], args[1], args[2]),
            _ => None,
        }
    }

    fn operands_of(&self, value: Value, op: Op) -> Option<&[Value]> {
        let inst = &self.function.insts[value];
        (inst.op == op).then_some(&inst.args)
    }

    /// Matches `op(x, constant)`.
    fn split(&self, value: Value, op: IntOp) -> Option<(Value, u64)> {
        let args = self.operands_of(value, Op::Int(op))?;
        Some((args[0], self.function.constant(args[1])?))
    }

    fn picks_constant(&self, value: Value) -> bool {
        self.operands_of(value, Op::Select)
            .is_some_and(|args| args[1..].iter().all(|&arm| self.function.constant(arm).is_some()))
    }

    fn int(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        self.make(Op::Int(op), self.function.insts[a].ty, &[a, b])
    }

    fn int_imm(&mut self, op: IntOp, a: Value, bits: u64) -> Value {
        let b = self.constant(if op.is_shift() { B32 } else { self.function.insts[a].ty }, bits);
        self.int(op, a, b)
    }

    fn special(&mut self, special: Special) -> Option<Value> {
        let size = |axis: u8| self.variant.block_size(axis);
        let bits = match special {
            Special::BlockSize(axis) => size(axis)?,
            Special::ThreadId(axis) if size(axis)? == 1 => 0,
            _ => return None,
        };
        Some(self.constant(B32, bits.into()))
    }

    fn with_constant(&mut self, op: IntOp, ty: Type, a: Value, constant: u64) -> Option<Value> {
        let (facts, width) = (self.facts[a], u64::from(ty.bits()));
        let log = constant.is_power_of_two().then(|| u64::from(constant.trailing_zeros()));
        if let (Add | Mul | And | Or | Xor, Some((x, inner))) = (op, self.split(a, op)) {
            return Some(self.int_imm(op, x, eval::integer(op, ty, inner, constant)));
        }
        Some(match (op, constant) {
            (Add | Or | Xor | Shl | ShrU | ShrS | MaxU, 0) | (Mul | DivS | DivU, 1) => a,
            (And, _) if facts.bits & !constant == 0 => a,
            (And, _) if self.picks_constant(a) => {
                let &[condition, yes, no] = self.operands_of(a, Op::Select)? else { return None };
                let [yes, no] = [yes, no].map(|arm| self.int_imm(And, arm, constant));
                self.make(Op::Select, ty, &[condition, yes, no])
            }
            (And, _) if ty == B64 => {
                let field = self.int_imm(And, self.operands_of(a, Op::Zext)?[0], constant);
                self.make(Op::Zext, B64, &[field])
            }
            (MinU, _) if facts.max <= constant => a,
            (Or, _) if constant == ty.mask() => self.constant(ty, constant),
            (Sub, _) => self.int_imm(Add, a, constant.wrapping_neg()),
            (Mul, _) => self.int_imm(Shl, a, log?),
            (DivU, _) => self.int_imm(ShrU, a, log?),
            (RemU, _) if log.is_some() => self.int_imm(And, a, constant - 1),
            (Shl | ShrU, _) if constant >= width => self.constant(ty, 0),
            (ShrS, _) if constant >= width => self.int_imm(ShrS, a, width - 1),
            (Xor, 1) if ty == B1 => self.negation(a)?,
            (ShrU | ShrS | Shl, _) => self.shifted(op, ty, a, constant)?,
            _ => return None,
        })
    }

    fn negation(&mut self, condition: Value) -> Option<Value> {
        let Inst { op, args, .. } = self.function.insts[condition].clone();
        match op {
            Op::Compare(cond) => Some(self.make(Op::Compare(cond.negated()), B1, &args)),
            Op::FloatCompare(cond, denormals) => {
                Some(self.make(Op::FloatCompare(FloatCond(cond.0 ^ 15), denormals), B1, &args))
            }
            _ => None,
        }
    }

    fn shifted(&mut self, op: IntOp, ty: Type, a: Value, amount: u64) -> Option<Value> {
        if let Some((x, inner)) = self.split(a, op) {
            return Some(self.int_imm(op, x, inner + amount));
        }
        if let (ShrU, Some((x, inner))) = (op, self.split(a, Shl))
            && inner == amount
        {
            return Some(self.int_imm(And, x, ty.mask() >> amount));
        }
        let (field, mask) = self.split(a, And).unwrap_or((a, ty.mask()));
        if op == Shl
            && let Some((x, inner)) = self.split(field, ShrU)
            && inner == amount
        {
            return Some(self.int_imm(And, x, mask << amount));
        }
        if let (Shl, Some((x, mask))) = (op, self.split(a, And))
            && (self.facts[x].bits & !mask) << amount & ty.mask() == 0
        {
            return Some(self.int_imm(Shl, x, amount));
        }
        if (op, ty) == (Shl, B64)
            && amount >= 32
            && let Some(&[word]) = self.operands_of(a, Op::Zext)
        {
            let (inner, further) = self.split(word, Shl).unwrap_or((word, 0));
            let wide = self.operands_of(inner, Op::Trunc)?[0];
            return Some(self.int_imm(Shl, wide, amount + further));
        }
        if let (ShrU, Some(&[word])) = (op, self.operands_of(a, Op::Zext)) {
            let shifted = self.int_imm(ShrU, word, amount);
            return Some(self.make(Op::Zext, B64, &[shifted]));
        }
        if op != ShrU || ty != B64 || amount < 32 {
            return None;
        }
        let high = self.high_word(a)?;
        let shifted = self.int_imm(ShrU, high, amount - 32);
        Some(self.make(Op::Zext, B64, &[shifted]))
    }

    /// The upper half of a value, where that needs no 64-bit arithmetic.
    fn high_word(&mut self, value: Value) -> Option<Value> {
        let Inst { op, args, .. } = self.function.insts[value].clone();
        let fits = |this: &Self, value: Value| this.facts[value].max <= B32.mask();
        match op {
            Op::Int(Mul) if fits(self, args[0]) && fits(self, args[1]) => {
                let [a, b] = [args[0], args[1]].map(|arg| self.make(Op::Trunc, B32, &[arg]));
                Some(self.int(MulHighU, a, b))
            }
            Op::Int(Shl) if self.function.constant(args[1]) == Some(32) => Some(self.make(Op::Trunc, B32, &args[..1])),
            Op::Int(Add) if self.facts[args[0]].bits & self.facts[args[1]].bits == 0 => {
                let low = args.iter().position(|&arg| fits(self, arg))?;
                self.split(args[1 - low], Shl).and_then(|_| self.high_word(args[1 - low]))
            }
            _ => None,
        }
    }

    fn integer(&mut self, op: IntOp, ty: Type, a: Value, b: Value) -> Option<Value> {
        let (facts_a, facts_b) = (self.facts[a], self.facts[b]);
        let fields = self.split(a, And).zip(self.split(b, And));
        let both_nonnegative = facts_a.is_nonnegative(ty) && facts_b.is_nonnegative(ty);
        Some(match op {
            And | Or | MinS | MinU | MaxS | MaxU if a == b => a,
            Sub | Xor if a == b => self.constant(ty, 0),
            Or if ty != B1 && facts_a.bits & facts_b.bits == 0 => self.int(Add, a, b),
            ShrS if facts_a.is_nonnegative(ty) => self.int(ShrU, a, b),
            DivS if both_nonnegative => self.int(DivU, a, b),
            RemS if both_nonnegative => self.int(RemU, a, b),
            Add if fields.is_some_and(|((x, left), (y, right))| x == y && left & right == 0) => {
                let ((x, left), (_, right)) = fields?;
                self.int_imm(And, x, left | right)
            }
            Sub if self.split(b, And).is_some_and(|(whole, _)| whole == a) => {
                self.int_imm(And, a, !self.split(b, And)?.1)
            }
            Add if ty == B64 => self.rejoined(a, b).or_else(|| self.rejoined(b, a))?,
            Sub => {
                let (sum, constant) = self.split(a, Add).unwrap_or((a, 0));
                let terms = self.operands_of(sum, Op::Int(Add)).filter(|terms| terms.contains(&b))?;
                self.int_imm(Add, terms[usize::from(terms[0] == b)], constant)
            }
            _ => return None,
        })
    }

    /// Matches a value that was taken apart to add to its high word, as `exp` and `ldexp` do.
    fn rejoined(&mut self, low: Value, high: Value) -> Option<Value> {
        let whole = self.operands_of(self.operands_of(low, Op::Zext)?[0], Op::Trunc)?[0];
        let sum = self.operands_of(self.split(high, Shl).filter(|&(_, amount)| amount == 32)?.0, Op::Zext)?[0];
        let terms = self.operands_of(sum, Op::Int(Add))?;
        let is_high_word = |&term: &Value| {
            self.operands_of(term, Op::Trunc).is_some_and(|wide| self.split(wide[0], ShrU) == Some((whole, 32)))
        };
        let other = terms[1 - terms.iter().position(is_high_word)?];
        let other = self.make(Op::Zext, B64, &[other]);
        let other = self.int_imm(Shl, other, 32);
        Some(self.int(Add, whole, other))
    }

    fn truncated(&mut self, value: Value) -> Option<Value> {
        let Inst { op, args, .. } = self.function.insts[value].clone();
        // Narrowing an operand that is already narrow, or a sum of such, makes no new work.
        fn narrows(function: &Function, value: Value, depth: u32) -> bool {
            let inst = &function.insts[value];
            match inst.op {
                Op::Const(_) | Op::Sext | Op::Zext => true,
                Op::Int(Shl) if depth > 0 => narrows(function, inst.args[0], depth - 1),
                Op::Int(Add | Sub | Mul | And | Or | Xor) if depth > 0 => {
                    inst.args.iter().all(|&arg| narrows(function, arg, depth - 1))
                }
                _ => false,
            }
        }
        match op {
            Op::Sext | Op::Zext => Some(args[0]),
            Op::Int(op)
                if narrows(self.function, value, 4) || op == Add && self.function.constant(args[1]).is_some() =>
            {
                let a = self.make(Op::Trunc, B32, &args[..1]);
                let b = if op == Shl { args[1] } else { self.make(Op::Trunc, B32, &args[1..]) };
                Some(self.int(op, a, b))
            }
            _ => None,
        }
    }

    fn comparison(&mut self, cond: Cond, a: Value, b: Value) -> Option<Value> {
        let (ty, constant) = (self.function.insts[a].ty, self.function.constant(b)?);
        let holds = |bits: u64| eval::evaluate(Op::Compare(cond), B1, ty, [bits, constant, 0]) == Some(1);
        if let Some(&[condition, yes, no]) = self.operands_of(a, Op::Select)
            && let [Some(yes), Some(no)] = [yes, no].map(|arm| self.function.constant(arm))
        {
            let [yes, no] = [yes, no].map(|bits| self.constant(B1, holds(bits).into()));
            return Some(self.make(Op::Select, B1, &[condition, yes, no]));
        }
        let facts = self.facts[a];
        if matches!(cond, Cond::Eq | Cond::Ne) && constant.is_power_of_two() && facts.bits == constant {
            let zero = self.constant(ty, 0);
            return Some(self.make(Op::Compare(cond.negated()), B1, &[a, zero]));
        }
        let decided = match cond {
            Cond::Eq | Cond::Ne => constant > facts.max,
            _ => (cond.is_unsigned() || facts.is_nonnegative(ty)) && holds(0) == holds(facts.max),
        };
        decided.then(|| self.constant(B1, holds(0).into()))
    }

    fn selection(&mut self, ty: Type, condition: Value, yes: Value, no: Value) -> Option<Value> {
        let is_undefined = |value: Value| self.function.insts[value].op == Op::Undef;
        match self.function.constant(condition) {
            Some(0) => return Some(no),
            Some(_) => return Some(yes),
            None if yes == no || is_undefined(no) => return Some(yes),
            None if is_undefined(yes) => return Some(no),
            None => {}
        }
        if let Some((inner, 1)) = self.split(condition, Xor) {
            return Some(self.make(Op::Select, ty, &[inner, no, yes]));
        }
        (ty == B1).then(|| {
            let otherwise = self.int_imm(Xor, condition, 1);
            let (yes, no) = (self.int(And, condition, yes), self.int(And, otherwise, no));
            self.int(Or, yes, no)
        })
    }
}
