//! Where values come from and go to, through variables and calls, whatever the order of the instructions.

use crate::check::Tools;
use crate::check::reach::{Bases, Root};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// What an address is derived from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Unset,
    /// No variable's address went into it.
    Number,
    Object(u32),
    Mixed,
}

/// Whether a value may stem from one that is unspecified.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// Only by moving bits around, as a copy of a structure does with its padding.
    Copied,
    Computed,
}

/// A value or a variable. Variables, arguments and the results of calls have no operation: they merge their inputs.
#[derive(Clone, Default)]
struct Node {
    op: Option<Op>,
    inputs: SmallVec<[u32; 2]>,
    users: SmallVec<[u32; 2]>,
}

struct Graph {
    nodes: Vec<Node>,
    /// For each function, the nodes of its first value and its first variable.
    starts: Table<FuncId, [u32; 2]>,
    conditions: Vec<u32>,
}

fn only_moves_bits(op: Op) -> bool {
    use IntOp::*;
    matches!(op, Op::Trunc | Op::Zext | Op::Select | Op::Int(And | Or | Shl | ShrU | ShrS) | Op::Result(_))
}

impl Graph {
    fn new(code: &Code) -> Self {
        let mut count = 0;
        let mut take = |length: usize| {
            count += length as u32;
            count - length as u32
        };
        let starts = code.functions.values().map(|each| [take(each.insts.len()), take(each.vars.len())]).collect();
        let mut graph = Self { nodes: vec![Node::default(); count as usize], starts, conditions: Vec::new() };
        for (id, function) in code.functions.iter() {
            function.blocks.values().for_each(|block| graph.add_block(code, id, block));
        }
        graph
    }

    fn node(&self, function: FuncId, value: Value) -> u32 {
        self.starts[function][0] + value.0
    }

    fn connect(&mut self, from: u32, to: u32) {
        self.nodes[to as usize].inputs.push(from);
        self.nodes[from as usize].users.push(to);
    }

    fn add_block(&mut self, code: &Code, id: FuncId, block: &BlockData) {
        let ([values, vars], insts) = (self.starts[id], &code.functions[id].insts);
        // Only the last assignment in a block is read through the variable.
        let mut assigned = FxHashSet::default();
        for &value in block.insts.iter().rev() {
            let (inst, node) = (&insts[value], values + value.0);
            match (inst.op, inst.args.first().map(|&first| insts[first].op)) {
                (Op::GetVar(var), _) => self.connect(vars + var.0, node),
                (Op::SetVar(var), _) if assigned.insert(var) => self.connect(values + inst.args[0].0, vars + var.0),
                (Op::SetVar(_) | Op::Arg(_) | Op::Undef, _) => {}
                (Op::Call(callee), _) => {
                    let function = &code.functions[callee];
                    for &inner in &function.blocks[Function::ENTRY].insts {
                        let Op::Arg(index) = function.insts[inner].op else { continue };
                        self.connect(values + inst.args[index as usize].0, self.node(callee, inner));
                    }
                }
                (Op::Result(index), Some(Op::Call(callee))) => {
                    for block in code.functions[callee].blocks.values() {
                        let Terminator::Return(results) = &block.terminator else { continue };
                        self.connect(self.node(callee, results[usize::from(index)]), node);
                    }
                }
                (op, _) => {
                    self.nodes[node as usize].op = Some(op);
                    inst.args.iter().for_each(|arg| self.connect(values + arg.0, node));
                }
            }
        }
        if let Terminator::Branch(condition, ..) = block.terminator {
            self.conditions.push(values + condition.0);
        }
    }

    /// The least solution of a monotone rule, which gets a node's number and its inputs' facts.
    fn solve<T: Copy + PartialEq>(&self, least: T, rule: impl Fn(u32, &[T]) -> T) -> Vec<T> {
        let (mut facts, mut is_listed) = (vec![least; self.nodes.len()], vec![true; self.nodes.len()]);
        let mut work: std::collections::VecDeque<u32> = (0..self.nodes.len() as u32).collect();
        while let Some(number) = work.pop_front() {
            is_listed[number as usize] = false;
            let node = &self.nodes[number as usize];
            let inputs: SmallVec<[T; 4]> = node.inputs.iter().map(|&input| facts[input as usize]).collect();
            let fact = rule(number, &inputs);
            if std::mem::replace(&mut facts[number as usize], fact) != fact {
                work.extend(node.users.iter().filter(|&&user| !std::mem::replace(&mut is_listed[user as usize], true)));
            }
        }
        facts
    }

