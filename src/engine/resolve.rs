//! Filling in a request from its agent and its history, and checking what its tenant may ask.

use std::collections::BTreeSet;

use bytes::Bytes;
use bytesize::ByteSize;
use serde_json::value::RawValue;

use super::{
    Engine,
    error::{Error, Result},
    past::Past,
    request::{Continues, Start},
    upstream_ids,
};
use crate::{
    config::Agent,
    limits,
    responses::Options,
    run::{
        Asked, Request, Settings,
        session::{Given, Summary, TurnInput, UpstreamChain},
    },
    store::StoreError,
};

/// A request that is ready to be stored.
pub struct Resolved {
    pub settings: Settings,
    pub asked: Asked,
    pub echo_size: usize,
    /// The whole [`Request`].
    pub stored: Bytes,
}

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

    /// The run's request, with every default filled in.
    pub(super) async fn resolve(&self, start: &Start, past: &Past) -> Result<Resolved> {
        self.check_upstream_ids(&start.tenant, &start.options, &start.input)?;
        let history = &past.summary;
        let mut upstream = match self.config.agents.get(&start.agent) {
            Some(agent) => agent.upstream.clone(),
            None => self.upstream_of(history).to_owned(),
        };
        let input = self
            .expand(&start.tenant, &start.input, &mut upstream)
            .await?;
        let is_held_upstream = past.last_turn.is_none()
            && UpstreamChain::of(&self.settings(start, history, None)?.1).is_some();
        let turn = match is_held_upstream {
            true => TurnInput::unchecked(&input),
            false => TurnInput::following(&history.open_calls, &input)
                .map_err(|error| Error::invalid(error.field(), &error))?,
        };
        let asked_with = past.asked_with.as_ref().filter(|_| turn.answers);
        let (mut settings, options) = self.settings(start, history, asked_with)?;
        let upstream = self.config.upstreams.get(&settings.upstream);
        if options.asks_to_store() && upstream.is_some_and(|it| !it.conduct.store) {
            let problem = "asks for `store`, but this upstream is configured to keep no responses";
            return Err(Error::invalid("options_json", problem));
        }
        let asked = Asked::new(&options, &turn.items, history.declares_tools);

        if !matches!(start.continues, Continues::Nothing) {
            settings.options_json = with_history(options, history)?.to_json();
            check_size(history, turn.items.iter().map(String::len).sum())?;
        }
        encode(start, settings, asked, &turn).map_err(|error| Error::invalid("input", error))
    }

    /// The request's own fields over those that it inherits, or else over its agent's.
    fn settings(
        &self,
        start: &Start,
        history: &Summary,
        asked_with: Option<&Settings>,
    ) -> Result<(Settings, Options)> {
        let inherited =
            asked_with.filter(|asked| start.agent.is_empty() || start.agent == asked.agent);
        if !self.may_use(
            &start.tenant,
            inherited.map_or(&start.agent, |asked| &asked.agent),
        ) {
            return Err(Error::AgentNotAllowed);
        }
        let mut settings = inherited
            .cloned()
            .map_or_else(|| self.defaults(&start.agent, history), Ok)?;
        for (setting, own) in [
            (&mut settings.model, &start.model),
            (&mut settings.instructions, &start.instructions),
        ] {
            if !own.is_empty() {
                setting.clone_from(own);
            }
        }
        let options =
            Options::parse(&settings.options_json).map_err(|_| StoreError::Damaged("session"))?;
        let options = options.overridden_by(start.options.clone());
        settings.options_json = options.to_json();
        Ok((settings, options))
    }

    /// A history stays with its upstream, which may be the only one that is meant to see it.
    fn upstream_of<'a>(&'a self, history: &'a Summary) -> &'a str {
        match history.upstream.as_str() {
            "" => &self.config.default_upstream,
            name => name,
        }
    }

    fn defaults(&self, name: &str, history: &Summary) -> Result<Settings> {
        let upstream = self.upstream_of(history);
        let no_agent = Agent {
            upstream: upstream.to_owned(),
            model: Some(history.model.clone()).filter(|model| !model.is_empty()),
            instructions: String::new(),
            options: Options::default(),
            background: true,
        };
        let agent = match name {
            "" if self.config.upstreams.contains_key(upstream) => &no_agent,
            "" => {
                let problem = format!(
                    "has to name an agent, since the history's upstream {upstream:?} is no longer configured"
                );
                return Err(Error::invalid("agent", problem));
            }
            name => self
                .config
                .agents
                .get(name)
                .ok_or_else(|| Error::AgentNotFound(name.to_owned()))?,
        };
        Ok(Settings {
            upstream: agent.upstream.clone(),
            agent: name.to_owned(),
            model: self.model_of(agent),
            instructions: agent.instructions.clone(),
            options_json: agent.options.to_json(),
            background: agent.background,
        })
    }

    fn model_of(&self, agent: &Agent) -> String {
        let of_upstream = || self.config.upstreams.get(&agent.upstream)?.model.clone();
        agent.model.clone().or_else(of_upstream).unwrap_or_default()
    }

    fn may_use(&self, tenant: &str, agent: &str) -> bool {
        let allowed = self
            .config
            .tenants
            .get(tenant)
            .and_then(|tenant| tenant.agents.as_ref());
        allowed.is_none_or(|allowed| allowed.contains(agent))
    }

    pub(super) fn check_upstream_ids(
        &self,
        tenant: &str,
        options: &Options,
        input: &[Given],
    ) -> Result<()> {
        if (self.config.tenants.get(tenant)).is_none_or(|tenant| tenant.upstream_ids) {
            return Ok(());
        }
        match upstream_ids::first_in(options, input)
            .map_err(|error| Error::invalid("input", error))?
        {
            Some(field) => Err(Error::UpstreamIdNotAllowed(field)),
            None => Ok(()),
        }
    }
}

/// Refuses to add `more` bytes to a history that would then be too large to send.
pub fn check_size(history: &Summary, more: usize) -> Result<()> {
    match history.size + more as u64 > limits::SESSION_SIZE {
        true => Err(Error::SessionTooLarge(ByteSize(limits::SESSION_SIZE))),
        false => Ok(()),
    }
}

/// A history takes no upstream's chain, except that one which began on such a chain stays on it.
fn with_history(options: Options, history: &Summary) -> Result<Options> {
    let follows = history.follows.as_ref();
    let own = UpstreamChain::of(&options);
    match own.as_ref().or(follows) {
        None => Ok(options),
        Some(chain @ UpstreamChain::Response(id)) if Some(chain) == follows => {
            let chain = UpstreamChain::after(id).map_err(|_| StoreError::Damaged("session"))?;
            Ok(options.overridden_by(chain))
        }
        Some(chain) => {
            let field = chain.field();
            let problem = format!(
                "cannot be combined with `{field}`: the service keeps a session's history itself"
            );
            Err(Error::invalid("session_id", problem))
        }
    }
}

fn encode(
    start: &Start,
    settings: Settings,
    asked: Asked,
    turn: &TurnInput,
) -> serde_json::Result<Resolved> {
    let echo = start.echo(&settings);
    let input = turn
        .items
        .iter()
        .map(|item| serde_json::from_str::<&RawValue>(item));
    let request = Request {
        echo: Some(serde_json::from_str(&echo)?),
        settings,
        input: input.collect::<Result<_, _>>()?,
    };
    Ok(Resolved {
        stored: serde_json::to_vec(&request)?.into(),
        settings: request.settings,
        asked,
        echo_size: echo.len(),
    })
}
