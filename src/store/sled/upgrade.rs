//! Brings a folder of an earlier format up to the present one.

use super::{
    keys,
    log::{Frame, Write},
    values::View,
};
use crate::store::Result;

/// Format 1 had no log of its own, and kept unpacked entries in sled, under this prefix and a number.
const UNPACKED: &[u8] = b"l";

/// The frame that turns format 1 into format 2.
pub fn from_format_1(view: View) -> Result<Frame> {
    let mut writes = vec![Write {
        key: keys::FORMAT.into(),
        value: Some(2_u64.to_be_bytes().into()),
    }];
    for key in view.tree.scan_prefix(UNPACKED).keys() {
        let (key, value) = (key?.to_vec(), None);
        writes.push(Write { key, value });
    }
    let records: Vec<_> = view
        .scan(UNPACKED, UNPACKED.into())
        .collect::<Result<_>>()?;
    let entries = records.concat();
    Ok(Frame { writes, entries })
}
