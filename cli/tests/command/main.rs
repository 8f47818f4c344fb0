//! The `softwarp` command, as it is installed.

mod tools;

use serde_json::{Value, json};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use test_binaries::{Nvcc, dist};

fn softwarp(arguments: &[&str]) -> Command {
    let mut command = Command::new(dist().join("bin/softwarp"));
    command.args(arguments).env_remove("LD_LIBRARY_PATH");
    command
}

/// The exit code, stdout and stderr.
fn outcome(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn build(flags: &str) -> PathBuf {
    Nvcc::new("cli/tests/launch.cu").flags(flags).build()
}

fn report(file: &Path) -> (Option<i32>, Value) {
    let (code, stdout, _) = outcome(softwarp(&["inspect", "--json", "--compile"]).arg(file));
    (code, serde_json::from_str(&stdout).unwrap())
}

#[test]
fn inspect_finds_the_one_kernel_of_every_kind_of_build() {
    let builds =
        [("", "ELF"), ("-rdc=true", "ELF"), ("-ptx", "PTX"), ("-fatbin", "fatbin"), ("-cubin -lineinfo", "cubin")];
    for (flags, format) in builds {
        let (code, report) = report(&build(flags));
        assert_eq!((code, &report["runs"], &report["format"]), (Some(0), &json!(true), &json!(format)), "{report}");
        let [module] = &report["modules"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(module["kernels"][0]["demangled"], "answer(int*)");
        assert!(module["kernels"][0]["compile_ms"].is_number());
    }
}

#[test]
fn inspect_explains_machine_code_and_lists_libraries() {
    let program = build("-gencode arch=compute_80,code=sm_80 -cudart=none -l:libcudart.so.13");
    let (code, text, _) = outcome(softwarp(&["inspect"]).arg(program));
    assert_eq!(code, Some(1));
    for part in
        ["needs libcudart.so.13: ", "module 1: sm_80\n", "has no PTX; rebuild it", "answer(int*)", "1 of 1 kernel "]
    {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn inspect_names_the_instruction_that_stops_a_kernel() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("déjà \"vu\".ptx");
    let text = "\u{feff}.version 8.0\r\n.target sm_90a\r\n.entry good() { ret; }\r\n.entry bad() {\r\n wgmma.fence.sync.aligned;\r\n}";
    fs::write(&file, text).unwrap();
    let (code, report) = report(&file);
    let kernels = &report["modules"][0]["kernels"];
    assert_eq!((code, &report["file"], &kernels[0]["problem"]), (Some(1), &json!(file), &Value::Null));
    assert!(
        kernels[1]["problem"].as_str().unwrap().starts_with("PTX line 5, `wgmma.fence.sync.aligned`: "),
        "{report}"
    );

    fs::write(&file, "not device code").unwrap();
    for file in [file, folder.path().join("missing")] {
        let (code, stdout, stderr) = outcome(softwarp(&["inspect"]).arg(file));
        assert!(code == Some(2) && stdout.is_empty() && stderr.starts_with("softwarp: "), "{stderr}");
    }
}

#[test]
fn run_beats_a_bundled_library_from_any_folder() {
    // The program's RPATH leads to a driver that is no library at all.
    let folder = tempfile::Builder::new().prefix("a b:c").tempdir().unwrap();
    let program = build("-Xlinker --disable-new-dtags,-rpath,.");
    fs::write(folder.path().join("libcuda.so.1"), "").unwrap();
    let mut plain = Command::new(&program);
    assert_eq!(outcome(plain.current_dir(&folder).env("LD_LIBRARY_PATH", dist().join("lib"))).0, Some(1));

    fs::create_dir(folder.path().join("bin")).unwrap();
    fs::copy(dist().join("bin/softwarp"), folder.path().join("bin/softwarp")).unwrap();
    std::os::unix::fs::symlink(dist().join("lib"), folder.path().join("lib")).unwrap();
    for installation in [dist(), folder.path()] {
        let mut command = Command::new(installation.join("bin/softwarp"));
        command.args(["run", "--devices", "3", "--"]).arg(&program).current_dir(&folder).env("SOFTWARP_DEVICES", "2");
        assert_eq!(outcome(&mut command), (Some(0), "42 on 3\n".into(), String::new()));
    }
}

#[test]
fn run_passes_on_arguments_status_and_signals() {
    let mut echo = softwarp(&["run", "sh", "-c", "printf '%s|' \"$@\"; exit 7", "sh", "--threads", "$HOME; x", ""]);
    assert_eq!(outcome(&mut echo), (Some(7), "--threads|$HOME; x||".into(), String::new()));
    assert_eq!(softwarp(&["run", "--", "sh", "-c", "kill -TERM $$"]).status().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(outcome(&mut softwarp(&["run", "/no/such/program"])).0, Some(127));
}

#[test]
fn a_cubin_built_under_run_holds_its_ptx() {
    let cubin = tempfile::NamedTempFile::new().unwrap();
    let mut build = softwarp(&["run"]);
    build.arg(test_binaries::toolchain_part("cuda-13.0").join("nvidia/cu13/bin/nvcc"));
    build.args(["-cubin", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launch.cu"), "-o"]).arg(cubin.path());
    assert_eq!(outcome(&mut build).0, Some(0));
    let (code, text, _) = outcome(softwarp(&["inspect"]).arg(cubin.path()));
    assert!(code == Some(0) && text.contains("answer(int*)"), "{text}");
}

#[test]
fn options_are_checked_before_anything_runs() {
    let (code, stdout, stderr) = outcome(&mut softwarp(&["run", "--threads", "many", "echo", "ran"]));
    assert!(code == Some(2) && stdout.is_empty() && stderr.starts_with("softwarp: SOFTWARP_THREADS"), "{stderr}");
    let (code, text, _) = outcome(softwarp(&["info", "--arch", "8.6"]).env("SOFTWARP_MEMORY", "2G"));
    assert!(
        code == Some(0) && ["8.6\n", "2.00 GiB\n", "libcuda.so.1"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}
