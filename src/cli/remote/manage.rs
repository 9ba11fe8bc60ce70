//! The commands that list, cancel and remove.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::{
    args::{Named, SessionId},
    context::Remote,
    json,
    run::pair,
    text,
    verdict::Exit,
};
use crate::pb::{self, RunState};

const STATES: [RunState; 7] = [
    RunState::Queued,
    RunState::Running,
    RunState::Completed,
    RunState::InputRequired,
    RunState::Incomplete,
    RunState::Failed,
    RunState::Cancelled,
];

#[derive(clap::Args)]
pub struct List {
    /// Only runs in this state
    #[arg(long, ignore_case = true, value_parser = state_parser())]
    state: Option<RunState>,
    /// Only this agent's runs
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this session's runs
    #[arg(short, long, value_name = "ID")]
    session: Option<String>,
    /// Only runs with this label; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    /// List at most this many; 0 lists them all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

fn state_parser() -> impl TypedValueParser<Value = RunState> {
    PossibleValuesParser::new(STATES.map(text::state)).try_map(|name| {
        let is_named = |state: &RunState| name.eq_ignore_ascii_case(text::state(*state));
        STATES.into_iter().find(is_named).ok_or("unknown state")
    })
}

pub async fn list(args: List, remote: &Remote) -> Result<Exit> {
    let limit = if args.limit == 0 {
        usize::MAX
    } else {
        args.limit
    };
    let mut runs = remote.client.list(pb::ListRunsRequest {
        // One more than the limit reveals whether the list was cut.
        page_size: u32::try_from(limit).unwrap_or(u32::MAX).min(999) + 1,
        page_token: String::new(),
        state: args.state.unwrap_or_default().into(),
        agent: args.agent.unwrap_or_default(),
        session_id: args.session.unwrap_or_default(),
        labels: args.label.into_iter().collect(),
    });

    let mut rows = Vec::new();
    let mut shown = runs.by_ref().take(limit);
    while let Some(run) = shown.try_next().await? {
        if remote.wants_json() {
            remote.console.print_line(json::message("Run", &run)?)?;
        } else {
            rows.push(row(run));
        }
    }
    if !remote.wants_json() {
        let header = [
            "ID", "STATE", "CREATED", "MODEL", "AGENT", "SESSION", "LABELS",
        ];
        remote.console.print(&text::table(header, rows))?;
        if runs.try_next().await?.is_some() {
            remote
                .console
                .note("There are more; --limit 0 lists them all.");
        }
    }
    Ok(Exit::Success)
}

fn row(run: pb::Run) -> [String; 7] {
    let state = text::state(run.state()).to_owned();
    let created = run
        .create_time
        .map(|time| prost_types::Timestamp { nanos: 0, ..time });
    let created = created.map(|time| time.to_string()).unwrap_or_default();
    let labels = run
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let labels = labels.collect::<Vec<_>>().join(",");
    [
        run.id,
        state,
        created,
        run.model,
        run.agent,
        run.session_id,
        labels,
    ]
}

pub async fn cancel(args: Named, remote: &Remote) -> Result<Exit> {
    let run = remote.client.cancel(args.target).await?;
    let id = text::one_line(&run.id);
    remote.console.print_line(match run.state() {
        _ if remote.wants_json() => json!({"run": json::message("Run", &run)?}).to_string(),
        RunState::Cancelled => format!("{id} is cancelled"),
        state => format!("{id} had already settled as {}", text::state(state)),
    })?;
    Ok(Exit::Success)
}

pub async fn delete(args: Named, remote: &Remote) -> Result<Exit> {
    remote.client.delete(args.target).await?;
    Ok(Exit::Success)
}

pub async fn agents(remote: &Remote) -> Result<Exit> {
    let agents = remote.client.agents().await?;
    if remote.wants_json() {
        for agent in agents {
            remote.console.print_line(json::message("Agent", &agent)?)?;
        }
    } else {
        let rows = agents.into_iter().map(|agent| [agent.name, agent.model]);
        let table = text::table(["NAME", "MODEL"], rows.collect());
        remote.console.print(&table)?;
    }
    Ok(Exit::Success)
}

pub async fn show_session(args: SessionId, remote: &Remote) -> Result<Exit> {
    let Remote {
        client, console, ..
    } = remote;
    let session = client.session(&args.id).await?;
    if remote.wants_json() {
        console.print_line(json!({"session": json::message("Session", &session)?}))?;
    } else {
        let row = [
            session.id,
            session.item_count.to_string(),
            session.live_run_id,
            session.pending_call_ids.join(","),
        ];
        let header = ["SESSION", "ITEMS", "LIVE RUN", "PENDING CALLS"];
        console.print(&text::table(header, vec![row]))?;
    }

    let mut history = client.history(&args.id);
    while let Some(payload) = history.try_next().await? {
        let item = client.read(&payload).await?;
        if remote.wants_json() {
            console.print_line(json!({"item": {"json": item}}))?;
        } else {
            console.print_line(format_args!("\n{}", transcript(&item)))?;
        }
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

pub async fn delete_session(args: SessionId, remote: &Remote) -> Result<Exit> {
    remote.client.delete_session(&args.id).await?;
    Ok(Exit::Success)
}
