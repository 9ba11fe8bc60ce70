//! One link of a history: the items that a run added, or that a caller did.

use std::{collections::HashSet, ops::Range};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    item_id::{ItemId, Place},
    repair::Repair,
    summary::Summary,
    upstream_chain::UpstreamChain,
};
use crate::{
    responses::{Call, Item, Options, declares_tools},
    run::{fallback::Route, id::RunId, request::Request},
};

/// Names a turn and its items.
///
/// A run's turn has the run's id with every bit flipped, so that each finds the other and a store
/// keeps their blobs apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId(#[serde(with = "hex")] pub [u8; 16]);

impl TurnId {
    /// The turn of a run.
    pub fn of(run: RunId) -> Self {
        Self(run.0.map(|byte| !byte))
    }

    /// Its run. A turn that a caller added has an id of that form, which no run has.
    pub fn run(self) -> RunId {
        RunId(self.0.map(|byte| !byte))
    }
}

/// What is stored about a turn, beside its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// The turn.
    pub id: TurnId,
    /// The turn before it.
    pub parent: Option<TurnId>,
    /// Whom it belongs to.
    pub tenant: String,
    /// The session that it is erased with, or empty.
    pub session_id: String,
    /// The run that added it, or the turn of which it is a copy. None, if a caller did.
    pub author: Option<RunId>,
    /// The turn of another session that it is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<TurnId>,
    /// The run whose calls it answers, if it holds answers that were saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asker: Option<RunId>,
    /// How many items the history had before it.
    pub first_index: u64,
    /// Its last items are its run's output, and have these indexes there.
    pub output_indexes: Vec<u32>,
    /// The history up to its end.
    pub summary: Summary,
}

/// What a generation adds to a history.
#[derive(Clone, Debug)]
pub struct TurnOutput {
    /// The output index and the JSON of each item.
    pub items: Vec<(u32, String)>,
    /// The calls among them that wait for the caller.
    pub open_calls: Vec<Call>,
}

/// A turn to be stored.
#[derive(Clone)]
pub struct NewTurn {
    /// The turn.
    pub turn: Turn,
    /// Its last items: all of them, unless the others are stored already.
    pub items: Vec<Bytes>,
}

impl Turn {
    /// An empty turn that belongs to no session, and continues `parent`.
    pub fn new(id: TurnId, tenant: &str, parent: Option<Turn>) -> Self {
        let (parent, summary) = parent.map(|it| (it.id, it.summary)).unzip();
        let summary = summary.unwrap_or_default();
        Self {
            id,
            parent,
            tenant: tenant.to_owned(),
            session_id: String::new(),
            author: None,
            original: None,
            asker: None,
            first_index: summary.item_count,
            output_indexes: Vec::new(),
            summary,
        }
    }

    /// The places of its items in the history.
    pub fn indexes(&self) -> Range<u64> {
        self.first_index..self.summary.item_count
    }

    /// What callers know the history's item `index` as, which has to be one of this turn's.
    pub fn item_id(&self, index: u64) -> ItemId {
        let output = index.checked_sub(self.first_output());
        let place = match output.and_then(|it| self.output_indexes.get(it as usize)) {
            Some(output_index) => Place::Output(*output_index),
            None => Place::Input(index.saturating_sub(self.first_index)),
        };
        let run = self.id.run();
        ItemId { run, place }
    }

    /// Where in the history one of its items is.
    pub fn index_of(&self, place: Place) -> Option<u64> {
        match place {
            Place::Input(position) => {
                (self.first_index.checked_add(position)).filter(|it| *it < self.first_output())
            }
            Place::Output(index) => {
                let position = self.output_indexes.binary_search(&index).ok()?;
                Some(self.first_output() + position as u64)
            }
        }
    }

    /// Fills an empty turn with the input and output of a run that was sent with `repairs`, perhaps to a `fallback`.
    pub fn with_run(
        mut self,
        request: &Request,
        repairs: &[Repair],
        fallback: Option<&Route>,
        output: TurnOutput,
    ) -> NewTurn {
        self.author = Some(self.id.run());
        let (summary, settings) = (&mut self.summary, &request.settings);
        summary.open_calls = output.open_calls;
        summary.agent.clone_from(&settings.agent);
        let own = settings.route();
        let answered = fallback.unwrap_or(&own);
        summary.model.clone_from(&answered.model);
        summary.move_to(&answered.upstream);
        summary.first_choice = fallback.and(Some(own));
        summary.is_model_named = settings.is_model_named;
        let lasting = repairs.iter().filter(|it| it.is_lasting);
        summary.repairs = lasting.cloned().collect();
        if summary.item_count == 0 {
            let options = Options::parse(&settings.options_json);
            summary.follows = options.ok().as_ref().and_then(UpstreamChain::of);
        }
        let (output_indexes, output): (_, Vec<_>) = output.items.into_iter().unzip();
        self.output_indexes = output_indexes;
        let input = request.input.iter().map(|item| item.get().to_owned());
        self.with_json(input.chain(output))
    }

    /// Fills an empty turn with a caller's items, in which any upstream ids are those of `upstream`.
    pub fn with_items(mut self, items: Vec<Item>, upstream: &str) -> NewTurn {
        let summary = &mut self.summary;
        let answered = items.iter().filter_map(Call::answered_by);
        let answered: HashSet<_> = answered.map(|call| call.id).collect();
        let asked = Call::open_among(items.iter().enumerate()).into_iter();
        (summary.open_calls).retain(|call| !answered.contains(&call.id));
        summary.open_calls.extend(asked.map(|(_, call)| call));
        summary.move_to(upstream);
        self.with_json(items.into_iter().map(|item| item.json))
    }

    fn with_json(mut self, items: impl Iterator<Item = String>) -> NewTurn {
        let summary = &mut self.summary;
        let items = items.inspect(|json| summary.declares_tools |= declares_tools(json));
        let items: Vec<_> = items.map(Bytes::from).collect();
        summary.item_count += items.len() as u64;
        summary.size += items.iter().map(|item| item.len() as u64).sum::<u64>();
        NewTurn { turn: self, items }
    }

    fn first_output(&self) -> u64 {
        (self.summary.item_count).saturating_sub(self.output_indexes.len() as u64)
    }
}
