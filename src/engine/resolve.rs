//! Filling in a request from its agent and its session, and checking what its tenant may ask.

use bytes::Bytes;
use bytesize::ByteSize;
use serde_json::value::RawValue;

use super::{
    Engine,
    error::{Error, Result},
    request::Start,
    upstream_ids,
};
use crate::{
    config::Agent,
    limits,
    responses::Options,
    run::{
        Asked, Request, Settings,
        session::{Chain, Session, Turn},
    },
    store::StoreError,
};

/// A request that is ready to be stored.
pub struct Resolved {
    pub settings: Settings,
    pub asked: Asked,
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

    /// The run's request, with every default filled in.
    pub(super) fn resolve(&self, start: &Start, session: Option<&Session>) -> Result<Resolved> {
        self.check_upstream_ids(start)?;
        let turn = match session {
            None if Chain::of(&self.settings(start, None)?.1).is_some() => {
                Turn::unchecked(&start.input)
            }
            _ => Turn::following(
                session.map_or(&[], |session| &session.open_calls),
                &start.input,
            )
            .map_err(|error| Error::invalid(error.field(), &error))?,
        };
        let asked_with = session
            .filter(|_| turn.answers)
            .and_then(|session| session.asked_with.as_ref());
        let (mut settings, options) = self.settings(start, asked_with)?;
        let upstream = self.config.upstreams.get(&settings.upstream);
        if options.asks_to_store() && upstream.is_some_and(|it| !it.conduct.store) {
            let problem = "asks for `store`, but this upstream is configured to keep no responses";
            return Err(Error::invalid("options_json", problem));
        }
        let asked = Asked::new(
            &options,
            &turn.items,
            session.is_some_and(|it| it.declares_tools),
        );

        if !start.session_id.is_empty() {
            settings.options_json = in_session(options, session)?.to_json();
            let input_size: usize = turn.items.iter().map(String::len).sum();
            if session.map_or(0, |session| session.size) + input_size as u64 > limits::SESSION_SIZE
            {
                return Err(Error::SessionTooLarge(ByteSize(limits::SESSION_SIZE)));
            }
        }
        encode(settings, asked, &turn).map_err(|error| Error::invalid("input", error))
    }

    /// The request's own fields over those that it inherits, or else over its agent's.
    fn settings(
        &self,
        start: &Start,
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
            .map_or_else(|| self.defaults(&start.agent), Ok)?;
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

    fn defaults(&self, name: &str) -> Result<Settings> {
        let no_agent = Agent {
            upstream: self.config.default_upstream.clone(),
            model: None,
            instructions: String::new(),
            options: Options::default(),
            background: true,
        };
        let agent = match name {
            "" => &no_agent,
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

    fn check_upstream_ids(&self, start: &Start) -> Result<()> {
        let tenant = self.config.tenants.get(&start.tenant);
        if tenant.is_none_or(|tenant| tenant.upstream_ids) {
            return Ok(());
        }
        match upstream_ids::first_in(start).map_err(|error| Error::invalid("input", error))? {
            Some(field) => Err(Error::UpstreamIdNotAllowed(field)),
            None => Ok(()),
        }
    }
}

/// A session takes no chain, except that one made for a chained run goes on from the same response.
fn in_session(options: Options, session: Option<&Session>) -> Result<Options> {
    let follows = session.and_then(|session| session.follows.as_ref());
    let own = Chain::of(&options);
    match own.as_ref().or(follows) {
        None => Ok(options),
        Some(chain @ Chain::Response(id)) if Some(chain) == follows => {
            let chain = Chain::after(id).map_err(|_| StoreError::Damaged("session"))?;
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

fn encode(settings: Settings, asked: Asked, turn: &Turn) -> serde_json::Result<Resolved> {
    let input = turn
        .items
        .iter()
        .map(|item| serde_json::from_str::<&RawValue>(item));
    let request = Request {
        settings,
        input: input.collect::<Result<_, _>>()?,
    };
    Ok(Resolved {
        stored: serde_json::to_vec(&request)?.into(),
        settings: request.settings,
        asked,
    })
}
