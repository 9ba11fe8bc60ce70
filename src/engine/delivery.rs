//! Getting a run to a caller who waits for it, and who may hang up or send its request again.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Engine,
    error::{Error, Result},
    request::{Continues, Start},
};
use crate::{
    run::{Record, RunId},
    store::{Attachment, Removal, Takeover},
    telemetry,
};

/// How long after it has settled a run can be taken over. A later request is a new one, however alike.
const TAKEOVER_WINDOW: Duration = Duration::from_secs(60 * 60);
/// How long a repeat waits for this process to notice that the try before it has hung up.
const HANG_UP_DELAY: Duration = Duration::from_secs(1);
const TAKEOVER_PERIOD: Duration = Duration::from_millis(100);

/// How a request reached the service.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// Whether its sender says that it has sent it before.
    pub is_repeat: bool,
    /// Whether the answer is streamed.
    pub is_streamed: bool,
}

/// The caller who started a run. Dropping this says that it has hung up.
pub struct Creator {
    engine: Arc<Engine>,
    run: RunId,
    /// Present for as long as a repeat may take the run over.
    attachment: Option<Attachment>,
    /// How long after a hang-up the run is cancelled, if it is.
    grace: Option<Duration>,
    erases_on_delivery: bool,
}

impl Engine {
    /// Starts a run for a caller who waits for it. A repeat that has no request id takes over a run
    /// that an earlier try left behind, if there is one.
    pub async fn start_attached(
        self: &Arc<Self>,
        start: Start,
        attempt: Attempt,
    ) -> Result<(Record, Creator)> {
        let start = Arc::new(start);
        if attempt.is_repeat
            && start.request_id.is_empty()
            && let Some(found) = self.take_over(&start, attempt).await?
        {
            return Ok(found);
        }
        if let Continues::Run(previous) = start.continues
            && let Ok(previous) = self.run_of(&start.tenant, previous).await
        {
            self.wait(previous, Duration::MAX).await?;
        }
        // In a task, so that a hang-up always finds a `Creator` to drop.
        let create = Arc::clone(self).create(start, attempt);
        self.shared
            .tasks
            .spawn(telemetry::in_current_trace(create))
            .await?
    }

    async fn create(
        self: Arc<Self>,
        start: Arc<Start>,
        attempt: Attempt,
    ) -> Result<(Record, Creator)> {
        let run = self.shared.host.new_run_id();
        if !start.request_id.is_empty() {
            let record = self.start_as(run, &start, false).await?;
            let creator = self.creator(record.id, None, &start, attempt);
            return Ok((record, creator));
        }
        let creator = || self.creator(run, Some(Attachment { run, number: 0 }), &start, attempt);
        let _first_try = self
            .request_locks
            .share(&start.tenant, &start.fingerprint)
            .await;
        let started = self.start_as(run, &start, true).await;
        if let Err(Error::StoreUnavailable(_)) = started {
            // The run may have been stored all the same.
            creator().dismiss();
        }
        Ok((started?, creator()))
    }

    async fn take_over(
        self: &Arc<Self>,
        start: &Arc<Start>,
        attempt: Attempt,
    ) -> Result<Option<(Record, Creator)>> {
        drop(
            self.request_locks
                .lock(&start.tenant, &start.fingerprint)
                .await,
        );
        // A replica that has crashed keeps its callers attached until its lease has been ended.
        let lease_delay = self
            .store()
            .replicas()
            .map_or(HANG_UP_DELAY, |it| it.lease() * 2);
        let began = Instant::now();
        loop {
            let attach = Arc::clone(self).attach(Arc::clone(start), attempt);
            let patience = match self.shared.tasks.spawn(attach).await?? {
                (_, Some(mut creator)) => match self.recent(creator.run).await {
                    Ok(Some(record)) => return Ok(Some((record, creator))),
                    Ok(None) => {
                        creator.grace = None;
                        creator.has_id();
                        continue;
                    }
                    Err(error) => {
                        creator.dismiss();
                        return Err(error);
                    }
                },
                (Takeover::AwaitedHere, _) => HANG_UP_DELAY,
                (Takeover::AwaitedElsewhere, _) => lease_delay,
                _ => Duration::ZERO,
            };
            if began.elapsed() >= patience {
                return Ok(None);
            }
            let pause = self
                .shared
                .draining
                .run_until_cancelled(sleep(TAKEOVER_PERIOD));
            pause.await.ok_or(Error::Draining)?;
        }
    }

