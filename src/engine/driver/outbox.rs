//! A run's changes on their way to the committer.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::{Handle, Registration};
use crate::{
    engine::{
        Engine,
        line::{Caller, Committed, Line},
    },
    run::{Changes, Machine, Record},
    store::Commit,
    telemetry::RunWatch,
};

/// The upstream is not read while this many bytes wait for the store.
const MAX_BACKLOG: usize = 1 << 20;

/// At most one commit is in flight. What happens meanwhile goes into the next.
pub struct Outbox {
    engine: Arc<Engine>,
    line: Arc<Line>,
    is_in_flight: bool,
    /// The changes in flight, if they are worth reporting as soon as they are durable.
    notable: Option<Box<Changes>>,
    pub watch: RunWatch,
}

impl Outbox {
    pub fn new(registration: Registration, record: &Record) -> Self {
        let watch = RunWatch::new(record);
        let log = watch.log_span();
        Self {
            engine: Arc::clone(&registration.engine),
            line: Line::new(Caller { registration, log }),
            is_in_flight: false,
            notable: None,
            watch,
        }
    }

    pub fn handle(&self) -> &Handle {
        &self.line.caller.registration.handle
    }

    /// Whether the machine may be given more.
    pub fn has_room(machine: &Machine) -> bool {
        machine.backlog() < MAX_BACKLOG
    }

    /// Sends the machine's changes when it can. It is ready only if that fails, or makes room.
    pub fn poll_keep_up(&mut self, machine: &mut Machine, task: &Context<'_>) -> Poll<Committed> {
        if !Self::has_room(machine) {
            return self.poll_send(machine, task);
        }
        if machine.has_changes() {
            ready!(self.poll_send(machine, task))?;
        }
        if self.notable.is_some() {
            ready!(self.poll_land(task))?;
        }
        Poll::Pending
    }

    /// Resolves once all that has happened so far is durable.
    pub async fn flush(&mut self, machine: &mut Machine) -> Committed {
        poll_fn(|task| self.poll_send(machine, task)).await?;
        poll_fn(|task| self.poll_land(task)).await
    }

    fn poll_send(&mut self, machine: &mut Machine, task: &Context<'_>) -> Poll<Committed> {
        ready!(self.poll_land(task))?;
        if let Some(changes) = machine.take_changes() {
            let commit = Commit::new(machine.record(), &changes);
            self.notable = (self.watch.cares_about(&changes)).then(|| Box::new(changes));
            self.is_in_flight = true;
            self.engine.committer.send(commit, self.line.call());
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once no commit is in flight.
    fn poll_land(&mut self, task: &Context<'_>) -> Poll<Committed> {
        if self.is_in_flight {
            let outcome = ready!(self.line.poll_outcome(task));
            let notable = self.notable.take();
            self.is_in_flight = false;
            outcome?;
            if let Some(changes) = notable {
                self.watch.committed(&changes);
            }
        }
        Poll::Ready(Ok(()))
    }
}
