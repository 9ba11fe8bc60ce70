//! The task that owns a run.
//!
//! Each [`Step`] is straight-line code that waits only through [`Driver::select`]. That is where
//! everything else happens: commits, cancellation, the timeout and shutdown.

mod abandoned;
mod await_turn;
mod create;
mod follow;
mod follower;
mod prompt;
mod refusal;
mod route;
mod steps;
mod tools;
mod turn;

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, Sleep};

use super::{
    committer::Requester,
    live::{Command, LiveRun, Registration},
    shared::{PacedUpstream, Shared},
    slots::Permit,
};
use crate::{
    budget::Reservation,
    run::{Input, Jitter, Machine, Routing, Step},
    store::{Commit, StoreError},
    telemetry::{Milestones, RunTelemetry},
};

/// The upstream is not read while this many bytes wait for the store.
const MAX_BACKLOG: usize = 1 << 20;
/// How long a settled run keeps trying to learn its generation's id and to cancel it.
const CLEANUP_TIME: Duration = Duration::from_secs(60 * 60);

pub struct Driver {
    shared: Arc<Shared>,
    machine: Machine,
    registration: Registration,
    permit: Option<Permit>,
    creates: Box<Creates>,
    /// The run's deadline, and once it has settled, the end of its cleanup.
    deadline: Pin<Box<Sleep>>,
    /// At most one commit is in flight. What happens meanwhile goes into the next.
    in_flight: Option<InFlight>,
    is_draining: bool,
    jitter: Jitter,
    telemetry: RunTelemetry,
}

/// What a run keeps from one create to the next.
struct Creates {
    routing: Routing,
    /// When the last one left.
    sent: Instant,
    /// How long its answer asked to be left alone, should its generation end in a rate limit.
    retry_after: Option<Duration>,
}

struct InFlight {
    /// What to report as soon as it is durable.
    milestones: Option<Box<Milestones>>,
    _reservation: Reservation,
}

/// Why a step stopped short.
enum Interrupt {
    /// The run was cancelled or timed out, and has another step to take.
    Superseded,
    /// The run is for its next owner: the service is shutting down, or has lost its lease.
    Leave,
    /// The store takes no more from this owner, or has lost something of the run.
    Store(StoreError),
}

impl From<StoreError> for Interrupt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Driver {
    /// Waits for `work`, unless something else needs doing first. Then it does that, and returns nothing.
    async fn select<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>, Interrupt> {
        let has_milestones = self
            .in_flight
            .as_ref()
            .is_some_and(|it| it.milestones.is_some());
        tokio::select! {
            biased;
            outcome = work, if self.machine.backlog() < MAX_BACKLOG => return Ok(Some(outcome)),
            // After the work, so that events which arrived together are committed together.
            outcome = acknowledgement(&self.registration.run, &mut self.in_flight, &mut self.telemetry),
                if has_milestones || self.machine.has_changes() =>
            {
                outcome?;
                self.submit_changes().await?;
            }
            Some(command) = self.registration.commands.recv() => self.obey(command)?,
            () = &mut self.deadline => self.apply(match self.machine.record().is_settled() {
                true => Input::Released(None),
                false => Input::TimeOut,
            }),
        }
        Ok(None)
    }

    /// Waits for `work`, for as long as the run stays at its present step.
    async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Interrupt> {
        let (mut work, step) = (pin!(work), self.machine.step());
        while self.machine.step() == step {
            if let Some(outcome) = self.select(&mut work).await? {
                return Ok(outcome);
            }
        }
        Err(Interrupt::Superseded)
    }

    /// Like [`wait_for`](Self::wait_for), for work that the next owner can do just as well.
    async fn wait_or_leave<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Interrupt> {
        let draining = self.shared.draining.clone();
        self.wait_for(draining.run_until_cancelled(work))
            .await?
            .ok_or(Interrupt::Leave)
    }

    fn obey(&mut self, command: Command) -> Result<(), Interrupt> {
        match command {
            Command::Cancel(keep) => self.apply(Input::Cancel(keep)),
            Command::Drain => self.is_draining = true,
            Command::Stop => return Err(Interrupt::Leave),
        }
        Ok(())
    }

