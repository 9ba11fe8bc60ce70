//! One trial from start to verdict.

use std::{
    collections::{BTreeMap, HashMap},
    env, fmt,
    ops::Range,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use continuo::simulator::{Simulator, prompt_of};
use futures::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    checker::{self, Breach, Violation},
    clients::{self, Clients, RUN_PATIENCE},
    disk::Disk,
    harness::{DatabaseProxy, Setup, Storage},
    history::{Generation, History, Run},
    nemesis::{Cluster, Fault},
    replies::{self, Draw, FLOOD},
};

pub struct Plan {
    pub storage: Storage,
    /// The disk under `storage`, for the faults that need one.
    pub disk: Option<Disk>,
    pub replicas: usize,
    /// How many runs are live at a time.
    pub callers: usize,
    pub replies: Draw,
    pub cancel_rate: f64,
    /// Deletes make the store reuse space, but leave little of those runs to check.
    pub delete_rate: f64,
    /// How often each fault strikes. They come in random order.
    pub faults: Vec<(Fault, usize)>,
    /// The time between faults, in milliseconds.
    pub calm: Range<u64>,
    /// The faults wait for their share of these, so a slow machine gets as thorough a trial.
    pub resumes: usize,
}

impl Plan {
    /// One replica and no faults.
    pub fn on(storage: Storage) -> Self {
        Self {
            storage,
            disk: None,
            replicas: 1,
            callers: 8,
            replies: replies::troubled,
            cancel_rate: 0.1,
            delete_rate: 0.0,
            faults: Vec::new(),
            calm: 0..600,
            resumes: 0,
        }
    }

    /// Carries out the plan, prints the figures, and fails unless every guarantee held.
    pub async fn prove(self) {
        let report = self.carry_out().await;
        println!("{report}");
        for violation in report.violations.iter().take(20) {
            let Violation {
                guarantee,
                breach,
                run,
            } = violation;
            println!("{guarantee:?} is broken: {breach:?} {run}");
        }
        assert!(report.violations.is_empty());
        let runs = &report.history.runs;
        let completed = runs.iter().filter(|run| run.outcome() == "COMPLETED");
        let is_telling = completed.count() * 4 > runs.len();
        assert!(is_telling, "too few runs completed to show anything");
    }

