//! From the URLs that people paste to the root of a Responses API.

use url::{Host, Url};

pub(super) const OPENAI_URL: &str = "https://api.openai.com/v1";
const OPENAI_HOST: &str = "api.openai.com";
const OPENAI_MODEL: &str = "gpt-5.5";

const AZURE_DOMAINS: [&str; 9] = [
    ".openai.azure.com",
    ".services.ai.azure.com",
    ".cognitiveservices.azure.com",
    ".api.cognitive.microsoft.com",
    ".openai.azure.us",
    ".services.ai.azure.us",
    ".cognitiveservices.azure.us",
    ".openai.azure.cn",
    ".cognitiveservices.azure.cn",
];
const API_VERSION: &str = "api-version";
const FIRST_VERSION_WITH_RESPONSES: &str = "2025-03-01";

/// Where a Responses API is. It holds no secret.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) base: Url,
    pub(crate) is_azure: bool,
    pub(super) implied_model: Option<String>,
}

/// Parses any HTTP URL. It may hold a secret, so errors do not quote it.
pub(super) fn parse_any_url(text: &str) -> Result<Url, String> {
    if !text.contains("://") {
        return Err("must start with https:// or http://".into());
    }
    let url = Url::parse(text.trim()).map_err(|error| format!("is not a URL: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must start with https:// or http://".into());
    }
    Ok(url)
}

/// Parses an HTTP URL that is safe to show in logs.
pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    let mut url = parse_any_url(text)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold a user name or password; set a key or a header instead".into());
    }
    for (name, value) in url.query_pairs() {
        if name != API_VERSION {
            return Err("must have no query but `api-version`; set a key or a header".into());
        }
        parse_api_version(&value).map_err(|cause| format!("its `api-version` {cause}"))?;
    }
    url.set_fragment(None);
    Ok(url)
}

pub(super) fn parse_api_version(text: &str) -> Result<String, &'static str> {
    let date = text.strip_suffix("-preview").unwrap_or(text);
    let is_dated = date.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00";
    (is_dated || matches!(text, "v1" | "latest" | "preview"))
        .then(|| text.to_owned())
        .ok_or("must be `v1`, `preview`, or a date such as `2025-04-01-preview`")
}

pub(super) fn is_azure_host(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
}

/// Whether the host is this machine or its link, which no proxy can reach.
pub(crate) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified() || ip.is_link_local(),
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified(),
        None => false,
    }
}

impl Address {
    /// OpenAI, or a compatible server.
    pub(super) fn openai(url: &Url) -> Self {
        let is_openai = url.host_str() == Some(OPENAI_HOST);
        let path = match path_of(url) {
            path if path.is_empty() && is_openai => vec!["v1"],
            path => path,
        };
        Self {
            base: rebuilt(url, &path, version_in(url).as_deref()),
            is_azure: false,
            implied_model: is_openai.then(|| OPENAI_MODEL.to_owned()),
        }
    }

    /// Azure OpenAI. The v1 API is used unless a dated version that has Responses is asked for.
    pub(super) fn azure(url: &Url, api_version: Option<String>) -> Self {
        let pasted = path_of(url);
        let (mut path, rest) = match pasted.iter().position(|&segment| segment == "openai") {
            Some(at) => (pasted[..=at].to_vec(), &pasted[at + 1..]),
            // A gateway that publishes the v1 API under a path of its own.
            None if pasted.ends_with(&["v1"]) && !is_azure_host(url) => {
                (pasted[..pasted.len() - 1].to_vec(), &["v1"][..])
            }
            None => {
                let prefix = pasted.strip_suffix(&["v1"]).unwrap_or(&pasted);
                ([prefix, &["openai"]].concat(), &pasted[prefix.len()..])
            }
        };
        let version = api_version.or_else(|| version_in(url));
        let dated = version.as_deref().filter(|&version| {
            version.starts_with(|c: char| c.is_ascii_digit())
                && version >= FIRST_VERSION_WITH_RESPONSES
                && !rest.starts_with(&["v1"])
        });
        if dated.is_none() {
            path.push("v1");
        }
        let preview = version.as_deref().filter(|&version| version == "preview");
        Self {
            base: rebuilt(url, &path, dated.or(preview)),
            is_azure: true,
            implied_model: match rest {
                ["deployments", name, ..] => Some((*name).to_owned()),
                _ => None,
            },
        }
    }

