//! Conversations whose history the service keeps and sends whole.
//!
//! A history is a [`Chain`] of [`Turn`]s. A [`Session`] names the last turn of one, and a run can
//! also go on from any other run's turn, so histories branch without being copied.
//!
//! An upstream's own `previous_response_id` is refused by some servers and lags on others; resending
//! works everywhere. Where an upstream refuses something in a history, the [`RepairSearch`] finds the
//! least that has to be edited on the way there.

mod asking;
mod blame;
mod chain;
mod cursor;
mod edit;
mod history;
mod input;
mod item_id;
mod plain_text;
mod repair;
mod search;
mod state;
mod summary;
mod turn;
mod upstream_chain;

#[cfg(test)]
mod tests;

pub use self::{
    asking::Asking,
    chain::{Chain, Span},
    cursor::SessionCursor,
    history::{Conversation, Replay},
    input::{AnswerError, Given, TurnInput},
    item_id::{ItemId, Place},
    repair::{Edit, Repair},
    search::RepairSearch,
    state::{HistoryBlobId, HistoryId, Session},
    summary::Summary,
    turn::{NewTurn, Turn, TurnId, TurnOutput},
    upstream_chain::UpstreamChain,
};
