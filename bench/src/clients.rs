//! The table of other projects' programs, each beside the way that it has of running on a CPU.

use crate::Peers;
use crate::figures::{Figures, Session};
use crate::table::{Table, ratio};
use std::path::PathBuf;
use std::process::Command;
use test_binaries::{dist, repository, toolchain_part};

const WORKLOADS: &str = "bench/clients/workloads.py";
/// The two sides sum in different orders, and XGBoost's even cut their bins differently.
const TOLERANCE: f64 = 0.02;

/// Installs a row's client, and gives the folder that holds its Python.
fn environment(row: &str) -> PathBuf {
    match row.split('_').next() {
        Some("llama") => ["llama-cuda", "smollm", "llama-cpu"].map(toolchain_part)[2].join("bin"),
        Some(part @ ("pytorch" | "pycuda")) => toolchain_part(part).join("bin"),
        _ => toolchain_part("python-clients").join("bin"),
    }
}

fn measure(session: &mut Session, row: &str) -> [Figures; 2] {
    let (folder, path) = (environment(row), std::env::var_os("PATH").unwrap_or_default());
    let path = [folder.clone().into_os_string(), path].join(":".as_ref());
    let (mut ours, mut peer) = (Command::new(dist().join("bin/softwarp")), Command::new(folder.join("python")));
    ours.args(["run", "--", "python", WORKLOADS, row, "cuda"]).env("CUDA_CACHE_DISABLE", "1").env("PATH", &path);
    peer.args([WORKLOADS, row, "peer"]).env("PATH", &path);
    if session.options.peers == Peers::Skip {
        return [session.measure(&mut ours), Figures::default()];
    }
    if row.starts_with("openmm") {
        let intel = toolchain_part("opencl-intel");
        peer.env("OCL_ICD_VENDORS", intel.join("etc/OpenCL/vendors")).env("LD_LIBRARY_PATH", intel.join("lib"));
    }
    [session.measure(&mut ours), session.try_measure(&mut peer).unwrap_or_default()]
}

pub fn clients(session: &mut Session) {
    let list = Command::new("python3").arg(repository().join(WORKLOADS)).output().expect("Python runs").stdout;
    let title = "Clients on the device, beside their own code for CPUs, in ms.";
    let table = Table::new(title, 26, &["Work", "Import", "First call", "Peer's first", "Steady", "Peer", "× peer"]);
    for row in String::from_utf8_lossy(&list).lines().filter(|row| session.options.selects(row)) {
        let figures = measure(session, row);
        let both = |column| figures.each_ref().map(|side| side.get(row, column).map(|seconds| seconds * 1000.0));
        let ([import, _], [first, peer_first], [ours, peer]) = (both("import"), both("first"), both("steady"));
        table.row(row, &[import, first, peer_first, ours, peer, ratio(peer, ours)]);
        if let [Some(ours), Some(peer)] = both("result") {
            assert!((ours / peer - 1.0).abs() < TOLERANCE, "{row} gives {ours} on the device and {peer} on the CPU");
        }
    }
}
