//! `[upstreams.NAME]`.

use super::{
    headers,
    values::{Result, extra_roots, secret},
};
use crate::config::{
    Conduct, ConfigError, Endpoint, Upstream,
    address::{self, Address},
    conduct::Settings,
    credential::Credential,
    document::Node,
    entra::{self, IdentityKind},
    environment::Environment,
    limits::Limits,
};

pub(super) fn read(node: &Node, limits: Limits, env: &Environment) -> Result<Upstream> {
    let own = [
        "base_url",
        "kind",
        "api_key",
        "api_version",
        "entra",
        "headers",
        "ca_file",
        "model",
        "max_concurrent",
        "max_queued",
    ];
    node.allow_only(&[&own[..], &Conduct::KEYS].concat())?;
    let address = read_address(node)?;
    let roots = extra_roots(node)?;
    let credential = match (node.get("api_key"), node.get("entra")) {
        (Some(_), Some(entra)) => return Err(entra.error("cannot be combined with `api_key`")),
        (Some(key), None) => Credential::Key(secret(&key, env)?),
        (None, entra) if address.is_azure => {
            let settings = entra.as_ref().map(|it| read_entra(it, env)).transpose()?;
            let resolved = (settings.unwrap_or_default()).resolve(&address.base, &roots, env);
            let place = entra.as_ref().unwrap_or(node);
            Credential::Entra(resolved.map_err(|cause| place.error(cause))?)
        }
        (None, _) => Credential::None,
    };
    let credential_header = credential.header_name(address.is_azure);
    let headers = node.optional("headers", |it| headers::read(it, credential_header, env))?;
    let model = node.optional("model", Node::word)?;
    Ok(Upstream {
        model: model.or_else(|| address.implied_model.clone()),
        endpoint: Endpoint {
            address,
            credential,
            extra_headers: headers.unwrap_or_default(),
            roots,
        },
        max_concurrent: (node.optional("max_concurrent", Node::limit)?).or(limits.max_concurrent),
        max_queued: (node.optional("max_queued", Node::limit)?).unwrap_or(limits.max_queued),
        conduct: Conduct::read(node)?,
    })
}

impl Settings for Node<'_> {
    fn switch(&self, key: &str) -> Result<Option<bool>> {
        self.optional(key, Node::boolean)
    }

    fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.optional(key, |it| it.parse(parse))
    }

    fn error(&self, key: &str, cause: &str) -> ConfigError {
        self.get(key).as_ref().unwrap_or(self).error(cause)
    }
}

fn read_address(node: &Node) -> Result<Address> {
    // There is no default, so that a forgotten line cannot send another vendor's key to OpenAI.
    let url = node.optional("base_url", |it| it.parse(address::parse_url))?;
    let example = address::OPENAI_URL;
    let url =
        url.ok_or_else(|| node.error(format_args!("needs a `base_url`, such as {example}")))?;
    let is_azure = node.optional("kind", |kind| {
        kind.parse(|kind| match kind {
            "azure" => Ok(true),
            "openai" => Ok(false),
            _ => Err("must be `openai` or `azure`"),
        })
    })?;
    if is_azure.unwrap_or_else(|| address::is_azure_host(&url)) {
        let version = node.optional("api_version", |it| it.parse(address::parse_api_version))?;
        return Ok(Address::azure(&url, version));
    }
    match node.get("api_version").or_else(|| node.get("entra")) {
        Some(setting) => Err(setting.error(r#"is only for Azure; set kind = "azure""#)),
        None => Ok(Address::openai(&url)),
    }
}

fn read_entra(node: &Node, env: &Environment) -> Result<entra::Settings> {
    node.allow_only(&[
        "identity",
        "scope",
        "authority_host",
        "tenant_id",
        "client_id",
        "client_secret",
    ])?;
    let identity = node.optional("identity", |it| it.parse(str::parse))?;
    if let Some(secret) = node.get("client_secret")
        && !matches!(identity, None | Some(IdentityKind::ClientSecret))
    {
        return Err(secret.error(r#"is only for identity = "client_secret""#));
    }
    Ok(entra::Settings {
        identity,
        scope: node.optional("scope", |it| it.parse(entra::parse_scope))?,
        authority_host: node.optional("authority_host", |it| it.parse(entra::parse_authority))?,
        tenant_id: node.optional("tenant_id", Node::word)?,
        client_id: node.optional("client_id", Node::word)?,
        client_secret: node.optional("client_secret", |it| secret(it, env))?,
    })
}
