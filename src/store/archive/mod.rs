//! Copying a stopped store to a file, and from there into a store of either kind.

mod export;
mod file;
mod import;
mod salvage;

use std::fmt;

use anyhow::ensure;

pub use self::{
    export::{export, to_new_file},
    import::{import, import_file},
    salvage::salvage,
};
use super::Store;

/// A store holds this session while an import is under way. No caller can name it.
const IMPORTING: (&str, &str) = ("", "\u{1}importing");

/// What was copied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    runs: u64,
    sessions: u64,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        let Self { runs, sessions } = *self;
        write!(f, "{runs} run{} and ", plural(runs))?;
        write!(f, "{sessions} session{}", plural(sessions))
    }
}

/// Refuses a store that has only part of what was meant for it.
pub(super) async fn ensure_whole(store: &dyn Store) -> anyhow::Result<()> {
    ensure!(
        store.session(IMPORTING.0, IMPORTING.1).await?.is_none(),
        "an import into this store has not finished; if it was interrupted, \
         delete the folder or the tables and import again"
    );
    Ok(())
}

/// A folder is guarded by its lock; this does the same for a database.
async fn ensure_stopped(store: &dyn Store) -> anyhow::Result<()> {
    if let Some(replicas) = store.replicas() {
        ensure!(
            !replicas.has_others().await?,
            "a replica is using the store; stop them all first"
        );
    }
    Ok(())
}
