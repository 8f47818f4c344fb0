//! Walks one function's statements, and applies each instruction's guard.

use super::opcodes::{self, Guard};
use super::scope::{Binding, Scopes};
use super::value::{Draft, Emitter, Val};
use super::{Frame, KernelState, Late};
use crate::Tools;
use crate::ir::{self, Op, Terminator, Type};
use crate::ptx::body::{Body, Instruction, Operand, Statement};
use crate::ptx::declaration::{Declaration, Header, Layout, StateSpace};
use crate::ptx::index::inner_name;
use crate::ptx::lexer::locate;
use crate::ptx::link::{Linked, Symbol};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid, limits};

/// Stack pointers are multiples of this.
pub const STACK_ALIGN: u32 = 16;

pub struct Lowerer<'a> {
    pub ir: Emitter<'a>,
    pub linked: &'a Linked,
    pub unit: usize,
    pub(super) kernel: &'a mut KernelState,
    pub header: &'a Header<'a>,
    pub is_kernel: bool,
    pub scopes: Scopes<'a>,
    pub(super) frame: Frame,
    /// The local address of the function's `.local` variables.
    frame_base: ir::Var,
    /// The first free local address.
    pub stack_top: ir::Var,
    pub carry: ir::Var,
    /// Where `ret` leads.
    pub exit: ir::Block,
    /// How often the warp has asked for its turn, if warps are shuffled.
    pub turns: Option<ir::Var>,
    /// Whether a parameter was copied to local memory because its address is taken.
    pub has_local_parameters: bool,

    // The current instruction. Its lowering takes modifiers out and marks operands, and must leave none.
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: &'a [Operand<'a>],
    pub used_operands: u64,
    /// If set, registers keep their value where it is false.
    pub guard: Option<Val<'a>>,
}

pub(super) fn lower(linked: &Linked, kernel: &mut KernelState, index: usize) -> Result<(ir::Function, Frame)> {
    let function = &linked.functions[index];
    let unit = &linked.units[function.unit];
    let text = &unit.text;
    let body = Body::parse(text, function.start)?;
    let draft = Draft::new(&function.name);
    let ir = Emitter(&draft);
    ir.build(|builder| builder.line = unit.line(function.start));
    let mut lowerer = Lowerer {
        ir,
        linked,
        unit: function.unit,
        turns: kernel.tools.shuffle.map(|_| ir.keep(ir.word(0))),
        kernel,
        header: &body.header,
        is_kernel: function.is_kernel,
        scopes: Scopes::new(ir, &body.statements).map_err(|(error, position)| locate(error, text, position))?,
        frame: Frame::default(),
        frame_base: ir.new_var(Type::B32),
        stack_top: ir.new_var(Type::B32),
        carry: ir.keep(ir.truth(false)),
        exit: ir.new_block(),
        has_local_parameters: false,
        opcode: "",
        modifiers: Vec::new(),
        operands: &[],
        used_operands: 0,
        guard: None,
    };
    let results = lowerer.enter(&body).map_err(|error| locate(error, text, function.start))?;
    if lowerer.kernel.tools.debug {
        lowerer.begin_routine(index, &body).map_err(|error| locate(error, text, function.start))?;
    }
    if function.is_kernel {
        lowerer.let_others_go_first();
    }
    for (position, statement) in &body.statements {
        ir.build(|builder| builder.line = unit.line(*position));
        lowerer.statement(statement, position.line).map_err(|error| locate(error, text, *position))?;
    }
    ir.end(Terminator::Jump(lowerer.exit), lowerer.exit);
    lowerer.report_line(None);
    lowerer.leave(&results).map_err(|error| locate(error, text, function.start))?;
    let mut frame = std::mem::take(&mut lowerer.frame);
    frame.bytes = frame.bytes.next_multiple_of(STACK_ALIGN);
    Ok((draft.finish(), frame))
}

