//! The lease under which a replica owns its runs.
//!
//! It only says when others may take over. What keeps a former owner from writing is the epoch.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use sqlx::query;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    database::Database,
    migrate::{FORMAT, FormatError, STORED_FORMAT},
    pool::Pool,
    rows::Id,
    task::BackgroundTask,
};
use crate::store::{Result, StoreError};

/// Renews the lease, and ends those that have run out, which leaves their runs without an owner.
/// Selects how many other replicas hold one.
///
/// Only a replica that has been in steady contact for half a lease may end another's. After an
/// outage of the database every lease looks dead, and all replicas get that long to come back.
const RENEW: &str = "
    WITH own AS (
        INSERT INTO replicas VALUES ($1, now() + $2, now())
        ON CONFLICT (id) DO UPDATE SET lease_end = excluded.lease_end, steady_since =
            CASE WHEN replicas.lease_end - $2 / 2 > now() THEN replicas.steady_since ELSE now() END
        RETURNING steady_since
    ), ended AS (
        DELETE FROM replicas WHERE id IN (
            SELECT id FROM replicas
            WHERE id <> $1 AND lease_end < now() AND (TABLE own) + $2 / 2 <= now()
            FOR UPDATE SKIP LOCKED
        )
    )
    SELECT count(*)::int FROM replicas WHERE id <> $1 AND lease_end > now()";

pub struct Lease {
    pub holder: Id,
    pub length: Duration,
    /// Whether the latest renewal succeeded.
    pub is_held: watch::Receiver<bool>,
    /// How many replicas held a lease then.
    pub holders: Arc<AtomicU32>,
    /// One connection that nothing else can keep busy.
    pool: Pool,
    /// Ends only when the database has been migrated to a newer format.
    pub renewals: BackgroundTask,
}

impl Lease {
    pub async fn take(database: &Arc<Database>) -> Result<Self> {
        let holder = Uuid::new_v4().into_bytes();
        let pool = Pool::new(database, 1, database.lease.max(Duration::from_secs(5)));
        // An interval has no finer unit.
        let length = Duration::from_millis(database.lease.as_millis() as u64);
        let holders = Arc::new(AtomicU32::new(renew(&pool, holder, length).await?));
        let (report, is_held) = watch::channel(true);
        let renewals = keep(
            Arc::clone(database),
            pool.clone(),
            holder,
            length,
            report,
            Arc::clone(&holders),
        );
        let renewals = BackgroundTask::spawn(renewals);
        Ok(Self {
            holder,
            length,
            is_held,
            holders,
            pool,
            renewals,
        })
    }

    pub async fn give_up(&self) -> Result<()> {
        self.renewals.abort();
        let end = query("DELETE FROM replicas WHERE id = $1").bind(self.holder);
        self.pool.run(end).await
    }
}

/// Renews the lease. A failure casts doubt on every connection, so all are then made anew.
async fn keep(
    database: Arc<Database>,
    pool: Pool,
    holder: Id,
    length: Duration,
    report: watch::Sender<bool>,
    holders: Arc<AtomicU32>,
) -> StoreError {
    // Short enough to leave time for another try before the lease runs out.
    let patience = length / 2;
    loop {
        let renewing = timeout(patience, async {
            match pool.one(query(STORED_FORMAT)).await? {
                Some((format,)) if format > FORMAT => Ok(Some(FormatError::Newer(format))),
                _ => {
                    holders.store(renew(&pool, holder, length).await?, Ordering::Relaxed);
                    Ok(None)
                }
            }
        });
        let silent = |_| StoreError::Backend("PostgreSQL does not answer".into());
        let was_held = *report.borrow();
        match renewing.await.map_err(silent).flatten() {
            Ok(Some(newer)) => return StoreError::Backend(newer.into()),
            Ok(None) if was_held => {}
            Ok(None) => {
                tracing::info!("the store is back");
                report.send_replace(true);
            }
            Err(error) => {
                if was_held {
                    tracing::warn!(%error, "runs are paused until the store is back");
                    report.send_replace(false);
                }
                let reconnected = timeout(patience, database.reconnect()).await;
                if was_held && matches!(reconnected, Ok(Ok(()))) {
                    continue;
                }
            }
        }
        sleep(length / 5).await;
    }
}

/// Returns how many replicas hold a lease, this one included.
async fn renew(pool: &Pool, holder: Id, length: Duration) -> Result<u32> {
    let others = pool.one::<(i32,)>(query(RENEW).bind(holder).bind(length));
    Ok(others.await?.map_or(0, |(count,)| count.unsigned_abs()) + 1)
}
