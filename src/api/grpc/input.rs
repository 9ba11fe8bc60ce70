//! Checking the `Input`s of a request, and the requests other than a start that have some.

use prost::Message;

use crate::{
    api::{checks, digest::Digest},
    budget::without_blocking,
    engine::{Error, NewSession, Result},
    limits,
    pb::{self, input::Kind},
    responses::Item,
    run::session::{Given, TurnInput},
};

/// The list in a `field`, each element of which goes into `digest`.
pub fn inputs(field: &str, list: Vec<pb::Input>, digest: &mut Digest) -> Result<Vec<Given>> {
    checks::at_most(field, list.len(), limits::INPUT_ITEMS, "items")?;
    let checked = list.into_iter().enumerate().map(|(position, input)| {
        given(input, digest).map_err(|(part, problem)| {
            Error::invalid(format!("{field}[{position}]{part}"), problem)
        })
    });
    checked.collect()
}

pub fn answers(request: pb::SaveAnswersRequest) -> Result<Vec<Given>> {
    let size = request.encoded_len();
    without_blocking(size, || {
        inputs("answers", request.answers, &mut Digest::default())
    })
}

pub fn new_session(tenant: String, request: pb::CreateSessionRequest) -> Result<NewSession> {
    checks::name("session_id", &request.session_id, limits::NAME_SIZE)?;
    checks::labels("labels", &request.labels)?;
    let mut digest = Digest::default();
    digest.labels(&request.labels);
    let items = without_blocking(request.encoded_len(), || {
        history(request.items, &mut digest)
    })?;
    Ok(NewSession {
        tenant,
        id: request.session_id,
        labels: request.labels,
        items,
        fingerprint: digest.finish(),
    })
}

fn history(list: Vec<pb::Input>, digest: &mut Digest) -> Result<Vec<Item>> {
    let matched = TurnInput::matching(&[], &inputs("items", list, digest)?);
    let (items, _) =
        matched.map_err(|it| Error::invalid(it.field().replace("input", "items"), it))?;
    let items = items
        .into_iter()
        .filter_map(|it| Item::from_string(it).ok());
    Ok(items.collect())
}

/// An error names the part of the input, and its problem.
fn given(input: pb::Input, digest: &mut Digest) -> Result<Given, (&'static str, String)> {
    let mut add = |texts: &[&str]| texts.iter().for_each(|text| digest.text(text));
    let id = |part, id: &str| match id.len() {
        0 => Err((part, "is empty".to_owned())),
        1..=limits::CALL_ID_SIZE => Ok(()),
        _ => Err((
            part,
            format!("is longer than {} bytes", limits::CALL_ID_SIZE),
        )),
    };
    match input.kind.ok_or(("", "is empty".to_owned()))? {
        Kind::Text(text) => {
            add(&["text", &text]);
            Ok(Given::Text(text))
        }
        Kind::ToolOutput(answer) => {
            id(".tool_output.call_id", &answer.call_id)?;
            add(&["tool_output", &answer.call_id, &answer.output]);
            Ok(Given::ToolOutput {
                call_id: answer.call_id,
                output: answer.output,
            })
        }
        Kind::Approval(answer) => {
            id(".approval.approval_request_id", &answer.approval_request_id)?;
            add(&[
                if answer.approve { "approval" } else { "denial" },
                &answer.approval_request_id,
                &answer.reason,
            ]);
            Ok(Given::Approval {
                request_id: answer.approval_request_id,
                approve: answer.approve,
                reason: answer.reason,
            })
        }
        Kind::ItemJson(json) => {
            let json = json.trim_start_matches('\u{feff}').trim();
            add(&["item"]);
            digest
                .json(json)
                .map_err(|problem| (".item_json", problem))?;
            let item = Item::parse(json).map_err(|_| {
                (
                    ".item_json",
                    "has to be a JSON object without repeated keys".to_owned(),
                )
            })?;
            Ok(Given::Item(Box::new(item.with_message_type())))
        }
    }
}
