//! Answering a run that waits: approving its calls, denying them or dismissing them.

use axum::{Form, extract::rejection::FormRejection, response::Redirect};
use maud::{Markup, html};
use serde::Deserialize;

use super::{error::Result, items, links, viewer::NamedRun};
use crate::{
    api::checks,
    engine::{Continues, Error, Purpose, Start},
    limits,
    responses::CallKind,
    run::{Record, RunState, session::Given},
};

#[derive(Deserialize)]
pub struct Decision {
    call: String,
    approve: bool,
    #[serde(default)]
    reason: String,
}

/// What there is to say, and to do, about the calls of a run that has needed input.
pub async fn panel(named: &NamedRun, run: &Record) -> Result<Markup> {
    if run.run_state() != RunState::InputRequired {
        return Ok(html! {});
    }
    let (engine, address) = (&named.console.engine, links::run(run.id));
    let state = engine.answer_state(run).await?;
    let answer = state
        .answer
        .map(|it| html! { a.id href=(links::run(it.id)) { (it.id) } });
    if !state.is_waiting {
        return Ok(html! {
            p.notice.plain { @if let Some(answer) = answer { "It has been answered by " (answer) "." } @else { "Its calls no longer wait for an answer." } }
        });
    }
    if named.caller.is_operator() {
        return Ok(
            html! { p.notice.warn { "It waits for an answer, which takes its tenant's key." } },
        );
    }

    let _reservation = engine.reserve_read(run.output_size).await;
    let transcript = engine.transcript(run).await?;
    let requests = transcript.items().map(|(_, item)| item);
    let requests = Vec::from_iter(requests.filter(|it| {
        it.kind == CallKind::McpApproval.question() && state.pending_calls.contains(&it.id)
    }));
    Ok(html! {
        section.card.waiting {
            h2 { "Waiting for an answer" }
            @for request in &requests {
                (items::item(request))
                form.filters method="post" action={ (address) "/decide" } {
                    input type="hidden" name="call" value=(request.id);
                    // Enter in a field presses a form's first button, unless that is disabled.
                    button hidden disabled {}
                    label.grow { "Reason (optional)" input name="reason"; }
                    button.primary name="approve" value="true" { "Approve" }
                    button name="approve" value="false" { "Deny" }
                }
            }
            @if state.pending_calls.len() > requests.len() {
                p.muted { "The program that started this run has yet to send the results of its own tools." }
            }
            @if let Some(answer) = answer { p.muted { "Its last answer, " (answer) ", did not get through." } }
            form.actions method="post" action={ (address) "/dismiss" } {
                @if state.pending_calls.is_empty() {
                    button.primary formaction={ (address) "/continue" } { "Continue with the stored answers" }
                }
                button { "Dismiss the calls" }
            }
        }
    })
}

/// Stores one decision. The last one that is missing starts the next run.
pub async fn decide(
    named: NamedRun,
    decision: Result<Form<Decision>, FormRejection>,
) -> Result<Redirect> {
    let Form(Decision {
        call,
        approve,
        reason,
    }) = decision?;
    checks::name("call", &call, limits::CALL_ID_SIZE)?;
    let (run, engine) = (named.find(Purpose::Change).await?, &named.console.engine);
    let approval = Given::Approval {
        request_id: call,
        approve,
        reason,
    };
    match engine.save_answers(&run, &[approval]).await {
        // After a double click, the run's page says what has answered it.
        Ok(()) | Err(Error::RunNotWaiting) => {}
        Err(error) => return Err(error.into()),
    }
    match engine.answer_state(&run).await? {
        state if state.is_waiting && state.pending_calls.is_empty() => go_on(named).await,
        _ => Ok(Redirect::to(&links::run(run.id))),
    }
}

pub async fn go_on(named: NamedRun) -> Result<Redirect> {
    let run = named.find(Purpose::Change).await?;
    let start = Start {
        continues: Continues::Session(run.session_id),
        answer_to: Some(run.id),
        ..Start::new(run.tenant)
    };
    let shown = match named.console.engine.start(start).await {
        Err(Error::RunNotWaiting | Error::SessionBusy(_)) => run.id,
        started => started?.id,
    };
    Ok(Redirect::to(&links::run(shown)))
}

pub async fn dismiss(named: NamedRun) -> Result<Redirect> {
    let run = named.find(Purpose::Change).await?;
    named.console.engine.dismiss_calls(&run).await?;
    Ok(Redirect::to(&links::run(run.id)))
}
