//! Whether a server would continue a cut answer, and on what terms.

use reqwest::Method;
use serde::Deserialize;

use super::{
    chat,
    client::Client,
    error::Error,
    interface::Prompt,
    recognition::{Kind, Props},
};
use crate::{
    budget::without_blocking,
    config::Continuation,
    responses::{Channel, Options},
    run::{CallError, CallErrorKind, Continuable, Failure, Reason, Terms},
};

const TOKEN_LIMIT: &str = "max_output_tokens";

impl Client {
    /// Settles the terms of a create, and adds to its prompt any text that it continues. Returns
    /// them with what the server says of itself, if it is a llama-server.
    pub async fn plan(&self, prompt: &mut Prompt) -> Result<(Terms, Option<Props>), CallError> {
        if prompt.prefix.is_some() {
            self.check_that_it_is_up().await?;
        }
        let (model, prefix) = (&prompt.settings.model, prompt.prefix.as_ref());
        let text = prefix.filter(|it| it.size() > 0);
        let needs_answer = text.is_some() && self.conduct.continuation == Continuation::Auto;
        let asking = async {
            let server = match self.recognition.kind() == Kind::Unclear && !needs_answer {
                true => None,
                false => self.props(model).await?,
            };
            Ok::<_, Error>((server, self.continuable(prompt, server.is_some()).await?))
        };
        let (server, continuable) = match asking.await {
            Ok(said) => said,
            Err(error) if needs_answer || error.shows_server_down() => return Err(error.of_probe()),
            Err(_) => (None, self.continuable(prompt, false).await?),
        };

        let mut terms = Terms {
            // llama-server would ignore it. A continuation's seam lasts only as long as its owner.
            background: server.is_none() && text.is_none(),
            continuable,
            prefix_tokens: 0,
        };
        if let Some(text) = text {
            if let Continuable::No | Continuable::BeforeOutput = continuable {
                let failure = Failure::new(
                    Reason::UpstreamRejected,
                    "the upstream would begin it again",
                );
                return Err(CallError::new(CallErrorKind::Refused, failure));
            }
            let counted = match server {
                Some(_) => (self.count_tokens(model, text).await).map_err(Error::of_probe)?,
                None => None,
            };
            terms.prefix_tokens = counted.unwrap_or_else(|| text.estimated_tokens());
            (prompt.items).extend(text.items.iter().map(|item| item.json.clone()));
            lower_token_limit(&mut prompt.options, terms.prefix_tokens);
        }
        Ok((terms, server))
    }

    async fn continuable(
        &self,
        prompt: &Prompt,
        is_llama_server: bool,
    ) -> Result<Continuable, Error> {
        let model = &prompt.settings.model;
        Ok(match self.conduct.continuation {
            Continuation::Off => Continuable::No,
            Continuation::Auto if !is_llama_server => Continuable::No,
            _ if !without_blocking(prompt.size(), || leaves_room_for_prefix(prompt)) => {
                Continuable::BeforeOutput
            }
            _ if !is_llama_server => Continuable::Declared,
            setting => {
                let in_answer = self.prefills(model, Channel::Answer).await?;
                let in_reasoning = in_answer && self.prefills(model, Channel::Reasoning).await?;
                let needs_reasoning = prompt.prefix.as_ref().is_some_and(chat::ends_in_reasoning);
                match (in_answer, in_reasoning) {
                    (true, true) => Continuable::Confirmed,
                    (true, false) if !needs_reasoning => Continuable::ConfirmedInAnswer,
                    _ if setting == Continuation::Auto => Continuable::BeforeOutput,
                    _ => Continuable::Declared,
                }
            }
        })
    }

    /// Behind a proxy, a create to a server that is restarting would end in doubt, and use up a try.
    async fn check_that_it_is_up(&self) -> Result<(), CallError> {
        let _permit = self.short_call_permits.acquire().await;
        let url = self.endpoint.url(&["models"]);
        match self.short_call(Method::GET, url).await {
            Err(error) if error.status().is_none_or(|it| it.as_u16() >= 502) => {
                Err(error.of_probe())
            }
            _ => Ok(()),
        }
    }
}

/// A grammar begins again with each generation, and a server goes on from only one message.
fn leaves_room_for_prefix(prompt: &Prompt) -> bool {
    #[derive(Deserialize)]
    struct Message {
        role: String,
    }

    let last = prompt.items.last();
    let last = last.and_then(|json| serde_json::from_str::<Message>(json).ok());
    prompt.options.get("grammar").is_none() && last.is_none_or(|it| it.role != "assistant")
}

fn lower_token_limit(options: &mut Options, used: u64) {
    let limit = options.get(TOKEN_LIMIT);
    if let Some(limit) = limit.and_then(|it| it.get().parse::<u64>().ok()) {
        options.set(TOKEN_LIMIT, limit.saturating_sub(used));
    }
}
