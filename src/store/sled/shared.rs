//! What the writer and the readers of a folder share.

use std::{
    fs::File,
    sync::{Arc, OnceLock},
};

use tokio::sync::RwLock;

use super::{folder::Folder, keys::Writes, values::View, write_buffer::WriteBuffer};
use crate::store::StoreError;

pub struct Shared {
    pub db: sled::Db,
    pub folder: Arc<Folder>,
    /// Held by the writer from staging a group until it is durable and in sled. The lock is fair, so neither
    /// side starves the other.
    pub buffer: Arc<RwLock<WriteBuffer>>,
    /// Set when a write fails. sled may then show data that it has lost, so nothing more is read.
    pub failure: OnceLock<String>,
    pub _lock: File,
}

impl Shared {
    pub fn view<'a>(&'a self, buffer: &'a WriteBuffer) -> View<'a> {
        static NONE: Writes = Writes::new();
        View {
            tree: &self.db,
            folder: &self.folder,
            buffer,
            pending: &NONE,
        }
    }

    pub fn failure(&self) -> Option<StoreError> {
        self.failure
            .get()
            .map(|cause| StoreError::Backend(cause.as_str().into()))
    }
}
