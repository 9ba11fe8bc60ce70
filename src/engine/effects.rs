//! Carrying out stored [`Effect`]s, on any replica, until each has arrived.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, slice, sync::Arc, time::Duration};

use async_stream::stream;
use futures::StreamExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::shared::Shared;
use crate::{
    run::{CallError, Notice, Record},
    store::{Action, Effect, StoreError, Tries},
    telemetry,
    time::{DAY, HOUR, Timestamp},
};

const PERIOD: Duration = Duration::from_secs(1);
const BATCH: usize = 32;
/// How many may be under way to one upstream or webhook. A dead one keeps only its own waiting.
const MAX_UNDER_WAY: usize = 64;
/// How long an effect stays with a replica that says no more of it. One at work renews that.
const HOLD: Duration = Duration::from_secs(6);
/// How long an upstream gets for one try.
const TRY_TIME: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = HOUR;

impl Shared {
    /// Tries each effect as it falls due.
    pub async fn deliver_effects(&self) -> Infallible {
        let due = stream! {
            let mut rooms = Rooms::default();
            loop {
                let now = self.host.now();
                // Whatever else uses the store reports its outages.
                let due = self.store.take_effects(now, now + HOLD, BATCH).await.unwrap_or_default();
                let (may_have_more, mut crowded_out) = (due.len() == BATCH, Vec::new());
                for effect in due {
                    match rooms.enter(&effect.action) {
                        Some(place) => yield (effect, place),
                        None => crowded_out.push(put_off(effect, now)),
                    }
                }
                if !crowded_out.is_empty() {
                    drop(self.store.put_effects(&crowded_out).await);
                }
                if !may_have_more {
                    drop(timeout(PERIOD, self.effects_due.notified()).await);
                }
            }
        };
        due.for_each_concurrent(None, async |(effect, _place)| self.try_effect(effect).await)
            .await;
        std::future::pending().await
    }

    /// The deliveries that fall due as `run` settles.
    pub fn notices_of(&self, run: &Record) -> Vec<Effect> {
        let Some((event, notice)) = (!self.webhooks.is_empty())
            .then(|| Notice::of(run))
            .flatten()
        else {
            return Vec::new();
        };
        let webhooks = self.webhooks.iter();
        let told = webhooks.filter(|(_, it)| it.config.wants(&run.tenant, &run.agent, event));
        let actions = told.map(|(name, _)| Action::Notify {
            webhook: name.clone(),
            notice: notice.clone(),
            tries: Tries::default(),
            expiry: run.settlement().map_or(run.deadline, |it| it.expiry),
        });
        actions.map(|it| Effect::new(it, self.host.now())).collect()
    }

    /// Cancels and deletes a generation that no run knows of. If that fails, it is tried again later.
    pub async fn discard(&self, upstream: String, response_id: String) {
        let action = Action::Discard {
            upstream,
            response_id,
        };
        let mut effect = Effect::new(action, self.host.now());
        if let Err(error) = self.hold(&mut effect).await {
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
        if let Action::Delete { response_id, .. } = &effect.action
            && self.store.is_followed(response_id).await?
        {
            (effect.since, effect.due) = (now, now + (self.tuning.retention / 4).min(DAY));
            return self.store.put_effects(&[effect]).await;
        }
        let mut attempt = pin!(self.attempt(effect.clone()));
        let next = loop {
            match timeout(HOLD / 3, &mut attempt).await {
                Ok(next) => break next,
                Err(_) => drop(self.hold(&mut effect).await),
            }
        };
        match next {
            Some(next) => self.store.put_effects(&[next]).await,
            None => self.store.finish_effect(effect.id()).await,
        }
    }

    async fn hold(&self, effect: &mut Effect) -> Result<(), StoreError> {
        effect.due = self.host.now() + HOLD;
        self.store.put_effects(slice::from_ref(effect)).await
    }

    /// Returns what takes the place of `effect`, if anything does.
    async fn attempt(&self, mut effect: Effect) -> Option<Effect> {
        let age = self.host.now().since(effect.since);
        let cancels = matches!(effect.action, Action::Discard { .. });
        match &mut effect.action {
            Action::Discard {
                upstream,
                response_id,
            }
            | Action::Delete {
                upstream,
                response_id,
            } => {
                let removal = timeout(TRY_TIME, self.remove(upstream, response_id, cancels, age));
                let error = removal.await.map_err(CallError::doubtful).flatten().err()?;
                // By then providers have dropped a response by themselves.
                let gives_up = age > DAY * 90;
                tracing::warn!(upstream, response_id, %error, gives_up, "the upstream still has a response");
                (!gives_up).then(|| put_off(effect, self.host.now()))
            }
            Action::Notify {
                webhook,
                notice,
                tries,
                expiry,
            } => {
                let sent = match self.webhooks.get(webhook) {
                    Some(endpoint) => endpoint.send(notice, self.host.now()).await,
                    // In a rollout, another replica may have it.
                    None => Err("it is not configured".to_owned()),
                };
                let gives_up = sent.is_err() && age > DAY;
                telemetry::webhook_tried(webhook, notice, &sent, gives_up);
                *tries = Tries {
                    count: tries.count + 1,
                    last: Some(self.host.now()),
                    error: sent.err(),
                };
                if tries.error.is_some() && !gives_up {
                    return Some(put_off(effect, self.host.now()));
                }
                let action = Action::ForgetDelivery {
                    webhook: webhook.clone(),
                    notice_id: notice.id.clone(),
                    tries: tries.clone(),
                };
                Some(Effect {
                    action,
                    since: effect.since,
                    due: *expiry,
                })
            }
            Action::ForgetApprovalRequest { .. }
            | Action::ForgetClaim { .. }
            | Action::ForgetDelivery { .. } => None,
        }
    }

    async fn remove(
        &self,
        upstream: &str,
        id: &str,
        cancels: bool,
        age: Duration,
    ) -> Result<(), CallError> {
        let upstream = self.upstreams.get(upstream);
        let upstream = upstream.ok_or_else(|| CallError::doubtful("it is not configured"))?;
        let patience = self.patience(upstream, self.outages.jitter);
        if cancels
            && let Err(error) = upstream.api.cancel(id).await
            && !patience.ends_cancel(&error, age)
        {
            return Err(error);
        }
        upstream.api.delete(id).await
    }
}

fn put_off(effect: Effect, now: Timestamp) -> Effect {
    let due = now + (now.since(effect.since) / 2).clamp(PERIOD, MAX_PAUSE);
    Effect { due, ..effect }
}

/// The room that each receiver has for effects that are under way.
#[derive(Default)]
struct Rooms(BTreeMap<String, Arc<Semaphore>>);

impl Rooms {
    fn enter(&mut self, action: &Action) -> Option<OwnedSemaphorePermit> {
        let receiver = match action {
            Action::Discard { upstream, .. } | Action::Delete { upstream, .. } => {
                format!("upstream {upstream}")
            }
            Action::Notify { webhook, .. } => format!("webhook {webhook}"),
            Action::ForgetApprovalRequest { .. }
            | Action::ForgetClaim { .. }
            | Action::ForgetDelivery { .. } => String::new(),
        };
        let room = self
            .0
            .entry(receiver)
            .or_insert_with(|| Semaphore::new(MAX_UNDER_WAY).into());
        Arc::clone(room).try_acquire_owned().ok()
    }
}