    async fn attach(
        self: Arc<Self>,
        start: Arc<Start>,
        attempt: Attempt,
    ) -> Result<(Takeover, Option<Creator>)> {
        let found = self
            .store()
            .take_over(&start.tenant, &start.fingerprint)
            .await?;
        let Takeover::Attached(attachment) = found else {
            return Ok((found, None));
        };
        let creator = self.creator(attachment.run, Some(attachment), &start, attempt);
        Ok((found, Some(creator)))
    }

    /// A run's record, unless it has settled too long ago for a repeat to mean it.
    async fn recent(&self, run: RunId) -> Result<Option<Record>> {
        let now = self.now();
        let is_recent = |record: &Record| {
            let age = record.settlement().map(|it| now.since(it.time));
            !record.is_expired(now) && age.is_none_or(|age| age < TAKEOVER_WINDOW)
        };
        Ok(self.store().run(run).await?.filter(is_recent))
    }

    fn creator(
        self: &Arc<Self>,
        run: RunId,
        attachment: Option<Attachment>,
        start: &Start,
        attempt: Attempt,
    ) -> Creator {
        let grace = match attempt.is_streamed {
            true => Duration::ZERO,
            false => self.shared.tuning.hang_up_grace,
        };
        Creator {
            engine: Arc::clone(self),
            run,
            attachment,
            grace: (start.is_foreground && start.request_id.is_empty()).then_some(grace),
            erases_on_delivery: start.is_foreground && start.is_transient,
        }
    }

    async fn end_delivery(&self, attachment: Attachment) -> Result<bool> {
        let end = || self.store().end_delivery(attachment);
        Ok(self.shared.outages.outlast(end).await?)
    }

    async fn abandon(
        &self,
        run: RunId,
        attachment: Option<Attachment>,
        grace: Option<Duration>,
    ) -> Result<()> {
        let (outages, draining) = (&self.shared.outages, &self.shared.draining);
        if let Some(attachment) = attachment {
            outages.outlast(|| self.store().detach(attachment)).await?;
        }
        let Some(grace) = grace else { return Ok(()) };
        // In a drain, it may well be the drain that has ended the call.
        if draining.run_until_cancelled(sleep(grace)).await.is_none() {
            return Ok(());
        }
        let record = outages.outlast(|| self.store().run(run)).await?;
        let Some(record) = record.filter(|it| !it.is_settled()) else {
            return Ok(());
        };
        if let Some(attachment) = attachment
            && !self.end_delivery(attachment).await?
        {
            return Ok(());
        }
        tracing::info!(run_id = %run, "the run's creator has hung up");
        self.cancel(record).await.map(drop)
    }
}

impl Creator {
    /// It has been told the run's id, and so has no need to send its request again.
    pub fn has_id(&mut self) {
        if let Some(attachment) = self.attachment.take() {
            self.spawn(
                move |engine| async move { engine.end_delivery(attachment).await.map(drop) },
            );
        }
    }

    /// It has been sent all that it asked for.
    pub fn has_answer(mut self) {
        let run = self.run;
        self.grace = None;
        self.has_id();
        if self.erases_on_delivery {
            self.spawn(move |engine| async move {
                engine.finished(run).await?;
                engine.erase(run, Removal::Deletion).await
            });
        }
    }

    /// The service itself has ended the call, which cancels nothing.
    pub fn dismiss(mut self) {
        self.grace = None;
    }

    fn spawn<F>(&self, work: impl FnOnce(Arc<Engine>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (run, work) = (self.run, work(Arc::clone(&self.engine)));
        self.engine.shared.tasks.spawn(async move {
            if let Err(error) = work.await {
                tracing::debug!(run_id = %run, %error, "the run is left as it is");
            }
        });
    }
}

impl Drop for Creator {
    fn drop(&mut self) {
        let (run, attachment, grace) = (self.run, self.attachment, self.grace);
        if attachment.is_some() || grace.is_some() {
            self.spawn(move |engine| async move { engine.abandon(run, attachment, grace).await });
        }
    }
}
