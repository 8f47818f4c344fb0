//! The checker's side in the device: what it knows of allocations, and its reports. See `docs/debugging.md`.

mod allocations;
mod host_access;
mod host_trace;
pub mod report;

pub(crate) use host_access::OpenMemory;

use crate::Machine;
use crate::memory::{Allocation, Kind, Owner};
use crate::settings::Settings;
use allocations::{Allocations, Record};
use host_trace::HostTrace;
use parking_lot::Mutex;
use ptx_jit::{CheckKind, Event, Finding, Region, Subject, Written, demangle};
use report::{Journal, Note, Report};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Tracking what is written fills an allocation, which would make a larger one take up memory that it may never use.
const LARGEST_TRACKED_BYTES: u64 = 1 << 30;

static CHECKER: OnceLock<Checker> = OnceLock::new();

pub struct Checker {
    settings: Settings,
    allocations: Mutex<Allocations>,
    /// Each with how often it has happened.
    reports: Mutex<Vec<(Report, Arc<AtomicU64>)>>,
    pub(crate) launches: AtomicU64,
}

/// `None` unless checks are on.
#[inline]
pub fn checker() -> Option<&'static Checker> {
    CHECKER.get()
}

/// The checker, if it makes checks of this kind.
#[inline]
pub(crate) fn checking(kind: CheckKind) -> Option<&'static Checker> {
    checker().filter(|checker| checker.settings.checks.contains(&kind))
}

pub(crate) fn start(settings: &Settings) {
    if !settings.checks.is_empty() {
        let (allocations, reports, launches) = Default::default();
        CHECKER.get_or_init(|| Checker { settings: settings.clone(), allocations, reports, launches });
    }
    if checking(CheckKind::Memory).is_some() {
        host_access::start();
    }
}

/// The bytes to leave free after an allocation, so that an overrun, or a pointer to its end, lands in no other.
pub(crate) fn gap(size: u64) -> u64 {
    checking(CheckKind::Memory)
        .or(checking(CheckKind::Race))
        .map_or(0, |_| size.saturating_mul(4).clamp(4 << 10, 16 << 20))
}

/// The same on the device heap, which is small.
pub(crate) fn heap_gap() -> u64 {
    checking(CheckKind::Memory).map_or(0, |_| 16)
}

#[cold]
pub(crate) fn note_refused_transfer(span: &Range<u64>) {
    let problems = ["refused copy or fill, out of bounds", "refused copy or fill of freed memory"];
    checking(CheckKind::Memory)
        .inspect(|checker| checker.note_refusal(problems, span.start, span.end - span.start - 1));
}

#[cold]
pub(crate) fn note_refused_free(address: u64) {
    let problems = ["refused free", "refused double free"];
    checking(CheckKind::Memory).inspect(|checker| checker.note_refusal(problems, address, 0));
}

impl Checker {
    /// # Safety
    /// The range is new memory of a zone, and is open.
    unsafe fn track(&self, range: &Range<u64>, is_managed: bool) -> Option<Arc<Written>> {
        checking(CheckKind::Init)?;
        if range.end - range.start > LARGEST_TRACKED_BYTES {
            crate::report("allocations above 1 GiB are not checked for uninitialized reads");
            return None;
        }
        // SAFETY: the caller's promise; a zone's memory is aligned, and stays mapped for good.
        Some(Arc::new(unsafe { Written::new(range.clone(), is_managed) }))
    }

    /// # Safety
    /// As for [`Self::track`].
    pub(crate) unsafe fn note_allocation(&self, allocation: &Allocation) {
        let (range, is_programs) = (allocation.range(), matches!(allocation.owner, Owner::Program(_) | Owner::Pool(_)));
        let what = match allocation.kind {
            _ if !is_programs => "module variable or other buffer",
            Kind::Device => "device allocation",
            Kind::Managed => "managed allocation",
            _ => "pinned allocation",
        };
        if allocation.kind == Kind::Device {
            host_access::cover(allocation.device, &range);
        }
        let is_tracked = is_programs && matches!(allocation.kind, Kind::Device | Kind::Managed);
        // SAFETY: the caller's promise.
        let written = is_tracked.then(|| unsafe { self.track(&range, allocation.kind == Kind::Managed) }).flatten();
        let made = if is_programs { HostTrace::capture() } else { HostTrace::default() };
        self.allocations.lock().add(Record { range, what, can_leak: is_programs, made, freed: None, written });
    }

    /// Gives the allocations whose addresses may now be used again.
    pub(crate) fn note_free(&self, allocation: Arc<Allocation>) -> Vec<Arc<Allocation>> {
        let (trace, allocations) = (HostTrace::capture(), &mut *self.allocations.lock());
        allocations.remove(allocation.range(), Some(trace));
        if checking(CheckKind::Memory).is_some() { allocations.quarantine(allocation) } else { vec![allocation] }
    }

    /// The device heap is known by its blocks, and not as a whole.
    pub(crate) fn note_heap(&self, range: Range<u64>) {
        self.allocations.lock().remove(range, None);
    }

    /// # Safety
    /// As for [`Self::track`].
    pub(crate) unsafe fn note_heap_block(&self, range: Range<u64>) {
        // SAFETY: the caller's promise.
        let (written, made) = (unsafe { self.track(&range, false) }, HostTrace::default());
        let record = Record { range, what: "block of the device heap", can_leak: true, made, freed: None, written };
        self.allocations.lock().add(record);
    }

    pub(crate) fn note_heap_free(&self, address: u64) {
        self.allocations.lock().remove(address..address + 1, Some(HostTrace::default()));
    }

