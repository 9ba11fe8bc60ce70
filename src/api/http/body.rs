//! The fields of a request's body.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    api::{checks, digest::Digest},
    engine::{Error, Result},
    limits,
    responses::{Item, Object, for_each_element},
};

/// A JSON object whose fields are taken out one by one.
pub struct Body<'a> {
    pub fields: Object<'a>,
    /// Of the whole object.
    pub digest: Digest,
}

impl<'a> Body<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        let mut digest = Digest::default();
        digest
            .json(json)
            .map_err(|problem| Error::invalid("body", problem))?;
        let mut fields =
            Object::parse(json).map_err(|_| Error::invalid("body", "has to be a JSON object"))?;
        // SDKs write null for what is unset, which must not remove an agent's setting.
        fields.remove_nulls();
        Ok(Self { fields, digest })
    }

    /// A field, which has to be `what` unless it is null or absent.
    pub fn take<T: for<'de> Deserialize<'de>>(
        &mut self,
        name: &str,
        what: &str,
    ) -> Result<Option<T>> {
        let value = self.fields.remove(name);
        let value = serde_json::from_str(value.as_deref().map_or("null", RawValue::get));
        value.map_err(|_| Error::invalid(name, format!("has to be {what}")))
    }

    /// The list of items in a field.
    pub fn take_items(&mut self, name: &str) -> Result<Vec<Item>> {
        let Some(json) = self.fields.remove(name) else {
            return Ok(Vec::new());
        };
        if !json.get().starts_with('[') {
            return Err(Error::invalid(name, "has to be a list of items"));
        }
        let (mut list, mut count) = (Vec::new(), 0);
        for_each_element(&json, |element| {
            count += 1;
            list.extend((count <= limits::INPUT_ITEMS).then_some(element));
        });
        checks::at_most(name, count, limits::INPUT_ITEMS, "items")?;
        let item = |(position, json): (usize, &RawValue)| {
            let invalid = |problem| Error::invalid(format!("{name}[{position}]"), problem);
            let item = Item::parse(json.get())
                .map_err(|_| invalid("has to be a JSON object without repeated keys"))?;
            if item.kind.is_empty() && item.role.is_empty() && item.id.is_empty() {
                return Err(invalid("has no `type`, `role` or `id`"));
            }
            Ok(item.with_message_type())
        };
        list.into_iter().enumerate().map(item).collect()
    }

    /// The labels that `metadata` stands for. The field stays.
    pub fn labels(&self) -> Result<Option<BTreeMap<String, String>>> {
        let Some(metadata) = self.fields.get("metadata") else {
            return Ok(None);
        };
        let labels = serde_json::from_str(metadata.get());
        let labels =
            labels.map_err(|_| Error::invalid("metadata", "has to be an object of strings"))?;
        checks::labels("metadata", &labels).map(|()| Some(labels))
    }
}
