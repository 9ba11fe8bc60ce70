//! The name of a run.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

const SESSION_PREFIX: &str = "session-of-";

/// Continuo's own name for a run, since the upstream's can arrive minutes late. Ids sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(#[serde(with = "hex")] pub [u8; 16]);

/// Text that Continuo did not issue as an id.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not an id that this service issued")]
pub struct InvalidId;

impl RunId {
    /// The id as the Responses API has it. Either form names the run everywhere.
    pub fn response_id(self) -> String {
        format!("resp_{}", hex::encode(self.0))
    }

    /// The lowest id that a run which is stored at `time` can have.
    pub fn first_at(time: Timestamp) -> Self {
        Self((u128::from(time.min(Timestamp::MAX).0) << 80).to_be_bytes())
    }

    /// When it was made.
    pub fn time(self) -> Timestamp {
        Timestamp((u128::from_be_bytes(self.0) >> 80) as u64)
    }

    /// The id of the session that the service makes for this run, if it needs input and has none.
    pub fn session_id(self) -> String {
        format!("{SESSION_PREFIX}{self}")
    }

    /// Whether a session id is of that form, so that only the service may create the session.
    pub fn is_in_session_id(session_id: &str) -> bool {
        let run = session_id.strip_prefix(SESSION_PREFIX);
        run.is_some_and(|run| run.starts_with("run_") && run.parse::<Self>().is_ok())
    }

    /// A new id, greater than any that was made so before.
    #[cfg(test)]
    pub(crate) fn generate() -> Self {
        Self(uuid::Uuid::now_v7().into_bytes())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run_{}", hex::encode(self.0))
    }
}

impl FromStr for RunId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let digits = text.strip_prefix("run_").or(text.strip_prefix("resp_"));
        hex::FromHex::from_hex(digits.ok_or(InvalidId)?)
            .map(Self)
            .map_err(|_| InvalidId)
    }
}
