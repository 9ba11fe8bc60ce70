//! Which of a run's upstreams gets its next create.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{
    backoff::Jitter,
    call_error::{CallError, CallErrorKind},
    create_retry::CreateRetry,
    failure::{Failure, Reason},
};

/// An upstream, and the model to ask it for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The upstream's name.
    pub upstream: String,
    /// Empty leaves the choice to the upstream.
    pub model: String,
}

/// What a run has learnt of each of its routes. The first is its own, and the others are fallbacks.
pub struct Routing(Vec<Tried>);

struct Tried {
    route: Route,
    retry: CreateRetry,
    /// How often it has let the run down.
    setbacks: u32,
    /// Why it is not tried again.
    failure: Option<Failure>,
}

impl Routing {
    /// Each of the `routes` has its refusals waited out for as long as `patience`.
    pub fn new(routes: Vec<Route>, patience: Duration, jitter: Jitter) -> Self {
        let untried = |route| Tried {
            route,
            retry: CreateRetry::new(patience, jitter),
            setbacks: 0,
            failure: None,
        };
        Self(routes.into_iter().map(untried).collect())
    }

    /// Rules out the routes whose upstreams have left the configuration, unless all have.
    pub fn keep_configured(&mut self, is_configured: impl Fn(&Route) -> bool) {
        if self.0.iter().any(|it| is_configured(&it.route)) {
            for tried in self.0.iter_mut().filter(|it| !is_configured(&it.route)) {
                tried.failure = Some(Failure::new(Reason::UpstreamError, "it is not configured"));
            }
        }
    }

    /// The route with this index.
    pub fn route(&self, index: usize) -> &Route {
        &self.0[index].route
    }

    /// What the refusals on a route have taught.
    pub fn retry(&mut self, index: usize) -> &mut CreateRetry {
        &mut self.0[index].retry
    }

    /// The route that can be tried soonest. Of those that can now, one that has failed less goes
    /// first, and then one that is not resting.
    pub fn choose(&self, now: Instant, is_resting: impl Fn(&Route) -> bool) -> usize {
        let open = self.0.iter().enumerate();
        let open = open.filter(|(_, it)| it.failure.is_none());
        let rank = |it: &Tried| (it.retry.pause(now), it.setbacks, is_resting(&it.route));
        open.min_by_key(|(_, it)| rank(it)).map_or(0, |it| it.0)
    }

    /// Notes that a route has refused the run or lost its generation, and may be tried again.
    pub fn set_back(&mut self, index: usize) {
        self.0[index].setbacks += 1;
    }

    /// Takes a route's last refusal. Returns how the run fails, unless it `may_move` and has somewhere to go.
    pub fn give_up(&mut self, index: usize, error: CallError, may_move: bool) -> Option<Failure> {
        // What a fallback makes of a request is no reason to stop waiting for the others.
        let may_differ = index > 0 || error.may_not_be_shared();
        let mut failure = *error.failure;
        let has_others = (0..self.0.len()).any(|it| it != index && self.0[it].failure.is_none());
        if may_move && may_differ && has_others && failure.reason != Reason::ContentFiltered {
            self.0[index].failure = Some(failure);
            return None;
        }
        for tried in &self.0 {
            if let Some(Failure { message, .. }) = &tried.failure {
                let name = &tried.route.upstream;
                failure.message += &format!("; before that, at the upstream {name}: {message}");
            }
        }
        Some(failure)
    }
}

impl CallError {
    /// Whether another upstream or model may take the create that this one has refused.
    fn may_not_be_shared(&self) -> bool {
        use CallErrorKind::{FeatureRefused, Invalid, InvalidInStream};
        self.failure.reason != Reason::UpstreamRejected
            || !matches!(self.kind, Invalid | InvalidInStream | FeatureRefused(_))
    }
}
