//! The software GPU: memory, modules, streams, graphs and workers. See `docs/driver.md`.
//!
//! There is one [`Machine`] per process, with one or more [`Device`]s. A [`Context`] owns memory, modules and
//! [`Stream`]s. An [`Operation`] put on a stream becomes a task, which workers run once its predecessors are done.

pub mod attributes;
pub mod check;
mod context;
mod decompress;
mod error;
mod event;
mod fault;
pub mod graph;
mod host;
mod kernel;
mod kernel_host;
mod launch;
mod library;
pub mod limits;
mod log;
mod machine;
pub mod memory;
mod native;
mod nested;
mod operation;
mod perf_map;
pub mod profile;
mod schedule;
pub mod settings;
mod snapshot;
mod stream;
mod transfer;

pub use context::{Context, Limit};
pub use decompress::Decompression;
pub use error::{Error, Failure, Result, report};
pub use event::{Event, EventKind};
pub use kernel::{Function, Kernel, KernelSettings};
pub use launch::{KernelLaunch, LaunchShape};
pub use library::{Code, Library, Module};
pub use machine::{Device, Machine};
pub use native::NativeWork;
pub use operation::{HostFunction, Operation, ValueOperation, WaitCondition};
pub use ptx_jit::{AddressMode, ChannelFormat, KernelInfo, Parameter, Texture, TextureLevel};
pub use stream::{Stream, StreamKind};
pub use transfer::{Copy, Endpoint, Fill};

use std::sync::atomic::{AtomicU64, Ordering};

/// Names an object for good: no other object of any type ever gets the same number.
pub type Id = u64;

/// Ids look like aligned pointers, since callers store them as such, but lie where nothing is mapped by default.
pub fn new_id() -> Id {
    static NEXT: AtomicU64 = AtomicU64::new(0x1000_0000_0000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}
