//! A run's changes on their way to the committer.

use std::{future::pending, sync::Arc};

use super::{Handle, Registration};
use crate::{
    engine::committer::Line,
    run::{Changes, Machine, Record},
    store::{Commit, StoreError},
    telemetry::RunWatch,
};

/// The upstream is not read while this many bytes wait for the store.
const MAX_BACKLOG: usize = 1 << 20;

/// At most one commit is in flight. What happens meanwhile goes into the next.
///
/// Dropping any of its futures loses nothing.
pub struct Outbox {
    line: Arc<Line>,
    is_in_flight: bool,
    /// The changes in flight, if they are worth reporting as soon as they are durable.
    notable: Option<Box<Changes>>,
    pub watch: RunWatch,
}

impl Outbox {
    pub fn new(registration: Registration, record: &Record) -> Self {
        let watch = RunWatch::new(record);
        Self {
            line: Line::new(registration, watch.log_span()),
            is_in_flight: false,
            notable: None,
            watch,
        }
    }

    pub fn handle(&self) -> &Handle {
        &self.line.registration.handle
    }

    /// Whether the machine may be given more.
    pub fn has_room(machine: &Machine) -> bool {
        machine.backlog() < MAX_BACKLOG
    }

    /// Sends the machine's changes when it can. It resolves only if that fails, or makes room.
    pub async fn keep_up(&mut self, machine: &mut Machine) -> Result<(), StoreError> {
        if !Self::has_room(machine) {
            return self.send(machine).await;
        }
        if machine.has_changes() {
            self.send(machine).await?;
        }
        if self.notable.is_some() {
            self.land().await?;
        }
        pending().await
    }

    /// Resolves once all that has happened so far is durable.
    pub async fn flush(&mut self, machine: &mut Machine) -> Result<(), StoreError> {
        self.send(machine).await?;
        self.land().await
    }

    async fn send(&mut self, machine: &mut Machine) -> Result<(), StoreError> {
        self.land().await?;
        let weight = machine.backlog();
        if let Some(changes) = machine.take_changes() {
            self.notable = (self.watch.cares_about(&changes)).then(|| Box::new(changes.clone()));
            self.is_in_flight = true;
            self.line
                .send(Commit::new(machine.record(), changes), weight);
        }
        Ok(())
    }

    /// Waits for the commit in flight, if there is one.
    async fn land(&mut self) -> Result<(), StoreError> {
        if !self.is_in_flight {
            return Ok(());
        }
        let outcome = self.line.outcome().await;
        self.is_in_flight = false;
        if let (Some(changes), Ok(())) = (self.notable.take(), &outcome) {
            self.watch.committed(&changes);
        }
        outcome
    }
}
