//! Imports go one way, between files and between top-level modules.
//!
//! A file depends on each file that defines something it uses. Declaring a module or re-exporting
//! a name is no use of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::references::{self, References, Target, top_level};

type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// The shortest cycle through each node, where `node_of` says which node a file belongs to.
fn cycles(references: &References, node_of: fn(&str) -> &str) -> Vec<String> {
    let mut graph = Graph::new();
    for reference in references.iter().filter(|it| !it.is_reexport) {
        if let Target::Item(file) = &reference.target
            && let (from, to) = (node_of(&reference.file), node_of(file))
            && from != to
        {
            graph.entry(from).or_default().insert(to);
        }
    }
    let cycles = graph.keys().filter_map(|node| shortest_cycle(&graph, node));
    let distinct: BTreeSet<_> = cycles.map(describe).collect();
    distinct.into_iter().collect()
}

fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut paths, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(path) = paths.pop_front() {
        for &next in graph.get(path[path.len() - 1]).into_iter().flatten() {
            if next == start {
                return Some(path);
            }
            if seen.insert(next) {
                paths.push_back([&path[..], &[next]].concat());
            }
        }
    }
    None
}

/// Starts at the first name in the alphabet, so that a cycle reads the same from each of its nodes.
fn describe(mut cycle: Vec<&str>) -> String {
    let first = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap();
    cycle.rotate_left(first);
    format!("{} -> {}", cycle.join(" -> "), cycle[0])
}

#[test]
fn files_form_no_cycle() {
    let cycles = cycles(&references::of_src(), |file| file);
    assert!(
        cycles.is_empty(),
        "move what these share to a file of its own: {cycles:#?}"
    );
}

#[test]
fn top_level_modules_form_no_cycle() {
    let cycles = cycles(&references::of_src(), top_level);
    assert!(cycles.is_empty(), "{cycles:#?}");
}

/// The cycles of a crate in which `a/inner.rs` uses `b.rs`, and `b.rs` has this code.
fn with_b(code: &str, node_of: fn(&str) -> &str) -> Vec<String> {
    let sample = references::of_sample(&[
        ("lib.rs", "mod a; mod b;"),
        (
            "a/mod.rs",
            "mod inner; mod leaf; pub use self::{inner::{A, inner}, leaf::*};",
        ),
        ("a/inner.rs", "pub struct A(crate::b::B); pub fn inner() {}"),
        ("a/leaf.rs", "pub struct Leaf;"),
        ("b.rs", &format!("pub struct B; {code}")),
    ]);
    cycles(&sample, node_of)
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    for code in [
        "use crate::a::A;",
        "use crate::a::inner;",
        "use super::{a::A as Renamed};",
        "use crate::a::{self}; fn f(_: Vec<a::A>) {}",
        "use crate::a::*; fn f(_: A) {}",
        "pub use crate::a::A; fn f(_: A) {}",
        "fn f() { select! { x = crate::a::A::new() => {} } }",
        "mod inline { use super::super::a::A; }",
        "#[cfg(not(test))] use crate::a::A;",
    ] {
        let expected = ["a/inner.rs -> b.rs -> a/inner.rs"];
        assert_eq!(with_b(code, |file| file), expected, "{code}");
    }
}

#[test]
fn reexports_and_tests_make_no_cycle() {
    for code in [
        "pub use crate::a::A;",
        "use crate::a::Leaf;",
        "#[cfg(test)] mod tests;",
        "#[cfg(all(test, unix))] use crate::a::A;",
        "impl B { #[cfg(test)] fn f(_: crate::a::A) {} }",
    ] {
        assert_eq!(with_b(code, |file| file), [""; 0], "{code}");
    }
}

#[test]
fn modules_can_form_a_cycle_where_files_do_not() {
    assert_eq!(with_b("use crate::a::Leaf;", top_level), ["a -> b -> a"]);
}

#[test]
fn a_parent_depends_on_a_child_that_it_calls() {
    let sample = references::of_sample(&[
        ("lib.rs", "mod child; struct Shared; fn f() { child::g() }"),
        ("child.rs", "use super::Shared; pub fn g() {}"),
    ]);
    assert_eq!(
        cycles(&sample, |file| file),
        ["child.rs -> lib.rs -> child.rs"]
    );
}
