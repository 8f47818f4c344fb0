//! Instruments a kernel's IR for the checker. It adds no control flow, and any engine runs the result.

mod contests;
mod flow;
mod instances;
mod intervals;
mod probes;
mod shadows;
mod waits;

use super::{Checked, Notes, Object, Site, Tools, Traits};
use crate::ir::{Code, FuncId, Function, Id, Op, Order, Space, Table, Value};
use crate::ptx::Linked;
use flow::Facts;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// `has_fixed_frames` is false if recursion or `alloca` moves them.
pub fn instrument(
    linked: Arc<Linked>,
    code: &Code,
    notes: &Table<FuncId, Notes>,
    has_fixed_frames: bool,
    tools: Tools,
) -> (Code, Checked) {
    let (mut code, instances) = instances::specialize(code, notes, has_fixed_frames);
    let (mut objects, mut numbers, mut origins) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    for (function, instance) in instances.iter() {
        for (value, object) in &notes[instance.source].objects {
            let Some(base) = (if object.space == Space::Local { instance.frame_base } else { Some(0) }) else {
                continue;
            };
            let object = Object { start: base + object.start, ..object.clone() };
            let number = *numbers.entry(object).or_insert_with_key(|object| {
                objects.push(object.clone());
                objects.len() as u32 - 1
            });
            origins.insert((function, *value), number);
        }
    }
    let facts = Facts::new(&code, &origins, tools);
    let traits = |function: FuncId, value: Value| {
        notes[instances[function].source].traits.get(value.index()).copied().unwrap_or_default()
    };
    if tools.race {
        strengthen_uncached(&mut code, &traits);
    }
    let survey = contests::Survey { code: &code, facts: &facts, objects: &objects, traits: &traits };
    let contests = if tools.race { survey.contests() } else { Default::default() };
    let none = Site::new(0, 0, (Code::KERNEL, Function::ENTRY), Op::Undef, Traits::default());
    let successors =
        |function: &Function| function.blocks.values().map(|block| block.terminator.successors()).collect();
    let mut checked = Checked {
        tools,
        linked,
        sites: vec![none],
        objects: objects.clone(),
        roots: facts.roots.clone(),
        uses: contests.uses.clone(),
        successors: code.functions.values().map(successors).collect(),
        has_block_scope: false,
        has_flags: tools.race && survey.has_flags(),
        atomics_matter: contests.atomics_matter,
        counters: Default::default(),
        follows: Default::default(),
    };
    // A caller comes before its callees.
    let mut call_sites = FxHashMap::default();
    let mut operations = code.functions.values().flat_map(|function| function.insts.values()).map(|inst| inst.op);
    let notes_branches = tools.sync && operations.any(|op| matches!(op, Op::Barrier(_) | Op::Collective(_)));
    let plan = probes::Plan {
        survey,
        notes_branches,
        contests: &contests,
        barriers_hold_everyone: survey.barriers_hold_everyone(),
    };
    let instrumented = instances.iter().map(|(id, instance)| {
        let caller = instance.call.map_or(0, |call| call_sites[&call]);
        let subject = probes::Subject { id, function: &code.functions[id], caller };
        probes::instrument(subject, plan, &mut checked, &mut call_sites)
    });
    (Code { functions: instrumented.collect() }, checked)
}

/// Code from before CUDA had a memory model, such as older CUB, signals with accesses that only skip the cache. They
/// count as volatile in a kernel that has such a load, and such a store or a volatile one.
fn strengthen_uncached(code: &mut Code, traits: &dyn Fn(FuncId, Value) -> Traits) {
    let all = code.functions.iter().flat_map(|(id, function)| function.insts.keys().map(move |value| (id, value)));
    let op = |&(id, value): &(FuncId, Value)| code.functions[id].insts[value].op;
    let (uncached, others): (Vec<_>, Vec<_>) = all.partition(|&(id, value)| traits(id, value).skips_cache);
    let signals = uncached.iter().any(|each| matches!(op(each), Op::Store(_)))
        || others.iter().any(|each| matches!(op(each), Op::Store(access) if access.order == Order::Ordered));
    if !signals || !uncached.iter().any(|each| matches!(op(each), Op::Load(_))) {
        return;
    }
    for (id, value) in uncached {
        if let Op::Load(access) | Op::Store(access) = &mut code.functions[id].insts[value].op {
            access.order = Order::Ordered;
        }
    }
}
