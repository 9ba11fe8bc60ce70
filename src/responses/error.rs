//! The error object, wherever it appears: in an HTTP body, an event or a failed response.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{object, short};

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
}

impl ApiError {
    /// Reads the value of an `error` member: an object, or on some servers a bare message.
    pub(super) fn from_member(member: &RawValue) -> Option<Self> {
        let error = object(member.get()).or_else(|_| {
            short(member).map(|message| Self {
                message,
                ..Self::default()
            })
        });
        error.ok().filter(|error| *error != Self::default())
    }

    /// Reads an HTTP error body or an `error` event, nested or flat. A proxy's HTML reads as empty.
    pub fn from_body(body: &str) -> Self {
        #[derive(Deserialize)]
        struct Nested<'a> {
            #[serde(borrow)]
            error: &'a RawValue,
        }
        object::<Nested>(body)
            .ok()
            .and_then(|nested| Self::from_member(nested.error))
            .or_else(|| object(body).ok())
            .unwrap_or_default()
    }

    /// Replaces each of `secrets`, which some servers quote back.
    pub fn redact(&mut self, secrets: &[String]) {
        for field in [
            &mut self.kind,
            &mut self.code,
            &mut self.param,
            &mut self.message,
        ] {
            redact(field, secrets);
        }
    }

    /// Whether the code or the type is one of `names`. Servers disagree on which holds what.
    pub fn is_any(&self, names: &[&str]) -> bool {
        names.contains(&self.code.as_str()) || names.contains(&self.kind.as_str())
    }

    /// Whether the account is out of money, which no retry mends.
    pub fn is_billing(&self) -> bool {
        self.is_any(&[
            "insufficient_quota",
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
        ])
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
        self.message
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|candidate| candidate.eq_ignore_ascii_case(word))
    }
}

pub(super) fn redact(text: &mut String, secrets: &[String]) {
    for secret in secrets {
        *text = text.replace(secret, "[redacted]");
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
