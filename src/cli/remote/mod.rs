//! The commands that talk to a server.

mod args;
mod console;
mod context;
mod describe;
mod files;
mod follow;
mod images;
mod json;
mod listing;
mod manage;
mod run;
mod sessions;
mod text;
mod usage;
mod verdict;

use std::{io, process::ExitCode};

use tokio::signal::ctrl_c;
use tokio_util::sync::CancellationToken;

pub use self::text::harmless;
use self::{
    args::{Named, SessionId},
    console::Console,
    context::{Remote, Settings},
    verdict::Exit,
};
use crate::client;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a run and stream its answer
    ///
    /// The command reconnects by itself. Ctrl-C leaves the run going, and prints the command that
    /// carries on exactly where this one stopped.
    #[command(after_help = run::EXAMPLES, after_long_help = [run::EXAMPLES, verdict::EXIT_CODES].join("\n\n"))]
    Run(Box<With<run::Run>>),
    /// Print all that a run has answered so far
    #[command(after_long_help = verdict::EXIT_CODES)]
    Poll(With<follow::Poll>),
    /// Stream a run: the rest after a token, or all of it by run id
    #[command(after_long_help = verdict::EXIT_CODES)]
    Stream(With<Named>),
    /// Show what a run was asked, and its timeline
    Describe(With<describe::Describe>),
    /// Stop a run, here and upstream, or all runs with a label
    Cancel(With<manage::Cancel>),
    /// Close the calls that a run waits on, and start nothing
    Dismiss(With<Named>),
    /// Remove a settled run and the upstream's stored copy
    Delete(With<Named>),
    /// List runs, newest first
    List(With<manage::List>),
    /// Count runs by their state, and add up their tokens
    #[command(after_help = usage::EXAMPLES)]
    Usage(With<usage::Usage>),
    /// List the agents that you may use
    Agents(Settings),
    /// Create, list, show or remove conversations
    #[command(subcommand)]
    Session(Session),
}

#[derive(clap::Subcommand)]
pub enum Session {
    /// Store a session with labels and a history, and print its id
    Create(With<sessions::Create>),
    /// List sessions, most recently used first
    List(With<sessions::List>),
    /// Print a session and its history
    Show(With<SessionId>),
    /// Remove a session and its history, but not its runs
    Delete(With<SessionId>),
}

// A command's own arguments, and those that all commands share.
#[derive(clap::Args)]
pub struct With<T: clap::Args> {
    #[command(flatten)]
    args: T,
    #[command(flatten)]
    settings: Settings,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(it) => it.drive(run::run).await,
            Self::Poll(it) => it.drive(follow::poll).await,
            Self::Stream(it) => it.drive(follow::resume).await,
            Self::Describe(it) => it.drive(describe::describe).await,
            Self::Usage(it) => it.drive(usage::usage).await,
            Self::Cancel(it) => it.drive(manage::cancel).await,
            Self::Dismiss(it) => it.drive(manage::dismiss).await,
            Self::Delete(it) => it.drive(manage::delete).await,
            Self::List(it) => it.drive(manage::list).await,
            Self::Agents(settings) => drive(settings, manage::agents).await,
            Self::Session(Session::Create(it)) => it.drive(sessions::create).await,
            Self::Session(Session::List(it)) => it.drive(sessions::list).await,
            Self::Session(Session::Show(it)) => it.drive(sessions::show).await,
            Self::Session(Session::Delete(it)) => it.drive(sessions::delete).await,
        }
    }
}

impl<T: clap::Args> With<T> {
    async fn drive(
        self,
        command: impl AsyncFnOnce(T, &Remote) -> anyhow::Result<Exit>,
    ) -> anyhow::Result<ExitCode> {
        let command = async |remote: &Remote| command(self.args, remote).await;
        drive(self.settings, command).await
    }
}

/// Runs a command until it ends or is interrupted, and tells the user how to carry on.
async fn drive(
    settings: Settings,
    command: impl AsyncFnOnce(&Remote) -> anyhow::Result<Exit>,
) -> anyhow::Result<ExitCode> {
    let interrupt = catch_interrupt();
    let remote = Remote::new(settings, Console::new())?;
    // Output is written synchronously, so an interrupt can only fall between two updates.
    let outcome = tokio::select! {
        biased;
        () = interrupt.cancelled() => Ok(Exit::Interrupted),
        outcome = command(&remote) => outcome,
        never = remote.console.keep_status() => match never {},
    };
    remote.console.finish();

    let exit = match outcome {
        Ok(exit) => exit,
        // Ctrl-C also ends the reader at the other end of a pipeline.
        Err(_) if interrupt.is_cancelled() => Exit::Interrupted,
        Err(error) if is_closed_pipe(&error) => return Ok(ExitCode::SUCCESS),
        Err(error) => report(&error, &remote),
    };
    if matches!(exit, Exit::Interrupted | Exit::Unavailable) {
        remote.print_bookmark();
    }
    Ok(exit.into())
}

fn catch_interrupt() -> CancellationToken {
    let interrupt = CancellationToken::new();
    let trigger = interrupt.clone();
    tokio::spawn(async move {
        ctrl_c().await?;
        trigger.cancel();
        // A second Ctrl-C gets out even of a write to a pipe that nobody reads.
        ctrl_c().await?;
        std::process::exit(Exit::Interrupted as i32) as io::Result<()>
    });
    interrupt
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn report(error: &anyhow::Error, remote: &Remote) -> Exit {
    let console = &remote.console;
    console.note(&format!("error: {error:#}"));
    match error.downcast_ref() {
        Some(client::Error::StartUnconfirmed { .. }) => Exit::Unavailable,
        Some(client::Error::Unavailable { .. }) => {
            if !remote.has_bookmark() {
                console.note("Check --server and its TLS settings, or start one: continuo serve");
            }
            Exit::Unavailable
        }
        Some(error) if error.code() == Some(tonic::Code::Unauthenticated) => {
            console.note("Set CONTINUO_API_KEY to a key that the server knows.");
            Exit::Error
        }
        _ => Exit::Error,
    }
}
