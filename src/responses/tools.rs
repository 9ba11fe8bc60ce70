//! The tools of a request, and the credentials in them.

use std::{borrow::Cow, convert::Infallible};

use serde_json::value::{RawValue, to_raw_value};
use url::Url;

use super::{
    json::{for_each_element, map_elements},
    object::Object,
    options::Options,
};

/// A member may be a credential if its name has one of these.
const SECRET_WORDS: [&str; 10] = [
    "auth",
    "connection",
    "cookie",
    "credential",
    "header",
    "key",
    "password",
    "secret",
    "signature",
    "token",
];
/// Far more than any request has. Each is searched for in every error.
const MAX_CREDENTIALS: usize = 100_000;
/// These describe what a tool takes, in names of the caller's choosing.
const SCHEMAS: [&str; 5] = [
    "filters",
    "format",
    "input_schema",
    "output_schema",
    "parameters",
];

/// The tools that `options` list, unless that is no list of objects.
pub fn tools_in(options: &Options) -> Option<Vec<Object<'_>>> {
    serde_json::from_str(options.get("tools")?.get()).ok()
}

/// The text of each credential in the tools of `options`.
pub fn tool_credentials(options: &Options) -> Vec<String> {
    let mut credentials = Vec::new();
    for tool in tools_in(options).unwrap_or_default() {
        without_credentials(tool, &mut credentials);
    }
    credentials
}

/// A tool, or a part of one, less what may be a credential. That is added to `found`.
pub(super) fn without_credentials<'a>(
    mut members: Object<'a>,
    found: &mut Vec<String>,
) -> Object<'a> {
    members.retain_mut(|name, value| {
        let name = name.to_lowercase();
        let is_secret = name == "env" || SECRET_WORDS.iter().any(|word| name.contains(word));
        if is_secret {
            add_texts(value, found);
        } else if !SCHEMAS.contains(&name.as_str())
            && let Some(cleaned) = cleaned(value, found)
        {
            *value = Cow::Owned(cleaned);
        }
        !is_secret
    });
    members
}

fn cleaned(value: &RawValue, found: &mut Vec<String>) -> Option<Box<RawValue>> {
    let json = value.get();
    let cleaned = if let Ok(members) = Object::parse(json) {
        to_raw_value(&without_credentials(members, found))
    } else if json.starts_with('[') {
        let Ok(list) = map_elements::<Infallible>(value, |_, element| {
            let may_be_secret = element.get().starts_with(['{', '"']);
            let cleaned = may_be_secret.then(|| cleaned(element, found)).flatten();
            Ok(cleaned.as_deref().unwrap_or(element).get().to_owned())
        });
        RawValue::from_string(list)
    } else {
        // An address can have a key in its user, its path or its query.
        let text: String = serde_json::from_str(json).ok()?;
        let url = Url::parse(&text).ok().filter(Url::has_host)?;
        let origin = url.origin().ascii_serialization();
        found.extend((text.trim_end_matches('/') != origin).then_some(text));
        to_raw_value(&origin)
    };
    cleaned.ok()
}

fn add_texts(value: &RawValue, found: &mut Vec<String>) {
    if found.len() >= MAX_CREDENTIALS {
        return;
    }
    if let Ok(text) = serde_json::from_str::<String>(value.get()) {
        // What follows a scheme such as `Bearer` is a secret by itself.
        found.extend(text.split_once(' ').map(|(_, rest)| rest.to_owned()));
        found.push(text);
    } else if let Ok(members) = Object::parse(value.get()) {
        members.values().for_each(|it| add_texts(it, found));
    } else {
        for_each_element(value, |it| add_texts(it, found));
    }
}
