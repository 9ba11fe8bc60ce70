//! What is stored about a run, beside its journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    asked::Asked,
    continuation::Continuations,
    failure::Failure,
    fallback::Route,
    id::RunId,
    session::{Repair, TurnId},
    timeline::Timeline,
    tools::Rounds,
};
use crate::{responses::Usage, time::Timestamp};

/// A run's identity and state. It changes a few times in a run's life, never for a delta.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The run.
    pub id: RunId,
    /// Whom it belongs to. Empty on a service without tenants.
    pub tenant: String,
    /// The caller's idempotency key, or empty.
    pub request_id: String,
    /// A digest of the request, to tell a retry from a reused `request_id`.
    pub fingerprint: String,
    /// The name of the upstream that its calls go to. Only a fallback changes it.
    pub upstream: String,
    /// Empty if the choice is the upstream's and it has not said yet.
    pub model: String,
    /// The agent's name, or empty.
    pub agent: String,
    /// Its session, or empty.
    pub session_id: String,
    /// The caller's tags.
    pub labels: BTreeMap<String, String>,
    /// When it was stored.
    pub created: Timestamp,
    /// When it times out.
    pub deadline: Timestamp,
    /// How many generations it may start.
    pub max_attempts: u32,
    /// How many it has started, counting those in doubt.
    pub attempts: u32,
    /// How many of those the upstream refused after all, at no cost. They use up no attempt.
    #[serde(default)]
    pub refusals: u32,
    /// Those that were lost and continued. They use up no attempt either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continuations: Continuations,
    /// The service's own tools, and how far their calls have got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rounds: Rounds,
    /// Where it was meant to go and then its fallbacks, if it has any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routes: Vec<Route>,
    /// Which of those it is on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: usize,
    /// Rises whenever the run gets a new owner; the store turns the old one away.
    pub epoch: u64,
    /// What readers see.
    pub state: State,
    /// Why it is not progressing, or empty.
    pub wait_reason: String,
    /// What is going on upstream.
    pub generation: Generation,
    /// The upstream's ids for its generations, oldest first.
    pub response_ids: Vec<String>,
    /// The same at upstreams that it has left, each after that upstream's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_responses: Vec<(String, String)>,
    /// The sum over its generations.
    pub usage: Option<Usage>,
    /// What the upstream reported after the run had settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late_usage: Option<Usage>,
    /// Whether it has settled and joined the [totals](super::Total), as no run of release 0.1.0 did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_counted: bool,
    /// What has happened to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeline: Timeline,
    /// The W3C `traceparent` of the call that started it, or empty.
    #[serde(default)]
    pub traceparent: String,
    /// What of its request bears on reading the answer.
    #[serde(default)]
    pub asked: Asked,
    /// How the history that was last sent differs from the stored one.
    #[serde(default)]
    pub repairs: Vec<Repair>,
    /// The last turn of the history that it continues.
    #[serde(default)]
    pub parent: Option<TurnId>,
    /// Whether that turn was asked for, and need not be the last of its session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branches: bool,
    /// Its place in its session's queue, until its turn begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue_place: Option<QueuePlace>,
    /// The run whose calls it answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: Option<RunId>,
    /// The usage of the rounds before it, if it answers one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_usage: Option<Usage>,
    /// Whether it adds a turn though it was cancelled or has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_turn: bool,
    /// Whether it is kept only until its caller has the answer, and joins no history.
    #[serde(default)]
    pub is_transient: bool,
    /// The bytes in the [echo](super::Request::echo) of its request.
    #[serde(default)]
    pub echo_size: usize,
    /// The bytes in its stored request.
    #[serde(default)]
    pub request_size: usize,
    /// The bytes in the history that is sent with that.
    #[serde(default)]
    pub history_size: usize,
    /// Once it has settled, the bytes in its journal and its blobs.
    #[serde(default)]
    pub output_size: usize,
    /// Whether release 0.1.0 stored it, with no echo, no parent and a stream that may be irregular.
    #[serde(default = "true_if_absent")]
    pub is_released: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn true_if_absent() -> bool {
    true
}

/// Where a run waits for its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuePlace {
    /// Higher than that of any run which was waiting when it was stored.
    pub number: u64,
    /// Whether it cancels the runs before it.
    pub interrupts: bool,
}

/// Where a run stands for its readers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum State {
    Queued,
    Running,
    Settled(Settlement),
}

/// A [`State`] without its details. The names are part of the API, and totals are stored in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum RunState {
    Queued,
    Running,
    Completed,
    InputRequired,
    Incomplete,
    Failed,
    Cancelled,
}

impl RunState {
    /// Every state.
    pub const ALL: [Self; 7] = [
        Self::Queued,
        Self::Running,
        Self::Completed,
        Self::InputRequired,
        Self::Incomplete,
        Self::Failed,
        Self::Cancelled,
    ];
    /// Those of a run that has not settled.
    pub const LIVE: [Self; 2] = [Self::Queued, Self::Running];
}

/// How and when a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Settlement {
    pub outcome: Outcome,
    pub time: Timestamp,
    pub expiry: Timestamp,
}

/// The ways in which a run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Outcome {
    Completed,
    /// With the output indexes that wait for an answer.
    InputRequired(Vec<u32>),
    Incomplete(Failure),
    Failed(Failure),
    Cancelled,
}

/// What a run has going on upstream. A settled run can still have a generation, to be cancelled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Generation {
    /// Nothing: none has been asked for, or the last one is over.
    None,
    /// A create may have left, and no id has come back. It is stored before sending, so that a
    /// crash leaves doubt instead of a second bill.
    Requested { background: bool },
    /// The upstream is working under this id.
    Live { id: String, background: bool },
}

