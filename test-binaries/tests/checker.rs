//! The checker on planted bugs and their correct twins.

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use test_binaries::{Engine, Nvcc, Outcome, Run, repository};

const FAILURE_STATUS: i32 = 66;

/// What the comments in `programs/bugs` ask for.
#[derive(Default)]
struct Planted {
    kind: String,
    words: String,
    lines: Vec<(PathBuf, usize)>,
}

fn planted() -> BTreeMap<String, Planted> {
    let mut bugs = BTreeMap::<String, Planted>::new();
    for entry in fs::read_dir(repository().join("test-binaries/programs/bugs")).unwrap() {
        let path = entry.unwrap().path();
        for (number, line) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            let Some((_, comment)) = line.split_once(" // ").filter(|(code, _)| !code.trim().is_empty()) else {
                continue;
            };
            let mut parts = comment.splitn(3, ": ");
            let bug = bugs.entry(parts.next().unwrap().into()).or_default();
            bug.lines.push((path.file_name().unwrap().into(), number));
            if let (Some(kind), Some(words)) = (parts.next(), parts.next()) {
                (bug.kind, bug.words) = (kind.into(), words.into());
            }
        }
    }
    bugs
}

fn build(flags: &str) -> PathBuf {
    Nvcc::program("bugs").flags("-g --extended-lambda -arch=compute_80").flags(flags).build()
}

/// Gives the outcome and the JSON report.
fn check(run: Run, kinds: &str) -> (Outcome, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let outcome = run.env("SOFTWARP_CHECK", kinds).env("SOFTWARP_REPORT", file.path()).outcome();
    let report = serde_json::from_reader(file).unwrap_or_else(|error| panic!("{error}\n{outcome}"));
    (outcome, report)
}

/// Whether some part of `value` is this place.
fn names(value: &Value, place: &(PathBuf, usize)) -> bool {
    let is_here =
        value["file"].as_str().is_some_and(|file| Path::new(file).ends_with(&place.0)) && value["line"] == place.1;
    let mut parts =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
    is_here || parts.any(|part| names(part, place))
}

/// With `alone`, only each bug's own kind of check is on.
fn bugs_are_found_and_twins_pass(flags: &str, engine: Engine, alone: bool) {
    let (program, bugs, mut failures) = (build(flags), planted(), Vec::new());
    assert!(bugs.len() >= 40);
    for (name, Planted { kind, words, lines }) in &bugs {
        let run = |suffix| {
            check(Run::new(&program, engine).arg(format!("{name}_{suffix}")), if alone { kind } else { "all" })
        };
        let (outcome, report) = run("bug");
        let fits = |finding: &Value| {
            finding["kind"] == **kind
                && finding["problem"].as_str().unwrap().contains(words)
                && lines.iter().all(|line| names(finding, line))
        };
        let status = if kind == "leak" || words.starts_with("refused") { 0 } else { FAILURE_STATUS };
        if outcome.code != Some(status) || !report["findings"].as_array().unwrap().iter().any(fits) {
            failures.push(format!("{name}: expected {kind}: {words} at {lines:?}\n{outcome}"));
        }
        let (outcome, _) = run("twin");
        if outcome.code != Some(0) || !outcome.stderr.is_empty() {
            failures.push(format!("{name}: its twin failed\n{outcome}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn with_line_information() {
    bugs_are_found_and_twins_pass("-lineinfo", Engine::Jit, false);
}

#[test]
fn one_kind_at_a_time() {
    bugs_are_found_and_twins_pass("-lineinfo", Engine::Avx2, true);
}

#[test]
fn on_the_interpreter() {
    bugs_are_found_and_twins_pass("-lineinfo", Engine::Interpreter, false);
}

#[test]
fn in_a_debug_build() {
    bugs_are_found_and_twins_pass("-G", Engine::Jit, false);
}

#[test]
fn races_are_found_in_any_order() {
    let program = build("-lineinfo");
    for (seed, (name, _)) in planted().iter().filter(|(_, bug)| bug.kind == "race").enumerate() {
        for (suffix, races) in [("bug", true), ("twin", false)] {
            let run = Run::new(&program, Engine::Jit)
                .arg(format!("{name}_{suffix}"))
                .env("SOFTWARP_SHUFFLE", seed.to_string());
            let (outcome, report) = check(run, "race");
            assert_eq!(report["errors"] != 0, races, "{outcome}");
        }
    }
}

#[test]
fn a_report_folds_repeats_and_describes_the_allocation() {
    let (outcome, report) = check(Run::new(&build("-lineinfo"), Engine::Jit).arg("use_after_free_bug"), "all");
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{outcome}") };
    assert_eq!([&finding["count"], &finding["memory"]["size"], &report["launches"]], [64, 256, 1], "{outcome}");
    let parts = [
        "softwarp: memory error: use after free\n  in kernel planted<",
        "write of 4 bytes by block (0,0,0), thread (0,0,0)\n    at ",
        "at offset 0 of the freed device allocation of 256 bytes\n    allocated in ",
        "use_after_free<true>, ",
        "freed in ",
        "  64 x memory error: use after free, at ",
    ];
    assert!(parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome}");
    assert!(outcome.stderr.ends_with("softwarp: found 1 error and 0 warnings in 1 kernel launch\n"), "{outcome}");
}

#[test]
fn a_deadlock_is_reported_without_the_checker() {
    let outcome = Run::new(&build("-lineinfo"), Engine::Jit).arg("barrier_against_syncwarp_bug").outcome();
    let lines = &planted()["barrier_against_syncwarp"].lines;
    let places = lines.iter().map(|(_, line)| format!("sync.h:{line} "));
    let groups = [
        "deadlock",
        "thread (0,0,0), 16 threads wait in a warp collective",
        "thread (16,0,0), 16 threads wait in a barrier",
    ];
    assert!(places.chain(groups.map(String::from)).all(|part| outcome.stderr.contains(&part)), "{outcome}");
}