    /// Whether this is OpenAI's own service.
    pub(crate) fn is_openai(&self) -> bool {
        self.base.host_str() == Some(OPENAI_HOST)
    }

    pub(crate) fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments.iter().map(|&segment| {
                // A URL cannot hold such a segment, and without it would name another resource.
                let vanishes = segment.chars().all(|c| c == '.' || c.is_control());
                if vanishes { "_" } else { segment }
            }));
        }
        url
    }
}

/// The segments of a path, less the operation that is often pasted along with it.
fn path_of(url: &Url) -> Vec<&str> {
    let path: Vec<_> = url.path().split('/').filter(|s| !s.is_empty()).collect();
    match path.as_slice() {
        [base @ .., "responses"] | [base @ .., "chat", "completions"] => base.to_vec(),
        _ => path,
    }
}

fn version_in(url: &Url) -> Option<String> {
    let version = url.query_pairs().find(|(name, _)| name == API_VERSION);
    version.map(|(_, value)| value.into_owned())
}

fn rebuilt(url: &Url, path: &[&str], api_version: Option<&str>) -> Url {
    let mut url = url.clone();
    url.set_path(&path.join("/"));
    let query = api_version.map(|version| format!("{API_VERSION}={version}"));
    url.set_query(query.as_deref());
    url
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const RESOURCE: &str = "https://r.openai.azure.com";
    const DATED: &str = "2025-04-01-preview";

    fn azure(pasted: &str, version: Option<&str>) -> Address {
        Address::azure(&parse_url(pasted).unwrap(), version.map(Into::into))
    }

    #[test]
    fn compatible_urls_are_taken_as_given() {
        for (pasted, expected) in [
            (" http://h:1/v1/\n", "http://h:1/v1/responses"),
            ("http://h/v1/responses", "http://h/v1/responses"),
            (
                "http://h/a%20b/chat/completions",
                "http://h/a%20b/responses",
            ),
            ("http://h", "http://h/responses"),
            (
                "https://api.openai.com",
                "https://api.openai.com/v1/responses",
            ),
        ] {
            let address = Address::openai(&parse_url(pasted).unwrap());
            assert_eq!(address.join(&["responses"]).as_str(), expected);
        }
    }

    #[test]
    fn every_azure_form_leads_to_responses() {
        let v1 = "/openai/v1/responses";
        let dated = "/openai/responses?api-version=2025-04-01-preview";
        let preview = "/openai/v1/responses?api-version=preview";
        for (pasted, version, expected) in [
            ("", None, v1),
            ("/", Some("v1"), v1),
            ("/v1", None, v1),
            ("/openai/", None, v1),
            ("/openai/v1/", Some(DATED), v1),
            (v1, None, v1),
            ("/", Some("2024-10-21"), v1),
            ("/", Some("preview"), preview),
            ("/", Some(DATED), dated),
            (dated, None, dated),
            (dated, Some("v1"), v1),
            (
                "/api/projects/p",
                None,
                "/api/projects/p/openai/v1/responses",
            ),
        ] {
            let url = azure(&format!("{RESOURCE}{pasted}"), version).join(&["responses"]);
            assert_eq!(url.as_str(), format!("{RESOURCE}{expected}"), "{pasted}");
        }
        let gateway = azure("https://gateway.test/llm/v1", None);
        assert_eq!(gateway.base.as_str(), "https://gateway.test/llm/v1");
    }

    #[test]
    fn a_deployment_url_names_the_model() {
        let path = "openai/deployments/mine/chat/completions?api-version=2025-01-01-preview";
        let address = azure(&format!("{RESOURCE}/{path}"), None);
        assert_eq!(address.base.as_str(), format!("{RESOURCE}/openai/v1"));
        assert_eq!(address.implied_model.as_deref(), Some("mine"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_id_is_always_one_segment(id in "[./\\\\?#%2eE \t\né]{0,6}") {
            let url = azure(RESOURCE, Some(DATED)).join(&["responses", &id, "cancel"]);
            let url = Url::parse(url.as_str()).unwrap();
            let path: Vec<_> = url.path_segments().unwrap().collect();
            let is_intact = matches!(path[..], ["openai", "responses", _, "cancel"]);
            prop_assert!(is_intact, "{}", url);
            prop_assert_eq!(url.query(), Some("api-version=2025-04-01-preview"));
        }
    }
}
