//! Starting a run from a form.

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    response::Redirect,
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    error::Result,
    layout::{self, Section},
    links,
    state::Console,
};
use crate::{
    api::{checks, digest::Digest},
    engine::{Caller, Error, Start},
    limits,
    run::session::Given,
};

const EXAMPLE: &str = "Write a long story about a lighthouse keeper.";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Submission {
    agent: String,
    model: String,
    prompt: String,
    /// Drawn for each form, so that sending one twice starts one run.
    nonce: String,
}

pub async fn page(State(console): State<Console>, caller: Caller) -> Result<Markup> {
    let (engine, tenant) = (&console.engine, caller.own_tenant()?);
    let (agents, may_omit_agent) = (engine.agents(tenant), engine.may_omit_agent(tenant));
    let names = agents.iter().map(|(name, _)| name.as_str());
    let body = html! {
        .heading { h1 { "Try it" } }
        .columns {
            form.card.stack method="post" action=(links::to("/try", &[])) {
                input type="hidden" name="nonce" value=(rand::random::<u128>());
                .filters {
                    @if !agents.is_empty() {
                        label.grow { "Agent" (layout::choice("agent", may_omit_agent.then_some("None"), names, "")) }
                    }
                    @if may_omit_agent {
                        label.grow { "Model" input name="model" placeholder="The default"; }
                    }
                }
                label { "Prompt" textarea name="prompt" rows="8" required { (EXAMPLE) } }
                .actions { button.primary { "Start a run" } }
            }
            aside.card {
                h2 { "Then break something" }
                ol.steps {
                    li { "Reload the page while the answer comes in, or close it and come back." }
                    li { "Stop the service, even with " code { "kill -9" } ", and start it again." }
                    li { "The answer goes on from the word where it stopped, and the timeline shows what happened." }
                }
                p { small { "Surviving a restart takes an upstream that has background mode, or can continue an answer. The run is billed like any other." } }
            }
        }
    };
    Ok(layout::page(
        &console,
        &caller,
        Section::Try,
        "Try it",
        &body,
    ))
}

pub async fn start(
    State(console): State<Console>,
    caller: Caller,
    submission: Result<Form<Submission>, FormRejection>,
) -> Result<Redirect> {
    let Form(Submission {
        agent,
        model,
        prompt,
        nonce,
    }) = submission?;
    checks::name("agent", &agent, limits::NAME_SIZE)?;
    checks::name("model", &model, limits::NAME_SIZE)?;
    if prompt.trim().is_empty() {
        return Err(Error::invalid("prompt", "is empty").into());
    }
    let mut digest = Digest::default();
    [&agent, &model, &prompt, &nonce]
        .into_iter()
        .for_each(|text| digest.text(text));
    let fingerprint = digest.finish();
    let start = Start {
        // A form sends each line break as CRLF.
        input: vec![Given::Text(prompt.replace("\r\n", "\n"))],
        agent,
        model: model.trim().to_owned(),
        request_id: format!("console-{fingerprint}"),
        fingerprint,
        labels: [("source".to_owned(), "console".to_owned())].into(),
        ..Start::new(caller.own_tenant()?.to_owned())
    };
    Ok(Redirect::to(&links::run(
        console.engine.start(start).await?.id,
    )))
}
