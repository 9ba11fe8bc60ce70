//! Keeping credentials and an agent's instructions out of an upstream's errors, which may quote them.
//!
//! The model's own text is left alone: it was never shown them, and a key can be an ordinary word.

use serde_json::Value;

use super::{item::Item, json::MAX_SHORT, object::Object};

/// A shorter value is no secret, and would blot out ordinary words.
const MIN_SECRET: usize = 8;
/// An error keeps so little of its message that it can quote only the start of a long text.
const MAX_STRETCHES: usize = 1_000;
const REDACTED: &str = "[redacted]";

/// What an error may not quote.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl<'a> FromIterator<&'a str> for Secrets {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        let secrets = values.into_iter().filter(|it| it.len() >= MIN_SECRET);
        Self(secrets.map(str::to_owned).collect())
    }
}

impl Secrets {
    /// The stretches of `text` that read the same however a quote of it is escaped.
    pub fn within(text: &str) -> Self {
        let is_plain = |c: char| c.is_alphanumeric() || " ,:;-_()".contains(c);
        let stretches = text.split(|c| !is_plain(c)).map(str::trim);
        stretches.take(MAX_STRETCHES).collect()
    }

    /// These and `others`.
    #[must_use]
    pub fn and(mut self, others: &Self) -> Self {
        self.0.extend_from_slice(&others.0);
        self
    }

    pub(super) fn redact_text(&self, text: &mut String) {
        for secret in &self.0 {
            // A long message is shortened first, which can leave the start of a secret at its end.
            let is_shortened = text.len() + char::MAX.len_utf8() > MAX_SHORT;
            let mut starts = (1..secret.len()).rev().filter_map(|end| secret.get(..end));
            if is_shortened && let Some(start) = starts.find(|start| text.ends_with(start)) {
                text.truncate(text.len() - start.len());
            }
            *text = text.replace(secret, REDACTED);
        }
    }

    /// The JSON without them, if it had any, however they were escaped.
    pub(super) fn redacted_json(&self, json: &str) -> Option<Value> {
        let mut value = serde_json::from_str(json).ok()?;
        self.redact_value(&mut value).then_some(value)
    }

    /// Redacts the members in which an event or an item reports a failure. Returns whether any had to be.
    pub(super) fn redact_failure(&self, members: &mut Object) -> bool {
        let mut has_changed = false;
        for name in ["error", "message"] {
            if let Some(value) = (members.get(name)).and_then(|it| self.redacted_json(it.get())) {
                members.set(name, value);
                has_changed = true;
            }
        }
        has_changed
    }

    pub(super) fn redact_item(&self, item: &mut Item) {
        let mut members = item.members();
        if item.status == "failed"
            && let Some(redacted) = self.redacted_json(&item.json)
        {
            item.json = redacted.to_string();
        } else if self.redact_failure(&mut members) {
            item.json = members.to_json();
        }
    }

    fn redact_value(&self, value: &mut Value) -> bool {
        let redact_each = |found, value: &mut Value| self.redact_value(value) || found;
        match value {
            Value::String(text) if self.0.iter().any(|secret| text.contains(secret)) => {
                self.redact_text(text);
                true
            }
            Value::Array(values) => values.iter_mut().fold(false, redact_each),
            Value::Object(members) => members.values_mut().fold(false, redact_each),
            _ => false,
        }
    }
}
