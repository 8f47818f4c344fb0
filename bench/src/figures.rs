//! Runs the benchmark's programs and collects the figures that they print.

use crate::Options;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use test_binaries::{dist, repository};

/// The least value seen for each row and column. As text, each is a line `row<TAB>column<TAB>value`.
#[derive(Default)]
pub struct Figures(BTreeMap<(String, String), f64>);

impl Figures {
    pub fn add(&mut self, row: &str, column: &str, value: f64) {
        self.0.entry((row.into(), column.into())).and_modify(|least| *least = least.min(value)).or_insert(value);
    }

    pub fn add_lines(&mut self, text: &str) {
        for line in text.lines() {
            if let [row, column, value] = line.split('\t').collect::<Vec<_>>()[..]
                && let Ok(value) = value.parse()
            {
                self.add(row, column, value);
            }
        }
    }

    pub fn get(&self, row: &str, column: &str) -> Option<f64> {
        self.0.get(&(row.into(), column.into())).copied()
    }

    pub fn rows(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|(row, _)| row.as_str())
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((row, column), value)| writeln!(f, "{row}\t{column}\t{value}"))
    }
}

/// A command that runs on Softwarp with its disk cache off. Other `SOFTWARP_` settings are the caller's.
pub fn on_softwarp(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("LD_LIBRARY_PATH", dist().join("lib")).env("CUDA_CACHE_DISABLE", "1");
    command
}

pub struct Session<'a> {
    pub options: &'a Options,
    ran: bool,
    failed: bool,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, ran: false, failed: false }
    }

    /// The names that `program` lists and the user wants.
    pub fn selected_names(&self, program: &Path) -> Vec<String> {
        let list = Command::new(program).output().expect("nvcc's output runs").stdout;
        String::from_utf8_lossy(&list).lines().filter(|name| self.options.selects(name)).map(String::from).collect()
    }

    /// Runs a command that must succeed. Its own duration in microseconds is the figure `process`, `time`.
    pub fn measure(&mut self, command: &mut Command) -> Figures {
        self.try_measure(command).unwrap_or_else(|| {
            self.failed = true;
            Figures::default()
        })
    }

    /// Gives nothing, after saying why, if the command fails.
    pub fn try_measure(&mut self, command: &mut Command) -> Option<Figures> {
        self.ran = true;
        let mut figures = Figures::default();
        for _ in 0..self.options.rounds {
            let start = Instant::now();
            let output = command.current_dir(repository()).output().expect("nvcc's output runs");
            figures.add("process", "time", start.elapsed().as_secs_f64() * 1e6);
            if !output.status.success() {
                eprintln!("{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
                return None;
            }
            eprint!("{}", String::from_utf8_lossy(&output.stderr));
            figures.add_lines(&String::from_utf8_lossy(&output.stdout));
        }
        Some(figures)
    }

    pub fn finish(self) -> ExitCode {
        match (self.ran, self.failed) {
            (true, false) => return ExitCode::SUCCESS,
            (false, _) => eprintln!("No kernel or row has such a name."),
            (true, true) => eprintln!("Some programs failed on Softwarp, and are left out of the means."),
        }
        ExitCode::FAILURE
    }
}
