//! Follows unspecified values through arithmetic, as MemorySanitizer does, but for whole values.
//!
//! A value's shadow is a `B32`: 0 if the value is sound, and else a mark that says where it came from. A value that is
//! known to be sound has no shadow. Where a rule must guess, it takes the result for sound.

use crate::ir::{Builder, Cond, IntOp, Op, Type, Value};

pub type Shadow = Option<Value>;

pub fn either(out: &mut Builder, shadows: impl IntoIterator<Item = Shadow>) -> Shadow {
    shadows.into_iter().flatten().reduce(|first, second| out.int(IntOp::MaxU, first, second))
}

pub fn or_zero(out: &mut Builder, shadow: Shadow) -> Value {
    shadow.unwrap_or_else(|| out.constant(Type::B32, 0))
}

fn select(out: &mut Builder, condition: Value, yes: Shadow, no: Shadow) -> Shadow {
    yes.or(no)?;
    let [yes, no] = [yes, no].map(|shadow| or_zero(out, shadow));
    Some(out.select(condition, yes, no))
}

/// The shadow of a pure operation's result.
pub fn propagate(out: &mut Builder, op: Op, args: &[Value], shadows: &[Shadow]) -> Shadow {
    shadows.iter().find_map(|&shadow| shadow)?;
    let both = |out: &mut Builder| Some(out.int(IntOp::MinU, shadows[0]?, shadows[1]?));
    match (op, out.ty(args[0])) {
        (Op::Select, _) => {
            let chosen = select(out, args[0], shadows[1], shadows[2]);
            either(out, [shadows[0], chosen])
        }
        // A sound operand can decide the result alone.
        (Op::Int(IntOp::And | IntOp::Mul), _) | (Op::Int(IntOp::Or), Type::B1) => {
            let [first, second] = [0, 1].map(|side| {
                let (shadow, other) = (shadows[side]?, args[1 - side]);
                let is_set = if out.ty(other) == Type::B1 { other } else { out.compare_imm(Cond::Ne, other, 0) };
                let [yes, no] = if op == Op::Int(IntOp::Or) { [None, Some(shadow)] } else { [Some(shadow), None] };
                select(out, is_set, yes, no)
            });
            let both = both(out);
            either(out, [first, second, both])
        }
        // This packs fields, of which only the sound ones may be used.
        (Op::Int(IntOp::Or), _) => both(out).or(shadows[0]).or(shadows[1]),
        _ => either(out, shadows.iter().copied()),
    }
}
