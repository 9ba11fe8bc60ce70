//! The list of tools in a request: adding to it, and telling who runs them.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::{json::for_each_element, object::Object};

/// What tells a tool from the others of its request.
#[derive(PartialEq, Eq, Hash)]
struct Identity([String; 3]);

impl Identity {
    fn of(tool: &RawValue) -> Self {
        let members = Object::parse(tool.get()).unwrap_or_default();
        Self(["type", "name", "server_label"].map(|name| members.text(name).into_owned()))
    }
}

/// The JSON list of `base` and then `extra`, whose tools take the place of any with their type and name.
pub(super) fn joined(base: &RawValue, extra: &RawValue) -> String {
    let mut replaced = HashSet::new();
    for_each_element(extra, |tool| _ = replaced.insert(Identity::of(tool)));
    let mut list = String::new();
    let mut add = |tool: &RawValue| list.extend([",", tool.get()]);
    for_each_element(base, |tool| {
        if !replaced.contains(&Identity::of(tool)) {
            add(tool);
        }
    });
    for_each_element(extra, add);
    format!("[{}]", list.trim_start_matches(','))
}

/// The position of the first of `tools` that the upstream would run, or that would replace one of `fixed`.
pub fn first_foreign_tool(tools: &RawValue, fixed: Option<&RawValue>) -> Option<usize> {
    let mut taken = HashSet::new();
    fixed.inspect(|list| for_each_element(list, |tool| _ = taken.insert(Identity::of(tool))));
    let (mut first, mut position) = (None, 0);
    for_each_element(tools, |tool| {
        if first.is_none() && (!is_callers(tool, true) || taken.contains(&Identity::of(tool))) {
            first = Some(position);
        }
        position += 1;
    });
    first
}

/// Whether it is a function or a custom tool, or else a namespace of those.
fn is_callers(tool: &RawValue, may_be_namespace: bool) -> bool {
    let members = Object::parse(tool.get()).unwrap_or_default();
    let mut is_allowed = members.get("type").is_some();
    // Some servers match field names in any case, and not all take the last of a repeated one.
    for kind in members.all_named("type") {
        is_allowed &= matches!(kind.get(), r#""function""# | r#""custom""#)
            || (may_be_namespace && kind.get() == r#""namespace""#);
    }
    for list in members.all_named("tools") {
        for_each_element(list, |tool| {
            is_allowed &= may_be_namespace && is_callers(tool, false);
        });
    }
    is_allowed
}
