//! Direct and indirect calls, the functions that the device provides, and the stack.

use super::Lowerer;
use super::function::STACK_ALIGN;
use super::memory::Pointer;
use super::parameter::{word_places, word_type};
use super::scope::Binding;
use super::value::Vals;
use crate::helper::{Helper, RuntimeFunction};
use crate::ir::{Cond, IntOp, Op, Order, Space, Terminator, Trap, Type};
use crate::ptx::body::Operand;
use crate::ptx::declaration::Declaration;
use crate::ptx::lexer::locate;
use crate::ptx::link::Symbol;
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid, limits};
use crate::{Error, ErrorKind};
use std::rc::Rc;

/// For each parameter or result, the offset and size of each word that carries it.
type Places = Vec<Vec<(u32, u32)>>;

/// Of each parameter and each result, in words of 4 bytes. A function fits a prototype with the same sizes.
pub type Sizes = [Vec<u32>; 2];

pub struct Signature {
    parameters: Places,
    results: Places,
}

impl Signature {
    fn new(parameters: &[Declaration], results: &[Declaration]) -> Self {
        let places = |list: &[Declaration]| list.iter().map(|each| word_places(&each.layout).collect()).collect();
        Self { parameters: places(parameters), results: places(results) }
    }

    fn of_scalars(parameters: &[u32], results: &[u32]) -> Self {
        let places = |sizes: &[u32]| sizes.iter().map(|&size| vec![(0, size)]).collect();
        Self { parameters: places(parameters), results: places(results) }
    }

    fn sizes(&self) -> Sizes {
        let size = |places: &Vec<(u32, u32)>| places.iter().map(|(_, size)| size.div_ceil(4)).sum();
        [&self.parameters, &self.results].map(|list| list.iter().map(size).collect())
    }
}

/// The functions that a module may call without defining them.
fn built_in(name: &str) -> Option<(Helper, Signature)> {
    Some(match name {
        "vprintf" => (Helper::Print, Signature::of_scalars(&[8, 8], &[4])),
        "__assertfail" => (Helper::AssertFail, Signature::of_scalars(&[8, 8, 4, 8, 8], &[])),
        "malloc" => (Helper::Allocate, Signature::of_scalars(&[8], &[8])),
        "free" => (Helper::Free, Signature::of_scalars(&[8], &[])),
        _ => {
            let function = RuntimeFunction::named(name)?;
            let (parameters, results) = (function.parameters().map(Vec::from), vec![(0, function.result_bytes())]);
            (Helper::Runtime(function), Signature { parameters: parameters.collect(), results: vec![results] })
        }
    })
}

fn missing_function(name: &str) -> Error {
    let hint = match name.starts_with("__cudaCDP") || name.starts_with("cudaLaunchDevice") {
        true => "; this part of the device runtime is not supported",
        false => "",
    };
    Error::new(ErrorKind::Link, format!("the function `{name}` is not defined{hint}"))
}

#[derive(Clone, Copy)]
struct Site<'a> {
    results: &'a [Operand<'a>],
    arguments: &'a [Operand<'a>],
}

impl<'a> Lowerer<'a> {
    fn signature(&mut self, function: usize) -> Result<Rc<Signature>> {
        if let Some(known) = self.kernel.signatures.get(&function) {
            return Ok(known.clone());
        }
        let (mut lexer, about) = (self.linked.lexer(function), &self.linked.functions[function]);
        if about.is_kernel {
            return Err(invalid(format!("the kernel `{}` cannot be called", about.name)));
        }
        lexer.advance();
        let header = lexer.header().map_err(|error| locate(error, &self.linked.units[about.unit].text, about.start))?;
        let signature = Rc::new(Signature::new(&header.parameters, &header.results));
        self.kernel.signatures.insert(function, signature.clone());
        Ok(signature)
    }