impl<'a> Lowerer<'a> {
    /// Sets up the frame and the parameters, and gives where the results are.
    fn enter(&mut self, body: &'a Body<'a>) -> Result<Vec<Binding<'a>>> {
        let declarations = body.statements.iter().flat_map(|(_, statement)| match statement {
            Statement::Declare(declarations) => &declarations[..],
            _ => &[],
        });
        let in_frame = declarations.filter(|each| each.layout.space == StateSpace::Local);
        let in_frame = in_frame.chain(&body.header.parameters).chain(&body.header.results);
        let align = u64::from(in_frame.map(|each| each.layout.align).max().unwrap_or(1));
        let mut base = if self.is_kernel { self.ir.word(0) } else { self.ir.emit(Op::Arg(0), Type::B32, &[]) };
        if !self.is_kernel && align > STACK_ALIGN.into() {
            base = (base + (align - 1)) & !(align - 1);
            self.frame.bytes = limits::LOCAL_BYTES.check(align)? as u32;
        }
        self.frame.notes.frame_align = align as u32;
        self.kernel.info.local_alignment = self.kernel.info.local_alignment.max(align as u32);
        self.ir.set(self.frame_base, base);
        self.ir.set(self.stack_top, base + self.late(Late::FrameBytes));
        if !self.is_kernel {
            return self.receive_parameters(body);
        }
        self.kernel.describe(&body.header)?;
        for (declaration, parameter) in body.header.parameters.iter().zip(&self.kernel.info.parameters) {
            self.scopes.bind(declaration.name, Binding::KernelParameter(parameter.offset, &declaration.layout))?;
        }
        Ok(Vec::new())
    }

    pub(super) fn late(&mut self, late: Late) -> Val<'a> {
        let value = self.ir.emit(Op::Undef, Type::B32, &[]);
        self.frame.late.push((value.id, late));
        value
    }

    /// Gives the variable's offset in the frame.
    pub fn allocate_local(&mut self, layout: &Layout) -> Result<u32> {
        let offset = self.frame.bytes.next_multiple_of(layout.align);
        self.frame.bytes = limits::LOCAL_BYTES.check(u64::from(offset) + layout.size)? as u32;
        Ok(offset)
    }

    pub fn local_address(&self, offset: u32) -> Val<'a> {
        if self.is_kernel { self.ir.word(offset) } else { self.ir.get(self.frame_base).plus(offset.into()) }
    }

    /// Refuses a kernel that has grown too large.
    pub fn check_size(&self) -> Result<()> {
        let own = self.ir.build(|builder| builder.function.insts.len() + builder.function.vars.len());
        limits::OPERATIONS.check((self.kernel.operations + own) as u64).map(drop)
    }

    fn statement(&mut self, statement: &'a Statement<'a>, line: u32) -> Result<()> {
        match statement {
            Statement::Open => self.scopes.open(),
            Statement::Close => self.scopes.close(),
            Statement::Label(name) => {
                let block = self.scopes.label(name)?;
                self.ir.end(Terminator::Jump(block), block);
            }
            Statement::Declare(declarations) => declarations.iter().try_for_each(|each| self.declare(each))?,
            Statement::Prototype(..) | Statement::Targets(..) => {}
            Statement::Instruction(instruction) if self.kernel.tools == Tools::default() => {
                self.instruction(instruction)?
            }
            Statement::Instruction(instruction) => {
                self.report_line(Some(line));
                let first = self.ir.build(|builder| builder.function.insts.len());
                self.note_copies(instruction);
                self.instruction(instruction)?;
                self.note_instruction(instruction, first);
                self.mirror_registers(instruction);
                if matches!(instruction.opcode, "bar" | "barrier") && !instruction.modifiers.contains(&"warp") {
                    self.let_others_go_first();
                }
            }
        }
        self.check_size()
    }

    fn declare(&mut self, Declaration { name, range, layout }: &'a Declaration<'a>) -> Result<()> {
        let binding = match (layout.space, range) {
            (StateSpace::Register, _) if !layout.dimensions.is_empty() => {
                return Err(invalid("a register cannot be an array"));
            }
            (StateSpace::Register, Some(count)) => return self.scopes.bind_range(name, *count, layout),
            (StateSpace::Register, _) => self.scopes.new_register(layout),
            (StateSpace::Param, _) => Binding::Parameter(self.new_words(layout)?),
            (StateSpace::Local, _) => Binding::Local(self.allocate_local(layout)?, layout),
            (StateSpace::Shared, _) => Binding::Shared(self.kernel.allocate_shared(layout.size, layout.align)?, layout),
            _ => match self.linked.resolve(self.unit, &inner_name(name, layout)) {
                Some(Symbol::Variable(index)) => Binding::Variable(index),
                _ => return Err(invalid("the declaration was not indexed")),
            },
        };
        self.check_size()?;
        self.note_home(name, binding);
        self.scopes.bind(name, binding)
    }

    fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Result<()> {
        self.opcode = instruction.opcode;
        self.modifiers.clone_from(&instruction.modifiers);
        (self.operands, self.used_operands) = (&instruction.operands, 0);
        let (lower, how) = opcodes::find(self)?;
        let guard = instruction.guard.as_ref().map(|guard| self.read(guard, Ty::Pred)).transpose()?;
        match (guard, how) {
            (Some(guard), Guard::Branch) => self.choose(guard, lower, |_| Ok(()))?,
            _ => {
                self.guard = guard;
                lower(self)?;
                self.guard = None;
            }
        }
        if let Some(modifier) = self.modifiers.first() {
            return Err(invalid(format!("`.{modifier}` is not supported on this form of `{}`", self.opcode)));
        }
        if self.used_operands.count_ones() as usize != self.operands.len() {
            return Err(invalid("too many operands"));
        }
        Ok(())
    }

    /// An `if` and its `else`. No value computed before it can be used in or after it.
    pub fn choose(
        &mut self,
        condition: Val,
        yes: impl FnOnce(&mut Self) -> Result<()>,
        no: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let [yes_block, no_block] = [(); 2].map(|()| self.ir.new_block());
        self.ir.end(Terminator::Branch(condition.id, yes_block, no_block), no_block);
        no(self)?;
        // An empty `else` is itself the join.
        let is_empty = self
            .ir
            .build(|builder| builder.current_block() == no_block && builder.function.blocks[no_block].insts.is_empty());
        let join = if is_empty { no_block } else { self.ir.new_block() };
        self.ir.end(if is_empty { Terminator::Exit } else { Terminator::Jump(join) }, yes_block);
        yes(self)?;
        self.ir.end(Terminator::Jump(join), join);
        Ok(())
    }
}
