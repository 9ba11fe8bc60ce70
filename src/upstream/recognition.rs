//! Whether a server is llama-server, as far as it has shown.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, SERVER};

use super::endpoint::HttpEndpoint;

/// What a llama-server says of itself. A restart can change it.
#[derive(Clone, Copy)]
pub struct Props {
    /// How many generations it runs at once.
    pub slots: Option<usize>,
    /// How many tokens each has room for.
    pub context_size: Option<u64>,
}

/// Whether a server is llama-server. Clones are the same.
#[derive(Clone)]
pub struct Recognition(Arc<Mutex<Kind>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    NotAsked,
    /// It has failed to say, so no create waits for it to be asked again.
    Unclear,
    LlamaServer,
    Other,
}

impl Recognition {
    pub fn of(endpoint: &HttpEndpoint) -> Self {
        let kind = match endpoint.is_azure() || endpoint.is_openai() {
            true => Kind::Other,
            false => Kind::NotAsked,
        };
        Self(Arc::new(kind.into()))
    }

    /// The program behind an address can change.
    pub fn note_answer(&self, headers: &HeaderMap) {
        if has_answered(headers) {
            *self.0.lock() = Kind::LlamaServer;
        }
    }

    pub fn kind(&self) -> Kind {
        *self.0.lock()
    }

    pub fn update(&self, learn: impl FnOnce(Kind) -> Kind) {
        let mut kind = self.0.lock();
        *kind = learn(*kind);
    }
}

/// Whether an answer with these headers came straight from llama-server.
pub fn has_answered(headers: &HeaderMap) -> bool {
    headers.get(SERVER).is_some_and(|name| name == "llama.cpp")
}
