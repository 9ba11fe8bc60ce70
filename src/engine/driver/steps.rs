//! A driver from start to end: the run's steps in turn, and what follows if one goes wrong.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::{Creates, Driver, Interrupt};
use crate::{
    engine::{live::Registration, shared::Shared, slots::Permit},
    run::{Failure, Input, Jitter, Machine, Note, Reason, Record, Routing, Rules, Step},
    store::{Blob, StoreError},
    telemetry::RunTelemetry,
};

impl Driver {
    /// Drives a stored run in a task of its own.
    pub fn spawn(shared: Arc<Shared>, registration: Registration, record: Record, permit: Permit) {
        registration.run.mark_stored();
        let jitter = Jitter::new(shared.host.random());
        let mut routing = Routing::new(record.all_routes(), shared.tuning.create_retry, jitter);
        routing.keep_configured(|route| shared.upstreams.contains_key(&route.upstream));
        let mut driver = Self {
            creates: Box::new(Creates {
                routing,
                sent: Instant::now(),
                retry_after: None,
            }),
            telemetry: RunTelemetry::new(&record),
            machine: machine(&shared, record, &registration),
            registration,
            permit: Some(permit),
            deadline: Box::pin(sleep(Duration::ZERO)),
            in_flight: None,
            // The run is registered by now, so it gets the command of any later drain.
            is_draining: shared.draining.is_cancelled(),
            jitter,
            shared: Arc::clone(&shared),
        };
        driver.reset_deadline();
        if driver.machine.record().epoch > 0 {
            driver.apply(Input::Noted(Note::TakenOver));
        }
        let log = driver.telemetry.log_span();
        shared.tasks.spawn(driver.run().instrument(log));
    }

    async fn run(mut self) {
        // A panic is this run's alone. Were it to stop the service, a restart would meet it again.
        let driven = match AssertUnwindSafe(self.drive()).catch_unwind().await {
            Ok(Err(damage @ StoreError::Damaged(_))) => {
                Box::pin(self.fail(Failure::new(Reason::StoreDamaged, damage.to_string()))).await
            }
            Err(_) => {
                let message = "the service failed; its log has the cause";
                Box::pin(self.fail(Failure::new(Reason::Internal, message))).await
            }
            Ok(driven) => driven,
        };
        if let Err(error) = driven {
            Box::pin(self.give_up(error)).await;
        }
    }

    /// Takes the run as far as this owner can, and commits all of that.
    async fn drive(&mut self) -> Result<(), StoreError> {
        if let Err(Interrupt::Store(error)) = self.take_steps().await {
            return Err(error);
        }
        self.permit = None;
        self.commit_all().await
    }

    /// Most steps are boxed, so that the many runs that only follow do not carry their size.
    async fn take_steps(&mut self) -> Result<(), Interrupt> {
        Box::pin(self.restore()).await?;
        let mut stepped = Box::pin(self.collect_before_deadline()).await;
        while let Ok(()) | Err(Interrupt::Superseded) = stepped {
            let attached = match self.machine.step() {
                Step::AwaitTurn => Box::pin(self.await_turn()).await.map(|()| None),
                Step::Create => Box::pin(self.create()).await,
                Step::Follow => Box::pin(self.reattach()).await,
                Step::CallTools => Box::pin(self.call_tools()).await.map(|()| None),
                Step::CancelUpstream => Box::pin(self.cancel_upstream()).await.map(|()| None),
                Step::Done => return Ok(()),
            };
            stepped = match attached {
                Ok(Some(follower)) => self.follow(follower).await,
                other => other.map(drop),
            };
        }
        stepped
    }

    /// Shows the machine what earlier owners have written.
    async fn restore(&mut self) -> Result<(), StoreError> {
        let Shared { store, outages, .. } = &*self.shared;
        let (run, mut after) = (self.machine.record().id, 0);
        while after < self.registration.run.end() && !self.machine.record().is_settled() {
            let entries = outages.outlast(|| store.next_entries(run, after)).await?;
            after = entries.last().ok_or(StoreError::Damaged("journal"))?.last;
            for entry in entries {
                let (entry, mut blobs) = (entry.decode()?, Vec::new());
                for id in entry.blobs(run) {
                    let blob = outages.outlast(|| store.read_whole(Blob::Output(id)));
                    blobs.push((id, blob.await?.into()));
                }
                self.machine.restore(&entry, &blobs)?;
            }
        }
        Ok(())
    }

    /// Settles the run from what the store has of it, since the machine can no longer be trusted.
    async fn fail(&mut self, failure: Failure) -> Result<(), StoreError> {
        tracing::error!(cause = failure.message, "the run cannot go on");
        self.finish_commit().await?;
        let Record { id, epoch, .. } = *self.machine.record();
        let Shared { store, outages, .. } = &*self.shared;
        let stored = outages.outlast(|| store.run(id)).await?;
        // The epoch stays this owner's, in case the run has passed to another.
        let record = Record {
            epoch,
            ..stored.ok_or(StoreError::Fenced)?
        };
        self.machine = machine(&self.shared, record, &self.registration);
        self.reset_deadline();
        self.apply(Input::Fail(failure));
        self.drive().await
    }

    async fn give_up(&mut self, error: StoreError) {
        let Shared {
            store,
            tasks,
            draining,
            ..
        } = &*self.shared;
        match error {
            StoreError::Fenced => tracing::info!("the run has passed to another owner"),
            error => tracing::error!(%error, "the run cannot be driven"),
        }
        // Among replicas, one will claim the run. A lone one claims only as it starts, so it has to restart.
        if store.replicas().is_none()
            && !draining.is_cancelled()
            && let Ok(Some(record)) = store.run(self.machine.record().id).await
            && !record.is_settled()
        {
            tasks.failed.cancel();
        }
    }
}

/// A machine that continues the run's journal under a mark of its own.
fn machine(shared: &Shared, record: Record, registration: &Registration) -> Machine {
    let rules = Rules {
        retention: shared.tuning.retention,
        max_size: shared.tuning.max_run_size.0,
    };
    Machine::new(record, rules, registration.run.end(), shared.host.random())
}
