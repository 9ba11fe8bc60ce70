//! Exchanging a key for a ticket in a cookie.

use std::time::Duration;

use axum::{
    Form,
    extract::{
        Query, State,
        rejection::{FormRejection, QueryRejection},
    },
    http::{
        HeaderMap, StatusCode,
        header::{ORIGIN, SET_COOKIE},
    },
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    error::Result,
    layout,
    links::{self, ROOT},
    state::Console,
    viewer::COOKIE_NAME,
};
use crate::config::{Proof, Ticket};

const TICKET_LIFE: Duration = Duration::from_secs(12 * 60 * 60);

#[derive(Deserialize)]
pub struct Destination {
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
pub struct Submission {
    key: String,
    #[serde(default)]
    next: String,
}

pub async fn page(
    State(console): State<Console>,
    query: Result<Query<Destination>, QueryRejection>,
) -> Result<Markup> {
    Ok(form(&console, &query?.next, false))
}

pub async fn submit(
    State(console): State<Console>,
    headers: HeaderMap,
    submission: Result<Form<Submission>, FormRejection>,
) -> Result<Response> {
    let Form(Submission { key, next }) = submission?;
    if console
        .engine
        .config()
        .holder(&Proof::of_key(&key))
        .is_none()
    {
        return Ok((StatusCode::FORBIDDEN, form(&console, &next, true)).into_response());
    }
    // A whole hour, so that a key has only a few tickets for the engine to watch.
    let ticket = Ticket::new(&key, (console.engine.now() + TICKET_LIFE).start_of_hour());
    // A proxy may end TLS before the service.
    let is_https = (headers.get(ORIGIN)).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let secure = if console.has_tls || is_https {
        "; Secure"
    } else {
        ""
    };
    let cookie = format!("{COOKIE_NAME}={ticket}; Path={ROOT}; HttpOnly; SameSite=Lax{secure}");
    let is_own_page = next.starts_with(ROOT) && next.bytes().all(|it| it.is_ascii_graphic());
    let next = if is_own_page { &next } else { ROOT };
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

pub async fn sign_out() -> impl IntoResponse {
    let cookie = format!("{COOKIE_NAME}=; Path={ROOT}; Max-Age=0");
    ([(SET_COOKIE, cookie)], Redirect::to(ROOT))
}

fn form(console: &Console, next: &str, was_refused: bool) -> Markup {
    let config = console.engine.config();
    let body = html! {
        section.card.alone {
            h1 { "Sign in" }
            @if config.tenants.is_empty() && config.operators.is_empty() {
                p {
                    "Beyond loopback the console needs a key, and this service has none. Add an operator under "
                    code { "[operators.NAME]" } " in its configuration, and restart it."
                }
            } @else {
                p.muted { "A tenant's key shows that tenant's runs. An operator's key shows all." }
                form.stack method="post" action=(links::to("/sign-in", &[])) {
                    input type="hidden" name="next" value=(next);
                    label { "Key" input type="password" name="key" autocomplete="current-password" required autofocus; }
                    @if was_refused {
                        p.notice.bad role="alert" { "The service does not know that key." }
                    }
                    button.primary { "Sign in" }
                }
            }
        }
    };
    layout::bare("Sign in", &body)
}
