//! Runs and journals as the contract's messages.

use std::time::SystemTime;

use prost::Message;

use crate::{
    engine::{After, AnswerState, RunPage},
    limits,
    pb::{self, item::Action, payload::Content, update::Kind},
    responses::{CallKind, TextKind, Usage},
    run::{
        Damaged, Failure, Outcome, Record, RunId, RunState, Token,
        journal::{self, Output},
        session::TurnId,
    },
    time::Timestamp,
};

/// The journal's update that ends at `position`.
pub fn update(position: Token, update: journal::Update) -> Result<pb::Update, Damaged> {
    let kind = update.kind.map(|it| kind(position, it)).transpose()?;
    Ok(pb::Update {
        sequence: position.sequence,
        resume_token: match kind {
            Some(Kind::Settled(_)) => String::new(),
            _ => position.encode(),
        },
        kind,
    })
}

fn kind(position: Token, kind: journal::Kind) -> Result<Kind, Damaged> {
    Ok(match kind {
        journal::Kind::Queued(()) => Kind::StateChange(pb::RunState::Queued.into()),
        journal::Kind::Running(()) => Kind::StateChange(pb::RunState::Running.into()),
        journal::Kind::Delta(delta) => {
            let variant = match delta.kind() {
                TextKind::Answer => Kind::TextDelta,
                TextKind::Refusal => Kind::RefusalDelta,
                TextKind::Reasoning | TextKind::Summary => Kind::ReasoningDelta,
            };
            variant(pb::Delta {
                text: delta.text,
                output_index: delta.output_index,
            })
        }
        journal::Kind::Item(it) => Kind::Item(Box::new(item(position, *it))),
        journal::Kind::Event(event) => Kind::Event(Box::new(pb::UpstreamEvent {
            r#type: event.event_type,
            payload: payload(position, event.json),
        })),
        journal::Kind::Settled(settled) => Kind::Settled(Box::new(settled.record()?.into())),
    })
}

fn item(position: Token, item: journal::Item) -> pb::Item {
    let action = item.call.map(|call| {
        let journal::CallDetails {
            id,
            name,
            server_label,
            arguments,
        } = call;
        let arguments = payload(position, arguments);
        if item.item_type == CallKind::McpApproval.question() {
            Action::ApprovalRequest(pb::ApprovalRequest {
                id,
                server_label,
                name,
                arguments,
            })
        } else {
            Action::ToolCall(pb::ToolCall {
                call_id: id,
                name,
                arguments,
            })
        }
    });
    pb::Item {
        output_index: item.output_index,
        r#type: item.item_type,
        payload: payload(position, item.json),
        action,
    }
}

fn payload(position: Token, payload: journal::Payload) -> Option<pb::Payload> {
    let content = match payload.blob(position) {
        Some(id) => blob(id, payload.blob_size),
        None => Content::Json(payload.inline),
    };
    Some(pb::Payload {
        content: Some(content),
    })
}

pub fn name_of(run: Option<RunId>) -> String {
    run.map(|run| run.to_string()).unwrap_or_default()
}

pub fn blob(id: impl ToString, size: u64) -> Content {
    Content::Blob(pb::BlobRef {
        id: id.to_string(),
        size,
    })
}

pub fn time(time: Timestamp) -> Option<prost_types::Timestamp> {
    Some(SystemTime::from(time).into())
}

impl From<Output> for pb::Output {
    fn from(output: Output) -> Self {
        let items = output.items.into_values();
        Self {
            text: output.text,
            items: items.map(|(position, it)| item(position, it)).collect(),
        }
    }
}

impl From<RunState> for pb::RunState {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Queued => Self::Queued,
            RunState::Running => Self::Running,
            RunState::Completed => Self::Completed,
            RunState::InputRequired => Self::InputRequired,
            RunState::Incomplete => Self::Incomplete,
            RunState::Failed => Self::Failed,
            RunState::Cancelled => Self::Cancelled,
        }
    }
}

impl From<Failure> for pb::Failure {
    fn from(failure: Failure) -> Self {
        Self {
            reason: <&str>::from(failure.reason).to_owned(),
            message: failure.message,
            retryable: failure.retryable,
            upstream_code: failure.upstream_code,
            upstream_param: failure.upstream_param,
            upstream_request_id: failure.upstream_request_id,
        }
    }
}

impl From<Usage> for pb::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cached_input_tokens: usage.cached_input_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
        }
    }
}

impl From<Record> for pb::Run {
    fn from(mut record: Record) -> Self {
        let settlement = record.settlement();
        let has_known_history =
            record.has_history() && !record.is_released && record.queue_place.is_none();
        Self {
            id: record.id.to_string(),
            state: pb::RunState::from(record.run_state()).into(),
            failure: record.failure().cloned().map(Into::into),
            pending_output_indexes: match settlement.map(|it| &it.outcome) {
                Some(Outcome::InputRequired(indexes)) => indexes.clone(),
                _ => Vec::new(),
            },
            create_time: time(record.created),
            settle_time: settlement.and_then(|it| time(it.time)),
            expire_time: settlement.and_then(|it| time(it.expiry)),
            usage: record.usage.map(Into::into),
            total_usage: record.answers.and(record.total_usage()).map(Into::into),
            answer_to_run_id: name_of(record.answers),
            after_run_id: match has_known_history {
                true => After::from(record.parent.map(TurnId::run)).to_string(),
                false => String::new(),
            },
            upstream_response_id: record.response_ids.pop().unwrap_or_default(),
            history_edits: record.repairs.iter().map(ToString::to_string).collect(),
            continuations: record.continuation_count(),
            // Its last update may have been stored without one, and a poll has to agree with that.
            upstream: if record.is_released {
                String::new()
            } else {
                record.upstream
            },
            wait_reason: record.wait_reason,
            model: record.model,
            agent: record.agent,
            session_id: record.session_id,
            labels: record.labels,
            tenant: record.tenant,
        }
    }
}

impl From<RunPage> for pb::ListRunsResponse {
    /// Ends the page early if its message would grow too large.
    fn from(page: RunPage) -> Self {
        let mut next_page_token = page.next.map(|run| run.to_string()).unwrap_or_default();
        let (mut runs, mut size) = (Vec::<pb::Run>::new(), 0);
        for run in page.runs.into_iter().map(pb::Run::from) {
            size += run.encoded_len();
            if let Some(last) = runs.last().filter(|_| size > limits::PAGE_BYTES) {
                next_page_token.clone_from(&last.id);
                break;
            }
            runs.push(run);
        }
        Self {
            runs,
            next_page_token,
        }
    }
}

impl From<AnswerState> for pb::GetAnswerResponse {
    fn from(state: AnswerState) -> Self {
        Self {
            waiting: state.is_waiting,
            pending_call_ids: state.pending_calls,
            answer: state.answer.map(Into::into),
            attempts: state.attempts,
        }
    }
}
