//! The intermediate representation: SSA code for one thread, free of PTX's names.

mod builder;
mod cfg;
pub(crate) mod eval;
mod op;
mod print;
mod table;
mod verify;

pub use builder::Builder;
pub use cfg::Cfg;
pub use op::*;
pub use print::Annotated;
pub(crate) use table::id_type;
pub use table::{Id, Table};
pub use verify::verify;

use smallvec::SmallVec;

id_type!(
    /// An instruction, and the value that it gives.
    Value, "v"
);
id_type!(Block, "b");
id_type!(Var, "var");
id_type!(FuncId, "f");

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, Hash)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
    /// The line of PTX that it came from.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Trap {
    Trap,
    Breakpoint,
    /// An indirect call or branch to something that is no possible target.
    BadTarget,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub enum Terminator {
    Jump(Block),
    /// `(condition, if true, if false)`.
    Branch(Value, Block, Block),
    /// From a called function.
    Return(Args),
    /// Ends the thread.
    #[default]
    Exit,
    /// With its line of PTX.
    Trap(Trap, u32),
}

impl Terminator {
    pub fn successors(&self) -> SmallVec<[Block; 2]> {
        match *self {
            Self::Jump(target) => [target].into_iter().collect(),
            Self::Branch(_, yes, no) => [yes, no].into(),
            _ => SmallVec::new(),
        }
    }

    pub fn successors_mut(&mut self) -> SmallVec<[&mut Block; 2]> {
        match self {
            Self::Jump(target) => [target].into_iter().collect(),
            Self::Branch(_, yes, no) => [yes, no].into(),
            _ => SmallVec::new(),
        }
    }

    pub fn args(&self) -> &[Value] {
        match self {
            Self::Branch(condition, ..) => std::slice::from_ref(condition),
            Self::Return(values) => values,
            _ => &[],
        }
    }

    pub fn args_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Branch(condition, ..) => std::slice::from_mut(condition),
            Self::Return(values) => values,
            _ => &mut [],
        }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct BlockData {
    pub insts: Vec<Value>,
    pub terminator: Terminator,
    /// The order of phi operands. Empty until variables become phis.
    pub predecessors: SmallVec<[Block; 2]>,
}

/// As a front end builds it, a function has no phis, and only variables carry values from block to block.
#[derive(Clone, Debug, Default, Hash)]
pub struct Function {
    pub name: String,
    pub insts: Table<Value, Inst>,
    pub blocks: Table<Block, BlockData>,
    pub vars: Table<Var, Type>,
}

impl Function {
    /// No branch leads to it.
    pub const ENTRY: Block = Block(0);

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.insts[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }
}

/// A kernel and every function that it may call.
#[derive(Clone, Debug, Default, Hash)]
pub struct Code {
    pub functions: Table<FuncId, Function>,
}

impl Code {
    pub const KERNEL: FuncId = FuncId(0);

    /// How many of the module's variables must have addresses.
    pub fn symbol_count(&self) -> usize {
        let insts = self.functions.values().flat_map(|function| function.insts.values());
        insts.map(|inst| if let Op::Symbol(index) = inst.op { index as usize + 1 } else { 0 }).max().unwrap_or(0)
    }

    /// Whether it has a write that must not fall in the middle of another block's atomic.
    pub fn writes_atomically(&self) -> bool {
        self.functions.values().flat_map(|function| function.insts.values()).any(|inst| match inst.op {
            Op::Atomic(_, access) | Op::Store(access) => access.is_shared_by_cpus(),
            op => matches!(op, Op::Helper(crate::helper::Helper::WideAtomic(_))),
        })
    }

    pub fn polls(&self) -> bool {
        self.functions.values().any(|function| function.insts.values().any(|inst| inst.op.effect() == Effect::Polls))
    }
}
