//! Chat Completions, over HTTP. A request is translated on its way out, and its answer on its way in.

mod chunk;
mod completion;
mod messages;
mod reasoning;
mod refusal;
mod request;

pub(super) use self::reasoning::ends_in_reasoning;
use std::pin::pin;

use async_stream::stream;
use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};

use self::{completion::Completion, request::Additions};
use super::{
    answer::{self, Answer},
    client::Client,
    events::{Source, events_of, records},
    interface::{Body, Create, Events, Prompt, Upstream},
};
use crate::{
    budget::without_blocking,
    responses::{Cursor, Sequencer, Snapshot, Usage},
    run::{CallError, CallErrorKind, Failure, Reason},
};

/// A server of Chat Completions. It keeps nothing, so a generation ends with its connection.
pub struct ChatApi(pub Client);

#[async_trait]
impl Upstream for ChatApi {
    fn has_read_lag(&self) -> bool {
        false
    }

    async fn prepare(&self, mut prompt: Prompt) -> Result<Create, CallError> {
        let (client, conduct, limit) = (&self.0, self.0.conduct, self.0.max_event_size);
        let (mut terms, server) = client.plan(&mut prompt).await?;
        terms.background = false;
        let additions = Additions::of(&prompt, conduct);
        let completion = Completion::new(&prompt);
        let write = move |prompt| additions.body(prompt);
        let sending = client
            .create(&["chat", "completions"], prompt, server, write)
            .await?;
        let send = async move {
            let answer = sending.await;
            let answer =
                answer.map_err(|it| it.of_create(|it| additions.blamed_by(it), conduct, false))?;
            let spare = completion.clone();
            let streamed = move |answer: Answer| {
                let (body, source) = answer.into_parts();
                events(records(body, limit), completion, source)
            };
            // Some servers do not stream, whatever they are asked.
            let whole = async move |answer: Answer| {
                let whole = answer::read(answer.response, limit).await?;
                Ok(Body::Stream(events(
                    stream::iter([Ok(whole)]),
                    spare,
                    answer.source,
                )))
            };
            answer.accepted(streamed, whole).await
        };
        Ok(Create {
            terms,
            slots: server.and_then(|it| it.slots),
            send: Box::pin(send),
        })
    }

    async fn replay(&self, _: &str, _: &[String], _: Cursor) -> Result<Events, CallError> {
        Err(no_such_call())
    }

    async fn poll(&self, _: &str, _: &[String]) -> Result<Snapshot, CallError> {
        Err(no_such_call())
    }

    async fn cancel(&self, _: &str) -> Result<Option<Usage>, CallError> {
        Ok(None)
    }

    async fn delete(&self, _: &str) -> Result<(), CallError> {
        Ok(())
    }

    async fn slots(&self) -> Option<usize> {
        self.0.slots().await
    }

    async fn models(&self) -> Result<Vec<String>, CallError> {
        self.0.models().await
    }
}

/// The events for the chunks in `body`, which answers `prompt`. None may be larger than `max_size` bytes.
pub fn read_chunks(
    body: impl Stream<Item = Result<Bytes, CallError>> + Send + 'static,
    prompt: &Prompt,
    max_size: usize,
    source: Source,
) -> Events {
    events(records(body, max_size), Completion::new(prompt), source)
}

fn no_such_call() -> CallError {
    let failure = Failure::new(Reason::UpstreamLost, "Chat Completions keeps no generation");
    CallError::new(CallErrorKind::Unsupported, failure)
}

/// The usage follows the finish reason, so the last event waits for the end of the stream.
fn events(
    chunks: impl Stream<Item = Result<String, CallError>> + Send + 'static,
    mut completion: Completion,
    source: Source,
) -> Events {
    let translated = stream! {
        let mut chunks = pin!(chunks);
        let mut broken = None;
        while !completion.has_ended() && broken.is_none() && let Some(chunk) = chunks.next().await {
            match chunk.and_then(|it| without_blocking(it.len(), || completion.receive(&it))) {
                Ok(events) => for event in events {
                    yield Ok(event);
                },
                Err(error) => broken = Some(error),
            }
        }
        for event in completion.finish().into_iter().map(Ok).chain(broken.map(Err)) {
            yield event;
        }
    };
    events_of(translated, Sequencer::from_start(), source)
}
