//! Asking azure_identity for one token.

use std::{sync::Arc, time::Duration};

use azure_core::{
    cloud::CustomConfiguration,
    credentials::TokenCredential,
    error::ErrorKind,
    http::{ClientOptions, RetryOptions, Transport},
    time::OffsetDateTime,
};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use secrecy::ExposeSecret;

use super::{
    cache::Token,
    causes::chain,
    transport::{Https, Subprocess},
};
use crate::{
    config::{Identity, Login},
    upstream::CredentialError,
};

const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn sign_in(login: Arc<Login>) -> Result<Token, CredentialError> {
    let request = async { credential(&login)?.get_token(&[&login.scope], None).await };
    let token = tokio::time::timeout(TIMEOUT, request)
        .await
        .map_err(|_| CredentialError::new("signing in to Entra ID timed out", true))?
        .map_err(|error| explain(&login, &error))?;
    let lifetime = token.expires_on - OffsetDateTime::now_utc();
    Ok(Token {
        secret: token.token.secret().into(),
        lifetime: lifetime.try_into().unwrap_or_default(),
    })
}

/// Made anew for each token, so that it reads the current secret or federated token.
fn credential(login: &Login) -> azure_core::Result<Arc<dyn TokenCredential>> {
    let mut cloud = CustomConfiguration::default();
    cloud.authority_host = login.authority.to_string();
    let client_options = ClientOptions {
        // Runs retry by themselves, and show why they are waiting.
        retry: RetryOptions::none(),
        transport: Some(Transport::new(Arc::new(Https(login.roots.clone())))),
        cloud: Some(Arc::new(cloud.into())),
        ..ClientOptions::default()
    };
    Ok(match &login.identity {
        Identity::Workload { app, token_file } => {
            WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(app.client_id.clone()),
                tenant_id: Some(app.tenant_id.clone()),
                token_file_path: Some(token_file.clone()),
            }))?
        }
        Identity::ClientSecret { app, secret } => ClientSecretCredential::new(
            &app.tenant_id,
            app.client_id.clone(),
            secret.get().expose_secret().to_owned().into(),
            Some(ClientSecretCredentialOptions { client_options }),
        )?,
        Identity::Managed { client_id } => {
            ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                user_assigned_id: client_id.clone().map(UserAssignedId::ClientId),
                client_options,
            }))?
        }
        Identity::Cli { tenant_id } => AzureCliCredential::new(Some(AzureCliCredentialOptions {
            tenant_id: tenant_id.clone(),
            executor: Some(Arc::new(Subprocess)),
            subscription: None,
        }))?,
    })
}

fn explain(login: &Login, error: &azure_core::Error) -> CredentialError {
    if let Some(ours) = chain(error).find_map(|cause| cause.downcast_ref::<CredentialError>()) {
        return ours.clone();
    }
    let cause = chain(error)
        .filter_map(|cause| cause.downcast_ref::<azure_core::Error>())
        .last()
        .unwrap_or(error);
    let message = cause.to_string();
    match (cause.kind(), &login.identity) {
        // The parser's message may quote the token.
        (ErrorKind::DataConversion, Identity::Cli { .. }) => {
            CredentialError::new("`az` printed no token; it must be 2.54 or newer", false)
        }
        (ErrorKind::DataConversion, _) => {
            CredentialError::new("the token endpoint's answer is not a token", true)
        }
        (_, Identity::Cli { .. }) => {
            let refusals = ["az login", "AADSTS", "not found on PATH"];
            let refused = refusals.iter().any(|sign| message.contains(sign));
            let error_line = message.lines().find(|line| line.starts_with("ERROR"));
            let line = error_line.or(message.lines().next()).unwrap_or_default();
            CredentialError::new(format_args!("`az` failed: {line:.300}"), !refused)
        }
        // A projected token file is missing for a moment while it is being replaced.
        (_, Identity::Workload { .. }) => CredentialError::new(message, true),
        _ => CredentialError::new(message, false),
    }
}
