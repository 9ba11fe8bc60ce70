//! A run: its state, its updates, its tokens, and the rules that move it.
//!
//! Nothing here does I/O or reads a clock. The [`Machine`] takes what happened and the time, and
//! says what to store and what to do next.

mod appender;
mod encoded;
mod entry;
mod failure;
mod id;
mod machine;
mod output;
mod record;
mod request;
mod token;
mod transcript;

#[cfg(test)]
mod tests;

pub use self::{
    encoded::{EncodedEntries, EncodedEntry},
    entry::{BlobId, Entry},
    failure::{Failure, Reason},
    id::{InvalidId, RunId},
    machine::{Changes, Input, Machine, Rules, Step},
    output::Output,
    record::{Generation, Outcome, Record, Settlement, State},
    request::{Request, Settings},
    token::{InvalidToken, Token},
};
