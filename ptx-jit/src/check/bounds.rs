//! Exact bounds, through the regions that engines check addresses against.
//!
//! A global region is one allocation. For shared and local accesses the pass adds a check in an address range that
//! no memory has, where each variable gets a stretch to itself. So exact bounds cost what loose ones do.

use super::sites::{describe_access, describe_bytes};
use super::{CheckKind, Checked, Subject};
use crate::ir::Space;
use crate::runtime::BlockMemory;
use crate::{Region, WARP_SIZE};

const FIRST_STRETCH: u64 = 0x7a5c << 48;
const STRETCH_BITS: u32 = 33;

/// What to add to a shared or local address to check it against an object, or without one against all shared ones.
pub fn stretch(object: Option<u32>) -> u64 {
    FIRST_STRETCH + (object.map_or(0, |object| u64::from(object) + 1) << STRETCH_BITS)
}

/// An address among the variables.
struct Inside {
    object: Option<usize>,
    /// The generic address of address 0.
    base: u64,
    is_real: bool,
}

impl Checked {
    fn classify(&self, memory: &BlockMemory, address: u64) -> Option<Inside> {
        let (number, shared) = (address.wrapping_sub(FIRST_STRETCH) >> STRETCH_BITS, memory.window(Space::Shared, 0));
        if number <= self.objects.len() as u64 {
            let base = address >> STRETCH_BITS << STRETCH_BITS;
            return Some(Inside { object: (number as usize).checked_sub(1), base, is_real: false });
        }
        shared.holds(address).then_some(Inside { object: None, base: shared.start, is_real: true })
    }

    /// Narrows the region that a run without checks has around a generic address. It need not hold the address.
    pub fn narrow(&self, memory: &BlockMemory, address: u64, loose: Region) -> Region {
        let launch = memory.launch;
        if let Some(Inside { object, base, .. }) = self.classify(memory, address) {
            let object =
                object.map(|index| &self.objects[index]).or_else(|| self.shared_object(launch, address - base));
            let range = object.map_or(0..0, |object| object.range(launch));
            return Region { start: base + range.start, end: base + range.end, writable: true };
        }
        match launch.watch.inspector.filter(|_| launch.host.region(address).is_some()) {
            Some(inspector) => inspector.allocation(address).map_or(Region::NOWHERE, |exact| Region {
                start: exact.start.max(loose.start),
                end: exact.end.min(loose.end),
                ..loose
            }),
            None => loose,
        }
    }

    /// Reports an access outside its region. True if it goes ahead, as it would in a run without checks.
    pub fn excuse(
        &self,
        memory: &BlockMemory,
        lane: usize,
        space: Space,
        address: u64,
        size: u32,
        write: bool,
    ) -> bool {
        let (launch, site, is_generic) = (memory.launch, self.site(memory.line), space == Space::Generic);
        let inside = self.classify(memory, address).filter(|_| is_generic);
        let is_check = inside.as_ref().is_some_and(|inside| !inside.is_real);
        let subject = || match &inside {
            Some(Inside { object: Some(index), base, .. }) => self.objects[*index].subject(launch, address - base),
            Some(Inside { base, .. }) => self.shared_subject(launch, address - base),
            None if is_generic => Subject::Global(address),
            None if space == Space::Shared => self.shared_subject(launch, address),
            None => Subject::None,
        };
        // The check before it has reported the access, or else its fault will.
        let overflows = space == Space::Local && launch.program.info().unbounded_stack;
        if is_check || !(site.has_object || overflows) {
            self.report(memory, lane, (CheckKind::Memory, "out-of-bounds access", [memory.line, 0]), || {
                let plain = || describe_bytes(if write { "write" } else { "read" }, size);
                let action = site.op.access().map_or_else(plain, |_| describe_access(site.op));
                (vec![self.event(memory, action, memory.line, memory.warp * WARP_SIZE + lane)], subject())
            });
        }
        is_check || is_generic && memory.loose_region(address).allows(address, size, write)
    }
}
