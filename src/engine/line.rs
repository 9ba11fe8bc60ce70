//! What passes between a driver and the committer, apart from the commit itself.

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use tracing::Span;

use super::{driver::Registration, tail::Tail};
use crate::{run::EncodedEntries, store::StoreError};

/// How a commit ended.
pub type Committed = Result<(), StoreError>;

/// A driver's line to the committer, for one commit at a time.
///
/// Two cores take turns at it for every word, so with its counts it is kept to one line of the cache.
pub struct Line {
    answer: Mutex<Answer>,
    tail: Arc<Tail>,
    pub caller: Box<Caller>,
}

/// Who is on a line.
pub struct Caller {
    /// The run stays registered until its last commit is through.
    pub registration: Registration,
    pub log: Span,
}

#[derive(Default)]
enum Answer {
    #[default]
    Unasked,
    Awaited(Waker),
    Given(Result<(), Box<StoreError>>),
}

/// The duty to answer a commit. Dropping it does so, so that not even a panic leaves a driver waiting.
pub struct Call {
    pub line: Arc<Line>,
    is_answered: bool,
}

impl Line {
    pub fn new(caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            answer: Mutex::default(),
            tail: Arc::clone(&caller.registration.handle.tail),
            caller: caller.into(),
        })
    }

    pub fn call(self: &Arc<Self>) -> Call {
        Call {
            line: Arc::clone(self),
            is_answered: false,
        }
    }

    /// Ready once the commit is durable and readers have been told, or it has failed for good.
    pub fn poll_outcome(&self, task: &Context<'_>) -> Poll<Committed> {
        let mut answer = self.answer.lock();
        if let Answer::Given(outcome) = mem::take(&mut *answer) {
            return Poll::Ready(outcome.map_err(|error| *error));
        }
        *answer = Answer::Awaited(task.waker().clone());
        Poll::Pending
    }
}

impl Call {
    /// Readers hear of nothing that is not yet committed.
    pub fn succeed(mut self, entries: EncodedEntries) {
        self.line.tail.extend(entries);
        self.answer(Ok(()));
    }

    pub fn fail(&mut self, error: StoreError) {
        self.answer(Err(error.into()));
        // The driver may not be asking.
        self.line.caller.registration.handle.halt.cancel();
    }

    fn answer(&mut self, outcome: Result<(), Box<StoreError>>) {
        self.is_answered = true;
        let before = mem::replace(&mut *self.line.answer.lock(), Answer::Given(outcome));
        if let Answer::Awaited(driver) = before {
            driver.wake();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.is_answered {
            self.fail(StoreError::Backend("a commit was abandoned".into()));
        }
    }
}
