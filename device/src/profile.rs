//! A timeline of the device's work, in Chrome's trace format, and a table of kernels by time.

use crate::Id;
use crate::schedule::{Task, Work};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The track of compiles, which belong to no stream.
const COMPILER: Id = 0;

/// What some work was.
#[derive(Clone)]
pub struct Label {
    pub category: &'static str,
    /// Mangled, if it is a kernel's.
    pub name: String,
    pub details: Value,
}

struct Span {
    label: Label,
    stream: Id,
    start: Instant,
    time: Duration,
}

struct Profile {
    file: File,
    start: Instant,
    spans: Vec<Span>,
    /// When tasks began, by their addresses.
    running: FxHashMap<usize, Instant>,
}

static PROFILE: OnceLock<Mutex<Profile>> = OnceLock::new();

/// `%p` in the path stands for the process's id.
pub(crate) fn start(path: &Path) -> Result<(), String> {
    let own = path.to_str().map(|path| path.replace("%p", &std::process::id().to_string()));
    let file = File::create(own.as_ref().map_or(path, Path::new));
    let file = file.map_err(|error| format!("cannot write the profile to {path:?}: {error}"))?;
    PROFILE.get_or_init(|| {
        Mutex::new(Profile { file, start: Instant::now(), spans: Vec::new(), running: FxHashMap::default() })
    });
    Ok(())
}

/// Records work that is done on the spot.
#[inline]
pub(crate) fn record<T>(stream: Id, label: impl FnOnce() -> Label, work: impl FnOnce() -> T) -> T {
    let Some(profile) = PROFILE.get() else { return work() };
    let (start, result) = (Instant::now(), work());
    let span = Span { time: start.elapsed(), label: label(), stream, start };
    profile.lock().spans.push(span);
    result
}

/// `step` says which part of compiling it is.
pub(crate) fn record_compile<T>(kernel: &std::ffi::CStr, step: &str, work: impl FnOnce() -> T) -> T {
    let label =
        || Label { category: "compile", name: kernel.to_string_lossy().into(), details: json!({ "step": step }) };
    record(COMPILER, label, work)
}

/// Only the first call for a task counts.
#[inline]
pub(crate) fn task_runs(task: &Task) {
    if let Some(profile) = PROFILE.get() {
        profile.lock().running.entry(&raw const *task as usize).or_insert_with(Instant::now);
    }
}

#[inline]
pub(crate) fn task_ends(task: &Task) {
    let Some(mut profile) = PROFILE.get().map(Mutex::lock) else { return };
    let Some(start) = profile.running.remove(&(&raw const *task as usize)) else { return };
    let (time, label) = (
        start.elapsed(),
        match &task.work {
            Work::Kernel(launch) => {
                let shape = launch.shape();
                let details = json!({ "grid": shape.grid, "block": shape.block, "dynamic_shared_bytes": shape.dynamic_shared_bytes });
                Label { category: "kernel", name: launch.function.kernel.name.to_string_lossy().into(), details }
            }
            Work::Pieces(pieces) => pieces.label(),
            _ => return,
        },
    );
    profile.spans.push(Span { label, stream: task.place.stream, start, time });
}

impl Profile {
    fn write_timeline(&self) -> io::Result<()> {
        let (mut out, process) = (BufWriter::new(&self.file), std::process::id());
        let (mut tracks, mut names) = (FxHashMap::default(), FxHashMap::default());
        let event = json!({ "ph": "M", "name": "process_name", "pid": process, "args": { "name": "Softwarp" } });
        write!(out, "{{\"traceEvents\": [\n{event}")?;
        for Span { label, stream, start, time } in &self.spans {
            let count = tracks.len();
            let track = *tracks.entry(stream).or_insert(count + 1);
            if track > count {
                let name = if *stream == COMPILER { "compiler".into() } else { format!("stream {stream:#x}") };
                let event =
                    json!({ "ph": "M", "name": "thread_name", "pid": process, "tid": track, "args": { "name": name } });
                write!(out, ",\n{event}")?;
            }
            let name = names.entry(&label.name).or_insert_with(|| ptx_jit::demangle(&label.name, true));
            let [ts, dur] = [start.duration_since(self.start), *time].map(|time| time.as_nanos() as f64 / 1e3);
            let event = json!({
                "ph": "X", "cat": label.category, "name": name, "pid": process, "tid": track, "ts": ts, "dur": dur,
                "args": label.details,
            });
            write!(out, ",\n{event}")?;
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }

    fn table(&self) -> String {
        // Launches, the time that they took, and the time to compile.
        let mut kernels = FxHashMap::<&str, (u32, Duration, Duration)>::default();
        for Span { label, time, .. } in
            self.spans.iter().filter(|span| matches!(span.label.category, "kernel" | "compile"))
        {
            let (launches, running, compiling) = kernels.entry(&label.name).or_default();
            *launches += u32::from(label.category == "kernel");
            *if label.category == "kernel" { running } else { compiling } += *time;
        }
        let mut rows: Vec<_> = kernels.into_iter().filter(|(_, (launches, ..))| *launches > 0).collect();
        rows.sort_by_key(|&(name, (_, running, _))| (std::cmp::Reverse(running), name));
        let total: Duration = rows.iter().map(|(_, (_, running, _))| running).sum();
        let mut text =
            "softwarp: kernels by time\n   share    total ms  launches     mean ms  compile ms  kernel\n".to_string();
        for (name, (launches, running, compiling)) in rows {
            let [all, mean, compile] = [running, running / launches, compiling].map(|time| time.as_secs_f64() * 1e3);
            let (share, name) = (100.0 * running.div_duration_f64(total), ptx_jit::demangle(name, true));
            let _ = writeln!(text, "{share:7.1}% {all:11.3} {launches:9} {mean:11.3} {compile:11.3}  {name}");
        }
        text
    }
}

/// Writes the timeline and prints the table, as the process exits.
pub fn finish() {
    let Some(profile) = PROFILE.get().map(Mutex::lock) else { return };
    if let Err(error) = profile.write_timeline() {
        crate::report(&format!("cannot write the profile: {error}"));
    }
    let _ = io::stderr().write_all(profile.table().as_bytes());
}
