//! Conversations whose history the service keeps and sends whole.
//!
//! Chaining by `previous_response_id` is refused by some servers and lags on others; resending
//! works everywhere.

mod chain;
mod history;
mod input;
mod state;

pub use self::{
    chain::Chain,
    history::{Fidelity, replay},
    input::{AnswerError, Given, Turn},
    state::{HistoryId, ItemId, Session},
};
