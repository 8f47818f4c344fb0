//! IR values with operators, so that an instruction's meaning reads as a formula.

use crate::helper::Helper;
use crate::ir::{self, Builder, Cond, Conversion, Denormals, FloatCond, FloatMode, FloatOp, IntOp, Op, Rounding, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::cell::RefCell;

/// For arithmetic whose result is the same with and without denormals.
pub const ANY: FloatMode = FloatMode { rounding: Rounding::Nearest, denormals: Denormals::Any };
pub const IEEE: FloatMode = FloatMode { rounding: Rounding::Nearest, denormals: Denormals::Keep };

/// A function being built.
pub struct Draft {
    builder: RefCell<Builder>,
    /// Blocks in the order in which they were begun.
    order: RefCell<Vec<ir::Block>>,
    /// Products and sums that may be fused.
    loose: RefCell<FxHashSet<ir::Value>>,
}

impl Draft {
    pub fn new(name: &str) -> Self {
        Self {
            builder: RefCell::new(Builder::new(name)),
            order: RefCell::new(vec![ir::Function::ENTRY]),
            loose: RefCell::default(),
        }
    }

    /// Numbers the blocks in the order of the text, which is the order in which divergent lanes run them.
    pub fn finish(&self) -> ir::Function {
        let mut function = std::mem::take(&mut self.builder.borrow_mut().function);
        super::fuse::fuse_products(&mut function, &self.loose.take());
        let mut ranks = ir::Table::filled(function.blocks.len(), usize::MAX);
        for (rank, &block) in self.order.borrow().iter().enumerate() {
            ranks[block] = rank;
        }
        let mut order: Vec<_> = function.blocks.keys().collect();
        order.sort_by_key(|&block| ranks[block]);
        for (rank, &block) in order.iter().enumerate() {
            ranks[block] = rank;
        }
        function.blocks = order.iter().map(|&block| std::mem::take(&mut function.blocks[block])).collect();
        for target in function.blocks.values_mut().flat_map(|block| block.terminator.successors_mut()) {
            *target = ir::Block(ranks[*target] as u32);
        }
        function
    }
}

#[derive(Clone, Copy)]
pub struct Emitter<'a>(pub &'a Draft);

/// Integer operators wrap, and `>>` is unsigned.
#[derive(Clone, Copy)]
pub struct Val<'a> {
    pub ir: Emitter<'a>,
    pub id: ir::Value,
}

pub type Vals<'a> = SmallVec<[Val<'a>; 4]>;

/// A value, or a number that takes the type of the value beside it.
pub trait Arg<'a>: Copy {
    fn to(self, ir: Emitter<'a>, ty: Type) -> Val<'a>;
}

impl<'a> Arg<'a> for Val<'a> {
    fn to(self, _: Emitter<'a>, _: Type) -> Val<'a> {
        self
    }
}

impl<'a> Arg<'a> for u64 {
    fn to(self, ir: Emitter<'a>, ty: Type) -> Val<'a> {
        ir.constant(ty, self)
    }
}

impl<'a> Arg<'a> for f64 {
    fn to(self, ir: Emitter<'a>, ty: Type) -> Val<'a> {
        ir.constant(ty, if ty == Type::B64 { self.to_bits() } else { (self as f32).to_bits().into() })
    }
}

/// The lowest `bits` bits.
pub fn ones(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

fn ids(values: &[Val]) -> ir::Args {
    values.iter().map(|value| value.id).collect()
}

impl<'a> Emitter<'a> {
    pub fn build<T>(self, action: impl FnOnce(&mut Builder) -> T) -> T {
        action(&mut self.0.builder.borrow_mut())
    }

    fn wrap(self, id: ir::Value) -> Val<'a> {
        Val { ir: self, id }
    }

    fn wrap_all(self, ids: ir::Args) -> Vals<'a> {
        ids.into_iter().map(|id| self.wrap(id)).collect()
    }

    pub fn emit(self, op: Op, ty: Type, args: &[Val]) -> Val<'a> {
        self.wrap(self.build(|builder| builder.emit(op, ty, &ids(args))))
    }