    fn binding(&mut self, operand: &'a Operand<'a>) -> Result<Binding<'a>> {
        match operand {
            Operand::Name { name, .. } => {
                self.scopes.find(name).ok_or_else(|| invalid(format!("`{name}` is not declared")))
            }
            _ => Err(invalid("expected a register or a .param variable")),
        }
    }

    /// Gathers the arguments, lets `invoke` turn them into result words, and hands those out.
    fn pass(&mut self, site: Site<'a>, signature: &Signature, invoke: impl FnOnce(Vals<'a>) -> Vals<'a>) -> Result<()> {
        if site.arguments.len() != signature.parameters.len() || site.results.len() > signature.results.len() {
            return Err(invalid("the call does not match the function's parameters and results"));
        }
        let mut words = Vals::new();
        for (argument, places) in site.arguments.iter().zip(&signature.parameters) {
            for &(offset, size) in places {
                words.push(match argument {
                    Operand::Constant(_) => self.read(argument, Ty::of_bits(size * 8))?,
                    _ => self.binding(argument).and_then(|binding| self.read_word(binding, offset, size))?,
                });
            }
        }
        let mut returned = invoke(words).into_iter();
        for (result, places) in site.results.iter().zip(&signature.results) {
            let binding = (!matches!(result, Operand::Sink)).then(|| self.binding(result)).transpose()?;
            for (&(offset, size), word) in places.iter().zip(&mut returned) {
                binding.map(|binding| self.write_word(binding, offset, size, word)).transpose()?;
            }
        }
        self.check_size()
    }

    fn call_directly(&mut self, site: Site<'a>, function: usize) -> Result<()> {
        let (signature, callee, ir, stack) =
            (self.signature(function)?, self.kernel.reach(function), self.ir, self.stack_top);
        self.frame.callees.push(callee);
        let types: Vec<Type> = signature.results.iter().flatten().map(|&(_, size)| word_type(size)).collect();
        self.pass(site, &signature, |words| {
            ir.emit_many(Op::Call(callee), &types, &[&[ir.get(stack)], &words[..]].concat())
        })
    }

    /// A binary search among `candidates`, which are sorted by address.
    fn dispatch(&mut self, site: Site<'a>, target: &'a Operand<'a>, candidates: &[usize]) -> Result<()> {
        let (low, high) = candidates.split_at(candidates.len() / 2);
        let Some(&middle) = high.first() else { return self.trap(Trap::BadTarget) };
        let (pointer, address) = (self.read(target, Ty::U64)?, self.linked.functions[middle].address);
        if low.is_empty() {
            self.choose(
                pointer.is(Cond::Eq, address),
                |cx| cx.call_directly(site, middle),
                |cx| cx.trap(Trap::BadTarget),
            )
        } else {
            let is_low = pointer.is(Cond::LtU, address);
            self.choose(is_low, |cx| cx.dispatch(site, target, low), |cx| cx.dispatch(site, target, high))
        }
    }

    /// The functions that a call with this prototype, list of targets or table could reach.
    fn candidates(&mut self, site: Site<'a>, description: &'a Operand<'a>) -> Result<Vec<usize>> {
        let &Operand::Name { name, .. } = description else {
            return Err(invalid("expected a prototype or a list of targets"));
        };
        let linked = self.linked;
        if self.kernel.indirect_targets.is_empty() {
            for &function in linked.address_taken() {
                let sizes = self.signature(function)?.sizes();
                self.kernel.indirect_targets.entry(sizes).or_default().push(function);
            }
        }
        match self.scopes.find(name) {
            Some(Binding::Targets(names)) => {
                let resolve = |name: &&str| match linked.resolve(self.unit, name) {
                    Some(Symbol::Function(function)) => Ok(function),
                    _ => Err(missing_function(name)),
                };
                names.iter().map(resolve).collect()
            }
            Some(Binding::Prototype(header)) => {
                let sizes = Signature::new(&header.parameters, &header.results).sizes();
                Ok(self.kernel.indirect_targets.get(&sizes).cloned().unwrap_or_default())
            }
            _ => {
                self.object(name)?;
                let counts = [site.arguments.len(), site.results.len()];
                let fitting =
                    self.kernel.indirect_targets.iter().filter(|(sizes, _)| sizes.each_ref().map(Vec::len) == counts);
                Ok(fitting.flat_map(|(_, functions)| functions).copied().collect())
            }
        }
    }

    pub fn trap(&mut self, trap: Trap) -> Result<()> {
        self.ir.end(Terminator::Trap(trap, self.ir.build(|builder| builder.line)), self.ir.new_block());
        Ok(())
    }
}