    /// The nodes that flow into `roots` through operations that `passes` accepts.
    fn sources(&self, mut roots: Vec<u32>, passes: impl Fn(Op) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.nodes.len()];
        while let Some(number) = roots.pop() {
            let node = &self.nodes[number as usize];
            if !std::mem::replace(&mut found[number as usize], true) && node.op.is_none_or(&passes) {
                roots.extend(&node.inputs);
            }
        }
        found
    }

    fn origin(&self, number: u32, inputs: &[Origin]) -> Origin {
        use Origin::*;
        let merge = |inputs: &[Origin]| {
            let mut set = inputs.iter().copied().filter(|&input| input != Unset);
            set.next().map_or(Unset, |first| if set.all(|other| other == first) { first } else { Mixed })
        };
        let node = &self.nodes[number as usize];
        let aligns =
            || matches!(self.nodes[node.inputs[1] as usize].op, Some(Op::Const(mask)) if !mask as u32 >> 10 == 0);
        match (node.op, inputs) {
            (None | Some(Op::Trunc | Op::Zext | Op::Sext), _) => merge(inputs),
            (Some(Op::Select), _) => merge(&inputs[1..]),
            (Some(op), _) if op.effect() != Effect::Pure || matches!(op, Op::Compare(_) | Op::Result(_)) => Number,
            _ if inputs.contains(&Unset) => Unset,
            (Some(Op::Int(IntOp::Add | IntOp::Or | IntOp::Xor)), &[Number, other] | &[other, Number]) => other,
            (Some(Op::Int(IntOp::Sub)), &[other, Number]) => other,
            (Some(Op::Int(IntOp::Sub)), &[Object(first), Object(second)]) if first == second => Number,
            (Some(Op::Int(IntOp::And)), &[other, Number]) if aligns() => other,
            _ if inputs.iter().all(|&input| input == Number) => Number,
            _ => Mixed,
        }
    }

    /// The values that are constants. `None` is for one that nothing is known to flow into yet.
    fn constants(&self) -> Vec<Option<Option<u64>>> {
        self.solve(None, |number, inputs: &[Option<Option<u64>>]| match (self.nodes[number as usize].op, inputs) {
            (Some(Op::Const(bits)), _) => Some(Some(bits)),
            (None | Some(Op::Trunc | Op::Zext), _) => {
                inputs.iter().flatten().copied().reduce(|first, other| first.filter(|_| first == other))
            }
            (Some(Op::Int(IntOp::Add)), &[first, second]) => {
                Some(first?.zip(second?).map(|(first, second)| first.wrapping_add(second)))
            }
            _ => Some(None),
        })
    }

    /// The roots, and each value's share in them.
    fn bases(&self) -> (Vec<Root>, Vec<Bases>) {
        let (constants, mut roots) = (self.constants(), Vec::new());
        let parameter = |load: &Node, element: u16| match load.op {
            Some(Op::Load(Access { space: Space::Param, size: 8, .. })) => Some(Root::Parameter(
                (constants[load.inputs[0] as usize]?? as u32).wrapping_add(8 * u32::from(element)),
            )),
            _ => None,
        };
        let number = |node: &Node| {
            let root = match node.op? {
                Op::Symbol(index) => Root::Symbol(index),
                Op::Result(element) => parameter(&self.nodes[node.inputs[0] as usize], element)?,
                _ => parameter(node, 0)?,
            };
            if roots.len() < Bases::MOST_ROOTS && !roots.contains(&root) {
                roots.push(root);
            }
            roots.iter().position(|&known| known == root)
        };
        let numbers: Vec<_> = self.nodes.iter().map(number).collect();
        let either = |inputs: &[Bases]| inputs.iter().fold(Bases::UNSET, |all, &input| all.either(input));
        let bases = self.solve(Bases::UNSET, |number, inputs| match (self.nodes[number as usize].op, inputs) {
            (None, _) => either(inputs),
            (Some(Op::Select), _) => either(&inputs[1..]),
            (Some(Op::Int(IntOp::Add | IntOp::Or | IntOp::Xor)), &[first, second]) => first.sum(second),
            (Some(Op::Int(IntOp::Sub)), &[first, second]) => first.difference(second),
            (Some(Op::Int(IntOp::And)), &[first, _]) => first,
            _ => numbers[number as usize].map_or(Bases::NONE, Bases::root),
        });
        (roots, bases)
    }

    fn doubt(&self, number: u32, inputs: &[Doubt]) -> Doubt {
        let most = inputs.iter().copied().max().unwrap_or(Doubt::None);
        match self.nodes[number as usize].op {
            None => most,
            Some(Op::Load(access)) if access.space != Space::Param => Doubt::Copied,
            Some(Op::Collective(Collective::Shuffle)) => inputs[1].max(Doubt::Copied),
            Some(op) if only_moves_bits(op) => most,
            Some(op) if most == Doubt::None || op.effect() != Effect::Pure || matches!(op, Op::Helper(_)) => {
                Doubt::None
            }
            Some(_) => Doubt::Computed,
        }
    }
}

