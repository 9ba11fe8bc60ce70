//! The Responses API, over HTTP.

mod answer;
mod create;
mod error;

use std::{mem, sync::Arc, time::Duration};

use async_trait::async_trait;
use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap},
};
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use self::{
    answer::{Answer, Private},
    create::{ENCRYPTED_REASONING, Form},
    error::Error,
};
use super::{
    endpoint::HttpEndpoint,
    http,
    interface::{Create, Events, Prompt, Upstream},
};
use crate::{
    budget::without_blocking,
    config::{self, Conduct},
    responses::{Cursor, Sequencer, Snapshot},
    run::CallError,
};

/// How long a poll, a cancel or a delete may go without a byte.
const SHORT_CALL_SILENCE: Duration = Duration::from_secs(30);
/// A caller waits for the list of models, and can do without.
const MODELS_TIME: Duration = Duration::from_secs(5);
/// Keeps a mass of runs that all poll at once from opening a connection each.
const SHORT_CALLS_AT_ONCE: usize = 256;

/// A server of the Responses API.
pub struct ResponsesApi {
    endpoint: HttpEndpoint,
    conduct: Conduct,
    /// Has no pool: on a connection that went stale, a create would look sent and unanswered.
    streams: reqwest::Client,
    short_calls: reqwest::Client,
    short_call_permits: Semaphore,
    max_event_size: usize,
}

impl ResponsesApi {
    /// A client that gives up on any event or Response larger than `max_event_size` bytes.
    pub fn new(upstream: &config::Upstream, max_event_size: u64) -> reqwest::Result<Arc<Self>> {
        let endpoint = HttpEndpoint::new(&upstream.endpoint);
        Ok(Arc::new(Self {
            streams: endpoint.http_client().pool_max_idle_per_host(0).build()?,
            short_calls: endpoint
                .http_client()
                .read_timeout(SHORT_CALL_SILENCE)
                .build()?,
            short_call_permits: Semaphore::new(SHORT_CALLS_AT_ONCE),
            endpoint,
            conduct: upstream.conduct,
            max_event_size: usize::try_from(max_event_size).unwrap_or(usize::MAX),
        }))
    }

    async fn short_call(&self, method: Method, url: Url) -> Result<Answer, Error> {
        let mut request = self.short_calls.request(method.clone(), url);
        if method == Method::POST {
            // Some gateways answer 411 to a POST without a length.
            request = request.header(CONTENT_LENGTH, 0);
        }
        Answer::to(request, self.endpoint.headers().await?).await
    }

    /// Where to read a generation. A GET gives only what it asks for itself, and may not ask for encrypted reasoning.
    fn read_url(&self, id: &str, include: &[String]) -> Url {
        let mut url = self.endpoint.url(&["responses", id]);
        for name in include.iter().filter(|name| *name != ENCRYPTED_REASONING) {
            url.query_pairs_mut().append_pair("include[]", name);
        }
        url
    }

    /// llama-server's `/props`, which is beside its `/v1`. One that serves several models has to be told which.
    fn props_request(&self, model: &str, credentials: &HeaderMap) -> Option<Box<RequestBuilder>> {
        let mut url = self.endpoint.url_beside_version("props")?;
        url.query_pairs_mut().append_pair("model", model);
        Some(Box::new(
            self.short_calls.get(url).headers(credentials.clone()),
        ))
    }
}

#[async_trait]
impl Upstream for ResponsesApi {
    fn has_read_lag(&self) -> bool {
        self.endpoint.is_azure() && self.conduct.store
    }

    async fn prepare(&self, mut prompt: Prompt) -> Result<Create, CallError> {
        let credentials = self.endpoint.headers().await.map_err(Error::from)?;
        let form = Form::of(&prompt, self.conduct);
        let props = self.props_request(&prompt.settings.model, &credentials);
        let (conduct, has_read_lag, limit) =
            (self.conduct, self.has_read_lag(), self.max_event_size);
        let request = (self.streams.post(self.endpoint.url(&["responses"])))
            .header(CONTENT_TYPE, "application/json")
            .header("x-client-request-id", &prompt.trace_id);
        let reservation = mem::take(&mut prompt.reservation);
        let size = prompt.options.size() + prompt.settings.instructions.len();
        let (private, body) = without_blocking(size, || (Private::of(&prompt), form.body(prompt)));
        let request = http::with_body(request, body, reservation);
        let send = async move {
            let answer = Answer::to_create(request, credentials, private).await;
            let answer = answer.map_err(|error| error.of_create(form, conduct, has_read_lag))?;
            answer.accepted(props, limit).await
        };
        Ok(Create {
            background: form.background,
            send: Box::pin(send),
        })
    }

    async fn replay(
        &self,
        id: &str,
        include: &[String],
        cursor: Cursor,
    ) -> Result<Events, CallError> {
        let mut url = self.read_url(id, include);
        url.query_pairs_mut().append_pair("stream", "true");
        if let Some(last) = cursor.0.and_then(|next| next.checked_sub(1)) {
            url.query_pairs_mut()
                .append_pair("starting_after", &last.to_string());
        }
        let request = self.streams.get(url).header(ACCEPT, "text/event-stream");
        let credentials = self.endpoint.headers().await.map_err(Error::from)?;
        let answer = Answer::to(request, credentials).await?;
        Ok(answer.events(Sequencer::from_cursor(cursor), self.max_event_size))
    }

    async fn poll(&self, id: &str, include: &[String]) -> Result<Snapshot, CallError> {
        let _permit = self.short_call_permits.acquire().await;
        let (url, plain_url) = (self.read_url(id, include), self.read_url(id, &[]));
        let answer = match self.short_call(Method::GET, url.clone()).await {
            // An answer without the extras is better than none.
            Err(error) if error.status() == Some(StatusCode::BAD_REQUEST) && url != plain_url => {
                self.short_call(Method::GET, plain_url).await
            }
            answer => answer,
        };
        answer?.snapshot(self.max_event_size).await
    }

    async fn cancel(&self, id: &str) -> Result<(), CallError> {
        let _permit = self.short_call_permits.acquire().await;
        let url = self.endpoint.url(&["responses", id, "cancel"]);
        match self.short_call(Method::POST, url).await {
            // A conflict says that the generation ended first.
            Err(error) if error.status() != Some(StatusCode::CONFLICT) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn delete(&self, id: &str) -> Result<(), CallError> {
        let url = self.endpoint.url(&["responses", id]);
        let Err(error) = self.short_call(Method::DELETE, url).await else {
            return Ok(());
        };
        let (status, error) = (error.status(), CallError::from(error));
        let has_no_copy = match status {
            // Either the generation is still live, or the server has no such call.
            Some(StatusCode::BAD_REQUEST) => {
                self.poll(id, &[]).await.is_err_and(|it| it.denies_id())
            }
            _ => error.denies_id(),
        };
        if has_no_copy { Ok(()) } else { Err(error) }
    }

    async fn models(&self) -> Result<Vec<String>, CallError> {
        // Azure lists what could be deployed, and a request has to name a deployment.
        if self.endpoint.is_azure() {
            return Ok(Vec::new());
        }
        let listing = timeout(MODELS_TIME, async {
            let _permit = self.short_call_permits.acquire().await;
            let answer = self.short_call(Method::GET, self.endpoint.url(&["models"]));
            answer.await?.models(self.max_event_size).await
        });
        listing.await.map_err(CallError::doubtful)?
    }
}
