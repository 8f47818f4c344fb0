//! Instruments a kernel's IR for the checker. It adds no control flow, and any engine runs the result.

mod flow;
mod instances;
mod probes;
mod shadows;

use super::{Checked, Notes, Object, Site, Tools, Traits};
use crate::ir::{Code, FuncId, Function, Op, Space, Table};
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
    let (code, instances) = instances::specialize(code, notes, has_fixed_frames);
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
    let (function, block, traits) = (Code::KERNEL, Function::ENTRY, Traits::default());
    let none = Site {
        line: 0,
        caller: 0,
        function,
        block,
        op: Op::Undef,
        traits,
        lanes: 0,
        observes: false,
        has_object: false,
        has_siblings: false,
    };
    let successors =
        |function: &Function| function.blocks.values().map(|block| block.terminator.successors()).collect();
    let mut checked = Checked {
        tools,
        linked,
        sites: vec![none],
        objects,
        successors: code.functions.values().map(successors).collect(),
        has_block_scope: false,
        counters: Default::default(),
        follows: Default::default(),
    };
    // A caller comes before its callees.
    let mut call_sites = FxHashMap::default();
    let instrumented = instances.iter().map(|(id, instance)| {
        let caller = instance.call.map_or(0, |call| call_sites[&call]);
        let subject = probes::Subject { id, function: &code.functions[id], notes: &notes[instance.source], caller };
        probes::instrument(subject, &facts, &mut checked, &mut call_sites)
    });
    (Code { functions: instrumented.collect() }, checked)
}
