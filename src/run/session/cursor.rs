//! The token of a page of sessions.

use std::{fmt, str::FromStr};

use super::state::Session;
use crate::{run::id::InvalidId, time::Timestamp};

/// A place in a list of sessions: just after one that was last used at this time.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct SessionCursor {
    pub used: Timestamp,
    pub id: String,
}

impl From<&Session> for SessionCursor {
    fn from(session: &Session) -> Self {
        let (used, id) = (session.last_use(), session.id.clone());
        Self { used, id }
    }
}

impl fmt::Display for SessionCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.used.0, self.id)
    }
}

impl FromStr for SessionCursor {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let parts = text
            .split_once('.')
            .filter(|_| !text.contains(char::is_control));
        let (used, id) = parts.ok_or(InvalidId)?;
        Ok(Self {
            used: Timestamp(used.parse().map_err(|_| InvalidId)?),
            id: id.to_owned(),
        })
    }
}
