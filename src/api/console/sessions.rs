//! The list of sessions, and one session as a conversation.

use std::time::Duration;

use axum::{
    extract::{Query, State, rejection::QueryRejection},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    error::Result,
    format, items,
    layout::{self, Section},
    links,
    state::Console,
};
use crate::{
    api::checks,
    engine::{Caller, SessionPage},
    limits,
    run::session::{Session, SessionCursor},
    time::Timestamp,
};

const SESSIONS: usize = 50;
const ITEMS: usize = 200;
const REFRESH: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    id: String,
    label: String,
    /// Where the page begins, if it is not the first.
    from: String,
}

pub async fn list(
    State(console): State<Console>,
    caller: Caller,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response> {
    let (Query(asked), engine) = (parameters?, &console.engine);
    let Some(tenant) = caller.scope() else {
        let first = engine
            .config()
            .tenants
            .keys()
            .next()
            .map_or("", String::as_str);
        return Ok(Redirect::to(&links::to("/sessions", &[("tenant", first)])).into_response());
    };
    let labels = format::wanted_labels(asked.label.trim());
    checks::labels("label", &labels)?;
    let page = (engine.list_sessions(tenant, &labels, asked.from.parse().ok(), SESSIONS)).await?;
    let link = |from: &str| {
        links::to(
            "/sessions",
            &[("tenant", tenant), ("label", &asked.label), ("from", from)],
        )
    };
    let body = html! {
        .heading { h1 { "Sessions" } }
        form.filters role="search" action=(links::to("/sessions", &[])) {
            label.grow { "Label" input type="search" name="label" value=(asked.label) placeholder="key=value"; }
            (layout::tenant_choice(&console, &caller, None))
            button { "Filter" }
        }
        section.card #sessions data-live {
            @if !page.sessions.is_empty() {
                (table(&page.sessions, engine.now()))
            } @else if labels.is_empty() {
                (layout::empty("There are no sessions yet", &html! {
                    "A session is a conversation that the service keeps. Begin one with "
                    code { "continuo run --session demo \"Hello\"" } "."
                }))
            } @else {
                (layout::empty("No session has that label", &html! { "Write a label as " code { "key=value" } "." }))
            }
            nav.pages aria-label="Pages" {
                @if !asked.from.is_empty() { a.button href=(link("")) { "Newest" } }
                @if let Some(last) = page.sessions.last().filter(|_| page.has_more) {
                    a.button href=(link(&SessionCursor::from(last).to_string())) { "Older" }
                }
            }
        }
        (layout::refresh(&link(&asked.from), REFRESH))
    };
    Ok(layout::page(&console, &caller, Section::Sessions, "Sessions", &body).into_response())
}

fn table(sessions: &[Session], now: Timestamp) -> Markup {
    html! {
        table {
            thead { tr { th { "Session" } th { "State" } th.wide { "Labels" } th.number.wide { "Items" } th.number { "Last used" } } }
            tbody {
                @for session in sessions {
                    tr {
                        td.clip { a href=(links::session(&session.tenant, &session.id)) { (session.id) } }
                        td { (state(session)) }
                        td.wide.clip { (labels(session)) }
                        td.number.wide { (format::number(session.summary.item_count - session.summary.removed_count)) }
                        td.number { (format::age(session.last_use(), now)) }
                    }
                }
            }
        }
    }
}

fn state(session: &Session) -> Markup {
    match (session.live_run, session.waiting_run()) {
        (Some(run), _) => html! { a.badge.busy href=(links::run(run)) { "Answering" } },
        (None, Some(run)) => html! { a.badge.warn href=(links::run(run)) { "Input required" } },
        (None, None) => html! { span.badge.plain { "Idle" } },
    }
}

fn labels(session: &Session) -> Markup {
    format::labels(&session.labels, |label| {
        links::to(
            "/sessions",
            &[("tenant", &session.tenant), ("label", label)],
        )
    })
}

pub async fn page(
    State(console): State<Console>,
    caller: Caller,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Markup> {
    let Query(Parameters { id, from, .. }) = parameters?;
    checks::name("id", &id, limits::NAME_SIZE)?;
    let tenant = caller.tenant_to_read(&id)?;
    let page = (console
        .engine
        .session(tenant, &id, from.parse().ok(), ITEMS))
    .await?;
    let link = |from: &str| {
        links::to(
            "/session",
            &[("tenant", tenant), ("id", &id), ("from", from)],
        )
    };
    let body = html! {
        .heading #head data-live {
            @if page.session.live_run.is_some() { (layout::refresh(&link(&from), REFRESH)) }
            h1 { (id) }
            (state(&page.session))
            a.button href=(links::to("/runs", &[("tenant", tenant), ("session", &id)])) { "Its runs" }
        }
        @if !page.session.labels.is_empty() { p { (labels(&page.session)) } }
        section.card #conversation data-live {
            (conversation(&page))
            nav.pages aria-label="Pages" {
                @if !from.is_empty() { a.button href=(link("")) { "Beginning" } }
                @if let Some(next) = &page.next { a.button href=(link(&next.to_string())) { "Later" } }
            }
        }
    };
    Ok(layout::page(
        &console,
        &caller,
        Section::Sessions,
        &format!("Session {id}"),
        &body,
    ))
}

fn conversation(
    SessionPage {
        session,
        items,
        questions,
        ..
    }: &SessionPage,
) -> Markup {
    html! {
        @if items.is_empty() && questions.is_empty() {
            (layout::empty("Nothing has been said yet", &html! { "A run's input and its answer join the session when it ends." }))
        }
        .items {
            @for turn in items.chunk_by(|(_, a), (_, b)| a.run == b.run) {
                @for (item, _) in turn { (items::payload(item, &session.tenant)) }
                @if let Some(run) = turn[0].1.run { a.turn.id href=(links::run(run)) { (run) } }
            }
            @for (run, input) in questions {
                @for item in input { (items::payload(item, &session.tenant)) }
                a.turn href=(links::run(*run)) { "Follow the answer" }
            }
        }
    }
}
