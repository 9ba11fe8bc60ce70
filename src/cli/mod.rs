//! The command line.

mod backup;
mod check;
mod demo;
mod remote;
mod serve;
mod signal;
mod simulate;

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Durable LLM calls: start one, lose the connection or the server, and still get every word once.
#[derive(Parser)]
#[command(name = "continuo", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    Remote(remote::Command),
    Check(check::Check),
    Export(backup::Export),
    Import(backup::Import),
    Compact(backup::Compact),
    Simulate(simulate::Simulate),
    Demo(demo::Demo),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Demo(command) => command.run().await,
            Self::Remote(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Compact(command) => command.run().await,
            Self::Simulate(command) => command.run().await,
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let arguments = without_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    run(cli).unwrap_or_else(|error| {
        // With stderr gone, the exit code is all that is left to say.
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Templates and charts set a variable to nothing in place of leaving it out.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|flag| match flag.get_env().map(env::var) {
        Some(Ok(value)) if value.trim().is_empty() => flag.env(None),
        _ => flag,
    });
    command.mut_subcommands(without_empty_variables)
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(cli.command.run());
    // A read of stdin or a DNS lookup may still block a thread, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
