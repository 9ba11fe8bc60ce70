//! Checking a `StartRunRequest`, and taking its fingerprint.

use std::str::FromStr;

use prost::Message;
use serde_json::value::RawValue;

use super::{input::inputs, request::duration};
use crate::{
    api::{
        checks::{self, at_most, name},
        digest::Digest,
    },
    budget::without_blocking,
    engine::{After, Continues, Error, IfBusy, Result, Start},
    limits, pb,
    responses::Options,
    run::session::Given,
};

pub fn validate(tenant: String, request: pb::StartRunRequest) -> Result<Start> {
    without_blocking(request.encoded_len(), || check(tenant, request))
}

fn check(tenant: String, request: pb::StartRunRequest) -> Result<Start> {
    let pb::StartRunRequest {
        input,
        model,
        instructions,
        request_id,
        wait: _,
        options_json,
        agent,
        session_id,
        max_attempts,
        timeout,
        labels,
        extra_tools_json,
        if_busy,
        after_run_id,
        answer_to_run_id,
    } = request;

    for (field, value) in [
        ("model", &model),
        ("request_id", &request_id),
        ("agent", &agent),
        ("session_id", &session_id),
    ] {
        name(field, value, limits::NAME_SIZE)?;
    }
    for (field, value) in [
        ("instructions", &instructions),
        ("options_json", &options_json),
        ("extra_tools_json", &extra_tools_json),
    ] {
        at_most(field, value.len(), limits::SETTING_SIZE, "bytes")?;
    }
    let max_attempts = checks::attempts("max_attempts", max_attempts)?;
    checks::labels("labels", &labels)?;
    let timeout = timeout
        .map(|timeout| duration("timeout", timeout))
        .transpose()?;
    checks::timeout("timeout", timeout)?;
    if options_json.len() > limits::JSON_MEMBERS && !options_json.trim().is_empty() {
        // The digest counts its members, which has to come before they are split.
        (Digest::default().json(options_json.trim_start_matches('\u{feff}')))
            .map_err(|problem| Error::invalid("options_json", problem))?;
    }
    let options = Options::parse(&options_json)
        .map_err(|error| Error::invalid("options_json", format!("is refused: {error}")))?;

    drop(options_json);

    // Fingerprints are stored, so what goes into one can never change.
    let mut digest = Digest::default();
    for text in [&model, &instructions, &agent, &session_id] {
        digest.text(text);
    }
    digest.number(max_attempts.into());
    digest.number(timeout.unwrap_or_default().as_nanos());
    digest
        .json(&options.to_json())
        .map_err(|problem| Error::invalid("options_json", problem))?;
    digest.labels(&labels);

    let input = inputs("input", input, &mut digest)?;
    let is_blank = |given: &Given| matches!(given, Given::Text(text) if text.trim().is_empty());
    let may_have_none =
        !answer_to_run_id.is_empty() || !(after_run_id.is_empty() || session_id.is_empty());
    if input.iter().all(is_blank) && !(input.is_empty() && may_have_none) {
        return Err(Error::invalid("input", "is empty"));
    }

    let adds_tools = options.get("tools").is_none();
    let options = match extra_tools(&extra_tools_json, &mut digest)? {
        Some(tools) => options.with_tools(tools),
        None => options,
    };

    checks::tools(&options)?;

    let if_busy = match pb::IfBusy::try_from(if_busy) {
        Ok(pb::IfBusy::Unspecified) => IfBusy::Refuse,
        Ok(pb::IfBusy::Enqueue) => IfBusy::Enqueue,
        Ok(pb::IfBusy::Interrupt) => IfBusy::Interrupt,
        Err(_) => return Err(Error::invalid("if_busy", "is no known choice")),
    };
    let mut after = reference("after_run_id", &after_run_id, &mut digest)?;
    let answer_to = reference("answer_to_run_id", &answer_to_run_id, &mut digest)?;
    if answer_to.is_some() && (session_id.is_empty() || after.is_some()) {
        let problem = "needs a `session_id`, and cannot be combined with `after_run_id`";
        return Err(Error::invalid("answer_to_run_id", problem));
    }
    let continues = match after.take_if(|_| session_id.is_empty()) {
        Some(After::Run(run)) => Continues::Run(run),
        _ if session_id.is_empty() => Continues::Nothing,
        _ => Continues::Session(session_id),
    };

    Ok(Start {
        input,
        agent,
        model,
        instructions,
        options,
        adds_tools,
        continues,
        if_busy,
        after,
        answer_to,
        request_id,
        fingerprint: digest.finish(),
        max_attempts,
        timeout,
        labels,
        ..Start::new(tenant)
    })
}