    pub fn emit_many(self, op: Op, types: &[Type], args: &[Val]) -> Vals<'a> {
        self.wrap_all(self.build(|builder| builder.emit_many(op, types, &ids(args))))
    }

    pub fn constant(self, ty: Type, bits: u64) -> Val<'a> {
        self.wrap(self.build(|builder| builder.constant(ty, bits)))
    }

    pub fn word(self, bits: u32) -> Val<'a> {
        self.constant(Type::B32, bits.into())
    }

    pub fn truth(self, holds: bool) -> Val<'a> {
        self.constant(Type::B1, holds.into())
    }

    pub fn special(self, special: ir::Special) -> Val<'a> {
        self.wrap(self.build(|builder| builder.special(special)))
    }

    pub fn new_var(self, ty: Type) -> ir::Var {
        self.build(|builder| builder.new_var(ty))
    }

    pub fn get(self, var: ir::Var) -> Val<'a> {
        self.wrap(self.build(|builder| builder.get(var)))
    }

    pub fn set(self, var: ir::Var, value: Val) {
        self.build(|builder| builder.set(var, value.id));
    }

    /// A new variable that carries `value` into other blocks.
    pub fn keep(self, value: Val) -> ir::Var {
        let var = self.new_var(value.ty());
        self.set(var, value);
        var
    }

    pub fn load(self, access: ir::Access, address: Val) -> Vals<'a> {
        self.wrap_all(self.build(|builder| builder.load(access, address.id)))
    }

    pub fn store(self, access: ir::Access, address: Val, elements: &[Val]) {
        self.build(|builder| builder.store(access, address.id, &ids(elements)));
    }

    /// A 64-bit operand travels as its low word and then its high one.
    pub fn helper(self, helper: Helper, args: &[Val<'a>]) -> Vals<'a> {
        self.emit_many(Op::Helper(helper), &vec![Type::B32; helper.result_count()], &words(args))
    }

    pub fn collective(self, helper: Helper, members: Val<'a>, args: &[Val<'a>]) -> Vals<'a> {
        let op = Op::Collective(ir::Collective::Helper(helper));
        self.emit_many(op, &vec![Type::B32; helper.result_count()], &[&[members], &words(args)[..]].concat())
    }

    pub fn new_block(self) -> ir::Block {
        self.build(Builder::new_block)
    }

    /// Ends the current block, and goes on in `next`.
    pub fn end(self, terminator: ir::Terminator, next: ir::Block) {
        self.build(|builder| {
            builder.terminate(terminator);
            builder.switch_to(next);
        });
        self.0.order.borrow_mut().push(next);
    }

    /// Joins zero-extended parts of `bits` bits each, the first lowest.
    pub fn pack(self, parts: &[Val<'a>], bits: u32) -> Val<'a> {
        if parts.len() as u32 * bits > 32 && bits < 32 {
            let (low, high) = parts.split_at(parts.len() / 2);
            return self.pack(&[self.pack(low, bits), self.pack(high, bits)], 32);
        }
        let ty = if parts.len() as u32 * bits > 32 { Type::B64 } else { Type::B32 };
        let placed = parts.iter().zip(0..).map(|(part, index)| part.resize(ty).shl_by(index * bits));
        placed.reduce(|all, part| all | part).unwrap_or_else(|| self.word(0))
    }
}

fn words<'a>(values: &[Val<'a>]) -> Vals<'a> {
    let mut words = Vals::new();
    for &value in values {
        if value.ty() == Type::B64 { words.extend(value.halves()) } else { words.push(value) }
    }
    words
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Arg<'a>> std::ops::$name<T> for Val<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.int(IntOp::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr ShrU,);

impl std::ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}

impl std::ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.like(0) - self
    }
}

impl<'a> Val<'a> {
    pub fn ty(self) -> Type {
        self.ir.build(|builder| builder.ty(self.id))
    }

    pub fn as_constant(self) -> Option<u64> {
        self.ir.build(|builder| builder.function.constant(self.id))
    }

    /// `other` in the type of this value.
    pub fn like(self, other: impl Arg<'a>) -> Self {
        other.to(self.ir, self.ty())
    }

    pub fn unary(self, op: Op, ty: Type) -> Self {
        self.ir.emit(op, ty, &[self])
    }

    pub fn int(self, op: IntOp, other: impl Arg<'a>) -> Self {
        let other = other.to(self.ir, if op.is_shift() { Type::B32 } else { self.ty() });
        self.ir.emit(Op::Int(op), self.ty(), &[self, other])
    }

    pub fn sar(self, amount: impl Arg<'a>) -> Self {
        self.int(IntOp::ShrS, amount)
    }

    pub fn plus(self, offset: u64) -> Self {
        if offset == 0 { self } else { self + offset }
    }

    pub fn shl_by(self, amount: u32) -> Self {
        if amount == 0 { self } else { self << u64::from(amount) }
    }

    pub fn clamp_signed(self, least: i64, most: i64) -> Self {
        self.int(IntOp::MaxS, least as u64).int(IntOp::MinS, most as u64)
    }

    pub fn is(self, cond: Cond, other: impl Arg<'a>) -> Self {
        self.ir.emit(Op::Compare(cond), Type::B1, &[self, self.like(other)])
    }

