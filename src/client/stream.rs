//! Following a run across any number of connections.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_stream::try_stream;
use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::time::Instant;
use tonic::Status;

use super::{Client, Error, Result, Target, retry::Retry, snapshot::has_failed};
use crate::pb::{
    self,
    stream_run_request::Target::{ResumeToken, RunId},
    update::Kind,
};

/// A stream that stayed open this long counts as progress even without updates, so that a proxy
/// with a short timeout does not wear out the client's patience while the model thinks.
const STEADY: Duration = Duration::from_secs(5);

/// A run's updates, each once and in order, whatever happens to the connection.
///
/// The last update is `settled`. If the run failed, stopped short or was cancelled,
/// [`Error::RunFailed`] follows it. Dropping a pending `next()` loses nothing.
#[must_use = "streams do nothing unless polled"]
pub struct RunStream {
    updates: BoxStream<'static, Result<pb::Update>>,
    position: Option<Target>,
}

impl RunStream {
    /// What [`Client::resume`] needs to yield exactly the updates that this stream has not yet
    /// yielded; `None` after the last one.
    pub fn position(&self) -> Option<&Target> {
        self.position.as_ref()
    }
}

impl Stream for RunStream {
    type Item = Result<pb::Update>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = ready!(self.updates.poll_next_unpin(cx));
        if let Some(Ok(update)) = &next {
            let token = &update.resume_token;
            self.position = (!token.is_empty()).then(|| token.into());
        }
        Poll::Ready(next)
    }
}

impl fmt::Debug for RunStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunStream")
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// Starts a run and streams it from the beginning.
    pub async fn stream(&self, request: impl Into<pb::StartRunRequest>) -> Result<RunStream> {
        Ok(self.resume(self.start(request).await?.resume_token))
    }

    /// Streams the updates after a token, or all the updates of a run that is named by its id.
    pub fn resume(&self, target: impl Into<Target>) -> RunStream {
        let target = target.into();
        let client = self.clone();
        let position = Some(target.clone());
        let updates = try_stream! {
            let mut failed_run = None;
            for await update in client.updates(target) {
                let update = update?;
                if let Some(Kind::Settled(run)) = &update.kind && has_failed(run) {
                    failed_run = Some(run.id.clone());
                }
                yield update;
            }
            // This stream may have begun in the middle, so only the server has the whole output.
            if let Some(id) = failed_run {
                Err(Error::RunFailed(Box::new(client.poll(id).await?)))?;
            }
        };
        RunStream {
            updates: updates.boxed(),
            position,
        }
    }

    /// The updates after `position`, up to and including `settled`.
    pub(super) fn updates(&self, mut position: Target) -> impl Stream<Item = Result<pb::Update>> {
        try_stream! {
            let mut retry = Retry::new(self);
            loop {
                let mut greeted: Option<Instant> = None;
                let mut broken = Status::unavailable("the stream ended before the run settled");
                for await batch in self.batches(position.clone()) {
                    let batch = match batch {
                        Ok(batch) => batch,
                        Err(status) => {
                            broken = status;
                            break;
                        }
                    };
                    retry.connected();
                    // Even a server that is about to fail says hello, so that alone is no progress.
                    if greeted.is_some() || !batch.is_empty() {
                        retry.progressed();
                    }
                    greeted.get_or_insert_with(Instant::now);

                    for update in batch {
                        let is_last = matches!(update.kind, Some(Kind::Settled(_)));
                        position = Target::from(&update.resume_token);
                        yield update;
                        if is_last {
                            return;
                        }
                    }
                }
                if greeted.is_some_and(|at| at.elapsed() >= STEADY) {
                    retry.progressed();
                }
                retry.about(&position).back_off(broken).await?;
            }
        }
    }

    /// The messages of one StreamRun call.
    fn batches(&self, after: Target) -> impl Stream<Item = Result<Vec<pb::Update>, Status>> {
        try_stream! {
            let attempt = self.connection.attempt();
            let mut stub = attempt.stub();
            let target = after.encode(ResumeToken, RunId);
            let call = stub.stream_run(pb::StreamRunRequest { target });
            let mut messages = attempt.hear(Duration::ZERO, call).await?.into_inner();
            while let Some(message) = attempt.hear(Duration::ZERO, messages.message()).await? {
                yield message.updates;
            }
        }
    }
}
