//! A lowered kernel, and the programs compiled from it.

use crate::interpreter::Script;
use crate::{Error, ir};
use std::sync::Arc;

/// Where one argument lies in a launch's parameter buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}

/// What a launcher must know of a kernel.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct KernelInfo {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: u32,
    /// Static shared variables start at address [`ir::SHARED_START`]. The size is padded so that dynamic shared
    /// memory follows directly.
    pub static_shared_bytes: u32,
    /// Local memory per thread along the deepest chain of calls, counting each recursive function once.
    pub local_bytes: u32,
    /// Recursion or `alloca` makes the stack's size unknown.
    pub unbounded_stack: bool,
    /// `.maxntid`, multiplied out.
    pub max_threads: Option<u32>,
    /// `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// `.maxnreg`.
    pub max_registers: Option<u32>,
    /// The `.target` of the kernel's PTX: 80 for `sm_80`.
    pub target: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Engine {
    /// The widest code that this CPU runs, or the interpreter where there is no back end.
    #[default]
    Jit,
    /// As `Jit`, but no wider than AVX2.
    Avx2,
    Interpreter,
}

/// What a program is compiled for, besides its kernel.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub engine: Engine,
    pub block: [u32; 3],
    /// The size of the largest object that the kernel could address: an allocation or a virtual reservation.
    pub largest_buffer: u64,
}

pub struct Kernel {
    info: KernelInfo,
    code: Arc<ir::Code>,
}

impl Kernel {
    pub(crate) fn new(info: KernelInfo, code: ir::Code) -> Self {
        Self { info, code: Arc::new(code) }
    }

    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    pub fn code(&self) -> &ir::Code {
        &self.code
    }

    /// Compiles on first use, and is cheap after that: call it for every launch.
    pub fn prepare(&self, _options: &Options) -> Result<Arc<Program>, Error> {
        for function in self.code.functions.values() {
            ir::verify(function).map_err(|reason| Error::new(crate::ErrorKind::Internal, reason))?;
        }
        Ok(Arc::new(Program {
            info: self.info.clone(),
            polls: self.code.polls(),
            script: Script::new(self.code.clone()),
        }))
    }
}

/// A kernel ready to run with the [`Options`] that it was prepared for.
pub struct Program {
    info: KernelInfo,
    polls: bool,
    script: Script,
}

impl Program {
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    /// Whether a block may wait for another block or the host. Hand out such blocks one at a time, in order.
    pub fn polls(&self) -> bool {
        self.polls
    }

    pub(crate) fn script(&self) -> &Script {
        &self.script
    }

    pub(crate) fn symbol_count(&self) -> usize {
        0
    }

    pub(crate) fn accepts(&self, _block: [u32; 3]) -> bool {
        true
    }
}
