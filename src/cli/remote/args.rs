//! The arguments that several commands share.

use std::time::SystemTime;

use prost_types::Timestamp;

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

#[derive(clap::Args)]
pub struct Period {
    /// Only runs from this time on: an age such as 2h, or 2027-01-31, or 2027-01-31T09:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    /// Only runs from before this time. A date or a time without a zone is in UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub until: Option<Timestamp>,
}

/// Parses `NAME=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected a name, `=` and a value"),
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let age = humantime::parse_duration(text).ok();
    let past = age.and_then(|age| SystemTime::now().checked_sub(age));
    (past.map(Into::into).or_else(|| text.trim().parse().ok()))
        .ok_or("must be an age such as 2h, a date such as 2027-01-31, or an RFC 3339 time")
}
