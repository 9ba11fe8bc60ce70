//! `continuo export` and `continuo import`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, ensure};

use crate::store::{IfAbsent, Location, Store, archive};

/// Copy a stopped store to a file
///
/// The file holds every run and session, prompts included, and only its owner can read it.
#[derive(clap::Args)]
pub struct Export {
    /// The file to make, or - for stdout
    file: PathBuf,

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

impl Export {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let is_stdout = self.file.as_os_str() == "-";
        let is_terminal = is_stdout && io::stdout().is_terminal();
        ensure!(!is_terminal, "an export is not text; redirect it to a file");
        let store = self.store.open(IfAbsent::Fail).await?;
        let count = match is_stdout {
            true => archive::export(&*store, tokio::io::stdout()).await,
            false => archive::export_file(&*store, &self.file).await,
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

async fn conclude(
    store: &dyn Store,
    verb: &str,
    count: anyhow::Result<archive::Count>,
) -> anyhow::Result<ExitCode> {
    store.close().await;
    writeln!(io::stderr(), "{verb} {}", count?)?;
    Ok(ExitCode::SUCCESS)
}
