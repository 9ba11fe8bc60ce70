//! The error object, wherever it appears: in an HTTP body, an event or a failed response.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{object, short, shortened},
    object::Object,
    secrets::Secrets,
};

/// Where gateways and Azure keep the code of an error that they have wrapped.
const INNER_CODES: [(&str, &str); 3] = [
    ("provider_specific_fields", "code"),
    ("innererror", "code"),
    ("metadata", "error_type"),
];
/// How many characters of a message are searched for a phrase. Further on, it may quote the request.
const OPENING: usize = 400;

/// An upstream's account of what went wrong. Absent fields are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ApiError {
    /// The broad class, such as `invalid_request_error`.
    #[serde(rename = "type", deserialize_with = "short")]
    pub kind: String,
    /// The specific cause, such as `rate_limit_exceeded`.
    #[serde(deserialize_with = "short")]
    pub code: String,
    /// The request field at fault.
    #[serde(deserialize_with = "short")]
    pub param: String,
    /// Prose, which may quote the request.
    #[serde(deserialize_with = "short")]
    pub message: String,
    /// Further codes and types that the upstream gave the same error.
    #[serde(skip)]
    pub aliases: Vec<String>,
    /// The upstream's id for the HTTP request.
    #[serde(skip)]
    pub request_id: String,
}

impl ApiError {
    /// Reads the value of an `error` member: an object, or on some servers a bare message.
    pub fn from_member(member: &RawValue) -> Option<Self> {
        let error = Self::from_object(member.get()).or_else(|| {
            short(member).ok().map(|message| Self {
                message,
                ..Self::default()
            })
        });
        error.filter(|error| *error != Self::default())
    }

    /// Reads an HTTP error body or an `error` event, nested or flat. A proxy's HTML reads as empty.
    pub fn from_body(body: &str) -> Self {
        let members = Object::parse(body).unwrap_or_default();
        let nested = members.get("error").or_else(|| members.get("detail"));
        (nested.and_then(Self::from_member))
            .or_else(|| Self::from_validation(nested?))
            .or_else(|| Self::from_object(body))
            .unwrap_or_default()
    }

    /// Reads the first of the complaints that FastAPI lists.
    fn from_validation(list: &RawValue) -> Option<Self> {
        let list: Vec<Object> = serde_json::from_str(list.get()).ok()?;
        let first = list.first()?;
        let place: Vec<&RawValue> = serde_json::from_str(first.get("loc")?.get()).ok()?;
        let steps = place.iter().map(|step| step.get().trim_matches('"'));
        let param = Vec::from_iter(steps.skip_while(|step| *step == "body")).join(".");
        Some(Self {
            param: shortened(&param).to_owned(),
            message: shortened(&first.text("msg")).to_owned(),
            ..Self::default()
        })
    }

    fn from_object(json: &str) -> Option<Self> {
        let (mut error, members): (Self, _) = (object(json).ok()?, Object::parse(json).ok()?);
        let inner_codes = INNER_CODES.iter().filter_map(|(outer, name)| {
            let inner = Object::parse(members.get(outer)?.get()).ok()?;
            Some(shortened(&inner.text(name)).to_owned()).filter(|code| !code.is_empty())
        });
        error.aliases = inner_codes.collect();
        for field in [&mut error.kind, &mut error.code, &mut error.param] {
            // Python's null, as some gateways write it.
            if field == "None" {
                field.clear();
            }
        }
        // OpenRouter quotes its provider's whole answer. The quote is not searched for another.
        let metadata = members
            .get("metadata")
            .and_then(|it| Object::parse(it.get()).ok());
        let raw = metadata
            .map(|it| it.text("raw").into_owned())
            .unwrap_or_default();
        let quoted = Object::parse(&raw)
            .ok()
            .and_then(|it| object::<Self>(it.get("error")?.get()).ok());
        if let Some(mut quoted) = quoted {
            quoted.merge(&error);
            error = quoted;
        }
        // A gateway puts its HTTP status where the provider's code was.
        if let Some(inner) = error.aliases.iter().find(|code| !code.is_empty())
            && error.code.bytes().all(|byte| byte.is_ascii_digit())
        {
            error.code.clone_from(inner);
        }
        Some(error)
    }

