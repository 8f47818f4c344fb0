//! Spells out operations that a target's vectors lack, in terms of those that they have.

mod division;

use super::{Rewritten, rewrite};
use crate::ir::*;
use crate::jit::{Target, Variant};
use Conversion::*;
use IntOp::*;
use Type::{B1, B32, B64};
use division::SMALL_DIVIDEND;

const PLAIN: FloatMode = FloatMode { rounding: Rounding::Nearest, denormals: Denormals::Any };

pub fn join_words(builder: &mut Builder, low: Value, high: Value) -> Value {
    let [low, high] = [low, high].map(|word| builder.emit(Op::Zext, B64, &[word]));
    let high = builder.int_imm(Shl, high, 32);
    builder.int(Or, low, high)
}

pub fn split_words(builder: &mut Builder, value: Value) -> [Value; 2] {
    let high = builder.int_imm(ShrU, value, 32);
    [value, high].map(|half| builder.emit(Op::Trunc, B32, &[half]))
}

/// Turns vectors of bytes and halves into whole words, and splits loads of parameters, which then need no memory.
pub fn widen_accesses(function: &mut Function) {
    rewrite(function, |builder, _, inst| {
        let Some(access) = inst.op.access().filter(|access| access.count > 1) else { return Rewritten::Same };
        if access.space == Space::Param && matches!(inst.op, Op::Load(_)) {
            let element = |index: u8| {
                let address = builder.int_imm(Add, inst.args[0], u64::from(index * access.size));
                builder.load(Access { count: 1, align: access.size, ..access }, address)[0]
            };
            return Rewritten::Into((0..access.count).map(element).collect());
        }
        if access.size >= 4 || !access.bytes().is_multiple_of(4) && access.bytes() != access.align.into() {
            return Rewritten::Same;
        }
        let size = access.bytes().min(4) as u8;
        let wide = Access { size, count: access.bytes() as u8 / size, ..access };
        let (per_word, bits) = (usize::from(size / access.size), 8 * u64::from(access.size));
        if matches!(inst.op, Op::Load(_)) {
            let words = builder.load(wide, inst.args[0]);
            let element = |index: usize| {
                let shifted = builder.int_imm(ShrU, words[index / per_word], (index % per_word) as u64 * bits);
                builder.int_imm(And, shifted, (1 << bits) - 1)
            };
            return Rewritten::Into((0..access.count.into()).map(element).collect());
        }
        let word = |elements: &[Value]| {
            (0..).zip(elements).fold(builder.constant(B32, 0), |word, (index, &element)| {
                let field = builder.int_imm(And, element, (1 << bits) - 1);
                let field = builder.int_imm(Shl, field, index * bits);
                builder.int(Or, word, field)
            })
        };
        let words: Vec<_> = inst.args[1..].chunks(per_word).map(word).collect();
        builder.store(wide, inst.args[0], &words);
        Rewritten::Into(Args::new())
    });
}

/// Whether vectors have it only where [`Target::has_wide_integers`].
pub fn is_wide_integer(op: IntOp, ty: Type) -> bool {
    ty == B64 && matches!(op, MinS | MinU | MaxS | MaxU | ShrS)
}

/// Whether [`expand`] might change an instruction.
pub fn concerns(inst: &Inst) -> bool {
    match inst.op {
        Op::Int(op) => op.is_division() || is_wide_integer(op, inst.ty),
        Op::Float(FloatOp::Min | FloatOp::Max, mode) => mode.denormals == Denormals::Flush,
        Op::Float(FloatOp::RsqrtApprox, mode) => mode.denormals == Denormals::Keep,
        Op::Float(FloatOp::Raise, _) => true,
        Op::Convert(conversion, _) => !matches!(conversion, FloatToFloat | HalfToFloat | FloatToHalf),
        op => matches!(op, Op::CountOnes | Op::LeadingZeros),
    }
}

