//! Folds constants, applies `rules`, and computes equal values once, in one walk of the dominator tree's order.

use super::facts::Facts;
use super::{Replacements, tidy};
use crate::ir::*;
use crate::jit::Variant;
use rustc_hash::FxHashMap;

/// Folding a branch can make more fold, but each further round finds less.
const ROUNDS: usize = 4;

pub fn simplify(function: &mut Function, variant: &Variant) {
    for _ in 0..ROUNDS {
        let cfg = Cfg::new(function);
        let mut simplifier = Simplifier {
            facts: Table::filled(function.insts.len(), Facts::NONE),
            homes: Table::filled(function.insts.len(), None),
            function,
            variant,
            cfg: &cfg,
            known: FxHashMap::default(),
            replacements: Replacements::default(),
            leaves: Vec::new(),
            block: Function::ENTRY,
            line: 0,
            again: false,
        };
        cfg.order.iter().for_each(|&block| simplifier.visit(block));
        simplifier.remove_idle_loop_phis();
        let Simplifier { replacements, leaves, again, .. } = simplifier;
        function.blocks[Function::ENTRY].insts.splice(..0, leaves);
        replacements.apply(function);
        tidy::tidy_blocks(function);
        tidy::remove_dead_values(function);
        tidy::compact(function);
        if !again {
            break;
        }
    }
}

pub(super) struct Simplifier<'a> {
    pub function: &'a mut Function,
    pub variant: &'a Variant,
    pub facts: Table<Value, Facts>,
    cfg: &'a Cfg,
    /// The block of each value that has been visited.
    homes: Table<Value, Option<Block>>,
    known: FxHashMap<(Op, Type, [Value; 3]), Value>,
    replacements: Replacements,
    /// Pure values without operands, which go to the entry block.
    leaves: Vec<Value>,
    block: Block,
    line: u32,
    again: bool,
}

impl Simplifier<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        for value in std::mem::take(&mut self.function.blocks[block].insts) {
            let Inst { op, ty, ref mut args, line } = self.function.insts[value];
            args.iter_mut().for_each(|arg| *arg = self.replacements.get(*arg));
            self.line = line;
            let repeatable = match op {
                Op::Phi | Op::Result(_) | Op::Helper(_) => false,
                Op::Load(access) => access.space == Space::Param && access.count == 1,
                _ => op.effect() == Effect::Pure,
            };
            let args = args.clone();
            let same =
                if repeatable { Some(self.find_or_place(op, ty, args, Some(value))) } else { self.only_input(value) };
            match same {
                Some(same) => self.replacements.set(value, same),
                None => self.place(value),
            }
        }
        if let Terminator::Branch(condition, yes, no) = self.function.blocks[block].terminator {
            let condition = self.replacements.get(condition);
            let inst = &self.function.insts[condition];
            self.function.blocks[block].terminator = match inst.op {
                Op::Const(bits) => Terminator::Jump(if bits != 0 { yes } else { no }),
                Op::Undef => Terminator::Jump(no),
                Op::Int(IntOp::Xor) if self.function.constant(inst.args[1]) == Some(1) => {
                    Terminator::Branch(inst.args[0], no, yes)
                }
                _ => Terminator::Branch(condition, yes, no),
            };
            self.again |= matches!(self.function.blocks[block].terminator, Terminator::Jump(_));
        }
    }

    /// The one value that a phi can take, if that is available where the phi is.
    fn only_input(&self, phi: Value) -> Option<Value> {
        let inst = Some(&self.function.insts[phi]).filter(|inst| inst.op == Op::Phi)?;
        let inputs = inst.args.iter().map(|&arg| self.replacements.get(arg)).filter(|&arg| arg != phi);
        let mut defined = inputs.clone().filter(|&arg| self.function.insts[arg].op != Op::Undef);
        let first = defined.next().or(inputs.clone().next())?;
        let available =
            self.homes[first].is_some_and(|home| home != self.block && self.cfg.dominates(home, self.block));
        (available && defined.all(|arg| arg == first)).then_some(first)
    }

    /// What comes round a loop is known only after the walk.
    fn remove_idle_loop_phis(&mut self) {
        for &block in self.cfg.order.iter().filter(|&&block| self.cfg.is_header(block)) {
            self.block = block;
            for &phi in self.function.phis(block) {
                if let Some(same) = self.only_input(phi) {
                    self.replacements.set(phi, same);
                    self.again = true;
                }
            }
        }
    }

    fn place(&mut self, value: Value) {
        let inst = &self.function.insts[value];
        self.facts[value] = Facts::of(self.function, self.variant, inst, |arg| self.facts[arg]);
        if inst.args.is_empty() && inst.op.effect() == Effect::Pure && !matches!(inst.op, Op::Helper(_)) {
            self.homes[value] = Some(Function::ENTRY);
            self.leaves.push(value);
        } else {
            self.homes[value] = Some(self.block);
            self.function.blocks[self.block].insts.push(value);
        }
    }

    fn find_or_place(&mut self, mut op: Op, ty: Type, mut args: Args, existing: Option<Value>) -> Value {
        if let Some(folded) = self.fold(op, ty, &args) {
            return folded;
        }
        self.order_operands(&mut op, &mut args);
        if let Some(simpler) = self.apply_rules(op, ty, &args) {
            return simpler;
        }
        let mut key = (op, ty, [Value(0); 3]);
        key.2[..args.len()].copy_from_slice(&args);
        let available = |value: &&Value| self.homes[**value].is_some_and(|home| self.cfg.dominates(home, self.block));
        if let Some(&known) = self.known.get(&key).filter(available) {
            return known;
        }
        let inst = Inst { op, ty, args, line: self.line };
        let value = match existing {
            Some(value) => {
                self.function.insts[value] = inst;
                value
            }
            None => {
                self.facts.push(Facts::NONE);
                self.homes.push(None);
                self.function.insts.push(inst)
            }
        };
        self.place(value);
        let is_zero = self.facts[value].bits == 0 && op != Op::Const(0);
        let value = if is_zero { self.constant(ty, 0) } else { value };
        self.known.insert(key, value);
        value
    }

    fn fold(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let mut bits = [0; 3];
        for (bits, &arg) in bits.iter_mut().zip(args) {
            *bits = self.function.constant(arg)?;
        }
        let bits = eval::evaluate(op, ty, self.function.insts[*args.first()?].ty, bits)?;
        Some(self.constant(ty, bits))
    }

    /// Constants go last, and otherwise the older value goes first.
    fn order_operands(&self, op: &mut Op, args: &mut [Value]) {
        let rank = |value: Value| (self.function.constant(value).is_some(), value);
        if args.len() < 2 || rank(args[0]) <= rank(args[1]) {
            return;
        }
        match *op {
            Op::Int(op) if op.commutes() => {}
            Op::Float(FloatOp::Add | FloatOp::Mul | FloatOp::Fma | FloatOp::Min | FloatOp::Max, _) => {}
            Op::Compare(cond) => *op = Op::Compare(cond.swapped()),
            _ => return,
        }
        args.swap(0, 1);
    }

    pub fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.find_or_place(op, ty, args.into(), None)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.make(Op::Const(bits & ty.mask()), ty, &[])
    }
}
