//! Rebuilds from the log what a stop took from sled and from memory.

use super::{
    keys,
    log::{Frame, Log, Write},
    tree::TreeWriter,
    unpacked::Unpacked,
    upgrade,
    values::{View, Writes},
    writer::{Head, Heads},
};
use crate::store::{Result, StoreError};

/// A store as its last durable write left it, in the present format.
pub struct Recovered {
    pub log: Log,
    pub tree: TreeWriter,
    pub heads: Heads,
    pub unpacked: Unpacked,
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

    if view.number(keys::FORMAT)? == Some(1) {
        let frame = upgrade::from_format_1(view)?;
        log.append(&frame)?;
        let Frame { writes, entries } = frame;
        tree.apply(writes)?;
        logged.push((log.newest(), entries));
    }
    tree.checkpoint(log.newest())?;
    // With a durable checkpoint, a log that has gone missing shows.
    tree.sync()?;
    folder.remove_orphans(|key| Ok(db.contains_key(key)?))?;

    let (mut heads, mut unpacked) = (heads(view)?, Unpacked::default());
    for (segment, entries) in logged {
        unpacked.recover(segment, &entries, &mut heads)?;
    }
    Ok(Recovered {
        log,
        tree,
        heads,
        unpacked,
    })
}

/// Where each unfinished run's packed entries end.
fn heads(view: View) -> Result<Heads> {
    let head = |run| {
        let record = view.record(run)?.ok_or(StoreError::Damaged("index"))?;
        let head = Head {
            epoch: record.epoch,
            last: view.last_sequence(run)?,
            sealed: record.is_settled(),
        };
        Ok((run, head))
    };
    view.unfinished()?.into_iter().map(head).collect()
}