/// Leaves alone the integer operations for which `is_scalar` holds. Run it once: a conversion to an integer that it
/// leaves behind is the target's own, which may saturate on one side only.
pub fn expand(function: &mut Function, variant: &Variant, is_scalar: impl Fn(Value) -> bool) {
    let (target, facts) = (variant.target, super::facts::analyze(function, &Cfg::new(function), variant));
    rewrite(function, |builder, value, inst| {
        if !concerns(inst) {
            return Rewritten::Same;
        }
        let (mut expander, a) = (Expander { builder, target }, inst.args[0]);
        let expanded = match inst.op {
            Op::Convert(conversion, mode) => expander.convert(conversion, mode, inst.ty, a),
            Op::Float(FloatOp::RsqrtApprox, mode) if inst.ty == B64 => (target != Target::Avx512).then(|| {
                let root = expander.builder.float(FloatOp::Sqrt, mode, &[a]);
                expander.reciprocal(1.0, root)
            }),
            Op::Float(FloatOp::RsqrtApprox, _) => (!target.roots_denormals()).then(|| expander.reciprocal_root(a)),
            Op::Float(FloatOp::Raise, _) => (!target.scales()).then(|| expander.raise(a, inst.args[1])),
            Op::Float(op, mode) => {
                let one = expander.float(B32, 1.0);
                let flushed = [a, inst.args[1]].map(|arg| expander.builder.float(FloatOp::Mul, mode, &[arg, one]));
                Some(expander.builder.float(op, PLAIN, &flushed))
            }
            _ if is_scalar(value) => None,
            Op::Int(op) if op.is_division() => match inst.ty {
                B32 => Some(expander.divide(
                    op,
                    a,
                    inst.args[1],
                    facts.get(a).is_some_and(|facts| facts.max < SMALL_DIVIDEND),
                )),
                _ => target.converts(FloatToUnsigned, B64, B64).then(|| expander.divide_wide(op, a, inst.args[1])),
            },
            Op::CountOnes => (!variant.has_byte_operations).then(|| expander.count_ones(a)),
            Op::LeadingZeros => (!target.has_leading_zeros()).then(|| expander.leading_zeros(a)),
            _ if target.has_wide_integers() => None,
            Op::Int(op) => Some(expander.wide_integer(op, a, inst.args[1])),
            _ => None,
        };
        expanded.map_or(Rewritten::Same, Rewritten::from)
    });
}

struct Expander<'a> {
    builder: &'a mut Builder,
    target: Target,
}