    /// A fill, or a copy from `source`. What is copied from unwritten memory stays unwritten.
    pub(crate) fn note_write(&self, address: u64, length: u64, source: Option<u64>) {
        use ptx_jit::Inspector;
        let Some(written) = self.written(address) else { return };
        let source = source.and_then(|from| Some((self.written(from)?, from..from + length)));
        match source.filter(|(source, bytes)| !source.is_managed && !source.is_marked(bytes.clone())) {
            Some((source, bytes)) => written.copy_marks(address, &source, bytes),
            None => written.mark(address..address + length),
        }
    }

    /// Gives the counter of the report, or of an earlier one about the same. Only a new one is `printed`.
    fn add(&self, report: Report, printed: bool) -> Arc<AtomicU64> {
        let mut reports = self.reports.lock();
        if let Some((_, counter)) = reports.iter().find(|(earlier, _)| earlier.is_repeated_by(&report)) {
            return counter.clone();
        }
        if printed {
            report.print();
        }
        // The process may never get to its exit.
        self.settings
            .journal
            .iter()
            .for_each(|path| Journal { reports: vec![report.clone()], launches: 0 }.append_to(path));
        reports.push((report, Arc::default()));
        reports[reports.len() - 1].1.clone()
    }

    /// For a fault that no check has reported. Its line is printed in any run.
    pub(crate) fn note_fault(&self, kind: CheckKind, problem: String, kernel: &str, events: Vec<Event>) {
        let report = Report { kernel: Some(kernel.into()), events, ..Report::new(kind, problem) };
        self.add(report, false).fetch_add(1, Relaxed);
    }

    /// For a call that has failed, which is a warning since the program may handle that. `problems` are for a live allocation and
    /// for a freed one, and `offset` leads from `address` to the byte at fault.
    fn note_refusal(&self, problems: [&str; 2], address: u64, offset: u64) {
        let record = self.allocations.lock().nearest(address).filter(|record| record.range.contains(&address)).cloned();
        if let Some(record) = record {
            let (problem, host) = (problems[usize::from(record.freed.is_some())], HostTrace::capture().frames());
            let memory = Some(record.describe(Some(address + if record.freed.is_some() { 0 } else { offset })));
            self.add(Report { memory, host, is_warning: true, ..Report::new(CheckKind::Memory, problem) }, true)
                .fetch_add(1, Relaxed);
        }
    }

    fn note_host_access(&self, address: u64, trace: &HostTrace) {
        let memory = self.allocations.lock().nearest(address).map(|record| record.describe(Some(address)));
        let report = Report::new(CheckKind::Memory, "host code dereferences a device pointer");
        self.add(Report { memory, host: trace.frames(), ..report }, true).fetch_add(1, Relaxed);
    }

    /// Reports leaks and sums up, as the process exits. True if it should fail.
    pub fn finish(&self) -> bool {
        let leaks = checking(CheckKind::Leak).map(|_| self.allocations.lock().leaks());
        for (memory, count) in leaks.into_iter().flatten() {
            let report =
                Report { memory: Some(memory), ..Report::new(CheckKind::Leak, "memory is still allocated at exit") };
            self.add(report, true).fetch_add(count, Relaxed);
        }
        let counted =
            |(report, count): &(Report, Arc<AtomicU64>)| Report { count: count.load(Relaxed), ..report.clone() };
        let journal = Journal {
            reports: self.reports.lock().iter().map(counted).collect(),
            launches: self.launches.load(Relaxed),
        };
        match &self.settings.journal {
            Some(path) => journal.append_to(path),
            None => return journal.conclude(self.settings.report.as_deref(), false),
        }
        false
    }
}

impl ptx_jit::Inspector for Checker {
    fn allocation(&self, address: u64) -> Option<Region> {
        let is_outside_zones = |found: &Arc<Allocation>| {
            matches!(found.owner, Owner::Mapping(_) | Owner::Import(..)) || matches!(found.kind, Kind::Registered(_))
        };
        let own = self.allocations.lock().live(address).map(|record| record.range.clone());
        let range =
            own.or_else(|| Some(Machine::get().ok()?.memory.find(address).filter(is_outside_zones)?.range()))?;
        Some(Region { start: range.start, end: range.end, writable: true })
    }

    fn origin(&self, address: u64) -> Option<u64> {
        self.allocations.lock().live(address).map(|record| record.range.start)
    }

    fn written(&self, address: u64) -> Option<Arc<Written>> {
        self.allocations.lock().live(address)?.written.clone()
    }

    fn report(&self, Finding { kind, mut problem, kernel, events, subject }: Finding) -> Arc<AtomicU64> {
        let memory = match subject {
            Subject::None => None,
            Subject::Variable { space, name, size, offset } => {
                // A variable inside a function is named after that.
                let name = demangle(&name, true);
                let what = match name.rsplit_once(")::").map_or(name.as_str(), |(_, own)| own) {
                    "" => format!("{space} variable"),
                    name => format!("{space} variable `{name}`"),
                };
                Some(Note { what, size: size.into(), offset: Some(offset), ..Note::default() })
            }
            Subject::Global(address) => {
                let nearest = self.allocations.lock().nearest(address).cloned();
                problem = match &nearest {
                    _ if kind != CheckKind::Memory => problem,
                    Some(record) if record.freed.is_some() && record.range.contains(&address) => "use after free",
                    Some(_) => problem,
                    None => "access to an address that is no device memory",
                };
                let unknown = Note { what: "no allocation".into(), address: Some(address), ..Note::default() };
                Some(nearest.map_or(unknown, |record| record.describe(Some(address))))
            }
        };
        self.add(Report { kernel: Some(demangle(&kernel, true)), events, memory, ..Report::new(kind, problem) }, true)
    }
}
