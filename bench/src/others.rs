//! The tables in which the OpenCL peers take no part.

use crate::figures::{Figures, Session, on_softwarp};
use crate::table::{Table, milliseconds, ratio};
use test_binaries::Nvcc;

pub fn native(session: &mut Session) {
    let program = Nvcc::new("bench/harness/native.cu").flags("-O3 -arch=compute_80 -Xcompiler -march=native").build();
    let names = session.selected_names(&program);
    if names.is_empty() {
        return;
    }
    let title = "Beside plain C++ on one thread, in µs. Copies and fills are of 64 MiB.";
    let table = Table::new(title, 16, &["Work", "Softwarp", "C++", "× C++"]);
    for name in &names {
        let figures = session.measure(on_softwarp(&program).arg(name));
        let [ours, native] = ["softwarp", "native"].map(|column| figures.get(name, column));
        table.row(name, &[ours, native, ratio(native, ours)]);
    }
}

pub fn start(session: &mut Session) {
    let [start, huge] =
        ["start", "huge"].map(|name| Nvcc::new(format!("bench/harness/{name}.cu")).flags("-O2").build());
    let table = Table::new("Starting up.", 42, &["Work", "Time (ms)", "Peak memory (MiB)"]);

    for (label, cache_disabled) in [("no cache", "1"), ("warm cache", "0")] {
        let mut command = on_softwarp(&start);
        command.env("CUDA_CACHE_DISABLE", cache_disabled).env("CUDA_CACHE_PATH", start.with_file_name("cache"));
        let mut best = Figures::default();
        (0..10).for_each(|_| best.add_lines(&session.measure(&mut command).to_string()));
        let cells = [milliseconds(best.get("process", "time")), best.get("start", "megabytes")];
        table.row(&format!("Vector add from start to exit, {label}"), &cells);
    }

    for size in ["1000", "10000", "30000", "100000"] {
        let figures = session.measure(on_softwarp(&huge).arg(size));
        let cells = [milliseconds(figures.get(size, "time")), figures.get(size, "megabytes")];
        table.row(&format!("Compile a kernel of {size} instructions"), &cells);
    }
}
