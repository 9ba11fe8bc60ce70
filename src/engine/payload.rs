//! JSON that is given inline, or else by the id of a blob.

use crate::{
    responses::without_tool_credentials,
    run::{InputBlobId, RunId},
};

/// Larger JSON is given as a blob.
pub const MAX_INLINE: usize = 128 << 10;
/// About what an item takes in a message, beside its JSON or its session's id.
pub const ITEM_OVERHEAD: usize = 160;

/// An item, or a run's settings.
#[allow(missing_docs)]
pub enum Payload {
    Json(String),
    Blob { id: String, size: u64 },
}

/// The bytes of a message that the input of runs may fill.
pub struct Room {
    size: usize,
    used: usize,
}

impl Payload {
    /// `json` itself if it `fits`, or else the blob `id`.
    pub(super) fn new(json: String, fits: bool, id: impl ToString) -> Self {
        match fits && json.len() <= MAX_INLINE {
            true => Self::Json(json),
            false => Self::Blob {
                id: id.to_string(),
                size: json.len() as u64,
            },
        }
    }
}

impl Room {
    pub fn of(size: usize) -> Self {
        Self { size, used: 0 }
    }

    /// As many of a run's input `items` as there is room to name. The first half of the room is for JSON.
    pub fn input(&mut self, run: RunId, items: impl IntoIterator<Item = String>) -> Vec<Payload> {
        let payloads = items
            .into_iter()
            .map(without_tool_credentials)
            .enumerate()
            .map_while(|(position, json)| {
                let payload = Payload::new(
                    json,
                    self.used < self.size / 2,
                    InputBlobId { run, position },
                );
                self.used += ITEM_OVERHEAD;
                if let Payload::Json(json) = &payload {
                    self.used += json.len();
                }
                (self.used < self.size).then_some(payload)
            });
        payloads.collect()
    }
}
