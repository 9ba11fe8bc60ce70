//! A table of HTTP headers.

use http::HeaderName;

use super::values::{Result, secret};
use crate::config::{document::Node, environment::Environment, secret::Secret};

/// Headers that frame a request, which only the HTTP client can get right.
const FRAMING_HEADERS: [&str; 6] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "transfer-encoding",
];
/// A header or a variable with one of these in its name is taken to carry a secret.
const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
const MAX_HEADERS: usize = 100;

pub(super) fn suggests_secret(name: &str) -> bool {
    // Git's variables for a commit's author are no secret.
    let name = name.to_ascii_lowercase().replace("author_", "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

pub(super) fn read(
    table: &Node,
    credential_header: Option<HeaderName>,
    env: &Environment,
) -> Result<Vec<(HeaderName, Secret)>> {
    let mut headers: Vec<(HeaderName, Secret)> = Vec::new();
    for (name, node) in table.entries()? {
        let name: HeaderName = (name.parse()).map_err(|_| node.error("is not a header name"))?;
        if FRAMING_HEADERS.contains(&name.as_str()) || credential_header.as_ref() == Some(&name) {
            return Err(node.error("Continuo sets this header itself"));
        }
        if headers.iter().any(|(earlier, _)| *earlier == name) {
            return Err(node.error("is set twice"));
        }
        if headers.len() == MAX_HEADERS {
            return Err(table.error(format_args!("has more than {MAX_HEADERS} entries")));
        }
        let value = match node.as_str() {
            Some(_) if !suggests_secret(name.as_str()) => node.parse(Secret::fixed)?,
            _ => secret(&node, env)?,
        };
        headers.push((name, value));
    }
    Ok(headers)
}
