//! Who is looking at a page, and what the request names.

use axum::{
    extract::{FromRequestParts, OriginalUri, Path, Query},
    http::{HeaderMap, header::COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{
    error::{PageError, Result},
    links,
    state::Console,
};
use crate::{
    api::checks,
    config::Proof,
    engine::{Caller, Error, Purpose},
    run::{Record, RunId},
};

pub const COOKIE_NAME: &str = "continuo_console";

/// Anyone else is sent to sign in, and from there back.
impl FromRequestParts<Console> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Response> {
        #[derive(Deserialize)]
        struct Scope {
            tenant: Option<String>,
        }

        let Query(Scope { tenant }) = Query::try_from_uri(&parts.uri).map_err(refusal)?;
        let tenant = checks::named_tenant(tenant.as_deref().map(str::as_bytes)).map_err(refusal)?;
        match console.engine.authenticate(tickets(&parts.headers), tenant) {
            Ok(caller) if caller.has_key() || console.is_local => Ok(caller),
            Ok(_) | Err(Error::InvalidKey) => {
                let wanted = parts.extensions.get().filter(|_| parts.method.is_safe());
                let wanted = wanted.and_then(|OriginalUri(uri)| uri.path_and_query());
                let next = wanted.map_or("", |it| it.as_str());
                Err(Redirect::to(&links::to("/sign-in", &[("next", next)])).into_response())
            }
            Err(error) => Err(refusal(error)),
        }
    }
}

fn refusal(error: impl Into<PageError>) -> Response {
    error.into().into_response()
}

fn tickets(headers: &HeaderMap) -> impl Iterator<Item = Proof> {
    let lines = headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|it| str::from_utf8(it.as_bytes()));
    let cookies = lines.flat_map(|line| line.split(';'));
    let own = cookies.filter_map(|it| it.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
    // Each costs a comparison with every key.
    own.take(4).flat_map(str::parse).map(Proof::Ticket)
}

/// The run that the path names, and the caller who asks for it.
pub struct NamedRun {
    pub console: Console,
    pub caller: Caller,
    id: RunId,
}

impl FromRequestParts<Console> for NamedRun {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Response> {
        let caller = Caller::from_request_parts(parts, console).await?;
        let id = Path::<String>::from_request_parts(parts, console)
            .await
            .ok();
        let id = id.and_then(|id| id.parse().ok());
        Ok(Self {
            id: id.ok_or_else(|| refusal(Error::RunNotFound))?,
            console: console.clone(),
            caller,
        })
    }
}

impl NamedRun {
    /// Its record, if the caller may have it for this `purpose`.
    pub async fn find(&self, purpose: Purpose) -> Result<Record> {
        Ok((self.console.engine.find(&self.caller, self.id, purpose)).await?)
    }
}
