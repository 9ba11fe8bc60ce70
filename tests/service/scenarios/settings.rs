//! An upstream's `background` and `store`.

use continuo::simulator::{HttpError, Reply, Simulator};
use serde_json::json;
use tonic::Code;

use crate::{
    harness::{
        Setup,
        conversation::{With, last_request, refused},
    },
    rig::Rig,
};

fn configured(sim: &Simulator, rest: &str) -> Setup {
    Setup::new().config(&format!(
        "[upstreams.own]\nbase_url = '{}'\n{rest}",
        sim.base_url()
    ))
}

#[tokio::test]
async fn an_upstream_that_may_keep_nothing_is_never_asked_to() {
    let sim = Simulator::start(Reply::words(5)).await.unwrap();
    let in_file = configured(&sim, "background = false\nstore = false");
    let in_variables = Setup::on(&sim)
        .set("upstream-background", false)
        .set("upstream-store", "0");
    for setup in [in_file, in_variables] {
        let service = setup.start().await;
        let (run, _) = service.rpc().run("Hello").await;
        let request = last_request(&sim);
        assert_eq!(
            (request.get("background"), &request["store"]),
            (None, &json!(false)),
            "{run:?}"
        );

        for options in [json!({"store": true}), json!({"Store": 1})] {
            let start = service.rpc().try_start("Hello".options(options)).await;
            refused(start, Code::InvalidArgument, "INVALID_FIELD");
        }
    }
}

#[tokio::test]
async fn store_stays_off_when_the_upstream_objects() {
    let objection = HttpError::invalid("Background mode needs store.").param("store");
    let rig = Rig::with(Reply::refuse(objection), &[("upstream-store", "false")]).await;
    rig.run("Hello").await.failed("UPSTREAM_REJECTED");

    let sent = rig.sim.calls().into_iter().map(|call| call.json());
    let flags: Vec<_> = sent
        .map(|it| json!([it["background"], it["store"]]))
        .collect();
    assert_eq!(flags, [json!([true, false]), json!([null, false])]);
}

#[tokio::test]
async fn settings_that_contradict_each_other_are_refused() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    let cases = [
        (
            configured(
                &sim,
                "store = false\n[agents.a]\noptions = { store = true }",
            ),
            "agents.a.options",
        ),
        (
            configured(&sim, "").set("upstream-store", false),
            "CONTINUO_UPSTREAM_STORE",
        ),
        (
            configured(&sim, "api = 'chat'"),
            "one of responses, chat_completions",
        ),
        (
            configured(&sim, "api = 'chat_completions'\nstore = true"),
            "upstreams.own.store",
        ),
        (
            configured(&sim, "continuation = 'prefix'"),
            "only for Chat Completions",
        ),
        (
            Setup::on(&sim).set("upstream-continuation", "yes"),
            "CONTINUO_UPSTREAM_CONTINUATION",
        ),
        (
            configured(&sim, "[agents.a]\nfallbacks = [{ upstream = 'b' }]"),
            "unknown upstream `b`",
        ),
        (
            configured(&sim, "[agents.a]\nfallbacks = [{ model = 'b' }]"),
            "needs an `upstream`",
        ),
        (configured(&sim, "gateway = 'yes'"), "upstreams.own.gateway"),
        (
            Setup::on(&sim).set("upstream-store", "never"),
            "CONTINUO_UPSTREAM_STORE",
        ),
    ];
    for (setup, place) in cases {
        let said = setup.refusal().await;
        assert!(said.contains(place), "{said}");
    }
}
