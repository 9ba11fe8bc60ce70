//! Seeing a generation to its end, or stopping it.

use std::{
    future::poll_fn,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt, Stepped};
use crate::{
    engine::{Lane, ladder::Ladder, pace::backoff},
    responses::EventKind,
    run::{Failure, Generation, Input, Machine, Reason, Step},
    time::Timestamp,
    upstream::Events,
};

/// How long a recovered run may outlast its deadline to learn whether its answer is waiting.
const OVERTIME: Duration = Duration::from_secs(15);

impl Driver {
    pub(super) fn ladder(&self, lane: &Lane, stream: Option<Box<Events>>) -> Ladder {
        Ladder::new(
            lane.client.clone(),
            &self.engine.tuning,
            &self.draining,
            stream,
        )
    }

    pub(super) async fn reattach(&mut self) -> Stepped {
        let lane = self.lane().await?;
        self.follow(self.ladder(&lane, None)).await
    }

    pub(super) async fn follow(&mut self, mut ladder: Ladder) -> Stepped {
        let (lane, began, hint) = (self.lane().await?, Instant::now(), ladder.retry_after());
        let mut hear = |machine: &Machine, task: &mut Context<'_>| {
            ladder.poll_next(&machine.record().generation, machine.cursor(), task)
        };
        // Every word passes here. Unlike awaiting, polling keeps it on the stack, which is in the cache.
        poll_fn(|task| {
            while self.machine.step() == Step::Follow {
                let heard = ready!(self.poll_attending(task, &mut hear))?;
                let input = heard.ok_or(Interrupt::Leave)?;
                if ends_in_rate_limit(&input) {
                    lane.pace.slow_down(began, hint);
                }
                self.apply(input);
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// Collects an answer that was finished while nobody listened, before the deadline can end the run.
    pub(super) async fn last_look(&mut self) -> Stepped {
        let record = self.machine.record();
        let time_left = record.deadline.since(Timestamp::now());
        let Generation::Live { id, .. } = record.generation.clone() else {
            return Ok(());
        };
        // With more time than this, the ladder gets to a poll by itself.
        if record.is_settled() || time_left > self.engine.tuning.silence * 2 {
            return Ok(());
        }

        let lane = self.lane().await?;
        let overtime = OVERTIME.min(self.engine.tuning.lost_after);
        self.alarm
            .set(Instant::now() + overtime.max(time_left) + OVERTIME);
        let began = Instant::now();
        for failures in 0.. {
            match self.idle(lane.client.poll(&id)).await? {
                Ok(snapshot) => self.apply(Input::Polled(Box::new(snapshot))),
                Err(_) if time_left < overtime && began.elapsed() < overtime => {
                    self.idle(sleep(backoff(failures.min(3)))).await?;
                    continue;
                }
                Err(_) => {}
            }
            break;
        }
        self.set_alarm();
        Ok(())
    }

    /// Stops the generation of a settled run.
    pub(super) async fn cancel_upstream(&mut self) -> Stepped {
        if let Generation::Live {
            id,
            background: true,
        } = self.machine.record().generation.clone()
        {
            let (lane, began) = (self.lane().await?, Instant::now());
            for failures in 0.. {
                let cancelled = self.attend(lane.client.cancel(&id)).await?;
                // A cancel that is slow to get through must not hold up the queue.
                self.ticket = None;
                let Err(error) = cancelled else { break };
                let is_settled_upstream = match error.status() {
                    Some(404) => {
                        !lane.client.has_read_lag()
                            || began.elapsed() >= self.engine.tuning.lost_after
                    }
                    // The generation ended first, or the server has no such call.
                    Some(409) => true,
                    _ => error.denies_id(),
                };
                if is_settled_upstream {
                    break;
                }
                tracing::warn!(%error, "the cancel has not reached the upstream");
                self.idle(sleep(backoff(failures))).await?;
            }
        }
        self.apply(Input::Released);
        Ok(())
    }
}

/// Azure accepts a create, and only then reports the rate limit in the stream.
fn ends_in_rate_limit(input: &Input) -> bool {
    let snapshot = match input {
        Input::Event(event) => match &event.kind {
            EventKind::Lifecycle(snapshot) => snapshot,
            _ => return false,
        },
        Input::Polled(snapshot) => snapshot,
        Input::Lost(failure) => return failure.reason == Reason::UpstreamRateLimited,
        _ => return false,
    };
    let error = snapshot
        .error
        .as_ref()
        .filter(|_| snapshot.status.is_final());
    error.is_some_and(|error| Failure::of_generation(error).reason == Reason::UpstreamRateLimited)
}
