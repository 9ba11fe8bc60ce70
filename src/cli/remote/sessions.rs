//! `continuo session`: creating, listing, showing and removing conversations.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use serde_json::{Value, json, value::RawValue};

use super::{
    args::{SessionId, pair},
    context::Remote,
    files::Files,
    json,
    listing::{Limit, Listed, labels_cell, time_cell},
    text,
    verdict::Exit,
};
use crate::{
    client::Entry,
    pb::{self, input::Kind},
};

#[derive(clap::Args)]
pub struct Create {
    /// The session's id. Without it, one is made up
    id: Option<String>,
    /// Tag the session, for `continuo session list --label`; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    /// Begin with these Responses items, as a JSON array or one on each line; - is standard input
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct List {
    /// Only sessions with this label; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    limit: Limit,
}

pub async fn create(args: Create, remote: &Remote) -> Result<Exit> {
    // On a thread of its own, so that Ctrl-C works while standard input is silent.
    let reading = move || args.history.as_deref().map(read_history).transpose();
    let items = tokio::task::spawn_blocking(reading).await??;
    let request = pb::CreateSessionRequest {
        session_id: args.id.unwrap_or_default(),
        labels: args.label.into_iter().collect(),
        items: items.unwrap_or_default(),
    };
    let session = remote.client.create_session(request).await?;
    remote.console.print_line(match remote.wants_json() {
        true => json!({"session": json::message("Session", &session)?}).to_string(),
        false => session.id,
    })?;
    Ok(Exit::Success)
}

fn read_history(path: &Path) -> Result<Vec<pb::Input>> {
    let text = Files::new().text(path, "a history")?;
    ensure!(!text.is_empty(), "{} is empty", path.display());
    let items: serde_json::Result<Vec<&RawValue>> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::Deserializer::from_str(&text)
            .into_iter()
            .collect(),
    };
    let items = items.with_context(|| format!("{} is not JSON", path.display()))?;
    let input = |item: &RawValue| Kind::ItemJson(item.get().to_owned()).into();
    Ok(items.into_iter().map(input).collect())
}

pub async fn list(args: List, remote: &Remote) -> Result<Exit> {
    let sessions = remote.client.sessions(pb::ListSessionsRequest {
        page_size: args.limit.page_size(),
        page_token: String::new(),
        labels: args.label.into_iter().collect(),
    });
    args.limit.print(sessions, remote).await
}

impl Listed<6> for pb::Session {
    const NAME: &str = "Session";
    const HEADER: [&str; 6] = [
        "SESSION",
        "ITEMS",
        "LIVE RUN",
        "PENDING CALLS",
        "USED",
        "LABELS",
    ];

    fn row(self) -> [String; 6] {
        [
            self.id,
            self.item_count.to_string(),
            self.live_run_id,
            self.pending_call_ids.join(","),
            time_cell(self.use_time),
            labels_cell(&self.labels),
        ]
    }
}

pub async fn show(args: SessionId, remote: &Remote) -> Result<Exit> {
    let Remote {
        client, console, ..
    } = remote;
    let session = client.session(&args.id).await?;
    if remote.wants_json() {
        console.print_line(json!({"session": json::message("Session", &session)?}))?;
    } else {
        console.print(&text::table(&pb::Session::HEADER, vec![session.row()]))?;
    }

    let mut entries = client.transcript(&args.id);
    let mut last_run = String::new();
    while let Some(entry) = entries.try_next().await? {
        let (run_id, items, origin) = match entry {
            Entry::Item(item, origin) => (origin.run_id.clone(), vec![item], Some(origin)),
            Entry::Question(question) => (question.run_id, question.items, None),
        };
        if !remote.wants_json() && !run_id.is_empty() && run_id != last_run {
            let detail = match &origin {
                Some(origin) => format!("--after {} replaces it", origin.after_run_id),
                None => "not settled".to_owned(),
            };
            console.print_line(format_args!("\n[{run_id}; {detail}]"))?;
        }
        for item in &items {
            let item = client.read(item).await?;
            console.print_line(match &origin {
                _ if !remote.wants_json() => format!("\n{}", transcript(&item)),
                Some(origin) => {
                    let origin = json::message("ItemOrigin", origin)?;
                    json!({"item": {"json": item}, "origin": origin}).to_string()
                }
                None => json!({"question": {"json": item}, "run_id": run_id}).to_string(),
            })?;
        }
        last_run = run_id;
    }
    Ok(Exit::Success)
}

/// A message as its speaker and words, and any other item as the start of its JSON.
fn transcript(item_json: &str) -> String {
    let item: Value = serde_json::from_str(item_json).unwrap_or_default();
    let Some(role) = item["role"].as_str() else {
        let kind = item["type"].as_str().unwrap_or("item");
        return format!("{kind}: {}", text::excerpt(item_json));
    };
    let words = |part: &Value| match part["text"].as_str().or(part["refusal"].as_str()) {
        Some(text) => text.to_owned(),
        None => format!("[{}]", part["type"].as_str().unwrap_or("part")),
    };
    let content = match &item["content"] {
        Value::Array(parts) => parts.iter().map(words).collect::<Vec<_>>().join("\n"),
        content => content.as_str().unwrap_or_default().to_owned(),
    };
    format!("{role}: {content}")
}

pub async fn delete(args: SessionId, remote: &Remote) -> Result<Exit> {
    remote.client.delete_session(&args.id).await?;
    Ok(Exit::Success)
}
