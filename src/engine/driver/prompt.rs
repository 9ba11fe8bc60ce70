//! A run's request and its session's history, read back from the store.

use crate::{
    responses::{Item, Options},
    run::{
        CreateRetry, Record, Request, Settings,
        session::{Conversation, Repair, Session},
    },
    store::{Blob, Store, StoreError},
    upstream::Prompt,
};

/// What the run's next create asks, and how its history was edited for that.
pub fn build(
    run: &Record,
    (settings, conversation): (Settings, Conversation),
    retry: &CreateRetry,
) -> Result<(Prompt, Vec<Repair>), StoreError> {
    let options = Options::parse(&settings.options_json);
    let replay = retry.repairs.replay(conversation);
    let repairs = replay.repairs.clone();
    let prompt = Prompt {
        options: options.map_err(|_| StoreError::Damaged("request"))?,
        settings,
        items: replay.into_items(),
        in_session: !run.session_id.is_empty(),
        refused_features: retry.refused_features().collect(),
        trace_id: format!("{}-{}", run.id, run.attempts + 1),
    };
    Ok((prompt, repairs))
}

/// All that the run has to send, as it is stored.
pub async fn load(
    store: &(dyn Store + 'static),
    run: &Record,
) -> Result<(Settings, Conversation), StoreError> {
    let request = store.read_whole(Blob::Request(run.id)).await?;
    let Request { settings, input } = Request::decode(&request)?;
    let input = input.iter().map(|json| Item::parse(json.get()));
    let mut conversation = Conversation {
        input: (input.collect::<Result<_, _>>()).map_err(|_| StoreError::Damaged("request"))?,
        ..Conversation::default()
    };
    if !run.session_id.is_empty()
        && let Some(session) = store.session(&run.tenant, &run.session_id).await?
    {
        conversation.history = history(store, &session).await?;
        conversation.repairs = session.repairs_for(&settings);
    }
    Ok((settings, conversation))
}

async fn history(store: &dyn Store, session: &Session) -> Result<Vec<Item>, StoreError> {
    let mut items = Vec::new();
    while (items.len() as u64) < session.item_count {
        let rest = items.len() as u64..session.item_count;
        let slices = store.history(session.history, rest, usize::MAX).await?;
        if slices.is_empty() {
            return Err(StoreError::Damaged("history"));
        }
        for slice in slices {
            let item = str::from_utf8(&slice.data)
                .ok()
                .and_then(|json| Item::parse(json).ok());
            items.push(item.ok_or(StoreError::Damaged("item"))?);
        }
    }
    Ok(items)
}
