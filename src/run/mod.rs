//! The decisions about a run: its state, its journal, its recovery and its session.
//!
//! Nothing here does I/O, reads a clock or draws a random number. The [`Machine`] takes what
//! happened and the time, and says what to store and what to do next.

mod admission;
mod asked;
mod backoff;
mod call_error;
mod classify;
mod continuation;
mod create_retry;
mod damaged;
mod ending;
mod failure;
mod fallback;
mod filter;
mod id;
mod input;
pub mod journal;
mod machine;
mod notice;
mod record;
mod recovery;
mod request;
pub mod session;
pub mod timeline;
mod token;
mod tools;
mod totals;

#[cfg(test)]
mod tests;

pub use self::{
    admission::{Admission, Admitted, Limits, Load},
    asked::Asked,
    backoff::Jitter,
    call_error::{CallError, CallErrorKind, Feature},
    continuation::{Continuable, Continuations, Terms},
    create_retry::{CreateRetry, Retry},
    damaged::Damaged,
    ending::turn_output,
    failure::{Failure, Reason},
    fallback::{Route, Routing},
    filter::Filter,
    id::{InvalidId, RunId},
    input::{Input, Keep, Note},
    machine::{Changes, Machine, Rules, Step},
    notice::Notice,
    record::{Generation, Outcome, QueuePlace, Record, RunState, Settlement, State},
    recovery::{Attachment, Observation, Patience, Recovery},
    request::{InputBlobId, Request, Settings, SettingsBlobId},
    token::{InvalidToken, Token},
    tools::{
        ORIGIN_MEMBER, Offer, Rounds, ToolCall, ToolResult, function_name, hide_function_call,
        is_own,
    },
    totals::{Bucket, Counts, Measure, Total},
};
