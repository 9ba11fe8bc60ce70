//! Where a run's next create goes, and its wait for a turn there.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt};
use crate::{
    engine::{inserter::WAITING_FOR_SLOT, pacer::Pacer, shared::PacedUpstream},
    run::{CreateRetry, Input},
};

const RATE_LIMITED: &str = "waiting for a turn: the upstream is limiting the rate of requests";

impl Driver {
    /// Moves the run to the best of its routes, and waits until it may send a create there.
    pub(super) async fn wait_to_send(&mut self) -> Result<Arc<PacedUpstream>, Interrupt> {
        let upstream = loop {
            self.choose_route();
            let upstream = self.upstream().await?;
            self.wait_for_slot().await?;
            // The upstream may have gone down while the run was in its queue.
            if !(upstream.rest.is_resting() && self.choose_route()) {
                break upstream;
            }
        };
        let pause = self.retry().pause(Instant::now().into_std());
        if !pause.is_zero() {
            self.wait_or_leave(sleep(pause)).await?;
        }
        let pacer = self.pacer(&upstream);
        // A refusal of the run's own says more.
        if pacer.is_holding()
            && matches!(&*self.machine.record().wait_reason, "" | WAITING_FOR_SLOT)
        {
            self.apply(Input::Waiting(RATE_LIMITED.to_owned()));
        }
        self.wait_or_leave(pacer.turn()).await?;
        Ok(upstream)
    }

    /// What the refusals on the run's present route have taught.
    pub(super) fn retry(&mut self) -> &mut CreateRetry {
        self.creates.routing.retry(self.machine.record().route)
    }

    pub(super) fn pacer(&self, upstream: &PacedUpstream) -> Arc<Pacer> {
        let route = self.creates.routing.route(self.machine.record().route);
        upstream.pacers.of(&route.model)
    }

    /// Whether the run's slot is one that it may still send a create on.
    pub(super) fn has_valid_slot(&self) -> bool {
        let permit = self.permit.as_ref();
        permit.is_none_or(|it| self.shared.slots.is_valid(it, self.machine.record()))
    }

    /// A generation has come to nothing, and another is to follow.
    pub(super) fn note_loss(&mut self) {
        let record = self.machine.record();
        let earlier = record.paid_attempts().saturating_sub(1) + record.continuations.without_gain;
        self.creates.routing.set_back(record.route);
        self.retry().lost(earlier, Instant::now().into_std());
    }

    /// Returns whether the run has moved.
    fn choose_route(&mut self) -> bool {
        let record = self.machine.record();
        if record.routes.is_empty() || !self.machine.may_move() {
            return false;
        }
        let is_resting = |route: &_| self.shared.is_resting(route);
        let best = (self.creates.routing).choose(Instant::now().into_std(), is_resting);
        let moves = best != record.route;
        if moves {
            self.apply(Input::Moved(best));
            let upstream = &self.machine.record().upstream;
            tracing::info!(upstream, "the run moves");
        }
        moves
    }

    async fn wait_for_slot(&mut self) -> Result<(), Interrupt> {
        let Some(mut permit) = self.permit.take() else {
            return Ok(());
        };
        if !self.shared.slots.is_valid(&permit, self.machine.record()) {
            let (shared, record) = (Arc::clone(&self.shared), self.machine.record().clone());
            let requeuing = shared.slots.requeue(&mut permit, &record, &shared.outages);
            self.wait_or_leave(requeuing).await??;
        }
        if permit.is_queued() {
            self.apply(Input::Waiting(WAITING_FOR_SLOT.to_owned()));
            self.wait_or_leave(permit.granted()).await?;
        }
        self.permit = Some(permit);
        Ok(())
    }
}
