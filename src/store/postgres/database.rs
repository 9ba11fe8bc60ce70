//! Connections.

use std::{error::Error, io, time::Duration};

use sqlx::{
    ConnectOptions, Connection, Executor, FromRow, PgConnection, PgPool, Postgres,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow},
    query::Query,
};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::migrate::{FORMAT, FormatError, migrate};
use crate::store::{IfAbsent, Result, StoreError};

/// What the guarantees rest on, whatever the server's defaults are.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SET client_min_messages = error;
    SET jit = off";

/// The driver would skip any other, even a misspelt `sslmode`, and log its value.
const PARAMETERS: [&str; 11] = [
    "application_name",
    "dbname",
    "host",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Why a database did not open. It never holds the URL, which may have a password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConnectError {
    #[error("the PostgreSQL URL is not valid: {0}")]
    Url(Box<dyn Error + Send + Sync>),
    #[error("the PostgreSQL URL has the parameter {0:?}, which is none of {list}", list = PARAMETERS.join(", "))]
    Parameter(String),
    #[error("cannot open the store in PostgreSQL at {0}: {1}")]
    Open(String, Box<dyn Error + Send + Sync>),
}

impl ConnectError {
    /// Whether the database has to be migrated, and replicas of an earlier release are still using it.
    pub fn awaits_earlier_replicas(&self) -> bool {
        matches!(self, Self::Open(_, cause) if matches!(cause.downcast_ref(), Some(FormatError::EarlierReplicas)))
    }
}

/// A database whose schema is up to date.
pub struct Server(PgConnectOptions);

impl Server {
    pub async fn prepare(
        url: &str,
        if_absent: IfAbsent,
        lease: Duration,
    ) -> Result<Self, ConnectError> {
        let url = Url::parse(url).map_err(|error| ConnectError::Url(error.into()))?;
        let is_known = |name: &str| PARAMETERS.contains(&name) || name.starts_with("options[");
        if let Some((name, _)) = url.query_pairs().find(|(name, _)| !is_known(name)) {
            return Err(ConnectError::Parameter(name.into()));
        }
        let options = PgConnectOptions::from_url(&url);
        let mut options = options.map_err(|error| ConnectError::Url(error.into()))?;
        if options.get_application_name().is_none() {
            options = options.application_name("continuo");
        }
        let server = Self(options.disable_statement_logging());
        match server.migrate(if_absent, lease).await {
            Ok(()) => Ok(server),
            Err(cause) => Err(server.blame(cause)),
        }
    }

    pub fn blame(&self, cause: Box<dyn Error + Send + Sync>) -> ConnectError {
        let address = format!("{}:{}", self.0.get_host(), self.0.get_port());
        // The server's own words, without the line of its source that the driver adds.
        let chain = std::iter::successors(Some(&*cause as &dyn Error), |&error| error.source());
        let mut errors = chain.filter_map(|error| error.downcast_ref::<sqlx::Error>());
        let message = errors.find_map(|error| Some(error.as_database_error()?.message().into()));
        ConnectError::Open(address, message.unwrap_or(cause))
    }

    async fn migrate(
        &self,
        if_absent: IfAbsent,
        lease: Duration,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let connecting = timeout(CONNECT_TIME, PgConnection::connect_with(&self.0));
        let mut connection = connecting.await.map_err(|_| "it does not answer")??;
        set_up(&mut connection).await?;
        let migrated = migrate(&mut connection, if_absent, lease).await;
        // The server logs a connection that is not closed, and a replica that waits makes many.
        let closed = connection.close().await;
        migrated.and(closed.map_err(Into::into))
    }

    /// Up to `size` connections, on which a statement may take as long as `patience`.
    pub fn pool(&self, size: u32, patience: Duration) -> Pool {
        let pool = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(patience.min(CONNECT_TIME))
            .acquire_slow_threshold(Duration::MAX)
            .after_connect(|connection, _| Box::pin(set_up(connection)))
            // A busy connection has just shown that it works.
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(async move {
                    let is_busy = about.idle_for < Duration::from_millis(100);
                    Ok(is_busy || connection.ping().await.is_ok())
                })
            })
            .connect_lazy_with(self.0.clone());
        Pool { pool, patience }
    }
}

async fn set_up(connection: &mut PgConnection) -> sqlx::Result<()> {
    connection.execute(SETTINGS).await?;
    // The tables refuse a write from a connection that names another format.
    let format = sqlx::query("SELECT set_config('continuo.format', $1::text, false)");
    connection.execute(format.bind(FORMAT)).await.map(drop)
}

/// Runs single statements, each its own transaction, so that a frozen replica holds no lock.
#[derive(Clone)]
pub struct Pool {
    pool: PgPool,
    patience: Duration,
}

pub type Statement = Query<'static, Postgres, PgArguments>;

impl Pool {
    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&self, statement: Statement) -> Result<Vec<T>> {
        // A stream whose reader has stalled is not polled, and must not keep a connection meanwhile.
        let fetching = AbortOnDropHandle::new(tokio::spawn(self.clone().fetch(statement)));
        let rows = fetching.await.map_err(io::Error::from)??;
        let decode = |row| T::from_row(row).map_err(|_| StoreError::Damaged("row"));
        rows.iter().map(decode).collect()
    }

    async fn fetch(self, statement: Statement) -> Result<Vec<PgRow>> {
        let mut connection = self.pool.acquire().await.map_err(backend)?;
        let Ok(rows) = timeout(self.patience, statement.fetch_all(&mut *connection)).await else {
            // After a failover the old server may never answer, nor hang up.
            drop(connection.detach());
            return Err(StoreError::Backend("PostgreSQL does not answer".into()));
        };
        rows.map_err(backend)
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
