//! What is stored about a session, and how a turn changes that.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{chain::Chain, repair::Repair};
use crate::{
    responses::{Call, Options, declares_tools},
    run::{
        id::{InvalidId, RunId},
        request::{Request, Settings},
    },
    time::Timestamp,
};

/// Names a session's items. A session that is deleted and begun again gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HistoryId(#[serde(with = "hex")] pub [u8; 16]);

/// What is stored about a session, beside its history.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Whom it belongs to.
    pub tenant: String,
    /// Its name within the tenant.
    pub id: String,
    /// Where its items are.
    pub history: HistoryId,
    /// How many items there are.
    pub item_count: u64,
    /// How many bytes they take.
    pub size: u64,
    /// The run that has it to itself until that run settles.
    pub live_run: Option<RunId>,
    /// The calls in the history that have no answer yet.
    pub open_calls: Vec<Call>,
    /// The settings of the run that made those calls.
    pub asked_with: Option<Settings>,
    /// What the run that it was made for continued upstream, which comes before the history.
    pub follows: Option<Chain>,
    /// The upstream of the latest turn.
    pub upstream: String,
    /// The items before this one came from another upstream, whose ids mean nothing to that one.
    pub native_from: u64,
    /// Whether an item of the history gives the model tools.
    #[serde(default)]
    pub declares_tools: bool,
    /// The model of the latest turn, as its run named it.
    #[serde(default)]
    pub model: String,
    /// The edits with which that upstream and model took the history.
    #[serde(default)]
    pub repairs: Vec<Repair>,
    /// The run that the service made it for and deletes it with, until someone continues it.
    pub made_for: Option<RunId>,
    /// When it was first used.
    pub created: Timestamp,
    /// When its history last grew.
    pub updated: Timestamp,
}

/// What a generation adds to a history.
#[derive(Clone, Debug)]
pub struct TurnOutput {
    /// The JSON of each item.
    pub items: Vec<String>,
    /// The calls among them that wait for the caller.
    pub open_calls: Vec<Call>,
}

impl Session {
    /// An empty session.
    pub fn new(tenant: &str, id: &str, history: HistoryId, now: Timestamp) -> Self {
        Self {
            tenant: tenant.to_owned(),
            id: id.to_owned(),
            history,
            item_count: 0,
            size: 0,
            live_run: None,
            open_calls: Vec::new(),
            asked_with: None,
            follows: None,
            upstream: String::new(),
            native_from: 0,
            declares_tools: false,
            model: String::new(),
            repairs: Vec::new(),
            made_for: None,
            created: now,
            updated: now,
        }
    }

    /// The edits that a request with these `settings` starts from.
    pub fn repairs_for(&self, settings: &Settings) -> Vec<Repair> {
        let is_same_upstream = self.upstream == settings.upstream;
        let is_same_model = is_same_upstream && self.model == settings.model;
        let mut repairs = if is_same_model {
            self.repairs.clone()
        } else {
            Vec::new()
        };
        let foreign = if is_same_upstream {
            self.native_from
        } else {
            self.item_count
        };
        repairs.extend(Repair::standing(foreign, self.item_count));
        repairs
    }

    /// Adds the input and output of a run that was sent with `repairs`. Returns the items to append.
    pub fn add_turn(
        &mut self,
        request: Request,
        repairs: &[Repair],
        output: TurnOutput,
        now: Timestamp,
    ) -> Vec<Bytes> {
        self.open_calls = output.open_calls;
        self.model.clone_from(&request.settings.model);
        self.repairs = repairs.iter().filter(|it| it.is_lasting).cloned().collect();

        if self.item_count == 0 {
            let options = Options::parse(&request.settings.options_json);
            self.follows = options.ok().as_ref().and_then(Chain::of);
        }
        if self.upstream != request.settings.upstream {
            self.upstream.clone_from(&request.settings.upstream);
            self.native_from = self.item_count;
        }
        self.asked_with = (!self.open_calls.is_empty()).then_some(request.settings);

        let input = request.input.iter().map(|item| item.get().to_owned());
        let items: Vec<_> = input
            .chain(output.items)
            .inspect(|json| self.declares_tools |= declares_tools(json))
            .map(Bytes::from)
            .collect();
        self.item_count += items.len() as u64;
        self.size += items.iter().map(|item| item.len() as u64).sum::<u64>();
        self.updated = now;
        items
    }
}

/// The blob id of one item of a session's history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ItemId {
    pub session_id: String,
    pub history: HistoryId,
    pub index: u64,
}

impl fmt::Display for ItemId {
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

impl FromStr for ItemId {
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
