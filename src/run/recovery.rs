//! The recovery ladder: which calls to make so as to hear one generation out, whatever breaks.
//!
//! The open stream is kept for as long as it lasts, since a replay may be refused. When it breaks
//! or falls silent, a replay from the cursor and a poll race it, and the first to bring news wins.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    backoff::Jitter,
    call_error::{CallError, CallErrorKind},
    failure::{Failure, Reason},
    input::{Input, Note},
    machine::Machine,
    record::Generation,
};
use crate::responses::{ApiError, EventKind, Received, Snapshot};

const MIN_PAUSE: Duration = Duration::from_millis(20);
/// However long the upstream asks to be left alone, a run is not left unwatched for longer.
const MAX_HINT: Duration = Duration::from_secs(120);
/// How long a generation that ended with its connection gets to turn up finished after all.
const FOREGROUND_GRACE: Duration = Duration::from_secs(2);
/// How long a recovered run may outlast its deadline to learn whether its answer is waiting.
const OVERTIME: Duration = Duration::from_secs(15);

/// How long an upstream is given.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long a generation may say nothing before the upstream is asked about it.
    pub silence: Duration,
    /// How long the upstream may deny knowing a generation.
    pub lost_after: Duration,
    /// Whether it may deny a generation that it has only just made.
    pub has_read_lag: bool,
    /// The run's own.
    pub jitter: Jitter,
}

/// What came of waiting on a generation.
#[derive(Debug)]
pub enum Observation {
    /// The open stream said something, or ended.
    Streamed(Result<Received, CallError>),
    /// The replay said its first thing. If that is the next event, it is now the open stream.
    Replayed(Result<Received, CallError>),
    /// The poll came back.
    Polled(Result<Box<Snapshot>, CallError>),
    /// The time for the [next check](Recovery::next_check) has come.
    CheckDue,
    /// The service has begun to drain.
    Draining,
}

/// The policy for one generation. Its owner keeps under way the calls that it wants.
pub struct Recovery {
    patience: Patience,
    has_stream: bool,
    wants_replay: bool,
    wants_poll: bool,
    next_check: Instant,
    last_event: Instant,
    may_replay: bool,
    /// Whether a call other than the create has found the generation.
    was_found: bool,
    denied_since: Option<Instant>,
    /// Whether nothing has been heard of it since its stream broke, or since a takeover.
    is_out_of_touch: bool,
    is_draining: bool,
    /// The last `error` event of the latest stream.
    error: Option<Box<ApiError>>,
}

/// Where a generation is picked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// On the stream that answered its create.
    Streaming,
    /// It was created as no stream, and so has no events to replay.
    PollOnly,
    /// From an earlier owner.
    Detached,
}

impl Patience {
    /// How long a replay gets for its first event. One can stay mute for good, where a new one would not.
    pub fn replay_timeout(self) -> Duration {
        self.silence * 3
    }

    /// How long a run that was taken over this close to its deadline may poll first, so that an
    /// answer which was finished meanwhile is not lost. With more time left, the ladder gets there.
    pub fn overtime(self, time_left: Duration) -> Option<Duration> {
        (time_left <= self.silence * 2).then(|| OVERTIME.max(time_left) + OVERTIME)
    }

    /// Whether a failed poll in that overtime is worth repeating.
    pub fn polls_again(self, time_left: Duration, polled_for: Duration) -> bool {
        time_left.max(polled_for) < OVERTIME.min(self.lost_after)
    }

    /// Whether a cancel that has failed for so long has nothing left to stop.
    pub fn ends_cancel(self, error: &CallError, failing_for: Duration) -> bool {
        let may_be_lag = self.has_read_lag && failing_for < self.lost_after;
        error.denies_id() && !(may_be_lag && error.kind == CallErrorKind::UnknownId)
    }
}

impl Recovery {
    /// Begins to follow a generation.
    pub fn new(patience: Patience, attachment: Attachment, now: Instant) -> Self {
        let has_stream = attachment == Attachment::Streaming;
        Self {
            patience,
            has_stream,
            wants_replay: false,
            wants_poll: false,
            next_check: if has_stream {
                now + patience.silence
            } else {
                now
            },
            last_event: now,
            may_replay: attachment != Attachment::PollOnly,
            was_found: false,
            denied_since: None,
            is_out_of_touch: attachment == Attachment::Detached,
            is_draining: false,
            error: None,
        }
    }

