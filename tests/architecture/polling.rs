//! Few files poll by hand. The rest are plain `async`.

use std::collections::BTreeSet;

use crate::{
    parse::is_capitalized,
    references::{self, References, Target, top_level},
};

const MAX_FILES: usize = 5;
const NAMES: [&str; 3] = ["Poll", "poll_fn", "Waker"];

/// The files outside the simulator that use one of the names. This crate's own `Poll`s are others.
fn files_that_poll(references: &References) -> BTreeSet<&str> {
    let polling = references.iter().filter(|reference| {
        let Target::Other(path) = &reference.target else {
            return false;
        };
        // What follows a type is one of its members, as in `Self::Poll`.
        let item = path.iter().find(|it| is_capitalized(it)).or(path.last());
        item.is_some_and(|item| NAMES.contains(&item.as_str()))
    });
    let files = polling.map(|reference| reference.file.as_str());
    files
        .filter(|file| top_level(file) != "simulator")
        .collect()
}

#[test]
fn few_files_poll_by_hand() {
    let references = references::of_src();
    let files = files_that_poll(&references);
    assert!(files.len() <= MAX_FILES, "over {MAX_FILES}: {files:#?}");
}

#[test]
fn manual_polling_is_told_from_other_polls() {
    for (module, code, counts) in [
        ("a", "use std::task::Poll;", true),
        ("a", "use std::task::Waker as W;", true),
        ("a", "use std::task; fn f() { task::Poll::Pending; }", true),
        (
            "a",
            "fn f() { select! { _ = std::future::poll_fn(g) => {} } }",
            true,
        ),
        ("a", "struct Poll; fn f(_: Poll) { Self::Poll; }", false),
        (
            "a",
            "#[cfg(test)] mod tests { use std::task::Poll; }",
            false,
        ),
        ("simulator", "use std::task::Poll;", false),
    ] {
        let sample = references::of_sample(&[
            ("lib.rs", &format!("mod {module};")),
            (&format!("{module}.rs"), code),
        ]);
        assert_eq!(
            files_that_poll(&sample).len(),
            usize::from(counts),
            "{code}"
        );
    }
}