impl Expander<'_> {
    fn float(&mut self, ty: Type, value: f64) -> Value {
        self.builder.constant(ty, if ty == B64 { value.to_bits() } else { (value as f32).to_bits().into() })
    }

    fn test(&mut self, outcomes: u8, a: Value, bound: f64) -> Value {
        let bound = self.float(self.builder.ty(a), bound);
        self.builder.emit(Op::FloatCompare(FloatCond(outcomes), Denormals::Any), B1, &[a, bound])
    }

    fn replace_if(&mut self, condition: Value, bits: u64, otherwise: Value) -> Value {
        let constant = self.builder.constant(self.builder.ty(otherwise), bits);
        self.builder.select(condition, constant, otherwise)
    }

    fn native(&mut self, conversion: Conversion, ty: Type, a: Value) -> Value {
        self.builder.emit(Op::Convert(conversion, PLAIN), ty, &[a])
    }

    fn convert(&mut self, conversion: Conversion, mode: FloatMode, ty: Type, a: Value) -> Option<Value> {
        let from = self.builder.ty(a);
        let is_native = self.target.converts(conversion, ty, from);
        let limit = |bits: u32| 2f64.powi(bits as i32);
        Some(match conversion {
            _ if is_native && self.target.saturates() => return None,
            FloatToSigned if is_native => {
                let raw = self.native(conversion, ty, a);
                let too_large = self.test(FloatCond::GREATER | FloatCond::EQUAL, a, limit(ty.bits() - 1));
                let saturated = self.replace_if(too_large, ty.mask() >> 1, raw);
                let is_nan = self.test(FloatCond::UNORDERED, a, 0.0);
                self.replace_if(is_nan, 0, saturated)
            }
            FloatToUnsigned if is_native || ty == B32 => {
                let mut raw = self.truncate_unsigned(ty, a);
                if !is_native {
                    let too_large = self.test(FloatCond::GREATER | FloatCond::EQUAL, a, limit(32));
                    raw = self.replace_if(too_large, ty.mask(), raw);
                }
                let below_one = self.test(FloatCond::LESS | FloatCond::UNORDERED, a, 1.0);
                self.replace_if(below_one, 0, raw)
            }
            _ if is_native => return None,
            UnsignedToFloat if (from, ty) == (B32, B64) => self.exact_double(false, a),
            UnsignedToFloat if from == B32 => {
                let halves = [self.builder.int_imm(ShrU, a, 16), self.builder.int_imm(And, a, 0xffff)];
                let [high, low] = halves.map(|half| self.native(SignedToFloat, ty, half));
                let scale = self.float(ty, limit(16));
                self.builder.float(FloatOp::Fma, FloatMode { rounding: mode.rounding, ..PLAIN }, &[high, scale, low])
            }
            SignedToFloat | UnsignedToFloat if ty == B64 => {
                let [low, high] = split_words(self.builder, a);
                let (low, high) = (self.exact_double(false, low), self.exact_double(conversion == SignedToFloat, high));
                let scale = self.float(ty, limit(32));
                self.builder.float(FloatOp::Fma, mode, &[high, scale, low])
            }
            _ => return None,
        })
    }

    /// For a float that is in range.
    fn truncate_unsigned(&mut self, ty: Type, a: Value) -> Value {
        let from = self.builder.ty(a);
        if self.target.converts(FloatToUnsigned, ty, from) {
            return self.native(FloatToUnsigned, ty, a);
        }
        let (top_bit, is_large) =
            (self.float(from, 2f64.powi(31)), self.test(FloatCond::GREATER | FloatCond::EQUAL, a, 2f64.powi(31)));
        let reduced = self.builder.float(FloatOp::Sub, PLAIN, &[a, top_bit]);
        let (large, small) = (self.native(FloatToSigned, ty, reduced), self.native(FloatToSigned, ty, a));
        let large = self.builder.int_imm(Xor, large, 1 << 31);
        self.builder.select(is_large, large, small)
    }

    fn exact_double(&mut self, signed: bool, a: Value) -> Value {
        let conversion = if signed { SignedToFloat } else { UnsignedToFloat };
        if self.target.converts(conversion, B64, B32) {
            return self.native(conversion, B64, a);
        }
        let centred = self.builder.int_imm(Xor, a, 1 << 31);
        let (centred, bias) = (self.native(SignedToFloat, B64, centred), self.float(B64, 2f64.powi(31)));
        self.builder.float(FloatOp::Add, PLAIN, &[centred, bias])
    }

    /// Scales denormals up for an estimate that would flush them.
    fn reciprocal_root(&mut self, a: Value) -> Value {
        let (is_small, one) = (self.test(FloatCond::LESS, a, f32::MIN_POSITIVE.into()), self.float(B32, 1.0));
        let [before, after] =
            [16_777_216f32, 4096.0].map(|factor| self.replace_if(is_small, factor.to_bits().into(), one));
        let scaled = self.builder.float(FloatOp::Mul, FloatMode::default(), &[a, before]);
        let root =
            self.builder.float(FloatOp::RsqrtApprox, FloatMode { denormals: Denormals::Flush, ..PLAIN }, &[scaled]);
        self.builder.float(FloatOp::Mul, PLAIN, &[root, after])
    }

    fn raise(&mut self, power: Value, x: Value) -> Value {
        // The first sum leaves the nearest integer in its lowest bits. The second is infinite, or a NaN if `x` is one.
        let [whole, beyond] = [f64::from(3 << 22), f64::INFINITY].map(|term| {
            let term = self.float(B32, term);
            self.builder.float(FloatOp::Add, PLAIN, &[x, term])
        });
        let exponent = self.builder.int_imm(Shl, whole, 23);
        let (raised, is_finite) = (self.builder.int(Add, power, exponent), self.test(FloatCond::LESS, x, 128.0));
        let (raised, is_tiny) = (self.builder.select(is_finite, raised, beyond), self.test(FloatCond::LESS, x, -126.0));
        self.replace_if(is_tiny, 0, raised)
    }

    fn count_ones(&mut self, a: Value) -> Value {
        let builder = &mut *self.builder;
        let sums =
            [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)].into_iter().fold(a, |fields, (width, mask)| {
                let upper = builder.int_imm(ShrU, fields, width);
                let [lower, upper] = [fields, upper].map(|half| builder.int_imm(And, half, mask));
                builder.int(Add, lower, upper)
            });
        let total = builder.int_imm(Mul, sums, 0x0101_0101);
        builder.int_imm(ShrU, total, 24)
    }

    /// Reads the exponent of the value as a double.
    fn leading_zeros(&mut self, a: Value) -> Value {
        let double = self.exact_double(false, a);
        let high = split_words(self.builder, double)[1];
        let (exponent, top) = (self.builder.int_imm(ShrU, high, 20), self.builder.constant(B32, 1023 + 31));
        let zeros = self.builder.int(Sub, top, exponent);
        self.builder.int_imm(MinU, zeros, 32)
    }

    fn wide_integer(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let cond = match op {
            MinS => Cond::LtS,
            MinU => Cond::LtU,
            MaxS => Cond::GtS,
            MaxU => Cond::GtU,
            _ => {
                let (negative, zero) = (self.builder.compare_imm(Cond::LtS, a, 0), self.builder.constant(B64, 0));
                let sign = self.replace_if(negative, u64::MAX, zero);
                let flipped = self.builder.int(Xor, a, sign);
                let shifted = self.builder.int(ShrU, flipped, b);
                return self.builder.int(Xor, shifted, sign);
            }
        };
        let first = self.builder.compare(cond, a, b);
        self.builder.select(first, a, b)
    }
}
