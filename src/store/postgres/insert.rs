//! Storing new runs, each with a slot or a place in the queue.

use bytes::Bytes;
use sqlx::{query, types::Json};

use super::{
    columns::Rows,
    pool::Pool,
    rows::{self, Id, bigint},
};
use crate::{
    run::{Admitted, Generation, Limits, Record},
    store::{
        NewRun, Result, StoreError,
        terms::{Term, terms},
    },
};

/// The queue goes first. Filling the slots also locks them, so that the limits are exact.
const INSERT: &str = "
    WITH filled AS MATERIALIZED (SELECT fill_slots($17))
    SELECT insert_run(
        ROW(id, tenant, nullif(request_id, ''), expiry, record, parent)::runs, queued_record,
        ARRAY(SELECT term FROM unnest($2::int[], $3::bytea[]) AS _(of_run, term) WHERE of_run = number),
        request, $1, epoch, upstream, agent, generating,
        json_populate_record(NULL::sessions, expected::json),
        json_populate_record(NULL::sessions, claimed::json), $17, max_queued, queue_share, delivery_key
    )
    FROM filled, unnest(
        $4::int[], $5::bytea[], $6::text[], $7::text[], $8::bigint[], $9::text[], $10::text[],
        $11::bytea[], $12::bigint[], $13::text[], $14::bool[], $15::text[], $16::text[],
        $18::bytea[], $19::bytea[], $20::text[], $21::bigint[], $22::bigint[]
    ) AS _(
        number, id, tenant, request_id, expiry, record, queued_record, request, epoch, upstream,
        generating, expected, claimed, parent, delivery_key, agent, max_queued, queue_share
    )
    ORDER BY number";

pub struct Inserter {
    pub pool: Pool,
    pub owner: Id,
}

/// A run to be stored in the form of its rows.
pub struct Prepared {
    record: Record,
    json: String,
    queued_json: String,
    terms: Vec<Term>,
    request: Bytes,
    expected: Option<String>,
    claimed: Option<String>,
    queue: Option<(usize, usize)>,
    is_undelivered: bool,
}

impl Prepared {
    /// The run is stored with `wait_reason` if it gets no slot. `queue` has the places in its
    /// upstream's queue and a tenant's share of them; without it the queue is never full.
    pub fn new(run: NewRun, wait_reason: String, queue: Option<(usize, usize)>) -> Result<Self> {
        let expected = run
            .session
            .as_ref()
            .and_then(|claim| claim.expected.as_ref());
        let claimed = run.session.as_ref().map(|claim| &claim.claimed);
        let json = rows::to_json(&run.record)?;
        let record = Record {
            wait_reason,
            ..run.record
        };
        Ok(Self {
            json,
            queued_json: rows::to_json(&record)?,
            terms: terms(&(&record).into()),
            expected: expected.map(rows::session).transpose()?,
            claimed: claimed.map(rows::session).transpose()?,
            record,
            request: run.request,
            queue,
            is_undelivered: run.is_undelivered,
        })
    }
}

impl Inserter {
    pub async fn insert_each(
        &self,
        runs: Vec<NewRun>,
        limits: &Limits,
        prepare: impl Fn(NewRun) -> Result<Prepared>,
    ) -> Vec<Result<Admitted>> {
        let count = runs.len();
        let answers = match runs.into_iter().map(prepare).collect::<Result<Vec<_>>>() {
            Ok(runs) => self.insert(&runs, limits).await,
            Err(error) => Err(error),
        };
        let meaning = |(answer,): (String,)| match answer.as_str() {
            "granted" => Ok(Admitted::WithSlot),
            "queued" => Ok(Admitted::Queued),
            "full" => Ok(Admitted::Refused),
            "conflict" => Err(StoreError::Conflict),
            _ => Err(StoreError::Damaged("function")),
        };
        match answers {
            Ok(answers) => answers.into_iter().map(meaning).collect(),
            Err(error) => error.for_each(count),
        }
    }

    async fn insert(&self, runs: &[Prepared], limits: &Limits) -> Result<Vec<(String,)>> {
        let terms = Rows::new(runs, |run| &run.terms);
        let runs = Rows::new(runs, |run| [run]);
        let insert = query(INSERT)
            .bind(self.owner)
            .bind(&terms.numbers)
            .bind(terms.column(|term| *term))
            .bind(&runs.numbers)
            .bind(runs.column(|run| run.record.id.0))
            .bind(runs.column(|run| run.record.tenant.as_str()))
            .bind(runs.column(|run| run.record.request_id.as_str()))
            .bind(runs.column(|run| rows::expiry(&run.record)))
            .bind(runs.column(|run| run.json.as_str()))
            .bind(runs.column(|run| run.queued_json.as_str()))
            .bind(runs.column(|run| &run.request[..]))
            .bind(runs.column(|run| bigint(run.record.epoch)))
            .bind(runs.column(|run| run.record.slot_upstream()))
            .bind(runs.column(|run| run.record.generation != Generation::None))
            .bind(runs.column(|run| run.expected.as_deref()))
            .bind(runs.column(|run| run.claimed.as_deref()))
            .bind(Json(limits))
            .bind(runs.column(|run| run.record.parent.map(|turn| turn.0)))
            .bind(runs.column(|run| {
                let key = || rows::delivery_key(&run.record.tenant, &run.record.fingerprint);
                run.is_undelivered.then(key)
            }))
            .bind(runs.column(|run| run.record.agent.as_str()))
            .bind(runs.column(|run| run.queue.map(|(places, _)| bigint(places))))
            .bind(runs.column(|run| run.queue.map(|(_, share)| bigint(share))));
        self.pool.all(insert).await
    }
}
