//! Looking up the stored items that an input names by their [ids](ItemId).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Engine,
    error::{Error, Result},
    references::{Source, Sources, wanted_by, within_limit},
};
use crate::{
    responses::Item,
    run::{
        RunId,
        session::{Given, ItemId, Place, Span, TurnId},
    },
};

impl Engine {
    /// Those of the items that `input` needs which the tenant has.
    pub(super) async fn sources(&self, tenant: &str, input: &[Given]) -> Result<Sources> {
        let mut by_run = BTreeMap::<_, BTreeSet<_>>::new();
        for ItemId { run, place } in wanted_by(input) {
            by_run.entry(run).or_default().insert(place);
        }
        let (mut found, mut size) = (HashMap::new(), 0);
        for (run, mut places) in by_run {
            let mut keep = |place, source: Source| {
                size = within_limit(size + source.item.json.len())?;
                found.insert(ItemId { run, place }, source);
                Ok(())
            };
            self.take_from_turn(tenant, run, &mut places, &mut keep)
                .await?;
            match self.take_from_run(tenant, run, &places, &mut keep).await {
                Err(Error::RunNotFound) => {}
                taken => taken?,
            }
        }
        let keeps_other_ids = self.allows_upstream_ids(tenant);
        Ok(Sources {
            found,
            keeps_other_ids,
        })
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
            // Also if it has been erased, or the run's own copy would bring it back.
            places.remove(&place);
            let span = Span {
                turn: turn.id,
                indexes: index..index + 1,
            };
            let stored = self.store().items(&[span], usize::MAX).await?.pop();
            if let Some(item) = stored.and_then(|it| Item::from_stored(it.data)) {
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
