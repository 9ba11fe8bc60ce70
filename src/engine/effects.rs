//! Carrying out stored [`Effect`]s, on any replica, until each has reached its upstream.

use std::{convert::Infallible, time::Duration};

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::shared::Shared;
use crate::{
    run::CallError,
    store::{Action, Effect, StoreError},
};

const PERIOD: Duration = Duration::from_secs(1);
const BATCH: usize = 32;
/// How long one try may take. After twice that, another replica takes its place.
const TRY_TIME: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(60 * 60);
/// By then providers have dropped a response by themselves.
const PATIENCE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

impl Shared {
    /// Tries each effect as it falls due.
    pub async fn deliver_effects(&self) -> Infallible {
        loop {
            let now = self.host.now();
            let due = self.store.take_effects(now, now + TRY_TIME * 2, BATCH);
            // Whatever else uses the store reports its outages.
            let due = due.await.unwrap_or_default();
            let may_have_more = due.len() == BATCH;
            join_all(due.into_iter().map(|effect| self.try_effect(effect))).await;
            if !may_have_more {
                sleep(PERIOD).await;
            }
        }
    }

    /// Cancels and deletes a generation that no run knows of. If that fails, it is tried again later.
    pub async fn discard(&self, upstream: String, response_id: String) {
        let now = self.host.now();
        let effect = Effect {
            action: Action::Discard,
            upstream,
            response_id,
            since: now,
            due: now + TRY_TIME * 2,
        };
        if let Err(error) = self.store.put_effects(std::slice::from_ref(&effect)).await {
            tracing::warn!(%error, "a cancel is not stored, and may be tried only once");
        }
        self.try_effect(effect).await;
    }

    async fn try_effect(&self, effect: Effect) {
        if let Err(error) = self.carry_out(effect).await {
            tracing::debug!(%error, "an effect is left for a later try");
        }
    }

    async fn carry_out(&self, mut effect: Effect) -> Result<(), StoreError> {
        let now = self.host.now();
        let (age, id) = (now.since(effect.since), &effect.response_id);
        if effect.action == Action::Delete && self.store.is_followed(id).await? {
            effect.since = now;
            effect.due = now + (self.tuning.retention / 4).min(MAX_PAUSE * 24);
            return self.store.put_effects(&[effect]).await;
        }
        let called = timeout(TRY_TIME, self.call_upstream(&effect, age)).await;
        if let Err(error) = called.map_err(CallError::doubtful).flatten() {
            let (upstream, gives_up) = (&effect.upstream, age > PATIENCE);
            tracing::warn!(upstream, response_id = id, %error, gives_up, "the upstream still has a response");
            if !gives_up {
                effect.due = now + (age / 2).clamp(PERIOD, MAX_PAUSE);
                return self.store.put_effects(&[effect]).await;
            }
        }
        self.store.finish_effect(effect.id()).await
    }

    async fn call_upstream(&self, effect: &Effect, age: Duration) -> Result<(), CallError> {
        let upstream = self.upstreams.get(&effect.upstream);
        let upstream = upstream.ok_or_else(|| CallError::doubtful("it is not configured"))?;
        if effect.action == Action::Discard
            && let Err(error) = upstream.api.cancel(&effect.response_id).await
            && !self
                .patience(upstream, self.outages.jitter)
                .ends_cancel(&error, age)
        {
            return Err(error);
        }
        upstream.api.delete(&effect.response_id).await
    }
}
