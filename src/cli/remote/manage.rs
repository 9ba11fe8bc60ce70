//! The commands that list, cancel, dismiss and remove runs, and that list agents.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::{
    args::{Named, Period, pair},
    context::Remote,
    json,
    listing::{Limit, Listed, labels_cell, time_cell},
    text,
    verdict::Exit,
};
use crate::{
    client::Target,
    pb::{self, RunState},
};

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
    /// Only runs that still wait for tool outputs or approvals
    #[arg(long)]
    unanswered: bool,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Args)]
pub struct Cancel {
    /// A resume token or a run id
    #[arg(value_name = "TOKEN_OR_ID", required_unless_present = "label")]
    target: Option<Target>,
    /// Stop every run that has this label instead; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair, conflicts_with_all = ["target", "discard_turn"])]
    label: Vec<(String, String)>,
    /// Leave the session as it was, without the run's question and its text so far
    #[arg(long)]
    discard_turn: bool,
}

fn state_parser() -> impl TypedValueParser<Value = RunState> {
    PossibleValuesParser::new(STATES.map(text::state)).try_map(|name| {
        let is_named = |state: &RunState| name.eq_ignore_ascii_case(text::state(*state));
        STATES.into_iter().find(is_named).ok_or("unknown state")
    })
}

pub async fn list(args: List, remote: &Remote) -> Result<Exit> {
    let runs = remote.client.list(pb::ListRunsRequest {
        page_size: args.limit.page_size(),
        page_token: String::new(),
        state: args.state.unwrap_or_default().into(),
        agent: args.agent.unwrap_or_default(),
        session_id: args.session.unwrap_or_default(),
        labels: args.label.into_iter().collect(),
        unanswered: args.unanswered,
        start_time: args.period.since,
        end_time: args.period.until,
    });
    args.limit.print(runs, remote).await
}

impl Listed<7> for pb::Run {
    const NAME: &str = "Run";
    const HEADER: [&str; 7] = [
        "ID", "STATE", "CREATED", "MODEL", "AGENT", "SESSION", "LABELS",
    ];

    fn row(self) -> [String; 7] {
        let state = text::state(self.state()).to_owned();
        [
            self.id,
            state,
            time_cell(self.create_time),
            self.model,
            self.agent,
            self.session_id,
            labels_cell(&self.labels),
        ]
    }
}

pub async fn cancel(args: Cancel, remote: &Remote) -> Result<Exit> {
    let Some(target) = args.target else {
        return cancel_all(args.label, remote).await;
    };
    let run = match args.discard_turn {
        true => remote.client.discard(target).await?,
        false => remote.client.cancel(target).await?,
    };
    let id = text::one_line(&run.id);
    remote.console.print_line(match run.state() {
        _ if remote.wants_json() => json!({"run": json::message("Run", &run)?}).to_string(),
        RunState::Cancelled => format!("{id} is cancelled"),
        state => format!("{id} had already settled as {}", text::state(state)),
    })?;
    Ok(Exit::Success)
}

async fn cancel_all(labels: Vec<(String, String)>, remote: &Remote) -> Result<Exit> {
    let count = remote.client.cancel_all(labels).await?;
    remote.console.print_line(match count {
        _ if remote.wants_json() => json!({"cancelled_count": count}).to_string(),
        1 => "1 run is cancelled".to_owned(),
        _ => format!("{count} runs are cancelled"),
    })?;
    Ok(Exit::Success)
}

pub async fn dismiss(args: Named, remote: &Remote) -> Result<Exit> {
    let run = remote.client.poll(args.target).await?.run;
    remote.client.dismiss(&run.id).await?;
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
        let table = text::table(&["NAME", "MODEL"], rows);
        remote.console.print(&table)?;
    }
    Ok(Exit::Success)
}
