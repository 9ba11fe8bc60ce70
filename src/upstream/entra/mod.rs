//! Microsoft Entra ID tokens for Azure OpenAI.

mod cache;
mod causes;
mod sign_in;
mod transport;

pub(super) use self::{cache::TokenCache, sign_in::sign_in};
