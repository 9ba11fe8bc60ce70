//! Conversations whose history the service keeps and sends whole.
//!
//! Chaining by `previous_response_id` is refused by some servers and lags on others; resending
//! works everywhere. The stored history never changes. Where an upstream refuses something in it,
//! the [`RepairSearch`] finds the least that has to be edited on the way there.

mod blame;
mod chain;
mod edit;
mod history;
mod input;
mod plain_text;
mod repair;
mod search;
mod state;

#[cfg(test)]
mod tests;

pub use self::{
    chain::Chain,
    history::{Conversation, Replay},
    input::{AnswerError, Given, Turn},
    repair::{Edit, Repair},
    search::RepairSearch,
    state::{HistoryId, ItemId, Session, TurnOutput},
};
