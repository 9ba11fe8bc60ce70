//! The task that owns a run.
//!
//! Each [`Step`] is straight-line code that waits only through [`Driver::attend`]. That is where
//! everything else happens: commits, cancellation, the timeout and shutdown.

mod commit;
mod create;
mod follow;
mod outbox;
mod registration;

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::outbox::Outbox;
pub use self::{
    commit::write_alone,
    create::QUEUED,
    registration::{Handle, Registration},
};
use super::{Engine, Lane, slots::Ticket};
use crate::{
    dormant::{Alarm, Flag},
    run::{Input, Machine, Record, Rules, Step},
    store::StoreError,
    time::Timestamp,
};

/// How long a settled run keeps trying to learn its generation's id and to cancel it.
const CLEANUP_TIME: Duration = Duration::from_secs(60 * 60);

pub struct Driver {
    engine: Arc<Engine>,
    machine: Machine,
    outbox: Outbox,
    ticket: Option<Ticket>,
    /// The run's deadline, and once it has settled, the end of its cleanup.
    alarm: Alarm,
    draining: CancellationToken,
    cancel: Flag,
    halt: Flag,
}

/// Why a step stopped short.
enum Interrupt {
    /// The run was cancelled or timed out, and has another step to take.
    Superseded,
    /// The run is for its next owner: the service is shutting down, or has lost its lease.
    Leave,
    /// The store takes no more from this owner.
    Store(StoreError),
}

type Stepped<T = ()> = Result<T, Interrupt>;

impl Driver {
    /// Drives a stored run in a task of its own.
    pub fn spawn(registration: Registration, record: Record, ticket: Ticket) {
        let engine = registration.confirm();
        let rules = Rules {
            retention: engine.tuning.retention,
            max_size: engine.tuning.max_run_size.0,
        };
        let outbox = Outbox::new(registration, &record);
        let mut driver = Self {
            machine: Machine::new(record, rules, rand::random()),
            ticket: Some(ticket),
            alarm: Alarm::after(Duration::ZERO),
            draining: engine.draining.child_token(),
            cancel: Flag::of(&outbox.handle().cancel),
            halt: Flag::of(&outbox.handle().halt),
            engine: Arc::clone(&engine),
            outbox,
        };
        driver.set_alarm();
        let span = driver.outbox.watch.log_span();
        engine
            .tasks
            .spawn(tracing::Instrument::instrument(driver.run(), span));
    }

    async fn run(mut self) {
        let stopped = match self.drive().await {
            Err(Interrupt::Store(error)) => Err(error),
            _ => {
                self.ticket = None;
                self.commit_all().await
            }
        };
        match stopped {
            Ok(()) => {}
            Err(StoreError::Fenced) => tracing::info!("the run has passed to another owner"),
            Err(error) => tracing::error!(%error, "the run cannot be driven"),
        }
    }

    /// Steps are boxed, so that the many runs that only follow do not carry their size.
    async fn drive(&mut self) -> Stepped {
        // Only a run that has had an owner before can have a journal.
        if self.machine.record().epoch > 0 {
            Box::pin(self.restore()).await?;
        }
        let mut stepped = Box::pin(self.last_look()).await;
        while let Ok(()) | Err(Interrupt::Superseded) = stepped {
            stepped = match self.machine.step() {
                Step::Create => match Box::pin(self.create()).await {
                    Ok(Some(ladder)) => self.follow(ladder).await,
                    other => other.map(drop),
                },
                Step::Follow => self.reattach().await,
                Step::CancelUpstream => {
                    // Only an owner may stop a generation, and only the store knows who that is.
                    self.commit_all().await.map_err(Interrupt::Store)?;
                    Box::pin(self.cancel_upstream()).await
                }
                Step::Done => return Ok(()),
            };
        }
        stepped
    }

    async fn restore(&mut self) -> Stepped {
        let (record, rules) = (self.machine.record().clone(), self.machine.rules());
        let (engine, tail) = (&self.engine, &self.outbox.handle().tail);
        let restored = commit::persist(engine, || async {
            let mut machine = Machine::new(record.clone(), rules, rand::random());
            let visit = |entry: &_| {
                machine.restore(entry);
                tail.skip(entry);
                true
            };
            engine.store.scan(record.id, visit).await?;
            Ok(machine)
        });
        self.machine = restored.await.map_err(Interrupt::Store)?;
        Ok(())
    }

    /// Waits for `work` while looking after the run.
    async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Stepped<T> {
        let mut work = pin!(work);
        poll_fn(|task| self.poll_attending(task, |_, task| work.poll_unpin(task))).await
    }

    fn poll_attending<T>(
        &mut self,
        task: &mut Context<'_>,
        mut work: impl FnMut(&Machine, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<Stepped<T>> {
        let step = self.machine.step();
        while self.machine.step() == step {
            let is_settled = self.machine.record().is_settled();
            if self.halt.poll_unpin(task).is_ready() {
                return Poll::Ready(Err(Interrupt::Leave));
            } else if !is_settled && self.cancel.poll_unpin(task).is_ready() {
                self.apply(Input::Cancel);
            } else if self.alarm.poll_unpin(task).is_ready() {
                self.apply(if is_settled {
                    Input::Released
                } else {
                    Input::TimeOut
                });
            } else if Outbox::has_room(&self.machine)
                && let Poll::Ready(outcome) = work(&self.machine, task)
            {
                return Poll::Ready(Ok(outcome));
            } else {
                // Last, so that events which arrived together are committed together.
                let sent = ready!(self.outbox.poll_keep_up(&mut self.machine, task));
                sent.map_err(Interrupt::Store)?;
            }
        }
        Poll::Ready(Err(Interrupt::Superseded))
    }

    /// Like [`attend`](Self::attend), for work that the next owner can do just as well.
    async fn idle<T>(&mut self, work: impl Future<Output = T>) -> Stepped<T> {
        let draining = self.draining.clone();
        self.attend(draining.run_until_cancelled(work))
            .await?
            .ok_or(Interrupt::Leave)
    }

    fn apply(&mut self, input: Input) {
        let was_settled = self.machine.record().is_settled();
        self.outbox.watch.heard(&input);
        self.machine.apply(input, Timestamp::now());
        if !was_settled && self.machine.record().is_settled() {
            self.set_alarm();
        }
    }

    fn set_alarm(&mut self) {
        let record = self.machine.record();
        let time_left = if record.is_settled() {
            CLEANUP_TIME
        } else {
            record.deadline.since(Timestamp::now())
        };
        self.alarm.set(Instant::now() + time_left);
    }

    /// The run's upstream. If that has left the configuration, the run waits for it to come back.
    async fn lane(&mut self) -> Stepped<Arc<Lane>> {
        let name = &self.machine.record().upstream;
        if let Some(lane) = self.engine.lanes.get(name) {
            return Ok(Arc::clone(lane));
        }
        tracing::warn!(upstream = name, "the run's upstream is not configured");
        self.apply(Input::Waiting(format!(
            "the upstream {name:?} is not in the service's configuration"
        )));
        self.idle(std::future::pending()).await
    }

    /// Resolves once all that has happened so far is durable.
    async fn commit_all(&mut self) -> Result<(), StoreError> {
        self.outbox.flush(&mut self.machine).await
    }
}
