//! The `softwarp` command. See `docs/command.md`.

mod info;
mod inspect;
mod installation;
mod options;
mod run;

use clap::{Parser, Subcommand};
use std::io::{self, Write};
use std::process::ExitCode;

/// Runs CUDA programs on the CPU.
#[derive(Parser)]
#[command(name = "softwarp", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program on Softwarp's libraries, even if it bundles NVIDIA's
    Run(run::Arguments),
    /// Tell whether an executable, library, fatbin, cubin or PTX file will run, and if not, why
    Inspect(inspect::Arguments),
    /// Describe the device, the engine and the installed libraries
    Info(options::DeviceOptions),
}

/// As clap gives for bad arguments.
const ERROR_STATUS: u8 = 2;

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Info(options) => info::info(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("softwarp: {error:#}");
        ERROR_STATUS.into()
    })
}
