//! Starting another generation from the stored text, when one is gone.

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Reason};
use crate::responses::Usage;

/// How often one run is continued.
const MAX_CONTINUATIONS: u32 = 20;
/// How often in a row, if it gains no text. The request itself may be what stops the server.
const MAX_WITHOUT_GAIN: u32 = 3;

/// What may follow a generation that is gone, without using up an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Continuable {
    /// Nothing.
    #[default]
    No,
    /// The same create again, if there is no output yet. The server is a local one, and bills nothing.
    BeforeOutput,
    /// A create with the text so far. The operator says that the server goes on from that.
    Declared,
    /// The same, and the server itself has shown that it does.
    Confirmed,
    /// The same, except while there is only reasoning, which its template would close.
    ConfirmedInAnswer,
}

impl Continuable {
    /// Whether the server itself has shown that it goes on.
    pub fn is_confirmed(self) -> bool {
        matches!(self, Self::Confirmed | Self::ConfirmedInAnswer)
    }
}

/// What an upstream says of a create before it is sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Whether it asks for background mode.
    pub background: bool,
    /// What may follow, should its generation be lost.
    pub continuable: Continuable,
    /// The tokens in the text that it continues.
    pub prefix_tokens: u64,
}

/// How often and from where a run has been continued.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Continuations {
    /// What may follow the latest generation.
    pub continuable: Continuable,
    /// For each generation that was lost and followed by another, the tokens that it was given of the answer.
    earlier_prefixes: Vec<u64>,
    /// The same for the latest.
    pub prefix_tokens: u64,
    /// The bytes of text that the run had at the last loss.
    size_at_loss: usize,
    /// How many losses in a row have come with no more text than that.
    pub without_gain: u32,
}

impl Continuations {
    /// How many generations were lost and followed by another.
    pub fn count(&self) -> u32 {
        self.earlier_prefixes.len() as u32
    }

    /// Whether the server takes the text so far.
    pub fn takes_prefix(&self) -> bool {
        self.continuable == Continuable::Declared || self.continuable.is_confirmed()
    }

    /// Whether the latest generation follows a lost one, on a server that continues answers.
    pub fn go_on(&self) -> bool {
        self.count() > 0 && self.continuable != Continuable::No
    }

    /// Whether another generation may follow the latest, once the run has `size` bytes of text.
    pub fn allow_another(&self, has_output: bool, size: usize) -> bool {
        let is_able = match has_output {
            true => self.takes_prefix(),
            false => self.continuable != Continuable::No,
        };
        let has_gained = size > self.size_at_loss;
        is_able
            && self.count() < MAX_CONTINUATIONS
            && (has_gained || self.without_gain < MAX_WITHOUT_GAIN)
    }

    /// Notes that the latest generation is lost, and that another will go on from `size` bytes.
    pub fn note_loss(&mut self, size: usize) {
        self.without_gain = match size > self.size_at_loss {
            true => 0,
            false => self.without_gain + 1,
        };
        self.size_at_loss = size;
        self.earlier_prefixes.push(self.prefix_tokens);
    }

    /// The usage of all generations, from that of the latest. Those that were cut reported none.
    pub fn total(&self, latest: Usage) -> Usage {
        let prompt = latest.input_tokens.checked_sub(self.prefix_tokens);
        let mut total = latest;
        for prefix in &self.earlier_prefixes {
            total += Usage {
                input_tokens: prompt.map_or(0, |it| it.saturating_add(*prefix)),
                ..Usage::default()
            };
        }
        total.output_tokens = total.output_tokens.saturating_add(self.prefix_tokens);
        total
    }
}

impl Failure {
    /// Whether it says that a generation is gone, and not that it could not be made.
    pub(super) fn is_loss(&self, has_output: bool) -> bool {
        matches!(
            self.reason,
            Reason::UpstreamLost | Reason::UpstreamOutcomeUnknown
        ) || (self.retryable && has_output)
    }

    /// What becomes of a run whose continuation has failed so.
    #[must_use]
    pub fn of_continuation(self) -> Self {
        let message = format!(
            "the generation was lost, and its answer could not be continued: {}",
            self.message
        );
        Self {
            reason: Reason::UpstreamLost,
            retryable: true,
            message,
            ..self
        }
    }

    pub(super) fn restarted() -> Self {
        let cause = "the upstream began it again, so its `continuation` setting is wrong";
        Self::new(Reason::UpstreamLost, cause).of_continuation()
    }
}
