//! A JSON object that can be edited without parsing, reordering or respelling its values.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::{RawValue, to_raw_value};

use super::json::{Malformed, map_elements};

/// The members of an object, in their order. Of a repeated name, the last counts.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Cow<'a, RawValue>)>);

impl<'a> Object<'a> {
    /// Splits `json` into its members.
    pub fn parse(json: &'a str) -> Result<Self, Malformed> {
        serde_json::from_str(json).map_err(|_| Malformed)
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A member's value.
    pub fn get(&self, name: &str) -> Option<&RawValue> {
        let (_, value) = self.0.iter().rfind(|(key, _)| key == name)?;
        Some(value)
    }

    /// The same, where null reads as absent.
    pub fn non_null(&self, name: &str) -> Option<&RawValue> {
        self.get(name).filter(|it| it.get() != "null")
    }

    /// The value of every member that has this name, in any case.
    pub fn all_named(&self, name: &str) -> impl Iterator<Item = &RawValue> {
        let named = (self.0.iter()).filter(move |(key, _)| key.eq_ignore_ascii_case(name));
        named.map(|(_, value)| &**value)
    }

    /// A member that is a string; anything else reads as empty.
    pub fn text(&self, name: &str) -> Cow<'_, str> {
        let text = self.get(name).and_then(|it| Text::deserialize(it).ok());
        text.map(|Text(text)| text).unwrap_or_default()
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Cow<'a, RawValue>> {
        let removed = self.0.extract_if(.., |(key, _)| key == name);
        removed.last().map(|(_, value)| value)
    }

    /// Takes out the members that are null.
    pub fn remove_nulls(&mut self) {
        self.retain(|_, value| value.get() != "null");
    }

    /// Keeps the members that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &RawValue) -> bool) {
        self.0.retain(|(name, value)| keep(name, value));
    }

    /// The same, where `keep` may also change a member.
    pub fn retain_mut(&mut self, mut keep: impl FnMut(&str, &mut Cow<'a, RawValue>) -> bool) {
        self.0.retain_mut(|(name, value)| keep(name, value));
    }

    /// The members, in their order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The members' values.
    pub fn values(&self) -> impl Iterator<Item = &RawValue> {
        self.0.iter().map(|(_, value)| &**value)
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, name: &'static str, value: impl Serialize) {
        // Only a map whose keys are not strings fails to serialize, and no caller has one.
        self.set_raw(name, to_raw_value(&value).unwrap_or_default());
    }

    fn set_raw(&mut self, name: &'static str, value: Box<RawValue>) {
        let value = Cow::Owned(value);
        match self.0.iter_mut().rfind(|(key, _)| key == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.into(), value)),
        }
    }

    /// Edits a member, if it is an object.
    pub fn edit_object(&mut self, name: &'static str, edit: impl FnOnce(&mut Object)) {
        let json = self.get(name).map_or("", RawValue::get).to_owned();
        if let Ok(mut members) = Object::parse(&json) {
            edit(&mut members);
            self.set(name, members);
        }
    }

    /// Edits each element of a member, if it is a list of objects.
    pub fn edit_list(&mut self, name: &'static str, mut edit: impl FnMut(&mut Object)) {
        let Some(list) = self.get(name).filter(|it| it.get().starts_with('[')) else {
            return;
        };
        let edited = map_elements(list, |_, element| {
            Object::parse(element.get()).map(|mut members| {
                edit(&mut members);
                members.to_json()
            })
        });
        if let Ok(Ok(list)) = edited.map(RawValue::from_string) {
            self.set_raw(name, list);
        }
    }

    /// Adds those members of `other` that it lacks.
    pub fn set_missing(&mut self, mut other: Self) {
        other.retain(|name, _| self.get(name).is_none());
        self.0.extend(other.0);
    }

    /// Sets a member that is missing or null.
    pub fn set_if_absent(&mut self, name: &'static str, value: impl Serialize) {
        if self.non_null(name).is_none() {
            self.set(name, value);
        }
    }

    /// Like [`set`](Self::set), for building an object.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.set(name, value);
        self
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Object<'static> {
        let own = |(name, value): (Cow<str>, Cow<RawValue>)| {
            (name.into_owned().into(), Cow::Owned(value.into_owned()))
        };
        Object(self.0.into_iter().map(own).collect())
    }

    /// The object as JSON.
    pub fn to_json(&self) -> String {
        // Room for it all at once, since growing would hold a large one twice.
        let sizes = self
            .0
            .iter()
            .map(|(name, value)| name.len() + value.get().len() + 4);
        let mut json = Vec::with_capacity(sizes.sum::<usize>() + 2);
        let written = serde_json::to_writer(&mut json, self).ok();
        written
            .and_then(|()| String::from_utf8(json).ok())
            .unwrap_or_default()
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members)
    }
}

/// serde borrows a `Cow` only as a field.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
        let mut members = Vec::with_capacity(8);
        while let Some((Text(name), value)) = map.next_entry()? {
            members.push((name, Cow::Borrowed(value)));
        }
        Ok(Object(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_other_members_as_they_were_written() {
        let mut object =
            Object::parse(r#"{"z":1.10,"a":{"y": "\ud83c"},"\u006d":0,"m":1}"#).unwrap();
        assert_eq!(object.remove("m").unwrap().get(), "1");
        let object = object.with("z", 2).with("new", "é");
        assert_eq!(object.to_json(), r#"{"z":2,"a":{"y": "\ud83c"},"new":"é"}"#);
        assert!(Object::parse("[1]").is_err());
    }
}