    /// Chooses by this condition.
    pub fn select(self, yes: impl Arg<'a>, no: Self) -> Self {
        self.ir.emit(Op::Select, no.ty(), &[self, no.like(yes), no])
    }

    /// This condition as 1 or 0.
    pub fn count(self, ty: Type) -> Self {
        self.select(1, self.ir.constant(ty, 0))
    }

    /// Truncates or zero-extends.
    pub fn resize(self, ty: Type) -> Self {
        match (self.ty(), ty) {
            (Type::B64, Type::B32) => self.unary(Op::Trunc, ty),
            (Type::B32, Type::B64) => self.unary(Op::Zext, ty),
            _ => self,
        }
    }

    pub fn widen(self, is_signed: bool) -> Self {
        if is_signed && self.ty() == Type::B32 { self.unary(Op::Sext, Type::B64) } else { self.resize(Type::B64) }
    }

    /// The low and the high word.
    pub fn halves(self) -> [Self; 2] {
        [self.field(0, 32), self.field(32, 32)]
    }

    /// `bits` bits from bit `from`, zero-extended in the narrowest type that holds them.
    pub fn field(self, from: u32, bits: u32) -> Self {
        let shifted = if from == 0 { self } else { self >> u64::from(from) };
        let value = shifted.resize(if bits > 32 { Type::B64 } else { Type::B32 });
        if bits >= value.ty().bits() || from + bits == self.ty().bits() { value } else { value & ones(bits) }
    }

    /// `bits` bits from bit `from` of a word, extended to a word.
    pub fn extract(self, from: u32, bits: u32, is_signed: bool) -> Self {
        match bits {
            32.. => self,
            _ if is_signed => self.shl_by(32 - from - bits).sar(u64::from(32 - bits)),
            _ => self.field(from, bits),
        }
    }

    pub fn float(self, op: FloatOp, mode: FloatMode, others: &[Self]) -> Self {
        let args: Vals = [self].iter().chain(others).copied().collect();
        self.ir.emit(Op::Float(op, mode), self.ty(), &args)
    }

    /// A product, sum or difference that names no rounding.
    pub fn loose(self, op: FloatOp, mode: FloatMode, other: Self) -> Self {
        let value = self.float(op, mode, &[other]);
        self.ir.0.loose.borrow_mut().insert(value.id);
        value
    }

    pub fn fadd(self, other: impl Arg<'a>, mode: FloatMode) -> Self {
        self.float(FloatOp::Add, mode, &[self.like(other)])
    }

    pub fn fsub(self, other: impl Arg<'a>, mode: FloatMode) -> Self {
        self.float(FloatOp::Sub, mode, &[self.like(other)])
    }

    pub fn fmul(self, other: impl Arg<'a>, mode: FloatMode) -> Self {
        self.float(FloatOp::Mul, mode, &[self.like(other)])
    }

    pub fn fma(self, factor: impl Arg<'a>, addend: impl Arg<'a>, mode: FloatMode) -> Self {
        self.float(FloatOp::Fma, mode, &[self.like(factor), self.like(addend)])
    }

    pub fn reciprocal(self, mode: FloatMode) -> Self {
        self.like(1.0).float(FloatOp::Div, mode, &[self])
    }

    /// `outcomes` is a set of [`FloatCond`]'s constants.
    pub fn compares(self, outcomes: u8, other: impl Arg<'a>, denormals: Denormals) -> Self {
        self.ir.emit(Op::FloatCompare(FloatCond(outcomes), denormals), Type::B1, &[self, self.like(other)])
    }

    pub fn is_nan(self) -> Self {
        self.compares(FloatCond::UNORDERED, self, Denormals::Any)
    }

    pub fn convert(self, conversion: Conversion, mode: FloatMode, ty: Type) -> Self {
        self.unary(Op::Convert(conversion, mode), ty)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.ty().bits() - 1)
    }

    pub fn sign(self) -> Self {
        self & self.sign_bit()
    }

    pub fn magnitude(self) -> Self {
        self & !self.sign_bit()
    }

    /// The bits of this float type's exponent.
    pub fn infinity(self) -> u64 {
        if self.ty() == Type::B64 { f64::INFINITY.to_bits() } else { f32::INFINITY.to_bits().into() }
    }

    /// A denormal becomes a zero of its sign.
    pub fn flushed(self) -> Self {
        (self & self.infinity()).is(Cond::Eq, 0).select(self.sign(), self)
    }

    /// Clamps a float to `0.0..=1.0`. A NaN becomes 0.
    pub fn saturated(self) -> Self {
        self.is(Cond::GtU, self.infinity()).select(0, self.int(IntOp::MinU, 1.0))
    }
}
