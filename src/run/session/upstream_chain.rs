//! The options by which a run continues a conversation that the upstream holds.

use serde::{Deserialize, Serialize};

use crate::responses::{Options, OptionsError};

const CONVERSATION: &str = "conversation";
const PREVIOUS_RESPONSE: &str = "previous_response_id";

/// What a run continues upstream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamChain {
    /// A conversation. It gains every turn by itself, so a history cannot be sent on top of it.
    Conversation,
    /// The response whose id is this JSON.
    Response(String),
}

impl UpstreamChain {
    /// The chain that `options` set, if any.
    pub fn of(options: &Options) -> Option<Self> {
        let value_of = |field| {
            let mut set = options.iter().filter(|(_, value)| value.get() != "null");
            // Some servers match field names in any case.
            let (_, value) = set.find(|(name, _)| name.eq_ignore_ascii_case(field))?;
            Some(value.get())
        };
        match value_of(CONVERSATION) {
            Some(_) => Some(Self::Conversation),
            None => value_of(PREVIOUS_RESPONSE).map(|id| Self::Response(id.to_owned())),
        }
    }

    /// The option that sets it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Conversation => CONVERSATION,
            Self::Response(_) => PREVIOUS_RESPONSE,
        }
    }

    /// The options that continue the response whose id is this JSON.
    pub fn after(id: &str) -> Result<Options, OptionsError> {
        Options::parse(&format!(r#"{{"{PREVIOUS_RESPONSE}":{id}}}"#))
    }
}
