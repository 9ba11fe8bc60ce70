//! A run's request and its session's history, read back from the store.

use crate::{
    responses::{Item, Options},
    run::{
        CreateRetry, Record, Request,
        session::{self, Fidelity, Session},
    },
    store::{Blob, Store, StoreError},
    upstream::Prompt,
};

/// What the run's next create asks, and whether that includes a history.
pub async fn load(
    store: &(dyn Store + 'static),
    run: &Record,
    retry: &CreateRetry,
) -> Result<(Prompt, bool), StoreError> {
    let request = store.read_whole(Blob::Request(run.id)).await?;
    let Request { settings, input } = Request::decode(&request)?;

    let in_session = !run.session_id.is_empty();
    let mut items = Vec::new();
    if in_session && let Some(session) = store.session(&run.tenant, &run.session_id).await? {
        items = history(store, &session, &run.upstream, retry.fidelity).await?;
    }
    let has_history = !items.is_empty();
    items.extend(input.iter().map(|item| item.get().to_owned()));
    let prompt = Prompt {
        options: Options::parse(&settings.options_json)
            .map_err(|_| StoreError::Damaged("request"))?,
        settings,
        items,
        in_session,
        refused_features: retry.refused_features.clone(),
        trace_id: format!("{}-{}", run.id, run.attempts + 1),
    };
    Ok((prompt, has_history))
}

async fn history(
    store: &dyn Store,
    session: &Session,
    upstream: &str,
    fidelity: Fidelity,
) -> Result<Vec<String>, StoreError> {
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
    let native_from = match session.upstream == upstream {
        true => session.native_from as usize,
        false => items.len(),
    };
    Ok(session::replay(items, native_from, fidelity))
}
