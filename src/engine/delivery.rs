//! Getting a run to a caller who waits for it, and who may hang up or send its request again.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Caller, Engine,
    error::{Error, Result},
    request::{Continues, Start},
    shared::Shared,
};
use crate::{
    run::{Keep, Record, RunId},
    store::{Recipient, Removal, Undelivered},
    telemetry,
    time::HOUR,
};

/// How long after it has settled a run can be taken over. A later request is a new one, however alike.
const TAKEOVER_WINDOW: Duration = HOUR;
/// How long a repeat waits for this process to notice that the try before it has hung up.
const HANG_UP_DELAY: Duration = Duration::from_secs(1);
const TAKEOVER_PERIOD: Duration = Duration::from_millis(100);

/// The caller who started a run. Dropping this says that it has hung up.
pub struct Creator {
    engine: Arc<Engine>,
    run: RunId,
    /// Present for as long as a repeat may take the run over.
    recipient: Option<Recipient>,
    /// How long after a hang-up the run is cancelled, if it is.
    grace: Option<Duration>,
    erases_on_delivery: bool,
}

/// What a repeat found.
enum Search {
    Found(Creator),
    /// Any run that is left to take over will show within this time.
    MayShowWithin(Duration),
}

impl Engine {
    /// Starts a run for a caller who waits for it. A repeat that has no request id takes over a run
    /// that an earlier try left behind, if there is one.
    pub async fn start_attached(
        self: &Arc<Self>,
        caller: &Caller,
        start: Start,
        is_repeat: bool,
    ) -> Result<(Record, Creator)> {
        let start = Arc::new(start);
        if is_repeat
            && start.request_id.is_empty()
            && let Some(found) = self.take_over(caller, &start).await?
        {
            return Ok(found);
        }
        if let Continues::Run(previous) = start.continues
            && let Ok(previous) = self.run_of(&start.tenant, previous).await
        {
            let patience = start.timeout.unwrap_or(self.shared.tuning.run_timeout);
            caller.attend(self.wait(previous, patience)).await?;
        }
        // In a task, so that a hang-up always finds a `Creator` to drop.
        let create = telemetry::in_current_trace(Arc::clone(self).create(start));
        self.shared.tasks.spawn(create).await?
    }

    async fn create(self: Arc<Self>, start: Arc<Start>) -> Result<(Record, Creator)> {
        let run = self.shared.host.new_run_id();
        if !start.request_id.is_empty() {
            let record = self.start_as(run, &start, false).await?;
            // It may ask again, so its run is neither cancelled nor erased for it.
            let creator = Creator {
                engine: self,
                run: record.id,
                recipient: None,
                grace: None,
                erases_on_delivery: false,
            };
            return Ok((record, creator));
        }
        let creator = || self.creator(Recipient { run, number: 0 }, &start);
        let locks = &self.request_locks;
        let _first_try = locks.share(&start.tenant, &start.fingerprint).await;
        let started = self.start_as(run, &start, true).await;
        if let Err(Error::StoreUnavailable(_)) = started {
            // The run may have been stored all the same.
            creator().dismiss();
        }
        Ok((started?, creator()))
    }

    async fn take_over(
        self: &Arc<Self>,
        caller: &Caller,
        start: &Arc<Start>,
    ) -> Result<Option<(Record, Creator)>> {
        let Shared {
            tasks, draining, ..
        } = &*self.shared;
        // A first try may still be on its way into the store.
        drop((self.request_locks.lock(&start.tenant, &start.fingerprint)).await);
        let began = Instant::now();
        loop {
            match tasks
                .spawn(Arc::clone(self).search(Arc::clone(start)))
                .await??
            {
                Search::Found(mut creator) => match self.recent(creator.run).await {
                    Ok(Some(record)) => return Ok(Some((record, creator))),
                    Ok(None) => {
                        creator.mark_informed();
                        creator.dismiss();
                    }
                    Err(error) => {
                        creator.dismiss();
                        return Err(error);
                    }
                },
                Search::MayShowWithin(time) if began.elapsed() >= time => return Ok(None),
                Search::MayShowWithin(_) => {
                    let pause = draining.run_until_cancelled(sleep(TAKEOVER_PERIOD));
                    caller
                        .attend(async { pause.await.ok_or(Error::Draining) })
                        .await?;
                }
            }
        }
    }

    async fn search(self: Arc<Self>, start: Arc<Start>) -> Result<Search> {
        let store = self.store();
        Ok(
            match store.take_over(&start.tenant, &start.fingerprint).await? {
                Undelivered::Attached(recipient) => Search::Found(self.creator(recipient, &start)),
                Undelivered::AwaitedHere => Search::MayShowWithin(HANG_UP_DELAY),
                // A replica that has crashed keeps its callers attached until its lease has been ended.
                Undelivered::AwaitedElsewhere => Search::MayShowWithin(
                    store.replicas().map_or(HANG_UP_DELAY, |it| it.lease() * 2),
                ),
                Undelivered::Nothing => Search::MayShowWithin(Duration::ZERO),
            },
        )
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

    fn creator(self: &Arc<Self>, recipient: Recipient, start: &Start) -> Creator {
        Creator {
            engine: Arc::clone(self),
            run: recipient.run,
            recipient: Some(recipient),
            grace: (start.is_foreground).then_some(self.shared.tuning.hang_up_grace),
            erases_on_delivery: start.is_foreground && start.is_transient,
        }
    }

    async fn end_delivery(&self, recipient: Recipient) -> Result<bool> {
        let end = || self.store().end_delivery(recipient);
        Ok(self.shared.outages.outlast(end).await?)
    }

    async fn abandon(
        &self,
        run: RunId,
        recipient: Option<Recipient>,
        grace: Option<Duration>,
    ) -> Result<()> {
        let (outages, draining) = (&self.shared.outages, &self.shared.draining);
        if let Some(recipient) = recipient {
            outages.outlast(|| self.store().detach(recipient)).await?;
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
        if let Some(recipient) = recipient
            && !self.end_delivery(recipient).await?
        {
            return Ok(());
        }
        tracing::info!(run_id = %run, "the run's creator has hung up");
        // One that was never told the id has been shown nothing.
        let keep = recipient.map_or(Keep::Answer, |_| Keep::Nothing);
        self.cancel(record, keep).await.map(drop)
    }
}

impl Creator {
    /// It has been told the run's id, and so has no need to send its request again, nor any grace for that.
    pub fn mark_informed(&mut self) {
        self.grace = self.grace.and(Some(Duration::ZERO));
        if let Some(recipient) = self.recipient.take() {
            self.spawn(move |engine| async move { engine.end_delivery(recipient).await.map(drop) });
        }
    }

    /// It has been sent all that it asked for.
    pub fn mark_delivered(mut self) {
        let run = self.run;
        self.grace = None;
        self.mark_informed();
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
        let (run, recipient, grace) = (self.run, self.recipient, self.grace);
        if recipient.is_some() || grace.is_some() {
            self.spawn(move |engine| async move { engine.abandon(run, recipient, grace).await });
        }
    }
}
