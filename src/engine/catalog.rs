//! What a tenant can ask for by name, and how busy that is.

use std::collections::BTreeSet;

use super::{Engine, callers::Caller, error::Result};

/// An upstream, and the caller's runs there.
pub struct UpstreamStatus {
    /// Its name in the configuration.
    pub name: String,
    /// The runs that have a slot.
    pub held: usize,
    /// Those that wait for one.
    pub queued: usize,
    /// How many slots it has.
    pub limit: usize,
    /// Whether its creates keep failing, as this process has seen them.
    pub is_failing: bool,
}

impl Engine {
    /// How each upstream stands, counting only the runs that the caller sees.
    pub async fn upstreams(&self, caller: &Caller) -> Result<Vec<UpstreamStatus>> {
        let (mut loads, limits) = (self.shared.slots.loads().await?, self.shared.slots.limits());
        loads.retain(|load| caller.sees(&load.tenant));
        let statuses = self.shared.upstreams.iter().map(|(name, upstream)| {
            let own = || loads.iter().filter(|load| load.upstream == *name);
            UpstreamStatus {
                name: name.clone(),
                held: own().map(|load| load.held).sum(),
                queued: own().map(|load| load.queued).sum(),
                limit: limits.upstreams.get(name).copied().unwrap_or(0),
                is_failing: upstream.rest.is_resting(),
            }
        });
        Ok(statuses.collect())
    }

    /// Whether a tenant may start a run that names no agent.
    pub fn may_omit_agent(&self, tenant: &str) -> bool {
        self.may_use(tenant, "")
    }

    /// The name and the model of each agent that a tenant may use.
    pub fn agents(&self, tenant: &str) -> Vec<(String, String)> {
        let allowed = self
            .config
            .agents
            .iter()
            .filter(|(name, _)| self.may_use(tenant, name));
        allowed
            .map(|(name, agent)| (name.clone(), self.model_of(agent)))
            .collect()
    }

    /// The names that a caller can ask for: its agents, and the default upstream's models if it may use those.
    pub async fn models(&self, caller: &Caller) -> BTreeSet<String> {
        let tenant = caller.scope().unwrap_or_default();
        let mut names = BTreeSet::from_iter(self.agents(tenant).into_iter().map(|(name, _)| name));
        let default = &self.config.default_upstream;
        if let Some(upstream) = self.shared.upstreams.get(default)
            && self.may_omit_agent(tenant)
        {
            names.extend(self.default_model(default));
            match upstream.api.models().await {
                Ok(models) => names.extend(models),
                Err(error) => tracing::debug!(%error, "the upstream lists no models"),
            }
        }
        names
    }
}
