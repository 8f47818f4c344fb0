//! Makes one function of a kernel and its callees.
//!
//! Most calls are inlined. The body of a recursive or very large function appears once, and calls and returns become
//! jumps through one dispatching loop, with the caller's live variables and a return number on the local stack. So no
//! later pass knows of calls, and a callee can diverge and wait like any other code.

use super::ssa;
use crate::ir::*;

/// The most instructions that further copies of one function may add.
const INLINE_BUDGET: usize = 150_000;

/// Also gives the local memory that calls take beyond the front end's count, if nothing recurses.
pub fn flatten(code: &Code) -> (Function, u32) {
    let mut flattener = Flattener {
        code,
        kept: choose_kept(code),
        out: Builder::new(&code.functions[Code::KERNEL].name),
        linkages: Table::filled(code.functions.len(), None),
        pending: Vec::new(),
        calls: Vec::new(),
        targets: Vec::new(),
        owner: 0,
    };
    let body = flattener.out.new_block();
    flattener.out.terminate(Terminator::Jump(body));
    flattener.pending.push(Copy {
        function: Code::KERNEL,
        entry: body,
        args: Vec::new(),
        results: Vec::new(),
        after: body,
        owner: 0,
    });
    while let Some(copy) = flattener.pending.pop() {
        flattener.copy(&copy);
    }
    flattener.connect()
}

fn callees(function: &Function) -> impl Iterator<Item = FuncId> {
    function.placed().filter_map(|inst| if let Op::Call(callee) = inst.op { Some(callee) } else { None })
}

/// The functions that are not inlined: one on every cycle of calls, and those over the budget.
fn choose_kept(code: &Code) -> Table<FuncId, bool> {
    let count = code.functions.len();
    let (mut sites, mut kept) = (Table::filled(count, 0), Table::filled(count, false));
    code.functions.values().flat_map(callees).for_each(|callee| sites[callee] += 1);
    let (mut entered, mut size) = (Table::filled(count, false), Table::<FuncId, Option<usize>>::filled(count, None));
    let mut stack = vec![(Code::KERNEL, callees(&code.functions[Code::KERNEL]))];
    while let Some((function, rest)) = stack.last_mut() {
        match rest.next() {
            Some(callee) if std::mem::replace(&mut entered[callee], true) => kept[callee] |= size[callee].is_none(),
            Some(callee) => stack.push((callee, callees(&code.functions[callee]))),
            None => {
                let (id, body) = (*function, &code.functions[*function]);
                let inlined = callees(body).filter(|&callee| !kept[callee]).filter_map(|callee| size[callee]);
                let total = body.insts.len() + inlined.sum::<usize>();
                kept[id] |= total * (sites[id].max(1) - 1) > INLINE_BUDGET;
                size[id] = Some(total);
                stack.pop();
            }
        }
    }
    kept
}

/// A copy of a function that is still to be made.
struct Copy {
    function: FuncId,
    entry: Block,
    args: Vec<Var>,
    results: Vec<Var>,
    /// Where it returns to.
    after: Block,
    /// Which body it is part of: 0 for the kernel, else a kept function's number among the targets, plus 1.
    owner: usize,
}

/// How a kept function is entered and left.
#[derive(Clone)]
struct Linkage {
    target: usize,
    args: Vec<Var>,
    results: Vec<Var>,
    /// A copy of the stack pointer that the function got.
    stack: Var,
    exit: Block,
}

/// A call of a kept function. Until `connect`, its block jumps straight to `after`.
struct Call {
    block: Block,
    after: Block,
    linkage: Linkage,
    args: Vec<Var>,
    results: Vec<Var>,
    owner: usize,
}

struct Flattener<'a> {
    code: &'a Code,
    kept: Table<FuncId, bool>,
    out: Builder,
    linkages: Table<FuncId, Option<Linkage>>,
    pending: Vec<Copy>,
    calls: Vec<Call>,
    /// Where the dispatcher can go.
    targets: Vec<Block>,
    owner: usize,
}

