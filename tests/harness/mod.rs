//! What the tests of the real binary share.
//!
//! They run on sled. With `CONTINUO_TEST_POSTGRES` set to a server's URL, they run on that instead.

// Each test program uses its own part of this.
#![allow(dead_code, unused_imports)]

mod calls;
pub mod conversation;
mod database_proxy;
pub mod http;
mod service;
mod storage;
mod tls_front;

pub use self::{
    calls::{Rpc, Transport, Updates, eventually, in_time, reason, text_of},
    database_proxy::DatabaseProxy,
    service::{Service, Setup},
    storage::Storage,
    tls_front::TlsFront,
};

/// Without these variables, the LiteLLM proxy calls its makers.
pub const LITELLM_OFFLINE: [(&str, &str); 8] = [
    ("LITELLM_TELEMETRY_DISABLED", "true"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "true"),
    ("LITELLM_LOCAL_AUTOROUTER_PRESETS", "true"),
    ("LITELLM_LOCAL_BLOG_POSTS", "true"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "true"),
    ("LITELLM_LOCAL_POLICY_TEMPLATES", "true"),
    ("HF_HUB_OFFLINE", "1"),
    ("LITELLM_MODE", "PRODUCTION"),
];
