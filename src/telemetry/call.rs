//! Counts each call to the API, and gives it a span in its caller's trace.

use axum::http::HeaderMap;
use opentelemetry::{Context, context::FutureExt};

use super::{
    catalog::{CALLS, OTHER},
    trace,
};

/// One call. It reports when dropped, since that is all that happens to a call whose caller hangs up.
pub struct CallTelemetry {
    method: String,
    is_http: bool,
    trace: Context,
    answer: Answer,
}

/// How a call was answered.
pub struct Answer {
    /// The protocol's name for the outcome.
    pub code: String,
    /// The reason of an error, or empty.
    pub reason: String,
    /// Whether the service is to blame.
    pub is_fault: bool,
}

impl CallTelemetry {
    /// A gRPC call has come in. Its `method` is absent if the service has none by the name that it gives.
    pub fn of_grpc(service: &str, method: Option<&str>, headers: &HeaderMap) -> Self {
        let method = method.unwrap_or(OTHER);
        let name = format!("{service}/{method}");
        let attributes = [("rpc.system.name", "grpc"), ("rpc.method", &name)];
        Self::new(method, false, trace::begin_call(&name, attributes, headers))
    }

    /// An HTTP request has come in, with its method and its route if the service has those.
    pub fn of_http(route: Option<(&str, &str)>, headers: &HeaderMap) -> Self {
        let name = route.map_or(OTHER.to_owned(), |(method, path)| {
            format!("{method} {path}")
        });
        let (method, path) = route.unwrap_or((OTHER, ""));
        let attributes = [("http.request.method", method), ("http.route", path)];
        Self::new(&name, true, trace::begin_call(&name, attributes, headers))
    }

    fn new(method: &str, is_http: bool, trace: Context) -> Self {
        Self {
            method: method.to_owned(),
            is_http,
            trace,
            answer: Answer {
                code: "CANCELLED".to_owned(),
                reason: String::new(),
                is_fault: false,
            },
        }
    }

    /// Puts `work` in the call's trace.
    pub fn in_trace<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        work.with_context(self.trace.clone())
    }

    /// The answer has begun.
    pub fn end(mut self, answer: Answer) {
        self.answer = answer;
    }
}

impl Drop for CallTelemetry {
    fn drop(&mut self) {
        let Answer {
            code,
            reason,
            is_fault,
        } = &self.answer;
        CALLS.with([&self.method, code, reason]).increment(1);
        trace::end_call(&self.trace, self.is_http, code, reason, *is_fault);
    }
}