    pub async fn carry_out(mut self) -> Report {
        let seed = env::var("CONTINUO_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        println!("CONTINUO_TEST_SEED={seed}");
        let random = &mut SmallRng::seed_from_u64(seed);
        let mut cluster = self.launch().await;
        let rpcs = cluster.replicas.iter().map(|replica| replica.rpc());
        let mut clients = Clients::new(rpcs.collect(), self.cancel_rate);
        clients.over_http = cluster.replicas.iter().map(|it| it.http()).collect();
        let clients = Arc::new(clients);

        let (mut callers, enough) = (JoinSet::new(), CancellationToken::new());
        for _ in 0..self.callers {
            let random = SmallRng::from_rng(random);
            callers.spawn(call(
                Arc::clone(&clients),
                self.delete_rate,
                random,
                enough.clone(),
            ));
        }
        self.torment(&mut cluster, &clients, random).await;
        enough.cancel();
        let runs = callers.join_all().await.into_iter().flatten().collect();

        let history = audit(&mut cluster, runs).await;
        let violations = checker::check(&history);
        for violation in violations.iter().filter(|it| !it.run.is_empty()).take(3) {
            print_log(&cluster, &violation.run);
        }
        for replica in &mut cluster.replicas {
            replica.kill().await;
        }
        Report {
            violations,
            history,
            faults: self.faults,
            resumes: clients.resumes.load(Ordering::Relaxed),
        }
    }

    async fn launch(&mut self) -> Cluster {
        let upstream = Simulator::start(replies::script(self.replies)).await;
        let upstream = upstream.unwrap();
        // As Azure, which is where the read lag among the troubles comes from.
        let endpoint = format!("http://{}", upstream.address());
        let setup = Setup::new()
            .env("AZURE_OPENAI_ENDPOINT", endpoint)
            .env("AZURE_OPENAI_API_KEY", "simulated")
            .env("AZURE_OPENAI_DEPLOYMENT_NAME", "simulated")
            .set("silence", "1s")
            .set("drain-grace", "2s")
            .storage(self.storage.clone());
        let (mut replicas, mut proxies) = (Vec::new(), Vec::new());
        for _ in 0..self.replicas {
            let mut setup = setup.clone();
            if self.replicas > 1 {
                let proxy = DatabaseProxy::to(&self.storage).await;
                setup = setup.set("store", &proxy.url);
                proxies.push(proxy);
            }
            replicas.push(setup.start().await);
        }
        Cluster {
            replicas,
            proxies,
            upstream,
            disk: self.disk.take(),
        }
    }

    async fn torment(&self, cluster: &mut Cluster, clients: &Clients, random: &mut SmallRng) {
        let each = |&(fault, times): &(Fault, usize)| vec![fault; times];
        let mut faults: Vec<_> = self.faults.iter().flat_map(each).collect();
        faults.shuffle(random);
        for (done, fault) in (1..).zip(&faults) {
            let share = self.resumes * done / faults.len();
            let busy = async {
                while clients.resumes.load(Ordering::Relaxed) < share {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            if timeout(RUN_PATIENCE, busy).await.is_err() {
                panic!(
                    "the readers are stuck after {:?}",
                    &faults[..done - 1].last()
                );
            }
            let calm = random.random_range(self.calm.clone());
            sleep(Duration::from_millis(calm)).await;
            cluster.suffer(*fault, random).await;
            if done % 100 == 0 {
                println!("{done} of {} faults", faults.len());
            }
        }
    }
}

/// One run after another, and at least one.
async fn call(
    clients: Arc<Clients>,
    delete_rate: f64,
    mut random: SmallRng,
    enough: CancellationToken,
) -> Vec<Run> {
    let mut runs = Vec::new();
    while runs.is_empty() || !enough.is_cancelled() {
        let mut run = clients.see_through(random.random()).await;
        if random.random_bool(delete_rate) {
            let deleted = timeout(RUN_PATIENCE, clients.delete(&mut run, &mut random)).await;
            deleted.expect("no replica deletes a run");
        }
        runs.push(run);
    }
    runs
}

/// Kills the service once more, and completes the history with what it and the upstream then hold.
async fn audit(cluster: &mut Cluster, mut runs: Vec<Run>) -> History {
    for replica in &mut cluster.replicas {
        replica.kill().await;
    }
    let calls_before = cluster.upstream.counts().calls;
    for replica in &mut cluster.replicas {
        // From here on the service has no cause of its own to ask after a generation.
        replica.setup = replica
            .setup
            .clone()
            .set("silence", "1h")
            .set("lease", "1m");
        replica.launch().await;
    }
    let (rpc, deadline) = (cluster.replicas[0].rpc(), Instant::now() + RUN_PATIENCE / 6);
    let http = cluster.replicas[0].http();
    let audits = stream::iter(&mut runs).for_each_concurrent(4, async |run| {
        clients::audit(&rpc, run, deadline).await;
        if run.settled().is_some() {
            let events = http.stream(run.id(), None).await.rest().await;
            run.audit.as_mut().unwrap().events = Some(events);
        }
    });
    audits.await;
    let flooded = timeout(RUN_PATIENCE / 2, flood_past_a_stalled_reader(cluster)).await;

    let calls = cluster.upstream.calls().split_off(calls_before);
    // The flood has its create, and cancels may have been left over.
    let is_due = |call: &&continuo::simulator::Call| {
        call.path.ends_with("/cancel") || prompt_of(&call.json()) == FLOOD
    };
    let mut generations = generations_by_prompt(&cluster.upstream);
    for run in &mut runs {
        run.generations = generations.remove(&run.name).unwrap_or_default();
    }
    History {
        runs,
        calls_for_readers: calls.iter().filter(|call| !is_due(call)).count(),
        blocked_by_stalled_reader: flooded.is_err(),
    }
}

/// Ends only if a run and its reader get to the end while another reader takes nothing.
async fn flood_past_a_stalled_reader(cluster: &Cluster) {
    let (first, last) = (&cluster.replicas[0], cluster.replicas.last().unwrap());
    let run = first.rpc().start(FLOOD).await;
    let mut stalled = first.rpc().stream(&run).await;
    stalled.deltas(1).await;
    for _ in 0..10 {
        last.rpc().poll(&run).await;
        last.rpc().stream(&run).await.deltas(1).await;
    }
    cluster.upstream.open(FLOOD);
    last.rpc().stream(&run).await.rest().await;
}

fn generations_by_prompt(upstream: &Simulator) -> HashMap<String, Vec<Generation>> {
    let mut generations = HashMap::<_, Vec<_>>::new();
    for response in upstream.responses() {
        let of_prompt = generations.entry(prompt_of(&response.request()));
        of_prompt.or_default().push(Generation {
            upstream: "default".into(),
            prefix: None,
            status: response.status,
            output: response.output(),
        });
    }
    generations
}

fn print_log(cluster: &Cluster, run: &str) {
    for replica in &cluster.replicas {
        let log = replica.log();
        for line in log.lines().filter(|line| line.contains(run)).take(30) {
            println!("{} {line}", replica.address);
        }
    }
}

pub struct Report {
    pub history: History,
    pub violations: Vec<Violation>,
    faults: Vec<(Fault, usize)>,
    resumes: usize,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = &self.history.runs;
        let count = |kinds: &[Breach]| {
            let violations = self.violations.iter();
            violations.filter(|it| kinds.contains(&it.breach)).count()
        };
        let mut outcomes = BTreeMap::from([("UPSTREAM_OUTCOME_UNKNOWN", 0)]);
        for run in runs {
            *outcomes.entry(run.outcome()).or_default() += 1;
        }
        let reads = runs.iter().flat_map(|run| &run.reads);
        let event_reads = runs.iter().flat_map(|run| &run.event_reads);
        let lost = count(&[Breach::UpdateLost, Breach::UpdateSkipped]);

        writeln!(f, "faults: {:?}", self.faults)?;
        writeln!(f, "outcomes: {outcomes:?}")?;
        for (name, figure) in [
            ("runs", runs.len()),
            ("resumes", self.resumes),
            ("polls", runs.iter().map(|run| run.polls.len()).sum()),
            ("updates read", reads.map(|read| read.updates.len()).sum()),
            ("reads over HTTP", event_reads.clone().count()),
            (
                "events read",
                event_reads.map(|read| read.events.len()).sum(),
            ),
            ("updates lost", lost),
            ("updates repeated", count(&[Breach::UpdateRepeated])),
            ("updates reordered", count(&[Breach::UpdateReordered])),
            ("second creates", count(&[Breach::SecondCreate])),
            ("violations in all", self.violations.len()),
        ] {
            writeln!(f, "{name}: {figure}")?;
        }
        Ok(())
    }
}
