//! `continuo export`, `continuo import` and `continuo compact`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, anyhow, ensure};
use tokio::io::AsyncWrite;

use crate::store::{IfAbsent, Location, Store, StoreError, archive};

/// Copy a stopped store to a file
///
/// The file holds every run and session, prompts included, and only its owner can read it.
#[derive(clap::Args)]
pub struct Export {
    /// The file to make, or - for stdout
    file: PathBuf,

    /// Save all that is sound in a damaged store, and list the rest. Copy a folder first: this changes it
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    store: Location,
}

/// Fill an empty store from a file that `export` wrote
///
/// The store may be of either kind. Tokens and request ids stay valid, and live runs carry on once
/// the service starts.
#[derive(clap::Args)]
pub struct Import {
    /// The file to read, or - for stdin
    file: PathBuf,

    #[command(flatten)]
    store: Location,
}

/// Rewrite a stopped store's folder, so that its files keep nothing of what was deleted
///
/// It also gives unused space back. It needs room for a second copy, and is safe to interrupt.
#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    store: Location,
}

impl Compact {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let count = self.store.compact().await;
        writeln!(
            io::stderr(),
            "kept {}",
            count.context("cannot compact the store")?
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Export {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let is_stdout = self.file.as_os_str() == "-";
        let is_terminal = is_stdout && io::stdout().is_terminal();
        ensure!(!is_terminal, "an export is not text; redirect it to a file");
        let (store, damage) = match self.salvage {
            true => self.store.open_to_salvage().await?,
            false => (self.store.open(IfAbsent::Fail).await?, None),
        };
        if let Some(damage) = &damage {
            writeln!(io::stderr(), "{damage}")?;
        }
        let report = |what| drop(writeln!(io::stderr(), "left out {what}"));
        let write = async |to: &mut (dyn AsyncWrite + Unpin)| match self.salvage {
            true => archive::salvage(&*store, damage.is_some(), to, report).await,
            false => archive::export(&*store, to).await.map_err(suggest_salvage),
        };
        let count = match is_stdout {
            true => write(&mut tokio::io::stdout()).await,
            false => archive::to_new_file(&self.file, async |file| write(file).await).await,
        };
        let count = count.with_context(|| format!("cannot export to {}", self.file.display()));
        conclude(&*store, "exported", count).await
    }
}

impl Import {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let blame = || format!("cannot import {}", self.file.display());
        let is_stdin = self.file.as_os_str() == "-";
        if !is_stdin {
            self.file.metadata().with_context(blame)?;
        }
        let store = self.store.open(IfAbsent::Create).await?;
        let count = match is_stdin {
            true => archive::import(&*store, tokio::io::stdin()).await,
            false => archive::import_file(&*store, &self.file).await,
        };
        conclude(&*store, "imported", count.with_context(blame)).await
    }
}

fn suggest_salvage(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(StoreError::Damaged(_)) => anyhow!("{error:#}; --salvage saves what is sound"),
        _ => error,
    }
}

async fn conclude(
    store: &dyn Store,
    verb: &str,
    count: anyhow::Result<archive::Count>,
) -> anyhow::Result<ExitCode> {
    store.close().await;
    writeln!(io::stderr(), "{verb} {}", count?)?;
    Ok(ExitCode::SUCCESS)
}
