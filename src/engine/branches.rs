//! Going on from an earlier point of a history: an edit in the same session, or a fork into another.

use super::{
    Engine,
    error::{Error, Result},
    past::{Base, Past, is_alone},
    request::{After, Start},
};
use crate::{
    run::{
        Request, RunId,
        session::{Asking, Chain, HistoryId, NewTurn, Session, Turn, TurnId},
    },
    store::{Blob, ItemReader, SessionChange, StoreError},
};

const FIELD: &str = "after_run_id";

impl Engine {
    /// The past of a run that goes on from `base`, where it would otherwise have had the `latest`.
    pub(super) async fn branch(&self, session: &Session, base: Base, latest: Past) -> Result<Past> {
        let base = match base {
            Base::Own(base) => base,
            Base::Foreign(None) if session.summary.item_count == 0 => None,
            Base::Foreign(_) => return Err(not_in_session()),
        };
        if base.as_ref().map(|it| it.id) == latest.last_turn && latest.queue_place.is_none() {
            return Ok(match (&latest.asking, base) {
                // A fork has a copy of the calls, and nothing of the run that made them.
                (None, Some(base)) => self.with_asker(latest, &base).await?,
                _ => latest,
            });
        }
        let mut past = Past {
            last_turn: base.as_ref().map(|it| it.id),
            summary: base
                .as_ref()
                .map(|it| it.summary.clone())
                .unwrap_or_default(),
            branches: true,
            queue_place: latest.queue_place,
            ..Past::default()
        };
        // An edit must not take a session back to an upstream that it has left.
        past.summary.keep_home_of(&latest.summary);
        match base {
            Some(base) => self.with_asker(past, &base).await,
            None => Ok(past),
        }
    }

    /// Gives a new or empty session a copy of the history that ends in `base`. Another write may
    /// come first, so the session has to be read again.
    pub(super) async fn fork(
        &self,
        start: &Start,
        session: Option<&Session>,
        base: &Turn,
    ) -> Result<()> {
        if session.is_some_and(|it| it.summary.item_count > 0 || it.live_run.is_some()) {
            return Err(not_in_session());
        }
        // A request that is invalid, or that another replica has to take, leaves no session behind.
        if self.shared.draining.is_cancelled() {
            return Err(Error::Draining);
        }
        let mut past = self
            .with_asker(self.past(start, None, None).await?, base)
            .await?;
        (past.last_turn, past.summary) = (Some(base.id), base.summary.clone());
        drop(self.resolve(start, past).await?);

        let _reservation = self.reserve_read(base.summary.size as usize).await;
        let chain = (self.store().chain(base.id).await?).ok_or(Error::HistoryDeleted)?;
        let new = || {
            Session::new(
                &start.tenant,
                start.continues.session_id(),
                HistoryId(self.shared.host.random()),
                self.now(),
            )
        };
        let change = self
            .with_copy(session.cloned().unwrap_or_else(new), &chain)
            .await?;
        match self.store().change_session(session, &change).await {
            Ok(()) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn with_copy(&self, mut session: Session, chain: &Chain) -> Result<SessionChange> {
        let mut reader = ItemReader::new(self.store(), chain, 0..u64::MAX, usize::MAX);
        let (mut turns, mut removed) = (Vec::<NewTurn>::new(), 0);
        for original in chain.turns() {
            let mut items = Vec::new();
            for _ in original.indexes() {
                let (_, item) = reader.next().await?.ok_or(Error::HistoryDeleted)?;
                removed += u64::from(item.size == 0);
                items.push(item.data);
            }
            let mut turn = Turn {
                id: self.shared.host.new_turn_id(),
                parent: turns.last().map(|it| it.turn.id),
                session_id: session.id.clone(),
                original: Some(original.id),
                ..original.clone()
            };
            turn.summary.removed_count = removed;
            turns.push(NewTurn { turn, items });
        }
        session.rewind(turns.last().map(|it| it.turn.clone()), session.history);
        session.mark_changed(self.now());
        Ok(SessionChange {
            turns,
            ..session.into()
        })
    }

    /// Finds the point `after`, for a run whose session has been read as `session`.
    pub(super) async fn base(
        &self,
        tenant: &str,
        session: Option<&Session>,
        after: After,
    ) -> Result<Base> {
        let After::Run(run) = after else {
            return Ok(Base::Own(None));
        };
        let chain = match session {
            Some(session) => self.chain_to_continue(session).await?,
            None => Chain::default(),
        };
        let own =
            |is_it: &dyn Fn(&Turn) -> bool| chain.turns().iter().find(|it| is_it(it)).cloned();
        if let Some(turn) = own(&|it| it.author == Some(run)) {
            return Ok(Base::Own(Some(turn)));
        }
        let (turn, session_id) = self.turn_after(tenant, run).await?;
        if let Some(id) = turn.as_ref().map(|it| it.id)
            && let Some(copy) = own(&|it| it.original == Some(id))
        {
            return Ok(Base::Own(Some(copy)));
        }
        Ok(match session.is_some_and(|it| it.id == session_id) {
            true => Base::Own(turn),
            false => Base::Foreign(turn),
        })
    }

    /// The last turn of a history as it stood after `run`, and the session that has it.
    async fn turn_after(&self, tenant: &str, run: RunId) -> Result<(Option<Turn>, String)> {
        let turn = async |id| (self.store().turn(id).await?).ok_or(Error::HistoryDeleted);
        let record = match self.run_of(tenant, run).await {
            // A turn outlives its run, and one that a caller added has none.
            Err(Error::RunNotFound) => {
                let found = self.store().turn(TurnId::of(run)).await?;
                let found = found.filter(|it| it.tenant == tenant && !it.session_id.is_empty());
                let session_id = found.as_ref().ok_or(Error::RunNotFound)?.session_id.clone();
                return Ok((found, session_id));
            }
            record => record?,
        };
        let last = match (is_alone(&record), record.is_released) {
            _ if !record.is_settled() => return Err(Error::RunNotSettled),
            (true, _) => self.past_through(tenant, run).await?.last_turn,
            (false, true) => {
                let problem = "is from release 0.1.0, which kept no turn apart from the others";
                return Err(Error::invalid(FIELD, problem));
            }
            (false, false) if record.adds_turn() => Some(TurnId::of(run)),
            (false, false) => record.parent,
        };
        Ok(match last {
            Some(last) => (Some(turn(last).await?), record.session_id),
            None => (None, record.session_id),
        })
    }

    /// Adds what an answer inherits, if `base` waits for one and the run that asked is still there.
    async fn with_asker(&self, mut past: Past, base: &Turn) -> Result<Past> {
        let has_calls = !base.summary.open_calls.is_empty();
        let Some(run) = base.asker.or(base.author.filter(|_| has_calls)) else {
            return Ok(past);
        };
        let record = match self.shared.record(run).await {
            Err(Error::RunNotFound) => return Ok(past),
            record => record?,
        };
        let _reservation = self.reserve_read(record.request_size).await;
        let request = self.shared.blob_of(run, Blob::Request(run)).await?;
        past.asked_with = Some(Request::decode(&request)?.settings);
        past.asking = Some(Asking::of(&record));
        Ok(past)
    }
}

fn not_in_session() -> Error {
    Error::invalid(
        FIELD,
        "is not in this session's history, and a fork needs a new or empty session",
    )
}
