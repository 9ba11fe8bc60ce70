//! Finding where a request names something that the upstream stores.
//!
//! An upstream hands a response, a file or a container to whoever has its key and the id, and
//! tenants share that key. The API keeps gaining such things, so every field that is named like an
//! id counts, unless it is known to name nothing stored.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{
    responses::{Call, CallKind, Item, Options},
    run::session::{Given, ItemId},
};

/// These hold an id, or an object with an `id`, though their names do not say so.
const REFERENCES: [&str; 3] = ["container", "conversation", "prompt"];
/// These pair the items of one request, or name a public service.
const HARMLESS: [&str; 4] = [
    "approval_request_id",
    "call_id",
    "caller_id",
    "connector_id",
];
/// What these hold has keys of the caller's choosing, which mean nothing to the upstream.
const FREE_FORM: [&str; 9] = [
    "arguments",
    "client_metadata",
    "env",
    "headers",
    "input_schema",
    "metadata",
    "output_schema",
    "parameters",
    "schema",
];

/// The path of the first field that names an upstream id. What an agent adds is not looked at.
pub fn first_in(options: &Options, input: &[Given]) -> serde_json::Result<Option<String>> {
    if let Some(path) = Search::ANYWHERE.through(&options.to_json())? {
        return Ok(Some(format!("options_json{path}")));
    }
    for (position, given) in input.iter().enumerate() {
        if let Given::Item(item) = given
            && let Some(path) = in_item(item)?
        {
            return Ok(Some(format!("input[{position}]{path}")));
        }
    }
    Ok(None)
}

fn in_item(item: &Item) -> serde_json::Result<Option<String>> {
    // The answer to a local shell call may carry the call's id as its own.
    let id_is_call_id = Call::answered_by(item)
        .is_some_and(|call| call.kind == CallKind::LocalShell && call.id == item.id);
    // The service's own id is looked up among the tenant's runs, and one that is not needed is left out.
    if item.id.parse::<ItemId>().is_ok() || (item.needs_no_id() && !item.id.is_empty()) {
        let mut members = item.members();
        members.remove("id");
        return Search { is_reference: true }.through(&members.to_json());
    }
    let is_reference = !id_is_call_id;
    Search { is_reference }.through(&item.json)
}

/// Searches one value as it is parsed, since a tree can take thirty times the memory of its text.
#[derive(Clone, Copy)]
struct Search {
    /// Whether a string here is an id, as is the `id` of an object here.
    is_reference: bool,
}

impl Search {
    const ANYWHERE: Self = Self {
        is_reference: false,
    };

    fn through(self, json: &str) -> serde_json::Result<Option<String>> {
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }

    /// The search of a member's value, if it needs one.
    fn within(self, key: &str) -> Option<Self> {
        // Some servers match field names in any case.
        let key = key.to_ascii_lowercase();
        let is_reference = match key.as_str() {
            key if FREE_FORM.contains(&key) => return None,
            key if HARMLESS.contains(&key) => false,
            "id" => self.is_reference,
            key => REFERENCES.contains(&key) || key.ends_with("_id") || key.ends_with("_ids"),
        };
        Some(Self { is_reference })
    }
}

impl<'de> DeserializeSeed<'de> for Search {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Search {
    /// The path from the value to the first id in it.
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok((self.is_reference && !matches!(text, "" | "auto")).then(String::new))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let (mut first, mut index) = (None, 0_usize);
        while let Some(found) = elements.next_element_seed(self)? {
            first = first.or_else(|| found.map(|path| format!("[{index}]{path}")));
            index += 1;
        }
        Ok(first)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut first = None;
        while let Some(key) = members.next_key::<String>()? {
            match self.within(&key).filter(|_| first.is_none()) {
                Some(search) => {
                    let found = members.next_value_seed(search)?;
                    first = found.map(|path| format!(".{key}{path}"));
                }
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(first)
    }
}
