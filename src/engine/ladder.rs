//! The recovery ladder: hearing one generation out, whatever breaks.
//!
//! The open stream is kept for as long as it lasts, since a replay may be refused. When it breaks
//! or falls silent, a replay from the cursor and a poll race it, and the first to bring news wins.

use std::{
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{Tuning, pace::jittered};
use crate::{
    dormant::{Alarm, Flag},
    responses::{ApiError, Cursor, Snapshot},
    run::{Failure, Generation, Input, Reason},
    upstream::{Client, Error, Events, Heard},
};

const MIN_PAUSE: Duration = Duration::from_millis(20);
/// However long the upstream asks to be left alone, a run is not left unwatched for longer.
const MAX_HINT: Duration = Duration::from_secs(120);

/// A replay, with the first thing that it had to say.
type Replayed = Result<(Box<Events>, Heard), Error>;

/// Follows one generation.
pub struct Ladder {
    upstream: Client,
    silence: Duration,
    lost_after: Duration,
    draining: Flag,

    stream: Option<Box<Events>>,
    replay: Option<BoxFuture<'static, Replayed>>,
    poll: Option<BoxFuture<'static, Result<Snapshot, Error>>>,
    /// When to consider a replay or a poll.
    alarm: Alarm,

    last_event: Instant,
    may_replay: bool,
    /// Whether a call other than the create has found the generation.
    was_found: bool,
    denied_since: Option<Instant>,
    saw_drain: bool,
    /// An `error` event of a stream that has since ended.
    error: Option<Box<ApiError>>,
}

/// What the ladder knows of the generation at each step.
#[derive(Clone, Copy)]
struct Target<'a> {
    id: &'a str,
    background: bool,
    cursor: Cursor,
}

impl Target<'_> {
    fn seems_replayable(self) -> bool {
        self.background && self.cursor.0.is_some()
    }
}

impl Ladder {
    /// Follows a generation on its first `stream`, or without one re-attaches at once.
    pub fn new(
        upstream: Client,
        tuning: &Tuning,
        draining: &CancellationToken,
        stream: Option<Box<Events>>,
    ) -> Self {
        let first_look = if stream.is_some() {
            tuning.silence
        } else {
            Duration::ZERO
        };
        Self {
            upstream,
            silence: tuning.silence,
            lost_after: tuning.lost_after,
            draining: Flag::of(draining),
            stream,
            replay: None,
            poll: None,
            alarm: Alarm::after(first_look),
            last_event: Instant::now(),
            may_replay: true,
            was_found: false,
            denied_since: None,
            saw_drain: false,
            error: None,
        }
    }

    /// For a generation that was not created as a stream, and so has no events to replay.
    pub fn poll_only(self) -> Self {
        Self {
            may_replay: false,
            ..self
        }
    }

