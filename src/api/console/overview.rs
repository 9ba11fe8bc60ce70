//! The first page: each upstream's load, and the usage of the last hours or days.

use std::time::Duration;

use axum::extract::{Query, State, rejection::QueryRejection};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    error::Result,
    format::number,
    layout::{self, Section},
    links, plot,
    state::Console,
};
use crate::{
    engine::{Caller, Dimension, UpstreamStatus, UsageQuery, UsageReport},
    run::{Counts, Measure, RunState},
    time::{DAY, HOUR, Timestamp},
};

const REFRESH: Duration = Duration::from_secs(3);
const FAILED: Measure = Measure::Runs(RunState::Failed);
/// How many of the busiest models are listed.
const MODELS: usize = 20;

#[derive(Deserialize)]
pub struct Parameters {
    #[serde(default)]
    period: Period,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Period {
    #[default]
    Day,
    Week,
    Month,
}

const PERIODS: [(Period, &str, &str); 3] = [
    (Period::Day, "day", "24 hours"),
    (Period::Week, "week", "7 days"),
    (Period::Month, "month", "30 days"),
];

impl Period {
    /// What each bar of the plot stands for, and when each begins.
    fn bars(self, now: Timestamp) -> (Dimension, Vec<Timestamp>) {
        let (dimension, last, step, count) = match self {
            Self::Day => (Dimension::Hour, now.start_of_hour(), HOUR, 24),
            Self::Week => (Dimension::Day, now.start_of_day(), DAY, 7),
            Self::Month => (Dimension::Day, now.start_of_day(), DAY, 30),
        };
        (
            dimension,
            (0..count).rev().map(|back| last - step * back).collect(),
        )
    }
}

pub async fn page(
    State(console): State<Console>,
    caller: Caller,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Markup> {
    let (engine, period) = (&console.engine, parameters?.period);
    let (unit, starts) = period.bars(engine.now());
    let usage_by = async |dimension| {
        let query = UsageQuery {
            since: starts.first().copied(),
            group_by: vec![dimension],
            ..UsageQuery::default()
        };
        engine.settled_usage(&caller, &query).await
    };
    let (by_time, by_upstream, upstreams) = tokio::try_join!(
        usage_by(unit.clone()),
        usage_by(Dimension::Upstream),
        engine.upstreams(&caller),
    )?;
    // Callers name the models, and too many of those must not take the rest of the page with them.
    let by_model = usage_by(Dimension::Model)
        .await
        .ok()
        .filter(|it| it.total.runs() > 0);
    let bars = Vec::from_iter(starts.iter().map(|start| {
        let name = unit.value_at(*start);
        let counts = by_time.of(&name);
        (name.replace('T', " ").replace(":00Z", ""), counts)
    }));

    let tenant = caller
        .scope()
        .filter(|_| caller.is_operator())
        .unwrap_or_default();
    let link = |period| links::to("", &[("period", period), ("tenant", tenant)]);
    let (_, current, span) = PERIODS
        .into_iter()
        .find(|it| it.0 == period)
        .unwrap_or(PERIODS[0]);
    let body = html! {
        .heading {
            h1 { "Overview" }
            nav.tabs aria-label="Period" {
                @for (it, name, span) in PERIODS {
                    a href=(link(name)) aria-current=[(it == period).then_some("true")] { (span) }
                }
            }
        }
        .sections #overview data-live {
            (tiles(&by_time.total, &upstreams))
            section.card {
                h2 { "Tokens" }
                @if by_time.total.runs() == 0 {
                    (layout::empty(&format!("No run has settled in the last {span}"), &first_step(&caller)))
                } @else {
                    (plot::tokens(&bars))
                }
            }
            (upstream_table(&caller, &upstreams, &by_upstream))
            @if let Some(usage) = &by_model { (model_table(usage)) }
        }
        (layout::refresh(&link(current), REFRESH))
    };
    Ok(layout::page(
        &console,
        &caller,
        Section::Overview,
        "Overview",
        &body,
    ))
}

fn first_step(caller: &Caller) -> Markup {
    html! {
        "Runs show here as they end. "
        @if !caller.is_operator() { a href=(links::to("/try", &[])) { "Start one now" } "." }
    }
}

fn tiles(total: &Counts, upstreams: &[UpstreamStatus]) -> Markup {
    let live =
        |count: fn(&UpstreamStatus) -> usize| upstreams.iter().map(count).sum::<usize>() as u64;
    let tokens = total
        .get(Measure::InputTokens)
        .saturating_add(total.get(Measure::OutputTokens));
    let unknown = total.get(Measure::RunsWithoutUsage);
    let runs = |state| links::to("/runs", &[("state", state)]);
    html! {
        .tiles {
            a.card href=(runs("RUNNING")) { "Under way" strong { (number(live(|it| it.held))) } }
            a.card href=(runs("QUEUED")) { "Waiting for a slot" strong { (number(live(|it| it.queued))) } }
            a.card href=(runs("")) { "Settled" strong { (number(total.runs())) } }
            a.card href=(runs("FAILED")) { "Failed" strong.alarm[total.get(FAILED) > 0] { (number(total.get(FAILED))) } }
            .card {
                "Tokens" strong { (number(tokens)) }
                @if unknown > 0 { small { (number(unknown)) " of the runs reported none" } }
            }
        }
    }
}

/// A tenant sees only the upstreams that it has used, and nothing that tells of other tenants.
fn upstream_table(caller: &Caller, upstreams: &[UpstreamStatus], usage: &UsageReport) -> Markup {
    let sees_all = caller.is_operator() || !caller.has_key();
    let rows = upstreams.iter().map(|it| (it, usage.of(&it.name)));
    let rows = Vec::from_iter(
        rows.filter(|(it, counts)| sees_all || it.held + it.queued > 0 || counts.runs() > 0),
    );
    html! {
        @if !rows.is_empty() {
            section.card {
                h2 { "Upstreams" }
                table {
                    thead { tr { th { "Name" } th.number { "Under way" } th.number { "Waiting" } th.number.wide { "Settled" } th.number { "Failed" } } }
                    tbody {
                        @for (upstream, counts) in rows {
                            tr {
                                td {
                                    (upstream.name) " "
                                    @if sees_all && upstream.is_failing { span.badge.bad { "Failing" } }
                                }
                                td.number {
                                    (number(upstream.held as u64))
                                    @if sees_all { span.muted { " of " (number(upstream.limit as u64)) } }
                                }
                                td.number { (number(upstream.queued as u64)) }
                                td.number.wide { (number(counts.runs())) }
                                td.number.alarm[counts.get(FAILED) > 0] { (number(counts.get(FAILED))) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn model_table(usage: &UsageReport) -> Markup {
    let mut models = Vec::from_iter(&usage.groups);
    models.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.runs()));
    html! {
        section.card {
            h2 { "Models" }
            table {
                thead { tr { th { "Name" } th.number { "Runs" } th.number { "Tokens in" } th.number.wide { "Cached" } th.number { "Tokens out" } th.number.wide { "Reasoning" } } }
                tbody {
                    @for (name, counts) in models.iter().take(MODELS) {
                        tr {
                            td { @if name.concat().is_empty() { span.muted { "not named" } } (name.concat()) }
                            td.number { (number(counts.runs())) }
                            td.number { (number(counts.get(Measure::InputTokens))) }
                            td.number.wide { (number(counts.get(Measure::CachedInputTokens))) }
                            td.number { (number(counts.get(Measure::OutputTokens))) }
                            td.number.wide { (number(counts.get(Measure::ReasoningTokens))) }
                        }
                    }
                }
            }
            @if models.len() > MODELS {
                p.muted { code { "continuo usage --by model" } " lists all " (models.len()) "." }
            }
        }
    }
}