/// A field that names a run. If it is empty, the fingerprint is that of a request which has no such field.
fn reference<T: FromStr>(field: &str, text: &str, digest: &mut Digest) -> Result<Option<T>> {
    if text.is_empty() {
        return Ok(None);
    }
    digest.text(field);
    digest.text(text);
    let parsed = text.trim().parse().map(Some);
    parsed.map_err(|_| Error::invalid(field, "is not the id of a run"))
}

/// Without any, the fingerprint is that of a request which has no such field.
fn extra_tools<'a>(json: &'a str, digest: &mut Digest) -> Result<Option<&'a RawValue>> {
    const FIELD: &str = "extra_tools_json";
    let json = json.trim_start_matches('\u{feff}').trim();
    if json.is_empty() {
        return Ok(None);
    }
    digest.text(FIELD);
    (digest.json(json)).map_err(|problem| Error::invalid(FIELD, problem))?;
    match serde_json::from_str(json) {
        Ok(tools) if json.starts_with('[') => Ok(Some(tools)),
        _ => Err(Error::invalid(FIELD, "has to be a JSON array")),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::pb::input::Kind;

    fn request() -> pb::StartRunRequest {
        let output = pb::ToolOutput {
            call_id: "call_1".into(),
            output: "Sleet".into(),
        };
        let approval = pb::Approval {
            approval_request_id: "mcpr_1".into(),
            approve: true,
            reason: "Fine".into(),
        };
        let input = [
            Kind::Text("Hello".into()),
            Kind::ToolOutput(output),
            Kind::Approval(approval),
            Kind::ItemJson(r#"{"role":"user","content":"é"}"#.into()),
        ];
        pb::StartRunRequest {
            input: input.map(Into::into).into(),
            model: "model".into(),
            instructions: "Be brief.".into(),
            request_id: "request".into(),
            wait: None,
            options_json: r#"{"a":[1,-1,0.5,true,null],"b":{}}"#.into(),
            agent: "agent".into(),
            session_id: "session".into(),
            max_attempts: 2,
            timeout: Some(prost_types::Duration {
                seconds: 90,
                nanos: 0,
            }),
            labels: [("team".into(), "web".into())].into(),
            ..Default::default()
        }
    }

    fn fingerprint(change: fn(&mut pb::StartRunRequest)) -> String {
        let mut request = request();
        change(&mut request);
        check(String::new(), request).unwrap().fingerprint
    }

    /// If this changes, a retry that spans an upgrade is refused as another request.
    #[test]
    fn a_stored_fingerprint_stays_valid() {
        assert_eq!(
            fingerprint(|_| ()),
            "27bec63dafc43b61200972a5bd19ed2ba98ccad3ecd104a10b2c3d1b0738dfbf"
        );
    }

    #[test]
    fn a_retry_may_wait_and_spell_its_json_otherwise() {
        let retry = fingerprint(|it| {
            it.wait = it.timeout;
            it.set_if_busy(pb::IfBusy::Enqueue);
            it.options_json = r#"{ "b": {}, "a": [1, -1, 0.50, true, null] }"#.into();
        });
        assert_eq!(retry, fingerprint(|_| ()));
    }

    #[test]
    fn every_other_field_counts() {
        let changes: [fn(&mut pb::StartRunRequest); _] = [
            |_| (),
            |it| it.input.reverse(),
            |it| it.input.truncate(3),
            |it| it.model.clear(),
            |it| it.instructions.clear(),
            |it| it.options_json.clear(),
            |it| it.agent.clear(),
            |it| it.session_id.clear(),
            |it| it.max_attempts = 0,
            |it| it.timeout = None,
            |it| it.labels.clear(),
            |it| it.extra_tools_json = "[{}]".into(),
            |it| it.after_run_id = "start".into(),
            |it| it.answer_to_run_id = format!("run_{}", "0".repeat(32)),
        ];
        assert_eq!(HashSet::from(changes.map(fingerprint)).len(), changes.len());
    }
}
