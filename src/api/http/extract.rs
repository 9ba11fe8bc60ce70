//! The parts of a request that several routes take: its tenant, its body, its ids and its query.

use std::{iter::successors, str::FromStr};

use axum::{
    RequestPartsExt,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{
        HeaderMap, Method, StatusCode,
        header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
        request::Parts,
    },
};
use bytesize::ByteSize;
use futures::TryStreamExt;

use super::{
    error::{HttpError, Result},
    state::Api,
};
use crate::{
    api::{checks, uploads::Upload},
    config::Proof,
    engine::{Caller, Error, ItemQuery, Purpose},
    limits,
    run::{Record, RunId},
};

/// The most items in a page, and how many there are by default, as at OpenAI.
const MAX_PAGE: usize = 100;
const DEFAULT_PAGE: usize = 20;

/// The caller is settled from the headers, before any of the body is read.
impl FromRequestParts<Api> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let bearer = header(&parts.headers, AUTHORIZATION.as_str()).and_then(checks::bearer_key);
        // Azure's SDKs can send both, with a placeholder in one.
        let keys = header(&parts.headers, "api-key").into_iter().chain(bearer);
        let tenant = parts.headers.get(checks::TENANT_HEADER);
        let tenant = checks::named_tenant(tenant.map(|it| it.as_bytes()))?;
        Ok(api.engine.authenticate(keys.map(Proof::of_key), tenant)?)
    }
}

/// The run that the path names, and a caller who may do with it what the method says.
pub struct Run(pub Record, pub Caller);

impl FromRequestParts<Api> for Run {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let caller: Caller = parts.extract_with_state(api).await?;
        let id = parts.extract::<Path<String>>().await.ok();
        let id: RunId = id
            .and_then(|id| id.parse().ok())
            .ok_or(Error::RunNotFound)?;
        let purpose = match parts.method {
            Method::GET | Method::HEAD => Purpose::Read,
            // Nothing else is posted to a response.
            Method::POST => Purpose::Cancel,
            _ => Purpose::Change,
        };
        Ok(Self(api.engine.find(&caller, id, purpose).await?, caller))
    }
}

/// The conversation that the path names, which may not exist.
pub struct Conversation {
    pub tenant: String,
    pub id: String,
    /// The item that the path names, or empty.
    pub item: String,
}

impl FromRequestParts<Api> for Conversation {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let caller: Caller = parts.extract_with_state(api).await?;
        let ids = parts.extract::<Path<Vec<String>>>().await;
        let mut ids = ids.map_err(|_| Error::SessionNotFound)?.0.into_iter();
        let (id, item) = (
            ids.next().unwrap_or_default(),
            ids.next().unwrap_or_default(),
        );
        checks::name("conversation", &id, limits::NAME_SIZE)?;
        let tenant = match parts.method.is_safe() {
            true => caller.tenant_to_read(&id)?.to_owned(),
            false => caller.own_tenant()?.to_owned(),
        };
        Ok(Self { tenant, id, item })
    }
}

/// The text of a JSON body. No body at all reads as an empty object.
pub struct JsonText(pub String, pub Option<Upload>);

impl FromRequest<Api> for JsonText {
    type Rejection = HttpError;

    async fn from_request(request: Request, _: &Api) -> Result<Self> {
        let (
            Parts {
                headers,
                mut extensions,
                ..
            },
            body,
        ) = request.into_parts();
        let stated = header(&headers, CONTENT_LENGTH.as_str()).and_then(|it| it.parse().ok());
        check_size(stated.unwrap_or(0))?;
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await.map_err(unread)? {
            check_size(bytes.len() + chunk.len())?;
            bytes.reserve_exact(stated.unwrap_or(0).saturating_sub(bytes.len()));
            bytes.extend_from_slice(&chunk);
        }
        if bytes.is_empty() {
            return Ok(Self("{}".to_owned(), None));
        }
        check_type(&headers)?;
        let mut text =
            String::from_utf8(bytes).map_err(|_| Error::invalid("body", "is not UTF-8"))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Self(text, extensions.remove()))
    }
}

/// Why a body has ended early.
fn unread(error: axum::Error) -> Error {
    let mut causes = successors(Some(&error as &dyn std::error::Error), |it| it.source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(Error::UploadStalled) => Error::UploadStalled,
        Some(Error::TooManyUploads) => Error::TooManyUploads,
        _ => Error::invalid("body", "was cut off"),
    }
}

fn check_size(size: usize) -> Result<()> {
    if size > limits::REQUEST_SIZE {
        let message = format!(
            "the body is over the limit of {}",
            ByteSize(limits::REQUEST_SIZE as u64)
        );
        return Err(HttpError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "REQUEST_TOO_LARGE",
            message,
        ));
    }
    Ok(())
}

/// A web page can send other types without asking first.
fn check_type(headers: &HeaderMap) -> Result<()> {
    let media_type = header(headers, CONTENT_TYPE.as_str()).and_then(|it| it.split(';').next());
    let is_json = media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"));
    let is_plain = header(headers, CONTENT_ENCODING.as_str()).is_none_or(|it| it == "identity");
    if !(is_json && is_plain) {
        let message =
            "the body has to be uncompressed JSON, sent with `Content-Type: application/json`";
        return Err(HttpError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "UNSUPPORTED_MEDIA_TYPE",
            message,
        ));
    }
    Ok(())
}

/// The query. Parameters that a route does not know, such as `api-version`, are ignored.
pub struct Parameters(Vec<(String, String)>);

impl FromRequestParts<Api> for Parameters {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        let query = Query::try_from_uri(&parts.uri);
        Ok(Self(
            query
                .map_err(|_| Error::invalid("query", "is malformed"))?
                .0,
        ))
    }
}

impl Parameters {
    /// A parameter, which has to be `what` if it is set.
    pub fn get<T: FromStr>(&self, name: &str, what: &str) -> Result<Option<T>, Error> {
        let found = self
            .0
            .iter()
            .rfind(|(key, value)| key == name && !value.is_empty());
        parse(name, found.map(|(_, value)| value.as_str()), what)
    }

    /// The page of items that it asks for.
    pub fn page(&self) -> Result<ItemQuery, Error> {
        let limit = self.get("limit", "a number")?.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Error::invalid(
                "limit",
                format!("has to be from 1 to {MAX_PAGE}"),
            ));
        }
        let is_newest_first = match self.get::<String>("order", "text")?.as_deref() {
            None | Some("desc") => true,
            Some("asc") => false,
            Some(_) => return Err(Error::invalid("order", "has to be `asc` or `desc`")),
        };
        Ok(ItemQuery {
            after: self.get("after", "the id of an item in this list")?,
            limit,
            is_newest_first,
        })
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// A header, which has to be `what` if it is set.
pub fn parse_header<T: FromStr>(
    headers: &HeaderMap,
    name: &str,
    what: &str,
) -> Result<Option<T>, Error> {
    match header(headers, name) {
        None if headers.contains_key(name) => Err(Error::invalid(name, "is not UTF-8")),
        text => parse(name, text.filter(|it| !it.is_empty()), what),
    }
}

fn parse<T: FromStr>(name: &str, text: Option<&str>, what: &str) -> Result<Option<T>, Error> {
    let value = text.map(str::parse).transpose();
    value.map_err(|_| Error::invalid(name, format!("has to be {what}")))
}
