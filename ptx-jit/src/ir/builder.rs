//! Appends instructions to a function.

use super::*;
use rustc_hash::FxHashMap;

/// A value may be used only in the block that defines it; variables carry the rest.
pub struct Builder {
    pub function: Function,
    /// Given to the instructions that follow.
    pub line: u32,
    block: Block,
    /// What variables are known to hold in the current block.
    known: FxHashMap<Var, Value>,
}

impl Builder {
    /// Starts in the entry block.
    pub fn new(name: impl Into<String>) -> Self {
        let mut function = Function { name: name.into(), ..Function::default() };
        function.blocks.push(BlockData::default());
        Self::resume(function, Function::ENTRY)
    }

    /// Goes on at the end of `block`.
    pub fn resume(function: Function, block: Block) -> Self {
        Self { function, line: 0, block, known: FxHashMap::default() }
    }

    pub fn new_block(&mut self) -> Block {
        self.function.blocks.push(BlockData::default())
    }

    pub fn current_block(&self) -> Block {
        self.block
    }

    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
        self.known = FxHashMap::default();
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.function.blocks[self.block].terminator = terminator;
    }

    pub fn new_var(&mut self, ty: Type) -> Var {
        self.function.vars.push(ty)
    }

    pub fn get(&mut self, var: Var) -> Value {
        if let Some(&value) = self.known.get(&var) {
            return value;
        }
        let value = self.emit(Op::GetVar(var), self.function.vars[var], &[]);
        self.known.insert(var, value);
        value
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.emit(Op::SetVar(var), Type::Void, &[value]);
        self.known.insert(var, value);
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.insts[value].ty
    }

    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.function.insts.push(Inst { op, ty, args: args.into(), line: self.line });
        self.function.blocks[self.block].insts.push(value);
        value
    }

    /// Emits a `Void` instruction and picks its results.
    pub fn emit_many(&mut self, op: Op, types: &[Type], args: &[Value]) -> Args {
        let tuple = self.emit(op, Type::Void, args);
        types.iter().enumerate().map(|(index, &ty)| self.emit(Op::Result(index as u16), ty, &[tuple])).collect()
    }

    /// Drops the bits that `ty` lacks.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.emit(Op::Const(bits & ty.mask()), ty, &[])
    }

    pub fn special(&mut self, special: Special) -> Value {
        let is_base =
            matches!(special, Special::SharedBase | Special::LocalBase | Special::ParamBase | Special::WarpLocalBase);
        self.emit(Op::Special(special), if is_base { Type::B64 } else { Type::B32 }, &[])
    }

    pub fn int(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        self.emit(Op::Int(op), self.ty(a), &[a, b])
    }

    pub fn int_imm(&mut self, op: IntOp, a: Value, bits: u64) -> Value {
        let b = self.constant(if op.is_shift() { Type::B32 } else { self.ty(a) }, bits);
        self.int(op, a, b)
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.int_imm(IntOp::Xor, a, u64::MAX)
    }

    pub fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        self.emit(Op::Compare(cond), Type::B1, &[a, b])
    }

    pub fn compare_imm(&mut self, cond: Cond, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.compare(cond, a, b)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.emit(Op::Select, self.ty(yes), &[condition, yes, no])
    }

    pub fn float(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Value {
        self.emit(Op::Float(op, mode), self.ty(args[0]), args)
    }

    pub fn load(&mut self, access: Access, address: Value) -> Args {
        match access.count {
            1 => [self.emit(Op::Load(access), access.element_type(), &[address])].into_iter().collect(),
            count => self.emit_many(Op::Load(access), &vec![access.element_type(); count.into()], &[address]),
        }
    }

    pub fn store(&mut self, access: Access, address: Value, elements: &[Value]) {
        self.emit(Op::Store(access), Type::Void, &[&[address], elements].concat());
    }

    pub fn helper(&mut self, helper: crate::helper::Helper, args: &[Value]) -> Args {
        self.emit_many(Op::Helper(helper), &vec![Type::B32; helper.result_count()], args)
    }

    /// Ends the block with a branch to `targets[index]`, as a balanced tree. An index past the end takes the last.
    pub fn switch(&mut self, index: Var, targets: &[Block]) {
        self.switch_from(index, 0, targets);
    }

    fn switch_from(&mut self, index: Var, first: usize, targets: &[Block]) {
        if let [only] = *targets {
            return self.terminate(Terminator::Jump(only));
        }
        let (low, high) = targets.split_at(targets.len() / 2);
        let value = self.get(index);
        let is_low = self.compare_imm(Cond::LtU, value, (first + low.len()) as u64);
        let (low_block, high_block) = (self.new_block(), self.new_block());
        self.terminate(Terminator::Branch(is_low, low_block, high_block));
        self.switch_to(low_block);
        self.switch_from(index, first, low);
        self.switch_to(high_block);
        self.switch_from(index, first + low.len(), high);
    }
}
