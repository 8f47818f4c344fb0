//! A lowered kernel, and the programs compiled from it.

use crate::cache::{Cache, Key};
use crate::error::panic_text;
use crate::interpreter::Script;
use crate::jit::{self, Loaded, Target, Variant};
use crate::runtime::DefaultFloatMode;
use crate::{Error, ErrorKind, StaleReads, ir};
use parking_lot::Mutex;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

/// Where one argument lies in a launch's parameter buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
    pub is_float: bool,
}

/// What a launcher must know of a kernel.
#[derive(Clone, Debug, Default, Hash)]
pub struct KernelInfo {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: u32,
    /// Static shared variables start at address [`ir::SHARED_START`]. The size is padded so that dynamic shared
    /// memory follows directly.
    pub static_shared_bytes: u32,
    /// Local memory per thread along the deepest chain of calls, counting each recursive function once.
    pub local_bytes: u32,
    /// The largest that a variable in any of its frames asks for.
    pub local_alignment: u32,
    /// Recursion or `alloca` makes the stack's size unknown.
    pub unbounded_stack: bool,
    /// It uses dynamic parallelism.
    pub calls_runtime: bool,
    /// `.maxntid`, multiplied out.
    pub max_threads: Option<u32>,
    /// `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// `.maxnreg`.
    pub max_registers: Option<u32>,
    /// The `.target` of the kernel's PTX: 80 for `sm_80`.
    pub target: u32,
    pub instruments: crate::Instruments,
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

impl Engine {
    fn target(self) -> Option<Target> {
        Target::detect(self == Self::Avx2).filter(|_| self != Self::Interpreter)
    }

    /// What it comes to on this CPU.
    pub fn describe(self) -> &'static str {
        match self.target() {
            Some(Target::Avx512) => "JIT for AVX-512",
            Some(Target::Avx2) => "JIT for AVX2",
            Some(Target::Neon) => "JIT for NEON",
            None => "interpreter",
        }
    }
}

/// What a program is compiled for, besides its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub engine: Engine,
    pub block: [u32; 3],
    /// The size of the largest object that the kernel could address: an allocation or a virtual reservation.
    pub largest_buffer: u64,
    /// Reading up to [`crate::MARGIN`] bytes beyond either end of a region is harmless, so loads need no masks.
    pub has_margins: bool,
}

/// After this many programs, further block sizes share general ones.
const EXACT_VARIANTS: usize = 8;

pub struct Kernel {
    info: Arc<KernelInfo>,
    code: Arc<ir::Code>,
    /// With the variant of each that is compiled.
    programs: Mutex<Vec<(Option<Variant>, Arc<Program>)>>,
    stale_reads: OnceLock<StaleReads>,
    with_snapshot: OnceLock<Box<Self>>,
}

impl Kernel {
    pub(crate) fn new(info: KernelInfo, code: ir::Code) -> Self {
        let (programs, stale_reads, with_snapshot) = Default::default();
        Self { info: Arc::new(info), code: Arc::new(code), programs, stale_reads, with_snapshot }
    }

    pub fn stale_reads(&self) -> &StaleReads {
        self.stale_reads.get_or_init(|| StaleReads::new(&self.code))
    }

    /// See [`StaleReads::redirected`].
    pub fn with_snapshot(&self) -> &Self {
        self.with_snapshot.get_or_init(|| self.stale_reads().redirected(&self.info, &self.code).into())
    }

    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    pub fn code(&self) -> &ir::Code {
        &self.code
    }

    /// Compiles on first use, and is cheap after that: call it for every launch.
    pub fn prepare(&self, options: &Options) -> Result<Arc<Program>, Error> {
        self.prepare_with(options, None)
    }

