//! Turning the [ids that the service gave out](ItemId) back into what an upstream knows.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use bytesize::ByteSize;

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    limits,
    responses::Item,
    run::{
        RunId,
        session::{Given, ItemId, Place, Span, TurnId},
    },
};

/// An upstream takes these under any id, as long as nothing else of their response is sent with them.
const SELF_CONTAINED: [&str; 4] = ["", "message", "function_call", "function_call_output"];

/// An item as it is stored.
struct Source {
    item: Item,
    /// The upstream whose ids it has, or empty.
    upstream: String,
}

impl Engine {
    /// `input` with its references filled in, and with the ids that `upstream` knows. If that is
    /// empty, it becomes the upstream that the items came from.
    pub(super) async fn expand<'a>(
        &self,
        tenant: &str,
        input: &'a [Given],
        upstream: &mut String,
    ) -> Result<Cow<'a, [Given]>> {
        let items = input.iter().filter_map(|given| match given {
            Given::Item(item) => Some(&**item),
            _ => None,
        });
        let wanted = wanted_by(items);
        if wanted.is_empty() && !input.iter().any(|it| approval_in(it).is_some()) {
            return Ok(input.into());
        }
        let approvals = input.iter().filter_map(approval_in);
        let sources = self
            .sources(tenant, wanted.into_iter().chain(approvals))
            .await?;
        let upstreams = sources.values().map(|source| &source.upstream);
        if let Some(own) = upstreams.max().filter(|_| upstream.is_empty()) {
            upstream.clone_from(own);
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
                    let source = sources.get(&id).ok_or_else(not_found)?;
                    size = within_limit(size + source.item.json.len())?;
                    let id = id.named_for(&source.item.kind);
                    with_upstreams_id(
                        &source.item.edited(|it| it.set("id", id)),
                        Some(source),
                        upstream,
                    )
                }
                Ok(id) => with_upstreams_id(item, sources.get(&id), upstream),
                Err(_) => Some(Item::clone(item)),
            };
            let item = item.map(|item| with_approvals_id(item, &sources));
            expanded.extend(item.map(|item| Given::Item(item.into())));
        }
        Ok(expanded.into())
    }

    /// Those of the items that the tenant has.
    async fn sources(
        &self,
        tenant: &str,
        ids: impl Iterator<Item = ItemId>,
    ) -> Result<HashMap<ItemId, Source>> {
        let mut by_run = BTreeMap::<_, BTreeSet<_>>::new();
        for ItemId { run, place } in ids {
            by_run.entry(run).or_default().insert(place);
        }
        let (mut sources, mut size) = (HashMap::new(), 0);
        for (run, mut places) in by_run {
            let mut keep = |place, source: Source| {
                size = within_limit(size + source.item.json.len())?;
                sources.insert(ItemId { run, place }, source);
                Ok(())
            };
            self.take_from_turn(tenant, run, &mut places, &mut keep)
                .await?;
            match self.take_from_run(tenant, run, &places, &mut keep).await {
                Err(Error::RunNotFound) => {}
                taken => taken?,
            }
        }
        Ok(sources)
    }

    /// Gives `keep` the items at `places` that the run's turn has, and leaves the other places.
    async fn take_from_turn(
        &self,
        tenant: &str,
        run: RunId,
        places: &mut BTreeSet<Place>,
        mut keep: impl FnMut(Place, Source) -> Result<()>,
    ) -> Result<()> {
        let turn = self.store().turn(TurnId::of(run)).await?;
        let Some(turn) = turn.filter(|turn| turn.tenant == tenant) else {
            return Ok(());
        };
        for place in places.clone() {
            let Some(index) = turn.index_of(place) else {
                continue;
            };
            let span = Span {
                turn: turn.id,
                indexes: index..index + 1,
            };
            let stored = self.store().items(&[span], usize::MAX).await?.pop();
            if let Some(item) = stored.and_then(|it| Item::from_stored(&it.data)) {
                places.remove(&place);
                let upstream = turn.summary.upstream.clone();
                keep(place, Source { item, upstream })?;
            }
        }
        Ok(())
    }

    async fn take_from_run(
        &self,
        tenant: &str,
        run: RunId,
        places: &BTreeSet<Place>,
        mut keep: impl FnMut(Place, Source) -> Result<()>,
    ) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let record = self.run_of(tenant, run).await?;
        let mut items = Vec::new();
        if places.iter().any(|it| matches!(it, Place::Input(_))) {
            items.extend((0..).map(Place::Input).zip(self.input_of(&record).await?));
        }
        if places.iter().any(|it| matches!(it, Place::Output(_))) {
            let transcript = self.transcript(&record).await?;
            items.extend(
                transcript
                    .items()
                    .map(|(index, item)| (Place::Output(index), item)),
            );
        }
        for (place, item) in items
            .into_iter()
            .filter(|(place, _)| places.contains(place))
        {
            let upstream = record.upstream.clone();
            keep(place, Source { item, upstream })?;
        }
        Ok(())
    }
}

/// The ids among `items` that have to be looked up. A whole history of plain messages has none.
fn wanted_by<'a>(items: impl Iterator<Item = &'a Item> + Clone) -> Vec<ItemId> {
    let named = items.filter_map(|item| Some((item.id.parse::<ItemId>().ok()?, item)));
    let needs_source =
        |item: &Item| item.is_reference() || !SELF_CONTAINED.contains(&item.kind.as_str());
    let tied = named.clone().filter(|(_, item)| needs_source(item));
    let runs: BTreeSet<_> = tied.map(|(id, _)| id.run).collect();
    named
        .map(|(id, _)| id)
        .filter(|id| runs.contains(&id.run))
        .collect()
}

fn approval_in(given: &Given) -> Option<ItemId> {
    match given {
        Given::Item(item) => item.approval_request_id.parse().ok(),
        _ => None,
    }
}

/// An item that has the service's id, as `upstream` can take it. Reasoning may be of no use there.
fn with_upstreams_id(item: &Item, source: Option<&Source>, upstream: &str) -> Option<Item> {
    let is_foreign = source.is_some_and(|it| it.upstream != upstream);
    let without_id = || item.edited(|it| drop(it.remove("id")));
    match source {
        // The id of an approval request pairs it with its answer, wherever they go.
        Some(source) if !is_foreign || item.kind == "mcp_approval_request" => {
            Some(match source.item.id.as_str() {
                "" => without_id(),
                id => item.edited(|it| it.set("id", id)),
            })
        }
        _ if item.is_bare_reasoning() || (is_foreign && item.kind == "reasoning") => None,
        // What is encrypted is tied to the id that it had, and is taken without any.
        _ if !item.members().text("encrypted_content").is_empty() => Some(without_id()),
        _ => Some(item.clone()),
    }
}

fn with_approvals_id(item: Item, sources: &HashMap<ItemId, Source>) -> Item {
    let id = item.approval_request_id.parse::<ItemId>().ok();
    match id.and_then(|id| sources.get(&id)) {
        Some(request) => item.edited(|it| it.set("approval_request_id", &request.item.id)),
        None => item,
    }
}

fn within_limit(size: usize) -> Result<usize> {
    if size > limits::REQUEST_SIZE {
        let limit = ByteSize(limits::REQUEST_SIZE as u64);
        return Err(Error::invalid(
            "input",
            format!("names more than {limit} of items"),
        ));
    }
    Ok(size)
}
