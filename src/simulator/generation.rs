//! One response, moving through its plan on its own clock.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Counts, Fault, ReadLag, Reply, Status,
    gates::Gates,
    plan::Plan,
    progress::{PacedSeries, Progress},
    request::Create,
};

pub(super) struct Generation {
    pub plan: Plan,
    pub reply: Arc<Reply>,
    pub request: Bytes,
    pub background: bool,
    pub streamed: bool,
    pub progress: watch::Sender<Progress>,
    counts: Arc<Mutex<Counts>>,
    created: Instant,
    stored: AtomicBool,
    connections: AtomicUsize,
    reads: AtomicUsize,
    first_read: OnceLock<Instant>,
}

impl Generation {
    pub fn new(
        plan: Plan,
        reply: Arc<Reply>,
        create: &Create,
        body: Bytes,
        stores: bool,
        counts: Arc<Mutex<Counts>>,
    ) -> Self {
        let background = stores && create.background();
        Self {
            plan,
            reply,
            request: body,
            background,
            streamed: create.stream(),
            progress: watch::Sender::default(),
            counts,
            created: Instant::now(),
            stored: AtomicBool::new(background || (stores && create.store() != Some(false))),
            connections: AtomicUsize::new(0),
            reads: AtomicUsize::new(0),
            first_read: OnceLock::new(),
        }
    }

    /// Generates until the plan ends or someone ends the response.
    pub async fn run(&self, gates: &Gates, pace: Duration) {
        tokio::select! {
            () = self.follow_plan(gates, pace) => self.finish(),
            () = self.reach(usize::MAX) => {}
        }
    }

    async fn follow_plan(&self, gates: &Gates, pace: Duration) {
        let Self { plan, reply, .. } = self;
        let place = |at| plan.locate(at, 0).unwrap_or(usize::MAX).min(plan.ends_at);
        let stops: Vec<_> = reply.gates.iter().map(|g| (place(g.at), &g.name)).collect();
        let is_gated = |index| stops.iter().any(|(place, _)| *place == index);
        let is_paced =
            |index| !pace.is_zero() && index != plan.starts_at && plan.timeline.is_delta(index);
        // Each series begins when the last was due to end, so that lateness does not add up.
        let (mut next, mut began) = (0, Instant::now());
        while next <= plan.ends_at {
            for (_, gate) in stops.iter().filter(|(place, _)| *place == next) {
                self.publish(next, None);
                gates.pass(gate).await;
                began = Instant::now();
            }
            let (pace, events) = if is_paced(next) {
                let further =
                    (next + 1..=plan.ends_at).take_while(|&it| is_paced(it) && !is_gated(it));
                (pace, 1 + further.count())
            } else if next == plan.starts_at {
                (reply.delay, 1)
            } else {
                (Duration::ZERO, 1)
            };
            let series = PacedSeries {
                began,
                pace,
                events,
            };
            let length = series.time_for(events);
            // Even a sleep of no length lasts until the timer's next millisecond.
            if let Some(early) = length.checked_sub(began.elapsed()) {
                // The ending's events are published by `finish`, not by the clock.
                let events = events.min(plan.ends_at - next);
                self.publish(next, Some(PacedSeries { events, ..series }));
                sleep(early).await;
            }
            (next, began) = (next + events, began + length);
        }
        if plan.outcome.is_none() {
            self.publish(plan.ends_at, None);
            std::future::pending().await
        }
    }

    fn publish(&self, events: usize, series: Option<PacedSeries>) {
        self.progress
            .send_modify(|progress| progress.advance(events, series));
    }

    /// Jumps to the planned ending, unless it has ended already.
    pub fn finish(&self) {
        if let Some((status, _)) = self.plan.outcome {
            self.end(status, Some(self.plan.timeline.len()));
        }
    }

    /// Stops where it is, unless it has ended already.
    pub fn cancel(&self) {
        self.end(Status::Cancelled, None);
    }

    fn end(&self, status: Status, events: Option<usize>) {
        // Under the counts' lock, so that nobody sees the count and the status disagree.
        let mut counts = self.counts.lock();
        self.progress.send_if_modified(|progress| {
            let live = progress.ended.is_none();
            if live {
                progress.end(status, events);
                counts.live -= 1;
            }
            live
        });
    }

    /// Waits until there are that many events, or the response has ended.
    pub async fn reach(&self, events: usize) {
        let mut changes = self.progress.subscribe();
        loop {
            let progress = *changes.borrow_and_update();
            // A wait fails only without a sender, and `self` holds that.
            match progress.time_until(events) {
                _ if progress.ended.is_some() => return,
                Some(Duration::ZERO) => return,
                Some(time) => drop(timeout(time, changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    pub fn status(&self) -> Status {
        let progress = *self.progress.borrow();
        match progress.ended {
            Some((status, _)) => status,
            None if self.background && progress.events() <= self.plan.starts_at => Status::Queued,
            None => Status::InProgress,
        }
    }

    /// The response object as it is at `status`.
    pub fn response(&self, status: Status) -> Value {
        match &self.plan.outcome {
            Some((planned, response)) if *planned == status => response(),
            _ => self.plan.bare_response(status),
        }
    }

    pub fn forget(&self) {
        self.stored.store(false, Relaxed);
    }

    pub fn is_stored(&self) -> bool {
        let ended = self.progress.borrow().ended;
        let expired = ended
            .zip(self.reply.expires_after)
            .is_some_and(|((_, at), retention)| at.elapsed() >= retention);
        self.stored.load(Relaxed) && !expired
    }

    /// Counts a read, and says whether read lag hides the response from it.
    pub fn lags(&self) -> bool {
        match self.reply.read_lag {
            Some(ReadLag::Reads(reads)) => self.reads.fetch_add(1, Relaxed) < reads,
            Some(ReadLag::For(lag)) => self.first_read.get_or_init(Instant::now).elapsed() < lag,
            None => false,
        }
    }

    pub fn is_too_old_to_stream(&self) -> bool {
        let window = self.reply.replay_window;
        window.is_some_and(|window| self.created.elapsed() >= window)
    }

    /// Counts a connection, and gives its fault.
    pub fn next_fault(&self) -> Fault {
        let nth = self.connections.fetch_add(1, Relaxed);
        match self.reply.faults.get(nth) {
            Some(fault) => fault.clone(),
            None if nth == 0 => Fault::Healthy,
            None => self.reply.resumes.clone(),
        }
    }
}
