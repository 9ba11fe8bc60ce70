//! Which request goes to which page.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::Redirect,
    routing::{MethodRouter, get, post},
};

use super::{
    answer, approvals, error::PageError, guard, items, links::ROOT, overview, run, runs, sessions,
    sign_in, state::Console, try_agent,
};
use crate::api::http::Access;

/// The console, which answers to the host names that `access` allows.
pub fn router(console: Console, access: Access) -> Router {
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/runs", get(runs::page))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/status", get(run::status))
        .route("/runs/{id}/answer", get(answer::events))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route("/runs/{id}/decide", post(approvals::decide))
        .route("/runs/{id}/continue", post(approvals::go_on))
        .route("/runs/{id}/dismiss", post(approvals::dismiss))
        .route("/sessions", get(sessions::list))
        .route("/session", get(sessions::page))
        .route("/blob", get(items::blob))
        .route("/try", get(try_agent::page).post(try_agent::start))
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/sign-out", post(sign_in::sign_out))
        .route(
            "/console.css",
            asset("text/css", include_str!("assets/console.css")),
        )
        .route(
            "/console.js",
            asset("text/javascript", include_str!("assets/console.js")),
        )
        .route(
            "/answer.js",
            asset("text/javascript", include_str!("assets/answer.js")),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .fallback(async || PageError::new(StatusCode::NOT_FOUND, "there is no such page"))
        .with_state(console)
        .layer(middleware::from_fn_with_state(
            Arc::new(access),
            guard::admit,
        ));
    Router::new()
        .nest(ROOT, pages)
        .route(&format!("{ROOT}/"), get(Redirect::to(ROOT)))
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Console> {
    get((
        [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))],
        text,
    ))
}
