//! The one upstream that variables alone describe.
//!
//! A vendor's variables are often set for other programs' sake, so they only ever apply to that
//! vendor's host. Continuo's own apply to whichever host is chosen.

use http::HeaderName;
use url::Url;

use super::Environment;
use crate::config::{
    Conduct, ConfigError, Endpoint, Upstream,
    address::{self, Address, OPENAI_URL, parse_url},
    conduct::Settings,
    credential::Credential,
    entra,
    roots::ExtraRoots,
    secret::Secret,
};

const OWN_KEY: &str = "CONTINUO_UPSTREAM_API_KEY";
const OPENAI_KEY: &str = "OPENAI_API_KEY";
const OPENAI_BASE_URL: &str = "OPENAI_BASE_URL";
const OPENAI_MODELS: &[&str] = &["OPENAI_CHAT_MODEL", "OPENAI_MODEL"];
const AZURE_KEY: &str = "AZURE_OPENAI_API_KEY";
const AZURE_URLS: &[&str] = &["AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT"];
const AZURE_VERSIONS: &[&str] = &["AZURE_OPENAI_API_VERSION", "OPENAI_API_VERSION"];
const AZURE_MODELS: &[&str] = &[
    "AZURE_OPENAI_RESPONSES_DEPLOYMENT_NAME",
    "AZURE_OPENAI_CHAT_MODEL",
    "AZURE_OPENAI_MODEL",
    "AZURE_OPENAI_DEPLOYMENT_NAME",
    "AZURE_OPENAI_DEPLOYMENT",
    "AZURE_OPENAI_CHAT_DEPLOYMENT_NAME",
];
/// Each header, with Continuo's variable for it and OpenAI's.
const ACCOUNT_HEADERS: [(&str, &str, &str); 2] = [
    ("openai-organization", "CONTINUO_ORG_ID", "OPENAI_ORG_ID"),
    ("openai-project", "CONTINUO_PROJECT_ID", "OPENAI_PROJECT_ID"),
];

pub(in crate::config) fn describes_an_upstream(env: &Environment) -> bool {
    let has_key = [OWN_KEY, OPENAI_KEY, AZURE_KEY].map(|key| env.has_secret(key));
    has_key.contains(&true) || env.get(OPENAI_BASE_URL).is_some() || env.text(AZURE_URLS).is_some()
}

/// The upstream at `chosen`, or else wherever the variables point.
pub(in crate::config) fn upstream(
    chosen: Option<Url>,
    env: &Environment,
) -> Result<Upstream, ConfigError> {
    let openai_url = parse_url(env.get(OPENAI_BASE_URL).unwrap_or(OPENAI_URL))
        .map_err(|cause| ConfigError::at(OPENAI_BASE_URL, cause))?;
    let azure_url = env.parse(AZURE_URLS, parse_url)?;
    let url = match chosen {
        Some(url) => url,
        None => choose(&openai_url, azure_url.as_ref(), env)?.clone(),
    };
    let openai_applies = url.origin() == openai_url.origin();
    let azure_applies = azure_url.map_or(address::is_azure_host(&url), |azure_url| {
        url.origin() == azure_url.origin()
    });

    let address = if azure_applies || address::is_azure_host(&url) {
        Address::azure(&url, env.parse(AZURE_VERSIONS, address::parse_api_version)?)
    } else {
        Address::openai(&url)
    };
    let roots = env.file("CONTINUO_UPSTREAM_CA_FILE", ExtraRoots::read)?;
    let roots = roots.unwrap_or_default();

    let keys = [
        (OWN_KEY, true),
        (AZURE_KEY, azure_applies),
        (OPENAI_KEY, openai_applies),
    ];
    let key_that_applies = |wanted| {
        let mut keys = keys.into_iter();
        keys.find_map(|(key, applies)| (applies == wanted && env.has_secret(key)).then_some(key))
    };
    let credential = match key_that_applies(true) {
        Some(key) => env.secret(key)?.map_or(Credential::None, Credential::Key),
        None if address.is_azure => {
            Credential::Entra(entra::Settings::default().resolve(&url, &roots, env)?)
        }
        None => key_that_applies(false).map_or(Credential::None, Credential::Withheld),
    };

    let mut extra_headers = Vec::new();
    for (header, own, openai) in ACCOUNT_HEADERS {
        let names: &[_] = if openai_applies {
            &[own, openai]
        } else {
            &[own]
        };
        let value = env.parse(names, Secret::fixed)?;
        extra_headers.extend(value.map(|value| (HeaderName::from_static(header), value)));
    }

    let mut upstream = Upstream::new(Endpoint {
        address,
        credential,
        extra_headers,
        roots,
    });
    upstream.model = (env.text(AZURE_MODELS).filter(|_| azure_applies))
        .or(env
            .text(OPENAI_MODELS)
            .filter(|_| !azure_applies || openai_applies))
        .or(upstream.model);
    upstream.conduct = Conduct::read(&Variables(env))?;
    Ok(upstream)
}

/// The variables that stand for an upstream's keys in a file.
struct Variables<'a>(&'a Environment);

impl Settings for Variables<'_> {
    fn switch(&self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.0.parse(&[&conduct_variable(key)], parse_switch)
    }

    fn parse<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.0.parse(&[&conduct_variable(key)], parse)
    }

    fn error(&self, key: &str, cause: &str) -> ConfigError {
        ConfigError::at(conduct_variable(key), cause)
    }
}

/// Refuses the variables that only apply to that upstream, so that none is silently without effect.
pub(in crate::config) fn refuse_conduct(env: &Environment) -> Result<(), ConfigError> {
    let mut keys = Conduct::KEYS.into_iter();
    let Some(key) = keys.find(|key| env.get(&conduct_variable(key)).is_some()) else {
        return Ok(());
    };
    let cause = format!("cannot be combined with a file that names upstreams; set `{key}` there");
    Err(Variables(env).error(key, &cause))
}

fn conduct_variable(key: &str) -> String {
    format!("CONTINUO_UPSTREAM_{}", key.to_ascii_uppercase())
}

fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("must be `true` or `false`"),
    }
}

fn choose<'a>(
    openai_url: &'a Url,
    azure_url: Option<&'a Url>,
    env: &Environment,
) -> Result<&'a Url, ConfigError> {
    let openai_is_set = env.has_secret(OPENAI_KEY) || env.get(OPENAI_BASE_URL).is_some();
    let refuse = |cause| Err(ConfigError::new(cause));
    match azure_url {
        Some(url) if !openai_is_set || url.origin() == openai_url.origin() => Ok(url),
        Some(_) => refuse(
            "both OpenAI (OPENAI_API_KEY or OPENAI_BASE_URL) and Azure (AZURE_OPENAI_ENDPOINT) \
             are set; unset one, or pass the URL of the one to use as --base-url",
        ),
        None if openai_is_set => Ok(openai_url),
        None if env.has_secret(AZURE_KEY) => {
            refuse("AZURE_OPENAI_API_KEY is set, but AZURE_OPENAI_ENDPOINT is not")
        }
        None if env.has_secret(OWN_KEY) => Ok(openai_url),
        None => refuse(
            "no upstream is configured: set OPENAI_API_KEY for OpenAI, OPENAI_BASE_URL for a \
             compatible server or AZURE_OPENAI_ENDPOINT for Azure, or name upstreams in a \
             --config file",
        ),
    }
}
