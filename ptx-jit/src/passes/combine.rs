//! Merges the loads, or the stores, of neighbouring fields into one access of several elements. They then share a
//! check, and the shuffles or gathers that turn records into lanes.

use super::{Replacements, tidy};
use crate::ir::*;
use rustc_hash::FxHashMap;

const MOST_ELEMENTS: i64 = 16;
const MOST_BYTES: i64 = 64;

/// Accesses of one kind at constant offsets from one address, which no other access stands between.
struct Family {
    access: Access,
    base: Value,
    /// Each one's offset and place in the block.
    members: Vec<(i64, usize)>,
}

/// Only where `is_scattered` holds for the address and the size of an element. Says whether it merged any.
pub fn combine_accesses(function: &mut Function, is_scattered: impl Fn(Value, u8) -> bool) -> bool {
    let mut replacements = Replacements::default();
    let mut changed = false;
    for block in function.blocks.keys() {
        let mut insts: Vec<Args> =
            function.blocks[block].insts.iter().map(|&value| [value].into_iter().collect()).collect();
        for mut family in families(function, block, &is_scattered).into_iter().filter(|family| family.members.len() > 1)
        {
            changed = true;
            family.members.sort_unstable();
            match function.insts[insts[family.members[0].1][0]].op {
                Op::Load(_) => merge_loads(function, &family, &mut insts, &mut replacements),
                _ => merge_stores(function, &family, &mut insts),
            }
        }
        function.blocks[block].insts = insts.into_iter().flatten().collect();
    }
    if changed {
        replacements.apply(function);
        tidy::remove_dead_values(function);
        tidy::compact(function);
    }
    changed
}

pub fn has_neighbours(function: &Function) -> bool {
    function
        .blocks
        .keys()
        .any(|block| families(function, block, |_, _| true).iter().any(|family| family.members.len() > 1))
}

fn split_address(function: &Function, address: Value) -> (Value, i64) {
    let inst = &function.insts[address];
    match inst.args.last().and_then(|&last| function.constant(last)).map(|bits| inst.ty.signed(bits)) {
        Some(offset) if inst.op == Op::Int(IntOp::Add) && i32::try_from(offset).is_ok() => (inst.args[0], offset),
        _ => (address, 0),
    }
}

fn families(function: &Function, block: Block, is_scattered: impl Fn(Value, u8) -> bool) -> Vec<Family> {
    let mut families: Vec<Family> = Vec::new();
    let mut open = FxHashMap::default();
    let mut stores = false;
    for (place, &value) in function.blocks[block].insts.iter().enumerate() {
        let inst = &function.insts[value];
        let (is_store, access) = match inst.op {
            Op::Load(access) if access.space == Space::Param => continue,
            Op::Load(access) if access.order != Order::Ordered => (false, access),
            Op::Store(access) if access.order != Order::Ordered => (true, access),
            op if op.effect() == Effect::Pure => continue,
            _ => {
                open.clear();
                continue;
            }
        };
        let (base, offset) = split_address(function, inst.args[0]);
        let key = (access, base);
        if std::mem::replace(&mut stores, is_store) != is_store || is_store && !open.contains_key(&key) {
            open = FxHashMap::default();
        }
        let is_wanted = matches!(access.space, Space::Generic | Space::Shared) && (!is_store || access.size >= 4);
        if is_wanted
            && access.count == 1
            && is_scattered(inst.args[0], access.size)
            && offset % i64::from(access.size) == 0
        {
            let family = *open.entry(key).or_insert_with(|| {
                families.push(Family { access, base, members: Vec::new() });
                families.len() - 1
            });
            families[family].members.push((offset, place));
        } else if is_store {
            open.clear();
        }
    }
    families
}

impl Family {
    /// Splits the sorted members where one access could not hold them, or where `may_follow` rules out a gap.
    fn runs(&self, may_follow: impl Fn(i64) -> bool) -> impl Iterator<Item = &[(i64, usize)]> {
        let size = i64::from(self.access.size);
        let (reach, mut rest) = (MOST_BYTES.min(MOST_ELEMENTS * size), &self.members[..]);
        std::iter::from_fn(move || {
            let first = rest.first()?.0;
            let fits = |pair: &&[(i64, usize)]| pair[1].0 - first < reach && may_follow(pair[1].0 - pair[0].0);
            rest.split_off(..1 + rest.windows(2).take_while(fits).count())
        })
        .filter(|run| run.len() > 1)
    }

    /// The access that covers a run, and the instructions that end in its address.
    fn cover(&self, function: &mut Function, run: &[(i64, usize)]) -> (Access, Args) {
        let (first, ty) = (run[0].0, self.access.space.address_type());
        let count = (run[run.len() - 1].0 - first) / i64::from(self.access.size) + 1;
        let offset = function.make(Op::Const(first as u64 & ty.mask()), ty, &[]);
        let address = function.make(Op::Int(IntOp::Add), ty, &[self.base, offset]);
        (Access { count: count as u8, ..self.access }, [offset, address].into_iter().collect())
    }
}

/// The merged load stands where the first one did.
fn merge_loads(function: &mut Function, family: &Family, insts: &mut [Args], replacements: &mut Replacements) {
    for run in family.runs(|_| true) {
        let ((access, mut code), ty) = (family.cover(function, run), family.access.element_type());
        let place = run.iter().map(|&(_, place)| place).min().expect("a run has members");
        let load = function.make(Op::Load(access), if access.count == 1 { ty } else { Type::Void }, &code[1..]);
        function.insts[load].line = function.insts[insts[place][0]].line;
        code.push(load);
        for equal in run.chunk_by(|a, b| a.0 == b.0) {
            if access.count > 1 {
                code.push(function.make(
                    Op::Result(((equal[0].0 - run[0].0) / i64::from(access.size)) as u16),
                    ty,
                    &[load],
                ));
            }
            equal.iter().for_each(|&(_, place)| replacements.set(insts[place].remove(0), code[code.len() - 1]));
        }
        insts[place] = code;
    }
}

/// The merged store stands where the last one did.
fn merge_stores(function: &mut Function, family: &Family, insts: &mut [Args]) {
    if family.members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return;
    }
    for run in family.runs(|gap| gap == family.access.size.into()) {
        let (access, mut code) = family.cover(function, run);
        let place = run.iter().map(|&(_, place)| place).max().expect("a run has members");
        let line = function.insts[insts[place][0]].line;
        let elements = run.iter().map(|&(_, place)| function.insts[insts[place].remove(0)].args[1]);
        let args = [code[1]].into_iter().chain(elements).collect();
        code.push(function.insts.push(Inst { op: Op::Store(access), ty: Type::Void, args, line }));
        insts[place] = code;
    }
}
