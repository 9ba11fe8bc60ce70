//! Sending a delivery as Standard Webhooks has it.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, header::CONTENT_TYPE};
use secrecy::ExposeSecret;
use sha2::Sha256;

use crate::{config::Webhook, run::Notice, time::Timestamp, upstream::http_client};

const ANSWER_TIME: Duration = Duration::from_secs(15);

/// One of the operator's endpoints.
pub struct Endpoint {
    /// Which deliveries it gets.
    pub config: Webhook,
    client: Result<Client, String>,
}

impl Endpoint {
    /// Connects to nothing yet.
    pub fn new(config: &Webhook) -> Self {
        let client = http_client(&config.url, &config.roots).timeout(ANSWER_TIME);
        Self {
            config: config.clone(),
            client: client.build().map_err(described),
        }
    }

    /// Tries a delivery once. The error is fit for logs.
    pub async fn send(&self, Notice { id, body }: &Notice, now: Timestamp) -> Result<(), String> {
        let seconds = now.seconds();
        let signed = format!("{id}.{seconds}.{body}");
        let keys = self.config.keys.get().0;
        let signatures = keys
            .iter()
            .filter_map(|key| sign(key.expose_secret(), &signed));
        let request = (self.client.clone()?.post(self.config.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", Vec::from_iter(signatures).join(" "))
            .body(body.clone());
        match request.send().await.map_err(described)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}

fn sign(key: &[u8], content: &str) -> Option<String> {
    let code = Hmac::<Sha256>::new_from_slice(key)
        .ok()?
        .chain_update(content);
    Some(format!(
        "v1,{}",
        STANDARD.encode(code.finalize().into_bytes())
    ))
}

fn described(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url())
        .root_cause()
        .to_string()
}
