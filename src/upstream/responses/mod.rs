//! The Responses API, over HTTP.

mod create;

use async_trait::async_trait;
use reqwest::{Method, StatusCode, header::ACCEPT};
use url::Url;

use self::create::{Additions, ENCRYPTED_REASONING};
use super::{
    answer::Answer,
    client::Client,
    events::read_events,
    interface::{Body, Create, Events, Prompt, Upstream},
};
use crate::{
    responses::{Cursor, Sequencer, Snapshot, Usage},
    run::CallError,
};

const NO_ROUTE_ADVICE: &str = "if the server has Chat Completions and no Responses API, set \
    `api = \"chat_completions\"` on the upstream (CONTINUO_UPSTREAM_API), and otherwise check its base URL";

/// A server of the Responses API.
pub struct ResponsesApi(pub Client);

impl ResponsesApi {
    /// Where to read a generation. A GET gives only what it asks for itself, and may not ask for encrypted reasoning.
    fn read_url(&self, id: &str, include: &[String]) -> Url {
        let mut url = self.0.endpoint.url(&["responses", id]);
        for name in include.iter().filter(|name| *name != ENCRYPTED_REASONING) {
            url.query_pairs_mut().append_pair("include[]", name);
        }
        url
    }
}

#[async_trait]
impl Upstream for ResponsesApi {
    fn has_read_lag(&self) -> bool {
        self.0.endpoint.is_azure() && self.0.conduct.store
    }

    async fn prepare(&self, mut prompt: Prompt) -> Result<Create, CallError> {
        let (client, has_read_lag) = (&self.0, self.has_read_lag());
        let (conduct, limit) = (client.conduct, client.max_event_size);
        let (mut terms, server) = client.plan(&mut prompt).await?;
        prompt.settings.background &= terms.background;
        let additions = Additions::of(&prompt, conduct);
        terms.background = additions.background;
        let write = move |prompt| Ok(additions.body(prompt));
        let sending = client.create(&["responses"], prompt, server, write).await?;
        let send = async move {
            let answer = sending.await.map_err(|error| {
                let lacks_route = error.lacks_route();
                let mut error =
                    error.of_create(|it| additions.blamed_by(it), conduct, has_read_lag);
                if lacks_route {
                    error.failure.message += &format!("; {NO_ROUTE_ADVICE}");
                }
                error
            })?;
            let whole = async move |answer: Answer| {
                (answer.snapshot(Snapshot::parse_created, limit).await).map(Body::Whole)
            };
            let streamed = move |answer| events(answer, Sequencer::from_start(), limit);
            answer.accepted(streamed, whole).await
        };
        Ok(Create {
            terms,
            slots: server.and_then(|it| it.slots),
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
        if let Some(last) = cursor.last_read() {
            url.query_pairs_mut()
                .append_pair("starting_after", &last.to_string());
        }
        let request = self.0.streams.get(url).header(ACCEPT, "text/event-stream");
        let answer = Answer::to(request, self.0.credentials().await?).await?;
        Ok(events(
            answer,
            Sequencer::from_cursor(cursor),
            self.0.max_event_size,
        ))
    }

    async fn poll(&self, id: &str, include: &[String]) -> Result<Snapshot, CallError> {
        let _permit = self.0.short_call_permits.acquire().await;
        let (url, plain_url) = (self.read_url(id, include), self.read_url(id, &[]));
        let answer = match self.0.short_call(Method::GET, url.clone()).await {
            // An answer without the extras is better than none.
            Err(error) if error.status() == Some(StatusCode::BAD_REQUEST) && url != plain_url => {
                self.0.short_call(Method::GET, plain_url).await
            }
            answer => answer,
        };
        Ok(*answer?
            .snapshot(Snapshot::parse, self.0.max_event_size)
            .await?)
    }

    async fn cancel(&self, id: &str) -> Result<Option<Usage>, CallError> {
        let (client, limit) = (&self.0, self.0.max_event_size);
        let permit = client.short_call_permits.acquire().await;
        let url = client.endpoint.url(&["responses", id, "cancel"]);
        let error = match client.short_call(Method::POST, url).await {
            Ok(answer) => {
                let cancelled = answer.snapshot(Snapshot::parse, limit).await;
                return Ok(cancelled.ok().and_then(|it| it.usage));
            }
            Err(error) => error,
        };
        drop(permit);
        // Either can say that the generation ended first, and then all of it is billed.
        let status = error.status();
        if let Some(StatusCode::BAD_REQUEST | StatusCode::CONFLICT) = status {
            let usage = self.poll(id, &[]).await.ok().and_then(|it| it.usage);
            if usage.is_some() || status == Some(StatusCode::CONFLICT) {
                return Ok(usage);
            }
        }
        Err(error.into())
    }

    async fn delete(&self, id: &str) -> Result<(), CallError> {
        let url = self.0.endpoint.url(&["responses", id]);
        let permit = self.0.short_call_permits.acquire().await;
        let Err(error) = self.0.short_call(Method::DELETE, url).await else {
            return Ok(());
        };
        drop(permit);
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

    async fn slots(&self) -> Option<usize> {
        self.0.slots().await
    }

    async fn models(&self) -> Result<Vec<String>, CallError> {
        self.0.models().await
    }
}

fn events(answer: Answer, sequencer: Sequencer, limit: usize) -> Events {
    let (body, source) = answer.into_parts();
    read_events(body, sequencer, limit, source)
}
