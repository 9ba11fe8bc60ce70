//! Effects in the key space.

use async_trait::async_trait;

use super::{
    SledStore,
    keys::{self, Key},
    space::Purpose,
    values::{Edit, View},
};
use crate::{
    store::{Effect, EffectId, Effects, Result, StoreError, error::log_unreadable_effect},
    time::Timestamp,
};

#[async_trait]
impl Effects for SledStore {
    async fn put_effects(&self, effects: &[Effect]) -> Result<()> {
        let puts = self.write_each(Purpose::Upkeep, effects.into(), |t, it| {
            t.edit.put_effect(&it)
        });
        puts.await.into_iter().collect()
    }

    async fn add_effect(&self, effect: &Effect) -> Result<Effect> {
        let effect = effect.clone();
        self.write(Purpose::Upkeep, move |t| {
            match t.edit.view.effect(effect.id())? {
                Some(stored) => Ok(stored),
                None => t.edit.put_effect(&effect).map(|()| effect),
            }
        })
        .await
    }

    async fn effect(&self, id: EffectId) -> Result<Option<Effect>> {
        self.with_view(move |view| view.effect(id)).await
    }

    async fn take_effects(
        &self,
        now: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<Vec<Effect>> {
        let due = self.with_view(move |view| {
            let due = keys::EFFECTS_DUE.to_vec()..=keys::effect_due(now, [0xff; _]);
            let keys = view.tree.range(due).keys().take(limit);
            keys.map(|key| Ok((key?.to_vec(), now, until)))
                .collect::<Result<Vec<_>>>()
        });
        let due = due.await?;
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let taken = self.write_each(Purpose::Upkeep, due, |t, (key, now, until)| {
            t.edit.take_effect(key, now, until)
        });
        taken
            .await
            .into_iter()
            .filter_map(Result::transpose)
            .collect()
    }

    async fn finish_effect(&self, id: EffectId) -> Result<()> {
        self.write(Purpose::Upkeep, move |t| t.edit.remove_effect(id))
            .await
    }

    async fn effects(&self, after: Option<EffectId>, limit: usize) -> Result<Vec<Effect>> {
        self.page(keys::EFFECTS, after.map(keys::effect), limit, "effect")
            .await
    }
}

impl View<'_> {
    fn effect(&self, id: EffectId) -> Result<Option<Effect>> {
        self.get_json(&keys::effect(id), "effect")
    }
}

impl Edit<'_> {
    pub(super) fn put_effect(&mut self, effect: &Effect) -> Result<()> {
        let id = effect.id();
        self.remove_effect(id)?;
        self.add(keys::effect_due(effect.due, id), &[]);
        self.put_json(keys::effect(id), effect)
    }

    /// The effect that `due_key` names, put off `until` then, if it is still due.
    fn take_effect(
        &mut self,
        due_key: Key,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<Option<Effect>> {
        let id = due_key.last_chunk().ok_or(StoreError::Damaged("id"));
        let mut effect = match id.and_then(|id| self.view.effect(*id)) {
            Err(error @ StoreError::Damaged(_)) => {
                log_unreadable_effect(&error);
                return self.remove(due_key).map(|()| None);
            }
            found => found?.filter(|it| it.due <= now),
        };
        if let Some(effect) = &mut effect {
            effect.due = until;
            self.put_effect(effect)?;
        }
        Ok(effect)
    }

    fn remove_effect(&mut self, id: EffectId) -> Result<()> {
        if let Some(effect) = self.view.effect(id)? {
            self.remove(keys::effect_due(effect.due, id))?;
        }
        self.remove(keys::effect(id))
    }
}
