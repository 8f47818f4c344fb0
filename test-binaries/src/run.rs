//! Runs a program on Softwarp and reports what a user would see.

use crate::scripts::{dist, emulator};
use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::process::Command;

/// Seconds after which a program counts as hung. Its cases have shorter limits of their own.
const TIME_LIMIT: &str = "1200";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Interpreter,
    /// The widest back end that this CPU runs.
    Jit,
    Avx2,
}

/// A command line, to be run with nothing but `LD_LIBRARY_PATH` pointing at Softwarp.
pub struct Run {
    command: Command,
}

impl Run {
    pub fn new(program: &Path, engine: Engine) -> Self {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", TIME_LIMIT]).args(emulator()).arg(program);
        command.env("LD_LIBRARY_PATH", dist().join("lib")).env("CUDA_CACHE_DISABLE", "1");
        let name = match engine {
            Engine::Interpreter => "interpreter",
            Engine::Jit => "jit",
            Engine::Avx2 => "avx2",
        };
        command.env("SOFTWARP_ENGINE", name);
        Self { command }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(variable, value);
        self
    }

    pub fn outcome(mut self) -> Outcome {
        let command = format!("{:?}", self.command);
        let output = self.command.output().unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { command, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

pub struct Outcome {
    command: String,
    /// `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that every check of the program held, and that Softwarp printed nothing.
    #[track_caller]
    pub fn assert_passes_silently(&self) {
        assert!(self.code == Some(0) && self.stdout.is_empty() && self.stderr.is_empty(), "{self}");
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(f, "{command}\nexit code: {code:?}\nstdout:\n{stdout}stderr:\n{stderr}")
    }
}
