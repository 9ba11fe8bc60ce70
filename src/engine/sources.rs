//! Looking up the stored items that an input names by their [ids](ItemId).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Engine,
    error::{Error, Result},
    references::{Source, Sources, wanted_by, within_limit},
};
use crate::{
    budget::{LARGE, Reservation},
    limits,
    responses::Item,
    run::{
        RunId,
        session::{Given, ItemId, Place, Span, TurnId},
    },
};

/// The search for one input's items.
struct Lookup<'a> {
    engine: &'a Engine,
    tenant: &'a str,
    found: HashMap<ItemId, Source>,
    size: usize,
    reservation: Option<Reservation>,
}

impl Engine {
    /// Those of the items that `input` needs which the tenant has.
    pub(super) async fn sources(&self, tenant: &str, input: &[Given]) -> Result<Sources> {
        let mut by_run = BTreeMap::<_, BTreeSet<_>>::new();
        for ItemId { run, place } in wanted_by(input) {
            by_run.entry(run).or_default().insert(place);
        }
        let mut lookup = Lookup {
            engine: self,
            tenant,
            found: HashMap::new(),
            size: 0,
            reservation: None,
        };
        for (run, mut places) in by_run {
            lookup.take_from_turn(run, &mut places).await?;
            match lookup.take_from_run(run, &places).await {
                Err(Error::RunNotFound) => {}
                taken => taken?,
            }
        }
        Ok(Sources {
            found: lookup.found,
            keeps_other_ids: self.allows_upstream_ids(tenant),
            reservation: lookup.reservation.unwrap_or_default(),
        })
    }
}

impl Lookup<'_> {
    /// Keeps the items at `places` that the run's turn has, and leaves the other places.
    async fn take_from_turn(&mut self, run: RunId, places: &mut BTreeSet<Place>) -> Result<()> {
        let store = self.engine.store();
        let turn = store.turn(TurnId::of(run)).await?;
        let Some(turn) = turn.filter(|turn| turn.tenant == self.tenant) else {
            return Ok(());
        };
        for place in places.clone() {
            let Some(index) = turn.index_of(place) else {
                continue;
            };
            // Also if it has been erased, or the run's own copy would bring it back.
            places.remove(&place);
            let spans = [Span {
                turn: turn.id,
                indexes: index..index + 1,
            }];
            let mut stored = store.items(&spans, LARGE).await?.pop();
            let size = stored.as_ref().map_or(0, |it| it.size as usize);
            self.make_room(size).await;
            if size > LARGE {
                stored = store.items(&spans, size).await?.pop();
            }
            if let Some(item) = stored.and_then(|it| Item::from_stored(it.data)) {
                self.keep(ItemId { run, place }, item, &turn.summary.upstream)?;
            }
        }
        Ok(())
    }

    async fn take_from_run(&mut self, run: RunId, places: &BTreeSet<Place>) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let record = self.engine.run_of(self.tenant, run).await?;
        let mut items = Vec::new();
        if places.iter().any(|it| matches!(it, Place::Input(_))) {
            self.make_room(record.request_size).await;
            let input = self.engine.input_of(&record).await?;
            items.extend((0..).map(Place::Input).zip(input));
        }
        if places.iter().any(|it| matches!(it, Place::Output(_))) {
            self.make_room(record.output_size).await;
            let transcript = self.engine.transcript(&record).await?;
            let output = transcript.items();
            items.extend(output.map(|(index, item)| (Place::Output(index), item)));
        }
        items.retain(|(place, _)| places.contains(place));
        (items.into_iter())
            .try_for_each(|(place, item)| self.keep(ItemId { run, place }, item, &record.upstream))
    }

    /// How much more will follow is not known, so a lookup that grows large takes the whole budget.
    async fn make_room(&mut self, more: usize) {
        if self.size + more >= LARGE && self.reservation.is_none() {
            self.reservation = Some(self.engine.reserve_read(limits::REQUEST_SIZE).await);
        }
    }

    fn keep(&mut self, id: ItemId, item: Item, upstream: &str) -> Result<()> {
        self.size = within_limit(self.size + item.json.len())?;
        let upstream = upstream.to_owned();
        self.found.insert(id, Source { item, upstream });
        Ok(())
    }
}
