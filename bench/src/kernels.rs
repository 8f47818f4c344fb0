//! The tables that come from `harness/kernels.cu`, which runs on Softwarp and on its OpenCL peers.

use crate::Peers;
use crate::figures::{Figures, Session, on_softwarp};
use crate::table::{Table, geometric_mean, least, milliseconds, number, ratio};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use test_binaries::{Nvcc, toolchain_part};

/// An OpenCL runtime. Its figure is the better of its default and of one other setting.
struct Peer {
    part: &'static str,
    variable: &'static str,
    other_setting: &'static str,
}

const INTEL: Peer = Peer { part: "opencl-intel", variable: "CL_CONFIG_CPU_VECTORIZER_MODE", other_setting: "16" };
const POCL: Peer = Peer { part: "opencl-pocl", variable: "POCL_WORK_GROUP_METHOD", other_setting: "loops" };

const COMPUTE_BOUND: [&str; 5] = ["mandelbrot", "matmul_tiled", "nbody", "hash_32", "recurrence_f64"];

fn build(session: &Session) -> PathBuf {
    let nvcc = Nvcc::new("bench/harness/kernels.cu").flags("-O2");
    if session.options.peers == Peers::Skip {
        return nvcc.build();
    }
    let loader = toolchain_part(INTEL.part);
    let nvcc = nvcc.folder("-I", &loader.join("include")).folder("-Xlinker", &loader.join("lib/libOpenCL.so"));
    nvcc.flags("-DWITH_OPENCL -Xlinker -rpath").folder("-Xlinker", &loader.join("lib")).build()
}

impl Peer {
    fn measure(&self, session: &mut Session, program: &Path, kernel: &str) -> Figures {
        let (mut now, mut ever) = (Figures::default(), Figures::default());
        if session.options.peers == Peers::Skip {
            return now;
        }
        // Kept beside the program, so that a change to any kernel forgets it.
        let record = program.with_file_name(format!("{}-{kernel}.tsv", self.part));
        if let Ok(text) = fs::read_to_string(&record) {
            ever.add_lines(&text);
            if session.options.peers == Peers::Reuse {
                return ever;
            }
        }
        let vendors = toolchain_part(self.part).join("etc/OpenCL/vendors");
        for setting in [None, Some(self.other_setting)] {
            let mut command = Command::new(program);
            command.args(["opencl", kernel]).env("OCL_ICD_VENDORS", &vendors).env_remove(self.variable);
            command.env("POCL_CACHE_DIR", vendors.with_file_name("kernel-cache"));
            command.envs(setting.map(|value| (self.variable, value)));
            now.add_lines(&session.try_measure(&mut command).unwrap_or_default().to_string());
        }
        ever.add_lines(&now.to_string());
        fs::write(record, ever.to_string()).expect("the toolchain folder is writable");
        now
    }
}

/// One kernel's figures on Softwarp, Intel's runtime and PoCL.
struct Contest([Figures; 3]);

impl Contest {
    fn hold(session: &mut Session, program: &Path, kernel: &str) -> Self {
        let ours = session.measure(on_softwarp(program).args(["cuda", kernel]));
        Self([ours, INTEL.measure(session, program, kernel), POCL.measure(session, program, kernel)])
    }

    /// The three figures, then Softwarp's speed-up over Intel's runtime and over the faster peer.
    fn cells(&self, row: &str, column: &str) -> [Option<f64>; 5] {
        let [ours, intel, pocl] = self.0.each_ref().map(|figures| figures.get(row, column));
        [ours, intel, pocl, ratio(intel, ours), ratio(least([intel, pocl]), ours)]
    }
}

fn contest_table(title: &str, first_width: usize, subject: &str) -> Table {
    Table::new(title, first_width, &[subject, "Softwarp", "Intel", "PoCL", "× Intel", "× faster peer"])
}

pub fn kernels(session: &mut Session) {
    let program = build(session);
    let names = session.selected_names(&program);
    if names.is_empty() {
        return;
    }
    let table = contest_table("Best time of a launch and wait, in µs. Above 1, Softwarp is faster.", 24, "Kernel");
    let (mut rows, mut compiles) = (Vec::new(), Vec::new());
    for name in &names {
        let contest = Contest::hold(session, &program, name);
        for size in ["small", "large"] {
            let (label, cells) = (format!("{name}, {size}"), contest.cells(name, size));
            table.row(&label, &cells);
            rows.push((label, cells));
        }
        compiles.push(contest.cells(name, "compile"));
    }
    let means = |suffix| {
        let rows = || rows.iter().filter(|(label, _)| label.ends_with(suffix));
        std::array::from_fn::<_, 5, _>(|column| geometric_mean(rows().map(|(_, cells)| cells[column])))
    };
    table.row("Geometric mean, small", &means("small"));
    table.row("Geometric mean, large", &means("large"));
    table.row("Geometric mean", &means(""));

    let mut ratios: Vec<_> = rows.iter().filter_map(|(label, cells)| Some((cells[4]?, label))).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let worst: Vec<_> = ratios.iter().take(5).map(|(ratio, label)| format!("{label} {ratio:.2}")).collect();
    if !worst.is_empty() {
        println!("\nWorst against the faster peer: {}.", worst.join("; "));
    }
    let mean = |column: usize| geometric_mean(compiles.iter().map(|cells| cells[column]));
    let [ours, intel] = [0, 1].map(|column| number(milliseconds(mean(column))));
    println!("\nCold compile, geometric mean: Softwarp {ours} ms, Intel {intel} ms, ratio {}.", number(mean(3)));
}

pub fn launch(session: &mut Session) {
    let program = build(session);
    let contest = Contest::hold(session, &program, "empty");
    let table = contest_table("Launches of a tiny kernel.", 32, "Measure");
    for row in contest.0[0].rows().filter(|&row| row != "process") {
        table.row(row, &contest.cells(row, "time"));
    }
}

pub fn scaling(session: &mut Session) {
    let program = build(session);
    let headings = ["Kernel", "1 thread", "2 threads", "Speed-up"];
    let table = Table::new("Compute-bound kernels at their large size, in µs.", 16, &headings);
    for name in COMPUTE_BOUND.into_iter().filter(|name| session.options.selects(name)) {
        let [one, two] = ["1", "2"].map(|threads| {
            let mut command = on_softwarp(&program);
            session.measure(command.args(["cuda", name]).env("SOFTWARP_THREADS", threads)).get(name, "large")
        });
        table.row(name, &[one, two, ratio(one, two)]);
    }
}

pub fn checks(session: &mut Session) {
    let program = build(session);
    let headings = ["Kernel", "Plain (µs)", "× for memory", "× for all"];
    let (table, mut rows) =
        (Table::new("How many times longer a launch takes under the checker.", 24, &headings), Vec::new());
    for name in session.selected_names(&program) {
        // The harness frees nothing, and `leak` costs nothing before the exit.
        let figures = ["0", "memory", "memory,init,race,sync"]
            .map(|kinds| session.measure(on_softwarp(&program).args(["cuda", &name]).env("SOFTWARP_CHECK", kinds)));
        for size in ["small", "large"] {
            let [plain, memory, all] = figures.each_ref().map(|figures| figures.get(&name, size));
            rows.push([plain, ratio(memory, plain), ratio(all, plain)]);
            table.row(&format!("{name}, {size}"), &rows[rows.len() - 1]);
        }
    }
    table.row("Geometric mean", &[0, 1, 2].map(|column| geometric_mean(rows.iter().map(|cells| cells[column]))));
}
