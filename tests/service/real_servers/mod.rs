//! The service in front of real programs, which these tests start on loopback.
//!
//! They need `llama-server`, `ollama` and `litellm` on the path, and the GGUF file of
//! SmolLM2-135M-Instruct in `CONTINUO_TEST_MODEL`. `.ci/install` gets them all.

mod chat_provider;
mod checks;
mod continuation;
mod litellm;
mod llama_server;
mod ollama;
mod program;
