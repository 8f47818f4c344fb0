//! The benchmark's driver: it builds the programs in `harness/`, runs them and prints Markdown tables.

mod calls;
mod clients;
mod figures;
mod kernels;
mod libraries;
mod others;
mod table;

use clap::{Parser, ValueEnum};
use figures::Session;
use std::process::ExitCode;

/// Times Softwarp beside Intel's OpenCL CPU runtime and PoCL. Every result is checked.
#[derive(Parser)]
#[command(name = "scripts/bench", args_override_self = true)]
struct Options {
    /// Run only the kernels and rows whose names contain one of these
    names: Vec<String>,
    /// The tables to make [default: all but checks and clients, or with names the kernels and native rows]
    #[arg(long, short, value_delimiter = ',')]
    tables: Vec<Section>,
    #[arg(long, short, default_value = "run")]
    peers: Peers,
    /// Start each program this many times, and keep its best figures
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Kernels at two sizes and their cold compile times, beside the peers
    Kernels,
    /// Launch latency and idle CPU, beside the peers
    Launch,
    /// Copies, fills, half types, mma and CUB, beside plain C++
    Native,
    /// cuBLAS beside OpenBLAS, and cuFFT beside FFTW
    Libraries,
    /// Allocations, small copies, events and graph launches
    Calls,
    /// One thread against two
    Scaling,
    /// A small program from start to exit, and the compile time of huge kernels
    Start,
    /// Kernels under `--check=memory` and under all checks, beside the plain run
    Checks,
    /// llama.cpp and Python packages, beside their own code for CPUs
    Clients,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peers {
    /// Time them in this run
    Run,
    /// Take their best figures from earlier runs, and time what is missing
    Reuse,
    Skip,
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|part| name.contains(part))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let sections = match (&options.tables[..], &options.names[..]) {
        ([], []) => Section::value_variants()
            .strip_suffix(&[Section::Checks, Section::Clients])
            .expect("the slow ones are last"),
        ([], _) => &[Section::Kernels, Section::Native],
        (chosen, _) => chosen,
    };
    let mut session = Session::new(&options);
    for section in sections {
        match section {
            Section::Kernels => kernels::kernels(&mut session),
            Section::Launch => kernels::launch(&mut session),
            Section::Native => others::native(&mut session),
            Section::Libraries => libraries::libraries(&mut session),
            Section::Calls => calls::calls(&mut session),
            Section::Scaling => kernels::scaling(&mut session),
            Section::Checks => kernels::checks(&mut session),
            Section::Clients => clients::clients(&mut session),
            Section::Start => others::start(&mut session),
        }
    }
    session.finish()
}
