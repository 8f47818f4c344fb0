//! The PTX front end: indexing, linking, parsing and lowering. See `docs/ptx.md`.

mod body;
mod constant;
mod declaration;
mod index;
mod initializer;
mod lexer;
mod limits;
mod link;
mod lower;
mod sections;
mod source;
mod types;

pub(crate) use link::{Linked, Symbol};
pub(crate) use sections::Sections;
pub use source::Location;
pub(crate) use source::Mark;

use crate::{Error, ErrorKind, Kernel, KernelInfo, Tools};
use declaration::StateSpace;
use initializer::Source;
use lexer::{Lexer, locate};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

type Result<T> = std::result::Result<T, Error>;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidPtx, message)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableSpace {
    Global,
    Constant,
    Managed,
}

/// A module variable. Its loader allocates it in memory that kernels may address.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: VariableSpace,
    pub size: u64,
    pub align: u32,
}

struct Entry {
    function: usize,
    kernel: OnceLock<Result<Arc<Kernel>>>,
}

/// One or more linked PTX translation units. It holds no addresses, so contexts can share it.
pub struct Module {
    linked: Arc<Linked>,
    tools: Tools,
    variables: Vec<Variable>,
    entries: FxHashMap<String, Entry>,
}

impl Module {
    /// Indexes and links the units without parsing function bodies.
    pub fn new(mut units: Vec<String>) -> Result<Self> {
        for text in &mut units {
            text.truncate(text.trim_end_matches('\0').len());
        }
        let linked = Linked::new(units)?;
        let variables = linked.variables.iter().map(|link::Global { name, layout, .. }| {
            let space = match layout.space {
                StateSpace::Constant => VariableSpace::Constant,
                _ if layout.managed => VariableSpace::Managed,
                _ => VariableSpace::Global,
            };
            Variable { name: name.clone(), space, size: layout.size, align: layout.align }
        });
        let mut entries = FxHashMap::default();
        for (function, kernel) in linked.functions.iter().enumerate().filter(|(_, function)| function.is_kernel) {
            entries.entry(kernel.name.clone()).or_insert(Entry { function, kernel: OnceLock::new() });
        }
        Ok(Self { variables: variables.collect(), entries, linked: linked.into(), tools: Tools::default() })
    }

    /// Has its kernels instrumented.
    pub fn with_tools(self, tools: Tools) -> Self {
        Self { tools, ..self }
    }

    /// Where the line of a fault is in one of its kernels, and then the calls that are known to lead there.
    pub fn locate(&self, kernel: &KernelInfo, line: u32) -> Vec<Location> {
        kernel.instruments.checked.as_ref().map_or_else(|| self.linked.locate(line), |checked| checked.trace(line))
    }

    /// In the order of the text.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let functions = self.linked.functions.iter().map(|function| function.name.as_str()).enumerate();
        functions
            .filter(|&(index, name)| self.entry(name).is_ok_and(|entry| entry.function == index))
            .map(|pair| pair.1)
    }

    /// The kernel that a function pointer in this module's code stands for.
    pub fn kernel_at(&self, address: u64) -> Option<&str> {
        let mut kernels = self.linked.functions.iter().filter(|function| function.is_kernel);
        kernels.find(|kernel| kernel.address == address).map(|kernel| kernel.name.as_str())
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no kernel is named {name}")))
    }

    /// Parses and lowers a kernel and its callees on first use.
    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>> {
        self.entry(name)?.kernel.get_or_init(|| self.lower(name).map(Arc::new)).clone()
    }

    /// As [`Self::kernel`], but the module does not keep the result.
    pub fn lower(&self, name: &str) -> Result<Kernel> {
        let (info, code) = lower::kernel(&self.linked, self.entry(name)?.function, self.tools)
            .map_err(|error| Error::new(error.kind, format!("kernel {name}: {error}")))?;
        Ok(Kernel::new(info, code))
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// Writes the initial value of variable `index` into zeroed `contents`, given every variable's address.
    pub fn initialize(&self, index: usize, addresses: &[u64], contents: &mut [u8]) -> Result<()> {
        self.read_initializer(index, addresses, &mut |offset, bytes| {
            contents[offset..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    /// Finds the errors that [`Self::initialize`] would.
    pub fn check_initializers(&self) -> Result<()> {
        let addresses = vec![0; self.variables.len()];
        (0..addresses.len()).try_for_each(|index| self.read_initializer(index, &addresses, &mut |_, _| ()))
    }

    fn read_initializer(&self, index: usize, addresses: &[u64], store: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let link::Global { name, unit, layout } = &self.linked.variables[index];
        let Some(position) = layout.initializer else { return Ok(()) };
        let text = &self.linked.units[*unit].text;
        let size = layout.ty.bytes() as usize;
        let mut write = |index: u64, element: initializer::Element| {
            let bits = match element.source {
                Source::Constant(constant) => constant.bits(layout.ty)?,
                Source::Address(name, offset) => offset.wrapping_add(match self.linked.resolve(*unit, name) {
                    Some(Symbol::Variable(variable)) => addresses[variable],
                    Some(Symbol::Function(function)) => self.linked.functions[function].address,
                    Some(_) => return Err(invalid("an initialiser cannot hold a shared address")),
                    None => return Err(link::undefined(name)),
                }),
            };
            let bits = u128::from((bits & element.mask).unbounded_shr(element.mask.trailing_zeros()));
            if index >= layout.size / size as u64 {
                return Err(invalid("the initialiser has too many elements"));
            }
            store(index as usize * size, &bits.to_le_bytes()[..size]);
            Ok(())
        };
        initializer::parse(&mut Lexer::new(text, position), layout, &mut write)
            .map(drop)
            .map_err(|error| Error::new(error.kind, format!("variable {name}: {}", locate(error, text, position))))
    }
}