pub fn call(cx: &mut Lowerer) -> Result<()> {
    fn list<'a>(operands: &mut &'a [Operand<'a>]) -> &'a [Operand<'a>] {
        let [Operand::List(items), rest @ ..] = *operands else { return &[] };
        *operands = rest;
        items
    }
    cx.flag("uni");
    cx.use_all_operands();
    let mut rest = cx.operands;
    let results = list(&mut rest);
    let Some(target @ &Operand::Name { name, .. }) = rest.split_off_first() else {
        return Err(invalid("expected a function"));
    };
    let (site, ir) = (Site { results, arguments: list(&mut rest) }, cx.ir);
    // NVIDIA's device runtime may be linked in, but it needs NVIDIA's driver.
    let is_runtime = name.starts_with("__cudaCDP");
    cx.kernel.info.calls_runtime |= is_runtime;
    match (rest, cx.linked.resolve(cx.unit, name).filter(|_| !is_runtime), built_in(name)) {
        ([], Some(Symbol::Function(function)), _) => cx.call_directly(site, function),
        ([], _, Some((helper, signature))) => cx.pass(site, &signature, |words| {
            let results = ir.helper(helper, &words);
            results.chunks(2).map(|halves| ir.pack(halves, 32)).collect()
        }),
        // The handle of a graph's condition is the address of its value.
        ([], ..) if name == "cudaGraphSetConditional" => cx.pass(site, &Signature::of_scalars(&[8, 4], &[]), |words| {
            Pointer { space: Space::Generic, address: words[0] }.store(4, Order::Ordered, &words[1..]);
            Vals::new()
        }),
        ([], ..) => Err(missing_function(name)),
        ([description], ..) => {
            let mut candidates = cx.candidates(site, description)?;
            candidates.sort_by_key(|&function| cx.linked.functions[function].address);
            cx.dispatch(site, target, &candidates)
        }
        _ => Err(invalid("too many operands")),
    }
}

/// `stacksave`, `stackrestore` and `alloca`. The stack grows upwards.
pub fn stack(cx: &mut Lowerer) -> Result<()> {
    let (ty, top) = (cx.ty(&[Ty::U32, Ty::U64])?, cx.ir.get(cx.stack_top));
    match cx.opcode {
        "stacksave" => cx.result(ty, top.resize(ty.ir())),
        "stackrestore" => cx.source(0, ty).map(|saved| cx.assign(cx.stack_top, saved.resize(Type::B32))),
        _ => {
            // Far more than any stack holds, so that the access faults, but too little to wrap around.
            const OVERFLOWING: u64 = 1 << 30;
            let align = if cx.operands.len() > 2 { limits::ALIGNMENT.check(cx.immediate(2)?)? } else { 1 };
            let round_up = |value, align: u64| (top.like(value) + (align - 1)) & !(align - 1);
            let start = round_up(top, align.next_power_of_two());
            let size = cx.source(1, ty)?.int(IntOp::MinU, OVERFLOWING).resize(Type::B32);
            cx.assign(cx.stack_top, round_up(start + size, STACK_ALIGN.into()).int(IntOp::MinU, OVERFLOWING));
            cx.kernel.info.unbounded_stack = true;
            cx.result(ty, start.resize(ty.ir()))
        }
    }
}
