//! What a caller asks for when it starts a run.

use std::{collections::BTreeMap, time::Duration};

use crate::{responses::Options, run::session::Given};

/// A well-formed request for a run. Empty fields are unset.
#[allow(missing_docs)]
pub struct Start {
    pub tenant: String,
    pub input: Vec<Given>,
    pub agent: String,
    pub model: String,
    pub instructions: String,
    pub options: Options,
    pub session_id: String,
    pub request_id: String,
    /// The same for requests that ask for the same thing.
    pub fingerprint: String,
    pub max_attempts: u32,
    pub timeout: Option<Duration>,
    pub labels: BTreeMap<String, String>,
}
