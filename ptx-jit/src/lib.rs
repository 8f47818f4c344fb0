//! Turns PTX text into kernels and runs their blocks. See `docs/architecture.md`.
//!
//! [`Module`] indexes the text, [`Module::kernel`] lowers one [`Kernel`], [`Kernel::prepare`] compiles it into a
//! [`Program`], and a [`BlockRunner`] runs blocks of a [`Launch`] of that program.

mod aarch64;
mod alloc;
mod cache;
mod check;
mod debug;
mod emit;
mod error;
mod helper;
mod interpreter;
pub mod ir;
mod jit;
mod kernel;
mod lanes;
mod passes;
mod ptx;
mod runtime;
mod stale_reads;
mod texture;
mod tools;
mod warp;
mod x64;

pub use cache::Cache;
pub use check::{CheckKind, Event, Finding, Inspector, Subject, Watch, Written};
pub use debug::{is_traced, stop as stop_in_debugger};
pub use error::{Error, ErrorKind};
pub use helper::RuntimeCall;
pub use kernel::{Engine, Kernel, KernelInfo, Options, Parameter, Program};
pub use ptx::{Location, Module, Variable, VariableSpace};
pub use runtime::{BlockRunner, Fault, FaultKind, Host, Launch, Progress, Region, Waiters};
pub use stale_reads::StaleReads;
pub use texture::{AddressMode, ChannelFormat, Texture, TextureLevel};
pub use tools::{Instruments, Tools, demangle};

pub(crate) use lanes::{Lanes, lanes_of};

/// Threads in a warp.
pub const WARP_SIZE: usize = 32;

/// How far unmasked loads may stray from an address that is valid.
pub const MARGIN: usize = 4 * jit::site::SpanCheck::REACH as usize;
