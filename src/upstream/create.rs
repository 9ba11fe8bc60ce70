//! The body of a create, which asks for durability and gives up what the upstream refuses.

use bytes::Bytes;
use serde_json::Value;

use super::Refusal;
use crate::{
    responses::{Options, OptionsError},
    run::Settings,
};

const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

/// A create, less its input.
pub struct Create {
    model: String,
    instructions: String,
    options: Options,
    /// The discounted completion windows need background mode, and cannot be streamed.
    deferred: bool,
    background: bool,
    store: bool,
    encrypted_reasoning: bool,
}

impl Create {
    /// The create for a run. One that is `in_session`, or may end up in one, asks for reasoning in
    /// a form that outlasts the upstream's copy.
    pub fn new(settings: Settings, in_session: bool) -> Result<Self, OptionsError> {
        let options = Options::parse(&settings.options_json)?;
        let deferred = field(&options, "background_options")["completion_window"]
            .as_str()
            .is_some_and(|window| window != "soonest");
        Ok(Self {
            model: settings.model,
            instructions: settings.instructions,
            deferred,
            background: settings.background || deferred,
            store: options.get("store").is_none(),
            encrypted_reasoning: in_session || options.get("tools").is_some(),
            options,
        })
    }

    /// Whether it asks for background mode.
    pub fn is_background(&self) -> bool {
        self.background
    }

    /// Stops asking for the thing that `refusal` names, if Continuo only added it of its own accord.
    pub fn concede(&mut self, refusal: &Refusal) -> bool {
        if !refusal.blames_request() {
            return false;
        }
        let error = &refusal.error;
        let names_include = error.param.starts_with("include")
            || ["include", "encrypted", "encrypted_content"]
                .iter()
                .any(|word| error.names(word));
        let wish = if self.background && !self.deferred && error.names("background") {
            &mut self.background
        } else if self.store && error.names("store") {
            &mut self.store
        } else if self.encrypted_reasoning && names_include {
            &mut self.encrypted_reasoning
        } else if self.background
            && !self.deferred
            && (error.names("store") || error.mentions("background"))
        {
            // Some servers refuse background mode without `store`, or together with `stream`.
            &mut self.background
        } else {
            return false;
        };
        *wish = false;
        true
    }

    /// The JSON to send, around input items that are JSON already.
    pub fn body<'a>(&self, input: impl Iterator<Item = &'a str>) -> Bytes {
        let mut own = serde_json::Map::new();
        for (name, text) in [("model", &self.model), ("instructions", &self.instructions)] {
            if !text.is_empty() {
                own.insert(name.into(), text.as_str().into());
            }
        }
        for (name, wanted) in [
            ("background", self.background),
            ("store", self.store),
            ("stream", !self.deferred),
        ] {
            if wanted {
                own.insert(name.into(), true.into());
            }
        }
        if let Some(include) = self.include() {
            own.insert("include".into(), include.into());
        }

        let mut body = String::from("{");
        for (name, value) in &own {
            body.extend([&format!("\"{name}\":{value}"), ","]);
        }
        for (name, value) in self
            .options
            .iter()
            .filter(|(name, _)| !own.contains_key(*name))
        {
            body.extend([&Value::from(name).to_string(), ":", value.get(), ","]);
        }
        body.push_str("\"input\":[");
        for (index, item) in input.enumerate() {
            body.extend([if index == 0 { "" } else { "," }, item]);
        }
        body.push_str("]}");
        body.into()
    }

    /// The caller's `include` with Continuo's addition, if there is one to make.
    fn include(&self) -> Option<Vec<Value>> {
        let mut include = match field(&self.options, "include") {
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

fn field(options: &Options, name: &str) -> Value {
    let json = options.get(name).map_or("null", |raw| raw.get());
    serde_json::from_str(json).unwrap_or_default()
}
