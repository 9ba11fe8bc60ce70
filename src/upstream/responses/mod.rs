//! The Responses API, over HTTP.

mod create;
mod error;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap},
};
use tokio::sync::Semaphore;

use self::{
    create::Form,
    error::{Error, Refusal, retry_after, secrets},
};
use super::{
    endpoint::HttpEndpoint,
    events::{read_events, too_large},
    interface::{Accepted, Create, Events, Prompt, Upstream},
};
use crate::{
    config::Endpoint,
    responses::{Cursor, Malformed, Sequencer, Snapshot},
    run::CallError,
};

/// How long a poll, a cancel or a delete may go without a byte.
const SHORT_CALL_SILENCE: Duration = Duration::from_secs(30);
/// Keeps a mass of runs that all poll at once from opening a connection each.
const SHORT_CALLS_AT_ONCE: usize = 256;
const MAX_ERROR_SIZE: usize = 1 << 20;

/// A server of the Responses API.
pub struct ResponsesApi {
    endpoint: HttpEndpoint,
    /// Has no pool: on a connection that went stale, a create would look sent and unanswered.
    streams: reqwest::Client,
    short_calls: reqwest::Client,
    short_call_permits: Semaphore,
    max_event_size: usize,
}

/// A successful answer, whose body has yet to be read.
struct Answer {
    response: Response,
    /// What signed the request.
    secrets: Vec<String>,
}

impl ResponsesApi {
    /// A client that gives up on any event or Response larger than `max_event_size` bytes.
    pub fn new(endpoint: &Endpoint, max_event_size: u64) -> reqwest::Result<Arc<Self>> {
        let endpoint = HttpEndpoint::new(endpoint);
        Ok(Arc::new(Self {
            streams: endpoint.http_client().pool_max_idle_per_host(0).build()?,
            short_calls: endpoint
                .http_client()
                .read_timeout(SHORT_CALL_SILENCE)
                .build()?,
            short_call_permits: Semaphore::new(SHORT_CALLS_AT_ONCE),
            endpoint,
            max_event_size: usize::try_from(max_event_size).unwrap_or(usize::MAX),
        }))
    }

    async fn short_call(&self, method: Method, path: &[&str]) -> Result<Answer, Error> {
        let mut request = self
            .short_calls
            .request(method.clone(), self.endpoint.url(path));
        if method == Method::POST {
            // Some gateways answer 411 to a POST without a length.
            request = request.header(CONTENT_LENGTH, 0);
        }
        send(request, self.endpoint.headers().await?).await
    }
}

#[async_trait]
impl Upstream for ResponsesApi {
    fn has_read_lag(&self) -> bool {
        self.endpoint.is_azure()
    }

    async fn prepare(&self, prompt: Prompt) -> Result<Create, CallError> {
        let credentials = self.endpoint.headers().await.map_err(Error::from)?;
        let form = Form::of(&prompt);
        let request = (self.streams.post(self.endpoint.url(&["responses"])))
            .header(CONTENT_TYPE, "application/json")
            .header("x-client-request-id", &prompt.trace_id)
            .body(form.body(&prompt));
        let (has_read_lag, limit) = (self.has_read_lag(), self.max_event_size);
        let send = async move {
            let answer = send(request, credentials).await;
            let answer = answer.map_err(|error| error.of_create(form, has_read_lag))?;
            let headers = answer.response.headers();
            let content_type = headers.get(CONTENT_TYPE);
            if content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
                return Ok(Accepted::Whole(Box::new(answer.snapshot(limit).await?)));
            }
            Ok(Accepted::Stream {
                retry_after: retry_after(headers),
                events: answer.events(Sequencer::from_start(), limit),
            })
        };
        Ok(Create {
            background: form.background,
            send: Box::pin(send),
        })
    }

    async fn replay(&self, id: &str, cursor: Cursor) -> Result<Events, CallError> {
        let mut url = self.endpoint.url(&["responses", id]);
        url.query_pairs_mut().append_pair("stream", "true");
        if let Some(last) = cursor.0.and_then(|next| next.checked_sub(1)) {
            url.query_pairs_mut()
                .append_pair("starting_after", &last.to_string());
        }
        let request = self.streams.get(url).header(ACCEPT, "text/event-stream");
        let credentials = self.endpoint.headers().await.map_err(Error::from)?;
        let answer = send(request, credentials).await?;
        Ok(answer.events(Sequencer::from_cursor(cursor), self.max_event_size))
    }

    async fn poll(&self, id: &str) -> Result<Snapshot, CallError> {
        let _permit = self.short_call_permits.acquire().await;
        let answer = self.short_call(Method::GET, &["responses", id]).await?;
        answer.snapshot(self.max_event_size).await
    }

    async fn cancel(&self, id: &str) -> Result<(), CallError> {
        let _permit = self.short_call_permits.acquire().await;
        match self
            .short_call(Method::POST, &["responses", id, "cancel"])
            .await
        {
            // A conflict says that the generation ended first.
            Err(error) if error.status() != Some(StatusCode::CONFLICT) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn delete(&self, id: &str) -> Result<(), CallError> {
        let Err(error) = self.short_call(Method::DELETE, &["responses", id]).await else {
            return Ok(());
        };
        match error.status().map(|status| status.as_u16()) {
            Some(404 | 405 | 410 | 501) => Ok(()),
            // Either the generation is still live, or the server has no such call.
            Some(400) if self.poll(id).await.is_err_and(|error| error.denies_id()) => Ok(()),
            _ => Err(error.into()),
        }
    }
}

impl Answer {
    fn events(self, sequencer: Sequencer, limit: usize) -> Events {
        let body = self.response.bytes_stream();
        let body = body.map_err(|error| Error::from(error).into());
        read_events(body, sequencer, limit, self.secrets)
    }

    async fn snapshot(self, limit: usize) -> Result<Snapshot, CallError> {
        let json = read(self.response, limit).await?;
        let mut snapshot = Snapshot::parse(&json).map_err(CallError::doubtful)?;
        snapshot.redact(&self.secrets);
        Ok(snapshot)
    }
}

async fn send(request: RequestBuilder, credentials: HeaderMap) -> Result<Answer, Error> {
    let secrets = secrets(&credentials);
    let response = request.headers(credentials).send().await?;
    if response.status().is_success() {
        return Ok(Answer { response, secrets });
    }
    let (status, headers) = (response.status(), response.headers().clone());
    // The status is an answer by itself, whatever becomes of the body.
    let body = tokio::time::timeout(SHORT_CALL_SILENCE, read(response, MAX_ERROR_SIZE)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(Error::Refused(Box::new(Refusal::new(
        status, &headers, &body, &secrets,
    ))))
}

async fn read(mut response: Response, limit: usize) -> Result<String, CallError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::from)? {
        if body.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        body.extend_from_slice(&chunk);
    }
    String::from_utf8(body).map_err(|_| CallError::doubtful(Malformed))
}
