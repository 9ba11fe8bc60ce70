//! An upstream without sockets, whose every answer is the same bytes.

use async_trait::async_trait;
use bytes::Bytes;
use continuo::{
    config::Api,
    responses::{Cursor, Sequencer, Snapshot, Usage},
    run::{CallError, CallErrorKind, Failure, Reason, Terms},
    upstream::{
        Accepted, Body, Create, Events, Prompt, Source, Upstream, read_chunks, read_events,
    },
};
use futures::stream;

const MAX_EVENT_SIZE: usize = 1 << 20;
/// Short, so that records and characters are split between reads.
const READ_SIZE: usize = 61;

pub struct Model {
    api: Api,
    answer: Bytes,
}

impl Model {
    pub fn new(api: Api, answer: &[u8]) -> Self {
        let answer = Bytes::copy_from_slice(answer);
        Self { api, answer }
    }
}

#[async_trait]
impl Upstream for Model {
    fn has_read_lag(&self) -> bool {
        false
    }

    async fn prepare(&self, prompt: Prompt) -> Result<Create, CallError> {
        let reads = self.answer.chunks(READ_SIZE);
        let reads: Vec<_> = reads.map(|it| Ok(self.answer.slice_ref(it))).collect();
        let (body, source) = (stream::iter(reads), Source::default());
        let events = match self.api {
            Api::Responses => read_events(body, Sequencer::from_start(), MAX_EVENT_SIZE, source),
            Api::ChatCompletions => read_chunks(body, &prompt, MAX_EVENT_SIZE, source),
        };
        let accepted = Accepted {
            body: Body::Stream(events),
            retry_after: None,
            request_id: String::new(),
        };
        Ok(Create {
            terms: Terms::default(),
            slots: None,
            send: Box::pin(async { Ok(accepted) }),
        })
    }

    async fn replay(&self, _: &str, _: &[String], _: Cursor) -> Result<Events, CallError> {
        Err(not_kept())
    }

    async fn poll(&self, _: &str, _: &[String]) -> Result<Snapshot, CallError> {
        Err(not_kept())
    }

    async fn cancel(&self, _: &str) -> Result<Option<Usage>, CallError> {
        Ok(None)
    }

    async fn delete(&self, _: &str) -> Result<(), CallError> {
        Ok(())
    }

    async fn slots(&self) -> Option<usize> {
        None
    }

    async fn models(&self) -> Result<Vec<String>, CallError> {
        Ok(vec!["m".into()])
    }
}

fn not_kept() -> CallError {
    let failure = Failure::new(Reason::UpstreamLost, "no generation is kept");
    CallError::new(CallErrorKind::Unsupported, failure)
}
