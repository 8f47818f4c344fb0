//! Passes over the IR of one thread. `jit::compile` runs them.

pub mod calls;
pub mod combine;
pub mod expand;
pub mod facts;
pub mod flatten;
pub mod locals;
pub mod loops;

pub mod reducible;
pub mod rounding;
mod rules;
pub mod simplify;
pub mod ssa;
pub mod tidy;
pub mod waits;

use crate::ir::{Block, Builder, Cfg, Function, Inst, Op, Table, Value};

/// Values that others stand in for.
#[derive(Default)]
pub struct Replacements(Vec<u32>);

impl Replacements {
    pub fn set(&mut self, old: Value, new: Value) {
        let known = self.0.len() as u32;
        self.0.extend(known..=old.0);
        self.0[old.0 as usize] = new.0;
    }

    pub fn get(&self, mut value: Value) -> Value {
        while let Some(&next) = self.0.get(value.0 as usize).filter(|&&next| next != value.0) {
            value = Value(next);
        }
        value
    }

    pub fn apply(&self, function: &mut Function) {
        for block in function.blocks.values_mut() {
            for &value in &block.insts {
                function.insts[value].args.iter_mut().for_each(|arg| *arg = self.get(*arg));
            }
            block.terminator.args_mut().iter_mut().for_each(|arg| *arg = self.get(*arg));
        }
    }
}

/// What an instruction turns into.
pub enum Rewritten {
    Same,
    /// Its value, or its results; none for an instruction that has neither.
    Into(crate::ir::Args),
}

impl From<Value> for Rewritten {
    fn from(value: Value) -> Self {
        Self::Into([value].into_iter().collect())
    }
}

/// Offers each instruction to `rule`, which may build others in its place.
pub fn rewrite(function: &mut Function, mut rule: impl FnMut(&mut Builder, Value, &Inst) -> Rewritten) {
    let order = Cfg::new(function).order;
    let mut builder = Builder::resume(std::mem::take(function), Function::ENTRY);
    let mut replacements = Replacements::default();
    for block in order {
        builder.switch_to(block);
        let mut replaced = None;
        for value in std::mem::take(&mut builder.function.blocks[block].insts) {
            builder.function.insts[value].args.iter_mut().for_each(|arg| *arg = replacements.get(*arg));
            let inst = builder.function.insts[value].clone();
            if let (Op::Result(index), Some(results)) = (inst.op, &replaced) {
                let results: &crate::ir::Args = results;
                replacements.set(value, results[usize::from(index)]);
                continue;
            }
            builder.line = inst.line;
            replaced = None;
            match rule(&mut builder, value, &inst) {
                Rewritten::Same => builder.function.blocks[block].insts.push(value),
                Rewritten::Into(results) if inst.ty == crate::ir::Type::Void => replaced = Some(results),
                Rewritten::Into(results) => replacements.set(value, results[0]),
            }
        }
    }
    *function = builder.function;
    replacements.apply(function);
}

/// The block of each instruction that is in one.
pub fn homes(function: &Function) -> Table<Value, Block> {
    let mut homes = Table::filled(function.insts.len(), Function::ENTRY);
    for (block, data) in function.blocks.iter() {
        data.insts.iter().for_each(|&value| homes[value] = block);
    }
    homes
}

impl Function {
    /// Makes an instruction that is in no block yet.
    pub(crate) fn make(&mut self, op: Op, ty: crate::ir::Type, args: &[Value]) -> Value {
        let line = args.first().map_or(0, |&arg| self.insts[arg].line);
        self.insts.push(Inst { op, ty, args: args.into(), line })
    }

    /// The instructions that are in blocks.
    pub(crate) fn placed(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.values().flat_map(|block| &block.insts).map(|&value| &self.insts[value])
    }

    pub(crate) fn phis(&self, block: Block) -> &[Value] {
        let insts = &self.blocks[block].insts;
        &insts[..insts.iter().take_while(|&&value| self.insts[value].op == Op::Phi).count()]
    }
}
