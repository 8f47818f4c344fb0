//! Rounds down without a change of the CPU's mode where that is cheap, as it is in CUDA's `expf`.

use super::facts::Facts;
use super::{Rewritten, rewrite};
use crate::ir::*;
use crate::jit::Variant;

const SIGN: u64 = 1 << 31;

/// Says whether it may have changed anything.
pub fn avoid_rounding_down(function: &mut Function, variant: &Variant) -> bool {
    let mode_of = |inst: &Inst| match (inst.op, inst.ty) {
        (Op::Float(FloatOp::Fma, mode), Type::B32) if mode.rounding == Rounding::Down => Some(mode),
        _ => None,
    };
    if variant.target.has_masks() || !function.placed().any(|inst| mode_of(inst).is_some()) {
        return false;
    }
    let facts = super::facts::analyze(function, &Cfg::new(function), variant);
    rewrite(function, |builder, _, inst| {
        let rounded = mode_of(inst).and_then(|mode| rounded_down(builder, &inst.args, mode, *facts.get(inst.args[0])?));
        rounded.map_or(Rewritten::Same, Rewritten::from)
    });
    true
}

/// If the product is small beside the addend, the error of rounding to nearest comes out with its true sign.
fn rounded_down(builder: &mut Builder, args: &[Value], mode: FloatMode, first: Facts) -> Option<Value> {
    let real = |bits: u64| f64::from(f32::from_bits(bits as u32));
    let (factor, addend) = (real(builder.function.constant(args[1])?), real(builder.function.constant(args[2])?));
    (first.max < SIGN && factor >= 1.0 && (1.0..1e30).contains(&addend) && real(first.max) * factor <= addend / 2.0)
        .then(|| {
            let mode = FloatMode { rounding: Rounding::Nearest, ..mode };
            let nearest = builder.float(FloatOp::Fma, mode, args);
            let taken = builder.float(FloatOp::Sub, mode, &[args[2], nearest]);
            let error = builder.float(FloatOp::Fma, mode, &[args[0], args[1], taken]);
            let step = builder.int_imm(IntOp::ShrS, error, 31);
            builder.int(IntOp::Add, nearest, step)
        })
}
