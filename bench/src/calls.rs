//! The API's hot calls.

use crate::figures::{Session, on_softwarp};
use crate::table::Table;
use test_binaries::{Nvcc, Toolkit};

pub fn calls(session: &mut Session) {
    let nvcc = Nvcc::new("bench/harness/calls.cu").flags("-O2");
    let shared =
        nvcc.clone().flags("-cudart=none").folder("-Xlinker", &Toolkit::Cuda13.folders().1.join("libcudart.so.13"));
    let [theirs, ours] = [nvcc, shared].map(|nvcc| session.measure(&mut on_softwarp(&nvcc.build())));
    let title = "Calls in ns, through NVIDIA's static runtime and ours, and again with 100,000 live allocations.";
    let table = Table::new(title, 37, &["Call", "Static", "Static, 100,000", "Ours", "Ours, 100,000"]);
    let mut rows: Vec<_> = ours.rows().filter(|&row| row != "process").collect();
    rows.dedup();
    for row in rows {
        table.row(row, &[theirs.get(row, "few"), theirs.get(row, "many"), ours.get(row, "few"), ours.get(row, "many")]);
    }
}
