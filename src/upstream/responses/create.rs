//! The body of a create, which asks for durability unless the upstream has refused that.

use std::mem;

use bytes::Bytes;
use serde_json::{Value, value::RawValue};

use crate::{
    config::Conduct,
    responses::{ApiError, Object, Options, for_each_element},
    run::Feature,
    upstream::interface::Prompt,
};

pub const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";
const PIECE: usize = 64 << 10;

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
        let deferred = (options.get("background_options"))
            .and_then(|it| Object::parse(it.get()).ok())
            .is_some_and(|it| !matches!(&*it.text("completion_window"), "" | "soonest"));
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

    /// The JSON to send, around options and items that are JSON already. A large item is a piece
    /// of its own, so that it is not copied.
    pub fn body(self, prompt: Prompt) -> Vec<Bytes> {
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
        let include = self.include(&options);
        let is_own =
            |name: &str| own.contains_key(name) || (name == "include" && include.is_some());

        let (mut pieces, mut body) = (Vec::new(), String::from("{"));
        body.reserve(options.size() + settings.instructions.len() + 1024);
        for (name, value) in &own {
            body.extend([&format!("\"{name}\":{value}"), ","]);
        }
        body.extend(include.iter().flat_map(|list| ["\"include\":", list, ","]));
        for (name, value) in options.iter().filter(|(name, _)| !is_own(name)) {
            body.extend([&Value::from(name).to_string(), ":", value.get(), ","]);
        }
        body.push_str("\"input\":[");
        for (index, item) in items.into_iter().enumerate() {
            body.push_str(if index == 0 { "" } else { "," });
            match body.len() + item.len() < PIECE {
                true => body.push_str(&item),
                false => pieces.extend([mem::take(&mut body), item]),
            }
        }
        pieces.push(body + "]}");
        pieces.into_iter().map(Bytes::from).collect()
    }

    /// The JSON of the caller's `include` with Continuo's addition, if there is one to make.
    fn include(self, options: &Options) -> Option<String> {
        let (own, mut has_it) = (options.get("include"), false);
        own.inspect(|list| {
            for_each_element(list, |name| {
                has_it |= serde_json::from_str::<String>(name.get())
                    .is_ok_and(|it| it == ENCRYPTED_REASONING);
            });
        });
        let names = own
            .map_or("[]", RawValue::get)
            .strip_prefix('[')?
            .strip_suffix(']')?
            .trim();
        let comma = if names.is_empty() { "" } else { "," };
        (self.encrypted_reasoning && !has_it)
            .then(|| format!("[{names}{comma}\"{ENCRYPTED_REASONING}\"]"))
    }
}

/// Such an error can well mention `store` or encryption, and a gateway may have dropped its `param`.
fn blames_items(error: &ApiError) -> bool {
    let words = ["item", "items", "verified", "decrypted"];
    error.param.starts_with("input")
        || error.is_any(&["invalid_encrypted_content"])
        || (error.param.is_empty() && words.iter().any(|word| error.mentions(word)))
}
