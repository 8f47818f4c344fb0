//! Gives each call its own copy of the callee, so that a site stands for a whole chain of calls.

use crate::check::Notes;
use crate::ir::{Code, FuncId, Id, Op, Table, Value};

/// The most instructions that copies may add. Further calls share one instance of each function.
const BUDGET: usize = 300_000;

#[derive(Clone, Copy)]
pub struct Instance {
    pub source: FuncId,
    /// The only call of it, if there is just one.
    pub call: Option<(FuncId, Value)>,
    /// The local address of its frame, if that is always the same.
    pub frame_base: Option<u32>,
}

pub fn specialize(
    code: &Code,
    notes: &Table<FuncId, Notes>,
    has_fixed_frames: bool,
) -> (Code, Table<FuncId, Instance>) {
    let (mut copies, mut instances) = (Code::default(), Table::<FuncId, Instance>::default());
    instances.push(Instance { source: Code::KERNEL, call: None, frame_base: Some(0) });
    let (mut common, mut spent) = (Table::filled(code.functions.len(), None), 0);
    while let Some(&instance) = instances.get(FuncId::new(copies.functions.len())) {
        let (id, mut function) = (FuncId::new(copies.functions.len()), code.functions[instance.source].clone());
        for value in function.insts.keys() {
            let Op::Call(source) = &mut function.insts[value].op else { continue };
            let callers = std::iter::successors(Some(instance), |instance| instance.call.map(|call| instances[call.0]));
            let recurses = callers.into_iter().any(|caller| caller.source == *source);
            spent += code.functions[*source].insts.len();
            *source = if recurses || spent > BUDGET {
                let shared = Instance { source: *source, call: None, frame_base: None };
                *common[*source].get_or_insert_with(|| instances.push(shared))
            } else {
                let top = instance.frame_base.filter(|_| has_fixed_frames);
                let top = top.and_then(|base| base.checked_add(notes[instance.source].frame_bytes));
                let frame_base = top.and_then(|top| top.checked_next_multiple_of(notes[*source].frame_align));
                instances.push(Instance { source: *source, call: Some((id, value)), frame_base })
            };
        }
        copies.functions.push(function);
    }
    (copies, instances)
}
