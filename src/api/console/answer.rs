//! A run's output as server-sent events, which `answer.js` puts on the page.

use std::{convert::Infallible, pin::pin};

use async_stream::stream;
use axum::{
    extract::{Query, rejection::QueryRejection},
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{error::Result, items, viewer::NamedRun};
use crate::{
    engine::Purpose,
    responses::{Item, Object, TextKind},
    run::journal::Kind,
};

#[derive(Deserialize)]
pub struct Position {
    /// The sequence of the last update that the page has.
    #[serde(default)]
    after: u64,
}

/// What happens to the block of one output item.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Change {
    /// It gains text.
    Text {
        index: u32,
        part: u32,
        kind: &'static str,
        text: String,
    },
    /// It is replaced.
    Markup { index: u32, html: String },
}

/// Each message has the changes up to the sequence in its id. The event `end` follows the last.
pub async fn events(
    named: NamedRun,
    position: Result<Query<Position>, QueryRejection>,
) -> Result<impl IntoResponse> {
    let (run, after) = (named.find(Purpose::Read).await?, position?.after);
    let keep_alive = KeepAlive::new().interval(named.console.heartbeat);
    let events = stream! {
        let mut journal = pin!(named.console.engine.replay(&run));
        // The page comes back after any error, and then learns the cause.
        while let Ok(Some(updates)) = named.caller.attend(journal.try_next()).await {
            let (mut changes, mut last, mut has_ended) = (Vec::new(), after, false);
            for (position, update) in updates.into_iter().filter(|(it, _)| it.sequence > after) {
                (last, has_ended) = (position.sequence, matches!(update, Kind::Settled(_)));
                add(&mut changes, update);
            }
            if !changes.is_empty() {
                yield Event::default().id((last - u64::from(has_ended)).to_string()).data(json!(changes).to_string());
            }
            if has_ended {
                yield Event::default().event("end").data("end");
            }
        }
    };
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(keep_alive);
    // nginx would otherwise hold the events back.
    Ok(([("x-accel-buffering", "no")], events))
}

fn add(changes: &mut Vec<Change>, update: Kind) {
    match update {
        Kind::Delta(delta) => {
            let place = (delta.output_index, delta.part_index, class_of(delta.kind()));
            match changes.last_mut() {
                Some(Change::Text {
                    index,
                    part,
                    kind,
                    text,
                }) if (*index, *part, *kind) == place => text.push_str(&delta.text),
                _ => changes.push(Change::Text {
                    index: place.0,
                    part: place.1,
                    kind: place.2,
                    text: delta.text,
                }),
            }
        }
        Kind::Item(done) => changes.extend(markup(
            done.output_index,
            &done.json.inline,
            done.is_revision,
        )),
        Kind::Event(event) if event.event_type == "response.output_item.added" => {
            let members = Object::parse(&event.json.inline).unwrap_or_default();
            let index = members
                .get("output_index")
                .and_then(|it| it.get().parse().ok());
            let added = index.zip(members.get("item"));
            changes.extend(added.and_then(|(index, item)| markup(index, item.get(), false)));
        }
        _ => {}
    }
}

/// Text comes in deltas, unless the upstream has changed it afterwards.
fn markup(index: u32, json: &str, is_revision: bool) -> Option<Change> {
    let item = Item::parse(json).ok()?;
    let is_streamed = matches!(item.kind.as_str(), "message" | "reasoning") && !is_revision;
    (!is_streamed).then(|| Change::Markup {
        index,
        html: items::item(&item).into_string(),
    })
}

fn class_of(kind: TextKind) -> &'static str {
    match kind {
        TextKind::Answer => "answer",
        TextKind::Refusal => "refusal",
        TextKind::Reasoning | TextKind::Summary => "reasoning",
    }
}