pub struct Facts {
    graph: Graph,
    origins: Vec<Origin>,
    /// Empty if values are not followed.
    doubts: Vec<Doubt>,
    /// Empty if races are not looked for.
    bases: Vec<Bases>,
    pub roots: Vec<Root>,
    is_used: Vec<bool>,
    is_expected: Vec<bool>,
    /// How many arguments each function takes.
    pub argument_counts: Table<FuncId, u32>,
}

impl Facts {
    /// `objects` holds the values that are addresses of variables.
    pub fn new(code: &Code, objects: &FxHashMap<(FuncId, Value), u32>, tools: Tools) -> Self {
        let graph = Graph::new(code);
        let objects: FxHashMap<_, _> =
            objects.iter().map(|(&(id, value), &each)| (graph.node(id, value), each)).collect();
        let origins = graph.solve(Origin::Unset, |node, inputs| match objects.get(&node) {
            Some(&object) => Origin::Object(object),
            None => graph.origin(node, inputs),
        });
        let doubts = tools.follows_values().then(|| graph.solve(Doubt::None, |node, inputs| graph.doubt(node, inputs)));
        let with_op = |wanted: fn(Op) -> bool| graph.nodes.iter().filter(move |node| node.op.is_some_and(wanted));
        let operands = with_op(|op| op.effect() != Effect::Pure).flat_map(|node| &node.inputs);
        let is_used = graph.sources(operands.chain(&graph.conditions).copied().collect(), |_| true);
        let expected = with_op(|op| matches!(op, Op::Atomic(AtomicOp::CompareExchange, _))).map(|node| node.inputs[1]);
        let is_expected = graph.sources(expected.collect(), only_moves_bits);
        let mut argument_counts = Table::filled(code.functions.len(), 0);
        for inst in code.functions.values().flat_map(|function| function.insts.values()) {
            if let Op::Call(callee) = inst.op {
                argument_counts[callee] = inst.args.len() as u32;
            }
        }
        let (roots, bases) = if tools.race { graph.bases() } else { Default::default() };
        Self { graph, origins, doubts: doubts.unwrap_or_default(), bases, roots, is_used, is_expected, argument_counts }
    }

    /// The one variable that an address is derived from.
    pub fn object(&self, function: FuncId, value: Value) -> Option<u32> {
        let Origin::Object(object) = self.origins[self.graph.node(function, value) as usize] else { return None };
        Some(object)
    }

    pub fn bases(&self, function: FuncId, value: Value) -> Bases {
        let bases = self.bases.get(self.graph.node(function, value) as usize);
        bases.copied().filter(|&bases| bases != Bases::UNSET).unwrap_or(Bases::NONE)
    }

    pub fn doubt(&self, function: FuncId, value: Value) -> Doubt {
        self.doubts.get(self.graph.node(function, value) as usize).copied().unwrap_or(Doubt::None)
    }

    pub fn is_doubtful_var(&self, function: FuncId, var: Var) -> bool {
        self.doubts.get((self.graph.starts[function][1] + var.0) as usize).is_some_and(|&doubt| doubt != Doubt::None)
    }

    pub fn is_used(&self, function: FuncId, value: Value) -> bool {
        self.is_used[self.graph.node(function, value) as usize]
    }

    /// Whether a compare-and-swap takes it as the value to expect.
    pub fn is_expected(&self, function: FuncId, value: Value) -> bool {
        self.is_expected[self.graph.node(function, value) as usize]
    }
}
