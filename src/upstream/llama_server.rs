//! Asking llama-server about itself. None of that generates anything.

use std::time::Duration;

use reqwest::{StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::{
    answer::Answer,
    client::Client,
    error::Error,
    http,
    recognition::{Kind, Props},
};
use crate::responses::{Channel, Prefix};

const ANSWER_TIME: Duration = Duration::from_secs(5);
/// Room for the tokens of the longest answer.
const MAX_ANSWER_SIZE: usize = 8 << 20;
/// Stands for a cut answer. A template must not trim the space at its end.
const SAMPLE: &str = "It goes on from ";

impl Client {
    /// Nothing, for another kind of server. One that serves several models has to be told which.
    pub async fn props(&self, model: &str) -> Result<Option<Props>, Error> {
        if self.recognition.kind() == Kind::Other {
            return Ok(None);
        }
        let props = self.ask("props", model, None).await.map(|props| {
            let settings = props.get("default_generation_settings")?;
            let positive = |number: &Value| number.as_u64().filter(|it| *it > 0);
            Some(Props {
                slots: positive(&props["total_slots"]).and_then(|it| it.try_into().ok()),
                context_size: positive(&settings["n_ctx"]),
            })
        });
        self.recognition.update(|kind| match (&props, kind) {
            (Ok(Some(_)), _) => Kind::LlamaServer,
            // It may not have had this model.
            (Ok(None), Kind::LlamaServer) if !model.is_empty() => Kind::LlamaServer,
            (Ok(None), _) => Kind::Other,
            (Err(error), Kind::NotAsked) if !error.shows_server_down() => Kind::Unclear,
            (Err(_), known) => known,
        });
        props
    }

    /// How many generations the server runs at once, if it is a llama-server that says so.
    pub async fn slots(&self) -> Option<usize> {
        self.props("").await.ok()??.slots
    }

    /// Whether the server would go on from a cut in such text. With prefill off, it starts again without a word.
    pub async fn prefills(&self, model: &str, channel: Channel) -> Result<bool, Error> {
        let cut = match channel {
            Channel::Reasoning => {
                json!({"role": "assistant", "content": "", "reasoning_content": SAMPLE})
            }
            _ => json!({"role": "assistant", "content": SAMPLE}),
        };
        let question =
            json!({"model": model, "messages": [{"role": "user", "content": "Go on."}, cut]});
        let answer = self.ask("apply-template", model, Some(question)).await?;
        Ok((answer["prompt"].as_str()).is_some_and(|it| it.ends_with(SAMPLE)))
    }

    /// The tokens in `prefix`, if the server will count them.
    pub async fn count_tokens(&self, model: &str, prefix: &Prefix) -> Result<Option<u64>, Error> {
        let mut count = Some(0);
        for text in [&prefix.reasoning, &prefix.answer] {
            if !text.is_empty() {
                let question = json!({"model": model, "content": text});
                let answer = self.ask("tokenize", model, Some(question)).await?;
                let tokens = answer["tokens"].as_array();
                count = count.zip(tokens).map(|(sum, it)| sum + it.len() as u64);
            }
        }
        Ok(count)
    }

    /// Calls a route that is beside `/v1`. The answer is null if the server has no such route.
    async fn ask(&self, route: &str, model: &str, question: Option<Value>) -> Result<Value, Error> {
        let mut url = self.endpoint.url_beside_version(route);
        if !model.is_empty() {
            url.query_pairs_mut().append_pair("model", model);
        }
        // On a connection of its own, since an idle one keeps a thread of that server.
        let request = match question {
            None => self.streams.get(url),
            Some(json) => (self.streams.post(url))
                .header(CONTENT_TYPE, "application/json")
                .body(json.to_string()),
        };
        let answer = Answer::to(request.timeout(ANSWER_TIME), self.credentials().await?).await;
        let body = match answer {
            Ok(answer) => http::read_up_to(answer.response, MAX_ANSWER_SIZE).await?,
            Err(error) if error.status().is_some_and(is_final) => None,
            Err(error) => return Err(error),
        };
        Ok(serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default())
    }
}

/// Whether asking again would bring the same. A 500 is how llama-server refuses what its template cannot take.
fn is_final(status: StatusCode) -> bool {
    !matches!(status.as_u16(), 408 | 429 | 502..)
}
