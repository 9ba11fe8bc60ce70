//! Reading a run as it stands.

use std::time::Duration;

use super::{
    Engine,
    callers::{Caller, Purpose},
    error::{Error, Result},
};
use crate::{
    run::{
        Record, RunId, State, Token,
        journal::{Kind, Output},
    },
    store::JOURNAL_PAGE,
};

/// A run at one position of its journal.
pub struct Polled {
    /// The run.
    pub record: Record,
    /// All output up to the position.
    pub output: Output,
    /// The position, unless it is the end.
    pub token: Option<Token>,
}

impl Engine {
    /// A run, if the tenant has it.
    pub(super) async fn run_of(&self, tenant: &str, run: RunId) -> Result<Record> {
        let record = self.shared.record(run).await?;
        (record.tenant == tenant)
            .then_some(record)
            .ok_or(Error::RunNotFound)
    }

    /// The run that `token` points into, if the caller may have it and the journal has that position.
    pub async fn find(
        &self,
        caller: &Caller,
        token: impl Into<Token>,
        purpose: Purpose,
    ) -> Result<Record> {
        let token = token.into();
        let record = self.shared.record(token.run).await?;
        caller.check_access(&record, purpose)?;
        if let Some(before) = token.sequence.checked_sub(1) {
            let entries = self.store().entries(token.run, before, 1).await?;
            let entry = entries.first().map(|entry| entry.decode()).transpose()?;
            if entry.is_none_or(|entry| entry.mark != token.mark) {
                // The run may just have been deleted.
                self.shared.record(token.run).await?;
                return Err(Error::HistoryLost);
            }
        }
        Ok(record)
    }

    /// The run once it has settled, or as it stands when `patience` ends or the service drains.
    pub async fn wait(&self, record: Record, patience: Duration) -> Result<Record> {
        if record.is_settled() || patience.is_zero() {
            return Ok(record);
        }
        let waiting = tokio::time::timeout(patience, self.settled(record.id));
        match self.shared.draining.run_until_cancelled(waiting).await {
            Some(Ok(settled)) => settled,
            _ => self.shared.record(record.id).await,
        }
    }

    /// The run once it has settled, unless a drain has ended before that.
    pub async fn outcome(&self, run: RunId) -> Result<Record> {
        let settled = self.shared.closed.run_until_cancelled(self.settled(run));
        if let Some(settled) = settled.await {
            return settled;
        }
        // It may be this very run's end that has ended the drain.
        let record = self.shared.record(run).await?;
        record.is_settled().then_some(record).ok_or(Error::Draining)
    }

    async fn settled(&self, run: RunId) -> Result<Record> {
        loop {
            // Looked up first: a driver that is gone by then has already committed its final state.
            let ended = self.shared.live.get(run).map(|live| live.ended.clone());
            let record = self.shared.record(run).await?;
            match ended {
                _ if record.is_settled() => return Ok(record),
                Some(ended) => ended.cancelled().await,
                None => self.store().grown(run, u64::MAX).await,
            }
        }
    }

    /// A run with all its output so far, read in one pass so that the parts agree. Output of more
    /// than `max_size` bytes is refused.
    pub async fn poll(&self, mut record: Record, max_size: usize) -> Result<Polled> {
        let (run, was_settled) = (record.id, record.is_settled());
        let (mut output, mut token) = (Output::default(), Token::beginning(run));
        loop {
            let entries = self.store().next_entries(run, token.sequence).await?;
            let is_last_page = entries.iter().map(|it| it.weight()).sum::<usize>() < JOURNAL_PAGE;
            for entry in entries {
                for (position, update) in entry.decode()?.into_updates(run) {
                    token = position;
                    match update.kind {
                        Some(Kind::Queued(())) => record.state = State::Queued,
                        Some(Kind::Running(())) => record.state = State::Running,
                        Some(Kind::Settled(settled)) => {
                            return Ok(Polled {
                                record: settled.record()?,
                                output,
                                token: None,
                            });
                        }
                        Some(kind) => output.add(position, kind),
                        None => {}
                    }
                }
                if output.size() > max_size {
                    return Err(Error::OutputTooLarge);
                }
            }
            if is_last_page && was_settled {
                return Err(self.shared.cause_of_gap(run).await);
            }
            if is_last_page {
                return Ok(Polled {
                    record,
                    output,
                    token: Some(token),
                });
            }
        }
    }
}
