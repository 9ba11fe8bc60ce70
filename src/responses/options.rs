//! Responses request fields that Continuo passes on without interpreting them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::{Value, error::Category, value::RawValue};

use super::{json::for_each_element, object::Object, tool_list};

/// The fields that Continuo sets, each with what to do instead.
const OWNED: [(&str, &str); 5] = [
    ("input", "use the request's `input`"),
    ("model", "use the request's or the agent's `model`"),
    (
        "instructions",
        "use the request's or the agent's `instructions`",
    ),
    ("stream", "every run can be both streamed and polled"),
    ("background", "use an agent's `background` setting"),
];

/// A JSON object of further Responses request fields.
///
/// Each value stays as it was written, because the order of keys in a JSON schema steers the model.
/// Clones share the values, which stay boxed so that parsing copies them only once.
#[derive(Clone, Default)]
pub struct Options(BTreeMap<String, Arc<Box<RawValue>>>);

/// Why text is not valid [`Options`]. No value is quoted, since tools can hold credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionsError {
    /// The text is not JSON.
    #[error("not valid JSON: {0}")]
    Malformed(String),
    /// The text is some other JSON value.
    #[error("must be a JSON object")]
    NotAnObject,
    /// The object sets a field that Continuo owns.
    #[error("`{field}` cannot be set in options: {instead}")]
    Owned {
        /// The field.
        field: &'static str,
        /// What to do instead.
        instead: &'static str,
    },
}

impl Options {
    /// Parses a JSON object. Blank text is an empty one.
    pub fn parse(json: &str) -> Result<Self, OptionsError> {
        let json = json.trim_start_matches('\u{feff}');
        if json.trim().is_empty() {
            return Ok(Self::default());
        }
        let fields: BTreeMap<_, Box<RawValue>> =
            serde_json::from_str(json).map_err(|error| match error.classify() {
                // Of serde_json's messages, only these quote the input.
                Category::Data => OptionsError::NotAnObject,
                _ => OptionsError::Malformed(error.to_string()),
            })?;
        let options = Self(
            fields
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
        );
        match OWNED.iter().find(|(field, _)| options.get(field).is_some()) {
            Some(&(field, instead)) => Err(OptionsError::Owned { field, instead }),
            None => Ok(options),
        }
    }

    /// Replaces fields with those of `other`, where a null removes the field. No null remains.
    #[must_use]
    pub fn overridden_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self.0.retain(|_, value| value.get() != "null");
        self
    }

    /// Adds a list of tools. Each takes the place of one that has its type and name.
    #[must_use]
    pub fn with_tools(mut self, extra: &RawValue) -> Self {
        let joined = (self.get("tools").filter(|_| extra.get().starts_with('[')))
            .and_then(|own| RawValue::from_string(tool_list::joined(own, extra)).ok());
        (self.0).insert(
            "tools".into(),
            joined.unwrap_or_else(|| extra.to_owned()).into(),
        );
        self
    }

    /// Lets the model answer without calling a tool, where these options had it call one.
    pub fn relax_tool_choice(&mut self) {
        let is_forcing = self
            .get("tool_choice")
            .is_some_and(|it| it.get() != r#""none""#);
        let Some(choice) = is_forcing.then(|| self.0.remove("tool_choice")).flatten() else {
            return;
        };
        // A list of allowed tools still holds.
        if let Ok(choice) = Object::parse(choice.get())
            && choice.text("type") == "allowed_tools"
            && let Ok(relaxed) = RawValue::from_string(choice.with("mode", "auto").to_json())
        {
            self.0.insert("tool_choice".into(), relaxed.into());
        }
    }

    /// How many tools they list.
    pub fn tool_count(&self) -> usize {
        let mut count = 0;
        self.get("tools")
            .inspect(|list| for_each_element(list, |_| count += 1));
        count
    }

    /// About the bytes of their JSON.
    pub fn size(&self) -> usize {
        (self
            .iter()
            .map(|(name, value)| name.len() + value.get().len() + 4))
        .sum()
    }

    /// Replaces or removes the list of tools.
    #[must_use]
    pub fn with_only_tools(mut self, tools: Option<&RawValue>) -> Self {
        self.0.remove("tools");
        self.0
            .extend(tools.map(|it| ("tools".into(), it.to_owned().into())));
        self
    }

    /// Like [`overridden_by`](Self::overridden_by), except that the tools of `other` are added.
    #[must_use]
    pub fn extended_by(self, mut other: Self) -> Self {
        match other.0.remove("tools") {
            Some(extra) => self.with_tools(&extra),
            None => self,
        }
        .overridden_by(other)
    }

    /// Sets a field to a number.
    pub fn set(&mut self, key: &str, number: u64) {
        let value = serde_json::value::to_raw_value(&number).unwrap_or_default();
        self.0.insert(key.into(), value.into());
    }

    /// One field's JSON.
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.get(key).map(|value| &***value)
    }

    /// Whether they ask the upstream to keep the response.
    pub fn asks_to_store(&self) -> bool {
        // Some servers match field names in any case.
        let mut fields = self
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case("store"));
        fields.any(|(_, value)| !matches!(value.get(), "false" | "null"))
    }

    /// Whether they say if the upstream is to keep the response, one way or the other.
    pub fn sets_store(&self) -> bool {
        self.asks_to_store() || self.get("store").is_some()
    }

    /// The fields, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(key, value)| (&**key, &***value))
    }

    /// The whole object.
    pub fn to_json(&self) -> String {
        let mut json = String::with_capacity(self.size() + 2);
        for (name, value) in self.iter() {
            let comma = if json.is_empty() { "{" } else { "," };
            json.extend([comma, &Value::from(name).to_string(), ":", value.get()]);
        }
        json.push_str(if json.is_empty() { "{}" } else { "}" });
        json
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(json: &str) -> Options {
        Options::parse(json).unwrap()
    }

    #[test]
    fn values_stay_as_written() {
        let json = r#"{"store":false,"text":{"z":1.10,"a":123456789012345678901234567890}}"#;
        assert_eq!(parse(json).to_json(), json);
        assert_eq!(parse("\u{feff} \r\n").to_json(), "{}");
    }

    #[test]
    fn owned_fields_are_refused_however_they_are_spelled() {
        for (field, _) in OWNED {
            let error = Options::parse(&format!(r#"{{"{field}":null}}"#)).unwrap_err();
            assert!(error.to_string().starts_with(&format!("`{field}`")));
        }
        assert!(Options::parse(r#"{"\u0069nput":1}"#).is_err());
    }

    #[test]
    fn errors_quote_no_value() {
        for json in [r#""hush""#, r#"["hush"]"#, r#"{"a":hush}"#, r#"{"a":"hush"#] {
            let error = Options::parse(json).unwrap_err();
            assert!(!error.to_string().contains("hush"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn overriding_is_key_by_key(
            base in prop::collection::btree_map("[ab\"\\\\é]", any::<Option<u8>>(), 0..5),
            other in prop::collection::btree_map("[ab\"\\\\é]", any::<Option<u8>>(), 0..5),
        ) {
            let options = |fields| parse(&serde_json::to_string_pretty(fields).unwrap());
            let merged = options(&base).overridden_by(options(&other)).to_json();
            let merged: BTreeMap<String, u8> = serde_json::from_str(&merged).unwrap();
            for key in base.keys().chain(other.keys()) {
                let expected = other.get(key).or(base.get(key)).unwrap();
                prop_assert_eq!(merged.get(key), expected.as_ref());
            }
        }
    }
}
