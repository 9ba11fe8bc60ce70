//! A machine with what it has committed, and what must hold of that whatever the inputs.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use prost::Message;

use super::regularity::assert_regular;
use crate::{
    limits,
    responses::{Channel, Event, Item},
    run::{
        Input, Machine, Record, Rules, RunState, Terms, Token,
        journal::{BlobId, EncodedEntry, Entry, Kind, Output, Payload},
    },
    time::Timestamp,
};

const RULES: Rules = Rules {
    retention: Duration::from_secs(60),
    max_size: 1 << 30,
};

pub fn sending(background: bool) -> Input {
    let terms = Terms {
        background,
        ..Terms::default()
    };
    let repairs = Vec::new();
    Input::Sending { terms, repairs }
}

pub struct StoredRun {
    pub machine: Machine,
    pub record: Record,
    journal: Vec<Entry>,
    blobs: Vec<(BlobId, Bytes)>,
    clock: u64,
}

impl StoredRun {
    pub fn new(max_attempts: u32) -> Self {
        let record = Record {
            max_attempts,
            ..Record::example()
        };
        Self {
            machine: Machine::new(record.clone(), RULES, 0, 0),
            record,
            journal: Vec::new(),
            blobs: Vec::new(),
            clock: 1_000,
        }
    }

    /// A run whose create has left.
    pub fn sent() -> Self {
        let mut run = Self::new(1);
        run.apply(sending(true));
        run.commit();
        run
    }

    pub fn apply(&mut self, input: Input) {
        self.clock += 1;
        self.machine.apply(input, Timestamp(self.clock));
    }

    pub fn receive(&mut self, data: &str) {
        if let Ok(Some(event)) = Event::parse(data) {
            self.apply(Input::Event(event));
        }
    }

    /// Stores the machine's changes, if they are such as a store would take and a reader could trust.
    pub fn commit(&mut self) {
        let changes = self.machine.take_changes();
        for entry in changes.entries {
            let last = self.journal.last();
            assert!(!last.is_some_and(Entry::settles), "the journal is sealed");
            assert_eq!(entry.first, last.map_or(0, Entry::last) + 1);
            assert!(!entry.updates.is_empty());
            assert!(entry.encoded_len() < limits::MESSAGE_SIZE / 4);
            let encoded = EncodedEntry::from(&entry);
            assert_eq!(EncodedEntry::from_stored(encoded.bytes()).unwrap(), encoded);
            self.journal.push(encoded.decode().unwrap());
        }
        self.blobs.extend(changes.blobs);
        if let Some(record) = changes.record {
            if self.record.is_settled() {
                assert_eq!(record.state, self.record.state);
            }
            self.record = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
        }
        assert_eq!(&self.record, self.machine.record());
        assert!(self.record.attempts <= self.record.max_attempts);

        let states: Vec<_> = self.kinds().filter_map(state_after).collect();
        let told = states.last().copied().unwrap_or(RunState::Queued);
        assert_eq!(told, self.record.run_state());
        let is_live = |it: &RunState| matches!(it, RunState::Queued | RunState::Running);
        assert!(states.iter().rev().skip(1).all(is_live));
        let is_sealed = self.journal.last().is_some_and(Entry::settles);
        assert_eq!(is_sealed, self.record.is_settled());
    }

    /// Loses all that is not committed, and goes on as the next owner would.
    pub fn crash(&mut self) {
        let end = self.journal.last().map_or(0, Entry::last);
        self.machine = Machine::new(self.record.clone(), RULES, end, self.clock as u32);
        for entry in &self.journal {
            self.machine.restore(entry, &self.blobs).unwrap();
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.journal.iter().flat_map(Entry::kinds)
    }

    pub fn updates(&self) -> impl Iterator<Item = (Token, &Kind)> {
        let tokens = self.journal.iter().flat_map(|it| it.tokens(self.record.id));
        tokens.zip(self.kinds())
    }

    /// The JSON of a payload of the update at `position`.
    pub fn json<'a>(&'a self, position: Token, payload: &'a Payload) -> &'a str {
        let Some(id) = payload.blob(position) else {
            return &payload.inline;
        };
        let (_, bytes) = self.blobs.iter().find(|it| it.0 == id).unwrap();
        assert_eq!(bytes.len() as u64, payload.blob_size);
        str::from_utf8(bytes).unwrap()
    }

    /// What one item's deltas on a channel join to.
    pub fn streamed(&self, index: u32, channel: Channel) -> String {
        let texts = self.kinds().filter_map(|kind| match kind {
            Kind::Delta(it) if it.output_index == index && it.kind().channel() == channel => {
                Some(it.text.as_str())
            }
            _ => None,
        });
        texts.collect()
    }

    /// The JSON of the items that a poll returns, by index.
    pub fn items(&self) -> BTreeMap<u32, String> {
        let mut output = Output::default();
        for (position, kind) in self.updates() {
            output.add(position, kind.clone());
        }
        let items = output.items.iter();
        let items = items.map(|(index, (at, item))| (*index, self.json(*at, &item.json).into()));
        items.collect()
    }

    pub fn has_completed(&self) -> bool {
        let state = self.record.run_state();
        matches!(state, RunState::Completed | RunState::InputRequired)
    }

    /// The stream is regular, and if the run has completed, the deltas of each item join to its text.
    pub fn assert_whole(&self) {
        assert_regular(self);
        for (index, json) in self.items().into_iter().filter(|_| self.has_completed()) {
            let text = Item::parse(&json).unwrap().text(Channel::Answer);
            let streamed = self.streamed(index, Channel::Answer);
            assert_eq!(streamed.trim(), text.trim(), "item {index}");
        }
    }

    /// Whether any update holds `text`.
    pub fn tells(&self, text: &str) -> bool {
        let bytes = self.journal.iter().map(Entry::encode_to_vec);
        (bytes.chain(self.blobs.iter().map(|blob| blob.1.to_vec())))
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

fn state_after(kind: &Kind) -> Option<RunState> {
    match kind {
        Kind::Queued(()) => Some(RunState::Queued),
        Kind::Running(()) => Some(RunState::Running),
        Kind::Settled(settled) => Some(settled.record().unwrap().run_state()),
        _ => None,
    }
}
