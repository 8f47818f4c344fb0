//! Lets an ordinary gdb debug kernels. See `docs/debugging.md`.
//!
//! gdb knows nothing of warps, so it is shown a puppet: a thread of its own that runs a stand-in for each function,
//! with a few instructions for each source line, and DWARF to match. The kernel reports every line that it comes to.
//! If gdb has put a breakpoint there, or is stepping, the kernel waits while the puppet acts that out for one thread.
//! The puppet's frames point to that thread's real ones.

mod dwarf;
mod elf;
mod import;
mod input;
mod puppet;
mod session;

pub(crate) use input::DebugInfo;
pub(crate) use session::report_line;
pub use session::{is_traced, stop};

use crate::ptx::Linked;
use crate::{Error, ErrorKind, Parameter};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// Where a variable of PTX is.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    Frame(u32),
    /// The offset of its copy in the frame.
    Register(u32),
    Parameter(u32),
    Shared(u32),
    /// With its index in the module.
    Global(usize),
}

/// An instruction that begins a line.
pub(crate) struct Stop {
    pub ptx_line: u32,
    /// The index of its `.loc` in the function.
    pub mark: Option<usize>,
}

/// What the front end tells about one function.
pub(crate) struct Routine {
    pub function: usize,
    /// Of PTX, within the unit.
    pub lines: RangeInclusive<u32>,
    pub stops: Vec<Stop>,
    pub homes: FxHashMap<String, Home>,
    /// A kernel's, each with whether it is a float if it is a scalar.
    pub parameters: Vec<(Parameter, Option<bool>)>,
}

/// The stand-ins for a kernel's functions. gdb may look at them at any time, so they are never freed.
pub(crate) use puppet::StandIns;

/// Makes the stand-ins and tells gdb of them. `shared` holds the addresses of the module's shared variables.
pub(crate) fn announce(
    linked: &Linked,
    routines: &[Routine],
    shared: &FxHashMap<usize, u32>,
) -> Result<&'static StandIns, Error> {
    let failed =
        |reason: String| Error::new(ErrorKind::Internal, format!("cannot describe it to the debugger: {reason}"));
    let stand_ins =
        StandIns::new(routines.iter().map(|routine| routine.stops.len())).map_err(|error| failed(error.to_string()))?;
    let sections = dwarf::describe(linked, routines, shared, &stand_ins).map_err(|error| failed(error.to_string()))?;
    let names = routines.iter().map(|routine| linked.functions[routine.function].name.as_str());
    elf::register(elf::write(&stand_ins, names, sections));
    Ok(Box::leak(Box::new(stand_ins)))
}