    /// How long the open stream's headers ask to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.stream.as_ref()?.retry_after()
    }

    /// The next thing to tell the run. `None` means that the service is draining and the
    /// generation has proved that it can be left to the next owner.
    pub fn poll_next(
        &mut self,
        generation: &Generation,
        cursor: Cursor,
        task: &mut Context<'_>,
    ) -> Poll<Option<Input>> {
        let Generation::Live { id, background } = generation else {
            return self.poll_without_id(task).map(Some);
        };
        let target = Target {
            id,
            background: *background,
            cursor,
        };
        loop {
            if self.saw_drain && self.was_found && target.background {
                return Poll::Ready(None);
            }
            let input = if !self.saw_drain && self.draining.poll_unpin(task).is_ready() {
                self.saw_drain = true;
                self.start_poll(target);
                None
            } else if let Poll::Ready(polled) = finish(&mut self.poll, task) {
                self.on_poll(polled, target)
            } else if let Some(stream) = &mut self.stream
                && let Poll::Ready(heard) = stream.poll_next(task)
            {
                self.on_stream(heard)
            } else if let Poll::Ready(replayed) = finish(&mut self.replay, task) {
                self.on_replay(replayed, target)
            } else {
                ready!(self.alarm.poll_unpin(task));
                self.on_alarm(target);
                None
            };
            if input.is_some() {
                return Poll::Ready(input);
            }
        }
    }

    /// Until the id arrives, which can take minutes, there is nothing but the first stream.
    fn poll_without_id(&mut self, task: &mut Context<'_>) -> Poll<Input> {
        let Some(stream) = &mut self.stream else {
            let cause = "the service stopped before the upstream had named the generation";
            return Poll::Ready(Input::Lost(Failure::outcome_unknown(cause)));
        };
        Poll::Ready(match ready!(stream.poll_next(task)) {
            Ok(heard) => self.relay(heard),
            Err(error) => Input::Lost(
                stream
                    .error()
                    .map_or_else(|| error.into_failure(), Failure::of_generation),
            ),
        })
    }

    fn relay(&mut self, heard: Heard) -> Input {
        match heard {
            Heard::State(snapshot) => Input::Polled(snapshot),
            Heard::Next(event) => {
                self.last_event = Instant::now();
                self.denied_since = None;
                self.error = None;
                // A replay would start from a cursor that is now behind.
                self.replay = None;
                if !self.saw_drain {
                    self.poll = None;
                }
                Input::Event(event)
            }
        }
    }

    fn on_stream(&mut self, heard: Result<Heard, Error>) -> Option<Input> {
        match heard {
            Ok(heard) => Some(self.relay(heard)),
            Err(error @ Error::TooLarge(_)) => Some(Input::Fail(error.into_failure())),
            Err(error) => {
                tracing::debug!(%error, "re-attaching");
                crate::telemetry::stream_broke();
                self.error = self
                    .stream
                    .take()
                    .and_then(|stream| stream.error().cloned().map(Box::new));
                self.pause(None);
                None
            }
        }
    }

    fn on_alarm(&mut self, target: Target) {
        let quiet_at = self.last_event + self.silence;
        if self.stream.is_some() && quiet_at > Instant::now() && !self.saw_drain {
            return self.alarm.set(quiet_at);
        }
        let can_replay = self.may_replay && target.seems_replayable();
        let starts_replay = can_replay && self.replay.is_none();
        if starts_replay {
            self.start_replay(target);
        }
        // After a break a new replay has the first go, for it brings every event and a poll only the result.
        if !starts_replay || self.stream.is_some() {
            self.start_poll(target);
        }
        self.alarm.set(Instant::now() + jittered(self.silence));
    }

    fn start_replay(&mut self, Target { id, cursor, .. }: Target) {
        let (upstream, id) = (self.upstream.clone(), id.to_owned());
        let first_news = async move {
            let mut events = Box::new(upstream.replay(&id, cursor).await?);
            let heard = events.next().await?;
            Ok((events, heard))
        };
        // A replay can stay mute for good, where a new one would not.
        let patient = timeout(self.silence * 3, first_news);
        self.replay = Some(
            patient
                .map(|outcome| outcome.unwrap_or(Err(Error::Ended)))
                .boxed(),
        );
    }

    fn on_replay(&mut self, replayed: Replayed, target: Target) -> Option<Input> {
        match replayed {
            Ok((events, heard)) => {
                match heard {
                    Heard::Next(_) => self.stream = Some(events),
                    // It cannot be joined to what came before, and the next replay may be no better.
                    Heard::State(_) => self.start_poll(target),
                }
                self.was_found = true;
                Some(self.relay(heard))
            }
            Err(error) => {
                tracing::debug!(%error, "no replay, so polling");
                // A 404 may be read lag.
                self.may_replay &= !error.denies_id() || error.status() == Some(404);
                self.start_poll(target);
                None
            }
        }
    }

    fn start_poll(&mut self, target: Target) {
        let (upstream, id) = (self.upstream.clone(), target.id.to_owned());
        self.poll
            .get_or_insert_with(|| async move { upstream.poll(&id).await }.boxed());
    }

    fn on_poll(&mut self, polled: Result<Snapshot, Error>, target: Target) -> Option<Input> {
        if self.stream.is_none() {
            self.pause(polled.as_ref().err().and_then(Error::retry_after));
        }
        match polled {
            Ok(mut snapshot) => {
                self.was_found = true;
                self.denied_since = None;
                snapshot.error = snapshot.error.or_else(|| self.last_error().cloned());
                Some(Input::Polled(Box::new(snapshot)))
            }
            Err(error @ Error::TooLarge(_)) => Some(Input::Fail(error.into_failure())),
            // A plain server answers no poll, and may be slow to its next word.
            Err(_) if self.stream.is_some() && !self.was_found && self.last_error().is_none() => {
                None
            }
            // A foreground generation ends with its connection, so waiting out an outage gains nothing.
            Err(error) if error.denies_id() || (!target.background && self.stream.is_none()) => {
                Some(self.on_denial(target))
            }
            Err(error) => Some(Input::Waiting(error.to_string())),
        }
    }

    fn on_denial(&mut self, target: Target) -> Input {
        let denied_for = self.denied_since.get_or_insert_with(Instant::now).elapsed();
        let may_be_lag =
            self.was_found || target.seems_replayable() || self.upstream.has_read_lag();
        match self.last_error() {
            Some(error) if !may_be_lag || denied_for >= self.lost_after => {
                Input::Lost(Failure::of_generation(error))
            }
            None if denied_for >= self.lost_after => {
                let message =
                    "the connection was lost, and the upstream no longer knows the generation";
                Input::Lost(Failure::new(Reason::UpstreamLost, message))
            }
            _ => {
                Input::Waiting("the upstream does not know the generation; asking again".to_owned())
            }
        }
    }

    fn last_error(&self) -> Option<&ApiError> {
        self.stream
            .as_ref()
            .and_then(|stream| stream.error())
            .or(self.error.as_deref())
    }

    fn pause(&mut self, hint: Option<Duration>) {
        let pause = jittered(pause_after(self.last_event.elapsed(), self.silence));
        let pause = pause.max(hint.unwrap_or_default().min(MAX_HINT));
        self.alarm.set(Instant::now() + pause);
    }
}

/// How long to leave a generation that has had no stream to hear for `quiet`. The pause grows
/// quickly to half of `silence`, and then slowly, so that runs which take hours cost few polls.
fn pause_after(quiet: Duration, silence: Duration) -> Duration {
    let longest = (quiet / 30).clamp(silence / 2, silence * 3);
    (quiet / 2).min(longest).max(MIN_PAUSE)
}

/// Polls the call in `slot`, and empties that once the call is over. An empty slot is never ready.
fn finish<T>(slot: &mut Option<BoxFuture<'static, T>>, task: &mut Context<'_>) -> Poll<T> {
    let outcome = ready!(
        slot.as_mut()
            .map_or(Poll::Pending, |call| call.poll_unpin(task))
    );
    *slot = None;
    Poll::Ready(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_thin_out_to_one_a_minute() {
        let seconds = Duration::from_secs;
        let pauses = [0, 4, 60, 300, 900, 8 * 3600].map(|it| pause_after(seconds(it), seconds(20)));
        assert_eq!(pauses[0], MIN_PAUSE);
        assert_eq!(pauses[1..], [2, 10, 10, 30, 60].map(seconds));
    }
}