    /// Adds what `other` says of the same failure. Servers split that between two events.
    pub fn merge(&mut self, other: &Self) {
        for (own, given) in [
            (&mut self.kind, &other.kind),
            (&mut self.code, &other.code),
            (&mut self.param, &other.param),
            (&mut self.message, &other.message),
        ] {
            if own.is_empty() {
                own.clone_from(given);
            }
        }
        self.aliases.extend(other.codes().map(str::to_owned));
    }

    /// Replaces each of `secrets`, which some servers quote back.
    pub fn redact(&mut self, secrets: &Secrets) {
        let fields = [
            &mut self.kind,
            &mut self.code,
            &mut self.param,
            &mut self.message,
        ];
        for field in fields.into_iter().chain(&mut self.aliases) {
            secrets.redact_text(field);
        }
    }

    /// Its code, its type and their aliases. Servers disagree on which holds what.
    pub fn codes(&self) -> impl Iterator<Item = &str> {
        let codes = [&self.code, &self.kind].into_iter().chain(&self.aliases);
        codes.map(String::as_str)
    }

    /// Whether one of its [`codes`](Self::codes) is among `names`.
    pub fn is_any(&self, names: &[&str]) -> bool {
        self.codes().any(|code| names.contains(&code))
    }

    /// Whether the message, in lower case, has one of `phrases` near its beginning.
    pub fn says(&self, phrases: &[&str]) -> bool {
        let opening: String = self.message.chars().take(OPENING).collect();
        let opening = opening.to_lowercase();
        phrases.iter().any(|phrase| opening.contains(phrase))
    }

    /// Whether the error blames the request field `field`.
    pub fn names(&self, field: &str) -> bool {
        if self.param.is_empty() {
            self.mentions(field)
        } else {
            self.param == field
        }
    }

    /// Whether `word` stands alone in the message, in any case.
    pub fn mentions(&self, word: &str) -> bool {
        self.words().any(|it| it.eq_ignore_ascii_case(word))
    }

    /// The number that follows `word` in the message, as in "Limit 30,000".
    pub fn number_after(&self, word: &str) -> Option<u64> {
        let words = self.message.split_whitespace();
        let mut pairs = words.clone().zip(words.skip(1));
        pairs.find_map(|(before, number)| {
            let number = number
                .replace(',', "")
                .trim_matches(['.', '~'])
                .parse()
                .ok();
            number.filter(|_| before.trim_end_matches(':').eq_ignore_ascii_case(word))
        })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        (self.message).split(|c: char| !c.is_alphanumeric() && c != '_')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_gives_its_message() {
        for body in [
            r#"{"error":{"message":"no","type":null,"code":400}}"#,
            r#"{"type":"error","code":null,"message":"no"}"#,
            r#"{"error":"no"}"#,
            r#"{"error":null,"message":"no"}"#,
            r#"{"detail":"no"}"#,
            r#"{"detail":[{"loc":["body","input",7],"msg":"no"}]}"#,
        ] {
            assert_eq!(ApiError::from_body(body).message, "no", "{body}");
        }
        assert_eq!(ApiError::from_body("<html>"), ApiError::default());
    }

    #[test]
    fn a_param_outranks_the_message() {
        let names_store = |body| ApiError::from_body(body).names("store");
        assert!(names_store(r#"{"param":"store"}"#));
        assert!(names_store(r#"{"message":"Store must be false"}"#));
        assert!(!names_store(r#"{"message":"bad vector_store_ids"}"#));
        assert!(!names_store(r#"{"param":"tools","message":"no store"}"#));
    }
}
