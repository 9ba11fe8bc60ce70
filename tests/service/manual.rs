//! The Rust examples in `docs/`, run as they stand there.

use continuo::{
    client::{Client, Tools},
    pb,
    simulator::{At, HttpError, Item, Reply, Script, Simulator},
};
use futures::TryStreamExt;
use serde_json::json;

use crate::harness::{Service, Setup};

#[test]
fn every_line_of_the_examples_is_in_this_file() {
    let pages = [
        include_str!("../../docs/guides/rust-client.md"),
        include_str!("../../docs/guides/simulator.md"),
    ];
    let blocks = pages.iter().flat_map(|page| page.split("```rust").skip(1));
    let lines = blocks.flat_map(|block| block.lines().take_while(|line| *line != "```"));
    let lines: Vec<_> = lines.filter(|line| !line.starts_with("use ")).collect();
    assert!(lines.len() > 40);
    for line in lines {
        let line = line.trim().replace(r#""127.0.0.1:50051""#, "address");
        assert!(include_str!("manual.rs").contains(&line), "{line}");
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn the_client() -> anyhow::Result<()> {
    let call = Item::function_call("weather", r#"{"city": "Oslo"}"#);
    let script = Script::new().reply_with(move |request| match request["input"].to_string() {
        input if input.contains("Sunny in Oslo") => Reply::text("No."),
        input if input.contains("coat") => Reply::of([call.clone()]),
        _ => Reply::text("Fine."),
    });
    let sim = Simulator::start(script).await?;
    let service = Setup::on(&sim).config("[agents.reviewer]").start().await;
    let address = service.address.to_string();

    let client = Client::new(address)?;
    println!("{}", client.run("Name a colour.").await?.text());

    let mut updates = client.stream("Write a long story.").await?;
    while let Some(update) = updates.try_next().await? {
        print!("{}", update.text());
    }

    let request = pb::StartRunRequest {
        agent: "reviewer".into(),
        session_id: "change-42".into(),
        .."Review the plan.".into()
    };
    let token = client.start(request).await?.resume_token;
    let review = client.wait(token).await?;
    assert_eq!(review.text(), "Fine.");

    #[derive(serde::Deserialize)]
    struct Place { city: String }

    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let tools = Tools::new()
        .function("weather", "Today's weather", schema, |place: Place| async move {
            anyhow::Ok(format!("Sunny in {}", place.city))
        })
        .approver(|call| async move { call.name == "read_file" });

    let answer = client.run_with_tools("Do I need a coat in Oslo?", &tools).await?;
    assert_eq!(answer.text(), "No.");
    Ok(())
}

#[test]
#[rustfmt::skip]
fn the_builder_gets_as_far_as_its_files() {
    let build = |key: &str| {
        let client = Client::builder("https://continuo.internal:50051")
            .api_key(key)
            .ca_file("ca.pem")
            .identity_files("client.pem", "client.key")
            .build()?
            .observed(|link| tracing::warn!(?link, "Continuo's connection changed"));
        anyhow::Ok(client)
    };
    let error = build("a key").err().unwrap().to_string();
    assert!(error.contains("cannot read ca.pem"), "{error}");
}

#[tokio::test]
#[rustfmt::skip]
async fn the_simulator() -> anyhow::Result<()> {
    let script = Script::new()
        .reply(Reply::refuse(HttpError::rate_limit()))
        .reply(Reply::words(50).gate("halfway", At::Deltas(25)));
    let sim = Simulator::start(script).await?;

    // Point the client under test at sim.base_url(), then:
    let service = Service::on(&sim).await;
    let run = service.rpc().start("Hello").await;
    service.rpc().stream(&run).await.deltas(25).await;
    sim.wait_until(|sim| sim.held("halfway") == 1).await?;
    sim.cut_streams();
    sim.open("halfway");
    sim.wait_until(|sim| sim.counts().resumes == 1).await?;
    assert_eq!(sim.counts().creates, 1);
    Ok(())
}
