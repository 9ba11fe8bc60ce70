//! A reader that follows a run over the Responses API, and writes down all that it is told.

use parking_lot::Mutex;
use rand::{RngExt, rngs::SmallRng, seq::IndexedRandom};
use tokio::time::timeout;
use tonic::Code;

use crate::{
    harness::http::{Events, Http, last_number, type_of},
    history::{EventRead, Run},
    pacing::{CALL_PATIENCE, pause},
};

/// Reads a few events at a time from any replica, now and then going back, until the run ends.
pub async fn read(replicas: &[Http], run: &Mutex<Run>, random: &mut SmallRng) {
    let (id, mut latest) = (run.lock().id().to_owned(), None);
    while let Some(http) = replicas.choose(random) {
        let after = match latest {
            Some(latest) if random.random_bool(0.1) => Some(random.random_range(0..=latest)),
            latest => latest,
        };
        let (count, mut events) = (random.random_range(1..8), Vec::new());
        let is_refused = timeout(CALL_PATIENCE, async {
            let response = http.streaming(&id, after).send().await.ok()?;
            if response.status() != 200 {
                return Some(response.status() != 503);
            }
            let mut stream = Events::from(response);
            while events.len() < count {
                let event = stream.try_next().await.ok()??;
                if ["DRAINING", "STORE_UNAVAILABLE"]
                    .iter()
                    .any(|it| event["error"]["reason"] == *it)
                {
                    break;
                }
                events.push(event);
            }
            None
        });
        if is_refused.await == Ok(Some(true)) {
            return run.lock().refusals.push(Code::Unknown);
        }
        let Some(last) = events.last() else {
            pause(random).await;
            continue;
        };
        let has_ended = [
            "response.completed",
            "response.incomplete",
            "response.failed",
        ]
        .contains(&type_of(last));
        latest = latest.max(last_number(&events));
        run.lock().event_reads.push(EventRead { after, events });
        if has_ended {
            return;
        }
    }
}
