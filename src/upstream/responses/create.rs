//! The body of a create, which asks for durability unless the upstream has refused that.

use bytes::Bytes;
use serde_json::Value;

use crate::{
    config::Conduct,
    responses::{ApiError, Options},
    run::Feature,
    upstream::interface::Prompt,
};

pub const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

/// What one create adds to its prompt.
#[derive(Clone, Copy)]
pub struct Form {
    pub background: bool,
    /// The discounted completion windows need background mode, and cannot be streamed.
    deferred: bool,
    /// Nothing leaves it to the options, or to the upstream.
    store: Option<bool>,
    encrypted_reasoning: bool,
}

impl Form {
    pub fn of(prompt: &Prompt, conduct: Conduct) -> Self {
        let options = &prompt.options;
        let allows = |feature| !prompt.refused_features.contains(&feature);
        let deferred = field(options, "background_options")["completion_window"]
            .as_str()
            .is_some_and(|window| window != "soonest");
        // A run with tools gets a session if it needs input.
        let may_join_history = prompt.in_session || options.get("tools").is_some();
        Self {
            deferred,
            background: conduct.background
                && (deferred || (prompt.settings.background && allows(Feature::Background))),
            store: match conduct.store {
                true => (options.get("store").is_none() && allows(Feature::Store)).then_some(true),
                false => Some(false),
            },
            encrypted_reasoning: may_join_history && allows(Feature::EncryptedReasoning),
        }
    }

    /// The addition that `error` blames, if it blames one.
    pub fn blamed_by(self, error: &ApiError) -> Option<Feature> {
        let can_drop_background = self.background && !self.deferred;
        let names_include = error.param.starts_with("include")
            || ["include", "encrypted", "encrypted_content"]
                .iter()
                .any(|word| error.names(word));
        if blames_items(error) {
            None
        } else if can_drop_background && error.names("background") {
            Some(Feature::Background)
        } else if self.store == Some(true) && error.names("store") {
            Some(Feature::Store)
        } else if self.encrypted_reasoning && names_include {
            Some(Feature::EncryptedReasoning)
        } else if can_drop_background && (error.names("store") || error.mentions("background")) {
            // Some servers refuse background mode without `store`, or together with `stream`.
            Some(Feature::Background)
        } else {
            None
        }
    }

    /// The JSON to send, around options and items that are JSON already.
    pub fn body(self, prompt: &Prompt) -> Bytes {
        let Prompt {
            settings,
            options,
            items,
            ..
        } = prompt;
        let mut own = serde_json::Map::new();
        for (name, text) in [
            ("model", &settings.model),
            ("instructions", &settings.instructions),
        ] {
            if !text.is_empty() {
                own.insert(name.into(), text.as_str().into());
            }
        }
        for (name, value) in [
            ("background", self.background.then_some(true)),
            ("store", self.store),
            ("stream", (!self.deferred).then_some(true)),
        ] {
            own.extend(value.map(|value| (name.into(), value.into())));
        }
        if let Some(include) = self.include(options) {
            own.insert("include".into(), include.into());
        }

        let mut body = String::from("{");
        for (name, value) in &own {
            body.extend([&format!("\"{name}\":{value}"), ","]);
        }
        for (name, value) in options.iter().filter(|(name, _)| !own.contains_key(*name)) {
            body.extend([&Value::from(name).to_string(), ":", value.get(), ","]);
        }
        body.push_str("\"input\":[");
        for (index, item) in items.iter().enumerate() {
            body.extend([if index == 0 { "" } else { "," }, item]);
        }
        body.push_str("]}");
        body.into()
    }

    /// The caller's `include` with Continuo's addition, if there is one to make.
    fn include(self, options: &Options) -> Option<Vec<Value>> {
        let mut include = match field(options, "include") {
            Value::Array(include) => include,
            Value::Null => Vec::new(),
            _ => return None,
        };
        let addition = Value::from(ENCRYPTED_REASONING);
        (self.encrypted_reasoning && !include.contains(&addition)).then(|| {
            include.push(addition);
            include
        })
    }
}

/// Such an error can well mention `store` or encryption, and a gateway may have dropped its `param`.
fn blames_items(error: &ApiError) -> bool {
    let words = ["item", "items", "verified", "decrypted"];
    error.param.starts_with("input")
        || error.is_any(&["invalid_encrypted_content"])
        || (error.param.is_empty() && words.iter().any(|word| error.mentions(word)))
}

fn field(options: &Options, name: &str) -> Value {
    let json = options.get(name).map_or("null", |raw| raw.get());
    serde_json::from_str(json).unwrap_or_default()
}
