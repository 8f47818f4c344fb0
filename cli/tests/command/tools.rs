//! The debugging options of `softwarp run`.

use crate::{outcome, softwarp};
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use test_binaries::Nvcc;

fn smooth(flags: &str) -> PathBuf {
    Nvcc::new("cli/tests/smooth.cu").flags(flags).build()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in\n{text}")).1);
}

/// Has the command start gdb, and types `commands` into it.
fn debug(flags: &str, options: &[&str], commands: &str) -> String {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, format!("set width 0\nset confirm off\n{}\n", commands.replace("; ", "\n"))).unwrap();
    let mut command = softwarp(&["run", "--debug"]);
    let (_, stdout, stderr) =
        outcome(command.args(options).arg("--").arg(smooth(flags)).stdin(script.reopen().unwrap()));
    stdout + &stderr
}

#[test]
fn gdb_steps_through_a_chosen_thread_and_shows_its_variables() {
    let commands = "break smooth.cu:18; run; condition 1 blockIdx.x == 1 && threadIdx.x == 6; continue; print threadIdx; \
        print index; print weights; print in[index]; next; next; next; print tile[7]; step; next; backtrace; print first; \
        print pair[1]; finish; next; print value; print launches; continue";
    let parts = [
        "Breakpoint 1, smooth (out=",
        "count=128",
        "smooth.cu:18\n",
        "$1 = {x = 6, y = 0, z = 0}",
        "$2 = 70",
        "$3 = {own = 0.75, next = 0.25}",
        "$4 = 70",
        "20\t    __syncthreads();",
        "21\t",
        "$5 = 71",
        "blend (pair=",
        "smooth.cu:11\n",
        "#0  blend (",
        "smooth.cu:12\n#1 ",
        "in smooth (",
        "smooth.cu:21\n",
        " = 52.5",
        " = 71",
        "22\t",
        " = 70.25",
        " = 41",
        "70.25\n",
        "exited normally",
    ];
    for engine in ["jit", "interpreter"] {
        let text = debug("-G", &["--engine", engine], commands);
        assert_in_order(&text, &parts);
        assert!(!text.contains("Value returned"), "{text}");
    }
}

#[test]
fn gdb_breaks_on_a_kernel_with_or_without_lines() {
    // The first stop is in the host function that launches it.
    let commands = "break smooth; run; continue; print gridDim; print ((float *)arg1)[3]; next";
    let start = ["hit Breakpoint 1", "smooth (arg0=", "arg2=128"];
    let values = ["$1 = {x = 2, y = 1, z = 1}", "$2 = 3"];
    assert_in_order(
        &debug("-lineinfo", &[], commands),
        &[&start[..], &["smooth.cu:17\n"], &values, &["18\t"]].concat(),
    );
    assert_in_order(&debug("", &[], commands), &[&start[..], &["ld.param"], &values, &["ld.param"]].concat());
}

#[test]
fn gdb_stops_at_the_line_of_a_fault() {
    let text = debug("-G", &[], "run fault; print index; print stray; continue");
    let parts =
        ["SIGTRAP", "smooth.cu:23\n", "$1 = 99", "$2 = (float *) 0x0", "exited with code 01", "thread (35,0,0)"];
    assert_in_order(&text, &parts);
}

#[test]
fn check_sums_up_for_all_processes_whatever_their_status() {
    let folder = tempfile::tempdir().unwrap();
    let check = |script| {
        let mut command = softwarp(&["run", "--check", "--report", "a \"report\".json", "--", "sh", "-c", script]);
        let (code, _, stderr) = outcome(command.arg(smooth("-lineinfo")).current_dir(&folder));
        let report = fs::read(folder.path().join("a \"report\".json")).unwrap();
        (code, stderr, serde_json::from_slice::<Value>(&report).unwrap())
    };
    let (code, stderr, report) = check("cd /; \"$0\"; \"$0\"");
    assert_eq!(
        (code, &*stderr, &report["errors"]),
        (Some(0), "softwarp: found nothing in 2 kernel launches\n", &0.into())
    );

    let (code, stderr, report) = check("\"$0\" fault; \"$0\" fault; true");
    let finding = &report["findings"][0];
    assert_eq!((code, &finding["count"], &finding["events"][0]["trace"][0]["line"]), (Some(66), &2.into(), &23.into()));
    assert_in_order(&stderr, &["softwarp: summary\n  2 x memory error: ", "smooth.cu:23\n", "softwarp: found 1 error"]);
    assert_eq!(check("\"$0\" fault; kill -TERM $$").0, Some(128 + libc::SIGTERM));
}

