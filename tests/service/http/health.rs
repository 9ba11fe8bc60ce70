//! Readiness over HTTP.

use continuo::simulator::{Dialect, Script};
use rustix::process::Signal;

use super::{hello, repeats::first_try};
use crate::{
    harness::{eventually, http::*},
    rig::{HALFWAY, Rig, halting},
};

#[tokio::test]
async fn a_drain_turns_readiness_off_and_finishes_a_call_that_cannot_move() {
    let mut rig = Rig::new(Script::from(halting()).dialect(Dialect::LlamaCpp)).await;
    let balancer =
        Http::over(format!("http://{}", rig.service.address), []).with("host", "balancer.test");
    assert_eq!(balancer.get("/healthz").await.status, 200);

    let call = first_try(&rig, &rig.http(), hello()).await;
    rig.service.signal(Signal::TERM);
    eventually("the drain", async || {
        balancer.get("/healthz").await.status == 503
    })
    .await;
    let refusal = rig.http().try_create(hello()).await;
    refusal.refused(503, "draining");
    assert_eq!(refusal.header("connection"), Some("close"));

    rig.sim.open(HALFWAY);
    assert_eq!(call.await.unwrap().unwrap().status(), 200);
    assert!(rig.service.exit().await.success());
}
