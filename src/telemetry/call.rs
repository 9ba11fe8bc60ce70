//! Counts each call to the API, and gives it a span in its caller's trace.

use axum::http::HeaderMap;
use opentelemetry::{Context, context::FutureExt};

use super::{
    catalog::{CALLS, OTHER},
    trace,
};

/// One call. It reports when dropped, since that is all that happens to a call whose caller hangs up.
pub struct CallTelemetry {
    method: &'static str,
    trace: Context,
    answer: Answer,
}

/// How a call was answered.
pub struct Answer {
    /// The protocol's name for the outcome.
    pub code: &'static str,
    /// The reason of an error, or empty.
    pub reason: String,
    /// Whether the service is to blame.
    pub is_fault: bool,
}

impl CallTelemetry {
    /// A call has come in. Its `method` is absent if the service has none by the name that it gives.
    pub fn begin(service: &str, method: Option<&'static str>, headers: &HeaderMap) -> Self {
        let method = method.unwrap_or(OTHER);
        Self {
            method,
            trace: trace::begin_call(service, method, headers),
            answer: Answer {
                code: "CANCELLED",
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
        CALLS.with([self.method, code, reason]).increment(1);
        trace::end_call(&self.trace, code, reason, *is_fault);
    }
}
