//! An open-loop load: runs start on a schedule and the simulator writes on one, however the system fares.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use continuo::simulator::{Reply, Script, Simulator};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{sleep, sleep_until},
};

use crate::{
    caller::{Api, Caller},
    figures::{millis, quantile},
    system::System,
};

/// As if this many services were calling.
const CONNECTIONS: usize = 4;

#[derive(Clone, Copy)]
pub struct Load {
    /// How many runs are live at any time.
    pub runs: usize,
    /// The deltas in each.
    pub words: usize,
    /// The time between them.
    pub pace: Duration,
}

/// The word of any answer at `index`, such that one that is lost or repeated shows.
fn word(index: usize) -> String {
    format!(" w{index}")
}

/// When each run's deltas were written, until they are read. A prompt is `NUMBER:WORDS`, and any other gets one word at once.
type Written = Mutex<Vec<Arc<Mutex<VecDeque<Instant>>>>>;

pub struct Generator {
    pub sim: Simulator,
    load: Load,
    written: Arc<Written>,
    /// Of each delta that has been read, in milliseconds.
    latencies: Arc<Mutex<Vec<f64>>>,
    callers: JoinSet<()>,
}

/// What was delivered in a stretch of time.
pub struct Window {
    pub events_per_cpu_second: f64,
    /// Of what the simulator was to write.
    pub share_delivered: f64,
    pub p99: f64,
}

impl Generator {
    pub async fn new(load: Load) -> Self {
        let written = Arc::<Written>::default();
        let all = Arc::clone(&written);
        let script = Script::new().reply_with(move |request| {
            let input = &request["input"];
            let prompt = input
                .as_str()
                .or(input[0]["content"][0]["text"].as_str())
                .unwrap();
            let Some((number, words)) = prompt.split_once(':') else {
                return Reply::words(1);
            };
            let times = Arc::clone(&all.lock()[number.parse::<usize>().unwrap()]);
            let text: String = (0..words.parse().unwrap()).map(word).collect();
            let reply = Reply::text(text).pace(load.pace);
            reply.on_delta(move || times.lock().push_back(Instant::now()))
        });
        Self {
            sim: Simulator::start(script).await.unwrap(),
            load,
            written,
            latencies: Arc::default(),
            callers: JoinSet::new(),
        }
    }

    /// Brings the runs up over `ramp`. Their ends are spread evenly, and each is followed by another.
    pub async fn begin(&mut self, api: Api, replicas: &[SocketAddr], ramp: Duration) {
        let Load { runs, words, pace } = self.load;
        let callers = Vec::from_iter(
            (0..CONNECTIONS)
                .flat_map(|_| replicas)
                .map(|it| api.caller(*it)),
        );
        let began = tokio::time::Instant::now();
        for (slot, caller) in (0..runs).zip(callers.into_iter().cycle()) {
            let (written, latencies) = (Arc::clone(&self.written), Arc::clone(&self.latencies));
            let mut due = began + ramp.mul_f64(slot as f64 / runs as f64);
            let past_ramp = (began + ramp - due).div_duration_f64(pace) as usize;
            let mut length = past_ramp + 1 + words * slot / runs;
            self.callers.spawn(async move {
                let mut readers = JoinSet::new();
                loop {
                    sleep_until(due).await;
                    let (written, latencies) = (Arc::clone(&written), Arc::clone(&latencies));
                    readers.spawn(call(caller.clone(), length, written, latencies));
                    (due, length) = (due + pace * length as u32, words);
                    while let Some(read) = readers.try_join_next() {
                        read.unwrap();
                    }
                }
            });
        }
        sleep(ramp + ramp / 2).await;
    }

    pub async fn measure(&mut self, system: &System, length: Duration) -> Window {
        let cpu_before = system.cpu_seconds();
        self.latencies.lock().clear();
        let began = Instant::now();
        sleep(length).await;
        let latencies = std::mem::take(&mut *self.latencies.lock());
        let offered = began.elapsed().div_duration_f64(self.load.pace) * self.load.runs as f64;
        let cpu = system.cpu_seconds() - cpu_before;
        assert!(self.callers.try_join_next().is_none(), "a reader failed");
        Window {
            events_per_cpu_second: latencies.len() as f64 / cpu,
            share_delivered: latencies.len() as f64 / offered,
            p99: quantile(latencies, 0.99),
        }
    }

    /// Ends the load, so that no reader sees the system stop.
    pub async fn end(&mut self) {
        self.callers.shutdown().await;
        sleep(Duration::from_millis(200)).await;
    }
}

async fn call(
    caller: Caller,
    words: usize,
    written: Arc<Written>,
    latencies: Arc<Mutex<Vec<f64>>>,
) {
    let times = Arc::default();
    let number = {
        let mut written = written.lock();
        written.push(Arc::clone(&times));
        written.len() - 1
    };
    let mut read = 0;
    let take = |delta: &str| {
        let latency = times.lock().pop_front().unwrap().elapsed();
        assert_eq!(delta, word(read));
        read += 1;
        latencies.lock().push(millis(latency));
    };
    caller.ask(format!("{number}:{words}"), take).await;
    assert_eq!(read, words);
}
