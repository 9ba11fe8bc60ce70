//! What is stored about a session, and how a turn changes that.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    asking::Asking,
    input::TurnInput,
    summary::Summary,
    turn::{NewTurn, Turn, TurnId},
};
use crate::{
    responses::Item,
    run::{
        id::{InvalidId, RunId},
        request::Settings,
    },
    time::Timestamp,
};

/// With more open calls, a caller's turn does not list them, or many such turns would take their square.
const MAX_REPEATED_CALLS: usize = 100;

/// Tells a session's history from one that it had before an edit, or before it was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HistoryId(#[serde(with = "hex")] pub [u8; 16]);

/// A name for the last turn of a history.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Whom it belongs to.
    pub tenant: String,
    /// Its name within the tenant.
    pub id: String,
    /// Which of the histories that have had this name it has.
    pub history: HistoryId,
    /// Rises with each change.
    #[serde(default)]
    pub revision: u64,
    /// Its last stored turn.
    #[serde(default)]
    pub head: Option<TurnId>,
    /// Its history.
    #[serde(flatten)]
    pub summary: Summary,
    /// The run that has it to itself until that run settles.
    pub live_run: Option<RunId>,
    /// The run whose calls have yet to be answered by another.
    #[serde(default)]
    pub asking: Option<Asking>,
    /// The settings of the run that made its open calls.
    pub asked_with: Option<Settings>,
    /// The run that the service made it for and deletes it with, until someone continues it.
    pub made_for: Option<RunId>,
    /// The caller's tags.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// A digest of the request that created it, if one did, to tell a repeat of that.
    #[serde(default)]
    pub fingerprint: String,
    /// When a run of it last began or settled.
    #[serde(default)]
    pub used: Option<Timestamp>,
    /// When it was first used.
    pub created: Timestamp,
    /// When it last changed.
    pub updated: Timestamp,
}

impl Session {
    /// An empty session.
    pub fn new(tenant: &str, id: &str, history: HistoryId, now: Timestamp) -> Self {
        Self {
            tenant: tenant.to_owned(),
            id: id.to_owned(),
            history,
            revision: 0,
            head: None,
            summary: Summary::default(),
            live_run: None,
            asking: None,
            asked_with: None,
            fingerprint: String::new(),
            used: None,
            made_for: None,
            labels: BTreeMap::new(),
            created: now,
            updated: now,
        }
    }

    /// The one turn that stands for the history of release 0.1.0, until another is added.
    pub fn released_turn(&self) -> Option<Turn> {
        (self.head.is_none() && self.summary.item_count > 0).then(|| Turn {
            session_id: self.id.clone(),
            summary: self.summary.clone(),
            ..Turn::new(self.released_turn_id(), &self.tenant, None)
        })
    }

    /// What that release stored the items under.
    pub fn released_turn_id(&self) -> TurnId {
        TurnId(self.history.0)
    }

    /// The turn that the next one continues.
    pub fn last_turn(&self) -> Option<TurnId> {
        self.head.or_else(|| Some(self.released_turn()?.id))
    }

    /// Its next turn, still empty.
    pub fn next_turn(&self, id: TurnId) -> Turn {
        Turn {
            parent: self.last_turn(),
            session_id: self.id.clone(),
            first_index: self.summary.item_count,
            summary: self.summary.clone(),
            ..Turn::new(id, &self.tenant, None)
        }
    }

    /// Moves on to a turn that was `asked_with` some settings, if it is a run's. Returns the turns to store.
    pub fn add(
        &mut self,
        mut new: NewTurn,
        asked_with: Option<Settings>,
        now: Timestamp,
    ) -> Vec<NewTurn> {
        let released = self.released_turn().map(|turn| NewTurn {
            turn,
            items: Vec::new(),
        });
        (self.head, self.summary) = (Some(new.turn.id), new.turn.summary.clone());
        if asked_with.is_none() && self.summary.open_calls.len() > MAX_REPEATED_CALLS {
            new.turn.summary.open_calls.clear();
        }
        let is_waiting = !self.summary.open_calls.is_empty() || self.asking.is_some();
        self.asked_with = (asked_with.or(self.asked_with.take())).filter(|_| is_waiting);
        self.mark_changed(now);
        released.into_iter().chain([new]).collect()
    }

    /// Goes back to an earlier turn, or to before the first.
    pub fn rewind(&mut self, turn: Option<Turn>, history: HistoryId) {
        let (head, summary) = turn.map(|it| (it.id, it.summary)).unzip();
        (self.head, self.summary, self.history) = (head, summary.unwrap_or_default(), history);
    }

    /// Closes its open calls as unanswered, in a turn with this `id`. Returns the turns to store.
    pub fn close_calls(&mut self, id: TurnId, now: Timestamp) -> Vec<NewTurn> {
        (self.asking, self.asked_with) = (None, None);
        let answers = TurnInput::closing(&self.summary.open_calls).into_iter();
        let answers: Vec<_> = answers
            .filter_map(|it| Item::from_string(it).ok())
            .collect();
        if answers.is_empty() {
            self.revision += 1;
            return Vec::new();
        }
        let mut new = (self.next_turn(id)).with_items(answers, &self.summary.upstream);
        new.turn.summary.open_calls.clear();
        self.add(new, None, now)
    }

    /// The run that waits for an answer. None does while an answer, or anything else, is under way.
    pub fn waiting_run(&self) -> Option<RunId> {
        let asking = self.asking.as_ref().filter(|_| self.live_run.is_none());
        asking.map(|it| it.run)
    }

    /// Gives it to a run. One that is continued so no longer goes with the run that it was made for.
    pub fn give_to(&mut self, run: RunId, now: Timestamp) {
        (self.live_run, self.made_for, self.used) = (Some(run), None, Some(now));
        self.revision += 1;
    }

    /// Takes it back from any run that has it. That counts as a use.
    pub fn free(&mut self, now: Timestamp) {
        (self.live_run, self.used) = (None, Some(now));
        self.revision += 1;
    }

    /// When it last changed, or a run of it began or settled.
    pub fn last_use(&self) -> Timestamp {
        self.used.map_or(self.updated, |it| it.max(self.updated))
    }

    /// Whether it has no live run, and has not been used after `time`.
    pub fn is_idle_since(&self, time: Timestamp) -> bool {
        self.live_run.is_none() && self.last_use() <= time
    }

    /// Has to follow any other change to its history or its labels.
    pub fn mark_changed(&mut self, now: Timestamp) {
        (self.revision, self.updated) = (self.revision + 1, now);
    }
}

/// The blob id of one item of a session's history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct HistoryBlobId {
    pub session_id: String,
    pub history: HistoryId,
    pub index: u64,
}

impl fmt::Display for HistoryBlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}.{}",
            hex::encode(self.history.0),
            self.index,
            self.session_id
        )
    }
}

impl FromStr for HistoryBlobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (history, rest) = text.split_once('.').ok_or(InvalidId)?;
        let (index, session_id) = rest.split_once('.').ok_or(InvalidId)?;
        Ok(Self {
            session_id: session_id.to_owned(),
            history: HistoryId(hex::FromHex::from_hex(history).map_err(|_| InvalidId)?),
            index: index.parse().map_err(|_| InvalidId)?,
        })
    }
}
