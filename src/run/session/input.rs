//! A run's input, matched against the calls that wait for it.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use crate::responses::{Call, CallKind, Item, Object};

/// One piece of input, as the caller gave it.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Given {
    Text(String),
    ToolOutput {
        call_id: String,
        output: String,
    },
    Approval {
        request_id: String,
        approve: bool,
        reason: String,
    },
    Item(Box<Item>),
}

/// Input that does not fit the calls that are open.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum AnswerError {
    #[error(
        "answers {id:?}, but no such call is waiting (does the request name the right history?)"
    )]
    Unknown { position: usize, id: String },
    #[error("answers {id:?} a second time")]
    Repeated { position: usize, id: String },
    #[error("does not fit {id:?}, which takes an item of type {expected}")]
    WrongKind {
        position: usize,
        id: String,
        expected: String,
    },
    #[error("has no answer to {id:?}; answer every open call, or none to close them all")]
    Missing { id: String },
}

impl AnswerError {
    /// The request field at fault.
    pub fn field(&self) -> String {
        match self {
            Self::Unknown { position, .. }
            | Self::Repeated { position, .. }
            | Self::WrongKind { position, .. } => {
                format!("input[{position}]")
            }
            Self::Missing { .. } => "input".to_owned(),
        }
    }
}

/// A run's input as Responses items.
#[derive(Debug)]
pub struct TurnInput {
    /// The JSON of each item.
    pub items: Vec<String>,
    /// Whether it answers the open calls, as opposed to closing them.
    pub answers: bool,
}

impl TurnInput {
    /// Input to a conversation that the upstream holds, and so has to check itself.
    pub fn unchecked(input: &[Given]) -> Self {
        let items = input
            .iter()
            .map(|given| given.to_json(&CallKind::Function))
            .collect();
        Self {
            items,
            answers: false,
        }
    }

    /// Input that either answers each of the `open` calls, or none and then closes them all.
    pub fn following(open: &[Call], input: &[Given]) -> Result<Self, AnswerError> {
        let (mut items, answered) = Self::matching(open, input)?;
        let answers = open.iter().any(|call| answered.contains(&call.id));
        if !answers {
            items.splice(..0, Self::closing(open));
        } else if let Some(call) = open.iter().find(|call| !answered.contains(&call.id)) {
            return Err(AnswerError::Missing {
                id: call.id.clone(),
            });
        }
        Ok(Self { items, answers })
    }

    /// The JSON of the items that close calls as unanswered.
    pub fn closing(open: &[Call]) -> Vec<String> {
        let close = |call: &Call| addressed_to(call, call.unanswered().to_string());
        open.iter().map(close).collect()
    }

    /// The JSON of `input`, which may answer some of the `open` calls, and the ids that it does answer.
    pub fn matching(
        open: &[Call],
        input: &[Given],
    ) -> Result<(Vec<String>, HashSet<String>), AnswerError> {
        let mut waiting: HashMap<_, _> = (open.iter())
            .map(|call| (call.id.clone(), call.clone()))
            .collect();
        let mut answered = HashSet::new();
        let mut items = Vec::with_capacity(input.len());

        for (position, given) in input.iter().enumerate() {
            // The input may be a history of the caller's own, with calls as well as answers.
            if let Given::Item(item) = given
                && let Some(call) = Call::asked_by(item)
            {
                waiting.insert(call.id.clone(), call);
            }
            let Some(Call { id, kind, .. }) = given.answers(&waiting) else {
                items.push(given.to_json(&CallKind::Function));
                continue;
            };
            match waiting.remove(&id) {
                Some(asked) if given.can_answer(&kind, &asked.kind) => {
                    items.push(addressed_to(&asked, given.to_json(&asked.kind)));
                }
                Some(asked) => {
                    return Err(AnswerError::WrongKind {
                        position,
                        id,
                        expected: asked.kind.answer(),
                    });
                }
                None if answered.contains(&id) => {
                    return Err(AnswerError::Repeated { position, id });
                }
                None => return Err(AnswerError::Unknown { position, id }),
            }
            answered.insert(id);
        }
        Ok((items, answered))
    }
}