    fn apply(&mut self, input: Input) {
        let was_settled = self.machine.record().is_settled();
        let (was_generating, paid) = (
            self.machine.step() == Step::Follow,
            self.machine.record().paid_generations(),
        );
        self.machine.apply(input, self.shared.host.now());
        let record = self.machine.record();
        if !was_settled && record.is_settled() {
            self.reset_deadline();
        } else if was_generating
            && self.machine.step() == Step::Create
            && record.paid_generations() == paid
        {
            self.note_loss();
        }
    }

    fn time_left(&self) -> Duration {
        match self.machine.record() {
            record if record.is_settled() => CLEANUP_TIME,
            record => record.deadline.since(self.shared.host.now()),
        }
    }

    fn reset_deadline(&mut self) {
        let deadline = Instant::now() + self.time_left();
        self.deadline.as_mut().reset(deadline);
    }

    /// Hands the machine's changes to the committer. No commit may be in flight.
    async fn submit_changes(&mut self) -> Result<(), StoreError> {
        if !self.machine.has_changes() {
            return Ok(());
        }
        let changes = self.machine.take_changes();
        let milestones = self.telemetry.milestones(&changes);
        let record = self.machine.record();
        let mut commit = Commit {
            record: changes.record,
            entries: changes.entries.iter().map(Into::into).collect(),
            payloads: changes.blobs,
            total: changes.total,
            ..Commit::new(record)
        };
        if commit.settles() {
            commit.effects = self.shared.notices_of(record);
            (commit.effects).extend(self.shared.approval_requests_of(&self.machine));
        }
        let mut reservation = Reservation::default();
        if commit.settles() && !record.session_id.is_empty() {
            let read_back = changes.turn_blobs.values().map(|(_, size)| size);
            let size = record.request_size + read_back.sum::<usize>();
            let size = changes.turn.as_ref().map_or(0, |_| size);
            reservation = Box::pin(self.shared.turns.reserve(size)).await;
            let ending = turn::end(&self.shared, record, changes.turn, &changes.turn_blobs);
            commit.session = Box::pin(ending).await?;
        }
        let requester = Requester {
            run: Arc::clone(&self.registration.run),
            asked_at: Instant::now(),
        };
        self.shared.committer.submit((commit, requester));
        self.in_flight = Some(InFlight {
            milestones,
            _reservation: reservation,
        });
        Ok(())
    }

    /// Resolves once all that has happened so far is durable.
    async fn commit_all(&mut self) -> Result<(), StoreError> {
        self.finish_commit().await?;
        self.submit_changes().await?;
        self.finish_commit().await?;
        let run = self.machine.record();
        if run.is_settled() && !run.session_id.is_empty() {
            (self.shared.session_changes).announce(&run.tenant, &run.session_id);
        }
        if run.is_settled() && !self.shared.webhooks.is_empty() {
            self.shared.effects_due.notify_one();
        }
        Ok(())
    }

    async fn finish_commit(&mut self) -> Result<(), StoreError> {
        let run = &self.registration.run;
        acknowledgement(run, &mut self.in_flight, &mut self.telemetry).await
    }

    /// The run's upstream. If that has left the configuration, the run waits for it to come back.
    async fn upstream(&mut self) -> Result<Arc<PacedUpstream>, Interrupt> {
        let name = &self.machine.record().upstream;
        if let Some(upstream) = self.shared.upstreams.get(name) {
            return Ok(Arc::clone(upstream));
        }
        tracing::warn!(upstream = name, "the run's upstream is not configured");
        let reason = format!("the upstream {name:?} is not in the service's configuration");
        self.apply(Input::Waiting(reason));
        self.wait_or_leave(std::future::pending()).await
    }
}

/// Resolves once no commit is in flight. Dropping the future loses nothing.
async fn acknowledgement(
    run: &LiveRun,
    in_flight: &mut Option<InFlight>,
    telemetry: &mut RunTelemetry,
) -> Result<(), StoreError> {
    if in_flight.is_none() {
        return Ok(());
    }
    let outcome = run.acknowledgement().await;
    let milestones = in_flight.take().and_then(|it| it.milestones);
    outcome?;
    if let Some(milestones) = milestones {
        telemetry.report(&milestones);
    }
    Ok(())
}
