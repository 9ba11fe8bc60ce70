//! How azure_identity reaches token endpoints and the Azure CLI.

use std::{
    ffi::OsStr,
    io,
    process::{Output, Stdio},
};

use azure_core::{
    error::ErrorKind,
    http::{AsyncRawResponse, HttpClient, Request},
};
use serde::Deserialize;

use super::causes::chain;
use crate::{
    config::{ExtraRoots, quoted},
    upstream::{CredentialError, http},
};

/// Sends token requests with Continuo's proxy and certificate settings.
///
/// It also words their failures, because azure_identity quotes some response bodies and loses the
/// status of others.
#[derive(Debug)]
pub(super) struct Https(pub(super) ExtraRoots);

/// The parts of a refusal that cannot echo the request.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error: String,
    error_codes: Vec<u32>,
}

#[async_trait::async_trait]
impl HttpClient for Https {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        (self.send(request).await).map_err(|error| azure_core::Error::new(ErrorKind::Other, error))
    }
}

impl Https {
    async fn send(&self, request: &Request) -> Result<AsyncRawResponse, CredentialError> {
        let origin = request.url().origin().ascii_serialization();
        let unreachable = |error: &(dyn std::error::Error + 'static)| {
            let cause = chain(error).last().unwrap_or(error);
            let message = format!("cannot reach the token endpoint {origin}: {cause}");
            CredentialError::new(message, true)
        };
        let client = http::client(request.url(), &self.0).build();
        let client = client.map_err(|error| unreachable(&error))?;
        let response = client.execute_request(request).await;
        let (status, headers, body) = response.map_err(|error| unreachable(&error))?.deconstruct();
        let body = body.collect().await.map_err(|error| unreachable(&error))?;
        if status.is_success() {
            return Ok(AsyncRawResponse::from_bytes(status, headers, body));
        }

        let status = u16::from(status);
        let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
        let error = quoted(&refusal.error);
        let code = (refusal.error_codes.first()).map(|code| format!(" (AADSTS{code})"));
        let code = code.unwrap_or_default();
        // A virtual machine's identity service answers 404 and 410 while it is being updated.
        let updating = matches!(status, 404 | 410) && request.url().scheme() == "http";
        Err(CredentialError::new(
            format_args!("the token endpoint {origin} answered {status}{error}{code}"),
            updating || matches!(status, 408 | 429 | 500..),
        ))
    }
}

/// Runs `az` so that it cannot prompt, and is killed when signing in times out.
#[derive(Debug)]
pub(super) struct Subprocess;

#[async_trait::async_trait]
impl azure_identity::Executor for Subprocess {
    async fn run(&self, program: &OsStr, args: &[&OsStr]) -> io::Result<Output> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).stdin(Stdio::null()).kill_on_drop(true);
        command.output().await
    }
}
