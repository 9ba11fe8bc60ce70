//! Whose call this is. It is settled from the headers, before any of the body is read.

use std::sync::Arc;

use tonic::{Request, Status, service::Interceptor};

use crate::{
    api::checks,
    engine::{Engine, Error},
};

/// Maps a call's bearer key to its tenant.
#[derive(Clone)]
pub struct Authenticator(pub(super) Arc<Engine>);

/// The caller's tenant; empty on a service that has none.
#[derive(Clone)]
struct Tenant(String);

impl Interceptor for Authenticator {
    fn call(&mut self, mut call: Request<()>) -> Result<Request<()>, Status> {
        let authorization = call.metadata().get("authorization");
        let key = authorization.and_then(|it| checks::bearer_key(it.to_str().ok()?));
        let tenant = checks::tenant(&self.0, key)?;
        call.extensions_mut().insert(Tenant(tenant));
        Ok(call)
    }
}

/// A call's tenant and message.
pub fn open<T>(call: Request<T>) -> Result<(String, T), Error> {
    let (_, mut extensions, message) = call.into_parts();
    let Tenant(tenant) = extensions.remove().ok_or(Error::InvalidKey)?;
    Ok((tenant, message))
}