    /// Whether a replay from the run's cursor should be under way.
    pub fn wants_replay(&self) -> bool {
        self.wants_replay
    }

    /// Whether a poll should be under way, once the generation has an id.
    pub fn wants_poll(&self) -> bool {
        self.wants_poll
    }

    /// When to observe [`Observation::CheckDue`].
    pub fn next_check(&self) -> Instant {
        self.next_check
    }

    /// Whether it has observed [`Observation::Draining`].
    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    /// Whether the service is draining, and the generation has proved that it outlives its connection,
    /// or else can be continued.
    pub fn can_hand_over(&self, run: &Machine) -> bool {
        self.is_draining
            && match run.record().generation {
                Generation::Requested { background: true } => false,
                Generation::Live {
                    background: true, ..
                } => self.was_found,
                _ => run.is_sure_to_continue(),
            }
    }

    /// What the run's timeline is to show of an observation, if anything.
    pub fn note(&mut self, observation: &Observation, now: Instant) -> Option<Note> {
        let (how, is_news) = match observation {
            Observation::Streamed(Err(error)) => {
                self.is_out_of_touch = true;
                return Some(Note::Broke(error.summary.clone()));
            }
            Observation::Replayed(Ok(Received::Next(_))) => ("the stream was resumed", true),
            Observation::Polled(Ok(it)) => ("a poll found the generation", it.status.is_final()),
            _ => return None,
        };
        // News from elsewhere shows that the stream was stalled, and not the model slow.
        let has_stalled =
            |quiet: &Duration| is_news && self.has_stream && *quiet >= self.patience.silence;
        let stall = Some(now - self.last_event).filter(has_stalled);
        (mem::take(&mut self.is_out_of_touch) || stall.is_some())
            .then_some(Note::Recovered { how, stall })
    }

    /// Returns what to tell the run, if anything.
    pub fn observe(
        &mut self,
        observation: Observation,
        run: &Machine,
        now: Instant,
    ) -> Option<Input> {
        match observation {
            Observation::Streamed(Ok(received)) => self.on_received(received, now),
            Observation::Streamed(Err(error)) => self.on_stream_end(error, run, now),
            Observation::Replayed(replayed) => self.on_replay(replayed, now),
            Observation::Polled(polled) => self.on_poll(polled, run, now),
            Observation::CheckDue => self.on_check(run, now),
            Observation::Draining => {
                (self.is_draining, self.wants_poll) = (true, true);
                None
            }
        }
    }

    fn on_received(&mut self, received: Received, now: Instant) -> Option<Input> {
        match received {
            Received::Next(event) => {
                self.last_event = now;
                self.denied_since = None;
                if matches!(event.kind, EventKind::Output(_)) {
                    // The generation has outlived any error.
                    self.error = None;
                }
                // A replay would start from a cursor that is now behind.
                self.wants_replay = false;
                self.wants_poll &= self.is_draining;
                Some(Input::Event(event))
            }
            Received::State(snapshot) => Some(Input::Polled(snapshot)),
            Received::Error(error) => {
                self.error = Some(error);
                None
            }
        }
    }

    fn on_stream_end(&mut self, error: CallError, run: &Machine, now: Instant) -> Option<Input> {
        self.has_stream = false;
        // Until the id arrives, which can take minutes, there is nothing but the first stream.
        if !has_id(run) {
            let cause = self.error.as_deref().map(Failure::of_generation);
            return Some(Input::Lost(cause.unwrap_or(*error.failure)));
        }
        if error.kind == CallErrorKind::TooLarge {
            return Some(Input::Fail(*error.failure));
        }
        self.pause(None, now);
        self.loss_to_continue(run)
    }

    /// Where answers are continued, a foreground generation that has lost its stream is not looked for.
    fn loss_to_continue(&self, run: &Machine) -> Option<Input> {
        let is_continued = run.can_continue() || run.record().continuations.go_on();
        let is_gone = !self.has_stream && self.may_replay && !is_background(run);
        (is_gone && is_continued).then(|| Input::Lost(self.cause_of_loss(run)))
    }

    fn cause_of_loss(&self, run: &Machine) -> Failure {
        let message = match (&self.error, is_background(run)) {
            (Some(error), _) => return Failure::of_generation(error),
            (None, true) => {
                "the connection was lost, and the upstream no longer knows the generation"
            }
            (None, false) => {
                "the connection was lost, and without background mode the generation ended with it"
            }
        };
        Failure::new(Reason::UpstreamLost, message)
    }

