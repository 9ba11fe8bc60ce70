//! Rebuilds from the log what a stop took from sled and from memory.

use super::{
    census,
    heads::{Head, Heads},
    keys::{self, Writes},
    log::{Expectation, Frame, Log, OnDamage, Write},
    tree::TreeWriter,
    values::{Edit, View, damaged_db},
    write_buffer::WriteBuffer,
};
use crate::{
    run::session::Session,
    store::{Result, StoreError, error::from_json},
};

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
pub fn recover(view: View, on_damage: OnDamage) -> Result<Recovered> {
    let View {
        tree: db, folder, ..
    } = view;
    let mut tree = TreeWriter::new(db.clone(), folder.adopt_sled_files()?);
    let expects = expectation(view, on_damage)?;
    // sled may have any of these writes already, and the last for each key is the one that counts.
    let (mut writes, mut logged) = (Writes::new(), Vec::new());
    let mut log = Log::open(folder.log(), expects, on_damage, |segment, frame| {
        if segment >= expects.checkpoint.unwrap_or(0) {
            writes.extend(frame.writes.into_iter().map(|it| (it.key, it.value)));
        }
        logged.push((segment, frame.entries));
    })?;
    for write in Write::all(writes) {
        on_damage.excuse(tree.apply([write]))?;
    }
    if on_damage == OnDamage::Refuse {
        migrate(view, &mut log, &mut tree)?;
        if view.number(keys::CENSUS)? != Some(census::take(db)?) {
            return Err(damaged_db());
        }
        tree.checkpoint(log.oldest()..=log.newest())?;
        folder.remove_orphans(|key| Ok(db.contains_key(key)?))?;
    }

    let (mut heads, mut buffer) = (on_damage.excuse(heads(view))?, WriteBuffer::default());
    for (segment, entries) in logged {
        on_damage.excuse(buffer.recover(segment, &entries, &mut heads))?;
    }
    Ok(Recovered {
        log,
        tree,
        heads,
        buffer,
    })
}

fn expectation(view: View, on_damage: OnDamage) -> Result<Expectation> {
    let checkpoint = on_damage.excuse(view.number(keys::CHECKPOINT))?;
    let start = on_damage.excuse(view.number(keys::LOG_START))?;
    Ok(Expectation {
        stale_before: start.unwrap_or(0),
        // Format 2 removed a segment before the checkpoint that follows it was durable.
        required_from: start.or(checkpoint.map(|it| it + 1)).unwrap_or(0),
        checkpoint,
    })
}

/// Format 2 has only released entries, which are read as they are, and has neither indexes of
/// sessions nor a census.
fn migrate(view: View, log: &mut Log, tree: &mut TreeWriter) -> Result<()> {
    match view.number(keys::FORMAT)? {
        Some(FORMAT) => return Ok(()),
        Some(FORMAT..) => {
            return Err(StoreError::Backend(
                "its log has a format from a newer release".into(),
            ));
        }
        _ => {}
    }
    let mut edit = Edit::new(view);
    for json in view.scan(keys::SESSIONS, keys::SESSIONS.into()) {
        let session = from_json::<Session>(&json?, "session").ok();
        for marker in session.iter().flat_map(keys::session_markers) {
            edit.add(marker, &[]);
        }
    }
    let mut writes = edit.changes.writes;
    let sum = census::take(view.tree)?.wrapping_add(census::change(view.tree, &writes)?);
    writes.insert(keys::CENSUS.into(), Some(sum.to_be_bytes().into()));
    writes.insert(keys::FORMAT.into(), Some(FORMAT.to_be_bytes().into()));
    let frame = Frame {
        writes: Write::all(writes),
        entries: Vec::new(),
    };
    log.append(&frame)?;
    tree.apply(frame.writes)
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
