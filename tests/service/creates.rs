//! A refused create is tried again; a doubtful one is not.

use std::time::{Duration, Instant};

use continuo::{
    pb,
    simulator::{At, Fault, HttpError, Keepalive, Reply, Script, Simulator},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

use crate::{
    harness::{Setup, TlsFront, eventually},
    rig::{Rig, each, request},
};

/// Each error answers the first create whose prompt is its index, in brackets.
fn refusing_once(errors: impl IntoIterator<Item = HttpError>) -> Script {
    let add = |script: Script, (index, error)| {
        let script = script.when(format!("[{index}]"), Reply::refuse(error));
        script.when(format!("[{index}]"), Reply::words(5))
    };
    errors.into_iter().enumerate().fold(Script::new(), add)
}

#[tokio::test]
async fn a_passing_refusal_is_tried_again() {
    let errors = [
        HttpError::status(409),
        HttpError::rate_limit(),
        HttpError::status(429).code("slow_down"),
        HttpError::status(500),
        HttpError::status(503).body("<html>Overloaded</html>"),
        HttpError::status(400).code("conversation_locked"),
        HttpError::status(400).header("x-should-retry", "true"),
    ];
    let rig = Rig::new(refusing_once(errors.clone())).await;
    each(0..errors.len(), async |index| {
        rig.run_whole(format!("[{index}]")).await;
    })
    .await;

    assert_eq!(rig.creates(), errors.len());
    assert_eq!(rig.sim.counts().calls, 2 * errors.len());
}

/// A server that refuses a large body can close before its answer has been read.
#[tokio::test]
async fn a_create_that_is_cut_off_on_its_way_is_tried_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let setup = Setup::new().set("base-url", format!("http://{address}/v1"));
    let service = setup.set("model", "simulated").start().await;
    let serving = async {
        loop {
            let (mut connection, _) = listener.accept().await.unwrap();
            let mut method = [0; 4];
            connection.read_exact(&mut method).await.unwrap();
            if &method == b"POST" {
                break;
            }
            let not_found = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";
            drop(connection.read(&mut [0; 4096]).await);
            connection.write_all(not_found).await.unwrap();
        }
        Simulator::serve(listener, Reply::words(5)).await.unwrap()
    };
    let rpc = service.rpc();
    let (sim, (run, _)) = tokio::join!(serving, rpc.run("x".repeat(32 << 20)));

    assert_eq!(run.state(), pb::RunState::Completed, "{run:?}");
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
async fn a_spare_connection_that_the_upstream_has_closed_leaves_no_doubt() {
    let sim = Simulator::start(Reply::words(1)).await.unwrap();
    let front = TlsFront::to(&sim, Duration::ZERO).await;
    let service = front.setup().start().await;
    for round in 1..=5 {
        let (run, _) = service.rpc().run("Hello").await;
        assert_eq!(run.state(), pb::RunState::Completed, "{run:?}");
        assert_eq!((sim.counts().creates, sim.counts().calls), (round, round));
        // One that comes with no create is a spare.
        if round == 1 {
            let before = front.handshakes();
            eventually("a spare", async || front.handshakes() > before).await;
        }
        front.close_all().await;
    }
}

#[tokio::test]
async fn a_lasting_refusal_fails_the_run_at_once() {
    let status = HttpError::status;
    let spent = status(429).code("project_spend_limit_exceeded");
    let final_word = status(503).header("x-should-retry", "false");
    let cases = [
        (HttpError::invalid("Bad tool."), "UPSTREAM_REJECTED", ""),
        (
            status(404).code("no_model"),
            "UPSTREAM_REJECTED",
            "no_model",
        ),
        (status(413).body("<html>"), "UPSTREAM_REJECTED", ""),
        (status(401), "UPSTREAM_AUTH", ""),
        (status(403), "UPSTREAM_AUTH", ""),
        (status(402), "UPSTREAM_QUOTA", ""),
        (HttpError::quota(), "UPSTREAM_QUOTA", "insufficient_quota"),
        (spent, "UPSTREAM_QUOTA", "project_spend_limit_exceeded"),
        (final_word, "UPSTREAM_ERROR", ""),
        (
            HttpError::content_filter(),
            "CONTENT_FILTERED",
            "content_filter",
        ),
    ];
    let rig = Rig::new(refusing_once(cases.clone().map(|case| case.0))).await;
    for (index, (_, reason, code)) in cases.iter().enumerate() {
        let request = pb::StartRunRequest {
            max_attempts: 3,
            ..format!("[{index}]").into()
        };
        let ended = rig.run(request).await;
        let failure = ended.failed(reason);
        assert_eq!((&*failure.upstream_code, failure.retryable), (*code, false));
    }
    assert_eq!(rig.sim.counts().calls, cases.len());
}

#[tokio::test]
async fn a_key_that_the_upstream_quotes_does_not_reach_the_caller() {
    let quoting = |status| HttpError::status(status).message("Bad key: sk-hush-hush");
    let script = refusing_once([quoting(401), quoting(403)]);
    let rig = Rig::with(script, &[("upstream-api-key", "sk-hush-hush")]).await;
    for prompt in ["[0]", "[1]"] {
        let ended = rig.run(prompt).await;
        assert!(!ended.failed("UPSTREAM_AUTH").message.contains("hush"));
    }
}

#[tokio::test]
async fn refusals_end_the_run_once_they_have_gone_on_too_long() {
    let cases = [
        (HttpError::status(503), "UPSTREAM_ERROR"),
        (HttpError::rate_limit(), "UPSTREAM_RATE_LIMITED"),
    ];
    each(cases, async |(error, reason)| {
        let rig = Rig::with(Reply::refuse(error), &[("create-retry", "400ms")]).await;
        assert!(rig.run("Hello").await.failed(reason).retryable);
        assert_eq!(rig.sim.counts().calls, 2);
    })
    .await;
}

#[tokio::test]
async fn the_upstreams_hint_is_honoured() {
    let hint = Duration::from_millis(700);
    let hints = [hint, Duration::from_secs(3600)];
    let errors = hints.map(|hint| HttpError::status(503).retry_after(hint));
    let rig = Rig::new(refusing_once(errors)).await;

    let began = Instant::now();
    rig.run_whole("[0]").await;
    assert!(began.elapsed() >= hint);
    // An hour is longer than a create is tried for.
    assert!(rig.run("[1]").await.failed("UPSTREAM_ERROR").retryable);
}

#[tokio::test]
async fn a_run_waits_for_an_upstream_that_is_not_there_yet_and_says_why() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let service = Setup::new().set("base-url", url).start().await;
    let run = service.rpc().start("Hello").await;
    eventually("a wait reason", async || {
        let run = service.rpc().poll(&run).await.run.unwrap();
        run.wait_reason.contains("cannot be reached")
    })
    .await;

    let sim = Simulator::serve(socket.listen(16).unwrap(), Reply::words(5));
    let sim = sim.await.unwrap();
    Rig { sim, service }.whole(&run).await;
}

