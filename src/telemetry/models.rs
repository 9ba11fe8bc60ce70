//! Keeps the model label bounded, although callers can name any model.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use parking_lot::Mutex;

use super::catalog::OTHER;
use crate::{config::Config, run::Record};

/// For each tenant, so that one cannot use up the names of another.
const MAX_CHOSEN: usize = 20;
const MAX_NAME_SIZE: usize = 128;

static MODELS: OnceLock<Models> = OnceLock::new();

struct Models {
    configured: BTreeSet<String>,
    /// The other models that each tenant has used.
    chosen: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

pub fn install(config: &Config) {
    let of_upstreams = config.upstreams.values().map(|upstream| &upstream.model);
    let of_agents = config.agents.values().map(|agent| &agent.model);
    let of_fallbacks = config
        .agents
        .values()
        .flat_map(|it| &it.fallbacks)
        .map(|it| &it.model);
    MODELS.get_or_init(|| Models {
        configured: of_upstreams
            .chain(of_agents)
            .chain(of_fallbacks)
            .flatten()
            .cloned()
            .collect(),
        chosen: Mutex::default(),
    });
}

/// The run's model, if it is configured or among the first that the upstream took from its tenant.
pub fn label(run: &Record) -> &str {
    match MODELS.get() {
        Some(models) if models.admit(run) => &run.model,
        _ => OTHER,
    }
}

impl Models {
    fn admit(&self, run: &Record) -> bool {
        if self.configured.contains(&run.model) {
            return true;
        }
        let mut chosen = self.chosen.lock();
        let names = chosen.entry(run.tenant.clone()).or_default();
        // A misspelt name gets no response, and so takes no place.
        if !run.response_ids.is_empty() && names.len() < MAX_CHOSEN && is_plain(&run.model) {
            names.insert(run.model.clone());
        }
        names.contains(&run.model)
    }
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/@+".contains(&byte);
    (1..=MAX_NAME_SIZE).contains(&name.len()) && name.bytes().all(is_allowed)
}
