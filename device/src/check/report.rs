//! The checker's reports, as text and as JSON.

use ptx_jit::{CheckKind, Event, Location};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::path::Path;

/// The exit status of a program that would have succeeded, if the checker has found errors.
pub const FAILURE_STATUS: u8 = 66;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: String,
    pub offset: usize,
}

/// The allocation or variable that a report is about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub what: String,
    pub size: u64,
    /// Of the access, from the start.
    pub offset: Option<i64>,
    pub address: Option<u64>,
    pub allocated_at: Vec<HostFrame>,
    pub freed_at: Vec<HostFrame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub kind: CheckKind,
    pub problem: String,
    /// It does not fail the run.
    pub is_warning: bool,
    pub kernel: Option<String>,
    pub events: Vec<Event>,
    /// Where host code did it.
    pub host: Vec<HostFrame>,
    pub memory: Option<Note>,
    pub count: u64,
}

/// What one or more processes have found.
#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    pub reports: Vec<Report>,
    pub launches: u64,
}

fn counted(count: u64, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

pub(crate) fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// The text in one write, so that no other output comes between. The program's names cannot steer a terminal.
fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.replace(|c: char| c.is_control() && c != '\n', " ").as_bytes());
}

impl fmt::Display for HostFrame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.function.iter().try_for_each(|function| write!(out, "{function}, "))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{file}:{line}"),
            _ => write!(out, "{}+{:#x}", self.module, self.offset),
        }
    }
}

fn write_trace(out: &mut fmt::Formatter, first: &str, trace: &[impl fmt::Display]) -> fmt::Result {
    let words = [first].into_iter().chain(std::iter::repeat("  from"));
    words
        .zip(trace)
        .try_for_each(|(words, frame)| writeln!(out, "    {words} {}", frame.to_string().replace('\n', " ")))
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let whole = format!("the {} of {}", self.what, counted(self.size, "byte"));
        match (self.offset, self.address) {
            (None, Some(address)) => writeln!(out, "  the address {address:#x} is in {}", self.what),
            (None, None) => writeln!(out, "  {whole}"),
            (Some(offset @ ..0), _) => writeln!(out, "  {} before {whole}", counted(offset.unsigned_abs(), "byte")),
            (Some(offset), _) => writeln!(out, "  at offset {offset} of {whole}"),
        }?;
        write_trace(out, "allocated in", &self.allocated_at)?;
        write_trace(out, "freed in", &self.freed_at)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "softwarp: {}", self.heading())?;
        self.kernel.iter().try_for_each(|kernel| writeln!(out, "  in kernel {kernel}"))?;
        for Event { action, block, thread, trace } in &self.events {
            writeln!(out, "  {action} by block {}, thread {}", triple(*block), triple(*thread))?;
            write_trace(out, "at", trace)?;
        }
        write_trace(out, "in", &self.host)?;
        self.memory.iter().try_for_each(|memory| memory.fmt(out))
    }
}

impl Report {
    pub(crate) fn new(kind: CheckKind, problem: impl Into<String>) -> Self {
        Self {
            kind,
            problem: problem.into(),
            is_warning: kind == CheckKind::Leak,
            kernel: None,
            events: Vec::new(),
            host: Vec::new(),
            memory: None,
            count: 0,
        }
    }

    fn heading(&self) -> String {
        format!("{} {}: {}", self.kind.name(), if self.is_warning { "warning" } else { "error" }, self.problem)
    }

    pub(crate) fn print(&self) {
        print(&self.to_string());
    }

    /// Whether the other is the same problem at the same places, though perhaps with its events in another order.
    pub(crate) fn is_repeated_by(&self, other: &Self) -> bool {
        let within = |some: &Self, all: &Self| {
            some.events.iter().all(|one| all.events.iter().any(|each| each.trace == one.trace))
        };
        let origins = [self, other].map(|each| each.memory.as_ref().map(|memory| (&memory.what, &memory.allocated_at)));
        (self.kind, &self.problem, &self.kernel, &self.host) == (other.kind, &other.problem, &other.kernel, &other.host)
            && within(self, other)
            && within(other, self)
            && (self.kind != CheckKind::Leak || origins[0] == origins[1])
    }

    /// What tells it from others: the outermost places in a kernel, or else the innermost on the host.
    fn place(&self) -> Option<String> {
        let host = self.host.first().or(self.memory.as_ref().and_then(|memory| memory.allocated_at.first()));
        let places = self.events.iter().filter_map(|event| event.trace.last()).map(Location::to_string);
        let in_kernel = places.reduce(|all, next| format!("{all} and {next}"));
        in_kernel.or_else(|| host.map(HostFrame::to_string))
    }
}

impl Journal {
    /// As one line, in one write.
    pub(crate) fn append_to(&self, path: &Path) {
        let line = serde_json::to_string(self).map_err(std::io::Error::other).map(|json| json + "\n");
        let file = std::fs::File::options().append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(line?.as_bytes())) {
            crate::report(&format!("cannot pass findings to softwarp run through {path:?}: {error}"));
        }
    }

    /// Folds all that was appended to a file. A line that a dying process left unfinished is skipped.
    pub fn from_lines(lines: &str) -> Self {
        let mut whole = Self::default();
        for part in lines.lines().filter_map(|line| serde_json::from_str::<Self>(line).ok()) {
            whole.launches += part.launches;
            for report in part.reports {
                match whole.reports.iter_mut().find(|earlier| earlier.is_repeated_by(&report)) {
                    Some(earlier) => earlier.count += report.count,
                    None => whole.reports.push(report),
                }
            }
        }
        whole.reports.iter_mut().for_each(|report| report.count = report.count.max(1));
        whole
    }

    /// Prints the summary, `even_if_clean` or not, and writes the JSON. True if the run has failed.
    pub fn conclude(&self, json: Option<&Path>, even_if_clean: bool) -> bool {
        let errors = self.reports.iter().filter(|report| !report.is_warning).count() as u64;
        let (warnings, launches) = (self.reports.len() as u64 - errors, counted(self.launches, "kernel launch"));
        let object = serde_json::json!({ "errors": errors, "warnings": warnings, "launches": self.launches, "findings": self.reports });
        let failure = json.and_then(|path| Some((path, std::fs::write(path, format!("{object:#}\n")).err()?)));
        failure
            .iter()
            .for_each(|(path, error)| crate::report(&format!("cannot write the report to {path:?}: {error}")));

        let mut text = String::new();
        for report in &self.reports {
            let place = report.place().map_or(String::new(), |place| format!(", at {}", place.replace('\n', " ")));
            let _ = writeln!(text, "  {} x {}{place}", report.count, report.heading());
        }
        if !self.reports.is_empty() {
            let (errors, warnings) = (counted(errors, "error"), counted(warnings, "warning"));
            print(&format!("softwarp: summary\n{text}softwarp: found {errors} and {warnings} in {launches}\n"));
        } else if even_if_clean {
            print(&format!("softwarp: found nothing in {launches}\n"));
        }
        errors != 0 || failure.is_some()
    }
}
