//! What is stored about a session, and how a turn changes that.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    summary::Summary,
    turn::{NewTurn, Turn, TurnId},
};
use crate::{
    run::{
        id::{InvalidId, RunId},
        request::Settings,
    },
    time::Timestamp,
};

/// Tells a session from an earlier one of the same name, which was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HistoryId(#[serde(with = "hex")] pub [u8; 16]);

/// A name for the last turn of a history.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Whom it belongs to.
    pub tenant: String,
    /// Its name within the tenant.
    pub id: String,
    /// Which of the sessions that have had this name it is.
    pub history: HistoryId,
    /// Rises with each change to its history or its labels.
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
    /// The settings of the run that made its open calls.
    pub asked_with: Option<Settings>,
    /// The run that the service made it for and deletes it with, until someone continues it.
    pub made_for: Option<RunId>,
    /// The caller's tags.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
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
            asked_with: None,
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
        if asked_with.is_none() {
            // No run can name a caller's turn, so each need not repeat the open calls.
            new.turn.summary.open_calls.clear();
        }
        let is_waiting = !self.summary.open_calls.is_empty();
        self.asked_with = (asked_with.or(self.asked_with.take())).filter(|_| is_waiting);
        self.mark_changed(now);
        released.into_iter().chain([new]).collect()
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
