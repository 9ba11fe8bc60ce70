//! Those who hold keys: tenants and operators.

use std::collections::BTreeSet;

use super::{keys::Keys, secret::Secret};

/// A group of callers who share runs and sessions, and can see no one else's.
#[derive(Clone, Debug, Default)]
pub struct Tenant {
    /// The agents of which every run must name one. `None` allows any agent, or none.
    pub agents: Option<BTreeSet<String>>,
    /// Whether its requests may replace an agent's settings and add hosted tools.
    pub allow_overrides: bool,
    /// The most runs of this tenant that generate at once.
    pub max_concurrent: Option<usize>,
    /// Whether its requests may name what the upstream stores, such as responses and files.
    pub upstream_ids: bool,
    pub(super) keys: Vec<Secret<Keys>>,
}

/// Someone who may read and cancel the runs of every tenant.
#[derive(Clone, Debug)]
pub struct Operator {
    pub(super) keys: Vec<Secret<Keys>>,
}

/// The one whom a key belongs to, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Holder {
    Tenant(String),
    Operator(String),
}
