//! Finding the server that takes writes, and setting up a connection to it.

use std::{error::Error, sync::Arc, time::Duration};

use futures::{FutureExt, future::select_ok};
use parking_lot::Mutex;
use sqlx::{Connection, Executor, PgConnection, query, query_scalar};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    address::{Address, UrlError},
    migrate::{FORMAT, FormatError, migrate},
};
use crate::store::IfAbsent;

/// What the guarantees rest on, whatever the server's defaults are.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SET client_min_messages = error;
    SET jit = off";

type Cause = Box<dyn Error + Send + Sync>;

/// Why a database did not open. It never holds the URL, which may have a password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConnectError {
    #[error("the PostgreSQL URL {0}")]
    Url(UrlError),
    #[error("cannot open the store in PostgreSQL at {0}: {1}")]
    Open(String, Cause),
}

impl ConnectError {
    /// Whether the database has to be migrated, and replicas of an earlier release are still using it.
    pub fn awaits_earlier_replicas(&self) -> bool {
        matches!(self, Self::Open(_, cause) if matches!(cause.downcast_ref(), Some(FormatError::EarlierReplicas)))
    }

    pub(super) fn at(address: &Address, cause: Cause) -> Self {
        let options = &address.options;
        let place = format!("{}:{}", options.get_host(), options.get_port());
        // The server's own words, without the line of its source that the driver adds.
        let chain = std::iter::successors(Some(&*cause as &dyn Error), |&error| error.source());
        let mut errors = chain.filter_map(|error| error.downcast_ref::<sqlx::Error>());
        let message = errors.find_map(|error| Some(error.as_database_error()?.message().into()));
        Self::Open(place, message.unwrap_or(cause))
    }
}

/// A database whose schema is up to date, on whichever of its servers takes writes.
pub struct Database {
    pub lease: Duration,
    addresses: Vec<Address>,
    primary: Mutex<Arc<Primary>>,
}

/// The server that connections are made to.
pub struct Primary {
    pub address: Address,
    /// Cancelled once the connections that were made so far can no longer be trusted.
    pub replaced: CancellationToken,
}

impl Database {
    pub async fn prepare(
        url: &str,
        if_absent: IfAbsent,
        lease: Duration,
    ) -> Result<Arc<Self>, ConnectError> {
        let addresses = Address::all_in(url).map_err(ConnectError::Url)?;
        let (primary, mut connection) = find_primary(&addresses).await?;
        let migrated = migrate(&mut connection, if_absent, lease).await;
        // The server logs a connection that is not closed, and a replica that waits makes many.
        let closed = connection.close().await;
        (migrated.and(closed.map_err(Into::into)))
            .map_err(|cause| ConnectError::at(&primary.address, cause))?;
        Ok(Arc::new(Self {
            lease,
            addresses,
            primary: Mutex::new(primary),
        }))
    }

    pub fn primary(&self) -> Arc<Primary> {
        Arc::clone(&self.primary.lock())
    }

    /// Gives up every connection, provided that a new one reaches a server that takes writes.
    pub async fn reconnect(&self) -> Result<(), ConnectError> {
        let (primary, connection) = find_primary(&self.addresses).await?;
        let earlier = std::mem::replace(&mut *self.primary.lock(), primary);
        earlier.replaced.cancel();
        drop(connection.close().await);
        Ok(())
    }
}

/// Tries all `addresses` at once, so that one which is silent holds up none of the others.
async fn find_primary(addresses: &[Address]) -> Result<(Arc<Primary>, PgConnection), ConnectError> {
    let tries = addresses.iter().map(|address| connect(address).boxed());
    Ok(select_ok(tries).await?.0)
}

async fn connect(address: &Address) -> Result<(Arc<Primary>, PgConnection), ConnectError> {
    let connecting = timeout(address.connect_time, async {
        let mut connection = PgConnection::connect_with(&address.options).await?;
        set_up(&mut connection, address).await.map(|()| connection)
    });
    let primary = Primary {
        address: address.clone(),
        replaced: CancellationToken::new(),
    };
    match connecting.await {
        Ok(Ok(connection)) => Ok((primary.into(), connection)),
        Ok(Err(error)) => Err(ConnectError::at(address, error.into())),
        Err(_) => Err(ConnectError::at(address, "it does not answer".into())),
    }
}

/// Fails on a server that takes no writes, such as a primary after a switchover.
pub async fn set_up(connection: &mut PgConnection, address: &Address) -> sqlx::Result<()> {
    let (mut names, mut values): (Vec<_>, Vec<_>) = address.settings.iter().cloned().unzip();
    // The tables refuse a write from a connection that names another format.
    names.push("continuo.format".into());
    values.push(FORMAT.to_string());
    let set = query(
        "SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS _(name, value)",
    );
    connection.execute(set.bind(names).bind(values)).await?;
    connection.execute(SETTINGS).await?;

    let is_read_only = query_scalar("SELECT current_setting('transaction_read_only')::boolean");
    match is_read_only.fetch_one(connection).await? {
        true => Err(std::io::Error::other("the server is read-only").into()),
        false => Ok(()),
    }
}
