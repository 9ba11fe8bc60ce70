//! How much later an answer begins through a system than straight from the upstream.

use std::time::{Duration, Instant};

use continuo::simulator::{Reply, Simulator};
use tokio::time::sleep;

use crate::{
    Scale,
    caller::{Api, Caller},
    comparison::typical,
    figures::{Figure, millis, quantile},
    harness::{Storage, TlsFront},
    load::Generator,
    system::{Kind, System},
};

const ROUND_TRIP: Duration = Duration::from_millis(50);

/// The median times to the first word, in milliseconds, of two callers who take turns.
async fn medians(callers: [&Caller; 2], calls: usize) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=calls {
        for (caller, times) in callers.iter().zip(&mut times) {
            // So that the calls do not keep step with the service's commits.
            sleep(Duration::from_millis(round as u64 % 7)).await;
            let (began, mut first) = (Instant::now(), None);
            caller
                .ask("Hello.".into(), |_| {
                    _ = first.get_or_insert(began.elapsed())
                })
                .await;
            // The first round opens the connections.
            times.extend(first.map(millis).filter(|_| round > 0));
        }
    }
    times.map(|times| quantile(times, 0.5))
}

/// LiteLLM is at its best, with nothing else to do.
pub async fn under_load(scale: Scale) {
    let load = scale.of(500);
    let kinds = scale
        .with_litellm(&[Kind::Sled, Kind::Postgres])
        .into_iter();
    let cases = kinds.flat_map(|kind| [(kind, 0), (kind, load)]);
    let cases = cases.filter(|case| *case != (Kind::LiteLlm, load));
    let mut cases = Vec::from_iter(cases.map(|case| (case, Figure::default())));
    for _ in 0..scale.trials {
        for ((kind, runs), added) in &mut cases {
            let mut generator = Generator::new(typical(*runs)).await;
            let system = System::start(*kind, &generator.sim).await;
            let ramp = Duration::from_millis(2 * *runs as u64);
            generator.begin(Api::Grpc, &[system.address], ramp).await;
            let callers = [system.address, generator.sim.address()].map(|it| Api::Http.caller(it));
            let [through, direct] = medians(callers.each_ref(), scale.of(100)).await;
            added.add(through - direct);
            generator.end().await;
        }
    }
    let litellm = cases.iter().find(|((kind, _), _)| *kind == Kind::LiteLlm);
    for ((kind, runs), added) in &cases {
        let name = format!(
            "Time to first token that {} adds with {runs} live runs",
            kind.name()
        );
        added.print(&format!("{name}, ms"));
        if let Some((_, theirs)) = litellm.filter(|_| *kind != Kind::LiteLlm) {
            added.over(theirs).print(&format!("{name} / LiteLLM's"));
        }
    }
}

/// The direct caller keeps its connection.
pub async fn far_away(scale: Scale) {
    let [mut direct, mut added] = [(); 2].map(|()| Figure::default());
    for _ in 0..scale.trials {
        let sim = Simulator::start(Reply::words(1)).await.unwrap();
        let front = TlsFront::to(&sim, ROUND_TRIP).await;
        let service = front.setup().storage(Storage::sled()).start().await;
        let straight = Caller::over_http(&front.base_url(), Some(&front.certificate));
        let times = medians(
            [&Api::Http.caller(service.address), &straight],
            scale.of(30),
        )
        .await;
        direct.add(times[1]);
        added.add((times[0] - times[1]) / millis(ROUND_TRIP));
    }
    direct.print(&format!(
        "Time to first token over TLS with {ROUND_TRIP:?} of round trip, direct, ms"
    ));
    added.print("What Continuo adds to that, in round trips");
}
