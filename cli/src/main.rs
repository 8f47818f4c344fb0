//! The `softwarp` command. See `docs/command.md`.

mod info;
mod inspect;
mod installation;
mod options;
mod run;
mod shell;
mod supervise;
mod tools;

use clap::{CommandFactory, Parser, Subcommand};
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
    /// Print the exports that give a shell the effect of `run`: eval "$(softwarp env)"
    Env(options::DeviceOptions),
    /// Tell whether an executable, library, fatbin, cubin or PTX file will run, and if not, why
    Inspect(inspect::Arguments),
    /// Describe the device, the engine and the installed libraries
    Info(options::DeviceOptions),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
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

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "softwarp", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Env(options) => shell::env(&options),
        Command::Completions { shell } => completions(shell),
        Command::Info(options) => info::info(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("softwarp: {error:#}");
        ERROR_STATUS.into()
    })
}