impl Record {
    /// A queued run of which nothing is known but its id and its age.
    pub fn new(id: RunId, created: Timestamp) -> Self {
        Self {
            id,
            tenant: String::new(),
            request_id: String::new(),
            fingerprint: String::new(),
            upstream: String::new(),
            model: String::new(),
            agent: String::new(),
            session_id: String::new(),
            labels: BTreeMap::new(),
            created,
            deadline: created,
            max_attempts: 1,
            attempts: 0,
            refusals: 0,
            continuations: Continuations::default(),
            rounds: Rounds::default(),
            routes: Vec::new(),
            route: 0,
            epoch: 0,
            state: State::Queued,
            wait_reason: String::new(),
            generation: Generation::None,
            response_ids: Vec::new(),
            left_responses: Vec::new(),
            usage: None,
            late_usage: None,
            is_counted: false,
            timeline: Timeline::default(),
            traceparent: String::new(),
            asked: Asked::default(),
            repairs: Vec::new(),
            parent: None,
            branches: false,
            queue_place: None,
            answers: None,
            earlier_usage: None,
            keeps_turn: false,
            is_transient: false,
            echo_size: 0,
            request_size: 0,
            history_size: 0,
            output_size: 0,
            is_released: false,
        }
    }

    /// Whether it has settled so that its session gains a turn.
    pub fn adds_turn(&self) -> bool {
        let has_answered = matches!(
            self.run_state(),
            RunState::Completed | RunState::InputRequired | RunState::Incomplete
        );
        (has_answered || self.keeps_turn) && !self.session_id.is_empty() && !self.is_transient
    }

    /// Whether it waits for its turn in its session.
    pub fn is_enqueued(&self) -> bool {
        self.queue_place.is_some() && !self.is_settled()
    }

    /// The upstream whose slot it has or waits for. An enqueued run waits under no name, where there are none.
    pub fn slot_upstream(&self) -> &str {
        if self.is_enqueued() {
            ""
        } else {
            &self.upstream
        }
    }

    /// Its usage with that of the rounds before it.
    pub fn total_usage(&self) -> Option<Usage> {
        let mut total = self
            .earlier_usage
            .or(self.usage.map(|_| Usage::default()))?;
        total += self.usage.unwrap_or_default();
        Some(total)
    }

    /// Whether it is part of a conversation that the service keeps.
    pub fn has_history(&self) -> bool {
        !self.session_id.is_empty() || self.parent.is_some()
    }

    /// Whether readers get its generation's function calls only once that is over.
    pub fn holds_calls(&self) -> bool {
        self.continuations.takes_prefix() || !self.rounds.offers.is_empty()
    }

    /// How often it has been continued, in all its rounds.
    pub fn continuation_count(&self) -> u32 {
        self.rounds.continuations + self.continuations.count()
    }

    /// How many generations of its present round may have been billed.
    pub fn paid_generations(&self) -> u32 {
        (self.attempts).saturating_sub(self.refusals + self.rounds.generations)
    }

    /// How many of those count against `max_attempts`.
    pub fn paid_attempts(&self) -> u32 {
        (self.paid_generations()).saturating_sub(self.continuations.count())
    }

    /// Its routes, of which it has at least the one that it is on.
    pub fn all_routes(&self) -> Vec<Route> {
        match self.route < self.routes.len() {
            true => self.routes.clone(),
            false => vec![Route {
                upstream: self.upstream.clone(),
                model: self.model.clone(),
            }],
        }
    }

    /// The fallback that it is on, if it is on one.
    pub fn fallback(&self) -> Option<&Route> {
        self.routes.get(self.route).filter(|_| self.route > 0)
    }

    /// Each of its generations that has an id: the upstream's name, and that id.
    pub fn responses(&self) -> impl Iterator<Item = (&String, &String)> {
        let left = self.left_responses.iter().map(|(at, id)| (at, id));
        left.chain(self.response_ids.iter().map(|id| (&self.upstream, id)))
    }

    /// How the run ended, if it has.
    pub fn settlement(&self) -> Option<&Settlement> {
        match &self.state {
            State::Settled(settlement) => Some(settlement),
            State::Queued | State::Running => None,
        }
    }

    /// Whether the run has ended for its readers.
    pub fn is_settled(&self) -> bool {
        self.settlement().is_some()
    }

    /// Whether the run needs no owner any more: it has settled and left nothing running upstream.
    pub fn is_finished(&self) -> bool {
        self.is_settled() && self.generation == Generation::None
    }

    /// Whether the run's retention has ended.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.settlement()
            .is_some_and(|settlement| settlement.expiry <= now)
    }

    /// The state without its details.
    pub fn run_state(&self) -> RunState {
        match &self.state {
            State::Queued => RunState::Queued,
            State::Running => RunState::Running,
            State::Settled(settlement) => match settlement.outcome {
                Outcome::Completed => RunState::Completed,
                Outcome::InputRequired(_) => RunState::InputRequired,
                Outcome::Incomplete(_) => RunState::Incomplete,
                Outcome::Failed(_) => RunState::Failed,
                Outcome::Cancelled => RunState::Cancelled,
            },
        }
    }

    /// Why the run failed or stopped short, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.settlement()?.outcome {
            Outcome::Incomplete(failure) | Outcome::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

#[cfg(test)]
impl Record {
    /// A new run with nothing special about it.
    pub(crate) fn example() -> Self {
        Self {
            upstream: "default".into(),
            model: "model".into(),
            deadline: Timestamp(1_000_000),
            ..Self::new(RunId::generate(), Timestamp(1_000))
        }
    }
}
