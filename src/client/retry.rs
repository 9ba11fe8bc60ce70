//! Which failures are tried again, how soon, and for how long.

use std::{error::Error as _, io, time::Duration};

use tokio::time::{Instant, sleep};
use tonic::{Code, ConnectError, Response, Status};
use tonic_types::StatusExt;

use super::{
    Client, Error, Link, Result, Target,
    connection::Stub,
    error::{causes, root_cause},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Client {
    /// Repeats a unary call until it is answered.
    pub(super) async fn call<T, F>(&self, call: impl Fn(Stub) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        Retry::new(self).call(Duration::ZERO, call).await
    }

    /// The same, for a call that deletes something.
    pub(super) async fn remove<T, F>(&self, call: impl Fn(Stub) -> F) -> Result<()>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut retry = Retry::new(self);
        match retry.call(Duration::ZERO, call).await {
            // An earlier try did the work, and its answer was lost.
            Err(error) if error.code() == Some(Code::NotFound) && retry.in_doubt() => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

/// The retries of one call.
pub(super) struct Retry<'a> {
    client: &'a Client,
    /// The run that the call is about. Its existence shows that there is a server worth waiting for.
    run: Option<Target>,
    /// When the first failure since the last progress happened.
    failing_since: Option<Instant>,
    backoff: Duration,
    is_reconnecting: bool,
    in_doubt: bool,
}

impl<'a> Retry<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self {
            client,
            run: None,
            failing_since: None,
            backoff: FIRST_PAUSE,
            is_reconnecting: false,
            in_doubt: false,
        }
    }

    pub fn about(&mut self, run: &Target) -> &mut Self {
        self.run = Some(run.clone());
        self
    }

    /// Whether a try that failed may have taken effect all the same.
    pub fn in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Repeats a unary call until it is answered. A try may take `extra` beyond the idle limit.
    pub async fn call<T, F>(&mut self, extra: Duration, call: impl Fn(Stub) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        loop {
            let attempt = self.client.connection.attempt();
            match attempt.hear(extra, call(attempt.stub())).await {
                Ok(response) => {
                    self.connected();
                    return Ok(response.into_inner());
                }
                Err(status) => self.back_off(status).await?,
            }
        }
    }

    pub fn connected(&mut self) {
        if std::mem::take(&mut self.is_reconnecting) {
            self.tell(Link::Restored);
        }
    }

    /// Renews the call's patience.
    pub fn progressed(&mut self) {
        self.failing_since = None;
        self.backoff = FIRST_PAUSE;
    }

    /// Waits until the next try is due, or returns the error that ends the call.
    pub async fn back_off(&mut self, status: Status) -> Result<()> {
        self.in_doubt |= may_have_taken_effect(&status);
        if !is_passing(&status) {
            self.connected();
            return Err(Error::refused(&status));
        }

        let cause = match status.source() {
            Some(_) => root_cause(&status),
            None => status.message().to_owned(),
        };
        let failing_for = self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let time_left = self.patience(&status).saturating_sub(failing_for);
        let hint = retry_hint(&status).unwrap_or_default();
        if time_left <= hint {
            return Err(Error::Unavailable {
                address: self.client.connection.address(),
                cause,
                resume: self.run.take(),
            });
        }

        // Jitter keeps the clients of a restarted server from returning all at once.
        let jittered = self.backoff.mul_f64(rand::random_range(0.5..1.0));
        let pause = hint.saturating_add(jittered).min(time_left);
        self.backoff = (self.backoff * 2).min(LONGEST_PAUSE);
        self.is_reconnecting = true;
        self.tell(Link::Reconnecting {
            cause: &cause,
            pause,
        });
        sleep(pause).await;
        Ok(())
    }

    fn patience(&self, status: &Status) -> Duration {
        let connection = &self.client.connection;
        let limits = connection.patience;
        if connection.has_answered() || (self.run.is_some() && !is_mismatch(status)) {
            limits.retry_for
        } else {
            limits.connect_for.min(limits.retry_for)
        }
    }

    fn tell(&self, link: Link<'_>) {
        if let Some(observer) = &self.client.observer {
            observer(link);
        }
    }
}

fn retry_hint(status: &Status) -> Option<Duration> {
    status.get_details_retry_info()?.retry_delay
}

/// Whether the same call may succeed later.
fn is_passing(status: &Status) -> bool {
    match status.code() {
        Code::Unavailable => true,
        Code::ResourceExhausted if status.get_details_retry_info().is_some() => true,
        // Continuo explains its own errors, so one without a reason arose on the way.
        _ if status.get_details_error_info().is_some() => false,
        code => is_break(code) || status.source().is_some(),
    }
}

fn may_have_taken_effect(status: &Status) -> bool {
    let was_sent = !causes(status).any(|cause| cause.is::<ConnectError>());
    was_sent && (is_break(status.code()) || status.source().is_some())
}

/// The codes under which a broken connection or a proxy's timeout can appear.
fn is_break(code: Code) -> bool {
    use Code::{Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};
    matches!(
        code,
        Unavailable | Unknown | Internal | Cancelled | DeadlineExceeded
    )
}

/// Whether something listens, but fails TLS or does not speak HTTP/2. Waiting will not mend that.
fn is_mismatch(status: &Status) -> bool {
    let fails_tls = causes(status)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|error| error.kind() == io::ErrorKind::InvalidData);
    fails_tls || status.code() == Code::Internal
}
