//! Finds launches that overwrite an input which all their blocks read with `ld.global.nc`.
//!
//! That is a race, but it goes well on a GPU: the blocks start together, and the cache that serves such loads keeps the
//! old values. Here an early block would spoil the input of later ones. So such a launch runs a form of its kernel that
//! reads a snapshot. These loads may always give the values from the launch's start, so a wrong guess costs only time.

use crate::ir::{Access, Builder, Code, Cond, Function, IntOp, Op, Order, Space, Special, Table, Type, Value};
use crate::{Kernel, KernelInfo};

const POINTER: Access = Access { space: Space::Param, size: 8, count: 1, align: 8, order: Order::Invariant };

/// What a value is made from, as sets of bits.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origin {
    /// Among the first 64 words of 8 bytes in the parameters, those that it may be an offset from.
    pointers: u64,
    /// The axes of the block's index.
    axes: u8,
}

fn origins(function: &Function) -> Table<Value, Origin> {
    let mut values = Table::filled(function.insts.len(), Origin::default());
    let mut vars = Table::filled(function.vars.len(), Origin::default());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (value, inst) in function.insts.iter() {
            let join = |a: Origin, b: Origin| Origin { pointers: a.pointers | b.pointers, axes: a.axes | b.axes };
            let joined = inst.args.iter().map(|&arg| values[arg]).fold(Origin::default(), join);
            values[value] = match inst.op {
                Op::Special(Special::BlockId(axis)) => Origin { pointers: 0, axes: 1 << axis },
                Op::GetVar(var) => vars[var],
                Op::SetVar(var) => {
                    let new = join(vars[var], joined);
                    changed |= std::mem::replace(&mut vars[var], new) != new;
                    new
                }
                Op::Load(POINTER) => {
                    let word = function.constant(inst.args[0]).map(|offset| 1u64.unbounded_shl(offset as u32 / 8));
                    Origin { pointers: word.unwrap_or(0), ..joined }
                }
                Op::Int(IntOp::Add | IntOp::Sub) | Op::Select => joined,
                _ => Origin { pointers: 0, ..joined },
            };
        }
    }
    values
}

/// Blocks that differ along one of `axes` read the same from the input, and write apart in the output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    input: u8,
    output: u8,
    axes: u8,
    bytes_per_store: u32,
}

#[derive(Default)]
pub struct StaleReads {
    suspects: Vec<Suspect>,
    loads: Vec<Value>,
}

impl StaleReads {
    pub(crate) fn new(code: &Code) -> Self {
        let function = &code.functions[Code::KERNEL];
        let accesses = || function.insts.iter().filter_map(|(value, inst)| Some((value, inst, inst.op.access()?)));
        let global = || accesses().filter(|(.., access)| access.space == Space::Generic);
        let loads = || global().filter(|(.., access)| access.order == Order::Invariant);
        if loads().next().is_none() {
            return Self::default();
        }
        let origins = origins(function);
        let words = |origin: Origin| (0..64).filter(move |word| origin.pointers >> word & 1 == 1);
        let mut stores = Vec::new();
        for (_, inst, access) in global().filter(|(_, inst, _)| matches!(inst.op, Op::Store(_))) {
            let origin = origins[inst.args[0]];
            stores.extend(words(origin).map(|output| (output, origin.axes, access.bytes())));
        }
        stores.sort_unstable();
        stores.dedup();
        let (mut suspects, mut shared_loads) = (std::collections::BTreeSet::new(), Vec::new());
        for (value, inst, _) in loads() {
            let origin = origins[inst.args[0]];
            for &(output, axes, bytes_per_store) in stores.iter().filter(|(_, axes, _)| axes & !origin.axes != 0) {
                let axes = axes & !origin.axes;
                suspects.extend(words(origin).map(|input| Suspect { input, output, axes, bytes_per_store }));
                shared_loads.push(value);
            }
        }
        shared_loads.dedup();
        Self { suspects: suspects.into_iter().collect(), loads: shared_loads }
    }

    /// Parameters that, if they are addresses, lie among what the blocks write with one store each.
    pub fn overwritten(&self, grid: [u32; 3], parameters: &[u8]) -> impl Iterator<Item = u64> {
        let word = |index: u8| parameters.as_chunks().0.get(usize::from(index)).copied().map(u64::from_le_bytes);
        self.suspects.iter().filter_map(move |suspect| {
            let sides = (0..3).filter(|axis| suspect.axes >> axis & 1 == 1).map(|axis| u64::from(grid[axis]));
            let (blocks, input) = (sides.product::<u64>(), word(suspect.input)?);
            let distance = input.wrapping_sub(word(suspect.output)?);
            (blocks > 1 && distance < blocks.saturating_mul(suspect.bytes_per_store.into())).then_some(input)
        })
    }

    /// The kernel with three more words of 8 bytes as parameters: an address, a size, and how far the snapshot of that
    /// range lies from it.
    pub(crate) fn redirected(&self, info: &KernelInfo, code: &Code) -> Kernel {
        let (mut code, first) = (code.clone(), info.parameter_bytes.next_multiple_of(8));
        let mut function = std::mem::take(&mut code.functions[Code::KERNEL]);
        for block in function.blocks.keys() {
            for value in std::mem::take(&mut function.blocks[block].insts) {
                if self.loads.binary_search(&value).is_ok() {
                    let (address, mut ir) = (function.insts[value].args[0], Builder::resume(function, block));
                    let [start, size, distance] = [0, 8, 16].map(|offset| {
                        let place = ir.constant(Type::B32, (first + offset).into());
                        ir.load(POINTER, place)[0]
                    });
                    let (offset, moved) = (ir.int(IntOp::Sub, address, start), ir.int(IntOp::Add, address, distance));
                    let is_inside = ir.compare(Cond::LtU, offset, size);
                    let chosen = ir.select(is_inside, moved, address);
                    function = ir.function;
                    function.insts[value].args[0] = chosen;
                }
                function.blocks[block].insts.push(value);
            }
        }
        code.functions[Code::KERNEL] = function;
        Kernel::new(KernelInfo { parameter_bytes: first + 24, ..info.clone() }, code)
    }
}
