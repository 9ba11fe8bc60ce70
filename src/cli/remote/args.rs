//! The arguments that several commands share.

use crate::client::Target;

#[derive(clap::Args)]
pub struct Named {
    /// A resume token or a run id
    #[arg(value_name = "TOKEN_OR_ID")]
    pub target: Target,
}

#[derive(clap::Args)]
pub struct SessionId {
    /// The session's id
    pub id: String,
}
