//! Keeping other sites from driving the console, framing it or reading it.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{HOST, ORIGIN},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::error::PageError;
use crate::api::http::Access;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer`, a form would send no origin either.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub async fn admit(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let refusal = |message| PageError::new(StatusCode::FORBIDDEN, message).into_response();
    let mut response = if let Err(message) = access.check_host(&request) {
        refusal(message)
    } else if !request.method().is_safe() && !is_from_own_page(&request) {
        refusal("only the console's own pages may send this form")
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and to loopback, and `Origin` with any form.
fn is_from_own_page(request: &Request) -> bool {
    let header = |name: &str| request.headers().get(name)?.to_str().ok();
    if let Some(site) = header("sec-fetch-site") {
        return site == "same-origin";
    }
    let host = header(HOST.as_str()).or(request.uri().authority().map(|it| it.as_str()));
    let origin = header(ORIGIN.as_str()).and_then(|it| it.split_once("://"));
    origin.is_some_and(|(_, origin)| Some(origin) == host)
}
