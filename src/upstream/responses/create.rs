//! The body of a create, which asks for durability unless the upstream has refused that.

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::{
    config::Conduct,
    responses::{ApiError, Object, Options, for_each_element},
    run::Feature,
    upstream::{body::BodyWriter, interface::Prompt},
};

pub const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

/// What one create adds to its prompt.
#[derive(Clone, Copy)]
pub struct Additions {
    pub background: bool,
    /// The discounted completion windows need background mode, and cannot be streamed.
    deferred: bool,
    /// Nothing leaves it to the options, or to the upstream.
    store: Option<bool>,
    encrypted_reasoning: bool,
}

impl Additions {
    pub fn of(prompt: &Prompt, conduct: Conduct) -> Self {
        let options = &prompt.options;
        let deferred = (options.get("background_options"))
            .and_then(|it| Object::parse(it.get()).ok())
            .is_some_and(|it| !matches!(&*it.text("completion_window"), "" | "soonest"));
        // A run with tools gets a session if it needs input.
        let may_join_history = prompt.in_session || options.get("tools").is_some();
        Self {
            deferred,
            background: conduct.background
                && (deferred || (prompt.settings.background && prompt.allows(Feature::Background))),
            store: match conduct.store {
                true => (options.get("store").is_none() && prompt.allows(Feature::Store))
                    .then_some(true),
                false => Some(false),
            },
            encrypted_reasoning: may_join_history && prompt.allows(Feature::EncryptedReasoning),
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

    /// The JSON to send.
    pub fn body(self, prompt: Prompt) -> Vec<Bytes> {
        let (settings, options) = (&prompt.settings, &prompt.options);
        let mut body = BodyWriter::with_capacity(options.size() + settings.instructions.len());
        for (name, text) in [
            ("model", &settings.model),
            ("instructions", &settings.instructions),
        ] {
            if !text.is_empty() {
                body.set(name, text);
            }
        }
        for (name, value) in [
            ("background", self.background.then_some(true)),
            ("store", self.store),
            ("stream", (!self.deferred).then_some(true)),
        ] {
            value.inspect(|value| body.set(name, value));
        }
        let include = self.include(options);
        include.as_ref().inspect(|it| body.set_json("include", it));
        for (name, value) in options.iter() {
            match name {
                "store" if self.store.is_some() => {}
                "include" if include.is_some() => {}
                _ => body.set_json(name, value.get()),
            }
        }
        body.ending_in("input", prompt.items)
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
