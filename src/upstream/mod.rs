//! The Responses client: one call at a time, with its outcome classified. Retrying is the caller's.

mod create;
mod credential_error;
mod endpoint;
mod entra;
mod error;
mod events;
mod http;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use reqwest::{
    Method, RequestBuilder, Response,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
};
use tokio::sync::Semaphore;

pub use self::{
    create::Create,
    credential_error::CredentialError,
    endpoint::HttpEndpoint,
    error::{Error, Refusal},
    events::{Events, Heard},
};
use crate::{
    config::Endpoint,
    responses::{Cursor, Snapshot},
};

/// How long a poll, a cancel or a delete may go without a byte.
const SHORT_CALL_SILENCE: Duration = Duration::from_secs(30);
/// Keeps a mass of runs that all poll at once from opening a connection each.
const SHORT_CALLS_AT_ONCE: usize = 256;

/// One upstream. Clones share connections.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    endpoint: HttpEndpoint,
    /// Has no pool: on a connection that went stale, a create would look sent and unanswered.
    streams: reqwest::Client,
    short_calls: reqwest::Client,
    short_call_permits: Semaphore,
    max_event_size: usize,
}

/// The headers that sign one request.
pub struct Credentials(HeaderMap);

/// How an upstream took a create.
pub enum Accepted {
    /// It streams the generation.
    Stream(Box<Events>),
    /// It answered with the Response, finished or not.
    Whole(Box<Snapshot>),
}

impl Client {
    /// A client that gives up on any event or Response larger than `max_event_size` bytes.
    pub fn new(endpoint: Endpoint, max_event_size: usize) -> reqwest::Result<Self> {
        let endpoint = HttpEndpoint::new(&endpoint);
        Ok(Self(Arc::new(Shared {
            streams: endpoint.http_client().pool_max_idle_per_host(0).build()?,
            short_calls: endpoint
                .http_client()
                .read_timeout(SHORT_CALL_SILENCE)
                .build()?,
            short_call_permits: Semaphore::new(SHORT_CALLS_AT_ONCE),
            endpoint,
            max_event_size,
        })))
    }

    /// Whether the upstream may deny a response that it has only just made.
    pub fn has_read_lag(&self) -> bool {
        self.0.endpoint.is_azure()
    }

    /// Signs in. This can be slow, and is apart from [`create`](Self::create) so that a crash
    /// during it leaves no doubt.
    pub async fn credentials(&self) -> Result<Credentials, Error> {
        Ok(Credentials(self.0.endpoint.headers().await?))
    }

    /// Starts a generation. The upstream logs `trace_id`, but does not deduplicate by it.
    pub async fn create(
        &self,
        body: Bytes,
        trace_id: &str,
        credentials: Credentials,
    ) -> Result<Accepted, Error> {
        let request = (self.0.streams.post(self.0.endpoint.url(&["responses"])))
            .header(CONTENT_TYPE, "application/json")
            .header("x-client-request-id", trace_id)
            .body(body);
        let response = send(request, credentials).await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        Ok(
            if content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
                Accepted::Whole(Box::new(self.snapshot(response).await?))
            } else {
                Accepted::Stream(Box::new(Events::first(response, self.0.max_event_size)))
            },
        )
    }

    /// Streams the events of a generation from `cursor` on.
    pub async fn replay(&self, id: &str, cursor: Cursor) -> Result<Events, Error> {
        let mut url = self.0.endpoint.url(&["responses", id]);
        url.query_pairs_mut().append_pair("stream", "true");
        if let Some(last) = cursor.0.and_then(|next| next.checked_sub(1)) {
            url.query_pairs_mut()
                .append_pair("starting_after", &last.to_string());
        }
        let request = self.0.streams.get(url).header(ACCEPT, "text/event-stream");
        let response = send(request, self.credentials().await?).await?;
        Ok(Events::replayed(response, self.0.max_event_size, cursor))
    }

    /// A generation as it stands.
    pub async fn poll(&self, id: &str) -> Result<Snapshot, Error> {
        let _permit = self.0.short_call_permits.acquire().await;
        self.snapshot(self.short_call(Method::GET, &["responses", id]).await?)
            .await
    }

    /// Stops a background generation.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        let _permit = self.0.short_call_permits.acquire().await;
        self.short_call(Method::POST, &["responses", id, "cancel"])
            .await
            .map(drop)
    }

    /// Removes the upstream's copy of a generation, if it keeps one.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        let Err(error) = self.short_call(Method::DELETE, &["responses", id]).await else {
            return Ok(());
        };
        match error.status() {
            Some(404 | 405 | 410 | 501) => Ok(()),
            // Either the generation is still live, or the server has no such call.
            Some(400) if self.poll(id).await.is_err_and(|error| error.denies_id()) => Ok(()),
            _ => Err(error),
        }
    }

    async fn short_call(&self, method: Method, path: &[&str]) -> Result<Response, Error> {
        let mut request = self
            .0
            .short_calls
            .request(method.clone(), self.0.endpoint.url(path));
        if method == Method::POST {
            // Some gateways answer 411 to a POST without a length.
            request = request.header(reqwest::header::CONTENT_LENGTH, 0);
        }
        send(request, self.credentials().await?).await
    }

    async fn snapshot(&self, response: Response) -> Result<Snapshot, Error> {
        Ok(Snapshot::parse(
            &read(response, self.0.max_event_size).await?,
        )?)
    }
}

async fn send(
    request: RequestBuilder,
    Credentials(credentials): Credentials,
) -> Result<Response, Error> {
    const MAX_ERROR_SIZE: usize = 1 << 20;
    let response = request.headers(credentials.clone()).send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (status, headers) = (response.status(), response.headers().clone());
    // The status is an answer by itself, whatever becomes of the body.
    let body = tokio::time::timeout(SHORT_CALL_SILENCE, read(response, MAX_ERROR_SIZE)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(Error::Refused(Box::new(Refusal::new(
        status,
        &headers,
        &body,
        &credentials,
    ))))
}

async fn read(mut response: Response, limit: usize) -> Result<String, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(Error::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    String::from_utf8(body).map_err(|_| crate::responses::Malformed.into())
}
