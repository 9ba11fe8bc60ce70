//! Rebuilds from the log what a stop took from sled and from memory.

use super::{
    heads::{Head, Heads},
    keys::{self, Writes},
    log::{Frame, Log, Write},
    tree::TreeWriter,
    values::View,
    write_buffer::WriteBuffer,
};
use crate::store::{Result, StoreError};

/// Rises with any change to the keys or values that an older release would misread.
pub const FORMAT: u64 = 3;

/// A store as its last durable write left it, in the present format.
pub struct Recovered {
    pub log: Log,
    pub tree: TreeWriter,
    pub heads: Heads,
    pub buffer: WriteBuffer,
}

/// `view` has to show sled alone.
pub fn recover(view: View) -> Result<Recovered> {
    let View {
        tree: db, folder, ..
    } = view;
    let mut tree = TreeWriter::new(db.clone(), folder.adopt_sled_files()?);
    let checkpoint = view.number(keys::CHECKPOINT)?;
    // sled may have any of these writes already, and the last for each key is the one that counts.
    let (mut writes, mut logged) = (Writes::new(), Vec::new());
    let mut log = Log::open(folder.log(), checkpoint, |segment, frame| {
        if segment >= checkpoint.unwrap_or(0) {
            writes.extend(frame.writes.into_iter().map(|it| (it.key, it.value)));
        }
        logged.push((segment, frame.entries));
    })?;
    tree.apply(Write::all(writes))?;

    // Format 2 differs only in that all its entries are released ones, which are read as they are.
    let format = view.number(keys::FORMAT)?;
    if format > Some(FORMAT) {
        let cause = "its log has a format from a newer release";
        return Err(StoreError::Backend(cause.into()));
    }
    if format != Some(FORMAT) {
        let format = Writes::from([(keys::FORMAT.into(), Some(FORMAT.to_be_bytes().into()))]);
        let frame = Frame {
            writes: Write::all(format),
            entries: Vec::new(),
        };
        log.append(&frame)?;
        tree.apply(frame.writes)?;
    }
    tree.checkpoint(log.newest())?;
    // With a durable checkpoint, a log that has gone missing shows.
    tree.sync()?;
    folder.remove_orphans(|key| Ok(db.contains_key(key)?))?;

    let (mut heads, mut buffer) = (heads(view)?, WriteBuffer::default());
    for (segment, entries) in logged {
        buffer.recover(segment, &entries, &mut heads)?;
    }
    Ok(Recovered {
        log,
        tree,
        heads,
        buffer,
    })
}

/// Where each unfinished run's packed entries end.
fn heads(view: View) -> Result<Heads> {
    let head = |run| {
        let record = match view.record(run) {
            // No claim takes this run, and its entries are kept all the same.
            Err(StoreError::Damaged(_)) => None,
            record => Some(record?.ok_or(StoreError::Damaged("index"))?),
        };
        let head = Head {
            epoch: record.as_ref().map_or(0, |record| record.epoch),
            last: view.last_sequence(run)?,
            sealed: record.is_none_or(|record| record.is_settled()),
        };
        Ok((run, head))
    };
    view.unfinished()?.into_iter().map(head).collect()
}
