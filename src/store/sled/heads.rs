//! The ends of the journals that can still grow.

use std::collections::HashMap;

use crate::run::RunId;

/// Where an unfinished run's journal ends, and who may continue it. Kept in memory because every
/// commit checks it.
#[derive(Clone, Copy)]
pub struct Head {
    pub epoch: u64,
    pub last: u64,
    pub sealed: bool,
}

pub type Heads = HashMap<RunId, Head>;
