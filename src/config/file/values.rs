//! The kinds of value that several sections of the file have.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{
    ConfigError,
    document::Node,
    environment::Environment,
    error::{is_quotable, quoted},
    roots::ExtraRoots,
    secret::{Content, Secret},
};

pub(super) type Result<T, E = ConfigError> = std::result::Result<T, E>;

const MAX_NAME_LEN: usize = 64;

/// Reads a table of things by name. Names end up in logs, the store and metrics, so they are plain.
pub(super) fn named<T>(
    section: &Node,
    mut read: impl FnMut(&Node) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let things = section.entries()?.into_iter().map(|(name, node)| {
        if !(1..=MAX_NAME_LEN).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(node.error(format_args!(
                "a name is 1 to {MAX_NAME_LEN} ASCII letters, digits, `-`, `_` or `.`"
            )));
        }
        Ok((name.to_owned(), read(&node)?))
    });
    things.collect()
}

/// The name of one of `things`.
pub(super) fn reference<T>(
    node: &Node,
    kind: &str,
    things: &BTreeMap<String, T>,
) -> Result<String> {
    let name = node.word()?;
    if things.contains_key(&name) {
        return Ok(name);
    }
    let known = match Vec::from_iter(things.keys().map(String::as_str)).join(", ") {
        names if names.is_empty() => "there are none".to_owned(),
        names => format!("expected one of {names}"),
    };
    Err(node.error(format_args!("unknown {kind}{}; {known}", quoted(&name))))
}

/// A list that narrows something down, and so cannot be empty.
pub(super) fn names<'a>(
    list: &Node<'a>,
    read: impl Fn(&Node<'a>) -> Result<String>,
) -> Result<BTreeSet<String>> {
    match list.items()? {
        nodes if nodes.is_empty() => Err(list.error("is empty; remove it to allow all")),
        nodes => nodes.iter().map(read).collect(),
    }
}

/// The authorities in the file that a table's `ca_file` names, if it has one.
pub(super) fn extra_roots(table: &Node) -> Result<ExtraRoots> {
    let roots = table.optional("ca_file", |path| path.file(ExtraRoots::read))?;
    Ok(roots.unwrap_or_default())
}

/// Reads `{ env = "NAME" }` or `{ file = "PATH" }`.
pub(super) fn secret<T: Content>(node: &Node, env: &Environment) -> Result<Secret<T>> {
    match node.entries().unwrap_or_default().as_slice() {
        [("file", path)] => path.file(Secret::file),
        [("env", name)] => name.parse(|name| {
            let is_name = is_quotable(name) && !name.contains(char::is_lowercase);
            let shown = if is_name { name } else { "named here" };
            let text = (env.get(name)).ok_or_else(|| format!("the variable {shown} is not set"))?;
            Secret::fixed(text).map_err(|cause| format!("cannot use the variable {shown}: {cause}"))
        }),
        _ => Err(node.error(
            r#"secrets stay out of this file; write { env = "NAME" } or { file = "PATH" }"#,
        )),
    }
}
