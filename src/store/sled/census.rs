//! A sum over the keys and values, by which a start notices that sled has lost some.
//!
//! When sled finds a bad checksum as it starts, it skips the rest of that segment without a word,
//! and serves pages as they were earlier. Journals, blobs and items are left out of the sum, since
//! they are most of the bytes, and a read notices their gaps.

use crc32fast::Hasher;
use sled::Tree;

use super::keys::{self, Writes};
use crate::store::Result;

/// The first bytes of the keys that are left out, in order.
const LEFT_OUT: [u8; 3] = [keys::FORMAT[0], keys::CONTENTS[0], keys::ITEMS[0]];

/// The sum for all that is in `tree`.
pub fn take(tree: &Tree) -> Result<u64> {
    let (mut sum, mut first) = (0_u64, 0);
    for end in LEFT_OUT.into_iter().chain([u8::MAX]) {
        for pair in tree.range([first]..[end]) {
            let (key, value) = pair?;
            sum = sum.wrapping_add(hash(&key, &value));
        }
        first = end.saturating_add(1);
    }
    Ok(sum)
}

/// What `writes` add to the sum for `tree`.
pub fn change(tree: &Tree, writes: &Writes) -> Result<u64> {
    let mut change = 0_u64;
    let is_counted = |key: &[u8]| key.first().is_some_and(|it| !LEFT_OUT.contains(it));
    for (key, new) in writes.iter().filter(|(key, _)| is_counted(key)) {
        let old = tree.get(key)?.map_or(0, |value| hash(key, &value));
        let new = new.as_ref().map_or(0, |value| hash(key, value));
        change = change.wrapping_add(new).wrapping_sub(old);
    }
    Ok(change)
}

fn hash(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = Hasher::new();
    hasher.update(key);
    hasher.update(value);
    u64::from(hasher.finalize()) + 1
}
