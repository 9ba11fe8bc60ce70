//! Effects, in memory.

use async_trait::async_trait;

use super::{MemoryStore, tables::Tables};
use crate::{
    store::{Effect, EffectId, Effects, Result},
    time::Timestamp,
};

#[async_trait]
impl Effects for MemoryStore {
    async fn put_effects(&self, effects: &[Effect]) -> Result<()> {
        let put = |tables: &mut Tables| {
            tables.put_effects(effects);
            Ok(())
        };
        self.call("put_effects", put).await
    }

    async fn add_effect(&self, effect: &Effect) -> Result<Effect> {
        let add = |tables: &mut Tables| {
            let stored = tables.effects.entry(effect.id());
            Ok(stored.or_insert_with(|| effect.clone()).clone())
        };
        self.call("add_effect", add).await
    }

    async fn effect(&self, id: EffectId) -> Result<Option<Effect>> {
        self.call("effect", |tables| Ok(tables.effects.get(&id).cloned()))
            .await
    }

    async fn take_effects(
        &self,
        now: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<Vec<Effect>> {
        let take = |tables: &mut Tables| {
            let due = tables.effects.values_mut().filter(|it| it.due <= now);
            let taken = due.take(limit).map(|effect| {
                effect.due = until;
                effect.clone()
            });
            Ok(taken.collect())
        };
        self.call("take_effects", take).await
    }

    async fn finish_effect(&self, id: EffectId) -> Result<()> {
        let finish = |tables: &mut Tables| {
            tables.effects.remove(&id);
            Ok(())
        };
        self.call("finish_effect", finish).await
    }

    async fn effects(&self, after: Option<EffectId>, limit: usize) -> Result<Vec<Effect>> {
        let page = |tables: &mut Tables| {
            let later = tables.effects.values().filter(|it| Some(it.id()) > after);
            Ok(later.take(limit).cloned().collect())
        };
        self.call("effects", page).await
    }
}
