//! What each layer may not name, directly or through a re-export.

use std::collections::BTreeSet;

use crate::references::{self, References, Target, top_level};

/// Stands for every other module of this crate.
const ANY_MODULE: &str = "crate";

/// Each layer, and the modules and crates that are closed to it. `tokio` covers `tokio_util` too.
const FORBIDDEN: [(&str, &str); 8] = [
    ("responses", "crate tokio reqwest"),
    (
        "run",
        "pb store engine upstream config api budget telemetry tokio reqwest tonic",
    ),
    ("upstream", "store engine api pb"),
    ("mcp", "store engine api pb"),
    ("store", "pb api engine upstream tonic reqwest"),
    ("engine", "pb api tonic axum sled sqlx reqwest rmcp"),
    ("api", "store upstream sled sqlx reqwest"),
    ("config", "upstream engine azure_core azure_identity tokio"),
];

fn violations(references: &References) -> Vec<String> {
    let mut found = BTreeSet::new();
    for reference in references {
        let layer = top_level(&reference.file);
        let (name, is_module) = match &reference.target {
            Target::Module(path) => (path.first().map_or(layer, String::as_str), true),
            Target::Item(file) => (top_level(file), true),
            // A lone name is a local function or variable.
            Target::Other(path) if path.len() == 1 => continue,
            Target::Other(path) => (path[0].as_str(), false),
        };
        let covers = |word: &str| match is_module {
            true => name != layer && (word == name || word == ANY_MODULE),
            false => word == name || name.starts_with(&format!("{word}_")),
        };
        let rule = FORBIDDEN.iter().find(|(name, _)| *name == layer);
        if rule.is_some_and(|(_, words)| words.split(' ').any(covers)) {
            found.insert(format!("{} names {name}", reference.file));
        }
    }
    found.into_iter().collect()
}

#[test]
fn each_layer_keeps_to_its_own() {
    let violations = violations(&references::of_src());
    assert!(violations.is_empty(), "{violations:#?}");
}

/// A layer that was renamed would otherwise go unchecked.
#[test]
fn each_layer_exists() {
    let references = references::of_src();
    for (layer, _) in FORBIDDEN {
        let exists = references.iter().any(|it| top_level(&it.file) == layer);
        assert!(exists, "there is no src/{layer}");
    }
}

#[test]
fn a_forbidden_name_is_found() {
    for (layer, code, expected) in [
        ("responses", "use crate::other::Other;", Some("other")),
        (
            "responses",
            "use serde::Serialize; struct A(crate::responses::B);",
            None,
        ),
        ("run", "fn f() { tokio::select! {} }", Some("tokio")),
        ("run", "use tokio_util::sync;", Some("tokio_util")),
        ("run", "use prost_types::Timestamp;", None),
        ("engine", "use crate::pb;", Some("pb")),
        ("engine", "use crate::other::Update;", Some("pb")),
        ("engine", "pub use reqwest::Client;", Some("reqwest")),
        (
            "engine",
            "#[derive(sqlx::FromRow)] struct Row;",
            Some("sqlx"),
        ),
        ("engine", "#[cfg(test)] use crate::pb;", None),
    ] {
        let file = format!("{layer}.rs");
        let sample = references::of_sample(&[
            ("lib.rs", &format!("mod {layer}; mod other; mod pb;")),
            ("other.rs", "pub struct Other; pub use crate::pb::Update;"),
            ("pb.rs", "include!(\"generated.rs\");"),
            (&file, code),
        ]);
        let expected = Vec::from_iter(expected.map(|name| format!("{file} names {name}")));
        assert_eq!(violations(&sample), expected, "{code}");
    }
}