    fn on_check(&mut self, run: &Machine, now: Instant) -> Option<Input> {
        let Patience {
            silence, jitter, ..
        } = self.patience;
        self.next_check = now + jitter.shorten(silence);
        if !has_id(run) {
            let cause = "the service stopped before the upstream had named the generation";
            return (!self.has_stream).then(|| Input::Lost(Failure::outcome_unknown(cause)));
        }
        if let Some(loss) = self.loss_to_continue(run) {
            return Some(loss);
        }
        let silent_at = self.last_event + silence;
        if self.has_stream && silent_at > now && !self.is_draining {
            self.next_check = silent_at;
            return None;
        }
        let starts_replay = self.may_replay && seems_replayable(run) && !self.wants_replay;
        self.wants_replay |= starts_replay;
        // After a break a new replay has the first go, for it brings every event and a poll only the result.
        self.wants_poll |= !starts_replay || self.has_stream;
        None
    }

    fn on_replay(&mut self, replayed: Result<Received, CallError>, now: Instant) -> Option<Input> {
        self.wants_replay = false;
        match replayed {
            Ok(received) => {
                self.was_found = true;
                match received {
                    Received::Next(_) => (self.has_stream, self.error) = (true, None),
                    // It cannot be joined to what came before, and the next replay may be no better.
                    _ => self.wants_poll = true,
                }
                self.on_received(received, now)
            }
            Err(error) => {
                self.may_replay &= error.kind != CallErrorKind::Unsupported;
                self.wants_poll = true;
                None
            }
        }
    }

    fn on_poll(
        &mut self,
        polled: Result<Box<Snapshot>, CallError>,
        run: &Machine,
        now: Instant,
    ) -> Option<Input> {
        self.wants_poll = false;
        if !self.has_stream {
            self.pause(polled.as_ref().err().and_then(|it| it.retry_after), now);
        }
        Some(match polled {
            Ok(mut snapshot) => {
                self.was_found = true;
                self.denied_since = None;
                if let Some(cause) = &self.error {
                    snapshot.explain(cause);
                }
                Input::Polled(snapshot)
            }
            Err(error) if error.kind == CallErrorKind::TooLarge => Input::Fail(*error.failure),
            // A plain server answers no poll, and may be slow to its next word.
            Err(_) if self.has_stream && !self.was_found && self.error.is_none() => return None,
            // A foreground generation ends with its connection, so waiting out an outage gains nothing.
            Err(error) if error.denies_id() || !(is_background(run) || self.has_stream) => {
                self.on_denial(run, now)
            }
            Err(error) => Input::Waiting(error.summary),
        })
    }

    fn on_denial(&mut self, run: &Machine, now: Instant) -> Input {
        let Patience {
            lost_after,
            has_read_lag,
            ..
        } = self.patience;
        let may_be_lag = self.was_found || seems_replayable(run) || has_read_lag;
        let grace = match may_be_lag || is_background(run) {
            true => lost_after,
            false => lost_after.min(FOREGROUND_GRACE),
        };
        let is_overdue = now - *self.denied_since.get_or_insert(now) >= grace;
        match is_overdue || (self.error.is_some() && !may_be_lag) {
            true => Input::Lost(self.cause_of_loss(run)),
            false => {
                Input::Waiting("the upstream does not know the generation; asking again".into())
            }
        }
    }

    fn pause(&mut self, hint: Option<Duration>, now: Instant) {
        let Patience {
            silence, jitter, ..
        } = self.patience;
        let pause = jitter.shorten(pause_after(now - self.last_event, silence));
        self.next_check = now + pause.max(hint.unwrap_or_default().min(MAX_HINT));
    }
}

fn has_id(run: &Machine) -> bool {
    matches!(run.record().generation, Generation::Live { .. })
}

fn is_background(run: &Machine) -> bool {
    matches!(
        run.record().generation,
        Generation::Live {
            background: true,
            ..
        }
    )
}

fn seems_replayable(run: &Machine) -> bool {
    is_background(run) && run.cursor().0.is_some()
}

/// How long to leave a generation that has had no stream to hear for `quiet`. The pause grows
/// quickly to half of `silence`, and then slowly, so that runs which take hours cost few polls.
fn pause_after(quiet: Duration, silence: Duration) -> Duration {
    let longest = (quiet / 30).clamp(silence / 2, silence * 3);
    (quiet / 2).min(longest).max(MIN_PAUSE)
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
