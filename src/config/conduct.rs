//! What an operator has said about an upstream: its API, and what it may be asked.

use super::ConfigError;

/// How an upstream is to be treated.
#[derive(Clone, Copy, Debug)]
pub struct Conduct {
    /// What it speaks.
    pub api: Api,
    /// Whether it may be asked for background mode.
    pub background: bool,
    /// Whether it may keep responses.
    pub store: bool,
    /// Whether it passes creates on and retries them, so that any 5xx may come after a bill.
    pub is_gateway: bool,
    /// How it is asked to go on from a cut answer.
    pub continuation: Continuation,
}

/// A wire protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Api {
    #[default]
    Responses,
    ChatCompletions,
}

/// Whether and how a cut answer is continued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Continuation {
    /// Only by a llama-server that says it can.
    #[default]
    Auto,
    /// Never.
    Off,
    /// From an assistant message at the end of the input.
    Prefill,
    /// The same, with the field of this name, as vLLM and SGLang need in Chat Completions.
    ContinueFinalMessage,
    /// The same, with `prefix` on that message, as Mistral and DeepSeek need.
    Prefix,
}

/// Where the settings of one upstream are read from.
pub(super) trait Settings {
    fn switch(&self, key: &str) -> Result<Option<bool>, ConfigError>;

    fn parse<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError>;

    fn error(&self, key: &str, cause: &str) -> ConfigError;
}

impl Conduct {
    pub(super) const KEYS: [&str; 5] = ["api", "background", "store", "gateway", "continuation"];

    pub(super) fn read(settings: &impl Settings) -> Result<Self, ConfigError> {
        let api = settings.parse("api", one_of)?.unwrap_or_default();
        let is_responses = api == Api::Responses;
        let feature = |key| match settings.switch(key)? {
            Some(true) if !is_responses => Err(settings.error(key, "needs the Responses API")),
            set => Ok(set.unwrap_or(is_responses)),
        };
        let continuation = settings.parse("continuation", one_of)?.unwrap_or_default();
        if is_responses
            && let Continuation::ContinueFinalMessage | Continuation::Prefix = continuation
        {
            let cause = "is only for Chat Completions; the Responses API takes `prefill`";
            return Err(settings.error("continuation", cause));
        }
        Ok(Self {
            api,
            background: feature("background")?,
            store: feature("store")?,
            is_gateway: settings.switch("gateway")?.unwrap_or(false),
            continuation,
        })
    }
}

impl Default for Conduct {
    fn default() -> Self {
        Self {
            api: Api::Responses,
            background: true,
            store: true,
            is_gateway: false,
            continuation: Continuation::Auto,
        }
    }
}

fn one_of<T: strum::VariantArray + ToString + Copy>(name: &str) -> Result<T, String> {
    let found = T::VARIANTS.iter().find(|it| it.to_string() == name);
    found.copied().ok_or_else(|| {
        let names = Vec::from_iter(T::VARIANTS.iter().map(T::to_string));
        format!("must be one of {}", names.join(", "))
    })
}
