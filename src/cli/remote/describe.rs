//! The command that shows what a run was asked, and what has happened to it.

use std::time::SystemTime;

use anyhow::Result;
use prost_types::Timestamp;

use super::{
    context::Remote,
    json,
    listing::{labels_cell, time_cell},
    text,
    verdict::Exit,
};
use crate::pb::{self, payload::Content};

#[derive(clap::Args)]
pub struct Describe {
    /// A run's id, or a response's
    id: String,
}

pub async fn describe(args: Describe, remote: &Remote) -> Result<Exit> {
    let (client, console) = (&remote.client, &remote.console);
    let description = client.describe(&args.id).await?;
    if remote.wants_json() {
        console.print_line(json::description(description, client).await?)?;
        return Ok(Exit::Success);
    }

    let run = description.run.unwrap_or_default();
    let settings = description
        .settings
        .iter()
        .map(|it| ("settings", shown(it)));
    let input = description.input.iter().map(|it| ("input", shown(it)));
    for (name, value) in facts(&run).into_iter().chain(settings).chain(input) {
        if !value.is_empty() {
            console.print_line(format_args!("{name:<9} {}", text::one_line(&value)))?;
        }
    }
    let rows = description
        .timeline
        .iter()
        .map(|it| row(it, run.create_time));
    console.print(&format!(
        "\n{}",
        text::table(&["AT", "TOOK", "EVENT", "DETAIL"], rows)
    ))?;
    if description.omitted_event_count > 0 {
        let count = description.omitted_event_count;
        console.note(&format!("{count} events in the middle were left out."));
    }
    Ok(Exit::Success)
}

fn facts(run: &pb::Run) -> [(&'static str, String); 10] {
    let failure = run.failure.as_ref();
    [
        ("run", run.id.clone()),
        ("state", text::state(run.state()).to_owned()),
        (
            "failure",
            failure
                .map(|it| format!("{}: {}", it.reason, it.message))
                .unwrap_or_default(),
        ),
        ("created", time_cell(run.create_time)),
        ("tenant", run.tenant.clone()),
        ("agent", run.agent.clone()),
        ("model", run.model.clone()),
        ("session", run.session_id.clone()),
        ("labels", labels_cell(&run.labels)),
        ("usage", run.usage.map(tokens).unwrap_or_default()),
    ]
}

fn shown(payload: &pb::Payload) -> String {
    match &payload.content {
        Some(Content::Json(json)) => text::excerpt(json),
        Some(Content::Blob(blob)) => format!("{} bytes (--json prints them)", blob.size),
        None => String::new(),
    }
}

fn row(event: &pb::TimelineEvent, created: Option<Timestamp>) -> [String; 4] {
    let kind = event
        .kind()
        .as_str_name()
        .trim_start_matches("TIMELINE_EVENT_KIND_");
    let mut name = kind.to_lowercase().replace('_', " ");
    if event.count > 1 {
        name += &format!(" x{}", event.count);
    }
    let took = match event.end_time {
        None => "goes on".to_owned(),
        end if end == event.start_time => String::new(),
        end => seconds_between(event.start_time, end),
    };
    let named = |name, value: &str| match value {
        "" => String::new(),
        value => format!("{name} {value}"),
    };
    let mut details = vec![
        event.detail.clone(),
        named("upstream", &event.upstream),
        named("request", &event.upstream_request_id),
        event.outcome.clone(),
        event.usage.map(tokens).unwrap_or_default(),
    ];
    details.retain(|it| !it.is_empty());
    [
        seconds_between(created, event.start_time),
        took,
        name,
        details.join("; "),
    ]
}

fn seconds_between(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let [start, end] = [start, end].map(|time| SystemTime::try_from(time?).ok());
    let time = start
        .zip(end)
        .and_then(|(start, end)| end.duration_since(start).ok());
    format!("{:.3}s", time.unwrap_or_default().as_secs_f64())
}

fn tokens(usage: pb::Usage) -> String {
    format!(
        "{} tokens in, {} out",
        usage.input_tokens, usage.output_tokens
    )
}
