//! Naming a store on the command line.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use bytesize::ByteSize;

use super::{ConnectError, IfAbsent, PostgresStore, SledStore, Store, archive};

/// Which store to use, and how.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Location {
    /// Where runs and sessions are kept: a folder, or a postgres:// URL that replicas can share
    #[arg(
        long,
        env = "CONTINUO_STORE",
        hide_env_values = true,
        value_name = "DIR|URL",
        default_value = "continuo-data"
    )]
    store: OsString,

    /// In a folder, refuse new runs below this much free disk space [default: a tenth of the disk, from 32MiB to 1GiB]
    #[arg(long, env = "CONTINUO_MIN_FREE_SPACE", value_name = "SIZE")]
    min_free_space: Option<ByteSize>,

    /// On PostgreSQL, how long a replica may be silent before others take over its runs
    #[arg(long, env = "CONTINUO_LEASE", value_name = "TIME", default_value = "10s", value_parser = lease)]
    lease: Duration,
}

impl Location {
    /// Opens the store.
    pub async fn open(&self, if_absent: IfAbsent) -> anyhow::Result<Arc<dyn Store>> {
        let store: Arc<dyn Store> = match self.url()? {
            Some(url) => Arc::new(PostgresStore::connect(url, self.lease, if_absent).await?),
            None => Arc::new(self.open_folder(if_absent).await?),
        };
        if let Err(error) = archive::ensure_whole(&*store).await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Opens or creates the store, once no replica of an earlier release stands in the way of its
    /// migration. If one does, `on_wait` is awaited first.
    pub async fn open_to_serve(
        &self,
        on_wait: impl Future<Output = ()>,
    ) -> anyhow::Result<Arc<dyn Store>> {
        const RETRY_PERIOD: Duration = Duration::from_millis(250);
        let mut on_wait = Some(on_wait);
        loop {
            match self.open(IfAbsent::Create).await {
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(ConnectError::awaits_earlier_replicas) => {}
                opened => return opened,
            }
            if let Some(on_wait) = on_wait.take() {
                tracing::info!(
                    "waiting for the replicas of an earlier release to stop, so as to migrate the store"
                );
                on_wait.await;
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }

    async fn open_folder(&self, if_absent: IfAbsent) -> anyhow::Result<SledStore> {
        let (path, reserve) = (PathBuf::from(&self.store), self.min_free_space);
        ensure!(
            if_absent == IfAbsent::Create || path.join("db").exists(),
            "there is no store in {}",
            path.display()
        );
        let open = move || SledStore::open(&path, reserve.map(|size| size.0));
        Ok(tokio::task::spawn_blocking(open).await??)
    }

    fn url(&self) -> anyhow::Result<Option<&str>> {
        // A URL that comes from a secret often ends in a newline.
        let text = self.store.to_str().unwrap_or_default().trim();
        // Taken for a folder, such a name would give each replica a store of its own.
        let marks = [
            "://",
            "postgres:",
            "postgresql:",
            "host=",
            "dbname=",
            "password=",
        ];
        let names_a_server = marks.iter().any(|mark| text.to_lowercase().contains(mark));
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Some(text)),
            _ if names_a_server => {
                bail!("--store takes a folder or a postgres:// URL, and no other kind of address")
            }
            _ => Ok(None),
        }
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = humantime::parse_duration(text.trim()).map_err(|error| error.to_string())?;
    let is_sound = (1..=3600).contains(&lease.as_secs());
    is_sound
        .then_some(lease)
        .ok_or("must be from 1s to 1h".into())
}