impl Flattener<'_> {
    fn vars(&mut self, types: impl IntoIterator<Item = Type>) -> Vec<Var> {
        types.into_iter().map(|ty| self.out.new_var(ty)).collect()
    }

    fn result_types(&self, function: FuncId) -> Vec<Type> {
        let function = &self.code.functions[function];
        let returned = function.blocks.values().find(|block| matches!(block.terminator, Terminator::Return(_)));
        returned
            .map_or(&[][..], |block| block.terminator.args())
            .iter()
            .map(|&value| function.insts[value].ty)
            .collect()
    }

    /// Reads a variable that the other side of a call may have given another width, or left out.
    fn pass(&mut self, var: Option<&Var>, ty: Type) -> Value {
        let Some(value) = var.map(|&var| self.out.get(var)) else { return self.out.constant(ty, 0) };
        match (self.out.ty(value), ty) {
            (found, _) if found == ty => value,
            (Type::B32, Type::B64) => self.out.emit(Op::Zext, ty, &[value]),
            (Type::B64, Type::B32) => self.out.emit(Op::Trunc, ty, &[value]),
            _ => self.out.constant(ty, 0),
        }
    }

    fn copy(&mut self, copy: &Copy) {
        let source = &self.code.functions[copy.function];
        self.owner = copy.owner;
        let vars = self.vars(source.vars.values().copied());
        let blocks: Table<Block, Block> = source
            .blocks
            .keys()
            .map(|block| if block == Function::ENTRY { copy.entry } else { self.out.new_block() })
            .collect();
        let mut values = Table::filled(source.insts.len(), Value(0));
        for block in Cfg::new(source).order {
            self.out.switch_to(blocks[block]);
            if block == Function::ENTRY && copy.function != Code::KERNEL {
                // Otherwise a variable that is read before it is set would seem to come from the last call.
                for var in ssa::live_on_entry(source) {
                    let undefined = self.out.emit(Op::Undef, source.vars[var], &[]);
                    self.out.set(vars[var.index()], undefined);
                }
            }
            let mut results = None;
            for &value in &source.blocks[block].insts {
                let inst = &source.insts[value];
                let args: Args = inst.args.iter().map(|&arg| values[arg]).collect();
                self.out.line = inst.line;
                values[value] = match (inst.op, &results) {
                    (Op::Arg(index), _) => self.pass(copy.args.get(index as usize), inst.ty),
                    (Op::GetVar(var), _) => self.out.get(vars[var.index()]),
                    (Op::SetVar(var), _) => {
                        self.out.set(vars[var.index()], args[0]);
                        continue;
                    }
                    (Op::Call(callee), _) => {
                        results = Some(self.call(callee, &args));
                        continue;
                    }
                    (Op::Result(index), Some(results)) if matches!(source.insts[inst.args[0]].op, Op::Call(_)) => {
                        self.pass(results.get(usize::from(index)), inst.ty)
                    }
                    (op, _) => self.out.emit(op, inst.ty, &args),
                };
            }
            let mut terminator = source.blocks[block].terminator.clone();
            terminator.args_mut().iter_mut().for_each(|arg| *arg = values[*arg]);
            terminator.successors_mut().into_iter().for_each(|target| *target = blocks[*target]);
            if let Terminator::Return(returned) = &terminator {
                copy.results.iter().zip(returned).for_each(|(&var, &value)| self.out.set(var, value));
                terminator =
                    if copy.function == Code::KERNEL { Terminator::Exit } else { Terminator::Jump(copy.after) };
            }
            self.out.terminate(terminator);
        }
    }

    /// Ends the block, goes on in a new one, and gives the variables that hold the results there.
    fn call(&mut self, callee: FuncId, values: &[Value]) -> Vec<Var> {
        let types: Vec<_> = values.iter().map(|&value| self.out.ty(value)).collect();
        let (args, results) = (self.vars(types), self.vars(self.result_types(callee)));
        args.iter().zip(values).for_each(|(&var, &value)| self.out.set(var, value));
        let (entry, after, owner) = (self.out.new_block(), self.out.new_block(), self.owner);
        self.out.terminate(Terminator::Jump(entry));
        if self.kept[callee] {
            let linkage = self.linkage(callee);
            self.calls.push(Call { block: entry, after, linkage, args, results: results.clone(), owner });
            self.out.switch_to(entry);
            self.out.terminate(Terminator::Jump(after));
        } else {
            self.pending.push(Copy { function: callee, entry, args, results: results.clone(), after, owner });
        }
        self.out.switch_to(after);
        results
    }

    fn linkage(&mut self, callee: FuncId) -> Linkage {
        if let Some(known) = &self.linkages[callee] {
            return known.clone();
        }
        let mut types = vec![Type::B32];
        for inst in self.code.functions[callee].placed() {
            if let Op::Arg(index) = inst.op {
                types.resize(types.len().max(index as usize + 1), Type::B32);
                types[index as usize] = inst.ty;
            }
        }
        let (args, results) = (self.vars(types), self.vars(self.result_types(callee)));
        let (entry, body, exit) = (self.out.new_block(), self.out.new_block(), self.out.new_block());
        let linkage = Linkage { target: self.targets.len(), args, results, stack: self.out.new_var(Type::B32), exit };
        self.out.switch_to(entry);
        let stack = self.out.get(linkage.args[0]);
        self.out.set(linkage.stack, stack);
        self.out.terminate(Terminator::Jump(body));
        // For now the exit only shows that it needs the stack pointer.
        self.out.switch_to(exit);
        self.out.get(linkage.stack);
        self.targets.push(entry);
        let (args, results, owner) = (linkage.args.clone(), linkage.results.clone(), self.targets.len());
        self.pending.push(Copy { function: callee, entry: body, args, results, after: exit, owner });
        self.linkages[callee].insert(linkage).clone()
    }

    fn stack_word(&mut self, top: Value, depth: u32, ty: Type) -> (Access, Value) {
        let access = Access {
            space: Space::Local,
            size: if ty == Type::B64 { 8 } else { 4 },
            count: 1,
            align: 4,
            order: Order::Weak,
        };
        (access, self.out.int_imm(IntOp::Sub, top, depth.into()))
    }

    /// Routes the calls of kept functions through the dispatcher.
    fn connect(mut self) -> (Function, u32) {
        if self.calls.is_empty() {
            return (self.out.function, 0);
        }
        ssa::demote_crossing_values(&mut self.out.function);
        let returns: Vec<_> = self.calls.iter().map(|call| call.after).collect();
        let live = ssa::live_at(&self.out.function, &returns);
        let (dispatcher, next, top_var) =
            (self.out.new_block(), self.out.new_var(Type::B32), self.out.new_var(Type::B32));
        let mut deepest = vec![0; self.targets.len() + 1];
        for linkage in self.linkages.clone().values().flatten() {
            self.out.switch_to(linkage.exit);
            let top = self.out.get(linkage.stack);
            let (access, address) = self.stack_word(top, 4, Type::B32);
            let target = self.out.load(access, address)[0];
            self.out.set(next, target);
            self.out.set(top_var, top);
            self.out.terminate(Terminator::Jump(dispatcher));
        }
        for (call, mut saved) in std::mem::take(&mut self.calls).into_iter().zip(live) {
            saved.retain(|var| !call.results.contains(var));
            let mut depth = 4;
            let mut place = |var: Var| {
                let size = self.out.function.vars[var].bits().max(32) / 8;
                depth = (depth + size).next_multiple_of(size);
                (var, depth)
            };
            let saved: Vec<_> = saved.into_iter().map(&mut place).collect();
            let frame = depth.next_multiple_of(16);
            deepest[call.owner] = deepest[call.owner].max(frame);
            self.enter(&call, &saved, frame, next);
            self.out.terminate(Terminator::Jump(dispatcher));
            self.come_back(&call, &saved, top_var);
        }
        self.out.switch_to(dispatcher);
        self.out.switch(next, &self.targets);
        // Alignment may cost each callee's frame a little more than the front end allowed for.
        (self.out.function, deepest.iter().map(|frame| frame + 64).sum())
    }

    fn enter(&mut self, call: &Call, saved: &[(Var, u32)], frame: u32, next: Var) {
        self.out.switch_to(call.block);
        let stack = self.out.get(call.args[0]);
        self.out.line = self.out.function.insts[stack].line;
        let top = self.out.int_imm(IntOp::Add, stack, frame.into());
        let number = self.out.constant(Type::B32, self.targets.len() as u64);
        let mut words = vec![(number, 4)];
        words.extend(saved.iter().map(|&(var, depth)| (self.out.get(var), depth)));
        for (mut value, depth) in words {
            if self.out.ty(value) == Type::B1 {
                let [zero, one] = [0, 1].map(|bits| self.out.constant(Type::B32, bits));
                value = self.out.select(value, one, zero);
            }
            let (access, address) = self.stack_word(top, depth, self.out.ty(value));
            self.out.store(access, address, &[value]);
        }
        for (index, &var) in call.linkage.args.iter().enumerate() {
            let value = if index == 0 { top } else { self.pass(call.args.get(index), self.out.function.vars[var]) };
            self.out.set(var, value);
        }
        let target = self.out.constant(Type::B32, call.linkage.target as u64);
        self.out.set(next, target);
    }

    fn come_back(&mut self, call: &Call, saved: &[(Var, u32)], top: Var) {
        let block = self.out.new_block();
        self.targets.push(block);
        self.out.switch_to(block);
        for (&to, &from) in call.results.iter().zip(&call.linkage.results) {
            let value = self.out.get(from);
            self.out.set(to, value);
        }
        let top = self.out.get(top);
        for &(var, depth) in saved {
            let ty = self.out.function.vars[var];
            let (access, address) = self.stack_word(top, depth, ty);
            let word = self.out.load(access, address)[0];
            let value = if ty == Type::B1 { self.out.compare_imm(Cond::Ne, word, 0) } else { word };
            self.out.set(var, value);
        }
        self.out.terminate(Terminator::Jump(call.after));
    }
}
