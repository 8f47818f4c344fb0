//! Lowers a kernel and its callees to IR. This is the only place that knows what PTX instructions mean.
//!
//! Registers become variables. One of 8 or 16 bits lives in 32, always zero-extended.

mod approx;
mod asynchronous;
mod atomic;
mod bits;
mod call;
mod compare;
mod control;
mod convert;
mod float;
mod fragment;
mod function;
mod fuse;
mod half;
mod integer;
mod matrix;
mod memory;
mod modifiers;
mod opcodes;
mod operand;
mod parameter;
mod scope;
mod special;
mod sync;
mod texture;
mod value;
mod video;

use super::declaration::{Header, Layout, StateSpace};
use super::link::Linked;
use super::{Result, invalid, limits};
use crate::ir::{self, FuncId, Id, Table};
use crate::{KernelInfo, Parameter};
use function::Lowerer;
use rustc_hash::FxHashMap;

/// A constant that is known only when the whole kernel has been lowered.
#[derive(Clone, Copy)]
enum Late {
    /// The address of dynamic shared memory.
    DynamicShared,
    FrameBytes,
}

#[derive(Default)]
struct Frame {
    bytes: u32,
    callees: Vec<FuncId>,
    late: Vec<(ir::Value, Late)>,
}

/// What the functions of one kernel share.
#[derive(Default)]
struct KernelState {
    info: KernelInfo,
    /// The module's index of each function that has been reached.
    functions: Table<FuncId, usize>,
    ids: FxHashMap<usize, FuncId>,
    shared_addresses: FxHashMap<usize, u32>,
    signatures: FxHashMap<usize, std::rc::Rc<call::Signature>>,
    /// The functions whose address is taken, once an indirect call has asked.
    indirect_targets: FxHashMap<call::Sizes, Vec<usize>>,
    dynamic_shared_align: u32,
    is_explicit_cluster: bool,
    /// In the functions that are finished.
    operations: usize,
}

impl KernelState {
    fn reach(&mut self, function: usize) -> FuncId {
        *self.ids.entry(function).or_insert_with(|| self.functions.push(function))
    }

    fn allocate_shared(&mut self, size: u64, align: u32) -> Result<u32> {
        let start = u64::from(ir::SHARED_START + self.info.static_shared_bytes).next_multiple_of(align.into());
        self.info.static_shared_bytes = limits::SHARED_BYTES.check(start + size - u64::from(ir::SHARED_START))? as u32;
        Ok(start as u32)
    }

    /// Records what a launcher must know, and lays out the parameters.
    fn describe(&mut self, header: &Header) -> Result<()> {
        if header.required_cluster.is_some_and(|cluster| cluster != [1; 3]) {
            return Err(invalid("clusters of several blocks (`.reqnctapercluster`) are not supported"));
        }
        self.is_explicit_cluster = header.required_cluster.is_some();
        let info = &mut self.info;
        info.name = header.name.into();
        info.max_threads = header.max_threads.map(|extent| extent.into_iter().fold(1, u32::saturating_mul));
        (info.required_block, info.max_registers) = (header.required_block, header.max_registers);
        for parameter in &header.parameters {
            let Layout { space: StateSpace::Param, size, align, .. } = parameter.layout else {
                return Err(invalid("a kernel's parameters must be in .param"));
            };
            let offset = info.parameter_bytes.next_multiple_of(align);
            info.parameter_bytes = limits::PARAMETER_BYTES.check(u64::from(offset) + size)? as u32;
            info.parameters.push(Parameter { offset, size: size as u32 });
        }
        Ok(())
    }
}

pub fn kernel(linked: &Linked, entry: usize) -> Result<(KernelInfo, ir::Code)> {
    let mut state = KernelState::default();
    state.info.target = linked.units[linked.functions[entry].unit].target;
    state.reach(entry);
    let (mut code, mut frames) = (ir::Code::default(), Table::<FuncId, Frame>::default());
    while let Some(&index) = state.functions.get(FuncId::new(frames.len())) {
        let (function, frame) = function::lower(linked, &mut state, index)?;
        state.operations += function.insts.len();
        code.functions.push(function);
        frames.push(frame);
    }
    let dynamic_shared = state.allocate_shared(0, state.dynamic_shared_align.max(1))?;
    for (id, frame) in frames.iter() {
        for &(value, late) in &frame.late {
            code.functions[id].insts[value].op = ir::Op::Const(match late {
                Late::DynamicShared => dynamic_shared.into(),
                Late::FrameBytes => frame.bytes.into(),
            });
        }
    }
    measure_stack(&frames, &mut state.info);
    Ok((state.info, code))
}

/// Finds the deepest chain of calls, depth first and without recursion of its own.
fn measure_stack(frames: &Table<FuncId, Frame>, info: &mut KernelInfo) {
    let mut depths: Table<FuncId, Option<u32>> = Table::filled(frames.len(), None);
    let mut is_entered = Table::filled(frames.len(), false);
    is_entered[ir::Code::KERNEL] = true;
    let mut path = vec![(ir::Code::KERNEL, frames[ir::Code::KERNEL].callees.iter())];
    while let Some((function, callees)) = path.last_mut() {
        match callees.next() {
            Some(&callee) if is_entered[callee] => info.unbounded_stack |= depths[callee].is_none(),
            Some(&callee) => {
                is_entered[callee] = true;
                path.push((callee, frames[callee].callees.iter()));
            }
            None => {
                let frame = &frames[*function];
                let below = frame.callees.iter().filter_map(|&callee| depths[callee]).max().unwrap_or(0);
                depths[*function] = Some(below.saturating_add(frame.bytes));
                path.pop();
            }
        }
    }
    info.local_bytes = depths[ir::Code::KERNEL].unwrap_or(0);
}
