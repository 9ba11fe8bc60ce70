//! Starting a generation. A refused create is tried again; a doubtful one is not.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt, Stepped, commit};
use crate::{
    engine::{Lane, ladder::Ladder, pace::backoff},
    responses::ApiError,
    run::{Input, Record, Request},
    session::{self, Fidelity},
    store::{Blob, Store, StoreError},
    time::Timestamp,
    upstream::{Accepted, Create, Error},
};

/// The `wait_reason` of a run that has no slot yet.
pub const QUEUED: &str =
    "waiting for a turn: the upstream or the tenant is at its limit of concurrent runs";
const RATE_LIMITED: &str = "waiting for a turn: the upstream is limiting the rate of requests";

/// How a run's creates have been adjusted to what its upstream accepts.
struct Form {
    /// Filled in from the stored request by the first create.
    create: Option<Create>,
    fidelity: Fidelity,
    has_history: bool,
}

impl Driver {
    /// Returns the way to follow the generation, or nothing if the attempt is already over.
    pub(super) async fn create(&mut self) -> Stepped<Option<Ladder>> {
        let lane = self.lane().await?;
        self.wait_for_slot().await?;
        if let Some(earlier) = self.machine.record().attempts.checked_sub(1) {
            self.idle(sleep(backoff(earlier))).await?;
        }

        let mut form = Form {
            create: None,
            fidelity: Fidelity::Whole,
            has_history: false,
        };
        let (mut refusals, mut first_refusal) = (0, None);
        loop {
            let error = match self.send(&lane, &mut form).await? {
                Ok(accepted) => return Ok(Some(self.accept(&lane, accepted))),
                Err(error) => error,
            };
            tracing::info!(%error, "the create failed");
            if error.leaves_doubt() {
                self.apply(Input::Lost(error.into_failure()));
                return Ok(None);
            }
            self.apply(Input::NotStarted);
            if self.machine.record().is_settled() {
                return Ok(None);
            }
            if form.adapt_to(&error) {
                continue;
            }

            let pause = error
                .retry_after()
                .unwrap_or_default()
                .max(backoff(refusals));
            let refused_for = first_refusal.get_or_insert_with(Instant::now).elapsed();
            if !may_pass(&error, &lane)
                || refused_for.saturating_add(pause) > self.engine.tuning.create_retry
            {
                self.apply(Input::Fail(error.into_failure()));
                return Ok(None);
            }
            self.apply(Input::Waiting(format!("{error}; trying again")));
            self.idle(sleep(pause)).await?;
            refusals += 1;
        }
    }

    async fn wait_for_slot(&mut self) -> Stepped {
        if let Some(mut ticket) = self.ticket.take_if(|ticket| ticket.is_queued()) {
            self.apply(Input::Waiting(QUEUED.to_owned()));
            self.idle(ticket.turn()).await?;
            self.ticket = Some(ticket);
        }
        Ok(())
    }

    /// Sends one create, once the intent to do so is durable.
    async fn send(&mut self, lane: &Lane, form: &mut Form) -> Stepped<Result<Accepted, Error>> {
        // A refusal of the run's own says more.
        if lane.pace.is_holding() && matches!(&*self.machine.record().wait_reason, "" | QUEUED) {
            self.apply(Input::Waiting(RATE_LIMITED.to_owned()));
        }
        self.idle(lane.pace.turn()).await?;
        let credentials = match self.idle(lane.client.credentials()).await? {
            Ok(credentials) => credentials,
            Err(error) => return Ok(Err(error)),
        };
        // Built anew each time, so that a run which waits holds no copy of a large input.
        let (engine, record) = (Arc::clone(&self.engine), self.machine.record().clone());
        let fidelity = form.fidelity;
        let loading = commit::persist(&engine, || load(&*engine.store, &record, fidelity));
        let loaded = self.idle(loading).await?.map_err(Interrupt::Store)?;
        let (body, background) = form.body(loaded);

        self.apply(Input::Sending { background });
        self.commit_all().await.map_err(Interrupt::Store)?;
        self.withdraw_if_moot()?;

        let trace_id = format!("{}-{}", record.id, self.machine.record().attempts);
        let sent = Instant::now();
        // A cancelled run waits too: only the answer says what to cancel upstream.
        let answer = self
            .attend(lane.client.create(body, &trace_id, credentials))
            .await?;
        match &answer {
            Ok(_) => lane.pace.speed_up(),
            Err(error) if error.is_rate_limit() => lane.pace.slow_down(sent, error.retry_after()),
            Err(_) => {}
        }
        Ok(answer)
    }

