//! Whose call this is. It is settled from the headers, before any of the body is read.

use std::sync::Arc;

use tonic::{Request, Status, service::Interceptor};

use crate::engine::{Engine, Error};

/// Maps a call's bearer key to its tenant.
#[derive(Clone)]
pub struct Authenticator(pub(super) Arc<Engine>);

/// The caller's tenant; empty on a service that has none.
#[derive(Clone)]
struct Tenant(String);

impl Interceptor for Authenticator {
    fn call(&mut self, mut call: Request<()>) -> Result<Request<()>, Status> {
        let config = self.0.config();
        let tenant = if config.tenants.is_empty() {
            ""
        } else {
            bearer_key(&call)
                .and_then(|key| config.authenticate(key))
                .ok_or(Error::InvalidKey)?
        };
        call.extensions_mut().insert(Tenant(tenant.to_owned()));
        Ok(call)
    }
}

fn bearer_key(call: &Request<()>) -> Option<&str> {
    let (scheme, key) = call
        .metadata()
        .get("authorization")?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

/// A call's tenant and message.
pub fn open<T>(call: Request<T>) -> Result<(String, T), Error> {
    let (_, mut extensions, message) = call.into_parts();
    let Tenant(tenant) = extensions.remove().ok_or(Error::InvalidKey)?;
    Ok((tenant, message))
}
