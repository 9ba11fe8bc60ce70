//! What a tenant can ask for by name.

use std::collections::BTreeSet;

use super::Engine;

impl Engine {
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

    /// The names that a tenant can ask for: its agents, and the default upstream's models if it may use those.
    pub async fn models(&self, tenant: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from_iter(self.agents(tenant).into_iter().map(|(name, _)| name));
        let default = &self.config.default_upstream;
        if let Some(upstream) = self.shared.upstreams.get(default)
            && self.may_use(tenant, "")
        {
            names.extend(
                self.config
                    .upstreams
                    .get(default)
                    .and_then(|it| it.model.clone()),
            );
            match upstream.api.models().await {
                Ok(models) => names.extend(models),
                Err(error) => tracing::debug!(%error, "the upstream lists no models"),
            }
        }
        names
    }
}