    /// The intent can be long in committing, and this is the last moment at which stopping costs nothing.
    fn withdraw_if_moot(&mut self) -> Stepped {
        let handle = self.outbox.handle();
        let ending = if handle.cancel.is_cancelled() {
            Some(Input::Cancel)
        } else if self.machine.record().deadline <= Timestamp::now() {
            Some(Input::TimeOut)
        } else if handle.halt.is_cancelled() {
            None
        } else {
            return Ok(());
        };
        self.apply(Input::NotStarted);
        self.apply(ending.ok_or(Interrupt::Leave)?);
        Err(Interrupt::Superseded)
    }

    fn accept(&mut self, lane: &Lane, accepted: Accepted) -> Ladder {
        match accepted {
            Accepted::Stream(events) => self.ladder(lane, Some(events)),
            Accepted::Whole(snapshot) => {
                self.apply(Input::Polled(snapshot));
                self.ladder(lane, None).poll_only()
            }
        }
    }
}

fn may_pass(error: &Error, lane: &Lane) -> bool {
    let chains_too_soon = || {
        error
            .refusal()
            .is_some_and(|it| it.error.code == "previous_response_not_found")
    };
    error.may_pass() || (lane.client.has_read_lag() && chains_too_soon())
}

/// A run's request, read back from the store.
struct Loaded {
    create: Create,
    history: Vec<String>,
    input: Vec<String>,
}

async fn load(
    store: &dyn Store,
    record: &Record,
    fidelity: Fidelity,
) -> Result<Loaded, StoreError> {
    let damaged = || StoreError::Damaged("request");
    let request = store.read_whole(Blob::Request(record.id)).await?;
    let Request { settings, input } = serde_json::from_slice(&request).map_err(|_| damaged())?;

    let in_session = !record.session_id.is_empty();
    let mut history = Vec::new();
    if in_session && let Some(session) = store.session(&record.tenant, &record.session_id).await? {
        let mut items = Vec::new();
        while (items.len() as u64) < session.item_count {
            let rest = items.len() as u64..session.item_count;
            for slice in store.history(session.history, rest, usize::MAX).await? {
                items.push(commit::parse_item(&slice.data)?);
            }
        }
        let is_native = session.upstream == record.upstream;
        let native_from = if is_native {
            session.native_from as usize
        } else {
            items.len()
        };
        history = session::replay(items, native_from, fidelity);
    }
    Ok(Loaded {
        create: Create::new(settings, in_session).map_err(|_| damaged())?,
        history,
        input: input.iter().map(|item| item.get().to_owned()).collect(),
    })
}

impl Form {
    /// The body to send, and whether it asks for background mode.
    fn body(
        &mut self,
        Loaded {
            create,
            history,
            input,
        }: Loaded,
    ) -> (Bytes, bool) {
        self.has_history = !history.is_empty();
        let create = self.create.get_or_insert(create);
        (
            create.body(history.iter().chain(&input).map(String::as_str)),
            create.is_background(),
        )
    }

    /// Changes the form to one that the upstream may accept, if `error` points to one.
    fn adapt_to(&mut self, error: &Error) -> bool {
        let Some(refusal) = error.refusal().filter(|refusal| refusal.blames_request()) else {
            return false;
        };
        if self
            .create
            .as_mut()
            .is_some_and(|create| create.concede(refusal))
        {
            return true;
        }
        let lower = self
            .fidelity
            .lower()
            .filter(|_| self.has_history && blames_items(&refusal.error));
        lower.map(|lower| self.fidelity = lower).is_some()
    }
}

fn blames_items(error: &ApiError) -> bool {
    error.param.starts_with("input")
        || error.code == "invalid_encrypted_content"
        || ["item", "items", "reasoning", "container", "container_id"]
            .iter()
            .any(|word| error.mentions(word))
}
