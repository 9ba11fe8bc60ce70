//! What both protocols do alike over HTTP: signing in, sending a create and listing the models.

use std::{mem, time::Duration};

use bytes::Bytes;
use reqwest::{
    Method,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap},
};
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    answer::{Answer, Private},
    endpoint::HttpEndpoint,
    error::Error,
    http,
    interface::Prompt,
    recognition::{Props, Recognition},
    spares,
};
use crate::{
    budget::without_blocking,
    config::{self, Conduct},
    run::CallError,
};

/// How long a poll, a cancel or a delete may go without a byte.
const SHORT_CALL_SILENCE: Duration = Duration::from_secs(30);
/// A caller waits for the list of models, and can do without.
const MODELS_TIME: Duration = Duration::from_secs(5);
/// Keeps a mass of runs that all poll at once from opening a connection each.
const SHORT_CALLS_AT_ONCE: usize = 256;

pub struct Client {
    pub endpoint: HttpEndpoint,
    pub conduct: Conduct,
    /// Gives each request a connection that has not been used.
    pub streams: reqwest::Client,
    short_calls: reqwest::Client,
    pub short_call_permits: Semaphore,
    pub max_event_size: usize,
    pub recognition: Recognition,
}

impl Client {
    pub fn new(upstream: &config::Upstream, max_event_size: u64) -> reqwest::Result<Self> {
        let endpoint = HttpEndpoint::new(&upstream.endpoint);
        let short_calls = endpoint.http_client().read_timeout(SHORT_CALL_SILENCE);
        Ok(Self {
            streams: spares::client(endpoint.url(&[]), || endpoint.http_client())?,
            short_calls: short_calls.build()?,
            short_call_permits: Semaphore::new(SHORT_CALLS_AT_ONCE),
            recognition: Recognition::of(&endpoint),
            endpoint,
            conduct: upstream.conduct,
            max_event_size: usize::try_from(max_event_size).unwrap_or(usize::MAX),
        })
    }

    pub async fn credentials(&self) -> Result<HeaderMap, Error> {
        Ok(self.endpoint.headers().await?)
    }

    pub async fn short_call(&self, method: Method, url: Url) -> Result<Answer, Error> {
        let mut request = self.short_calls.request(method.clone(), url);
        if method == Method::POST {
            // Some gateways answer 411 to a POST without a length.
            request = request.header(CONTENT_LENGTH, 0);
        }
        Answer::to(request, self.credentials().await?).await
    }

    /// Signs in and has `write` make a create's body. Returns what sends that to `path`, once it is awaited.
    pub async fn create<W>(
        &self,
        path: &[&str],
        mut prompt: Prompt,
        server: Option<Props>,
        write: W,
    ) -> Result<impl Future<Output = Result<Answer, Error>> + use<W>, CallError>
    where
        W: FnOnce(Prompt) -> Result<Vec<Bytes>, CallError>,
    {
        let credentials = self.credentials().await?;
        let request = (self.streams.post(self.endpoint.url(path)))
            .header(CONTENT_TYPE, "application/json")
            .header("x-client-request-id", &prompt.trace_id);
        let reservation = mem::take(&mut prompt.reservation);
        let (private, body) =
            without_blocking(prompt.size(), || (Private::of(&prompt), write(prompt)));
        let (request, progress) = http::with_body(request, body?, reservation);
        let recognition = self.recognition.clone();
        Ok(async move {
            let mut answer = match Answer::to_create(request, credentials, private).await {
                Err(Error::Broken(cause)) if progress.has_unsent_bytes() => {
                    Err(Error::CutShort(cause))
                }
                answer => answer,
            }?;
            recognition.note_answer(answer.response.headers());
            answer.source.context_size = server.and_then(|it| it.context_size);
            Ok(answer)
        })
    }

    pub async fn models(&self) -> Result<Vec<String>, CallError> {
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