#[test]
fn bad_options_of_the_tools_stop_before_the_program_starts() {
    let cases: [(&[&str], _); 4] = [
        (&["--check=race,speed"], "a list of memory, init"),
        (&["--report", "report.json"], "needs --check"),
        (&["--check", "--report", "/no/such/folder/report.json"], "cannot write"),
        (&["--profile", "/no/such/folder/trace.json"], "cannot write"),
    ];
    for (options, reason) in cases {
        let (code, stdout, stderr) = outcome(softwarp(&["run"]).args(options).args(["--", "echo", "ran"]));
        assert!(code == Some(2) && stdout.is_empty() && stderr.contains(reason), "{stderr}");
    }
}

#[test]
fn shuffle_reorders_blocks_and_warps_reproducibly() {
    let program = Nvcc::new("cli/tests/tickets.cu").build();
    let order = |options: &[&str]| -> Vec<u32> {
        let (_, stdout, _) = outcome(softwarp(&["run", "--threads", "1"]).args(options).arg(&program));
        stdout.split_whitespace().map(|ticket| ticket.parse().unwrap()).collect()
    };
    assert_eq!(order(&[]), Vec::from_iter(0..32));
    let [first, again, other] = ["1", "1", "2"].map(|seed| order(&["--shuffle", seed]));
    assert!(first.len() == 32 && first == again && first != other, "{first:?} {again:?} {other:?}");
    assert!(!first.chunks(4).all(<[u32]>::is_sorted) && !first.chunks(4).is_sorted_by_key(|block| block.iter().min()));
}

#[test]
fn trace_decodes_the_calls_of_the_driver_and_the_runtime() {
    let (_, _, driver) = outcome(softwarp(&["run", "--trace"]).arg(smooth("")).arg("fault"));
    let parts = [
        "cuMemAlloc_v2(dptr=&0x",
        ", bytesize=512) = CUDA_SUCCESS\n",
        "<smooth(float*, float const*, int, Weights, float*)>",
        ", 128, 0x3e8000003f400000, 0x0)) = CUDA_SUCCESS\n",
        "ByteCount=512) = CUDA_ERROR_ILLEGAL_ADDRESS\n",
    ];
    assert_in_order(&driver, &parts);
    let (_, _, runtime) = outcome(softwarp(&["run", "--trace"]).arg(smooth("-cudart=none -l:libcudart.so.13")));
    let parts = ["cudaMalloc(devPtr=&0x", "count=512, kind=cudaMemcpyHostToDevice) = cudaSuccess\n", "gridDimX=2"];
    assert_in_order(&runtime, &parts);
}

#[test]
fn profile_gives_a_timeline_and_a_table() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (code, _, stderr) = outcome(softwarp(&["run", "--profile"]).arg(file.path()).arg(smooth("")));
    assert_eq!(code, Some(0));
    assert_in_order(&stderr, &["kernels by time", "100.0%", " 1 ", "smooth(float*"]);
    let timeline: Value = serde_json::from_reader(file).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let span = |category: &str, name: &str| {
        let found =
            events.iter().find(|event| event["cat"] == category && event["name"].as_str().unwrap().starts_with(name));
        let [start, time] =
            ["ts", "dur"].map(|field| found.unwrap_or_else(|| panic!("{timeline}"))[field].as_f64().unwrap());
        [start, start + time]
    };
    let spans =
        [("copy", "copy host to device"), ("compile", "smooth"), ("kernel", "smooth"), ("copy", "copy device to host")];
    assert!(spans.map(|(category, name)| span(category, name)).as_flattened().is_sorted(), "{timeline}");
}
