//! Limits, signals and settings that a user's machine brings.

use std::path::{Path, PathBuf};
use test_binaries::{Engine, Nvcc, Run, dist};

fn everyday() -> PathBuf {
    Nvcc::program("runtime").flags("-DLINKED_RUNTIME=13000").build()
}

fn under(wrapper: &str, program: &Path) -> Run {
    let mut words = wrapper.split(' ');
    let run = Run::new(Path::new(words.next().unwrap()), Engine::Jit);
    words.fold(run, Run::arg).arg(program)
}

#[test]
fn a_limit_on_address_space_gives_a_smaller_device() {
    under("prlimit --as=536870912", &everyday()).env("SOFTWARP_THREADS", "2").outcome().assert_passes_silently();
    let info = under("prlimit --as=536870912", &dist().join("bin/softwarp")).arg("info").outcome();
    assert!(info.stdout.contains("128.00 MiB"), "{info}");
}

#[test]
fn workers_follow_the_allowed_cpus() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let first = allowed.trim().split([',', '-']).next().unwrap();
    let info = under(&format!("taskset --cpu-list {first}"), &dist().join("bin/softwarp")).arg("info").outcome();
    assert!(info.stdout.contains("Worker threads      1\n"), "{info}");
}

#[test]
fn an_interrupt_ends_a_long_kernel() {
    let outcome = Run::new(&Nvcc::program("endless").build(), Engine::Jit).outcome();
    assert!(outcome.code == Some(130) && outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn a_mistyped_variable_is_named() {
    let outcome = Run::new(&everyday(), Engine::Jit).arg("vector_add").env("SOFTWARP_THREAD", "1").outcome();
    assert!(outcome.code == Some(0) && outcome.stderr.starts_with("softwarp: SOFTWARP_THREAD is ignored"), "{outcome}");
    assert!(outcome.stderr.contains("SOFTWARP_THREADS"), "{outcome}");
}

#[test]
fn a_shell_takes_the_exports_and_the_completions() {
    let script = r#"unset LD_LIBRARY_PATH; eval "$("$1" env --devices 3)"; source <("$1" completions bash)
        "$2" vector_add && nvidia-smi -L | wc -l && complete -p softwarp"#;
    let run = Run::new(Path::new("bash"), Engine::Jit).arg("-c").arg(script).arg("bash").env("LD_PRELOAD", "");
    let outcome = run.arg(dist().join("bin/softwarp")).arg(everyday()).outcome();
    assert!(outcome.code == Some(0) && outcome.stdout.starts_with("3\ncomplete "), "{outcome}");
}

#[test]
fn the_log_holds_the_calls_that_exit_handlers_make() {
    let outcome = Run::new(&everyday(), Engine::Jit).arg("vector_add").env("SOFTWARP_LOG", "api=trace").outcome();
    let last = outcome.stderr.lines().last();
    assert!(
        outcome.code == Some(0) && last.is_some_and(|line| line.contains("cuDevicePrimaryCtxRelease")),
        "{outcome}"
    );
}
