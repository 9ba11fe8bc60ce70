//! What every API checks of a request, and does about the engine's refusals.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    engine::{Error, Result},
    limits,
    responses::Options,
};

/// The header in which an operator can name a tenant.
pub const TENANT_HEADER: &str = "continuo-tenant";

/// The key in an `authorization` header.
pub fn bearer_key(authorization: &str) -> Option<&str> {
    let (scheme, key) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key)
}

/// The tenant in a [`TENANT_HEADER`].
pub fn named_tenant(header: Option<&[u8]>) -> Result<Option<&str>> {
    let tenant = header.map(str::from_utf8).transpose();
    let tenant = tenant.map_err(|_| Error::invalid(TENANT_HEADER, "is not UTF-8"))?;
    name(TENANT_HEADER, tenant.unwrap_or_default(), limits::NAME_SIZE).map(|()| tenant)
}

/// Logs what the caller is not told. The causes can name hosts and paths, which are the operator's business.
pub fn log_cause(error: &Error) {
    match error {
        Error::StoreUnavailable(cause) => {
            tracing::warn!(%cause, "a call found the store unavailable")
        }
        Error::StoreDamaged(_) => tracing::error!(%error, "a call failed"),
        Error::Internal(cause) => tracing::error!(%cause, "a call failed"),
        _ => {}
    }
}

pub fn timeout(field: &str, timeout: Option<Duration>) -> Result<()> {
    if timeout.is_some_and(|timeout| timeout.is_zero() || timeout > limits::TIMEOUT) {
        return Err(Error::invalid(
            field,
            "has to be above zero and at most 365 days",
        ));
    }
    Ok(())
}

/// The attempts that a run may use, of which it has at least one.
pub fn attempts(field: &str, asked: u32) -> Result<u32> {
    at_most(field, asked as usize, limits::ATTEMPTS as usize, "attempts")?;
    Ok(asked.max(1))
}

pub fn tools(options: &Options) -> Result<()> {
    at_most(
        "options_json.tools",
        options.tool_count(),
        limits::TOOLS,
        "tools",
    )
}

pub fn at_most(field: &str, size: usize, limit: usize, unit: &str) -> Result<()> {
    if size > limit {
        return Err(Error::invalid(
            field,
            format!("has {size} {unit}, and the limit is {limit}"),
        ));
    }
    Ok(())
}

/// Checks text that names something, and so ends up in keys, indexes and listings.
pub fn name(field: &str, name: &str, limit: usize) -> Result<()> {
    at_most(field, name.len(), limit, "bytes")?;
    if name.contains(char::is_control) {
        return Err(Error::invalid(field, "holds a control character"));
    }
    Ok(())
}

pub fn labels(field: &str, labels: &BTreeMap<String, String>) -> Result<()> {
    at_most(field, labels.len(), limits::LABELS, "entries")?;
    for (key, value) in labels {
        if key.is_empty() {
            return Err(Error::invalid(field, "has an empty key"));
        }
        name(&format!("{field}.key"), key, limits::LABEL_KEY_SIZE)?;
        at_most(
            &format!("{field}[{key:?}]"),
            value.len(),
            limits::LABEL_VALUE_SIZE,
            "bytes",
        )?;
    }
    Ok(())
}
