//! What kernels can be instrumented for.

use crate::check::Checked;
use crate::debug::StandIns;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tools {
    pub memory: bool,
    pub init: bool,
    pub race: bool,
    pub sync: bool,
    pub debug: bool,
    /// The seed for the order of blocks and warps.
    pub shuffle: Option<u64>,
}

impl Tools {
    pub fn checks_kernels(self) -> bool {
        self.memory || self.has_probes()
    }

    pub(crate) fn has_probes(self) -> bool {
        self.race || self.follows_values()
    }

    /// Whether values that a kernel has no right to rely on are followed to their uses.
    pub(crate) fn follows_values(self) -> bool {
        self.init || self.sync
    }
}

/// What the tools need of a kernel as it runs.
#[derive(Clone, Default)]
pub struct Instruments {
    pub(crate) checked: Option<Arc<Checked>>,
    pub(crate) stand_ins: Option<&'static StandIns>,
    pub(crate) shuffle: Option<u64>,
    /// The kernel's own code may wait for another block.
    pub(crate) may_wait: bool,
    /// What the checker has put between shared variables, beyond the kernel's static size.
    pub(crate) shared_gap_bytes: u32,
    /// The lines of PTX that name loops which only wait for shared memory. Any kernel may have them.
    pub(crate) shared_waits: Vec<u32>,
}

impl Instruments {
    pub(crate) fn waits_for_shared(&self, line: u32) -> bool {
        self.shared_waits.contains(&self.checked.as_ref().map_or(line, |checked| checked.site(line).line))
    }

    #[inline]
    pub(crate) fn probed(&self) -> Option<&Checked> {
        self.checked.as_deref().filter(|checked| checked.tools.has_probes())
    }

    pub(crate) fn checks_bounds(&self) -> Option<&Checked> {
        self.checked.as_deref().filter(|checked| checked.tools.memory)
    }
}

/// What the compiler minds, for the key of its cache.
impl std::hash::Hash for Instruments {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.checks_bounds().is_some().hash(hasher);
    }
}

impl std::fmt::Debug for Instruments {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Instruments").finish_non_exhaustive()
    }
}

/// A name as the source has it, with a function's parameters or without. Any other name stays as it is.
pub fn demangle(name: &str, with_parameters: bool) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| name.into())
}
