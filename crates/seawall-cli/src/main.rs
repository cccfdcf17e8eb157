//! The `seawall` command.

mod operate;
mod policy;
mod simulate;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Check, explain and simulate seawall policies; list, pause and resume upstreams.
#[derive(Parser)]
#[command(name = "seawall", version)]
enum Command {
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Simulate(simulate::Command),
    #[command(flatten)]
    Operate(operate::Command),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Policy(command) => command.run(),
        Command::Simulate(command) => command.run(),
        Command::Operate(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Whether standard output has lost its reader, as in `seawall status | head -1`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.downcast_ref::<std::io::Error>();
    io.is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe)
}
