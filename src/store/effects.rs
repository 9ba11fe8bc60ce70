//! What is still to be done, and must outlast a crash and the run that called for it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{error::Result, terms::digest};
use crate::{
    run::{Notice, RunId},
    time::Timestamp,
};

/// Effects that wait for their time, or for another try.
#[async_trait]
pub trait Effects {
    /// Stores effects, each in the place of any with its id.
    async fn put_effects(&self, effects: &[Effect]) -> Result<()>;

    /// Stores an effect unless one has its id. Returns the one that is stored.
    async fn add_effect(&self, effect: &Effect) -> Result<Effect>;

    /// The effect with this id.
    async fn effect(&self, id: EffectId) -> Result<Option<Effect>>;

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

/// The same for effects that do the same, so that storing one again does no harm.
pub type EffectId = [u8; 20];

/// Something that is due at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    /// What is to be done.
    pub action: Action,
    /// Since when it has been possible.
    pub since: Timestamp,
    /// When it is next tried.
    pub due: Timestamp,
}

/// The kinds of [`Effect`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Action {
    /// Stops a generation that no run knows of, and then deletes it.
    Discard {
        upstream: String,
        response_id: String,
    },
    /// Deletes the upstream's copy, once no session goes on from it.
    Delete {
        upstream: String,
        response_id: String,
    },
    /// Tells a webhook that a run has settled.
    Notify {
        webhook: String,
        notice: Notice,
        tries: Tries,
        /// When that run expires.
        expiry: Timestamp,
    },
    /// Forgets how a delivery has ended. Until then, its run's timeline shows that.
    ForgetDelivery {
        webhook: String,
        notice_id: String,
        tries: Tries,
    },
    /// Forgets that the model has asked for a call. Until then, that call can be approved.
    #[serde(rename = "withdraw")]
    ForgetApprovalRequest { call: String },
    /// Forgets which run has made an approved call. Until then, no other run makes it.
    #[serde(rename = "forget")]
    ForgetClaim { call: String, made_by: RunId },
}

/// How a webhook's delivery has fared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tries {
    /// How many have ended.
    pub count: u32,
    /// When the last of them did.
    pub last: Option<Timestamp>,
    /// Why that failed, if it did.
    pub error: Option<String>,
}

impl Effect {
    /// One that is due at once.
    pub fn new(action: Action, now: Timestamp) -> Self {
        Self {
            action,
            since: now,
            due: now,
        }
    }

    /// Its key in a store.
    pub fn id(&self) -> EffectId {
        self.action.id()
    }
}

impl Action {
    /// The key of a notice's delivery to a webhook, while it is due and afterwards.
    pub fn delivery_id(webhook: &str, notice_id: &str) -> EffectId {
        digest(&["notice", webhook, notice_id])
    }

    /// The key of the request to approve the call with this digest.
    pub fn approval_request_id(call: &str) -> EffectId {
        digest(&["asked", call])
    }

    /// The key of the claim on the call with this digest.
    pub fn claim_id(call: &str) -> EffectId {
        digest(&["made", call])
    }

    /// The key of an effect that does this.
    pub fn id(&self) -> EffectId {
        match self {
            Self::Discard {
                upstream,
                response_id,
            }
            | Self::Delete {
                upstream,
                response_id,
            } => digest(&["response", upstream, response_id]),
            Self::Notify {
                webhook, notice, ..
            } => Self::delivery_id(webhook, &notice.id),
            Self::ForgetDelivery {
                webhook, notice_id, ..
            } => Self::delivery_id(webhook, notice_id),
            Self::ForgetApprovalRequest { call } => Self::approval_request_id(call),
            Self::ForgetClaim { call, .. } => Self::claim_id(call),
        }
    }
}
