//! The PTX front end: indexing, linking, parsing and lowering.

use crate::{Error, ErrorKind, Kernel};
use std::sync::Arc;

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

/// One or more linked PTX translation units. It holds no addresses, so contexts can share it.
pub struct Module {
    variables: Vec<Variable>,
}

impl Module {
    /// Indexes and links the units without parsing function bodies.
    pub fn new(_units: Vec<String>) -> Result<Self, Error> {
        Err(Error::new(ErrorKind::Internal, "reading PTX is not implemented"))
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }

    /// Parses and lowers a kernel and its callees on first use.
    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Error> {
        Err(Error::new(ErrorKind::NotFound, format!("no kernel is named {name}")))
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// Writes the initial value of variable `index` into zeroed `contents`, given every variable's address.
    pub fn initialize(&self, _index: usize, _addresses: &[u64], _contents: &mut [u8]) -> Result<(), Error> {
        Err(Error::new(ErrorKind::Internal, "reading PTX is not implemented"))
    }
}
