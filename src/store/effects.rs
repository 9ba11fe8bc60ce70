//! What is still to be done at an upstream, and must outlast a crash and the run that called for it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{error::Result, terms::digest};
use crate::time::Timestamp;

/// Effects that wait for their time, or for another try.
#[async_trait]
pub trait Effects {
    /// Stores effects, each in the place of any with its id.
    async fn put_effects(&self, effects: &[Effect]) -> Result<()>;

    /// Up to `limit` effects that are due by `now`, which nobody else gets before `until`.
    async fn take_effects(
        &self,
        now: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<Vec<Effect>>;

    /// Removes an effect. An absent one is no error.
    async fn finish_effect(&self, id: EffectId) -> Result<()>;

    /// Up to `limit` effects, in the order of their ids, from those behind `after`.
    async fn effects(&self, after: Option<EffectId>, limit: usize) -> Result<Vec<Effect>>;
}

/// The same for effects on the same response, so that storing one again does no harm.
pub type EffectId = [u8; 20];

/// Something to be done to one of an upstream's responses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    /// What is to be done.
    pub action: Action,
    /// The upstream's name.
    pub upstream: String,
    /// Its id for the response.
    pub response_id: String,
    /// Since when it has been possible.
    pub since: Timestamp,
    /// When it is next tried.
    pub due: Timestamp,
}

/// The kinds of [`Effect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Stops a generation that no run knows of, and then deletes it.
    Discard,
    /// Deletes the upstream's copy, once no session goes on from it.
    Delete,
}

impl Effect {
    /// Its key in a store.
    pub fn id(&self) -> EffectId {
        digest(&[&self.upstream, &self.response_id])
    }
}
