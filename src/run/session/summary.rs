//! What the next run has to know of a history, without reading its items.

use serde::{Deserialize, Serialize};

use super::{repair::Repair, upstream_chain::UpstreamChain};
use crate::{
    responses::Call,
    run::{fallback::Route, request::Settings},
};

/// A whole history, as it stands after one of its turns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// How many items it has had. One that is removed keeps its index, and is stored empty.
    pub item_count: u64,
    /// How many of them have been removed.
    pub removed_count: u64,
    /// How many bytes they take.
    pub size: u64,
    /// The calls that have no answer yet.
    pub open_calls: Vec<Call>,
    /// What its first run continued upstream, which comes before the history.
    pub follows: Option<UpstreamChain>,
    /// The upstream of the latest run, or empty.
    pub upstream: String,
    /// The items before this one came from another upstream, whose ids mean nothing to that one.
    pub native_from: u64,
    /// Whether an item gives the model tools.
    pub declares_tools: bool,
    /// The agent of the latest run, or empty.
    pub agent: String,
    /// The model that it asked for.
    pub model: String,
    /// Whether a caller named that model.
    pub is_model_named: bool,
    /// The edits with which that upstream and model took the history.
    pub repairs: Vec<Repair>,
    /// Where the latest run was meant to go, if a fallback answered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_choice: Option<Route>,
}

impl Summary {
    /// The upstream and the model that the next run keeps. A fallback stands in for one run only.
    pub fn home(&self) -> (&str, &str) {
        match &self.first_choice {
            Some(route) => (&route.upstream, &route.model),
            None => (&self.upstream, &self.model),
        }
    }

    /// Has the next run go where it would after `other`.
    pub fn keep_home_of(&mut self, other: &Self) {
        let (upstream, model) = other.home();
        self.first_choice = (!upstream.is_empty()).then(|| Route {
            upstream: upstream.to_owned(),
            model: model.to_owned(),
        });
        (self.agent, self.is_model_named) = (other.agent.clone(), other.is_model_named);
    }

    /// The edits that a request with these `settings` starts from.
    pub fn repairs_for(&self, settings: &Settings) -> Vec<Repair> {
        let is_same_upstream = self.upstream.is_empty() || self.upstream == settings.upstream;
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

    /// The id of the upstream's response that it goes on from, if there is one.
    pub fn followed_response(&self) -> Option<String> {
        match self.follows.as_ref()? {
            UpstreamChain::Response(json) => serde_json::from_str(json).ok(),
            UpstreamChain::Conversation => None,
        }
    }

    /// Notes that the next items come from `upstream`.
    pub(super) fn move_to(&mut self, upstream: &str) {
        // Items that a caller began it with are meant for whichever upstream it goes to first.
        if !self.upstream.is_empty() && self.upstream != upstream {
            self.native_from = self.item_count;
        }
        upstream.clone_into(&mut self.upstream);
    }
}
