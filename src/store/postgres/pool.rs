//! Running statements, on connections that are all made anew after a failover.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sqlx::{
    Connection, FromRow, PgPool, Postgres,
    postgres::{PgArguments, PgPoolOptions, PgRow},
    query::Query,
};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::database::{Database, Primary, set_up};
use crate::store::{Result, StoreError};

pub type Statement = Query<'static, Postgres, PgArguments>;

/// Runs single statements, each its own transaction, so that a frozen replica holds no lock.
#[derive(Clone)]
pub struct Pool {
    database: Arc<Database>,
    size: u32,
    patience: Duration,
    current: Arc<Mutex<Option<Connections>>>,
}

/// Connections, and the server that they were made for.
type Connections = (PgPool, Arc<Primary>);

impl Pool {
    /// Up to `size` connections, on which a statement may take as long as `patience`.
    pub fn new(database: &Arc<Database>, size: u32, patience: Duration) -> Self {
        Self {
            database: Arc::clone(database),
            size,
            patience,
            current: Arc::default(),
        }
    }

    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&self, statement: Statement) -> Result<Vec<T>> {
        // A stream whose reader has stalled is not polled, and must not keep a connection meanwhile.
        let fetching = AbortOnDropHandle::new(tokio::spawn(self.clone().fetch(statement)));
        let rows = fetching.await.map_err(io::Error::from)??;
        let decode = |row| T::from_row(row).map_err(|_| StoreError::Damaged("row"));
        rows.iter().map(decode).collect()
    }

    pub async fn one<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        statement: Statement,
    ) -> Result<Option<T>> {
        Ok(self.all(statement).await?.pop())
    }

    /// Runs a statement that selects one boolean.
    pub async fn ask(&self, statement: Statement) -> Result<bool> {
        Ok(self.one(statement).await? == Some((true,)))
    }

    pub async fn run(&self, statement: Statement) -> Result<()> {
        self.all::<()>(statement).await.map(drop)
    }

    async fn fetch(self, statement: Statement) -> Result<Vec<PgRow>> {
        let (pool, primary) = self.connections();
        let mut connection = None;
        let fetching = async {
            let connection = connection.insert(pool.acquire().await?);
            statement.fetch_all(&mut **connection).await
        };
        let outdated = async {
            primary.replaced.cancelled().await;
            // The server may only have been slow, and a statement that is cut off is in doubt.
            sleep(self.database.lease / 3).await;
        };
        tokio::select! {
            Ok(rows) = timeout(self.patience, fetching) => return rows.map_err(backend),
            _ = timeout(self.patience, outdated) => {}
        }
        // After a failover the old server may never answer, nor hang up.
        drop(connection.map(|it| it.detach()));
        Err(StoreError::Backend("PostgreSQL does not answer".into()))
    }

    fn connections(&self) -> Connections {
        let mut current = self.current.lock();
        current.take_if(|(_, primary)| primary.replaced.is_cancelled());
        let connect = || {
            let primary = self.database.primary();
            (self.connect_lazily(&primary), primary)
        };
        current.get_or_insert_with(connect).clone()
    }

    fn connect_lazily(&self, primary: &Arc<Primary>) -> PgPool {
        let (options, ping_time) = (primary.address.options.clone(), self.database.lease / 2);
        let primary = Arc::clone(primary);
        PgPoolOptions::new()
            .max_connections(self.size)
            .acquire_timeout(primary.address.connect_time.max(Duration::from_secs(10)))
            .acquire_slow_threshold(Duration::MAX)
            .after_connect(move |connection, _| {
                let primary = Arc::clone(&primary);
                Box::pin(async move { set_up(connection, &primary.address).await })
            })
            // A busy connection has just shown that it works. A gateway may have forgotten an idle one.
            .test_before_acquire(false)
            .before_acquire(move |connection, about| {
                Box::pin(async move {
                    if about.idle_for >= Duration::from_millis(100) {
                        let pinged = timeout(ping_time, connection.ping()).await;
                        pinged.map_err(io::Error::from)??;
                    }
                    Ok(true)
                })
            })
            .connect_lazy_with(options)
    }
}

fn backend(error: sqlx::Error) -> StoreError {
    const DISK_FULL: &str = "53100";
    match error.as_database_error() {
        Some(error) if error.code().is_some_and(|code| code == DISK_FULL) => StoreError::Full,
        // Only the message: an error's detail can quote a row.
        Some(error) => StoreError::Backend(error.message().into()),
        None => StoreError::Backend(error.into()),
    }
}
