//! Filling in a request from its agent and its history, and checking what its tenant may ask.

use bytes::Bytes;
use bytesize::ByteSize;
use serde_json::value::RawValue;

use super::{
    Engine,
    error::{Error, Result},
    past::Past,
    references::Sources,
    request::{Continues, Start},
    upstream_ids,
};
use crate::{
    budget::{Reservation, without_blocking},
    limits,
    responses::Options,
    run::{
        Asked, Request, Route, Settings,
        session::{Asking, Given, Summary, TurnInput, UpstreamChain},
    },
    store::StoreError,
};

/// A request that is ready to be stored.
pub struct Resolved {
    pub settings: Settings,
    pub asked: Asked,
    pub routes: Vec<Route>,
    /// The run whose calls it answers.
    pub answers: Option<Asking>,
    pub echo_size: usize,
    /// The whole [`Request`].
    pub stored: Bytes,
}

impl Engine {
    /// The run's request, with every default filled in, and what it holds of a budget until it is stored.
    pub(super) async fn resolve(
        &self,
        start: &Start,
        past: Past,
    ) -> Result<(Resolved, Reservation)> {
        let inherited = past
            .asked_with
            .as_ref()
            .map_or(0, |it| it.options_json.len());
        let size = start.size() + inherited;
        without_blocking(size, || {
            self.check_allowed(&start.tenant, &start.options, &start.input)
        })?;
        let sources = self.sources(&start.tenant, &start.input).await?;
        let resolved = without_blocking(size, || self.fill_in(start, past, &sources))?;
        Ok((resolved, sources.reservation))
    }

    fn fill_in(&self, start: &Start, mut past: Past, sources: &Sources) -> Result<Resolved> {
        if past.summary.upstream.is_empty() && start.agent.is_empty() {
            let referenced = sources.referenced_upstream(&start.input)?;
            past.summary.upstream = referenced.unwrap_or_default().to_owned();
        }
        let (history, asked_with) = (&past.summary, past.asked_with.as_ref());
        let mut input = match past.stored_input {
            Some(stored) => stored.into(),
            None => sources.expand(&start.input, self.upstream_for(start, history))?,
        };
        if let Some(asking) = past.asking.as_ref().filter(|it| !it.saved.is_empty()) {
            past.is_answered |= input.iter().any(|it| asking.has_saved(it));
            input.to_mut().retain(|it| !asking.has_saved(it));
        }
        // Without a history here, the options may name one that the upstream holds.
        let uninherited = match past.last_turn {
            None => Some(self.settings(start, history, None)?),
            Some(_) => None,
        };
        let is_held_upstream = uninherited
            .as_ref()
            .is_some_and(|(_, options)| UpstreamChain::of(options).is_some());
        let turn = match is_held_upstream {
            true => TurnInput::unchecked(&input),
            false => TurnInput::following(&history.open_calls, &input)
                .map_err(|error| Error::invalid(error.field(), &error))?,
        };
        drop(input);
        if let Some(call) = history
            .open_calls
            .first()
            .filter(|_| past.is_answered && !turn.answers)
        {
            let problem = format!("has no answer to {:?}", call.id);
            return Err(Error::invalid("input", problem));
        }
        // Without input, it can only go on from answers that have been saved.
        let has_saved_all =
            start.input.is_empty() && past.asking.is_some() && history.open_calls.is_empty();
        let answers = turn.answers || past.is_answered || has_saved_all;
        if start.after.is_some() && start.input.is_empty() && !answers {
            return Err(Error::invalid("input", "is empty"));
        }
        let (mut settings, options) = match (uninherited, asked_with.filter(|_| answers)) {
            (Some(uninherited), None) => uninherited,
            (_, inherited) => self.settings(start, history, inherited)?,
        };
        let upstream = self.config.upstreams.get(&settings.upstream);
        if options.asks_to_store() && upstream.is_some_and(|it| !it.conduct.store) {
            let problem = "asks for `store`, but this upstream is configured to keep no responses";
            return Err(Error::invalid("options_json", problem));
        }
        if self.shared.toolboxes.contains_key(&settings.agent)
            && options.get("conversation").is_some()
        {
            let problem = "names a `conversation` of the upstream's, which every round of this agent's tools would add to again";
            return Err(Error::invalid("options_json", problem));
        }
        let asked = Asked::new(&options, &turn.items, history.declares_tools);
        // No other upstream has the conversation that this one holds.
        let is_tied = UpstreamChain::of(&options).is_some() || history.follows.is_some();
        let routes = match is_tied {
            true => Vec::new(),
            false => self.routes(&settings),
        };

        if !matches!(start.continues, Continues::Nothing) {
            settings.options_json = with_history(options, history)?.to_json();
            check_size(history, turn.items.iter().map(String::len).sum())?;
        }
        let encoded = encode(start, settings, asked, &turn);
        Ok(Resolved {
            routes,
            answers: past.asking.filter(|_| answers),
            ..encoded.map_err(|error| Error::invalid("input", error))?
        })
    }

    pub(super) fn allows_upstream_ids(&self, tenant: &str) -> bool {
        (self.config.tenants.get(tenant)).is_none_or(|tenant| tenant.upstream_ids)
    }

    /// Refuses an upstream's ids, and items that declare hosted tools, unless the tenant may send those.
    pub(super) fn check_allowed(
        &self,
        tenant: &str,
        options: &Options,
        input: &[Given],
    ) -> Result<()> {
        if !self.allows_upstream_ids(tenant) {
            let found = upstream_ids::first_in(options, input);
            if let Some(field) = found.map_err(|error| Error::invalid("input", error))? {
                return Err(Error::UpstreamIdNotAllowed(field));
            }
        }
        self.check_declared_tools(tenant, input)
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
    // Room for it all at once, since growing would hold it twice.
    let items: usize = turn.items.iter().map(|item| item.len() + 1).sum();
    let mut stored = Vec::with_capacity(items + echo.len() + 2 * start.options.size() + 4096);
    serde_json::to_writer(&mut stored, &request)?;
    Ok(Resolved {
        stored: stored.into(),
        settings: request.settings,
        asked,
        routes: Vec::new(),
        answers: None,
        echo_size: echo.len(),
    })
}
