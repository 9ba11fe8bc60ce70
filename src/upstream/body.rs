//! The JSON of a create, put together from values that are JSON already.

use std::mem;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

/// A longer element is a piece of its own, so that it is not copied.
const PIECE: usize = 64 << 10;

/// An object whose last member is a list.
pub struct BodyWriter(String);

impl BodyWriter {
    /// With room for so many bytes before the list.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut json = String::with_capacity(bytes + 1024);
        json.push('{');
        Self(json)
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.set_json(name, &json!(value).to_string());
    }

    pub fn set_json(&mut self, name: &str, json: &str) {
        self.0
            .extend([&Value::from(name).to_string(), ":", json, ","]);
    }

    /// The whole object, in the pieces in which it is sent.
    pub fn ending_in(self, name: &str, elements: Vec<String>) -> Vec<Bytes> {
        let (mut pieces, Self(mut json)) = (Vec::new(), self);
        json.extend(["\"", name, "\":["]);
        for (index, element) in elements.into_iter().enumerate() {
            json.push_str(if index == 0 { "" } else { "," });
            match json.len() + element.len() < PIECE {
                true => json.push_str(&element),
                false => pieces.extend([mem::take(&mut json), element]),
            }
        }
        pieces.push(json + "]}");
        pieces.into_iter().map(Bytes::from).collect()
    }
}
