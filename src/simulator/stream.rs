//! One connection to a response: the create or a resume, with its fault.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use async_stream::stream;
use axum::{
    Json,
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use serde_json::json;
use tokio::time::sleep;

use super::{
    Dialect, ErrorShape, Failure, Fault, Keepalive, OnCancel, Status, generation::Generation,
    plan::error_fields, socket::CloseHandle, state::AppState, timeline::Event,
};

/// How often [`Fault::OnlyKeepalives`] sends one when the reply does not say.
const KEEPALIVE_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Connection {
    app: Arc<AppState>,
    generation: Arc<Generation>,
    closer: CloseHandle,
    fault: Fault,
    streaming: bool,
    keepalives: u64,
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.generation.background {
            self.generation.cancel();
        }
        if self.streaming {
            self.app.counts.lock().streams -= 1;
        }
    }
}

impl Connection {
    pub fn new(app: Arc<AppState>, generation: Arc<Generation>, closer: CloseHandle) -> Self {
        Self {
            fault: generation.next_fault(),
            app,
            generation,
            closer,
            streaming: false,
            keepalives: 0,
        }
    }

    /// Answers with the response object: once it is queued, or in the foreground once it has ended.
    pub async fn answer_whole(self) -> Response {
        if let Some(error) = self.before_headers().await {
            return error;
        }
        let generation = &self.generation;
        let status = if generation.background {
            generation.reach(1).await;
            Status::Queued
        } else {
            generation.reach(usize::MAX).await;
            generation.status()
        };
        Json(generation.response(status)).into_response()
    }

    /// Answers with the events from index `from` on.
    pub async fn answer_stream(mut self, from: usize) -> Response {
        if let Some(error) = self.before_headers().await {
            return error;
        }
        // Subscribed first, so that a stream that is counted can also be cut.
        let mut cut = self.app.lock().cut.subscribe();
        self.app.counts.lock().streams += 1;
        self.streaming = true;
        let closer = self.closer.clone();
        let body = stream! {
            for await frame in self.frames(from).take_until(&mut cut) {
                yield Ok::<_, Infallible>(frame);
            }
            if cut.is_terminated() {
                closer.close_after_flush::<()>().await;
            }
        };
        let headers = [(CONTENT_TYPE, "text/event-stream; charset=utf-8")];
        (headers, Body::from_stream(body)).into_response()
    }

    async fn before_headers(&self) -> Option<Response> {
        match &self.fault {
            Fault::Drop => self.closer.close_after_flush().await,
            Fault::Answer(error) => return Some(error.clone().into_response()),
            Fault::LateHeaders(delay) => sleep(*delay).await,
            Fault::HoldHeaders(gate) => self.app.gates.pass(gate).await,
            _ => {}
        }
        None
    }

    fn frames(mut self, from: usize) -> impl Stream<Item = Bytes> {
        stream! {
            let generation = self.generation.clone();
            let Generation { plan, reply, .. } = &*generation;
            let is_openrouter = self.app.dialect == Dialect::OpenRouter;
            let mut next = if matches!(self.fault, Fault::IgnoreCursor) { 0 } else { from };
            let fault_index = self.fault.place().and_then(|at| plan.locate(at, next));
            if is_openrouter {
                yield Bytes::from(": OPENROUTER PROCESSING\n\n");
            }
            loop {
                let is_at_fault = fault_index == Some(next);
                if is_at_fault {
                    match self.fault {
                        Fault::Cut(_) => self.closer.close_after_flush().await,
                        Fault::Close(_) => return,
                        Fault::Stall(_) => pending().await,
                        Fault::Junk(_) => yield Bytes::from("data: {\"type\": not JSON\n\n"),
                        Fault::ErrorEvent(_) => {
                            let fields = error_fields(&Failure::default(), ErrorShape::Nested);
                            let number = plan.timeline.number(next);
                            yield Event::new("error", number, &fields.to_string()).to_sse();
                            return;
                        }
                        Fault::OnlyKeepalives(_) => loop {
                            let usual = Keepalive::every(KEEPALIVE_INTERVAL);
                            yield self.keepalive(reply.keepalive.or(Some(usual))).await;
                        },
                        _ => {}
                    }
                }
                while let Some(keepalive) = self.wait_for(next).await {
                    yield keepalive;
                }
                let exists = next < generation.progress.borrow().events();
                let Some(mut event) = exists.then(|| plan.timeline.event(next)).flatten() else {
                    break;
                };
                match self.fault {
                    Fault::ReorderKeys => event.reorder_keys(),
                    Fault::CutMidEvent(_) if is_at_fault => {
                        let frame = event.to_sse();
                        yield frame.slice(..frame.len() - 2 - event.data.len() / 2);
                        self.closer.close_after_flush().await
                    }
                    _ => {}
                }
                if let Some(callback) = &reply.on_delta
                    && plan.timeline.is_delta(next)
                {
                    callback.0();
                }
                yield event.to_sse();
                next += 1;
            }
            match (generation.status(), reply.on_cancel) {
                (Status::Cancelled, OnCancel::Hang) => loop {
                    yield self.keepalive(reply.keepalive).await;
                },
                (Status::Cancelled, OnCancel::Failed) => {
                    let fields = json!({"response": plan.bare_response(Status::Cancelled)});
                    let number = plan.timeline.number(generation.progress.borrow().events());
                    yield Event::new("response.failed", number, &fields.to_string()).to_sse();
                }
                _ if is_openrouter => yield Bytes::from("data: [DONE]\n\n"),
                _ => {}
            }
        }
    }

    /// Waits until the event at `index` exists or never will, unless a keepalive falls due first.
    async fn wait_for(&mut self, index: usize) -> Option<Bytes> {
        let generation = self.generation.clone();
        tokio::select! {
            biased;
            () = generation.reach(index.saturating_add(1)) => None,
            keepalive = self.keepalive(generation.reply.keepalive) => Some(keepalive),
        }
    }

    /// The next keepalive, when it is due. With none configured, that is never.
    async fn keepalive(&mut self, keepalive: Option<Keepalive>) -> Bytes {
        let Some(keepalive) = keepalive else {
            return pending().await;
        };
        sleep(keepalive.every).await;
        let kind = match keepalive.prefixed {
            true => "response.keep_alive",
            false => "keepalive",
        };
        let number = keepalive.first_number.saturating_add(self.keepalives);
        self.keepalives += 1;
        self.app.counts.lock().keepalives += 1;
        Event::new(kind, Some(number), "{}").to_sse()
    }
}
