//! The names that a function declares, in nested braces.

use super::parameter::Words;
use super::value::Emitter;
use crate::Error;
use crate::ir::{self, Id};
use crate::ptx::body::Statement;
use crate::ptx::declaration::{Header, Layout};
use crate::ptx::lexer::Position;
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};
use rustc_hash::FxHashMap;

/// The elements of a vector, and the low and high halves of a `.b128`, have consecutive variables.
#[derive(Clone, Copy)]
pub struct Register {
    pub var: ir::Var,
    pub ty: Ty,
    pub vector: u32,
}

impl Register {
    fn vars_per_element(self) -> u32 {
        self.ty.bits().div_ceil(64)
    }

    pub fn element(self, index: u32) -> Self {
        Self { var: ir::Var(self.var.0 + index * self.vars_per_element()), ty: self.ty, vector: 1 }
    }

    /// A `.b128` as a vector of two `.b64`.
    pub fn split(self) -> Self {
        if self.ty == Ty::B128 { Self { var: self.var, ty: Ty::B64, vector: self.vector * 2 } } else { self }
    }
}

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Register(Register),
    /// A `.param` variable of a call or a device function.
    Parameter(Words),
    /// With its offset among the parameters.
    KernelParameter(u32, &'a Layout),
    /// With its offset in the frame.
    Local(u32, &'a Layout),
    /// With its address.
    Shared(u32, &'a Layout),
    /// With its index in the module.
    Variable(usize),
    Label(ir::Block),
    Prototype(&'a Header<'a>),
    Targets(&'a [&'a str]),
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Binding<'a>>,
    /// A register of a range enters `names` when it is first used.
    ranges: FxHashMap<&'a str, (u64, &'a Layout)>,
}

pub struct Scopes<'a> {
    ir: Emitter<'a>,
    /// The outermost holds the parameters.
    open: Vec<Scope<'a>>,
    /// The scopes still to come. They hold their labels already, since a branch may lead forwards.
    ahead: std::vec::IntoIter<Scope<'a>>,
}

fn declared_twice(name: &str) -> Error {
    invalid(format!("`{name}` is declared twice"))
}

impl<'a> Scopes<'a> {
    pub fn new(
        ir: Emitter<'a>,
        statements: &'a [(Position, Statement<'a>)],
    ) -> std::result::Result<Self, (Error, Position)> {
        let (mut scopes, mut path) = (Vec::<Scope>::new(), Vec::new());
        for (position, statement) in statements {
            let (name, binding) = match statement {
                Statement::Label(name) => (name, Binding::Label(ir.new_block())),
                Statement::Prototype(name, header) => (name, Binding::Prototype(header)),
                Statement::Targets(name, targets) => (name, Binding::Targets(targets)),
                Statement::Open => {
                    path.push(scopes.len());
                    scopes.push(Scope::default());
                    continue;
                }
                Statement::Close => {
                    path.pop();
                    continue;
                }
                _ => continue,
            };
            if path.last().is_some_and(|&scope| scopes[scope].names.insert(name, binding).is_some()) {
                return Err((declared_twice(name), *position));
            }
        }
        Ok(Self { ir, open: vec![Scope::default()], ahead: scopes.into_iter() })
    }

    pub fn open(&mut self) {
        self.open.extend(self.ahead.next());
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("the parameters' scope is never closed")
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Result<()> {
        self.innermost().names.insert(name, binding).map_or(Ok(()), |_| Err(declared_twice(name)))
    }

    pub fn bind_range(&mut self, prefix: &'a str, count: u64, layout: &'a Layout) -> Result<()> {
        self.innermost().ranges.insert(prefix, (count, layout)).map_or(Ok(()), |_| Err(declared_twice(prefix)))
    }

    pub fn new_register(&self, layout: &Layout) -> Binding<'a> {
        let var = self.ir.build(|builder| ir::Var::new(builder.function.vars.len()));
        let register = Register { var, ty: layout.ty, vector: layout.vector };
        for _ in 0..register.split().vector {
            self.ir.new_var(layout.ty.ir());
        }
        Binding::Register(register)
    }

    pub fn find(&mut self, name: &'a str) -> Option<Binding<'a>> {
        for depth in (0..self.open.len()).rev() {
            let scope = &self.open[depth];
            if let Some(&binding) = scope.names.get(name) {
                return Some(binding);
            }
            let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(8).count();
            let in_range = (1..=digits).rev().find_map(|digits| {
                let (prefix, number) = name.split_at(name.len() - digits);
                let &(count, layout) = scope.ranges.get(prefix)?;
                (number.parse::<u64>().ok()? < count && (digits == 1 || !number.starts_with('0'))).then_some(layout)
            });
            if let Some(layout) = in_range {
                let binding = self.new_register(layout);
                self.open[depth].names.insert(name, binding);
                return Some(binding);
            }
        }
        None
    }

    pub fn label(&mut self, name: &'a str) -> Result<ir::Block> {
        match self.find(name) {
            Some(Binding::Label(block)) => Ok(block),
            _ => Err(invalid(format!("`{name}` is no label"))),
        }
    }
}
