//! Checks the IR's invariants: operands have the right types, and definitions dominate their uses.

use super::*;
use Type::{B1, B32, B64, Void};

pub fn verify(function: &Function) -> Result<(), String> {
    let cfg = Cfg::new(function);
    let mut home = Table::filled(function.insts.len(), None);
    for &block in &cfg.order {
        for (index, &value) in function.blocks[block].insts.iter().enumerate() {
            if home[value].replace((block, index)).is_some() {
                return Err(format!("{value:?} is defined twice"));
            }
        }
    }
    let reaches = |value: Value, block: Block, index: usize| {
        home[value].is_some_and(|(at, position)| if at == block { position < index } else { cfg.dominates(at, block) })
    };
    for &block in &cfg.order {
        let data = &function.blocks[block];
        let [mut listed, mut actual] = [data.predecessors.clone(), cfg.predecessors[block].clone()];
        listed.sort();
        actual.sort();
        if !listed.is_empty() && listed != actual {
            return Err(format!("{block:?} lists the wrong predecessors"));
        }
        for (index, &value) in data.insts.iter().enumerate() {
            let inst = &function.insts[value];
            let defined = if inst.op == Op::Phi {
                inst.args.len() == listed.len()
                    && inst.args.iter().zip(&data.predecessors).all(|(&arg, &from)| reaches(arg, from, usize::MAX))
            } else {
                inst.args.iter().all(|&arg| reaches(arg, block, index))
            };
            if !defined {
                return Err(format!("an operand of {value:?} is not defined there: {inst:?}"));
            }
            let types: Vec<_> = inst.args.iter().map(|&arg| function.insts[arg].ty).collect();
            if !is_well_typed(function, inst, &types) {
                return Err(format!("{value:?} has operands of types {types:?}: {inst:?}"));
            }
        }
        let bad_condition = matches!(data.terminator, Terminator::Branch(value, ..) if function.insts[value].ty != B1);
        if bad_condition || !data.terminator.args().iter().all(|&arg| reaches(arg, block, usize::MAX)) {
            return Err(format!("{block:?} ends with a bad operand"));
        }
    }
    Ok(())
}

fn is_well_typed(function: &Function, inst: &Inst, types: &[Type]) -> bool {
    let ty = inst.ty;
    let is_word = |ty: Type| matches!(ty, B32 | B64);
    let is = |result: Type, operands: &[Type]| ty == result && types == operands;
    let all = |wanted: Type| types.iter().all(|&found| found == wanted);
    let accesses = |access: Access, elements: usize| {
        types.len() == 1 + elements
            && types[0] == access.space.address_type()
            && types[1..].iter().all(|&found| found == access.element_type())
    };
    match inst.op {
        Op::Const(bits) => types.is_empty() && ty != Void && bits & !ty.mask() == 0,
        Op::Undef | Op::Arg(_) | Op::Special(_) => types.is_empty() && ty != Void,
        Op::GetVar(var) => is(function.vars[var], &[]),
        Op::SetVar(var) => is(Void, &[function.vars[var]]),
        Op::Phi => all(ty),
        Op::Result(_) => ty != Void && types == [Void],
        Op::Symbol(_) => is(B64, &[]),
        Op::Int(op) if op.is_shift() => is_word(ty) && types == [ty, B32],
        Op::Int(IntOp::And | IntOp::Or | IntOp::Xor) => ty != Void && types == [ty, ty],
        Op::Int(IntOp::MulHighS | IntOp::MulHighU) => is(B32, &[B32, B32]),
        Op::Int(_) => is_word(ty) && types == [ty, ty],
        Op::Dot(_) => is(B32, &[B32, B32]),
        Op::CountOnes | Op::LeadingZeros => is(B32, &[B32]),
        Op::Sext | Op::Zext => is(B64, &[B32]),
        Op::Trunc => is(B32, &[B64]),
        Op::Compare(_) | Op::FloatCompare(..) => is(B1, &[B32, B32]) || is(B1, &[B64, B64]),
        Op::Select => ty != Void && types == [B1, ty, ty],
        Op::Float(FloatOp::Raise, _) => is(B32, &[B32, B32]),
        Op::Float(op, _) => {
            let count = match op {
                FloatOp::Fma => 3,
                FloatOp::Sqrt | FloatOp::Round | FloatOp::RsqrtApprox => 1,
                _ => 2,
            };
            is_word(ty) && all(ty) && types.len() == count
        }
        Op::Convert(Conversion::FloatToFloat, _) => is(B32, &[B64]) || is(B64, &[B32]),
        Op::Convert(Conversion::HalfToFloat | Conversion::FloatToHalf, _) => is(B32, &[B32]),
        Op::Convert(..) => is_word(ty) && matches!(types, [B32 | B64]),
        Op::Load(access) => accesses(access, 0) && ty == if access.count == 1 { access.element_type() } else { Void },
        Op::Store(access) => accesses(access, access.count.into()) && ty == Void,
        Op::Atomic(op, access) => {
            accesses(access, 1 + usize::from(op == AtomicOp::CompareExchange)) && ty == access.element_type()
        }
        Op::Check(access) => accesses(access, 0) && ty == Void,
        Op::Fence | Op::Yield => is(Void, &[]),
        Op::Barrier(BarrierKind::Count) => is(B32, &[B32, B32, B1]),
        Op::Barrier(_) => is(Void, &[B32, B32]),
        Op::Collective(Collective::Sync) => is(Void, &[B32]),
        Op::Collective(Collective::Shuffle) => is(B32, &[B32, B32, B32]),
        Op::Collective(Collective::Ballot) => is(B32, &[B32, B1]),
        Op::Collective(Collective::Helper(_)) | Op::Helper(_) => {
            ty == Void
                && types.iter().skip_while(|&&found| found == B32).all(|&found| found == B1)
                && types.len() <= crate::runtime::ROWS
        }
        Op::FirstActive => is_word(ty) && types == [ty],
        Op::IsFirstActive => is(B1, &[]),
        Op::ActiveMask => is(B32, &[]),
        Op::Call(_) => ty == Void && types.first() == Some(&B32),
    }
}