/// The JSON of an `answer`, naming the program that made the call unless it names one already.
fn addressed_to(call: &Call, answer: String) -> String {
    let Some(caller) = &call.caller else {
        return answer;
    };
    match Object::parse(&answer) {
        Ok(members) if members.get("caller").is_none() => members.with("caller", caller).to_json(),
        _ => answer,
    }
}

impl From<Item> for Given {
    fn from(item: Item) -> Self {
        Self::Item(item.into())
    }
}

impl Given {
    /// The id of the call or the approval request that it answers, if it is an answer.
    pub fn answered_id(&self) -> Option<String> {
        match self {
            Self::Text(_) => None,
            Self::ToolOutput { call_id: id, .. } | Self::Approval { request_id: id, .. } => {
                Some(id.clone())
            }
            Self::Item(item) if Call::asked_by(item).is_some() => None,
            Self::Item(item) => (Call::answered_by(item).map(|call| call.id))
                .or_else(|| Some(item.call_id.clone()).filter(|id| !id.is_empty())),
        }
    }

    fn answers(&self, waiting: &HashMap<String, Call>) -> Option<Call> {
        match self {
            Self::Text(_) => None,
            Self::ToolOutput { call_id, .. } => Some(Call::new(CallKind::Function, call_id)),
            Self::Approval { request_id, .. } => Some(Call::new(CallKind::McpApproval, request_id)),
            Self::Item(item) => match waiting.get(&item.call_id) {
                // What answers a call of a new kind is for the caller to know.
                Some(
                    call @ Call {
                        kind: CallKind::Other(question),
                        ..
                    },
                ) if *question != item.kind => Some(call.clone()),
                _ => Call::answered_by(item),
            },
        }
    }

    fn can_answer(&self, offered: &CallKind, asked: &CallKind) -> bool {
        use CallKind::{CustomTool, LocalShell, Other};
        let takes_plain_text = matches!(asked, CustomTool | LocalShell | Other(_));
        offered == asked || (takes_plain_text && matches!(self, Self::ToolOutput { .. }))
    }

    /// The Responses item. A tool output takes the form that answers a call of `kind`.
    fn to_json(&self, kind: &CallKind) -> String {
        match self {
            Self::Item(item) => return item.json.clone(),
            Self::Text(text) => {
                json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})
            }
            Self::ToolOutput { call_id, output } => {
                json!({"type": kind.answer(), "call_id": call_id, "output": output})
            }
            Self::Approval { request_id, approve, reason } => {
                let mut item = json!({
                    "type": CallKind::McpApproval.answer(),
                    "approval_request_id": request_id,
                    "approve": approve,
                });
                if !reason.is_empty() {
                    item["reason"] = reason.as_str().into();
                }
                item
            }
        }
        .to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn answer(call: &Call) -> Given {
        let item = Item::parse(&call.unanswered().to_string()).unwrap();
        Given::Item(Box::new(item))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A pick is the number of a call to answer, which may not be open, or else a message.
        #[test]
        fn a_turn_is_refused_or_answers_each_open_call_once(
            kinds in prop::collection::vec(select(CallKind::KNOWN.to_vec()), 4),
            open in 0..4_usize,
            picks in prop::collection::vec(prop::option::of(0..4_usize), 1..5),
        ) {
            let call = |number: usize| Call::new(kinds[number].clone(), number.to_string());
            let calls: Vec<_> = (0..open).map(call).collect();
            let given = |pick: &Option<_>| pick.map_or(Given::Text("Hi".into()), |it| answer(&call(it)));
            let input: Vec<_> = picks.iter().map(given).collect();
            let mut picked: Vec<_> = picks.into_iter().flatten().collect();
            picked.sort();

            let turn = TurnInput::following(&calls, &input);
            let fits = picked.is_empty() || picked.iter().copied().eq(0..open);
            prop_assert_eq!(turn.is_ok(), fits);
            if let Ok(turn) = turn {
                let items = turn.items.iter().map(|json| Item::parse(json).unwrap());
                let mut answered: Vec<_> = items.filter_map(|it| Call::answered_by(&it)).collect();
                answered.sort_by(|a, b| a.id.cmp(&b.id));
                prop_assert_eq!(answered, calls);
                prop_assert_eq!(turn.answers, !picked.is_empty());
            }
        }
    }
}
