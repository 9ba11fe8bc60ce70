//! Reports each HTTP request to telemetry, whether or not it gets as far as a handler.

use axum::{
    extract::{MatchedPath, Request, State},
    http::Method,
    middleware::Next,
    response::Response,
};

use super::error::Reason;
use crate::telemetry::{Answer, CallTelemetry};

/// A caller can send any method, and only these may become labels.
const METHODS: [Method; 3] = [Method::GET, Method::POST, Method::DELETE];

/// A route has one name under all `prefixes`.
pub async fn report(
    State(prefixes): State<&'static [&'static str]>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.extensions().get::<MatchedPath>();
    let path = path.and_then(|path| {
        prefixes
            .iter()
            .find_map(|it| path.as_str().strip_prefix(it))
    });
    let method = METHODS
        .contains(request.method())
        .then(|| request.method().as_str());
    let call = CallTelemetry::of_http(method.zip(path), request.headers());

    let response = call.in_trace(next.run(request)).await;
    let reason = response.extensions().get::<Reason>();
    call.end(Answer {
        code: response.status().as_str().to_owned(),
        reason: reason.map_or("", |reason| reason.0).to_owned(),
        is_fault: response.status().is_server_error(),
    });
    response
}
