//! Checking the fields that several requests share.

use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

use crate::{
    api::checks::{self, at_most, name},
    engine::{Error, Result, UsageQuery},
    limits, pb,
    run::{Filter, RunState, Token},
    time::Timestamp,
};

/// How a request names its run. Each request has a generated type of its own for this.
pub enum Target {
    ResumeToken(String),
    RunId(String),
}

macro_rules! targets {
    ($($request:ident),+) => {$(
        impl From<pb::$request::Target> for Target {
            fn from(target: pb::$request::Target) -> Self {
                match target {
                    pb::$request::Target::ResumeToken(token) => Self::ResumeToken(token),
                    pb::$request::Target::RunId(id) => Self::RunId(id),
                }
            }
        }
    )+};
}
targets!(
    poll_run_request,
    stream_run_request,
    cancel_run_request,
    delete_run_request
);

pub fn token(target: Option<Target>) -> Result<Token> {
    match target {
        Some(Target::ResumeToken(token)) => token
            .parse()
            .map_err(|error| Error::invalid("resume_token", error)),
        Some(Target::RunId(id)) if id.trim().is_empty() => {
            Err(Error::invalid("run_id", "is empty"))
        }
        Some(Target::RunId(id)) => id
            .trim()
            .parse()
            .map(Token::beginning)
            .map_err(|_| Error::RunNotFound),
        None => Err(Error::invalid("resume_token", "or `run_id` has to be set")),
    }
}

pub fn duration(field: &str, duration: prost_types::Duration) -> Result<Duration> {
    duration
        .try_into()
        .map_err(|_| Error::invalid(field, "is negative"))
}

pub fn session_id(id: &str) -> Result<&str> {
    if id.is_empty() {
        return Err(Error::invalid("session_id", "is empty"));
    }
    name("session_id", id, limits::NAME_SIZE).map(|()| id)
}

pub fn page_size(asked: u32) -> usize {
    match asked {
        0 => 50,
        asked => (asked as usize).min(limits::PAGE_SIZE),
    }
}

pub fn page_token<T: FromStr>(token: &str) -> Result<Option<T>> {
    let token = (!token.is_empty()).then(|| token.parse()).transpose();
    token.map_err(|_| Error::invalid("page_token", "is not the `next_page_token` of such a list"))
}

pub fn filter(request: pb::ListRunsRequest) -> Result<Filter> {
    let pb::ListRunsRequest {
        state,
        agent,
        session_id,
        labels,
        unanswered,
        start_time,
        end_time,
        ..
    } = request;
    let state =
        pb::RunState::try_from(state).map_err(|_| Error::invalid("state", "is no known state"))?;
    name("agent", &agent, limits::NAME_SIZE)?;
    name("session_id", &session_id, limits::NAME_SIZE)?;
    checks::labels("labels", &labels)?;
    let state = match state {
        pb::RunState::Unspecified => None,
        pb::RunState::Queued => Some(RunState::Queued),
        pb::RunState::Running => Some(RunState::Running),
        pb::RunState::Completed => Some(RunState::Completed),
        pb::RunState::InputRequired => Some(RunState::InputRequired),
        pb::RunState::Incomplete => Some(RunState::Incomplete),
        pb::RunState::Failed => Some(RunState::Failed),
        pb::RunState::Cancelled => Some(RunState::Cancelled),
    };
    let (since, until) = period(start_time, end_time)?;
    Ok(Filter {
        since,
        until,
        state,
        agent,
        session_id,
        labels,
        is_unanswered: unanswered,
        ..Filter::default()
    })
}

pub fn usage_query(request: pb::GetUsageRequest) -> Result<UsageQuery> {
    name("agent", &request.agent, limits::NAME_SIZE)?;
    checks::labels("labels", &request.labels)?;
    at_most(
        "group_by",
        request.group_by.len(),
        limits::GROUP_BY,
        "entries",
    )?;
    let (since, until) = period(request.start_time, request.end_time)?;
    let dimension =
        |text: &String| name("group_by", text, limits::NAME_SIZE).and_then(|()| text.parse());
    Ok(UsageQuery {
        since,
        until,
        group_by: request
            .group_by
            .iter()
            .map(dimension)
            .collect::<Result<_>>()?,
        agent: request.agent,
        labels: request.labels,
    })
}

fn period(
    start: Option<prost_types::Timestamp>,
    end: Option<prost_types::Timestamp>,
) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
    // Runs have whole milliseconds, so one that is in the millisecond of a bound is before it.
    let rounded_up = |field, time| {
        let time = SystemTime::try_from(time).ok();
        let time = time.and_then(|it| it.checked_add(Duration::from_nanos(999_999)));
        time.map(Timestamp::from)
            .ok_or_else(|| Error::invalid(field, "is out of range"))
    };
    let start = start.map(|it| rounded_up("start_time", it)).transpose()?;
    let end = end.map(|it| rounded_up("end_time", it)).transpose()?;
    if end.is_some() && end < start {
        return Err(Error::invalid("end_time", "is before `start_time`"));
    }
    Ok((start, end))
}
