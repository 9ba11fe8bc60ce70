//! What a strict Responses client expects of a stream, checked on a journal.

use std::collections::BTreeMap;

use super::stored_run::StoredRun;
use crate::{
    responses::{Change, Event, EventKind, OutputEvent, Position, Stage, TextKind},
    run::journal::Kind,
};

#[derive(Default)]
struct Item {
    is_done: bool,
    /// The parts in `content` and in `summary`.
    lists: BTreeMap<&'static str, Vec<(TextKind, Stage)>>,
}

impl Item {
    fn parts(&mut self, kind: TextKind) -> &mut Vec<(TextKind, Stage)> {
        self.lists.entry(kind.list_member()).or_default()
    }
}

/// Indexes have no gaps, nothing is named before it is added, and each part takes its stages in order.
pub fn assert_regular(run: &StoredRun) {
    let mut items: Vec<Item> = Vec::new();
    let mut abandoned = 0;
    for (position, kind) in run.updates() {
        match kind {
            Kind::Queued(()) => abandoned = items.len(),
            Kind::Running(()) | Kind::Settled(_) => {}
            Kind::Delta(delta) => {
                let parts = items[delta.output_index as usize].parts(delta.kind());
                let part = parts[delta.part_index as usize];
                assert_eq!(part, (delta.kind(), Stage::Added));
            }
            Kind::Item(done) => {
                let item = &mut items[done.output_index as usize];
                assert_eq!(item.is_done, done.is_revision);
                let mut parts = item.lists.values().flatten();
                assert!(parts.all(|(_, stage)| *stage == Stage::Done));
                item.is_done = true;
            }
            Kind::Event(event) => {
                let json = run.json(position, &event.json);
                let event = Event::parse(json).unwrap().unwrap();
                let number = event.position;
                assert!([Position::At(position.sequence), Position::Aside].contains(&number));
                let EventKind::Output(event) = event.kind else {
                    panic!("a Response or an error was passed through: {json}");
                };
                apply(event, &mut items);
            }
        }
    }
    if run.has_completed() {
        assert!(items[abandoned..].iter().all(|item| item.is_done));
    }
}

fn apply(event: OutputEvent, items: &mut Vec<Item>) {
    let index = event.at.output_index.map(|index| index as usize);
    match event.change {
        Change::ItemAdded(item) => {
            assert_eq!(index, Some(items.len()));
            assert!(!item.has_text(), "its text would be told twice");
            items.push(Item::default());
        }
        Change::Part(kind, stage, text) => {
            let parts = items[index.unwrap()].parts(kind);
            let part_index = event.at.part_index.unwrap() as usize;
            let before = match stage {
                Stage::Added => {
                    assert_eq!((part_index, text.as_str()), (parts.len(), ""));
                    return parts.push((kind, stage));
                }
                Stage::TextDone => Stage::Added,
                Stage::Done => Stage::TextDone,
            };
            assert_eq!(parts[part_index], (kind, before));
            parts[part_index].1 = stage;
        }
        Change::Arguments(..) => assert!(!items[index.unwrap()].is_done),
        Change::Other => assert!(index.is_none_or(|index| index < items.len())),
        Change::Delta(..) | Change::ItemDone(_) => panic!("these have kinds of their own"),
    }
}
