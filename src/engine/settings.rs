//! Where a run's settings come from: its request, its agent and its history.

use super::{
    Engine,
    error::{Error, Result},
    request::Start,
};
use crate::{
    config::{Agent, Fallback},
    responses::Options,
    run::{Route, Settings, session::Summary},
    store::StoreError,
};

impl Engine {
    /// The request's own fields over those that it inherits, or else over its agent's.
    pub(super) fn settings(
        &self,
        start: &Start,
        history: &Summary,
        asked_with: Option<&Settings>,
    ) -> Result<(Settings, Options)> {
        let inherited = asked_with.filter(|it| start.agent.is_empty() || start.agent == it.agent);
        let agent = inherited.map_or(agent_for(start, history), |it| &it.agent);
        if !self.may_use(&start.tenant, agent) {
            return Err(Error::AgentNotAllowed);
        }
        self.check_overrides(start, agent)?;
        let mut settings =
            (inherited.cloned()).map_or_else(|| self.defaults(start, history), Ok)?;
        if !start.model.is_empty() {
            (settings.model, settings.is_model_named) = (start.model.clone(), true);
        }
        if !start.instructions.is_empty() {
            settings.instructions.clone_from(&start.instructions);
        }
        let options =
            Options::parse(&settings.options_json).map_err(|_| StoreError::Damaged("session"))?;
        let adds_tools = start.adds_tools || !self.allows_overrides(&start.tenant);
        let options = match start.options.get("tools") {
            None => options.overridden_by(start.options.clone()),
            Some(_) if !adds_tools => {
                settings.has_extra_tools = false;
                options.overridden_by(start.options.clone())
            }
            // An answer's extra tools take the place of those of the run that asked.
            Some(_) if settings.has_extra_tools => {
                let own = self
                    .config
                    .agents
                    .get(agent)
                    .and_then(|it| it.options.get("tools"));
                options
                    .with_only_tools(own)
                    .extended_by(start.options.clone())
            }
            Some(_) => {
                settings.has_extra_tools = inherited.is_none();
                options.extended_by(start.options.clone())
            }
        };
        settings.options_json = options.to_json();
        Ok((settings, options))
    }

    /// A history stays with its upstream, which may be the only one that is meant to see it, until
    /// a run names another agent. Naming the same one will do once that upstream has gone.
    pub(super) fn upstream_for<'a>(&'a self, start: &Start, history: &'a Summary) -> &'a str {
        let (home, _) = history.home();
        let may_stay = start.agent == history.agent && self.config.upstreams.contains_key(home);
        match (self.config.agents.get(&start.agent), home) {
            (Some(agent), _) if !may_stay => &agent.upstream,
            (_, "") => &self.config.default_upstream,
            (_, own) => own,
        }
    }

    fn defaults(&self, start: &Start, history: &Summary) -> Result<Settings> {
        let (name, upstream) = (agent_for(start, history), self.upstream_for(start, history));
        let no_agent = Agent::on(upstream);
        let agent = match name {
            "" => &no_agent,
            name => (self.config.agents.get(name))
                .ok_or_else(|| Error::AgentNotFound(name.to_owned()))?,
        };
        if !self.config.upstreams.contains_key(upstream) {
            let problem = format!(
                "has to name an agent, since the history's upstream {upstream:?} is no longer configured"
            );
            return Err(Error::invalid("agent", problem));
        }
        // A model that came with an agent follows that agent's configuration.
        let is_model_named = history.is_model_named && self.allows_overrides(&start.tenant);
        let follows_agent = !name.is_empty() && !is_model_named && agent.upstream == upstream;
        let (home, model) = history.home();
        let is_as_before = name == history.agent && upstream == home;
        let keeps_model = is_as_before && !follows_agent && !model.is_empty();
        Ok(Settings {
            upstream: upstream.to_owned(),
            agent: name.to_owned(),
            model: if keeps_model {
                model.to_owned()
            } else {
                self.model_of(agent)
            },
            is_model_named: keeps_model && is_model_named,
            instructions: agent.instructions.clone(),
            options_json: agent.options.to_json(),
            has_extra_tools: false,
            background: agent.background,
        })
    }

    /// Where a run with these settings goes, and then its agent's fallbacks. Empty if it has none.
    pub(super) fn routes(&self, settings: &Settings) -> Vec<Route> {
        let agent = self.config.agents.get(&settings.agent);
        let Some(agent) = agent.filter(|it| !it.fallbacks.is_empty()) else {
            return Vec::new();
        };
        let own = settings.route();
        let fallbacks = agent.fallbacks.iter().map(|Fallback { upstream, model }| {
            let model = model.clone().or_else(|| self.default_model(upstream));
            Route {
                upstream: upstream.clone(),
                model: model.unwrap_or_else(|| settings.model.clone()),
            }
        });
        let fallbacks: Vec<_> = fallbacks.filter(|it| *it != own).collect();
        [own].into_iter().chain(fallbacks).collect()
    }

    pub(super) fn model_of(&self, agent: &Agent) -> String {
        let of_upstream = || self.default_model(&agent.upstream);
        agent.model.clone().or_else(of_upstream).unwrap_or_default()
    }

    pub(super) fn default_model(&self, upstream: &str) -> Option<String> {
        self.config.upstreams.get(upstream)?.model.clone()
    }

    pub(super) fn may_use(&self, tenant: &str, agent: &str) -> bool {
        let allowed = (self.config.tenants.get(tenant)).and_then(|tenant| tenant.agents.as_ref());
        allowed.is_none_or(|allowed| allowed.contains(agent))
    }
}

/// A history keeps its agent until a run names another.
fn agent_for<'a>(start: &'a Start, history: &'a Summary) -> &'a str {
    match start.agent.as_str() {
        "" => &history.agent,
        named => named,
    }
}
