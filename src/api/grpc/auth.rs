//! Whose call this is. It is settled from the headers, before any of the body is read.

use std::sync::Arc;

use tonic::{Request, Status, service::Interceptor};

use crate::{
    api::checks,
    config::Proof,
    engine::{Caller, Engine, Error},
};

/// Maps a call's bearer key to its holder.
#[derive(Clone)]
pub struct Authenticator(pub(super) Arc<Engine>);

impl Interceptor for Authenticator {
    fn call(&mut self, mut call: Request<()>) -> Result<Request<()>, Status> {
        let authorization = call.metadata().get("authorization");
        let key = authorization.and_then(|it| checks::bearer_key(it.to_str().ok()?));
        let tenant = call.metadata().get(checks::TENANT_HEADER);
        let tenant = checks::named_tenant(tenant.map(|it| it.as_bytes()))?;
        let caller = self.0.authenticate(key.map(Proof::of_key), tenant)?;
        call.extensions_mut().insert(caller);
        Ok(call)
    }
}

/// Who makes a call, and its message.
pub fn open<T>(call: Request<T>) -> Result<(Caller, T), Error> {
    let (_, mut extensions, message) = call.into_parts();
    Ok((extensions.remove().ok_or(Error::InvalidKey)?, message))
}
