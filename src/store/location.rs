//! Naming a store on the command line.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use bytesize::ByteSize;
use tokio::task::spawn_blocking;

use super::{
    ConnectError, IfAbsent, PostgresStore, SledStore, Store, StoreError, archive, sled::replacement,
};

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

    /// Opens the store in spite of damage. Returns that too, if it is such that writes were lost.
    pub async fn open_to_salvage(&self) -> anyhow::Result<(Arc<dyn Store>, Option<StoreError>)> {
        if self.url()?.is_some() {
            return Ok((self.open(IfAbsent::Fail).await?, None));
        }
        let path = self.folder(IfAbsent::Fail)?;
        let (store, damage) = spawn_blocking(move || SledStore::open_to_salvage(&path)).await??;
        Ok((Arc::new(store), damage))
    }

    /// Writes a folder's store anew, so that its files keep nothing of what was deleted.
    pub async fn compact(&self) -> anyhow::Result<archive::Count> {
        ensure!(
            self.url()?.is_none(),
            "only a folder can be compacted; in PostgreSQL, run VACUUM FULL"
        );
        let (old, root) = (
            self.open(IfAbsent::Fail).await?,
            self.folder(IfAbsent::Fail)?,
        );
        let (draft, reserve) = (
            replacement::draft(&root),
            self.min_free_space.map(|it| it.0),
        );
        let new = spawn_blocking(move || SledStore::open(&draft, reserve)).await??;
        let (to, from) = tokio::io::duplex(1 << 20);
        let copied = tokio::try_join!(archive::export(&*old, to), archive::import(&new, from));
        drop(new);
        if copied.is_ok() {
            replacement::commit(&root)?;
        }
        drop(old);
        // Opening completes the replacement, or else removes the draft.
        self.open(IfAbsent::Fail).await?;
        Ok(copied?.0)
    }

    fn folder(&self, if_absent: IfAbsent) -> anyhow::Result<PathBuf> {
        let path = PathBuf::from(&self.store);
        let exists = ["db", "large"].iter().any(|name| path.join(name).exists());
        ensure!(
            if_absent == IfAbsent::Create || exists || replacement::is_under_way(&path),
            "there is no store in {}",
            path.display()
        );
        Ok(path)
    }

    async fn open_folder(&self, if_absent: IfAbsent) -> anyhow::Result<SledStore> {
        let (path, reserve) = (self.folder(if_absent)?, self.min_free_space);
        let open = move || SledStore::open(&path, reserve.map(|size| size.0));
        Ok(spawn_blocking(open).await??)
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
