//! `continuo stream` and `continuo poll`: printing a run's output.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use futures::TryStreamExt;

use super::{
    args::Named,
    context::{Bookmark, Remote},
    images, json, text,
    verdict::{self, Exit},
};
use crate::{
    client::{Error, Snapshot, Target},
    pb::{self, RunState, update::Kind},
};

/// How long a run is silent before the status line asks the server why.
const QUIET: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Poll {
    #[command(flatten)]
    run: Named,
    /// Wait until the run has settled
    #[arg(short, long)]
    wait: bool,
    /// Write the images that the run has generated to this folder
    #[arg(long, value_name = "FOLDER")]
    save_images: Option<PathBuf>,
}

pub async fn poll(args: Poll, remote: &Remote) -> Result<Exit> {
    let target = args.run.target;
    let snapshot = if args.wait {
        remote.bookmark(Bookmark::Waiting(target.clone()));
        remote.console.set_state("waiting");
        tokio::select! {
            outcome = remote.client.wait(&target) => match outcome {
                Err(Error::RunFailed(snapshot)) => *snapshot,
                outcome => outcome?,
            },
            never = watch_state(&target, remote) => match never {},
        }
    } else {
        remote.client.poll(target).await?
    };

    if remote.wants_json() {
        let line = json::snapshot(&snapshot, &remote.client).await?;
        remote.console.print_line(line)?;
    } else {
        print_text(&snapshot, remote).await?;
    }
    remote.clear_bookmark();
    match &args.save_images {
        Some(folder) => images::save(&snapshot, folder, remote).await?,
        None => {
            let items = snapshot.output.items.iter();
            let count = items.filter(|it| images::is_image(it)).count();
            images::point_out(count, &snapshot.run, remote);
        }
    }

    let Some(token) = &snapshot.resume_token else {
        return verdict::announce(&snapshot.run, remote).await;
    };
    if !remote.wants_json() {
        let purpose = format!("The run is still {}. For the rest:", state(&snapshot.run));
        remote.suggest(&purpose, &["stream", token]);
    }
    Ok(Exit::Success)
}

async fn print_text(snapshot: &Snapshot, remote: &Remote) -> Result<()> {
    if !remote.console.is_terminal() {
        return remote.console.print(snapshot.text());
    }
    // Only the updates tell where one message ends and the next begins.
    let mut updates = remote.client.resume(&snapshot.run.id);
    let mut printed = 0;
    while printed < snapshot.text().len() {
        let update = updates.try_next().await?;
        if let Some(Kind::TextDelta(delta)) = update.context("the stream ended early")?.kind {
            remote.console.print_delta(&delta)?;
            printed += delta.text.len();
        }
    }
    Ok(())
}

pub async fn resume(args: Named, remote: &Remote) -> Result<Exit> {
    remote.console.set_state("waiting");
    stream(args.target, remote).await
}

pub async fn stream(from: Target, remote: &Remote) -> Result<Exit> {
    let mut updates = remote.client.resume(&from);
    let mut refusal = String::new();
    let mut image_count = 0;
    loop {
        if let Some(position) = updates.position() {
            remote.bookmark(Bookmark::Streaming(position.clone()));
        }
        // A backlog is always ready, and would otherwise keep Ctrl-C waiting.
        tokio::task::yield_now().await;
        let update = tokio::select! {
            biased;
            update = updates.try_next() => update?.context("the stream ended early")?,
            never = watch_state(&from, remote) => match never {},
        };

        if remote.wants_json() {
            let line = json::update(&update, &remote.client).await?;
            remote.console.print_line(line)?;
        } else if let Some(Kind::TextDelta(delta)) = &update.kind {
            remote.console.print_delta(delta)?;
        }

        let state = match update.kind {
            Some(Kind::Settled(run)) => {
                remote.clear_bookmark();
                if !refusal.is_empty() {
                    remote
                        .console
                        .note(&format!("The model refused: {refusal}"));
                }
                images::point_out(image_count, &run, remote);
                return verdict::announce(&run, remote).await;
            }
            Some(Kind::Item(item)) => {
                image_count += usize::from(images::is_image(&item));
                RunState::Running
            }
            Some(Kind::StateChange(state)) => RunState::try_from(state).unwrap_or_default(),
            Some(Kind::RefusalDelta(delta)) => {
                refusal.push_str(&delta.text);
                RunState::Running
            }
            _ => RunState::Running,
        };
        remote.console.set_state(text::state(state));
    }
}

pub fn show_state(run: &pb::Run, remote: &Remote) {
    remote.console.set_state(state(run));
}

/// Keeps the status line informed while a run is silent: only a poll says what it waits for.
async fn watch_state(target: &Target, remote: &Remote) -> Infallible {
    if remote.console.has_status() {
        // These polls are a courtesy, so their troubles stay off the status line.
        let client = remote.client.observed(|_| {});
        loop {
            tokio::time::sleep(QUIET).await;
            let Ok(snapshot) = client.poll(target).await else {
                break;
            };
            show_state(&snapshot.run, remote);
            tokio::time::sleep(snapshot.retry_after).await;
        }
    }
    std::future::pending().await
}

fn state(run: &pb::Run) -> String {
    let state = text::state(run.state());
    match run.wait_reason.as_str() {
        "" => state.to_owned(),
        reason => format!("{state} ({reason})"),
    }
}
