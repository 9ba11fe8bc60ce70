//! A journal folded into whole items, the unfinished ones too.

use super::{
    appender::Appender,
    update::{Kind, Settled},
};
use crate::{
    responses::{Item, Normalizer, Regular, Status},
    run::{damaged::Damaged, token::Token},
};

/// What the updates that were added so far amount to.
#[derive(Default)]
pub struct Transcript {
    stream: Normalizer,
    /// The run's last update, once that has been added.
    pub settled: Option<Box<Settled>>,
}

impl Transcript {
    /// Adds the journal's next update, which has to be [inlined](Kind::inlined).
    pub fn add(&mut self, update: &Kind) -> Result<(), Damaged> {
        if let Kind::Settled(settled) = update {
            self.settled = Some(settled.clone());
        }
        restore(&mut self.stream, update)
    }

    /// Each item with its index. One that is not done has the text that it has got so far.
    pub fn items(&self) -> impl Iterator<Item = (u32, Item)> {
        self.stream.items(match self.settled {
            Some(_) => "incomplete",
            None => "in_progress",
        })
    }

    /// The stream that it was made from.
    pub fn stream(&self) -> &Normalizer {
        &self.stream
    }

    /// The same items with the indexes that they have once they are [rebuilt](Self::rebuilt).
    #[must_use]
    pub fn renumbered(self) -> Self {
        let mut items: Vec<_> = self.items().collect();
        items.sort_by_key(|(index, _)| *index);
        let mut stream = Normalizer::default();
        for (index, (_, item)) in (0..).zip(items) {
            stream.restore_item(index, item);
        }
        Self { stream, ..self }
    }

    /// The inlined updates of a regular stream with its items and its ending, for a run that
    /// begins at `beginning` and whose own stream was not made regular.
    pub fn rebuilt(self, beginning: Token) -> Result<Vec<(Token, Kind)>, Damaged> {
        let mut journal = Appender::after(beginning);
        journal.push(Kind::Running(()));
        let items = self.items().map(|(_, item)| item).collect();
        let append = &mut |event: Regular<'_>| journal.push_event(event);
        Normalizer::default().conclude(Status::Completed, items, false, append);
        (self.settled.into_iter()).for_each(|it| journal.push(Kind::Settled(it)));

        let (entries, blobs) = journal.take();
        let updates = entries
            .into_iter()
            .flat_map(|it| it.into_updates(beginning.run));
        let kinds = updates.filter_map(|(position, it)| Some((position, it.kind?)));
        (kinds.map(|(position, it)| Ok((position, it.inlined(position, &blobs)?)))).collect()
    }
}

/// Has `stream` take note of an [inlined](Kind::inlined) update.
pub fn restore(stream: &mut Normalizer, update: &Kind) -> Result<(), Damaged> {
    match update {
        Kind::Queued(()) | Kind::Running(()) | Kind::Settled(_) => {}
        Kind::Delta(it) => {
            stream.restore_delta(it.output_index, it.part_index, it.kind(), &it.text)
        }
        Kind::Item(it) => {
            let item = Item::parse(&it.json.inline).map_err(|_| Damaged("item"))?;
            stream.restore_item(it.output_index, item);
        }
        Kind::Event(it) => stream.restore_event(&it.json.inline, it.upstream_index),
    }
    Ok(())
}
