//! Choosing an identity. The choice is made once, at startup, without touching the network.

use std::{path::PathBuf, str::FromStr, sync::Arc};

use url::Url;

use super::login::{App, Identity, Login};
use crate::config::{
    ConfigError, address, environment::Environment, roots::ExtraRoots, secret::Secret,
};

#[derive(Clone, Copy)]
pub(in crate::config) enum IdentityKind {
    Workload,
    ClientSecret,
    Managed,
    Cli,
}

impl FromStr for IdentityKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "workload" => Ok(Self::Workload),
            "client_secret" => Ok(Self::ClientSecret),
            "managed" => Ok(Self::Managed),
            "cli" => Ok(Self::Cli),
            _ => Err("must be `workload`, `client_secret`, `managed` or `cli`"),
        }
    }
}

/// What the file says. Variables fill in the rest.
#[derive(Default)]
pub(in crate::config) struct Settings {
    pub identity: Option<IdentityKind>,
    pub scope: Option<String>,
    pub authority_host: Option<Url>,
    pub tenant_id: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
}

impl Settings {
    /// Prepares to sign in for the upstream at `base`.
    pub(in crate::config) fn resolve(
        mut self,
        base: &Url,
        roots: &ExtraRoots,
        env: &Environment,
    ) -> Result<Arc<Login>, ConfigError> {
        if base.scheme() != "https" && !address::is_local(base) {
            return Err(ConfigError::new("Entra ID tokens are only sent over https"));
        }
        let (default_authority, default_scope) = cloud_of(base);
        let scope = (self.scope.take())
            .or(env.parse(&["CONTINUO_AZURE_SCOPE"], parse_scope)?)
            .unwrap_or_else(|| format!("https://{default_scope}/.default"));
        let authority = (self.authority_host.take())
            .or(env.parse(&["AZURE_AUTHORITY_HOST"], parse_authority)?)
            .map_or_else(|| parse_authority(default_authority), Ok)
            .map_err(ConfigError::new)?;
        Ok(Arc::new(Login {
            identity: self.identity(env)?,
            scope,
            authority,
            roots: roots.clone(),
        }))
    }

    fn identity(self, env: &Environment) -> Result<Identity, ConfigError> {
        let kind = match (self.identity, &self.client_secret) {
            (Some(kind), _) => kind,
            (None, Some(_)) => IdentityKind::ClientSecret,
            (None, None) => detect(env)?,
        };
        let needs = |variable| ConfigError::new(format_args!("Entra ID needs {variable}"));
        let tenant_id = self.tenant_id.or(env.text(&["AZURE_TENANT_ID"]));
        let client_id = self.client_id.or(env.text(&["AZURE_CLIENT_ID"]));
        let is_tenant_char = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        if (tenant_id.as_ref()).is_some_and(|id| !id.chars().all(is_tenant_char)) {
            return Err(needs("a tenant id that is a GUID or a domain name"));
        }
        let app = || -> Result<App, ConfigError> {
            Ok(App {
                tenant_id: tenant_id.clone().ok_or_else(|| needs("AZURE_TENANT_ID"))?,
                client_id: client_id.clone().ok_or_else(|| needs("AZURE_CLIENT_ID"))?,
            })
        };
        Ok(match kind {
            IdentityKind::Workload => Identity::Workload {
                app: app()?,
                token_file: env
                    .file(TOKEN_FILE, |path| path.metadata().map(|_| path.to_owned()))?
                    .ok_or_else(|| needs(TOKEN_FILE))?,
            },
            IdentityKind::ClientSecret => Identity::ClientSecret {
                app: app()?,
                secret: match self.client_secret {
                    Some(secret) => secret,
                    None => (env.secret(CLIENT_SECRET)?).ok_or_else(|| needs(CLIENT_SECRET))?,
                },
            },
            IdentityKind::Managed => Identity::Managed { client_id },
            IdentityKind::Cli => Identity::Cli { tenant_id },
        })
    }
}

const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";

/// A virtual machine's identity leaves no trace in the environment, and probing for it stalls
/// everywhere else, so it has to be asked for.
fn detect(env: &Environment) -> Result<IdentityKind, ConfigError> {
    let has_az = |folder: PathBuf| ["az", "az.cmd"].iter().any(|az| folder.join(az).is_file());
    if let Some(kind) = env.parse(&["CONTINUO_AZURE_IDENTITY"], str::parse)? {
        Ok(kind)
    } else if env.has_secret(CLIENT_SECRET) {
        Ok(IdentityKind::ClientSecret)
    } else if env.get(TOKEN_FILE).is_some() {
        Ok(IdentityKind::Workload)
    } else if env.get("IDENTITY_ENDPOINT").is_some() && env.get("IDENTITY_HEADER").is_some() {
        Ok(IdentityKind::Managed)
    } else if std::env::split_paths(env.get("PATH").unwrap_or_default()).any(has_az) {
        Ok(IdentityKind::Cli)
    } else {
        Err(ConfigError::new(
            "no credential for Azure: set an API key (AZURE_OPENAI_API_KEY, or `api_key` in a \
             file), install the Azure CLI and run `az login`, or on a virtual machine with a \
             managed identity set CONTINUO_AZURE_IDENTITY=managed",
        ))
    }
}

/// The authority and the resource that go with an upstream's host.
fn cloud_of(base: &Url) -> (&'static str, &'static str) {
    let host = base.host_str().unwrap_or_default();
    if host.ends_with(".services.ai.azure.us") {
        ("login.microsoftonline.us", "ai.azure.us")
    } else if host.ends_with(".azure.us") {
        ("login.microsoftonline.us", "cognitiveservices.azure.us")
    } else if host.ends_with(".azure.cn") {
        ("login.chinacloudapi.cn", "cognitiveservices.azure.cn")
    } else if host.ends_with(".services.ai.azure.com") {
        ("login.microsoftonline.com", "ai.azure.com")
    } else {
        ("login.microsoftonline.com", "cognitiveservices.azure.com")
    }
}

pub(in crate::config) fn parse_scope(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:/".contains(c);
    (text.ends_with("/.default") && text.chars().all(is_plain))
        .then(|| text.to_owned())
        .ok_or("must be one scope ending in `/.default`, such as https://ai.azure.com/.default")
}

pub(in crate::config) fn parse_authority(text: &str) -> Result<Url, String> {
    match text.split_once("://") {
        Some(("https", _)) => address::parse_url(text),
        Some(_) => Err("must start with https://".into()),
        None => address::parse_url(&format!("https://{text}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_its_authority_and_scope() {
        for (domain, authority, resource) in [
            (
                "openai.azure.com",
                "microsoftonline.com",
                "cognitiveservices.azure.com",
            ),
            (
                "services.ai.azure.com",
                "microsoftonline.com",
                "ai.azure.com",
            ),
            (
                "openai.azure.us",
                "microsoftonline.us",
                "cognitiveservices.azure.us",
            ),
            ("services.ai.azure.us", "microsoftonline.us", "ai.azure.us"),
            (
                "openai.azure.cn",
                "chinacloudapi.cn",
                "cognitiveservices.azure.cn",
            ),
        ] {
            let url = Url::parse(&format!("https://mine.{domain}/api/projects/p")).unwrap();
            assert!(address::is_azure_host(&url), "{domain}");
            assert_eq!(cloud_of(&url), (&*format!("login.{authority}"), resource));
        }
    }
}
