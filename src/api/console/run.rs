//! The page of one run.

use std::time::Duration;

use axum::response::Redirect;
use maud::{Markup, html};

use super::{
    approvals,
    error::Result,
    format, items,
    layout::{self, Section},
    links,
    viewer::NamedRun,
    waterfall,
};
use crate::{
    engine::{Description, Payload, Purpose},
    run::{
        Keep, Measure, Record, Total,
        timeline::{Event, Kind},
    },
    time::Timestamp,
};

const LIVE_REFRESH: Duration = Duration::from_secs(1);
/// A settled run can still be answered, and gain late usage and webhook deliveries.
const SETTLED_REFRESH: Duration = Duration::from_secs(5);
/// How many of an input's last items are shown at once, and how many more on request.
const OPEN_ITEMS: usize = 3;
const FOLDED_ITEMS: usize = 200;

/// The parts of the page that change.
struct Status {
    head: Markup,
    facts: Markup,
    timeline: Markup,
}

pub async fn page(named: NamedRun) -> Result<Markup> {
    let run = named.find(Purpose::Read).await?;
    let Description { input, settings } =
        named.console.engine.describe(&named.caller, &run).await?;
    let Status {
        head,
        facts,
        timeline,
    } = Status::of(&named, &run).await?;
    let body = html! {
        (head)
        .columns {
            .sections {
                (timeline)
                section.card { h2 { "Input" } (input_items(&input, &run.tenant)) }
                section.card {
                    h2 { "Answer" }
                    #answer.items data-url={ (links::run(run.id)) "/answer" } tabindex="0" role="region" aria-label="Answer" aria-busy="true" {}
                    noscript { p.muted { "The answer needs JavaScript. " code { "continuo poll " (run.id) } " prints it too." } }
                    script type="module" src=(links::to("/answer.js", &[])) {}
                }
            }
            aside.sections {
                (facts)
                section.card {
                    h2 { "Settings" }
                    (items::json(&settings, &run.tenant))
                    p { small { "Whatever may be a credential is left out, the paths of URLs too." } }
                    @if !run.agent.is_empty() && !named.caller.is_operator() {
                        p { small { "These are what the request itself has set. Only operators see what comes from its agent." } }
                    }
                }
            }
        }
    };
    let title = format!("Run {}", run.id);
    Ok(layout::page(
        &named.console,
        &named.caller,
        Section::Runs,
        &title,
        &body,
    ))
}

pub async fn status(named: NamedRun) -> Result<Markup> {
    let run = named.find(Purpose::Look).await?;
    let Status {
        head,
        facts,
        timeline,
    } = Status::of(&named, &run).await?;
    Ok(html! { (head) (facts) (timeline) })
}

pub async fn cancel(named: NamedRun) -> Result<Redirect> {
    let run = named.find(Purpose::Cancel).await?;
    let run = (named
        .caller
        .attend(named.console.engine.cancel(run, Keep::Answer)))
    .await?;
    Ok(Redirect::to(&links::run(run.id)))
}

impl Status {
    async fn of(named: &NamedRun, run: &Record) -> Result<Self> {
        let engine = &named.console.engine;
        let (events, now) = (engine.timeline(run).await?, engine.now());
        Ok(Self {
            head: head(run, &approvals::panel(named, run).await?),
            facts: facts(run, &events, now),
            timeline: html! {
                section.card #timeline data-live {
                    h2 { "Timeline" }
                    (waterfall::draw(&events, run.timeline.omitted, now))
                }
            },
        })
    }
}

fn head(run: &Record, approvals: &Markup) -> Markup {
    let address = links::run(run.id);
    let period = if run.is_settled() {
        SETTLED_REFRESH
    } else {
        LIVE_REFRESH
    };
    html! {
        .sections #head data-live {
            .heading {
                h1.id { (run.id) }
                (format::badge(run.run_state()))
                @if !run.is_settled() {
                    form method="post" action={ (address) "/cancel" } { button.danger #cancel { "Cancel run" } }
                }
            }
            @if !run.wait_reason.is_empty() {
                p.notice.warn { (format::sentence(&run.wait_reason)) }
            }
            @if let Some(failure) = run.failure() {
                p.notice.bad {
                    strong { (<&str>::from(failure.reason)) } " " (failure.message)
                    @if failure.retryable { br; "It is safe to start this run again." }
                }
            }
            (approvals)
            (layout::refresh(&format!("{address}/status"), period))
        }
    }
}

fn facts(run: &Record, events: &[Event], now: Timestamp) -> Markup {
    let counts = Total::from(run).counts;
    let end = run.settlement().map_or(now, |it| it.time);
    let first_token = events.iter().find(|it| it.kind == Kind::FirstToken);
    let tokens = |all, part, name| {
        html! {
            (format::number(counts.get(all)))
            @if counts.get(part) > 0 { span.muted { " (" (format::number(counts.get(part))) " " (name) ")" } }
        }
    };
    html! {
        section.card #facts data-live {
            h2 { "Details" }
            dl {
                dt { "Started" } dd { (format::utc(run.created)) }
                dt { "Took" } dd { (format::duration(end.since(run.created))) }
                @if let Some(event) = first_token {
                    dt { "First token" } dd { (format::duration(event.start.since(run.created))) }
                }
                @for (name, value) in [("Tenant", &run.tenant), ("Agent", &run.agent), ("Model", &run.model), ("Upstream", &run.upstream)] {
                    @if !value.is_empty() { dt { (name) } dd { (value) } }
                }
                dt { "Generations" } dd { (run.attempts.saturating_sub(run.refusals)) }
                @if run.usage.or(run.late_usage).is_some() {
                    dt { "Tokens in" } dd { (tokens(Measure::InputTokens, Measure::CachedInputTokens, "cached")) }
                    dt { "Tokens out" } dd { (tokens(Measure::OutputTokens, Measure::ReasoningTokens, "reasoning")) }
                } @else if counts.get(Measure::RunsWithoutUsage) > 0 {
                    dt { "Tokens" } dd { "Not reported" }
                }
                @if !run.session_id.is_empty() {
                    dt { "Session" } dd { a href=(links::session(&run.tenant, &run.session_id)) { (run.session_id) } }
                }
                @if let Some(asker) = run.answers {
                    dt { "Answers" } dd { a.id href=(links::run(asker)) { (asker) } }
                }
                @if !run.labels.is_empty() {
                    dt { "Labels" } dd { (format::labels(&run.labels, |label| links::to("/runs", &[("find", label)]))) }
                }
                @if let Some(settlement) = run.settlement() {
                    dt { "Expires" } dd { (format::utc(settlement.expiry)) }
                }
            }
        }
    }
}

fn input_items(input: &[Payload], tenant: &str) -> Markup {
    let (earlier, last) = input.split_at(input.len().saturating_sub(OPEN_ITEMS));
    let (left_out, folded) = earlier.split_at(earlier.len().saturating_sub(FOLDED_ITEMS));
    html! {
        .items {
            @if input.is_empty() { p.muted { "It has no input of its own, and goes on from its session." } }
            @if !earlier.is_empty() {
                details {
                    summary { (earlier.len()) " earlier items" }
                    .items {
                        @if !left_out.is_empty() {
                            p.muted { code { "continuo describe --json" } " has the first " (left_out.len()) "." }
                        }
                        @for item in folded { (items::payload(item, tenant)) }
                    }
                }
            }
            @for item in last { (items::payload(item, tenant)) }
        }
    }
}
