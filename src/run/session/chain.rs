//! A history as the series of its turns.

use std::ops::Range;

use super::{
    item_id::ItemId,
    turn::{Turn, TurnId},
};

/// The turns of one history, from its first on.
#[derive(Clone, Default)]
pub struct Chain(Vec<Turn>);

/// Consecutive items of one turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The turn.
    pub turn: TurnId,
    /// Their places in the history.
    pub indexes: Range<u64>,
}

impl Chain {
    /// Takes a turn and its ancestors, newest first. There is no chain if the oldest are missing.
    pub fn from_lineage(mut turns: Vec<Turn>) -> Option<Self> {
        turns.reverse();
        let is_gapless = turns
            .array_windows()
            .all(|[a, b]| a.summary.item_count == b.first_index);
        (turns.first()?.parent.is_none() && is_gapless).then_some(Self(turns))
    }

    /// The last turn.
    pub fn last(&self) -> Option<&Turn> {
        self.0.last()
    }

    /// Its turns, from the first on.
    pub fn turns(&self) -> &[Turn] {
        &self.0
    }

    /// The turn before the one that has the item `index`.
    pub fn turn_before(&self, index: u64) -> Option<&Turn> {
        self.0[..self.0.len() - self.turns_from(index).len()].last()
    }

    /// How many items it has had.
    pub fn item_count(&self) -> u64 {
        self.last().map_or(0, |turn| turn.summary.item_count)
    }

    /// Where the items at `indexes` are stored.
    pub fn spans(&self, indexes: Range<u64>) -> impl Iterator<Item = Span> {
        let turns = self.turns_from(indexes.start).iter();
        let turns = turns.take_while(move |turn| turn.first_index < indexes.end);
        let spans = turns.map(move |turn| Span {
            turn: turn.id,
            indexes: turn.first_index.max(indexes.start)..turn.summary.item_count.min(indexes.end),
        });
        spans.filter(|span| !span.indexes.is_empty())
    }

    /// The turn that has the item `index`.
    pub fn turn_with(&self, index: u64) -> Option<&Turn> {
        self.turns_from(index).first()
    }

    /// Where in the history an item is, if it is in it.
    pub fn index_of(&self, item: ItemId) -> Option<u64> {
        let turn = self.0.iter().find(|turn| turn.id.run() == item.run)?;
        turn.index_of(item.place)
    }

    fn turns_from(&self, index: u64) -> &[Turn] {
        &self.0[self.0.partition_point(|it| it.summary.item_count <= index)..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::run::RunId;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each turn has so many inputs and outputs, of which every other output was left out.
        #[test]
        fn each_item_is_in_one_span_and_is_found_by_its_id(
            sizes in vec((0..3_u64, 0..3_u32), 1..8),
            (start, length) in (0..20_u64, 0..20_u64),
        ) {
            let mut turns: Vec<Turn> = Vec::new();
            for (inputs, outputs) in sizes {
                let mut turn = Turn::new(TurnId::of(RunId::generate()), "", turns.first().cloned());
                turn.output_indexes = (0..outputs).map(|it| it * 2).collect();
                turn.summary.item_count += inputs + u64::from(outputs);
                turns.insert(0, turn);
            }
            prop_assert!(Chain::from_lineage(turns[..turns.len() - 1].to_vec()).is_none());
            let chain = Chain::from_lineage(turns).unwrap();

            let mut expected = start..chain.item_count().min(start + length);
            for Span { turn, indexes } in chain.spans(start..start + length) {
                for index in indexes {
                    prop_assert_eq!(Some(index), expected.next());
                    let holder = chain.turn_with(index).unwrap();
                    prop_assert_eq!(holder.id, turn);
                    let id = holder.item_id(index).named_for("message").parse().unwrap();
                    prop_assert_eq!(chain.index_of(id), Some(index));
                }
            }
            prop_assert_eq!(expected.next(), None);
        }
    }
}
