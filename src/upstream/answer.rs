//! Sending a request, and reading what comes back.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::{
    RequestBuilder, Response,
    header::{CONTENT_TYPE, HeaderMap},
};
use serde::Deserialize;

use super::{
    error::{Error, Refusal, request_id, retry_after, secrets},
    events::{Source, too_large},
    http,
    interface::{Accepted, Body, Events, Prompt},
};
use crate::{
    budget::without_blocking,
    responses::{Malformed, Secrets, Snapshot, tool_credentials},
    run::{CallError, CallErrorKind, Failure, Reason},
};

const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_SIZE: usize = 1 << 20;
const MAX_MEDIA_TYPE: usize = 100;

/// What no error may quote of a create.
#[derive(Default)]
pub struct Private {
    credentials: Secrets,
    /// Only a refusal is searched for these, so that no live run has to keep them.
    instructions: Secrets,
}

impl Private {
    pub fn of(
        Prompt {
            settings, options, ..
        }: &Prompt,
    ) -> Self {
        let has_agent = !settings.agent.is_empty();
        Self {
            credentials: tool_credentials(options)
                .iter()
                .map(String::as_str)
                .collect(),
            instructions: Secrets::within(if has_agent {
                &settings.instructions
            } else {
                ""
            }),
        }
    }
}

/// A successful answer, whose body has yet to be read.
pub struct Answer {
    pub response: Response,
    pub source: Source,
}

impl Answer {
    /// Signs and sends `request`.
    pub async fn to(request: RequestBuilder, credentials: HeaderMap) -> Result<Self, Error> {
        Self::to_create(request, credentials, Private::default()).await
    }

    /// The same, for a request whose body has something `private`.
    pub async fn to_create(
        request: RequestBuilder,
        credentials: HeaderMap,
        private: Private,
    ) -> Result<Self, Error> {
        let secrets = secrets(&credentials).and(&private.credentials);
        let response = request.headers(credentials).send().await?;
        if response.status().is_success() {
            let source = Source {
                secrets,
                request_id: request_id(response.headers()),
                context_size: None,
            };
            return Ok(Self { response, source });
        }
        let secrets = secrets.and(&private.instructions);
        let (status, headers) = (response.status(), response.headers().clone());
        // The status is an answer by itself, whatever becomes of the body.
        let body = tokio::time::timeout(ERROR_BODY_TIMEOUT, read(response, MAX_ERROR_SIZE)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        Err(Error::Refused(Box::new(Refusal::new(
            status, &headers, &body, &secrets,
        ))))
    }

    /// Reads the answer to a create: a stream with `events`, and anything else that is JSON with `whole`.
    pub async fn accepted(
        self,
        events: impl FnOnce(Self) -> Events,
        whole: impl AsyncFnOnce(Self) -> Result<Body, CallError>,
    ) -> Result<Accepted, CallError> {
        let (media_type, retry_after) = (self.media_type(), retry_after(self.response.headers()));
        let request_id = self.source.request_id.clone();
        let body = match media_type.as_str() {
            "application/json" => whole(self).await?,
            "text/html" | "application/xhtml+xml" => return Err(self.web_page(&media_type)),
            "text/event-stream" | "" => Body::Stream(events(self)),
            // Some servers mislabel a stream, so the type is blamed only if it breaks.
            _ => Body::Stream(
                events(self)
                    .map_err(move |error| match error.kind {
                        CallErrorKind::Doubtful => CallError::doubtful(format_args!(
                            "{error}, in an answer of type {media_type}"
                        )),
                        _ => error,
                    })
                    .boxed(),
            ),
        };
        Ok(Accepted {
            body,
            retry_after,
            request_id,
        })
    }

    /// Its body as it arrives, and what is known of it beside that.
    pub fn into_parts(self) -> (impl Stream<Item = Result<Bytes, CallError>>, Source) {
        let body = self.response.bytes_stream();
        (body.map_err(|error| Error::from(error).into()), self.source)
    }

    /// Reads a list of models.
    pub async fn models(self, limit: usize) -> Result<Vec<String>, CallError> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Model>,
        }
        #[derive(Deserialize)]
        struct Model {
            id: String,
        }

        let list = serde_json::from_str::<List>(&read(self.response, limit).await?);
        let list = list.map_err(|_| CallError::doubtful(Malformed))?;
        Ok(list.data.into_iter().map(|model| model.id).collect())
    }

    /// Reads a Response.
    pub async fn snapshot(
        self,
        parse: fn(&str) -> Result<Snapshot, Malformed>,
        limit: usize,
    ) -> Result<Box<Snapshot>, CallError> {
        let media_type = self.media_type();
        let unreadable = |error| CallError::doubtful(format_args!("{error}, of type {media_type}"));
        let json = read(self.response, limit).await?;
        let mut snapshot =
            Box::new(without_blocking(json.len(), || parse(&json)).map_err(unreadable)?);
        snapshot.redact(&self.source.secrets);
        snapshot.context_size = self.source.context_size;
        if let Some(error) = &mut snapshot.error {
            error.request_id = self.source.request_id;
        }
        Ok(snapshot)
    }

    /// No model server answers with a page, so nothing was started.
    fn web_page(&self, media_type: &str) -> CallError {
        let message = format!(
            "the upstream answered with {media_type}, and not with a model's answer; \
             check its base URL, and any proxy or sign-in page on the way"
        );
        let failure = Failure {
            upstream_request_id: self.source.request_id.clone(),
            ..Failure::new(Reason::UpstreamRejected, message)
        };
        CallError::new(CallErrorKind::Refused, failure)
    }

    fn media_type(&self) -> String {
        let value = self.response.headers().get(CONTENT_TYPE);
        let value = value.and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_in_type = |c: &char| !matches!(c, ';' | ' ' | '\t');
        let name = value.chars().take_while(is_in_type).take(MAX_MEDIA_TYPE);
        name.map(|c| c.to_ascii_lowercase()).collect()
    }
}

pub async fn read(response: Response, limit: usize) -> Result<String, CallError> {
    let body = http::read_up_to(response, limit)
        .await
        .map_err(Error::from)?;
    String::from_utf8(body.ok_or_else(|| too_large(limit))?)
        .map_err(|_| CallError::doubtful(Malformed))
}
