//! The list of runs.

use std::time::Duration;

use axum::{
    extract::{Query, State, rejection::QueryRejection},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    error::Result,
    format,
    layout::{self, Section},
    links,
    state::Console,
};
use crate::{
    api::checks,
    engine::{Caller, Error},
    run::{Filter, Record, RunId, RunState},
    time::Timestamp,
};

const PAGE: usize = 50;
const REFRESH: Duration = Duration::from_secs(2);
/// Stands among the states for the runs that still wait for an answer.
const UNANSWERED: &str = "unanswered";
const AGES: [(&str, &str); 4] = [
    ("15m", "15 minutes"),
    ("1h", "1 hour"),
    ("24h", "24 hours"),
    ("7d", "7 days"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    state: String,
    agent: String,
    /// A run's id, a label as `key=value`, or else a session's id.
    find: String,
    /// Which of those it is, where the text alone would mislead.
    session: String,
    age: String,
    tenant: String,
    before: String,
}

impl Parameters {
    fn link(&self, before: &str) -> String {
        let Self {
            state,
            agent,
            find,
            session,
            age,
            tenant,
            ..
        } = self;
        let parameters = [
            ("state", state),
            ("agent", agent),
            ("find", find),
            ("session", session),
            ("age", age),
            ("tenant", tenant),
        ];
        let parameters = parameters.map(|(name, value)| (name, value.as_str()));
        links::to("/runs", &[&parameters[..], &[("before", before)]].concat())
    }

    fn filter(&self, now: Timestamp) -> Result<Filter, Error> {
        let mut filter = Filter {
            agent: self.agent.clone(),
            session_id: self.session.clone(),
            ..Filter::default()
        };
        match self.find.trim() {
            "" => {}
            label if label.contains('=') => filter.labels = format::wanted_labels(label),
            session => session.clone_into(&mut filter.session_id),
        }
        checks::labels("find", &filter.labels)?;
        match self.state.as_str() {
            "" => {}
            UNANSWERED => filter.is_unanswered = true,
            state => {
                filter.state = Some(
                    state
                        .parse()
                        .map_err(|_| Error::invalid("state", "is no known state"))?,
                )
            }
        }
        if !self.age.is_empty() {
            let age = humantime::parse_duration(&self.age);
            filter.since =
                Some(now - age.map_err(|_| Error::invalid("age", "is no length of time"))?);
        }
        Ok(filter)
    }
}

pub async fn page(
    State(console): State<Console>,
    caller: Caller,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response> {
    let (Query(asked), now) = (parameters?, console.engine.now());
    if let Ok(run) = asked.find.trim().parse() {
        return Ok(Redirect::to(&links::run(run)).into_response());
    }
    let before = asked.before.parse::<RunId>().ok();
    let page = (console
        .engine
        .list(&caller, asked.filter(now)?, before, PAGE))
    .await?;
    let body = html! {
        .heading { h1 { "Runs" } }
        (filters(&console, &caller, &asked))
        section.card #runs data-live {
            @if !page.runs.is_empty() {
                (table(&page.runs, caller.scope().is_none(), now))
            } @else if asked.link(&asked.before) != links::to("/runs", &[]) {
                (layout::empty("No run matches", &html! { a href=(links::to("/runs", &[])) { "Show all runs" } }))
            } @else {
                (layout::empty("There are no runs yet", &html! {
                    "Start one with " code { "continuo run \"Hello\"" } ", or point an OpenAI SDK at " code { "/v1" } "."
                    @if !caller.is_operator() { " You can also " a href=(links::to("/try", &[])) { "try it here" } "." }
                }))
            }
            nav.pages aria-label="Pages" {
                @if before.is_some() { a.button href=(asked.link("")) { "Newest" } }
                @if let Some(next) = page.next { a.button href=(asked.link(&next.to_string())) { "Older" } }
            }
        }
        (layout::refresh(&asked.link(&asked.before), REFRESH))
    };
    Ok(layout::page(&console, &caller, Section::Runs, "Runs", &body).into_response())
}

fn filters(console: &Console, caller: &Caller, asked: &Parameters) -> Markup {
    let agents = console.engine.agents(caller.scope().unwrap_or_default());
    let states = RunState::ALL.map(|it| (it.into(), format::state_name(it)));
    let option = |(value, name): (&str, &str), chosen: &str| html! { option value=(value) selected[value == chosen] { (name) } };
    html! {
        form.filters role="search" action=(links::to("/runs", &[])) {
            label.grow { "Find" input type="search" name="find" value=(asked.find) placeholder="A run's id, a session's id, or label=value"; }
            @if !asked.session.is_empty() { label { "Session" input name="session" value=(asked.session); } }
            label {
                "State"
                select name="state" {
                    option value="" { "Any" }
                    @for state in states { (option(state, &asked.state)) }
                    (option((UNANSWERED, "Waits for an answer"), &asked.state))
                }
            }
            @if !agents.is_empty() {
                label { "Agent" (layout::choice("agent", Some("Any"), agents.iter().map(|it| it.0.as_str()), &asked.agent)) }
            }
            (layout::tenant_choice(console, caller, Some("All")))
            label { "In the last" select name="age" { option value="" { "Any time" } @for age in AGES { (option(age, &asked.age)) } } }
            button { "Filter" }
        }
    }
}

fn table(runs: &[Record], shows_tenants: bool, now: Timestamp) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th { "Run" } th { "State" }
                    @if shows_tenants { th.wide { "Tenant" } }
                    th.wide { "Agent or model" } th.wide { "Labels" }
                    th.number.wide { "Tokens" } th.number.wide { "Took" } th.number { "Started" }
                }
            }
            tbody {
                @for run in runs {
                    @let id = run.id.to_string();
                    @let end = run.settlement().map_or(now, |it| it.time);
                    tr {
                        // An id begins with its time, so its end tells it from its neighbours.
                        td { a.id href=(links::run(run.id)) title=(id) { "…" (id[id.len() - 8..]) } }
                        td {
                            (format::badge(run.run_state()))
                            @if let Some(failure) = run.failure() { " " small.wide { (<&str>::from(failure.reason)) } }
                        }
                        @if shows_tenants { td.wide { (run.tenant) } }
                        td.wide.clip { @if run.agent.is_empty() { (run.model) } @else { (run.agent) } }
                        td.wide.clip { (format::labels(&run.labels, |label| links::to("/runs", &[("find", label)]))) }
                        td.number.wide {
                            @if let Some(usage) = run.usage { (format::number(usage.input_tokens.saturating_add(usage.output_tokens))) }
                        }
                        td.number.wide { (format::duration(end.since(run.created))) }
                        td.number { (format::age(run.created, now)) }
                    }
                }
            }
        }
    }
}
