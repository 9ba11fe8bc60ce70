//! Numbers, times and states as people read them.

use std::{collections::BTreeMap, time::Duration};

use maud::{Markup, html};

use crate::{run::RunState, time::Timestamp};

/// With its digits in threes.
pub fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// To about three digits.
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// How long ago `time` was, with the time itself at hand.
pub fn age(time: Timestamp, now: Timestamp) -> Markup {
    let age = match now.since(time).as_secs() {
        0..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    html! { time datetime=(time) title=(utc(time)) { (age) } }
}

pub fn utc(time: Timestamp) -> String {
    time.to_string().replace('T', " ").replace('Z', " UTC")
}

/// A message of the service's, as a sentence of its own.
pub fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

pub fn state_name(state: RunState) -> &'static str {
    match state {
        RunState::Queued => "Queued",
        RunState::Running => "Running",
        RunState::Completed => "Completed",
        RunState::InputRequired => "Input required",
        RunState::Incomplete => "Incomplete",
        RunState::Failed => "Failed",
        RunState::Cancelled => "Cancelled",
    }
}

pub fn badge(state: RunState) -> Markup {
    let tone = match state {
        RunState::Queued | RunState::Cancelled => "plain",
        RunState::Running => "busy",
        RunState::Completed => "good",
        RunState::InputRequired | RunState::Incomplete => "warn",
        RunState::Failed => "bad",
    };
    html! { span.badge.(tone) { (state_name(state)) } }
}

/// Each links to the address that `link` gives for its `key=value`.
pub fn labels(labels: &BTreeMap<String, String>, link: impl Fn(&str) -> String) -> Markup {
    html! {
        @for (key, value) in labels {
            @let label = format!("{key}={value}");
            a.label href=(link(&label)) { (label) } " "
        }
    }
}

/// The labels that a filter of the form `key=value` asks for.
pub fn wanted_labels(filter: &str) -> BTreeMap<String, String> {
    let (key, value) = filter.split_once('=').unwrap_or((filter, ""));
    let label = (!filter.is_empty()).then(|| (key.to_owned(), value.to_owned()));
    label.into_iter().collect()
}
