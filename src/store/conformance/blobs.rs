//! Values that are read in slices.

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Record, journal::BlobId},
    store::{Blob, NewRun, Slice, Store},
};

/// Around the sizes at which a store is likely to change how it keeps a value.
const SIZES: [usize; 11] = [
    0,
    1,
    4_000,
    4_001,
    8_000,
    8_001,
    256 << 10,
    (256 << 10) + 1,
    1 << 20,
    2 << 20,
    (5 << 20) + 3,
];

/// A request and a payload of this size.
async fn write(store: &dyn Store, size: usize) -> [Blob; 2] {
    let record = Record::example();
    let run = NewRun {
        request: noise(size),
        ..new_run(&record)
    };
    store.insert(run).await.unwrap();
    let id = blob_id(record.id, 1);
    let mut commit = append(&record, [deltas(1, &["x"])]);
    commit.payloads = vec![(id, noise(size))];
    store.commit(&commit).await.unwrap();
    [Blob::Request(record.id), Blob::Output(id)]
}

pub async fn blobs_of_every_size_survive(store: Subject<impl Site>) {
    let mut written = Vec::new();
    for size in SIZES {
        written.extend(write(&*store, size).await.map(|blob| (blob, size)));
    }
    let store = store.reopen().await;
    for (blob, size) in written {
        let whole = store.read_whole(blob).await.unwrap();
        assert!(whole == noise(size), "{blob:?} of {size} bytes differs");
    }
}

pub async fn a_slice_stops_at_the_end(store: Subject<impl Site>) {
    for size in [10, 9_000, (2 << 20) + 5] {
        let whole = noise(size);
        let [_, blob] = write(&*store, size).await;
        for offset in [0, 3, size / 2 - 3, size - 1, size, size + 1, usize::MAX] {
            for len in [0, 1, 4_500, usize::MAX] {
                let expected = Slice {
                    data: whole.slice(offset.min(size)..offset.saturating_add(len).min(size)),
                    size: size as u64,
                };
                let slice = store.read(blob, offset as u64, len).await.unwrap();
                assert!(slice == Some(expected), "{len} from {offset} of {size}");
            }
        }
    }
}

pub async fn blobs_are_told_apart_by_all_of_their_name(store: Subject<impl Site>) {
    let [_, Blob::Output(id)] = write(&*store, 10).await else {
        unreachable!()
    };
    let mut others: [BlobId; 5] = [id; 5];
    others[0].part += 1;
    others[1].update.mark += 1;
    others[2].update.sequence += 1;
    others[3].update.sequence = u64::MAX;
    others[4].update.run = Record::example().id;
    for other in others {
        assert_eq!(store.read(Blob::Output(other), 0, 1).await.unwrap(), None);
    }
}