    pub fn prepare_with(&self, options: &Options, cache: Option<&Cache>) -> Result<Arc<Program>, Error> {
        let target = options.engine.target();
        let variant = |exact| target.map(|target| Variant::new(target, options, exact));
        let mut programs = self.programs.lock();
        let find = |variant| programs.iter().find(|(own, _)| *own == variant).map(|(_, program)| program.clone());
        let wanted = variant(programs.len() < EXACT_VARIANTS);
        if let Some(program) = find(variant(true)).or_else(|| find(wanted)) {
            return Ok(program);
        }
        let program =
            std::panic::catch_unwind(AssertUnwindSafe(|| self.build(wanted, cache))).unwrap_or_else(|panic| {
                Err(Error::new(
                    ErrorKind::Internal,
                    format!("cannot compile kernel {}: {}", self.info.name, panic_text(&panic)),
                ))
            })?;
        let program = Arc::new(program);
        programs.push((wanted, program.clone()));
        Ok(program)
    }

    fn load_or_compile(&self, variant: Variant, cache: Option<&Cache>) -> Result<Loaded, Error> {
        let entry = cache.map(|cache| (cache, Key::new(&self.code, &self.info, variant)));
        if let Some(compiled) = entry.and_then(|(cache, key)| cache.load(key)) {
            tracing::info!(target: "ptx_jit::compile", kernel = self.info.name, block = ?variant.block, "found in the cache");
            return Loaded::new(compiled, true);
        }
        let compiled = jit::compile(&self.code, &self.info, variant)?;
        if let Some(Err(error)) = entry.map(|(cache, key)| cache.store(key, &compiled)) {
            tracing::info!(target: "ptx_jit::compile", kernel = self.info.name, %error, "not cached");
        }
        Loaded::new(compiled, false)
    }

    fn build(&self, variant: Option<Variant>, cache: Option<&Cache>) -> Result<Program, Error> {
        let _mode = DefaultFloatMode::enter();
        for function in self.code.functions.values().filter(|_| cfg!(debug_assertions)) {
            ir::verify(function).map_err(|reason| Error::new(ErrorKind::Internal, reason))?;
        }
        let body = match variant {
            Some(variant) => Body::Compiled(self.load_or_compile(variant, cache)?.into()),
            None => Body::Interpreted(Script::new(self.code.clone())),
        };
        let is_closed = matches!(&body, Body::Compiled(loaded) if loaded.compiled.is_closed);
        Ok(Program {
            info: self.info.clone(),
            polls: !is_closed && self.code.polls(),
            symbol_count: self.code.symbol_count(),
            writes_atomically: self.code.writes_atomically(),
            body,
        })
    }
}

/// A kernel ready to run with the [`Options`] that it was prepared for.
#[repr(align(64))] // Keeps its reference count, which each launch changes, out of the lines that workers read.
pub struct Program {
    info: Arc<KernelInfo>,
    polls: bool,
    pub(crate) symbol_count: usize,
    pub(crate) writes_atomically: bool,
    body: Body,
}

enum Body {
    Compiled(Box<Loaded>),
    Interpreted(Script),
}

impl Program {
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    /// Whether a block may wait for another block or the host. Hand out such blocks one at a time, in order.
    pub fn polls(&self) -> bool {
        self.polls
    }

    pub fn was_cached(&self) -> bool {
        self.is_compiled() && self.loaded().was_cached
    }

    /// Where it runs from. Empty for the interpreter.
    pub fn machine_code(&self) -> &[u8] {
        if self.is_compiled() { self.loaded().instructions() } else { &[] }
    }

    pub(crate) fn is_compiled(&self) -> bool {
        matches!(self.body, Body::Compiled(_))
    }

    pub(crate) fn script(&self) -> &Script {
        let Body::Interpreted(script) = &self.body else { unreachable!("the program is compiled") };
        script
    }

    #[inline]
    pub(crate) fn loaded(&self) -> &Loaded {
        let Body::Compiled(loaded) = &self.body else { unreachable!("the program is interpreted") };
        loaded
    }

    pub(crate) fn extra_local_bytes(&self) -> u32 {
        if self.is_compiled() { self.loaded().compiled.extra_local_bytes } else { 0 }
    }

    pub(crate) fn arrangement(&self) -> Option<([u32; 3], bool)> {
        self.is_compiled().then(|| self.loaded().compiled.arrangement)?
    }

    pub(crate) fn accepts(&self, block: [u32; 3]) -> bool {
        !self.is_compiled() || self.loaded().compiled.variant.accepts(block)
    }
}
