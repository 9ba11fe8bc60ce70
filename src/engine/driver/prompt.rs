//! A run's request and its history, read back from the store.

use std::mem;

use serde_json::value::RawValue;

use crate::{
    budget::{Reservation, without_blocking},
    responses::{Item, Options},
    run::{
        CreateRetry, Machine, Record, Request, Route, Settings,
        session::{Chain, Conversation, Repair, Summary},
    },
    store::{Blob, ItemReader, Slice, Store, StoreError},
    upstream::Prompt,
};

/// What the run's next create asks, and how its history was edited for that.
pub fn build(
    machine: &Machine,
    (mut settings, conversation): (Settings, Conversation),
    own_tools: Option<Box<RawValue>>,
    retry: &CreateRetry,
    reservation: Reservation,
) -> Result<(Prompt, Vec<Repair>), StoreError> {
    let run = machine.record();
    let options = Options::parse(&mem::take(&mut settings.options_json));
    let mut options = options.map_err(|_| StoreError::Damaged("request"))?;
    if let Some(tools) = own_tools
        .as_deref()
        .filter(|_| !run.rounds.offers.is_empty())
    {
        options = options.with_tools(tools);
    }
    if run.rounds.count > 0 {
        options.relax_tool_choice();
    }
    let replay = retry.repairs.replay(conversation);
    let repairs = replay.repairs.clone();
    let prompt = Prompt {
        options,
        settings,
        items: replay.into_items(),
        prefix: machine.prefix(),
        in_session: run.has_history() || own_tools.is_some(),
        refused_features: retry.refused_features().collect(),
        trace_id: format!("{}-{}", run.id, run.attempts + 1),
        reservation,
    };
    Ok((prompt, repairs))
}

/// All that the run has to send, as it is stored, unless some of its history has been deleted.
pub async fn load(
    store: &(dyn Store + 'static),
    run: &Record,
) -> Result<Option<(Settings, Conversation)>, StoreError> {
    let request = store.read_whole(Blob::Request(run.id)).await?;
    let (input, mut settings) = without_blocking(request.len(), move || {
        Request::decode(&request).and_then(|it| Ok((it.items()?, it.settings)))
    })?;
    let Some((chain, summary)) = past(store, run).await? else {
        return Ok(None);
    };
    let mut items = ItemReader::new(store, &chain, 0..u64::MAX, usize::MAX);
    let mut history = Vec::new();
    while let Some((_, Slice { data, size })) = items.next().await? {
        let item = without_blocking(data.len(), || Item::from_stored(data));
        let item = item.or_else(|| (size == 0).then(Item::default));
        history.push(item.ok_or(StoreError::Damaged("item"))?);
    }
    if !items.is_done() {
        let was_deleted = past(store, run).await?.is_none();
        return was_deleted
            .then_some(None)
            .ok_or(StoreError::Damaged("history"));
    }
    let mut conversation = Conversation {
        history,
        input,
        repairs: Vec::new(),
    };
    if let Some(Route { upstream, model }) = run.fallback().cloned() {
        if upstream != settings.upstream {
            conversation.unlink_input();
        }
        (settings.upstream, settings.model) = (upstream, model);
    }
    conversation.repairs = summary.repairs_for(&settings);
    Ok(Some((settings, conversation)))
}

async fn past(store: &dyn Store, run: &Record) -> Result<Option<(Chain, Summary)>, StoreError> {
    if !run.session_id.is_empty()
        && !run.branches
        && let Some(session) = store.session(&run.tenant, &run.session_id).await?
    {
        let chain = store.chain_of(&session).await?;
        return Ok(chain.map(|chain| (chain, session.summary)));
    }
    let Some(parent) = run.parent else {
        return Ok(Some(Default::default()));
    };
    let chain = store.chain(parent).await?.unwrap_or_default();
    let summary = chain.last().map(|turn| turn.summary.clone());
    Ok(summary.map(|summary| (chain, summary)))
}