fn doubtful_faults() -> [Fault; 6] {
    [
        Fault::Drop,
        Fault::Answer(HttpError::status(502)),
        Fault::Answer(HttpError::status(504).body("<html>Timeout</html>")),
        Fault::Cut(At::Start),
        Fault::CutMidEvent(At::Start),
        Fault::Close(At::Start),
    ]
}

#[tokio::test]
async fn a_create_that_may_have_been_accepted_is_not_sent_again() {
    let replies = doubtful_faults().map(|fault| Reply::words(5).fault(fault));
    let rig = Rig::new(replies.into_iter().fold(Script::new(), Script::reply)).await;
    for sent in 1..=doubtful_faults().len() {
        let ended = rig.run("Hello").await;
        assert!(!ended.failed("UPSTREAM_OUTCOME_UNKNOWN").retryable);
        assert_eq!(rig.sim.counts().calls, sent);
    }
}

#[tokio::test]
async fn a_doubtful_create_is_sent_again_if_the_caller_allows_it() {
    each(doubtful_faults(), async |fault| {
        let script = Script::from(Reply::text("Unheard.").fault(fault));
        let rig = Rig::new(script.reply(Reply::text("Heard."))).await;
        let ended = rig.run_whole(request(|it| it.max_attempts = 2)).await;
        assert_eq!((&*ended.output.text, rig.creates()), ("Heard.", 2));
    })
    .await;
}

#[tokio::test]
async fn keepalives_before_the_id_are_waited_out() {
    let keepalive = Keepalive::every(Duration::from_millis(10));
    let reply = Reply::words(20).gate("id", At::Start).keepalive(keepalive);
    let rig = Rig::with(reply, &[("silence", "10ms"), ("lost-after", "10ms")]).await;
    let run = rig.start("Hello").await;
    rig.until(|sim| sim.counts().keepalives > 10).await;
    assert_eq!(rig.sim.counts().calls, 1);

    rig.sim.open("id");
    let ended = rig.whole(&run).await;
    assert!(ended.events().all(|event| !event.r#type.contains("keep")));
}
