//! One token shared by every run, renewed before it expires.
//!
//! azure_identity does not cache the Azure CLI's tokens or any failure, and fails a request when
//! renewing fails, even though the old token is still good.

use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use tokio::sync::watch;

use crate::upstream::CredentialError;

const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// A token must still be good when the request that carries it arrives.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// Keeps an absurd lifetime from overflowing the clock.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// The least time between attempts, however many runs are asking.
const PAUSE: Duration = Duration::from_secs(5);

pub struct Token {
    pub(super) secret: SecretString,
    pub(super) lifetime: Duration,
}

#[derive(Clone, Default)]
pub struct TokenCache(watch::Sender<State>);

/// Times are by the wall clock, which unlike the monotonic one runs on while a laptop sleeps.
#[derive(Default)]
struct State {
    /// The last token, and when to stop using it.
    token: Option<(SecretString, SystemTime)>,
    failure: Option<CredentialError>,
    next_attempt: Option<SystemTime>,
    fetching: bool,
}

impl TokenCache {
    /// Waits only when there is no usable token. Dropping the call does not abandon a fetch.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<SecretString, CredentialError>
    where
        F: Future<Output = Result<Token, CredentialError>> + Send + 'static,
    {
        let now = SystemTime::now();
        if self.0.send_if_modified(|state| state.begin_if_due(now)) {
            let guard = FetchGuard {
                state: self.0.clone(),
                outcome: None,
            };
            let fetch = fetch();
            tokio::spawn(async move {
                let outcome = fetch.await;
                if let Err(error) = &outcome {
                    tracing::warn!(%error, "cannot get an Entra ID token");
                }
                guard.finish(outcome);
            });
        }
        let mut states = self.0.subscribe();
        let ready = states.wait_for(|state| state.usable(now).is_some() || !state.fetching);
        let state = ready.await.map_err(|_| broken())?;
        (state.usable(now).cloned()).ok_or_else(|| state.failure.clone().unwrap_or_else(broken))
    }
}

/// Ends a fetch when dropped, so that a panic or an aborted task cannot leave callers waiting.
///
/// azure_identity does panic, on an absurd `expires_in`.
struct FetchGuard {
    state: watch::Sender<State>,
    outcome: Option<Result<Token, CredentialError>>,
}

impl FetchGuard {
    fn finish(mut self, outcome: Result<Token, CredentialError>) {
        self.outcome = Some(outcome);
    }
}

impl Drop for FetchGuard {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| Err(broken()));
        (self.state).send_modify(|state| state.finish(outcome, SystemTime::now()));
    }
}

fn broken() -> CredentialError {
    CredentialError::new("signing in to Entra ID broke off", true)
}

impl State {
    fn usable(&self, now: SystemTime) -> Option<&SecretString> {
        let (secret, until) = self.token.as_ref()?;
        (now < *until).then_some(secret)
    }

    fn begin_if_due(&mut self, now: SystemTime) -> bool {
        let due = !self.fetching && self.next_attempt.is_none_or(|at| at <= now);
        self.fetching |= due;
        due
    }

    fn finish(&mut self, outcome: Result<Token, CredentialError>, now: SystemTime) {
        self.fetching = false;
        self.next_attempt = Some(now + PAUSE);
        match outcome {
            Ok(Token { secret, lifetime }) => {
                let lifetime = lifetime.min(MAX_LIFETIME);
                // A token that looks expired on arrival is tried anyway: our clock may be wrong.
                let before_expiry = |by| now + lifetime.saturating_sub(by).max(PAUSE);
                self.token = Some((secret, before_expiry(EXPIRY_MARGIN)));
                self.next_attempt = Some(before_expiry(RENEW_AHEAD));
                self.failure = None;
            }
            Err(error) => self.failure = Some(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        future::Ready,
        sync::atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use futures::future::join_all;
    use secrecy::ExposeSecret;

    use super::*;

    fn hour_long(secret: &str) -> Result<Token, CredentialError> {
        Ok(Token {
            secret: secret.into(),
            lifetime: Duration::from_secs(3600),
        })
    }

    #[tokio::test]
    async fn a_crowd_shares_one_fetch_whether_it_works_or_not() {
        for works in [true, false] {
            let (cache, fetches) = (TokenCache::default(), AtomicUsize::new(0));
            let fetch = || {
                fetches.fetch_add(1, Relaxed);
                async move { if works { hour_long("t") } else { Err(broken()) } }
            };
            let outcomes = join_all((0..10_000).map(|_| cache.get(fetch))).await;
            assert!(outcomes.iter().all(|outcome| outcome.is_ok() == works));
            assert_eq!(fetches.load(Relaxed), 1);
        }
    }

    #[tokio::test]
    async fn a_panic_fails_those_who_wait_and_allows_another_fetch() {
        let cache = TokenCache::default();
        let outcomes = join_all((0..3).map(|_| cache.get(|| async { panic!("in the task") })));
        for outcome in outcomes.await {
            assert!(outcome.unwrap_err().is_transient());
        }
        cache.0.send_modify(|state| state.next_attempt = None);
        cache.get(|| async { hour_long("t") }).await.unwrap();
    }

    #[tokio::test]
    async fn a_panic_before_the_task_starts_ends_the_fetch() {
        let cache = TokenCache::default();
        let (clone, fetch) = (cache.clone(), || -> Ready<_> { panic!("in the caller") });
        let caller = tokio::spawn(async move { clone.get(fetch).await });
        assert!(caller.await.unwrap_err().is_panic());
        assert!(!cache.0.borrow().fetching);
    }

    #[tokio::test]
    async fn any_lifetime_is_accepted() {
        let (secret, lifetime) = ("t".into(), Duration::MAX);
        let fetch = || async move { Ok(Token { secret, lifetime }) };
        TokenCache::default().get(fetch).await.unwrap();
    }

    #[tokio::test]
    async fn nobody_waits_for_a_renewal() {
        let cache = TokenCache::default();
        cache.get(|| async { hour_long("old") }).await.unwrap();
        cache.0.send_modify(|state| state.next_attempt = None);
        let token = cache.get(std::future::pending).await.unwrap();
        assert_eq!(token.expose_secret(), "old");
        assert!(cache.0.borrow().fetching);
    }

    #[test]
    fn a_token_is_renewed_early_and_outlasts_failed_renewals() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let mut state = State::default();
        state.finish(hour_long("old"), at(0));
        assert!(!state.begin_if_due(at(3299)));
        assert!(state.begin_if_due(at(3300)));

        state.finish(Err(broken()), at(3301));
        assert_eq!(state.usable(at(3569)).unwrap().expose_secret(), "old");
        assert!(state.usable(at(3570)).is_none());
        assert!(!state.begin_if_due(at(3305)));
        assert!(state.begin_if_due(at(3306)));

        state.finish(hour_long("new"), at(3307));
        assert_eq!(state.usable(at(3600)).unwrap().expose_secret(), "new");
    }
}
