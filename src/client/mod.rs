//! The Rust client.
//!
//! A [`Client`] retries, reconnects and resumes by itself, so a restart of the server shows in the
//! caller's code only as a pause. Dropping a future or a stream stops the waiting, never the run.
//!
//! ```no_run
//! use continuo::client::Client;
//! use futures::TryStreamExt;
//!
//! # async fn example() -> Result<(), continuo::client::Error> {
//! let client = Client::new("127.0.0.1:50051")?;
//! println!("{}", client.run("Name a colour.").await?.text());
//!
//! let mut updates = client.stream("Write a long story.").await?;
//! while let Some(update) = updates.try_next().await? {
//!     // `client.resume(update.resume_token)` yields the rest, in any process.
//!     print!("{}", update.text());
//! }
//! # Ok(())
//! # }
//! ```

mod address;
mod answers;
mod builder;
mod connection;
mod error;
mod link;
mod manage;
mod pages;
mod payload;
mod request;
mod retry;
mod round;
mod runs;
mod sessions;
mod snapshot;
mod stream;
mod tool_loop;
mod tools;

use std::{fmt, sync::Arc};

pub use self::{
    builder::Builder,
    error::{Error, Result},
    link::Link,
    request::Target,
    runs::Started,
    sessions::Entry,
    snapshot::Snapshot,
    stream::RunStream,
    tools::{Approval, Call, FromCall, Tools},
};
use self::{connection::Connection, link::Observer};

/// Where a server listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// A handle to a Continuo service. Clones are cheap and share one connection.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    observer: Option<Observer>,
}

impl Client {
    /// A clone whose calls and streams tell `observer` when they lose and regain the server.
    pub fn observed(&self, observer: impl Fn(Link<'_>) + Send + Sync + 'static) -> Self {
        Self {
            connection: Arc::clone(&self.connection),
            observer: Some(Arc::new(observer)),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("address", &self.connection.address())
            .finish_non_exhaustive()
    }
}
