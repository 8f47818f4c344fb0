//! Which accesses to shared memory can come between the same two barriers.
//!
//! If all threads leave a barrier from one place, whatever they do until the next lies on some path from there.

use crate::ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Sets of variables. Those past the 32nd share the bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    pub written: u32,
    /// By accesses that are neither atomic nor volatile.
    pub plain: u32,
}

impl Traffic {
    fn with(self, other: Self) -> Self {
        Self { written: self.written | other.written, plain: self.plain | other.plain }
    }
}

/// Instructions with no branch, call or barrier among them.
#[derive(Default)]
struct Stretch {
    own: Traffic,
    follows_barrier: bool,
    before: SmallVec<[usize; 2]>,
    after: SmallVec<[usize; 2]>,
}

/// Adds each stretch's traffic to its neighbours', and so on.
fn spread(mut traffic: Vec<Traffic>, neighbours: impl Fn(usize) -> SmallVec<[usize; 2]>) -> Vec<Traffic> {
    let mut work: Vec<_> = (0..traffic.len()).filter(|&at| traffic[at] != Traffic::default()).collect();
    while let Some(from) = work.pop() {
        for to in neighbours(from) {
            let joined = traffic[to].with(traffic[from]);
            work.extend((std::mem::replace(&mut traffic[to], joined) != joined).then_some(to));
        }
    }
    traffic
}

/// For each instruction that has traffic, all that it may meet. Barriers count only if they all `hold_everyone`.
pub fn neighbouring_traffic(
    code: &Code,
    hold_everyone: bool,
    traffic_of: impl Fn(FuncId, Value) -> Traffic,
) -> FxHashMap<(FuncId, Value), Traffic> {
    let mut stretches = Vec::<Stretch>::new();
    let add = |stretches: &mut Vec<Stretch>, count: usize| {
        stretches.resize_with(stretches.len() + count, Stretch::default);
        stretches.len() - count
    };
    // Each block begins with a stretch, and after those comes one to which the function returns.
    let firsts: Table<FuncId, _> =
        code.functions.values().map(|each| add(&mut stretches, each.blocks.len() + 1)).collect();
    let start = |function: FuncId, block: Block| firsts[function] + block.index();
    let end = |function: FuncId| firsts[function] + code.functions[function].blocks.len();
    let (mut edges, mut homes) = (Vec::new(), Vec::new());
    stretches[start(Code::KERNEL, Function::ENTRY)].follows_barrier = true;
    for (id, function) in code.functions.iter() {
        for (block, data) in function.blocks.iter() {
            let mut here = start(id, block);
            for &value in &data.insts {
                match function.insts[value].op {
                    Op::Barrier(_) if hold_everyone => {
                        here = add(&mut stretches, 1);
                        stretches[here].follows_barrier = true;
                    }
                    Op::Call(callee) => {
                        edges.push((here, start(callee, Function::ENTRY)));
                        here = add(&mut stretches, 1);
                        edges.push((end(callee), here));
                    }
                    _ => {
                        let own = traffic_of(id, value);
                        stretches[here].own = stretches[here].own.with(own);
                        homes.extend((own != Traffic::default()).then_some(((id, value), here)));
                    }
                }
            }
            edges.extend(data.terminator.successors().into_iter().map(|next| (here, start(id, next))));
            edges.extend(matches!(data.terminator, Terminator::Return(_)).then(|| (here, end(id))));
        }
    }
    for (from, to) in edges {
        stretches[from].after.push(to);
        stretches[to].before.push(from);
    }
    let ahead = spread(stretches.iter().map(|each| each.own).collect(), |at| stretches[at].before.clone());
    let from_barriers = ahead.into_iter().zip(&stretches);
    let from_barriers =
        from_barriers.map(|(ahead, each)| if each.follows_barrier { ahead } else { Traffic::default() });
    let around = spread(from_barriers.collect(), |at| stretches[at].after.clone());
    homes.into_iter().map(|(instruction, home)| (instruction, around[home])).collect()
}
