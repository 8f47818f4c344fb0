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
mod notes;
mod opcodes;
mod operand;
mod parameter;
mod scope;
mod special;
mod stops;
mod sync;
mod texture;
mod value;
mod video;

use super::declaration::{Header, Layout, StateSpace};
use super::link::Linked;
use super::{Result, invalid, limits};
use crate::ir::{self, FuncId, Id, Table};
use crate::{KernelInfo, Parameter, Tools, check, debug};
use function::Lowerer;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What the checker leaves free after each shared variable, and at most in all.
const SHARED_GAP_BYTES: u32 = 256;
const MOST_SHARED_GAP_BYTES: u32 = 12 * SHARED_GAP_BYTES;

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
    notes: check::Notes,
    /// The addresses of the parts of LLVM's one local variable, with their offsets.
    pieces: Vec<(ir::Value, u32)>,
    routine: Option<debug::Routine>,
}

/// What the functions of one kernel share.
#[derive(Default)]
struct KernelState {
    info: KernelInfo,
    tools: Tools,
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
        let gaps = &mut self.info.instruments.shared_gap_bytes;
        *gaps = gaps.next_multiple_of(align);
        let address = start as u32 + *gaps;
        if self.tools.memory && size != 0 && *gaps < MOST_SHARED_GAP_BYTES {
            *gaps += SHARED_GAP_BYTES;
        }
        Ok(address)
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
            let is_float = parameter.layout.dimensions.is_empty() && parameter.layout.ty.is_float();
            info.parameters.push(Parameter { offset, size: size as u32, is_float });
        }
        Ok(())
    }
}

pub fn kernel(linked: &Arc<Linked>, entry: usize, tools: Tools) -> Result<(KernelInfo, ir::Code)> {
    let mut state = KernelState { tools, ..KernelState::default() };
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
    instrument(linked, &mut state, &mut code, frames, dynamic_shared)?;
    Ok((state.info, code))
}

/// Hands what the lowering has noted to the debugger and the checker.
fn instrument(
    linked: &Arc<Linked>,
    state: &mut KernelState,
    code: &mut ir::Code,
    mut frames: Table<FuncId, Frame>,
    dynamic_shared: u32,
) -> Result<()> {
    let (tools, instruments) = (state.tools, &mut state.info.instruments);
    if code.polls() {
        instruments.shared_waits = crate::passes::waits::shared_waits(code);
    }
    if tools.shuffle.is_some() {
        let mut insts = code.functions.values().flat_map(|function| function.insts.values());
        instruments.may_wait = insts.any(|inst| {
            inst.op.effect() == ir::Effect::Polls && inst.op != ir::Op::Helper(crate::helper::Helper::Turn)
        });
        instruments.shuffle = tools.shuffle;
    }
    if tools.debug {
        let routines: Vec<_> = frames.values_mut().filter_map(|frame| frame.routine.take()).collect();
        let dynamic = (0..linked.shared.len()).filter(|&index| linked.shared[index].size == 0);
        let shared = dynamic.map(|index| (index, dynamic_shared)).chain(state.shared_addresses.clone()).collect();
        instruments.stand_ins = Some(debug::announce(linked, &routines, &shared)?);
    }
    if tools.checks_kernels() {
        let notes = frames.into_values().into_iter().map(|frame| frame.into_notes(dynamic_shared)).collect();
        let (probed, checked) =
            check::pass::instrument(linked.clone(), code, &notes, !state.info.unbounded_stack, tools);
        (*code, instruments.checked) = (probed, Some(checked.into()));
    }
    Ok(())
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
