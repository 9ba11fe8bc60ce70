//! Turning the [ids that the service gave out](ItemId) back into what an upstream knows.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use bytesize::ByteSize;

use super::error::{Error, Result};
use crate::{
    budget::Reservation,
    limits,
    responses::Item,
    run::{
        ORIGIN_MEMBER, hide_function_call, is_own,
        session::{Given, ItemId},
    },
};

/// An item as it is stored.
pub struct Source {
    pub item: Item,
    /// The upstream whose ids it has, or empty.
    pub upstream: String,
}

/// The stored items that an input names.
pub struct Sources {
    pub found: HashMap<ItemId, Source>,
    /// Whether an id that the service did not give may go upstream.
    pub keeps_other_ids: bool,
    /// To be kept until the copies of the items have been stored.
    pub reservation: Reservation,
}

impl Sources {
    /// The upstream of the items that `input` refers to. They are a history, and stay with it.
    pub fn referenced_upstream(&self, input: &[Given]) -> Result<Option<&str>> {
        let references = items(input).filter(|item| item.is_reference());
        let sources = references.filter_map(|item| self.found.get(&item.id.parse().ok()?));
        match upstreams(sources)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Error::invalid(
                "agent",
                "has to name an agent, since the input refers to items of several upstreams",
            )),
        }
    }

    /// The upstream that all of them came from, if there is one.
    pub fn common_upstream(&self) -> Option<&str> {
        let [only] = upstreams(self.found.values())[..] else {
            return None;
        };
        Some(only)
    }

    /// `input` with its references filled in, and with the ids that `upstream` knows.
    pub fn expand<'a>(&self, input: &'a [Given], upstream: &str) -> Result<Cow<'a, [Given]>> {
        if items(input).all(|item| item.id.is_empty() && item.approval_request_id.is_empty()) {
            return Ok(input.into());
        }
        let (mut expanded, mut size) = (Vec::with_capacity(input.len()), 0);
        for (position, given) in input.iter().enumerate() {
            let Given::Item(item) = given else {
                expanded.push(given.clone());
                continue;
            };
            let item = match item.id.parse::<ItemId>() {
                Ok(id) if item.is_reference() => {
                    let not_found = || Error::ItemNotFound(format!("input[{position}]"));
                    let source = self.found.get(&id).ok_or_else(not_found)?;
                    size = within_limit(size + source.item.json.len())?;
                    let whole =
                        (source.item).edited(|it| it.set("id", id.named_for(&source.item.kind)));
                    with_upstreams_id(&whole, Some(source), upstream)
                }
                Ok(id) => with_upstreams_id(item, self.found.get(&id), upstream),
                Err(_) if !self.keeps_other_ids && item.needs_no_id() => Some(without_id(item)),
                Err(_) => Some(Item::clone(item)),
            };
            let item = item.map(|item| with_approvals_id(item, &self.found));
            expanded.extend(item.map(Given::from));
        }
        Ok(expanded.into())
    }
}

/// The ids in `input` that have to be looked up. A whole history of messages and function calls has none.
pub fn wanted_by(input: &[Given]) -> Vec<ItemId> {
    let named = items(input).filter_map(|item| Some((item.id.parse::<ItemId>().ok()?, item)));
    // An upstream ties the ids of one response's items to its reasoning.
    let tied = named
        .clone()
        .filter(|(_, item)| !item.needs_no_id() && item.kind != "function_call_output");
    let runs: BTreeSet<_> = tied.map(|(id, _)| id.run).collect();
    let approved = items(input).filter_map(|item| item.approval_request_id.parse().ok());
    (named.map(|(id, _)| id).filter(|id| runs.contains(&id.run)))
        .chain(approved)
        .collect()
}

fn items(input: &[Given]) -> impl Iterator<Item = &Item> + Clone {
    input.iter().filter_map(|given| match given {
        Given::Item(item) => Some(&**item),
        _ => None,
    })
}

fn upstreams<'a>(sources: impl Iterator<Item = &'a Source>) -> Vec<&'a str> {
    let names = sources.map(|source| source.upstream.as_str());
    Vec::from_iter(BTreeSet::from_iter(names.filter(|name| !name.is_empty())))
}

/// An item that has the service's id, as `upstream` can take it. Reasoning may be of no use there.
fn with_upstreams_id(item: &Item, source: Option<&Source>, upstream: &str) -> Option<Item> {
    let is_foreign = source.is_some_and(|it| !it.upstream.is_empty() && it.upstream != upstream);
    match source {
        // What the service keeps with a call of its own is not the caller's to set.
        _ if is_own(item) && source.is_none_or(|it| is_own(&it.item)) => {
            Some(item.edited(|edited| {
                hide_function_call(edited);
                let stored = source.filter(|_| !is_foreign).map(|it| it.item.members());
                if let Some(origin) = stored.as_ref().and_then(|it| it.get(ORIGIN_MEMBER)) {
                    edited.set(ORIGIN_MEMBER, origin);
                }
            }))
        }
        // The id of an approval request pairs it with its answer, wherever they go.
        Some(source) if !is_foreign || item.kind == "mcp_approval_request" => {
            Some(match source.item.id.as_str() {
                "" => without_id(item),
                id => item.edited(|it| it.set("id", id)),
            })
        }
        _ if item.is_bare_reasoning() || (is_foreign && item.kind == "reasoning") => None,
        // What is encrypted is tied to the id that it had, and is taken without any.
        _ if !item.members().text("encrypted_content").is_empty() => Some(without_id(item)),
        _ => Some(item.clone()),
    }
}

fn without_id(item: &Item) -> Item {
    item.edited(|it| drop(it.remove("id")))
}

/// An item that names an approval request by the id under which that is stored.
fn with_approvals_id(item: Item, sources: &HashMap<ItemId, Source>) -> Item {
    let id = item.approval_request_id.parse::<ItemId>().ok();
    match id.and_then(|id| sources.get(&id)) {
        Some(request) => item.edited(|it| it.set("approval_request_id", &request.item.id)),
        None => item,
    }
}

/// Refuses an input whose references amount to `size` bytes, if that is more than a request may have.
pub fn within_limit(size: usize) -> Result<usize> {
    if size > limits::REQUEST_SIZE {
        let limit = ByteSize(limits::REQUEST_SIZE as u64);
        return Err(Error::invalid(
            "input",
            format!("names more than {limit} of items"),
        ));
    }
    Ok(size)
}
